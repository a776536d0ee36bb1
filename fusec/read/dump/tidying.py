"""A dump's syntax tree without the accidents of how nvFuser prints it."""

from collections.abc import Sequence

from fusec.ir.dtypes import DTYPE_NAMES
from fusec.read.dump.statements import name_of
from fusec.read.syntax import (
    NAMED_CONSTANTS,
    Document,
    Node,
    implied_type,
    walk,
)


def _without_metadata(lines: list[Node]) -> list[Node]:
    """`lines`, with the three statements that fetch an input's size as one: `i5 = T0.size[1]`."""
    paths: dict[str, str] = {}
    kept = []
    for line in lines:
        if line.kind != "assignment":
            kept.append(line)
            continue
        name, value = line.args[0], line.args[-1]
        owner, dot, field = value.text.partition(".")
        if value.text == "getMetaData" and value.args:
            paths[name.text] = name_of(value.args[0])
        elif dot and owner in paths:
            paths[name.text] = f"{paths[owner]}.{field}"
        else:
            if value.kind == "subscript":
                value.args[0].text = paths.get(value.args[0].text, value.args[0].text)
            kept.append(line)
    return kept


def _without_unused(document: Document) -> list[Node]:
    """Its lines, less the unused scalar statements on `blockIdx.x` and its like."""
    assignments = [line for line in document.lines if line.kind == "assignment"]
    if not assignments:
        return document.lines
    others = [line for line in document.lines if line.kind != "assignment"]
    used = {node.text for node in walk(*document.header, *others)}
    for line in reversed(assignments):
        if line.args[0].text in used:
            used.update(node.text for node in walk(line.args[-1]))
    dropped: set[str] = set()
    for line in assignments:
        names = [node.text for node in walk(line.args[-1]) if node.kind == "name"]
        foreign = (name for name in names if not (implied_type(name) or name in NAMED_CONSTANTS))
        if line.args[0].text not in used and (any(foreign) or not dropped.isdisjoint(names)):
            dropped.add(line.args[0].text)
    return [x for x in document.lines if x.kind != "assignment" or x.args[0].text not in dropped]


def _with_old_types(declarations: Sequence[Node]) -> list[Node]:
    """An old header puts a type after each value, and the grammar takes it for the next one."""
    joined: list[Node] = []
    for each in declarations:
        word = each.args[0]
        is_type = word.kind == "name" and (word.text in DTYPE_NAMES or word.text.startswith("__"))
        if is_type and len(each.args) == 1 and joined and len(joined[-1].args) == 1:
            joined[-1].args = [joined[-1].args[0], Node("type", word.text, (), word.location)]
        else:
            joined.append(each)
    return joined


def tidied(document: Document) -> Document:
    if document.outputs:
        document.outputs.args = _with_old_types(document.outputs.args)
    inputs, lines = _with_old_types(document.inputs), _without_metadata(document.lines)
    document = document._replace(inputs=inputs, lines=lines)
    return document._replace(lines=_without_unused(document))
