"""The value of each op at one index, computed in the outermost loop that allows it."""

from __future__ import annotations

from collections.abc import Callable, Set

from fusec.analysis.uses import Use, indexed_extent
from fusec.ir.axes import TransformKind, flatten
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Cat, Constant, Elementwise, Eye, Iota, Pad, Random, Reduce, Scan
from fusec.lower.code import Code, Placed, apply, converted
from fusec.lower.kernel_ir import Apply, Holds, IndexValue, LetIndex, Variable
from fusec.lower.lanes import in_pieces
from fusec.symbolic import ZERO, Expr, Facts, extreme, guard, symbol, within
from fusec.target import Target

_LONGEST_EXPRESSION = 6


def tolerant_tensors(fusion: Fusion, target: Target = Target()) -> set[str]:  # noqa: B008
    """The tensors that may use approximate instructions.

    By default they reach only 8- and 16-bit float outputs, and through continuous ops.
    """
    if target.exact_math or target.fast_math:
        return set(fusion.tensors) if target.fast_math else set()
    tolerant: set[str] = set()
    outputs = set(fusion.outputs)

    def is_continuous(name: str) -> bool:
        op = fusion.definitions[name]
        if isinstance(op, Elementwise):
            return FUNCTIONS[op.function].continuous
        return not (isinstance(op, (Reduce, Scan)) and op.reducer.startswith("arg"))

    for name in reversed(fusion.ordered()):
        dtype = fusion[name].dtype
        # A count is exact whatever the values are, and an unused one reaches no output.
        users = [
            user
            for user in fusion.consumers(name)
            if fusion[user].dtype.is_float or len(fusion.siblings(user)) != 3
        ]
        narrow = name not in outputs or dtype.size < 4
        if dtype.is_float and narrow and all(u in tolerant and is_continuous(u) for u in users):
            tolerant.add(name)
    return tolerant


