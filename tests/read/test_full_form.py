import re
from pathlib import Path

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.axes import ParallelType, TransformKind
from fusec.ir.dtypes import DType
from fusec.pipeline import Options, apply_schedule
from fusec.read import read_source
from fusec.schedule import apply_steps
from fusec.write import print_fusion
from tests.read.facts import facts
from tests.read.sources import OLD, dump, read, run, shape, short, warnings, without_transforms

SAMPLES = sorted((Path(__file__).parents[2] / "samples").rglob("*.fir"))[::3]
A = "T0_g_float[iS0{2}, iS1{3}]"
X = np.array([[1, -2, 3], [4, 5, -6]], np.float32)


def test_an_old_dump():
    fusion = read(OLD)
    assert fusion.inputs == ["T0", "d5"]
    assert [str(fusion[name].dtype) for name in ("T0", "T1", "T2")] == ["half", "float", "float"]
    assert fusion["T0"].strided == fusion["T0"].axes[:1]
    assert fusion.definitions["T2"].reducer == "max"
    assert ["before September 2025" in notice.message for notice in fusion.notices] == [True]
    np.testing.assert_allclose(run(OLD, T0=X, d5=6.0)["T5"], X - X.max(1, keepdims=True) * 2)


def test_fmax_ignores_nan_in_a_dump_of_today():
    text = dump(f"T1_g_float[iS2{{2}}, iS3{{3}}] = fmax({A}, float(0));")
    assert run(text, T0=X * np.nan)["T1"].tolist() == [[0] * 3] * 2
    assert np.isnan(run(text.replace("_float[", "["), T0=X * np.nan)["T1"]).all()


def test_fmax_in_an_extent_is_an_old_spelling():
    x = "T0_g_float[iS0{( fmax(0, i0) )}]"
    text = dump(f"T1_g_float[iS1{{( fmax(0, i0) )}}] = fmax({x}, float(0));")
    assert read(text).definitions["T1"].function == "max"


def test_rounding_keeps_every_bit_of_an_integer():
    text = dump("T1_g_int64_t[iS1{1}] = floor(T0_g_int64_t[iS0{1}]);")
    assert run(text, T0=[2**60 + 1])["T1"].tolist() == [2**60 + 1]


def test_an_old_or_of_integers_is_bitwise():
    text = dump("T1_g_int[rS1{2}] = reduction( T0_g_int[iS0{2}], op = or, initial value = 0 )")
    assert run(text, T0=[1, 4])["T1"] == 5
    with pytest.raises(Refusal, match="logical_or gives a bool, and T1 is none"):
        read(text.replace("= or", "= logical_or"))


def test_the_results_of_a_welford_are_known_by_their_roles():
    results = "T1_g[ rS1{2} ](Var), T2_g[ rS2{2} ](Avg), T3_l[ rS3{2} ](Count)"
    got = run(dump(f"{results} = Welford ( T0_g[ iS0{{2}} ](Avg), allreduce = 0 )"), T0=[2, 8])
    assert (got["T1"], got["T2"]) == (18, 5)


def test_a_reshape_may_give_or_take_no_axes():
    text = dump(
        "T1_g_float[] = reshape( T0_g_float[iS0{i0}] )\n"
        "T2_g_float[?S1{i0}rf, ?S2{i0}rf] = reshape( T1_g_float[] )"
    )
    assert [each.tolist() for each in run(text, T0=[7]).values()] == [7, [[7]]]


