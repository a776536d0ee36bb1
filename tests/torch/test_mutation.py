"""A function that changes its arguments changes them in place, and moves only what changes."""

import pytest
import torch
from torch.nn import functional

from fusec.ir.ops import Cat, Scatter
from tests.torch.compiling import assert_as_eager, compiled, regions


def rows_of_a_half(cache, at, new):
    cache[1, at] = new[:, None, :]


def columns_of_a_half(cache, at, new):
    cache[0][:, at] = new


def rows_of_a_slice(cache, at, new):
    cache[:1, :, at] += new


def both_halves(cache, at, new):
    cache[0, at, at] = new
    cache[1, at, at] = -new


def through_a_reshape(cache, at, new):
    cache.view(-1, 4).index_copy_(0, at, new)


@pytest.mark.parametrize(
    "write", [rows_of_a_half, columns_of_a_half, rows_of_a_slice, both_halves, through_a_reshape]
)
def test_a_write_through_views_is_one_scatter_in_place(device, write, tmp_path):
    cache, at = torch.randn(2, 5, 6, 4), torch.tensor([3, 0])
    assert_as_eager(write, cache, at, torch.randn(2, 4), dump=tmp_path)
    ((fusion, *_),) = regions(tmp_path)
    (scatter,) = (op for op in fusion.ops() if isinstance(op, Scatter))
    assert len(fusion.inplace) == 1
    assert all(size.constant < cache.numel() for size in fusion[scatter.operands[1]].shape)
    assert torch.Size(n.constant for n in fusion[scatter.results[0]].shape).numel() == cache.numel()


def test_attention_reads_the_cache_itself(device, tmp_path):
    def decode(cache, at, q):
        cache[:, :, at] = q * 2
        return functional.scaled_dot_product_attention(q, cache, cache)

    cache, q = torch.randn(1, 2, 9, 8), torch.randn(1, 2, 1, 8)
    assert_as_eager(decode, cache, torch.tensor([4]), q, dump=tmp_path)
    writer = regions(tmp_path)[0].fusion
    assert list(writer.inplace) == writer.outputs


def test_old_values_are_read_before_they_are_overwritten(device):
    def shuffle(a, b, w):
        old = a.clone()
        a.copy_(b.flip(0))
        b[1:] = b[:-1] + old[1:]
        b[:2, 1:3] *= 2
        return old @ w, (a @ w) + old.float(), b[0]

    assert_as_eager(shuffle, torch.randn(6, 6), torch.randn(6, 6), torch.randn(6, 6))


def test_a_strided_argument_changes_only_its_own_elements(device):
    whole = torch.zeros(4, 6)
    compiled(lambda x: x.add_(1))(whole[1:, ::2])
    assert whole.sum() == 9 and (whole[1:, ::2] == 1).all()


def test_a_copy_of_a_changed_argument_has_its_own_memory(device):
    x = torch.zeros(4)
    copy = compiled(lambda x: x.add_(1).clone())(x)
    x += 1
    assert (copy == 1).all()


def test_arguments_that_alias_each_other(device):
    def both(a, b):
        a.mul_(2)
        return a + b

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    got = compiled(both, strict=False)(ours[1:], ours[:-1])
    torch.testing.assert_close((got, ours), (both(theirs[1:], theirs[:-1]), theirs))


def test_backward_notices_that_a_compiled_function_wrote(device):
    x = torch.randn(4)
    loss = (torch.ones(4, requires_grad=True) * x).sum()
    compiled(lambda x: x.add_(1))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_loop_that_fills_a_tensor_is_one_cat_at_which_its_region_ends(device, tmp_path):
    def fill(x):
        h = torch.zeros_like(x)
        for t in (*range(1, 10), 4, -1):
            h[:, t] = h[:, t - 1] * 0.5 + x[:, t]
        return h + x

    assert_as_eager(fill, torch.randn(2, 12, 768), dump=tmp_path)
    (filling, *_), _ = regions(tmp_path)
    assert [len(op.operands) for op in filling.ops() if isinstance(op, Cat)] == [12]
