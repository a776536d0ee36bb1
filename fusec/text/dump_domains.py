"""Each tensor's domains: as its transforms entry gives them, or else recovered.

An op says which axes it expects of its result, as axes that belong to no tensor.
"""

import re
from collections.abc import Sequence
from itertools import combinations, islice

from fusec.errors import Refusal
from fusec.ir import transforms
from fusec.ir.axes import Axis, AxisKind, Domain, Transform, TransformKind, find_path
from fusec.ir.build_shapes import element_count
from fusec.ir.builder import Builder
from fusec.ir.sizes import map_axes
from fusec.ir.tensor import Tensor
from fusec.ir.verify import MAX_AXES
from fusec.symbolic import ONE, Expr, Symbol
from fusec.text.dump_tensors import Spelled
from fusec.text.recovery import Recovery, rfactor_domain, template
from fusec.text.undo import Part, State

_ASK = "add the transforms section (nvFuser's printTransforms) to the dump"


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


def _is_run(axes: Sequence[Axis]) -> bool:
    """Whether the axes were made together, as those of a freshly built tensor are."""
    numbers = [axis.number for axis in axes]
    return bool(numbers) and max(numbers) - min(numbers) == len(numbers) - 1


def _by_number(axes: Sequence[Axis]) -> Domain:
    return tuple(sorted(axes, key=lambda axis: axis.number))


