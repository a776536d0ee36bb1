"""How close fusec and its peers come to the GPU's memory limit, each checked against float64.

    python -m tests.benchmarks.speed                          # fusec alone, static and dynamic
    python -m tests.benchmarks.speed --peers all              # also draws speed.svg
    python -m tests.benchmarks.speed --shipping --peers compile

A case is NAME:typical or NAME:awkward; NAME alone is both, and so is :awkward every awkward one.
The exit status is 1 if fusec fails on any.
"""

import argparse
import fcntl
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import torch

from fusec.runtime.gpu import card_name, card_target
from fusec.runtime.timing import Traffic, measure_limits
from tests.benchmarks.chart import draw
from tests.benchmarks.contenders import PEERS, Case, fusec_kernel, prebuild
from tests.benchmarks.measures import LostRecords, check, copies, gpu_time, reference
from tests.benchmarks.shipping import SHIPPING
from tests.benchmarks.workloads import WORKLOADS

INPUT_SETS, CALLS = 3, 45


def matches(case, pattern):
    name, _, kind = pattern.partition(":")
    return name in ("", case.name) and kind in ("", case.kind)


def measure(function, case, argsets, expected, is_fusec, count):
    workload = case.workload
    first = function(*argsets[1])  # compiles and tunes on other data than is checked
    args = copies(argsets[0])
    if is_fusec:  # poison the outputs, so that an element that is not written shows
        out = [None if any(y is x for x in argsets[1]) else y for y in first]
        for each in out:
            if each is not None:
                each.view(-1).view(torch.uint8).fill_(255)
        outs = function(*args, out=out)
    else:
        outs = function(*args)
    if workload.is_random:
        expected = reference(workload, argsets[0], keep=outs[-1])
    record = {"error": check(outs, expected, each_element=is_fusec)}
    del first, outs, args
    # In-place contenders change their inputs, so the set that is checked stays out of the timing.
    try:
        return record | gpu_time(function, argsets[1:], count)
    except LostRecords:
        return record | gpu_time(function, argsets[1:], count)


def measure_apart(name, case, count):
    """For a process of its own: XLA has aborted where CuPy was loaded before it."""
    argsets = [case.inputs() for _ in range(1 + INPUT_SETS)]
    expected = reference(case.workload, argsets[0])
    torch.cuda.empty_cache()  # leave room for its allocator
    record = measure(PEERS[name](case.workload), case, argsets, expected, False, count)
    del argsets, expected
    torch.cuda.empty_cache()
    return record


def run_case(case, builds, peers, target, limits, count, apart):
    """`builds` has, for each of fusec's contenders, whether it is dynamic, and its `prebuild`."""
    argsets = [case.inputs() for _ in range(1 + INPUT_SETS)]
    expected = reference(case.workload, argsets[0])
    traffic = Traffic(*case.workload.min_bytes(case.shape))
    row = {"case": str(case), "shape": case.shape, "bytes": traffic.total, "results": {}}
    row["floor"] = 1e6 * limits.floor(traffic)
    for name in [*builds, *peers]:
        record = row["results"][name] = {}
        try:
            if name == "jax":
                torch.cuda.empty_cache()
                record |= apart.submit(measure_apart, name, case, count).result()
                continue
            if name in builds:
                dynamic, pending = builds[name]
                record |= pending.get()
                function = fusec_kernel(case, target, dynamic)
            else:
                function = PEERS[name](case.workload)
            record |= measure(function, case, argsets, expected, name in builds, count)
        except Exception as error:  # one contender's failure must not cost the run
            record["failed"] = repr(error)[:300]
    return row


def cell(row, name):
    record = row["results"][name]
    if "failed" in record:
        return f"{name} FAILED {record['failed']}"
    text = f"{name} {record['us']:.1f} {row['floor'] / record['us']:.1%}"
    if "registers" in record:
        text += f" r{record['registers']}"
        text += f" SPILLS {record['local_bytes']}" if record["local_bytes"] else ""
        times = [f"{us:.0f}" for _, us in record["kernels"]]
        text += f" ({'+'.join(times)})" if len(times) > 1 else ""
    return text


def report(row, peers):
    times = {name: record.get("us", float("inf")) for name, record in row["results"].items()}
    shown = [name for name in times if name not in peers] + sorted(peers, key=times.get)[:1]
    print(f"{row['case']:24}", " | ".join(cell(row, name) for name in shown), flush=True)


