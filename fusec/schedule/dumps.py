"""The schedule that a dump arrives with: noticing it, dropping it, and spelling it as steps."""

from collections.abc import Iterator

from fusec.ir.axes import Axis, ParallelType, TransformKind, find_path
from fusec.ir.fusion import Fusion, StepText
from fusec.ir.tensor import Memory, Tensor
from fusec.schedule.parallel import other_loop_of_type
from fusec.schedule.step import step
from fusec.symbolic import is_nonnegative

_Line = tuple[object, ...]  # a step's name, then its arguments after the tensor


def is_scheduled(fusion: Fusion) -> bool:
    return any(
        tensor.parallel
        or tensor.compute_at
        or tensor.loop != tensor.initial_loop
        or tensor.recomputed
        or tensor.prefetch
        or tensor.segment is not None
        for tensor in fusion.tensors.values()
    )


@step()
def reset(fusion: Fusion) -> tuple[str, ...]:
    """Drop the schedule so far: the steps before this one, and any that the dump came with."""
    outputs = set(fusion.outputs)
    for name, tensor in fusion.tensors.items():
        is_argument = name in outputs or name not in fusion.definitions
        fusion.put(tensor.unscheduled(tensor.memory if is_argument else Memory.LOCAL))
    fusion.forget_steps()
    return ()


def steps_of(fusion: Fusion) -> list[StepText]:
    """The steps that rebuild the schedule of `fusion` after `reset`."""
    steps = [StepText("assume", (str(each),), each.location) for each in fusion.assumptions]
    inlines: list[StepText] = []
    segments: dict[int, list[str]] = {}
    outputs = set(fusion.outputs)
    for name in fusion.ordered():
        tensor, op = fusion[name], fusion.definitions.get(name)
        if op is None or tensor.is_scalar:
            continue
        lines = list(_loop_steps(fusion, tensor)) if name == op.results[0] else []
        if tensor.memory is not Memory.LOCAL and name not in outputs and tensor.segment is None:
            lines.append(("set-memory", tensor.memory.name.lower()))
        if tensor.recomputed and not op.needs_loops:
            lines.append(("recompute",))
        if tensor.segment is not None:
            segments.setdefault(tensor.segment, []).append(name)
        for kind, *arguments in lines:
            line = StepText(str(kind), (name, *map(str, arguments)), tensor.location)
            (inlines if kind == "inline" else steps).append(line)
    for _, names in sorted(segments.items()):
        steps.append(StepText("segment", tuple(names), fusion[names[0]].location))
    return steps + inlines + fusion.late_steps


def _loop_steps(fusion: Fusion, tensor: Tensor) -> Iterator[_Line]:
    loops = list(tensor.initial_loop)
    skipped = False  # a transform that no step can spell: the loops then cover the plain axes
    assumed = [each.right for each in fusion.assumptions if each.left == 0]
    for transform, forward in find_path(tensor.transforms, loops, tensor.loop):
        sources, targets = transform.ends(forward)
        places = [loops.index(axis) for axis in sources if axis in loops]
        kind, parameters = transform.kind, transform.parameters
        if len(places) < len(sources):  # a broadcast that is in no loop
            twins = zip(sources, targets * 2 if len(targets) == 1 else targets, strict=False)
            for axis, twin in twins:
                loops = [twin if each is axis else each for each in loops]
            continue
        first = min(places)
        if len(sources) > len(targets):
            yield ("merge", *places[: 1 if places[1] == places[0] + 1 else 2])
        elif kind is TransformKind.OUTER_SPLIT:
            yield "split", first, parameters[0], "outer"
        elif len(sources) < len(targets):
            yield "split", first, targets[1].extent
        elif kind is TransformKind.RESIZE:
            pads = all(is_nonnegative(width) or width in assumed for width in parameters)
            if forward and pads and not sources[0].is_broadcast:
                yield "resize", first, *parameters
            else:
                skipped = True
        elif kind is TransformKind.ALIGN and not forward:
            skipped = True
        else:
            if places[1] != places[0] + 1:
                order = [axis for axis in loops if axis not in sources]
                order[first:first] = sources
                yield "reorder", *map(loops.index, order)
            yield ("align", first, *parameters) if parameters else ("swizzle", first)
        if skipped and len(sources) == len(targets) == 2 and kind is TransformKind.ALIGN:
            for place, twin in zip(places, targets, strict=True):
                loops[place] = twin
        else:
            loops = [axis for axis in loops if axis not in sources]
            loops[first:first] = targets
    order = [axis for axis in tensor.loop if axis in loops]
    order += [axis for axis in loops if axis not in order]
    if order != loops:
        yield "reorder", *map(loops.index, order)
    yield from _marks(tensor, order, skipped)


def _marks(tensor: Tensor, loops: list[Axis], skipped: bool) -> Iterator[_Line]:
    inlined = sum(axis in loops for axis in tensor.loop[: tensor.compute_at])
    typed = tensor._replace(parallel={})
    for place, axis in enumerate(loops):
        kind = tensor.parallel_type(axis)
        if kind is ParallelType.Vectorize and (skipped or axis.extent.constant is None):
            continue
        if axis.is_reduction or kind is ParallelType.Vectorize:
            inlined = min(inlined, place)
        if kind is not ParallelType.Serial and other_loop_of_type(typed, axis, kind) is None:
            typed = typed._replace(parallel={**typed.parallel, axis: kind})
            yield "parallelize", place, kind.name
    if tensor.cluster in loops and tensor.parallel_type(tensor.cluster).is_block:
        yield "cluster", loops.index(tensor.cluster)
    if tensor.prefetch in loops:
        yield "prefetch", loops.index(tensor.prefetch)
    if tensor.resident_blocks:
        yield "resident-blocks", tensor.resident_blocks
    if inlined:
        yield "inline", inlined
