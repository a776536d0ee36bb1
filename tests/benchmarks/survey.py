"""Share of the memory limit on many fusions, each checked against float64.

    python -m tests.benchmarks.survey                     # all the sets, to survey.tsv
    python -m tests.benchmarks.survey wide --peer         # beside torch.compile
    python -m tests.benchmarks.survey yardstick --sizes bound unbound
    python -m tests.benchmarks.survey softmax mine.fir folder

Processes compile side by side, and take turns on the GPU. Each time is the lesser of two turns'
medians, since a process that loads a module can disturb another's turn. A case of under 8 MB is
timed in a CUDA graph, gaps included. The exit status is 1 if a case fails.
"""

import argparse
import csv
import multiprocessing
import os
import sys
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

import torch

from fusec.api import Kernel
from fusec.cost import LARGE_BYTES
from fusec.cuda import nvrtc, print_variant
from fusec.reference.layout import shape_of
from fusec.report.cost import Costed
from fusec.runtime.cache import cached_cubin
from fusec.runtime.gpu import card_name, card_target
from fusec.runtime.timing import Traffic, measure_limits, traffic_of
from tests.benchmarks.cases import SETS, find_cases
from tests.benchmarks.contenders import inductor
from tests.benchmarks.measures import busy_time, call_marked, copies, profiled, replay_us
from tests.benchmarks.twin import DTYPES, in_order, memory_order, twin

CALLS = 9
COLUMNS = "set fusion shape sizes options bytes floor_us us share peer_us error each_us"
COLUMNS += " estimate_us noted registers local_bytes failure"


def draw_inputs(case, fusion, device="cuda"):
    """Unless the case says otherwise, wide integers are indices into a table of V rows."""
    given, drawn = case.comments("data"), []
    for tensor in map(fusion.tensors.get, fusion.inputs):
        shape, dtype = shape_of(tensor.shape, case.sizes), DTYPES[tensor.dtype.short]
        with torch.device(device):
            if tensor.name in given:
                x = eval(given[tensor.name], {"torch": torch, "shape": shape, **case.sizes})
            elif tensor.is_scalar:
                x = case.sizes.get(tensor.name, 0.5 if dtype.is_floating_point else 1)
            elif dtype.is_floating_point:
                x = torch.randn(shape)
            elif dtype is torch.bool:
                x = torch.rand(shape) < 0.5
            else:
                below = case.sizes.get("V", 100) if dtype.itemsize > 2 else 100
                x = torch.randint(below, shape, dtype=dtype)
        is_tensor = not tensor.is_scalar
        drawn.append(in_order(x.to(dtype).reshape(shape), memory_order(tensor)) if is_tensor else x)
    return drawn


def needed_traffic(case, program, sizes):
    touched, fusion = case.comments("touched"), program.fusion
    if not touched:
        return traffic_of(program, sizes)

    def total(names):
        return sum(
            eval(touched.get(name, "1"), dict(case.sizes))
            * torch.Size(shape_of(fusion[name].shape, case.sizes)).numel()
            * fusion[name].dtype.size
            for name in filter(fusion.is_tensor, names)
        )

    return Traffic(int(total(fusion.inputs)), int(total(fusion.outputs)))


def error_of(outs, expected):
    """The worst relative norm, over what the stored type's rounding explains: under 1 holds."""
    worst = 0.0
    for out, ref in zip(outs, expected, strict=True):
        allowed = max(1e-4, 3 * torch.finfo(out.dtype).eps) if out.is_floating_point() else 0.03
        out, ref = (each.double().nan_to_num(0, 1e9, -1e9) for each in (out, ref))
        difference = (out - ref.reshape(out.shape)).norm() / (ref.norm() + 1e-30)
        worst = max(worst, float(difference) / allowed)
    return worst


def checked(kernel, case, fusion, args):
    """None if the twin lacks one of the fusion's functions."""
    try:
        oracle = twin(case.text, fusion, case.sizes, torch.float64, "cuda", store=False)
        expected = oracle(*copies(args))
    except (NameError, SyntaxError):
        return None
    return error_of(kernel(*copies(args)), expected)


def peer_of(case, fusion):
    return inductor(twin(case.text, fusion, case.sizes, torch.float32, "cuda", store=True))


def timed(function, draw, is_small, turn, first=lambda args: None):
    """The time, the kernels' times and the result of `first`. The GPU is ours during `turn`."""
    with profiled() as profile, turn:
        argsets = [draw(), draw()]
        result = first(argsets[0])
        call_marked(function, argsets, CALLS)
        del argsets
        torch.cuda.empty_cache()
    record = busy_time(profile, CALLS)
    if is_small:
        with turn:
            record["us"] = replay_us(function, draw())
    return record["us"], [us for _, us in record["kernels"]], result


