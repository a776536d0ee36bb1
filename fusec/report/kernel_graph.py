"""A graph of a compiled fusion: what each kernel computes, and what passes through memory."""

import re
from itertools import product
from textwrap import fill

from fusec.ir.fusion import Fusion
from fusec.ir.ops import Reduce
from fusec.lower.kernel_ir import Buffer
from fusec.lower.plan import Kernel
from fusec.pipeline import Compilation
from fusec.report.graphviz import attributes, cluster, digraph, quoted
from fusec.report.kernels import kernel_choices
from fusec.write import format_math

_INPUT, _OUTPUT, _CUT, _REDUCTION = "#cfe5f7", "#cdeccd", "#ffd9b3", "#fff6bf"
_LEGEND = "blue: input    green: output    orange: passed through memory    yellow: reduction"
_ORDERED = 8  # more unseen edges than that would only slow the layout


def kernel_graph(compilation: Compilation) -> str:
    """The first variant. A value that several kernels recompute is drawn in each."""
    program, fusion = compilation.program, compilation.scheduled[0]
    pairs = kernel_choices(compilation)
    statements = {
        name: line for line in format_math(fusion) for name in line.partition(" = ")[0].split(", ")
    }
    cuts = {name: why for _, choice in pairs for name, why in choice.cuts.items()}
    buffers = {buffer.name: buffer for kernel, _ in pairs for buffer in kernel.buffers}
    stored = dict.fromkeys([*fusion.inputs, *(n for kernel, _ in pairs for n in kernel.writes)])
    lines = [_stored_node(fusion, name, buffers.get(name), cuts.get(name)) for name in stored]
    for number, (kernel, choice) in enumerate(pairs, 1):
        nodes, edges = _contents(fusion, kernel, f"kernel {number}", statements, stored)
        title = [f"kernel {number}: {choice.scheduler}"]
        title += [f"reference {name}" for name in choice.references]
        launch = f"grid {list(kernel.grid)}", f"block {list(kernel.block)}"
        title += map(_wrapped, [str(kernel.call)] if kernel.call else launch)
        # The title is a node, since edges run through the label of a cluster.
        note = attributes(label="\n".join(title), shape="note", fillcolor="#e2e2e2", color="gray")
        nodes.insert(0, f"{quoted(f'kernel {number}')} {note}")
        look = {"style": "rounded,filled", "fillcolor": "#f4f4f4", "color": "#999999"}
        lines += cluster(str(number), nodes, label="", **look) + edges
    lines.append(f"{{ rank=source; {'; '.join(map(quoted, fusion.inputs))} }}")
    variants = len(program.variants)
    heading = program.name + (f", the first of {variants} variants" if variants > 1 else "")
    return digraph(lines, label=f"{heading}\n{_LEGEND}\n ", labelloc="t", ranksep=0.4)


def _wrapped(text: str, width: int = 48) -> str:
    """Broken into lines, but not within a short list."""
    glued = re.sub(r"\[[^][]{,30}]|\([^()]{,18}\)", lambda m: m[0].replace(" ", "\0"), text)
    return fill(glued, width, break_long_words=False, break_on_hyphens=False).replace("\0", " ")


def _stored_node(fusion: Fusion, name: str, buffer: Buffer | None, why_cut: str | None) -> str:
    label = name
    if name in fusion.tensors:
        tensor = fusion[name]
        label += f": {tensor.dtype}{'' if tensor.is_scalar else list(tensor.shape)}"
    elif buffer:
        label += f": {buffer.dtype}[{buffer.size}]"
    if name in fusion.inplace:
        label += f", over {fusion.inplace[name]}"
    label = "\n".join(_wrapped(part) for part in (label, why_cut and f"cut: {why_cut}") if part)
    colour = _INPUT if name in fusion.inputs else _OUTPUT if name in fusion.outputs else _CUT
    return f"{quoted(name)} {attributes(label=label, fillcolor=colour)}"


def _contents(
    fusion: Fusion, kernel: Kernel, prefix: str, statements: dict[str, str], stored: dict[str, None]
) -> tuple[list[str], list[str]]:
    """A node for each statement that the kernel computes, and the edges to and from them."""
    writes = [name for name in kernel.writes if name in fusion.definitions]
    loaded = {n for n in stored if n in fusion.tensors and not fusion[n].recomputed} - {*writes}
    loaded.update(fusion.inputs)
    computed = [n for n in fusion.upstream(writes, loaded.__contains__) if n not in loaded]
    sources: dict[str, list[str]] = {}  # the nodes through which each value arrives
    reduces: set[str] = set()
    nodes: dict[str, str] = {}
    edges: list[tuple[str, str]] = []
    for name in computed:
        producers = fusion.producers(name)
        operands = [node for each in producers for node in sources.get(each, [each])]
        is_reduction = isinstance(fusion.definitions.get(name), Reduce)
        is_reduction |= not reduces.isdisjoint(producers)
        if name not in statements and name not in writes:  # written into its consumer's line
            sources[name] = list(dict.fromkeys(operands))
            reduces.update([name] * is_reduction)
            continue
        node = f"{prefix} {fusion.siblings(name)[0]}"
        sources[name] = [node]
        label, colour = (
            _wrapped(statements.get(name, name)),
            _REDUCTION if is_reduction else "white",
        )
        nodes[node] = attributes(label=label, style="rounded,filled", fillcolor=colour)
        edges += [(each, node) for each in operands] + [(node, name)] * (name in writes)
    for name in (name for name in kernel.writes if name not in writes):  # added by lowering
        node = f"{prefix} {name}"
        nodes[node] = attributes(label=f"store {name}", style="rounded,filled", fillcolor="white")
        edges += [(each, node) for each in kernel.reads] + [(node, name)]
    arrows = [f"{quoted(start)} -> {quoted(end)}" for start, end in dict.fromkeys(edges)]
    # Unseen edges keep what it reads above the kernel, and what it writes below.
    above = dict.fromkeys(start for start, _ in edges if start not in nodes)
    last = dict.fromkeys(start for start, end in edges if end not in nodes)
    order = [(each, prefix) for each in above] + list(product(last, kernel.writes[:_ORDERED]))
    arrows += [
        f"{quoted(a)} -> {quoted(b)} [style=invis, minlen=2]"
        for a, b in order
        if (a, b) not in edges
    ]
    return [f"{quoted(node)} {look}" for node, look in nodes.items()], arrows
