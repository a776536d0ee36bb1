"""Subscripts against NumPy's, through the builder."""

import random

import numpy as np
import pytest

from fusec.errors import Refusal
from fusec.ir.builder import Builder, Range
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Source
from fusec.ir.ops import Scatter
from fusec.pipeline import Options, compile_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.evaluate import evaluate
from fusec.simulator.simulate import simulate
from tests.read.sources import read, run, short


class Case:
    """A random tensor and subscript, for NumPy and for a builder."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.builder, self.arrays, self.is_symbolic = Builder(), {}, draw.random() < 0.5
        shape = [draw.choice([1, 2, 3, 4, 6, 8]) for _ in range(draw.randint(1, 4))]
        self.x = self.rng.integers(0, 99, shape)
        self.give("x", self.x, [f"N{at}" if self.is_symbolic else n for at, n in enumerate(shape)])
        self.index_shape = draw.choice([[], [2], [3], [2, 3]])
        pairs = [self.item(size, at) for at, size in enumerate(shape)]
        if draw.random() < 0.4:
            start = draw.randint(0, len(pairs))
            pairs[start : draw.randint(start, len(pairs))] = [(..., ...)]
        for _ in range(draw.choice([0, 0, 1, 2])):
            pairs.insert(draw.randint(0, len(pairs)), (None, None))
        self.key, self.items = zip(*pairs, strict=True)

    def give(self, name, array, shape=None):
        self.arrays[name] = array
        return self.builder.input(name, DType.INT64, array.shape if shape is None else shape)

    def item(self, size, at):
        draw, name = self.draw, f"i{at}"
        kind = draw.choice(["whole", "range", "range", "integer", "scalar", "tensor", "tensor"])
        if kind == "whole":
            return slice(None), Range()
        if kind == "range":
            ends = [draw.choice([None, draw.randint(-size - 1, size + 1)]) for _ in range(2)]
            step = draw.choice([None, None, 2, 3, -1, -2])
            return slice(*ends, step), Range(*ends, step)
        if kind == "tensor":
            own = self.index_shape[draw.randint(0, 1) :]
            index = self.rng.integers(-size, size, [draw.choice([n, n, 1]) for n in own])
            return index, self.give(name, index)
        index = draw.randrange(-size, size)
        if kind == "integer":
            return index, index
        self.arrays[name] = np.asarray(index)
        return index, self.builder.scalar_input(name, DType.INT64)

    def check(self, result, expected, simulated):
        self.builder.output("y", result)
        fusion = self.builder.finish()
        arrays, sizes = prepare_inputs(fusion, self.arrays)
        got = [evaluate(fusion, arrays, sizes)["y"]]
        if simulated:
            program = compile_source(Source(fusion), Options(bind=sizes)).program
            got.append(simulate(program, arrays, sizes)["y"])
        for each in got:
            np.testing.assert_array_equal(each, expected, str(self.key), strict=True)
        return fusion


@pytest.mark.parametrize("seed", range(120))
def test_reading(seed):
    case = Case(seed)
    case.check(case.builder.subscript("x", case.items), case.x[case.key], seed % 8 == 0)


@pytest.mark.parametrize("seed", range(1000, 1160))
def test_assigning(seed):
    case = Case(seed)
    builder, expected = case.builder, case.x.copy()
    places = np.arange(case.x.size).reshape(case.x.shape)[case.key]
    accumulate = seed % 3 == 0 or np.unique(places).size < places.size
    shape = [case.draw.choice([n, n, 1]) for n in places.shape[case.draw.choice([0, 0, 1]) :]]
    value = case.rng.integers(100, 999, shape)
    if accumulate:
        np.add.at(expected.reshape(-1), places, np.broadcast_to(value, places.shape))
    else:
        expected[case.key] = value
    operand = case.give("v", value) if shape else int(value)
    result = builder.assign("x", case.items, operand, accumulate)
    fusion = case.check(result, expected, seed % 8 == 0)
    assert sum(isinstance(op, Scatter) for op in fusion.ops()) <= 1


def test_an_index_out_of_range_on_one_axis_does_not_reach_into_the_next_row():
    builder = Builder()
    x, index = builder.input("x", DType.INT64, [2, 3]), builder.input("i", DType.INT64, [3])
    zero = builder.full([3], 0, DType.INT64)
    builder.output("y", builder.subscript(x, [zero, index]))
    builder.output("z", builder.assign(x, [zero, index], 9))
    fusion = builder.finish()
    arrays = {"x": np.arange(1, 7).reshape(2, 3), "i": np.array([3, -1, -4])}
    with pytest.raises(Refusal, match="out of range"):
        evaluate(fusion, arrays, {})
    got = simulate(compile_source(Source(fusion), Options()).program, arrays, {})
    assert (got["y"].tolist(), got["z"].tolist()) == ([0, 3, 0], [[1, 2, 9], [4, 5, 6]])


@pytest.mark.parametrize("items", ["0", "[1, 0]", "x[:, 0] > 2"])
@pytest.mark.parametrize(
    ("declared", "v"),
    [
        ("uint8[3]", np.uint8([1, 200, 0])),
        ("int8[3]", np.int8([-128, 5, 127])),
        ("bool[3]", np.array([True, False, True])),
        ("uint64", np.uint64(5)),
    ],
)
def test_what_is_subtracted_does_not_wrap_in_its_own_type(items, declared, v):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    text = short(f"y = x; y[{items}] -= v;", f"x: float[2, 3], v: {declared}")
    expected = x.copy()
    expected[eval(items)] -= v
    np.testing.assert_array_equal(run(text, x=x, v=v)["y"], expected)


def test_any_operator_updates_under_a_mask():
    got = run(short("y = x; y[y < 0] *= 0.5;", "x: float[3]"), x=[-4, 2, -1])
    assert got["y"].tolist() == [-2, 2, -0.5]


@pytest.mark.parametrize(
    ("body", "noted"),
    [
        ("y = where(x > 1, x, -1);", "uint8 cannot hold -1"),
        ("y = pad(x, [[1, 1]], value=-inf);", "uint8 cannot hold -inf"),
        ("y = x; y[0] = 2.5;", "uint8 cannot hold 2.5"),
        ("y = scatter_max(x, x, 300, axis=0);", "uint8 cannot hold 300"),
        ("y = scatter_mul(x, x, x * 0.5, axis=0);", "is cast to uint8 before it is accumulated"),
        ("y = where(x > 1, x, 255); y[0] = 2.0; y[1] -= 1;", None),
    ],
)
def test_a_value_that_an_integer_tensor_cannot_hold_gets_a_note(body, noted):
    notices = read(short(body, "x: uint8[4]")).notices
    assert [each.is_note and noted in each.message for each in notices] == [True] * bool(noted)
