"""The features of a dump that are refused by name."""

import re

from fusec.errors import Refusal
from fusec.read.spellings import locate

_OUTSIDE_RELEASE = {
    r"\w+_mma?\s*\(": "a grouped or scaled matrix product",
    r"sdpa\w*\s*\(": "attention",
    r"(?:T\d+_[gls]_)?std::(?:complex|real|imag)|view_as_scalar|vS\d+\{": "complex arithmetic",
    r"CpAsyncBulk\w*\s*\(|[a-z]B\d+\{": "TMA (bulk copy)",
    r"[a-z]MMA\d+\{|[LS][dt](?:Matrix|TMem)\w*\s*\(": "a tensor-core schedule",
    r"T\d+_(?:t|sym)(?:_\w+)?\[": "tensor or symmetric memory",
    r"[gs][A-Za-z.]+\d+\{|shift(?=\s*\(\s*T\d+_)": "a halo (shift, window gather)",
    r"(?!Xor)[A-Z]\w+\(2D\)": "a swizzle other than Xor",
    r"Grouped\w+Op\s*\(": "a group of reductions",
    r"T\d+\[(?=\s*[a-z][A-Za-z.]+\d+\{)": "a dump whose tensors have no _g, _l or _s",
    r"DeviceMesh\s*\{|[a-z](?:deviceIdx\.[xyz]|streamIdx)\d+\{": "multi-device (DeviceMesh) work",
}


def refuse_outside_release(text: str, source: str) -> None:
    """Name the first feature of a dump that fusec does not offer, if there is one."""
    for pattern, feature in _OUTSIDE_RELEASE.items():
        if match := re.search(rf"(?<![\w.])(?:{pattern})", text):
            word = match[0].rstrip("({[ \n")[:40]
            problem = f"{word}: {feature} is outside this release"
            raise Refusal(problem, locate(text, match.start(), source))
