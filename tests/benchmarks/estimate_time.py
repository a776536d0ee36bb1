"""The estimate's part of the time from text to .cu text: python -m tests.benchmarks.estimate_time

Needs no GPU. It takes the sets or cases that survey.py does; by default the yardstick and wide.
"""

import sys
import time
from statistics import median

from fusec.cost import program
from fusec.cuda import print_cuda
from fusec.pipeline import compile_source
from fusec.report.cost import Costed
from fusec.target import Target
from tests.benchmarks.cases import find_cases


def seconds(case):
    """Of a whole compile with its note, and of one estimate that finds nothing kept."""
    start = time.process_time()
    compiled = compile_source(*case.job(Target())).program
    print_cuda(compiled)
    Costed.of(compiled, {}).note()
    whole = time.process_time() - start
    program._counted.cache_clear()
    program._needed.cache_clear()
    start = time.process_time()
    Costed.of(compiled, {}).note()
    return whole, time.process_time() - start


def main():
    times = [seconds(case) for case in find_cases(sys.argv[1:] or ["yardstick", "wide"])]
    added = [own / (whole - own) for whole, own in times]
    print(f"an estimate takes {1e3 * median(own for _, own in times):.1f} ms at the median")
    print(f"it adds {median(added):.1%} at the median, and at most {max(added):.1%}")


if __name__ == "__main__":
    main()
