"""The simulator's storage, which knows what is initialised and which accesses race."""

from typing import Any

import numpy as np

from fusec.errors import Fault
from fusec.ir.dtypes import DType
from fusec.reference.numerics import Array, combiner, numpy_type
from fusec.simulator.lanes import Lanes, Mask

# What each kind of access races with. Atomic and scattered stores may meet each other.
_RIVALS = {
    "reads": ("writes", "scatters to"),
    "writes": ("reads", "writes", "scatters to"),
    "scatters to": ("reads", "writes"),
}


class _History:
    """For each element, the accesses of one kind that no later one is known to follow.

    The least and the greatest thread, and the latest time, say all that matters: whether they
    are one thread's, one block's or one cluster's, and whether a barrier has come since.
    """

    def __init__(self, length: int, lanes: Lanes) -> None:
        self.low = np.zeros(length, lanes.numbers.dtype)
        self.high = np.full(length, -1, lanes.numbers.dtype)
        self.time = np.zeros(length, np.int32)

    def unordered(self, at: Array, numbers: Array, lanes: Lanes) -> Array:
        """Which accesses are not ordered after all those recorded for their element."""
        low, high = self.low[at], self.high[at]
        open_: Array = (high >= 0) & ((low != numbers) | (high != numbers))
        if lanes.clock and open_.any():
            time, rows = self.time[at], numbers // lanes.threads - lanes.first
            for span, barrier in (
                (1, lanes.block_barrier),
                (lanes.cluster_blocks, lanes.cluster_barrier),
            ):
                first = numbers // (span * lanes.threads) * (span * lanes.threads)
                open_ &= (
                    (low < first) | (high - first >= span * lanes.threads) | (time >= barrier[rows])
                )
            if lanes.partial_barrier.any():
                first = numbers // lanes.threads * lanes.threads
                beyond = np.maximum(high, numbers) - first >= lanes.partial_threads[rows]
                open_ &= (low < first) | beyond | (time >= lanes.partial_barrier[rows])
        return open_

    def record(self, at: Array, numbers: Array, lanes: Lanes) -> None:
        superseded = ~self.unordered(at, numbers, lanes)
        self.low[at[superseded]] = self.high[at[superseded]] = numbers[superseded]
        np.minimum.at(self.low, at, numbers)
        np.maximum.at(self.high, at, numbers)
        self.time[at] = lanes.clock


class Memory:
    """A global buffer, or the copies of a shared one, end to end, for a batch of blocks."""

    def __init__(
        self, name: str, data: Array, initialised: bool, length: int | None = None
    ) -> None:
        self.name, self.data = name, data
        self.length = data.size if length is None else length  # of one copy
        self.defined = None if initialised else np.zeros(data.size, bool)
        self.owned: Array | None = None  # the elements of a strided argument that are no gap
        self.histories: dict[str, _History] | None = None  # None while nothing can race

    def read(self, at: Any, mask: Mask, lanes: Lanes) -> Array:
        """The elements at `at`. What inactive lanes get is arbitrary."""
        safe = at if mask is None else np.where(mask, at, 0)
        if self.defined is not None and (hit := lanes.first_where(~self.defined[safe], mask, at)):
            raise Fault(f"uninitialised read: {hit[0]} reads {self.element(hit[1])}, never written")
        if self.histories is not None:
            self._access("reads", lanes.active(at, mask), lanes.active(lanes.numbers, mask), lanes)
        return np.asarray(self.data[safe])

    def write(
        self,
        at: Any,
        value: Array,
        mask: Mask,
        lanes: Lanes,
        combine: str | None = None,
        scattered: bool = False,
    ) -> None:
        if self.owned is not None and (
            hit := lanes.first_where(~self.owned[np.clip(at, 0, self.length - 1)], mask, at)
        ):
            raise Fault(f"out of bounds: {hit[0]} writes {self.element(hit[1])}, between strides")
        places, values = lanes.active(at, mask), lanes.active(value, mask)
        if self.histories is not None:
            kind = "scatters to" if combine or scattered else "writes"
            self._access(kind, places, lanes.active(lanes.numbers, mask), lanes)
        if combine is None:
            self.data[places] = values
            if self.defined is not None:
                self.defined[places] = True
        elif self.defined is None or self.defined[places].all():
            combiner(combine).at(self.data, places, values)
        else:
            element = self.element(places[~self.defined[places]][0])
            raise Fault(f"uninitialised read: an atomic {combine} reads {element}, never written")

    def element(self, at: int) -> str:
        return f"{self.name}[{at % self.length}]"

    def _access(self, kind: str, at: Array, numbers: Array, lanes: Lanes) -> None:
        assert self.histories is not None
        if kind not in self.histories:
            self.histories[kind] = _History(self.data.size, lanes)
        # Recording first makes the lanes of one store meet each other too.
        self.histories[kind].record(at, numbers, lanes)
        for rival in _RIVALS[kind]:
            history = self.histories.get(rival)
            if history and (racing := history.unordered(at, numbers, lanes)).any():
                place, number = at[racing][0], numbers[racing][0]
                other = history.low[place] if history.low[place] != number else history.high[place]
                raise Fault(
                    f"race: {lanes.describe(number)} {kind} {self.element(place)}, which "
                    f"{lanes.describe(other)} {rival}, with no barrier for both in between"
                )


class Registers:
    """A register buffer: for each element, its value in all lanes, and where that is defined."""

    def __init__(self, name: str, dtype: DType, length: int, fill: Array | None) -> None:
        self.name, self.length = name, length
        self.blank = np.zeros((), numpy_type(dtype)) if fill is None else fill, fill is not None
        self.elements: dict[int, tuple[Array, Any]] = {}

    def peek(self, at: Any, mask: Mask, lanes: Lanes) -> tuple[Array, Any]:
        """The value, and the lanes in which it is defined: True for all."""
        if isinstance(at, int):
            return self.elements.get(at, self.blank)
        value: Array = self.blank[0]
        defined: Any = self.blank[1]
        for place in np.unique(lanes.active(at, mask)).tolist():
            found, known = self.elements.get(place, self.blank)
            value, defined = (
                np.where(at == place, found, value),
                np.where(at == place, known, defined),
            )
        return value, defined

    def read(self, at: Any, mask: Mask, lanes: Lanes) -> Array:
        value, defined = self.peek(at, mask, lanes)
        if defined is not True and (hit := lanes.first_where(np.logical_not(defined), mask, at)):
            raise Fault(f"uninitialised read: {hit[0]} reads {self.name}[{hit[1]}], never written")
        return value

    def write(self, at: Any, value: Array, mask: Mask, lanes: Lanes, defined: Any = True) -> None:
        if not isinstance(at, int):
            for place in np.unique(lanes.active(at, mask)).tolist():
                here = at == place if mask is None else mask & (at == place)
                self.write(place, value, here, lanes, defined)
        elif mask is None:
            self.elements[at] = value, defined
        else:
            old, known = self.elements.get(at, self.blank)
            if known is not True or defined is not True:
                defined = np.where(mask, defined, known)
            self.elements[at] = value if known is False else np.where(mask, value, old), defined
