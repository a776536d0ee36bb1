"""GPU time of PyTorch functions and models under a backend, forward and backward, checked.

    python -m tests.benchmarks.torch_speed [NAME_OR_GROUP]... [--backend inductor] [--dynamic]

Processes compile their cases at the same time, and then take turns on the GPU. The groups are
everyday, serving, matmul and models, which needs `transformers`. It prints a line of TSV for each
case, and exits with 1 if a result is not eager PyTorch's.
"""

import argparse
import logging
import multiprocessing
import sys
import time
import warnings
from contextlib import suppress
from threading import BrokenBarrierError

import torch
from torch.utils._pytree import tree_leaves

from fusec.torch.backend import compile_graph
from tests.benchmarks.measures import gpu_time, profiled
from tests.benchmarks.torch_cases import CASES

MODELS = [name + kind for kind in ("_train", "") for name in ("llama", "bert", "vit", "resnet")]
GROUPS = dict.fromkeys(MODELS, "models") | {name: each.group for name, each in CASES.items()}


def build(name):
    """The function or module, a maker of its arguments, and whether to run backward."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        if name in MODELS:
            from tests.benchmarks.torch_models import MODELS as MAKERS

            module, arguments = MAKERS[name.removesuffix("_train")](True)
            return module, lambda: arguments, name.endswith("_train")

    def arguments():
        torch.manual_seed(0)
        with torch.device("cuda"):
            return CASES[name].inputs(True)

    return CASES[name].function, arguments, CASES[name].grad


def step(function, arguments, with_gradients, seeds):
    """Results, then gradients. `seeds` keeps the results' own, so that every run has the same."""
    with torch.set_grad_enabled(with_gradients):
        results = tree_leaves(function(*arguments))
    if not (roots := [each for each in results if each.requires_grad]):
        return results
    seeds += [torch.randn_like(root) for root in roots[len(seeds) :]]
    weights = function.parameters() if isinstance(function, torch.nn.Module) else ()
    leaves = [x for x in (*arguments, *weights) if torch.is_tensor(x) and x.requires_grad]
    gradients = torch.autograd.grad(roots, leaves, seeds, allow_unused=True)
    return [*results, *(each for each in gradients if each is not None)]


def distance(got, wanted):
    """Of the worst result, relative to its norm; or the share of integers that differ."""
    worst = 0.0
    for a, b in zip(got, wanted, strict=True):
        if torch.is_tensor(b) and b.is_floating_point():
            a, b = (x.detach().float().nan_to_num(3, 2, -2) for x in (a, b))
            worst = max(worst, float((a - b).norm() / (b.norm() + 1e-6)))
        elif torch.is_tensor(b):
            worst = max(worst, float((a != b).float().mean()))
    return worst


def prepare(name, options):
    function, make_arguments, with_gradients = build(name)
    fast, seeds = function, []
    if options.backend != "eager":
        ours = {"backend": compile_graph, "options": {"strict": options.strict}}
        settings = ours if options.backend == "fusec" else {"backend": options.backend}
        fast = torch.compile(function, fullgraph=True, dynamic=options.dynamic, **settings)
    arguments, start = make_arguments(), time.perf_counter()
    step(fast, arguments, with_gradients, seeds)
    torch.cuda.synchronize()
    first_call = time.perf_counter() - start

    def measure():
        seeds, outcomes = [], []
        for each in (fast, function):
            arguments = make_arguments()
            # A model is judged by its output: some of its gradients are all rounding noise.
            results = step(each, arguments, with_gradients, seeds)
            outcomes.append(results[:1] if name in MODELS else [*results, *arguments])
        error = distance(*outcomes)
        del outcomes, results
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        timed = gpu_time(lambda: step(fast, arguments, with_gradients, seeds), [()], count=5)
        peak = (torch.cuda.max_memory_allocated() - before) >> 20
        kernels = timed["kernels"]
        slowest = ", ".join(f"{k[:24]} {us}" for k, us in kernels if us > 0.04 * timed["us"])
        columns = f"{first_call:.2f}", f"{timed['us']:.1f}", len(kernels), peak, f"{error:.1e}"
        print(name, GROUPS[name], *columns, slowest, sep="\t", flush=True)
        return error < (0.1 if name in MODELS else 0.02)

    return measure


def work(names, options, compiled, turn):
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")

    def attempt(name, action, *arguments):
        try:
            return action(*arguments)
        except Exception as error:
            print(name, GROUPS[name], " ".join(repr(error).split())[:300], sep="\t", flush=True)
            return None
        finally:
            torch.cuda.empty_cache()

    measures = {name: attempt(name, prepare, name, options) for name in names}
    with profiled():  # its first use takes seconds
        torch.cuda._sleep(1)
    with suppress(BrokenBarrierError):
        compiled.wait(options.wait)
    with turn:
        sys.exit(not all([each and attempt(name, each) for name, each in measures.items()]))  # noqa: C419


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--backend", default="fusec", help="fusec, inductor or eager")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--wait", type=float, help="the most seconds to wait for the others")
    options = parser.parse_args()
    names = [n for n, group in GROUPS.items() if not options.only or {n, group} & {*options.only}]
    jobs, spawn = min(options.jobs, len(names)), multiprocessing.get_context("spawn")
    shared = options, spawn.Barrier(jobs), spawn.Lock()
    print("case\tgroup\tfirst_call_s\tus\tkernels\tpeak_mib\terror\tslowest_kernels", flush=True)
    workers = [spawn.Process(target=work, args=(names[k::jobs], *shared)) for k in range(jobs)]
    for each in workers:
        each.start()
    for each in workers:
        each.join()
    return any(each.exitcode for each in workers)


if __name__ == "__main__":
    sys.exit(main())
