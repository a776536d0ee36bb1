"""Which tensors lie in another's buffer, and where.

Note [Homes]. An in-place output need not be stored as a whole. What it takes unchanged from its
input is there already, and a scatter or a global tensor that it takes through views and cats can
be written straight into its place. If that covers all of it, the output itself has no kernel.
The base of any scatter is treated alike, and is copied only where that does not cover it. So is any
output with no schedule that is a cat of global tensors.
"""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import NamedTuple

from fusec.analysis.uses import Index, operand_reads, root_indices
from fusec.ir.axes import AxisKind, Domain, TransformKind, find_path, flatten, follow
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Cat, Elementwise, Pad, Rearrange, Squeeze
from fusec.ir.tensor import Memory, Tensor
from fusec.symbolic import ZERO, Expr, Facts, guard, is_nonnegative, symbol, within

_MOST_STEPS = 4000  # of one search for where elements come from


class Hop(NamedTuple):
    """A move between the result `name` and its operand at `position`."""

    name: str
    position: int
    upward: bool  # to the result


class Home(NamedTuple):
    """A tensor's place in the buffer of `owner`. Each hop keeps distinct elements apart."""

    owner: str
    route: tuple[Hop, ...] = ()

    def place(self, fusion: Fusion, index: Index, facts: Facts = ()) -> Index:
        """Where in the owner the tensor's element at `index` lies."""
        for hop in self.route:
            index = _cross(fusion, hop, index, facts)[0]
        return index

    def element(self, fusion: Fusion, index: Index, facts: Facts = ()) -> tuple[Index, Facts]:
        """The tensor's element that lies at the owner's `index`, and the conditions for one to."""
        conditions: Facts = ()
        for name, position, upward in reversed(self.route):
            index, inside = _cross(fusion, Hop(name, position, not upward), index, facts)
            conditions += inside
        return index, conditions

    def beneath(self, name: str, position: int = 0) -> Home:
        """The home of an operand of `name`, which has this one."""
        return Home(self.owner, (Hop(name, position, True), *self.route))


def _cross(fusion: Fusion, hop: Hop, index: Index, facts: Facts) -> tuple[Index, Facts]:
    """The index on the other side, and the conditions for a pad or a slice to have it."""
    name, position, upward = hop
    op, result = fusion.definitions[name], fusion[name]
    if op.base is not None or isinstance(op, Cat):
        return index, ()
    if upward:
        known = dict.fromkeys(result.root, ZERO)
        links = zip(op.links(position, result), index, strict=True)
        known.update((axis, at) for (_, axis), at in links if axis)
        follow(find_path(result.transforms, result.root, result.logical), known, facts)
        index = tuple(ZERO if a.is_broadcast else known.get(a, ZERO) for a in result.axes)
    else:
        known = root_indices(result, index, facts)
        index = next(operand_reads(fusion, name, known, ZERO))[1]
    resizes = [each for each in result.structure if each.kind is TransformKind.RESIZE]
    reached = [each.ends(upward)[1][0] for each in resizes]
    return index, tuple(c for axis in reached for c in within(known[axis], axis.size))


def any_element(axes: Domain) -> Index:
    return tuple(
        ZERO if axis.size == 1 else symbol(f"element.{number}", limit=axis.size)
        for number, axis in enumerate(axes)
    )


def _size_facts(fusion: Fusion) -> Facts:
    """What is checked of the sizes before any launch."""
    conditions = (*fusion.requirements, *fusion.assumptions)
    slacks = [(each.right - each.left, each.relation) for each in conditions]
    return guard([*(slack for slack, _ in slacks), *(-s for s, sign in slacks if sign == "==")])


def are_equal(one: Expr, other: Expr, facts: Facts) -> bool:
    return is_nonnegative(one - other, facts) and is_nonnegative(other - one, facts)


def can_hold(conditions: Facts, facts: Facts = ()) -> bool:
    """False only if it is proved that they never hold together."""
    simple = guard(conditions)
    return not any(is_nonnegative(-1 - each, simple + facts) for each in simple)


