"""What a kernel would do under a plan, counted without lowering it."""

from __future__ import annotations

from math import prod

from fusec.auto.context import ceil_ratio
from fusec.auto.plans.accesses import reaches_of
from fusec.auto.plans.plan import Band, Layout, Ragged, Scope
from fusec.auto.plans.tiles import halo_of, spread
from fusec.auto.plans.traffic import Tiling, Traffic
from fusec.auto.space import Dimension, Member, Space
from fusec.cost.instructions import Instructions, total_of
from fusec.cost.model import Counts, resident_blocks
from fusec.cost.planning import Shape
from fusec.cost.reducers import scan_cost
from fusec.ir.ops import Scan
from fusec.lower.sort_tiling import key_bytes
from fusec.target import WARP

_SETTING_UP = 25  # instructions of each thread
_MERGING = 24  # instructions to move states of several parts to a common centre
_CROSSED_LANE = 5  # registers for the address of a lane that reads another thread's element
_WORKING_REGISTERS = 24  # what a thread needs beside the data that it holds
_SLACK = 1.2  # registers that the compiler takes for each that holds a tile
LARGE_TILE = 64  # registers from which the compiler is told how many it may take
_MARGIN = 8
UNPACKED_TILE = 32  # elements up to which the compiler keeps a value for a later pass


class Work:
    """The arithmetic of a space, summed by the dimensions that it follows."""

    def __init__(self, space: Space) -> None:
        self.levels: dict[object, int] = {}  # the reductions that each member waits for, in a row
        for member in space.members:
            waits = (self.levels[each] + each.node.is_reduction for each in member.sources)
            self.levels[member] = max(waits, default=0)
        passes: dict[object, tuple[Instructions, set[int]]] = {}
        for key, member, cost, dimensions in space.work():
            passes.setdefault((key, dimensions), (cost, set()))[1].add(self.levels[member])
        parts: dict[frozenset[Dimension], list[tuple[Instructions, float]]] = {}
        for (_, dimensions), (cost, levels) in passes.items():  # type: ignore[misc]
            parts.setdefault(dimensions, []).append((cost, len(levels)))
        self.in_each_pass = {key: total_of(each) for key, each in parts.items()}
        self.once = {key: total_of((cost, 1) for cost, _ in each) for key, each in parts.items()}
        last = {member: level + 1 for member, level in self.levels.items()}
        for member in space.members:
            last |= {each: max(last[each], self.levels[member]) for each in member.sources}
        alive = (
            tuple(
                m
                for m in space.members
                if self.levels[m] <= level <= last[m] and (m.is_read or m.carried)
            )
            for level in sorted(set(self.levels.values()))
        )
        self.alive = sorted(
            set(alive),
            key=lambda members: (-len(members), self.levels[members[0]] if members else 0),
        )[:4]  # results that are held together
        self.operations = max(len(member.node.work) for member in space.members)


