"""The choice of regions: which nodes share a fusion, and when it runs among PyTorch's ops.

PyTorch's ops keep their order. Before each runs a region with what that op needs, and with
whatever else is ready and would otherwise read the same large tensors again.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from torch.fx import Graph, Node

from fusec.auto.nodes import MOST_PIECES
from fusec.torch.nodes import (
    aliased_by,
    aten,
    bytes_of,
    fills_up_to,
    is_item,
    is_view,
    operands_of,
    packet_of,
    prims,
    readers_of,
    selected,
    written_by,
)
from fusec.torch.sizes import Origins, symbols_of

_CHEAP = {
    *(getattr(aten, name) for name in ("add", "sub", "mul", "neg", "where", "clamp", "relu")),
    *(getattr(aten, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "logical_not")),
    *(getattr(aten, f"bitwise_{name}") for name in ("and", "or", "not")),
    *(aten._to_copy, aten.clone, aten.full, aten.full_like, aten.scalar_tensor, aten.arange),
    *(prims.convert_element_type, prims.iota, aten.logical_and, aten.empty, aten.empty_permuted),
}
_MOST_REPEATED_OPS = 24
_MOST_EXTRA_READ = 1.25  # a repeated value may read this much more than its stored copy would be
_LEAST_JOINED_BYTES = 1 << 16
_LEAST_SHARED = 0.25  # of a result's bytes, for it to be computed early


@dataclass
class Region:
    nodes: list[Node]  # in the graph's order
    inputs: list[Node]
    outputs: list[Node] = field(default_factory=list)
    spare: list[Node] = field(default_factory=list)  # inputs that it may overwrite


def choose_regions(graph: Graph, left: Container[Node], origins: Origins) -> list[Node | Region]:
    """The nodes in `left`, with regions between them. Views are for whoever needs them."""
    return _Chooser(graph, left, origins).steps()


class _Chooser:
    def __init__(self, graph: Graph, left: Container[Node], origins: Origins) -> None:
        self._nodes, self._left, self._origins = list(graph.nodes), left, origins
        self._position = {node: at for at, node in enumerate(self._nodes)}
        self._operands = {node: operands_of(node) for node in self._nodes}
        self._bytes = {node: bytes_of(node) for node in self._nodes}
        self._changed = {aliased_by(each) for node in self._nodes for each in written_by(node)}
        self._ends = {node for node in self._nodes if self._ends_a_region(node)}
        self._stored = (
            self._ends
            | {base for node in self._nodes if node in left for base in self._needs(node)}
            | {node for node in self._nodes if node not in left and written_by(node)}
        )
        self._waits_for = {node: self._prerequisites(node) for node in self._nodes}
        self._ready_after = self._readiness()
        self._repeated = self._repeatable()
        self._computed: set[Node] = set()

    def _ends_a_region(self, node: Node) -> bool:
        """Whether it joins many computed parts. A kernel that read it would compute them all."""
        if node in self._left or self._bytes[node] < _LEAST_JOINED_BYTES:
            return False
        parts = node.args[0] if node.target is aten.cat.default else []
        if (place := selected(node)) and not any(x.target is node.target for x in node.users):
            parts = [fill for _, fill in fills_up_to(node, place[0])]
        return len({x for x in map(aliased_by, parts) if x not in self._left}) > MOST_PIECES

    def _needs(self, node: Node) -> list[Node]:
        """The values of fusions that PyTorch's op reads, directly or through views."""
        found = []
        for each in () if self._origins.can_compute(node) else node.all_input_nodes:
            while each not in self._left and is_view(each):
                each = each.args[0]
            found += [each] * (each not in self._left)
        return found

    def _prerequisites(self, node: Node) -> list[Node]:
        """Its operands and, for a write, all that read the old value."""
        readers = [each for target in written_by(node) for each in readers_of(target)]
        return self._operands[node] + [each for each in readers if each < node]

    def _readiness(self) -> dict[Node, int]:
        """The position of the last of PyTorch's ops that each node must follow."""
        after, barrier = {}, -1
        for at, node in enumerate(self._nodes):
            if node in self._left:
                after[node] = at
                barrier = at if written_by(node) else barrier
            elif node in self._ends:
                after[node] = at
            else:
                first = self._waits_for[node] + (self._origins.nodes(symbols_of(node)) or [])
                after[node] = max([barrier, *(after[each] for each in first)])
        return after

    def _repeatable(self) -> set[Node]:
        """The nodes that each region computes for itself, as that moves no more bytes."""
        sources: dict[Node, set[Node]] = {}
        counts: dict[Node, int] = {}
        for node in self._nodes:
            if node in self._left or node in self._stored:
                continue
            operands = self._operands[node]
            read = set().union(*(sources.get(each, {each}) for each in operands))
            count = sum(counts.get(each, 0) for each in operands) + (not is_view(node))
            if is_view(node) or (
                packet_of(node) in _CHEAP
                and count <= _MOST_REPEATED_OPS
                and self._changed.isdisjoint(map(aliased_by, read))
                and self._total(read) <= _MOST_EXTRA_READ * self._bytes[node]
            ):
                sources[node], counts[node] = read, count
        return set(sources)

    def _total(self, nodes: Iterable[Node]) -> int:
        return sum(self._bytes[each] for each in nodes)

    def steps(self) -> list[Node | Region]:
        steps: list[Node | Region] = []
        for at, node in enumerate(self._nodes):
            if node in self._ends and (nodes := self._cone([node])):
                steps.append(self._region(nodes, at))
            if node not in self._left:
                continue
            wanted = self._needs(node)
            if node.op == "output" or written_by(node):  # nothing may be put off past these
                wanted += [
                    each
                    for each in self._nodes[:at]
                    if each not in self._left and each not in self._repeated
                ]
            if nodes := self._cone(wanted):
                steps.append(self._region(nodes, at))
            steps.append(node)
        owned: set[Node] = set()
        for region in steps:
            if isinstance(region, Region):
                own = [each for each in region.nodes if each in self._stored and each not in owned]
                region.outputs = own
                owned.update(own)
        return [step for step in steps if not isinstance(step, Region) or step.outputs]

    def _cone(self, roots: Iterable[Node], have: Container[Node] = ()) -> set[Node]:
        """The roots, and all that they wait for, as far as it is not yet computed."""
        found, pending = set(), list(roots)
        while pending:
            node = pending.pop()
            if node in found or node in have or node in self._left or node in self._computed:
                continue
            found.add(node)
            pending += self._waits_for[node]
            if not is_view(node):  # an op's results come together
                pending += filter(is_item, node.users)
        return found

    def _read_by(self, nodes: set[Node]) -> set[Node]:
        return {each for node in nodes for each in self._operands[node]} - nodes

    def _region(self, nodes: set[Node], now: int) -> Region:
        touched = nodes | self._read_by(nodes)
        for goal in self._goals_near(touched, now):
            cone = self._cone([goal], nodes)
            read = self._read_by(cone)
            shared = read & touched
            largest = max((self._bytes[each] for each in cone | read), default=0)
            if shared and self._total(shared) >= _LEAST_SHARED * largest:
                nodes |= cone
                touched |= cone | read
        inputs = self._read_by(nodes)
        self._computed |= nodes - self._repeated
        self._stored |= {each for each in inputs if each not in self._left}
        order = self._position.__getitem__
        return Region(sorted(nodes, key=order), sorted(inputs, key=order))

    def _goals_near(self, touched: set[Node], now: int) -> list[Node]:
        """What follows from `touched`, is ready, and is either to be stored or a reduction."""
        found, pending = set(), [user for node in touched for user in node.users]
        while pending:
            node = pending.pop()
            if node in found or node in self._left or node in self._computed:
                continue
            if self._ready_after[node] < now:
                found.add(node)
                pending += node.users

        def is_goal(node: Node) -> bool:
            largest = max((self._bytes[each] for each in self._operands[node]), default=0)
            shrinks = not is_view(node) and not is_item(node) and 8 * self._bytes[node] <= largest
            return node in self._stored or shrinks

        return sorted(filter(is_goal, found), key=self._position.__getitem__)
