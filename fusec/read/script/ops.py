"""`fd.ops`: each op as calls on the builder. A method's parameters are the op's."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from fusec.errors import Refusal
from fusec.ir.build_values import Value, as_operand
from fusec.ir.builder import Builder, Range
from fusec.ir.dtypes import DType
from fusec.ir.ops import Operand, Pad
from fusec.ir.resizes import widths_of
from fusec.read.script.calls import call
from fusec.read.script.pointwise import POINTWISE
from fusec.read.script.random_ops import RandomOps
from fusec.read.script.values import Val, integer, listed, operand_of
from fusec.read.syntax import shorten, suggestion
from fusec.symbolic import ONE, ZERO

_REDUCERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
_SCANS = {"cum" + name: reducer for name, reducer in _REDUCERS.items()}
_METHOD_NAMES = """
    add_alpha addcmul argsort at broadcast broadcast_in_dim cast cat clamp embedding_fwd expand full
    gather index_select iota linear logical_right_shift matmul normal pad permute rand_like
    randn_like reshape scatter segment_set select set shape sign size slice squeeze stride_order
    sub_alpha take_along_axis tensor_sizes topk triu truediv uniform var var_mean welford
"""
_METHODS = _METHOD_NAMES.split()
_POSITIONS = {  # of the operands of pointwise ops
    **dict.fromkeys(("arg", "arg1", "lhs", "input", "condition"), 0),
    **dict.fromkeys(("arg2", "rhs", "other", "threshold"), 1),
    **dict.fromkeys(("arg3", "value", "weight"), 2),
}
_NOT_OFFERED = {
    "attention": "sdpfa_fwd sdpfa_bwd",
    "a grouped or scaled matrix product": "grouped_mm scaled_mm cutlass_nvfp4_grouped_mm "
    "preprocess_grouped_matmul_input_sf",
    "block quantization as one op": "nv_block_quantize nv_grouped_block_quantize",
    "complex arithmetic": "complex real imag",
}


def memory_order(stride_order: Sequence[int], rank: int) -> list[int]:
    """The axes, outermost first, from each one's place counted from the innermost."""
    places = [place % rank if -rank <= place < rank else rank for place in stride_order]
    if sorted(places) != list(range(rank)):
        raise Refusal(f"stride_order must hold each of 0 to {rank - 1} once")
    return sorted(range(rank), key=lambda axis: -places[axis])


