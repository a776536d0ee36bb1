"""The math of a fusion, in NumPy: the oracle for everything that fusec compiles.

It moves whole arrays with reshape, transpose and pad, and shares no indexing with lowering.
"""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from math import prod
from typing import Any, assert_never

import numpy as np

from fusec.errors import Refusal
from fusec.ir import ops
from fusec.ir.axes import sizes_of
from fusec.ir.describe import describe, is_temporary
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant, Op, Operand
from fusec.ir.promotion import operand_types
from fusec.ir.tensor import Tensor
from fusec.reference.accumulations import reduce, scan, sort
from fusec.reference.layout import shape_of
from fusec.reference.memory import require_memory
from fusec.reference.numerics import Array, apply, combiner, constant_value, convert
from fusec.reference.philox import draw
from fusec.reference.rearrange import root_to_logical

IndexingOp = ops.Take | ops.Gather | ops.Scatter


def evaluate(
    fusion: Fusion,
    inputs: Mapping[str, Array],
    sizes: Mapping[str, int],
    wide: bool = False,
    lenient: bool = False,
) -> dict[str, Array]:
    """The outputs, in their logical shapes.

    With `wide`, `float` values are held and returned as float64. Conversions between types
    still round, so a cast to bfloat16 or a constant 0.1 means what it does in a kernel.
    With `lenient`, an index out of range is not refused: it reads 0, or its write is dropped.
    """
    evaluation = _Evaluation(fusion, inputs, sizes, wide)
    evaluation.lenient = lenient
    evaluation.compute(fusion.outputs)
    return {name: np.array(evaluation.values[name], order="C") for name in fusion.outputs}


def indexing_ops(fusion: Fusion) -> list[IndexingOp]:
    live = (fusion.definitions.get(name) for name in fusion.upstream(fusion.outputs))
    return [op for op in live if isinstance(op, IndexingOp)]


def check_indices(fusion: Fusion, inputs: Mapping[str, Array], sizes: Mapping[str, int]) -> None:
    """Refuse an index that is out of range, evaluating only what the indices depend on."""
    indexing = indexing_ops(fusion)
    evaluation = _Evaluation(fusion, inputs, sizes, wide=False)
    evaluation.compute([o for op in indexing for o in op.operands[1::2] if isinstance(o, str)])
    for op in indexing:
        evaluation.checked_index(op)


