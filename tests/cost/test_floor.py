import pytest

from fusec.cost.floor import needed_bytes
from tests.cost.costing import source_of

X = "x: float[M, N]"
ROWS = "pool: float[100, N], slot: int[M], x: float[M, N]"
INTO_ROWS = "y = scatter(pool, expand(slot[:, None], [M, N]), x, axis=0{});"


@pytest.mark.parametrize(
    ("inputs", "outputs", "math", "read", "written"),
    [
        (X, "y", "y = x * x + x;", 320, 320),
        (X + ", unused: float[M]", "y", "y = sum(x, axis=1);", 320, 10),
        (X, "y", "y = exp(x)[:, :8];", 80, 80),
        (X, "y", "y = x[:, ::4];", 80, 80),
        (X, "y", "y = x[:, :8] + x[:, 4:12];", 120, 80),
        (X, "y", "y = x[:, :8] + x[:, 24:];", 160, 80),
        (X, "y", "y = sum(x, axis=1)[:2];", 64, 2),
        (X, "y", "y = cumsum(x, axis=1)[:, -1:];", 320, 10),
        (X, "y", "y = reshape(x, [M * N])[:64];", 64, 64),
        (ROWS, "y", "y = index_select(pool, slot, axis=0);", 320 + 10, 320),
        (ROWS, "y", "y = index_select(pool, slot, axis=0)[:, :8];", 80 + 10, 80),
        (ROWS, "y: float inplace(pool)", INTO_ROWS.format(""), 320 + 10, 320),
        (ROWS, "y: float inplace(pool)", INTO_ROWS.format(", accumulate=true"), 640 + 10, 320),
        (
            "pool: float[50, 2, N], slot: int[M], x: float[M, N]",
            "z: float inplace(pool)",
            INTO_ROWS.format("").replace("pool", "reshape(pool, [100, N])")
            + "z = reshape(y, [50, 2, N]);",
            320 + 10,
            320,
        ),
        ("x: int4[M, N]", "y: int4", "y = -x;", 40, 40),
        (ROWS, "y", INTO_ROWS.format(""), 3200 + 320 + 10, 3200),
        (X, "y: float inplace(x)", "y = cat([-x[:, :8], x[:, 8:]], axis=1);", 80, 80),
        (X, "y: float inplace(x)", "y = cat([x[:, 8:], x[:, :8]], axis=1);", 320, 320),
    ],
)
def test_each_needed_element_counts_once(inputs, outputs, math, read, written):
    needed = needed_bytes(source_of(inputs, outputs, math).fusion, {"M": 10, "N": 32})
    assert needed.totals == (4 * read, 4 * written)