def test_inputs_outputs_and_types_without_a_header():
    fusion = read(
        dump(
            "T2_l[ iS2{i0} ] = T1_g[ iS1{i0} ] < i7;\n"
            "T3_l[ iS3{i0} ] = __bfloat2float(T0_g[ iS0{i0} ]);\n"
            "T4_g[ iS4{i0} ] = where(T2_l[ iS2{i0} ], T3_l[ iS3{i0} ], f9);\n"
            "T6_g[ iS6{i0} ] = torch_gather( T4_g[ iS4{i0} ], dim = 0, T5_g[ iS5{i0} ] )\n"
            "T8_g[ 0 ] = erf(T7_g[ 0 ]);"
        )
    )
    assert fusion.inputs == ["T1", "i7", "T0", "f9", "T5", "T7"]
    assert fusion.outputs == ["T4", "T6", "T8"]
    types = [str(fusion[name].dtype) for name in (*fusion.inputs, "T2")]
    assert types == ["float", "int64", "bfloat16", "float", "int64", "double", "bool"]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("[iS3{3}, iS2{2}] = Set.Permute( A, cache_op=Streaming )", X.T),
        ("[iS2{3}, iS3{2}] = transpose( A )", X.T),
        ("[iS3{3}, iS2{2}] = SegmenterSet.Permute( A )", X.T),
        ("[iS2{2}, iS3{3}] = Set.Permute( A )", X),
        ("[iS5{3}rf, iS6{2}rf] = view( A )", X.reshape(3, 2)),
        ("[iS2{2}, bS3{1}, iS4{3}] = broadcast( A )", X[:, None]),
        ("[iS2{2}, iS4{2}rf] = slice( A, { {0, 2, 1} {1, 3, 1} } )", X[:, 1:]),
        ("[iS2{2}, iS4{3}rf] = pad( A, {0, 0, 1, -1} )", [[0, 1, -2], [0, 4, 5]]),
        ("[iS2{3}] = select( A, axis = iS0{2}, index = 1 )", X[1]),
        ("[iS2{2}, rS3{3}] = reduction( A, op = add, initial value = float(5) )", X.sum(1) + 5),
        ("[iS2{2}, iS3{3}] = scan(A, dim=1, op_type=max, init=float(2))", [[2, 2, 3], [4, 5, 5]]),
        ("[iS2{2}, iS3{3}] = A - -3;", X + 3),
        ("[iS2{2}, iS3{3}] = A;", X),
        ("[iS2{2}] = iota(2, 5, -3, float);", [5, 2]),
        ("[iS2{2}, iS3{3}] = eye(2, float);", np.eye(2, 3)),
        ("[] = full({}float(2.5));", 2.5),
        ("[iS2{( (int64_t)(( float(0.75) * ( (float)(3) ) )) )}] = full({2}, 1);", [1, 1]),
    ],
)
def test_each_spelling_has_its_meaning(statement, expected):
    text = f"Inputs:\n {A}\n" + dump("T1_g_float" + statement.replace("A", A))
    assert run(text, T0=X)["T1"].tolist() == np.asarray(expected).tolist()


def test_scalar_statements_that_bound_a_slice_become_sizes():
    text = dump(
        "b3 = i2 < 0;\ni4 = i2 + i0;\ni5 = where(b3, i4, i2);\n"
        "T1_g_float[?S2{( i0 - ( where(( i2 < 0 ), ( i2 + i0 ), i2) ) )}rf]\n"
        " = slice( T0_g_float[iS0{i0}], { {i5, i0, 1} } )"
    )
    assert list(read(text).tensors) == ["i2", "T0", "T1"]
    assert run(text, T0=np.arange(5), i2=-2)["T1"].tolist() == [3, 4]


def test_scalars_may_be_copied_fetched_from_an_input_and_stored():
    body = f"s1 = getMetaData({A})\na2 = s1.logical_size\ni3 = a2[1]\nd4 = Set( d0 )\nd5 = d4 * i3;"
    got = run(f"Inputs:\n {A}\n d0\nOutputs:\n i3\n d5\n" + dump(body), T0=X, d0=0.5)
    assert (got["i3"].tolist(), got["d5"].tolist()) == (3, 1.5)


