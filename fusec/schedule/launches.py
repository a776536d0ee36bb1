"""The steps that lowering carries out last, on whole kernels."""

from fusec.errors import Refusal
from fusec.ir.fusion import Fusion, StepText
from fusec.schedule.step import resolve_name, step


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


def late_steps(fusion: Fusion, name: str) -> list[StepText]:
    """Those of one kind, each with where it was written."""
    places = (location for step_name, location, _ in fusion.history if step_name == name)
    chosen = (each for each in fusion.late_steps if each.name == name)
    return [each._replace(location=next(places, each.location)) for each in chosen]
