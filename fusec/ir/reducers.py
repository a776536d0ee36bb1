"""The reducers, which reductions and scans share. Adding one is adding a row.

A row's formulas are written in elementwise functions, and lowering spells them as kernel IR.

Note [Centre, then spread]. Merging two states of several parts costs a division, exponentials or a
chain of comparisons. Many are merged more cheaply in two rounds of plain reductions: one finds
their common centre (the mean, or the best value), and one what lies around it (the squared
deviations, the exponentials, or the first index that has that value).
"""

from collections.abc import Callable, Sequence
from math import inf
from sys import float_info
from typing import Any, NamedTuple, Protocol

from fusec.ir.dtypes import DType

Number = bool | int | float
Term = Any  # a value of whoever spells the formulas; it has a `dtype`
Terms = Sequence[Term]

_GREATEST_FLOAT = 2.0**128 - 2.0**104


class Arithmetic(Protocol):
    def __call__(self, function: str, *operands: Term) -> Term: ...

    def roughly(self, function: str, *operands: Term) -> Term:
        """Within a few units in the last place, unless exact math is asked for."""

    def constant(self, value: Number, dtype: DType) -> Term: ...

    def cast(self, term: Term, dtype: DType) -> Term: ...

    def let(self, name: str, term: Term) -> Term: ...


class Rounds(NamedTuple):
    """See Note [Centre, then spread]. `other` is a state, or a plain element."""

    centres: dict[int, str]  # the parts that the first round reduces, each with its plain reducer
    spread: str  # the plain reducer of all other parts
    to_centres: Callable[[Arithmetic, Terms, Terms], Terms]  # (own, other): what other adds
    to_spreads: Callable[[Arithmetic, Terms, Terms], Terms]  # the same, once own has its centre
    settle: Callable[[Arithmetic, Terms], Term] | None = None  # part 0, after the first round


class Reducer(NamedTuple):
    name: str
    parts: tuple[str, ...]  # of the state
    identity: Callable[[DType, DType], tuple[Number, ...]]  # from its first and last part's types
    combine: Callable[[Arithmetic, Terms, Terms], Terms] | None  # earlier, later; None: by rounds
    finish: Callable[[Arithmetic, Terms], Term] = lambda f, state: state[0]  # a scan's result
    element: tuple[Number, ...] | None = None  # the other parts, if one element can be a state
    rounds: Rounds | None = None
    reduces: bool = True  # reductions may use it, which merge in any order
    scans: bool = False
    commutes: bool = True
    takes: str = "any"  # "float" or "integer": the types that its first part may have
    repeats_last: bool = False  # the state may have its last part any number of times
    tally: str = ""  # the last part is a "count" of elements or a "position", which is exact

    @property
    def rounds_by_order(self) -> bool:
        """Whether, on floats, its result depends on the order in which elements are merged."""
        return self.name not in ("max", "min", "fmax", "fmin") and self.tally != "position"

    def roles(self, count: int) -> tuple[str, ...]:
        """What each of the `count` parts of a state is."""
        return self.parts + self.parts[-1:] * (count - len(self.parts)) * self.repeats_last

    def start(self, dtypes: Sequence[DType]) -> tuple[Number, ...]:
        """The state that changes nothing."""
        values = self.identity(dtypes[0], dtypes[-1])
        return values + values[-1:] * (len(dtypes) - len(values))


def _plain(name: str, identity: Callable[[DType], Number], **traits: Any) -> Reducer:
    """One part, merged by the elementwise function of this name."""

    def combine(f: Arithmetic, earlier: Terms, later: Terms) -> Terms:
        skips = name in ("and", "or")  # their second operand, which may be a shuffle
        return [f(name, earlier[0], f.let("other", later[0]) if skips else later[0])]

    return Reducer(name, ("",), lambda first, _: (identity(first),), combine, **traits)


def _first(f: Arithmetic, own: Terms, other: Terms) -> Terms:
    return [other[0]]


def _at_least_one(f: Arithmetic, count: Term, real: DType) -> Term:
    return f.cast(f("max", count, f.constant(1, count.dtype)), real)


def _merge_moments(f: Arithmetic, own: Terms, other: Terms) -> Terms:
    (mean, spread, count), (other_mean, other_spread, other_count) = own, other
    real = mean.dtype
    total = f.let("total", f("add", count, other_count))
    ratio = f.roughly("div", f.cast(other_count, real), _at_least_one(f, total, real))
    gap = f.let("gap", f("sub", other_mean, mean))
    move = f.let("move", f("mul", gap, ratio))
    between = f("mul", move, f("mul", gap, f.cast(count, real)))
    # An infinite mean stays infinite, as a sum would.
    mean = f("add", mean, f("where", f("isfinite", gap), move, other_mean))
    return [mean, f("add", spread, f("add", other_spread, between)), total]


def _sum_and_count(f: Arithmetic, own: Terms, other: Terms) -> Terms:
    if len(other) == 1:
        return [other[0], f.constant(1, own[2].dtype)]
    return [f("mul", f.cast(other[2], other[0].dtype), other[0]), other[2]]


def _mean(f: Arithmetic, own: Terms) -> Term:
    return f("div", own[0], _at_least_one(f, own[2], own[0].dtype))


