"""Where inlining has stopped short of a tensor's last loop, and why it can go no further."""

from typing import Any

from fusec.ir.fusion import Fusion
from fusec.report.tables import Table
from fusec.schedule.inlining import inline_tensors
from fusec.write import format_axis

_BEST_EFFORT = ("inline-most", "inline-at")
INLINING_STEPS = (*_BEST_EFFORT, "computeAt", "compute-at")


def inlining_stops(fusion: Fusion) -> list[dict[str, Any]]:
    """None, unless the schedule inlines. A tensor that a step could inline further has none."""
    steps = {each.name for each in fusion.history}
    if steps.isdisjoint(INLINING_STEPS) and not any(t.compute_at for t in fusion.tensors.values()):
        return []
    further = fusion.copy()
    wanted = {name: len(tensor.loop) for name, tensor in fusion.tensors.items()}
    stops = inline_tensors(further, wanted, best_effort=not steps.isdisjoint(_BEST_EFFORT))
    found = []
    for name in filter(stops.__contains__, fusion.ordered()):
        tensor, (place, reason) = fusion[name], stops[name]
        if further[name].compute_at == tensor.compute_at <= place and not tensor.recomputed:
            axis = format_axis(tensor.loop[place], tensor.parallel_type(tensor.loop[place]))
            entry = {"tensor": name, "compute_at": tensor.compute_at, "loop": place, "axis": axis}
            found.append(entry | {"reason": reason})
    return found


def inlining_tables(stops: list[dict[str, Any]]) -> list[Table]:
    rows = [tuple(map(str, each.values())) for each in stops]
    header = "tensor", "inlined at", "stops at loop", "axis", "because"
    return [Table("inlining that stops short", header, rows)] if rows else []
