"""Run many cases of the fuzzer: python -m tests.fuzz.run --cases 1000 --jobs 4"""

import gc
import os
import signal
import sys
from collections import Counter
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click

from fusec.reference.npz import pack_arrays
from tests.fuzz.cases import Failure, run_case, shrink

DEVICES = "sim", "sim+nvrtc", "host", "cuda"
SECONDS_PER_CASE = 60


def within_time(work, argument, device):
    """The simulator is given CPU time, so that a busy machine fails no case."""

    def give_up(*_):
        raise AssertionError(f"no answer in {SECONDS_PER_CASE} s")

    timer, alarm = signal.ITIMER_REAL, signal.SIGALRM
    if device == "sim":
        timer, alarm = signal.ITIMER_PROF, signal.SIGPROF
    signal.signal(alarm, give_up)
    signal.setitimer(timer, SECONDS_PER_CASE, SECONDS_PER_CASE)
    try:
        return work(argument, device)
    finally:
        signal.setitimer(timer, 0)


def start_worker():
    """A case makes many small objects and few cycles, so collecting often is time lost."""
    gc.freeze()
    gc.set_threshold(100_000)


def outcome(device, seed):
    """A failure comes back as its kind and length: the seed makes it again."""
    found = within_time(run_case, seed, device)
    if isinstance(found, Failure):
        return seed, found.kind, len(found.case.text if found.case else found.report)
    return seed, found, None


def reproducer(device, folder, seed):
    found = within_time(run_case, seed, device)
    if not isinstance(found, Failure):
        return f"# seed {seed} failed only the first time\n"
    if "no answer" not in found.kind:
        found = within_time(shrink, found, device)
    text = "".join(f"# {line}\n" for line in f"seed {seed}: {found.report}".splitlines())
    text += found.case.describe() if found.case else ""
    if folder:
        (folder / f"{seed}.fir").write_text(text)
    if folder and found.case:
        arrays = {each.name: found.case.arrays[each.name] for each in found.case.inputs}
        (folder / f"{seed}.in.npz").write_bytes(pack_arrays(arrays))
    return text


@click.command(help="Check random fusions and schedules against NumPy.")
@click.option("--cases", default=200, show_default=True)
@click.option("--seed", default=0, show_default=True, help="Of the first case; the rest count up.")
@click.option("--device", type=click.Choice(DEVICES), default="sim", show_default=True)
@click.option("--jobs", default=1, show_default=True, help="Processes.")
@click.option(
    "--save", type=click.Path(file_okay=False, path_type=Path), help="A folder for finds."
)
def main(cases, seed, device, jobs, save):
    if save:
        save.mkdir(parents=True, exist_ok=True)
    counts, failures = Counter(), {}
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the others' cores
    with get_context("spawn").Pool(jobs, start_worker) as pool:
        for number, kind, length in pool.imap_unordered(
            partial(outcome, device), range(seed, seed + cases)
        ):
            counts[kind] += 1
            if length is not None:
                if kind not in failures:
                    print(f"seed {number}: {kind}", file=sys.stderr, flush=True)
                failures.setdefault(kind, []).append((length, number))
        shortest = [min(each)[1] for each in failures.values()]
        for text in pool.imap(partial(reproducer, device, save), shortest):
            print(text, flush=True)
    for kind, count in counts.most_common():
        seeds = [number for _, number in sorted(failures.get(kind, []))[:6]]
        print(f"{count:6} {kind}{f'  seeds {seeds}' if seeds else ''}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
