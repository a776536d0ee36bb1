"""The steps that lowering carries out last, on whole kernels and variants."""

from fusec.errors import Refusal
from fusec.ir.fusion import Fusion, StepText
from fusec.schedule.step import resolve_name, step
from fusec.target import parse_target


@step("T...")
def share_launch(fusion: Fusion, *names: str) -> tuple[str, ...]:
    """Run the kernels that store these tensors in one launch.

    Independent kernels get a range of blocks each. Those that depend on one another run in one
    block, with a barrier between them. A name may be one that lowering adds, such as `y.partial`.
    """
    if len(names) < 2:
        raise Refusal("share-launch takes a tensor of each of two or more kernels")
    resolved = [name if "." in name else resolve_name(fusion, name) for name in names]
    fusion.late_steps.append(StepText("share-launch", tuple(resolved)))
    return ()


@step("sm_NN")
def for_arch(fusion: Fusion, name: str) -> tuple[str, ...]:
    """Lower this variant for an architecture. If another follows, older devices pass it over."""
    if any(each.name == "for-arch" for each in fusion.late_steps):
        raise Refusal("a variant is for one architecture; start another with `variant`")
    try:
        fusion.late_steps.append(StepText("for-arch", (parse_target(name).name,)))
    except Refusal as refusal:
        raise Refusal(refusal.message) from None  # at this step, not at --arch
    return ()


def arch_of(fusion: Fusion) -> int:
    """The one that its `for-arch` step names, or 0."""
    return max(
        (parse_target(s.arguments[0]).arch for s in late_steps(fusion, "for-arch")), default=0
    )


def late_steps(fusion: Fusion, name: str) -> list[StepText]:
    """Those of one kind, each with where it was written."""
    places = (each.location for each in fusion.history if each.name == name)
    chosen = (each for each in fusion.late_steps if each.name == name)
    return [each._replace(location=next(places, each.location)) for each in chosen]