class _Evaluation:
    def __init__(
        self, fusion: Fusion, inputs: Mapping[str, Array], sizes: Mapping[str, int], wide: bool
    ) -> None:
        self.fusion, self.inputs, self.wide = fusion, inputs, wide
        self.sizes = {**fusion.bound, **sizes}
        for name in fusion.inputs:
            if fusion[name].is_scalar and fusion[name].dtype.is_integer and name in inputs:
                self.sizes.setdefault(name, int(inputs[name]))
        self.values: dict[str, Array] = {}
        self.lenient = False

    def compute(self, wanted: Sequence[str]) -> None:
        """Leave `wanted` in `values`; every other array is freed after its last use."""
        fusion = self.fusion
        order = fusion.upstream(wanted)
        whole = set(wanted)
        unmade = {product for name in order if (product := self.summed_product(name, whole))}

        def operands(name: str) -> list[str]:
            direct = [] if name in unmade else fusion.producers(name)
            return [
                x for each in direct for x in (fusion.producers(each) if each in unmade else [each])
            ]

        uses = Counter([*wanted, *(each for name in order for each in operands(name))])
        with np.errstate(all="ignore"):
            for name in order:
                if name not in self.values and name not in unmade:
                    self.define(name)
                for producer in operands(name):
                    uses[producer] -= 1
                    if not uses[producer]:
                        del self.values[producer]

    def summed_product(self, name: str, wanted: Set[str]) -> str | None:
        """The operand of a sum, if it is a broadcast product that nothing else needs.

        In a matrix product that would be far larger than any argument.
        """
        fusion, op, total = self.fusion, self.fusion.definitions.get(name), self.fusion[name]
        if not isinstance(op, ops.Reduce) or op.reducer != "add" or total.root != total.logical:
            return None
        product = fusion[str(op.operands[0])]
        made = fusion.definitions.get(product.name)
        if not isinstance(made, ops.Elementwise) or made.function != "mul":
            return None
        is_private = product.name not in wanted and fusion.consumers(product.name) == (name,)
        is_plain = product.dtype is total.dtype.math and product.root == product.logical
        repeat = all(
            fusion.is_tensor(x) and any(axis.is_broadcast for axis in fusion[str(x)].axes)
            for x in made.operands
        )
        return product.name if is_private and is_plain and repeat else None

    def define(self, name: str) -> None:
        tensor, op = self.fusion[name], self.fusion.definitions.get(name)
        shape = shape_of(tensor.shape, self.sizes)
        require_memory(describe(self.fusion, name), shape, 8 if self.wide else tensor.dtype.size)
        if op is None:
            self.values[name] = self.widened(np.asarray(self.inputs[name]))
            return
        for result, value in zip(op.results, self.results(op), strict=True):
            self.values[result] = np.broadcast_to(
                self.held(value, self.fusion[result].dtype), shape
            )

    def widened(self, value: Array) -> Array:
        return value.astype(np.float64) if self.wide and value.dtype == np.float32 else value

    def held(self, value: Array, dtype: DType) -> Array:
        return convert(value, DType.DOUBLE if self.wide and dtype is DType.FLOAT else dtype)

    def read(self, operand: Operand, dtype: DType | None = None) -> Array:
        if isinstance(operand, str):
            value = self.values[operand]
        elif isinstance(operand, Constant):
            value = constant_value(operand)
        else:
            value = constant_value(Constant(operand.evaluate(self.sizes), DType.INT64))
        if dtype is not None and dtype is not self.fusion.dtype_of(operand):
            value = convert(value, dtype)
        return self.widened(value)

    def results(self, op: Op) -> Sequence[Array]:
        if isinstance(op, ops.Reduce):
            return self.reduce(op)
        result = self.fusion[op.results[0]]
        shape = shape_of(sizes_of(result.root), self.sizes)
        if isinstance(op, ops.Sort):
            value = np.broadcast_to(self.read(op.operands[0]), shape)
            return sort(value, op.axis, op.descending)
        value = np.broadcast_to(self.held(self.at_root(op, shape), result.dtype), shape)
        fill = self.read(op.operands[1], result.dtype) if isinstance(op, ops.Pad) else 0
        return [root_to_logical(result, value, fill, self.sizes)]

    def at_root(self, op: Op, shape: tuple[int, ...]) -> Any:
        """The value along the result's root axes, or one that broadcasts to it."""
        assert not isinstance(op, ops.Reduce | ops.Sort)
        dtype = self.fusion[op.results[0]].dtype
        match op:
            case ops.Elementwise():
                return self.elementwise(op, dtype)
            case ops.Rearrange() | ops.Pad():
                return self.read(op.operands[0], dtype)
            case ops.Broadcast():
                new = tuple(axis for axis, flag in enumerate(op.flags) if flag)
                return np.expand_dims(self.read(op.operands[0], dtype), new)
            case ops.Squeeze():
                value = self.read(op.operands[0], dtype)
                kept = tuple(0 if gone else slice(None) for gone in op.flags)
                return value[kept] if value.size else np.zeros(shape, value.dtype)
            case ops.Cat():
                ends = (0, *shape_of(op.ends, self.sizes))
                padded = [np.broadcast_to(self.read(o, dtype), shape) for o in op.operands]
                parts = [np.split(x, ends[k : k + 2], op.axis)[1] for k, x in enumerate(padded)]
                return np.concatenate(parts, op.axis)
            case ops.Scan():
                given = [np.broadcast_to(self.read(x, dtype.math), shape) for x in op.operands]
                return scan(op.reducer, given, op.axis, op.reverse)
            case ops.Iota():
                start, step = (self.read(operand, dtype.math) for operand in op.operands)
                return start + np.arange(prod(shape)).astype(step.dtype).reshape(shape) * step
            case ops.Eye():
                return np.eye(shape[0], shape[1], dtype=bool)
            case ops.Random():
                seed, offset = (self.read(operand, DType.INT64) for operand in op.operands)
                positions = np.arange(prod(shape)).reshape(shape)
                return draw(op.distribution, seed, offset, positions, dtype)
            case ops.Take():
                index, table = self.checked_index(op)[0], self.table(op, dtype)
                return table[(slice(None),) * op.axis + (index,)]
            case ops.Gather():
                index = np.broadcast_to(self.checked_index(op)[0], shape)
                table = self.table(op, dtype)
                whole = (*shape[: op.axis], table.shape[op.axis], *shape[op.axis + 1 :])
                return np.take_along_axis(_corner(table, whole), index, op.axis)
            case ops.Scatter():
                return self.scatter(op, dtype, shape)
        assert_never(op)

    def elementwise(self, op: ops.Elementwise, dtype: DType) -> Array:
        types = operand_types(self.fusion, op)
        operands = [self.read(o, each) for o, each in zip(op.operands, types, strict=True)]
        if op.function in ("nextafter", "bit_cast"):
            operands = [convert(x, each) for x, each in zip(operands, types, strict=True)]
        elif FUNCTIONS[op.function].rule is TypeRule.CONVERT and types[0] is dtype:
            return operands[0]
        return apply(op.function, operands, dtype)

    def table(self, op: ops.Take | ops.Gather, dtype: DType) -> Array:
        """If lenient, with zeros after its end, for the indices that are out of range."""
        table = self.read(op.operands[0], dtype)
        if not self.lenient:
            return table
        shape = (*table.shape[: op.axis], 1, *table.shape[op.axis + 1 :])
        return np.concatenate([table, np.full(shape, convert(0, dtype), table.dtype)], op.axis)

    def checked_index(self, op: IndexingOp) -> tuple[Array, Array]:
        """The index, and where it counts."""
        result, table = self.fusion[op.results[0]], op.operands[0]
        index, mask = self.read(op.operands[1]), np.array(True)
        if isinstance(op, ops.Scatter):
            index = np.broadcast_to(index, shape_of(sizes_of(result.initial_loop), self.sizes))
            mask = self.read(op.operands[3], DType.BOOL) if op.operands[3:] else mask
        indexed = result if isinstance(op, ops.Scatter) else self.fusion[str(table)]
        extent = indexed.shape[op.axis].evaluate(self.sizes)
        outside = ((index < 0) | (index >= extent)) & mask
        if self.lenient:
            index, mask = np.where(outside, extent, index.astype(np.int64)), mask & ~outside
        elif outside.any():
            at = [int(i) for i in np.unravel_index(outside.argmax(), outside.shape)]
            kind = "lookup" if isinstance(op, ops.Take) else type(op).__name__.lower()
            name, made, table = (
                describe(self.fusion, x) for x in (op.operands[1], result.name, table)
            )
            kind += "" if is_temporary(result.name) else f" {made}"
            source, views = str(op.operands[1]), (ops.Broadcast, ops.Squeeze, ops.Rearrange)
            while is_temporary(source) and isinstance(self.fusion.definitions.get(source), views):
                source = self.fusion.producers(source)[0]
            if is_temporary(source):  # a subscript may have wrapped or flattened it
                problem = f"at place {at} of the index, it lies outside {table}"
                raise Refusal(f"index out of range in the {kind}: {problem}", result.location)
            raise Refusal(
                f"index out of range in the {kind}: {name}{at or ''} is "
                f"{index[tuple(at)]}, but axis {op.axis} of {table} has size {extent} "
                f"(an index must be at least 0 and less than that)",
                result.location,
            )
        return index.astype(np.int64), np.broadcast_to(mask, index.shape)

    def scatter(self, op: ops.Scatter, dtype: DType, shape: tuple[int, ...]) -> Array:
        index, mask = self.checked_index(op)
        base, source = (self.read(operand, dtype) for operand in op.operands[::2])
        result = np.array(np.broadcast_to(self.held(base, dtype.math), shape))
        updates = _corner(self.held(source, dtype.math), index.shape)[mask]
        targets = list(np.nonzero(mask))
        targets[op.axis] = index[mask]
        if op.accumulate:
            combiner(op.accumulate).at(result, tuple(targets), updates)
        else:
            result[tuple(targets)] = updates
        return result

    def contract(self, total: Tensor, product: Op) -> Array:
        shape, axes = shape_of(sizes_of(total.root), self.sizes), range(len(total.root))
        kept = [axis for axis in axes if not total.root[axis].is_reduction]
        factors = (self.read(each, total.dtype.math) for each in product.operands)
        # Or else einsum takes a factor that only repeats out of the sum, even if it is not finite.
        a, b = (
            np.broadcast_to(x, [x.shape[k] if k in kept else shape[k] for k in axes])
            for x in factors
        )
        return np.asarray(np.einsum(a, list(axes), b, list(axes), kept, optimize=True))

    def reduce(self, op: ops.Reduce) -> list[Array]:
        results = [self.fusion[name] for name in op.results]
        first, types = results[0], [result.dtype.math for result in results]
        if op.operands[0] not in self.values:
            return [self.contract(first, self.fusion.definitions[str(op.operands[0])])]
        state = [self.read(operand, t) for operand, t in zip(op.operands, types, strict=False)]
        if len(state) < len(types):  # plain elements, each a state of its own
            rest = zip(op.row.element or (), types[1:], strict=True)
            state += [self.held(np.asarray(x), t) for x, t in rest]
        reduced = [place for place, axis in enumerate(first.logical) if axis.is_reduction]
        rows = []
        identity = [self.read(each) for each in ops.identity(op.reducer, types)]
        for part, fill in zip(state, identity, strict=True):
            part = np.broadcast_to(part, shape_of(sizes_of(first.root), self.sizes))
            part = root_to_logical(first, part, fill, self.sizes)
            require_memory(describe(self.fusion, first.name), part.shape, part.itemsize)
            part = np.moveaxis(part, reduced, range(-len(reduced), 0))
            kept = part.shape[: part.ndim - len(reduced)]
            # NumPy adds pairwise, which is accurate, only along a contiguous axis.
            rows.append(np.ascontiguousarray(part.reshape(*kept, prod(part.shape[len(kept) :]))))
        return reduce(op.reducer, rows, identity)


def _corner(value: Array, shape: Sequence[int]) -> Array:
    """The leading part of an operand that may be longer than `shape`, or may broadcast to it."""
    return np.broadcast_to(value[tuple(slice(n) for n in shape[: value.ndim])], shape)
