"""A random fusion in the making, with inputs, whose results every right compiler must agree on.

Inputs are small integers in every type, so most values are exact in any order of evaluation.
Only exact values meet a step such as `>` or `floor`. The others carry a bound on their error,
and pass only through functions whose slope is bounded.
"""

import re
from math import prod
from typing import NamedTuple

import numpy as np

from fusec.errors import Refusal
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.sizes import holds
from fusec.read import read_source
from fusec.reference.evaluate import evaluate
from fusec.reference.numerics import convert, numpy_type
from fusec.symbolic import ONE, as_expr, symbol

COMMON_TYPES = ["float"] * 8 + ["bfloat16"] * 4 + ["half"] * 2 + ["double", "int", "int64"]
TYPES = COMMON_TYPES * 2 + [dtype.short for dtype in DType]
SMALL = [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 11, 12, 13, 16, 16, 24, 31, 32, 33, 64]
LARGE = [96, 127, 128, 200, 256, 257, 512, 1000, 1024, 1031, 2048, 3001, 4096, 4104, 9000]
ROUNDING = 2e-6  # of one library function or one sum, relative to the magnitudes in it
GREATEST = 4096  # of an operand, so that a product of two is exact in float


class Value(NamedTuple):
    name: str
    dtype: DType
    shape: tuple
    bound: float  # on its magnitude
    error: float  # on how far a right result may be from the float64 one; 0 if exact
    text: str  # its statement, or for an input its declaration


def render(inputs, statements, outputs):
    """The .fir text. `outputs` maps names to what follows them in their declarations."""
    lines = ["Inputs:", *(f"  {each.text}" for each in inputs), "Outputs:"]
    lines += [f"  {name}{declared}" for name, declared in outputs.items()]
    return "\n".join(
        [*lines, "", "%kernel_math {", *(f"  {each.text}" for each in statements), "}\n"]
    )


class Unfit(Exception):
    """The op that was drawn does not suit the operand that was drawn."""


