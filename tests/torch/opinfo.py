"""Runs the backend on PyTorch's own samples of its ops, and compares with eager PyTorch.

    python -m tests.torch.opinfo [NAME]... [--device cuda] [--samples N] [--jobs N] [--shard K/N]

It prints a line for each op and a table, and fails if any op is wrong. It needs `expecttest`.
"""

import argparse
import logging
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from difflib import get_close_matches
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from random import Random

import torch
from torch.testing._internal import common_methods_invocations
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from fusec.torch.backend import compile_graph

VERDICTS = {
    "compiled": "every sample is right, and all its arithmetic is ours",
    "left": "right, with some op left to PyTorch",
    "untraced": "no sample that PyTorch itself traces correctly",
    "wrong": "a wrong value, type, shape or stride, or an exception",
}
_NO_ARITHMETIC = ("it is a view", "its result is empty", "it is an assertion", "the seed")
_UNDEFINED_VALUES = ("empty", "new_empty", "resize")
OPS = {op.full_name: op for op in common_methods_invocations.op_db}
# Dynamo cannot trace the original, and `run` sets the seed anyway.
common_methods_invocations.wrapper_set_seed = lambda op, *given, **named: op(*given, **named)


def run(function, tensors, with_gradients, weights):
    """The results, the gradients, and the arguments as they are afterwards."""
    given = []
    for x in tensors:
        copy = x.detach().clone()
        if x.layout == torch.strided and x.stride() != copy.stride() and 0 not in x.stride():
            copy = x.new_empty_strided(x.shape, x.stride()).copy_(x.detach())
        given.append(copy.requires_grad_(with_gradients and x.requires_grad))
    torch.manual_seed(0)
    results = [torch.as_tensor(x) for x in tree_leaves(function(*given)) if is_numeric(x)]
    roots, leaves = ([x for x in each if x.requires_grad] for each in (results, given))
    gradients = []
    if roots and leaves:
        weights += [torch.randn_like(root) for root in roots[len(weights) :]]
        cast = [weight.to(root.dtype) for weight, root in zip(weights, roots, strict=True)]
        gradients = torch.autograd.grad(roots, leaves, cast, materialize_grads=True)
    return results, [*gradients, *given]


class _DrawFinder(TorchDispatchMode):
    """Our random numbers are not eager's, so a sample that draws is judged by its layout alone."""

    has_drawn = False

    def __torch_dispatch__(self, op, types, arguments=(), named=None):
        self.has_drawn |= torch.Tag.nondeterministic_seeded in op.tags
        return op(*arguments, **named or {})


def is_numeric(x):
    return isinstance(x, torch.Tensor | bool | int | float | complex)


def layout(x):
    """Its strides, if eager's are a promise: those of axes of size 1 are not."""
    if x.layout == torch.strided and x.numel():
        return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]
    return None


def is_near(got, eager, exact):
    """Each element is near eager's or the float64 run's, or the whole is as near as eager is."""
    got, eager, exact = (x.detach().to_dense() for x in (got, eager, exact))
    if not (eager.is_floating_point() or eager.is_complex()):
        return bool(((got == eager) | (got == exact)).all())
    rtol = max(2e-5, 4 * torch.finfo(eager.dtype).eps)
    got, eager, exact = (x.to(torch.cdouble) for x in (got, eager, exact))
    finite = exact.isfinite() & eager.isfinite()
    scale = exact[finite].abs().median() if finite.any() else 0
    slack = 4 * (eager - exact)[finite].abs().max() if finite.any() else 0
    close = partial(
        torch.isclose, got, rtol=rtol, atol=rtol * max(1, scale) + slack, equal_nan=True
    )
    return bool((close(eager) | close(exact)).all())


def difference(got, eager, exact, values_count):
    for part, *rows in zip(("result", "gradient or argument"), got, eager, exact, strict=True):
        for number, (g, e, x) in enumerate(zip(*rows, strict=True)):
            if (g.dtype, g.shape) != (e.dtype, e.shape):
                return f"{part} {number} is {g.dtype} {g.shape}, not {e.dtype} {e.shape}"
            if part == "result" and layout(g) != layout(e):
                return f"{part} {number} has strides {g.stride()}, not {e.stride()}"
            if values_count and not is_near(g, e, x if x.shape == e.shape else e):
                return f"{part} {number} has wrong values"
    return None