def test_without_a_header_the_sizes_of_a_dynamic_reshape_are_inputs_and_may_expand():
    view = "T1_l_float[?S2{i4}rf, ?S3{( 6 / i4 )}rf]"
    text = dump(
        f"{view} = reshape( {A} )\nT2_g_float[?S4{{i4 ex 2}}, ?S5{{( 6 / i4 )}}] = expand( {view} )"
    )
    assert read(text).inputs == ["T0", "i4"]
    assert run(text, T0=X, i4=1)["T2"].tolist() == [X.ravel().tolist()] * 2


def test_a_narrow_integer_meets_constants_of_64_bits():
    x, start = "T0_g_int[iS0{2}]", "initial value = 9223372036854775807"
    text = dump(
        f"T1_g_bool[iS1{{2}}] = {x} < 4294967296;\n"
        f"T2_g_int[rS2{{2}}] = reduction( {x}, op = min, {start} )"
    )
    assert [each.tolist() for each in run(text, T0=[3, 4]).values()] == [[True, True], 3]


def test_random_ops_share_a_seed_and_differ():
    text = dump(
        "T0_g_float[iS0{99}] = rng_uniform({99}, float);\n"
        "T1_g_float[iS1{99}] = rng_uniform_range({99}, double(5), double(7), float);"
    )
    got = run(text, seed=1)
    assert 5 <= got["T1"].min() < 5.5 and 6.5 < got["T1"].max() < 7
    assert not np.allclose(got["T0"] * 2 + 5, got["T1"])


def test_a_scatter_shows_its_index_and_keeps_its_shape():
    text = dump(
        "T2_g_int64_t[iS3{3}] = scatter(in = T0_g_int64_t[iS0{4}], dim = 0, src = 1, "
        "idx = T1_g_int64_t[iS1{3}], accumulate = add )"
    )
    assert run(text, T0=[0] * 4, T1=[2, 0, 2])["T2"].tolist() == [1, 0, 2, 0]


def test_an_old_expand_prints_its_size_as_the_extent():
    text = dump("T1_g[ bS1{3} ] = expand( T0_g[ bS0{1} ], {3} )")
    assert run(text, T0=[2.0])["T1"].tolist() == [2, 2, 2]


def test_a_pad_warns_of_its_value_unless_it_feeds_a_cat():
    pad = "T1_l_float[iS2{3}rf] = pad( T0_g_float[iS0{2}], {0, 1} )\n"
    other = "T3_l_float[iS5{3}rf] = pad( T2_g_float[bS3{1}], {2, 0} )\n"
    cat = dump(
        pad + other + "T4_g_float[iS6{3}] = cat( T1_l_float[iS2{3}rf], T3_l_float[iS5{3}rf], 0 )"
    )
    assert not read(cat).notices
    assert run(cat, T0=[1, 2], T2=[3])["T4"].tolist() == [1, 2, 3]
    assert "takes 0" in read(dump(pad.replace("_l_", "_g_"))).notices[0].message


def test_a_schedule_is_recovered_from_extents_and_numbers():
    outer = "( ceilDiv(( ceilDiv(( i0 * i2 ), 128) ), 2) )"
    t0 = f"T0_g_float[iS16{{{outer}}}, iS17{{1}}, iS15{{2}}, iS13{{128}}]"
    t1 = f"T1_g_float[iblockIdx.x9{{{outer}}}, iUS10{{1}}, iS8{{2}}, ithreadIdx.x6{{128}}]"
    fusion = read(dump(f"{t1} = -{t0};"))
    assert shape(fusion, "T0") == shape(fusion, "T1") == ["i0", "i2"]
    result = fusion["T1"]
    assert [axis.number for axis in result.loop] == [9, 10, 8, 6]
    assert min(axis.number for axis in result.logical) > 17
    assert [each.kind for each in result.transforms] == [TransformKind.MERGE] + [
        TransformKind.SPLIT
    ] * 3
    assert result.parallel_type(result.loop[-1]) is ParallelType.TIDx


