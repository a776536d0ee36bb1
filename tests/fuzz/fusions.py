"""Random short-form fusions, with inputs, whose results every right compiler must agree on.

Inputs are small integers in every type, so most values are exact in any order of evaluation.
Only exact values meet a step such as `>` or `floor`. The others carry a bound on their error,
and pass only through functions whose slope is bounded.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from fusec.errors import Refusal
from fusec.execute.evaluate import evaluate
from fusec.execute.numerics import convert, numpy_type
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.symbolic import ONE, as_expr, product, symbol
from fusec.text import read_source

COMMON_TYPES = ["float"] * 8 + ["bfloat16"] * 4 + ["half"] * 2 + ["double", "int", "int64"]
TYPES = COMMON_TYPES * 2 + [dtype.short for dtype in DType]
SMALL = [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 11, 12, 13, 16, 16, 24, 31, 32, 33, 64]
LARGE = [96, 127, 128, 200, 256, 257, 512, 1000, 1024, 1031, 2048, 3001, 4096, 4104, 9000]
ROUNDING = 2e-6  # of one library function or one sum, relative to the magnitudes in it
GREATEST = 4096  # of an operand, so that a product of two is exact in float

# Each maps any finite {0} into the function's domain, and has a slope of at most 4.
UNIT = "({0} / (abs({0}) * 2.0 + 1.0))"


def calls(names, *operands):
    return [f"{name}({each})" for name in names.split() for each in operands]


SMOOTH = [
    *calls("sin cos atan asinh erf erfc tanh sigmoid silu", "{0}"),
    *calls("asin acos atanh erfinv tan sinh cosh exp2", UNIT),
    *calls("log log2 log10 log1p sqrt rsqrt reciprocal", "abs({0}) + 1.0"),
    *calls("exp expm1", "-abs({0})"),
    *calls("erfcinv lgamma", f"{UNIT} + 1.0"),
    *("acosh(abs({0}) + 2.0)", "pow(abs({0}) + 1.0, 0.5)", "atan2({0}, 2.0)"),
    *("{0} * 0.3", "{0} / 3.0"),
]
LINEAR = ["-{0}", "abs({0})", "relu({0})", "set({0})", "{0} + 1", "2 - {0}", "clamp({0}, 0, 3)"]
STEPPED = [
    *calls("floor ceil trunc nearbyint", "{0} * 0.25"),
    *calls("isreal signbit", "{0} + 0.5"),
    *calls("isfinite isinf isnan isneginf isposinf", "where({0} > 1, -inf, 0.0)", "log({0} * 1.0)"),
    *("frac({0} * 0.25) * 4", "{0} > 0", "!{0}", "threshold({0}, 1, 2)", "{0} % 3"),
    "nextafter({0} + 0.5, inf) > {0} + 0.5",
    "bit_cast(cast({0} + 0.5, float), int) >> 23",
]
PAIRS = ["{0} + {1}"] * 4 + ["{0} - {1}"] * 2 + calls("max min fmax fmin", "{0}, {1}")
STEPPED_PAIRS = [
    *(f"{{0}} {sign} {{1}}" for sign in ("==", "!=", "<", "<=", ">", ">=", "&&", "||")),
    *(f"{f}({{0}}, abs({{1}}) + 1)" for f in ("fmod", "remainder")),
    *("where({0} > 0, {1}, {0})", "where({0} < {1}, 2, {1})", "lerp({0}, {1}, 0.5) * 2"),
]
INTEGER_PAIRS = [
    *(f"{{0}} {sign} {{1}}" for sign in ("&", "|", "^", "/", "%", ">>", "<<")),
    *(f"{f}({{0}}, {{1}})" for f in ("gcd", "ceilDiv", "pow", "remainder")),
    "~{0} + {1}",
]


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


class Generator:
    """Draws one statement at a time, and keeps it if fusec reads it and its value is finite."""

    def __init__(self, random, elements):
        self.random, self.pick, self.elements = random, random.choice, elements
        self.rng = np.random.default_rng(random.getrandbits(32))
        self.sizes, self.arrays = {}, {}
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
        ops = self.random.sample(OPS, self.pick([4, 8, len(OPS)]))
        for attempt in range(60):
            if len(self.statements) >= wanted:
                break
            x = self.pool[-1] if self.chance(0.6) else self.pick(self.pool)
            inputs = len(self.inputs)
            try:
                getattr(self, self.pick(ops if attempt < 30 else OPS))(x)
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

    def add(self, expression, error=0.0, rounded=0.0):
        """`rounded` is the magnitude of what the op rounds, if it is not exact."""
        name = f"t{len(self.statements)}"
        value = Value(name, None, (), 0, error + rounded * ROUNDING, f"{name} = {expression};")
        self.text = render(self.inputs, [*self.statements, value], {name: ""})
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
        data = evaluate(fusion, self.arrays, self.sizes, wide=True)[name].astype(np.float64)
        bound = float(np.max(np.abs(data), initial=1))
        if not np.isfinite(data).all() or value.error > 0.05 * bound:
            raise Unfit
        value = value._replace(dtype=tensor.dtype, shape=tensor.shape, bound=bound)
        self.statements.append(value)
        if bound <= GREATEST:
            self.pool.append(value)
        return value

    def choose_outputs(self):
        if not self.statements:
            self.add(f"set({self.pool[0].name})")
        read = {word for each in self.statements for word in words(each.text.partition("=")[2])}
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
        if dtype.is_float or not x.dtype.is_float:
            return not x.error or x.bound < 400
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

    # The ops. Each adds a statement that reads x.

    def linear(self, x):
        self.add(self.pick(LINEAR).format(x.name), x.error, x.error and x.bound + 2)

    def smooth(self, x):
        form = self.pick(SMOOTH)
        # Where only 16 bits are kept, the hardware's tanh, good to 2**-11, may stand in.
        rough = 1e-3 * x.bound * any(name in form for name in ("tanh(", "sigmoid", "silu"))
        self.add(form.format(f"({x.name} * 1.0)"), 4 * x.error + rough, x.bound + 4)

    def stepped(self, x):
        self.need(not x.error)
        self.add(self.pick(STEPPED).format(x.name))

    def pair(self, x):
        y = self.partner(x)
        error, names = x.error + y.error, self.random.sample([x.name, y.name], 2)
        forms = PAIRS if error or self.chance(0.6) else STEPPED_PAIRS
        if x.dtype.is_integer and y.dtype.is_integer and self.chance(0.7):
            forms = INTEGER_PAIRS
        self.add(self.pick(forms).format(*names), error, error and x.bound + y.bound)

    def multiply(self, x):
        y = self.partner(x)
        error = x.error * y.bound + y.error * x.bound
        self.add(f"{x.name} * {y.name}", error, error and x.bound * y.bound)

    def divide(self, x):
        y = self.partner(x)
        self.add(f"{x.name} / (abs({y.name} * 1.0) + 1)", x.error + y.error * x.bound, x.bound)

    def cast(self, x):
        dtype = DTYPE_NAMES[self.pick(TYPES)]
        self.need(self.storable(x, dtype))
        self.add(f"cast({x.name}, {dtype})", x.error and x.error + x.bound * spacing(dtype))

    def reduce(self, x):
        (axes, count), keep = self.axes(x), self.pick(["", ", keepdims=true"])
        kind = self.pick(
            ["sum"] * 5
            + ["max", "min", "mean", "var"]
            + ["argmax", "argmin", "any", "all", "prod"] * (not x.error)
        )
        self.need(count or not kind.startswith("arg"))
        operand, error, rounded = x.name, x.error, 0
        if kind == "sum":
            error, rounded = error * count, (error or count * x.bound >= 2**24) and count * x.bound
        elif kind in ("mean", "var"):
            error, rounded = (
                (error, x.bound) if kind == "mean" else (4 * error * x.bound, 8 * x.bound**2)
            )
            keep += self.pick(["", ", correction=1"]) * (kind == "var")
        elif kind == "prod":
            operand = f"where({x.name} > 0, -1.0, 1.0)"
        elif kind.startswith("arg") and self.chance(0.3):
            operand = f"where({x.name} > 2, {self.pick(['nan', 'inf', '-inf'])}, {x.name})"
        self.add(f"{kind}({operand}, {axes}{keep})", error, rounded)

    def normalize(self, x):
        (axes, count), v = self.axes(x), f"({x.name} * 1.0)"
        over = f"{axes}, keepdims=true"
        kind = self.pick(["softmax", "softmax", "layer", "rms", "top", "centre"])
        if kind == "softmax":
            if not x.error and self.chance(0.3):
                v = f"where({x.name} > 2, -inf, {v})"
            shifted = f"exp({v} - max({v}, {over}))"
            if self.chance(0.3):
                self.add(
                    f"log(sum({shifted}, {axes})) + max({v}, {axes})", 3 * x.error, x.bound + 8
                )
            else:
                self.add(
                    f"{shifted} / sum({shifted}, {over})", 3 * x.error, 2 + x.bound * bool(x.error)
                )
        elif kind == "top":
            self.add(f"{v} - max({v}, {over})", 2 * x.error, x.error and x.bound)
        elif kind == "centre":
            self.add(
                f"{v} - sum({v}, {over})",
                x.error * (count + 1),
                (x.error or count * x.bound >= 2**23) and count * x.bound,
            )
        else:
            centred = f"({v} - mean({v}, {over}))" if kind == "layer" else v
            spread = self.pick([f"var({v}, {over})", f"mean({centred} * {centred}, {over})"])
            self.add(
                f"{centred} * rsqrt({spread} + 1)", 4 * x.error * (1 + x.bound), 8 * x.bound**2
            )

    def scan(self, x):
        axis = self.axis(x)
        count = x.shape[axis].evaluate(self.sizes)
        if not x.error and self.chance(0.2):
            self.add(f"cumprod(where({x.name} > 0, -1.0, 1.0), axis={axis})")
        else:
            inexact = x.error or count * x.bound >= 2**24
            self.add(
                f"cumsum({x.name}, axis={axis})", x.error * count, inexact and count**1.5 * x.bound
            )

    def permute(self, x):
        self.need(len(x.shape) > 1)
        self.add(f"permute({x.name}, {self.order(x.shape)})", x.error)

    def reshape(self, x):
        shape, axis = list(x.shape), self.axis(x)
        if len(shape) > 1 and self.chance(0.6):
            axis = min(axis, len(shape) - 2)
            pair = shape[axis : axis + 2]
            shape[axis : axis + 2] = self.pick([[product(pair)], [product(pair)], pair[::-1]])
        else:
            size = shape[axis].evaluate(self.sizes)
            factor = self.pick([f for f in (2, 3, 4, 5, 8, 32) if size % f == 0] or [1])
            shape[axis : axis + 1] = self.random.sample(
                [factor, self.pick([-1, f"({shape[axis]}) / {factor}"])], 2
            )
        self.add(f"reshape({x.name}, [{', '.join(map(str, shape))}])", x.error)

    def expand(self, x):
        axis = self.random.randint(0, len(x.shape))
        wider = f"{x.name}[{':, ' * axis}None]"
        size = self.pick([*x.shape, as_expr(2), as_expr(3), as_expr(8)])
        shape = [*x.shape[:axis], size, *x.shape[axis:]]
        self.add(wider if self.chance(0.4) else f"expand({wider}, {shape})", x.error)

    def squeeze(self, x):
        self.need(ONE in x.shape)
        self.add(f"squeeze({x.name}, axis={x.shape.index(ONE)})", x.error)

    def slice(self, x):
        axis = self.axis(x)
        half = f"({x.shape[axis]}) / 2"
        items = [
            "1:",
            ":-1",
            "1:-1",
            "2:5",
            ":8",
            "8:",
            "::2",
            "1::3",
            "::-1",
            "-3:",
            f":{half}",
            f"{half}:",
        ]
        items += ["0", "-1"] * bool(x.shape[axis].evaluate(self.sizes))
        self.add(f"{x.name}[{':, ' * axis}{self.pick(items)}]", x.error)

    def stencil(self, x):
        lead, reach = ":, " * self.axis(x), self.pick([1, 2, 4])
        ends = f"{x.name}[{lead}{reach}:]", f"{x.name}[{lead}:-{reach}]"
        self.add(" - ".join(ends), 2 * x.error, x.error and x.bound)

    def pad(self, x):
        self.need(x.shape)
        widths = [[self.pick([0, 0, 0, 1, 2, 8]) for _ in "ab"] for _ in x.shape]
        if x.shape[-1].evaluate(self.sizes) and self.chance(0.15):
            widths[-1][self.pick([0, 1])] = -1
        self.add(f"pad({x.name}, {widths}, value={self.pick([0, 1, 3])})", x.error)

    def cat(self, x):
        axis = self.axis(x)
        if self.chance(0.3):
            lead, cut = ":, " * axis, self.pick([1, 4, f"({x.shape[axis]}) / 2"])
            self.add(f"cat([{x.name}[{lead}{cut}:], {x.name}[{lead}:{cut}]], axis={axis})", x.error)
            return
        parts = [x, self.pick([each for each in self.pool if each.shape == x.shape])]
        if self.chance(0.5):
            parts.append(self.new_input(self.resized(x.shape, axis), x.dtype.short))
        self.need(all(each.dtype is x.dtype for each in parts))
        self.random.shuffle(parts)
        names = ", ".join(each.name for each in parts)
        self.add(f"cat([{names}], axis={axis})", max(each.error for each in parts))

    def resized(self, shape, axis):
        return (
            *shape[:axis],
            self.new_size([*shape[:axis], *shape[axis + 1 :]]),
            *shape[axis + 1 :],
        )

    def make(self, x):
        shape, kind = list(x.shape), self.pick(["iota", "iota", "full", "rand", "randn", "eye"])
        rounded = x.bound + 40 if kind.startswith("rand") else x.error and x.bound + 9000
        if kind.startswith("rand"):
            seed = self.new_input(self.pick([None, ()]), "int64").name
            made = f"{kind}({shape}, {seed}, {self.pick([0, 7, 2**33])})"
        elif kind == "full":
            made = f"full({shape}, 2, {self.pick(COMMON_TYPES)})"
        else:
            self.need(shape and (kind == "iota" or shape[-2:] == [shape[-1]] * 2))
            made = f"{kind}({shape[-1]})"
        self.add(f"{x.name} + {made}", x.error, rounded)

    def index(self, shape, limit, distinct_along=None):
        """The text of an index tensor with values below `limit`."""
        sizes, end = [size.evaluate(self.sizes) for size in shape], limit.evaluate(self.sizes)
        self.need(end or not prod(sizes))
        data = self.rng.integers(0, max(end, 1), sizes)
        if distinct_along is not None:
            self.need(sizes[distinct_along] <= end)
            sizes[distinct_along] = end
            data = (
                self.rng.random(sizes)
                .argsort(distinct_along)
                .take(range(data.shape[distinct_along]), distinct_along)
            )
        name = self.new_input(shape, self.pick(["int64", "int64", "int"]), data).name
        return name if self.chance(0.8) else f"({limit} - 1 - {name})"

    def index_select(self, x):
        axis = self.axis(x)
        shape = [self.resized(x.shape, axis)[axis], as_expr(2)][: self.pick([0, 1, 1, 1, 2])]
        index = self.index(shape, x.shape[axis])
        self.add(f"index_select({x.name}, {index}, axis={axis})", x.error)

    def gather(self, x):
        axis = self.axis(x)
        if not x.error and self.chance(0.25):
            self.need(x.shape[axis].evaluate(self.sizes))
            index = f"argmax({x.name}, axis={axis}, keepdims=true)"
        else:
            index = self.index(self.pick([x.shape, self.resized(x.shape, axis)]), x.shape[axis])
        self.add(f"gather({x.name}, {index}, axis={axis})", x.error)

    def scatter(self, x):
        axis = self.axis(x)
        shape, options = self.pick([x.shape, self.resized(x.shape, axis)]), ""
        count = shape[axis].evaluate(self.sizes)
        source = self.new_input(shape, x.dtype.short).name if self.chance(0.8) else "1"
        # A sum in 8 or 16 bits rounds at every update, so its value depends on their order.
        accumulate = self.chance(0.4) and (x.dtype.size >= 4 or count * 4 + x.bound <= 8)
        index = self.index(shape, x.shape[axis], None if accumulate else axis)
        if self.chance(0.3):
            options = f", mask={self.new_input(shape, 'bool').name}"
        options += ", accumulate=true" * accumulate
        rounded = accumulate and x.error and count * (x.bound + 4 * count)
        value = self.add(
            f"scatter({x.name}, {index}, {source}, axis={axis}{options})", x.error, rounded
        )
        self.overwritten[value.name] = x.name


def spacing(dtype):
    """Between neighbouring values, relative to their magnitude."""
    import ml_dtypes

    return float(ml_dtypes.finfo(numpy_type(dtype)).eps) if dtype.is_float else 0.0


def words(text):
    return "".join(letter if letter.isalnum() else " " for letter in text).split()


OPS = [
    *("linear", "smooth", "stepped", "multiply", "divide", "cast", "scan", "expand", "squeeze"),
    *("slice", "stencil", "pad", "cat", "make", "index_select", "gather", "scatter"),
    *("pair", "reduce") * 4,
    *("normalize", "permute", "reshape") * 2,
]
