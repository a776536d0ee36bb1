"""Each tensor's domains: as its transforms entry gives them, or else recovered.

An op says which axes it expects of its result, as axes that belong to no tensor.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind, Domain, TransformKind
from fusec.ir.builder import Builder
from fusec.ir.sizes import map_axes
from fusec.ir.tensor import Tensor
from fusec.read.dump.guides import followed, placements
from fusec.read.dump.numbering import by_name, by_number, is_run
from fusec.read.dump.recovery import Recovery, rfactor_domain, template
from fusec.read.dump.tensors import Spelled, without_reductions
from fusec.read.dump.undo import Part, State
from fusec.symbolic import ONE, Expr, Symbol

ASK = "add the transforms section (nvFuser's printTransforms) to the dump"


def hidden_shape(name: str) -> Refusal:
    return Refusal(f"{name} is scheduled, and its logical shape is not in the text: {ASK}")


def sized(size: Expr) -> Axis:
    return Axis(-1, AxisKind.BROADCAST if size == 1 else AxisKind.ITERATION, size)


def like(*axes: Axis) -> Axis:
    """What is expected of the result where `axes` of the operands meet."""
    for axis in sorted(axes, key=lambda axis: axis.kind is AxisKind.SYMBOLIC):
        if not axis.is_broadcast:
            plain = axis.kind if axis.kind is AxisKind.SYMBOLIC else AxisKind.ITERATION
            return Axis(-1, plain, axis.extent)
    expanded = next((axis.expanded for axis in axes if axis.expanded is not None), None)
    return Axis(-1, AxisKind.BROADCAST, ONE, expanded)


class Domains:
    def __init__(
        self,
        builder: Builder,
        spelled: dict[str, Spelled],
        recovery: Recovery,
        peers: dict[str, list[str]],
    ) -> None:
        self.peers = peers  # the tensors that elementwise ops join to each
        self.builder = builder
        self.fusion = builder.fusion
        self.spelled = spelled
        self.recovery = recovery
        self.numbering = recovery.numbering
        self.old = False  # whether the dump is from before September 2025
        self.scheduled = False  # whether anything so far shows a schedule
        self.lost: Tensor | None = None  # the first tensor whose schedule was not recovered
        self.composite: Tensor | None = None  # the first that fusec computes with several ops
        self._input_sizes: set[str] = set()

    @contextmanager
    def blaming_the_schedule(self, names: Iterable[str]) -> Iterator[None]:
        """A refusal may come of a wrong guess at the shape of one of these tensors."""
        try:
            yield
        except Refusal as refusal:
            guessed = self.scheduled and not all(self.spelled[name].entry for name in names)
            if not guessed or ASK in refusal.message:
                raise
            problem = f"{refusal.message}; the schedule may hide a shape: {ASK}"
            raise Refusal(problem, refusal.location) from None

    def _parts(self, tensor: Tensor) -> State:
        return tuple(map(Part.shown, tensor.loop, self.spelled[tensor.name].mention.all("axis")))

    def _fresh(self, wanted: Sequence[Axis]) -> Domain:
        return tuple(map(self.fusion.twin, wanted))

    def _fit(self, axes: Sequence[Axis], wanted: Sequence[Axis]) -> bool:
        return len(axes) == len(wanted) and all(map(self.recovery.matches, axes, wanted))

    def meet(self, operands: Sequence[str]) -> list[Axis]:
        """What is expected of the result of an elementwise op."""
        domains = [self.fusion[name].axes for name in operands]
        if len(set(map(len, domains))) > 1:
            ranks = " and ".join(f"{n} has {len(self.fusion[n].axes)}" for n in operands)
            raise Refusal(f"the operands must have equally many axes, but {ranks}")
        columns = list(zip(*domains, strict=True))
        for column in columns:
            full = [axis.size for axis in column if not axis.is_broadcast]
            for other in full[1:]:
                self.recovery.tie(full[0], other)
        return [like(*column) for column in columns]

    def _find(self, tensor: Tensor, wanted: Sequence[Axis], partial: bool = False) -> Tensor | None:
        """`tensor` with the logical domain whose extents are those `wanted`."""
        loop = tensor.loop
        # A b axis longer than 1 is half of a split or, in an old dump, an expanded axis.
        longer = {a.extent for a in loop if a.is_broadcast and (a.extent.constant or 0) > 1}
        if not self.scheduled or longer <= {axis.size for axis in wanted if axis.is_broadcast}:
            if is_run(loop) and self._fit(ordered := by_number(loop), wanted):
                return tensor._replace(root=ordered, logical=ordered)
            if self._fit(loop, wanted):
                return tensor
        parts = self._parts(tensor)
        if not self.scheduled and len(loop) == len(wanted):
            spelled = any(part.operands("ceilDiv") for part in parts if not part.is_logical)
            if not spelled and not (is_run(loop) and loop != by_number(loop)):
                return None
        found = None
        # Extents do not show into which loop a b axis was merged, and a partner's transforms do.
        if any(axis.is_broadcast for axis in wanted) and (guide := self._guide(tensor.name)):
            found = followed(self.recovery, guide, loop, wanted)
        found = found or self.recovery.toward(parts, wanted, partial)
        if found is None:
            return None
        self.scheduled = True
        if not found.is_certain:
            taken = [at for at, axis in enumerate(found.origin) if axis.is_reduction]
            problem = f"the text does not say which of its equal axes {tensor.name} reduces"
            self.fusion.warn(f"{problem}; fusec takes {taken}: {ASK}", tensor.location)
        logical = rfactor_domain(found, loop) if partial else found.origin
        tensor = tensor._replace(root=found.origin, logical=logical, transforms=found.transforms)
        # A partial reduction transforms only axes that are reduced in the end.
        reduced = {axis for axis in found.origin if axis not in logical and not axis.is_broadcast}
        if not reduced:
            return tensor
        return map_axes(
            tensor, lambda a: replace(a, kind=AxisKind.REDUCTION) if a in reduced else a
        )

    def result(self, name: str, wanted: Sequence[Axis], reduces: bool = False) -> Tensor:
        """The result of an op whose root axes are like `wanted`."""
        if self.spelled[name].entry:
            return self.spelled[name].described()
        tensor = self.spelled[name].plain()
        partial = reduces and any(axis.rfactor for axis in tensor.loop)
        if found := self._find(tensor, wanted, partial):
            return found
        if len(tensor.loop) == len(wanted):
            own = self._alone(tensor) if self.scheduled else tensor
            clash = any(
                len({axis.size.constant, other.size.constant} - {None, 1}) > 1
                for axis, other in zip(tensor.loop, wanted, strict=True)
            )
            if own and own.logical == tensor.loop and not (clash and self.scheduled):
                return tensor  # extents that differ become conditions
        elif not self.scheduled:
            counts = f"{len(tensor.loop)} axes where its operands give it {len(wanted)}"
            raise Refusal(f"{name} has {counts}; if it is scheduled, {ASK}")
        if reduces:
            raise Refusal(f"the text does not say which axes {name} reduces: {ASK}")
        self.lost = self.lost or tensor
        axes = self._fresh(wanted)
        return tensor.with_axes(axes)

    def _alone(self, tensor: Tensor, inherited: Sequence[Expr] = ()) -> Tensor | None:
        """`tensor` with the logical domain that its own spelling shows."""
        state = self.recovery.alone(self._parts(tensor), inherited)
        if state is None:
            return None
        found = self.recovery.build(state, list(map(template, state)), range(len(state)))
        return tensor._replace(root=found.origin, logical=found.origin, transforms=found.transforms)

    def _borrowed(self, tensor: Tensor) -> Tensor:
        """`tensor` with the shape of an unscheduled peer of which its loops can be made."""
        names = (name for name in self.peers.get(tensor.name, ()) if name != tensor.name)
        for peer in (self.spelled[name] for name in islice(names, 50)):
            other = peer.as_given()
            plain = peer.entry or (
                not other.parallel
                and min((a.number for a in other.loop), default=0) < tensor.loop[0].number
                and not self._fit(other.loop, tensor.loop)
                and other.loop == by_number(other.loop)
            )
            if plain and (found := self._find(tensor, [like(axis) for axis in other.axes])):
                return found
        raise hidden_shape(tensor.name)

    def _guide(self, name: str) -> Tensor | None:
        """The fullest of the peers that are read so far, unless that is the tensor itself."""
        known = (self.fusion.tensors.get(peer) for peer in self.peers.get(name, [])[:200])
        guide = max(
            filter(None, known),
            key=lambda peer: (len(peer.axes), sum(not axis.is_broadcast for axis in peer.axes)),
            default=None,
        )
        return guide if guide and guide.name != name else None

    def guided(self, name: str, axes: Domain, in_order: bool = False) -> Tensor | None:
        """The scheduled tensor that has `axes` where its guide has them, and b axes elsewhere."""
        if not self.scheduled or self.spelled[name].entry or any(a.expanded for a in axes):
            return None
        guide = self._guide(name)
        if guide is None or len(guide.axes) < len(axes):
            return None
        tensor, stored = self.spelled[name].plain(), [a.extent for a in axes if not a.is_broadcast]
        likeliest = placements(self.recovery, guide, self._parts(tensor), stored, in_order)
        if not likeliest:
            return None
        wanted = [Axis(-1, AxisKind.ITERATION, own) if own else sized(ONE) for own in likeliest[0]]
        found = self._find(tensor, wanted)
        if found and likeliest[1:]:
            self._warn_of_shape(found, f"where {name} has its b axes")
        return found

    def _warn_of_shape(self, tensor: Tensor, unknown: str) -> None:
        taken = f"fusec takes its shape to be {list(tensor.shape)}"
        self.fusion.warn(f"the text does not say {unknown}; {taken}: {ASK}", tensor.location)

    def input(self, name: str, earliest: float) -> Tensor:
        """`earliest` is its consumers' first axis number: only a schedule's axes come later."""
        if self.spelled[name].entry:
            return self.spelled[name].described()
        tensor = self.spelled[name].plain()
        first, later = self.numbering.end, any(a.number > earliest for a in tensor.loop)
        untouched = [a.number for a in tensor.loop] == [*range(first, first + len(tensor.loop))]
        own = self._alone(tensor) if later or (self.scheduled and not untouched) else tensor
        folded = own is not None and any(
            earliest < a.number == b.number - 1
            and a.extent.constant
            and b.extent.constant
            and not (a.rfactor or a.is_broadcast or b.is_broadcast)
            and a in tensor.loop
            for a in own.logical
            for b in own.logical
        )
        if own is None and not (self.scheduled and later):
            own = tensor
        if own is None or (folded and self.scheduled):
            return self._borrowed(tensor)
        self.scheduled |= bool(own.transforms)
        axes = self._input_order(own)
        self._input_sizes.update(*(axis.extent.names for axis in axes))
        own = own._replace(root=axes, logical=axes)
        if folded and not is_run(tensor.loop):  # a segment's inputs are numbered anew
            self._warn_of_shape(own, f"whether {name} is scheduled, as its axis numbers suggest")
        return own

    def warn_of_constants(self, name: str, earliest: float) -> None:
        """An input's constant extent shows neither its place nor whether it is a product."""
        tensor = self.fusion[name]
        late = any(a.number > earliest and (a.extent.constant or 0) > 1 for a in tensor.axes)
        lone = len(tensor.axes) == 1 and tensor.transforms
        if self.scheduled and late and not lone and not self.spelled[name].entry:
            unknown = f"whether the constant axes of {name} were merged or reordered"
            self._warn_of_shape(tensor, unknown)

    def _input_order(self, tensor: Tensor) -> Domain:
        """An input's axes, and its sizes, are numbered in their logical order."""
        axes = list(tensor.logical)
        if not tensor.transforms:
            # The input of a segment may be a transpose's result, whose numbers are out of order.
            original = is_run(axes) and by_number(axes)[0].number == self.numbering.end
            return (
                self.numbering.ordered(tensor.logical)
                if self.scheduled or original
                else tensor.logical
            )
        names = {a: a.extent.atom.name for a in axes if isinstance(a.extent.atom, Symbol)}
        new = {axis: name for axis, name in names.items() if name not in self._input_sizes}
        shared = {axis: name for axis, name in names.items() if axis not in new}
        # New names have the last word: a b axis that is hidden in a merge misleads the numbers.
        return by_name(self.numbering.ordered(by_name(by_name(axes, shared), new)), new)

    def with_unit_broadcasts(self, tensor: Tensor) -> Tensor:
        """`tensor` with the extent 1 on each logical b axis.

        Another extent is a size that was found to be 1 or, in old dumps, an expanded size.
        """
        odd = {axis for axis in tensor.logical if axis.is_broadcast and axis.extent != 1}
        if not odd or (tensor.root != tensor.logical and tensor.axes != tensor.logical):
            return tensor  # a partial reduction may keep the parts of a split broadcast
        resized = {
            each.outputs[0] for each in tensor.transforms if each.kind is TransformKind.RESIZE
        }
        for axis in tensor.logical:
            if axis in odd and axis in resized:
                self.builder.require(
                    axis.extent, "==", ONE, f"a b axis of {tensor.name} has size 1"
                )

        def unit(axis: Axis) -> Axis:
            if axis not in odd or (axis.extent.constant and not self.old):
                return axis
            expanded = None if axis in resized else axis.size
            return Axis(axis.number, axis.kind, ONE, expanded, axis.rfactor)

        return map_axes(tensor, unit)

    def composed(self, name: str, wanted: Sequence[Axis]) -> Tensor:
        """The result of an op that is several of fusec's, whose loops the dump cannot give."""
        tensor = self.spelled[name].as_given()
        self.scheduled |= bool(tensor.transforms) or len(tensor.axes) != len(wanted)
        self.composite = self.composite or tensor
        if not self.scheduled:
            return without_reductions(tensor)._replace(memory=tensor.memory)
        axes = self._fresh(wanted)
        return Tensor.plain(name, tensor.dtype, axes, tensor.location)._replace(
            memory=tensor.memory
        )

    def drop_schedule_if_lost(self) -> None:
        if self.lost:
            problem = f"the text does not say how the loops of {self.lost.name} were made"
            self.fusion.warn(f"{problem}, so the schedule is dropped: {ASK}", self.lost.location)
        elif self.composite and self.scheduled:
            problem = f"fusec computes {self.composite.name} with several ops"
            self.fusion.warn(f"{problem}, so the schedule is dropped", self.composite.location)
        else:
            return
        for tensor in list(self.fusion.tensors.values()):
            self.fusion.put(tensor.unscheduled(tensor.memory))
