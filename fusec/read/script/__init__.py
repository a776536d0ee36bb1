"""nvFuser's Python scripts, which are parsed and never executed."""

import re

DEFINING = r"\.(?:(define_\w+|from_pytorch)|(ops\.\w+)|(add_output))\s*\("
"""A call on a `FusionDefinition` that defines an input, an op or an output."""


def is_script(text: str, source_name: str) -> bool:
    """A report may hold printed IR too. Then it is a script, unless its name says `.fir`."""
    if not re.search(DEFINING, text):
        return False
    text = re.sub("#.*", "", text)
    kinds = {match.lastindex for match in re.finditer(DEFINING, text)}
    if re.search(r"%kernel\w*\s*\{", text):
        return len(kinds) > 1 and not source_name.endswith(".fir")
    return bool(kinds)
