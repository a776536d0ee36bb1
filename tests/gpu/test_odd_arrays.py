"""Arrays and streams that a call must not take at face value."""

import time
import weakref

import numpy as np
import pytest

import fusec
from tests.runtime.odd_tensors import KINDS, odd_tensor, torch


def doubler(output="y", dtype="float"):
    math = f"%kernel_math {{ y = cast(x * 2, {dtype}); }}"
    return fusec.compile(f"Inputs: x: {dtype}[M, N]\nOutputs: {output}\n{math}")


@pytest.fixture(scope="module")
def double():
    return doubler()


@pytest.fixture
def x():
    return torch.randn(4, 8, device="cuda")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("kind", KINDS)
def test_an_odd_tensor_is_refused_even_after_a_plain_one_of_its_shape(double, x, kind):
    for plain in (x, x[1:]):
        assert torch.equal(double(plain)[0], 2 * plain)
    odd, message = odd_tensor(kind, x)
    with pytest.raises(fusec.Refusal, match=message):
        double(odd)
    with pytest.raises(fusec.Refusal, match=message):
        double(x, out=odd)


def test_a_dtensor_is_refused(double, x, tmp_path):
    from torch.distributed import tensor

    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/ranks", world_size=1, rank=0)
    try:
        mesh = tensor.init_device_mesh("cuda", (1,))
        with pytest.raises(fusec.Refusal, match=r"x is a DTensor.*to_local"):
            double(tensor.DTensor.from_local(x, mesh))
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("how", ["inplace", "out"])
def test_backward_notices_a_write(double, x, how):
    loss = (torch.ones_like(x, requires_grad=True) * x).sum()
    double(x)
    loss.backward(retain_graph=True)
    doubler("y inplace(x)")(x) if how == "inplace" else double(x.clone(), out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_output_may_interleave_with_an_input_but_not_overlap_it(double):
    x = torch.randn(9, 8, device="cuda")
    with pytest.raises(fusec.Refusal, match="y is written, so it cannot overlap x"):
        double(x[1:], out=x[:-1])
    text = "Inputs:\n a: float[M, N]\n b: float[M, N]\nOutputs: c inplace(a)\n"
    wanted = x[:, :4] + x[:, 4:]
    fusec.compile(text + "%kernel_math { c = a + b; }")(x[:, :4], x[:, 4:])
    assert torch.equal(x[:, :4], wanted)


def test_work_goes_on_a_generic_torch_stream(double, x):
    stream = torch.Stream("cuda")
    double(x)
    torch.cuda.synchronize()
    with stream:
        torch.cuda._sleep(10**8)
        x.fill_(3)
    (y,) = double(x, stream=stream)
    stream.synchronize()
    assert (y == 6).all()


def test_a_cupy_stream_of_another_device_is_refused(double, cupy):
    stream = cupy.cuda.Stream()
    double(cupy.ones((4, 8), "f"), stream=stream)
    other = cupy.cuda.ExternalStream(stream.ptr, device_id=stream.device_id + 1)
    with pytest.raises(fusec.Refusal, match="stream is for GPU 1"):
        double(cupy.ones((4, 8), "f"), stream=other)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_cupy_arrays_of_the_types_that_numpy_lacks(cupy, dtype):
    import ml_dtypes

    host = np.arange(-4, 4).reshape(2, 4).astype(getattr(ml_dtypes, dtype))
    bits, kernel = f"u{host.itemsize}", doubler(dtype=dtype.removesuffix("fn"))
    x = cupy.asarray(host.view(bits)).view(host.dtype)
    for rows in (slice(None), slice(None, None, -1)):
        (y,) = kernel(x[rows])
        assert y.dtype == host.dtype
        assert (y.view(bits).get().view(host.dtype).astype("f") == 2 * host[rows].astype("f")).all()


class Foreign:
    """Another library's array, which its capsules keep alive."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


def test_a_dlpack_array_is_written_only_if_it_allows(double, cupy, x, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    y = torch.empty_like(x)
    double(Foreign(x), out=Foreign(y))
    assert torch.equal(y, 2 * x)
    immutable = pytest.importorskip("jax.numpy").ones((4, 8))
    assert (double(immutable)[0] == 2).all()
    with pytest.raises(fusec.Refusal, match="y is written, but its array is read-only"):
        double(x, out=immutable)


def test_a_dlpack_array_lives_until_the_kernel_has_run(double, cupy, x):
    double(Foreign(x))
    owner = x.clone()
    alive = weakref.ref(owner.untyped_storage())
    torch.cuda._sleep(10**9)
    (y,) = double(Foreign(owner))
    del owner
    assert alive() is not None
    assert (y.get() == 2 * x.cpu().numpy()).all()
    deadline = time.monotonic() + 10
    while alive() is not None and time.monotonic() < deadline:
        time.sleep(0.01)
    assert alive() is None
