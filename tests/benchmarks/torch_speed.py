"""PyTorch functions and models under fusec and under Inductor, forward and backward, checked.

    python -m tests.benchmarks.torch_speed [NAME_OR_GROUP]... [--only-fusec] [--no-first-calls]

Each first call has a process of its own, with PyTorch imported and empty caches, and several run
at once. Other processes then compile from those caches, and take turns on the GPU. The groups are
everyday, serving, matmul and models, which needs `transformers`. It prints a line of TSV for each
case and backend, then each group's ratios, and exits with 1 if fusec fails on a case.
"""

import argparse
import json
import logging
import multiprocessing
import os
import signal
import sys
import time
import warnings
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from threading import BrokenBarrierError

os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # the usual check forbids a later fork

import torch
from torch._dynamo.utils import compilation_time_metrics
from torch._inductor import config as inductor_config
from torch.utils._pytree import tree_leaves

from fusec.torch import backend as ours
from tests.benchmarks.measures import gpu_time, profiled
from tests.benchmarks.torch_cases import CASES

MODELS = [name + kind for kind in ("_train", "") for name in ("resnet", "llama", "bert", "vit")]
STALLS = ["linear_recurrence", "top_k_top_p_filter"]  # Inductor gives no result in 100 s
GROUPS = dict.fromkeys(MODELS, "models") | {name: each.group for name, each in CASES.items()}
COLUMNS = "first_call_s", "tracing_s", "us", "launches", "peak_mib", "host_us", "error"
RATIOS = {
    "speed over Inductor's": lambda own, peer, _: peer["us"] / own["us"],
    "speed over the better peer's": lambda own, *peers: min(p["us"] for p in peers) / own["us"],
    "peak memory": lambda own, peer, _: (own["peak_mib"] + 1) / (peer["peak_mib"] + 1),
    "first call": lambda own, peer, _: own["first_call_s"] / peer["first_call_s"],
    "its share in tracing": lambda own, *_: own["tracing_s"] / own["first_call_s"],
    "host time": lambda own, peer, _: own["host_us"] / peer["host_us"],
}
FORK = multiprocessing.get_context("fork")


def build(name):
    """The function or module, a maker of its arguments, and whether to run backward."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        if name in MODELS:
            from tests.benchmarks.torch_models import MODELS as MAKERS

            module, arguments = MAKERS[name.removesuffix("_train")](True)
            torch.cuda.empty_cache()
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


class Run:
    """What the processes share: the options, and a folder for caches and figures."""

    def __init__(self, options, folder):
        self.options, self._folder = options, Path(folder)

    def compilers(self, name):
        return ["fusec", "inductor"][: 1 if self.options.only_fusec or name in STALLS else 2]

    def compiled(self, name, backend, function):
        for tool in ("TORCHINDUCTOR", "TRITON", "FUSEC"):
            os.environ[f"{tool}_CACHE_DIR"] = str(self._folder / name / tool)
        own = {"backend": ours.compile_graph, "options": {"strict": True}}
        settings = own if backend == "fusec" else {"backend": backend}
        return torch.compile(function, fullgraph=True, dynamic=self.options.dynamic, **settings)

    @contextmanager
    def recording(self, name, backend):
        """Gives a dictionary for figures. A failure is printed, and keeps none of them."""
        figures = {}
        try:
            yield figures
        except Exception as error:
            figures = {"failure": " ".join(repr(error).split())[:300]}
            print(name, backend, figures["failure"], sep="\t", flush=True)
        with open(self._folder / f"{os.getpid()}.json", "a") as file:
            print(json.dumps([name, backend, figures]), file=file)

    def figures(self, names):
        found = {name: {} for name in names}
        for path in self._folder.glob("*.json"):
            for name, backend, figures in map(json.loads, path.read_text().splitlines()):
                found[name].setdefault(backend, {}).update(figures)
        return found


def time_first_call(run, name, backend):
    signal.alarm(run.options.limit)
    own_seconds = []

    def timed(role, *arguments, compile_aten=ours.compile_aten):
        start = time.perf_counter()
        compiled = compile_aten(role, *arguments)
        own_seconds.append((time.perf_counter() - start) * (role != "backward"))
        return compiled

    ours.compile_aten = timed
    if name not in MODELS:  # a pool would start too late to help, and take the others' cores
        inductor_config.compile_threads = 1
    with run.recording(name, backend) as figures:
        function, make_arguments, with_gradients = build(name)
        fast, arguments = run.compiled(name, backend, function), make_arguments()
        start = time.perf_counter()
        step(fast, arguments, with_gradients, [])
        torch.cuda.synchronize()
        figures["first_call_s"] = time.perf_counter() - start
        if own_seconds:  # backward is traced with forward, and compiled later
            frames = sum(compilation_time_metrics["_compile.compile_inner"])
            figures["tracing_s"] = frames - sum(own_seconds)


def checked_calls(run, name, room):
    """For each backend that gives eager's results, a maker of its call on fresh arguments."""
    function, make_arguments, with_gradients = build(name)

    def error_of(fast):
        seeds, outcomes = [], []
        for each in (fast, function):
            arguments = make_arguments()
            results = step(each, arguments, with_gradients, seeds)
            # A model is judged by its output: some of its gradients are all rounding noise.
            outcomes.append([results[0].detach()] if name in MODELS else [*results, *arguments])
            del results
        return distance(*outcomes)

    def call_of(each):
        return partial(step, each, make_arguments(), with_gradients, [])

    if name in (*MODELS, *STALLS) and not run.options.only_fusec:
        yield name, "eager", partial(call_of, function)
    for backend in run.compilers(name):
        with run.recording(name, backend) as figures:
            fast = run.compiled(name, backend, function)
            call_of(fast)()
            torch.cuda.empty_cache()
            with room:
                figures["error"] = error_of(fast)
                torch.cuda.empty_cache()
            if not figures["error"] < (0.1 if name in MODELS else 0.02):
                raise ValueError(f"a result is {figures['error']:.1e} from eager's")
            yield name, backend, partial(call_of, fast)


