"""Division, remainder and the other calls, each rule with its identity and side condition.

The division rules take the divisor to be positive: where it is 0, no element exists to index.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from math import gcd, inf

from fusec.symbolic.bounds import Facts, is_nonnegative
from fusec.symbolic.expr import (
    MEANINGS,
    ONE,
    ZERO,
    Atom,
    Call,
    Expr,
    Monomial,
    Number,
    Symbol,
    Term,
    as_expr,
    call,
    product,
)


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def _separate(x: Expr, d: Expr) -> tuple[Expr, Expr]:
    """(q, r) with x = q * d + r, where q * d is all the terms of x that are multiples of d."""
    if not d.terms:
        return ZERO, x
    lead, scale = max(d.terms, key=lambda term: len(term[0]))
    quotient: list[Term] = []
    rest: list[Term] = []
    for monomial, coefficient in x.terms:
        cofactor = None if coefficient % scale else _without(monomial, lead)
        if cofactor is None:
            rest.append((monomial, coefficient))
        else:
            quotient.append((cofactor, coefficient // scale))
    if len(d.terms) == 1:
        return Expr.sum_of(quotient), Expr(tuple(rest))
    present = {monomial for monomial, _ in x.terms}
    whole = Expr.sum_of(
        term
        for term in quotient
        if all(monomial in present or not monomial for monomial, _ in (Expr((term,)) * d).terms)
    )
    return whole, x - whole * d


def exact_quotient(x: Expr, d: Expr) -> Expr | None:
    """x / d, if d divides x as a polynomial."""
    quotient, rest = _separate(x, d)
    return None if rest.terms else quotient


def _below(r: Expr, d: Expr, facts: Facts) -> bool:
    # p + y / e < d is p * e + y < d * e, of which a fact may speak.
    if facts and r.varies and (nested := _lone_call(r, "div")):
        p, (y, e) = nested[0], nested[1].args
        if e.constant and _below(p * e + y, d * e, facts):
            return True
    return is_nonnegative(r, facts, True) and is_nonnegative(d - 1 - r, facts, True)


def _common_factors(x: Expr, d: Expr) -> list[Expr]:
    """The proper factors that d shares with some term of x, largest first."""
    if len(d.terms) != 1:
        return []
    lead, scale = d.terms[0]
    found = {
        (tuple(atom for atom in dict.fromkeys(lead) if atom in monomial), gcd(coefficient, scale))
        for monomial, coefficient in x.terms
        if monomial
    } - {((), 1), (lead, scale)}
    return [Expr((t,)) for t in sorted(found, key=lambda t: (-len(t[0]), -t[1], t[0]))]


def _lone_call(x: Expr, function: str) -> tuple[Expr, Call] | None:
    """(p, c) with x = p + c, where c is a call of `function`."""
    for monomial, coefficient in x.terms:
        if coefficient == 1 and len(monomial) == 1:
            atom = monomial[0]
            if isinstance(atom, Call) and atom.function == function:
                return x - Expr.of(atom), atom
    return None


@lru_cache(maxsize=1 << 12)
def _divide(x: Expr, d: Expr, facts: Facts, remainder: bool) -> Expr:
    """x / d or x % d. The two share their rules, so that `recombine` can undo them."""
    if d.constant in (0, 1) or not x.terms:  # as in `MEANINGS`, which the rules below would defy
        return ZERO if remainder else x
    if x.constant is not None and d.constant is not None:
        return as_expr(MEANINGS["mod" if remainder else "div"](x.constant, d.constant))
    # A fact may say that r < d even where some terms of r are multiples of d.
    for fact in facts:
        r = d - 1 - fact
        if r.varies and r.names <= x.names:
            q = exact_quotient(x - r, d)
            if q is not None and not q.names & r.names - d.names and is_nonnegative(r, facts):
                return r if remainder else q
    # (q * d + r) / d = q + r / d, and (q * d + r) % d = r % d.
    q, r = _separate(x, d)
    if q.terms:
        return _divide(r, d, facts, remainder) + (ZERO if remainder else q)
    # x / d = k, if k * d <= x < (k + 1) * d.
    low = x.range[0]
    k = int(low // d.constant) if d.constant and low > -inf else -1 if x.range[1] < 0 else 0
    if _below(x - d * k, d, facts):
        return x - d * k if remainder else as_expr(k)
    if k and _below(x, d, facts):
        return x if remainder else ZERO
    # (g * a + r) / (g * e) = a / e, and (g * a + r) % (g * e) = g * (a % e) + r, if 0 <= r < g.
    for g in _common_factors(x, d):
        a, r = _separate(x, g)
        if g.constant and (carry := r.offset // g.constant):
            a, r = a + carry, r - g * carry
        if _below(r, g, facts):
            inner = _divide(a, _separate(d, g)[0], facts, remainder)
            return inner * g + r if remainder else inner
    return _remainder(x, d, facts) if remainder else _quotient(x, d, facts)


def _quotient(x: Expr, d: Expr, facts: Facts) -> Expr:
    # (p + y / e) / d = (p * e + y) / (e * d).
    if nested := _lone_call(x, "div"):
        p, (y, e) = nested[0], nested[1].args
        if x.varies or e.range[0] >= 1:
            return _divide(recombine(p * e + y), e * d, facts, False)
    # (y % (e * d)) / d = (y / d) % e.
    if isinstance(atom := x.atom, Call) and atom.function == "mod":
        times = exact_quotient(atom.args[1], d)
        if times is not None:
            return mod(floor_div(atom.args[0], d, facts), times, facts)
    return call("div", (x, d), *_quotient_range(x, d))


def _quotient_range(x: Expr, d: Expr, rounding: str = "div") -> tuple[Number, Number]:
    def divided(end: Number, by: Number) -> Number:
        if abs(end) == inf:
            return end
        return MEANINGS[rounding](end, min(by, abs(end) + 1))  # type: ignore[no-any-return]

    divisors = [max(1, end) for end in d.range]
    low, high = x.range
    return min(divided(low, by) for by in divisors), max(divided(high, by) for by in divisors)


def _unwrap_remainders(x: Expr, d: Expr) -> Expr:
    """(p + k * (y % e)) % d = (p + k * y) % d, if d divides k * e."""
    for monomial, coefficient in x.terms:
        for atom in monomial:
            if isinstance(atom, Call) and atom.function == "mod":
                k = Expr(((_without(monomial, (atom,)) or (), coefficient),))
                if exact_quotient(k * atom.args[1], d) is not None:
                    return _unwrap_remainders(x + k * (atom.args[0] - Expr.of(atom)), d)
    return x


def _remainder(x: Expr, d: Expr, facts: Facts) -> Expr:
    if x.atom and (plain := _unwrap_remainders(x, d)) != x:
        return mod(plain, d, facts)
    low, high = x.range
    top = max(0, d.range[1] - 1)
    return call("mod", (x, d), 0, min(high, top) if low >= 0 else top)


def floor_div(x: Expr, d: Expr | int, facts: Facts = ()) -> Expr:
    return _divide(x, as_expr(d), facts, remainder=False)


def mod(x: Expr, d: Expr | int, facts: Facts = ()) -> Expr:
    return _divide(x, as_expr(d), facts, remainder=True)


def residue(x: Expr, modulus: int) -> Expr:
    """x % modulus in its smallest form: what decides whether an address is aligned."""
    plain = _unwrap_remainders(x, as_expr(modulus))
    return mod(Expr.sum_of((m, c % modulus) for m, c in plain.terms), modulus)


@lru_cache(maxsize=1 << 12)  # every replay of a split asks again
def ceil_div(x: Expr, d: Expr | int) -> Expr:
    d = as_expr(d)
    if x.constant is not None and d.constant is not None:
        return as_expr(MEANINGS["ceilDiv"](x.constant, d.constant))
    # ceilDiv(q * d + r, d) = q + ceilDiv(r, d).
    q, r = _separate(x, d)
    if q.terms or not r.terms:
        return q + ceil_div(r, d) if r.terms else q
    # ceilDiv(g * a, g * e) = ceilDiv(a, e).
    if d.constant and (g := gcd(d.constant, *[c for _, c in x.terms])) > 1:
        return ceil_div(_separate(x, as_expr(g))[0], d.constant // g)
    # ceilDiv(ceilDiv(y, e), d) = ceilDiv(y, e * d).
    if isinstance(atom := x.atom, Call) and atom.function == "ceilDiv":
        y, e = atom.args
        if e.constant and d.constant:
            return ceil_div(y, e * d)
    return call("ceilDiv", (x, d), *_quotient_range(x, d, "ceilDiv"))


def trunc_div(x: Expr, d: Expr | int) -> Expr:
    """Division that rounds toward zero, as `/` does in a .fir file."""
    d = as_expr(d)
    if d.range[1] < 0:
        return -trunc_div(x, -d)
    if is_nonnegative(x):
        return floor_div(x, d)
    # (y - y % d) / d and (y + -y % d) / d are exact: they spell the two other roundings.
    for atom in x.atoms:
        if isinstance(atom, Call) and atom.function == "mod" and atom.args[1] == d:
            y, rest = atom.args[0], Expr.of(atom)
            if x == y - rest:
                return floor_div(y, d)
            if x == rest - y:
                return ceil_div(-y, d)
    return select(is_negative(x), -floor_div(-x, d), floor_div(x, d))


def _extremum(function: str, a: Expr, b: Expr) -> Expr:
    pick = min if function == "min" else max
    for small, large in ((a, b), (b, a)):
        if is_nonnegative(large - small):
            return small if function == "min" else large
    args = tuple(sorted((a, b), key=lambda each: each.terms))
    return call(function, args, pick(a.range[0], b.range[0]), pick(a.range[1], b.range[1]))


def minimum(a: Expr | int, b: Expr | int) -> Expr:
    return _extremum("min", as_expr(a), as_expr(b))


def maximum(a: Expr | int, b: Expr | int) -> Expr:
    return _extremum("max", as_expr(a), as_expr(b))


def is_negative(x: Expr) -> Expr:
    """1 where x < 0, else 0. Products and differences of these spell any condition."""
    if is_nonnegative(x):
        return ZERO
    return ONE if is_nonnegative(-1 - x) else call("isNegative", (x,), 0, 1)


def select(condition: Expr, if_one: Expr, if_zero: Expr) -> Expr:
    return if_zero + condition * (if_one - if_zero)


def if_negative(x: Expr, then: Expr, otherwise: Expr) -> Expr:
    """`select` kept whole, where multiplying out its two sides would cost more than choosing."""
    if (known := is_negative(x)).constant is not None or then == otherwise:
        return select(known, then, otherwise)
    ends = (*then.range, *otherwise.range)
    return call("ifNegative", (x, then, otherwise), min(ends), max(ends))


def xor(a: Expr, b: Expr) -> Expr:
    if a.constant is not None and b.constant is not None:
        return as_expr(a.constant ^ b.constant)
    for one, other in ((a, b), (b, a)):
        if other == 0:
            return one
        # (x ^ y) ^ y = x.
        if isinstance(atom := one.atom, Call) and atom.function == "xor" and other in atom.args:
            return atom.args[1 - atom.args.index(other)]
    top = max(a.range[1], b.range[1])
    if min(a.range[0], b.range[0]) < 0 or top == inf:
        return call("xor", (a, b), -inf, inf)
    return call("xor", (a, b), 0, (1 << int(top).bit_length()) - 1)


def recombine(x: Expr, facts: Facts = ()) -> Expr:
    """Put quotients and remainders back together, wherever that leaves fewer of them."""
    while (count := len(_calls(x))) > 1:
        fewer = next((each for each in _joined(x, facts) if len(_calls(each)) < count), None)
        if fewer is None:
            break
        x = fewer
    return x


def _calls(x: Expr) -> list[Call]:
    """The calls on indices in x, at any depth."""
    found = [atom for atom in x.atoms if isinstance(atom, Call) and atom.varies]
    return found + [inner for atom in found for arg in atom.args for inner in _calls(arg)]


def _joined(x: Expr, facts: Facts) -> Iterator[Expr]:
    remainders = [a for a in x.atoms if isinstance(a, Call) and a.function == "mod" and a.varies]
    for atom in dict.fromkeys(remainders):
        (y, d), low = atom.args, Expr.of(atom)
        k, high = _separate(x, low)[0], floor_div(y, d, facts)
        # d * (y / d) + y % d = y, and d * (y / d % e) + y % d = y % (d * e).
        options = [(high, y)] + [
            (mod(high, e, facts), mod(y, d * e, facts))
            for e in dict.fromkeys(other.args[1] for other in remainders if other != atom)
        ]
        for part, whole in options:
            rest = x - k * (low + d * part)
            if not {a for a in part.atoms if isinstance(a, Call) and a.varies} & {*rest.atoms}:
                yield rest + k * whole


_BUILDERS: dict[str, Callable[..., Expr]] = {
    "ceilDiv": ceil_div,
    "min": minimum,
    "max": maximum,
    "isNegative": is_negative,
    "ifNegative": if_negative,
    "xor": xor,
}


def substitute(x: Expr, values: Mapping[str, Expr], facts: Facts = ()) -> Expr:
    """x with symbols replaced by name, all at once, and simplified again."""
    if x.names.isdisjoint(values):
        return x

    def replaced(atom: Atom) -> Expr:
        if atom.names.isdisjoint(values):
            return Expr.of(atom)
        if isinstance(atom, Symbol):
            return values[atom.name]
        assert isinstance(atom, Call)
        args = [recombine(substitute(arg, values, facts), facts) for arg in atom.args]
        if atom.function in ("div", "mod"):
            return _divide(args[0], args[1], facts, atom.function == "mod")
        return _BUILDERS[atom.function](*args)

    terms: list[Term] = []
    for monomial, coefficient in x.terms:
        terms.extend((product(map(replaced, monomial)) * coefficient).terms)
    return Expr.sum_of(terms)
