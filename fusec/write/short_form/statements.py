"""Which values get a line of the short form, under which names, and the header above them."""

import re
from collections import Counter
from collections.abc import Callable

from fusec.ir.describe import is_temporary
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise
from fusec.ir.sizes import size_names
from fusec.ir.tensor import Tensor
from fusec.read.syntax import NAMED_CONSTANTS
from fusec.write.short_form.ops import Speller
from fusec.write.short_form.phrases import Phrase, call, shape, slot

_WIDTH = 72  # a temporary longer than this gets its own line


def format_math(fusion: Fusion) -> list[str]:
    """The statements alone, under the IR's own names, for people to read."""
    return _statements(Speller(fusion), lambda name: name)


def print_short(fusion: Fusion) -> str:
    """A file that reads back to the same math. A schedule is no part of that, and is left out."""
    speller, rename = Speller(fusion), _Names(fusion)
    statements = _statements(speller, rename)
    if speller.lacking:
        raise speller.lacking[-1]

    def text(phrase: Phrase) -> str:
        return str(phrase.filled(lambda name: Phrase((rename(name),))))

    lines = ["Inputs:"]
    for tensor in map(fusion.__getitem__, fusion.inputs):
        sizes = "" if tensor.is_scalar else text(shape(tensor.shape))
        layout = _layout(tensor, True)
        lines.append(f"  {rename(tensor.name)}: {tensor.dtype}{sizes}{layout}")
    # The short form has no size but those in the shapes of its inputs, and its scalars.
    declared = {name for each in fusion.inputs for n in fusion[each].shape for name in n.names}
    free = [name for name in size_names(fusion) if name not in declared and name in rename.used]
    lines += [f"  {rename(name)}: int64" for name in free]
    lines.append("Outputs:")
    for name in fusion.outputs:
        target = fusion.inplace.get(name)
        layout = f" inplace({rename(target)})" if target else _layout(fusion[name], False)
        lines.append(
            f"  {rename(name)}: {fusion[name].dtype}{layout * (name not in fusion.inputs)}"
        )
    return "\n".join(
        [*lines, "", "%kernel_math {", *(f"  {each};" for each in statements), "}", ""]
    )


def _statements(speller: Speller, rename: Callable[[str], str]) -> list[str]:
    """One for each named value. A temporary (`y.1`) is written where it is read, if once."""
    fusion, outputs = speller.fusion, speller.outputs
    order = [name for name in fusion.ordered() if name in fusion.definitions]
    phrases: dict[str, Phrase] = {}
    stored_as: dict[str, str] = {}  # temporary -> the output whose declaration casts it
    together: dict[str, tuple[str, ...]] = {}  # the values that one statement assigns
    uses = Counter(outputs)
    for name in reversed(order):
        if name in uses and name not in together and (joint := speller.top_k(name)):
            together |= dict.fromkeys(joint[0], joint[0])
            phrases[min(joint[0], key=order.index)] = joint[1]
            uses.update([*joint[0], *joint[0], *joint[1].names])
        elif name in uses and name not in together:
            source = _cast_on_store(speller, name)
            if source and speller.temporary(source) and source not in stored_as:
                stored_as[source] = name
                uses[source] += 2
            else:
                phrases[name] = slot(source) if source else speller.spell(name)
                uses.update(phrases[name].names)
    inline: dict[str, Phrase] = {}

    def written(name: str) -> Phrase:
        return inline.get(name) or Phrase((rename(stored_as.get(name, name)),))

    lines = []
    for name in filter(phrases.__contains__, order):
        phrase = phrases[name].filled(written)
        is_copy = phrases[name] == slot(str(phrases[name])) and str(phrases[name]) not in inline
        is_short = uses[name] == 1 and len(str(phrase)) <= _WIDTH
        if speller.temporary(name) and name not in stored_as and (is_copy or is_short):
            inline[name] = phrase
        else:
            lines.append(
                f"{', '.join(str(written(n)) for n in together.get(name, [name]))} = {phrase}"
            )
    return lines


def _cast_on_store(speller: Speller, name: str) -> str | None:
    """The tensor that the output `name` is a cast of, if nothing reads the rounded values."""
    fusion, op = speller.fusion, speller.fusion.definitions[name]
    if name not in speller.outputs or fusion.consumers(name) or not isinstance(op, Elementwise):
        return None
    source = op.operands[0]
    is_cast = op.function == "cast" and fusion.is_tensor(source)
    return str(source) if is_cast and fusion[str(source)].shape == fusion[name].shape else None


class _Names:
    """The IR's names as identifiers: `y.1` becomes `y_1`, unless that is taken."""

    def __init__(self, fusion: Fusion) -> None:
        self.taken = {*fusion.tensors, *size_names(fusion), *NAMED_CONSTANTS, "None"}
        self.used: dict[str, str] = {}
        self.outputs = set(fusion.outputs)
        self.counts: Counter[str] = Counter()

    def __call__(self, name: str) -> str:
        if name not in self.used:
            is_legal = name.isidentifier() and name not in (*NAMED_CONSTANTS, "None")
            self.used[name] = name if is_legal else self._fresh(name)
        return self.used[name]

    def _fresh(self, name: str) -> str:
        is_numbered = is_temporary(name) and name not in self.outputs
        stem = re.sub(r"\W|^(?=\d)", "_", name.rpartition(".")[0] if is_numbered else name)
        new = "" if is_numbered else stem
        while not new or new in self.taken:
            self.counts[stem] += 1
            new = f"{stem}_{self.counts[stem]}"
        self.taken.add(new)
        return new


def _layout(tensor: Tensor, is_input: bool) -> str:
    axes = tensor.axes
    order = [axes.index(axis) for axis in tensor.memory_order]
    attributes = {"order": order * (order != sorted(order))}
    if is_input:
        attributes["strided"] = sorted(map(axes.index, tensor.strided))
        attributes["expanded"] = [at for at, a in enumerate(axes) if a.is_broadcast and a.size != 1]
    return "".join(f" {call(word, *axes)}" for word, axes in attributes.items() if axes)
