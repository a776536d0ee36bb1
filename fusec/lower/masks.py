"""Integers that are indices, and the masks made from them.

Note [Needed only where]. A `where`, `cat` or `pad` takes each operand only under some condition.
Where that is a condition on indices, everything that only this operand reads is needed only
there, and its loads are guarded by it: what they give elsewhere is never taken. A comparison
of an `iota` with a value, such as a row's length, is made one by turning the value into an index.
"""

from __future__ import annotations

from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.arithmetic import Arithmetic, constant
from fusec.lower.code import Code, Placed, converted
from fusec.lower.kernel_ir import Holds, IndexValue, Value
from fusec.symbolic import Expr, Guard, as_expr, extreme, floor_div, guard, mod

_LONG_ROW = 2048
_SMALL = 1 << 24  # a larger constant could force the kernel's indices to 64 bits


def index_value(code: Code, index: Expr, dtype: DType = DType.INT64) -> Placed:
    if index.constant is not None:
        return constant(index.constant, dtype)
    return Placed(IndexValue(index, dtype), code.depth_of(index))


def _as_index(code: Code, value: Value) -> Expr | None:
    if isinstance(value, Constant) and value.dtype.is_integer and abs(value.value) < _SMALL:
        return as_expr(int(value.value))
    if not isinstance(value, IndexValue) or not value.dtype.is_integer:
        return None
    # A scalar input may be so large that any arithmetic on it would overflow.
    return value.expr if value.expr.names.isdisjoint(code.launch.fusion.inputs) else None


def on_indices(math: Arithmetic, function: str, operands: list[Placed]) -> Placed | None:
    """`function` in the kernel's index type, if its operands allow that."""
    if function in ("and", "or", "not"):
        return _combined(math, function, operands)
    if len(operands) != 2 or not any(isinstance(each.value, IndexValue) for each in operands):
        return None
    (a, b), dtype = (_as_index(math.code, each.value) for each in operands), operands[0].value.dtype
    if function in ("eq", "ne", "lt", "le", "gt", "ge"):
        if a is None and b is not None:
            a = _position(math, operands[0], b)
        elif b is None and a is not None:
            b = _position(math, operands[1], a)
        return None if a is None or b is None else _compared(math, function, a - b)
    if a is None or b is None:
        return None
    if function in ("add", "sub"):
        index = a + b if function == "add" else a - b
    elif function == "mul" and max(map(abs, (a * b).range)) < 2**31:
        index = a * b
    elif function in ("div", "mod", "fmod", "remainder") and a.range[0] >= 0 < (b.constant or 0):
        index = floor_div(a, b) if function == "div" else mod(a, b)
    else:
        return None
    return index_value(math.code, index, dtype) if dtype.holds(*index.range) else None


def _position(math: Arithmetic, placed: Placed, index: Expr) -> Expr | None:
    """An index that compares with `index` as the value does, if lanes share the value."""
    code, dtype = math.code, placed.value.dtype
    first, last = (extreme(index, upper) for upper in (False, True))
    if first is None or last is None or not index.varies or dtype is DType.UINT64:
        return None
    if code.lane and placed.depth == code.depth:
        return None
    known, key = code.frames[placed.depth].values, (placed.value, first, last)
    if key not in known:
        wide = placed._replace(value=converted(placed.value, DType.INT64))
        before, after = index_value(code, first - 1), index_value(code, last + 1)
        steps = math.apply("sub", math.apply("clamp", wide, before, after), before)
        at = code.new_index(f"{math.name}.bound", steps.value, last - first + 3, steps.depth)
        known[key] = Placed(IndexValue(at + first - 1), placed.depth)
    position = known[key].value
    assert isinstance(position, IndexValue)
    return position.expr


def _compared(math: Arithmetic, function: str, gap: Expr) -> Placed:
    code, lane = math.code, math.code.lane
    if function == "ne":
        return _combined(math, "not", [_compared(math, "eq", gap)])
    if function == "eq":
        return holds(code, guard((gap, -gap)))
    least = {"ge": gap, "gt": gap - 1, "le": -gap, "lt": -gap - 1}[function]
    line = lane and lane.as_line(least)
    is_long = least.range[1] - least.range[0] >= _LONG_ROW
    if line and line[1] > 0 and is_long:
        return _combined(math, "not", [_compared(math, "lt", least)])
    placed = holds(code, guard((least,)))._replace(if_false=guard((-1 - least,)))
    if line and line[1] < 0 and is_long:
        # Most vectors of a long row lie wholly before its end, and need no test for each lane.
        code.usually(placed.value, placed.if_true, unasked=True)
    return placed


def holds(code: Code, conditions: Guard) -> Placed:
    return Placed(Holds(conditions), code.depth_of(*conditions), 1, if_true=conditions)


def _combined(math: Arithmetic, function: str, operands: list[Placed]) -> Placed:
    placed, first, last = math.apply(function, *operands), operands[0], operands[-1]
    if function == "not":
        return placed._replace(if_true=first.if_false, if_false=first.if_true)
    if function == "and":
        return placed._replace(if_true=first.if_true + last.if_true)
    return placed._replace(if_false=first.if_false + last.if_false)


def as_mask(math: Arithmetic, placed: Placed) -> Placed:
    """A mask that is data, as an index, if a thread's whole tile shares it."""
    code, frames = math.code, math.code.frames
    has_tile = code.lane or (code.vectorized and code.tile_depth < code.depth)
    if placed.if_true or placed.if_false or not has_tile or placed.depth > code.tile_depth:
        return placed
    if isinstance(placed.value, (Constant, Holds)):
        return placed
    known, key = frames[placed.depth].values, (placed.value, "mask")
    if key not in known:
        count = converted(placed.value, DType.INT)
        at = code.new_index(f"{math.name}.taken", count, as_expr(2), placed.depth)
        known[key] = holds(code, (at - 1,))._replace(if_false=(-at,))
    return known[key]


def skipping_where_masked(math: Arithmetic, mask: Placed, first: Placed, second: Placed) -> Placed:
    """The mask of a `where`. If it is a length's and one side is 0, vectors that take only that
    side compute nothing for the other.
    """
    code, zero = math.code, Constant(0, first.value.dtype)
    outcome = first.value == zero
    conditions = mask.if_true if outcome else mask.if_false
    if not len(mask.if_true) == len(mask.if_false) == 1 or zero not in (first.value, second.value):
        return mask
    # In a short row, a warp would run both versions.
    if code.picked(conditions[0].names) and (mask.depth < code.depth or code.frames[-1].usual):
        mask = math.named(mask, "mask")
        code.skipping(mask.value, outcome, conditions)
    return mask
