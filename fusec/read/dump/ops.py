"""The tensor statements of a dump, each as an op and its results."""

from collections.abc import Callable, Sequence

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind, Domain
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, ROUNDINGS
from fusec.ir.ops import (
    Broadcast,
    Cat,
    Constant,
    Elementwise,
    Eye,
    Gather,
    Iota,
    Matmul,
    Op,
    Operand,
    Pad,
    Random,
    Rearrange,
    Reduce,
    Scan,
    Scatter,
    Sort,
    Squeeze,
    Take,
    identity,
)
from fusec.ir.reducers import REDUCERS
from fusec.ir.resizes import cat_ends
from fusec.ir.tensor import Memory, Tensor
from fusec.read.dump.composites import CompositeReader
from fusec.read.dump.domains import ASK, like, sized
from fusec.read.dump.scalars import Scalars
from fusec.read.dump.shapes import ShapeDomains
from fusec.read.dump.statements import Statement, cast_types
from fusec.read.dump.tensors import axis_fields
from fusec.read.syntax import Node, suggestion
from fusec.symbolic import ONE, Expr

_REDUCER_NAMES = {"logical_and": "and", "logical_or": "or", "xor": "bitwise_xor"}
_RANDOM = {  # the distribution, and how many parameters it takes
    "rng_uniform": ("uniform", 0),
    "rng_uniform_range": ("uniform", 2),
    "rng_normal_standard": ("normal", 0),
    "rng_normal_general": ("normal", 2),
}


