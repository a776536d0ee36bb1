"""Host microseconds per call, on arrays so small that the GPU is never the limit.

python -m tests.benchmarks.host_time
"""

import time
from statistics import median

import torch

import fusec
from tests.benchmarks.contenders import MODELS, PEERS
from tests.benchmarks.workloads import WORKLOADS

CALLS, ROUNDS = 200, 25  # few enough calls that the driver's queue does not fill


def per_call(function, args):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        function(*args)
    return 1e6 * (time.perf_counter() - start) / CALLS


def main():
    print("workload\tfusec_us\tcompile_us\tratio")
    for name in ("bias_gelu", "softmax", "add_rmsnorm", "layernorm", "layernorm_bwd"):
        workload = WORKLOADS[name]
        with torch.device("cuda"):
            args = workload.inputs(8, 1024)
        kernel = fusec.compile(MODELS / f"{name}.fir", bind={"N": 1024}, hints={"M": 8})
        functions = kernel, PEERS["compile"](workload)
        rounds = [[per_call(each, args) for each in functions] for _ in range(1 + ROUNDS)]
        own, peer = map(median, zip(*rounds[1:], strict=True))
        print(f"{name}\t{own:.1f}\t{peer:.1f}\t{own / peer:.2f}", flush=True)


if __name__ == "__main__":
    main()
