"""Which axes are the same, in five senses, and whether a reference covers a fusion."""

from fusec.maps.blocks import what_blocks
from fusec.maps.chains import why
from fusec.maps.closure import AxisMap, Edge
from fusec.maps.modes import MODES, SelfMapping, build_maps, exact_map, op_name, self_mappings
from fusec.maps.names import owners
from fusec.maps.references import check_reference

__all__ = [
    "MODES",
    "AxisMap",
    "Edge",
    "SelfMapping",
    "build_maps",
    "check_reference",
    "exact_map",
    "op_name",
    "owners",
    "self_mappings",
    "what_blocks",
    "why",
]
