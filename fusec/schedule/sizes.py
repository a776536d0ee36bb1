"""The steps that concern sizes."""

import re

from fusec.errors import Refusal
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.sizes import check_requirements, open_requirements
from fusec.schedule.step import read_size, step


def rely_on(fusion: Fusion, condition: Requirement) -> None:
    """Have a condition checked before launch, unless it is plainly true or plainly false."""
    check_requirements([condition], {})
    low, high = (condition.right - condition.left).range
    if high < 0 or (low > 0 and condition.relation == "=="):
        raise Refusal(f"{condition.reason}, but {condition} holds for no size")
    fusion.assumptions += open_requirements([condition])


@step("COND")
def assume(fusion: Fusion, condition: str) -> tuple[str, ...]:
    """Rely on `EXPR % K == 0`, `A <= B`, `A >= B` or `A == B`, which is checked before launch."""
    parts = re.split(r"(==|<=|>=)", condition)
    if len(parts) != 3:
        raise Refusal("a condition is one of `EXPR % K == 0`, `A <= B`, `A >= B` and `A == B`")
    near = next((fusion[name] for name in fusion.inputs), None)
    left, right = (read_size(fusion, side.strip(), near) for side in parts[::2])
    if parts[1] == ">=":
        left, right = right, left
    relation = "==" if parts[1] == "==" else "<="
    rely_on(fusion, Requirement(left, relation, right, f"the schedule assumes {condition}"))
    return ()
