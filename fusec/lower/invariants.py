"""Costly values that an outer loop repeats for each lane, computed once for a tile instead.

A value is emitted inside the innermost loop that it depends on, so a column's value is made again
for each row. nvcc moves plain arithmetic out itself, but neither PTX nor its library's functions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from fusec.ir.axes import flatten
from fusec.ir.ops import Constant
from fusec.lower import kernel_ir as ir
from fusec.symbolic import Expr, as_expr, symbol

_PLAIN = {"add", "sub", "mul", "neg", "abs", "cast", "bit_cast", "bit_field", "where"}
_PLAIN |= {"eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "lshift", "rshift"}
_PLAIN |= {"bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"}
_MOST_REGISTERS = 32  # that one loop's invariants may take

_Known = tuple[frozenset[str], bool]
"""Of an invariant value: the inner loops that it depends on, and whether it is costly."""


def hoist_invariants(
    body: Sequence[ir.Statement], name: Callable[[str], str]
) -> list[ir.Statement]:
    result: list[ir.Statement] = []
    for statement in body:
        if isinstance(statement, ir.If):
            branches = (hoist_invariants(each, name) for each in statement[1:])
            statement = ir.If(statement.condition, *branches)
        elif isinstance(statement, ir.For) and any(type(s) is ir.For for s in statement.body):
            hoister = _Hoister(statement, name)
            inner = hoister.rewritten(statement.body, ())
            result += hoister.ahead()
            statement = statement._replace(body=hoist_invariants(inner, name))
        result.append(statement)
    return result


class _Hoister:
    def __init__(self, loop: ir.For, name: Callable[[str], str]) -> None:
        self.name = name
        self.changing = {loop.name}  # the indices, variables and buffers that it sets
        for node in ir.statements_in(loop.body):
            if isinstance(
                node, (ir.Store, ir.Declare, ir.VectorLoad, ir.VectorStore, ir.VectorMove)
            ):
                self.changing.add(node[0].name)
            elif isinstance(node, (ir.Let, ir.LetIndex)):
                self.changing.add(node.variable.name if isinstance(node, ir.Let) else node.name)
        self.lets: dict[ir.Variable, tuple[ir.Let, _Known]] = {}
        self.tiles: dict[tuple[tuple[str, Expr, str], ...], dict[ir.Value, ir.Load]] = {}
        self.registers = 0

    def rewritten(self, body: list[ir.Statement], loops: tuple[ir.For, ...]) -> list[ir.Statement]:
        result: list[ir.Statement] = []
        for each in body:
            if isinstance(each, ir.For) and each.unroll:
                each = each._replace(body=self.rewritten(each.body, (*loops, each)))
            elif isinstance(each, ir.Let) and (known := self._known(each.value, loops)):
                self.lets[each.variable] = each, known
            elif isinstance(each, (ir.Let, ir.Store)) and loops:
                each = each._replace(value=self._replaced(each.value, loops, True))
            elif isinstance(each, ir.If) and loops and not each.otherwise:
                stores = [
                    s._replace(value=self._replaced(s.value, loops, False))
                    if isinstance(s, ir.Store)
                    else s
                    for s in each.body
                ]
                each = each._replace(body=stores)
            result.append(each)
        return result

    def _known(self, value: ir.Value, loops: Sequence[ir.For]) -> _Known | None:
        if isinstance(value, Constant):
            return frozenset(), False
        if isinstance(value, ir.Variable):
            if value in self.lets:
                return self.lets[value][1]
            return None if value.name in self.changing else (frozenset(), False)
        if isinstance(value, ir.Apply):
            names, costly = frozenset[str](), value.function not in _PLAIN
            for operand in value.operands:
                if (known := self._known(operand, loops)) is None:
                    return None
                names, costly = names | known[0], costly or known[1]
            return names, costly
        if isinstance(value, ir.Shuffle):
            return None
        if isinstance(value, ir.Load):
            if value.buffer.space is not ir.Space.REGISTER or value.buffer.name in self.changing:
                return None
            indices = value.at, *value.guard
        else:
            indices = value.guard if isinstance(value, ir.Holds) else (value.expr,)
        names = frozenset[str]().union(*(each.names for each in indices))
        return None if names & self.changing else (names & {each.name for each in loops}, False)

    def _replaced(self, value: ir.Value, loops: Sequence[ir.For], always: bool) -> ir.Value:
        """Unless it is `always` evaluated, only a variable is known to be safe everywhere."""
        known = self._known(value, loops) if always or isinstance(value, ir.Variable) else None
        if known and known[0] and known[1]:
            return self._held(value, [each for each in loops if each.name in known[0]])
        if known or not isinstance(value, ir.Apply):
            return value
        is_lazy = value.function in ("where", "and", "or")
        operands = (
            self._replaced(each, loops, always and not (is_lazy and place))
            for place, each in enumerate(value.operands)
        )
        return value._replace(operands=tuple(operands))

    def _held(self, value: ir.Value, loops: list[ir.For]) -> ir.Value:
        tile = self.tiles.setdefault(tuple((f.name, f.extent, f.title) for f in loops), {})
        extents = [each.extent for each in loops]
        count = prod(each.constant or 0 for each in extents)
        if value not in tile and 0 < count <= _MOST_REGISTERS - self.registers:
            self.registers += count
            title = value.name if isinstance(value, ir.Variable) else "invariant"
            buffer = ir.Buffer(
                self.name(f"{title}.tile"), value.dtype, as_expr(count), ir.Space.REGISTER
            )
            at = flatten([symbol(each.name, limit=each.extent) for each in loops], extents)
            tile[value] = ir.Load(buffer, at)
        return tile.get(value, value)

    def ahead(self) -> list[ir.Statement]:
        """What fills the tiles."""
        result: list[ir.Statement] = []
        for loops, tile in self.tiles.items():
            read: set[Any] = set(ir.walk(list(tile)))  # type: ignore[arg-type]
            body: list[ir.Statement] = [ir.Store(at.buffer, at.at, x) for x, at in tile.items()]
            for variable, (let, _) in reversed(self.lets.items()):
                if variable in read:
                    read.update(ir.walk([let]))
                    body.insert(0, let)
            for name, extent, title in reversed(loops) if tile else ():
                body = [ir.For(name, extent, body, unroll=True, title=title)]
            result += [*(ir.Declare(at.buffer) for at in tile.values()), *body]
        return result
