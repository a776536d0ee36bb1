"""The iteration space of one kernel: the dimensions that its nodes share, and what each moves.

Two nodes' indices are one dimension if they step through a tensor alike. Where one takes in a
step what the other takes in several, its index is split. A reader that has all of its producer's
dimensions finds each element in its own thread, whatever the tiling.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from math import prod

from fusec.auto.anchors import Read
from fusec.auto.context import Context, alignment_of
from fusec.auto.nodes import MOST_PIECES, Access, Form, Link, Node
from fusec.cost.instructions import Instructions
from fusec.ir.ops import Scatter
from fusec.lower.repeats import MOST_ROWS
from fusec.symbolic import ZERO, Expr, exact_quotient

ALIGNMENT = 64  # elements; no vector or sector cares for more


class Unfusible(Exception):
    """Why some nodes cannot share a kernel."""


class Dimension:
    __slots__ = ("extent", "is_selector", "multiple", "parts", "size", "users")

    def __init__(self, context: Context, extent: Expr, users: int) -> None:
        self.extent, self.size = extent, context.estimate(extent)
        self.multiple = alignment_of(extent, ALIGNMENT)
        self.users = users  # a bit for each member that has it
        self.is_selector = False  # constants pick from it, so one thread takes all of it
        self.parts: tuple[Dimension, ...] = ()  # what it has become, outermost first

    def leaves(self) -> tuple[Dimension, ...]:
        return tuple(leaf for part in self.parts for leaf in part.leaves()) or (self,)


Dimensions = tuple[Dimension, ...]


@dataclass(eq=False)
class Member:
    node: Node
    indices: dict[str, Dimensions]
    dimensions: frozenset[Dimension] = frozenset()
    carried: frozenset[Dimension] = frozenset()
    sources: list[Member] = field(default_factory=list)  # the members that it reads
    is_read: bool = False  # by another member
    is_stored: bool = False
    crossed: frozenset[Dimension] = frozenset()  # along which readers take other threads' elements

    @property
    def in_order(self) -> list[Dimension]:
        """Its dimensions as its own axes have them, outermost first."""
        return [each for run in self.node.runs for i in run.indices for each in self.indices[i]]

    @property
    def along(self) -> list[Dimension]:
        return [each for each in self.in_order if each in self.carried]

    @cached_property
    def elements(self) -> int:
        return prod(each.size for each in self.dimensions)


@dataclass(eq=False)
class Stream:
    """The accesses to one tensor that differ only in their offset."""

    name: str
    bits: int  # of an element
    bytes: int  # of the whole tensor
    strides: dict[Dimension, int]  # the least first
    multiples: dict[Dimension, int]  # what each stride is sure to be a multiple of
    irregular: frozenset[Dimension]
    looks_up: bool
    is_store: bool
    offsets: set[int] = field(default_factory=set)
    members: list[Member] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)

    @cached_property
    def element_bytes(self) -> int:
        return max(1, self.bits // 8)

    @cached_property
    def summed_along(self) -> frozenset[Dimension]:
        """Along these, a scatter's neighbouring updates may be of one element, and added first."""
        op = self.members[0].node.anchor.op
        return (
            self.irregular
            if self.is_store and isinstance(op, Scatter) and op.accumulate
            else frozenset()
        )

    @cached_property
    def moved(self) -> int:
        """The bytes of its distinct elements."""
        count = prod(each.size for each in self.strides) * len(self.offsets)
        return min(self.bytes, count * self.bits // 8)


def _picks_from_few(strides: dict[Dimension, Expr], offset: int) -> bool:
    """Whether an offset is a position along these dimensions, and a thread can hold them all."""
    sizes = [(stride.constant, each.extent.constant) for each, stride in strides.items()]
    if not all(stride and size for stride, size in sizes):
        return False
    for each in sorted(strides, key=lambda each: -(strides[each].constant or 0)):
        stride = strides[each].constant or 1
        offset -= stride * min(each.size - 1, max(0, offset // stride))
    return offset == 0 and prod(each.size for each in strides) <= MOST_PIECES


class Space:
    def __init__(self, context: Context, nodes: Sequence[Node]) -> None:
        """`nodes` has producers first."""
        self.context = context
        self._has_order = any(node.is_ordered for node in nodes)
        self.members = [
            Member(node, {i: (Dimension(context, e, 1 << n),) for i, e in node.extents.items()})
            for n, node in enumerate(nodes)
        ]
        by_name = {member.node.name: member for member in self.members}
        links = [
            (member, by_name[link.producer], link)
            for member in self.members
            for link in member.node.links
            if link.producer in by_name
        ]
        for reader, producer, link in links:
            if producer.node.anchor.op.ends_kernel or reader.node.anchor.op.base in by_name:
                whole = reader.node.anchor.op.base or ""
                name = whole if whole in by_name else producer.node.name
                raise Unfusible(f"{name} is complete only when its kernel ends")
            for theirs, ours in zip(producer.node.axes, link.axes, strict=True):
                self._join(producer, theirs or {}, reader, ours or {})
        self._join_by_data(by_name)
        for member in self.members:
            node = member.node
            member.indices = {i: dims[0].leaves() for i, dims in member.indices.items()}
            member.dimensions = frozenset(d for dims in member.indices.values() for d in dims)
            member.carried = frozenset(d for index in node.carried for d in member.indices[index])
            is_output = any(name in context.fusion.outputs for name in node.anchor.op.results)
            member.is_stored = is_output or any(each not in by_name for each in node.readers)
        self.selectors = {d for m in self.members for i in m.node.selectors for d in m.indices[i]}
        for reader, producer, link in links:
            self._connect(reader, producer, link)
        listed = (d for member in self.members for dims in member.indices.values() for d in dims)
        self.dimensions = list(dict.fromkeys(listed))
        self.streams = self._streams(by_name)
        self.loads: dict[str, list[Stream]] = {}
        for stream in (each for each in self.streams if not each.is_store):
            self.loads.setdefault(stream.name, []).append(stream)
        # Whatever reads what an in-place output replaces must be in the block that replaces it.
        self.tied = {d for m in self.members for index in m.node.tied for d in m.indices[index]}
        for member in self.members:
            if (
                context.fusion.inplace.get(member.node.name) in self.loads
                and not member.node.anchor.op.base
            ):
                self.tied |= set(self.dimensions) - member.dimensions
        # Of more positions than a block can compare, lowering counts which are repeated.
        scattered = [self._scattered(member) for member in self.members]
        self.counted = [each for each in scattered if prod(d.size for d in each) > MOST_ROWS]
        self.apart = {d for each in scattered if each not in self.counted for d in each}
        self.selectors.difference_update(*scattered)
        for each in self.selectors:
            each.is_selector = True

    def _scattered(self, member: Member) -> Dimensions:
        """The positions of a scatter into a pool that the kernel also reads: a block for each."""
        node = member.node
        pool, axis = self.context.fusion.inplace.get(node.name), node.anchor.op.indexed_axis
        if axis is None or not (node.anchor.op.base and pool in self.loads):
            return ()
        runs = (run for run in node.runs if node.anchor.tensor.initial_loop[axis] in run.loops)
        return tuple(each for run in runs for i in run.indices for each in member.indices[i])

    def steps(self, member: Member, form: Form) -> list[tuple[Dimension, Expr]]:
        """Each dimension of a form, with its stride."""
        found = []
        for index, stride in form.items():
            for leaf in reversed([x for each in member.indices[index] for x in each.leaves()]):
                found.append((leaf, stride))
                stride = stride * leaf.extent
        return found

    def _join(self, one: Member, first: Form, other: Member, second: Form) -> None:
        if not (first and second):
            return
        while True:
            ours, theirs = self.steps(one, first), self.steps(other, second)
            if not (self._split(ours, theirs) or self._split(theirs, ours)):
                break
        offered = {(stride, each.extent): each for each, stride in ours}
        for each, stride in theirs:
            twin = offered.get((stride, each.extent))
            if twin and not (twin.parts or each.parts or twin.users & each.users):
                each.parts = (twin,)
                twin.users |= each.users

    def _split(
        self, ours: list[tuple[Dimension, Expr]], theirs: list[tuple[Dimension, Expr]]
    ) -> bool:
        """Split one of our dimensions where one of theirs starts, or ends as a slice does."""
        context = self.context
        edges = [stride for _, stride in theirs]
        if not self._has_order:  # a scan's or a sort's axis stays whole
            edges += [stride * each.extent for each, stride in theirs]
        starts = [(context.value(edge), edge) for edge in edges]
        for each, stride in ours:
            least = context.value(stride)
            for value, start in starts:
                if least < value < least * each.size and (inner := exact_quotient(start, stride)):
                    outer = exact_quotient(each.extent, inner)
                    if outer is not None and not any(d is each for d, _ in theirs):
                        each.parts = tuple(
                            Dimension(context, e, each.users) for e in (outer, inner)
                        )
                        return True
        return False

    def _join_by_data(self, by_name: dict[str, Member]) -> None:
        """Members that load one tensor, or compute one, should meet its elements together."""
        first: dict[Hashable, tuple[Member, Form]] = {}
        pairs: list[tuple[int, Member, Form, Member, Form]] = []
        for member in self.members:
            node = member.node
            for index, origin in (node.origins or {}).items():
                form = {index: ZERO + 1}
                pairs.append((0, *first.setdefault(origin, (member, form)), member, form))
            seen = set()
            for access in (*node.loads, *node.stores[:1]) if node.origins is None else ():
                if access.name not in seen and (access.name not in by_name or not access.read):
                    seen.add(access.name)
                    form = {i: s for i, s in access.strides.items() if i not in access.irregular}
                    size = self.context.elements_of(access.name)
                    pairs.append(
                        (size, *first.setdefault(access.name, (member, form)), member, form)
                    )
        for _, one, ours, other, theirs in sorted(pairs, key=lambda pair: -pair[0]):
            if one is not other:
                self._join(one, ours, other, theirs)
        # Rows that are looked up, and values that no memory holds, leave only the shapes to go by.
        for one, other in pairwise(self.members):
            shapes = ([x for d in m.indices.values() for x in d[0].leaves()] for m in (one, other))
            for mine, yours in zip(*shapes, strict=False):
                if mine.extent != yours.extent:
                    break
                if not (mine.parts or yours.parts or mine.users & yours.users):
                    yours.parts = (mine,)
                    mine.users |= yours.users

    def _connect(self, reader: Member, producer: Member, link: Link) -> None:
        reader.sources += [producer] * (producer not in reader.sources)
        producer.is_read = True
        held = set()
        for theirs, ours, offset in zip(producer.node.axes, link.axes, link.offsets, strict=True):
            if theirs is not None and ours is not None:
                steps, used = dict(self.steps(producer, theirs)), dict(self.steps(reader, ours))
                if used.items() <= steps.items():
                    picked = {each: steps[each] for each in steps if each not in used}
                    if _picks_from_few(picked, offset):
                        held |= set(steps)
                        self.selectors |= set(picked)
        # Lowering leaves a sort's results where all threads of the block can read them.
        is_gathered = producer.node.is_reduction or producer.node.is_sort
        kept = producer.dimensions - (producer.carried if is_gathered else set())
        producer.crossed |= kept - held
        if producer.crossed and producer.is_stored:
            names = reader.node.name, producer.node.name
            raise Unfusible("{} reads elements of {} that other threads store".format(*names))

    def _streams(self, by_name: dict[str, Member]) -> list[Stream]:
        fusion = self.context.fusion
        found: dict[Hashable, Stream] = {}
        for member in self.members:
            node = member.node
            held = {name for each in member.sources for name in each.node.anchor.op.results}
            loads = [(access, False) for access in node.loads if access.name not in held]
            stores = [(access, True) for access in node.stores if member.is_stored]
            for access, is_store in loads + stores:
                steps = self.steps(member, access.strides)
                key = access.name, is_store, frozenset(steps)
                if key not in found:
                    size = fusion[node.name if node.origins and not is_store else access.name].dtype
                    found[key] = self._stream(member, access, steps, size.bits, is_store)
                stream = found[key]
                stream.offsets.add(access.offset)
                stream.members += [member] * (member not in stream.members)
                stream.reads += [access.read] if access.read else []
        return [each for each in found.values() if not self._joins_wider(each, found.values())]

    def _joins_wider(self, stream: Stream, streams: Iterable[Stream]) -> bool:
        """Make it part of a load that has the same elements, along selectors that it picks from."""
        for other in streams if self.selectors and not stream.is_store else ():
            further = {d: ZERO + n for d, n in other.strides.items() if d not in stream.strides}
            is_wider = further and stream.strides.items() <= other.strides.items()
            if is_wider and other.name == stream.name and further.keys() <= self.selectors:
                gaps = (offset - min(other.offsets) for offset in stream.offsets)
                if not other.is_store and all(_picks_from_few(further, each) for each in gaps):
                    other.members += [m for m in stream.members if m not in other.members]
                    return True
        return False

    def _stream(
        self,
        member: Member,
        access: Access,
        steps: list[tuple[Dimension, Expr]],
        bits: int,
        is_store: bool,
    ) -> Stream:
        context = self.context
        strides = sorted(((d, abs(context.value(s))) for d, s in steps), key=lambda pair: pair[1])
        is_partial = access.name not in context.fusion.tensors
        elements = member.elements if is_partial else context.elements_of(access.name)
        bits = max(bits, 32) if is_partial else bits
        return Stream(
            access.name,
            bits,
            max(1, elements * bits // 8),
            dict(strides),
            {each: alignment_of(stride, ALIGNMENT) for each, stride in steps},
            frozenset(each for index in access.irregular for each in member.indices[index]),
            access.looks_up,
            is_store,
        )

    def work(self) -> Iterable[tuple[tuple[str, int], Member, Instructions, frozenset[Dimension]]]:
        """Each op that a member computes, with the dimensions along which its value changes."""
        for member in self.members:
            spans: dict[frozenset[str], frozenset[Dimension]] = {}
            for key, (cost, indices) in member.node.work.items():
                if indices not in spans:
                    spans[indices] = frozenset(d for i in indices for d in member.indices[i])
                yield key, member, cost, spans[indices]
