"""A whole `fusec compile` against importing its libraries: python -m tests.benchmarks.start_up

Needs no GPU. The exit status is 1 if it takes more than three times as long.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

ROUNDS, MOST = 41, 3
SAMPLE = Path(__file__).parents[2] / "samples" / "models" / "layernorm_bwd.fir"


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main():
    fusec = [shutil.which("fusec", path=Path(sys.executable).parent), "compile", SAMPLE, "-o", "-"]
    commands = {
        "import lark, click": [sys.executable, "-c", "import lark, click"],
        "sizes bound": [*fusec, "--shape", "x=16384,4096"],
        "sizes unbound": fusec,
    }
    # The commands take turns, so that a change in the machine's load meets them all.
    rounds = [[seconds(each) for each in commands.values()] for _ in range(ROUNDS)]
    times = [median(each) for each in zip(*rounds, strict=True)]
    for name, each in zip(commands, times, strict=True):
        print(f"{name:20}{1e3 * each:6.0f} ms{each / times[0]:6.2f} times")
    sys.exit(max(times) > MOST * times[0])


if __name__ == "__main__":
    main()
