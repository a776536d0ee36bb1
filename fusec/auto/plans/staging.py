"""The tensor that holds a stream while it changes layout."""

from __future__ import annotations

from collections.abc import Sequence

from fusec.auto.anchors import Graph, Read
from fusec.auto.plans.plan import Staging
from fusec.auto.space import Dimensions, Member, Space, Stream
from fusec.symbolic import product


def stagings_for(
    space: Space, graph: Graph, streams: Sequence[Stream], in_shared: bool
) -> tuple[Staging, ...]:
    """For those of `streams` that have such a tensor."""
    found: dict[str, Staging] = {}
    for stream in streams if not space.selectors else ():
        staged = _stored(space, stream) if stream.is_store else _loaded(space, graph, stream)
        if staged:
            found.setdefault(staged[0], Staging(stream, *staged, in_shared))
    return tuple(found.values())


def _stored(space: Space, stream: Stream) -> tuple[str, tuple[Dimensions, ...]] | None:
    """An output is first computed in a copy, if nothing else needs it."""
    fusion, node = space.context.fusion, stream.members[0].node
    if node.anchor.op.needs_loops or fusion.consumers(node.name) or node.name in fusion.inplace:
        return None
    return node.name, ()


def _loaded(
    space: Space, graph: Graph, stream: Stream
) -> tuple[str, tuple[Dimensions, ...]] | None:
    """The first tensor on the way from a load that only this kernel reads, and in one way.

    A tensor has one schedule, so it cannot be staged for some of its readers alone.
    """
    fusion = space.context.fusion
    members = {member.node.anchor: member for member in space.members if not member.node.origins}
    read: Read | None = stream.reads[0] if stream.reads else None
    while read and (read is stream.reads[0] or read.name not in graph.anchors):
        ways = {_runs(space, members.get(each.anchor), each) for each in graph.reads[read.name]}
        runs = ways.pop()
        if runs and not ways and set(stream.strides) <= {each for run in runs for each in run}:
            return read.name, runs
        read = read.by
        if read and sum(map(fusion.is_tensor, fusion.producers(read.name))) > 1:
            break
    return None


def _runs(space: Space, member: Member | None, read: Read) -> tuple[Dimensions, ...]:
    """The dimensions that make up each axis of a tensor; () unless they are all of each."""
    if member is None:
        return ()
    runs = []
    for axis, form in zip(
        space.context.fusion[read.name].axes, member.node.forms(read), strict=True
    ):
        if form is None:
            return ()
        steps = sorted(space.steps(member, form), key=lambda step: -space.context.value(step[1]))
        run = tuple(each for each, _ in steps)
        dense = [product(each.extent for each in run[n + 1 :]) for n in range(len(run))]
        whole = axis.is_broadcast or product(each.extent for each in run) == axis.extent
        if not whole or dense != [stride for _, stride in steps]:
            return ()
        runs.append(run)
    used = [each for run in runs for each in run]
    return tuple(runs) if len(set(used)) == len(used) else ()
