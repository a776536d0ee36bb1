"""Writing Graphviz's language, and having its `dot` draw it."""

import subprocess

from fusec.errors import Location, Refusal

FONT = "Helvetica"


def quoted(text: str) -> str:
    """A string of the dot language that shows `text` as it is."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + escaped.replace("\n", "\\n") + '"'


def attributes(**values: object) -> str:
    return f"[{', '.join(f'{name}={quoted(str(value))}' for name, value in values.items())}]"


def digraph(lines: list[str], **settings: object) -> str:
    head = [
        f"graph {attributes(fontname=FONT, fontsize=12, **settings)}",
        f"node {attributes(fontname=FONT, fontsize=11, shape='box', style='filled', height=0.3)}",
        f"edge {attributes(fontname=FONT, fontsize=9, color='#666666', arrowsize=0.7)}",
    ]
    return "digraph {\n" + "".join(f"  {line}\n" for line in head + lines) + "}\n"


def cluster(name: str, lines: list[str], **settings: object) -> list[str]:
    inside = [f"graph {attributes(**settings)}", *lines]
    return [f"subgraph {quoted('cluster ' + name)} {{", *(f"  {line}" for line in inside), "}"]


def render_svg(graph: str) -> str:
    where = Location("--format svg")
    try:
        done = subprocess.run(["dot", "-Tsvg"], input=graph.encode(), capture_output=True)
    except OSError:
        problem = "Graphviz's `dot` is not on the PATH: install Graphviz, or use --format dot"
        raise Refusal(problem, where) from None
    if done.returncode:
        raise Refusal(f"`dot` failed: {done.stderr.decode(errors='replace').strip()}", where)
    svg = done.stdout.decode()
    return svg[svg.index("<svg") :]  # what comes before it holds the version of Graphviz
