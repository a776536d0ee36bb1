"""What a step has changed, a few lines for each tensor."""

from collections.abc import Collection

from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant
from fusec.maps import op_name
from fusec.schedule import format_step
from fusec.write import format_axis, format_tensor, format_transform


def tensor_lines(fusion: Fusion, name: str) -> list[str]:
    """Operands go by their bare names, so that a tensor's lines change only when it does."""
    if name not in fusion.tensors:
        return []
    tensor, lines = fusion[name], [format_tensor(fusion, name)]
    if op := fusion.definitions.get(name):
        operands = (str(x.value if isinstance(x, Constant) else x) for x in op.operands)
        lines.append(f"  = {op_name(op)}({', '.join(operands)})")
    logical = None if tensor.root == tensor.logical else tensor.logical
    domains = {"logical": logical, "allocation": tensor.allocation}
    for word, axes in domains.items():
        if axes:
            lines.append(f"  {word} domain: ({', '.join(map(format_axis, axes))})")
    unmarked = tensor._replace(parallel={}, cluster=None)  # the first line has those marks
    return lines + [f"  {format_transform(unmarked, each)}" for each in tensor.transforms]


def changes(before: Fusion, after: Fusion, only: Collection[str] | None = None) -> list[str]:
    """Lines that start with `-` or `+`, as in a diff. A tensor's first line always shows."""
    names = dict.fromkeys([*after.ordered(), *before.tensors])
    touched = {
        name
        for name in names
        if before.tensors.get(name) is not after.tensors.get(name)
        or before.definitions.get(name) is not after.definitions.get(name)
    }
    touched.update(*map(after.consumers, list(touched)))  # whose produce_pos may have moved
    lines = []
    for name in (name for name in names if name in touched and (only is None or name in only)):
        old, new = tensor_lines(before, name), tensor_lines(after, name)
        if old != new:
            lines += [f"  {new[0]}"] if old[:1] == new[:1] else _signed(old[:1], new[:1])
            lines += _signed(old[1:], new[1:])
    if only is None:
        lines += _signed(_directives(before), _directives(after))
    return lines


def _directives(fusion: Fusion) -> list[str]:
    required = [f"require({each})" for each in fusion.requirements]
    assumed = [f"assume({each})" for each in fusion.assumptions]
    return required + assumed + [f"step({format_step(each)})" for each in fusion.late_steps]


def _signed(old: list[str], new: list[str]) -> list[str]:
    gone = [f"- {line}" for line in old if line not in new]
    return gone + [f"+ {line}" for line in new if line not in old]
