"""One .cu file for several kinds of card: variants for each, which the launcher picks by device."""

from math import prod

from fusec.auto.context import AUTOMATIC
from fusec.ir.fusion import Source, StepText
from fusec.lower.kernels import shared_bytes
from fusec.lower.plan import Variant, target_for
from fusec.pipeline import Compilation, Options, compile_source
from fusec.schedule import apply_steps, split_variants
from fusec.target import CARDS, parse_target

_LEAST_SHARED_BYTES = min(card.shared_bytes for card in CARDS.values())
_FALLBACKS = 80, 86  # the second has the least shared memory


def _runs_anywhere(variant: Variant) -> bool:
    return all(
        prod(kernel.cluster) == 1 and shared_bytes(kernel.shared).range[1] <= _LEAST_SHARED_BYTES
        for kernel in variant.kernels
    )


def for_fleet(
    first: Compilation, source: Source, options: Options, listed: str | None
) -> Compilation:
    """`first`, which is for the newest architecture of `--arch`, with variants for the others.

    If not every device can run the last variant, one that all can follows it. A schedule that was
    given stays as it is.
    """
    if not any(first.choices):
        return first
    newest = options.target.arch
    archs = {parse_target(each.strip()).arch for each in listed.split(",")} if listed else set()
    older = sorted(archs - {newest}, reverse=True)
    tiers = [(newest if older else 0, first)]

    def add(arch: int) -> None:
        target = target_for(arch, options.target)
        # A named scheduler is demanded of the newest card alone: the others may have to cut.
        anyhow = options._replace(target=target, scheduler=options.scheduler and "auto")
        tiers.append((arch, compile_source(source, anyhow)))

    for arch in older:
        add(arch)
    for arch in _FALLBACKS:
        if arch not in (newest, *older) and not _runs_anywhere(tiers[-1][1].program.variants[-1]):
            add(arch)
    return _joined(tiers) if tiers[1:] else first


def _joined(tiers: list[tuple[int, Compilation]]) -> Compilation:
    """Each tier has the least architecture that it is for, or 0."""
    first = tiers[0][1]
    steps, variants, scheduled = [first.steps[0]], [], []
    for arch, tier in tiers:
        marks = [StepText("for-arch", (f"sm_{arch}",), AUTOMATIC)] if arch else []
        for _, *own in split_variants(tier.steps):
            steps += [StepText("variant", (), AUTOMATIC), *marks, *own]
        variants += [each._replace(arch=arch) for each in tier.program.variants]
        scheduled += [apply_steps(each, marks) for each in tier.scheduled]
    choices = tuple(each for _, tier in tiers for each in tier.choices)
    program = first.program._replace(variants=tuple(variants))
    return Compilation(program, tuple(steps), tuple(scheduled), choices)
