"""Where PyTorch means something other than the short form does, the backend follows PyTorch."""

import pytest
import torch
from torch import bfloat16, float16, nn
from torch.nn import functional

from fusec.torch.backend import compile_graph
from tests.torch.compiling import assert_as_eager, compiled


def test_division_rounds_down_and_remainders_take_the_divisors_sign(device):
    def divide(a, b):
        cut = torch.div(a, b, rounding_mode="trunc")
        return a // b, a % b, cut, a.fmod(b), a // 4, a // -3, a % 4

    a, b = torch.arange(-7, 8), torch.tensor([[3], [-3]])
    assert_as_eager(divide, a, b, exact=True)
    assert_as_eager(lambda a, b: a // b, torch.tensor([1, -1, 5.5]), torch.tensor([0.1, 0.1, 0]))


def test_types_are_promoted_and_each_op_is_rounded_as_in_eager(device):
    def mix(half, brain, small, counts):
        wrapped = counts.to(torch.uint8) * 100
        same = (brain + 0.001) == brain
        return half * small, half + brain, counts / 2, wrapped, same, half == 0.1, (half > 0).sum()

    half = torch.tensor([0.1, -2, 300], dtype=float16)
    brain, counts = torch.tensor([1, 0.01, 7], dtype=bfloat16), torch.tensor([1, 3, -2])
    assert_as_eager(mix, half, brain, torch.tensor(0.5), counts.int(), exact=True)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_what_overflows_an_8_bit_float_becomes_what_it_does_in_eager(device, dtype):
    x = torch.tensor([0.3, 448, 464, 465, -1e4, 61439, 61440, -torch.inf, torch.nan])
    assert_as_eager(lambda x: x.to(dtype).float(), x, exact=True)


def test_negative_indices_count_from_the_end(device):
    def pick(x, rows, columns):
        return x[rows, columns], x[:, columns], x.index_put((rows,), x[0], accumulate=True)

    x = torch.randn(4, 5, requires_grad=True)
    assert_as_eager(pick, x, torch.tensor([-1, 0, -4]), torch.tensor([2, -5, -1]))


def test_an_index_out_of_range_touches_no_other_element(device):
    def move(x, rows, columns):
        taken = x[rows, columns]
        x[rows, columns] = -1.0
        return taken

    whole = torch.arange(1.0, 25).view(6, 4)
    before = whole.clone()
    rows, columns = torch.tensor([0, 1, 2, -3, 1 << 40, 1]), torch.tensor([4, -5, 0, 0, 0, 2])
    assert compiled(move)(whole[2:4], rows, columns).tolist() == [0, 0, 0, 0, 0, 15]
    before[3, 2] = -1
    assert torch.equal(whole, before)


def test_a_negative_index_is_out_of_range_where_pytorch_takes_none(device):
    def move(x, at):
        ones = torch.ones(3, 1)
        changed = x.index_copy(0, at, ones), x.index_add(0, at, ones), x.index_fill(0, at, 9)
        return torch.cat(changed, 1).T, functional.embedding(at, x) + x.index_select(0, at)

    x = torch.zeros(4, 1, requires_grad=True)
    changed, taken = compiled(move)(x, torch.tensor([-2, 7, 1]))
    assert changed.tolist() == [[0, 1, 0, 0], [0, 1, 0, 0], [0, 9, 9, 0]]
    assert torch.autograd.grad(taken.sum(), x)[0].T.tolist() == [[0, 2, 0, 0]]


def test_a_python_integer_wraps_to_the_tensors_type(device):
    def meet(x, k):
        return x == 300, x > -1, x // -3, x.fmod(200), x == k, x // k

    x = torch.tensor([0, 44, 200, 255], dtype=torch.uint8)
    assert_as_eager(meet, x, 300, exact=True, dynamic=True)


VIEWS = {
    "transposed": lambda x: x.T,
    "gaps": lambda x: x[1:, ::2],
    "misaligned": lambda x: x.view(-1)[1:33].view(4, 8),
    "expanded": lambda x: x[:1].expand(4, 8),
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_strides(device, view):
    assert_as_eager(lambda x: (x * 2, x.softmax(0)), VIEWS[view](torch.randn(6, 8)))


def test_a_result_with_gaps_keeps_them(device):
    spread = compiled(lambda x: x.new_empty_strided((3, 2), (8, 2)), strict=False)
    assert spread(torch.ones(1)).stride() == (8, 2)


def test_a_later_call_may_be_misaligned(device):
    def double(x):
        return x * 2

    fast, x = compiled(double), torch.randn(4100)
    for start in (0, 1, 4):
        assert_as_eager(double, x[start : start + 4096], fast=fast)


def test_results_alias_as_they_do_in_eager(device):
    def split(x):
        y = x + 1
        return y[0], y.T, x[1], x + 1

    x = torch.zeros(2, 3)
    row, turned, own, other = compiled(split)(x)
    row += 1
    own += 5
    assert turned[:, 0].tolist() == [2] * 3 and x[1].tolist() == [5] * 3 and (other == 1).all()


def test_norms_in_training_with_channels_last(device):
    def norm(x, w, mean, variance):
        y = functional.batch_norm(x, mean, variance, w, w, training=True)
        return functional.adaptive_avg_pool2d(y.relu(), 1), functional.group_norm(x, 2, w)

    x = torch.randn(2, 4, 3, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
    assert_as_eager(norm, x, torch.randn(4, requires_grad=True), torch.zeros(4), torch.ones(4))


def test_pooling_with_ties_padding_and_overlap(device):
    def pool(x):
        best = functional.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
        return best, functional.avg_pool2d(x, (3, 2), 2, 1, count_include_pad=False)

    x = torch.randint(3, (1, 2, 6, 7)).float()
    x[0, 0, :2, :2] = -torch.inf
    assert_as_eager(pool, x.requires_grad_())


def test_autocast(device):
    net = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Softmax(-1))

    def forward(x):
        with torch.autocast(device, bfloat16):
            return net(x)

    x = torch.randn(6, 8)
    torch.testing.assert_close(compiled(forward)(x), forward(x), rtol=0.02, atol=0.01)


def test_a_permutation_and_normals_around_a_tensor(device):
    def draw(x):
        return torch.randperm(500, device=x.device), torch.normal(x, 2.0) - x

    order, noise = compiled(draw)(torch.arange(4000.0))
    assert sorted(order.tolist()) == [*range(500)] and 150 < (order.diff() < 0).sum() < 350
    assert [noise.mean().item(), noise.std().item()] == pytest.approx([0, 2], abs=0.15)


def test_a_distribution_keeps_its_tail_in_any_type(device):
    fast = compiled(lambda x, n: (x.clone().exponential_(), n.clone().geometric_(0.25)))
    waits, trials = fast(torch.zeros(20000, dtype=bfloat16), torch.zeros(4000, dtype=torch.int64))
    assert waits.max() > 7 and trials.float().mean().item() == pytest.approx(4, abs=0.3)


def test_backward_drops_what_forward_dropped(device):
    fast = compiled(lambda x: (functional.dropout(x, 0.25), functional.dropout(x, 0.25)))
    x = torch.ones(4000, requires_grad=True)
    torch.manual_seed(1)
    first, second = fast(x)
    first.sum().backward()
    assert torch.equal(x.grad, first) and not torch.equal(first, second)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)
    assert not torch.equal(fast(x)[0], first)
    torch.manual_seed(1)
    assert torch.equal(fast(x)[0], first)


def test_stochastic_depth_keeps_rows_at_the_given_odds(device):
    kept = compiled(lambda x: x * x.new_empty(len(x), 1).bernoulli_(0.8))(torch.ones(4000, 2))
    assert (kept[:, 0] == kept[:, 1]).all() and kept.mean().item() == pytest.approx(0.8, abs=0.03)


def test_an_optimizers_step(device):
    weights = [[torch.ones(n, requires_grad=True) for n in (3, 5)] for _ in range(2)]
    ours, theirs = (torch.optim.SGD(each, lr=0.1, momentum=0.9, foreach=True) for each in weights)
    for a, b in zip(*weights, strict=True):
        a.grad = torch.randn_like(a)
        b.grad = a.grad.clone()
    ours.step(), theirs.step()
    options = {"device": "sim" if device == "cpu" else "cuda", "strict": True}
    torch.compile(ours.step, backend=compile_graph, options=options)(), theirs.step()
    torch.testing.assert_close(*weights)
