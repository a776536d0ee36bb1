"""When a dump was printed, as far as its spellings tell, and so what its `fmax` means.

Until 29 September 2025, the maximum that returns NaN was printed as `fmax`.
"""

from collections.abc import Mapping, Sequence

from fusec.ir.fusion import Fusion
from fusec.read.dump.statements import Statement, head_of
from fusec.read.dump.tensors import Spelled
from fusec.read.syntax import Node, walk


def _is_old(mention: Node) -> bool:
    """Whether it has no type, or a space inside its bracket."""
    first, where = mention.first("axis"), mention.location
    after_space = where.line, where.column + len(mention.text) + 1
    return not head_of(mention).dtype or bool(first and first.location[1:3] == after_space)


class Age:
    def __init__(
        self,
        lines: Sequence[Node],
        statements: Sequence[Statement],
        spelled: Mapping[str, Spelled],
        axes: Sequence[Node],
    ) -> None:
        floating = [each for each in statements if spelled[each.results[0]].dtype.is_float]
        self._ambiguous = [each for each in floating if each.extremum in ("fmax", "fmin")]
        self._is_before = (
            any(_is_old(each.mention) for each in spelled.values())
            or any(each.is_old for each in statements)
            or any(node.kind == "cast" for node in walk(*lines))
            or any(node.text in ("fmax", "fmin") for node in walk(*axes))
        )
        # `view` was printed until January 2026, and a space before a domain's colon until February.
        self._is_after = any(each.extremum in ("max", "min") for each in floating) or (
            not self._is_before
            and (
                any(each.value.text == "reshape" for each in statements)
                or any(line.text.endswith("domain:") for line in lines)
            )
        )
        self.seems_old = self._is_before or any(each.value.text == "view" for each in statements)
        # Most dumps that say `view` and leave the date open are from before.
        self.fmax_returns_nan = self.seems_old and not self._is_after

    def note_extrema(self, fusion: Fusion) -> None:
        live = [each for each in self._ambiguous if each.results[0] in fusion.tensors]
        if self._is_after or not live:
            return
        if self._is_before:
            message = (
                "fmax and fmin return NaN, as this dump has spellings from before September 2025"
            )
        else:
            taken = "to" if self.fmax_returns_nan else "not to"
            message = (
                "before 29 September 2025 fmax and fmin returned NaN, and this dump does not show "
                f"its date; fusec takes them {taken}: max and min always return it"
            )
        fusion.note(message, live[0].line.location)
