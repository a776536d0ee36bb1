from pathlib import Path

from fusec.pipeline import Options, compile_source
from fusec.read import read_source

SAMPLES = Path(__file__).parents[2] / "samples"
MODELS = SAMPLES / "models"

SCALED_NORM = """
Inputs:
  x: float[M, N]
  w: float[N]
  eps: double
Outputs:
  y
  totals
%kernel_math {
  y = x * rsqrt(mean(x * x, axis=1, keepdims=true) + eps) * w;
  totals = sum(y, axis=0);
}
"""
ACCUMULATE = """
Inputs:
  total: float[M, N]
  x: float[M, N]
  times: int
Outputs:
  updated: float inplace(total)
%kernel_math { updated = total + x * times; }
"""


def scaled_norm(x, w, eps):
    """SCALED_NORM, for NumPy arrays."""
    y = x / ((x.astype(float) ** 2).mean(1, keepdims=True) + eps) ** 0.5 * w
    return y, y.sum(0)


def compiled(text, name="fusion", **bind):
    return compile_source(read_source(text, name), Options(name=name, bind=bind)).program
