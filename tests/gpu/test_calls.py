"""`fusec.compile` on the GPU, with CuPy's arrays and with PyTorch's."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import fusec
from fusec.cuda import nvrtc
from tests.cuda.fusions import ACCUMULATE, MODELS, SCALED_NORM, scaled_norm

BIG = np.random.default_rng(0).normal(size=(70, 264)).astype(np.float32)
X, W = BIG[:32, :128].copy(), BIG[0, :128].copy()


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return SimpleNamespace(
            up=module.asarray, down=module.asnumpy, stream=module.cuda.Stream, within=lambda s: s
        )
    return SimpleNamespace(
        up=lambda x: module.from_numpy(x).cuda(),
        down=lambda x: x.cpu().numpy(),
        stream=module.cuda.Stream,
        within=module.cuda.stream,
    )


@pytest.fixture(scope="module")
def kernel():
    return fusec.compile(SCALED_NORM, hints={"M": 32, "N": 128})


def assert_right(library, results, x=X, w=W, eps=0.5):
    for got, wanted in zip(results, scaled_norm(x, w, eps), strict=True):
        np.testing.assert_allclose(library.down(got), wanted, 1e-4, 1e-4)


def test_sizes_and_scalars_may_change_between_calls(library, kernel):
    for rows, columns, eps in ((32, 128, 0.5), (32, 128, 3), (7, 33, 0.1), (0, 8, 1), (32, 128, 1)):
        x, w = BIG[:rows, :columns].copy(), BIG[1, :columns].copy()
        given = library.up(x)
        results = kernel(given, eps=eps, w=library.up(w))
        assert all(type(each) is type(given) for each in results)
        assert_right(library, results, x, w, eps)


VIEWS = {
    "padded rows": lambda a: a[:32, :128],
    "misaligned": lambda a: a.reshape(-1)[1 : 1 + 32 * 128].reshape(32, 128),
    "misaligned and padded": lambda a: a[1:33, 3:131],
    "every other": lambda a: a[::2, ::2],
    "transposed": lambda a: a.T,
    "one row": lambda a: a[5:6, :128],
}


@pytest.mark.parametrize("view", VIEWS)
def test_strided_and_misaligned_inputs(library, kernel, view):
    x = VIEWS[view](BIG)
    w = BIG[2, 1 : 1 + x.shape[1]]
    on_gpu = library.up(BIG)
    results = kernel(VIEWS[view](on_gpu), on_gpu[2, 1 : 1 + x.shape[1]], 0.5)
    assert_right(library, results, x, w)


def test_out_is_written_in_its_own_order(library, kernel):
    out = library.up(np.zeros((128, 32), np.float32)).T, library.up(np.zeros_like(W))
    results = kernel(library.up(X), library.up(W), 0.5, out=out)
    assert results[0] is out[0] and results[1] is out[1]
    assert_right(library, out)


def test_an_in_place_output_changes_only_its_view(library):
    kernel, whole, wanted = fusec.compile(ACCUMULATE), library.up(BIG.copy()), BIG.copy()
    view = whole[2:34, 5:133]
    for times in (2, -4):
        assert kernel(view, library.up(X), times)[0] is view
        wanted[2:34, 5:133] += times * X
    np.testing.assert_array_equal(library.down(whole), wanted)
    with pytest.raises(
        fusec.Refusal, match="total is written, so it cannot be the same array as x"
    ):
        kernel(whole, whole, 1)
    with pytest.raises(fusec.Refusal, match=r"times is 0\.5, which int cannot hold"):
        kernel(view, library.up(X), 0.5)


def test_threads_with_their_own_streams(library, kernel):
    def work(scale):
        stream = library.stream()
        with library.within(stream):
            x, w = library.up(X * scale), library.up(W)
            results = [kernel(x, w, 0.5) for _ in range(10)]
        results.append(kernel(x, w, 0.5, stream=stream))
        stream.synchronize()
        for each in results:
            assert_right(library, each, X * scale)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def test_bad_arrays_are_refused(library, kernel):
    x, w = library.up(X), library.up(W)
    gaps = library.up(BIG)[:32, :128]
    for inputs, named, message in [
        ((X, w, 1), {}, "x must be an array on the GPU, but is a numpy.ndarray"),
        ((library.up(X.astype(float)), w, 1), {}, "declared as float, but its array is float64"),
        ((x, w[:5], 1), {}, "axis 0 of w .* has 5 there"),
        ((x, w, w), {}, "eps is declared as a scalar"),
        ((x, w, 1), {"out": (x, None)}, "y is written, so it cannot be the same array as x"),
        ((x, w, 1), {"out": (gaps, None)}, "y must have no gaps"),
        ((x, w, 1), {"stream": "default"}, "stream must be"),
    ]:
        with pytest.raises(fusec.Refusal, match=message):
            kernel(*inputs, **named)


def test_reversed_and_dlpack_arrays(kernel):
    import cupy

    class Foreign:
        def __init__(self, inner):
            self.inner = inner

        def __dlpack__(self, **options):
            return self.inner.__dlpack__(**options)

        def __dlpack_device__(self):
            return 2, 0

    library, x, w = SimpleNamespace(down=cupy.asnumpy), cupy.asarray(X), cupy.asarray(W)
    assert_right(library, kernel(x[::-1], w, 0.5), X[::-1])
    assert_right(library, kernel(Foreign(x), Foreign(w), 0.5))


def test_pytorch_captures_a_call_on_its_current_stream():
    torch = pytest.importorskip("torch")
    kernel, graph = fusec.compile(MODELS / "softmax.fir"), torch.cuda.CUDAGraph()
    x = torch.randn(8, 1000, dtype=torch.bfloat16, device="cuda")
    kernel(x)
    with torch.cuda.graph(graph):
        (y,) = kernel(x)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(y, x.float().softmax(1).bfloat16())
    row = x[:1].expand(8, 1000)
    torch.testing.assert_close(kernel(row)[0], row.float().softmax(1).bfloat16())
    with pytest.raises(fusec.Refusal, match="x is on the host"):
        kernel(x.cpu())


def test_a_second_compile_comes_from_the_disk(library, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path))
    x, w = library.up(X), library.up(W)
    fusec.compile(SCALED_NORM)(x, w, 0.5)
    monkeypatch.setattr(nvrtc, "build", None)
    assert_right(library, fusec.compile(SCALED_NORM)(x, w, 0.5))
