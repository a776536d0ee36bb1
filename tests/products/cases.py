"""Products that cuBLAS is told to compute, for the simulator and for the GPU."""

from typing import NamedTuple

from fusec.ir.fusion import StepText
from fusec.ir.sizes import size_names
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, require_agreement

SIZES = {"B": 3, "H": 2, "M": 5, "N": 24, "K": 7}


class Case(NamedTuple):
    inputs: str
    outputs: str
    math: str
    steps: str
    launches: str  # a letter for each: c for a call, k for a kernel
    dtype: str = "float"  # of the last call's factors

    @property
    def text(self):
        inputs, outputs = (each.replace(";", "\n") for each in (self.inputs, self.outputs))
        return f"Inputs:\n{inputs}\nOutputs:\n{outputs}\n%kernel_math {{ {self.math}; }}\n"

    def options(self, **fields):
        lines = (each.split() for each in self.steps.split(";"))
        steps = tuple(StepText(name, tuple(names.split(","))) for name, names in lines)
        return Options(steps=steps, **fields)


def pair(dtype="float", a="[M, K]", b="[K, N]"):
    return f"a: {dtype}{a}; b: {dtype}{b}"


HALVES, LINEAR = pair("bfloat16"), pair("bfloat16", b="[N, K]")
CASES = {
    "plain": Case(pair(), "y", "y = a @ b", "cublas y", "c"),
    "double": Case(pair("double"), "y", "y = a @ b", "cublas y", "c", "double"),
    "half": Case(pair("half"), "y: half", "y = a @ b", "cublas y", "c", "half"),
    "stored wide": Case(HALVES, "y", "y = a @ b", "cublas y", "c", "bfloat16"),
    "linear": Case(LINEAR, "y: bfloat16", "y = linear(a, b)", "cublas y", "c", "bfloat16"),
    "all turned": Case(
        pair(a="[M, K] order(1, 0)", b="[N, K]"),
        "y: float order(1, 0)",
        "y = linear(a, b)",
        "cublas y",
        "c",
    ),
    "gram": Case("a: float[M, K]", "y", "y = linear(a, a)", "cublas y", "c"),
    "row": Case(pair(a="[K]"), "y", "y = a @ b", "cublas y", "c"),
    "column": Case(pair(b="[K]"), "y", "y = a @ b", "cublas y", "c"),
    "dot": Case(pair(a="[K]", b="[K]"), "y", "y = a @ b", "cublas y", "c"),
    "rows of a batch": Case(pair(a="[B, M, K]"), "y", "y = a @ b", "cublas y", "c"),
    "one for a batch": Case(pair(b="[B, K, N]"), "y", "y = a @ b", "cublas y", "c"),
    "two batches": Case(
        pair(a="[B, H, M, K]", b="[B, H, K, N]"), "y", "y = a @ b", "cublas y", "c"
    ),
    "crossed batches": Case(
        pair(a="[B, 1, M, K]", b="[H, K, N]"), "y", "y = a @ b", "cublas y", "ck"
    ),
    "heads": Case(
        pair(a="[B, M, H, K]", b="[B, H, K, N]"),
        "y",
        "y = permute(a, [0, 2, 1, 3]) @ b",
        "cublas y",
        "kc",
    ),
    "slices": Case(
        pair(a="[M + 1, K + 3]", b="[K, N + 2]"), "y", "y = a[1:, 3:] @ b[:, :N]", "cublas y", "c"
    ),
    "run-time strides": Case(pair(a="[M, K] strided"), "y", "y = a @ b", "cublas y", "kc"),
    "two sums": Case(
        pair(a="[M, H, K]", b="[H, K, N]"),
        "y",
        "y = sum(a[..., None] * b, axis=[1, 2])",
        "cublas y",
        "c",
    ),
    "bytes": Case(
        "a: half[M, K]; b: int8[N, K]", "y: half", "y = linear(a, b)", "cublas y", "kc", "half"
    ),
    "mixed": Case("a: half[M, K]; b: bfloat16[K, N]", "y", "y = a @ b", "cublas y", "kc"),
    "between kernels": Case(
        pair(), "y", "t = softmax(a) @ b; y = softmax(t) + sum(a)", "cublas t", "kck"
    ),
    "one after another": Case(
        HALVES,
        "y",
        "t = cast(a @ b, bfloat16); y = linear(t, b)",
        "cublas t,y",
        "cc",
        "bfloat16",
    ),
    "a factor in common": Case(
        pair() + "; c: float[K, N]", "y; z", "t = a + 1; y = t @ b; z = t @ c", "cublas y,z", "kcc"
    ),
    "in parts": Case(
        HALVES,
        "y",
        "y = tanh(a) @ b",
        "bfloat16-parts y; cublas y.parts",
        "kck",
        "bfloat16",
    ),
    "both in parts": Case(
        HALVES,
        "y",
        "y = tanh(a) @ sin(b)",
        "bfloat16-parts y; cublas y.parts",
        "kck",
        "bfloat16",
    ),
    "over a factor": Case(pair(b="[K, K]"), "y inplace(a)", "y = a @ b", "cublas y", "ck"),
    "a factor is replaced": Case(
        pair(), "z inplace(a); y", "z = a + 1; y = a @ b", "cublas y", "ck"
    ),
}


def checked(case, run, bound, sizes=SIZES, **fields):
    """The compilation, once `run` has given right results with it."""
    source = read_source(case.text, "case.fir")
    sizes = {name: sizes[name] for name in size_names(source.fusion)}
    arrays, sizes = prepare_inputs(source.fusion, {}, sizes)
    compiled = compile_source(source, case.options(bind=sizes if bound else {}, **fields))
    got = run(compiled.program, arrays, sizes)
    require_agreement(check_outputs(source.fusion, arrays, sizes, got))
    return compiled