def _squared_deviations(f: Arithmetic, own: Terms, other: Terms) -> Terms:
    gap = f.let("gap", f("sub", other[0], own[0]))
    if len(other) == 1:
        return [f("mul", gap, gap)]
    weighted = f("mul", f.cast(other[2], gap.dtype), gap)  # 0 if empty, however far
    return [f("add", other[1], f("mul", weighted, gap))]


def _rescaled_sums(f: Arithmetic, own: Terms, other: Terms) -> Terms:
    largest, real = own[0], other[0].dtype
    empty = f("eq", largest, f.constant(-inf, real))  # -inf - -inf is NaN
    base = f.let("base", f("where", empty, f.constant(0, real), largest))
    power = f.roughly("exp_of_nonpositive", f("sub", other[0], base))
    power = f.let("power", power) if len(other) > 2 else power
    return [f("mul", each, power) for each in other[1:]] or [power]


def _position_if_best(f: Arithmetic, own: Terms, other: Terms) -> Terms:
    value, dtype = f.let("value", other[0]), own[1].dtype
    is_best = f("eq", value, own[0])
    if value.dtype.is_float:
        is_best = f("or", is_best, f("ne", value, value))
    index = f.let("index", f.cast(other[1], dtype))
    return [f("where", is_best, index, f.constant(dtype.limits[1], dtype))]


def _position_of(best: str, end: int) -> Reducer:
    """NaN beats numbers, and the lower index wins a tie."""
    return Reducer(
        f"arg{best}",
        ("Value", "Index"),
        lambda value, index: (value.limits[end], index.limits[1]),
        None,
        rounds=Rounds({0: best}, "min", _first, _position_if_best),
        tally="position",
    )


def _add_exponentials(f: Arithmetic, earlier: Terms, later: Terms) -> Terms:
    (a, a_sum), (b, b_sum), real = earlier, later, earlier[0].dtype
    # Equal infinities differ by NaN, which `fmin` makes 0. An element's NaN stays in Max.
    gap = f("fmin", f("neg", f("abs", f("sub", a, b))), f.constant(0, real))
    ratio, rises = f.roughly("exp_of_nonpositive", gap), f.let("rises", f("gt", b, a))
    small, large = f("where", rises, a_sum, b_sum), f("where", rises, b_sum, a_sum)
    return [f("max", a, b), f("add", large, f("mul", small, ratio))]


def _compose(f: Arithmetic, earlier: Terms, later: Terms) -> Terms:
    factor, dtype = f("mul", later[0], earlier[0]), earlier[0].dtype
    if dtype.is_float:  # a product that overflows must still take 0 to 0, as its factors do
        most = float_info.max if dtype is DType.DOUBLE else _GREATEST_FLOAT
        factor = f("min", f("max", factor, f.constant(-most, dtype)), f.constant(most, dtype))
    return [factor, f("add", f("mul", later[0], earlier[1]), later[1])]


_ROWS = [
    _plain("add", lambda dtype: 0, scans=True),
    _plain("mul", lambda dtype: 1, scans=True),
    _plain("max", lambda dtype: dtype.limits[0], scans=True),
    _plain("min", lambda dtype: dtype.limits[1], scans=True),
    _plain("fmax", lambda dtype: dtype.limits[0], scans=True),
    _plain("fmin", lambda dtype: dtype.limits[1], scans=True),
    _plain("and", lambda dtype: 1),
    _plain("or", lambda dtype: 0),
    _plain("bitwise_and", lambda t: -1 if t.is_signed else t.limits[1], takes="integer"),
    _plain("bitwise_or", lambda dtype: 0, takes="integer"),
    _plain("bitwise_xor", lambda dtype: 0, takes="integer"),
    Reducer(
        "welford",
        ("Avg", "Var", "Count"),  # Var is the sum of squared deviations
        lambda *_: (0, 0, 0),
        _merge_moments,
        element=(0, 1),
        rounds=Rounds({0: "add", 2: "add"}, "add", _sum_and_count, _squared_deviations, _mean),
        takes="float",
        tally="count",
    ),
    _position_of("max", 0),
    _position_of("min", 1),
    # max(x), and the sum of exp(x - max(x)) * w for each w. Where Max is -inf, the sums are 0.
    Reducer(
        "max_and_sum",
        ("Max", "Sum"),
        lambda first, _: (first.limits[0], 0),
        None,
        element=(1,),
        rounds=Rounds({0: "max"}, "add", _first, _rescaled_sums),
        repeats_last=True,
    ),
    Reducer(
        "logsumexp",
        ("Max", "Sum"),
        lambda *_: (-inf, 0),
        _add_exponentials,
        finish=lambda f, state: f("add", state[0], f.roughly("log", state[1])),
        element=(1,),
        reduces=False,
        scans=True,
        takes="float",
    ),
    # The map h -> Factor * h + Term. Applied to 0, it gives Term.
    Reducer(
        "recurrence",
        ("Factor", "Term"),
        lambda *_: (1, 0),
        _compose,
        finish=lambda f, state: state[1],
        commutes=False,
        reduces=False,
        scans=True,
    ),
]

REDUCERS = {row.name: row for row in _ROWS}
