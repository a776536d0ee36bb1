import os
import re
import subprocess
import sys
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from platformdirs import user_cache_dir

from fusec.cache_folder import cache_folder
from fusec.errors import Refusal
from fusec.read import read_file, read_source
from fusec.write import format_math, print_fusion
from tests.lower.lowered import checked, compiled
from tests.read.facts import facts
from tests.read.sources import OLD, read, short, without_transforms

SHORT = short(
    "t = pad(x[::2, 1:], [[0, 0], [1, k]], value=1.5) * w;\n"
    "  y = reshape(t - mean(t, axis=1, keepdims=true), [-1]);\n"
    "  z = scatter(w, index, rand([3], k, 0), axis=0, mask=index > argmax(x));",
    "x: half[M, N] order(1, 0)\n  w: float[K] strided\n  index: int[3]\n  k: int64",
    "y: half\n  z inplace(w)",
)
PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0"),
    "one line": lambda text: text.replace("\n", " "),
    "one word a line": lambda text: text.replace(" ", "\n"),
    "wrapped": lambda text: textwrap.fill(text, 40, break_long_words=False, break_on_hyphens=False),
    "fence": lambda text: f"Here (sorry) it is:\n```cpp\n{text}```\nAny idea? :-}}\n",
    "log": lambda text: f'[ RUN ] "Test.A\nInputs: 2\n{text}[ OK ] T0_g[ iS0{{4}} ] (9 ms\n',
    "bold": lambda text: re.sub(r"(?m)^(.+)$", r"**\1**", text),
    "quote": lambda text: textwrap.indent(text, "> "),
    "times": lambda text: "".join(
        f"[rank0] 12:{7 * n}: {line}" for n, line in enumerate(text.splitlines(keepends=True))
    ),
    "comment": lambda text: textwrap.indent(text, "# "),
    "colours": lambda text: re.sub(r"(?m)^(.+)$", "\x1b[1;32m\\1\x1b[0m", text),
    "python string": repr,
    "other sections": lambda text: f"%HostIrContainer {{\n{text}}}\n%Kernel {{ }}\n",
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize(
    "text", [OLD, SHORT, print_fusion(read(SHORT))], ids=["old", "short", "new"]
)
def test_a_paste_reads_like_the_clean_file(text, paste):
    assert facts(read_source(PASTES[paste](text), "f.fir").fusion) == facts(read(text))


@pytest.mark.parametrize("width", [23, 40])
def test_a_terminal_may_cut_lines_inside_a_word(width):
    cut = re.sub(rf"(.{{{width}}})", r"\1\n", OLD)
    assert facts(read_source(cut, "f.fir").fusion) == facts(read(OLD))


def test_any_line_of_a_dump_may_end_in_a_comment():
    text = re.sub(r"(?m)[\]);]$", r"\g<0>  // see (2)", OLD)
    assert facts(read_source(text, "f.fir").fusion) == facts(read(OLD))


def test_logs_around_trailing_transforms_may_name_tensors_and_transforms():
    text = OLD.replace("}\n\n", "}\nreference: T1_l[ iS2{i0} ] (of 2)\n")
    text += "cannot replay Split: iS0{i0} by factor 4\n"
    assert facts(read_source(text, "f.fir").fusion) == facts(read(OLD))


@pytest.mark.parametrize("headings", [("inputs:", "outputs:"), ("INPUT:", "Output :")])
def test_headings_may_be_spelled_otherwise(headings):
    text = SHORT.replace("Inputs:", headings[0]).replace("Outputs:", headings[1])
    assert facts(read_source(text, "f.fir").fusion) == facts(read(SHORT))
    named = short("outputs = -inputs;", "inputs: float[N]", "outputs: half")
    assert read(named).inputs == ["inputs"]


def test_a_short_file_may_lack_its_last_brace():
    fusion = read_source(SHORT.rstrip("}\n"), "f.fir").fusion
    assert facts(fusion) == facts(read(SHORT))
    assert [each.is_note for each in fusion.notices] == [True]


