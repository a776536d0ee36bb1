"""The cheaper forms of arithmetic give the plain ones' results."""

import numpy as np
import pytest

from fusec.cuda import nvrtc, print_variant
from fusec.lower.kernel_ir import Apply, For, walk
from fusec.lower.magnitudes import has_normal_reciprocal
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.simulator.simulate import simulate
from fusec.target import Target
from tests.host.runner import run_on_host, why_not
from tests.lower.lowered import checked, nodes, text_of

STEPS = "recompute; split y,1,8; split y,1,32; par y 0:BIDx 1:BIDy 2:TIDx 3:Vectorize"
SPECIAL = [0.0, -0.0, 1, -1, 3, np.inf, -np.inf, np.nan, 1e-45, -3e-39, 2e-38, 3e38, -1e38, 1e-20]


def program_of(math, output="y", target=Target(), **sizes):  # noqa: B008
    text = text_of("x: float[M, N]; d: float[M, 1]", output, math, STEPS)
    return compile_source(read_source(text, "case.fir"), Options(bind=sizes, target=target)).program


def computed(run, math, x, d=None, output="y", target=Target()):  # noqa: B008
    """The result, and the functions that made it."""
    program = program_of(math, output, target, M=x.shape[0], N=x.shape[1])
    d = np.ones((len(x), 1), np.float32) if d is None else d
    with np.errstate(all="ignore"):
        y = run(program, {"x": x, "d": d}, {})["y"]
    return y, {each.function for each in nodes(program, Apply)}


def check_division(run, rows, columns):
    generator = np.random.default_rng(0)
    x, d = (
        np.float32(generator.normal(size=shape) * 10 ** generator.uniform(-12, 12, shape))
        for shape in ((rows, columns), (rows, 1))
    )
    d[: len(SPECIAL), 0], x[:, : len(SPECIAL)] = SPECIAL, SPECIAL
    d[-8:, 0] = 2 - np.float32(2**-23) * np.arange(1, 9)  # whose reciprocals round worst
    for math, divisor in (("y = x / d", d), ("y = x / 255.0", np.float32(255))):
        y, functions = computed(run, math, x, d)
        assert "quotient" in functions and "div" not in functions
        with np.errstate(all="ignore"):
            expected = x / divisor
        inexact = (np.abs(x) < 2.0**-102) | (np.abs(expected) < 2.0**-126)
        np.testing.assert_array_equal(y[~inexact], expected[~inexact])
        np.testing.assert_allclose(y, expected, rtol=2**-22, atol=2**-149)
        assert (np.signbit(y) == np.signbit(expected))[~np.isnan(expected)].all()


def check_saturation(run, math, dtype, low, high):
    x = np.resize(np.float32([*SPECIAL, *np.arange(-600, 600, 0.25)]), (1, 8192))
    y, functions = computed(run, math.format(low, high), x, output=f"y: {dtype}")
    given = np.rint(x) if "nearbyint" in math else x
    clamped = np.clip(given, low, high)
    expected = clamped if "float" in dtype else np.nan_to_num(clamped)
    np.testing.assert_array_equal(y.astype(float), expected.astype(y.dtype).astype(float))
    return functions


SATURATIONS = [
    ("y = clamp(nearbyint(x), {}, {})", "int8", -128.0, 127.0),
    ("y = minimum(maximum(x, {}), {})", "uint8", 0.0, 255.0),
    ("y = clamp(x, {}, {})", "int8", -127.0, 100.0),
    ("y = clamp(x, {}, {})", "float8_e4m3", -448.0, 448.0),
    ("y = clamp(x, {}, {})", "float8_e4m3", -240.0, 448.0),
]


def test_a_shared_divisor_gives_the_correctly_rounded_quotient():
    check_division(simulate, 64, 512)


@pytest.mark.parametrize("output", ["y", "y: half"])
def test_batch_invariant_arithmetic_does_not_depend_on_the_loops(output):
    found = []
    for steps in (STEPS, "recompute; merge y,0; split y,0,32; par y 0:BIDx 1:TIDx"):
        text = text_of("x: float[M, N]; d: float[M, 1]", output, "y = exp(x) * x / d + x", steps)
        options = Options(bind={"M": 4, "N": 256}, target=Target(batch_invariant=True))
        program = compile_source(read_source(text, "case.fir"), options).program
        found.append({each.function for each in nodes(program, Apply)} - {"cast"})
        ptx = nvrtc.build(print_variant(program, 0)[0], 90, "ptx").binary.decode()
        assert "add.rn.f32" in ptx and "mul.rn.f32" in ptx
        assert all(each.unfused for each in nodes(program, Apply) if each.function != "cast")
    assert found[0] == found[1]


def test_a_choice_among_16_bit_floats_is_not_rounded_again():
    inputs = "k: bool[M, N]; x: half[M, N]; z: half[M, N]"
    text = text_of(inputs, "y: half", "y = where(k, x, z)", STEPS)
    program = checked(text, True)
    assert not [e for e in nodes(program, Apply) if e.function == "cast" and e.dtype.size == 2]