@pytest.mark.parametrize(
    "steps",
    [
        "split y,1,4\n split y,0,3,outer\n reorder y,2,0,4,1,3\n parallelize y,1,BIDx",
        "split y,1,32\n rfactor y,1,as=part\n reorder part,3,0,1,2\n parallelize y,0,BIDx",
        "merge t,0\n merge t,0\n split t,0,8\n parallelize t,1,TIDx",
    ],
)
@pytest.mark.parametrize("sizes", ["A, B, C", "6, 70, 5"])
def test_recovery_finds_the_shapes_that_the_steps_started_from(sizes, steps):
    text = short("t = exp(x); y = sum(t, axis=1);", f"x: float[{sizes}]")
    source = read_source(text + f"%schedule {{\n{steps}\n}}", "f.fir")
    scheduled = apply_steps(source.fusion, source.steps)
    recovered = read(without_transforms(scheduled))
    assert not recovered.notices
    for name, tensor in scheduled.tensors.items():
        assert recovered[name].shape == tensor.shape
        assert [a.number for a in recovered[name].loop] == [a.number for a in tensor.loop]


def test_a_recovered_partial_reduction_may_merge_parts_that_do_not_divide():
    outer, mixed = "( ceilDiv(i0, 3) )", "( 3 * ( ceilDiv(i1, 4) ) )"
    part = f"T2_l[ iS14{{{outer}}}, iS18{{{mixed}}}rf, rS17{{4}}rf ]"
    text = dump(
        f"{part} = reduction( T0_g[ iS0{{i0}}, iS1{{i1}} ], op = add )\n"
        f"T1_g[ rS22{{{outer}}}, rS24{{{mixed}}} ] = reduction( {part}, op = add )"
    )
    assert [axis.is_reduction for axis in read(text)["T2"].root] == [True, True]
    assert run(text, T0=X)["T1"] == X.sum()


def test_scheduled_inputs_that_share_sizes_share_their_order_and_rank():
    loops = "iS{}{{( i2 * i0 )}}, iS{}{{i1}}".format
    t3 = f"T3_l_float[{loops(20, 11)}] ca_pos( 1 )"
    text = dump(
        f"{t3} = T0_g_float[{loops(30, 1)}] + T1_g_float[{loops(31, 4)}];\n"
        f"T4_g_float[{loops(21, 14)}] = {t3} * T2_g_float[iS32{{i2}}, iS7{{i1}}];"
    )
    fusion = read(text)
    assert shape(fusion, "T0") == shape(fusion, "T1") == ["i0", "i1", "i2"]
    assert shape(fusion, "T2") == ["1", "i1", "i2"]


@pytest.mark.parametrize(
    ("loops", "reduced", "warns"),
    [
        ("iblockIdx.x3{8}, rS4{2}, rS5{4}", 0, False),
        ("rS4{2}, rS5{4}, iblockIdx.x2{8}", 1, False),
        ("iS4{4}, iS5{2}, rS6{2}, rS7{4}", 1, True),
    ],
)
def test_axis_numbers_say_which_side_of_a_square_is_reduced(loops, reduced, warns):
    fusion = read(dump(f"T1_g[{loops}] = reduction( T0_g[iS0{{8}}, iS1{{8}}], op = add )"))
    assert fusion["T1"].root[reduced].is_reduction
    assert ["equal axes T1" in each for each in warnings(fusion)] == [True] * warns


@pytest.mark.parametrize("loops", ["bS2{1}, iS1{3}", "bS3{( ceilDiv(1, 4) )}, bS4{4}, iS1{3}"])
def test_axis_numbers_say_where_a_broadcast_without_flags_adds_its_axis(loops):
    assert shape(read(dump(f"T1_g[{loops}] = broadcast( T0_g[iS0{{3}}] )")), "T1") == ["3", "1"]