def judge(op, sample, options):
    """A verdict on one sample, and why."""
    leaves, tree = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    operator = op.op
    # Equal elements may come in any order, and the gradient follows that order.
    is_unstable = op.name in ("topk", "sort", "argsort", "msort") and not sample.kwargs.get(
        "stable"
    )

    def function(*tensors):
        arguments = list(leaves)
        for at, tensor in zip(places, tensors):  # noqa: B905
            arguments[at] = tensor
        first, rest, named = tree_unflatten(arguments, tree)
        results = operator(first, *rest, **named)
        if is_unstable and first.ndim and op.name != "msort":
            given = rest[op.name == "topk" :]
            axis, order = given[0] if given else named.get("dim", -1), tree_leaves(results)[-1]
            return first.gather(axis, order), *tree_leaves(results)[:-1]
        return results

    tensors, weights = [leaves[at] for at in places], []
    with_gradients = not is_unstable or sample.input.dtype is torch.float32
    try:
        eager = run(function, tensors, with_gradients, weights)
        with _DrawFinder() as finder:
            run(function, tensors, False, [])
        values_count = not finder.has_drawn and not op.name.startswith(_UNDEFINED_VALUES)
    except Exception:
        return "untraced", ""
    try:
        wide = [x.double() if x.is_floating_point() else x for x in tensors]
        exact = run(function, wide, with_gradients, weights)
    except Exception:
        exact = eager

    def attempt(backend, **settings):
        torch.compiler.reset()
        compiled = torch.compile(function, backend=backend, dynamic=options.dynamic, **settings)
        try:
            got = run(compiled, tensors, with_gradients, weights)
            return difference(got, eager, exact, values_count)
        except Exception as error:
            return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"

    with tempfile.TemporaryDirectory() as folder:
        device = "sim" if options.device == "cpu" else "cuda"
        problem = attempt(compile_graph, options={"device": device, "dump": folder})
        listings = [path.read_text() for path in Path(folder).glob("*.txt")]
    if problem:
        # PyTorch's tracing, with nothing of ours, has faults of its own.
        return ("untraced", "") if attempt("aot_eager") else ("wrong", problem)
    lines = [line for text in listings for line in text.splitlines()]
    left = [line for line in lines if not any(reason in line for reason in _NO_ARITHMETIC)]
    if not listings:  # Dynamo captured no graph
        return "untraced", ""
    if left:
        return "left", left[0]
    return "compiled", ""


def judge_op(options, name):
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    op, found = OPS[name], {}
    for dtype in (getattr(torch, each) for each in options.dtypes.split(",")):
        if not op.supports_dtype(dtype, options.device):
            continue
        gradients = op.supports_autograd and dtype in op.supported_backward_dtypes(options.device)
        torch.manual_seed(0)
        samples = list(op.sample_inputs(options.device, dtype, requires_grad=gradients))
        count = min(len(samples), options.samples or len(samples))
        for number in sorted(Random(f"{name}{dtype}").sample(range(len(samples)), count)):
            verdict, why = judge(op, samples[number], options)
            found.setdefault(verdict, f"{dtype} sample {number}: {why}" if why else "")
    verdict = next((each for each in ("wrong", "left", "compiled") if each in found), "untraced")
    print(f"{verdict}\t{name}\t{found.get(verdict, '')}", flush=True)
    return verdict


def main(arguments=None):
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cpu", help="on a CPU, fusec uses its simulator")
    parser.add_argument("--dtypes", default="float32,bfloat16,int64,bool")
    parser.add_argument("--samples", type=int, default=0, help="for each op and type; 0 for all")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--shard", default="0/1")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in OPS]:
        parser.error(f"no op is named {unknown[0]}; near it: {get_close_matches(unknown[0], OPS)}")
    shard, shards = map(int, options.shard.split("/"))
    names, work = (options.names or list(OPS))[shard::shards], partial(judge_op, options)
    if options.jobs == 1:
        counts = Counter(map(work, names))
    else:
        with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
            counts = Counter(pool.map(work, names))
    print("\n| ops | count | meaning |\n|---|---|---|")
    for verdict, meaning in VERDICTS.items():
        print(f"| {verdict} | {counts[verdict]} | {meaning} |")
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
