"""A row's bits under the real instructions, in batches that are too large for the simulator."""

import pytest

import fusec
from tests.auto.test_batch_invariance import ALONG_COLUMNS, ALONG_ROWS

CASES = [(*each, "M, N") for each in ALONG_ROWS] + [(*each, "N, M") for each in ALONG_COLUMNS]


@pytest.mark.parametrize("dtype", ["float", "half"])
@pytest.mark.parametrize(("math", "length", "shape"), CASES)
def test_a_row_has_the_same_bits_in_any_batch(math, length, shape, dtype):
    cupy = pytest.importorskip("cupy")
    text = f"Inputs: x: {dtype}[{shape}] Outputs: y: {dtype} %kernel_math {{ {math}; }}"
    most, found = 10**8 // length, set()
    rows = cupy.random.default_rng(0).standard_normal((most, length), dtype="float32")
    rows = rows.astype({"float": "float32", "half": "float16"}[dtype])
    for count, is_bound in ((8, True), (9, False), (301, True), (most, True), (most, False)):
        bind = {"N": length} | ({"M": count} if is_bound else {})
        kernel = fusec.compile(text, bind=bind, batch_invariant=True)
        (y,) = kernel(rows[-count:].copy() if shape == "M, N" else rows[-count:].T.copy())
        found.add((y if shape == "M, N" else y.T)[-8:].get().tobytes())
    assert len(found) == 1
