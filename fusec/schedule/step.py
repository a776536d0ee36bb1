"""What a step is, and how its arguments are read."""

import re
from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.ir.axes import Domain
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.sizes import check_requirements, open_requirements
from fusec.ir.tensor import Tensor
from fusec.read import parse_size
from fusec.symbolic import Expr, as_expr, symbol

Rewrite = Callable[..., Iterable[str]]
"""Takes the fusion and the arguments as text, rewrites in place, returns the touched tensors."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_NUMBERED = re.compile(r"(?:T|tv)([0-9]+)")
_LISTED_NAMES = 12


class Step(NamedTuple):
    """One definition gives the flag, the `%schedule` line, the check of arguments and the help."""

    name: str
    usage: str  # the arguments alone: "T,AXIS,FACTOR[,outer]"; empty if it takes none
    rewrite: Rewrite

    @property
    def help(self) -> str:
        return (self.rewrite.__doc__ or "").partition("\n")[0]

    def apply(self, fusion: Fusion, arguments: Sequence[str]) -> tuple[str, ...]:
        given = [argument.strip() for argument in arguments]
        if self.usage.startswith("T,AXIS") and given and ":" in given[0]:
            given.insert(0, given[0].partition(":")[0])  # T2:0 stands for T2,T2:0
        named = {}
        if "as=" in self.usage and given and (found := re.match(r"as\s*=\s*", given[-1])):
            named["new_name"] = given.pop()[found.end() :]
        required, _, optional = self.usage.replace("[,as=NAME]", "").partition("[")
        least = len(required.split(",")) if required else 0
        most = len(given) if "..." in self.usage else least + bool(optional)
        if not least <= len(given) <= most or "" in given:
            raise Refusal(f"{self.name} takes {self.usage or 'no arguments'}")
        return tuple(self.rewrite(fusion, *given, **named))


def step(usage: str = "") -> Callable[[Rewrite], Step]:
    """Make a step of a function, named after it. Its docstring's first line is the help."""
    return lambda rewrite: Step(rewrite.__name__.replace("_", "-"), usage, rewrite)


def change_siblings(
    fusion: Fusion, tensor: Tensor, change: Callable[[Tensor], Tensor]
) -> tuple[str, ...]:
    """Change all results of the op that gives `tensor`, since they have one loop nest."""
    names = fusion.siblings(tensor.name)
    for name in names:
        fusion.put(change(fusion[name]))
    return names


def rely_on(fusion: Fusion, condition: Requirement) -> None:
    """Have a condition checked before launch, unless it is plainly true or plainly false."""
    check_requirements([condition], {})
    low, high = (condition.right - condition.left).range
    if high < 0 or (low > 0 and condition.relation == "=="):
        raise Refusal(f"{condition.reason}, but {condition} holds for no size")
    fusion.assumptions += open_requirements([condition])


def resolve_name(fusion: Fusion, text: str) -> str:
    """The tensor that `text` names. `tv3` and `T3` are one name."""
    if text in fusion.tensors:
        return text
    if numbered := _NUMBERED.fullmatch(text):
        for name in (f"T{numbered[1]}", f"tv{numbered[1]}"):
            if name in fusion.tensors:
                return name
    from difflib import get_close_matches

    names = [name for name, tensor in fusion.tensors.items() if not tensor.is_scalar]
    if len(names) <= _LISTED_NAMES:
        raise Refusal(f"there is no tensor {text}; the tensors are {', '.join(names)}")
    nearest = get_close_matches(text.replace("tv", "T"), names, _LISTED_NAMES // 2, cutoff=0)
    raise Refusal(f"there is no tensor {text}; the nearest names are {', '.join(nearest)}")


def read_tensor(fusion: Fusion, text: str) -> Tensor:
    tensor = fusion[resolve_name(fusion, text)]
    if tensor.is_scalar:
        raise Refusal(f"{tensor.name} is a scalar, which has no loops or storage; name a tensor")
    return tensor


def read_integer(text: str, what: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise Refusal(f"{what} must be an integer, not `{text}`")
    return int(text)


def read_axis(tensor: Tensor, text: str) -> int:
    """The index of a loop, counted from the end if negative."""
    return read_place(tensor, text, tensor.loop, "loop")


def read_place(tensor: Tensor, text: str, among: Domain, what: str) -> int:
    if ":" in text or text[:1].isalpha():
        from fusec.maps.names import place_of  # most schedules need no maps

        return place_of(tensor, text, among, what)
    axis, count = read_integer(text, "an axis"), len(among)
    if not -count <= axis < count:
        legal = f"0 to {count - 1}, or {-count} to -1" if count else f"none: it has no {what}s"
        raise Refusal(f"{tensor.name} has no axis {axis}; the valid axes are {legal}")
    return axis % count


def read_position(tensor: Tensor, text: str) -> int:
    """A number of loops; -1 is all of them."""
    position, count = read_integer(text, "a position"), len(tensor.loop)
    if not -count - 1 <= position <= count:
        legal = f"0 to {count}, or {-count - 1} to -1"
        raise Refusal(f"{tensor.name} has no position {position}; the valid positions are {legal}")
    return position % (count + 1)


def read_size(fusion: Fusion, text: str, near: Tensor | None = None) -> Expr:
    """An expression of sizes. Those of the tensor `near` are found without a search."""
    if _INTEGER.fullmatch(text):
        return as_expr(int(text))
    if near:
        try:
            return parse_size(text, _symbols(fusion, [near]))
        except Refusal:
            pass
    return parse_size(text, _symbols(fusion, fusion.tensors.values()))


def _symbols(fusion: Fusion, tensors: Iterable[Tensor]) -> dict[str, Expr]:
    found: dict[str, Expr] = {}
    sizes: dict[Expr, None] = {}
    for tensor in tensors:
        sizes.update((axis.size, None) for axis in tensor.root + tensor.logical + tensor.loop)
        if tensor.is_scalar and tensor.dtype.is_integer and tensor.name in fusion.inputs:
            found[tensor.name] = symbol(tensor.name, low=-inf)
    found.update((each.name, Expr.of(each)) for size in sizes for each in size.symbols)
    return found | {name: as_expr(value) for name, value in fusion.bound.items()}


def name_for(fusion: Fusion, wanted: str | None, after: str, suffix: str) -> str:
    """The name of a new tensor: as asked, the next number in a dump, or `after.suffix`."""
    if wanted is None:
        if not re.fullmatch(r"T[0-9]+", after):
            return fusion.fresh_name(f"{after}.{suffix}")
        return f"T{max(int(m[1]) for m in map(_NUMBERED.fullmatch, fusion.tensors) if m) + 1}"
    if not re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*", wanted, re.ASCII):
        raise Refusal(f"`{wanted}` is no name; use letters, digits, `_` and `.`")
    numbered = _NUMBERED.fullmatch(wanted)
    spellings = (f"T{numbered[1]}", f"tv{numbered[1]}") if numbered else (wanted,)
    declaring = (after,) if "." in wanted else (after, *fusion.inputs)  # users' sizes have no dot
    sizes = (axis.size for name in declaring for axis in fusion[name].logical)
    is_size = wanted in fusion.bound or any(wanted in size.names for size in sizes)
    if is_size or any(name in fusion.tensors for name in spellings):
        raise Refusal(f"the name {wanted} is taken; choose another")
    return wanted
