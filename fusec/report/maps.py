"""The groups of each axis map, and the chain that joins two axes."""

from collections.abc import Iterator, Mapping
from textwrap import fill
from typing import Any

from fusec.ir.axes import Axis
from fusec.ir.fusion import Fusion
from fusec.maps import AxisMap, Edge, owners, self_mappings, what_blocks, why
from fusec.report.tables import Table
from fusec.write import format_axis

_AXES_WIDTH = 64  # which leaves room for extents in 100 columns


class AxisNames:
    """Spells the axes of one fusion."""

    def __init__(self, fusion: Fusion) -> None:
        self.fusion, self.owners = fusion, owners(fusion)

    def full(self, axis: Axis) -> str:
        return format_axis(axis, self.fusion[self.owners[axis]].parallel_type(axis))

    def short(self, axis: Axis) -> str:
        return self.full(axis).partition("{")[0]

    def owned(self, axis: Axis) -> str:
        return f"{self.owners[axis]}:{self.short(axis)}"


def extent_of(axis: Axis) -> str:
    return str(axis.extent) if axis.expanded is None else f"{axis.extent} ex {axis.expanded}"


def map_tables(fusion: Fusion, maps: Mapping[str, AxisMap]) -> list[Table]:
    names = AxisNames(fusion)

    def listed(axes: list[Axis]) -> str:
        text = " ".join(map(names.owned, axes))
        return fill(text, _AXES_WIDTH, break_long_words=False, break_on_hyphens=False)

    tables = []
    for mode, axis_map in maps.items():
        groups = axis_map.groups()
        rows = [
            (str(number), listed(group), "\nor ".join(dict.fromkeys(map(extent_of, group))))
            for number, group in enumerate((each for each in groups if len(each) > 1), 1)
        ]
        if alone := [group[0] for group in groups if len(group) == 1]:
            rows.append(("alone", listed(alone), ""))
        tables.append(Table(f"{mode} map", ("group", "axes", "extents"), rows))
    selves = [
        (each.tensor, each.domain, f"{names.full(each.first)} and {names.full(each.second)}")
        for each in self_mappings(fusion, maps.get("exact"))
    ]
    if selves:
        title = "self-mapping: two axes of one domain in one exact group"
        tables.append(Table(title, ("tensor", "domain", "axes"), selves))
    return tables


def maps_json(fusion: Fusion, maps: Mapping[str, AxisMap]) -> dict[str, Any]:
    name = AxisNames(fusion).short
    data: dict[str, Any] = {
        mode: [list(map(name, group)) for group in each.groups()] for mode, each in maps.items()
    }
    for each in self_mappings(fusion, maps.get("exact")):
        axes = [name(each.first), name(each.second)]
        entry = {"tensor": each.tensor, "domain": each.domain, "axes": axes}
        data.setdefault("self_mappings", []).append(entry)
    return data


def _answers(
    fusion: Fusion, maps: Mapping[str, AxisMap], pair: tuple[Axis, Axis]
) -> Iterator[tuple[str, bool, tuple[Edge, ...]]]:
    """For each mode: whether the axes are mapped, and what joins them or else blocks them."""
    for mode, axis_map in maps.items():
        chain = why(axis_map, *pair)
        edges = what_blocks(fusion, mode, axis_map, pair) if chain is None else chain
        yield mode, chain is not None, tuple(edges)


def why_tables(fusion: Fusion, maps: Mapping[str, AxisMap], pair: tuple[Axis, Axis]) -> list[Table]:
    """One table for all the modes that give the same answer."""
    names = AxisNames(fusion)
    modes: dict[tuple[bool, tuple[Edge, ...]], list[str]] = {}
    for mode, are_mapped, edges in _answers(fusion, maps, pair):
        modes.setdefault((are_mapped, edges), []).append(mode)
    tables = []
    for (are_mapped, edges), alike in modes.items():
        verdict = "are mapped" if are_mapped else "are not mapped"
        title = f"{' and '.join(map(names.owned, pair))} {verdict} in: {', '.join(alike)}"
        if any(edge.first is not edge.second for edge in edges) or are_mapped:
            header = "from", "to", "through" if are_mapped else "blocked by"
            rows = [(names.owned(e.first), names.owned(e.second), e.reason) for e in edges]
            tables.append(Table(title, header if rows else (), rows))
        else:
            ends = [(names.owned(edge.first), edge.reason) for edge in edges]
            notes = ["No chain of ops and transforms joins them."]
            tables.append(Table(title, ("axis", "what stops it") if ends else (), ends, notes))
    return tables


def why_json(
    fusion: Fusion, maps: Mapping[str, AxisMap], pair: tuple[Axis, Axis]
) -> dict[str, Any]:
    name = AxisNames(fusion).short
    data: dict[str, Any] = {}
    blocked: dict[str, Any] = {}
    for mode, are_mapped, edges in _answers(fusion, maps, pair):
        links = [{"from": name(e.first), "to": name(e.second), "reason": e.reason} for e in edges]
        data[mode] = links if are_mapped else None
        blocked |= {} if are_mapped else {mode: links}
    return data | ({"blocked": blocked} if blocked else {})