def _as_spelled_today(
    name: str, args: list[Any], options: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    options.pop("original_shape", None)
    lists = [each for each in (*args, *options.values()) if isinstance(each, list | tuple)]
    if name in ("reshape", "squeeze") and len(lists) == 2:
        return [*args[:1], *args[2:]], options  # the first is the ignorable `original_shape`
    if name == "full" and "shape" in options:
        return [options.pop("shape"), *args], options
    if name in _REDUCERS and len(args) == 2 and isinstance(args[1], DType):
        return args[:1], {"dtype": args[1], **options}
    if name in POINTWISE and name not in _METHODS:
        for word in sorted(options, key=lambda word: _POSITIONS.get(word, -1)):
            if _POSITIONS.get(word) != len(args):
                raise Refusal(f"{name} takes no {word} here: give its operands by position")
            args = [*args, options[word]]
    return args, options


class Ops(RandomOps):
    def __init__(
        self,
        builder: Builder,
        seed: Callable[[], Operand],
        concretized: Callable[[Operand], Operand],
    ) -> None:
        super().__init__(builder, seed)
        self._concretized = concretized
        self.orders: dict[Operand, list[int]] = {}  # that `stride_order` asks of an output

    def call(self, name: str, args: list[Any], options: dict[str, Any]) -> Any:
        """The value of `fd.ops.NAME(...)`."""
        args, options = _as_spelled_today(name, args, options)
        if name in _METHODS:
            result = call(name, getattr(self, name), args, options)
        elif name in _REDUCERS:
            result = call(name, partial(self._reduce, _REDUCERS[name]), args, options)
        elif name in _SCANS:
            result = call(name, partial(self._scan, _SCANS[name]), args, options)
        elif name in POINTWISE:
            result = self.apply(POINTWISE[name], *map(operand_of, args))
        else:
            for feature, names in _NOT_OFFERED.items():
                if name in names.split():
                    raise Refusal(f"{name} is {feature}, which fusec does not offer")
            known = [*_METHODS, *_REDUCERS, *_SCANS, *POINTWISE]
            raise Refusal(f"unknown op {shorten(name)}{suggestion(name, known)}")
        if type(result) in (list, tuple):
            return [Val(self._concretized(each)) for each in result]
        return Val(self._concretized(result))

    def _tensor(self, x: Operand) -> str:
        return self.builder.broadcast(x, ())

    # Sizes

    def shape(self, x: Operand) -> list[Operand]:
        return [self.size(x, dim) for dim in range(len(self.builder.axes(x)))]

    tensor_sizes = shape

    def size(self, x: Operand, dim: int) -> Operand:
        return as_operand(self.builder.shape(x)[self.builder.position(dim, x)])

    def at(self, vector: Any, index: Operand) -> Operand:
        values, position = listed(vector, "the vector of at"), integer(Val(index), "the index")
        if not -len(values) <= position < len(values):
            raise Refusal(f"the vector has {len(values)} values, and so no index {position}")
        return operand_of(values[position])

    # Copies and shapes

    def set(self, x: Operand) -> Operand:
        return self.builder.set(x)

    def segment_set(self, x: Operand) -> Operand:
        return self.builder.elementwise("segmenter_set", x)

    def stride_order(self, x: Operand, stride_order: list[int]) -> Operand:
        order = memory_order(stride_order, len(self.builder.axes(x)))
        result = self.builder.set(self.builder.dense(x))
        self.orders[result] = order
        return result

    def permute(self, x: Operand, dims: list[int]) -> str:
        return self.builder.permute(x, dims)

    def reshape(self, x: Operand, shape: list[Operand]) -> str:
        return self.builder.reshape(x, shape)

    def broadcast(self, x: Operand, is_broadcast_dim: list[int]) -> str:
        kept, rank = is_broadcast_dim.count(0), len(self.builder.axes(x))
        if kept != rank:
            raise Refusal(f"{self.builder.describe(x)} has {rank} axes, but the flags keep {kept}")
        return self.builder.broadcast(x, [bool(flag) for flag in is_broadcast_dim])

    def expand(self, x: Operand, shape: Sequence[Operand]) -> str:
        own, sizes = self.builder.shape(x), [self.builder.size(each) for each in shape]
        if len(own) == len(sizes) and all(n in (-1, m) for n, m in zip(sizes, own, strict=True)):
            return self._tensor(x)
        return self.builder.expand(x, shape)

    def broadcast_in_dim(self, x: Operand, shape: list[Operand], broadcast_dims: list[int]) -> str:
        rank = len(shape)
        kept = [dim % rank for dim in broadcast_dims if -rank <= dim < rank]
        if len(kept) != len(broadcast_dims) or kept != sorted({*kept}):
            raise Refusal(f"broadcast_dims must be rising axes of the result, which has {rank}")
        return self.expand(self.broadcast(x, [dim not in kept for dim in range(rank)]), shape)

    def squeeze(self, x: Operand, dims: list[int], squeeze_expanded: bool = False) -> str:
        x = self._tensor(x)
        axes = self.builder.axes(x)
        gone = [self.builder.position(dim, x) for dim in dims]
        repeated = [at for at in gone if axes[at].expanded is not None]
        return self.builder.squeeze(
            self.builder.slice(x, dict.fromkeys(repeated, (ZERO, ONE))), gone
        )

    def slice(
        self,
        x: Operand,
        start_indices: list[Operand],
        end_indices: list[Operand],
        strides: Sequence[int] = (),
        manual_normalization: bool = False,
    ) -> str:
        builder, shape = self.builder, self.builder.shape(x)
        if not len(shape) == len(start_indices) == len(end_indices):
            raise Refusal(f"slice needs a start and an end for each of the {len(shape)} axes")
        if any(step != 1 for step in strides):
            raise Refusal("the strides of a slice must be 1")
        bounds = {}
        for at, (start, end) in enumerate(zip(start_indices, end_indices, strict=True)):
            bounds[at] = builder.size(start), builder.size(end)
            if any(each.range[1] < 0 for each in bounds[at]):
                raise Refusal("a slice's start and end must not be negative")
            if not manual_normalization:
                bounds[at] = builder.slice_bounds(Range(*bounds[at]), ONE, shape[at])
        return builder.slice(self._tensor(x), bounds)

    def pad(self, x: Operand, pad_widths: list[Operand], value: Value = 0) -> str:
        rank = len(self.builder.axes(x))
        if len(pad_widths) % 2 or len(pad_widths) > 2 * rank:
            raise Refusal(f"pad needs two widths for each of at most {rank} axes")
        pairs = [pad_widths[at : at + 2] for at in range(0, len(pad_widths), 2)]
        return self.builder.pad(x, [[ZERO, ZERO]] * (rank - len(pairs)) + pairs[::-1], value)

    def cat(self, tensors: list[Operand], dim: int = 0, manual_padding: bool = False) -> Operand:
        builder = self.builder
        if not manual_padding or not tensors:
            return builder.cat(tensors, axis=dim)
        axis, parts, start = self.builder.position(dim, tensors[0]), [], ZERO
        for x in map(self._tensor, tensors):
            pad, widths = self.fusion.definitions.get(x), widths_of(self.fusion[x])
            before, after = widths.pop(axis) if axis < len(widths) else (ONE, ONE)
            if not isinstance(pad, Pad) or any(pair != (ZERO, ZERO) for pair in widths):
                # Each is 0 outside its own part, wherever that is.
                total = reduce(partial(self.apply, "add"), tensors)
                return builder.cast(total, self.promoted(tensors))
            parts.append((pad.operands[0], before - start))
            start += builder.shape(pad.operands[0])[axis]
        for gap in (*(gap for _, gap in parts), after):
            builder.require(gap, "==", ZERO, "the pads of a cat must leave room for just its parts")
        return builder.cat([part for part, _ in parts], axis=axis)

    # Reductions, scans, order and products

    def _narrowed(self, result: Operand, dtype: DType) -> Operand:
        """Floats are accumulated in `float` or wider, and then have their own type again."""
        return self.builder.cast(result, dtype) if dtype.is_float else result

    def _reduce(
        self,
        reducer: str,
        x: Operand,
        dims: list[int] | None = None,
        keepdim: bool = False,
        dtype: DType | None = None,
    ) -> Operand:
        x = self.builder.cast(self._tensor(x), dtype or self.fusion.dtype_of(x))
        result = self.builder.reduce(reducer, x, dims, keepdim)
        if dtype and dtype is not DType.BOOL:
            return self.builder.cast(result, dtype)
        return self._narrowed(result, self.fusion.dtype_of(x))

    def welford(self, x: Operand, dims: list[int] | None = None) -> tuple[str, ...]:
        return self.builder.welford(x, dims)

    def var(
        self,
        x: Operand,
        dims: list[int] | None = None,
        correction: Value = 1,
        keepdim: bool = False,
    ) -> Operand:
        return self.builder.var(x, axis=dims, keepdims=keepdim, correction=correction)

    def var_mean(
        self,
        x: Operand,
        dims: list[int] | None = None,
        correction: Value = 1,
        keepdim: bool = False,
    ) -> list[str]:
        return self.builder.var_mean(x, dims, keepdim, correction)

    def _scan(self, reducer: str, x: Operand, dim: int) -> Operand:
        return self._narrowed(self.builder.scan(reducer, x, dim), self.fusion.dtype_of(x))

    def argsort(self, x: Operand, dim: int, descending: bool = False, stable: bool = False) -> str:
        return self.builder.argsort(x, axis=dim, descending=descending)

    def topk(
        self, x: Operand, k: Operand, dim: int = -1, largest: bool = True, sorted: bool = False
    ) -> list[Operand]:
        values, indices = self.builder.topk(x, k, axis=dim, largest=largest)
        return [self._narrowed(values, self.fusion.dtype_of(x)), indices]

    def matmul(self, x: Operand, y: Operand) -> Operand:
        return self._narrowed(self.builder.matmul(x, y), self.promoted([x, y]))

    def linear(self, x: Operand, weight: Operand, bias: Operand | None = None) -> Operand:
        return self._narrowed(self.builder.linear(x, weight, bias), self.promoted([x, weight]))

    # Indexing

    def index_select(self, x: Operand, index: Operand, dim: int) -> str:
        axis, rank = self.builder.position(dim, x), len(self.builder.axes(index))
        if rank == len(self.builder.axes(x)):
            index = self.squeeze(index, [at for at in range(rank) if at != axis])
        elif rank > 1:
            raise Refusal("the index of index_select has one axis, or is broadcast to the table's")
        picks = index if rank else self.builder.broadcast(index, [True])
        return self.builder.index_select(x, picks, axis=axis)

    def select(self, x: Operand, index: Operand, dim: int) -> str:
        if self.builder.axes(index):
            raise Refusal("the index of select is a scalar")
        return self.builder.index_select(x, index, axis=dim)

    def gather(self, x: Operand, index: Operand, dim: int) -> str:
        return self.builder.gather(x, index, axis=dim)

    def take_along_axis(self, x: Operand, index: Operand, dim: int) -> str:
        axis, table, picks = (
            self.builder.position(dim, x),
            self.builder.shape(x),
            self.builder.shape(index),
        )
        for at, (one, other) in enumerate(zip(table, picks, strict=False)):
            if at != axis and 1 not in (one, other):
                reason = f"the table and the index of take_along_axis must agree on axis {at}"
                self.builder.require(one, "==", other, reason)
            elif at != axis:
                table[at] = picks[at] = other if one == 1 else one
        return self.gather(self.expand(x, table), self.expand(index, picks), axis)

    def scatter(self, x: Operand, index: Operand, src: Operand, dim: int) -> str:
        return self.builder.scatter(x, index, src, axis=dim)

    def embedding_fwd(
        self,
        x: Operand,
        weight: Operand,
        padding_idx: object = None,
        max_norm: object = None,
        norm_type: object = None,
        scale_grad_by_freq: object = None,
        sparse: object = None,
    ) -> str:
        """Of the options, only `max_norm` would change the result."""
        if max_norm is not None:
            raise Refusal(
                "embedding_fwd with max_norm rescales the table, which fusec does not offer"
            )
        return self.builder.index_select(weight, x, axis=0)

    # Making tensors

    def full(self, shape: list[Operand], value: Operand, dtype: DType) -> str:
        return self.builder.full(shape, value, dtype)

    def iota(
        self, length: Operand, start: Value = 0, step: Value = 1, dtype: DType = DType.INT64
    ) -> str:
        return self.builder.iota(length, start, step, dtype)

    def triu(self, x: Operand, diagonal: Value = 0) -> Operand:
        builder = self.builder
        rows, columns = (builder.shape(x)[self.builder.position(dim, x)] for dim in (-2, -1))
        first = builder.broadcast(builder.iota(rows, diagonal), [False, True])
        is_kept = builder.elementwise(
            "le", first, builder.broadcast(builder.iota(columns), [True, False])
        )
        return self.apply("where", is_kept, x, False)
