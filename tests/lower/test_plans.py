"""What lowering decides: storage, barriers, in-place stores, index types, limits, refusals."""

import pytest

from fusec.errors import Refusal
from fusec.lower.kernel_ir import Barrier, Declare
from tests.lower.lowered import X, checked, compiled, nodes, text_of

CHAIN = X, "y", "t = x + 1.0; y = t * 2.0"
TILE = "x: float[5, 8, 8]", *CHAIN[1:]
SUM = X, "y", "t = sum(x, axis=1); y = t + 1.0"


@pytest.mark.parametrize(("position", "elements"), [(0, 320), (1, 64), (2, 8)])
def test_a_buffer_spans_the_axes_that_are_not_inlined(position, elements):
    program = checked(text_of(*TILE, f"split y,2,8; merge y,2; computeAt t,y,{position}"))
    assert [each.buffer.size for each in nodes(program, Declare)] == [elements]


@pytest.mark.parametrize(
    ("steps", "barriers"),
    [
        ("par t 1:TIDy 2:TIDx", 0),
        ("par t 1:TIDx 2:TIDy", 1),
        ("par t 1:TIDx 2:TIDy; inline t,1", 2),  # the next iteration overwrites the tile
        ("par t 1:TIDx 2:TIDy; inline t,1; par y 0:BIDx", 1),
    ],
)
def test_barriers_stand_only_where_threads_exchange(steps, barriers):
    program = checked(text_of(*TILE, f"set-memory t,shared; par y 1:TIDy 2:TIDx; {steps}"))
    assert len(nodes(program, Barrier)) == barriers


def test_a_grid_reduction_leaves_its_partial_results_in_workspace():
    (variant,) = checked(text_of(X, "y", "y = sum(x, axis=0)", "par y 0:BIDx 1:TIDx")).variants
    assert [kernel.writes for kernel in variant.kernels] == [("y.partial",), ("y",)]
    assert [buffer.size.evaluate({"M": 5, "N": 14}) for buffer in variant.workspace] == [70]


def test_a_row_of_unknown_length_is_kept_in_workspace_with_a_warning():
    text = text_of(*CHAIN, "computeAt t,y,1; par y 0:BIDx")
    program, bound = checked(text), checked(text, bound=True)
    assert "t needs N elements for each thread" in program.notices[0].message
    assert program.variants[0].workspace
    assert not bound.notices
    assert not bound.variants[0].workspace


def test_threads_do_not_each_fill_a_tensor_that_they_divide():
    assert not checked(text_of(*CHAIN, "par y 0:BIDx 1:TIDx")).variants[0].workspace


@pytest.mark.parametrize(
    ("math", "kernels"), [("y = x + 1.0", 1), ("y = x[::-1]", 2), ("y = permute(x, [1, 0])", 2)]
)
def test_an_in_place_output_is_staged_only_if_it_overlaps_its_reads(math, kernels):
    parts = "x: float[N, N]", "y: float inplace(x)", math, "recompute; par y 0:BIDx 1:TIDx"
    (variant,) = checked(text_of(*parts)).variants
    assert (len(variant.kernels), len(variant.workspace)) == (kernels, kernels - 1)


@pytest.mark.parametrize(
    ("bind", "bits"), [({"M": 2**20, "N": 1024}, 32), ({"M": 2**22, "N": 1024}, 64), ({}, 64)]
)
def test_indices_are_narrow_only_where_they_are_known_to_fit(bind, bits):
    program = compiled(text_of(*CHAIN, "inline-most; par y 0:BIDx 1:TIDx"), **bind)
    assert program.variants[0].kernels[0].index_bits == bits


@pytest.mark.parametrize(
    ("steps", "size", "most", "message"),
    [
        ("inline-most; par y 1:TIDx", "N", 1024, "at most 1024"),
        ("inline-most; par y 1:TIDz", "N", 64, "TIDz can be at most 64"),
        ("inline-most; par y 0:BIDy", "M", 65535, "BIDy can be at most 65535"),
        ("computeAt t,y,1; set-memory t,shared; par y 0:BIDx", "N", 50_000, "shared memory"),
    ],
)
def test_launch_limits_are_checked_as_soon_as_sizes_are_known(steps, size, most, message):
    text = text_of(*CHAIN, steps)
    program = compiled(text)
    assert program.choose({"M": 1, "N": 1, size: most}, {})
    beyond = most * 2 if "shared" in steps else most + 1
    with pytest.raises(Refusal, match=message):
        program.choose({"M": 1, "N": 1, size: beyond}, {})
    with pytest.raises(Refusal, match=message):
        compiled(text, **{size: beyond})


@pytest.mark.parametrize(
    ("parts", "steps", "message"),
    [
        (TILE, "computeAt t,y,1; par t 1:TIDx 2:TIDy; par y 1:TIDy 2:TIDx", "set-memory t,shared"),
        (CHAIN, "par t 1:TIDx", "set-memory t,shared.*recompute t"),
        (CHAIN, "set-memory t,shared; par y 1:BIDx; par t 0:BIDx", "set-memory t,global"),
        (CHAIN, "split t,1,4; split y,1,3; par t 2:TIDx; par y 2:TIDx", "on the same loops"),
        (SUM, "par t 0:TIDx", "same loops as its reader$"),
        (CHAIN, "inline-most; par t 0:BIDx; par y 0:TIDx", "share a loop, but run it as"),
    ],
)
def test_an_illegal_schedule_is_refused_at_its_last_step(parts, steps, message):
    text = text_of(*parts, steps)
    with pytest.raises(Refusal, match=message) as refused:
        compiled(text)
    assert refused.value.location.line == text.count("\n") - 1
