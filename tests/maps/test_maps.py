import re

import pytest

from fusec.maps import MODES, build_maps, self_mappings, why
from tests.schedule.scheduling import scheduled

CHAIN = "t = x + 1; y = t * 2"
TABLE = "x: float[M, N]; k: int64[M, K]; v: float[M, K]"


def axis_at(fusion, text):
    name, domain, place = re.fullmatch(r"(\w+)\.(\w+)\[(\d)\]", text).groups()
    return getattr(fusion[name], domain)[int(place)]


def modes_that_map(fusion, first, second):
    axes = [axis_at(fusion, text) for text in (first, second)]
    is_loop = all(any(a in each.loop for each in fusion.tensors.values()) for a in axes)
    maps = build_maps(fusion, MODES if is_loop else MODES[:-1])
    return " ".join(mode for mode, each in maps.items() if each.are_mapped(*axes))


ALL_BUT_LOOP = "exact almost-exact broadcast permissive"


@pytest.mark.parametrize(
    ("math", "steps", "first", "second", "expected"),
    [
        (CHAIN, "", "x.loop[0]", "y.loop[0]", ALL_BUT_LOOP),
        (CHAIN, "", "x.loop[0]", "y.loop[1]", ""),
        (CHAIN, "computeAt t,y,1", "t.loop[0]", "y.loop[0]", ALL_BUT_LOOP + " loop"),
        (CHAIN, "computeAt t,y,1", "t.loop[1]", "y.loop[1]", ALL_BUT_LOOP),
        (CHAIN, "split x,0,4; split y,0,4", "x.loop[1]", "y.loop[1]", ALL_BUT_LOOP),
        (CHAIN, "split x,0,4; split y,0,4,outer", "x.loop[1]", "y.loop[1]", ""),
        (CHAIN, "split y,0,1", "x.loop[0]", "y.loop[0]", "almost-exact permissive"),
        ("y = sum(x, axis=1)", "", "x.loop[1]", "y.loop[1]", ALL_BUT_LOOP),
        ("b = x[None]; y = b + x[:, None]", "", "b.loop[0]", "y.loop[0]", "broadcast permissive"),
        ("y = x[None]", "split y,0,2; merge y,1", "x.loop[0]", "y.loop[1]", "permissive"),
        ("y = x[1:]", "", "x.loop[0]", "y.loop[0]", ""),
        ("y = x[1:] + (-x)[1:]", "", "x.loop[1]", "y.loop[1]", ALL_BUT_LOOP),
        ("y = gather(x, k, axis=1)", "", "x.loop[1]", "y.loop[1]", ""),
        ("y = gather(x, k, axis=1)", "", "k.loop[1]", "y.loop[1]", ALL_BUT_LOOP),
        ("y = scatter(x, k, v, axis=1)", "", "v.loop[1]", "y.loop[1]", ALL_BUT_LOOP),
        ("y = scatter(x, k, v, axis=1)", "", "x.loop[1]", "y.loop[1]", ""),
        ("y = scatter(x, k, v, axis=1)", "", "x.loop[1]", "y.logical[1]", ALL_BUT_LOOP),
    ],
)
def test_which_modes_map(math, steps, first, second, expected):
    assert modes_that_map(scheduled(math, steps, inputs=TABLE), first, second) == expected


@pytest.mark.parametrize(("shape", "expected"), [("[4, 6]", ALL_BUT_LOOP), ("[6, 4]", "")])
def test_merges_map_backward_only_if_they_cut_alike(shape, expected):
    math, inputs = "y = reshape(a, [24]) + reshape(b, [24])", f"a: float[4, 6]; b: float{shape}"
    assert modes_that_map(scheduled(math, inputs=inputs), "a.loop[0]", "b.loop[0]") == expected


def test_merged_broadcasts_are_mapped_permissively_where_they_are_exactly():
    steps = "merge t,0; merge b,1; merge b,0; merge y,1; merge y,0"
    inputs = "g: float[1, 1]; x: float[N, 1, 1]"
    fusion = scheduled("t = -g; b = t[None]; y = b + x", steps, inputs=inputs)
    assert modes_that_map(fusion, "t.loop[0]", "y.all_axes[3]") == ALL_BUT_LOOP
    assert modes_that_map(fusion, "t.loop[0]", "y.loop[0]") == "permissive"
    assert modes_that_map(fusion, "g.loop[0]", "g.loop[1]") == ""


def test_why_goes_through_transforms_and_ops():
    fusion = scheduled(CHAIN, "split x,0,4; split y,0,4")
    exact, x, y = build_maps(fusion)["exact"], fusion["x"], fusion["y"]
    assert [edge.reason for edge in why(exact, x.loop[1], y.loop[1])] == [
        "Split by 4, backward",
        "t = add of x",
        "y = mul of t",
        "Split by 4",
    ]
    assert why(exact, x.loop[0], y.loop[1]) is None


def test_self_mapping_is_reported():
    found = self_mappings(scheduled("y = x + permute(x, [1, 0])", inputs="x: float[N, N]"))
    assert {"x", "y"} <= {each.tensor for each in found}
    assert self_mappings(scheduled("y = x + x", inputs="x: float[N, N]")) == []