class Draft:
    """Draws one statement at a time, and keeps it if fusec reads it and its value is finite."""

    def __init__(self, random, elements, strays=False):
        self.strays = strays  # whether indices may be out of range
        self.random, self.pick, self.elements = random, random.choice, elements
        self.rng = np.random.default_rng(random.getrandbits(32))
        self.sizes, self.arrays = {}, {}  # the arrays of inputs and of statements
        self.inputs, self.statements, self.outputs = [], [], {}
        self.pool = []  # what later ops may read
        self.overwritten = {}  # statement -> the input that it would best be stored over
        self.text = ""  # the last that was tried

    def chance(self, probability):
        return self.random.random() < probability

    def generate(self):
        rank = self.pick([0, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4])
        shape, large = [], self.random.randrange(rank + 1)
        for axis in range(rank):
            shape.append(
                self.new_size(shape, LARGE if axis == large or self.chance(0.1) else SMALL)
            )
        if rank > 1 and self.chance(0.15) and self.count([*shape[1:], shape[1]]) <= self.elements:
            shape[0] = shape[1]
        self.pool.append(self.new_input(shape))
        wanted = self.pick([1, 2, 2, 3, 3, 4, 5, 6, 8, 11])
        ops = self.random.sample(self.OPS, self.pick([4, 8, len(self.OPS)]))
        for attempt in range(60):
            if len(self.statements) >= wanted:
                break
            x = self.pool[-1] if self.chance(0.6) else self.pick(self.pool)
            inputs = len(self.inputs)
            try:
                getattr(self, self.pick(ops if attempt < 30 else self.OPS))(x)
            except Unfit:
                dropped = {each.name for each in self.inputs[inputs:]}
                self.pool = [each for each in self.pool if each.name not in dropped]
                del self.inputs[inputs:]
        self.choose_outputs()
        return self

    def count(self, shape):
        return prod(max(1, size.evaluate(self.sizes)) for size in shape)

    def new_size(self, beside, choices=SMALL):
        room = self.elements // self.count(beside)
        value = self.pick([n for n in choices if n <= room] or [n for n in SMALL if n <= room])
        if self.chance(0.2):
            return as_expr(value)
        name = f"N{len(self.sizes)}"
        self.sizes[name] = value
        return symbol(name)

    def new_input(self, shape, dtype=None, data=None):
        name, dtype = f"x{len(self.inputs)}", DTYPE_NAMES[dtype or self.pick(TYPES)]
        text = f"{name}: {dtype}{'' if shape is None else list(shape)}"
        if shape and self.chance(0.12):
            text += f" order({self.order(shape)[1:-1]})"
        if shape and self.chance(0.12):
            text += self.pick(
                [" strided", " strided(0)", f" strided({self.random.randrange(len(shape))})"]
            )
        if data is None:
            sizes = [size.evaluate(self.sizes) for size in shape or ()]
            data = self.rng.integers(-4 * dtype.is_signed, 2 if dtype is DType.BOOL else 5, sizes)
        self.arrays[name] = convert(data, dtype)
        self.inputs.append(
            Value(name, dtype, tuple(shape or ()), float(np.max(data, initial=4)), 0, text)
        )
        return self.inputs[-1]

    def order(self, shape):
        return str(self.random.sample(range(len(shape)), len(shape)))

    def add(self, expression, error=0.0, rounded=0.0, results="{0}", then=""):
        """`rounded` is the magnitude of what the op rounds, if it is not exact.

        In `results` and in a statement that `then` follows, {0} is the new name.
        """
        name = f"t{len(self.statements)}"
        text = f"{results.format(name)} = {expression}; {then.format(name)}".strip()
        value = Value(name, None, (), 0, error + rounded * ROUNDING, text)
        self.text = render(*self.needed_by(value), {name: ""})
        try:
            fusion = read_source(self.text, "fuzz.fir").fusion
        except Refusal as refusal:
            raise Unfit from refusal
        tensor = fusion[name]
        if (
            tensor.is_scalar
            or len(tensor.shape) > 5
            or self.count(tensor.shape) > 2 * self.elements
        ):
            raise Unfit
        # A shape is written as fusec simplified it, and that may divide a negative number.
        divisions = [each for each in fusion.requirements if "is divided only" in each.reason]
        self.need(all(holds(each, self.sizes) for each in divisions))
        self.arrays[name] = evaluate(fusion, self.arrays, self.sizes, wide=True, lenient=True)[name]
        data = self.arrays[name].astype(np.float64)
        bound = float(np.max(np.abs(data), initial=1))
        if not np.isfinite(data).all() or value.error > 0.05 * bound:
            raise Unfit
        value = value._replace(dtype=tensor.dtype, shape=tensor.shape, bound=bound)
        self.statements.append(value)
        if bound <= GREATEST:
            self.pool.append(value)
        return value

    def needed_by(self, value):
        """Inputs and statements. An earlier result is an input, if its shape can be declared."""
        needed, inputs, statements = set(words(value.text)), [], [value]
        for each in reversed(self.statements):
            if each.name not in needed:
                continue
            if all(size.constant is not None or str(size) in self.sizes for size in each.shape):
                inputs.append(each._replace(text=f"{each.name}: {each.dtype}{list(each.shape)}"))
            else:
                needed.update(words(each.text))
                statements.insert(0, each)
        inputs += [each for each in self.inputs if each.name in needed]
        needed -= {word for each in inputs for word in words(each.text)}
        inputs += [each for each in self.inputs if not needed.isdisjoint(words(each.text))]
        return inputs, statements

    def choose_outputs(self):
        if not self.statements:  # a new input, as a 0 in float8_e8m0 is NaN and suits no op
            self.add(f"set({self.new_input(self.pool[0].shape, 'float').name})")
        read = {word for each in self.statements for word in words(each.text) if word != each.name}
        free = [each for each in self.inputs if "[" in each.text]
        for value in self.statements:
            if value.name in read and not self.chance(0.15):
                continue
            declared = ""
            alike = [x for x in free if x.shape == value.shape and self.storable(value, x.dtype)]
            wished = [x for x in alike if x.name == self.overwritten.get(value.name)]
            if alike and self.chance(0.7 if wished else 0.15):
                free.remove(target := self.pick(wished or alike))
                declared = f": {target.dtype} inplace({target.name})"
            elif self.chance(0.4):
                dtype = DTYPE_NAMES[self.pick(TYPES)]
                declared = f": {dtype if self.storable(value, dtype) else value.dtype}"
                declared += f" order({self.order(value.shape)[1:-1]})" * (
                    len(value.shape) > 1 and self.chance(0.3)
                )
            self.outputs[value.name] = declared

    def storable(self, x, dtype):
        """Whether a cast has one meaning: from float to integer, only in range."""
        if dtype is DType.E8M0:  # it has a step at 0, which is NaN
            return not x.error
        if dtype.is_float or not x.dtype.is_float:
            return not x.error or x.bound < 400
        if dtype is not DType.BOOL and np.isnan(self.arrays[x.name].astype(np.float64)).any():
            return False  # an input in float8_e8m0 holds NaN where 0 was drawn
        return not x.error and (
            dtype is DType.BOOL or (dtype.is_signed and x.bound <= dtype.limits[1])
        )

    def need(self, condition):
        if not condition:
            raise Unfit

    def axis(self, x):
        self.need(x.shape)
        return self.pick([len(x.shape) - 1, self.random.randrange(len(x.shape))])

    def axes(self, x):
        """Text for the axes to reduce, and how many elements each result takes in."""
        axes = sorted({self.axis(x) for _ in range(self.pick([1, 1, 1, 2, 4]))})
        return f"axis={axes}", prod(x.shape[axis].evaluate(self.sizes) for axis in axes)

    def partner(self, x):
        """A value that broadcasts against `x`."""
        alike = [
            each
            for each in self.pool
            if all(
                a == b or 1 in (a, b) for a, b in zip(each.shape[::-1], x.shape[::-1], strict=False)
            )
        ]
        if len(alike) > 1 and self.chance(0.65):
            return self.pick([each for each in alike if each is not x])
        if self.chance(0.1):
            return self.new_input(None, self.pick(["double", "float", "int64", "bool"]))
        shape = [ONE if self.chance(0.25) else size for size in x.shape]
        self.pool.insert(0, self.new_input(shape[self.pick([0, 0, 1, 2]) :]))
        return self.pool[0]


def spacing(dtype):
    """Between neighbouring values, relative to their magnitude."""
    import ml_dtypes

    return float(ml_dtypes.finfo(numpy_type(dtype)).eps) if dtype.is_float else 0.0


def words(text):
    return re.findall("[A-Za-z0-9]+", text)
