"""PyTorch functions and models under fusec and under Inductor, forward and backward, checked.

    python -m tests.benchmarks.torch_speed [NAME_OR_GROUP]... [--only-fusec] [--dynamic]

Each first call has a process of its own and empty caches, and several run at once. The processes
then take turns on the GPU. The groups are everyday, serving, matmul and models, which needs
`transformers`. It prints a line of TSV for each case and backend, then each group's ratios, and
exits with 1 if fusec fails on a case.
"""

import argparse
import json
import logging
import multiprocessing
import os
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import torch
from torch._dynamo.utils import compilation_time_metrics
from torch.utils._pytree import tree_leaves

from tests.benchmarks.measures import gpu_time, profiled
from tests.benchmarks.torch_cases import CASES

MODELS = [name + kind for kind in ("_train", "") for name in ("resnet", "llama", "bert", "vit")]
GROUPS = dict.fromkeys(MODELS, "models") | {name: each.group for name, each in CASES.items()}
STALLS = "top_k_top_p_filter", "linear_recurrence"  # Inductor gives no result in 100 s
COLUMNS = "first_call_s", "tracing_s", "us", "launches", "peak_mib", "host_us", "error"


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


def first_call(function, backend, dynamic, *call):
    """The compiled function, and the seconds of its first call and of PyTorch's tracing in it."""
    settings, own_seconds = {"backend": backend}, []
    if backend == "fusec":
        from fusec.torch import backend as ours

        def timed(role, *arguments, compile_aten=ours.compile_aten):
            start = time.perf_counter()
            compiled = compile_aten(role, *arguments)
            own_seconds.append((time.perf_counter() - start) * (role != "backward"))
            return compiled

        ours.compile_aten = timed
        settings = {"backend": ours.compile_graph, "options": {"strict": True}}
    fast = torch.compile(function, fullgraph=True, dynamic=dynamic, **settings)
    start = time.perf_counter()
    step(fast, *call)
    torch.cuda.synchronize()
    found = {"first_call_s": time.perf_counter() - start}
    if own_seconds:  # backward is traced with forward, and compiled later
        frames = sum(compilation_time_metrics["_compile.compile_inner"])
        found["tracing_s"] = frames - sum(own_seconds)
    return fast, found


def later_calls(call):
    """GPU-busy time, the most memory beyond the inputs', and the time until the host returns."""
    torch.cuda.reset_peak_memory_stats()
    before, host = torch.cuda.memory_allocated(), []
    while len(host) < 5 or (len(host) < 30 and time.perf_counter() - host[0][0] < 0.05):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        host.append((start, time.perf_counter()))
    timed = gpu_time(call, [()], count=3)
    return {
        **timed,
        "launches": len(timed["kernels"]),
        "peak_mib": (torch.cuda.max_memory_allocated() - before) / 2**20,
        "host_us": 1e6 * median(end - start for start, end in host),
    }


def stages(name, backend, options):
    """Yields nothing after the first call, then the figures of the backend, and of eager."""
    function, make_arguments, with_gradients = build(name)
    fast, first = first_call(
        function, backend, options.dynamic, make_arguments(), with_gradients, []
    )
    with profiled():  # its first use takes seconds
        torch.cuda._sleep(1)
    yield {}
    seeds, outcomes = [], []
    for each in (fast, function):
        arguments = make_arguments()
        # A model is judged by its output: some of its gradients are all rounding noise.
        results = step(each, arguments, with_gradients, seeds)
        outcomes.append(results[:1] if name in MODELS else [*results, *arguments])
    error = distance(*outcomes)
    del outcomes, results
    if not error < (0.1 if name in MODELS else 0.02):
        raise ValueError(f"a result is {error:.1e} from eager's")
    call = arguments, with_gradients, seeds
    found = {backend: first | later_calls(lambda: step(fast, *call)) | {"error": error}}
    if backend == "fusec" and name in (*MODELS, *STALLS) and not options.only_fusec:
        found["eager"] = later_calls(lambda: step(function, *call))
    yield found


def serve(pipe, caches, *case):
    os.environ.update(
        {f"{tool}_CACHE_DIR": f"{caches}/{tool}" for tool in ("TORCHINDUCTOR", "TRITON", "FUSEC")}
    )
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    remaining = stages(*case)
    while pipe.recv():
        try:
            answer = next(remaining)
        except Exception as error:
            answer = " ".join(repr(error).split())[:300]
        if answer:
            remaining.close()
        torch.cuda.empty_cache()
        pipe.send(answer)


