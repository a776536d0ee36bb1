"""A graph of the tensors, in which the axes of one group have one colour and one number."""

from collections.abc import Mapping
from html import escape

from fusec.ir.axes import Axis, Domain, Transform
from fusec.ir.fusion import Fusion
from fusec.ir.tensor import Tensor
from fusec.maps import AxisMap
from fusec.report.graphviz import cluster, digraph, quoted
from fusec.report.maps import AxisNames, extent_of

_COLOURS = (
    *("#a6cee3", "#fdbf6f", "#b2df8a", "#fb9a99", "#cab2d6", "#ffff99"),
    *("#8dd3c7", "#fccde5", "#d9b38c", "#80b1d3", "#d9d9d9", "#e6f5c9"),
)
_LEGEND = "axes of one colour and number are mapped; a white one is mapped to none"


def axis_graph(fusion: Fusion, maps: Mapping[str, AxisMap]) -> str:
    names = AxisNames(fusion)
    tensors = [name for name in fusion.ordered() if fusion.is_tensor(name)]
    lines: list[str] = []
    for mode, axis_map in maps.items():
        shared = [group for group in axis_map.groups() if len(group) > 1]
        numbers = {axis: number for number, group in enumerate(shared, 1) for axis in group}
        node = {name: quoted(f"{mode} {name}") for name in tensors}
        inside = [
            f'{node[name]} [shape=plain, style="", label=<{_box(fusion[name], names, numbers)}>]'
            for name in tensors
        ]
        inside += [
            f"{node[producer]} -> {node[name]}"
            for name in tensors
            for producer in fusion.producers(name)
            if producer in node
        ]
        lines += cluster(mode, inside, label=f"{mode} map: {_LEGEND}", color="#bbbbbb")
    return digraph(lines, ranksep=0.3)


def _box(tensor: Tensor, names: AxisNames, numbers: Mapping[Axis, int]) -> str:
    """The tensor's domains from root to loop, with a row for each transform between them."""

    def cells(axes: Domain) -> str:
        return "".join(
            f'<td border="1" bgcolor="{_colour(numbers.get(axis))}">'
            f"{names.short(axis)}{{{escape(extent_of(axis))}}}"
            + (f" <b>#{numbers[axis]}</b>" if axis in numbers else "")
            + "</td>"
            for axis in axes
        )

    def note(text: str) -> str:
        return f'<td><font color="#555555" point-size="9">{escape(text)}</font></td>'

    def crossing(each: Transform) -> str:
        return cells(each.inputs) + note(f"{each.kind.value.lower()} to") + cells(each.outputs)

    shaping = tensor.structure
    rows = [note("root") + cells(tensor.root)] if tensor.root != tensor.logical else []
    rows += map(crossing, shaping)
    is_plain = tensor.root == tensor.logical == tensor.loop
    rows.append(("" if is_plain and tensor.loop else note("logical")) + cells(tensor.logical))
    if tensor.scatter_loop not in (None, tensor.loop):
        rows.append(note("initial loop") + cells(tensor.initial_loop))
    rows += [crossing(each) for each in tensor.transforms if each not in shaping]
    if tensor.loop != tensor.logical:
        rows.append(note("loop") + cells(tensor.loop))
    body = "".join(
        f'<tr><td><table border="0" cellspacing="2"><tr>{row}</tr></table></td></tr>'
        for row in rows
    )
    head = f"<tr><td><b>{escape(tensor.name)}</b></td></tr>"
    return f'<table cellborder="0" cellspacing="0" color="gray">{head}{body}</table>'


def _colour(number: int | None) -> str:
    return "white" if number is None else _COLOURS[(number - 1) % len(_COLOURS)]