def is_copy(fusion: Fusion, name: str) -> bool:
    """Whether each element is one of the first operand's, at most converted."""
    op = fusion.definitions.get(name)
    if isinstance(op, Elementwise):
        return op.function in ("set", "cast") and fusion.is_tensor(op.operands[0])
    is_view = type(op) in (Rearrange, Broadcast, Squeeze)  # not what lowering derives from those
    return op is not None and is_view and fusion.is_tensor(op.operands[0])


def _keeps_apart(fusion: Fusion, name: str) -> bool:
    """Whether its elements, and its first operand's, are of one type and stored once each."""
    result, operand = fusion[name], fusion[str(fusion.definitions[name].operands[0])]
    axes = (*result.axes, *operand.axes)
    if any(axis.expanded is not None or axis.kind is AxisKind.SYMBOLIC for axis in axes):
        return False
    links = (link for link in fusion.links(name) if link.position == 0 and link.consumer)
    same = all(link.consumer and link.producer.size == link.consumer.size for link in links)
    return same and result.dtype is operand.dtype


def _survives(dtype: DType, through: DType) -> bool:
    """Whether a cast to `through` and back changes no value."""
    if dtype is through or dtype.is_float:
        is_wider = through in (DType.FLOAT, DType.DOUBLE) and through.size > dtype.size
        return dtype is through or is_wider
    (low, high), (least, most) = dtype.limits, through.limits
    return through.is_integer and least <= low and high <= most


def _is_reordering(fusion: Fusion, name: str) -> bool:
    """Whether it has each of its operand's elements once."""
    resized = any(each.kind is TransformKind.RESIZE for each in fusion[name].structure)
    return is_copy(fusion, name) and _keeps_apart(fusion, name) and not resized


def way_to_cat(fusion: Fusion, name: str) -> list[str]:
    """The tensors from this one to the cat whose elements it has, in any order; else none."""
    way = [name]
    while _is_reordering(fusion, way[-1]):
        way.append(str(fusion.definitions[way[-1]].operands[0]))
    return way if isinstance(fusion.definitions.get(way[-1]), Cat) else []


class Region(NamedTuple):
    """Some elements of a tensor: those at which the conditions on its index hold."""

    conditions: Facts
    sizes: Facts  # what holds of the sizes in any case
    is_unchanged: bool  # they are the elements of the input that lie in their place
    scatters: tuple[str, ...]  # except for what these write, the last first
    source: tuple[str, Index] | None = None  # the element that each is a copy of


def regions(
    fusion: Fusion, name: str, home: Home, source: tuple[str, Index] | None = None
) -> Iterator[Region]:
    """All of a tensor that has a home in an input, over the index `any_element`.

    With a `source`, as if the tensor were a copy of that element.
    """
    owner, start = fusion[home.owner], any_element(fusion[name].axes)
    own = home.place(fusion, start)
    stack = [Region((), _size_facts(fusion), False, (), source or (name, start))]
    steps = 0
    while stack:
        part = stack.pop()
        known, sizes, _, scatters, source = part
        assert source
        name, index = source
        op, steps = fusion.definitions.get(name), steps + 1
        if op is None or steps > _MOST_STEPS or not _survives(owner.dtype, fusion[name].dtype):
            same = name == owner.name and _is_same(owner, index, own, known + sizes)
            yield Region(known, sizes, same, scatters)
        elif isinstance(op, Cat):
            at, ranges = index[op.axis], zip((ZERO, *op.ends), op.ends, op.operands, strict=False)
            for first, end, operand in reversed(list(ranges)):
                gaps = first, end - first, end, op.ends[-1] - end, op.ends[-1] - first
                ordered = sizes + tuple(gap for gap in gaps if gap.range[0] < 0)
                inside = guard((*known, *within(at - first, end - first)))
                if can_hold(inside, ordered):
                    stack.append(Region(inside, ordered, False, scatters, (str(operand), index)))
        elif op.base is not None:
            stack.append(part._replace(scatters=(*scatters, name), source=(op.base, index)))
        elif isinstance(op, Pad) or is_copy(fusion, name):
            index, inside = _cross(fusion, Hop(name, 0, False), index, known)
            for each in guard(inside) if isinstance(op, Pad) else ():
                if can_hold(outside := (*known, -1 - each), sizes):
                    yield Region(outside, sizes, False, scatters)
                known = guard((*known, each))
            if can_hold(known, sizes):
                stack.append(part._replace(conditions=known, source=(str(op.operands[0]), index)))
        else:
            yield part