class Worker:
    """The process of one case and backend. It ends late, as that would disturb another's turn."""

    def __init__(self, name, backend, options, caches):
        self.name, self._backend, self._limit = name, backend, options.limit
        context = multiprocessing.get_context("forkserver")
        self._pipe, theirs = context.Pipe()
        case = theirs, f"{caches}/{name}", name, backend, options
        self.process = context.Process(target=serve, args=case)
        self.process.start()
        theirs.close()
        self.is_ready = self.next_stage() is not None

    def next_stage(self):
        try:
            self._pipe.send(True)
            answer = self._pipe.recv() if self._pipe.poll(self._limit) else "it took too long"
        except (EOFError, OSError):
            answer = "its process ended"
        if not isinstance(answer, str):
            return answer
        print(self.name, self._backend, answer, sep="\t", flush=True)
        self.process.kill()
        return None


def measure(names, backend, options):
    """Yields each case's name, with its figures by backend."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as caches:
        with ThreadPoolExecutor(options.jobs) as pool:
            workers = list(pool.map(lambda name: Worker(name, backend, options, caches), names))
        for each in workers:
            yield each.name, (each.is_ready and each.next_stage()) or {}
        for each in workers:
            each.process.kill()
        for each in workers:
            each.process.join()


def print_ratios(found):
    """Eager is the peer where Inductor gave no result."""
    ratios = {
        "speed over Inductor's": lambda own, peer, _: peer["us"] / own["us"],
        "speed over the better peer's": lambda own, *peers: min(p["us"] for p in peers) / own["us"],
        "peak memory": lambda own, peer, _: (own["peak_mib"] + 1) / (peer["peak_mib"] + 1),
        "first call": lambda own, peer, _: own["first_call_s"] / peer["first_call_s"],
        "its share in tracing": lambda own, *_: own["tracing_s"] / own["first_call_s"],
        "host time": lambda own, peer, _: own["host_us"] / peer["host_us"],
    }
    print("\ngroup\tratio\tcases\tgeomean\tleast\tmost")
    for group in [*dict.fromkeys(map(GROUPS.get, found)), "all"]:
        for title, ratio in ratios.items():
            values = {}
            for name, figures in found.items():
                peers = [figures[each] for each in ("inductor", "eager") if each in figures]
                is_comparable = "inductor" in figures or (peers and title.startswith("speed"))
                if group in (GROUPS[name], "all") and "fusec" in figures and is_comparable:
                    values[name] = ratio(figures["fusec"], peers[0], peers[-1])
            if values:
                ends = (each(values, key=values.get) for each in (min, max))
                mean = f"{geometric_mean(values.values()):.2f}"
                print(group, title, len(values), mean, sep="\t", end="\t")
                print(*(f"{values[name]:.2f} {name}" for name in ends), sep="\t")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--only-fusec", action="store_true")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="first calls at once")
    parser.add_argument("--limit", type=float, default=100, help="seconds for a first call")
    parser.add_argument("--json", type=Path, help="a file for all figures, each kernel's too")
    options = parser.parse_args()
    names = [n for n, group in GROUPS.items() if not options.only or {n, group} & {*options.only}]
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the usual check forbids a later fork
    multiprocessing.set_forkserver_preload(["torch._dynamo", "tests.benchmarks.torch_cases"])
    found = {name: {} for name in names}
    print("case", "backend", *COLUMNS, sep="\t", flush=True)
    for compiler in ("fusec", "inductor")[: 1 if options.only_fusec else 2]:
        chosen = [name for name in names if compiler == "fusec" or name not in STALLS]
        for name, figures in measure(chosen, compiler, options):
            found[name] |= figures
            for backend, own in figures.items():
                cells = (f"{own[each]:.5g}" if each in own else "" for each in COLUMNS)
                print(name, backend, *cells, sep="\t", flush=True)
            if options.json:
                options.json.write_text(json.dumps(found))
    if not options.only_fusec:
        print_ratios(found)
    return not all("fusec" in figures for figures in found.values())


if __name__ == "__main__":
    sys.exit(main())