@pytest.mark.parametrize(
    ("divisor", "normal"),
    [
        ("h", True),
        ("1.0 - h * g", True),
        ("0.5 + h / (g - h)", True),
        ("sqrt(abs(h)) + log(f)", True),
        ("maximum(abs(f), 1e-5) / 127.0", True),
        ("clamp(f, 1e-6, 9.0)", True),
        ("where(f > 0, h, 3.0)", True),
        ("f", False),
        ("f + 1.0", False),
        ("maximum(f, 0.0) / 127.0", False),
        ("clamp(f, -1.0, 9.0)", False),
        ("clamp(2.0, 1.0, f)", False),
        ("h * g * 1e-30", False),
        ("exp(h)", False),
    ],
)
def test_a_divisor_of_known_magnitude_is_not_scaled(divisor, normal):
    text = text_of("h: half[M, N]; g: half[M, N]; f: float[M, N]", "y", f"y = {divisor}", STEPS)
    source, halves = read_source(text, "case.fir"), [0, 6e-8, -1, 1.001, 0.999, 88, -88, 65504]
    assert has_normal_reciprocal(source.fusion, "y") == normal
    h, g, f = (each.reshape(8, -1) for each in np.meshgrid(halves, halves, SPECIAL))
    program = compile_source(source, Options()).program
    with np.errstate(all="ignore"):
        given = {"h": np.float16(h), "g": np.float16(g), "f": np.float32(f)}
        y = np.abs(simulate(program, given, {"M": 8, "N": h.shape[1]})["y"])
    sizes = y[np.isfinite(y) & (y > 0)]
    assert (sizes.min() >= 2.0**-126 and sizes.max() <= 2.0**126) == normal


def test_exact_math_divides():
    program = program_of("y = x / d", target=Target(exact_math=True), M=4, N=256)
    assert {each.function for each in nodes(program, Apply)} == {"div"}


@pytest.mark.parametrize(("math", "dtype", "low", "high"), SATURATIONS)
def test_a_saturating_cast_does_the_clamp(math, dtype, low, high):
    functions = check_saturation(simulate, math, dtype, low, high)
    assert ("max" in functions) == (low in (-127, -240))
    assert ("min" in functions) == (high == 100)


@pytest.mark.parametrize("exponent", [-1, -0.5, 0.5, 1, 1.5, 2, 3, 4])
def test_small_powers_are_products_and_roots(exponent):
    x = np.resize(np.float32([*SPECIAL, -2.5, 7.25]), (1, 256))
    y, functions = computed(simulate, f"y = pow(x, {exponent})", x)
    assert "pow" not in functions
    with np.errstate(all="ignore"):
        wide = np.power(x.astype(float), np.full(x.shape, exponent))
        np.testing.assert_allclose(y, wide.astype(np.float32), rtol=3e-7, atol=3e-45)


@pytest.mark.parametrize(
    ("output", "fast", "approximate"),
    [("y: half", False, True), ("y", False, False), ("y", True, True), ("y: int8", True, True)],
)
def test_fast_math_approximates_for_every_type(output, fast, approximate):
    program = program_of("y = log(x)", output, Target(fast_math=fast), M=4, N=256)
    assert any(each.approximate for each in nodes(program, Apply)) == approximate


def check_close_division(run, rows, columns):
    generator = np.random.default_rng(0)
    x = np.float32(generator.normal(size=(rows, columns)) * 10 ** generator.uniform(-9, 9, columns))
    pairs = np.float32([(a, b) for a in SPECIAL for b in SPECIAL])
    x[0, : len(pairs)], x[1, : len(pairs)] = pairs.T
    with np.errstate(all="ignore"):
        expected = x / np.roll(x, -1, axis=0)
    y, functions = computed(run, "y = x / roll(x, -1, axis=0)", x)
    assert "div" in functions
    np.testing.assert_array_equal(y, expected)
    bits, functions = computed(run, "y = bit_cast(x / roll(x, -1, axis=0), int)", x)
    y = bits.view(np.float32)
    assert "close_div" in functions
    np.testing.assert_allclose(y, expected, rtol=2**-22, atol=2**-149)
    assert (y[2:-1] != expected[2:-1]).mean() < 1e-5


def check_whole_logarithms(run):
    powers = np.float32(2.0 ** np.arange(-149, 128))
    x = np.float32([*SPECIAL, *powers, *np.nextafter(powers, 0), *np.nextafter(powers, np.inf)])
    x = np.resize(x, (1, 1024))
    for name in ("floor", "ceil"):
        y, functions = computed(run, f"y = {name}(log2(x))", x)
        assert functions == {f"{name}_log2"}
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(y, getattr(np, name)(np.log2(x.astype(float))))


@pytest.mark.skipif(bool(why_not()), reason=why_not() or "")
def test_the_helpers_for_division_and_logarithms():
    check_close_division(run_on_host, 8, 256)
    check_whole_logarithms(run_on_host)


@pytest.mark.parametrize("kind", ["Serial", "Unroll"])
def test_a_column_s_costly_values_are_made_once_for_all_rows(kind):
    steps = f"recompute; split y,0,5; split y,2,4; reorder y,0,2,1,3; par y 0:BIDx 1:TIDx 2:{kind}"
    inputs = "x: float[M, N]; w: float[N]"
    text = text_of(inputs, "y", "y = x / (exp(w) + 1.0)", f"{steps} 3:Vectorize")
    program = checked(text, True, {"M": 12, "N": 16})
    rows = [each for each in nodes(program, For) if each.extent == 5]
    inside = {node.function for node in walk(rows) if isinstance(node, Apply)}
    assert inside == {"quotient", "mul"}
