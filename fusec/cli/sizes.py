"""The flags that give sizes: --bind, --hint and --shape."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import click

from fusec.errors import Location, Refusal
from fusec.ir.fusion import Fusion
from fusec.ir.sizes import SIZE_RANGE, bindable
from fusec.reference.shapes import solve_sizes
from fusec.schedule import resolve_name

_INTEGER = r"-?[0-9]{1,30}"


class Given(NamedTuple):
    """`name=values`: one value for a size, or a shape for a tensor."""

    name: str
    values: tuple[int, ...]
    location: Location


def read_sizes(ctx: click.Context, flag: click.Parameter, words: Sequence[str]) -> list[Given]:
    """Each word is N=4096, or several such with commas."""
    found = []
    for word in words:
        for part in word.split(","):
            match = re.fullmatch(rf"\s*([^=\s]+)\s*=\s*({_INTEGER})\s*", part)
            if not match:
                raise click.BadParameter(f"{word!r} is not SIZE=INTEGER, as in N=4096")
            found.append(Given(match[1], (int(match[2]),), Location(f"{flag.opts[0]} {word}")))
    return found


def read_shapes(ctx: click.Context, flag: click.Parameter, words: Sequence[str]) -> list[Given]:
    found = []
    for word in words:
        match = re.fullmatch(
            rf"([^=]+)=\[?((?:{_INTEGER}[,x])*{_INTEGER})?\]?", word.replace(" ", "")
        )
        if not match:
            raise click.BadParameter(f"{word!r} is not TENSOR=SIZE,SIZE,..., as in x=10,12")
        shape = tuple(map(int, re.findall(_INTEGER, match[2] or "")))
        found.append(Given(match[1], shape, Location(f"--shape {word}")))
    return found


def given_sizes(
    fusions: Sequence[Fusion], sizes: Sequence[Given], shapes: Sequence[Given] = ()
) -> list[dict[str, int]]:
    """For each fusion, the sizes that the flags fix. Each flag must apply to at least one."""
    found = [dict(fusion.bound) for fusion in fusions]  # a printed file may have bound some
    legal = [dict.fromkeys(f.bound, SIZE_RANGE) | bindable(f) if sizes else {} for f in fusions]
    for given in sizes:
        if not any(given.name in names for names in legal):
            choices = ", ".join(dict.fromkeys(name for names in legal for name in names))
            advice = f"the sizes are {choices}" if choices else "all sizes are constants"
            raise Refusal(f"there is no size {given.name}: {advice}", given.location)
        for names, known in zip(legal, found, strict=True):
            if given.name in names:
                _set_size(known, given, names[given.name])
    for given in shapes:
        refusals = []
        for fusion, known in zip(fusions, found, strict=True):
            try:
                name = resolve_name(fusion, given.name)
            except Refusal as refusal:
                refusals.append(refusal)
            else:
                _set_shape(fusion, known, given._replace(name=name))
        if len(refusals) == len(fusions):
            raise refusals[0].at(given.location)
    return [
        {name: value for name, value in known.items() if name not in fusion.bound}
        for fusion, known in zip(fusions, found, strict=True)
    ]


def _check_range(what: str, value: int, least: float, greatest: float, where: Location) -> None:
    if not least <= value <= greatest:
        raise Refusal(f"{what} must be from {least} to {greatest}, but is {value}", where)


def _set_size(known: dict[str, int], given: Given, limits: tuple[float, float]) -> None:
    name, (value,), where = given
    _check_range(name, value, *limits, where)
    if known.setdefault(name, value) != value:
        raise Refusal(f"{name} is already given as {known[name]}", where)


def _set_shape(fusion: Fusion, known: dict[str, int], given: Given) -> None:
    name, shape, where = given
    for size in shape:
        _check_range("a size", size, *SIZE_RANGE, where)
    try:
        solved = solve_sizes(fusion, {name: shape}, known, partial=True)
    except Refusal as refusal:
        raise Refusal(refusal.message.replace("its array", "the flag"), where) from None
    # A scalar input stays an argument, to be checked at run time, unless the shape names it.
    named = {each for size in fusion[name].shape for each in size.names}
    known.update({n: value for n, value in solved.items() if n in named or n not in fusion.inputs})
