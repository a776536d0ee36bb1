"""A second opinion on a plan, from the estimate of its lowered kernel.

The planner counts without lowering, so it can miss what lowering makes of an index. Where the two
estimates are far apart, other layouts are lowered too. Either estimate may be the wrong one, so
the least product of the two wins.
"""

from collections.abc import Sequence

from fusec.auto.choice import Tuning
from fusec.auto.segment.segmenter import Segment
from fusec.cost.program import ProgramCost

_FAR_APART = 1.5  # nine in ten estimates of either kind are within a quarter of the time
_FAST = 0.85  # of the memory limit
_MOST_LAYOUTS = 3
_LEAST_LOSS = 0.15  # of the whole fusion's time


def other_layouts(
    segments: Sequence[Segment], stored: Sequence[Sequence[str]], cost: ProgramCost, given: Tuning
) -> list[Tuning]:
    """For the kernel that the planner seems to have misjudged most, unless its plan is `given`."""
    if cost.share > _FAST:
        return []
    losses: list[tuple[float, Segment]] = []
    for launch in cost.kernels:
        pairs = zip(segments, stored, strict=True)
        own = [segment for segment, names in pairs if not set(names).isdisjoint(launch.writes)]
        if own and launch.time.us > _FAR_APART * (planned := sum(each.us for each in own)):
            losses.append((launch.time.us - planned, max(own, key=lambda each: each.us)))
    loss, segment = max(losses, key=lambda pair: pair[0], default=(0, None))
    if not segment or loss < _LEAST_LOSS * cost.us or segment.name in given:
        return []
    if any(node.is_sort for node in segment.nodes):  # its plan is not chosen by time
        return []
    ranks: dict[object, int] = {}
    for rank, plan in enumerate(segment.search.runners_up()):
        if plan.us < segment.us + loss / 2:
            ranks.setdefault(plan.layout, rank)
    return [{**given, segment.name: rank} for rank in [*ranks.values()][1 : _MOST_LAYOUTS + 1]]
