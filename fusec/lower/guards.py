"""Guards written once for a run of accesses, and outside the loops that they do not depend on.

nvcc does neither where the guarded code holds inline PTX, and would branch for each element.
"""

from collections.abc import Sequence

from fusec.lower import kernel_ir as ir
from fusec.symbolic import Guard

_ACCESSES = (ir.Store, ir.VectorLoad, ir.VectorStore)


def _guard_of(statement: ir.Statement) -> Guard | None:
    """Of an `if` that tests indices alone, and has no `else`."""
    if isinstance(statement, ir.If) and isinstance(statement.condition, ir.Holds):
        return None if statement.otherwise else statement.condition.guard
    return None


def _joins(first: ir.Statement, second: ir.If) -> bool:
    """Move the second's body into the first, if they have one guard and no names could clash."""
    if (
        not isinstance(first, ir.If)
        or not _guard_of(first)
        or _guard_of(first) != _guard_of(second)
    ):
        return False
    if not all(isinstance(each, _ACCESSES) for each in second.body):
        return False
    first.body.extend(second.body)
    return True


def _unswitched(loop: ir.For) -> ir.Statement:
    if not loop.body:
        return loop
    *lets, last = loop.body
    guard = _guard_of(last)
    if not guard or any(loop.name in condition.names for condition in guard):
        return loop
    assert isinstance(last, ir.If)
    if not all(isinstance(each, ir.Let) for each in lets):
        return loop
    if any(isinstance(node, ir.Shuffle) for node in ir.walk(lets)):  # all lanes must reach it
        return loop
    return ir.If(last.condition, [loop._replace(body=[*lets, *last.body])])


def gather_guards(body: Sequence[ir.Statement]) -> list[ir.Statement]:
    result: list[ir.Statement] = []
    for statement in body:
        if isinstance(statement, ir.For):
            statement = _unswitched(statement._replace(body=gather_guards(statement.body)))
        elif isinstance(statement, ir.If):
            condition, then, otherwise = statement
            statement = ir.If(condition, gather_guards(then), gather_guards(otherwise))
            if result and _joins(result[-1], statement):
                continue
        result.append(statement)
    return result
