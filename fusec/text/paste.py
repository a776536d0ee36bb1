"""Finding the sections in a file as people paste it. What is passed over becomes blanks, so that
every line and column stays where it was."""

import re

from fusec.errors import Location, Refusal

MAX_BYTES = 16 << 20
MAX_NESTING = 200

_NOISE = (
    r"(?m)^[^\S\n]*\*\*|\*\*[^\S\n]*$"
    r'|(?<=\s)(?P<kept>"(?:[^"\\]|\\.)*"(?=\s*\)))'
    r"|#.*"
    r"|(?P<before>[;{}]\s*)(?://(?: ?%kernel\w*|(?:(?!%schedule).)*)\s*)+"
)
_KERNEL = r"%kernel(?:_math)?\s*\{"
_AXIS = r"[a-z?][A-Za-z.]+\d+\{"
_DOMAIN = r"\b(?:root|logical|rfactor|allocation|loop|leaf)\s+domain\s*:(?=\s*\()"
_TRANSFORMS_LINE = (
    rf"{_DOMAIN}|\bcontiguity\s*:|\b(?:[Ss]plit|Merge|Resize|Align|Xor\(2D\))\s*:(?=\s*{_AXIS})"
)
_OUTSIDE_RELEASE = {
    r"(?:matmul|linear|(?:\w*_)?mma?|sdpa\w*)\s*\(": "matrix multiplication (matmul, linear, mma)",
    r"(?:argsort|sort|topk)\s*\(": "sorting (sort, top-k)",
    r"(?:T\d+_[gls]_)?std::(?:complex|real|imag)": "complex arithmetic",
    r"CpAsyncBulk\w*\s*\(|[a-z]B\d+\{": "TMA (bulk copy)",
    r"[a-z]MMA\d+\{|[LS][dt](?:Matrix|TMem)\w*\s*\(": "mma",
    r"T\d+_(?:t|sym)(?:_\w+)?\[": "tensor or symmetric memory",
    r"DeviceMesh\s*\{|[a-z](?:deviceIdx\.[xyz]|streamIdx)\d+\{": "multi-device (DeviceMesh) work",
}


def locate(text: str, offset: int, source: str) -> Location:
    return Location(source, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


def _blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def _without_noise(match: re.Match[str]) -> str:
    kept = match["kept"] or match["before"] or ""
    return kept + _blank(match[0][len(kept) :])


def sections(text: str, source: str) -> str:
    """`text` with nothing left but its sections."""
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise Refusal("the text is larger than the limit of 16 MiB", Location(source))
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(_NOISE, _without_noise, text.replace("\ufeff", " ").replace("\u200b", " "))
    kernels = re.finditer(_KERNEL, text)
    kernel, second = next(kernels, None), next(kernels, None)
    if kernel is None:
        problem = "there is no `%kernel_math { ... }` or `%kernel { ... }` section"
        raise Refusal(problem if text.strip() else "the file is empty", Location(source, 1, 1))
    if second:
        problem = "a second fusion starts here, and a file holds only one: delete one of them"
        raise Refusal(problem, locate(text, second.start(), source))
    start = kernel.start()
    for heading in (r"\bOutputs\s*:(?=\s*[A-Za-z_%]|\s*$)", r"\bInputs\s*:(?=\s*[A-Za-z_%]|\s*$)"):
        start = max((m.start() for m in re.finditer(heading, text[:start])), default=start)
    end = _closing_brace(text, start, kernel.end(), source)
    fusion = [(start, end), *_trailing_transforms(text, end, source)]
    spans = list(fusion)
    for match in re.finditer(r"%schedule\b[^}]*\}?|(?<!\S)%(?!kernel)(\w+)\s*\{", text):
        if not any(first <= match.start() < last for first, last in fusion):
            if match[1]:
                problem = f"unknown section %{match[1][:40]}; steps go in `%schedule {{ ... }}`"
                raise Refusal(problem, locate(text, match.start(), source))
            spans.append(match.span())
            check_nesting(text, *match.span(), source)
    pieces, done = [], 0
    for first, last in sorted(spans):
        pieces += [_blank(text[done:first]), text[max(first, done) : last]]
        done = max(done, last)
    return "".join(pieces)


def check_nesting(text: str, start: int, end: int, source: str) -> None:
    depth = 0
    for match in re.compile(r"([(\[{])|[)\]}]").finditer(text, start, end):
        depth = depth + 1 if match[1] else max(depth - 1, 0)
        if depth > MAX_NESTING + 1:  # the section's own brace is not counted
            problem = f"brackets are nested deeper than the limit of {MAX_NESTING} levels"
            raise Refusal(problem, locate(text, match.start(), source))


def _closing_brace(text: str, start: int, body: int, source: str) -> int:
    depth, end = 1, len(text)
    for match in re.compile(r"[{}]").finditer(text, body):
        depth += 1 if match[0] == "{" else -1
        if not depth:
            end = match.end()
            break
    check_nesting(text, start, end, source)
    return end


def _trailing_transforms(text: str, start: int, source: str) -> list[tuple[int, int]]:
    if not re.compile(_DOMAIN).search(text, start):
        return []
    *_, last = re.compile(_TRANSFORMS_LINE).finditer(text, start)
    first = re.compile(rf"(?<![\w.])[\w.]+\s*\[\s*(?:\]|0\s*\]|{_AXIS})|{_DOMAIN}")
    found = first.search(text, start, last.end())
    if not found:
        return []
    # The last line may be wrapped: it goes on while a bracket is open or it cannot end.
    goes_on = re.compile(r"\s*(?:->|[(,]|(?:and|by|factor|st\w+ offset)\b|[tfn](?:\s+[tfn])*\s*\n)")
    end, depth = last.end(), 0
    while end < len(text):
        line = text[end : text.find("\n", end + 1) % (len(text) + 1)]
        end += len(line)
        depth += sum(map(line.count, "({")) - sum(map(line.count, ")}"))
        unfinished = line.rstrip().endswith(("->", ",", ":", "and", "by", "factor", "offset"))
        if depth <= 0 and not unfinished and not goes_on.match(text, end):
            break
    check_nesting(text, found.start(), end, source)
    return [(found.start(), end)]


def refuse_outside_release(text: str, source: str) -> None:
    """Name the first feature of a dump that fusec does not offer, if there is one."""
    for pattern, feature in _OUTSIDE_RELEASE.items():
        if match := re.search(rf"(?<![\w.])(?:{pattern})", text):
            word = match[0].rstrip("({[ \n")[:40]
            problem = f"{word}: {feature} is outside this release"
            raise Refusal(problem, locate(text, match.start(), source))
