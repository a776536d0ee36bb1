"""Comparing results with expected ones, at a tolerance that follows from the types.

An element passes if |got - expected| <= atol + rtol * |expected|, and NaN and infinity must
match. By default atol is a share of the median nonzero |expected|, since a sum's rounding error
is in proportion to the size of sums like it, however near 0 this one falls.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fusec.errors import Fault, Refusal
from fusec.ir import ops
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.ir.fusion import Fusion
from fusec.reference.arrays import match_names
from fusec.reference.evaluate import evaluate
from fusec.reference.npz import typed
from fusec.reference.numerics import Array, convert, portable


class Tolerance(NamedTuple):
    rtol: float = 0
    share: float = 0  # of the typical magnitude, as atol
    least: float = 0  # added to atol: the spacing of the type's smallest values
    strays: float = 0  # the part of the elements that may differ by any amount


_STRAYS = 1e-4
TOLERANCES = {
    DType.DOUBLE: Tolerance(1e-10, 1e-10, 1e-307),
    DType.FLOAT: Tolerance(1e-4, 1e-4, 2**-126),
    DType.HALF: Tolerance(2e-3, 2e-3, 2**-24),
    DType.BFLOAT16: Tolerance(1.6e-2, 1.6e-2, 2**-126),
    DType.E4M3: Tolerance(0.15, 1.6e-2, 2**-9),
    DType.E5M2: Tolerance(0.26, 1.6e-2, 2**-16),
    # A step of these is as large as the value, so they must be equal, but for values at a tie.
    **dict.fromkeys((DType.E2M1, DType.E8M0), Tolerance(strays=_STRAYS)),
}
"""Integers and booleans must be equal."""

_EXACT = ("set", "segmenter_set", "cast", "bit_cast", "where", "neg", "abs", "relu", "max", "min")


class Difference(NamedTuple):
    """How one output compares. As text, it names the worst element."""

    name: str
    wrong: int  # elements outside the tolerance
    passed: bool
    report: str

    def __str__(self) -> str:
        return self.report


def tolerances(fusion: Fusion) -> dict[str, Tolerance]:
    """For each output, that of its type, or of a coarser one that a computed value went through.

    A rounded value may fall on either side of a step such as `>`, `floor` or `argmax`, so one
    element in 10,000 of an output that depends on such a step may differ.
    """
    loose: dict[str, Tolerance] = {}
    for name in fusion.upstream(fusion.outputs):
        op, dtype = fusion.definitions.get(name), fusion[name].dtype
        inherited = [loose[each] for each in fusion.producers(name) if each in loose]
        rounds = isinstance(op, ops.Reduce | ops.Scan | ops.Iota | ops.Random)
        steps = bool(inherited) and not dtype.is_float
        if isinstance(op, ops.Elementwise):
            row = FUNCTIONS[op.function]
            rounds = op.function not in _EXACT or bool(inherited and row.rule is TypeRule.CONVERT)
            steps |= bool(inherited) and not row.continuous
            # What goes on from a value rounded to 8 bits has met a step as coarse as `floor`.
            given = (fusion[each].dtype for each in fusion.producers(name) if each in loose)
            steps |= any(each.is_float and each.size == 1 for each in given)
        elif isinstance(op, ops.Scatter):
            rounds = op.accumulate is not None
        if rounds and dtype.is_float:
            inherited.append(TOLERANCES[dtype])
        if inherited:
            loose[name] = _loosest(*inherited, Tolerance(strays=_STRAYS * steps))
    found = {}
    for name in fusion.outputs:
        own, path = TOLERANCES.get(fusion[name].dtype), loose.get(name, Tolerance())
        found[name] = _loosest(own, path) if own else Tolerance(strays=path.strays)
    return found


def _loosest(*choices: Tolerance) -> Tolerance:
    return Tolerance(*map(max, zip(*choices, strict=True)))


def _typical(magnitudes: Array) -> float:
    sample = magnitudes.ravel()[:: max(1, magnitudes.size >> 20) | 1]
    sample = sample[np.isfinite(sample) & (sample > 0)]
    return float(np.median(sample)) if sample.size else 0.0


def compare_array(
    name: str,
    got: Array,
    expected: Array,
    tolerance: Tolerance,
    rtol: float | None = None,
    atol: float | None = None,
) -> Difference:
    got, expected = portable(np.asarray(got)), portable(np.asarray(expected))
    if got.shape != expected.shape:
        report = f"{name} has shape {list(got.shape)}, but {list(expected.shape)} is expected"
        return Difference(name, got.size, False, report)
    strays = int(tolerance.strays * got.size) if rtol is None and atol is None else 0
    with np.errstate(all="ignore"):
        magnitude = np.abs(expected.astype(np.float64))
        rtol = tolerance.rtol if rtol is None else rtol
        atol = tolerance.share * _typical(magnitude) + tolerance.least if atol is None else atol
        same = (got == expected) | ((got != got) & (expected != expected))
        error = _gap(got, expected)
        # Errors as multiples of what is allowed. NaN here is a NaN or infinity that has no match.
        excess = np.where(same, 0, error / (atol + rtol * magnitude))
        excess = np.where(np.isnan(excess), np.inf, excess)
    wrong = int(np.count_nonzero(excess > 1))
    limits = f"rtol {rtol:.3g}, atol {atol:.3g}"
    if not wrong and got.size and (expected != expected).all():
        advice = "which shows little: give inputs for which the math is defined"
        return Difference(name, 0, True, f"{name} agrees, but is NaN throughout, {advice}")
    if not wrong:
        worst = float(np.max(np.where(same, 0, error), initial=0))
        return Difference(name, 0, True, f"{name} agrees: largest error {worst:.3g} ({limits})")
    at = tuple(int(i) for i in np.unravel_index(excess.argmax(), excess.shape))
    report = (
        f"{name} differs in {wrong} of {got.size} elements ({limits}); the worst is "
        f"{name}{list(at) or ''} = {got[at]!s}, where {expected[at]!s} is expected"
    )
    if wrong <= strays:
        report += "; so few are allowed, since it depends on a step in a rounded value"
    return Difference(name, wrong, wrong <= strays, report)


def compare_outputs(
    fusion: Fusion,
    got: Mapping[str, Array],
    expected: Mapping[str, Array],
    rtol: float | None = None,
    atol: float | None = None,
) -> list[Difference]:
    """How `got` compares with each expected array, such as those of a file."""
    expected = match_names(expected, fusion.outputs, "output")
    if not expected:
        raise Refusal(f"no array to compare with; the outputs are: {', '.join(fusion.outputs)}")
    limits = tolerances(fusion)
    found = []
    for name in (name for name in limits if name in expected):
        dtype = fusion[name].dtype
        array = portable(typed(name, expected[name], dtype))
        if array.dtype.kind not in "biuf":
            raise Refusal(f"the expected {name} holds {array.dtype}; give real numbers")
        if dtype.is_float and array.dtype.itemsize > dtype.size:
            with np.errstate(all="ignore"):  # what the type cannot hold overflows or saturates
                stored = portable(convert(array, dtype))
                beyond = np.isfinite(array) & (np.abs(array) > dtype.finite_limits[1])
                array = np.where(
                    np.isinf(stored) | beyond | (not TOLERANCES[dtype].rtol), stored, array
                )
        found.append(compare_array(name, got[name], array, limits[name], rtol, atol))
    return found


def check_outputs(
    fusion: Fusion,
    inputs: Mapping[str, Array],
    sizes: Mapping[str, int],
    got: Mapping[str, Array],
    rtol: float | None = None,
    atol: float | None = None,
) -> list[Difference]:
    """How `got` compares with the math in float64.

    Where cancellation leaves little but rounding error, as in sum(x - mean(x)), atol grows to
    16 times the median error that NumPy makes in the fusion's own types. Where those types put a
    value on the other side of a step, as with a tie in `nearbyint`, either side will do.
    """
    exact = evaluate(fusion, inputs, sizes, wide=True)
    found = compare_outputs(fusion, got, exact, rtol, atol)
    if rtol is not None or atol is not None or all(each.passed for each in found):
        return found
    plain, limits = evaluate(fusion, inputs, sizes), tolerances(fusion)
    for place, (name, _, passed, _) in enumerate(found):
        if passed or got[name].shape != exact[name].shape:
            continue
        wider, expected, own = limits[name], portable(exact[name]), portable(plain[name])
        if fusion[name].dtype.is_float and own.size:
            noise = float(np.median(np.nan_to_num(_gap(own, expected), posinf=0)))
            wider = wider._replace(least=wider.least + 16 * noise)
        if wider.strays:
            result = portable(got[name])
            expected = np.where(_gap(result, own) < _gap(result, expected), own, expected)
        if (again := compare_array(name, got[name], expected, wider)).passed:
            found[place] = again
        elif compare_array(name, own, expected, wider).wrong * 4 >= again.wrong:
            note = (
                "; so does NumPy in the fusion's own types: the math may lose this much to rounding"
            )
            found[place] = found[place]._replace(report=found[place].report + note)
    return found


def _gap(a: Array, b: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.abs(np.subtract(a, b, dtype=np.float64))


def require_agreement(differences: list[Difference]) -> None:
    """Raise a Fault that reports every output that did not pass."""
    if failed := [each.report for each in differences if not each.passed]:
        raise Fault("\n".join(failed))
