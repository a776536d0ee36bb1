"""The value of each op at one index, computed in the outermost loop that allows it."""

from __future__ import annotations

from collections.abc import Callable, Container, Set
from math import prod
from typing import assert_never

from fusec.analysis.uses import Use, bounds, indexed_extent
from fusec.ir.axes import ParallelType, TransformKind, flatten
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.ir.ops import (
    Broadcast,
    Cat,
    Constant,
    Elementwise,
    Eye,
    Gather,
    Iota,
    Pad,
    Random,
    Rearrange,
    Reduce,
    Scan,
    Scatter,
    Sort,
    Squeeze,
    Take,
)
from fusec.ir.promotion import operand_types
from fusec.lower.arithmetic import Arithmetic, constant
from fusec.lower.code import Code, Placed, converted
from fusec.lower.kernel_ir import Apply, Holds, IndexValue, LetIndex, Variable
from fusec.lower.lanes import in_pieces, split_by_lane
from fusec.lower.magnitudes import has_normal_reciprocal
from fusec.lower.masks import as_mask, index_value, on_indices, skipping_where_masked
from fusec.lower.patterns import clamped, copied, fields, function_of
from fusec.lower.titles import loop_title
from fusec.symbolic import ZERO, Expr, Facts, guard, within

_LONGEST_EXPRESSION = 6
_DIVISORS_HELD = 8  # each takes three registers
_MOST_NEEDS = 8  # conditions on one load, however many masks lie around it
_MASK_OPS = 64  # a mask that takes more to compute is not waited for


