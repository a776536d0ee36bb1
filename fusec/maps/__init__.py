"""Which axes are the same, in five senses, and whether a reference covers a fusion."""

from fusec.maps.chains import find_axis, owners, why
from fusec.maps.closure import AxisMap, Edge
from fusec.maps.modes import MODES, SelfMapping, build_maps, exact_map, self_mappings
from fusec.maps.references import check_reference

__all__ = [
    "MODES",
    "AxisMap",
    "Edge",
    "SelfMapping",
    "build_maps",
    "check_reference",
    "exact_map",
    "find_axis",
    "owners",
    "self_mappings",
    "why",
]
