"""Proofs that an expression is never negative. A failed proof means only "not known"."""

from functools import lru_cache
from math import inf

from fusec.symbolic.expr import Atom, Call, Expr, Symbol, as_expr, product

Facts = tuple[Expr, ...]
"""Expressions that may be taken to be at least 0."""

_CASE_SPLITS = 3
_QUOTIENTS = "div", "ceilDiv"
_MOST_CALLS = 12  # the search grows as their number to the power of the splits


@lru_cache(maxsize=1 << 12)  # every access of a loop nest asks about the same few bounds
def is_nonnegative(expr: Expr, facts: Facts = (), positive_divisors: bool = False) -> bool:
    """Whether `expr >= 0` for all sizes and indices, where `facts` hold."""
    low, high = expr.range
    if low >= 0:
        return True
    if high < 0:
        return False
    for fact in facts:
        if fact.names & expr.names:
            if (expr - fact).range[0] >= 0:
                return True
            if (margin := scaled_margin(expr, fact)) is not None and margin.range[0] >= 0:
                return True
    if low > -inf and all(atom.varies and atom.high < inf for atom in expr.atoms):
        return False  # constant ranges alone: the interval has said all there is
    least = extreme(expr, upper=False, positive_divisors=positive_divisors)
    return least is not None and _holds_for_sizes(least, _CASE_SPLITS)


def scaled_margin(wanted: Expr, known: Expr) -> Expr | None:
    """An expression that carries `known >= 0` over to `wanted >= 0`, if it is at least 0 too.

    A split puts a factor k between the bounds of its outer part and of the whole. For the part
    it is enough that k * wanted >= known - (k - 1), and for the whole that wanted >= k * known.
    """
    theirs = dict(known.terms)
    for monomial, own in wanted.terms:
        if monomial in theirs and any(atom.varies for atom in monomial):
            if (k := theirs[monomial] // own) > 1:
                return wanted * k + (k - 1) - known
            return wanted - known * k if (k := own // theirs[monomial]) > 1 else None
    return None


def extreme(expr: Expr, upper: bool, positive_divisors: bool = False) -> Expr | None:
    """An upper or lower bound over all indices, in sizes alone; None if there is none."""
    terms = []
    for monomial, coefficient in expr.terms:
        varying = [atom for atom in monomial if atom.varies]
        if not varying:
            terms.append((monomial, coefficient))
            continue
        # A product is monotonic in a factor only if the other factors are not negative.
        if any(atom.low < 0 for atom in monomial if [atom] != varying):
            return None
        factors = [Expr(((tuple(atom for atom in monomial if not atom.varies), coefficient),))]
        for atom in varying:
            end = _atom_extreme(atom, upper == (coefficient > 0), positive_divisors)
            if end is None:
                return None
            factors.append(end)
        terms.extend(product(factors).terms)
    return Expr.sum_of(terms)


def _atom_extreme(atom: Atom, upper: bool, positive_divisors: bool) -> Expr | None:
    if upper and isinstance(atom, Symbol) and atom.limit is not None:
        return atom.limit - 1
    if upper and isinstance(atom, Call) and atom.function in ("div", "mod"):
        dividend, divisor = atom.args
        if atom.function == "mod" and not divisor.varies and divisor.constant is None:
            return divisor - 1 if positive_divisors or divisor.range[0] >= 1 else divisor
        if atom.function == "div" and atom.high == inf and not divisor.varies:
            from fusec.symbolic.rules import floor_div  # the rules and the bounds use each other

            top = extreme(dividend, True, positive_divisors)
            if top is not None and (positive_divisors or divisor.range[0] >= 1):
                return floor_div(top, divisor)
            return top if dividend.range[0] >= 0 else None
    end = atom.high if upper else atom.low
    return None if abs(end) == inf else as_expr(int(end))


def _holds_for_sizes(expr: Expr, splits: int) -> bool:
    """Prove by replacing one call at a time with the linear bounds that it obeys."""
    low, high = expr.range
    if low >= 0 or high < 0 or not splits:
        return low >= 0
    if sum(isinstance(atom, Call) for atom in expr.atoms) > _MOST_CALLS:
        return False
    for monomial, coefficient in expr.terms:
        atom = next((each for each in monomial if isinstance(each, Call)), None)
        others = tuple(each for each in monomial if each is not atom)
        if atom is None or monomial.count(atom) > 1 or any(each.low < 0 for each in others):
            continue
        rest = expr - Expr(((monomial, coefficient),))
        if atom.function in ("min", "max"):
            needed = all if (atom.function == "min") == (coefficient > 0) else any
            scale = Expr(((others, coefficient),))
            if needed(_holds_for_sizes(rest + arg * scale, splits - 1) for arg in atom.args):
                return True
        elif not others and atom.function in _QUOTIENTS and (divisor := atom.args[1].constant):
            # d * (x / d) lies in [x - (d - 1), x], and d * ceilDiv(x, d) in [x, x + d - 1].
            top = atom.args[0] + (divisor - 1 if atom.function == "ceilDiv" else 0)
            scaled = (top - (divisor - 1) if coefficient > 0 else top) * coefficient
            if _holds_for_sizes(rest * divisor + scaled + (divisor - 1), splits - 1):
                return True
    return False
