"""Ways to take ops out of a fusion that fusec can read, keeping the form that it is written in.

Each is one of: drop an output; make a tensor the only output; make it an input; or let the
consumers of a run of tensors read an operand instead. What nothing then needs is dropped too.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from fusec.ir.fusion import Fusion, Source
from fusec.ir.tensor import Memory, Tensor
from fusec.schedule import format_schedule
from fusec.search.text_edits import Edit, middle_first, runs_of
from fusec.write import print_fusion

_WORD = re.compile(r"(?<![\w.])[^\W\d]\w*")
_STATEMENT = re.compile(r"(?m)(?:^|(?<=[{;]))[ \t]*(\w+)\s*=[^;{}]*;[ \t]*\n?")
_OUTPUTS = re.compile(r"(?s)(?<=Outputs:)(.*?)(?=\s*%)")


def drop_ops(text: str, source: Source) -> Iterator[Edit]:
    is_short = re.search(r"Inputs:\s*(\w+\s*:|Outputs:)", text) and not re.search(r"\d\{", text)
    form = _ShortForm(text, source) if is_short else _FullForm(source)
    outputs = list(dict.fromkeys(source.fusion.outputs))
    for start, end in runs_of(len(outputs), len(outputs) // 2 or 1):
        yield partial(form.with_outputs, outputs[:start] + outputs[end:])
    for name in middle_first([name for name in form.names if name not in outputs]):
        yield partial(form.with_outputs, [name])
        yield partial(form.with_input, name)
    for start, end in runs_of(len(form.names)):
        yield partial(form.bypassing, form.names[start:end])


def _stand_ins(
    fusion: Fusion, names: Sequence[str], operands: Callable[[str], list[str]]
) -> dict[str, str]:
    """For each of `names` that has one, an operand of the same shape that is not replaced."""
    found: dict[str, str] = {}
    for name in names:
        alike = [each for each in operands(name) if fusion[each].shape == fusion[name].shape]
        if alike and name not in fusion.outputs:
            found[name] = found.get(alike[0], alike[0])
    return found


class _ShortForm:
    """Edits the text, since printing the IR would turn it into the far longer full form."""

    def __init__(self, text: str, source: Source) -> None:
        self.text, self.fusion = text, source.fusion
        self.statements = {m[1]: m[0] for m in _STATEMENT.finditer(text)}
        self.names = [name for name in self.statements if name in self.fusion.tensors]

    def with_outputs(self, names: Sequence[str]) -> str:
        section = " ".join(line.partition("#")[0] for line in self._outputs(self.text))
        found = re.split(rf"[\s,;]+(?=(?:{'|'.join(self.fusion.outputs)})\b)", section)
        declared = {_WORD.findall(each)[0]: each.strip(" ,;") for each in found if each.strip()}
        lines = "".join(f"\n  {declared.get(name, name)}" for name in names)
        return self._pruned(_OUTPUTS.sub(lambda _: lines, self.text, count=1))

    def with_input(self, name: str) -> str:
        tensor = self.fusion[name]
        shape = "" if tensor.is_scalar else f"[{', '.join(map(str, tensor.shape))}]"
        text = self.text.replace(self.statements[name], "", 1)
        return self._pruned(text.replace("Inputs:", f"Inputs:\n  {name}: {tensor.dtype}{shape}", 1))

    def bypassing(self, names: Sequence[str]) -> str:
        def operands(name: str) -> list[str]:
            return [w for w in _WORD.findall(self.statements[name])[1:] if w in self.fusion.tensors]

        stand_ins = _stand_ins(self.fusion, names, operands)
        text = _STATEMENT.sub(lambda m: "" if m[1] in stand_ins else m[0], self.text)
        return self._pruned(_WORD.sub(lambda m: stand_ins.get(m[0], m[0]), text))

    @staticmethod
    def _outputs(text: str) -> list[str]:
        section = _OUTPUTS.search(text)
        return [line for line in section[0].split("\n") if line.strip()] if section else []

    def _pruned(self, text: str) -> str:
        live = {word for line in self._outputs(text) for word in _WORD.findall(line)}
        for statement in reversed(list(_STATEMENT.finditer(text))):
            if statement[1] in live:
                live.update(_WORD.findall(statement[0]))
        dead = self.statements.keys() - live
        text = _STATEMENT.sub(lambda m: "" if m[1] in dead else m[0], text)
        math, section, steps = text.partition("%schedule")
        kept = [line for line in steps.splitlines(True) if dead.isdisjoint(_WORD.findall(line))]
        return math + section + "".join(kept)


class _FullForm:
    """Edits the IR and prints it, since a dump spells each tensor in many places."""

    def __init__(self, source: Source) -> None:
        self.fusion, self.steps = source.fusion, source.steps
        self.names = [name for name in self.fusion.ordered() if name in self.fusion.definitions]

    def with_outputs(self, names: Sequence[str]) -> str:
        fusion = self.fusion.copy()
        fusion.outputs = list(names)
        for name in names:
            fusion.put(fusion[name]._replace(memory=Memory.GLOBAL, compute_at=0))
        return self._printed(fusion)

    def with_input(self, name: str) -> str:
        fusion, old = self.fusion.copy(), self.fusion[name]
        axes = tuple(replace(axis, rfactor=False) for axis in old.axes)
        fusion.remove(name)
        fusion.put(
            Tensor(name, old.dtype, axes, axes, axes, is_scalar=old.is_scalar, memory=Memory.GLOBAL)
        )
        fusion.inputs.append(name)
        return self._printed(fusion)

    def bypassing(self, names: Sequence[str]) -> str:
        fusion = self.fusion.copy()
        stand_ins = _stand_ins(fusion, names, fusion.producers)
        for op in fusion.ops():
            operands = [stand_ins.get(o, o) if isinstance(o, str) else o for o in op.operands]
            fusion.define(replace(op, operands=tuple(operands)))
        return self._printed(fusion)

    def _printed(self, fusion: Fusion) -> str:
        live = set(fusion.upstream(fusion.outputs))
        fusion.inplace = {name: base for name, base in fusion.inplace.items() if name in live}
        live.update(fusion.inplace.values())
        dead = fusion.tensors.keys() - live
        for name in reversed(fusion.ordered()):
            if name in dead:
                fusion.remove(name)
        fusion.inputs = [name for name in fusion.inputs if name in live]
        steps = [step for step in self.steps if dead.isdisjoint(step.arguments)]
        return print_fusion(fusion) + (format_schedule(steps) if steps else "")