def summarise(rows, peers):
    def shares(names):
        times = [min(r["results"][n].get("us", float("inf")) for n in names) for r in rows]
        return [row["floor"] / us for row, us in zip(rows, times, strict=True) if us < float("inf")]

    groups = {name: [name] for name in rows[0]["results"]} | ({"best peer": peers} if peers else {})
    for title, names in groups.items():
        if found := shares(names):
            mean = geometric_mean(found)
            print(f"{title}: geomean {mean:.1%}, least {min(found):.1%}, {len(found)} cases")


def table(rows):
    names = list(rows[0]["results"])
    lines = [["case", "shape", "bytes", "floor_us", "local_bytes", *(f"{n}_us" for n in names)]]
    for row in rows:
        records = [row["results"][name] for name in names]
        local = max(record.get("local_bytes", 0) for record in records)
        head = [row["case"], "x".join(map(str, row["shape"])), row["bytes"], f"{row['floor']:.1f}"]
        lines.append([*head, local, *(f"{each.get('us', float('inf')):.1f}" for each in records)])
    return "".join("\t".join(map(str, line)) + "\n" for line in lines)


def _take_turns(lock):
    """Let one worker's autotuner time kernels at once: contention would skew its choice."""
    from torch._inductor.runtime.benchmarking import benchmarker

    inner = benchmarker.benchmark_gpu

    def locked(*args, **named):
        with open(lock) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            return inner(*args, **named)

    benchmarker.benchmark_gpu = locked


def _first_call(name, case):
    PEERS[name](case.workload)(*case.inputs())
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def warm_inductor(cases, peers):
    """Fill torch.compile's caches in parallel. What fails here fails again, and is reported."""
    jobs = [(name, case) for name in peers[::-1] if name.startswith("compile") for case in cases]
    if len(jobs) < 8:
        return
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    spawn = multiprocessing.get_context("spawn")
    with tempfile.NamedTemporaryFile() as lock, spawn.Pool(None, _take_turns, (lock.name,)) as pool:
        for pending in [pool.apply_async(_first_call, job) for job in jobs]:
            pending.wait()


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help="by default the 34 of the yardstick")
    parser.add_argument("--shipping", action="store_true", help="by default the shipping samples")
    parser.add_argument("--peers", nargs="+", choices=[*PEERS, "all"], default=[])
    parser.add_argument("--static", action="store_true", help="leave out the dynamic batch size")
    parser.add_argument("--to", type=Path, default=os.environ.get("OUT", "."), help="a folder")
    args = parser.parse_args()
    args.peers = [*PEERS] if "all" in args.peers else args.peers
    patterns = args.cases or [*(SHIPPING if args.shipping else WORKLOADS)]
    args.cases = []
    for pattern in patterns:
        names = (
            WORKLOADS | SHIPPING if pattern[0] != ":" else SHIPPING if args.shipping else WORKLOADS
        )
        known = [Case(name, kind) for name in names for kind in ("typical", "awkward")]
        if not (found := [case for case in known if matches(case, pattern)]):
            parser.error(f"{pattern} names no case of: {', '.join(names)}")
        args.cases += [case for case in found if case not in args.cases]
    return args


def main():
    args = parse_arguments()
    args.to.mkdir(parents=True, exist_ok=True)
    stem = args.to / ("shipping" if args.shipping else "speed")
    warm_inductor(args.cases, args.peers)
    rows = []
    with (
        multiprocessing.get_context("fork").Pool() as pool,  # forked before CUDA starts
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart,
    ):
        target, builds = card_target(), {}
        for case in args.cases:
            given = case, case.input_shapes(), target
            kinds = {"fusec": False} | ({} if args.static else {"dynamic": True})
            builds[case] = {
                name: (dynamic, pool.apply_async(prebuild, (*given, dynamic)))
                for name, dynamic in kinds.items()
            }
        limits = measure_limits()
        print(f"{card_name()}: copy {limits.copy / 1e9:.0f}, read {limits.read / 1e9:.0f} GB/s")
        for case in args.cases:
            rows.append(run_case(case, builds[case], args.peers, target, limits, CALLS, apart))
            report(rows[-1], args.peers)
            stem.with_suffix(".tsv").write_text(table(rows))
    summarise(rows, args.peers)
    if args.peers:
        draw(stem.with_suffix(".tsv"), card_name())
    own = [record for row in rows for name, record in row["results"].items() if name not in PEERS]
    sys.exit(any("failed" in record for record in own))


if __name__ == "__main__":
    main()
