"""A plan for one kernel: a few independent choices, from which its cost and its steps follow."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from math import prod
from typing import NamedTuple

from fusec.auto.space import Dimensions, Member, Space, Stream
from fusec.cost.model import Estimate
from fusec.symbolic import Expr, as_expr, ceil_div, floor_div, maximum, minimum, product


@dataclass(eq=False)
class Band:
    """Dimensions that every member treats alike, and that are merged into one loop to be tiled."""

    dimensions: Dimensions  # outermost first
    members: tuple[Member, ...]  # those that have it
    carriers: tuple[Member, ...]  # those that reduce, scan or sort along it
    is_confined: bool  # to a block or a cluster, since the kernel needs what it carries
    is_crossed: bool  # its elements pass between threads, so it is confined to one block
    must_hold: bool  # elements wait for a result along it, so it can have no serial loop
    is_apart: bool  # each of its elements has blocks of its own
    in_fixed_order: tuple[Member, ...]  # the carriers whose order no other size may change
    lanes: int = 1  # neighbouring elements that one thread takes
    lender: Band | None = None  # for a side band: the band whose threads it uses

    def __post_init__(self) -> None:
        self.size = prod(each.size for each in self.dimensions)
        self.extent = product(each.extent for each in self.dimensions)

    @property
    def sort(self) -> Member | None:
        return next((each for each in self.carriers if each.node.is_sort), None)

    @property
    def is_scanned(self) -> bool:
        return any(each.node.is_ordered and not each.node.is_sort for each in self.carriers)

    @property
    def role(self) -> object:
        return self.members, self.carriers


class Ragged(Enum):
    """What is done about rows that are no multiple of a vector."""

    NOTHING = 0
    ALIGN = 1  # each row's loop starts at the last aligned address
    FOLD = 2  # [M, N] is seen as [M / 8, 8 * N], and each column has 8 partial results


class Staging(NamedTuple):
    """A stream that runs along other dimensions than the threads do, and so changes layout."""

    stream: Stream
    name: str  # the tensor that is kept in between
    runs: tuple[Dimensions, ...]  # the dimensions of each of its axes
    in_shared: bool  # or else in each thread's registers


@dataclass(eq=False)
class Layout:
    """The bands of a kernel, and how vectors run along them."""

    space: Space
    bands: tuple[Band, ...]  # those of the largest member, innermost first
    sides: tuple[Band, ...]  # those that only other members have
    ragged: Ragged = Ragged.NOTHING
    row: int = 0  # with ALIGN in a single band: how many of its dimensions make a row
    slack: int = 0  # elements by which ALIGN lengthens a row
    phases: int = 1  # rows that FOLD puts side by side
    stagings: tuple[Staging, ...] = ()
    turned: Stream | None = None  # the stream along which the second band runs
    first: Band | None = None  # blocks that differ only in this band run together

    @property
    def key(self) -> object:
        """Equal for layouts that are the same."""
        bands = [(band.dimensions, band.lanes, band is self.first) for band in self.bands]
        return *bands, self.ragged, self.row, *((e.name, e.in_shared) for e in self.stagings)

    def grid_step(self, band: Band) -> int:
        """What a fixed grid must be a multiple of: rows a vector apart are misaligned alike."""
        is_rows = self.ragged is Ragged.ALIGN and band in self.bands[1:2]
        return self.bands[0].lanes if is_rows else 1

    def vectors(self, band: Band) -> int:
        """How many times a band holds its lanes."""
        size = band.size
        if band is self.bands[0]:
            row = prod(each.size for each in band.dimensions[-self.row :])
            return size // row * -(-(row + self.slack) * self.phases // band.lanes)
        if self.phases > 1 and band is self.bands[1]:
            size = -(-size // self.phases)
        return -(-size // band.lanes)


class Knobs(NamedTuple):
    """What the search varies. With a layout, they give each band its factors."""

    threads: int  # of a block
    unroll: int  # vectors that a thread has in flight
    across: int  # the most threads along the innermost band, where others need some too
    cluster: int
    waves: int  # of a fixed grid that walks a reduced band; 0 keeps that band within a block
    hold: bool  # each carried band is one tile, which stays in registers
    keys: int = 32  # the most that a thread sorts


class Scope(Enum):
    """Among whom a band is shared."""

    BLOCK = 0
    CLUSTER = 1
    FIXED_GRID = 2  # a given number of blocks take its tiles in turn
    GRID = 3  # a block for each tile


class Factors(NamedTuple):
    """A band is at most blocks * serial * unroll * threads * lanes long."""

    scope: Scope
    blocks: int
    serial: int
    unroll: int
    threads: int
    is_held: bool  # it has no serial loop at any size

    @property
    def is_walked(self) -> bool:
        return self.scope is Scope.FIXED_GRID

    @property
    def is_spread(self) -> bool:
        """Whether blocks that cannot meet share it."""
        return self.scope in (Scope.FIXED_GRID, Scope.GRID)


class Plan(NamedTuple):
    layout: Layout
    knobs: Knobs
    factors: dict[Band, Factors]  # in the order in which serial loops nest
    registers: int
    prefetch: bool
    estimate: Estimate
    us: float  # with the kernels that merge its partial results

    def partial_bands(self, member: Member) -> list[Band]:
        """The bands along which blocks leave partial results of a member."""
        found = (band for band, each in self.factors.items() if each.is_spread)
        return [band for band in found if member in band.carriers and member.node.is_reduction]

    def blocks(self, band: Band) -> Expr:
        """How many blocks share a band. Hints may be far off, so a launch may count them again."""
        each, layout = self.factors[band], self.layout
        if each.scope is Scope.GRID:
            length = band.extent + layout.slack * (band is layout.bands[0])
            return ceil_div(length, each.unroll * each.threads * band.lanes)
        others = [b for b, f in self.factors.items() if f.scope is Scope.GRID]
        is_open = band.extent.constant is None and any(b.extent.constant is None for b in others)
        needed = ceil_div(band.extent, each.unroll * each.threads * band.lanes * layout.phases)
        step = layout.grid_step(band)
        if each.is_walked and not band.carriers and band.extent.constant is None and step == 1:
            return maximum(minimum(as_expr(each.blocks), needed), 1)
        if band.in_fixed_order or not (each.is_walked and band.carriers and is_open):
            return as_expr(each.blocks)
        room = each.blocks * prod(self.factors[other].blocks for other in others)
        taken = maximum(product(map(self.blocks, others)), 1)
        return maximum(floor_div(minimum(floor_div(as_expr(room), taken), needed), step), 1) * step
