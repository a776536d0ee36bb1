"""Seconds from a fusion's text to its first result, each in a new process with empty caches.

    python -m tests.benchmarks.compile_time [--jobs 4] [WORKLOAD ...]

Imports and the creation of the CUDA context are left out, for all contenders alike. So are the
parser's tables, which an installation builds once.
"""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from statistics import geometric_mean

import torch

from fusec.api import Kernel
from fusec.runtime.gpu import card_target
from tests.benchmarks.contenders import MODELS, PEERS, Case, fusec_job
from tests.benchmarks.workloads import WORKLOADS

IMPORTS = {"fusec": "cuda.bindings.nvrtc", "compile": "torch._inductor.compile_fx", "jax": "jax"}
CACHES = ("FUSEC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")


def first_call(contender, case):
    module, args = import_module(IMPORTS[contender]), case.inputs()
    target = card_target() if contender == "fusec" else None
    if contender == "jax":
        module.devices()
    torch.cuda.synchronize()
    gc.collect()  # or else the imports' garbage may be collected while the clock runs
    start = time.perf_counter()
    if contender == "fusec":
        Kernel(*fusec_job(case, [each.shape for each in args], target)[:2])(*args)
    else:
        PEERS[contender](case.workload)(*args)
    torch.cuda.synchronize()
    return time.perf_counter() - start


def in_new_process(contender, name):
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {each: f"{folder}/{each}" for each in CACHES}
        if contender == "fusec":
            warming = [sys.executable, "-m", "fusec", "print", MODELS / f"{name}.fir"]
            subprocess.run(warming, env=environment, stdout=subprocess.DEVNULL)
        command = [sys.executable, "-m", __spec__.name, "--only", contender, name]
        printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE).stdout.split()
        return float(printed[-1] if printed else "nan")  # one failure must not cost the run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS])
    parser.add_argument("--jobs", type=int, default=1, help="processes at once")
    parser.add_argument("--of", nargs="+", choices=IMPORTS, default=[*IMPORTS], help="contenders")
    parser.add_argument("--only", choices=IMPORTS, help="time this one, in this process")
    args = parser.parse_args()
    if args.only:
        print(first_call(args.only, Case(args.workloads[0], "typical")), flush=True)
        return
    with ThreadPoolExecutor(args.jobs) as pool:
        pending = {w: [pool.submit(in_new_process, c, w) for c in args.of] for w in args.workloads}
        rows = []
        print("workload", *args.of, sep="\t")
        for name, futures in pending.items():
            rows.append([each.result() for each in futures])
            print(name, *(f"{seconds:.3f}" for seconds in rows[-1]), sep="\t", flush=True)
    print("geomean", *(f"{geometric_mean(each):.3f}" for each in zip(*rows, strict=True)), sep="\t")


if __name__ == "__main__":
    main()
