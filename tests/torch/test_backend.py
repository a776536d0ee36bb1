"""Options, the choice of regions, symbolic sizes, and what is left to PyTorch."""

import subprocess
import sys
import tomllib
import warnings
from pathlib import Path
from pkgutil import resolve_name

import pytest
import torch
from torch.nn import functional

from fusec import Refusal
from fusec.ir.ops import Cat, Scatter
from fusec.torch import backend, calls, library_calls, reuse
from tests.torch.compiling import assert_as_eager, compiled, left_to_pytorch, regions

FAILED = torch._dynamo.exc.BackendCompilerFailed


def test_the_entry_point_names_the_backend():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["fusec"]
    assert resolve_name(target) is backend.compile_graph


def test_importing_fusec_does_not_import_torch():
    script = "import sys; from fusec import *; import fusec.cli; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_cpu_tensors_are_left_to_pytorch_with_one_warning():
    backend._warn_once.cache_clear()
    with warnings.catch_warnings(record=True, action="always") as caught:
        for function in (lambda x: x + 1, lambda x: x + 1.0):
            assert torch.compile(function, backend=backend.compile_graph)(torch.ones(1)) == 2
    (warning,) = (each for each in caught if "fusec" in str(each.message))
    assert '{"device": "sim"}' in str(warning.message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dmup": "x"}, "no option 'dmup'; its options are: device, strict, dump"),
        ({"device": "cpu"}, 'must be "cuda" or "sim"'),
        ({"strict": "yes"}, "must be True or False"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(FAILED, match=message):
        compiled(lambda x: x + 1, **options)(torch.ones(1))


def test_an_op_that_fusec_lacks_is_left_and_listed_unless_strict(device, tmp_path):
    def smooth(x):
        return torch.fft.irfft(torch.fft.rfft(x * 2)) + x.i0()

    assert_as_eager(smooth, torch.randn(8), strict=False, dump=tmp_path)
    assert "aten.i0.default: fusec lacks this op" in left_to_pytorch(tmp_path)
    assert len(regions(tmp_path)) == 2
    torch.compiler.reset()
    with pytest.raises(FAILED, match=r"may not be left to PyTorch:\naten\._fft_r2c"):
        compiled(smooth)(torch.randn(8))


def test_a_region_that_is_refused_runs_in_pytorch(device, monkeypatch):
    def refuse(*_):
        raise Refusal("too hard")

    monkeypatch.setattr(calls, "compile_source", refuse)
    with pytest.warns(UserWarning, match="leaves a region to PyTorch: too hard"):
        assert_as_eager(
            lambda x: torch.var_mean(x, 0)[0].T * 1.25, torch.randn(3, 2, 4), strict=False
        )


def test_shapes_that_depend_on_data(device):
    def positive(x):
        return x[x > 0].exp().sum() + x.sum()

    fast = compiled(positive, strict=False)
    for x in (torch.randn(20), -torch.ones(20), torch.ones(20)):
        assert_as_eager(positive, x, fast=fast)


def test_new_sizes_and_numbers_need_no_new_compilation(device, tmp_path):
    def gate(x, scale, shift):
        a, b = x.flatten(0, 1).chunk(2, -1)
        return (a * b.sigmoid() * scale).mean(0) + shift, x[:, 1:].log_softmax(1)

    fast = compiled(gate, dynamic=True, dump=tmp_path)
    for number, shape in enumerate([(3, 5, 8), (2, 7, 12), (4, 3, 40)]):
        x = torch.randn(shape, requires_grad=True)
        assert_as_eager(gate, x, number + 0.5, 3 - 5 * number, fast=fast)
    assert len(regions(tmp_path)) == 2


def test_a_size_that_is_rounded_from_a_float(device):
    def resize(x):
        return functional.interpolate(x, scale_factor=1.5)

    fast = compiled(resize, dynamic=True)
    for length in (5, 8):
        assert_as_eager(resize, torch.randn(2, 3, length), fast=fast)


@pytest.mark.parametrize("option", ["exact_math", "fast_math", "batch_invariant"])
def test_an_option_on_arithmetic_reaches_the_compiler(option, monkeypatch):
    calls_made, compile_source = [], calls.compile_source
    monkeypatch.setattr(
        calls, "compile_source", lambda *given: calls_made.append(given) or compile_source(*given)
    )
    compiled(lambda x: x * 1.375, **{option: True})(torch.ones(2))
    assert [getattr(options.target, option) for _, options in calls_made] == [True]


def test_a_dumped_region_runs_from_the_command_line(cli, tmp_path):
    torch.compiler.reset()
    function = compiled(lambda x, w: functional.rms_norm(x, w.shape, w), True, dump=tmp_path / "a")
    function(torch.randn(3, 8), torch.randn(8))
    (path,) = (tmp_path / "a").glob("*.fir")
    sizes = path.read_text().splitlines()[0].partition(":")[2]
    assert sizes == " --bind N0=3 --bind N1=8"
    cli(f"run {path} --device sim --check {sizes}")


def test_gradients_that_share_their_inputs_share_a_region(device, tmp_path):
    def block(x, up, gate, bias):
        return functional.silu(x @ gate + bias) * (x @ up)

    x, up, gate = (torch.randn(8, 8, requires_grad=True) for _ in range(3))
    assert_as_eager(block, x, up, gate, torch.randn(8, requires_grad=True), dump=tmp_path)
    # Both products' gradients and the bias's, and later the sum for x.
    assert [len(each.fusion.outputs) for each in regions(tmp_path, "backward")] == [3, 1]


def test_the_gradients_of_slices_and_gathers_fill_one_buffer(device, tmp_path):
    def parts(x, rows):
        return x[0] * x[-1], x[2:4].exp(), x[3].sin(), -x[:, 1], x[rows] * 2, x[-rows].cos()

    x = torch.randn(6, 3, requires_grad=True)
    assert_as_eager(parts, x, torch.tensor([1, 1, 3]), dump=tmp_path)
    ((fusion, *_),) = regions(tmp_path, "backward")
    (scatter,) = (op for op in fusion.ops() if isinstance(op, Scatter))
    base = [fusion.definitions.get(name) for name in fusion.upstream([scatter.operands[0]])]
    # One for the three slices that lie apart, and one for each of the two that cross them.
    assert sum(isinstance(op, Cat) for op in base) == 3 and scatter.results[0] in fusion.outputs


def test_nothing_is_copied_between_products_but_what_must_stay_apart(device, tmp_path):
    def chain(x, w):
        y = functional.dropout(x @ w, 0.0).clone() @ w
        return y.clone(), y.clone(), x.clone()

    x = torch.randn(2, 8, 8)
    first, second, third = compiled(chain, dump=tmp_path)(x, torch.randn(8, 8))
    assert len({each.data_ptr() for each in (x, first, second, third)}) == 4
    assert sum(len(each.fusion.outputs) for each in regions(tmp_path)) == 2


def test_a_product_of_odd_sizes_is_padded(device, tmp_path, monkeypatch):
    monkeypatch.setattr(library_calls, "_LEAST_WORK", 0)
    monkeypatch.setattr(library_calls, "_LEAST_WORK_PER_COPY", 0)
    shapes = (2, 3, 11), (13, 11), (13,)
    given = [torch.randint(-2, 3, each).bfloat16().requires_grad_() for each in shapes]
    assert_as_eager(lambda x, w, b: functional.linear(x, w, b), *given, dump=tmp_path)
    for role in ("forward", "backward"):
        fusion = regions(tmp_path, role)[0].fusion
        assert any(fusion[name].shape[-1] == 16 for name in fusion.outputs)


@pytest.mark.parametrize(("rows", "columns"), [(16, 130), (19, 129), (7, 132), (5, 143)])
def test_a_result_of_odd_width_is_not_copied(device, tmp_path, monkeypatch, rows, columns):
    monkeypatch.setattr(library_calls, "_LEAST_WORK", 0)
    monkeypatch.setattr(library_calls, "_LEAST_WORK_PER_COPY", 0)

    def heads(x, w, b):
        return functional.linear(x, w, b), functional.linear(x, w)

    shapes = (rows, 8), (columns, 8), (columns,)
    given = [torch.randint(-2, 3, each).bfloat16() for each in shapes]
    assert_as_eager(heads, *given, exact=True, dump=tmp_path)
    stored = [each.fusion[name] for each in regions(tmp_path) for name in each.fusion.outputs]
    assert stored and all(each.shape[-1] != columns for each in stored)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_result_takes_the_memory_of_a_product_that_nothing_else_reads(
    device, tmp_path, monkeypatch, dynamic
):
    monkeypatch.setattr(reuse, "_LEAST_BYTES", 0)

    def layers(x, w):
        spare = (x @ w + 1).relu()
        kept = spare @ w
        shifted = kept.sin() @ w
        read_later = (shifted + shifted.flip(-1)) @ w
        return kept, spare, read_later.cos() @ w + read_later[:1]

    assert_as_eager(
        layers, torch.randn(2, 6, 8), torch.randn(8, 8) / 4, dump=tmp_path, dynamic=dynamic
    )
    assert [len(each.fusion.inplace) for each in regions(tmp_path)] == [1, 0, 0, 0, 1]


@pytest.mark.parametrize("mask", ["all", "causal", "window", "changed"])
def test_only_a_full_or_causal_attention_mask_is_dropped(device, mask, tmp_path):
    def attend(q):
        at = torch.arange(6, device=q.device)
        seen = at[None, :] <= at[:, None] + {"all": 6, "window": 1}.get(mask, 0)
        if mask == "changed":
            seen[5, 0] = False
        return functional.scaled_dot_product_attention(q, q, q, attn_mask=seen)

    assert_as_eager(attend, torch.randn(1, 2, 6, 8), strict=False, dump=tmp_path)
    assert bool(regions(tmp_path)) == (mask in ("window", "changed"))


def test_equal_layers_are_compiled_once(device, monkeypatch):
    def layers(x, w):
        for _ in range(4):
            x = functional.dropout((x @ w).tanh() * 1.0625, 0.1)
        return x

    fusions, compile_source = [], calls.compile_source
    monkeypatch.setattr(
        calls, "compile_source", lambda *given: fusions.append(given) or compile_source(*given)
    )
    compiled(layers)(torch.randn(8, 8), torch.randn(8, 8))
    assert len(fusions) == 1


def test_an_op_whose_fake_has_other_strides(device):
    @torch.library.custom_op("fusec_test::turned", mutates_args=())
    def turned(x: torch.Tensor) -> torch.Tensor:
        return x.T.contiguous().T

    turned.register_fake(torch.empty_like)
    x = torch.randn(3, 4)
    torch.testing.assert_close(compiled(lambda x: turned(x) + 1, strict=False)(x), x + 1)


def test_an_op_whose_fake_has_another_type_is_refused(device):
    @torch.library.custom_op("fusec_test::narrowed", mutates_args=())
    def narrowed(x: torch.Tensor) -> torch.Tensor:
        return x.half()

    narrowed.register_fake(torch.empty_like)
    with pytest.raises(Refusal, match=r"traced as float \[3\], but is torch.float16"):
        compiled(lambda x: narrowed(x) + 1, strict=False)(torch.randn(3))


def test_a_cuda_graph_captures_a_call_and_draws_anew(device):
    if device == "cpu":
        pytest.skip("needs a GPU")
    fast, x = compiled(lambda x: (x.sum(), torch.rand_like(x))), torch.randn(1 << 20)
    graph = torch.cuda.CUDAGraph()
    fast(x)
    with torch.cuda.graph(graph):
        total, noise = fast(x)
    graph.replay()
    earlier = noise.clone()
    x.fill_(1)
    graph.replay()
    assert total == 1 << 20 and not torch.equal(noise, earlier)


def test_a_second_process_needs_neither_nvrtc_nor_cupy(device, tmp_path, monkeypatch):
    if device == "cpu":
        pytest.skip("needs a GPU")
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path))
    script = """
import sys
sys.modules["cupy"] = None
import torch, fusec
from fusec.cuda import nvrtc
from fusec.torch.backend import compile_graph
if sys.argv[1] == "second":
    nvrtc.build = None
x = torch.ones(8, device="cuda")
assert torch.compile(lambda x: x.exp().sum(), backend=compile_graph)(x).round() == 22
assert fusec.compile("Inputs: x: float[N]\\nOutputs: y\\n%kernel_math { y = sum(x); }")(x)[0] == 8
"""
    for which in ("first", "second"):
        subprocess.run([sys.executable, "-c", script, which], check=True)
