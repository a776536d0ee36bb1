from fusec.auto.choice import KernelChoice
from fusec.errors import Fault, Refusal
from fusec.ir.fusion import StepText
from fusec.pipeline import Compilation
from fusec.search.tuning import search

DEFAULTS = {"threads": 128, "unroll": 1}
ALTERNATIVES = {"threads": (64, 128, 256, 512), "unroll": (1, 2, 4)}


def compile_with(tuning):
    values = {**DEFAULTS, **tuning}
    if values == {"threads": 512, "unroll": 4}:
        raise Refusal("too many registers")
    choice = KernelChoice("pointwise", ("y",), ("y",), {}, {}, values, ALTERNATIVES)
    steps = (StepText("split", ("y", str(values["threads"]), str(values["unroll"]))),)
    return Compilation(None, steps, (), ((choice,),))


def point(compilation):
    return tuple(compilation.choices[0][0].parameters.values())


def trials(seconds, check=lambda compilation: None):
    return list(search(compile_with, check, lambda each: seconds.get(point(each), 100.0)))


def winner(found):
    return point([trial for trial in found if trial.is_best][-1].compilation)


def test_a_parameter_is_tried_again_after_another_has_moved():
    found = trials({(128, 1): 10.0, (256, 1): 9.0, (256, 4): 8.0, (64, 4): 7.0})
    assert winner(found) == (64, 4)
    points = [point(trial.compilation) for trial in found]
    assert points[0] == (128, 1)
    assert len(set(points)) == len(points)
    assert (512, 4) not in points


def test_a_gain_within_the_noise_keeps_the_default():
    assert winner(trials({(128, 1): 10.0, (256, 1): 9.99})) == (128, 1)


def test_a_wrong_candidate_is_never_timed_and_never_wins():
    def check(compilation):
        if point(compilation) == (256, 1):
            raise Fault("y differs")

    found = trials({(128, 1): 10.0, (256, 1): 1.0, (128, 2): 9.0}, check)
    assert winner(found) == (128, 2)
    assert [(point(t.compilation), t.seconds) for t in found if t.fault] == [((256, 1), None)]
