"""The segmenter: merge the kernels that save the most estimated time, until none saves any."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count, groupby, pairwise

from fusec.auto.anchors import Graph
from fusec.auto.context import AUTOMATIC, Context
from fusec.auto.nodes import Node
from fusec.auto.plans.plan import Plan, Scope
from fusec.auto.plans.search import Search
from fusec.auto.segment.partials import split_at_partials
from fusec.auto.space import Space, Unfusible
from fusec.cost.model import memory_us
from fusec.errors import Refusal

_MOST_NODES, _MOST_OFFERS = 64, 8  # of a kernel; they keep planning linear
_MOST_TENSORS = 512
# A fusion that is this close to its floor as one kernel is not taken apart.
_NEAR_THE_FLOOR, _AT_THE_FLOOR = 1.25, 1.03


@dataclass(eq=False)
class Segment:
    """The nodes of one kernel."""

    nodes: list[Node]  # producers first
    search: Search
    plan: Plan | None = None  # once it is settled
    needs: set[Segment] = field(default_factory=set)
    feeds: set[Segment] = field(default_factory=set)
    is_merged: bool = False

    @property
    def name(self) -> str:
        node = self.search.space.members[-1].node
        return f"{node.name}.merged" if node.origins else node.name

    @property
    def us(self) -> float:
        return (self.plan or self.search.best).us


class Segmenter:
    def __init__(
        self,
        context: Context,
        graph: Graph,
        nodes: dict[str, Node],
        apart: Set[frozenset[str]],
        choose: Callable[[Segment], Plan],
        levels: Mapping[str, int],
    ) -> None:
        """`apart` are kernels that lowering has refused; `choose` settles a kernel's plan."""
        self.context, self.graph, self.apart, self.choose = context, graph, apart, choose
        self.nodes, self.levels = dict(nodes), levels  # calls of cuBLAS part the levels
        self.places = {name: 2 * place for place, name in enumerate(nodes)}
        self.homes: dict[str, Segment] = {}
        self.reasons: dict[tuple[str, str], str] = {}  # why a reader is not with its producer
        self._offers: list[tuple[tuple[float, ...], int, list[Segment], Search | None]] = []
        self._numbers = count()
        self._neighbours: dict[str, dict[str, None]] = {name: {} for name in nodes}

    def run(self, earlier: Mapping[str, Segment]) -> list[Segment]:
        """The kernels in order, each with its plan. `earlier` are the `homes` of another draft."""
        self._find_neighbours()
        for nodes in self._components():
            whole = self._whole(nodes)
            for each in [whole] if whole else self._first_cuts(nodes, earlier):
                self._add(each)
        for segment in self._segments():
            self._connect(segment)
        for segment in self._segments():
            self._offer_around(segment, later_only=True)
        self._merge()
        settled: list[Segment] = []
        while len(settled) < len(order := self._in_order()):
            settled = [each for each in order if each.plan]
            done = set(settled)
            for segment in order:
                if not segment.plan and segment.needs <= done:
                    segment.plan = self.choose(segment)
                    settled.append(segment)
                    if not self._add_merging_nodes(segment, segment.plan):
                        done.add(segment)
            self._merge()
        return order

    def _find_neighbours(self) -> None:
        """Nodes that pass a value, and the next among those that load or compute a tensor."""
        pairs = [(node.name, link.producer) for node in self.nodes.values() for link in node.links]
        for name, reads in self.graph.reads.items():
            users = {read.anchor.name for read in reads} | ({name} & self.nodes.keys())
            ordered = sorted(users, key=self.places.__getitem__)
            pairs += [*pairwise(ordered), *zip(ordered, ordered[2:], strict=False)]
        for one, other in pairs:
            self._neighbours[one][other] = self._neighbours[other][one] = None

    def _components(self) -> Iterator[list[Node]]:
        seen: set[str] = set()
        for start in self.nodes:
            if start not in seen:
                seen.add(start)
                names = [start]
                for name in names:
                    names += [each for each in self._neighbours[name] if each not in seen]
                    seen.update(self._neighbours[name])
                yield [self.nodes[name] for name in sorted(names, key=self.places.__getitem__)]

    def _search(self, nodes: list[Node]) -> Search:
        if len({self.levels.get(node.anchor.name) for node in nodes}) > 1:
            raise Unfusible("a call of cuBLAS runs between them")
        if len(nodes) > _MOST_NODES:
            raise Unfusible(f"a kernel takes at most {_MOST_NODES} tensors with loops of their own")
        if len(nodes) > 1 and frozenset(node.name for node in nodes) in self.apart:
            raise Unfusible("lowering cannot show that the threads hold what they would read")
        if len(nodes) > 1 and len({each.name for n in nodes for each in n.loads}) > _MOST_TENSORS:
            raise Unfusible(f"a kernel takes at most {_MOST_TENSORS} tensors")
        space = Space(self.context, nodes)
        try:
            return Search(space, self.graph)
        except Unfusible:
            if len(nodes) > 1:
                raise
        space.tied, space.apart = set(), set()  # so lowering stages what it changes in place
        return Search(space, self.graph)

    def _alone(self, node: Node) -> Segment:
        try:
            return Segment([node], self._search([node]))
        except Unfusible as reason:
            raise Refusal(f"{reason}; schedule it by hand", AUTOMATIC) from None

    def _first_cuts(self, nodes: list[Node], earlier: Mapping[str, Segment]) -> Iterator[Segment]:
        """A kernel for each node; but very many start from the cuts that were found before."""
        known = earlier if len(nodes) > _MOST_NODES else {}
        for _, run in groupby(nodes, lambda node: known.get(node.name, node)):
            together = list(run)
            try:
                yield Segment(together, self._search(together))
            except Unfusible:
                yield from map(self._alone, together)

    def _whole(self, nodes: list[Node]) -> Segment | None:
        try:
            search = self._search(nodes)
        except Unfusible:
            return None
        streams, target = search.space.streams, self.context.target
        moved = {(each.name, each.is_store): each.moved for each in streams}
        written = sum(size for (_, is_store), size in moved.items() if is_store)
        floor = memory_us(sum(moved.values()) - written, written, target) + 2 * target.launch_us
        # Where a reduction takes a loop or a cluster, a later kernel may finish it better.
        is_local = all(
            f.is_held and f.scope is not Scope.CLUSTER for f in search.best.factors.values()
        )
        most = _AT_THE_FLOOR * floor
        if is_local and all(
            len(b.members) == len(nodes) or not f.is_spread for b, f in search.best.factors.items()
        ):
            floor += search.best.estimate.arithmetic_us  # which no block repeats, and no cut saves
        most = _NEAR_THE_FLOOR * floor if is_local else most
        is_good = self.context.goal.stays_whole or search.best.us <= most
        return Segment(nodes, search) if is_good else None

    def _add(self, segment: Segment) -> None:
        self.homes.update((node.name, segment) for node in segment.nodes)

    def _segments(self) -> list[Segment]:
        return list(dict.fromkeys(self.homes.values()))

    def _connect(self, segment: Segment) -> None:
        for node in segment.nodes:
            segment.needs.update(self.homes[link.producer] for link in node.links)
            segment.feeds.update(self.homes[name] for name in node.readers)
        segment.needs.discard(segment)
        segment.feeds.discard(segment)
        for each in segment.needs:
            each.feeds = {other for other in each.feeds if not other.is_merged} | {segment}
        for each in segment.feeds:
            each.needs = {other for other in each.needs if not other.is_merged} | {segment}

    def _place(self, segment: Segment) -> int:
        return self.places[segment.nodes[-1].name]

    def _with_those_between(self, segments: Iterable[Segment]) -> list[Segment]:
        """A kernel that one of them feeds and another needs must be merged too."""
        given = set(segments)
        reached: list[set[Segment]] = []
        for way in ("feeds", "needs"):
            found, pending = set(given), list(given)
            while pending and len(found) <= _MOST_NODES * 64:
                fresh = getattr(pending.pop(), way) - found
                found |= fresh
                pending += fresh
            reached.append(found if not pending else set(self._segments()))
        return sorted(reached[0] & reached[1], key=self._place)

    def _offer_around(self, segment: Segment, later_only: bool = False) -> None:
        names = (name for node in segment.nodes for name in self._neighbours[node.name])
        others = [each for each in dict.fromkeys(map(self.homes.get, names)) if each]
        others = [each for each in others if each is not segment and not each.plan]
        if later_only:
            others = [each for each in others if self._place(each) > self._place(segment)]
        others.sort(key=lambda each: abs(self._place(each) - self._place(segment)))
        for other in others[:_MOST_OFFERS]:
            self._offer(min(segment.us, other.us), [segment, other])

    def _offer(self, saving: float, parts: list[Segment], search: Search | None = None) -> None:
        """Until a merge has been planned, it is taken to save all of the shorter kernel."""
        # Of like savings, the smaller merge goes first, so that a large kernel is built by halves.
        key = -float(f"{saving:.1g}"), not search, sum(len(each.nodes) for each in parts)
        heappush(self._offers, (key, next(self._numbers), parts, search))

    def _try(self, one: Segment, other: Segment) -> None:
        parts = self._with_those_between([one, other])
        nodes = sorted((n for each in parts for n in each.nodes), key=lambda n: self.places[n.name])
        apart = sum(each.us for each in parts)
        try:
            if any(each.plan for each in parts):
                raise Unfusible("a reduction between them is spread across blocks")
            search = self._search(nodes)
            if search.best.us >= apart:
                times = f"{search.best.us:.1f} us, against {apart:.1f} us"
                raise Unfusible(f"one kernel for both is estimated at {times}")
            self._offer(apart - search.best.us, parts, search)
        except Unfusible as reason:
            for reader, producer in ((one, other), (other, one)):
                names = {node.name for node in producer.nodes}
                links = ((node, link) for node in reader.nodes for link in node.links)
                found = ((link.producer, n.name) for n, link in links if link.producer in names)
                self.reasons |= dict.fromkeys(found, str(reason))

    def _merge(self) -> None:
        while self._offers:
            *_, parts, search = heappop(self._offers)
            if any(each.is_merged or each.plan for each in parts):
                continue
            if search is None:
                self._try(*parts)
            elif len(self._with_those_between(parts)) == len(parts):
                for each in parts:
                    each.is_merged = True
                merged = Segment([member.node for member in search.space.members], search)
                self._add(merged)
                self._connect(merged)
                self._offer_around(merged)

    def _add_merging_nodes(self, segment: Segment, plan: Plan) -> bool:
        """What merges a kernel's partial results is a node again, and may join its readers."""
        pairs = split_at_partials(plan, self.nodes.keys())
        for partial, final in pairs:
            self.nodes |= {partial.name: partial, final.name: final}
            self.places[partial.name] = self.places[final.name] - 1
            self._neighbours[partial.name] = {}
            segment.nodes = [partial if n.name == final.name else n for n in segment.nodes]
            self.homes[partial.name] = segment
            for link in partial.links:
                self.nodes[link.producer].readers -= {final.name}
                self.nodes[link.producer].readers |= {partial.name}
        finals = [self._alone(final) for _, final in pairs]
        for one, other in pairwise(final.name for _, final in pairs):
            self._neighbours[one][other] = self._neighbours[other][one] = None
        for each in finals:
            self._add(each)
        for each in (segment, *segment.feeds) if finals else ():
            each.needs, each.feeds = set(), set()
            self._connect(each)
        for each in finals:
            self._connect(each)
        for each in finals:
            self._offer_around(each)
        return bool(finals)

    def _in_order(self) -> list[Segment]:
        """Producers first; otherwise what overwrites an input comes after what may read it."""
        segments = self._segments()
        waiting = {each: len(each.needs) for each in segments}
        ready: list[tuple[int, bool, int, Segment]] = []

        def release(segment: Segment) -> None:
            overwrites = any(node.name in self.context.fusion.inplace for node in segment.nodes)
            level = self.levels.get(segment.nodes[0].anchor.name, 0)
            heappush(ready, (level, overwrites, self._place(segment), segment))

        for segment in segments:
            if not waiting[segment]:
                release(segment)
        order = []
        while ready:
            order.append(heappop(ready)[-1])
            for each in order[-1].feeds:
                waiting[each] -= 1
                if not waiting[each]:
                    release(each)
        assert len(order) == len(segments)
        return order
