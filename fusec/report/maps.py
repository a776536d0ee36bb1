"""The groups of each axis map, and the chain that joins two axes."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

from fusec.ir.axes import Axis
from fusec.ir.fusion import Fusion
from fusec.maps import AxisMap, Edge, owners, self_mappings, why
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


def why_tables(fusion: Fusion, maps: Mapping[str, AxisMap], pair: tuple[Axis, Axis]) -> list[Table]:
    """One table for all the modes that give the same chain, or that give none."""
    names = AxisNames(fusion)
    modes: dict[tuple[Edge, ...] | None, list[str]] = {}
    for mode, axis_map in maps.items():
        chain = why(axis_map, *pair)
        modes.setdefault(None if chain is None else tuple(chain), []).append(mode)
    tables = []
    for edges, alike in modes.items():
        verdict = "are not mapped" if edges is None else "are mapped"
        title = f"{' and '.join(map(names.owned, pair))} {verdict} in: {', '.join(alike)}"
        rows = [(names.owned(e.first), names.owned(e.second), e.reason) for e in edges or ()]
        notes = ["No chain of ops and transforms joins them."] if edges is None else []
        tables.append(Table(title, ("from", "to", "through") if rows else (), rows, notes))
    return tables


def why_json(
    fusion: Fusion, maps: Mapping[str, AxisMap], pair: tuple[Axis, Axis]
) -> dict[str, Any]:
    name = AxisNames(fusion).short
    chains = {mode: why(axis_map, *pair) for mode, axis_map in maps.items()}
    return {
        mode: chain
        and [{"from": name(e.first), "to": name(e.second), "reason": e.reason} for e in chain]
        for mode, chain in chains.items()
    }
