"""How large a kernel's index arithmetic gets, which decides its index type."""

from collections.abc import Iterable
from functools import lru_cache
from math import inf, prod

from fusec.symbolic import ZERO, Atom, Call, Expr, Symbol, as_expr, floor_div, maximum, product

INDEX_32_MAX = 2**31 - 1
_PEAKS_COMPARED = 32


def peaks(indices: Iterable[Expr]) -> list[Expr]:
    """Sizes whose largest bounds every value met on the way to any of `indices`."""
    pending = list(dict.fromkeys(indices))
    seen = set(pending)
    found: dict[Expr, None] = {}
    constant = 0
    for index in pending:
        peak = _magnitude(index)
        constant = max(constant, peak.offset)
        found[peak - peak.offset] = None
        for atom in index.atoms:
            for arg in atom.args if isinstance(atom, Call) else ():
                if arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
    if len(found) > _PEAKS_COMPARED:  # no term is negative, so the largest of each bounds all
        terms = sorted(term for peak in found for term in peak.terms)
        return [Expr.sum_of(dict(terms).items()) + constant]
    largest: list[Expr] = []
    for peak in found:
        gaps = [(other - peak).range for other in largest]
        if not any(low >= 0 for low, _ in gaps):
            largest = [each for each, (_, high) in zip(largest, gaps, strict=True) if high > 0]
            largest.append(peak)
    return [peak + constant for peak in largest]


def _magnitude(index: Expr) -> Expr:
    total = ZERO
    for monomial, coefficient in index.terms:
        numeric = prod(max(-atom.low, atom.high) for atom in monomial)
        size = as_expr(int(numeric)) if numeric < inf else product(map(_atom_magnitude, monomial))
        total += size * abs(coefficient)
    return total


@lru_cache(maxsize=1 << 10)
def _atom_magnitude(atom: Atom) -> Expr:
    if (numeric := max(-atom.low, atom.high)) < inf:
        return as_expr(int(numeric))
    if not atom.varies:
        return Expr.of(atom) if atom.low >= 0 else maximum(Expr.of(atom), -Expr.of(atom))
    if isinstance(atom, Symbol):
        assert atom.limit is not None
        return _magnitude(atom.limit)
    assert isinstance(atom, Call)
    first, last = atom.args[0], atom.args[-1]
    if atom.function == "mod":
        return _magnitude(last)
    if atom.function == "div" and not last.varies:
        return floor_div(_magnitude(first), last) + 1
    return sum(map(_magnitude, atom.args), ZERO) * 2
