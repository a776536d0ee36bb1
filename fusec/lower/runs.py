"""Accesses, and the elements that a thread's unrolled loops reach at constant offsets."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from fusec.lower.kernel_ir import Buffer
from fusec.lower.stages import Loop
from fusec.symbolic import ZERO, Expr, Facts, substitute

NEAR_BYTES = 64  # elements further apart than this are not read together


class Access(NamedTuple):
    buffer: Buffer
    at: Expr
    conditions: Facts  # not simplified, so that they stay right under substitution
    steady: bool = False  # all of the buffer may be read, and nothing writes it meanwhile
    last_use: bool = False
    needed: Facts = ()  # where one of these fails, a load may give anything

    @property
    def names(self) -> frozenset[str]:
        return self.at.names.union(*(each.names for each in self.conditions))

    def moved(self, values: Mapping[str, Expr]) -> Access:
        return self._replace(
            at=substitute(self.at, values),
            conditions=tuple(substitute(each, values) for each in self.conditions),
            needed=tuple(substitute(each, values) for each in self.needed),
        )


class Bound(NamedTuple):
    """A condition over some iterations: `key + least >= 0` in all, `key + most >= 0` in one."""

    key: Expr
    least: int
    most: int


class Run(NamedTuple):
    """Loops along which an address moves by constants alone."""

    loops: tuple[Loop, ...] = ()
    offset: Expr = ZERO  # the part of the address that they decide

    @property
    def offsets(self) -> tuple[int, ...]:
        """For each iteration, in order."""
        return _values(self.offset, self.loops)

    def split(self, expr: Expr) -> tuple[Expr, tuple[int, ...]] | None:
        """The part of `expr` that is the same in all iterations, and the rest in each."""
        names = {loop.name for loop in self.loops}
        own = Expr(tuple(t for t in expr.terms if any(a.names & names for a in t[0])))
        return (expr - own, _values(own, self.loops)) if own.names <= names else None

    def bound(self, condition: Expr, iterations: Sequence[int]) -> Bound | None:
        if (parts := self.split(condition)) is None:
            return None
        rest, each = parts
        key, values = rest - rest.offset, [each[k] + rest.offset for k in iterations]
        # g * x + c >= 0 is x + c / g >= 0, which aligned lanes share.
        g = gcd(*(coefficient for _, coefficient in key.terms)) or 1
        key = Expr(tuple((monomial, coefficient // g) for monomial, coefficient in key.terms))
        return Bound(key, min(values) // g, max(values) // g)


@lru_cache(maxsize=1 << 10)
def _values(expr: Expr, loops: tuple[Loop, ...]) -> tuple[int, ...]:
    names = [loop.name for loop in loops]
    points = itertools.product(*(range(loop.extent.constant or 0) for loop in loops))
    return tuple(expr.evaluate(dict(zip(names, point, strict=True))) for point in points)


def _gaps(run: Run) -> list[int]:
    return [b - a for a, b in itertools.pairwise(sorted(set(run.offsets)))] or [0]


def growing_runs(at: Expr, tile: Sequence[Loop], gap: int) -> Iterator[Run]:
    """Runs of more and more of the `tile`, with no two neighbouring offsets over `gap` apart."""
    terms = [(term, Expr((term,)).names) for term in at.terms]
    tied: dict[frozenset[str], None] = {}  # loops that share a term go together
    for loop in tile:
        names = frozenset([loop.name])
        while (more := names.union(*(each for _, each in terms if each & names))) != names:
            names = more
        if names <= {each.name for each in tile}:
            tied[names] = None

    def along(names: frozenset[str]) -> Run:
        offset = Expr(tuple(term for term, each in terms if each & names))
        return Run(tuple(loop for loop in tile if loop.name in names), offset)

    taken: frozenset[str] = frozenset()
    for names in sorted(tied, key=lambda each: min(_gaps(along(each)))):
        if max(_gaps(run := along(taken | names))) <= gap:
            taken |= names
            yield run


def near_run(access: Access, tile: Sequence[Loop]) -> Run:
    """The longest run whose elements lie close together."""
    return [Run(), *growing_runs(access.at, tile, access.buffer.dtype.elements_in(NEAR_BYTES))][-1]
