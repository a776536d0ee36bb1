"""The base of the builder: naming, scalars, promotion, broadcasting and elementwise ops."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from fusec.errors import Location, Refusal
from fusec.ir.axes import Axis, AxisKind, Domain, Transform
from fusec.ir.describe import describe
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, ROUNDINGS, TypeRule
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Broadcast, Constant, Elementwise, Op, Operand, Squeeze
from fusec.ir.promotion import elementwise_types, ranked_type
from fusec.ir.size_arithmetic import (
    apply_to_sizes,
    conditions_of,
    fold_constants,
    is_manageable,
    is_nonzero,
)
from fusec.ir.sizes import check_requirements, open_requirements
from fusec.ir.tensor import Memory, Tensor
from fusec.ir.verify import MAX_AXES
from fusec.symbolic import ONE, ZERO, Expr, as_expr, is_nonnegative, symbol

Value = Operand | bool | int | float
Size = Operand | int


def as_operand(value: Value) -> Operand:
    if isinstance(value, Expr) and value.constant is not None:
        value = value.constant
    if isinstance(value, bool):
        return Constant(value, DType.BOOL)
    if isinstance(value, int | float):
        return Constant(value, DType.INT64 if isinstance(value, int) else DType.DOUBLE)
    return value


@lru_cache(maxsize=1 << 10)
def may_be_unit(size: Expr) -> bool:
    """Whether `size` is 1 unless it is empty."""
    return size != 0 and is_nonnegative(1 - size)


class ValueBuilder:
    def __init__(self, fusion: Fusion | None = None, location: Location | None = None) -> None:
        self.fusion = fusion or Fusion()
        self.location = location  # given to what is made next
        self._stem = "t"
        self._counts: dict[str, int] = {}
        self._unnamed: set[str] = set()
        self._casts: dict[tuple[str, DType], str] = {}
        # Scalars that can serve as sizes, each with what must not be negative for that.
        self._sizes: dict[str, tuple[Expr, tuple[Expr, ...]]] = {}

    def begin(self, stem: str) -> None:
        """Call what is made from now on `stem.1`, `stem.2`, ..."""
        self._stem = stem
        self._unnamed.clear()

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Make temporaries that leave the others' numbers alone: saved schedules name those."""
        stem, self._stem = self._stem, f"{self._stem}.0"
        yield
        self._stem = stem

    def describe(self, operand: Operand) -> str:
        return describe(self.fusion, operand)

    def name(self, value: Value, name: str, is_last: bool = False) -> Operand:
        """Give the newest value its own name. Any other tensor is copied.

        With `is_last`, the caller has no more use for the old name, so any temporary is renamed.
        """
        old = as_operand(value)
        fusion = self.fusion
        if not isinstance(old, str) or old == name:
            return old
        if name in fusion.tensors:
            raise Refusal(f"{name} is already defined; a name is assigned once")
        if not is_last and (old not in self._unnamed or fusion.is_read(old)):
            if fusion[old].is_scalar:
                return old
            old = self._convert("set", old, fusion[old].dtype)
        ops = dict.fromkeys(fusion.definitions[each] for each in (old, *fusion.consumers(old)))
        tensor = fusion[old]
        fusion.remove(old)
        fusion.put(tensor._replace(name=name))
        for op in ops:
            results = tuple(name if each == old else each for each in op.results)
            operands = tuple(name if each == old else each for each in op.operands)
            fusion.define(replace(op, results=results, operands=operands))
        if old in self._sizes:
            self._sizes[name] = self._sizes.pop(old)
        if is_last:
            self._casts.clear()  # they may hold the old name
        return name

    def scalar_input(self, name: str, dtype: DType) -> str:
        self._add_input(Tensor.scalar(name, dtype, self.location))
        if dtype.is_integer:
            self._sizes[name] = symbol(name, low=float("-inf")), ()
        return name

    def _add_input(self, tensor: Tensor) -> None:
        if tensor.name in self.fusion.tensors:
            raise Refusal(f"{tensor.name} is declared twice")
        self.fusion.put(tensor if tensor.is_scalar else tensor._replace(memory=Memory.GLOBAL))
        self.fusion.inputs.append(tensor.name)

    def require(self, left: Expr, relation: str, right: Expr, reason: str) -> None:
        undecided = open_requirements([Requirement(left, relation, right, reason, self.location)])
        check_requirements(undecided, {})
        self.fusion.requirements += undecided

    def _known_size(self, value: Operand) -> tuple[Expr, tuple[Expr, ...]] | None:
        if isinstance(value, Constant):
            return None if value.dtype.is_float else (as_expr(int(value.value)), ())
        return (value, ()) if isinstance(value, Expr) else self._sizes.get(value)

    def size(self, value: Size) -> Expr:
        """An integer scalar as an expression of sizes."""
        operand = as_operand(value)
        known = self._known_size(operand)
        if known is None or not is_manageable(known[0]):
            dtype = self.fusion.dtype_of(operand)
            why = "too large or too involved an expression" if dtype.is_integer else f"a {dtype}"
            if known is None and isinstance(operand, str) and dtype.is_integer:
                sources = self.fusion.upstream([operand])
                floating = any(self.fusion[each].dtype.is_float for each in sources)
                why = "computed from floating values" if floating else why
            why = "a tensor" if self.fusion.is_tensor(operand) else why
            raise Refusal(
                "a size is an integer expression of constants, sizes and integer scalar inputs, "
                f"but {self.describe(operand)} is {why}"
            )
        for condition in known[1]:
            self.require(ZERO, "<=", condition, "a size is divided only by what is not negative")
        return known[0]

    def constant(self, value: Operand) -> int | None:
        """The value of an integer scalar, if it is known already."""
        known = self._known_size(value) if self.fusion.dtype_of(value).is_integer else None
        is_sure = known and all(map(is_nonnegative, known[1]))
        return known[0].constant if known and is_sure else None

    def axes(self, x: Operand) -> Domain:
        return self.fusion[x].axes if isinstance(x, str) else ()

    def shape(self, x: Operand) -> list[Expr]:
        return [axis.size for axis in self.axes(x)]

    def position(self, axis: int, x: Operand) -> int:
        rank = len(self.axes(x))
        if not -rank <= axis < rank:
            legal = f"its axes are {-rank} to {rank - 1}" if rank else "it has none"
            raise Refusal(f"{self.describe(x)} has no axis {axis}: {legal}")
        return axis % rank

    def _positions(self, axes: int | Iterable[int], x: Operand) -> list[int]:
        found = [self.position(a, x) for a in ([axes] if isinstance(axes, int) else axes)]
        if len(set(found)) < len(found):
            raise Refusal(f"the axes {found} name one axis twice")
        return found

    def _sized(self, size: Expr, rfactor: bool = False) -> Axis:
        if not is_manageable(size):
            raise Refusal("a size of this result is too large or too involved an expression")
        kind = AxisKind.BROADCAST if size == 1 else AxisKind.ITERATION
        return self.fusion.new_axis(kind, size, rfactor=rfactor)

    def _like(self, *axes: Axis) -> Axis:
        """The result's axis where `axes` of the operands meet."""
        if full := [axis.extent for axis in axes if not axis.is_broadcast]:
            extent = next((each for each in full if each.constant is not None), full[0])
            return self.fusion.new_axis(AxisKind.ITERATION, extent)
        expanded = next((axis.expanded for axis in axes if axis.expanded is not None), None)
        return self.fusion.new_axis(AxisKind.BROADCAST, ONE, expanded)

    def _result(
        self,
        dtype: DType,
        logical: Iterable[Axis] | None,
        root: Iterable[Axis] | None = None,
        transforms: Iterable[Transform] = (),
    ) -> str:
        """A new tensor or, with no `logical`, scalar. The caller defines it."""
        self._counts[self._stem] = self._counts.get(self._stem, 0) + 1
        name = self.fusion.fresh_name(f"{self._stem}.{self._counts[self._stem]}")
        axes = tuple(logical or ())
        if len(axes) > MAX_AXES:
            raise Refusal(f"this needs {len(axes)} axes, more than the limit of {MAX_AXES}")
        origin = axes if root is None else tuple(root)
        tensor = Tensor(name, dtype, origin, axes, axes, tuple(transforms), location=self.location)
        self.fusion.put(tensor._replace(is_scalar=True) if logical is None else tensor)
        self._unnamed.add(name)
        return name

    def _define(self, op: Op) -> str:
        self.fusion.define(op)
        return op.results[0]

    def _tensor(self, value: Value) -> str:
        """`value`, as a 0-d tensor if it is a scalar."""
        x = as_operand(value)
        if isinstance(x, str) and self.fusion.is_tensor(x):
            return x
        dtype = self.fusion.dtype_of(x)
        if isinstance(x, Constant) and dtype is DType.DOUBLE:
            dtype = DType.FLOAT
        return self._define(Elementwise((self._result(dtype, ()),), (x,), "set"))

    def _convert(self, function: str, x: Operand, dtype: DType) -> str:
        axes = [self._like(axis) for axis in self.axes(x)] if self.fusion.is_tensor(x) else None
        return self._define(Elementwise((self._result(dtype, axes),), (x,), function))

    def set(self, x: Value) -> Operand:
        """A copy."""
        x = as_operand(x)
        return self._convert("set", x, self.fusion.dtype_of(x)) if self.fusion.is_tensor(x) else x

    def cast(self, x: Value, dtype: DType) -> Operand:
        x = as_operand(x)
        known = self._known_size(x)
        # A floating literal has no type of its own until it is cast.
        if self.fusion.dtype_of(x) is dtype and not (isinstance(x, Constant) and dtype.is_float):
            return x
        if known and not known[1] and dtype in (DType.INT64, DType.INDEX):
            return as_operand(known[0]) if is_manageable(known[0]) else x
        result = self._convert("cast", x, dtype)
        if known and dtype is DType.BOOL:
            self._sizes[result] = is_nonzero(known[0]), known[1]
        elif known and dtype.is_integer:
            low, high = map(int, dtype.limits)
            fits = (known[0] - low, high - known[0]) if dtype.size < 8 else ()
            self._sizes[result] = known[0], known[1] + fits
        return result

    def bit_cast(self, x: Value, dtype: DType) -> Operand:
        x = as_operand(x)
        given = self.fusion.dtype_of(x)
        if given.bits != dtype.bits:
            sizes = f"{given} has {given.bits} bits and {dtype} has {dtype.bits}"
            raise Refusal(f"bit_cast needs types of one size, but {sizes}")
        return self._convert("bit_cast", x, dtype)

    def _as_type(self, x: str, dtype: DType) -> str:
        """The one implicit cast of the tensor `x` to `dtype`."""
        if self.fusion[x].dtype is dtype:
            return x
        if (x, dtype) not in self._casts:
            self._casts[x, dtype] = self._convert("cast", x, dtype)
            self._unnamed -= {x, self._casts[x, dtype]}
        return self._casts[x, dtype]

    def broadcast(self, x: Value, flags: Sequence[bool]) -> str:
        """Add an axis of size 1 for each true flag."""
        x = self._tensor(x)
        if not any(flags):
            return x
        old = iter(self.axes(x))
        axes = [self._sized(ONE) if new else self._like(next(old)) for new in flags]
        result = self._result(self.fusion[x].dtype, axes)
        return self._define(Broadcast((result,), (x,), tuple(flags)))

    def squeeze(self, x: Value, axis: int | Sequence[int] | None = None) -> str:
        x = self._tensor(x)
        old = self.axes(x)
        if axis is None:
            axis = [position for position, each in enumerate(old) if may_be_unit(each.size)]
        gone = self._positions(axis, x)
        if not gone:
            return x
        for position in gone:
            if old[position].expanded is not None:
                self.require(old[position].size, "==", ONE, "a squeezed axis must have size 1")
        flags = tuple(position in gone for position in range(len(old)))
        axes = [self._like(each) for each, flag in zip(old, flags, strict=True) if not flag]
        return self._define(Squeeze((self._result(self.fusion[x].dtype, axes),), (x,), flags))

    def _with_rank(self, x: str, rank: int, others: Sequence[Sequence[Expr]] = ()) -> str:
        """`x` with `rank` axes, of which all that have the constant size 1 broadcast.

        So does an axis of at most 1, such as that of `x[:1]`, where one of `others` is longer.
        """
        axes = self.axes(x)
        if len(axes) > rank:
            raise Refusal(f"{self.describe(x)} has {len(axes)} axes where at most {rank} fit")

        def is_stretched(at: int, size: Expr) -> bool:
            met = (shape[at] for shape in others if -at <= len(shape))
            return size == 1 or (may_be_unit(size) and not all(map(may_be_unit, met)))

        rigid = [
            not a.is_broadcast and is_stretched(at, a.size) for at, a in enumerate(axes, -len(axes))
        ]
        x = self.squeeze(x, [position for position, flag in enumerate(rigid) if flag])
        return self.broadcast(x, [True] * (rank - len(axes)) + rigid)

    def elementwise(self, function: str, *values: Value) -> Operand:
        """A row of `FUNCTIONS`, with the casts and broadcasts that it needs."""
        operands = [as_operand(value) for value in values]
        row = FUNCTIONS[function]
        if len(operands) != row.arity:
            raise Refusal(f"{function} takes {row.arity} operand(s), not {len(operands)}")
        if row.rule is TypeRule.CONVERT:
            return self._convert(function, operands[0], self.fusion.dtype_of(operands[0]))
        if function in ROUNDINGS and not self.fusion.dtype_of(operands[0]).is_float:
            return operands[0]
        common, dtype = elementwise_types(self.fusion, function, operands)
        if not any(map(self.fusion.is_tensor, operands)):
            return self.scalar_op(function, operands, dtype)
        if row.rule is TypeRule.PREDICATE or function == "threshold":
            narrow = ranked_type(self.fusion, operands, among_tensors=True)
            operands[:2] = [self._comparable(each, narrow) for each in operands[:2]]
        for each in operands[1:] if row.rule is TypeRule.SELECT else ():
            self._note_if_changed(each, dtype)
        shapes = [self.shape(each) for each in operands]
        rank = max(map(len, shapes))
        self._warn_of_a_dropped_axis(shapes)
        ready: dict[tuple[str, DType], str] = {}
        for position, each in enumerate(operands):
            if isinstance(each, str) and self.fusion.is_tensor(each):
                wanted = DType.BOOL if function == "where" and not position else common
                if (each, wanted) not in ready:
                    ready[each, wanted] = self._with_rank(self._as_type(each, wanted), rank, shapes)
                operands[position] = ready[each, wanted]
        result = self._result(dtype, self._meeting({v: k[0] for k, v in ready.items()}))
        return self._define(Elementwise((result,), tuple(operands), function))

    def _comparable(self, x: Operand, dtype: DType) -> Operand:
        """A scalar that is compared with narrow floats is rounded as they were."""
        rounded_types = DType.HALF, DType.BFLOAT16, DType.E4M3, DType.E5M2
        if dtype not in rounded_types or self.axes(x) or self.fusion.dtype_of(x) is dtype:
            return x
        if isinstance(x, Constant):
            low, high = dtype.finite_limits
            is_exact = x.value in range(-4, 5) if dtype.size > 1 else x.value in (0, 1)
            return Constant(float(x.value), dtype) if low < x.value < high and not is_exact else x
        if dtype.saturates:  # which could reverse the answer
            return x
        with self._aside():
            rounded = self._convert("cast", x, dtype)
            return self._as_type(rounded, dtype.math) if self.fusion.is_tensor(x) else rounded

    def _note_if_changed(self, value: Operand, dtype: DType) -> None:
        """Of a literal that is to stand among a tensor's elements, as in where(mask, bytes, -1)."""
        if isinstance(value, Constant) and dtype.is_integer:
            low, high = dtype.limits
            if not low <= value.value <= high or value.value % 1:
                problem = f"{dtype} cannot hold {value.value}, so it becomes another value"
                self.fusion.note(f"{problem}: cast the tensor to a type that can", self.location)

    def _warn_of_a_dropped_axis(self, shapes: list[list[Expr]]) -> None:
        """As in x - mean(x, axis=1), which NumPy's rules make the math of a square x."""
        longest = max(shapes, key=len)
        for shape in (each for each in shapes if len(each) < len(longest)):
            for own, met in zip(reversed(shape), reversed(longest), strict=False):
                if own != met and own in longest and own.names and met.names:
                    problem = f"{shape} lines up with the end of {longest}, so {own} must be {met}"
                    advice = "if a reduction dropped an axis, give it keepdims=true"
                    self.fusion.warn(f"{problem}; {advice}", self.location)

    def _meeting(self, labels: dict[str, str]) -> list[Axis]:
        """The axes to which tensors of one rank broadcast; `labels` names each in a message."""
        columns = list(zip(*map(self.axes, labels), strict=True))
        for column in columns:
            if len({axis.size.constant for axis in column} - {None, 1}) > 1:
                shapes = " and ".join(
                    f"{self.describe(x)} {self.shape(x)}" for x in labels.values()
                )
                raise Refusal(f"the sizes of {shapes} do not agree, and only a 1 broadcasts")
        return [self._like(*column) for column in columns]

    def scalar_op(self, function: str, operands: Sequence[Operand], dtype: DType) -> Operand:
        """A function of scalars, which becomes an expression of sizes where it can."""
        first = operands[0]
        if function == "neg" and isinstance(first, Constant):
            if first.dtype.is_float:
                return Constant(-first.value, first.dtype)
            if first.value == 1 << 63:
                return Constant(-first.value, DType.INT64)
        known = [each for each in map(self._known_size, operands) if each]
        args = [expr for expr, _ in known]
        whole = len(known) == len(operands) and not dtype.is_float and dtype is not DType.UINT64
        value = apply_to_sizes(function, args) if whole else None
        if whole and value is None and (folded := fold_constants(function, args)) is not None:
            # It stays an op, as saved schedules count on, but may serve as a size.
            value, known = folded, [*known, (folded, (ZERO,))]
        if value is not None and dtype is DType.BOOL:
            value = is_nonzero(value)
        conditions = [each for _, inherited in known for each in inherited]
        if value is not None:
            conditions = list(dict.fromkeys(conditions + conditions_of(function, args)))
            if dtype.is_integer and not conditions:
                return as_operand(value)
        result = self._define(Elementwise((self._result(dtype, None),), tuple(operands), function))
        if value is not None and len(conditions) < 64:
            self._sizes[result] = value, tuple(conditions)
        return result
