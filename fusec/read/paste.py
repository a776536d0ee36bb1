"""Finding the sections in a file as people paste it. What is passed over becomes blanks, so that
every line and column stays where it was."""

import re
from itertools import islice

from fusec.errors import Location, Refusal

MAX_BYTES = 16 << 20
MAX_NESTING = 200
MAX_TOKENS = 100_000
MATMUL = "matrix multiplication (matmul, linear, mma)"

_KERNEL = r"%kernel(?:_math)?\s*\{"
_AXIS = r"[a-z?][A-Za-z.]+\d+\{"
_BOLD_ENDS = r"(?m)^[^\S\n]*\*\*|\*\*[^\S\n]*$"
_BOLD_LINE = r"(?m)^([ \t>]*)\*\*(.*)\*\*(?=[^\S\n]*$)"
_NOISE = (
    r'(?<=\s)(?P<kept>"(?:[^"\\]|\\.)*"(?=\s*\)))'
    r"|#.*"
    r"|\\n|\x1b\[[\d;]*m"  # a line break as Python shows it in a string, and a colour
)
_SLASHES = r"(?://(?: ?%kernel\w*|(?:(?!%schedule).)*)\s*)+"
_ELISION = r"(?m)^[^\S\n]*([\[(<]?(?:\.{3,}|…|snip)[\])>]?)[^\S\n]*$"
_DOMAIN = r"\b(?:root|logical|rfactor|allocation|loop|leaf)\s+domain\s*:(?=\s*\()"
_AXES = rf"(?:[\s,]*{_AXIS}[^{{}}]*\}}\w*)*"
_TENSOR = rf"(?<![\w.])[\w.]+\s*\[(?:\s*0|{_AXES})\s*\](?:\s*(?:\w+\s*)?\([^()]*\))*"
_TRANSFORM = rf"(?:Split|Outer\s+split|Merge|Resize|Align|Xor\(2D\))\s*:[^:]*?->{_AXES}"
_REST_OF_ENTRY = (  # after its last `domain:`
    rf"\s*\({_AXES}(?:\s*\))?"
    rf"(?:\s*(?:contiguity\s*:(?:\s*[tfn]\b)*|{_TRANSFORM}|,\s*st\w+\s+offset\s*:\s*\w+))*"
)
_OUTSIDE_RELEASE = {
    r"(?:matmul|dot|einsum|linear|(?:\w*_)?mma?|sdpa\w*)\s*\(": MATMUL,
    r"(?:argsort|sort|topk)\s*\(": "sorting (sort, top-k)",
    r"(?:T\d+_[gls]_)?std::(?:complex|real|imag)|view_as_scalar|vS\d+\{": "complex arithmetic",
    r"CpAsyncBulk\w*\s*\(|[a-z]B\d+\{": "TMA (bulk copy)",
    r"[a-z]MMA\d+\{|[LS][dt](?:Matrix|TMem)\w*\s*\(": "mma",
    r"T\d+_(?:t|sym)(?:_\w+)?\[": "tensor or symmetric memory",
    r"[gs][A-Za-z.]+\d+\{|shift(?=\s*\(\s*T\d+_)": "a halo (shift, window gather)",
    r"(?!Xor)[A-Z]\w+\(2D\)": "a swizzle other than Xor",
    r"Grouped\w+Op\s*\(": "a group of reductions",
    r"T\d+\[(?=\s*[a-z][A-Za-z.]+\d+\{)": "a dump whose tensors have no _g, _l or _s",
    r"DeviceMesh\s*\{|[a-z](?:deviceIdx\.[xyz]|streamIdx)\d+\{": "multi-device (DeviceMesh) work",
}


