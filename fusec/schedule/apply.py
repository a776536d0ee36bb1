"""The table of steps, and running a list of them."""

from collections.abc import Callable, Iterable

from fusec.errors import Location, Refusal
from fusec.ir.fusion import AppliedStep, Fusion, StepText
from fusec.schedule import (
    dumps,
    hoisting,
    inlining,
    launches,
    loops,
    parallel,
    pieces,
    products,
    propagation,
    scans,
    simplify,
    sizes,
    storage,
)
from fusec.schedule.one_pass import one_pass, two_pass
from fusec.schedule.rfactor import RFACTOR
from fusec.schedule.step import Step, step


@step()
def variant(fusion: Fusion) -> tuple[str, ...]:
    """Start an alternative schedule. A launch takes the first whose assumptions hold."""
    return ()


STEPS: dict[str, Step] = {
    each.name: each
    for each in (
        loops.split,
        loops.merge,
        loops.reorder,
        parallel.parallelize,
        inlining.computeAt,
        propagation.propagate_from,
        propagation.parallelize_like,
        inlining.inline_at,
        inlining.inline_most,
        inlining.inline,
        storage.cache_after,
        storage.cache_before,
        RFACTOR,
        storage.set_memory,
        storage.recompute,
        storage.segment,
        pieces.pieces,
        pieces.parts,
        pieces.view,
        launches.share_launch,
        launches.for_arch,
        simplify.simplify,
        hoisting.hoist,
        one_pass,
        two_pass,
        scans.trim,
        scans.pad_scan,
        scans.flip_scan,
        products.cublas,
        products.bfloat16_parts,
        loops.resize,
        loops.align,
        loops.swizzle,
        parallel.cluster,
        parallel.prefetch,
        parallel.resident_blocks,
        sizes.assume,
        sizes.concretize,
        sizes.replace_sizes,
        variant,
        dumps.reset,
    )
} | {"compute-at": inlining.computeAt}


def format_step(text: StepText) -> str:
    return f"{text.name} {','.join(text.arguments)}".rstrip()


def format_schedule(steps: Iterable[StepText]) -> str:
    return "".join(["%schedule {\n", *(f"  {format_step(each)}\n" for each in steps), "}\n"])


def split_variants(steps: Iterable[StepText]) -> list[list[StepText]]:
    """The complete list of steps of each alternative. Only those from the last `reset` on count."""
    groups: list[list[StepText]] = [[]]
    for each in steps:
        if each.name not in STEPS:
            legal = ", ".join(STEPS)
            raise Refusal(f"there is no step `{each.name}`; the steps are {legal}", each.location)
        if each.name in ("reset", "variant") and each.arguments:
            raise Refusal(f"{each.name} takes no arguments", each.location)
        if each.name == "reset":
            groups = [[each]]
        elif each.name == "variant":
            groups.append([])
        else:
            groups[-1].append(each)
    common, *alternatives = groups
    return [common + each for each in alternatives] or [common]


def apply_steps(
    fusion: Fusion,
    steps: Iterable[StepText],
    after: Callable[[StepText, Fusion], None] | None = None,
) -> Fusion:
    """A copy of `fusion` after the steps of the first variant. `after` sees each one's result."""
    fusion = fusion.copy()
    segments = [each.segment for each in fusion.tensors.values() if each.segment is not None]
    fusion.next_segment = max(segments, default=-1) + 1
    for text in split_variants(steps)[0]:
        location, known = text.location or Location(format_step(text)), len(fusion.assumptions)
        try:
            touched = STEPS[text.name].apply(fusion, text.arguments)
        except Refusal as refusal:
            raise refusal.at(location) from None
        added = fusion.assumptions[known:]
        fusion.assumptions[known:] = [each._replace(location=location) for each in added]
        fusion.record(AppliedStep(text.name, location, touched))
        if after:
            after(text, fusion.copy())
    return fusion