def _is_same(tensor: Tensor, one: Index, other: Index, facts: Facts) -> bool:
    if all(are_equal(a, b, facts) for a, b in zip(one, other, strict=True)):
        return True
    return are_equal(flatten(one, tensor.shape, facts), flatten(other, tensor.shape, facts), facts)


class Homes:
    """See Note [Homes]. Buffers whose owners are in `apart` get no tensor of another."""

    def __init__(self, fusion: Fusion, apart: Set[str] = frozenset()) -> None:
        self.fusion, self._apart, self._outputs = fusion, apart, set(fusion.outputs)
        self.homes: dict[str, Home] = {}  # of all that is stored in an input or with a scatter
        self.after: dict[str, list[str]] = {}  # for each, those whose stores come before its own
        self.copied: list[str] = []  # the scatters whose base is not in place without a copy
        self.unstored: list[str] = []  # what is in place once all the others are stored
        for name in dict.fromkeys(fusion.outputs):
            if name in fusion.definitions:
                self._add(name, Home(fusion.inplace.get(name, name)))
        for name in reversed(fusion.upstream(fusion.outputs)):
            op = fusion.definitions.get(name)
            if op and op.base is not None and name not in self.homes:
                self._add(name, Home(name))

    def _add(self, name: str, home: Home) -> None:
        if home.owner not in self._apart:
            found = _Search(self, name, home.owner).run(home)
        elif home.owner == name and self.fusion.definitions[name].base is not None:
            found = _Found({name: home}, {name: []}, [name], [], [])
        else:
            found = None
        if found:
            self.homes |= found.homes
            self.after |= found.after
            self.copied += found.copied
            self.unstored += found.unstored

    def is_free(self, name: str) -> bool:
        return name not in self.homes and name not in self._outputs


class _Found(NamedTuple):
    homes: dict[str, Home]
    after: dict[str, list[str]]
    copied: list[str]
    unstored: list[str]
    unchanged: list[tuple[Index, Region]]  # each with its place in the input