class OpReader(CompositeReader):
    def __init__(self, scalars: Scalars, domains: ShapeDomains) -> None:
        super().__init__(scalars, domains)
        self.default_pads: list[str] = []
        self._seed: str | None = None
        self._streams = 0
        self._readers: dict[str, Callable[[Statement, str], None]] = {
            **dict.fromkeys(FUNCTIONS, self._elementwise),
            **dict.fromkeys(("permute", "reshape", "expand", "repeat"), self._rearrange),
            **dict.fromkeys(("indexSelect", "torchGather", "takeAlongAxis"), self._gather),
            **dict.fromkeys(("take", "select", "embedding"), self._take),
            **dict.fromkeys(("full", "iota", "eye"), self._factory),
            **dict.fromkeys(("reduction", "Welford"), self._reduction),
            **dict.fromkeys(_RANDOM, self._random),
            "broadcast": self._broadcast,
            "squeeze": self._squeeze,
            "slice": self._slice,
            "pad": self._pad,
            "cat": self._cat,
            "scatter": self._scatter,
            "scan": self._scan,
            "sort": self._sort,
            **dict.fromkeys(("argsort", "topk"), self._order),
            **dict.fromkeys(("matmul", "linear"), self._product),
            "mma": self._mma,
            "indexPutAccumulate": self._index_put,
            "bit_ceil": self._bit_ceil,
        }

    def read(self, statement: Statement) -> None:
        reader = self._readers.get(statement.function)
        if reader is None:
            name = statement.value.text
            raise statement.value.refusal(f"unknown op {name}{suggestion(name, self._readers)}")
        function, count = statement.function, len(statement.results)
        wanted = 2 if function in ("sort", "topk") else 1
        if count != wanted and function not in ("reduction", "Welford"):
            raise Refusal(f"{function} has {wanted} result(s), not {count}")
        self.builder.begin(statement.results[0])
        with self.domains.blaming_the_schedule(statement.results):
            reader(statement, statement.results[0])

    def _sort(self, statement: Statement, name: str) -> None:
        x, axes = self._tensor(statement.arguments(1)[0])
        axis, wanted = self._dim(statement.option("dim"), axes), [like(each) for each in axes]
        op = Sort(tuple(statement.results), (x,), axis, self._flag(statement, "descending"))
        self._define(op, *(self.domains.result(each, wanted) for each in statement.results))

    def _elementwise(self, statement: Statement, name: str) -> None:
        function = self.scalars.function(statement.value)
        operands = [self._operand(arg) for arg in statement.arguments(FUNCTIONS[function].arity)]
        if function in ROUNDINGS and not self.fusion.dtype_of(operands[0]).is_float:
            function = "cast"  # by way of a double, a large integer would lose its low bits
        self._apply(name, function, operands)
        if cast := cast_types(statement.value):
            dtype = self.fusion[name].dtype
            if cast[1].numpy != dtype.numpy and not (cast[1].is_integer and dtype.is_integer):
                raise Refusal(f"this casts to {cast[1]}, but {name} is {dtype}")

    def _rearrange(self, statement: Statement, name: str) -> None:
        kind = statement.function
        listed = kind == "expand" and len(statement.args) == 2
        x, axes = self._tensor(statement.arguments(1 + listed)[0])
        if kind == "permute":
            result = self.domains.permuted(name, axes)
        elif kind == "reshape" and not self.domains.spelled[name].mention.first("axis"):
            self._define(Squeeze((name,), (x,), (True,) * len(axes)), self.domains.result(name, []))
            return
        elif kind == "reshape":
            x, axes = (x, axes) if axes else self._with_one_axis(x)
            result = self.domains.reshaped(name, axes, self.scalars.inferred)
        elif listed and len(sizes := self._sizes(statement.args[1])) == len(axes):
            wanted = [
                Axis(-1, AxisKind.BROADCAST, ONE, size)
                if axis.is_broadcast and size.constant not in (1, -1)
                else like(axis)
                for axis, size in zip(axes, sizes, strict=True)
            ]
            result = self.domains.result(name, wanted)
        else:
            result = self.domains.expanded(name, axes)
        if kind == "repeat":  # its root may still show the broadcast that it tiles
            result = result._replace(root=result.logical)
        self._define(Rearrange((name,), (x,), kind), result)

    def _with_one_axis(self, x: str) -> tuple[str, Domain]:
        x = self.builder.broadcast(x, [True])
        return x, self.fusion[x].axes

    def _flags(self, statement: Statement) -> tuple[bool, ...] | None:
        if "flags" not in statement.options:
            return None
        return tuple(bool(self.scalars.integer(f)) for f in self._items(statement.option("flags")))

    def _broadcast(self, statement: Statement, name: str) -> None:
        x, axes = self._tensor(statement.arguments(1)[0])
        flags = self._flags(statement) or self.domains.broadcast_flags(name, axes)
        if flags.count(False) != len(axes):
            raise Refusal(
                f"{x} has {len(axes)} axes, but the flags keep {flags.count(False)}; "
                f"if it is scheduled, {ASK}"
            )
        old = iter(axes)
        wanted = [sized(ONE) if new else like(next(old)) for new in flags]
        self._define(Broadcast((name,), (x,), flags), self.domains.result(name, wanted))

    def _squeeze(self, statement: Statement, name: str) -> None:
        x, axes = self._tensor(statement.arguments(1)[0])
        flags = self._flags(statement) or self.domains.squeeze_flags(name, axes)
        if len(flags) != len(axes):
            raise Refusal(f"{x} has {len(axes)} axes, but there are {len(flags)} flags")
        wanted = [like(axis) for axis, gone in zip(axes, flags, strict=True) if not gone]
        self._define(Squeeze((name,), (x,), flags), self.domains.result(name, wanted))

    def _slice(self, statement: Statement, name: str) -> None:
        operand, bounds = statement.arguments(2)
        x, axes = self._tensor(operand)
        ranges = [self._sizes(each) for each in self._items(bounds)]
        if len(ranges) != len(axes) or any(each[2:] != [ONE] for each in ranges):
            raise Refusal(f"slice takes {{start, stop, 1}} for each of the {len(axes)} axes of {x}")
        widths = [(-each[0], each[1] - axis.size) for each, axis in zip(ranges, axes, strict=True)]
        self._define(Rearrange((name,), (x,), "slice"), self.domains.resized(name, axes, widths))

    def _pad(self, statement: Statement, name: str) -> None:
        operand, listed = statement.arguments(2)
        x, axes = self._tensor(operand)
        widths = self._sizes(listed)
        if len(widths) != 2 * len(axes):
            raise Refusal(f"pad takes two widths for each of the {len(axes)} axes of {x}")
        result = self.domains.resized(name, axes, list(zip(widths[::2], widths[1::2], strict=True)))
        fill: Operand = Constant(0, result.dtype)
        if "value" in statement.options:
            fill = self._operand(statement.options["value"])
        else:
            self.default_pads.append(name)
        self._define(Pad((name,), (x, fill)), result)

    def _cat(self, statement: Statement, name: str) -> None:
        if len(statement.args) < 2:
            raise Refusal("cat takes its padded operands, then an axis")
        parts = tuple(self._tensor(arg)[0] for arg in statement.args[:-1])
        wanted = self._meet(parts)
        axis = self._dim(statement.args[-1], tuple(wanted))
        ends = cat_ends(self.fusion, parts, axis)
        if "ends" in statement.options:
            ends = tuple(self._sizes(statement.options["ends"]))
        if ends is not None and len(ends) == len(parts):
            self._define(Cat((name,), parts, axis, ends), self.domains.result(name, wanted))
            return
        self.fusion.warn(
            f"the pads that lead to {name} are not in the text, "
            "so fusec adds its operands, which must be padded with zeros",
            statement.line.location,
        )
        total: Operand = parts[0]
        for part in parts[1:]:
            total = self.builder.elementwise("add", total, part)
        self._apply(name, "cast", [total])

    def _factory(self, statement: Statement, name: str) -> None:
        op: Op
        if statement.function == "full":
            shape, value = statement.arguments(2)
            sizes, op = self._sizes(shape), Elementwise((name,), (self._operand(value),), "set")
        elif statement.function == "iota":
            length, *operands, _ = statement.arguments(4)
            sizes = [self.scalars.size(length)]
            op = Iota((name,), tuple(map(self._operand, operands)))
        else:
            sizes, op = [self.scalars.size(statement.arguments(2)[0])] * 2, Eye((name,), ())
        result = self._made(name, sizes, checked=statement.function != "eye")
        self._define(op, result)

    def _made(self, name: str, sizes: list[Expr], checked: bool = True) -> Tensor:
        result = self.domains.result(name, [sized(size) for size in sizes])
        if len(result.root) != len(sizes):
            raise Refusal(f"{name} has {len(result.root)} axes, but {len(sizes)} sizes are given")
        for axis, size in zip(result.root, sizes, strict=True) if checked else ():
            self.builder.require(axis.size, "==", size, f"{name} must have the sizes given for it")
        return result

    def _random(self, statement: Statement, name: str) -> None:
        distribution, count = _RANDOM[statement.function]
        args = statement.arguments(min(max(count + 2, len(statement.args)), count + 4))
        sizes, parameters = self._sizes(args[0]), args[1 : count + 1]
        if "seed" in statement.options:
            args = [*args[: count + 2], statement.option("seed"), statement.option("offset")]
        state = self._random_state([self._operand(arg) for arg in args[count + 2 :]])
        if not parameters:
            self._define(Random((name,), state, distribution), self._made(name, sizes))
            return
        low, scale = map(self._operand, parameters)
        if distribution == "uniform":
            scale = self.builder.elementwise("sub", scale, low)
        draw = self.builder.rand if distribution == "uniform" else self.builder.randn
        self._apply(name, "add", [self.builder.elementwise("mul", draw(sizes, *state), scale), low])

    def _random_state(self, given: list[Operand]) -> tuple[Operand, Operand]:
        """The seed and the offset. nvFuser prints a seed if one was given, but never an offset."""
        if len(given) == 2:
            return given[0], given[1]
        if given:
            message = "a dump gives a random op's seed but not its offset; fusec takes 0, 1, ..."
            self.fusion.note(f"{message} (write it after the seed)", self.builder.location)
        elif self._seed is None:
            taken = "seed" in self.scalars.values or "seed" in self.domains.spelled
            self._seed = self.builder.scalar_input("rng.seed" if taken else "seed", DType.INT64)
        self._streams += 1
        return given[0] if given else str(self._seed), Constant(self._streams - 1, DType.INT64)

    def _take(self, statement: Statement, name: str) -> None:
        if statement.function == "select":
            x, axes = self._tensor(statement.arguments(1)[0])
            index = statement.option("index")
            axis = self._axis_of(x, statement.option("axis"))
        elif statement.function == "embedding":
            if "max_norm" in statement.options:
                raise Refusal("an embedding with max_norm is outside this release")
            index, table = statement.arguments(2)
            (x, axes), axis = self._tensor(table), 0
        else:
            table, index = statement.arguments(2)
            x, axes = self._tensor(table)
            axis = self._dim(statement.option("dim"), axes)
        self._taken(name, x, self._operand(index), axis)

    def _taken(self, name: str, x: str, index: Operand, axis: int) -> None:
        axes, own = self.fusion[x].axes, self.builder.axes(index)
        wanted = [like(each) for each in (*axes[:axis], *own, *axes[axis + 1 :])]
        self._define(Take((name,), (x, index), axis, len(own)), self.domains.result(name, wanted))

    def _axis_of(self, x: str, node: Node) -> int:
        """The position of an axis that is given as a number, or spelled out."""
        axes = self.fusion[x].axes
        if node.kind != "axis":
            return self._dim(node, axes)
        named = self.domains.spelled[x].axes.get(axis_fields(node)[2])
        extent = self.scalars.size(node.args[0])
        found = [named] if named else [axis for axis in axes if axis.extent == extent]
        if len(found) != 1 or found[0] not in axes:
            raise node.refusal(f"this must name one logical axis of {x}")
        return axes.index(found[0])

    def _gather(self, statement: Statement, name: str) -> None:
        kind = statement.function
        (x, table), (index, own) = map(self._tensor, statement.arguments(2))
        axis = self._axis_of(x, statement.option("dim"))
        if kind == "indexSelect" and len(own) == 1 < len(table):
            self._taken(name, x, index, axis)
            return
        if len(own) != len(table):
            raise Refusal(f"{x} has {len(table)} axes, so its index needs as many, not {len(own)}")
        wanted = [
            like(b) if position == axis or kind == "torchGather" else like(a, b)
            for position, (a, b) in enumerate(zip(table, own, strict=True))
        ]
        self._define(Gather((name,), (x, index), axis, kind), self.domains.result(name, wanted))

    def _scatter(self, statement: Statement, name: str) -> None:
        x, base = self._tensor(statement.option("in", "self"))
        index, own = self._tensor(statement.option("idx"))
        masks = [statement.options["mask"]] if "mask" in statement.options else []
        operands = x, index, *map(self._operand, [statement.option("src"), *masks])
        accumulate = None
        if "accumulate" in statement.options:
            accumulate = self._reducer(statement.option("accumulate"), ("add", "mul", "max", "min"))
        op = Scatter((name,), operands, self._dim(statement.option("dim"), base), accumulate)
        self._define(op, self.domains.scattered(name, base, own))

    def _reducer(self, node: Node, legal: Sequence[str]) -> str:
        reducer = _REDUCER_NAMES.get(node.text, node.text)
        if reducer in ("fmax", "fmin") and (self.scalars.nan_returning or reducer not in legal):
            reducer = reducer[1:]
        if reducer not in legal:
            raise node.refusal(f"unknown op {node.text}; the choices are {', '.join(legal)}")
        return reducer

    def _scan(self, statement: Statement, name: str) -> None:
        legal = [row.name for row in REDUCERS.values() if row.scans]
        row = REDUCERS[self._reducer(statement.option("op_type"), legal)]
        count = 1 if row.element else len(row.parts)
        operands = tuple(self._tensor(arg)[0] for arg in statement.arguments(count))
        if "init" in statement.options and len(row.parts) > 1:
            raise Refusal(f"a scan with {row.name} takes no init")
        wanted, reverse = self._meet(operands), self._flag(statement, "reverse")
        axis = self._dim(statement.option("dim"), tuple(wanted))
        self._from(
            statement.options.get("init"),
            self.domains.result(name, wanted),
            lambda result: Scan((result,), operands, row.name, axis, reverse),
        )

    def _reduction(self, statement: Statement, name: str) -> None:
        args = statement.args
        if statement.function == "Welford":
            reducer = "welford"
            start = next(
                (i for i, arg in enumerate(args) if arg.kind == "initial_value"), len(args)
            )
            if args[start:] and args[-1].args[:1] and args[-1].args[0].text != "0":
                raise Refusal("a Welford that starts from a count above 0 is outside this release")
            args = [part.args[0] for part in args[:start] if part.args]
        else:
            legal = [row.name for row in REDUCERS.values() if row.reduces]
            reducer = self._reducer(word := statement.option("op"), legal)
            if reducer in ("and", "or") and self.domains.spelled[name].dtype is not DType.BOOL:
                if word.text != reducer:
                    raise word.refusal(f"{word.text} gives a bool, and {name} is none")
                reducer = f"bitwise_{reducer}"  # old dumps have one word for both
        parts = len(REDUCERS[reducer].roles(len(statement.results)))
        if len(statement.results) != parts or len(args) not in (1, parts):
            raise Refusal(f"{reducer} has {parts} result(s), and one operand or as many")
        operands = (self._tensor(args[0])[0], *map(self._operand, args[1:]))
        wanted = self._meet(operands)
        results = [self.domains.result(name, wanted, reduces=True)]
        for each in statement.results[1:]:
            results.append(self.domains.result(each, results[0].root, reduces=True))
        if parts > 1:
            self._define(Reduce(tuple(statement.results), operands, reducer), *results)
        else:
            start_value = statement.options.get("initial")
            kind = Matmul if self._flag(statement, "matmul") else Reduce
            self._from(start_value, results[0], lambda r: kind((r,), operands, reducer))

    def _from(
        self, node: Node | None, result: Tensor, make: Callable[[str], Reduce | Scan]
    ) -> None:
        """Define a reduction or a scan. A start that is not the identity is one more op."""
        op = make(result.name)
        start = self._operand(node) if node else None
        neutral = identity(op.reducer, [result.dtype])[0].value
        extreme = op.reducer.endswith(("max", "min"))
        if isinstance(start, Constant) and result.dtype.is_integer and extreme:
            low, high = result.dtype.limits  # a narrow type may start from the limit of a wide one
            start = start._replace(value=min(max(start.value, low), high))
        if start is None or (isinstance(start, Constant) and start.value == neutral):
            self._define(op, result)
            return
        inner = self.fusion.fresh_name(f"{result.name}.1")
        self._define(make(inner), result._replace(name=inner, memory=Memory.LOCAL, compute_at=0))
        axes = tuple(map(self.fusion.twin, result.axes))
        outer = Tensor.plain(result.name, result.dtype, axes, result.location)
        final = Elementwise((result.name,), (inner, start), op.reducer)
        self._define(final, outer._replace(memory=result.memory))