class Domains:
    def __init__(self, builder: Builder, spelled: dict[str, Spelled], recovery: Recovery) -> None:
        self.builder = builder
        self.fusion = builder.fusion
        self.spelled = spelled
        self.recovery = recovery
        self.scheduled = False  # whether anything so far shows a schedule
        self.lost: Tensor | None = None  # the first tensor whose schedule was not recovered
        self._next_input_axis = 0
        self._input_sizes: set[str] = set()

    def _parts(self, tensor: Tensor) -> State:
        return tuple(map(Part.shown, tensor.loop, self.spelled[tensor.name].mention.all("axis")))

    def _fresh(self, wanted: Sequence[Axis]) -> Domain:
        return tuple(self.fusion.new_axis(a.kind, a.extent, a.expanded) for a in wanted)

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
        if _is_run(loop) and self._fit(ordered := _by_number(loop), wanted):
            return tensor._replace(root=ordered, logical=ordered)
        if self._fit(loop, wanted):
            return tensor
        parts = self._parts(tensor)
        if not self.scheduled and len(loop) == len(wanted):
            spelled = any(part.operands("ceilDiv") for part in parts if not part.is_logical)
            if not spelled and not (_is_run(loop) and loop != _by_number(loop)):
                return None
        found = self.recovery.toward(parts, wanted, partial)
        if found is None:
            return None
        self.scheduled = True
        logical = rfactor_domain(found, loop) if partial else found.origin
        return tensor._replace(root=found.origin, logical=logical, transforms=found.transforms)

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
            raise Refusal(f"{name} has {counts}; if it is scheduled, {_ASK}")
        if reduces:
            raise Refusal(f"the text does not say which axes {name} reduces: {_ASK}")
        self.lost = self.lost or tensor
        axes = self._fresh(wanted)
        return tensor._replace(root=axes, logical=axes, loop=axes)

    def _alone(self, tensor: Tensor, inherited: Sequence[Expr] = ()) -> Tensor | None:
        """`tensor` with the logical domain that its own spelling shows."""
        state = self.recovery.alone(self._parts(tensor), inherited)
        if state is None or any(not p.exact and p.kind is not AxisKind.BROADCAST for p in state):
            return None
        found = self.recovery.build(state, list(map(template, state)), range(len(state)))
        return tensor._replace(root=found.origin, logical=found.origin, transforms=found.transforms)

    def _borrowed(self, tensor: Tensor, peers: Sequence[str]) -> Tensor | None:
        """`tensor` with the shape of a peer that is not scheduled, if its loops can be made of it."""
        for peer in islice((self.spelled[name] for name in peers if name != tensor.name), 50):
            other = peer.described() if peer.entry else peer.plain()
            if peer.entry or (
                not other.parallel
                and min((a.number for a in other.loop), default=0) < tensor.loop[0].number
                and not self._fit(other.loop, tensor.loop)
                and other.loop == _by_number(other.loop)
            ):
                if found := self._find(tensor, [like(axis) for axis in other.axes]):
                    return found
        return None

    def input(self, name: str, later: bool, peers: Sequence[str]) -> Tensor:
        """`later`: some axis of it was made after its consumers', as a schedule's are."""
        if self.spelled[name].entry:
            return self.spelled[name].described()
        tensor = self.spelled[name].plain()
        own = self._alone(tensor) if self.scheduled or later else tensor
        folded = own is not None and any(
            a.number + 1 == b.number
            and a.extent.constant
            and b.extent.constant
            and not (a.rfactor or a.is_broadcast or b.is_broadcast)
            and a in tensor.loop
            for a in own.logical
            for b in own.logical
        )
        if own is None and not (self.scheduled and later):
            own = tensor
        if own is None or (folded and later and self.scheduled):
            own = self._borrowed(tensor, peers)
            if own is None:
                raise Refusal(
                    f"{name} is scheduled, and its logical shape is not in the text: {_ASK}"
                )
            return own
        self.scheduled |= bool(own.transforms)
        axes = self._input_order(own)
        self._next_input_axis += len(axes)
        self._input_sizes.update(*(axis.extent.names for axis in axes))
        return own._replace(root=axes, logical=axes)

    def _input_order(self, tensor: Tensor) -> Domain:
        """An input's axes, and its new sizes, are numbered in their logical order."""
        axes = list(tensor.logical)
        if not tensor.transforms:
            return _by_number(axes) if _is_run(axes) and self.scheduled else tensor.logical
        numbered = {
            axis: int(match[0])
            for axis in axes
            if isinstance(atom := axis.extent.atom, Symbol) and atom.name not in self._input_sizes
            if (match := re.search(r"\d{1,9}$", atom.name))
        }
        ordered = iter(sorted(numbered, key=numbered.__getitem__))
        axes = [next(ordered) if axis in numbered else axis for axis in axes]
        places = {a.number - self._next_input_axis: a for a in axes if a in tensor.loop}
        if all(0 <= place < len(axes) for place in places):
            hidden = (axis for axis in axes if axis not in tensor.loop)
            return tuple(places.get(place) or next(hidden) for place in range(len(axes)))
        return tuple(axes)

    def _own(self, name: str, inherited: Sequence[Axis]) -> Tensor:
        """A result whose shape does not follow from its operands'."""
        if self.spelled[name].entry:
            return self.spelled[name].described()
        tensor = self.spelled[name].plain()
        own = self._alone(tensor, [a.size for a in inherited]) if self.scheduled else tensor
        if own is None:
            raise Refusal(f"{name} is scheduled, and its logical shape is not in the text: {_ASK}")
        return own

    def _inserted(self, name: str, long: Sequence[Axis], short: Sequence[Axis]) -> tuple[bool, ...]:
        """Which axes of `long` are missing from `short`. They must be able to have size 1."""
        spare = [i for i, axis in enumerate(long) if axis.is_broadcast or axis.size == 1]
        spare += [i for i, axis in enumerate(long) if axis.kind is AxisKind.SYMBOLIC]

        def agreement(gone: tuple[int, ...]) -> int:
            kept = (axis for i, axis in enumerate(long) if i not in gone)
            return sum(
                2 * (a.is_broadcast == b.is_broadcast) + self.recovery.agree(a.size, b.size)
                for a, b in zip(kept, short, strict=True)
            )

        choices = combinations(spare, len(long) - len(short)) if len(long) >= len(short) else ()
        gone = max(islice(choices, 2_000), key=agreement, default=None)
        if gone is None:
            raise Refusal(f"the axes of {name} and its operand differ by more than b axes")
        return tuple(position in gone for position in range(len(long)))

    def broadcast_flags(self, name: str, operand: Domain) -> tuple[bool, ...]:
        tensor = self._own(name, operand)
        flags = self._inserted(name, tensor.root, operand)
        if tensor.transforms and not self.spelled[name].entry:
            # The loops may be reordered, so an input that has all these axes is a better guide.
            for axes in (self.fusion[each].axes for each in self.fusion.inputs[:50]):
                guide = tuple(
                    not any(self.recovery.agree(a.size, o.size) for o in operand) for a in axes
                )
                kept = [axis for axis, new in zip(axes, guide, strict=True) if not new]
                if len(axes) == len(flags) and self._fit(kept, operand):
                    return guide
        return flags

    def squeeze_flags(self, name: str, operand: Domain) -> tuple[bool, ...]:
        if self.scheduled and not self.spelled[name].entry:
            tensor, stored = self.spelled[name].plain(), [a for a in operand if not a.is_broadcast]
            if self._find(tensor, [like(axis) for axis in stored]):
                return tuple(axis.is_broadcast for axis in operand)
        return self._inserted(name, operand, self._own(name, operand).root)

    def expanded(self, name: str, operand: Domain) -> Tensor:
        """The result of an expand or a repeat."""
        tensor = self._own(name, operand)
        if self.spelled[name].entry or not self.scheduled or not tensor.transforms:
            if len(tensor.root) == len(operand) or not self.scheduled:
                return tensor
        sizes = [node.args[1] for node in self.spelled[name].mention.all("axis") if node.args[1:]]
        if sizes or any(axis.is_broadcast for axis in operand):
            self.fusion.warn(
                f"{name} is scheduled, so the text may not show the sizes it expands to: {_ASK}",
                tensor.location,
            )
        return self.result(name, [like(axis) for axis in operand])

    def permuted(self, name: str, operand: Domain) -> Tensor:
        tensor = self._own(name, operand)
        if self.spelled[name].entry:
            return tensor
        axes = tensor.logical
        if len(axes) == len(operand) == 2 and self.scheduled:
            swapped = [like(axis) for axis in reversed(operand)]
            if not (tensor.loop == axes and self._fit(axes, swapped)):
                tensor = self.result(name, swapped)
                if tensor.logical == _by_number(tensor.loop) and self._fit(tensor.logical, operand):
                    return tensor._replace(logical=tensor.logical[::-1])
            return tensor._replace(root=tensor.logical[::-1])
        if len(axes) != len(operand):
            raise Refusal(f"{name} has {len(axes)} axes and its operand {len(operand)}; {_ASK}")
        root = _by_number(axes)
        numbered = root != axes and not tensor.transforms
        if numbered and _is_run(axes) and (self._fit(root, operand) or not self.scheduled):
            return tensor._replace(root=root)
        if len(axes) == 2:
            return tensor._replace(root=axes[::-1])
        left, order, clear = list(root), [], not tensor.transforms
        for wanted in operand:
            options = [axis for axis in left if self.recovery.matches(axis, wanted)]
            clear &= len(options) == 1 or wanted.size == 1
            order += options[:1]
            left = [axis for axis in left if axis not in order]
        if left or (not clear and (tuple(order) == axes or not (numbered or tensor.transforms))):
            raise Refusal(f"the text does not say in which order {name} takes the axes: {_ASK}")
        if not clear:
            taken = [order.index(axis) for axis in axes]
            message = f"the text does not settle the order of {name}; fusec takes {taken}: {_ASK}"
            self.fusion.warn(message, tensor.location)
        return tensor._replace(root=tuple(order))

    def _is_connected(self, tensor: Tensor) -> bool:
        reached = set(tensor.logical)
        for transform, forward in find_path(tensor.transforms, tensor.logical, tensor.root):
            reached.update(transform.ends(forward)[1])
        return bool(self.spelled[tensor.name].entry) and reached.issuperset(tensor.root)

    def reshaped(self, name: str, operand: Domain, peers: Sequence[str]) -> Tensor:
        spelled = self.spelled[name]
        if spelled.entry or not self.scheduled:
            tensor = self._own(name, operand)
        else:
            old, plain = [axis.size for axis in operand], spelled.plain()
            own = self._alone(plain, old)
            # Each logical axis is marked, or is one of the operand's.
            if own is None or any(
                axis in plain.loop
                and not axis.rfactor
                and not axis.is_broadcast
                and not any(self.recovery.agree(axis.size, size) for size in old)
                for axis in own.logical
            ):
                own = self._borrowed(plain, peers)
            if own is None:
                raise Refusal(
                    f"{name} is scheduled, and its logical shape is not in the text: {_ASK}"
                )
            tensor = own
        if self._is_connected(tensor) and (
            tensor.root != tensor.logical or self._fit(tensor.root, operand)
        ):
            return tensor
        if not operand or not 0 < len(tensor.logical) <= MAX_AXES:
            raise Refusal(f"a reshape takes and gives between 1 and {MAX_AXES} axes")
        old, new = ([axis.size for axis in axes] for axes in (operand, tensor.logical))
        before, after = element_count(old), element_count(new)
        if all(size == 1 for size in old) or None not in (before.constant, after.constant):
            self.builder.require(before, "==", after, f"{name} must keep the number of elements")
        root, logical, steps = transforms.reshape(self.fusion, old, new)
        own_axes = dict(zip(logical, tensor.logical, strict=True))
        if tensor.root != tensor.logical and len(tensor.root) == len(root):
            # The entry of a dynamic reshape has root axes, but no transforms.
            pairs = zip(root, tensor.root, strict=True)
            own_axes |= {a: b for a, b in pairs if a not in own_axes and a.extent == b.extent}
        link = Tensor(name, tensor.dtype, root, logical, logical, steps)
        link = map_axes(link, lambda axis: own_axes.get(axis, axis))
        return tensor._replace(root=link.root, transforms=link.transforms + tensor.transforms)

    def resized(self, name: str, operand: Domain, widths: Sequence[tuple[Expr, Expr]]) -> Tensor:
        """The result of a slice or a pad."""
        if len(widths) != len(operand):
            raise Refusal(f"the operand of {name} has {len(operand)} axes, not {len(widths)}")
        wanted = [
            like(axis) if left == 0 and right == 0 else sized(axis.size + left + right)
            for axis, (left, right) in zip(operand, widths, strict=True)
        ]
        tensor = self.result(name, wanted)
        if len(tensor.logical) != len(operand):
            raise Refusal(f"{name} has {len(tensor.logical)} axes and its operand {len(operand)}")
        given = {t.outputs[0]: t for t in tensor.transforms if t.kind is TransformKind.RESIZE}
        root, steps = [], []
        for old, new, expected, pair in zip(operand, tensor.logical, wanted, widths, strict=True):
            step = given.get(new)
            if step and step.inputs[0] in tensor.root and new not in tensor.root:
                if (step.parameters[0] - pair[0]).constant or (new.size - expected.size).constant:
                    raise Refusal(f"the Resize in the entry of {name} contradicts this statement")
                root.append(step.inputs[0])
            elif pair[0] == 0 and (pair[1] == 0 or self.recovery.agree(new.size, old.size)):
                root.append(new)
            else:
                reason = f"the extents of {name} must be those that its bounds give"
                self.builder.require(new.size, "==", expected.size, reason)
                root.append(self.fusion.new_axis(AxisKind.ITERATION, old.size, rfactor=True))
                steps.append(Transform(TransformKind.RESIZE, (root[-1],), (new,), pair))
        return tensor._replace(root=tuple(root), transforms=(*steps, *tensor.transforms))

    def scattered(self, name: str, base: Domain, index: Domain) -> Tensor:
        loops, shape = [like(axis) for axis in index], [like(axis) for axis in base]
        spelled = self.spelled[name]
        if spelled.entry:
            tensor = spelled.described()
            if tensor.scatter_loop is not None:
                return tensor
            start = set(tensor.loop)
            for each in reversed(tensor.transforms):
                if start.issuperset(each.outputs):
                    start = start - set(each.outputs) | set(each.inputs)
            if start.isdisjoint(tensor.logical):
                as_listed = not tensor.transforms and self._fit(tensor.loop, loops)
                return tensor._replace(
                    scatter_loop=tensor.loop if as_listed else _by_number([*start])
                )
        else:
            old = self._fit(spelled.plain().loop, shape) and not self._fit(
                spelled.plain().loop, loops
            )
            tensor = self.result(name, shape if old else loops)
            if not old:
                axes = self._fresh([sized(axis.size) for axis in base])
                return tensor._replace(root=axes, logical=axes, scatter_loop=tensor.logical)
        # Once, a scatter's brackets held its logical domain.
        if tensor.loop != tensor.logical or tensor.parallel or tensor.compute_at:
            self.lost = self.lost or tensor
        axes = self._fresh([Axis(-1, AxisKind.ITERATION, axis.size) for axis in index])
        return tensor._replace(loop=axes, scatter_loop=axes, transforms=())

    def drop_schedule_if_lost(self) -> None:
        if self.lost is None:
            return
        self.fusion.warn(
            f"the text does not say how the loops of {self.lost.name} were made, "
            f"so the schedule is dropped: {_ASK}",
            self.lost.location,
        )
        for tensor in list(self.fusion.tensors.values()):
            path = {each for each, _ in find_path(tensor.transforms, tensor.logical, tensor.root)}
            kept = tuple(each for each in tensor.transforms if each in path)
            self.fusion.put(
                tensor._replace(
                    loop=tensor.initial_loop,
                    transforms=kept,
                    parallel={},
                    compute_at=0,
                    cluster=None,
                )
            )
