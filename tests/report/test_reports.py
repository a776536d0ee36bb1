import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fusec.maps import build_maps
from fusec.read import read_source
from fusec.report.graphviz import attributes, digraph, render_svg
from fusec.report.maps import map_tables
from fusec.report.tables import Table, format_plain, format_rich
from fusec.report.transforms import transform_tables

BACKWARD = "samples/models/layernorm_bwd.fir"
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def drawn(tables):
    return re.sub(r"\x1b\[[0-9;]*m", "", format_rich(tables, width=100))


def svg_text(svg):
    return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_text_is_never_markup():
    cell = "x[bold]y[/red] :smile:"
    assert drawn([Table(cell, (cell, "b"), [(cell, "c")], [cell])]).count(cell) == 4


def test_plain_tables_align_cells_of_several_lines():
    table = Table("title", ("a", "bb"), [("one\ntwo", "x"), ("3", "")], ["note"])
    assert format_plain([table]) == "title\n  a    bb\n  one  x\n  two\n  3\n  note\n"


def test_drawn_tables_fit_100_columns_and_lose_no_axis(scratch):
    fusion = read_source(Path(BACKWARD).read_text(), BACKWARD).fusion
    for tables in (map_tables(fusion, build_maps(fusion)), transform_tables(fusion)):
        text = drawn(tables)
        assert max(map(len, text.splitlines())) <= 100
        assert re.findall(r"S\d+", text) == re.findall(r"S\d+", format_plain(tables))


def test_piped_tables_ignore_the_terminal(cli, monkeypatch):
    plain = cli(f"print-maps {BACKWARD}").stdout
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert cli(f"print-maps {BACKWARD}").stdout == plain
    assert plain.isascii()
    assert "\x1b" not in plain


def explained(cli, line):
    return json.loads(cli(f"explain {line} --format json").stdout)


def test_explain_gives_the_reason_for_each_cut_and_rejection(cli):
    first, second = explained(cli, f"{BACKWARD} --bind M=8192,N=4096")["kernels"]
    assert first["scheduler"] == "normalization"
    assert first["references"]
    assert set(first["rejected"]) == {"pointwise", "transpose", "reduction"}
    assert all(first["rejected"].values())
    assert second["cuts"]
    assert set(second["cuts"]) <= set(first["writes"]) & set(second["reads"])


def test_explain_lists_the_other_variants_with_their_conditions(cli):
    report = explained(cli, "samples/models/softmax.fir")
    assert report["conditions"]
    assert report["variants"]
    assert all(variant["kernels"] for variant in report["variants"])


@pytest.mark.parametrize(
    ("sample", "sizes", "scheduler"),
    [("transpose_accept", "M=1024,N=128", "transpose"), ("sparse_update", "K=4,D=64", "pointwise")],
)
def test_a_rule_is_one_kernel_of_its_scheduler(cli, sample, sizes, scheduler):
    line = f"samples/rules/{sample}.fir --bind {sizes} --scheduler {scheduler}"
    assert [kernel["scheduler"] for kernel in explained(cli, line)["kernels"]] == [scheduler]


def test_a_sparse_update_is_launched_alike_for_any_table(cli):
    small, large = (
        explained(cli, f"samples/rules/sparse_update.fir --bind V={rows},K=4,D=64")["kernels"]
        for rows in (10, 1_000_000)
    )
    assert small[0]["launch"] == large[0]["launch"]


@needs_dot
def test_the_graphs_show_kernels_cuts_and_axes(cli):
    text = " ".join(svg_text(cli(f"explain {BACKWARD} --bind M=8192,N=4096 --format svg").stdout))
    assert all(part in text for part in ("kernel 1: normalization", "kernel 2", "cut: ", "dx = "))
    text = " ".join(svg_text(cli(f"print-maps {BACKWARD} --format svg").stdout))
    assert all(part in text for part in ("exact map", "iS0{M}", "#1"))


@needs_dot
def test_a_label_is_shown_as_it_is():
    label = 'a" ]; b -> c \\N &lt; <b>'
    assert svg_text(render_svg(digraph([f"a {attributes(label=label)}"]))) == [label]


def test_svg_without_graphviz_is_refused(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "install Graphviz" in cli(f"print-maps {BACKWARD} --format svg", status=1).stderr


def test_only_the_last_variant_is_the_fallback(cli):
    text = cli("explain samples/models/transpose_add.fir").stdout
    *earlier, last = text.split("Variant ")[1:]
    assert "otherwise" in last
    assert earlier and all("index limits" in each and "otherwise" not in each for each in earlier)
