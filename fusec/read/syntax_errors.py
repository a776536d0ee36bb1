"""What the parser expected, in words, with a hint where a habit from Python or C shows."""

import re
from collections.abc import Set

from lark import UnexpectedInput, UnexpectedToken

from fusec.errors import Refusal
from fusec.read.spellings import locate
from fusec.read.syntax import shorten

_EXPECTED = {
    "SEMICOLON": "';'",
    "RPAR": "')'",
    "RSQB": "']'",
    "RBRACE": "'}'",
    "EQUAL": "'='",
    "COMMA": "','",
    "COLON": "':'",
    "_ARROW": "'->'",
    "OPERATOR": "an operator",
    "NUMBER": "a value",
    "NAME": "a name",
    "AXIS": "an axis such as iS0{i0}",
    "OUTPUTS": "'Outputs:'",
    "_KERNEL": "'%kernel_math {'",
    "DOMAIN": "a domain",
    "STEP": "a step",
    "_SCHEDULE": "'%schedule {'",
}
_INSTEAD = {
    "and": "&&",
    "or": "||",
    "not": "!",
    **dict.fromkeys(("if", "?"), "where(condition, a, b)"),
    "/": "# before a comment",
}
_STATEMENTS = {
    "for": "`for i in range(4) { ... }`",
    "def": "`def f(x) { ... }`, above `Inputs:`",
    "return": "`return VALUE;`, as the last statement of a function",
    **dict.fromkeys(("if", "while"), "where(condition, a, b), or a loop with a constant count"),
}


def syntax_error(error: UnexpectedInput, text: str, source: str, left_out: Set[str]) -> Refusal:
    """`left_out` are the tokens that the text's form has no use for."""
    offset = error.pos_in_stream or 0
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        offset, found = len(text.rstrip()), "the end of the text"
    else:
        word = re.match(r"[\w%.]+|.", text[offset : offset + 80], re.DOTALL)
        found = repr(shorten(word[0] if word else ""))
    accepted = set(error.interactive_parser.accepts())  # type: ignore[no-untyped-call]
    accepted -= left_out
    if "NUMBER" in accepted:
        accepted.discard("NAME")
    if "SEMICOLON" in accepted and not text[text.rfind("\n", 0, offset) + 1 : offset].strip():
        offset = len(text[:offset].rstrip())  # the line before is the one that lacks its end
    choices = [words for name, words in _EXPECTED.items() if name in accepted]
    expected = " or ".join(filter(None, [", ".join(choices[:-1]), *choices[-1:]])) or "nothing more"
    hint = _INSTEAD.get(found.strip("'"))
    start = max(text.rfind(sign, 0, offset) for sign in ";{}") + 1
    if statement := re.compile(r"\s*(\w+)[\s(]+[\w(-]").match(text, start):
        hint = hint or _STATEMENTS.get(statement[1])
    if re.search(r"\(\s*(float|double|half|bool|u?int\w*)\s*\)\s*$", text[start:offset][-80:]):
        hint = "a cast as cast(x, TYPE)"
    if found == "'['" and "EQUAL" in accepted:
        hint = "one subscript, as in y[0, 1]"
    problem = f"syntax error: expected {expected}, found {found}"
    return Refusal(f"{problem}; write {hint}" if hint else problem, locate(text, offset, source))
