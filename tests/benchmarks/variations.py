"""Share of the memory limit on fusions and shapes beyond the yardstick's, to find weak heuristics.

    python -m tests.benchmarks.variations [NAME ...]

It only times: no result is checked.
"""

import multiprocessing
import sys
import tomllib
from pathlib import Path
from statistics import geometric_mean

import torch

from fusec.api import Kernel
from fusec.cuda import print_variant
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.layout import shape_of
from fusec.runtime.cache import cached_cubin
from fusec.runtime.gpu import card_name, card_target
from fusec.runtime.timing import measure_limits, traffic_of
from tests.benchmarks.measures import gpu_time

SAMPLES = Path(__file__).parents[2] / "samples"
FUSIONS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())


def job_of(name, shape, target):
    entry = FUSIONS[name]
    if "sample" in entry:
        text = (SAMPLES / entry["sample"]).read_text()
    else:
        text = "Inputs: {inputs} Outputs: {outputs} %kernel_math {{ {math} }}".format(**entry)
    sizes = {size: int(n) for size, n in (each.split("=") for each in shape.split(","))}
    return read_source(text, name), Options(bind=sizes, target=target)


def prebuild(name, shape, target):
    """Fill the cache, without touching the GPU. Returns the bytes that must move."""
    program = compile_source(*job_of(name, shape, target)).program
    cached_cubin(print_variant(program, 0)[0], target.arch)
    return traffic_of(program, {})


def random_input(tensor, sizes):
    """Wide integers are indices into a table of V rows."""
    if tensor.is_scalar:
        return 1
    shape, dtype = shape_of(tensor.shape, sizes), getattr(torch, tensor.dtype.numpy)
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=dtype, device="cuda")
    below = 2 if dtype is torch.bool else 100 if dtype.itemsize == 1 else sizes["V"]
    return torch.randint(below, shape, dtype=dtype, device="cuda")


def main():
    cases = [(name, s) for name in sys.argv[1:] or FUSIONS for s in FUSIONS[name]["shapes"]]
    shares = []
    with multiprocessing.get_context("fork").Pool() as pool:  # forked before CUDA starts
        target = card_target()
        pending = [pool.apply_async(prebuild, (*case, target)) for case in cases]
        limits = measure_limits()
        print("fusion", "shape", "us", "share", sep="\t")
        for case, traffic in zip(cases, pending, strict=True):
            floor = 1e6 * limits.floor(traffic.get())
            source, options = job_of(*case, target)
            tensors = [source.fusion[name] for name in source.fusion.inputs]
            argsets = [[random_input(each, options.bind) for each in tensors] for _ in range(2)]
            us = gpu_time(Kernel(source, options), argsets, 9)["us"]
            shares.append(floor / us)
            print(*case, f"{us:.1f}", f"{shares[-1]:.1%}", sep="\t", flush=True)
    print(f"{card_name()}: geomean {geometric_mean(shares):.1%} of {len(shares)}", file=sys.stderr)


if __name__ == "__main__":
    main()
