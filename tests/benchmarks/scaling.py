"""How compile time grows with the number of ops: python -m tests.benchmarks.scaling

Needs no GPU. The exit status is 1 if ten times the ops take more than fifteen times as long.
"""

import sys
import time

from fusec.cuda import print_cuda
from fusec.pipeline import Options, compile_source
from fusec.read import read_source

SMALL, LARGE, MOST = 200, 2000, 15

# Each is a statement that makes {new} from {old}, and the ops in it.
SHAPES = {
    "chain": ("{new} = sin({old});", 1),
    "diamonds": ("{new} = sin({old}) * cos({old});", 3),
    "norms": ("{new} = {old} * rsqrt(mean({old} * {old}, axis=1, keepdims=true) + 1e-5);", 7),
    "stencils": ("{new} = pad({old}[:, 1:] + {old}[:, :-1], [[0, 0], [0, 1]]);", 4),
    "transposes": ("{new} = reshape(permute({old}, [1, 0]), [M, N]) + {old};", 3),
}


def fusion_text(shape, ops):
    statement, each = SHAPES[shape]
    count = ops // each
    body = "\n".join(statement.format(old=f"t{n}", new=f"t{n + 1}") for n in range(count))
    return f"Inputs:\n  t0: float[M, N]\nOutputs:\n  t{count}\n%kernel_math {{\n{body}\n}}\n"


def seconds(text):
    start = time.process_time()
    print_cuda(compile_source(read_source(text, "scaling.fir"), Options()).program)
    return time.process_time() - start


def main():
    ratios = []
    for shape in sys.argv[1:] or SHAPES:
        small = min(seconds(fusion_text(shape, SMALL)) for _ in range(3))
        large = seconds(fusion_text(shape, LARGE))
        ratios.append(large / small)
        print(f"{shape:12}{small:7.2f} s{large:7.2f} s{ratios[-1]:7.1f} times", flush=True)
    sys.exit(max(ratios) > MOST)


if __name__ == "__main__":
    main()