def locate(text: str, offset: int, source: str) -> Location:
    return Location(source, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


def _blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def _without_noise(match: re.Match[str]) -> str:
    kept = match["kept"] or match["before"] or ""
    return kept + _blank(match[0][len(kept) :])


def _without_margin(text: str) -> str:
    """`text` less what starts each line as it does the section's: a quote mark, a time, a rank."""
    kernels = list(islice(re.finditer(_KERNEL, text), 2))
    if len(kernels) != 1:  # one of two may be commented out
        return text
    start = kernels[0].start()
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    if not 0 < len(margin.strip()) < 200:
        return text
    words = (re.sub(r"\d+", r"\\d+", re.escape(word)) for word in margin.split())
    blank, end = r"[^\S\n]", r"(?!\S)" * margin[-1].isspace()
    pattern = re.compile(rf"(?m)^{blank}*{f'{blank}+'.join(words)}{end}")
    following = text.find("\n", start) + 1
    if not following or not pattern.match(text, following):
        return text
    return pattern.sub(lambda match: _blank(match[0]), text)


def unwrapped(text: str) -> str:
    """`text` with the lines joined that a terminal may have cut at its width, inside a word too."""
    lines = text.splitlines()
    width = max((len(line) for line in lines if re.search(r"\d\{", line)), default=0)
    joined: list[list[str]] = [[]]
    for line in lines:
        joined[-1].append(line)
        if len(line) != width:
            joined.append([])
    return "".join("".join(parts) + "\n" * len(parts) for parts in joined)


def sections(text: str, source: str) -> str:
    """`text` with nothing left but its sections."""
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise Refusal("the text is larger than the limit of 16 MiB", Location(source))
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\ufeff", " ").replace("\u200b", " ")
    text = _without_margin(re.sub(_BOLD_LINE, r"\1  \2  ", text))
    is_dump = re.search(rf"\[\s*{_AXIS}", text)
    # In the short form, a lone `**`, and `//` after a bracket, are NumPy's operators, which have
    # messages of their own.
    if is_dump:
        text = re.sub(_BOLD_ENDS, lambda match: _blank(match[0]), text)
    ends = r"[;{}\])]" if is_dump else "[;{}]"
    text = re.sub(rf"{_NOISE}|(?P<before>{ends}\s*){_SLASHES}", _without_noise, text)
    kernels = re.finditer(_KERNEL, text)
    kernel, second = next(kernels, None), next(kernels, None)
    if kernel is None:
        problem = "there is no `%kernel_math { ... }` or `%kernel { ... }` section"
        if "%Kernel" in text:
            problem += "; `%Kernel` is lowered code, so dump the fusion before lowering"
        elif is_dump:
            problem += "; if these are a dump's statements, put that around them"
        raise Refusal(problem if text.strip() else "the file is empty", Location(source, 1, 1))
    if second:
        problem = "a second fusion starts here, and a file holds only one: delete one of them"
        raise Refusal(problem, locate(text, second.start(), source))
    start = kernel.start()
    for heading in (r"\bOutputs\s*:(?=\s*[A-Za-z_%]|\s*$)", r"\bInputs\s*:(?=\s*[A-Za-z_%]|\s*$)"):
        start = max((m.start() for m in re.finditer(heading, text[:start])), default=start)
    end = _closing_brace(text, start, kernel.end(), source)
    if is_dump and (gap := re.compile(_ELISION).search(text, start, end)):
        problem = "the paste leaves lines out here, and fusec needs the whole dump"
        raise Refusal(problem, locate(text, gap.start(1), source))
    _check_lengths(text, start, end, source)
    fusion = [(start, end), *_trailing_transforms(text, end, source)]
    spans = list(fusion)
    others = r"%schedule\b[^}]*\}?|(?<!\S)%(?![Kk]ernel|HostIr)(\w+)\s*\{"
    for match in re.finditer(others, text):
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


def _check_lengths(text: str, start: int, end: int, source: str) -> None:
    """Refuse a statement that would take long just to parse. A dump's lists end at each axis."""
    for run in re.compile(rf"[;{{]\s*+([^;{{]{{{MAX_TOKENS},}})").finditer(text, start, end):
        if next(islice(re.finditer(r"\w+|\S", run[1]), MAX_TOKENS, None), None):
            problem = f"this statement has more words and signs than the limit of {MAX_TOKENS:,}"
            raise Refusal(problem, locate(text, run.start(1), source))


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
    last = max((each.end() for each in re.compile(_DOMAIN).finditer(text, start)), default=start)
    found = re.compile(rf"(?:{_TENSOR}\s*)?{_DOMAIN}").search(text, start)
    rest = re.compile(_REST_OF_ENTRY).match(text, last)
    if not found or not rest:
        return []
    check_nesting(text, found.start(), rest.end(), source)
    return [(found.start(), rest.end())]


def refuse_outside_release(text: str, source: str) -> None:
    """Name the first feature of a dump that fusec does not offer, if there is one."""
    for pattern, feature in _OUTSIDE_RELEASE.items():
        if match := re.search(rf"(?<![\w.])(?:{pattern})", text):
            word = match[0].rstrip("({[ \n")[:40]
            problem = f"{word}: {feature} is outside this release"
            raise Refusal(problem, locate(text, match.start(), source))
