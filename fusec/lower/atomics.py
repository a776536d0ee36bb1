"""Sums that a thread scatters to one row several times running, made with one atomic addition.

L2 adds more slowly than memory delivers, and indices often come in runs, as a graph's edges do
when sorted by target. So a thread holds each row's sum back until its loop names another row.
"""

from collections.abc import Callable

from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower.code import Code, apply, over, when
from fusec.lower.kernel_ir import (
    Buffer,
    Holds,
    If,
    IndexValue,
    LetIndex,
    Load,
    Statement,
    Store,
    Value,
)
from fusec.symbolic import ONE, ZERO, Expr, Guard, Symbol, guard, substitute, symbol

_NO_ROW = Constant(-1, DType.INT)


def moving_pick(code: Code, start: Expr, depth: int) -> Symbol | None:
    """The index from memory by which alone the loop at `depth` moves an address, if any."""
    moving = [each for each in start.symbols if code.index_depths.get(each.name) == depth]
    is_pick = depth and len(moving) == 1 and code.picked(moving[0].names)
    return moving[0] if is_pick and moving[0].high < 2**31 else None


def added_in_runs(
    code: Code,
    pick: Symbol,
    start: Expr,
    conditions: Guard,
    lanes: Buffer,
    add: Callable[[Expr, Buffer], list[Statement]],
) -> list[Statement]:
    """What stands for `add(start, lanes)` where `conditions` hold, in the loop of `pick`."""
    depth, extent = code.index_depths[pick.name], pick.limit
    loop = code.frames[depth].loop
    assert loop and extent is not None
    zero = Constant(0, lanes.dtype)
    sums = code.registers(f"{pick.name}.sums", lanes.dtype, lanes.size, depth - 1, zero)
    row = code.registers(f"{pick.name}.held", DType.INT, ONE, depth - 1, _NO_ROW)
    changing = tuple(each for each in conditions if code.depth_of(each) == depth)

    def release() -> list[Statement]:
        held = symbol(name := code.name(f"{pick.name}.last"), low=-1, limit=extent)
        wanted = guard([held, *(each for each in conditions if each not in changing)])
        at = substitute(start, {pick.name: held})
        return [LetIndex(name, Load(row, ZERO), extent), *when(wanted, add(at, sums))]

    own: Value = apply("where", Holds(changing), IndexValue(Expr.of(pick), DType.INT), _NO_ROW)
    lane = code.new_loop("lane", lanes.size)
    given = Load(lanes, lane.counter)
    more = Store(sums, lane.counter, apply("add", Load(sums, lane.counter), given))
    anew = [*release(), *over([lane], [more._replace(value=given)]), Store(row, ZERO, own)]
    code.frames[depth].after += release()
    differs = apply("ne", own, Load(row, ZERO), dtype=DType.BOOL)
    return [If(differs, anew, over([lane], [more]))]
