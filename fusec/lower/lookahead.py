"""Hints that bring into L2 what a later block, or a later turn of a loop, will load.

A block that loads a large tile, reduces it and then stores it is one of few on its multiprocessor.
So device memory idles while they compute. A hint takes no register and is not waited for, so memory
stays busy, and the loads that follow find their data in L2. But L1 merges no hints, as it merges
loads: where warps ask for scattered or repeated sectors, hints can double a kernel's time.
"""

from collections.abc import Iterator, Sequence
from itertools import dropwhile
from math import prod
from typing import NamedTuple

from fusec.lower import kernel_ir as ir
from fusec.lower.code import when
from fusec.lower.plan import Kernel
from fusec.symbolic import (
    Expr,
    as_expr,
    guard,
    maximum,
    minimum,
    product,
    substitute,
    symbol,
    within,
)
from fusec.target import MAX_THREADS, Target

_AHEAD_US = 0.7  # about a trip to device memory. At four times that, L2 drops some of it unused
_LEAST_BYTES = 1 / 4  # of L2: a smaller buffer is probably there already
_LEAST_TILE, _LARGEST_TILE = 32, 256  # bytes of a thread; on an H100, others lost by hints
_LEAST_RUN = 32  # bytes that neighbouring threads load


class _Stream(NamedTuple):
    """A vector load of a large buffer."""

    load: ir.VectorLoad
    loop: ir.For | None  # the innermost that moves it and is not unrolled
    size: float  # the bytes that a thread loads by it, in one turn of that loop


def _bytes(buffer: ir.Buffer) -> float:
    return buffer.size.range[1] * buffer.dtype.bits / 8


def _streams(
    body: Sequence[ir.Statement], least: float, loop: ir.For | None = None, copies: float = 1
) -> Iterator[_Stream]:
    for each in body:
        if isinstance(each, ir.For) and each.unroll:
            yield from _streams(each.body, least, loop, copies * each.extent.range[1])
        elif isinstance(each, ir.For) and not each.backward:  # a second pass finds it in L2
            yield from _streams(each.body, least, each)
        elif isinstance(each, ir.If):  # the other side is the rare one
            yield from _streams(each.body, least, loop, copies)
        elif isinstance(each, ir.VectorLoad) and each.source.space is ir.Space.GLOBAL:
            dtype, is_moved = each.source.dtype, not loop or loop.name in each.source_at.names
            if is_moved and _bytes(each.source) > least:
                yield _Stream(each, loop, copies * dtype.bytes_of(each.target.packed))


def _later_block(kernel: Kernel, blocks: float) -> dict[str, Expr]:
    """The index of a block that starts about so many `blocks` later, or else of the last."""
    blocks /= prod(kernel.cluster)
    for axis, extent, width in zip("xyz", kernel.grid, kernel.cluster, strict=True):
        if width == 1 and extent.range[1] > 2 * blocks:
            if blocks < 0.5:
                break
            own, step = symbol(f"blockIdx.{axis}", limit=extent), max(1, round(blocks))
            later = maximum(own - step, 0) if kernel.backward else minimum(own + step, extent - 1)
            return {f"blockIdx.{axis}": later}
        blocks /= max(1, extent.range[1]) if width == 1 else 1
    return {}


def _resident_blocks(kernel: Kernel, threads: float, target: Target) -> float:
    each = kernel.resident_blocks or target.resident_threads // 2 / threads
    return min(product(kernel.grid).range[1], target.multiprocessors * each)


def _is_dense(load: ir.VectorLoad, threads: Expr) -> bool:
    """Whether neighbouring threads load whole sectors, each its own part."""
    lanes = load.target.packed
    first, second = (substitute(load.source_at, {"threadIdx.x": as_expr(n)}) for n in (0, 1))
    run = threads.range[1] * load.source.dtype.bytes_of(lanes)
    return (second - first).constant == lanes and run >= _LEAST_RUN


def _may_gain(streams: Sequence[_Stream], kernel: Kernel) -> bool:
    """A loop with an exchange in it loads its next tile itself."""
    loop = streams[0].loop
    return (
        _LEAST_TILE <= sum(each.size for each in streams) <= _LARGEST_TILE
        and all(_is_dense(each.load, kernel.block[0]) for each in streams)
        and not (loop and any(isinstance(node, ir.Shuffle) for node in ir.walk(loop.body)))
    )


def with_lookahead(kernel: Kernel, target: Target) -> Kernel:
    nodes, least = list(ir.walk(kernel.body)), _LEAST_BYTES * target.l2_bytes
    after_exchange = dropwhile(lambda node: not isinstance(node, ir.Shuffle), nodes)
    if not any(isinstance(n, ir.VectorStore) and _bytes(n.target) > least for n in after_exchange):
        return kernel
    if any(isinstance(node, ir.VectorMove) and node.shift.constant != 0 for node in nodes):
        return kernel  # misaligned vectors are loaded twice
    picks = {node.name for node in nodes if isinstance(node, ir.LetIndex)}
    streams = _streams(kernel.body, least)
    by_loop: dict[int, list[_Stream]] = {}
    for stream in streams:
        if picks.isdisjoint(stream.load.source_at.names):
            by_loop.setdefault(id(stream.loop), []).append(stream)
    threads = max(1, min(product(kernel.block).range[1], MAX_THREADS))
    hints: dict[int, list[ir.Statement]] = {}
    for some in (each for each in by_loop.values() if _may_gain(each, kernel)):
        blocks = _AHEAD_US * target.read_bytes_per_us / threads / sum(each.size for each in some)
        if loop := some[0].loop:
            turns = round(blocks / max(1, _resident_blocks(kernel, threads, target)))
            turn = minimum(symbol(loop.name, limit=loop.extent) + turns, loop.extent - 1)
            later = {loop.name: turn} if 0 < turns < loop.extent.range[1] else {}
        else:
            later = _later_block(kernel, blocks)
        for load, _, _ in some:
            if (at := substitute(load.source_at, later)) != load.source_at:
                inside = guard(within(at, load.source.size))
                hints[id(load)] = when(inside, [ir.Prefetch(load.source, at)])
    if not hints:
        return kernel
    indices = [node for some in hints.values() for node in ir.walk(some) if isinstance(node, Expr)]
    sizes = (each.name for index in indices for each in index.symbols if not each.varies)
    body = _with_hints(kernel.body, hints)
    return kernel._replace(body=body, sizes=tuple(dict.fromkeys([*kernel.sizes, *sizes])))


def _with_hints(
    body: Sequence[ir.Statement], hints: dict[int, list[ir.Statement]]
) -> list[ir.Statement]:
    result: list[ir.Statement] = []
    for each in body:
        if isinstance(each, ir.For | ir.If):
            result.append(each._replace(body=_with_hints(each.body, hints)))
        else:
            result += [each, *hints.get(id(each), ())]
    return result
