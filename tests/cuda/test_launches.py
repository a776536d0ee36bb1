"""Shared launches, variants for several devices, and a kernel's limits."""

import re

import pytest

from fusec.auto.launches import with_shared_launches
from fusec.cuda import print_cuda
from fusec.cuda.nvrtc import build
from fusec.errors import Fault, Refusal
from fusec.fleet import for_fleet
from fusec.lower import kernels, sharing
from fusec.lower.kernel_ir import Barrier
from fusec.lower.kernels import KernelRefusal
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, require_agreement
from fusec.schedule import format_step
from fusec.target import CARDS
from fusec.write import print_fusion
from tests.cuda.fusions import MODELS
from tests.host.runner import run_on_host, why_not
from tests.lower.lowered import checked, compiled, nodes, text_of

on_host = pytest.mark.skipif(bool(why_not()), reason=why_not() or "")

APART = "a: float[M, 64]; b: float[N, 3]; c: float[K, 96]", "s; y; t"
APART += ("s = sum(a, axis=1); y = b * 2.0; t = max(c, axis=1)",)
LOOPS = "par s 0:BIDx 1:TIDx; par y 0:BIDy 1:TIDx; par t 0:BIDx 1:TIDx"
CHAIN = "a: float[4, 64]", "y", "s = sum(a, axis=0); t = sum(s); y = a * t"
CHAIN_LOOPS = "recompute; par s 1:TIDx; par t 0:TIDx; par y 0:BIDx 1:TIDx; segment s; segment t"


def agrees_on_host(program, **sizes):
    inputs, sizes = prepare_inputs(program.fusion, {}, sizes)
    outputs = run_on_host(program, inputs, sizes)
    require_agreement(check_outputs(program.fusion, inputs, sizes, outputs))


def jobs(program):
    launches = program.variants[0].kernels
    return [[[job.writes[0] for job in phase] for phase in each.jobs] for each in launches]


@pytest.mark.parametrize("sizes", [(5, 14, 7), (0, 1, 2), (3, 0, 0)], ids=str)
@pytest.mark.parametrize("bound", [False, True])
def test_independent_kernels_stand_side_by_side(sizes, bound):
    text = text_of(*APART, f"{LOOPS}; share-launch s,y,t")
    program = checked(text, bound, dict(zip("MNK", sizes, strict=True)))
    ((phase,),) = jobs(program)
    assert sorted(phase) == ["s", "t", "y"]
    assert program.variants[0].kernels[0].block[0] == 96


def test_a_job_with_fewer_threads_has_a_barrier_of_its_own():
    program = checked(text_of(*APART, f"{LOOPS}; share-launch s,t"), bound=True)
    assert set(nodes(program, Barrier)) == {Barrier(), Barrier(threads=64)}


def test_a_cluster_shares_its_launch_with_plain_blocks():
    loops = "split t,1,32; par t 0:BIDx 1:BIDy 2:TIDx; cluster t,1; par y 0:BIDx 1:TIDx"
    program = checked(text_of(*APART, f"{loops}; share-launch y,t"), bound=True)
    assert program.variants[0].kernels[-1].cluster == (3, 1, 1)


def test_dependent_kernels_are_phases_of_one_block():
    program = checked(text_of(*CHAIN, f"{CHAIN_LOOPS}; share-launch s,t,y"))
    assert jobs(program) == [[["s"], ["t"], ["y"]]]


def test_the_simulator_sees_phases_with_no_barrier_between_them(monkeypatch):
    def unordered(self, phases, real=sharing._Builder.in_phases):
        return [each for each in real(self, phases) if not isinstance(each, Barrier)]

    monkeypatch.setattr(sharing._Builder, "in_phases", unordered)
    with pytest.raises(Fault, match="race"):
        checked(text_of(*CHAIN, f"{CHAIN_LOOPS}; share-launch s,t,y"))


@on_host
def test_shared_launches_are_right_as_text():
    agrees_on_host(compiled(text_of(*APART, f"{LOOPS}; share-launch s,y,t")), M=5, N=14, K=7)
    agrees_on_host(compiled(text_of(*CHAIN, f"{CHAIN_LOOPS}; share-launch s,t,y")))


@pytest.mark.parametrize(
    ("parts", "steps", "message"),
    [
        (CHAIN, f"{CHAIN_LOOPS}; share-launch s,y", "must run between"),
        (CHAIN, f"{CHAIN_LOOPS}; share-launch s,y.partial", "no kernel stores y.partial"),
        (CHAIN, f"{CHAIN_LOOPS}; share-launch s", "two or more"),
        (CHAIN, f"{CHAIN_LOOPS}; share-launch s,t; share-launch t,y", "shares a launch already"),
        (APART, "par s 0:BIDx 1:TIDx; par y 0:TIDx; share-launch s,y", "constant number"),
        (APART, "par t 0:BIDx 1:BIDy; share-launch t.partial,t", "must fit in a block"),
        (APART, f"{LOOPS}; for-arch sm_70", "sm_80 or later"),
    ],
)
def test_what_cannot_share_a_launch_is_refused_at_the_step(parts, steps, message):
    text = text_of(*parts, steps)
    with pytest.raises(Refusal, match=message) as refused:
        compiled(text)
    assert refused.value.location.line == text.count("\n") - 1


