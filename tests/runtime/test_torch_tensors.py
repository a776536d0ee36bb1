"""What a call sees of PyTorch's tensors and streams. The same checks guard the GPU."""

import pytest

from fusec import Refusal
from fusec.runtime.libraries import Unusable, library_of, stream_handle
from tests.runtime.odd_tensors import KINDS, odd_tensor, torch


def look(x):
    return library_of(type(x)).look(x)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tensor_whose_memory_is_not_its_values_is_unusable(kind):
    x, message = odd_tensor(kind, torch.randn(4, 8))
    with pytest.raises(Unusable, match=message):
        look(x)


def test_a_tensor_under_vmap_is_unusable():
    with pytest.raises(Unusable, match=r"inside torch\.func"):
        torch.vmap(look)(torch.randn(4, 8))


def test_views_parameters_and_empty_tensors_are_plain():
    x = torch.randn(4, 8)
    for plain in (x[3:, 7:], x[3].expand(9, 8), torch.nn.Parameter(x), x[:0], torch.empty(0)):
        assert look(plain)[0] == plain.data_ptr()


def test_backward_notices_a_write():
    x, w = torch.randn(4), torch.randn(4, requires_grad=True)
    loss = (w * x).sum()
    library_of(type(x)).mark_written(x[1:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_stream_of_the_host_is_refused():
    with pytest.raises(Refusal, match="stream is for cpu"):
        stream_handle(torch.Stream("cpu"), 0)
