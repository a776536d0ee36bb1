"""`fusec.from_torch` and `Kernel.torch_op`."""

import pytest
import torch
from torch import nn

import fusec
from tests.cuda.fusions import ACCUMULATE, SCALED_NORM
from tests.torch.compiling import compiled


def test_a_function_on_meta_tensors_becomes_a_file_with_its_names():
    def update(state, x, rate):
        state.lerp_(x.mean(0), rate)
        return x.softmax(-1), state[:2]

    text = fusec.from_torch(
        update, torch.empty(4, device="meta"), torch.empty(3, 4, device="meta"), rate=0.25
    )
    kernel = fusec.compile(text, device="sim")
    assert (kernel.inputs, kernel.outputs) == (("state", "x"), ("out0", "out1", "new_state"))
    state, x = torch.randn(4), torch.randn(3, 4)
    got = kernel(state.numpy().copy(), x.numpy())
    torch.testing.assert_close([*map(torch.tensor, got)], [*update(state, x, 0.25), state])


def test_a_modules_parameters_become_inputs():
    net, x = nn.Sequential(nn.Linear(8, 6), nn.GELU()), torch.randn(5, 8)
    kernel = fusec.compile(fusec.from_torch(net, x), device="sim")
    assert kernel.inputs == ("input", "x0_weight", "x0_bias")
    (y,) = kernel(x.numpy(), *(each.detach().numpy() for each in net.parameters()))
    torch.testing.assert_close(torch.tensor(y), net(x))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.i0(), "aten.i0.default has no short form: fusec lacks this op"),
        (lambda x: x[x > 0], "PyTorch cannot trace"),
        (lambda x, y: x, "the examples do not fit"),
        (lambda x: None, "neither returns a tensor nor changes one"),
        ("f", "takes a function or a module, not a str"),
    ],
)
def test_what_has_no_short_form_is_refused(function, message):
    with pytest.raises(fusec.Refusal, match=message):
        fusec.from_torch(function, torch.randn(3))


def kernel_for(device, text):
    return fusec.compile(text, device="sim" if device == "cpu" else "cuda")


def test_an_operator_is_traced_with_symbolic_sizes(device):
    norm = kernel_for(device, SCALED_NORM).torch_op(f"fusec_test::norm_{device}")

    class Net(nn.Module):
        def forward(self, x, w):
            return [each + 1 for each in norm(x * 2, w, 0.5)]

    x, w = torch.randn(5, 12), torch.randn(12)
    torch.library.opcheck(norm, (x, w, 0.5), test_utils=("test_schema", "test_faketensor"))
    rows = torch.export.Dim("rows")
    exported = torch.export.export(Net(), (x, w), dynamic_shapes=({0: rows}, None)).module()
    for traced in (exported, compiled(Net(), dynamic=True, strict=False)):
        torch.testing.assert_close(traced(x[:3], w), Net()(x[:3], w))


def test_an_operator_that_writes_in_place(device):
    add = kernel_for(device, ACCUMULATE).torch_op(f"fusec_test::add_{device}")

    def twice(total, x):
        assert add(total, x, 2) is None
        return total * 10

    total = torch.ones(2, 3)
    assert (compiled(twice, strict=False)(total, torch.ones(2, 3)) == 30).all()
    assert (total == 3).all()


def test_an_operator_on_4_bit_types_takes_and_gives_bytes(device):
    text = "Inputs: q: uint4[M, N]\nOutputs: y: uint4\n%kernel_math { y = 15 - q; }"
    kernel, name = kernel_for(device, text), "fusec_test::complement"
    if device == "cpu":
        with pytest.raises(fusec.Refusal, match="packed in bytes"):
            kernel.torch_op(name)
        return
    complement, packed = kernel.torch_op(name), torch.randint(256, (3, 8), dtype=torch.uint8)
    torch.library.opcheck(complement, (packed,), test_utils="test_faketensor")
    assert torch.equal(complement(q=packed), ~packed)


def test_an_operators_name_needs_a_namespace():
    with pytest.raises(fusec.Refusal, match='as in "my::norm"'):
        kernel_for("cpu", ACCUMULATE).torch_op("add")