class _Search:
    """The tensors whose stores make up `top`."""

    def __init__(self, homes: Homes, top: str, owner: str) -> None:
        self.known, self.fusion, self.top = homes, homes.fusion, top
        self.may_take_unchanged = owner not in self.fusion.definitions

    def run(self, home: Home) -> _Found | None:
        found = self._cover(self.top, home, self.may_take_unchanged)
        if not (found or self.fusion[self.top].parallel) and way_to_cat(self.fusion, self.top):
            joined = self._cover(self.top, home, True)
            return joined if joined and len(joined.homes) > 1 else None
        if not found or not found.unchanged:
            return found
        scatters = dict.fromkeys(each for _, part in found.unchanged for each in part.scatters)
        chains = {name: self._over_input(name, home.owner) for name in scatters}
        homes = {name: chain[0] for name, chain in chains.items() if chain}
        # Where a scatter's result is passed over for the input's own elements, it must not write.
        passed_over = any(
            can_hold(part.conditions + own.element(self.fusion, place)[1])
            for place, part in found.unchanged
            for name, own in homes.items()
            if name not in part.scatters
        )
        if passed_over or len(homes) < len(chains) or not found.homes.keys().isdisjoint(homes):
            self.may_take_unchanged = False
            return self._cover(self.top, home, True)
        after = {name: [*earlier, *homes] for name, earlier in found.after.items()}
        after |= {name: chain[1] for name, chain in chains.items() if chain}
        return found._replace(homes=homes | found.homes, after=after)

    def _over_input(self, scatter: str, owner: str) -> tuple[Home, list[str]] | None:
        """Its home and the earlier scatters, if its base is a view of those or of the input."""
        fusion, name, route, scatters = self.fusion, scatter, [], []
        while op := fusion.definitions.get(name):
            if op.base is not None and (name == self.top or self.known.is_free(name)):
                scatters.append(name)
            elif not is_copy(fusion, name):
                return None
            if not _keeps_apart(fusion, name):
                return None
            route.append(Hop(name, 0, False))
            name = str(op.operands[0])
        return (Home(owner, tuple(route)), scatters[1:]) if name == owner else None

    def _cover(self, name: str, home: Home, any_tensor: bool) -> _Found | None:
        """Without `any_tensor`, only scatters are given homes."""
        fusion, op = self.fusion, self.fusion.definitions.get(name)
        if self.may_take_unchanged:
            parts = []
            for part in regions(fusion, name, home):
                if not part.is_unchanged:
                    break
                parts.append(part)
            else:
                place = home.place(fusion, any_element(fusion[name].axes))
                unstored = [name] if op and op.base is None and self._is_own(name) else []
                return _Found({}, {}, [], unstored, [(place, part) for part in parts])
        if op is None or not self._is_own(name):
            return None
        if op.base is not None:
            base = _keeps_apart(fusion, name) and self._cover(op.base, home.beneath(name), True)
            base = base or _Found({}, {}, [name], [], [])
            return base._replace(
                homes=base.homes | {name: home}, after=base.after | {name: list(base.homes)}
            )
        if joined := self._cover_operands(name, home, any_tensor):
            return joined._replace(unstored=[*joined.unstored, name])
        tensor = fusion[name]
        has_loops = name == self.top or not tensor.recomputed or bool(tensor.parallel)
        if any_tensor and has_loops and tensor.memory is Memory.GLOBAL:
            return _Found({name: home}, {name: []}, [], [], [])
        return None

    def _is_own(self, name: str) -> bool:
        return name == self.top or self.known.is_free(name)

    def _cover_operands(self, name: str, home: Home, any_tensor: bool) -> _Found | None:
        fusion, op = self.fusion, self.fusion.definitions[name]
        if _is_reordering(fusion, name):
            return self._cover(str(op.operands[0]), home.beneath(name), any_tensor)
        if not isinstance(op, Cat):
            return None
        joined = _Found({}, {}, [], [], [])
        for position, pad in enumerate(map(str, op.operands)):
            if not self._fills_its_range(name, op, position):
                return None
            part = str(fusion.definitions[pad].operands[0])
            found = self._cover(part, home.beneath(name, position).beneath(pad), any_tensor)
            if found is None or not joined.homes.keys().isdisjoint(found.homes):
                return None
            joined.homes.update(found.homes)
            joined.after.update(found.after)
            joined.copied.extend(found.copied)
            joined.unstored.extend(found.unstored)
            joined.unchanged.extend(found.unchanged)
        return joined

    def _fills_its_range(self, name: str, op: Cat, position: int) -> bool:
        """Whether an operand of a cat is a pad of just what the cat takes from it."""
        fusion, pad = self.fusion, str(op.operands[position])
        if not isinstance(fusion.definitions.get(pad), Pad) or not _keeps_apart(fusion, pad):
            return False
        part, first = fusion[str(fusion.definitions[pad].operands[0])], (ZERO, *op.ends)[position]
        corner, shape = [ZERO] * len(part.axes), list(fusion[name].shape)
        found = _cross(fusion, Hop(pad, 0, True), tuple(corner), ())[0]
        corner[op.axis], shape[op.axis] = first, op.ends[position] - first
        is_like = (
            fusion[pad].dtype is fusion[name].dtype and fusion[pad].shape == fusion[name].shape
        )
        return is_like and found == tuple(corner) and part.shape == tuple(shape)
