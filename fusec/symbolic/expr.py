"""The normal form: a polynomial with integer coefficients over symbols and opaque calls.

Division rounds down. A divisor is never negative, and a divisor of 0 counts as 1, so that
the indices of an empty tensor, which nothing uses, still have a value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from math import inf
from typing import Any

Number = int | float  # floats stand only for the infinite ends of a range


class Atom(str):
    """A factor of a term. It is its own text, so terms hash and sort at the speed of strings."""

    low: Number
    high: Number
    names: frozenset[str]
    varies: bool  # depends on an index, not only on sizes


class Symbol(Atom):
    """A size, or an index that stays below `limit`."""

    name: str
    limit: Expr | None


class Call(Atom):
    """One of `MEANINGS`, applied to arguments that no rule could simplify."""

    function: str
    args: tuple[Expr, ...]


Monomial = tuple[Atom, ...]
Term = tuple[Monomial, int]


def _divisor(value: Any) -> Any:
    return value + (value == 0)


# Written with operators alone, so that they apply to integers and to arrays of lanes alike.
MEANINGS: dict[str, Callable[..., Any]] = {
    "div": lambda a, b: a // _divisor(b),
    "mod": lambda a, b: a % _divisor(b),
    "ceilDiv": lambda a, b: -(-a // _divisor(b)),
    "min": lambda a, b: b + (a - b) * (a < b),
    "max": lambda a, b: b + (a - b) * (a > b),
    "isNegative": lambda a: (a < 0) * 1,
    "ifNegative": lambda c, a, b: b + (a - b) * (c < 0),
    "xor": lambda a, b: a ^ b,
}


def _times(a: Number, b: Number) -> Number:
    return a * b if a and b else 0


class Expr:
    """An immutable sum of terms. Equal polynomials are equal objects."""

    __slots__ = ("_hash", "_names", "_range", "constant", "terms")

    def __init__(self, terms: tuple[Term, ...]) -> None:
        self.terms = terms
        # The value, if it is the same for all sizes and indices.
        self.constant = (None if terms[-1][0] else terms[0][1]) if terms else 0
        self._hash: int | None = None
        self._names: frozenset[str] | None = None
        self._range: tuple[Number, Number] | None = None

    @staticmethod
    def sum_of(terms: Iterable[Term]) -> Expr:
        total: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            total[monomial] = total.get(monomial, 0) + coefficient
        return Expr(tuple(sorted([term for term in total.items() if term[1]])))

    @staticmethod
    def of(atom: Atom) -> Expr:
        return Expr((((atom,), 1),))

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms[0][1] if self.terms and not self.terms[0][0] else 0

    @property
    def atom(self) -> Atom | None:
        """The atom, if the expression is nothing more."""
        if len(self.terms) == 1 and self.terms[0][1] == 1 and len(self.terms[0][0]) == 1:
            return self.terms[0][0][0]
        return None

    @property
    def atoms(self) -> list[Atom]:
        return [atom for monomial, _ in self.terms for atom in monomial]

    @property
    def names(self) -> frozenset[str]:
        """The names of all symbols in it, at any depth."""
        if self._names is None:
            self._names = frozenset().union(*[atom.names for atom in self.atoms])
        return self._names

    @property
    def symbols(self) -> list[Symbol]:
        """All symbols in it, once each, in a stable order."""
        found: dict[Symbol, None] = {}
        for atom in self.atoms:
            if isinstance(atom, Symbol):
                found[atom] = None
            elif isinstance(atom, Call):
                found.update((each, None) for arg in atom.args for each in arg.symbols)
        return list(found)

    @property
    def varies(self) -> bool:
        return any(atom.varies for atom in self.atoms)

    @property
    def weight(self) -> int:
        """A measure of how large the expression is to write down."""
        return len(self.terms) + sum(map(len, self.atoms))

    @property
    def range(self) -> tuple[Number, Number]:
        """Inclusive numeric bounds, by interval arithmetic."""
        if self._range is None:
            total_low: Number = 0
            total_high: Number = 0
            for monomial, coefficient in self.terms:
                low: Number = coefficient
                high: Number = coefficient
                if len(monomial) == 1:  # as most are
                    ends = [low * monomial[0].low, low * monomial[0].high]
                    total_low += ends[low < 0]
                    total_high += ends[low > 0]
                    continue
                for atom in monomial:
                    ends = [_times(a, b) for a in (low, high) for b in (atom.low, atom.high)]
                    low, high = min(ends), max(ends)
                total_low += low
                total_high += high
            self._range = total_low, total_high
        return self._range

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The value for integers, or for integer arrays, given by symbol name."""
        total: Any = 0
        for monomial, coefficient in self.terms:
            term: Any = coefficient
            for atom in monomial:
                if isinstance(atom, Symbol):
                    term = term * values[atom.name]
                elif isinstance(atom, Call):
                    term = term * MEANINGS[atom.function](*[a.evaluate(values) for a in atom.args])
            total = total + term
        return total

    def __add__(self, other: Expr | int) -> Expr:
        own, terms = self.terms, as_expr(other).terms
        if not own or not terms:
            return Expr(terms) if terms else self
        if terms[-1][0]:
            return Expr.sum_of(own + terms)
        # Only the constant term changes, and that sorts first.
        constant, rest = terms[0][1], own
        if not own[0][0]:
            constant, rest = constant + own[0][1], own[1:]
        return Expr((((), constant), *rest) if constant else rest)

    __radd__ = __add__

    def __neg__(self) -> Expr:
        return Expr(tuple([(monomial, -coefficient) for monomial, coefficient in self.terms]))

    def __sub__(self, other: Expr | int) -> Expr:
        if isinstance(other, Expr) and other.constant is None:
            return Expr.sum_of([*self.terms, *[(m, -c) for m, c in other.terms]])
        return self + -other

    def __rsub__(self, other: int) -> Expr:
        return -self + other

    def __mul__(self, other: Expr | int) -> Expr:
        scale = other if isinstance(other, int) else other.constant
        if scale == 1:
            return self
        if scale is not None:
            return Expr(tuple([(m, c * scale) for m, c in self.terms])) if scale else ZERO
        if isinstance(other, Expr) and self.constant is not None:
            return other * self.constant
        return Expr.sum_of(
            (tuple(sorted(m + n)), c * d) for m, c in self.terms for n, d in as_expr(other).terms
        )

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expr):
            return self.terms == other.terms
        return isinstance(other, int) and self.constant == other

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self.terms if self.constant is None else self.constant)
        return self._hash

    def spell(self, spell_atom: Callable[[Atom], str]) -> str:
        """Infix text: added terms first, the largest coefficient first, the constant last."""
        text = ""
        for monomial, coefficient in sorted(
            self.terms, key=lambda term: (term[1] < 0, not term[0], -len(term[0]), -abs(term[1]))
        ):
            factors = [spell_atom(atom) for atom in monomial]
            if abs(coefficient) != 1 or not factors:
                factors.append(str(abs(coefficient)))
            sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
            text += sign + " * ".join(factors)
        return text or "0"

    def __str__(self) -> str:
        text = self.spell(_plain)
        return text[1:-1] if self.atom and text.startswith("(") else text

    __repr__ = __str__


