"""The schedule steps, each a checked rewrite; propagation and inlining."""

from fusec.schedule.apply import STEPS, apply_steps, format_schedule, format_step, split_variants
from fusec.schedule.dumps import is_scheduled, steps_of
from fusec.schedule.hoisting import hoist_candidates
from fusec.schedule.one_pass import one_pass_candidates
from fusec.schedule.parallel import share_parallel_types
from fusec.schedule.step import resolve_name

__all__ = [
    "STEPS",
    "apply_steps",
    "format_schedule",
    "format_step",
    "hoist_candidates",
    "is_scheduled",
    "one_pass_candidates",
    "resolve_name",
    "share_parallel_types",
    "split_variants",
    "steps_of",
]
