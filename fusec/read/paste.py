"""Finding the sections in a file as people paste it. What is passed over becomes blanks, so that
every line and column stays where it was."""

import re
from itertools import islice

from fusec.errors import Location, Notice, Refusal
from fusec.read.limits import check_lengths, check_nesting
from fusec.read.spellings import AXES, AXIS, KERNEL, TENSOR, blank, blank_match, closing, locate

_SEGMENTS = r"Segmented_Fusion|\bg\{(?=\s*\(\w+\)|\s*(?:group|inputs)\b)"
_FUNCTION = r"\bdef\s+\w+\s*\([^{};]*\)\s*\{"
_HEADER_WORD = rf"{TENSOR}|[idfb]\d+\b|\w*(?:float|double|int|half|bool|index)\w*|(?i:outputs?\s*:)"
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
_TRANSFORM = rf"(?:Split|Outer\s+split|Merge|Resize|Align|Xor\(2D\))\s*:[^:]*?->{AXES}"
_REST_OF_ENTRY = (  # after its last `domain:`
    rf"\s*\({AXES}(?:\s*\))?"
    rf"(?:\s*(?:contiguity\s*:(?:\s*[tfn]\b)*|{_TRANSFORM}|,\s*st\w+\s+offset\s*:\s*\w+))*"
)


def _without_noise(match: re.Match[str]) -> str:
    kept = match["kept"] or match["before"] or ""
    return kept + blank(match[0][len(kept) :])


def _without_margin(text: str) -> str:
    """`text` less what starts each line as it does the section's: a quote mark, a time, a rank."""
    kernels = list(islice(re.finditer(KERNEL, text), 2))
    first = kernels[0] if len(kernels) == 1 else None  # one of two may be commented out
    first = first or re.search(r"Segmented_Fusion|\bg\{" + r"|\bT\d+_[gls]" * (not kernels), text)
    if first is None:
        return text
    start = first.start()
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    if not 0 < len(margin.strip()) < 200:
        return text
    words = (re.sub(r"\d+", r"\\d+", re.escape(word)) for word in margin.split())
    gap, end = r"[^\S\n]", r"(?!\S)" * margin[-1].isspace()
    pattern = re.compile(rf"(?m)^{gap}*{f'{gap}+'.join(words)}{end}")
    following = text.find("\n", start) + 1
    if not following or not pattern.match(text, following):
        return text
    return pattern.sub(blank_match, text)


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


