"""Every rule, proof and guard of the algebra, against Python's own integers.

A case builds a random expression twice: with the algebra, and as plain values at a few points.
"""

import os
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fusec import symbolic as sym
from fusec.symbolic import as_expr, symbol

EXAMPLES = int(os.environ.get("FUSEC_EXAMPLES", "60"))
thorough = settings(
    max_examples=EXAMPLES,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
# Hypothesis shrinks the choices of `st.randoms`, but draws them too slowly to meet rare rules.
seeds = st.integers(0, 2**64)
CASES_PER_SEED = 8

M, N, P = symbol("M"), symbol("N"), symbol("P", low=1)
S = symbol("s", low=float("-inf"))
LIMITS = {"a": as_expr(2), "b": as_expr(4), "c": as_expr(12), "i": M, "j": N, "k": P}
LIMITS |= {"o": sym.ceil_div(N, 4), "z": M * N}
INDICES = {name: symbol(name, limit=limit) for name, limit in LIMITS.items()}
SIZES = [M, N, P, M * N, P * 4, N * 2, N + 1, P * N, sym.ceil_div(N, 4)]
CONSTANTS = [1, 2, 2, 3, 4, 4, 6, 8, 12, 16]


class Case:
    """Random points, and terms: an expression with its true value at each point.

    The value is None where it has no meaning: after a division by 0, or with an index that
    has nothing to range over.
    """

    def __init__(self, seed):
        self.random = Random(seed)
        self.points = [self.point() for _ in range(24)]
        self.indices = self.random.sample(list(INDICES), 3)

    def point(self):
        pick = self.random.choice
        point = {name: pick([0, 1, 1, 2, 3, 4, 5, 8, 13, 40]) for name in "MN"}
        point |= {"P": pick([1, 2, 3, 7]), "s": self.random.randint(-9, 9)}
        for name, limit in LIMITS.items():
            if end := limit.evaluate(point):
                point[name] = pick([0, end - 1, self.random.randrange(end)])
        return point

    def leaf(self, expr):
        expr = as_expr(expr)
        return expr, [expr.evaluate(p) if expr.names <= p.keys() else None for p in self.points]

    def divisor(self):
        return self.leaf(self.random.choice(self.random.choice([CONSTANTS, SIZES])))

    def combine(self, build, meaning, *terms):
        rows = zip(*[values for _, values in terms], strict=True)
        values = [None if None in row else meaning(*row) for row in rows]
        term = build(*[expr for expr, _ in terms]), values
        self.check(term, f"{build.__name__}{tuple(expr for expr, _ in terms)}")
        return term

    def check(self, term, origin):
        expr, values = term
        for point, value in zip(self.points, values, strict=True):
            if value is not None:
                assert expr.evaluate(point) == value, f"{origin} = {expr} at {point}"
                assert expr.range[0] <= value <= expr.range[1], f"range of {expr} at {point}"

    def where(self, term, *facts):
        """The term, at the points where each of `facts` is at least 0."""
        rows = zip(term[1], *[values for _, values in facts], strict=True)
        return term[0], [None if None in r or min(r[1:], default=0) < 0 else r[0] for r in rows]

    def term(self, depth, rules=None):
        pick = self.random.choice
        if depth <= 0:
            index = INDICES[pick(self.indices)]
            return self.leaf(pick([index] * 5 + [pick([M, N, P, S]), self.random.randint(-9, 9)]))
        rule = pick(
            rules or ["add", "sub", "scale", "flatten", "flatten", *DIVISIONS, *DIVISIONS, *RULES]
        )
        first = self.term(depth - pick([1, 1, 2]), rules)
        if rule == "flatten":
            name = pick(self.indices)
            scaled = self.combine(*RULES["mul"], first, self.leaf(LIMITS[name]))
            return self.combine(*RULES["add"], scaled, self.leaf(INDICES[name]))
        if rule == "scale":
            return self.combine(*RULES["mul"], first, self.divisor())
        if rule in DIVISIONS:
            return self.combine(*DIVISIONS[rule], first, self.divisor())
        return self.combine(*RULES[rule], first, self.term(depth - 2, rules))

    def live(self, *terms):
        rows = zip(self.points, *[values for _, values in terms], strict=True)
        return [row for row in rows if None not in row]


def if_negative(a, b):
    return sym.select(sym.is_negative(a), b, a)


RULES = {
    "add": (sym.Expr.__add__, lambda a, b: a + b),
    "sub": (sym.Expr.__sub__, lambda a, b: a - b),
    "mul": (sym.Expr.__mul__, lambda a, b: a * b),
    "min": (sym.minimum, min),
    "max": (sym.maximum, max),
    "xor": (sym.xor, lambda a, b: a ^ b),
    "select": (if_negative, lambda a, b: b if a < 0 else a),
}
DIVISIONS = {
    "div": (sym.floor_div, lambda a, d: a // d if d else None),
    "mod": (sym.mod, lambda a, d: a % d if d else None),
    "ceilDiv": (sym.ceil_div, lambda a, d: -(-a // d) if d else None),
    "truncDiv": (
        sym.trunc_div,
        lambda a, d: (-1) ** ((a < 0) != (d < 0)) * (abs(a) // abs(d)) if d else None,
    ),
}
INDEXING = ["add", "sub", "scale", "flatten", "flatten", "div", "div", "mod", "mod"]


def cases(seed):
    return [Case(seed * CASES_PER_SEED + k) for k in range(CASES_PER_SEED)]


@pytest.mark.parametrize("rules", [None, INDEXING], ids=["all", "indexing"])
@thorough
@given(seeds)
def test_every_rule_keeps_the_value_and_its_range(rules, seed):
    for case in cases(seed):
        term = case.term(4, rules)
        case.combine(sym.recombine, lambda a: a, term)
        modulus = case.random.choice([2, 4, 8])
        case.combine(lambda e, m=modulus: sym.residue(e, m), lambda a, m=modulus: a % m, term)


@thorough
@given(seeds)
def test_truncating_division_by_a_negative_divisor(seed):
    for case in cases(seed):
        divisor = case.leaf(case.random.choice([-1, -3, -P, -1 - N]))
        case.combine(*DIVISIONS["truncDiv"], case.term(2), divisor)


@thorough
@given(seeds)
def test_rules_may_use_facts(seed):
    for case in cases(seed):
        inner, divisor = case.term(2, INDEXING), case.divisor()
        if case.random.random() < 0.5:  # as when a split that need not divide is undone
            inner = case.leaf(INDICES["o"] * 4 + INDICES["b"])
        bounds = [
            inner,
            case.combine(lambda d, r: d - 1 - r, lambda d, r: d - 1 - r, divisor, inner),
        ]
        bounds = case.random.sample([*bounds, case.term(2)], 2)
        facts = tuple(expr for expr, _ in bounds)
        outer = case.combine(
            *RULES["mul"], case.term(1), case.random.choice([divisor, case.divisor()])
        )
        whole = case.where(case.combine(*RULES["add"], outer, inner), *bounds)
        for build, meaning in (DIVISIONS["div"], DIVISIONS["mod"]):
            case.combine(lambda x, d, b=build, f=facts: b(x, d, f), meaning, whole, divisor)
        if sym.is_nonnegative(whole[0], facts):
            assert all(value >= 0 for _, value in case.live(whole))


@given(st.integers(2, 5), st.integers(1, 30), st.integers(0, 30))
def test_a_bound_carries_over_a_split_exactly_where_it_holds(factor, whole, part):
    outer, inner = sym.symbol("o", limit=as_expr(40)), sym.symbol("i", limit=as_expr(factor))
    in_whole, in_part = whole - 1 - (outer * factor + inner), part - outer
    assert sym.is_nonnegative(in_part, (in_whole,)) == ((whole - 1) // factor <= part)
    assert sym.is_nonnegative(in_whole, (in_part,)) == ((part + 1) * factor <= whole)


@pytest.mark.parametrize("end", range(30, 35))
def test_a_guard_drops_only_the_terms_that_cannot_decide_it(end):
    outer, inner = sym.symbol("o", limit=as_expr(9)), sym.symbol("i", limit=as_expr(7))
    (kept,) = sym.guard([end - 1 - outer * 8 - inner])
    assert (kept == 3 - outer) == (end in (31, 32))
    points = [{"o": o, "i": i} for o in range(9) for i in range(7)]
    assert all((kept.evaluate(p) >= 0) == (p["o"] * 8 + p["i"] < end) for p in points)


def test_the_elements_of_a_slice_are_not_negative_in_number():
    rows, columns, signed = sym.symbol("M"), sym.symbol("N"), sym.symbol("k", low=-9)
    kept = columns - sym.minimum(columns, 1)
    assert sym.is_nonnegative(rows * kept)
    assert not sym.is_nonnegative(signed * kept)
    assert not sym.is_nonnegative(rows * kept - 1)


def test_a_fact_on_a_dividend_bounds_its_quotient():
    block, at = sym.symbol("b", limit=as_expr(99)), sym.symbol("at", limit=as_expr(30))
    row, facts = block * 4 + sym.floor_div(at, 7), (27 - at,)
    assert sym.mod(row, 12, facts) == sym.mod(block, 3) * 4 + sym.floor_div(at, 7)


@thorough
@given(seeds)
def test_a_split_then_a_merge_recombines(seed):
    for case in cases(seed):
        x, d = case.term(2, INDEXING), case.divisor()
        quotient, remainder = (case.combine(*DIVISIONS[rule], x, d) for rule in ("div", "mod"))
        scale = case.random.choice([d, case.divisor()])
        joined = case.combine(
            *RULES["add"], case.combine(*RULES["mul"], quotient, scale), remainder
        )
        case.combine(sym.recombine, lambda a: a, joined)


@thorough
@given(seeds)
def test_substitution_is_evaluation(seed):
    for case in cases(seed):
        term = case.term(4)
        for point, value in case.live(term)[:3]:
            names = case.random.sample(sorted(point), 4)
            found = sym.substitute(term[0], {name: as_expr(point[name]) for name in names})
            assert found.evaluate(point) == value, f"{term[0]} with {names} of {point}"


@thorough
@given(seeds)
def test_proofs_and_extremes_hold(seed):
    for case in cases(seed):
        term = case.combine(*RULES["sub"], *case.random.sample([case.term(3), case.divisor()], 2))
        expr, proved = term[0], sym.is_nonnegative(term[0])
        low, high = sym.extreme(expr, upper=False), sym.extreme(expr, upper=True)
        for point, value in case.live(term):
            assert not proved or value >= 0, f"{expr} at {point}"
            assert low is None or low.evaluate(point) <= value, f"{expr} at {point}"
            assert high is None or value <= high.evaluate(point), f"{expr} at {point}"


@thorough
@given(seeds)
def test_an_exact_quotient_multiplies_back(seed):
    for case in cases(seed):
        x, d = case.term(2)[0], case.divisor()[0]
        for dividend in (x, x * d):
            quotient = sym.exact_quotient(dividend, d)
            assert quotient is None or quotient * d == dividend


@thorough
@given(seeds)
def test_a_guard_holds_exactly_where_its_conditions_do_even_for_empty_sizes(seed):
    for case in cases(seed):
        conditions = []
        for _ in range(case.random.randint(1, 3)):
            index, extent = case.term(case.random.randint(1, 3), INDEXING)[0], case.divisor()[0]
            if isinstance(index.atom, sym.Call) and case.random.random() < 0.5:
                extent = index.atom.args[1]
            conditions += case.random.sample(sym.within(index, extent), case.random.randint(1, 2))
        simplified = sym.guard(conditions)
        names = frozenset().union(*[each.names for each in conditions])
        for point in (point for point in case.points if names <= point.keys()):
            wanted = all(each.evaluate(point) >= 0 for each in conditions)
            found = all(each.evaluate(point) >= 0 for each in simplified)
            # A divisor of 0 means an empty tensor, so there the guard may fail though they hold.
            empty = not point["M"] or not point["N"]
            assert found == wanted or (empty and not found), (
                f"{conditions} as {simplified} at {point}"
            )


a, b, c, i, j, k, o, z = INDICES.values()


@pytest.mark.parametrize(
    ("found", "wanted"),
    [
        (sym.floor_div(i * N + j, N), i),
        (sym.mod(i * N + j, N), j),
        (sym.floor_div(i * 4 + b, 8), sym.floor_div(i, 2)),
        (sym.mod(i * 4 + b, 8), sym.mod(i, 2) * 4 + b),
        (sym.floor_div(sym.floor_div(z, 2), 3), sym.floor_div(z, 6)),
        (sym.floor_div(sym.mod(z, 8), 4), sym.mod(sym.floor_div(z, 4), 2)),
        (sym.mod(sym.mod(z, 8), 4), sym.mod(z, 4)),
        (sym.floor_div(b - 4, 4), -1),
        (sym.floor_div(i * N + o * 4 + b, N, (N - 1 - o * 4 - b,)), i),
        (sym.recombine(sym.floor_div(z, N) * N + sym.mod(z, N)), z),
        (sym.ceil_div(N * 8, 4), N * 2),
        (sym.ceil_div(sym.ceil_div(N, 2), 4), sym.ceil_div(N, 8)),
        (sym.residue(i * 8 + j * 5, 4), sym.mod(j, 4)),
        (sym.minimum(j, N), j),
        (sym.xor(sym.xor(b, c), c), b),
        (sym.exact_quotient(M * N + M, N + 1), M),
        (sym.guard(sym.within(i * N + j, M * N)), ()),
        (sym.guard([N - 1 - c, N - 2 - c]), (N - 2 - c,)),
        (sym.guard([M - 1 - sym.floor_div(c, 4)]), (M * 4 - 1 - c,)),
    ],
    ids=str,
)
def test_the_rules_simplify(found, wanted):
    assert found == wanted
