"""What holds of every step and every map, on random fusions with random schedules."""

from itertools import pairwise
from random import Random

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from fusec.ir.fusion import StepText
from fusec.ir.verify import verify
from fusec.maps import build_maps, why
from fusec.read import read_source
from fusec.reference.evaluate import evaluate
from fusec.schedule import apply_steps, steps_of
from tests.fuzz.draft import render
from tests.fuzz.fusions import Generator
from tests.fuzz.schedules import Scheduler

FINER = [
    ("exact", "almost-exact"),
    ("exact", "broadcast"),
    ("almost-exact", "permissive"),
    ("broadcast", "permissive"),
    ("loop", "permissive"),
]


def draw(seed):
    random = Random(seed)
    drawn = Generator(random, 200).generate()
    fusion = read_source(render(drawn.inputs, drawn.statements, drawn.outputs), "drawn.fir").fusion
    scheduler = Scheduler(random, fusion, drawn.sizes)
    scheduler.generate()
    return drawn, fusion, scheduler


def check_meaning(drawn, fusion, scheduled):
    verify(scheduled)
    inputs = {name: drawn.arrays[name] for name in fusion.inputs}
    before, after = (evaluate(each, inputs, drawn.sizes, wide=True) for each in (fusion, scheduled))
    for name in fusion.outputs:
        assert after[name].shape == before[name].shape
        np.testing.assert_allclose(*(each[name] * 1.0 for each in (after, before)), 1e-6, 1e-6)


def check_rebuilt(scheduled):
    rebuilt = apply_steps(scheduled, [StepText("reset", ()), *steps_of(scheduled)])
    verify(rebuilt)
    for name in scheduled.definitions:
        old, new = scheduled[name], rebuilt[name]
        assert list(map(old.parallel_type, old.loop)) == list(map(new.parallel_type, new.loop))
        assert (old.compute_at, old.recomputed) == (new.compute_at, new.recomputed)


def check_maps(scheduled):
    maps = build_maps(scheduled)
    for fine, coarse in FINER:
        for group in maps[fine].groups():
            assert all(maps[coarse].are_mapped(group[0], axis) for axis in group), (fine, coarse)
    for group in maps["exact"].groups():
        chain = why(maps["exact"], group[0], group[-1])
        assert [group[0], *(edge.second for edge in chain)][-1] is group[-1]
        assert all(one.second is other.first for one, other in pairwise(chain))


@settings(
    max_examples=120,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 2**32))
def test_steps_keep_the_meaning_and_each_map_implies_the_coarser(seed):
    drawn, fusion, scheduler = draw(seed)
    check_meaning(drawn, fusion, scheduler.fusion)
    check_rebuilt(scheduler.fusion)
    check_maps(scheduler.fusion)