def test_an_input_may_be_reordered_or_have_one_of_its_constant_extents_split():
    assert shape(read(dump("T1_g[iS3{3}, iS2{2}] = -T0_g[iS1{3}, iS0{2}];")), "T0") == ["2", "3"]
    loops = "iS{}{{2}}, iS{}{{3}}, iS{}{{( ceilDiv(7, 4) )}}, iS{}{{4}}".format
    text = dump(f"T1_g[{loops(3, 4, 6, 7)}] ca_pos( 1 ) = -T0_g[{loops(0, 1, 8, 9)}];")
    assert shape(read(text), "T0") == ["2", "3", "7"]


def tiled(number, inner, outer, kind="i"):
    """The loops of a 2-D schedule that splits the inner axis and moves it to the front."""
    rest, factor = f"{kind}S{number}{{( ceilDiv({inner}, 8) )}}", f"{kind}S{number + 1}{{8}}"
    return f"{rest}, {outer}, {factor}"


@pytest.mark.parametrize(
    ("full", "narrow", "expected"),
    [
        ("iS{}{{( i0 * i1 )}}".format, "iS30{( i2 * 1 )}", ["i2", "1"]),
        ("iS{}{{( i0 * i1 )}}".format, "iS30{( 1 * i2 )}", ["1", "i2"]),
        (
            lambda n: tiled(n, "i1", f"iS{n + 2}{{( ceilDiv(i0, 1) )}}") + f", iS{n + 3}{{1}}",
            tiled(30, "i2", "bS32{( ceilDiv(1, 1) )}") + ", bS33{1}",
            ["1", "i2"],
        ),
        (
            lambda n: f"iS{n}{{2}}, iS{n + 1}{{( ceilDiv(( i0 * i1 ), 2) )}}",
            "iS30{2}, iS31{( ceilDiv(( 1 * i2 ), 2) )}",
            ["1", "i2"],
        ),
    ],
)
def test_a_partner_s_loops_show_where_a_broadcast_without_flags_adds_axes(full, narrow, expected):
    t2 = f"T2_l[{narrow}] ca_pos( 1 )"
    text = dump(f"{t2} = broadcast( T1_g[iS2{{i2}}] )\nT3_g[{full(20)}] = T0_g[{full(40)}] + {t2};")
    fusion = read(text)
    assert (shape(fusion, "T2"), warnings(fusion)) == (expected, [])


def test_the_halves_of_a_split_broadcast_are_not_taken_for_logical_axes():
    loops = "iS{}{{( ceilDiv(( i0 * i1 ), 2) )}}, iS{}{{2}}, iS{}{{i2}}".format
    narrow = "T1_g[bS20{1}, bS21{2}, iS5{i3}]"
    fusion = read(dump(f"T2_g[{loops(10, 11, 8)}] = T0_g[{loops(30, 31, 2)}] + {narrow};"))
    assert shape(fusion, "T1") == ["1", "1", "i3"]


@pytest.mark.parametrize(
    ("own", "other", "message"),
    [
        ("iS13{i2}", "( i0 * i1 )", "where T1 has its b axes; fusec takes its shape to be [i2, 1]"),
        ("iS13{12}", "12", "whether the constant axes of T1 were merged or reordered"),
    ],
)
def test_an_input_that_a_merge_may_hide_axes_of_is_not_taken_silently(own, other, message):
    body = f"T2_g[iblockIdx.x10{{{other}}}] = T0_g[iS14{{{other}}}] + T1_g[{own}];"
    assert message in warnings(read(dump(body)))[-1]


def test_a_split_broadcast_may_be_merged_into_tiles():
    loops = "iS{}{{( ( ceilDiv(i0, 4) ) * ( ceilDiv(1, 4) ) )}}, iS{}{{( 4 * 4 )}}".format
    fusion = read(dump(f"T1_g[{loops(8, 9)}] ca_pos( 1 ) = -T0_g[{loops(14, 15)}];"))
    assert [axis.is_broadcast for axis in fusion["T1"].logical] == [False, True]
    assert {str(size) for each in fusion["T1"].transforms for size in each.parameters} == {"4"}


