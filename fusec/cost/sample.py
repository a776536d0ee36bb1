"""A few warps of a kernel, each at one iteration of every loop, that stand for all of them.

The warps are spread evenly over each block index and loop, and are the same on every run.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple
from zlib import crc32

from fusec.symbolic import Atom, Call, Expr, Guard, Symbol
from fusec.symbolic.expr import MEANINGS, Term
from fusec.target import WARP

WARPS = 12
THREADS = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
BLOCKS = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
_BITS = [1 << lane for lane in range(WARP)]

Masks = Sequence[int]  # for each warp, a bit for each lane that is active
Lanes = Sequence[int]


class Indices(NamedTuple):
    """An index in each lane of each warp: a part that its lanes share, and the rest."""

    shared: Sequence[int]
    own: Sequence[Lanes] | None = None

    def lanes(self, warp: int) -> Lanes:
        shared = self.shared[warp]
        return [shared + each for each in self.own[warp]] if self.own else [shared] * WARP


_ZEROS = [0] * WARPS


def _scrambled(number: int) -> int:
    number = (number + 1) * 0x9E3779B97F4A7C15 >> 17 & 0xFFFFFFFFFFFF
    return number * 0xBF58476D1CE4E5B9 >> 29 & 0xFFFFFFFFFF


@lru_cache(maxsize=256)
def spread(name: str, extent: int) -> list[int]:
    """A value for each warp, one from each equal part of the range, in an order set by `name`."""
    draws = [_scrambled(crc32(name.encode()) + warp) for warp in range(WARPS)]
    order = sorted(range(WARPS), key=draws.__getitem__)
    return [(part * extent + draws[part] % extent) // WARPS for part in order]


@lru_cache(maxsize=64)
def _threads(block: tuple[int, int, int]) -> tuple[dict[str, Indices], Masks]:
    threads, (x, y, _) = prod(block), block
    warps = spread("warp", -(-threads // WARP))
    lanes = {w: [min(t, threads - 1) for t in range(w * WARP, (w + 1) * WARP)] for w in set(warps)}
    indices = {}
    for name, unit, extent in zip(THREADS, (1, x, x * y), block, strict=True):
        own = {warp: [t // unit % extent for t in each] for warp, each in lanes.items()}
        indices[name] = _simplified([own[warp] for warp in warps])
    return indices, [(1 << min(WARP, threads - warp * WARP)) - 1 for warp in warps]


def _simplified(warps: Sequence[Lanes]) -> Indices:
    if all(lanes.count(lanes[0]) == WARP for lanes in warps):
        return Indices([lanes[0] for lanes in warps])
    return Indices(_ZEROS, warps)


class Sample:
    def __init__(self, sizes: Mapping[str, int], grid: Sequence[int], block: Sequence[int]) -> None:
        self.sizes = sizes
        threads, self.launched = _threads(tuple(block))
        self.symbols = dict(threads)
        self._loaded: set[str] = set()
        self._atoms: dict[Atom, Indices] = {}
        self._sums: dict[tuple[Term, ...], Sequence[Lanes]] = {}
        self._conditions: dict[Expr, Masks] = {}
        for name, extent in zip(BLOCKS, grid, strict=True):
            self.count_to(name, extent)

    def count_to(self, name: str, extent: int) -> None:
        self.symbols[name] = Indices(spread(name, max(1, extent)))

    def fix(self, name: str, value: int) -> None:
        self.symbols[name] = Indices([value] * WARPS)

    def derive(self, name: str, origin: Expr, extent: int, is_data: bool) -> None:
        """An index that is computed from `origin` or, as a random one, loaded from there."""
        given, extent = self.evaluate(origin), max(1, extent)
        self._loaded |= {name} if is_data else set()
        scramble = _scrambled if is_data else int
        if given.own:
            warps = [[scramble(n) % extent for n in given.lanes(warp)] for warp in range(WARPS)]
            self.symbols[name] = _simplified(warps)
        else:
            self.symbols[name] = Indices([scramble(n) % extent for n in given.shared])

    def evaluate(self, expr: Expr) -> Indices:
        shared, offset, per_lane = _ZEROS, 0, []
        for monomial, scale in expr.terms:
            if not monomial:
                offset = scale
                continue
            factor = self._product(monomial)
            if factor.own:
                per_lane.append((monomial, scale))
            else:
                shared = [a + b * scale for a, b in zip(shared, factor.shared, strict=True)]
        if offset:
            shared = [each + offset for each in shared]
        return Indices(shared, self._sum(tuple(per_lane)) if per_lane else None)

    def mean_extent(self, extent: Expr) -> int:
        """Of a loop, which a warp runs until its last lane has finished."""
        if extent.names.isdisjoint(self.symbols):
            return int(extent.evaluate(self.sizes))
        value = self.evaluate(extent)
        return -(-sum(max(0, *value.lanes(warp)) for warp in range(WARPS)) // WARPS)

    def holds(self, guard: Guard, masks: Masks) -> Masks:
        """An index is taken to be within any length that was loaded."""
        for condition in guard:
            loaded = condition.names & self._loaded
            if loaded and not (condition.names - loaded).isdisjoint(self.symbols):
                continue
            if condition not in self._conditions:
                self._conditions[condition] = self._not_negative(self.evaluate(condition))
            masks = [a & b for a, b in zip(masks, self._conditions[condition], strict=True)]
        return masks

    @staticmethod
    def _not_negative(value: Indices) -> Masks:
        if not value.own:
            return [-(each >= 0) for each in value.shared]
        return [
            -1
            if min(lanes) >= -shared
            else sum([bit for bit, n in zip(_BITS, lanes, strict=True) if n >= -shared])
            for shared, lanes in zip(value.shared, value.own, strict=True)
        ]

    def _sum(self, terms: tuple[Term, ...]) -> Sequence[Lanes]:
        if terms not in self._sums:
            total: Sequence[Lanes] = ()
            for monomial, scale in terms:
                own = self._product(monomial).own or ()
                if total:
                    total = [
                        [a + b * scale for a, b in zip(before, lanes, strict=True)]
                        for before, lanes in zip(total, own, strict=True)
                    ]
                else:
                    total = own if scale == 1 else [[n * scale for n in lanes] for lanes in own]
            self._sums[terms] = total
        return self._sums[terms]

    def _product(self, monomial: Sequence[Atom]) -> Indices:
        """Only one of `shared` and `own` is set in an atom's value, and so in the result."""
        value = self._atom(monomial[0])
        for atom in monomial[1:]:
            value = _applied("mul", [value, self._atom(atom)])
        return value

    def _atom(self, atom: Atom) -> Indices:
        if isinstance(atom, Symbol):
            return self.symbols.get(atom.name) or Indices([self.sizes[atom.name]] * WARPS)
        if atom not in self._atoms:
            assert isinstance(atom, Call)
            self._atoms[atom] = _applied(atom.function, [*map(self.evaluate, atom.args)])
        return self._atoms[atom]


def _applied(function: str, args: Sequence[Indices]) -> Indices:
    meaning = MEANINGS.get(function, int.__mul__)
    if not any(each.own for each in args):
        return Indices([*map(meaning, *(each.shared for each in args))])
    first, last = args[0], args[-1]
    if function in ("div", "mod") and first.own and not last.own and min(last.shared) > 0:
        # Nearly all calls are these, and the general way is four times as slow.
        warps = zip(first.shared, first.own, last.shared, strict=True)
        if function == "div":
            return _simplified([[(s + n) // d for n in lanes] for s, lanes, d in warps])
        return Indices(_ZEROS, [[(s + n) % d for n in lanes] for s, lanes, d in warps])
    return _simplified([[*map(meaning, *(a.lanes(warp) for a in args))] for warp in range(WARPS)])