class Counter:
    """Counts one layout under any factors."""

    def __init__(self, layout: Layout, work: Work) -> None:
        self.layout, self.work, self.target = layout, work, layout.space.context.target
        self.every = every = (*layout.bands, *layout.sides)
        self.reaches = reaches_of(layout, work.levels)
        self.shared = {each.stream for each in layout.stagings if each.in_shared}
        self.turned = {each.stream for each in layout.stagings if not each.in_shared}
        self.windows = [
            each
            for each in self.reaches
            if each.is_streamed and each.stream.element_bytes < 4 and halo_of(each.stream).along
        ]
        lanes: dict[Dimension, float] = {}
        for band in every:
            spread(band.dimensions, band.lanes, lanes)
        self.terms = [
            (
                [band for band in every if not dimensions.isdisjoint(band.dimensions)],
                prod(lanes.get(each, 1) for each in dimensions),
                cost,
                work.in_each_pass[dimensions],
            )
            for dimensions, cost in work.once.items()
        ]
        self.bands_of = {m: [b for b in every if m in b.members] for m in layout.space.members}
        self.carriers = [member for member in layout.space.members if member.carried]
        self.traffic = Traffic(layout, self.reaches)

    def _keeps_states(self, member: Member) -> bool:
        """A scan across a thread's vectors keeps each element's state until its exchange."""
        is_across = member.node.is_ordered and member not in self.layout.bands[0].carriers
        return member.node.is_reduction or (is_across and not member.node.is_sort)

    def _result_registers(self, member: Member, tiling: Tiling) -> int:
        """For the elements of its result that a thread has at a time."""
        node, parts = member.node, len(member.node.stores)
        bands = (
            b for b in self.bands_of[member] if not (node.is_reduction and member in b.carriers)
        )
        elements = prod(band.lanes * tiling[band].unroll for band in bands)
        if node.is_reduction:  # a state of several parts has a second one for its tile
            return elements * (parts if parts == 1 else 2 * parts)
        if node.is_sort:
            return elements * key_bytes(node.anchor.tensor.dtype.size) // 4
        is_kept = self._keeps_states(member) or (member.is_read and not member.crossed)
        return elements * parts * is_kept

    def held_registers(self, tiling: Tiling) -> float:
        """For the loads that are in flight, or that wait for a later pass."""
        return sum(
            reach.alike * reach.registers * prod(tiling[band].unroll for band in reach.bands)
            for reach in self.reaches
            if reach.is_streamed and not (reach.stream.is_store or reach.stream in self.shared)
        )

    def _tile_bytes(self, tiling: Tiling) -> float:
        """The most that a thread moves of one stream at a time."""
        tiles = ((r, prod(b.lanes * tiling[b].unroll for b in r.bands)) for r in self.reaches)
        return max((n * r.stream.element_bytes for r, n in tiles if r.is_streamed), default=0)

    def registers(self, tiling: Tiling, prefetch: bool) -> int:
        count = self.held_registers(tiling) * (1 + prefetch)
        walked = [band for band, each in tiling.items() if each.serial > 1 or each.is_walked]
        for reach in self.reaches:
            if not (reach.is_streamed or reach.stream.is_store):
                stays = walked and not set(walked) & set(reach.bands)
                # A smaller tensor, such as a pool's result, is read ahead in whole tiles too.
                is_ahead = prefetch and not stays and len(reach.bands) > 1
                tiles = prod(tiling[band].unroll for band in reach.bands) * (1 + is_ahead)
                count += reach.alike * reach.registers * (tiles if stays or is_ahead else 0.5)
        waiting = states = 0
        for members in self.work.alive:
            held = [(member, self._result_registers(member, tiling)) for member in members]
            states = max(states, sum(n for member, n in held if self._keeps_states(member)))
            waiting = max([waiting, *(n for member, n in held if not member.node.is_reduction)])
        first = self.layout.bands[0]
        count += states + _CROSSED_LANE * first.lanes * (first.is_crossed and not self.carriers)
        if walked and any(self.work.levels.values()) and self.carriers:
            # A row's worth of values stays unpacked.
            count += first.lanes * min(2, tiling[first].unroll) * tiling[first].is_held
        spare = min(24, self.work.operations // 8 * 8) + 8 * (self.layout.ragged is Ragged.ALIGN)
        staged = (r for r in self.reaches if r.stream in self.turned and r.stream.is_store)
        count += sum(prod(b.lanes * tiling[b].unroll for b in r.bands) / 2 for r in staged)
        if self.windows:  # a window is unpacked, for all the sums that it goes into
            count += max(prod(b.lanes * tiling[b].unroll for b in r.bands) for r in self.windows)
        count = max(count, count / 2 + waiting)
        count = count * (_SLACK if self.carriers and not walked else 1) + _WORKING_REGISTERS + spare
        return int(count + _MARGIN * (count >= LARGE_TILE and not prefetch))

    def shared_bytes(self, tiling: Tiling) -> int:
        def elements(bands: list[Band] | tuple[Band, ...]) -> int:
            return prod(b.lanes * tiling[b].unroll * tiling[b].threads for b in bands)

        staged = (r for r in self.reaches if r.stream in self.shared)
        count = sum(r.alike * elements(r.bands) * r.stream.element_bytes for r in staged)
        threads = prod(tiling[band].threads for band in self.layout.bands)
        for member in self.layout.space.members:
            parts = len(member.node.anchor.op.results)
            if member.node.is_sort:
                along = [tiling[b] for b in self.bands_of[member] if member in b.carriers]
                # Threads merge runs there, with the best so far, and may leave the result there.
                copies = 1 + sum((each.serial > 1) + (not each.is_spread) for each in along)
                keys = copies * elements(self.bands_of[member]) + threads
                count += keys * key_bytes(member.node.anchor.tensor.dtype.size)
            elif member.crossed:
                count += 8 * parts * elements(self.bands_of[member])
            if member.carried:
                width, groups, blocks = self._along(member, tiling)
                posts: float = threads // width * blocks if groups * blocks > 1 else 0
                if isinstance(op := member.node.anchor.op, Scan):  # all of its states at once
                    kept = (b for b in self.bands_of[member] if member not in b.carriers)
                    parts = len(op.row.parts) * prod(b.lanes * tiling[b].unroll for b in kept)
                    posts /= 1 + (blocks == 1)  # a cluster's have two buffers
                count += int(8 * parts * posts)
        return count

    def _along(self, member: Member, tiling: Tiling) -> tuple[int, int, int]:
        """Who shares what a member carries: lanes of a warp, such groups of a block, and blocks."""
        width = threads = blocks = stride = 1
        carried = {b.lender or b for b in self.bands_of[member] if member in b.carriers}
        for band in self.layout.bands:
            each = tiling[band]
            if band in carried:
                threads *= each.threads
                blocks *= (
                    each.blocks if each.scope is Scope.CLUSTER and member in band.carriers else 1
                )
                width *= (
                    1
                    if WARP % stride or (stride > 1 and member.node.is_ordered)
                    else min(WARP // stride, each.threads & -each.threads)
                )
            stride *= each.threads
        return width, threads // width, blocks

    def counts(self, tiling: Tiling, registers: int, prefetch: bool) -> tuple[Counts, Shape]:
        layout = self.layout
        threads = prod(tiling[band].threads for band in layout.bands)
        blocks = prod(tiling[band].blocks for band in layout.bands)
        turns = prod(tiling[band].serial for band in layout.bands)
        cluster = prod(each.blocks for each in tiling.values() if each.scope is Scope.CLUSTER)
        shared, partial = self.shared_bytes(tiling), self.partial_bytes(tiling)
        resident = resident_blocks(threads, registers, shared, self.target)
        moved = self.traffic.count(tiling, resident)
        exchanging, shuffles, barriers, cluster_barriers = self._exchanges(tiling)

        tile = prod(band.lanes * tiling[band].unroll for band in layout.bands)
        recomputes = moved.rereads or tile > UNPACKED_TILE
        parts = [
            (
                in_each_pass if recomputes else once,
                lanes * prod(tiling[band].unroll * tiling[band].serial for band in bands),
            )
            for bands, lanes, once, in_each_pass in self.terms
        ]
        indexing = _SETTING_UP + 4 * (turns + sum(len(b.dimensions) > 1 for b in layout.bands))
        others = Instructions(
            indexing + exchanging + moved.instructions / 2, moved.instructions / 2
        )
        counts = Counts(
            blocks,
            threads,
            moved.read,
            moved.written + partial,
            l2_bytes=moved.l2_bytes + partial,
            instructions=total_of([*parts, (others, 1)]),
            round_trips=moved.cached_trips + moved.round_trips * (not prefetch),
            prefetched_trips=moved.round_trips * prefetch,
            l2_requests=moved.requests,
            partial_writes=moved.partial_writes,
            split_sectors=moved.split_sectors,
            l1_cycles=moved.l1_cycles + exchanging / 4,
            shuffles=shuffles,
            barriers=barriers + bool(self.shared),
            cluster_barriers=cluster_barriers,
            registers=registers,
            shared_bytes=shared,
            cluster=cluster,
        )
        return counts, Shape(*moved.runs, self._tile_bytes(tiling), turns, partial, moved.rereads)

    def _exchanges(self, tiling: Tiling) -> tuple[float, float, float, float]:
        """A thread's instructions for them, and its shuffles and barriers that wait in a row."""
        instructions = 0.0
        waits: dict[object, tuple[float, float, float]] = {}
        for member in self.carriers:
            width, groups, blocks = self._along(member, tiling)
            bands = self.bands_of[member]
            ordered = member.node.is_ordered
            rounds = prod(tiling[b].serial for b in bands if ordered or member not in b.carriers)
            kept = prod(b.lanes * tiling[b].unroll for b in bands if member not in b.carriers)
            turns = prod(
                tiling[b].unroll for b in self.layout.bands[:1] if ordered and member in b.carriers
            )
            parts, others = len(member.node.anchor.op.results), groups * blocks
            shuffles = width.bit_length() - 1
            through_memory = 0 if others == 1 else 8 + 2 * min(others, 48 if ordered else 12)
            if others > 4 and width > 1:
                shuffles += min(width, others - 1).bit_length()
                through_memory = 12
            through_memory += 3 * ceil_ratio(blocks, width) * (blocks > 1)
            merging = _MERGING * (parts > 1) * ((width > 1) + (others > 1))
            each_time: float = (parts * (2 * shuffles + through_memory) + merging) * turns
            if isinstance(op := member.node.anchor.op, Scan):
                parts = len(op.row.parts)
                merge = scan_cost(op.reducer, member.node.anchor.tensor.dtype, 1).total
                exchange = parts * (shuffles + through_memory) + (2 * shuffles + 1) * merge
                each_time = turns * exchange
                if min(width, groups, turns) > 1:  # the totals are regrouped, for one exchange
                    each_time = exchange + turns * (4 * parts + 3 * merge)
            instructions += rounds * kept * each_time
            barriers = (groups > 1 and blocks == 1) * (1 + (width == 1 and others > 8))
            wait = rounds * shuffles * min(2, parts), rounds * barriers, rounds * (blocks > 1)
            key = self.work.levels[member], frozenset(member.carried)
            waits[key] = max(wait, waits.get(key, wait))
        crossings = sum(bool(member.crossed) for member in self.layout.space.members)
        shuffled, barred, clustered = map(sum, zip((0, crossings, 0), *waits.values(), strict=True))
        return instructions, shuffled, barred, clustered

    def partial_bytes(self, tiling: Tiling) -> int:
        """What blocks leave for a later kernel to merge."""
        total = 0
        for member in self.carriers:
            bands = self.bands_of[member]
            shared = (tiling[b] for b in bands if member in b.carriers)
            parts = prod(each.blocks for each in shared if each.is_spread) * self.layout.phases
            if any(tiling[b].is_spread and member in b.carriers for b in bands):
                kept = prod(band.size for band in bands if member not in band.carriers)
                total += 4 * len(member.node.anchor.op.results) * parts * kept
        return total
