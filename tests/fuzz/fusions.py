"""The ops that the fuzzer draws, each with the bound on its error."""

from math import prod

import numpy as np

from fusec.ir.dtypes import DTYPE_NAMES
from fusec.symbolic import ONE, as_expr, product
from tests.fuzz.draft import COMMON_TYPES, TYPES, Draft, spacing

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


class Generator(Draft):
    """Each op adds a statement that reads x."""

    OPS = (
        *("linear", "smooth", "stepped", "multiply", "divide", "cast", "scan", "expand", "squeeze"),
        *("slice", "stencil", "pad", "cat", "make", "index_select", "gather", "scatter"),
        *("scan", "sort", "weighted", "matmul", "turn", "subscript", "mask", "window"),
        *("pair", "reduce") * 4,
        *("normalize", "nested", "permute", "reshape") * 2,
    )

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

    def nested(self, x):
        """A row's reduction, then one of groups in the row or one across some of the rows."""
        self.need(x.shape and not x.error)
        rows = self.add(f"{x.name} * 1.0 - max({x.name} * 1.0, axis=-1, keepdims=true)")
        *outer, width = x.shape
        size, count = width.evaluate(self.sizes), self.count(outer)
        groups = [n for n in (16, 32, 128) if 0 < n < size and size % n == 0]
        if groups and self.chance(0.6):
            shape = [*self.pick([outer, []]), -1, self.pick(groups)]
            v = self.add(f"reshape({rows.name}, {shape})").name
            self.add(f"reshape({v} - min({v}, axis=-1, keepdims=true), {list(x.shape)})")
        elif outer:
            batch = self.pick([n for n in (1, 2, 3, 4) if count % n == 0])
            shape = [*self.random.sample([batch, -1], 2), width]
            v = self.add(f"reshape({rows.name}, {shape})").name
            self.add(f"min({v}, axis={self.pick([shape.index(-1)] * 3 + [[1, 2], [0, 1, 2]])})")

    def scan(self, x):
        axis = self.axis(x)
        count, v = x.shape[axis].evaluate(self.sizes), x.name
        along = f"axis={axis}{self.pick(['', '', ', reverse=true'])}"
        kinds = ["cumsum"] * 4 + ["cummax", "cummin", "logcumsumexp", "recurrence", "recurrence"]
        kind = self.pick(kinds + ["cumprod"] * (not x.error))
        if kind == "cumprod":
            self.add(f"cumprod(where({v} > 0, -1.0, 1.0), {along})")
        elif kind == "logcumsumexp":
            self.add(f"logcumsumexp({v} * 1.0, {along})", x.error, x.bound + 12 + count / 16)
        elif kind in ("cummax", "cummin"):
            self.add(f"{kind}({v}, {along})", x.error)
        else:
            if kind == "recurrence":  # its factors are -1, 0 and 1
                self.need(not (factor := self.partner(x)).error)
                v = f"where({factor.name} > 3, 0.0, where({factor.name} > 0, -1.0, 1.0)), {v} * 1.0"
            inexact = x.error or count * x.bound >= 2**24
            self.add(f"{kind}({v}, {along})", x.error * count, inexact and count**1.5 * x.bound)

    def sort(self, x):
        """Values sort to within their error. Positions need exact ones."""
        axis, v = self.axis(x), x.name
        wants_positions = not x.error and self.chance(0.5)
        if wants_positions and self.chance(0.3):
            v = f"where({v} > 2, {self.pick(['nan', 'inf', '-inf', '-0.0'])}, {v})"
        flag = self.pick(["true", "false"])
        if self.chance(0.5):
            kind = "argsort" if wants_positions else "sort"
            self.add(f"{kind}({v}, axis={axis}, descending={flag})", x.error)
            return
        size = x.shape[axis].evaluate(self.sizes)
        count = self.pick([*(k for k in (1, 2, 3, 8, 20) if k <= size), f"({x.shape[axis]}) / 2"])
        results = "unused_{0}, {0}" if wants_positions else "{0}, unused_{0}"
        self.add(f"topk({v}, {count}, axis={axis}, largest={flag})", x.error, results=results)

    def weighted(self, x):
        """Sums that wait for a maximum or a mean, with weights or a mask."""
        (axes, count), v, w = self.axes(x), f"({x.name} * 1.0)", self.partner(x)
        over = f"{axes}, keepdims=true"
        self.need(not (x.error or w.error) and len(w.shape) <= len(x.shape))
        if self.chance(0.5):
            e = f"exp({v} - max({v}, {over}))"
            e = self.add(e, 0, 1).name if self.chance(0.7) else e
            forms = ["sum({0} * {1}, {2}) / sum({0}, {2})", "sum({0} / sum({0}, {3}) * {1}, {2})"]
            # The shares add up to 1, but again for each element of an axis that only w has.
            pairs = zip(x.shape[::-1], w.shape[::-1], strict=False)
            repeats = self.count([theirs for own, theirs in pairs if own == ONE])
            self.add(self.pick(forms).format(e, w.name, axes, over), 0, 16 * w.bound * repeats)
        else:
            mask = f"({w.name} + {v} > 0)"
            mean = f"sum(where({mask}, {v}, 0.0), {over}) / max(sum({mask}, {over}), 1)"
            gap = self.pick(["where({0}, {1}, 0.0)", "({1}) * {0}"]).format(mask, f"{v} - {mean}")
            self.add(f"sum(pow({gap}, 2), {axes})", 0, 16 * count * x.bound**2)

    def matmul(self, x):
        self.need(x.shape and not x.error)
        depth, width = x.shape[-1], self.new_size(x.shape[-1:])
        batch = [self.pick([size, size, ONE]) for size in x.shape[self.pick([0, 1]) : -2]]
        forms = [("{} @ {}", [depth, width]), ("linear({}, {})", [width, depth])]
        forms += [
            (
                "{} @ {}",
                [*(batch if x.shape[2:] else [self.new_size([depth, width])]), depth, width],
            )
        ]
        forms += [("{} @ {}", [depth]), ("linear({1}, {0})", [width, depth])]
        form, shape = self.pick(forms)
        self.need(4 * x.bound * depth.evaluate(self.sizes) < 2**24)
        is_stored = x.dtype.is_float and self.chance(0.7)
        other = self.new_input(
            shape, self.pick([x.dtype.short] * is_stored + ["float", "bfloat16"])
        )
        self.add(form.format(x.name if is_stored else f"({x.name} * 1.0)", other.name))

    def mask(self, x):
        """Positions against lengths, or against each other, which may spare loads."""
        axis, sign = self.axis(x), self.pick(["<", "<", "<=", ">", ">=", "==", "!="])
        position = f"iota({x.shape[axis]})[:{', None' * (len(x.shape) - 1 - axis)}]"
        shape = [size if k < axis and self.chance(0.7) else ONE for k, size in enumerate(x.shape)]
        sizes, end = [size.evaluate(self.sizes) for size in shape], self.count(x.shape[axis:][:1])
        if self.chance(0.7):
            lengths = self.rng.integers(-1, end + 2, sizes)
            limit = self.new_input(shape, self.pick(["int", "int64"]), lengths).name
        else:
            limit = f"iota({x.shape[-1]}) - 2"
        branches = self.random.sample([x.name, self.pick(["0", "1"])], 2)
        self.add(f"where({position} {sign} {limit}, {', '.join(branches)})", x.error)

    def window(self, x):
        """A weighted sum of shifted, and perhaps strided, reads of the last two axes."""
        self.need(len(x.shape) > 1)
        reaches, step = [self.pick([0, 1, 2, 4]) for _ in "hw"], self.pick([1, 1, 2, 3])
        terms = []
        for _ in range(self.random.randint(2, 4)):
            (top, bottom), (left, right) = (
                (start := self.random.randint(0, reach), start - reach or "") for reach in reaches
            )
            part = f"{x.name}[..., {top}:{bottom}, {left}:{right}:{step}]"
            terms.append(f"{part} * {self.pick([1, 2, 3])}.0")
        self.add(" + ".join(terms), 12 * x.error, x.error and 12 * x.bound)

    def turn(self, x):
        axis = self.axis(x)
        forms = [f"flip({{}}, axis={axis})", f"roll({{}}, {self.pick([1, 3, -2])}, axis={axis})"]
        forms += [f"stack([{{0}}, {{0}}], axis={axis})", *["tril({})", "triu({})"] * (axis > 0)]
        self.add(self.pick(forms).format(x.name), x.error)

    def subscript(self, x):
        """Read or assign some rows, or a range."""
        axis = self.axis(x)
        lead, rows = ":, " * axis, self.resized(x.shape, axis)
        if self.chance(0.3):
            self.add(f"{x.name}[{lead}{self.index(rows[axis : axis + 1], x.shape[axis])}]", x.error)
            return
        if self.chance(0.5):
            item = self.index(rows[axis : axis + 1], x.shape[axis], 0)
            source = self.new_input(rows, x.dtype.short).name
        else:
            item = self.pick(["1:", ":2", "2:5", "::2", "-1:"])
            source = self.pick(["1", f"{x.name}[{lead}{item}] * 2"])
        self.need(not x.error and (2 * x.bound <= 8 or x.dtype.size >= 4))
        sign = self.pick(["=", "=", "+="])
        value = self.add(x.name, then=f"{{0}}[{lead}{item}] {sign} {source};")
        self.overwritten[value.name] = x.name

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
        """The text of an index tensor with values below `limit`, but for strays."""
        sizes, end = [size.evaluate(self.sizes) for size in shape], limit.evaluate(self.sizes)
        self.need(end or self.strays or not prod(sizes))
        data = self.rng.integers(0, max(end, 1), sizes)
        if distinct_along is not None:
            self.need(sizes[distinct_along] <= end)
            sizes[distinct_along] = end
            data = (
                self.rng.random(sizes)
                .argsort(distinct_along)
                .take(range(data.shape[distinct_along]), distinct_along)
            )
        dtype = self.pick(["int64", "int64", "int"])
        if self.strays:
            # A subscript counts -1 from the end, where it could meet another index.
            strays = [2 * end, -end - 1, 3 * end + 5, 2**30, -(2**30)]
            strays += [2**32, 1 - 2**32, 2**62] * (dtype == "int64")
            strays += [end, -1] * (distinct_along is None)
            data = np.where(
                self.rng.random(data.shape) < 0.3, self.rng.choice(strays, data.shape), data
            )
        name = self.new_input(shape, dtype, data).name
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
