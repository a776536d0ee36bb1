"""Conjunctions of inequalities, kept in a form in which redundant ones fall away."""

from collections.abc import Iterable
from functools import lru_cache
from math import gcd

from fusec.symbolic.bounds import is_nonnegative, scaled_margin
from fusec.symbolic.expr import Call, Expr, as_expr

Guard = tuple[Expr, ...]
"""Holds where every expression is at least 0. The empty guard always holds."""


def within(index: Expr, extent: Expr) -> Guard:
    """0 <= index < extent, not yet simplified."""
    return index, extent - 1 - index


def guard(conditions: Iterable[Expr]) -> Guard:
    """The conditions that are neither always true nor implied by another."""
    kept: list[Expr] = []
    undecided = (given for given in dict.fromkeys(conditions) if not is_nonnegative(given))
    for condition in (each for given in undecided for each in _without_division(given)):
        if condition.range[1] < 0:
            return (as_expr(-1),)
        if is_nonnegative(condition := _coarsest(condition)):
            continue
        if not any(_implies(other, condition) for other in kept):
            kept = [other for other in kept if not _implies(condition, other)] + [condition]
    return tuple(kept)


@lru_cache(maxsize=1 << 12)
def _coarsest(condition: Expr) -> Expr:
    """Without the small terms that cannot decide it: 8 * a + r < 32 is a < 4, if 0 <= r < 8."""
    terms = sorted((term for term in condition.terms if term[0]), key=lambda term: -abs(term[1]))
    g = 0
    for count, (_, coefficient) in enumerate(terms[:-1], 1):
        g = gcd(g, coefficient)
        large = Expr.sum_of(terms[:count])
        low, high = (condition - large).range
        if high - low < g and low // g == high // g:
            return Expr(tuple((monomial, c // g) for monomial, c in large.terms)) + int(low // g)
    return condition


@lru_cache(maxsize=1 << 12)
def _implies(known: Expr, wanted: Expr) -> bool:
    if not known.names <= wanted.names and not wanted.names <= known.names:
        return False
    if (wanted - known).range[0] >= 0:
        return True
    margin = scaled_margin(wanted, known)
    return margin is not None and is_nonnegative(margin)


@lru_cache(maxsize=1 << 12)
def _without_division(condition: Expr) -> Guard:
    """The same condition with no quotient on top. It fails where a divisor is 0."""
    calls = [atom for atom in condition.atoms if isinstance(atom, Call) and atom.varies]
    if len(calls) != 1:
        return (condition,)
    atom = calls[0]
    sign = dict(condition.terms).get((atom,))
    if atom.function == "mod" and condition == atom.args[1] - 1 - Expr.of(atom):
        return (atom.args[1] - 1,)
    if atom.function != "div" or sign not in (1, -1):
        return (condition,)
    (x, d), rest = atom.args, condition - Expr.of(atom) * sign
    # x / d >= -r is x >= -r * d, and x / d <= r is x < (r + 1) * d.
    found = _without_division(x + rest * d if sign > 0 else (rest + 1) * d - 1 - x)
    holds_without_divisor = d.range[0] < 1 and (sign > 0 or x.range[0] < 0)
    return (*found, d - 1) if holds_without_divisor else found
