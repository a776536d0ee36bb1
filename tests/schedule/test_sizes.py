import pytest

from fusec.errors import Refusal
from fusec.ir.fusion import StepText
from fusec.ir.sizes import bind_sizes, check_requirements, size_requirements
from fusec.ir.verify import verify
from fusec.maps import exact_map
from fusec.read import read_source
from fusec.schedule import apply_steps
from tests.schedule.scheduling import loops, scheduled

INPUTS = "a: float[A, B, C]; b: float[D, E]; n: int64"
DYNAMIC = """
Inputs:
  T0_g_float[iS0{i0}, iS1{i1}]
  T1_g_float[iS2{i2}, iS3{i3}]
  i4
  i5
Outputs:
  T3_g_float[iS8{i2}, iS9{i3}]

%kernel_math {
T2_l_float[?S6{i4}rf, ?S7{i5}rf] = reshape( T0_g_float[iS0{i0}, iS1{i1}] )
T3_g_float[iS8{i2}, iS9{i3}]
   = T1_g_float[iS2{i2}, iS3{i3}]
   * T2_l_float[?S6{i4}rf, ?S7{i5}rf];
}
"""


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_mapped_axes_get_one_extent_in_input_sizes(order):
    math = "".join(f"f{name} = reshape({name}, [n]); " for name in order) + "y = fa + fb"
    fusion = scheduled(math, "split y,0,4; replace-sizes", inputs=INPUTS)
    assert {str(fusion[name].shape[0]) for name in ("fa", "fb", "y")} == {"A * B * C"}
    assert loops(fusion, "y") == "i:ceilDiv(A*B*C,4) i:4"
    assert all(len({axis.extent for axis in group}) == 1 for group in exact_map(fusion).groups())


@pytest.mark.parametrize(
    ("wrong", "words"),
    [({"n": 63}, "n = 63 differs from A . B . C = 64"), ({"E": 7}, "D . E = 56 differs from A")],
)
def test_the_equalities_relied_on_are_checked(wrong, words):
    fusion = scheduled("y = reshape(a, [n]) + reshape(b, [n])", "replace-sizes", inputs=INPUTS)
    sizes = {"A": 2, "B": 4, "C": 8, "D": 8, "E": 8, "n": 64}
    check_requirements(size_requirements(fusion), sizes)
    with pytest.raises(Refusal, match=words):
        check_requirements(size_requirements(fusion), sizes | wrong)


def test_inputs_that_must_agree_get_one_size():
    fusion = scheduled("y = a + b", "replace-sizes", inputs="a: float[A, 8]; b: float[B, C]")
    assert {loops(fusion, name) for name in "aby"} == {"i:A i:8"}


def concretized(**sizes):
    fusion = bind_sizes(read_source(DYNAMIC, "dynamic.fir").fusion, sizes)
    fusion = apply_steps(fusion, [StepText("concretize", ())])
    verify(fusion)
    return fusion


def test_concretize_decides_between_broadcast_and_iteration():
    assert loops(concretized(i4=1, i5=6), "T2") == "b:1 i:6"


def test_concretize_drops_the_transforms_of_axes_that_do_not_change():
    fusion = concretized(i0=2, i1=3, i4=2, i5=3)
    assert (loops(fusion, "T2"), fusion["T2"].transforms) == ("i:2 i:3", ())


def test_concretize_says_what_it_cannot_resolve():
    fusion = concretized(i5=6)
    assert loops(fusion, "T2") == "?:i4 i:6"
    assert "bind i4" in fusion.notices[-1].message
