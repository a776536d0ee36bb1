"""From a layout and a setting of the knobs to each band's factors."""

from __future__ import annotations

from math import inf, prod

from fusec.auto.context import ceil_ratio
from fusec.auto.plans.counts import Counter
from fusec.auto.plans.fixed_order import fixed_factors
from fusec.auto.plans.plan import Band, Factors, Knobs, Layout, Plan, Ragged, Scope
from fusec.cost.model import memory_us, resident_blocks
from fusec.cost.planning import PLANNING, estimate_plan
from fusec.ir.ops import Sort
from fusec.lower.grid_scans import TOTALS_AT_ONCE
from fusec.lower.sort_passes import keys_read
from fusec.lower.sort_tiling import sort_tiling
from fusec.target import MAX_BLOCK, MAX_GRID, MAX_THREADS, WARP, power_of_two_above

_MOST_REGISTERS = 255
_LONGEST_TILE = 256  # elements of a thread; lowering unrolls no more
_SIDE_UNROLL = 8
_SHARED_MARGIN = 256  # bytes for aligning the buffers, and for a cluster's barriers


def walked_band(layout: Layout) -> Band | None:
    """The band that a fixed grid may walk: the longest whose results no member waits for."""
    free = [band for band in layout.bands if band.carriers and not band.is_confined]
    free = [band for band in free if all(each.node.origins is None for each in band.carriers)]
    outer = [band for band in free if band is not layout.bands[0]]
    return max(outer or free, key=lambda band: band.size, default=None)


def pieced_band(layout: Layout) -> Band | None:
    """The band whose scans can be cut among blocks, for the price of a pass that totals each."""
    for band in layout.bands:
        scans = all(each.node.is_ordered and not each.node.is_sort for each in band.carriers)
        if len(band.carriers) == 1 and scans and not (band.is_crossed or band.must_hold):
            return None if walked_band(layout) else band
    return None


def _in_warps(threads: int) -> int:
    """Threads that shuffle fill an even part of a warp, or whole warps."""
    return power_of_two_above(threads) if threads < WARP else ceil_ratio(threads, WARP) * WARP


def _evenly(count: int, most: int) -> int:
    """A tile of up to `most`; a smaller one, if the last tile would be mostly idle."""
    tiles = ceil_ratio(count, most)
    return most if tiles * most * 16 <= count * 17 else ceil_ratio(count, tiles)


