import numpy as np
import pytest

from fusec.api import Kernel
from fusec.pipeline import Options
from fusec.read import read_source
from fusec.target import Target

ROWS = "axis=1, keepdims=true"
INVARIANT = Target(batch_invariant=True)

# M is the size that nothing reduces. It is the first axis of x and y, or with COLUMNS the last.
ALONG_ROWS = [
    ("y = sum(x * x, axis=1)", 5),
    ("y = sum(x, axis=1)", 70001),
    (f"y = x * rsqrt(mean(x * x, {ROWS}) + 1e-6)", 1001),
    (f"y = (x - mean(x, {ROWS})) / sqrt(var(x, {ROWS}))", 4096),
    ("y = softmax(x, axis=1)", 200),
    ("y = logsumexp(x, axis=1)", 40000),
    (f"y = cumsum(x / max(abs(x), {ROWS}), axis=1)", 3000),
    ("y = x @ cos(cast(iota(N)[:, None] * iota(3), float))", 600),
]
ALONG_COLUMNS = [
    ("y = sum(x, axis=0)", 3000),
    ("y = softmax(x, axis=0)", 100),
    ("y = var(x, axis=0)", 700),
    ("y = cumsum(x, axis=0)", 300),
]


def results(math, length, shape, target, device):
    """The bits that one row gets, alone and at the end of batches of bound and unbound size."""
    text = f"Inputs: x: float[{shape}] Outputs: y %kernel_math {{ {math}; }}"
    random, found = np.random.default_rng(0), set()
    rows = random.normal(size=(3, 1, length))  # one sum may round alike by chance
    for count, is_bound in ((1, True), (3, True), (3, False), (min(136, 10**6 // length), True)):
        bind = {"N": length} | ({"M": count} if is_bound else {})
        kernel = Kernel(read_source(text, "f.fir"), Options(bind=bind, target=target), device)
        bits = b""
        for row in rows:
            x = np.vstack([random.normal(size=(count - 1, length)), row]).astype(np.float32)
            (y,) = kernel(x if shape == "M, N" else x.T.copy())
            bits += (y if shape == "M, N" else y.T)[-1].tobytes()
        found.add(bits)
    return found


@pytest.mark.parametrize(("math", "length"), ALONG_ROWS)
def test_a_row_has_the_same_bits_in_any_batch(math, length):
    assert len(results(math, length, "M, N", INVARIANT, "sim")) == 1


@pytest.mark.parametrize(("math", "length"), ALONG_COLUMNS)
def test_a_column_has_the_same_bits_among_any_others(math, length):
    assert len(results(math, length, "N, M", INVARIANT, "sim")) == 1


def test_without_the_flag_the_order_follows_the_batch():
    assert len(results(*ALONG_COLUMNS[0], "N, M", Target(), "sim")) > 1