def on_the_host(call):
    """The least time until a call returns, and the most memory beyond its inputs'."""
    call()
    torch.cuda.reset_peak_memory_stats()
    before, times, end = torch.cuda.memory_allocated(), [], time.perf_counter() + 0.02
    while len(times) < 3 or time.perf_counter() < end:
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    peak = torch.cuda.max_memory_allocated() - before
    return {"host_us": 1e6 * min(times), "peak_mib": peak / 2**20}


def on_the_gpu(call):
    timed = gpu_time(call, [()], count=3)
    return {**timed, "launches": len(timed["kernels"])}


def time_later_calls(run, names, taken, room, meeting, turn):
    def meet():
        with suppress(BrokenBarrierError):
            meeting.wait(run.options.limit)

    def take_turn(measure):
        meet()
        with turn:
            for name, backend, make_call in calls:
                with run.recording(name, backend) as figures:
                    figures |= measure(make_call())
            torch.cuda.empty_cache()
        meet()

    inductor_config.compile_threads, calls = 1, []
    torch._dynamo.config.recompile_limit = 64  # all the models are called through one class
    torch.autograd.set_multithreading_enabled(False)  # waking a thread is most of the noise
    while True:
        with taken.get_lock():
            at, taken.value = taken.value, taken.value + 1
        if at >= len(names):
            break
        calls += checked_calls(run, names[at], room)
    take_turn(on_the_host)
    with profiled():  # its first use takes seconds, and slows every later launch
        torch.cuda._sleep(1)
    take_turn(on_the_gpu)


def in_processes(tasks, jobs):
    running, start = [], time.perf_counter()
    for task in tasks:
        while len(running := [each for each in running if each.is_alive()]) >= jobs:
            wait([each.sentinel for each in running])
        running.append(FORK.Process(target=task))
        running[-1].start()
    for each in running:
        each.join()
    print(f"{len(tasks)} processes took {time.perf_counter() - start:.0f} s", file=sys.stderr)


def print_ratios(found):
    """Eager's speed stands for Inductor's where that gave no result."""
    print("\ngroup\tratio\tcases\tgeomean\tleast\tmost")
    for group in [*dict.fromkeys(map(GROUPS.get, found)), "all"]:
        for title, ratio in RATIOS.items():
            values = {}
            for name in (each for each in found if group in (GROUPS[each], "all")):
                kinds = ("inductor", "eager") if title.startswith("speed") else ("inductor",)
                peers = [found[name][each] for each in kinds if each in found[name]]
                with suppress(KeyError, IndexError):
                    values[name] = ratio(found[name]["fusec"], peers[0], peers[-1])
            if values:
                ends = (each(values, key=values.get) for each in (min, max))
                cells = (
                    f"{geometric_mean(values.values()):.2f}",
                    *(f"{values[n]:.2f} {n}" for n in ends),
                )
                print(group, title, len(values), *cells, sep="\t")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--only-fusec", action="store_true")
    parser.add_argument("--no-first-calls", action="store_true")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--limit", type=int, default=100, help="seconds to wait for a process")
    parser.add_argument("--json", type=Path, help="a file for all figures, each kernel's too")
    options = parser.parse_args()
    order = dict.fromkeys([*MODELS, *STALLS, *GROUPS])  # the slowest to compile come first
    names = [n for n in order if not options.only or {n, GROUPS[n]} & {*options.only}]
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # a pool of threads would not survive the forks
    for name in {*names} & {*MODELS}:
        from tests.benchmarks.torch_models import MODELS as MAKERS

        MAKERS[name.removesuffix("_train")](False)  # so that no process has to import its classes
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        run, jobs = Run(options, folder), min(options.jobs, len(names))
        pairs = [
            (n, each) for each in ("inductor", "fusec") for n in names if each in run.compilers(n)
        ]
        # Eager's results are so large that the GPU has room for only a few checks at once.
        shared = FORK.Value("i", 0), FORK.Semaphore(3), FORK.Barrier(jobs), FORK.Lock()
        with suppress(KeyboardInterrupt):  # what was measured is still printed
            if not options.no_first_calls:
                in_processes([partial(time_first_call, run, *pair) for pair in pairs], options.jobs)
            in_processes([partial(time_later_calls, run, names, *shared)] * jobs, jobs)
        found = run.figures(names)
    print("case", "backend", *COLUMNS, sep="\t")
    for name in names:
        for backend, own in found[name].items():
            print(name, backend, *(f"{own[c]:.5g}" if c in own else "" for c in COLUMNS), sep="\t")
    print_ratios(found)
    if options.json:
        options.json.write_text(json.dumps(found))
    return not all("us" in each.get("fusec", {}) for each in found.values())


if __name__ == "__main__":
    sys.exit(main())