def test_a_broadcast_axis_is_merged_into_the_loop_where_its_partner_has_that_axis():
    loops = "iS{}{{( i0 * i2 )}}, iS{}{{( i1 * i3 )}}".format
    flags = "flags = {false, true, true, true}"
    t2 = "T2_l[iS30{i0}, bS31{1}] ca_pos( 2 )"
    text = dump(
        f"{t2} = broadcast( T1_g[iS4{{i0}}], {flags} )\n"
        f"T3_g[{loops(20, 21)}] = T0_g[{loops(40, 41)}] + {t2};"
    )
    tensor = read(text)["T2"]
    merged = [[tensor.logical.index(axis) for axis in each.inputs] for each in tensor.transforms]
    assert sorted(merged) == [[0, 2], [1, 3]]


def test_a_split_factor_may_be_split_again_by_what_does_not_divide_it():
    loops = "iS{}{{( ceilDiv(i0, 6) )}}, iS{}{{2}}, iS{}{{4}}".format
    fusion = read(dump(f"T1_g[{loops(2, 4, 5)}] ca_pos( 1 ) = -T0_g[{loops(6, 8, 9)}];"))
    assert (shape(fusion, "T0"), warnings(fusion)) == (["i0"], [])
    assert [str(each.parameters[0]) for each in fusion["T1"].transforms] == ["6", "4"]


def test_without_a_header_inputs_are_still_ordered_as_they_were_made():
    loops = "iS{}{{( i2 * ( i0 * i1 ) )}}".format
    t2 = "T2_l[iS30{( 1 * ( i0 * i1 ) )}] ca_pos( 1 )"
    text = dump(
        f"{t2} = broadcast( T1_g[iS31{{( i0 * i1 )}}] )\n"
        f"T3_g[{loops(20)}] = T0_g[{loops(32)}] + {t2};"
    )
    fusion = read(text)
    assert fusion.inputs == ["T1", "T0"]
    assert (shape(fusion, "T0"), shape(fusion, "T2")) == (["i0", "i1", "i2"], ["i0", "i1", "1"])


def test_an_input_that_may_have_been_split_is_not_taken_silently():
    text = dump("T1_g_float[iS2{9}, iS4{2}, iS5{4}] = -T0_g_float[iS0{9}, iS6{2}, iS7{4}];")
    assert "takes its shape to be [9, 2, 4]" in read(text).notices[0].message


def test_a_merge_that_may_be_a_reshape_or_a_step_is_not_guessed_silently():
    loops = "iblockIdx.x8{( ceilDiv(( i0 * i1 ), 4) )}, iS9{4}"
    fusion = read(dump(f"T1_g_float[{loops}] = reshape( T0_g_float[iS0{{i0}}, iS1{{i1}}] )"))
    assert "which merges of T1 are the reshape's own" in fusion.notices[0].message


def test_the_search_ends_where_a_merge_and_a_split_undo_each_other():
    loops = "iblockIdx.x90{( ceilDiv(i0, 2) )}, iS80{( ceilDiv(i1, 2) )}, iS70{4}"
    fusion = read(dump(f"T1_g_float[{loops}] = -T0_g_float[iS0{{i2}}];"))
    assert "schedule is dropped" in fusion.notices[0].message


