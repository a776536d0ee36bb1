"""samples/serving, sorts and top-k beside PyTorch, forward only, each checked against eager.

    python -m tests.benchmarks.serving [NAME_OR_GROUP]... [--no-compile]

The groups are serving, matmul, sort and topk. Processes compile at the same time, and then take
turns on the GPU. Times are those in which it is busy. It prints a line of TSV for each case, and
exits with 1 if one fails.
"""

import argparse
import logging
import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import geometric_mean
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from fusec.api import Kernel
from fusec.runtime.gpu import card_target
from tests.benchmarks.cases import SAMPLES, Case, file_cases
from tests.benchmarks.measures import copies
from tests.benchmarks.survey import _spread, error_of, needed_traffic, timed
from tests.benchmarks.torch_cases import CASES

NEVER_COMPILED = "top_k_top_p_filter", "linear_recurrence"  # Inductor takes over 100 s
LENGTHS = 8, 64, 512, 4096, 16384, 131072
FEW_ROWS, MANY_ELEMENTS = 4, 1 << 23
COLUMNS = "group case shape us launches share eager_us compile_us lead each_us"


class Contest(NamedTuple):
    case: Case
    draw: Callable  # the arguments of `peer`; ours are the first of them
    peer: Callable
    oracle: Callable | None = None  # where the peer may order equal elements otherwise


def samples():
    for path in sorted(SAMPLES.glob("serving/*.fir")):
        twin = CASES[path.stem]
        case = file_cases(path)[0]._replace(group=twin.group)
        yield Contest(case, partial(twin.inputs, True), twin.function)


def _ordering(dtype, rows, length, k):
    math = f"y, at = topk(x, {k});" if k else "y, at = topk(x, N, largest=false);"
    text = f"Inputs: x: {dtype}[M, N] Outputs: y, at %kernel_math {{ {math} }}"
    name = f"top{k}_{dtype}" if k else f"sort_{dtype}"
    return Contest(
        Case("topk" if k else "sort", name, text, {"M": rows, "N": length}),
        lambda: [torch.randn(rows, length, dtype=getattr(torch, dtype))],
        partial(torch.topk, k=k) if k else torch.sort,
        lambda x: [each[:, : k or None] for each in x.sort(stable=True, descending=bool(k))],
    )


def orderings():
    for length, dtype in product(LENGTHS, ("float", "bfloat16")):
        counts = sorted({min(8, length // 4), min(64, length // 4), min(8192, length // 4)})
        for rows, k in product((FEW_ROWS, MANY_ELEMENTS // length), (0, *counts)):
            yield _ordering(dtype, rows, length, k)
        if length == LENGTHS[-1]:  # from 128 rows on, PyTorch sorts in another way
            yield _ordering(dtype, 256, length, 0)


def _draw(contest):
    with torch.device("cuda"):
        return [each.detach() if torch.is_tensor(each) else each for each in contest.draw()]


def _check(contest, kernel, fusion, args):
    """Compares the results, and the arguments too, which either may write over."""
    theirs = copies(args)
    wanted = tree_leaves((contest.oracle or contest.peer)(*theirs))
    outputs = zip(fusion.outputs, kernel(*args), strict=True)
    got = [each for name, each in outputs if name not in fusion.inplace]
    got = [
        a if b.is_floating_point() else a.view(b.dtype) for a, b in zip(got, wanted, strict=True)
    ]
    got, wanted = ([*filter(torch.is_tensor, each)] for each in (got + args, wanted + theirs))
    if not (all(map(torch.equal, got, wanted)) if contest.oracle else error_of(got, wanted) < 1):
        raise ValueError("wrong result")


def _prepare(contest, compiles):
    """Compiles, and gives the function that checks and times."""
    case, draw = contest.case, partial(_draw, contest)
    source, options = case.job(card_target())
    kernel, peers = Kernel(source, options), {"eager_us": contest.peer}

    def ours(*args):
        named = dict(zip(source.fusion.inputs, args, strict=False))
        return kernel(*(named[name] for name in kernel.inputs))

    if compiles and not contest.oracle and case.name not in NEVER_COMPILED:
        peers["compile_us"] = torch.compile(contest.peer, dynamic=False, fullgraph=True)
    for each in (ours, *peers.values(), contest.oracle or ours):  # builds and loads their kernels
        each(*draw())
    traffic = needed_traffic(case, kernel._program, {})

    def measure(turn):
        check = partial(_check, contest, ours, source.fusion)
        us, each_us, _ = timed(ours, draw, False, turn, check)
        row = {name: timed(peer, draw, False, turn)[0] for name, peer in peers.items()}
        row |= {"us": us, "lead": min(row.values()) / us, "launches": len(each_us)}
        row["each_us"] = "+".join(map(str, each_us))
        print(*_cells(case, row), sep="\t", file=sys.stderr)  # progress
        return row | {"traffic": traffic}

    return measure


def _attempt(action, *arguments):
    try:
        return action(*arguments)
    except Exception as failure:
        print(f"FAILED {failure!r:.200}", file=sys.stderr)
        return {"each_us": f"FAILED {failure!r:.200}"}
    finally:
        torch.cuda.empty_cache()


def _work(compiles, compiled, share, turn):
    """The rows of one process's contests. Inductor tunes on the GPU, so all wait for it first."""
    with turn:  # until the card's limits are measured
        torch.manual_seed(0)
    ready = (_attempt(_prepare, each, compiles) for each in share)
    if compiles:
        ready = list(ready)
        compiled.wait()
    return [_attempt(each, turn) if callable(each) else each for each in ready]


def _cells(case, row):
    row = row | {"group": case.group, "case": case.name, "shape": case.shape}
    cells = (row.get(name, "") for name in COLUMNS.split())
    return [f"{each:.4g}" if isinstance(each, float) else each for each in cells]


def _report(contests, rows, limits):
    print(*COLUMNS.split(), sep="\t")
    for (case, *_), row in zip(contests, rows, strict=True):
        row["group"] = case.group
        if "us" in row:
            row["share"] = limits.share(row["traffic"], row["us"] / 1e6)
        print(*_cells(case, row), sep="\t")
    for group in dict.fromkeys(row["group"] for row in rows):
        if leads := [row["lead"] for row in rows if row["group"] == group and "lead" in row]:
            text = f"{geometric_mean(leads):.2f} times the better peer, least {min(leads):.2f}"
            print(f"{group}: geomean {text}; {len(leads)} cases")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--jobs", type=int, default=min(15, os.cpu_count()), help="processes")
    args = parser.parse_args()
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    contests = [*samples(), *orderings()]
    contests = [c for c in contests if not args.only or {c.case.name, c.case.group} & {*args.only}]
    if not contests:
        parser.error("no case or group has that name")
    jobs = min(args.jobs, len(contests))
    work = partial(_work, not args.no_compile, multiprocessing.get_context("fork").Barrier(jobs))
    results = _spread(work, [contests[k::jobs] for k in range(jobs)], jobs)
    card, limits = results["card"]
    rows = [results[number % jobs][number // jobs] for number in range(len(contests))]
    print(f"{card}: copy {limits.copy / 1e9:.0f}, read {limits.read / 1e9:.0f} GB/s")
    _report(contests, rows, limits)
    return any("us" not in row for row in rows)


if __name__ == "__main__":
    sys.exit(main())
