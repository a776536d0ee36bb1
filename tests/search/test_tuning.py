from fusec.auto.choice import KernelChoice
from fusec.errors import Fault, Refusal
from fusec.ir.fusion import StepText
from fusec.pipeline import Compilation
from fusec.search.tuning import search

KERNELS = ("y", "z")


def compile_with(tuning):
    ranks = {kernel: tuning.get(kernel, 0) for kernel in KERNELS}
    if ranks["z"] == 3:
        raise Refusal("too many registers")
    choices = tuple(
        KernelChoice("pointwise", (name,), (name,), {}, {}, {"rank": rank}, {name: (1, 2, 3)})
        for name, rank in ranks.items()
    )
    steps = tuple(StepText("split", (name, "0", str(rank))) for name, rank in ranks.items())
    return Compilation(None, steps, (), (choices,))


def point(compilation):
    return tuple(choice.parameters["rank"] for choice in compilation.choices[0])


def trials(seconds, check=lambda compilation: None):
    return list(search(compile_with, check, lambda each: seconds.get(point(each), 100.0)))


def winner(found):
    return point([trial for trial in found if trial.is_best][-1].compilation)


def test_kernels_take_turns_and_each_keeps_its_best_plan():
    found = trials({(0, 0): 10.0, (1, 0): 9.0, (1, 2): 8.0, (3, 2): 7.0})
    points = [point(trial.compilation) for trial in found]
    assert points == [(0, 0), (1, 0), (1, 1), (2, 0), (1, 2), (3, 2)]
    assert winner(found) == (3, 2)


def test_a_gain_within_the_noise_keeps_the_default():
    assert winner(trials({(0, 0): 10.0, (1, 0): 9.99})) == (0, 0)


def test_a_wrong_candidate_is_never_timed_and_never_wins():
    def check(compilation):
        if point(compilation) == (1, 0):
            raise Fault("y differs")

    found = trials({(0, 0): 10.0, (1, 0): 1.0, (0, 1): 9.0}, check)
    assert winner(found) == (0, 1)
    assert [(point(t.compilation), t.seconds) for t in found if t.fault] == [((1, 0), None)]