def test_loops_that_nothing_explains_are_dropped_with_a_warning():
    fusion = read(dump(f"T1_g_float[ithreadIdx.x9{{7}}] = -{A};"))
    assert shape(fusion, "T1") == ["2", "3"]
    assert not fusion["T1"].parallel
    assert "schedule is dropped" in fusion.notices[0].message


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "T1_g_float[iblockIdx.x5{3}, ithreadIdx.x6{32}] = -T0_g_float[iS8{3}, iS9{32}];",
            "T0 is scheduled, and its logical shape is not in the text",
        ),
        (
            "T1_g_float[iS7{1}, ithreadIdx.x8{128}, iS6{1}, iS4{4}]"
            " = -T0_g_float[iS13{1}, iS14{128}, iS12{1}, iS10{4}];",
            "T0 is scheduled, and its logical shape is not in the text",
        ),
        (f"T1_g_bool[iS2{{2}}, iS3{{3}}] = {A} == std::complex<float>((1,2));", "complex arith"),
        (
            "T1_g[ iS3{2}, iS4{2}, iS5{2} ] = transpose( T0_g[ iS0{2}, iS1{2}, iS2{2} ] )",
            "in which order T1 takes the axes",
        ),
        (f"T1_g_float[iS2{{2}}, iS3{{4}}] = -{A};", "3 differs from 4"),
        (f"T1_g_float[iS2{{2}}] = -{A};", "T1 has 1 axes where its operands give it 2"),
        (f"T1_g_float[iS2{{5}}rf] = reshape( {A} )", "6 differs from 5"),
        (f"T1_g_float[iS2{{2}}, iS3{{3}}] = {A} + T0_g_float[iS0{{2}}];", "T0 has other axes here"),
        (f"T1_g_float[iS2{{2}}, iS3{{3}}] = expff({A});", "unknown op expff; did you mean exp"),
        (f"T1_g_int[iS2{{2}}, iS3{{3}}] = expand( {A} )", "with no cast"),
        (f"T1_g_float[iS2{{2}}, iS3{{3}}] = scaled_mm( {A} )", "scaled matrix product is outside"),
        (f"T1_g_float[iS2{{2}}, iB3{{3}}] = Set( {A} )", "TMA (bulk copy) is outside"),
        (f"T1_g_std::complex<float>[iS2{{2}}, iS3{{3}}] = -{A};", "complex arithmetic is outside"),
        (f"T1_g_float[iS2{{2}}, iS3{{3}}] (DeviceMesh{{0 1}}) = -{A};", "multi-device"),
        (f"T1_l_float[iS2{{2}}, iS3{{3}}] = -{A};", "no outputs"),
        (f"T1_g[iS2{{2}}, iS3{{3}}] = shift( {A}, {{0, 1}} )", "shift: a halo"),
        (f"T1_g[iS2{{2}}, iS3{{3}}, gS4{{2}}] = gather( {A}, {{1, 2}} )", "gS4: a halo"),
        (f"GroupedReductionOp( T1_g[rS2{{2}}, rS3{{3}}] = reduction( {A} ) )", "group of reduc"),
        ("ZShape(2D): iS0{2} , iS1{2} -> iS2{2} , iS3{2}", "a swizzle other than Xor"),
        ("T1[ iS1{2} ] = -T0[ iS0{2} ];", "T1: a dump whose tensors have no _g"),
        (
            "i1 = __to_index(d0);\nT0_g_int[iS0{i1}] = iota(i1, 0, 1, int);",
            "i1 is computed from floating values",
        ),
    ],
)
def test_refusals(body, message):
    with pytest.raises(Refusal, match=re.escape(message)):
        read_source(dump(body), "f.fir")


def test_a_step_that_lowering_carries_out_is_kept():
    text = dump(f'step("share-launch", "T1", "T2.base");\nT1_g_float[iS2{{2}}, iS3{{3}}] = -{A};')
    assert [step[:2] for step in read(text).late_steps] == [("share-launch", ("T1", "T2.base"))]


def test_a_size_of_an_input_may_be_spelled_through_its_metadata():
    size = "( (( (( getMetaData(T0) )).logical_size ))[0] )"
    fusion = read(dump(f"T1_g[ iS1{{T0.size[0]}} ] = -T0_g[ iS0{{{size}}} ];"))
    assert shape(fusion, "T0") == shape(fusion, "T1") == ["T0.size0"]
    assert fusion["T1"].dtype is DType.FLOAT


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_a_sample_reads_back_as_it_is_scheduled(path):
    source = read_source(path.read_text(), path.name)
    fusion = apply_schedule(source, Options(scheduler="auto"))
    assert facts(read_source(print_fusion(fusion), "printed.fir").fusion) == facts(fusion)
