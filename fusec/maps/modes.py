"""The five maps. Each but the loop map is built on a copy of a finer one."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from fusec.ir.axes import Axis, AxisKind, TransformKind
from fusec.ir.fusion import AxisLink, Fusion
from fusec.ir.ops import Elementwise, Op, Rearrange, Relation, Scatter
from fusec.ir.shared_loops import axis_labels, shared_loops
from fusec.maps.closure import AxisMap, Edge
from fusec.symbolic import ZERO

MODES = ("exact", "almost-exact", "broadcast", "permissive", "loop")


class SelfMapping(NamedTuple):
    """Two axes of one domain that are in one group, as in `x + x.T`."""

    tensor: str
    domain: str  # "root", "logical" or "loop"
    first: Axis
    second: Axis


def build_maps(fusion: Fusion, modes: Iterable[str] = MODES) -> dict[str, AxisMap]:
    wanted = list(modes)
    maps = {"exact": exact_map(fusion)}
    if {"almost-exact", "broadcast", "permissive"}.intersection(wanted):
        stretched = list(link_edges(fusion, lambda _, link: link.relation is Relation.SAME))
        stretched = [each for each in stretched if not maps["exact"].are_mapped(*each[:2])]
        maps["almost-exact"] = maps["exact"].copy().join(_trivial_edges(fusion))
        maps["broadcast"] = maps["exact"].copy().join(stretched)
    if "permissive" in wanted:
        within = link_edges(fusion, lambda _, link: link.relation is Relation.WITHIN)
        # A merge is mapped to its own part here, so its output no longer says what was merged.
        permissive = maps["almost-exact"].copy(backward=False)
        permissive.join(maps["broadcast"].edges[len(maps["exact"].edges) :]).join(within)
        alike = _alike_edges(fusion)
        maps["permissive"] = permissive.join(e for e in alike if not permissive.are_mapped(*e[:2]))
    if "loop" in wanted:
        loops = [axis for tensor in fusion.tensors.values() for axis in tensor.loop]
        maps["loop"] = AxisMap(loops).join(_loop_edges(fusion))
    return {mode: maps[mode] for mode in wanted}


def exact_map(fusion: Fusion) -> AxisMap:
    tensors = fusion.tensors.values()
    axes = [axis for tensor in tensors for axis in tensor.all_axes]
    exact = AxisMap(axes, [each for tensor in tensors for each in tensor.transforms])
    return exact.join(link_edges(fusion, _is_exact)).join(_own_edges(fusion))


def _is_exact(op: Op, link: AxisLink) -> bool:
    ours, theirs = link.producer, link.consumer
    if theirs is None or ours.is_broadcast != theirs.is_broadcast:
        return False
    if AxisKind.SYMBOLIC in (ours.kind, theirs.kind):
        return ours.extent == theirs.extent
    if link.relation is Relation.WITHIN:
        # A scatter's source is taken to have its index's shape, unless it plainly has not.
        return isinstance(op, Scatter) and not (ours.extent - theirs.extent).constant
    return True


def link_edges(fusion: Fusion, counts: Callable[[Op, AxisLink], bool]) -> Iterator[Edge]:
    """An edge for each pair of axes that an op lines up, and that `counts`."""
    for name, op in fusion.definitions.items():
        for link in fusion.links(name):
            if link.consumer and counts(op, link):
                reason = f"{name} = {op_name(op)} of {op.operands[link.position]}"
                yield Edge(link.producer, link.consumer, reason)


def op_name(op: Op) -> str:
    if isinstance(op, Elementwise):
        return op.function
    return op.kind if isinstance(op, Rearrange) else type(op).__name__.lower()


def _own_edges(fusion: Fusion) -> Iterator[Edge]:
    """What an op says of its results alone."""
    for name, op in fusion.definitions.items():
        tensor, first = fusion[name], fusion[op.results[0]]
        if first is not tensor:
            for pair in zip(first.root, tensor.root, strict=True):
                yield Edge(*pair, f"{first.name} and {name} are results of one op")
        if isinstance(op, Scatter):
            pairs = list(zip(tensor.initial_loop, tensor.axes, strict=True))
            del pairs[op.axis]
            if all((a.extent, a.is_broadcast) == (b.extent, b.is_broadcast) for a, b in pairs):
                yield from (Edge(*pair, f"{name} loops over all of this axis") for pair in pairs)


def _trivial_edges(fusion: Fusion) -> Iterator[Edge]:
    for name, tensor in fusion.tensors.items():
        for transform in tensor.transforms:
            parts, whole = sorted(transform.ends(True), key=len, reverse=True)
            reason = f"{transform.kind.value} in {name} changes no index"
            if transform.kind is TransformKind.RESIZE and transform.parameters == (ZERO, ZERO):
                yield Edge(parts[0], whole[0], reason)
            elif len(parts) > len(whole):
                for part, other in (parts, parts[::-1]):
                    if other.extent == 1 and part.extent == whole[0].extent != 1:
                        yield Edge(part, whole[0], reason)


def _alike_edges(fusion: Fusion) -> Iterator[Edge]:
    for name in fusion.definitions:
        for producer in filter(fusion.is_tensor, fusion.producers(name)):
            if fusion[name].transforms or fusion[producer].transforms:
                reason = f"{name} and {producer} transform alike the axes that both have"
                first: dict[Hashable, Axis] = {}
                for labels in axis_labels(fusion, producer, name):
                    for axis, label in labels.items():
                        if label is not None and first.setdefault(label, axis) is not axis:
                            yield Edge(first[label], axis, reason)


def _loop_edges(fusion: Fusion) -> Iterator[Edge]:
    for name, op in fusion.definitions.items():
        if name != (first := op.results[0]):
            for pair in zip(fusion[first].loop, fusion[name].loop, strict=False):
                yield Edge(*pair, f"{first} and {name} are results of one op")
        for producer in fusion.producers(name):
            for pair in shared_loops(fusion, producer, name):
                yield Edge(*pair, f"{producer} is inlined in {name}")


def self_mappings(fusion: Fusion, exact: AxisMap | None = None) -> list[SelfMapping]:
    """For each tensor, the first two axes of one domain that the exact map cannot tell apart."""
    exact = exact or exact_map(fusion)
    found: dict[str, SelfMapping] = {}
    for name, tensor in fusion.tensors.items():
        for domain in ("logical", "root", "loop"):
            seen: dict[Axis, Axis] = {}
            for axis in getattr(tensor, domain):
                if (other := seen.setdefault(exact.leader(axis), axis)) is not axis:
                    found.setdefault(name, SelfMapping(name, domain, other, axis))
    return list(found.values())
