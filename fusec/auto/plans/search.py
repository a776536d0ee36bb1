"""The search for a kernel's plan: for each layout, one knob at a time."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from fusec.auto.anchors import Graph
from fusec.auto.context import ceil_ratio
from fusec.auto.plans.counts import Counter, Work
from fusec.auto.plans.layouts import layouts_of
from fusec.auto.plans.plan import Knobs, Layout, Plan
from fusec.auto.plans.tilings import factors_for, pieced_band, plan_for, walked_band
from fusec.auto.space import Space, Unfusible
from fusec.target import MAX_THREADS, VECTOR_BYTES, WARP, power_of_two_above

_VALUES = {
    "cluster": (1, 2, 4, 8, 16),
    "unroll": (1, 2, 3, 4, 6, 8, 10, 16),
    "threads": (64, 128, 256, 512, 1024),
    "across": (1, 2, 4, 8, 16, 32, 64, 128, 256),
    "waves": (1, 8),
}
RUNNERS_UP = 24  # that `tune` may time for each kernel
_CLOSE = 1.12  # to the time of its traffic; such a start is good enough to segment by
_PROMISING = 1.5  # a start that is this much slower than the best is not improved


class Search:
    """Plans are made only as they are asked for."""

    def __init__(self, space: Space, graph: Graph) -> None:
        self.space, self.target = space, space.context.target
        work = Work(space)
        self.counters = [Counter(layout, work) for layout in layouts_of(space, graph)]
        self._plans: dict[object, Plan | None] = {}
        self._settings: dict[object, Plan | None] = {}
        found = (
            (counter, self._first_that_fits(counter, knobs))
            for counter in self.counters
            for knobs in self._starts(counter.layout)
        )
        self._fronts = [(counter, plan) for counter, plan in found if plan]
        if not self._fronts:
            names = ", ".join(member.node.name for member in space.members[-2:])
            raise Unfusible(f"no tile of {names} fits in the registers of a block or a cluster")
        self._fronts.sort(key=lambda front: front[1].us)
        close = _CLOSE * self.best.estimate.memory_us + 2 * self.target.launch_us
        if self.best.us > close and not space.context.goal.any_size:
            self._improve(1, 1)

    @property
    def best(self) -> Plan:
        """So far."""
        return self._fronts[0][1]

    def settled(self) -> Plan:
        """A variant for any size is for sizes that nobody has named, so is worth less search."""
        goal = self.space.context.goal
        effort = 1 + goal.vectors if goal.any_size else 3
        self._improve(effort, effort)
        return self.best

    def runners_up(self) -> list[Plan]:
        """The best; then, in turn, the next plan of each layout and scope."""
        best = self.settled()
        self._improve(len(self._fronts), 2, margin=inf)
        kinds: dict[object, list[Plan]] = {}
        for plan in sorted(filter(None, self._plans.values()), key=lambda plan: plan.us):
            if plan.layout is not best.layout or plan.factors != best.factors:
                scopes = ((each.scope, each.is_held) for each in plan.factors.values())
                kinds.setdefault((plan.layout, *scopes), []).append(plan)
        # A plan's turn comes later by as much as it is estimated to be slower.
        turns = [
            (n + 10 * p.us / best.us, p) for kind in kinds.values() for n, p in enumerate(kind)
        ]
        return [best, *(plan for _, plan in sorted(turns, key=lambda turn: turn[0]))]

    def _starts(self, layout: Layout) -> Iterator[Knobs]:
        """One for each scope that the carried bands may have."""
        carried = [band for band in layout.bands if band.carriers]
        loads = sum(not each.is_store for each in self.space.streams) or 1
        lanes = layout.bands[0].lanes
        is_staged = any(each.in_shared for each in layout.stagings)
        across = 8 if layout.stagings and lanes > 1 else WARP
        if not carried:
            unroll = (8 if is_staged else 4) if lanes == 1 else 1
            yield Knobs(256 if is_staged else 128, unroll, across, 1, 0, False)
            return
        unroll = 1 if lanes > VECTOR_BYTES else 4 if loads == 1 or lanes == 1 else 2
        longest = max(layout.vectors(band) for band in carried)
        cluster = min(
            self.target.max_cluster, power_of_two_above(ceil_ratio(longest, 2 * MAX_THREADS))
        )
        is_open = any(band.extent.constant is None for band in carried)
        if not (is_open and self.space.context.goal.any_size):
            yield Knobs(128, unroll, across, 1 if longest <= 4 * MAX_THREADS else cluster, 0, True)
        if longest > WARP or is_open or any(band.in_fixed_order for band in carried):
            yield Knobs(512 if longest > 4 * MAX_THREADS else 256, unroll, across, 1, 0, False)
        if longest > 4 * MAX_THREADS and cluster > 1 and any(b.is_confined for b in carried):
            yield Knobs(256, unroll, across, cluster, 0, False)
        if walked_band(layout):
            for hold in (True, False) if len(carried) > 1 else (False,):
                yield Knobs(256, unroll, WARP, 1, 1, hold)
        if (pieced := pieced_band(layout)) and pieced.size > MAX_THREADS:
            yield Knobs(256, 4, WARP, 1, 1, False)

    def _first_that_fits(self, counter: Counter, knobs: Knobs) -> Plan | None:
        """A tile that is too large for one block may fit a cluster, or a narrower block."""
        clusters = [n for n in _VALUES["cluster"] if knobs.cluster <= n <= self.target.max_cluster]
        tries = [knobs._replace(cluster=n) for n in clusters]
        tries += [each._replace(across=4, threads=64) for each in tries]
        tries += [knobs._replace(across=1, unroll=1, threads=64)]
        if any(band.sort for band in counter.layout.bands):
            tries += [tries[-1]._replace(keys=n) for n in (16, 4, 1)]
        return next(filter(None, (self._plan(counter, each) for each in tries)), None)

    def _plan(self, counter: Counter, knobs: Knobs) -> Plan | None:
        if (counter, knobs) not in self._settings:
            plan = None
            if factors := factors_for(counter.layout, knobs):
                key = counter, knobs.waves, *factors.values()
                if not self._plans.get(key):  # the least unroll may fit where others did not
                    self._plans[key] = plan_for(counter, knobs, factors)
                plan = self._plans[key]
            self._settings[counter, knobs] = plan
        return self._settings[counter, knobs]

    def _improve(self, count: int, sweeps: int, margin: float = _PROMISING) -> None:
        self._fronts.sort(key=lambda front: front[1].us)
        for place, (counter, plan) in enumerate(self._fronts[:count]):
            if plan.us <= margin * self.best.us:
                for _ in range(sweeps):
                    before, plan = plan, self._sweep(counter, plan)
                    if plan is before:
                        break
                self._fronts[place] = counter, plan
        self._fronts.sort(key=lambda front: front[1].us)

    def _sweep(self, counter: Counter, best: Plan) -> Plan:
        """Move each knob up or down for as long as that gains, looking past one that does not."""
        bands = counter.layout.bands
        for knob, values in _VALUES.items():
            if knob == "cluster":
                is_used = any(band.carriers for band in bands)
                values = tuple(n for n in values if is_used and n <= self.target.max_cluster)
            elif (knob == "waves" and not best.knobs.waves) or (
                knob == "across" and len(bands) < 2
            ):
                continue
            start = best.knobs
            now = getattr(start, knob)
            for side in ([n for n in values if n > now], [n for n in values if n < now][::-1]):
                misses = 0
                for value in side:
                    knobs = Knobs._make((start._asdict() | {knob: value}).values())
                    plan = self._plan(counter, knobs)
                    if plan and plan.us < best.us:
                        best = plan._replace(knobs=knobs)
                    elif plan and plan.us > best.us and (misses := misses + 1) > 1:
                        break
        return best