def measure(case, turn, check, peer, invariant):
    source, options = case.job(card_target()._replace(batch_invariant=invariant))
    kernel = Kernel(source, options)
    fusion, program = source.fusion, kernel._program
    variant = program.choose(options.hints, {})
    text = print_variant(program, [each is variant for each in program.variants].index(True))[0]
    cached_cubin(text, options.target.arch)
    built = nvrtc.build(text, options.target.arch).kernels
    resources = [built[name] for name in sorted(built, key=text.index)]
    traffic = needed_traffic(case, program, options.hints)
    draw, is_small = partial(draw_inputs, case, fusion), traffic.total < LARGE_BYTES

    def ours(*args):
        named = dict(zip(fusion.inputs, args, strict=True))
        return kernel(*(named[name] for name in kernel.inputs))

    first = partial(checked, ours, case, fusion) if check else lambda args: None
    us, each_us, error = timed(ours, draw, is_small, turn, first)
    us, each_us = min((us, each_us), timed(ours, draw, is_small, turn)[:2])
    costed = Costed.of(program, options.hints)
    row = {
        "estimate_us": costed.cost.us,
        "noted": int(costed.note() is not None),
        "traffic": traffic,
        "us": us,
        "error": error,
        "each_us": "+".join(map(str, each_us)),
        "registers": "+".join(str(each.registers) for each in resources),
        "local_bytes": sum(max(each.spill_bytes, each.stack_bytes) for each in resources),
        "failure": "wrong result" if (error or 0) > 1 else None,
    }
    if peer:
        try:
            theirs = peer_of(case, fusion)
            row["peer_us"] = min(timed(theirs, draw, is_small, turn)[0] for _ in range(2))
        except Exception as failure:  # the peer's failure is not ours
            print(f"torch.compile fails on {case.name}: {failure!r:.200}", file=sys.stderr)
    return row


def _warm_peer(case, turn):
    fusion = case.job(card_target())[0].fusion
    peer_of(case, fusion)(*draw_inputs(case, fusion))
    torch.cuda.empty_cache()
    return {}


def _work(task, cases, queue, results, turn, ready):
    nvrtc.build = lru_cache(1)(nvrtc.build)  # one build serves the cache and the report
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    with profiled():  # loads CUDA and CUPTI before anyone is timing
        error_of([torch.randn(8, device="cuda").bfloat16()], [torch.randn(8, device="cuda")])
    if ready.wait() == 0:
        with turn:
            results["card"] = card_name(), measure_limits()
    for number in iter(queue.get, None):
        try:
            results[number] = task(cases[number], turn)
        except Exception as failure:
            results[number] = {"failure": f"{failure!r:.300}"}
            torch.cuda.synchronize()  # after a device fault this raises, and others go on


def _spread(task, cases, jobs):
    """The results by number. This process must not have started CUDA, since it forks."""
    fork, jobs = multiprocessing.get_context("fork"), min(jobs, len(cases))
    with fork.Manager() as manager:
        queue, results = manager.Queue(), manager.dict()
        for number in [*range(len(cases)), *[None] * jobs]:
            queue.put(number)
        arguments = task, cases, queue, results, fork.Lock(), fork.Barrier(jobs, timeout=120)
        workers = [fork.Process(target=_work, args=arguments) for _ in range(jobs)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        return dict(results)


def survey(cases, jobs=12, check=True, peer=False, invariant=False):
    """A row of `COLUMNS` for each case."""
    if peer:
        _spread(_warm_peer, [case for case in cases if not case.unbound], jobs)
    results = _spread(partial(measure, check=check, peer=peer, invariant=invariant), cases, jobs)
    card, limits = results["card"]
    print(f"{card}: copy {limits.copy / 1e9:.0f}, read {limits.read / 1e9:.0f} GB/s")
    rows = []
    for number, case in enumerate(cases):
        row = results.get(number, {"failure": "its process died"})
        if traffic := row.pop("traffic", None):
            floor = 1e6 * limits.floor(traffic)
            row |= {"bytes": traffic.total, "floor_us": floor, "share": floor / row["us"]}
        head = {"set": case.group, "fusion": case.name, "shape": case.shape}
        head["sizes"] = "unbound" if case.unbound else "bound"
        rows.append(head | {"options": dict(case.options) or None} | row)
    return rows


def write_table(rows, path):
    with path.open("w") as file:
        writer = csv.DictWriter(file, COLUMNS.split(), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow({k: f"{v:.4g}" if isinstance(v, float) else v for k, v in row.items()})


def summarise(rows):
    def kind(row):
        return row["set"], row["sizes"], "small" if row["bytes"] < LARGE_BYTES else "large"

    for title, some in groupby(sorted((r for r in rows if "us" in r), key=kind), kind):
        some = list(some)
        if title[2] == "small":
            launches = sum(row["each_us"].count("+") + 1 for row in some)
            text = f"{geometric_mean(row['us'] for row in some):.2f} us, {launches} launches"
        else:
            shares = [row["share"] for row in some]
            text = f"{geometric_mean(shares):.1%}, least {min(shares):.1%}"
        if leads := [row["peer_us"] / row["us"] for row in some if "peer_us" in row]:
            text += f"; {geometric_mean(leads):.2f} times torch.compile, least {min(leads):.2f}"
        unchecked = sum(row["error"] is None for row in some)
        print(f"{', '.join(title)}: geomean {text}; {len(some)} cases, {unchecked} unchecked")
    for row in filter(lambda row: row["failure"], rows):
        print("FAILED", row["fusion"], row["shape"], row["sizes"], row["failure"])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=SETS, help="sets, names, files or folders")
    parser.add_argument("--sizes", nargs="+", choices=["bound", "unbound"], default=["bound"])
    parser.add_argument("--peer", action="store_true", help="time torch.compile too")
    parser.add_argument("--batch-invariant", action="store_true")
    parser.add_argument("--no-check", action="store_true", help="only time")
    parser.add_argument("--jobs", type=int, default=min(15, os.cpu_count()), help="processes")
    parser.add_argument("--to", type=Path, default=Path(os.environ.get("OUT", "."), "survey.tsv"))
    args = parser.parse_args()
    found = find_cases(args.cases)
    cases = [case._replace(unbound=sizes == "unbound") for sizes in args.sizes for case in found]
    rows = survey(cases, args.jobs, not args.no_check, args.peer, args.batch_invariant)
    write_table(rows, args.to)
    summarise(rows)
    sys.exit(any(row["failure"] for row in rows))


if __name__ == "__main__":
    main()
