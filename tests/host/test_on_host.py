"""The generated text, with its launcher, is right when it runs on the CPU."""

import pytest

from fusec.errors import Refusal
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, require_agreement
from tests.cuda.agreement import check_against_simulator
from tests.cuda.fusions import MODELS, compiled
from tests.cuda.programs import PROGRAMS
from tests.host import runner
from tests.host.runner import run_on_host, why_not

pytestmark = pytest.mark.skipif(bool(why_not()), reason=why_not() or "")

# Each takes a second to build, so of the families that differ only in type there is a choice.
SOME = ("_bool", "_int8", "_uint64", "_e4m3", "_bfloat16", "_float")
NAMES = [n for n in PROGRAMS if n.endswith(SOME) or not n.startswith(("func", "casts", "atomics"))]


def model(name):
    return (MODELS / f"{name}.fir").read_text()


def agrees(program, addresses, **sizes):
    inputs, sizes = prepare_inputs(program.fusion, {}, sizes)
    outputs = run_on_host(program, inputs, sizes, addresses)
    require_agreement(check_outputs(program.fusion, inputs, sizes, outputs))


@pytest.mark.parametrize("name", NAMES)
def test_every_spelling_agrees_with_the_simulator(name):
    check_against_simulator(run_on_host, PROGRAMS[name], {"N": 7})


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("softmax", {"M": 2, "N": 50257}),
        ("layernorm_bwd", {"M": 5, "N": 4096}),
        ("rope", {"B": 2, "S": 5, "H": 3, "D": 74}),
        ("nchw_to_nhwc", {"N": 2, "C": 3, "H": 23, "W": 23}),
    ],
)
def test_models_with_bound_sizes(name, sizes):
    agrees(compiled(model(name), **sizes), {}, **sizes)


@pytest.mark.parametrize(("columns", "addresses"), [(256, {}), (301, {}), (256, {"x": 2})])
def test_the_launcher_picks_a_variant_that_fits(columns, addresses):
    source = read_source(model("layernorm_bwd"), "fusion")
    program = compile_source(source, Options(hints={"M": 64, "N": 256})).program
    agrees(program, addresses, M=9, N=columns)


def test_static_shared_memory_holds_the_largest_that_a_bounded_size_can_be():
    math = "%kernel_math { t = x[-3:] + 1; y = sum(t); }\n%schedule {\nparallelize y,0,TIDx\n}"
    agrees(compiled(f"Inputs:\n x: float[N]\nOutputs:\n y\n{math}"), {}, N=5)


def test_the_launcher_refuses_a_misaligned_pointer():
    with pytest.raises(Refusal, match="align"):
        agrees(compiled(model("softmax"), M=256, N=1024), {"x": 2}, M=256, N=1024)


def test_a_helper_that_reads_too_far_is_noticed(monkeypatch):
    def unclipped(program, print_cuda=runner.print_cuda):
        return print_cuda(program).replace("left >= N", "true")

    monkeypatch.setattr(runner, "print_cuda", unclipped)
    with pytest.raises(AssertionError, match="heap-buffer-overflow"):
        check_against_simulator(run_on_host, PROGRAMS["vectors_float_4"], {})
