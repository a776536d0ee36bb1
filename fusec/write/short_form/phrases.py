"""Expressions of the short form, with slots for the values that they read."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from fusec.read.syntax import PRECEDENCE
from fusec.symbolic import Atom, Call, Expr, Symbol, is_nonnegative

_COMPARISON, _SUM, _PRODUCT = (PRECEDENCE[sign] for sign in ("==", "+", "*"))
_UNARY, ATOM = _PRODUCT + 1, _PRODUCT + 2


class Slot(NamedTuple):
    """Where a value's name goes, or its expression if that binds at least as tightly as `level`."""

    name: str
    level: int = 0


class Phrase(NamedTuple):
    pieces: tuple[str | Slot, ...]
    level: int = ATOM  # the precedence of its loosest operator

    @property
    def names(self) -> list[str]:
        return [piece.name for piece in self.pieces if isinstance(piece, Slot)]

    def within(self, level: int) -> "Phrase":
        """As the operand of something that binds as tightly as `level`."""
        if len(self.pieces) == 1 and isinstance(lone := self.pieces[0], Slot):
            return Phrase((Slot(lone.name, level),))
        return self if self.level >= level else join("(", self, ")")

    def filled(self, value_of: Callable[[str], "Phrase"]) -> "Phrase":
        """With no slot left, if the phrases of `value_of` have none."""
        parts = [
            piece if isinstance(piece, str) else value_of(piece.name).within(piece.level)
            for piece in self.pieces
        ]
        if len(parts) == 1 and isinstance(parts[0], Phrase):
            return parts[0]
        return Phrase(("".join(map(str, parts)),), self.level)

    def __str__(self) -> str:
        return "".join(piece if isinstance(piece, str) else piece.name for piece in self.pieces)


Part = Phrase | str | int


def slot(name: str) -> Phrase:
    return Phrase((Slot(name),))


def join(*parts: Part, level: int = ATOM) -> Phrase:
    nested = (part.pieces if isinstance(part, Phrase) else (str(part),) for part in parts)
    return Phrase(tuple([piece for pieces in nested for piece in pieces]), level)


def _commas(items: Iterable[Part]) -> list[Part]:
    return [part for item in items for part in (", ", item)][1:]


def listed(items: Iterable[Part]) -> Phrase:
    return join("[", *_commas(items), "]")


def call(function: str, *args: Part, **keywords: Part | None) -> Phrase:
    """A keyword that is None is left out."""
    named = [join(f"{key}=", value) for key, value in keywords.items() if value is not None]
    return join(f"{function}(", *_commas([*args, *named]), ")")


def subscript(x: Phrase, items: Iterable[Part]) -> Phrase:
    return join(x.within(ATOM), listed(items))


def with_new_axes(x: Phrase, flags: Iterable[bool]) -> Phrase:
    return subscript(x, ["None" if new else ":" for new in flags])


def prefix(sign: str, x: Phrase) -> Phrase:
    # C and Python read `!a == b` differently, so the reader wants parentheses.
    return join(sign, x.within(ATOM), level=_COMPARISON if sign == "!" else _UNARY)


def infix(left: Phrase, sign: str, right: Phrase) -> Phrase:
    level = PRECEDENCE[sign]
    first = left.within(level + (level == _COMPARISON))  # comparisons do not chain
    return join(first, f" {sign} ", right.within(level + 1), level=level)


def number(value: bool | int | float) -> Phrase:
    text = str(value).lower()
    return Phrase((text,), _UNARY if text.startswith("-") else ATOM)


def size(expr: Expr) -> Phrase:
    """Added terms come first, and the constant last."""
    if expr.constant is not None:
        return number(expr.constant)
    if expr.atom:
        return _atom(expr.atom)
    parts: list[Part] = []
    for monomial, scale in sorted(expr.terms, key=lambda t: (t[1] < 0, not t[0], -len(t[0]))):
        factors = [number(abs(scale))] * (abs(scale) != 1 or not monomial)
        factors += [_atom(atom).within(_PRODUCT + 1) for atom in monomial]
        parts += [(" - " if parts else "-") if scale < 0 else " + " if parts else ""]
        parts += [part for factor in factors for part in (" * ", factor)][1:]
    return join(*parts, level=_SUM if len(expr.terms) > 1 else _PRODUCT)


def _atom(atom: Atom) -> Phrase:
    if isinstance(atom, Symbol):
        return slot(atom.name)
    assert isinstance(atom, Call)
    args = [size(arg) for arg in atom.args]
    if atom.function in ("isNegative", "ifNegative"):
        return call("where", infix(args[0], "<", number(0)), *(args[1:] or (1, 0)))
    if atom.function in ("min", "max"):
        return call(atom.function, *args)
    dividend, divisor = args
    if is_nonnegative(atom.args[0]):
        sign = {"div": "/", "mod": "%"}.get(atom.function)
        return infix(dividend, sign, divisor) if sign else call(atom.function, *args)
    if atom.function == "mod":
        return call("remainder", *args)
    # Sizes round down or up where `/` truncates, so the dividend is made a multiple first.
    if atom.function == "div":
        return infix(infix(dividend, "-", call("remainder", *args)), "/", divisor)
    gap = call("remainder", size(-atom.args[0]), divisor)
    return infix(infix(dividend, "+", gap), "/", divisor)


def shape(sizes: Iterable[Expr]) -> Phrase:
    return listed(map(size, sizes))