def _for_sorting(layout: Layout, band: Band, keys: int) -> Factors | None:
    """A sort's network decides its tile. Beyond one block, later kernels merge its runs."""
    context, sort = layout.space.context, band.sort
    op = sort and sort.node.anchor.op
    assert sort and isinstance(op, Sort)
    wanted, size = keys_read(context.fusion, op), sort.node.anchor.tensor.dtype.size
    tiling = sort_tiling(band.size, wanted, sort.elements // band.size, context.target, size, keys)
    is_fixed = band.extent.constant is not None
    is_held = tiling.blocks == tiling.serial == 1 and (is_fixed or not context.goal.any_size)
    is_spread = tiling.blocks > 1 or (not is_held and tiling.serial == 1 and wanted == inf)
    if tiling.keys % band.lanes or (band.must_hold and not is_held):
        return None
    if is_spread and (sort.is_read or len(band.carriers) > 1):
        return None
    unroll = tiling.keys // band.lanes
    scope = (
        Scope.BLOCK
        if not is_spread
        else Scope.GRID
        if wanted == inf or tiling.serial == 1
        else Scope.FIXED_GRID
    )
    return Factors(
        scope, tiling.blocks, tiling.serial, unroll, tiling.threads, is_held or scope is Scope.GRID
    )


def _given(layout: Layout, band: Band, knobs: Knobs) -> Factors | None:
    """The factors of a band that does not take what the others leave."""
    if band.in_fixed_order:
        may_hold = knobs.hold and not layout.space.context.goal.any_size
        return None if band.sort or knobs.waves else fixed_factors(band, may_hold)
    if band.sort:
        return _for_sorting(layout, band, knobs.keys)
    return Factors(Scope.GRID, band.size, 1, 1, 1, True)


def _share_block(layout: Layout, knobs: Knobs) -> dict[Band, Factors] | None:
    """Threads go to the innermost band, then to the carried ones, then to the rest."""
    goal, first = layout.space.context.goal, layout.bands[0]
    walked = walked_band(layout) if knobs.waves else None
    carried = [band for band in layout.bands if band.carriers or band.is_crossed]
    whole = [b for b in carried if b is not walked and (b.is_confined or knobs.hold or not walked)]
    pieced = pieced_band(layout) if knobs.waves else None
    clustered = max(
        (b for b in whole if not (b.is_crossed or b.sort or b.in_fixed_order)),
        key=lambda b: b.size,
        default=None,
    )
    if knobs.cluster > 1 and (
        clustered in (None, pieced) or (layout.stagings and layout.stagings[0].in_shared)
    ):
        return None
    if knobs.cluster > 1 and any(band.is_apart for band in layout.bands):
        return None  # earlier kernels would have to count the rows; see Note [Repeated rows]
    if knobs.cluster > 1 and goal.is_last and clustered and not clustered.extent.constant:
        return None  # the real size may be tiny
    deepest = max(whole, key=layout.vectors, default=walked)
    order = [first, *(b for b in (*whole, walked, *layout.bands) if b)]
    room, depth, used, axes = knobs.threads, knobs.unroll, 1, 0
    found: dict[Band, Factors] = {}
    shuffles = False
    for band in dict.fromkeys(order):
        if band.sort or band.is_apart or band.in_fixed_order:
            given = _given(layout, band, knobs)
            if (
                given is None
                or used * given.threads > MAX_THREADS
                or (axes == 2 and given.threads > MAX_BLOCK[2])
            ):
                return None
            found[band], shuffles = given, shuffles or given.threads > 1
            room, used = max(1, room // given.threads), used * given.threads
            axes += given.threads > 1
            depth = 1 if band.sort else depth  # one row's keys fill a thread
            continue
        blocks = knobs.cluster if band is clustered else 1
        count = ceil_ratio(layout.vectors(band), blocks)
        is_fixed = band.extent.constant is not None
        limit = min(MAX_THREADS // used, MAX_BLOCK[axes]) if axes < len(MAX_BLOCK) else 1
        if goal.is_last and band is not layout.bands[-1] and not is_fixed:
            limit = min(limit, WARP)  # the real size may be tiny
        is_last = len(found) == len(layout.bands) - 1
        if band is first and not is_last and band is not deepest:
            room_here = min(room, knobs.across)
        else:
            room_here = room
        mine = depth if band is deepest or (deepest in (None, *found) and band is not first) else 1
        mine = depth if is_last else mine
        is_held = band.must_hold or (knobs.hold and band in whole)
        if is_held and not is_fixed and goal.any_size:
            return None
        wanted = ceil_ratio(count, mine)
        if band in carried and used == 1:
            threads = min(_in_warps(wanted), limit if is_held and band is deepest else room_here)
            shuffles = threads > 1 and bool(band.carriers)
        elif is_held:
            threads = power_of_two_above(wanted) if shuffles and used < WARP else wanted
        elif shuffles or band in carried:
            threads = min(power_of_two_above(wanted), 1 << room_here.bit_length() - 1)
        else:
            threads = _evenly(wanted, room_here)
        if shuffles and is_last and used < WARP:
            threads = max(threads, WARP // used if used > 1 else 1)
        threads = max(1, min(threads, limit))
        unroll = (
            ceil_ratio(count, threads) if is_held else _evenly(ceil_ratio(count, threads), mine)
        )
        rest = ceil_ratio(count, threads * unroll)
        if band is walked:
            found[band] = Factors(Scope.FIXED_GRID, 1, rest, unroll, threads, False)
        elif band is pieced:
            found[band] = Factors(Scope.GRID, rest, 1, unroll, threads, True)
        elif band in whole:
            scope = Scope.CLUSTER if blocks > 1 else Scope.BLOCK
            is_held = is_held or (is_fixed and rest == 1)
            found[band] = Factors(scope, blocks, rest, unroll, threads, is_held)
        else:
            scope = Scope.BLOCK if is_fixed and rest == 1 else Scope.GRID
            found[band] = Factors(scope, rest, 1, unroll, threads, True)
        room, depth = max(1, room // threads), max(1, depth // unroll)
        used, axes = used * threads, axes + (threads > 1)
    if any(band.sort for band in layout.sides):
        return None
    for band in layout.sides:
        threads = found[band.lender].threads if band.lender else 1
        count, is_fixed = (
            ceil_ratio(layout.vectors(band), threads),
            band.extent.constant is not None,
        )
        if band.must_hold and not is_fixed and goal.any_size:
            return None
        unroll = count if band.must_hold else _evenly(count, _SIDE_UNROLL)
        is_held = band.must_hold or (is_fixed and unroll == count)
        found[band] = Factors(Scope.BLOCK, 1, ceil_ratio(count, unroll), unroll, threads, is_held)
    return found


def grid_axes(layout: Layout, factors: dict[Band, Factors]) -> list[list[Band]]:
    """The bands of BIDx, BIDy and BIDz, outermost first. Those of one role can share an axis."""
    axes: dict[object, list[Band]] = {}
    staged = layout.stagings
    for band in sorted(layout.bands, key=lambda each: each is not layout.first):
        if (scope := factors[band].scope) is not Scope.BLOCK:
            is_free = scope is Scope.GRID and not band.carriers
            # A tile's loops must have all of an axis of the grid, or none of it.
            tiles = (not each.stream.strides.keys().isdisjoint(band.dimensions) for each in staged)
            axes.setdefault((band.role, *tiles) if is_free else band, []).insert(0, band)

    def rank(bands: list[Band]) -> int:
        if factors[bands[0]].scope is Scope.CLUSTER:
            return 3
        is_open = any(factors[b].scope is Scope.GRID and not b.extent.constant for b in bands)
        return 0 if prod(factors[b].blocks for b in bands) > MAX_GRID[1] else 1 if is_open else 2

    return sorted(axes.values(), key=rank)


def _within_grid_limits(layout: Layout, factors: dict[Band, Factors]) -> None:
    """Only BIDx is long. A band that is, or may be, too long for its axis gets a serial loop."""
    any_size = layout.space.context.goal.is_last
    for place, bands in enumerate(grid_axes(layout, factors)[1:], 1):
        most = MAX_GRID[place] if place < len(MAX_GRID) else 1
        for band in reversed(bands):
            each = factors[band]
            is_open = any_size and not band.extent.constant
            if each.scope is Scope.GRID and (each.blocks > most or is_open):
                blocks = 1 if len(bands) > 1 else min(each.blocks, most)
                scope = Scope.FIXED_GRID if blocks > 1 else Scope.BLOCK
                serial = ceil_ratio(each.blocks, blocks)
                factors[band] = Factors(scope, blocks, serial, each.unroll, each.threads, False)
            most //= factors[band].blocks


def _can_nest(layout: Layout, factors: dict[Band, Factors]) -> bool:
    """A serial loop within one that a member carries would need a state for each of its turns."""
    carrying: set[object] = set()
    for band, each in factors.items():
        if not each.is_held:
            if not carrying.isdisjoint(set(band.members) - set(band.carriers)):
                return False
            carrying.update(band.carriers)
    tiles = ([b for b in factors if m in b.members] for m in layout.space.members)
    return all(prod(b.lanes * factors[b].unroll for b in t) <= _LONGEST_TILE for t in tiles)


def factors_for(layout: Layout, knobs: Knobs) -> dict[Band, Factors] | None:
    """In the order in which serial loops nest. A fixed grid is still to be sized."""
    found = _share_block(layout, knobs)
    if found is None:
        return None
    if layout.ragged is not Ragged.NOTHING and not layout.row:
        # A thread that sums columns must meet only rows that are misaligned alike.
        columns, rows, *_ = layout.bands
        if not (found[rows].is_walked or set(rows.carriers) <= set(columns.carriers)):
            return None
    _within_grid_limits(layout, found)
    if any(band.is_scanned and each.is_walked for band, each in found.items()):
        return None  # a scan's blocks must take consecutive pieces
    if any(f.is_spread and m.node.origins for b, f in found.items() for m in b.carriers):
        return None  # what merges partial results leaves none of its own
    for member in (each for each in layout.space.members if each.node.is_reduction):
        own = [(band, each) for band, each in found.items() if member in band.carriers]
        if own and all(
            f.scope is Scope.GRID and b.lanes * f.unroll * f.threads == 1 for b, f in own
        ):
            return None  # its partial results would be its elements
    order = [*reversed(layout.bands), *reversed(layout.sides)]
    order.sort(key=lambda band: (band in layout.sides, band.is_confined, bool(band.carriers)))
    factors = {band: found[band] for band in order}
    is_tiled = any(each.in_shared for each in layout.stagings)
    if is_tiled and not all(each.is_held for each in factors.values()):
        return None
    return factors if len(grid_axes(layout, factors)) <= 3 and _can_nest(layout, factors) else None


def plan_for(counter: Counter, knobs: Knobs, factors: dict[Band, Factors]) -> Plan | None:
    layout, target = counter.layout, counter.target
    threads = prod(factors[band].threads for band in layout.bands)
    walked = walked_band(layout) if knobs.waves else None
    is_wide = any(len(each.node.stores) > 1 for each in counter.carriers)
    prefetch = walked is not None and walked is not layout.bands[0] and not is_wide
    prefetch &= all(each.is_held for band, each in factors.items() if band is not walked)
    looped = [band for band, each in factors.items() if not each.is_held]
    prefetch |= len(looped) == 1 and looped[0].is_scanned and not any(counter.work.levels.values())
    registers, shared = counter.registers(factors, prefetch), counter.shared_bytes(factors)
    is_least = knobs.unroll == 1 and all(band.lanes == 1 for band in layout.bands[1:])
    if len(layout.space.members) == 1 and is_least:
        registers = min(registers, _MOST_REGISTERS // 2)  # the compiler loads fewer tensors at once
    if registers > _MOST_REGISTERS or not target.blocks_that_fit(threads, registers):
        return None
    if shared + _SHARED_MARGIN > target.shared_bytes:
        return None
    if walked:
        room = target.multiprocessors * resident_blocks(threads, registers, shared, target)
        room -= room // 8 if knobs.cluster > 2 else 0  # a cluster lies within one group of SMs
        others = prod(each.blocks for each in factors.values())
        tiles = factors[walked].serial
        blocks = min(tiles, room * knobs.waves // others)
        step = layout.grid_step(walked)
        blocks = max(blocks - blocks % step, step if step > 1 else 0)
        if blocks < 2:
            return None
        factors[walked] = factors[walked]._replace(blocks=blocks, serial=ceil_ratio(tiles, blocks))
    found = estimate_plan(*counter.counts(factors, registers, prefetch), target)
    us = found.us
    if partial := counter.partial_bytes(factors):
        # The merge shares the launch of a kernel that waits for it, if there is one.
        launches = not any(each.node.readers for each in counter.carriers if each.is_stored)
        us += PLANNING.merge_us + launches * target.launch_us + 2 * memory_us(partial, 0, target)
    for pieces in (f.blocks for band, f in factors.items() if band.is_scanned and f.is_spread):
        # Two kernels come first: one reads everything for the totals, and one scans those.
        read = sum(each.moved for each in layout.space.streams if not each.is_store)
        us += memory_us(read, 0, target) + PLANNING.merge_us * (1 + pieces / TOTALS_AT_ONCE)
        us += 2 * target.launch_us
    return Plan(layout, knobs, factors, registers, prefetch, found, us)