def test_steps_can_be_appended_to_any_file():
    for text in (OLD, OLD + "```\nlog\n", without_transforms(read(OLD)).rstrip()):
        source = read_source(text + "%schedule {\n  reset\n}\n", "f.fir")
        assert [step.name for step in source.steps] == ["reset"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "f.fir:1:1: the file is empty"),
        ("y = x;", "there is no `%kernel_math"),
        ("%Kernel {\nT1_g[ iS1{4} ] = -T0_g[ iS0{4} ];", "is lowered code"),
        (short("y = x" + " + 1" * 20_001 + ";"), "more ops than the limit"),
        (short("y = cat([" + "x," * 20_001 + "]);"), "more ops than the limit"),
        (short("y = " + "-" * 100_000 + "x;"), "f.fir:7:3: this statement has more words"),
        (OLD.replace("d7 =", " [...]\nd7 ="), "f.fir:14:2: the paste leaves lines out"),
        (OLD + OLD, "f.fir:34:1: a second fusion"),
        (OLD.replace("d7 =", "[W] oh no\nd7 ="), "f.fir:14:"),
        (OLD[:300], "the end of the text"),
        (SHORT + "%shedule {\n reset\n}", "unknown section %shedule"),
        (short("y = " + "(" * 201 + "x" + ")" * 201 + ";"), "limit of 200 levels"),
        (short("y = x;" * 20_001), "limit of 20,000"),
        (short("y = x[" + "None, " * 15 + "];"), "limit of 16"),
        (" " * (16 << 20) + SHORT, "limit of 16 MiB"),
    ],
    ids=range(15),
)
def test_refusals(text, message):
    with pytest.raises(Refusal, match=re.escape(message)):
        read_source(text, "f.fir")


def test_what_is_long_or_deep_but_within_the_limits_is_read():
    flat = read_source(short("y = " + " + ".join(["x"] * 5_000) + ";"), "f.fir")
    assert len(flat.fusion.ops()) == 4_999
    assert len(read(short("y = " + "exp(" * 200 + "x" + ")" * 200 + ";")).ops()) == 200
    squares = "".join(f"s{n + 1} = s{n} * s{n} + M;" for n in range(60))
    assert read(short(f"s0 = N; {squares} y = x * s60;"))["s60"].is_scalar
    with pytest.raises(Refusal, match="too large or too involved"):
        read(short(f"s0 = N; {squares} y = iota(s60);"))


def test_a_long_cat_of_unbound_widths_gives_code_that_grows_with_their_number():
    def cat(count):
        inputs = ";".join(f"x{n}: float[M, N{n}]" for n in range(count))
        return short(f"y = cat([{', '.join(f'x{n}' for n in range(count))}], axis=1);", inputs)

    few, many = (len(repr(compiled(cat(count)).variants[-1].kernels)) for count in (8, 24))
    assert many < 4 * few
    checked(cat(6), sizes={"M": 3} | {f"N{n}": n * 3 % 5 for n in range(6)})


def test_files_that_cannot_be_read(tmp_path):
    path = tmp_path / "f.fir"
    with pytest.raises(Refusal, match="No such file"):
        read_file(str(path))
    path.write_bytes(b"# ok\n# caf\xe9\n")
    with pytest.raises(Refusal, match=r"f\.fir:2:6: this is not UTF-8"):
        read_file(str(path))


def test_a_damaged_or_unwritable_parser_cache_does_not_matter(tmp_path):
    (tmp_path / "damaged" / "parser").mkdir(parents=True)
    (tmp_path / "damaged" / "parser" / "short").write_bytes(b"\x80junk")
    (tmp_path / "a file").touch()
    code = "from fusec.read import parse_size; print(parse_size('6 * 7', {}))"
    for folder in ("damaged", "a file", "new"):
        environment = {**os.environ, "FUSEC_CACHE_DIR": str(tmp_path / folder)}
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
        assert (done.stdout, done.stderr) == (b"42\n", b"")
    assert (tmp_path / "new" / "parser" / "short").stat().st_size


def test_the_cache_is_where_the_platform_keeps_caches(monkeypatch):
    monkeypatch.delenv("FUSEC_CACHE_DIR", raising=False)
    for home in ("", "/elsewhere"):
        monkeypatch.setenv("XDG_CACHE_HOME", home)
        assert cache_folder("part") == os.path.join(user_cache_dir("fusec"), "part")


TEXTS = [OLD, SHORT, print_fusion(read(SHORT)), without_transforms(read(SHORT))]
TOKENS = [re.findall(r"\s+|[A-Za-z]+|\d+|.", text) for text in TEXTS]
WORDS = sorted({token for tokens in TOKENS for token in tokens} | {"9" * 19, "1e999", "é", "\0"})


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(TOKENS), st.randoms(use_true_random=True))
def test_a_mutated_file_is_read_or_refused(tokens, random):
    tokens = list(tokens)
    for _ in range(random.randint(1, 2)):
        at = random.randrange(len(tokens))
        old = tokens[at]
        alike = [w for w in WORDS if (w.isdigit(), w.isalpha()) == (old.isdigit(), old.isalpha())]
        new = random.choice([random.choice(alike)] * 4 + ["", old + random.choice(WORDS)])
        everywhere = random.random() < 0.5
        tokens = [new if i == at or (everywhere and t == old) else t for i, t in enumerate(tokens)]
    try:
        fusion = read_source("".join(tokens), "f.fir").fusion
    except Refusal as refusal:
        assert refusal.location
        return
    printed = print_fusion(fusion)
    assert print_fusion(read_source(printed, "printed.fir").fusion) == printed
    assert len(format_math(fusion)) <= len(fusion.ops())