class Values:
    """Emits the uses of one stage."""

    def __init__(
        self,
        code: Code,
        facts: Facts,
        tolerant: Set[str],
        held: Container[str],
        read: Callable[[Use], Placed],
    ) -> None:
        """`read` takes the tensors that are `held` from registers or shared memory."""
        self.fusion, self.code, self.facts = code.launch.fusion, code, facts
        self.tolerant, self.held, self.read = tolerant, held, read
        self.placed: dict[Use, Placed] = {}
        self.pickers: dict[str, Use] = {}

    def emit(self, uses: list[Use], only: tuple[Use, int] | None = None) -> Facts:
        """Compute all of `uses` but the last, which is the stage's own.

        With `only`, just where that operand of that use is taken; it gives what holds there.
        """
        self.placed = {}
        self.code.vectorized |= (
            ParallelType.Vectorize in self.fusion[uses[-1].name].parallel.values()
        )
        self.pickers = {name: use for use in uses if use.looks_up for name in use.picked.names}
        self._name_loops(uses[-1])
        early = self._mask_uses(uses)
        for use in uses[:-1]:
            if use in early:
                self._emit(use, ())
        needed = self._needed(uses, self._taken_where(*only) if only else ())
        for use in uses[:-1]:
            if use not in early:
                self._emit(use, needed[use])
        return needed[uses[-1]]

    def _name_loops(self, top: Use) -> None:
        tensor, known = self.fusion[top.name], top.roots or {}
        axes = tensor.initial_loop if tensor.scatter_loop else tensor.logical
        if isinstance(self.fusion.definitions[top.name], Reduce):
            axes = tensor.root  # as they were before an rfactor
        indices = {**known, **dict(zip(tensor.axes, top.index, strict=True))}
        for loop in (frame.loop for frame in self.code.frames if frame.loop):
            if (loop.name, loop.extent) not in self.code.titles:
                pairs = [(axis, indices[axis]) for axis in axes if axis in indices]
                self.code.titles[loop.name, loop.extent] = loop_title(self.fusion, loop, pairs)

    def _emit(self, use: Use, needed: Facts) -> None:
        self._define_picks(*use.index)
        needed = tuple(each for each in needed if self.pickers.keys().isdisjoint(each.names))
        # Indices were simplified under the facts, so only equal facts share a value.
        everywhere = use.name, use.index, self.facts if use.index else ()
        key = (*everywhere, *needed)
        for frame in self.code.frames:
            if known := frame.values.get(everywhere) or frame.values.get(key):
                self.placed[use] = known
                return
        tensor = self.fusion[use.name]
        if use.roots is not None:
            placed = self.compute(use)
        elif tensor.is_scalar:
            placed = Placed(Variable(use.name, tensor.dtype), 0)
        else:
            with self.code.only_where(needed):
                placed = self.read(use)
        is_pad = isinstance(self.fusion.definitions.get(use.name), Pad)
        has_own_name = use.roots is not None and "." not in use.name and not is_pad
        if placed.size and (use.users > 1 or has_own_name or placed.size > _LONGEST_EXPRESSION):
            placed = self._math(use).named(placed)
        self.placed[use] = self.code.frames[placed.depth].values[key] = placed

    def _mask_uses(self, uses: list[Use]) -> set[Use]:
        """The masks that may spare loads, and what they read; see Note [Needed only where]."""
        early: set[Use] = set()
        for use in uses:
            if function_of(self.fusion, use) == "where" and 0 in use.operands:
                found = [use.operands[0]]
                for each in found:
                    if len(found) <= _MASK_OPS:
                        found += [u for u in each.operands.values() if u not in found]
                if len(found) <= _MASK_OPS and all(map(self._is_shared, found)):
                    early.update(found)
        return early

    def _is_shared(self, use: Use) -> bool:
        """Whether it is computed, or else read once for many elements."""
        names, lane = {name for at in use.index for name in at.names}, self.code.lane
        if not self.pickers.keys().isdisjoint(names):
            return False
        return use.roots is not None or (
            lane.name not in names if lane else use.cached or not names
        )

    def _needed(self, uses: list[Use], wanted: Facts) -> dict[Use, Facts]:
        """For each use, conditions that hold wherever its value is taken."""
        needed: dict[Use, Facts] = {uses[-1]: wanted}
        for use in reversed(uses):
            for position, operand in use.operands.items():
                here = tuple(dict.fromkeys(needed[use] + self._taken_where(use, position)))
                here = here[:_MOST_NEEDS]
                needed[operand] = tuple(c for c in needed.get(operand, here) if c in here)
        return needed

    def _taken_where(self, use: Use, position: int) -> Facts:
        op = self.fusion.definitions[use.name]
        if isinstance(op, Pad) and position == 0:
            return guard(self._inside_padding(use))
        if (
            function_of(self.fusion, use) == "where"
            and position
            and use.operands.get(0) in self.placed
        ):
            mask = as_mask(self._math(use), self.placed[use.operands[0]])
            return mask.if_true if position == 1 else mask.if_false
        return ()

    def _define_picks(self, *indices: Expr) -> None:
        for name in sorted(self.pickers.keys() & set().union(*(each.names for each in indices))):
            use = self.pickers.pop(name)
            if any(name in frame.values for frame in self.code.frames):
                continue  # an earlier pass over these uses has defined it
            position, extent = self.operand(use, 1), indexed_extent(self.fusion, use.name)
            assert extent is not None
            if len(self.fusion.definitions[use.name].operands) > 3:  # a scatter's mask
                keep, wide = self.operand(use, 3, DType.BOOL), self.operand(use, 1, DType.INT64)
                position = self._math(use).apply("where", keep, wide, constant(-1, DType.INT64))
            self.code.add(LetIndex(name, position.value, extent), depth=position.depth)
            self.code.index_depths[name] = position.depth
            known = self.code.frames[position.depth].values
            known[name] = position
            self.code.same_picks.pop(name, None)
            if isinstance(position.value, Variable):  # so that reads of one table's row are shared
                own = Placed(IndexValue(use.picked), position.depth)
                first = known.setdefault((position.value, extent), own).value
                if isinstance(first, IndexValue) and first.expr != use.picked:
                    self.code.same_picks[name] = first.expr

    def picked(self, use: Use) -> Expr:
        self._define_picks(use.picked)
        return use.picked

    def _math(self, use: Use) -> Arithmetic:
        return Arithmetic(self.code, use.name, use.name in self.tolerant)

    def operand(self, use: Use, position: int, dtype: DType | None = None) -> Placed:
        given = self.fusion.definitions[use.name].operands[position]
        if isinstance(given, Expr):
            placed = index_value(self.code, given)
        elif isinstance(given, Constant):
            placed = Placed(given, 0)
        else:
            placed = self.placed[use.operands[position]]
        return _converted(placed, dtype or placed.value.dtype)

    def _select(self, use: Use, conditions: Facts, inside: Placed, outside: Placed) -> Placed:
        if not (needed := guard(conditions)):
            return inside
        if needed[0].range[1] < 0:
            return outside
        if lane := self.code.lane:
            needed = sum(split_by_lane(needed, lane), ())
        pieces = [in_pieces(each, lane) for each in needed]
        needed = tuple(p.joined if p else each for p, each in zip(pieces, needed, strict=True))
        holds = Placed(Holds(needed), self.code.depth_of(*needed))
        return self._math(use).apply("where", holds, inside, outside)

    def compute(self, use: Use) -> Placed:
        """The op that defines `use`, on operands that have been emitted."""
        return _converted(self._meaning(use), self.fusion[use.name].dtype)

    def _meaning(self, use: Use) -> Placed:
        op, tensor = self.fusion.definitions[use.name], self.fusion[use.name]
        dtype = tensor.dtype
        match op:
            case Elementwise():
                return self._elementwise(use, op)
            case Broadcast() | Squeeze() | Rearrange():
                return self.operand(use, 0)
            case Pad():
                return self._pad(use)
            case Cat():
                return self._cat(use, op)
            case Iota():
                return self._iota(use)
            case Eye():
                gap = use.index[0] - use.index[1]
                return self._select(use, (gap, -gap), constant(1, dtype), constant(0, dtype))
            case Random():
                position = index_value(self.code, flatten(use.index, tensor.shape))
                seed, offset = (self.operand(use, k, DType.INT64) for k in (0, 1))
                function = f"random_{op.distribution}"
                return self._math(use).apply(function, seed, offset, position, dtype=dtype.math)
            case Take() | Gather():
                return self._take(use, op.axis)
            case Reduce() | Scan() | Sort() | Scatter():
                raise AssertionError(f"{use.name} has loops of its own, so is no value")
            case _:
                assert_never(op)

    def _take(self, use: Use, axis: int) -> Placed:
        """An index out of range gives 0. A load from global memory at that index sees to it."""
        source, dtype = use.operands[0], self.fusion[use.name].dtype
        is_loaded = source.roots is None and source.name not in self.held
        if use.looks_up and is_loaded and source.index[axis] == use.picked:
            return self.operand(use, 0)
        inside = within(self.picked(use), self.fusion[source.name].shape[axis])
        return self._select(use, inside, self.operand(use, 0, dtype), constant(0, dtype))

    def _pad(self, use: Use) -> Placed:
        """Inside the padding, the operand's value is whatever its guarded loads make of it."""
        dtype, source = self.fusion[use.name].dtype, use.operands[0]
        inside, fill = (self.operand(use, k, dtype) for k in (0, 1))
        placed = self._select(use, self._inside_padding(use), inside, fill)
        if function_of(self.fusion, source) == "cast" and 0 in source.operands:
            source = source.operands[0]
        types = dtype, self.fusion[source.name].dtype
        is_zero = fill.value == Constant(0, dtype)
        is_read = source.name in self.fusion.inputs and inside.size <= 1
        is_read &= set(self._inside_padding(use)) <= set(
            bounds(self.fusion[source.name], source.index)
        )
        if is_zero and is_read and DType.E8M0 not in types and placed is not inside:
            self.code.paddings[placed.value] = self.placed[source].value
        return placed

    def _inside_padding(self, pad: Use) -> Facts:
        roots, structure = pad.roots or {}, self.fusion[pad.name].structure
        padded = [each.inputs[0] for each in structure if each.kind is TransformKind.RESIZE]
        return tuple(c for axis in padded for c in within(roots.get(axis, ZERO), axis.size))

    def _cat(self, use: Use, op: Cat) -> Placed:
        placed = self._unpadded(use, len(op.operands) - 1)
        for position in reversed(range(len(op.operands) - 1)):
            before_end = (op.ends[position] - 1 - use.index[op.axis],)
            placed = self._select(use, before_end, self._unpadded(use, position), placed)
            if placed.size > _LONGEST_EXPRESSION:
                placed = self._math(use).named(placed)
        return placed

    def _unpadded(self, cat: Use, position: int) -> Placed:
        """An operand of a cat is taken only outside its padding, so needs no test of its own."""
        dtype, pad = self.fusion[cat.name].dtype, cat.operands[position]
        is_inline_pad = pad.roots is not None and isinstance(self.fusion.definitions[pad.name], Pad)
        if is_inline_pad and self.placed[pad].size:
            return self.operand(pad, 0, dtype)
        return self.operand(cat, position, dtype)

    def _elementwise(self, use: Use, op: Elementwise) -> Placed:
        types, dtype = operand_types(self.fusion, op), self.fusion[use.name].dtype
        operands = [self.operand(use, position, each) for position, each in enumerate(types)]
        row, math = FUNCTIONS[op.function], self._math(use)
        if op.function == "bit_cast":
            return math.apply("bit_cast", *operands, dtype=dtype)
        if dtype is DType.FLOAT and (unpacked := self._unpacked(use)):
            return unpacked
        if row.rule is TypeRule.CONVERT:
            found = clamped(self.fusion, use.operands[0]) if 0 in use.operands else None
            saturated = found and math.saturated(self.placed[found[0]], *found[1:], dtype)
            return saturated or operands[0]
        if op.function == "div":
            normal = dtype is DType.FLOAT and has_normal_reciprocal(self.fusion, op.operands[1])
            shared = self._shares_divisor(use, *operands)
            return math.quotient(operands[0], operands[1], shared, normal)
        if op.function == "where":
            operands[0] = skipping_where_masked(math, *operands)
        if op.function == "sigmoid":
            return math.sigmoid(operands[0])
        if op.function == "silu":
            x = math.named(operands[0], "x")
            return math.apply("mul", x, math.sigmoid(x))
        if op.function in ("floor", "ceil") and dtype is DType.FLOAT and 0 in use.operands:
            inner = copied(self.fusion, use.operands[0])
            if function_of(self.fusion, inner) == "log2" and self.fusion[inner.name].dtype is dtype:
                return math.apply(f"{op.function}_log2", self.operand(inner, 0, dtype))
        if op.function == "pow":
            return math.power(*operands)
        result = DType.BOOL if row.rule is TypeRule.PREDICATE else types[-1]
        return on_indices(math, op.function, operands) or math.apply(
            op.function, *operands, dtype=result
        )

    def _unpacked(self, use: Use) -> Placed | None:
        """A float that is a few bits of an integer takes a mask and a subtraction."""
        found, math = fields(self.fusion, use), self._math(use)
        if any(each.bits > 8 and (each.bits > 16 or each.shift) for each in found):
            return None
        placed = None
        for source, *numbers, where in reversed(found):
            given = (constant(int(each), DType.INT) for each in numbers)
            own = math.apply("bit_field", self.placed[source], *given, dtype=DType.FLOAT)
            placed = self._select(use, where, own, placed) if placed else own
        return placed

    def _shares_divisor(self, use: Use, dividend: Placed, divisor: Placed) -> bool:
        """Whether a loop repeats the divisor, and so few of its values that they can be kept."""
        if divisor.depth < dividend.depth or 1 not in use.operands:
            return divisor.depth < dividend.depth
        names = {name for at in copied(self.fusion, use.operands[1]).index for name in at.names}
        inner: list[float] = []
        for frame in self.code.frames[divisor.depth : 0 : -1]:
            assert frame.loop
            if frame.loop.name not in names:
                return prod(inner) <= _DIVISORS_HELD
            inner.append(frame.loop.extent.range[1])
        return False

    def _iota(self, use: Use) -> Placed:
        dtype, math = self.fusion[use.name].dtype.math, self._math(use)
        placed = _converted(index_value(self.code, use.index[0]), dtype)
        for function, position, identity in (("mul", 1, 1), ("add", 0, 0)):
            if (given := self.operand(use, position, dtype)).value != Constant(identity, dtype):
                pair = [placed, given]
                placed = on_indices(math, function, pair) or math.apply(function, *pair)
        return placed


def _converted(placed: Placed, dtype: DType) -> Placed:
    if dtype is placed.value.dtype:
        return placed
    value = converted(placed.value, dtype)
    return Placed(value, placed.depth, placed.size + isinstance(value, Apply))
