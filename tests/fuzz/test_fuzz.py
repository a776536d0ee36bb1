"""A short, seeded run of the differential fuzzer. For a long one, see run.py."""

import os
from random import Random

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from fusec.ir.elementwise import FUNCTIONS
from fusec.schedule import STEPS
from tests.fuzz import cases, fusions
from tests.fuzz.cases import Failure, run_case, shrink
from tests.fuzz.schedules import Scheduler
from tests.reference.fir import fusion_of


@settings(
    max_examples=int(os.environ.get("FUSEC_FUZZ_CASES", "60")),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # a smaller seed is no smaller case: `shrink` works on the fusion
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 2**32))
def test_a_schedule_is_refused_or_right(seed):
    found = run_case(seed)
    if isinstance(found, Failure):
        found = shrink(found)
        raise AssertionError(f"{found.report}\n{found.case.describe() if found.case else ''}")


def test_the_fuzzer_notices_one_wrong_element(monkeypatch):
    def off_by_one(*arguments, simulate=cases.simulate):
        outputs = simulate(*arguments)
        for array in outputs.values():
            array.reshape(-1)[-1:] = array.reshape(-1)[-1:] == 0
        return outputs

    monkeypatch.setattr(cases, "simulate", off_by_one)
    found = next(each for each in map(run_case, range(10)) if isinstance(each, Failure))
    assert "wrong values from the kernels" in found.kind


def test_arguments_can_be_drawn_for_every_step(monkeypatch):
    scheduler = Scheduler(Random(0), fusion_of("x: float[4, 8]", "y = sum(x, axis=1)"), {})
    monkeypatch.setattr(scheduler, "attempt", lambda name, *_: name)
    assert [scheduler.any_step(name) for name in STEPS] == list(STEPS)


def test_every_named_function_is_drawn():
    forms = fusions.SMOOTH + fusions.LINEAR + fusions.STEPPED + fusions.PAIRS
    text = " ".join(forms + fusions.STEPPED_PAIRS + fusions.INTEGER_PAIRS)
    unused = [
        row.name for row in FUNCTIONS.values() if (row.operator or row.name + "(") not in text
    ]
    assert unused == ["segmenter_set"]
