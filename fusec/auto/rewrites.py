"""The algebraic steps that come before any loops: one-pass, and rfactor of whole axes."""

from collections.abc import Iterator
from itertools import takewhile

from fusec.auto.anchors import Anchor
from fusec.auto.context import AUTOMATIC, Context
from fusec.auto.inner import Inner
from fusec.auto.layouts import Layout, memory_order, reduces_innermost, reduction_layout, streams
from fusec.auto.outer import Outer
from fusec.auto.reduction import is_used_again
from fusec.ir.axes import Axis
from fusec.ir.fusion import Fusion, StepText
from fusec.schedule import one_pass_candidates
from fusec.symbolic import product

_LONG_ROW = 16384  # elements
_SHORTEST_RUN = 128  # bytes; a row in shorter pieces wastes much of each cache line
_FEWEST_RUNS = 64
_LONG_RUN = 1024  # bytes; such a run is worth aligning as a row of its own
_SHORTEST_ROW = 16  # elements; a result for each shorter row costs much of the pass that it saves
_NEIGHBOURS = 8


def one_pass_steps(math: Fusion, context: Context) -> Iterator[StepText]:
    """Steps for `math`, of which `context` has a copy with the assumptions built in."""
    anchors = context.graph.anchors
    for name, reducer in one_pass_candidates(math).items():
        if name not in anchors:
            continue
        # On a row in registers it saves an exchange, which only max-and-sum is cheap enough for.
        length = context.estimate(reduction_layout(context, anchors[name]).width)
        is_last_pass = not is_used_again(anchors[name])  # so the row need not be kept at all
        pays = reducer == "max_and_sum" and (length > _LONG_ROW or is_last_pass)
        pays = pays or _rereads(context, anchors[name])
        if context.tuning.get("one_pass", pays):
            yield StepText("one-pass", (name,), AUTOMATIC)


def rfactor_steps(context: Context) -> Iterator[StepText]:
    for name, anchor in context.graph.anchors.items():
        for title, stage in (("runs", _run_stage), ("rows", _row_stage)):
            if anchor.is_reduction and (axes := stage(context, anchor)):
                places = (str(anchor.tensor.loop.index(axis)) for axis in axes)
                partial = context.fresh_name(f"{name}.{title}")
                yield StepText("rfactor", (name, *places, f"as={partial}"), AUTOMATIC)
                break


def _rereads(context: Context, anchor: Anchor) -> bool:
    """Whether a second pass over what a reduction reads would have to go to memory again."""
    layout = reduction_layout(context, anchor)
    if context.goal.any_size and layout.width.constant is None:
        return True
    if not reduces_innermost(context, anchor):
        return not Outer(context, layout).is_persistent
    rows = Inner(context, layout)
    return bool(_run_stage(context, anchor)) or not rows.keeps_elements or rows.parts > 1


def _run_stage(context: Context, anchor: Anchor) -> list[Axis]:
    """The axes to reduce first where a row lies in memory as many runs.

    Short runs are reduced across each other, as columns. Long ones that vectors cannot follow from
    one to the next are reduced each by itself.
    """
    order, largest = memory_order(context, anchor), streams(context, anchor)
    run = list(takewhile(lambda axis: axis.is_reduction, reversed(order)))
    outer = [axis for axis in order if axis.is_reduction and axis not in run]
    if not (run and outer and largest and anchor.tensor.root == anchor.tensor.loop):
        return []
    length, runs = (context.estimate(product(a.extent for a in axes)) for axes in (run, outer))
    length *= context.fusion[largest[0].name].dtype.size
    if length < _SHORTEST_RUN:
        return outer if runs >= _FEWEST_RUNS else []
    if length < _LONG_RUN or length % 4 == 0 or not context.goal.vectors:
        return []
    rows = Inner(context, reduction_layout(context, anchor))
    return run if rows.widest == 1 and not rows.keeps_elements else []


def _row_stage(context: Context, anchor: Anchor) -> list[Axis]:
    """The axes to reduce first, so as to share a pass with a reduction of shorter rows."""
    order, own = memory_order(context, anchor), reduction_layout(context, anchor)
    if len(own.columns) < 2 or anchor.tensor.root != anchor.tensor.loop:
        return []
    loaded = (context.graph.reads[read.name][:_NEIGHBOURS] for read in streams(context, anchor)[:1])
    for other in dict.fromkeys(read.anchor for reads in loaded for read in reads):
        waits = any(read.name in anchor.op.results for read in other.reads)
        if waits or not (other.is_reduction and reduces_innermost(context, other)):
            continue
        rows = reduction_layout(context, other)
        for count in range(1, len(own.columns)):
            first = Layout(anchor, order[:-count], order[-count:])
            is_like = (first.height, first.width) == (rows.height, rows.width)
            is_reduced = first.columns == own.columns[-count:]
            if is_like and is_reduced and context.estimate(first.width) >= _SHORTEST_ROW:
                return list(first.columns)
    return []
