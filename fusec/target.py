"""What the compiler knows of the GPU that it compiles for."""

import re
from typing import NamedTuple

from fusec.errors import Location, Refusal

WARP = 32
VECTOR_BYTES = 16
MAX_REGISTER_BYTES = 16 << 10  # of one thread's buffer; a larger one is kept in workspace
MAX_THREADS = 1024
PORTABLE_CLUSTER = 8  # the launcher must ask for more blocks in a cluster
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)


class Target(NamedTuple):
    arch: int = 90
    multiprocessors: int = 132
    l2_bytes: int = 50 << 20
    shared_bytes: int = 227 << 10  # the most that one block can have
    registers: int = 65536  # for each multiprocessor
    exact_math: bool = False

    @property
    def name(self) -> str:
        return f"sm_{self.arch}"

    @property
    def max_cluster(self) -> int:
        return 16 if self.arch in (90, 100, 103) else PORTABLE_CLUSTER if self.arch > 90 else 1

    def blocks_that_fit(self, threads: int, registers: int) -> int:
        """On one SM, each quarter of which has its own registers and holds whole warps."""
        warps = self.registers // 4 // WARP // (-(-registers // 8) * 8)
        return 4 * warps // -(-threads // WARP)


def parse_target(name: str, exact_math: bool = False) -> Target:
    """The resources of the data-centre card of an architecture, or modest ones if it has none."""
    match = re.fullmatch(r"sm_([0-9]{2,3})[af]?", name)
    if not match or int(match[1]) < 80:
        problem = "the architecture must be sm_80 or later, such as sm_80, sm_89 or sm_90"
        raise Refusal(problem, Location(f"--arch {name}"))
    arch = int(match[1])
    known = {80: (108, 40 << 20, 163 << 10), 90: (132, 50 << 20, 227 << 10)}
    known[100] = known[103] = (148, 126 << 20, 227 << 10)
    return Target(arch, *known.get(arch, (84, 6 << 20, 99 << 10)), exact_math=exact_math)