@pytest.mark.parametrize("later", ["", "variant; for-arch sm_90"])
def test_a_variant_that_no_device_passes_over_must_fit_the_target(later):
    steps = f"variant; par y 0:BIDx; cluster y,0; for-arch sm_90; {later}"
    source = read_source(text_of("x: float[8]", "y", "y = sum(x)", steps), "case.fir")
    assert compile_source(source, Options(target=CARDS["b200"])).program.variants[0].arch == 90
    with pytest.raises(Refusal, match="sm_80 has no clusters"):
        compile_source(source, Options(target=CARDS["a100"]))


def test_the_printed_ir_keeps_its_shared_launches():
    source = read_source(text_of(*APART, f"{LOOPS}; share-launch s,y"), "case.fir")
    printed = print_fusion(compile_source(source, Options()).scheduled[0])
    assert sorted(map(len, jobs(compiled(printed)))) == [0, 1]


def chosen(parts, steps, **sizes):
    added = with_shared_launches(compiled(text_of(*parts, steps), **sizes), [], {})[2]
    return list(map(format_step, added))


def test_launches_are_shared_where_that_saves_time():
    assert chosen(APART, LOOPS, M=5, N=14, K=7) == ["share-launch s,y,t"]
    assert chosen(CHAIN, CHAIN_LOOPS) == ["share-launch s,t,y"]
    assert chosen(APART, LOOPS, M=0, N=14, K=7) == ["share-launch y,t"]  # s is not launched
    # One block would take longer over this much than a launch does.
    wide = "a: float[4, 4096, 64]", "y", "s = sum(a[0, 0]); y = a * s"
    assert not chosen(wide, "recompute; par s 0:TIDx; par y 0:BIDx 2:TIDx; segment s")


def test_a_kernel_waits_for_the_last_launch_before_it_touches_memory():
    source = print_cuda(compiled(text_of(*APART, LOOPS)))
    ptx = build(source, 90, "ptx").binary.decode()
    firsts = [
        re.search(r"griddepcontrol\.wait|(ld|st)\.global", k)[0] for k in ptx.split(".entry")[1:]
    ]
    assert firsts == ["griddepcontrol.wait"] * 3
    assert "griddepcontrol" not in build(source, 80, "ptx").binary.decode()


def test_a_refused_kernel_is_named():
    text = text_of(*APART, "par s 0:BIDx; par y 0:TIDx; par t 0:BIDx")
    with pytest.raises(KernelRefusal, match="at most 1024") as refused:
        compiled(text, N=2000)
    assert refused.value.stored == ("y",)


def test_too_many_parameters_are_refused(monkeypatch):
    monkeypatch.setattr(kernels, "MAX_PARAMETER_BYTES", 24)
    parts = "a: float[8]; b: float[8]; c: float[8]", "y", "y = a + b + c"
    with pytest.raises(KernelRefusal, match="32 bytes of parameters") as refused:
        compiled(text_of(*parts, "recompute; par y 0:TIDx"))
    assert refused.value.location.line == 8


def fleet(listed):
    """A softmax whose rows take a cluster on an H100."""
    source = read_source((MODELS / "softmax.fir").read_text(), "softmax.fir")
    options = Options(bind={"M": 2, "N": 2**16})
    compilation = for_fleet(compile_source(source, options), source, options, listed)
    again = compile_source(source._replace(steps=compilation.steps), options)
    assert print_cuda(again.program) == print_cuda(compilation.program)
    return compilation.program


def test_listed_architectures_get_a_plan_each():
    program = fleet("sm_80,sm_90")
    assert [each.arch for each in program.variants] == [90, 80]
    on_a100 = program._replace(target=program.target._replace(arch=80))
    assert [each.choose({}, {}).arch for each in (program, on_a100)] == [90, 80]
    assert all("warning" not in build(print_cuda(program), arch).log for arch in (80, 90))


@on_host
def test_a_device_without_the_cluster_takes_another_variant(monkeypatch):
    program = fleet(None)
    assert program.variants[0].kernels[0].cluster != (1, 1, 1)
    monkeypatch.setenv("DEVICE_CLUSTER", "1")
    agrees_on_host(program)


def test_each_kernel_is_headed_by_its_math_launch_and_estimate():
    source = print_cuda(compiled(text_of(*APART, LOOPS), M=5, N=14, K=7))
    head = source.partition("// Computes y from b:\n")[2].partition('extern "C"')[0].splitlines()
    assert head[:2] == ["//   y = b * 2.0", "// Launch: grid (1, 14, 1), block (3, 1, 1)."]
    assert re.match(r"// Estimate for the h100: [\d.]+ us", head[2])


def test_a_second_reader_of_a_large_array_goes_backward():
    parts = "x: float[M, 64]", "y", "s = sum(x, axis=1); y = x * s[::-1, None]"
    text = text_of(*parts, "recompute; par y 0:BIDx 1:TIDx; par s 0:BIDx 1:TIDx; segment s")
    for rows, backward in ((2**20, True), (1000, False)):
        kernels = compiled(text, M=rows).variants[0].kernels
        assert [each.backward for each in kernels] == [False, backward]
    if not why_not():
        agrees_on_host(compiled(text), M=5)
