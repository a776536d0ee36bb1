"""The domains of the results of ops that change a shape: what a dump leaves out of those."""

from collections.abc import Sequence, Set
from itertools import combinations, islice

from fusec.errors import Refusal
from fusec.ir import transforms
from fusec.ir.axes import Axis, AxisKind, Domain, Transform, TransformKind, reached
from fusec.ir.build_shapes import element_count, remaining
from fusec.ir.fusion import Fusion
from fusec.ir.sizes import map_axes, substitute_sizes
from fusec.ir.tensor import Tensor
from fusec.ir.verify import MAX_AXES
from fusec.read.dump.domains import ASK, Domains, hidden_shape, like, sized
from fusec.read.dump.numbering import by_number, is_run
from fusec.symbolic import Expr, substitute


def with_rests(fusion: Fusion, rests: Set[str]) -> Fusion:
    """With each extent of -1 as the ops make it: a reshape's rest, or an operand's size."""
    if not rests:
        return fusion
    equal = [(each.left, each.right) for each in fusion.requirements if each.relation == "=="]
    equal += [
        (link.consumer.size, link.producer.size)
        for name in fusion.ordered()
        for link in fusion.links(name)
        if link.consumer and not link.producer.is_broadcast
    ]
    values: dict[str, Expr] = {}
    while missing := rests - values.keys():
        for rest, size in equal:
            if str(rest) in missing and (size.names & rests) <= values.keys():
                values.setdefault(str(rest), substitute(size, values))
        if missing.isdisjoint(values):
            name = min(missing).rpartition(".")[0]
            raise Refusal(f"nothing gives the -1 of {name} a size")
    return substitute_sizes(fusion, values)