def _cleaned(text: str) -> tuple[str, bool]:
    """`text` without margins and comments, and whether it holds a dump."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\ufeff", " ").replace("\u200b", " ")
    text = _without_margin(re.sub(_BOLD_LINE, r"\1  \2  ", text))
    is_dump = re.search(rf"\[\s*{AXIS}", text)
    # In the short form, a lone `**`, and `//` after a bracket, are NumPy's operators, which have
    # messages of their own.
    if is_dump:
        text = re.sub(_BOLD_ENDS, blank_match, text)
    ends = r"[;{}\])]" if is_dump else "[;{}]"
    return re.sub(rf"{_NOISE}|(?P<before>{ends}\s*){_SLASHES}", _without_noise, text), bool(is_dump)


def _completed(text: str, is_dump: bool, source: str) -> tuple[str, Notice | None]:
    """`text` with a whole `%kernel { }` section, if it holds what can be made into one."""
    kernel = re.search(KERNEL, text)
    is_segmented = is_dump and re.search(_SEGMENTS, text)
    if kernel and not is_segmented and closing(text, kernel.end()):
        return text, None
    from fusec.read import fragments  # most files start faster without it

    if is_segmented:
        return fragments.segments(text, source)
    if kernel:
        return fragments.unclosed(text, kernel.end(), is_dump, source)
    return fragments.bare(text, source) if is_dump and "%Kernel" not in text else (text, None)


def _with_headings(text: str, is_dump: bool) -> str:
    """The text before the section, with `inputs:` and the like spelled as the grammar has them."""
    for heading in ("Outputs", "Inputs"):
        if re.search(rf"\b{heading}\s*:", text):
            continue
        # A log may say `inputs:` too, and a tensor may be called so.
        listed = r"\s*[A-Za-z_]\w*\s*:" if heading == "Inputs" else r"\s*[A-Za-z_]"
        listed = rf"(?:[\s,]*+(?>{_HEADER_WORD}))++\s*$" if is_dump else listed
        found = list(re.finditer(rf"(?im)^[^\S\n]*({heading}?)\s*:(?=(?-m:{listed}))", text))
        if plural := [match for match in found if len(match[1]) == len(heading)] or found:
            text = text[: plural[-1].start(1)] + heading + text[plural[-1].end(1) :]
    return text


def sections(text: str, source: str) -> tuple[str, Notice | None]:
    """`text` with nothing left but its sections, and a note if it was not whole."""
    text, is_dump = _cleaned(text)
    text, note = _completed(text, is_dump, source)
    kernels = re.finditer(KERNEL, text)
    kernel, second = next(kernels, None), next(kernels, None)
    if kernel is None:
        problem = "there is no `%kernel_math { ... }` or `%kernel { ... }` section"
        if "%Kernel" in text:
            problem += "; `%Kernel` is lowered code, so dump the fusion before lowering"
        raise Refusal(problem if text.strip() else "the file is empty", Location(source, 1, 1))
    if second:
        problem = "a second fusion starts here, and a file holds only one: delete one of them"
        raise Refusal(problem, locate(text, second.start(), source))
    header = _with_headings(text[: kernel.start()], is_dump)
    text, start = header + text[kernel.start() :], len(header)
    body = start + len(kernel[0])
    for heading in (r"\bOutputs\s*:(?=\s*[A-Za-z_%]|\s*$)", r"\bInputs\s*:(?=\s*[A-Za-z_%]|\s*$)"):
        start = max((m.start() for m in re.finditer(heading, text[:start])), default=start)
    end = closing(text, body) or len(text)
    check_nesting(text, start, end, source)
    if is_dump and (gap := re.compile(_ELISION).search(text, start, end)):
        problem = "the paste leaves lines out here, and fusec needs the whole dump"
        raise Refusal(problem, locate(text, gap.start(1), source))
    check_lengths(text, start, end, source)
    fusion = [(start, end), *(_trailing_transforms(text, end, source) if is_dump else ())]
    spans = list(fusion)
    others = r"%schedule\b[^}]*\}?|(?<!\S)%(?![Kk]ernel|HostIr)(\w+)\s*\{"
    for match in re.finditer(others, text):
        if not any(first <= match.start() < last for first, last in fusion):
            if match[1]:
                problem = f"unknown section %{match[1][:40]}; steps go in `%schedule {{ ... }}`"
                raise Refusal(problem, locate(text, match.start(), source))
            spans.append(match.span())
            check_nesting(text, *match.span(), source)
    if not is_dump:
        spans += _functions(text, start, end, source)
        note = note or _note_a_python_function(text, start, end, source)
    pieces, done = [], 0
    for first, last in sorted(spans):
        pieces += [blank(text[done:first]), text[max(first, done) : last]]
        done = max(done, last)
    return "".join(pieces), note


def _functions(text: str, start: int, end: int, source: str) -> list[tuple[int, int]]:
    """Those before and after the fusion, which lies between `start` and `end`."""
    spans: list[tuple[int, int]] = []
    for match in re.finditer(_FUNCTION, text) if "def" in text else ():
        first = match.start()
        if not start <= first < end and (not spans or spans[-1][1] <= first):
            last = closing(text, match.end()) or len(text)
            if first < start < last:
                raise Refusal("this function lacks its closing brace", locate(text, first, source))
            check_nesting(text, first, last, source)
            check_lengths(text, first, last, source)
            spans.append((first, last))
    return spans


def _note_a_python_function(text: str, start: int, end: int, source: str) -> Notice | None:
    """It is passed over like any log, so a call would silently reach the library's of that name."""
    if "def" not in text:
        return None
    called = set(re.findall(r"\b(\w+)\s*\(", text[start:end]))
    for match in re.finditer(r"\bdef\s+(\w+)\s*\([^(){}]*\)\s*(?::|->)", text):
        if match[1] in called:
            advice = f"a function of the short form is `def {match[1]}(...) {{ ... }}`"
            where = locate(text, match.start(), source)
            return Notice(f"this is Python, and is passed over: {advice}", where, is_note=True)
    return None


def _trailing_transforms(text: str, start: int, source: str) -> list[tuple[int, int]]:
    last = max((each.end() for each in re.compile(_DOMAIN).finditer(text, start)), default=start)
    found = re.compile(rf"(?:{TENSOR}\s*)?{_DOMAIN}").search(text, start)
    rest = re.compile(_REST_OF_ENTRY).match(text, last)
    if not found or not rest:
        return []
    check_nesting(text, found.start(), rest.end(), source)
    return [(found.start(), rest.end())]
