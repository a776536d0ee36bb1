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


# The part of the data sheet's memory rate that a large copy, and a large read, reach on an H100.
_COPY_SHARE, _READ_SHARE = 0.906, 0.956


class Target(NamedTuple):
    """A card's resources, by default an H100's, and the arithmetic that the user allows."""

    arch: int = 90
    multiprocessors: int = 132
    l2_bytes: int = 50 << 20
    shared_bytes: int = 227 << 10  # the most that one block can have
    registers: int = 65536  # for each multiprocessor
    exact_math: bool = False
    fast_math: bool = False  # approximate instructions, for outputs of every type
    card: str = "h100"
    memory_gb_per_s: float = 3352  # by the data sheet
    clock_ghz: float = 1.98
    double_lanes: int = 64  # operations on doubles, for each multiprocessor and cycle
    launch_us: float = 0.85  # of an empty kernel that overlaps the one before it
    cluster_limit: int = 16  # a device may run smaller clusters than its architecture does
    batch_invariant: bool = False  # no result's bits depend on the sizes that it does not reduce

    @property
    def name(self) -> str:
        return f"sm_{self.arch}"

    @property
    def max_cluster(self) -> int:
        most = 16 if self.arch in (90, 100, 103) else PORTABLE_CLUSTER if self.arch > 90 else 1
        return min(most, self.cluster_limit)

    @property
    def resident_threads(self) -> int:
        """The most on one SM."""
        return 2048 if self.arch in (80, 90, 100, 103) else 1536

    @property
    def resident_blocks(self) -> int:
        return 32 if self.arch in (80, 90, 100, 103) else 16 if self.arch < 89 else 24

    @property
    def copy_bytes_per_us(self) -> float:
        """Counting those read and those written."""
        return self.memory_gb_per_s * 1000 * _COPY_SHARE

    @property
    def read_bytes_per_us(self) -> float:
        return self.memory_gb_per_s * 1000 * _READ_SHARE

    def products_per_us(self, element_bytes: int) -> float:
        """Multiplications, by the data sheet: on tensor cores, but for floats."""
        dense = {80: 1024, 90: 2048, 100: 4096, 103: 4096}.get(self.arch, 256)
        double = self.double_lanes * (2 if self.arch in (80, 90) else 1)
        lanes = {2: dense, 4: 64 if self.arch == 80 else 128, 8: double}[element_bytes]
        return lanes * self.multiprocessors * self.clock_ghz * 1000

    def blocks_that_fit(self, threads: int, registers: int) -> int:
        """On one SM, each quarter of which has its own registers and holds whole warps."""
        warps = self.registers // 4 // WARP // (-(-registers // 8) * 8)
        return 4 * warps // -(-threads // WARP)

    def with_rules_of(self, other: "Target") -> "Target":
        """This card, with the arithmetic that `other` allows."""
        same = self.with_math(other.exact_math, other.fast_math)
        return same._replace(batch_invariant=other.batch_invariant)

    def with_math(self, exact_math: bool, fast_math: bool) -> "Target":
        if exact_math and fast_math:
            raise Refusal("exact math and fast math exclude each other: ask for one of them")
        return self._replace(exact_math=exact_math, fast_math=fast_math)


# From the data sheets. The first card of an architecture is its usual one.
_ROWS = (
    # card, architecture, SMs, L2 in MiB, shared memory in KiB, GB/s, GHz, lanes for doubles
    ("a100", 80, 108, 40, 163, 2039, 1.41, 32),
    ("a100-40gb", 80, 108, 40, 163, 1555, 1.41, 32),
    ("a40", 86, 84, 6, 99, 696, 1.74, 2),
    ("a10", 86, 72, 6, 99, 600, 1.7, 2),
    ("rtx3090", 86, 82, 6, 99, 936, 1.7, 2),
    ("l40s", 89, 142, 96, 99, 864, 2.52, 2),
    ("l4", 89, 58, 48, 99, 300, 2.04, 2),
    ("rtx4090", 89, 128, 72, 99, 1008, 2.52, 2),
    ("h100", 90, 132, 50, 227, 3352, 1.98, 64),
    ("h100-pcie", 90, 114, 50, 227, 2000, 1.76, 64),
    ("h200", 90, 132, 50, 227, 4800, 1.98, 64),
    ("b200", 100, 148, 126, 227, 7700, 1.97, 64),
    ("b300", 103, 148, 126, 227, 7700, 1.97, 2),
    ("rtx5090", 120, 170, 96, 99, 1792, 2.41, 2),
)
_WITHOUT_OVERLAP_US = 1.15  # a launch before sm_90; both figures are an H100's
CARDS = {
    card: Target(
        arch, sms, l2 << 20, shared << 10, 65536, False, False, card, rate, clock, lanes
    )._replace(launch_us=Target().launch_us if arch >= 90 else _WITHOUT_OVERLAP_US)
    for card, arch, sms, l2, shared, rate, clock, lanes in _ROWS
}


def usual_card(arch: int) -> Target:
    """A modest card stands in for an architecture that has no row."""
    rows = (row for row in CARDS.values() if row.arch == arch)
    return next(rows, CARDS["a40"]._replace(arch=arch, card=f"sm_{arch}"))


def device_target(
    name: str, arch: int, multiprocessors: int, l2_bytes: int, shared_bytes: int, registers: int
) -> Target:
    """What a device reports of itself, with the rates of the row whose name fits it best."""
    reported = re.sub("[^a-z0-9]", "", name.lower())
    rows = [
        row
        for row in CARDS.values()
        if row.arch == arch and all(word in reported for word in row.card.split("-"))
    ]
    return max(rows, key=lambda row: len(row.card), default=usual_card(arch))._replace(
        multiprocessors=multiprocessors,
        l2_bytes=l2_bytes,
        shared_bytes=shared_bytes,
        registers=registers,
    )


def parse_target(
    arch: str | None, exact_math: bool = False, fast_math: bool = False, card: str | None = None
) -> Target:
    """The target of `--arch` and `--card`, either of which may be missing.

    Of several architectures it is the newest's.
    """
    row = Target() if arch is None else usual_card(max(map(_arch_number, arch.split(","))))
    if card is not None:
        where = Location(f"--card {card}")
        named = CARDS.get(card.lower())
        if named is None:
            raise Refusal(f"the known cards are {', '.join(CARDS)}", where)
        if arch is not None and named.arch != row.arch:
            raise Refusal(f"this card is {named.name}, but --arch is {arch}", where)
        row = named
    return row.with_math(exact_math, fast_math)


def _arch_number(name: str) -> int:
    match = re.fullmatch(r"sm_([0-9]{2,3})[af]?", name.strip())
    if not match or int(match[1]) < 80:
        problem = "the architecture must be sm_80 or later, such as sm_80, sm_89 or sm_90"
        raise Refusal(problem, Location(f"--arch {name}"))
    return int(match[1])


def power_of_two_above(value: int) -> int:
    """The least power of two that is not below `value`, as tiles and groups of threads must be."""
    return 1 << max(0, value - 1).bit_length()