class ShapeDomains(Domains):
    def _own(self, name: str, inherited: Sequence[Axis]) -> Tensor:
        """A result whose shape does not follow from its operands'."""
        if self.spelled[name].entry:
            return self.spelled[name].described()
        tensor = self.spelled[name].plain()
        own = self._alone(tensor, [a.size for a in inherited]) if self.scheduled else tensor
        if own is None:
            raise hidden_shape(name)
        return own

    def _in_order(self, name: str, inherited: Sequence[Axis]) -> Tensor:
        """Such a result, of an op that keeps the order in which it makes its axes."""
        tensor = self._own(name, inherited)
        axes = self.numbering.ordered(tensor.root)
        return tensor if self.spelled[name].entry else tensor._replace(root=axes, logical=axes)

    def _notice_schedule(self, name: str, operand: Domain) -> None:
        """An op that only moves axes, or adds or drops b axes, splits and merges none."""
        tensor = self.spelled[name].plain()
        stored = {sum(not axis.is_broadcast for axis in axes) for axes in (tensor.loop, operand)}
        self.scheduled |= any(
            part.operands("ceilDiv") or part.operands("*")
            for part in self._parts(tensor)
            if len(stored) > 1 or part.kind is AxisKind.BROADCAST
            if not any(self.recovery.agree(part.extent, axis.size) for axis in operand)
        )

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
        self._notice_schedule(name, operand)
        if tensor := self.guided(name, operand, in_order=True):
            return self._inserted(name, tensor.root, operand)
        tensor = self._in_order(name, operand)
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
        self._notice_schedule(name, operand)
        tensor, stored = self.spelled[name].plain(), [a for a in operand if not a.is_broadcast]
        scheduled = self.scheduled or len(tensor.loop) >= len(operand)
        if scheduled and not self.spelled[name].entry and self._find(tensor, [*map(like, stored)]):
            return tuple(axis.is_broadcast for axis in operand)
        return self._inserted(name, operand, self._in_order(name, operand).root)

    def expanded(self, name: str, operand: Domain) -> Tensor:
        """The result of an expand or a repeat."""
        tensor = self._in_order(name, operand)
        as_it_stands = not tensor.transforms and len(tensor.root) == len(operand)
        if self.spelled[name].entry or not self.scheduled or as_it_stands:
            return tensor
        sizes = [node.args[1] for node in self.spelled[name].mention.all("axis") if node.args[1:]]
        if sizes or any(axis.is_broadcast for axis in operand):
            self.fusion.warn(
                f"{name} is scheduled, so the text may not show the sizes it expands to: {ASK}",
                tensor.location,
            )
        return self.result(name, [like(axis) for axis in operand])

    def permuted(self, name: str, operand: Domain) -> Tensor:
        self._notice_schedule(name, operand)
        tensor = self._own(name, operand)
        if self.spelled[name].entry:
            return tensor
        axes = tensor.logical
        if len(axes) == len(operand) == 2 and self.scheduled:
            swapped = [like(axis) for axis in reversed(operand)]
            if not (tensor.loop == axes and self._fit(axes, swapped)):
                tensor = self.result(name, swapped)
                if tensor.logical == by_number(tensor.loop) and self._fit(tensor.logical, operand):
                    return tensor._replace(logical=tensor.logical[::-1])
            return tensor._replace(root=tensor.logical[::-1])
        if len(axes) != len(operand):
            raise Refusal(f"{name} has {len(axes)} axes and its operand {len(operand)}; {ASK}")
        if self.scheduled:
            problem = f"the text does not say whether the loops of {name} were also reordered"
            self.fusion.warn(
                f"{problem}; fusec takes it that they were not: {ASK}", tensor.location
            )
        root = by_number(axes)
        numbered = root != axes and not tensor.transforms
        if numbered and is_run(axes) and (self._fit(root, operand) or not self.scheduled):
            return tensor._replace(root=root)
        if len(axes) == 2 and (self._fit(axes[::-1], operand) or not self._fit(axes, operand)):
            return tensor._replace(root=axes[::-1])
        left, order, clear = list(root), [], not tensor.transforms
        for wanted in operand:
            options = [axis for axis in left if self.recovery.matches(axis, wanted)]
            clear &= len(options) == 1 or wanted.size == 1
            order += [axis for axis in options if axis.size == wanted.size][:1] or options[:1]
            left = [axis for axis in left if axis not in order]
        if left or (not clear and (tuple(order) == axes or not (numbered or tensor.transforms))):
            raise Refusal(f"the text does not say in which order {name} takes the axes: {ASK}")
        if not clear or (tuple(order) == axes and len(axes) > 1):
            taken = [order.index(axis) for axis in axes]
            message = f"the text does not settle the order of {name}; fusec takes {taken}: {ASK}"
            self.fusion.warn(message, tensor.location)
        return tensor._replace(root=tuple(order))

    def _is_connected(self, tensor: Tensor) -> bool:
        known = reached(tensor.transforms, tensor.logical, tensor.root)
        return bool(self.spelled[tensor.name].entry) and known.issuperset(tensor.root)

    def reshaped(self, name: str, operand: Domain, inferred: Set[str]) -> Tensor:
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
                own = self._borrowed(plain)
            tensor = own
            unknown = f"which merges of {name} are the reshape's own"
            self._warn_of_shape(own, f"{unknown}, or whether its loops were reordered")
        if self._is_connected(tensor) and (
            tensor.root != tensor.logical or self._fit(tensor.root, operand)
        ):
            return tensor
        if not 0 < len(tensor.logical) <= MAX_AXES:
            raise Refusal(f"a reshape gives between 1 and {MAX_AXES} axes")
        old, new = ([axis.size for axis in axes] for axes in (operand, tensor.logical))
        rest = [size for size in new if str(size) in inferred]
        if len(rest) > 1:
            raise Refusal("a reshape may have only one extent of -1")
        for size in rest:
            value = remaining(old, [other for other in new if other != size])
            self.builder.require(size, "==", value, f"the -1 of {name} takes what is left")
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
                pairs = zip((*step.parameters, new.size), (*pair, expected.size), strict=True)
                if any((one - other).constant for one, other in pairs):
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
                    scatter_loop=tensor.loop if as_listed else by_number([*start])
                )
        else:
            shown = spelled.plain().loop
            old = self._fit(shown, shape) and not self._fit(shown, loops)
            tensor = self.result(name, shape if old else loops)
            if not old:
                axes = self._fresh([sized(axis.size) for axis in base])
                return tensor._replace(root=axes, logical=axes, scatter_loop=tensor.logical)
        # Once, a scatter's brackets held its logical domain.
        if tensor.loop != tensor.logical or tensor.parallel or tensor.compute_at:
            self.lost = self.lost or tensor
        axes = self._fresh([Axis(-1, AxisKind.ITERATION, axis.size) for axis in index])
        return tensor._replace(loop=axes, scatter_loop=axes, transforms=())
