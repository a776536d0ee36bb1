"""The ops that the backend spells in simpler ones, at the edges that PyTorch's samples miss."""

import pytest
import torch
from torch.nn import functional

from fusec.ir.ops import Scatter
from tests.torch.compiling import assert_as_eager, regions


def test_upsampling_by_whole_factors_has_a_gradient_without_atomics(device, tmp_path):
    def stretch(x):
        smooth = functional.interpolate(x, scale_factor=(2, 3), mode="bilinear")
        return smooth, functional.interpolate(x, size=(3, 8))

    x = torch.randn(1, 2, 3, 4, requires_grad=True)
    assert_as_eager(stretch, x, dump=tmp_path)
    assert not any(isinstance(op, Scatter) for op in regions(tmp_path, "backward")[0].fusion.ops())


@pytest.mark.parametrize(
    "how",
    [
        {"size": (11, 2), "mode": "bilinear", "align_corners": True},
        {"scale_factor": (2.3, 0.6), "mode": "bicubic"},
        {"size": (7, 3), "mode": "bicubic", "antialias": True},
    ],
)
def test_any_smooth_resizing_has_a_gradient_without_atomics(device, tmp_path, how):
    x = torch.randn(1, 2, 3, 7, requires_grad=True)
    assert_as_eager(lambda x: functional.interpolate(x, **how), x, dump=tmp_path)
    assert not any(isinstance(op, Scatter) for op in regions(tmp_path, "backward")[0].fusion.ops())


def test_folding_patches_that_overlap_and_leave_gaps(device, tmp_path):
    def refold(x):
        how = {"kernel_size": (3, 2), "dilation": (1, 2), "padding": (1, 0), "stride": (2, 4)}
        return functional.fold(functional.unfold(x, **how).square(), (5, 8), **how)

    assert_as_eager(refold, torch.randn(2, 2, 5, 8, requires_grad=True), dump=tmp_path)
    assert not any(isinstance(op, Scatter) for x in regions(tmp_path) for op in x.fusion.ops())


def test_large_and_uneven_windows_choose_the_first_of_equal_values(device):
    def pool(x):
        uneven = functional.adaptive_max_pool2d(x, (3, 4), return_indices=True)
        large = functional.max_pool2d(x, 9, 2, 4, return_indices=True)
        return uneven, large, functional.adaptive_avg_pool2d(x, (2, 13))

    assert_as_eager(pool, torch.randint(4, (1, 1, 7, 10)).float().requires_grad_())


def test_searches_and_medians_with_ties_and_nans(device):
    def find(ordered, x):
        left, right = (torch.searchsorted(ordered, x, right=each) for each in (False, True))
        return left, right, x.median(1).values, x.nanmedian(1).values, x.histc(4, 0, 3)

    x = torch.tensor([[-1, 1, 3, 9], [2, torch.nan, 0, 2.5]])
    assert_as_eager(find, torch.tensor([0, 1, 1, 2, 3.0]), x)


def test_an_embeddings_gradient_in_16_bits_sums_only_the_rows_that_were_read(device, tmp_path):
    def look_up(table, ids):
        return functional.embedding(ids, table, padding_idx=7)

    table = torch.randn(50, 8, dtype=torch.bfloat16, requires_grad=True)
    assert_as_eager(look_up, table, torch.tensor([[3, 7, 0], [49, 3, 7]]), dump=tmp_path)
    ((fusion, *_),) = regions(tmp_path, "backward")
    scattered = [fusion[op.results[0]].shape for op in fusion.ops() if isinstance(op, Scatter)]
    assert [list(each) for each in scattered] == [[51], [6, 8]]


def test_a_rotation_by_complex_numbers_is_one_region(device, tmp_path):
    def rotate(x, angles):
        pairs = torch.view_as_complex(x.float().view(3, 4, 2))
        return torch.view_as_real(pairs * angles).flatten(-2).type_as(x)

    x = torch.randn(3, 8, dtype=torch.float16, requires_grad=True)
    assert_as_eager(rotate, x, torch.randn(4, dtype=torch.complex64), dump=tmp_path)
    assert len(regions(tmp_path, "forward")) == len(regions(tmp_path, "backward")) == 1


def test_backward_makes_its_own_zeros_and_padding(device, tmp_path):
    def spread(x, rows):
        return x.new_zeros(9, 4).index_add(0, rows, x)[rows].sin(), functional.pad(x, (1, 1)).cos()

    x = torch.randn(3, 4, requires_grad=True)
    assert_as_eager(spread, x, torch.tensor([1, 8, 1]), dump=tmp_path)
    ((fusion, *_),) = regions(tmp_path, "forward")
    assert not [name for name in fusion.outputs if name.startswith(("full", "constant_pad"))]


def test_modes_fake_quantization_and_circular_padding(device):
    def spell(x, counts):
        rounded = torch.fake_quantize_per_tensor_affine(x, 0.1, 2, -8, 7)
        return rounded, functional.pad(x, (1, 2, 0, 3), "circular"), counts.mode(0).values

    counts = torch.tensor([[3, 1], [2, 1], [3, 0], [3, 5]])
    assert_as_eager(spell, torch.randn(2, 3, 4, requires_grad=True), counts)


def test_a_normalized_weight_and_a_fixed_count_of_nonzeros(device):
    def spell(v, g):
        found = [torch.nonzero_static(v > 0, size=n).contiguous() for n in (2, 30)]
        return torch._weight_norm(v, g, 0), found

    v, g = torch.randn(4, 3, 2, requires_grad=True), torch.randn(4, 1, 1, requires_grad=True)
    assert_as_eager(spell, v, g)
