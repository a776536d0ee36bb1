"""The threads of a launch as NumPy lanes.

A value is an array that broadcasts to (blocks, threads), so one that is the same for a block,
or for all, stays small. Threads are numbered so that blocks and clusters are unbroken ranges.
"""

from math import prod
from typing import Any

import numpy as np

from fusec.reference.numerics import Array

Mask = Array | None
"""The lanes that are active, of which there is at least one; None for all."""


class Lanes:
    """A batch of whole clusters, and when each of its blocks last passed a barrier."""

    def __init__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        cluster: tuple[int, ...],
        ordinals: range,
    ) -> None:
        self.grid, self.block, self.cluster = grid, block, cluster
        self.threads, self.blocks, self.cluster_blocks = prod(block), len(ordinals), prod(cluster)
        self.shape = self.blocks, self.threads
        self.first = ordinals.start
        self.total = prod(grid) * self.threads
        self.rows = np.arange(self.blocks)[:, None]
        numbers = np.arange(self.first * self.threads, ordinals.stop * self.threads)
        self.numbers = numbers.astype(np.int32 if self.total < 2**31 else np.int64).reshape(
            self.shape
        )
        self.clock = 0  # barriers so far
        self.block_barrier = np.zeros(self.blocks, np.int32)
        self.partial_barrier = np.zeros(self.blocks, np.int32)  # of a block's first threads
        self.partial_threads = np.zeros(self.blocks, np.int32)
        self.cluster_barrier = np.zeros(self.blocks, np.int32)

    def coordinates(self, ordinal: Any, thread: Any) -> dict[str, Any]:
        found = {}
        group, rank = divmod(ordinal, self.cluster_blocks)
        for axis, blocks, threads, width in zip(
            "xyz", self.grid, self.block, self.cluster, strict=True
        ):
            found[f"blockIdx.{axis}"] = (
                group % (blocks // width) * width + rank % width if blocks > 1 else 0
            )
            found[f"threadIdx.{axis}"] = thread % threads if threads > 1 else 0
            group, rank, thread = group // (blocks // width), rank // width, thread // threads
        return found

    def builtins(self) -> dict[str, Any]:
        return self.coordinates(self.rows + self.first, np.arange(self.threads)[None, :])

    def describe(self, number: int) -> str:
        at = self.coordinates(*divmod(int(number), self.threads))
        thread, block = (tuple(at[f"{kind}Idx.{a}"] for a in "xyz") for kind in ("thread", "block"))
        return f"thread {thread} of block {block}"

    def active(self, value: Any, mask: Mask) -> Array:
        """The value in each active lane, as a flat array."""
        whole = np.broadcast_to(value, self.shape)
        return whole.ravel() if mask is None else whole[np.broadcast_to(mask, self.shape)]

    def first_where(self, condition: Any, mask: Mask, value: Any = 0) -> tuple[str, Any] | None:
        """The first active thread for which `condition` holds, and its `value`."""
        hits = condition if mask is None else condition & mask
        if hits is False or not np.any(hits):
            return None
        return self.describe(self.active(self.numbers, hits)[0]), self.active(value, hits)[0]

    def pass_barrier(self, rows: Any, cluster: bool, threads: int | None) -> None:
        self.clock += 1
        if threads is not None:
            self.partial_barrier[rows], self.partial_threads[rows] = self.clock, threads
            return
        self.block_barrier[rows] = self.clock
        if cluster:
            self.cluster_barrier[rows] = self.clock
