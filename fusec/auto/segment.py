"""A segment: the anchors of one kernel, all seen as the same rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fusec.auto.anchors import Anchor, Read
from fusec.auto.choice import KernelChoice
from fusec.auto.context import Context
from fusec.auto.layouts import Layout, address_in, counter, layouts_of_height, seen_from
from fusec.auto.loops import Loops
from fusec.symbolic import Expr
from fusec.target import VECTOR_BYTES


class Segment:
    """Each scheduler is a subclass: it says which anchors fit, and gives them loops."""

    keeps_elements = True  # a member can read another's element at the same row and column
    is_tail = False

    def __init__(self, context: Context, reference: Layout) -> None:
        self.context, self.reference = context, reference
        self.height, self.width = reference.height, reference.width
        self.members: dict[str, Layout] = {}
        self.loads: dict[tuple[str, Expr], Read] = {}  # by tensor and address
        self.passes_within = False  # some member reads another
        self.tail: Segment | None = None  # the kernel that merges its partial results
        self.unfinished: set[str] = set()  # the members that the tail completes
        self.started: dict[str, Loops] = {}  # members whose first steps are written
        self.stored: list[str] = []
        self.cuts: dict[str, str] = {}
        self.parameters: dict[str, int] = {}
        self.alternatives: dict[str, tuple[int, ...]] = {}

    @property
    def scheduler(self) -> str:
        raise NotImplementedError

    @property
    def references(self) -> tuple[str, ...]:
        return (self.reference.anchor.name,)

    def rejections(self) -> dict[str, str]:
        """Why each other scheduler is not used."""
        raise NotImplementedError

    def refuses(self, layout: Layout) -> str:
        """Why an anchor, laid out like this, cannot have this kernel's loops; "" if it can."""
        raise NotImplementedError

    def write(self) -> None:
        """Write the steps that give each member its loops."""
        raise NotImplementedError

    def choice(self) -> KernelChoice:
        return KernelChoice(
            self.scheduler,
            tuple(self.stored),
            self.references,
            self.rejections(),
            self.cuts,
            self.parameters,
            self.alternatives,
            self.is_tail,
        )

    def parameter(self, name: str, default: int, alternatives: Sequence[int] = ()) -> int:
        name = "tail_" * self.is_tail + name
        self.parameters[name] = int(self.context.tuning.get(name, default))
        self.alternatives[name] = tuple(alternatives)
        return self.parameters[name]

    def layouts(self, anchor: Anchor) -> Iterator[Layout]:
        rows = [self.members[n].locate(read.at)[0] for n, read in self.reads_of_members(anchor)]
        if not anchor.is_reduction:
            yield from layouts_of_height(self.context, anchor, self.height, rows)

    def reads_of_members(self, anchor: Anchor) -> list[tuple[str, Read]]:
        leaders = ((self.context.fusion.siblings(read.name)[0], read) for read in anchor.reads)
        return [(name, read) for name, read in leaders if name in self.members]

    def cannot_read(self, layout: Layout) -> str:
        """Why the threads of a new member would not hold what it reads of the others."""
        view = layout.view()
        for name, read in self.reads_of_members(layout.anchor):
            producer, reader = self.members[name], layout.anchor.name
            if producer.anchor.ends_kernel or not self.context.goal.fuse:
                return f"{name} is complete only when its kernel ends"
            row, column = producer.locate(seen_from(view, read))
            if row != counter("row", self.height):
                return f"{reader} reads elements of {name} that other blocks compute"
            if producer.columns and not producer.anchor.is_reduction:
                if (layout.width, column) != (producer.width, counter("column", producer.width)):
                    return f"{reader} reads elements of {name} that other threads compute"
                if not self.keeps_elements or layout.width != self.width:
                    return f"a row of {name} is too long to stay in registers"
        return ""

    def loads_of(self, layout: Layout) -> dict[tuple[str, Expr], Read]:
        view, leader = layout.view(), self.context.fusion.siblings
        from_memory = [r for r in layout.anchor.reads if leader(r.name)[0] not in self.members]
        return {(read.name, address_in(self.context, view, read)): read for read in from_memory}

    def add(self, layout: Layout) -> None:
        self.passes_within |= bool(self.reads_of_members(layout.anchor))
        self.loads |= self.loads_of(layout)
        self.members[layout.anchor.name] = layout

    @property
    def streamed(self) -> list[tuple[str, Expr]]:
        """The loads that bring new data with each element."""
        along = "column" if self.reference.columns else "row"
        return [
            key for key, read in self.loads.items() if not read.repeated and along in key[1].names
        ]

    @property
    def stored_elements(self) -> list[str]:
        """The members that are stored for each row and column."""
        return [
            name
            for name, layout in self.members.items()
            if name in self.stored and not layout.anchor.is_reduction and layout.width == self.width
        ]

    def lanes(self) -> int:
        """Elements in a vector: 16 bytes of the widest type that each element moves."""
        fusion = self.context.fusion
        moved = [name for name, _ in self.streamed] + self.stored_elements
        widest = max((fusion[name].dtype.size for name in moved), default=4)
        return VECTOR_BYTES // widest if self.context.goal.vectors else 1

    def loops(self) -> Iterator[tuple[Layout, Loops]]:
        for name, layout in self.members.items():
            yield layout, self.started.get(name) or self.first_loops(layout)

    def first_loops(self, layout: Layout) -> Loops:
        return layout.loops(self.context)

    def leave_to_tail(self, loops: Loops, reduced: Sequence[str]) -> Loops:
        """Reduce only `reduced` here; return the loops of the partial result."""
        assert self.tail
        partial = loops.rfactor(reduced, self.context.fresh_name(f"{loops.name}.partial"))
        self.tail.started[loops.name] = loops
        self.tail.cuts[partial.name] = f"{loops.name} is reduced across blocks"
        self.stored.append(partial.name)
        return partial