def _plain(atom: Atom) -> str:
    if isinstance(atom, Symbol):
        return atom.name
    assert isinstance(atom, Call)
    if sign := {"div": "/", "mod": "%"}.get(atom.function):
        simple = [isinstance(arg.atom, Symbol) or arg.constant is not None for arg in atom.args]
        a, b = (str(arg) if s else f"({arg})" for arg, s in zip(atom.args, simple, strict=True))
        return f"({a} {sign} {b})"
    return f"{atom.function}({', '.join(map(str, atom.args))})"


ZERO = Expr(())
ONE = Expr((((), 1),))


def as_expr(value: Expr | int) -> Expr:
    if isinstance(value, Expr):
        return value
    return Expr((((), value),)) if value else ZERO


def product(factors: Iterable[Expr]) -> Expr:
    total = ONE
    for factor in factors:
        total = factor * total
    return total


@lru_cache(maxsize=1 << 12)
def symbol(name: str, low: Number = 0, high: Number = inf, limit: Expr | None = None) -> Expr:
    """A size in [low, high] or, with `limit`, an index in [low, limit)."""
    if limit is not None:
        high = max(low, limit.range[1] - 1)
    # The range is part of the identity: what was proved for one range is not reused for another.
    bound = high if limit is None else limit.spell(str)
    atom = Symbol(name if (low, bound) == (0, inf) else f"{name} {low}:{bound}")
    atom.name, atom.limit, atom.low, atom.high = name, limit, low, high
    atom.names, atom.varies = frozenset([name]), limit is not None
    return Expr.of(atom)


@lru_cache(maxsize=1 << 12)
def call(function: str, args: tuple[Expr, ...], low: Number, high: Number) -> Expr:
    """An opaque call whose value is in [low, high]. Only the rules make these."""
    if low == high:
        return as_expr(int(low))
    atom = Call(f"{function}({','.join(arg.spell(str) for arg in args)})")
    atom.function, atom.args, atom.low, atom.high = function, args, low, high
    atom.names = frozenset().union(*[arg.names for arg in args])
    atom.varies = any(arg.varies for arg in args)
    return Expr.of(atom)