class Values:
    """Emits the uses of one stage."""

    def __init__(
        self,
        fusion: Fusion,
        code: Code,
        facts: Facts,
        tolerant: Set[str],
        read: Callable[[Use], Placed],
    ) -> None:
        self.fusion, self.code, self.facts = fusion, code, facts
        self.tolerant, self.read = tolerant, read
        self.placed: dict[Use, Placed] = {}
        self.pickers: dict[str, Use] = {}

    def emit(self, uses: list[Use]) -> None:
        """Compute all of `uses` but the last, which is the stage's own."""
        self.pickers = {name: use for use in uses for name in use.picked.names}
        for use in uses[:-1]:
            self._define_picks(*use.index)
            # Indices were simplified under the facts, so only equal facts share a value.
            key = use.name, use.index, self.facts if use.index else ()
            known = next((f.values[key] for f in self.code.frames if key in f.values), None)
            if known is not None:
                self.placed[use] = known
                continue
            tensor = self.fusion[use.name]
            if use.roots is not None:
                placed = self.compute(use)
            elif tensor.is_scalar:
                placed = Placed(Variable(use.name, tensor.dtype), 0)
            else:
                placed = self.read(use)
            is_pad = isinstance(self.fusion.definitions.get(use.name), Pad)
            has_own_name = use.roots is not None and "." not in use.name and not is_pad
            if placed.size and (use.users > 1 or has_own_name or placed.size > _LONGEST_EXPRESSION):
                placed = self._named(use.name, placed)
            self.placed[use] = self.code.frames[placed.depth].values[key] = placed

    def _define_picks(self, *indices: Expr) -> None:
        for name in sorted(self.pickers.keys() & set().union(*(each.names for each in indices))):
            use = self.pickers.pop(name)
            if any(name in frame.values for frame in self.code.frames):
                continue  # an earlier pass over these uses has defined it
            position, extent = self.operand(use, 1), indexed_extent(self.fusion, use.name)
            assert extent is not None
            if len(self.fusion.definitions[use.name].operands) > 3:  # a scatter's mask
                keep, skip = self.operand(use, 3, DType.BOOL), Placed(Constant(-1, DType.INT64), 0)
                wide = self.operand(use, 1, DType.INT64)
                position = self._apply(use, "where", DType.INT64, keep, wide, skip)
            self.code.add(LetIndex(name, position.value, extent), depth=position.depth)
            self.code.index_depths[name] = position.depth
            self.code.frames[position.depth].values[name] = position

    def picked(self, use: Use) -> Expr:
        self._define_picks(use.picked)
        return use.picked

    def _named(self, name: str, placed: Placed) -> Placed:
        return Placed(self.code.let(name, placed.value, placed.depth), placed.depth)

    def operand(self, use: Use, position: int, dtype: DType | None = None) -> Placed:
        given = self.fusion.definitions[use.name].operands[position]
        if isinstance(given, Expr):
            placed = self._index(given)
        elif isinstance(given, Constant):
            placed = Placed(given, 0)
        else:
            placed = self.placed[use.operands[position]]
        if dtype is None or dtype is placed.value.dtype:
            return placed
        value = converted(placed.value, dtype)
        return Placed(value, placed.depth, placed.size + isinstance(value, Apply))

    def _index(self, index: Expr) -> Placed:
        if index.constant is not None:
            return Placed(Constant(index.constant, DType.INT64), 0)
        return Placed(IndexValue(index), self.code.depth_of(index))

    def _apply(self, use: Use, function: str, dtype: DType, *operands: Placed) -> Placed:
        depth = max(operand.depth for operand in operands)
        # What an outer loop can compute gets a name there.
        parts = [
            self._named(f"{use.name}.part", each) if each.size > 1 and each.depth < depth else each
            for each in operands
        ]
        fast = dtype is DType.FLOAT and use.name in self.tolerant and function in FUNCTIONS
        approximate = fast and bool(FUNCTIONS[function].approximate)
        value = Apply(function, tuple(part.value for part in parts), dtype, approximate)
        return Placed(value, depth, 1 + sum(part.size for part in parts))

    def _select(self, use: Use, conditions: Facts, inside: Placed, outside: Placed) -> Placed:
        if not (needed := guard(conditions)):
            return inside
        pieces = [in_pieces(each, self.code.lane) for each in needed]
        needed = tuple(p.joined if p else each for p, each in zip(pieces, needed, strict=True))
        holds = Placed(Holds(needed), self.code.depth_of(*needed))
        return self._apply(use, "where", inside.value.dtype, holds, inside, outside)

    def compute(self, use: Use) -> Placed:
        """The op that defines `use`, on operands that have been emitted."""
        placed, dtype = self._meaning(use), self.fusion[use.name].dtype
        value = converted(placed.value, dtype)
        return Placed(value, placed.depth, placed.size + (value is not placed.value))

    def _meaning(self, use: Use) -> Placed:
        op, tensor = self.fusion.definitions[use.name], self.fusion[use.name]
        dtype, roots = tensor.dtype, use.roots or {}
        zero = Placed(Constant(0, dtype), 0)
        if isinstance(op, Elementwise):
            return self._elementwise(use, op)
        if isinstance(op, Pad):
            padded = [t.inputs[0] for t in tensor.structure if t.kind is TransformKind.RESIZE]
            inside = tuple(c for axis in padded for c in within(roots.get(axis, ZERO), axis.size))
            # Inside the padding, the operand's value is whatever its guarded loads make of it.
            return self._select(use, inside, *(self.operand(use, k, dtype) for k in (0, 1)))
        if isinstance(op, Cat):
            placed = self._unpadded(use, len(op.operands) - 1)
            for position in reversed(range(len(op.operands) - 1)):
                before_end = (op.ends[position] - 1 - use.index[op.axis],)
                placed = self._select(use, before_end, self._unpadded(use, position), placed)
                if placed.size > _LONGEST_EXPRESSION:
                    placed = self._named(use.name, placed)
            return placed
        if isinstance(op, Iota):
            return self._iota(use)
        if isinstance(op, Eye):
            one, gap = Placed(Constant(1, dtype), 0), use.index[0] - use.index[1]
            return self._select(use, (gap, -gap), one, zero)
        if isinstance(op, Random):
            position_of = self._index(flatten(use.index, tensor.shape))
            seed, offset = (self.operand(use, k, DType.INT64) for k in (0, 1))
            function = f"random_{op.distribution}"
            return self._apply(use, function, dtype.math, seed, offset, position_of)
        if use.picked != 0 and use.operands[0].roots is not None:
            # A guarded load gives 0 for an index out of range; a recomputed table must too.
            return self._select(use, (self.picked(use),), self.operand(use, 0, dtype), zero)
        return self.operand(use, 0)

    def _unpadded(self, cat: Use, position: int) -> Placed:
        """An operand of a cat is taken only outside its padding, so needs no test of its own."""
        dtype, pad = self.fusion[cat.name].dtype, cat.operands[position]
        is_inline_pad = pad.roots is not None and isinstance(self.fusion.definitions[pad.name], Pad)
        if is_inline_pad and self.placed[pad].size:
            return self.operand(pad, 0, dtype)
        return self.operand(cat, position, dtype)

    def _elementwise(self, use: Use, op: Elementwise) -> Placed:
        types, dtype = self.fusion.operand_types(op), self.fusion[use.name].dtype
        operands = [self.operand(use, position, each) for position, each in enumerate(types)]
        row = FUNCTIONS[op.function]
        if op.function != "bit_cast" and not row.cuda:
            return operands[0]
        if op.function == "eq" and (test := self._is_position(use, operands)):
            return test
        gives_bool = row.rule.value in ("predicate", "logical")
        result = dtype if op.function == "bit_cast" else DType.BOOL if gives_bool else types[-1]
        return self._apply(use, op.function, result, *operands)

    def _is_position(self, use: Use, operands: list[Placed]) -> Placed | None:
        """`index == value` in the index type, as for a one-hot: the value is narrowed just once."""
        outer, inner = sorted(operands, key=lambda each: each.depth)
        if not isinstance(inner.value, IndexValue) or outer.depth == inner.depth:
            return None
        index = inner.value.expr
        first, last = (extreme(index, upper) for upper in (False, True))
        if first is None or last is None or inner.value.dtype is not DType.INT64:
            return None
        value = outer.value if first == 0 else apply("sub", outer.value, IndexValue(first))
        name, extent = self.code.name(f"{use.name}.at"), last - first + 1
        self.code.add(LetIndex(name, value, extent), depth=outer.depth)
        self.code.index_depths[name] = outer.depth
        gap = index - first - symbol(name, low=-1, limit=extent)
        return Placed(Holds((gap, -gap)), inner.depth, 1)

    def _iota(self, use: Use) -> Placed:
        math = self.fusion[use.name].dtype.math
        count = self._index(use.index[0])
        placed = Placed(converted(count.value, math), count.depth, 1)
        start, step = (self.operand(use, position, math) for position in (0, 1))
        if step.value != Constant(1, math):
            placed = self._apply(use, "mul", math, placed, step)
        if start.value != Constant(0, math):
            placed = self._apply(use, "add", math, start, placed)
        return placed
