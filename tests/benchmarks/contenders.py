"""Each contender turns a case into a callable from PyTorch CUDA tensors to a tuple of arrays."""

import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from fusec.api import Kernel
from fusec.cuda import nvrtc, print_variant
from fusec.pipeline import Options, compile_source
from fusec.read import read_file, read_source
from fusec.reference.shapes import solve_sizes
from fusec.runtime.cache import cached_cubin
from tests.benchmarks.shipping import SHIPPING
from tests.benchmarks.workloads import TORCH, WORKLOADS, jax_ops

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
MODELS = Path(__file__).parents[2] / "samples" / "models"
TUNED = {"max_autotune": True, "coordinate_descent_tuning": True}  # max-autotune-no-cudagraphs


class Case(NamedTuple):
    name: str
    kind: str  # "typical" or "awkward"

    def __str__(self):
        return f"{self.name}:{self.kind}"

    @property
    def workload(self):
        return (WORKLOADS | SHIPPING)[self.name]

    @property
    def shape(self):
        return getattr(self.workload, self.kind)

    def inputs(self, device="cuda"):
        with torch.device(device):
            return self.workload.inputs(*self.shape)

    def input_shapes(self):
        return [tuple(getattr(each, "shape", ())) for each in self.inputs("meta")]


def fusec_job(case, shapes, target, dynamic=False):
    """The source, options and sizes. With `dynamic` the batch size is only hinted."""
    source = read_source(*read_file(str(MODELS / f"{case.name}.fir")))
    fusion = source.fusion
    sizes = solve_sizes(fusion, dict(zip(fusion.inputs, shapes, strict=True)))
    free = fusion[fusion.inputs[case.workload.batch_input]].shape[0].names if dynamic else ()
    options = Options(
        name=case.name,
        bind={name: size for name, size in sizes.items() if name not in free},
        hints={name: sizes[name] for name in free},
        target=target,
    )
    return source, options, sizes


def prebuild(case, shapes, target, dynamic):
    """Fill fusec's cache, without touching the GPU, and describe the kernels."""
    source, options, sizes = fusec_job(case, shapes, target, dynamic)
    program = compile_source(source, options).program
    variant = program.choose(sizes, {})
    number = [each is variant for each in program.variants].index(True)
    text = print_variant(program, number)[0]
    cached_cubin(text, target.arch)
    resources = nvrtc.build(text, target.arch).kernels.values()
    return {
        "registers": max(each.registers for each in resources),
        "local_bytes": sum(max(each.spill_bytes, each.stack_bytes) for each in resources),
    }


def fusec_kernel(case, target, dynamic=False):
    return Kernel(*fusec_job(case, case.input_shapes(), target, dynamic)[:2])


def inductor(function, **options):
    torch.compiler.reset()
    return torch.compile(function, dynamic=False, fullgraph=True, options=options)


def xla(workload):
    import jax

    function = jax.jit(partial(workload.math, jax_ops()))
    return lambda *args: jax.block_until_ready(function(*map(jax.dlpack.from_dlpack, args)))


PEERS = {
    "eager": lambda w: w.native,
    "compile": lambda w: inductor(partial(w.math, TORCH)),
    "compile_native": lambda w: inductor(w.native),
    "compile_tuned": lambda w: inductor(partial(w.math, TORCH), **TUNED),
    "compile_tuned_native": lambda w: inductor(w.native, **TUNED),
    "compile_tuned_2pass": lambda w: inductor(
        partial(w.math, TORCH), **TUNED, online_softmax=False
    ),
    "jax": xla,
}
