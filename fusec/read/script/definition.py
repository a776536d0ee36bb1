"""A `FusionDefinition`: its inputs, its outputs, and the names of its values."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import count
from typing import Any

from fusec.errors import Refusal
from fusec.ir.builder import Builder
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant, Operand
from fusec.ir.sizes import equal_sizes, open_requirements, size_requirements, substitute_sizes
from fusec.read.script.calls import call
from fusec.read.script.examples import Example
from fusec.read.script.ops import Ops, memory_order
from fusec.read.script.pointwise import typed_constant
from fusec.read.script.values import Val, integers, listed, noun, operand_of
from fusec.read.syntax import NAMED_CONSTANTS, shorten
from fusec.symbolic import ONE, ZERO, Expr, Symbol, symbol


def _gives_strides(args: list[Any], options: dict[str, Any]) -> bool:
    """Whether it is `define_tensor(sizes, strides)`, and not `define_tensor(shape, contiguity)`."""
    match args:
        case [[*sizes], [*strides], *_] if strides and -1 not in sizes:
            return all(type(each) is int for each in strides)
    return "sizes" in options or "strides" in options


class Definition:
    def __init__(self, variables: Collection[str], arguments: Sequence[Any] = ()) -> None:
        self.builder = Builder()
        self.fusion = self.builder.fusion
        self.ops = Ops(self.builder, self._seed_input, self._concretized)
        self._arguments = arguments  # of `execute`, if they are to decide which axes broadcast
        self.examples: dict[str, Example] = {}  # of the inputs that were defined by one
        self.target = ""  # the variable that the next input is assigned to
        self.seed: str | None = None  # the input that random ops use if they are given none
        self._variables = {*variables, *NAMED_CONSTANTS}
        self._made_up: set[str] = set()
        self._counters: dict[str, count[int]] = {}

    def call(self, name: str, args: list[Any], options: dict[str, Any]) -> Any:
        """The value of `fd.NAME(...)`."""
        if name == "define_tensor" and _gives_strides(args, options):
            return call(name, self._define_by_strides, args, options)
        if name == "define_tensor" and "ndims" in options:
            args = [options.pop("ndims"), *args]
        if name == "define_tensor" and args and type(args[0]) is int:
            args = [[-1] * min(args[0], 64), *args[1:]]
        if name in ("define_scalar", "define_constant") and args and isinstance(args[0], DType):
            args = [None, *args]
        methods: dict[str, Callable[..., Any]] = {
            "define_tensor": self._define_tensor,
            "from_pytorch": self._from_pytorch,
            "define_scalar": self._define_scalar,
            "define_constant": self._define_scalar,
            "define_vector": self._define_vector,
            "add_output": self._add_output,
        }
        if name not in methods:
            raise Refusal(f"a definition's {shorten(name)} is Python that needs running")
        return call(name, methods[name], args, options)

    # Names

    def made_up(self, stem: str, first: int | None = None) -> str:
        """A name that nothing else has or will have. With no `first` number, `stem` is tried."""
        name = stem if first is None else ""
        numbers = self._counters.setdefault(stem, count(2 if first is None else first))
        while not name or name in self._variables or name in self._made_up:
            name = f"{stem}{next(numbers)}"
        self._made_up.add(name)
        return name

    def name_for(self, variable: str, is_final: bool) -> str:
        """A variable that is assigned several times lends its own name to an input, or the last."""
        name = re.sub(r"\W", "_", variable, flags=re.ASCII)
        if name != variable or name in NAMED_CONSTANTS:
            return self.made_up(name)
        is_free = is_final and name not in self.fusion.tensors
        return name if is_free else self.made_up(f"{name}_", 1)

    def named(self, value: Operand, name: str, is_output: bool) -> Operand:
        order = self.ops.orders.pop(value, None)
        if is_output and self.fusion.is_tensor(value):
            value = self.builder.dense(value)
        result = self.builder.name(value, name)
        if order:
            self.ops.orders[result] = order
        return result

    def _input_name(self) -> str:
        variable, self.target = self.target, ""
        if variable:
            return self.name_for(variable, True)
        return self.made_up("input", len(self.fusion.inputs))

    def _seed_input(self) -> str:
        self.seed = self.seed or self.builder.scalar_input(self.made_up("seed"), DType.INT64)
        return self.seed

    def _concretized(self, value: Operand) -> Operand:
        """As in nvFuser, a computed size that the arguments make 1 is a broadcast axis."""
        fusion, builder = self.fusion, self.builder
        if not self._arguments or not fusion.is_tensor(value):
            return value
        names = [name for name in fusion.inputs if name != self.seed]
        known = example_values(fusion, dict(zip(names, self._arguments, strict=False)))
        declared = {size for name in names for size in fusion[name].shape}
        ones = {}
        for at, size in enumerate(builder.shape(value)):
            is_decided = size.names and size.names <= known.keys() and size not in declared
            if is_decided and size.evaluate(known) == 1:
                builder.require(size, "==", ONE, "the script's inputs make this size a broadcast")
                ones[at] = ZERO, ONE
        return builder.slice(str(value), ones)

    # Inputs

    def _define_tensor(
        self,
        shape: list[Operand],
        contiguity: Any = False,
        dtype: DType = DType.FLOAT,
        is_cpu: bool = False,
        stride_order: Sequence[int] = (),
    ) -> Val:
        sizes = integers([*map(Val, shape)], "shape")
        rank = len(sizes)
        if min(sizes, default=0) < -1:
            raise Refusal("a size in shape is -1, for a symbolic one, or is not negative")
        order = memory_order(stride_order, rank) if stride_order else list(range(rank))
        stored = [axis for axis in order if sizes[axis] != 1]
        flags = contiguity if isinstance(contiguity, list | tuple) else [contiguity] * rank
        if not flags:
            flags = [False] * rank
        if len(flags) not in (rank, len(stored)) or any(
            f not in (True, False, None) for f in flags
        ):
            raise Refusal(f"contiguity needs True, False or None for each of the {rank} axes")
        by_axis = dict(zip(order if len(flags) == rank else stored, flags, strict=True))
        strided = [axis for axis in stored if by_axis[axis] is not None and not by_axis[axis]]
        expanded = [axis for axis in stored if by_axis[axis] is None]
        extents = [symbol(self.made_up("i", 0)) if size == -1 else size for size in sizes]
        return Val(self.builder.input(self._input_name(), dtype, extents, order, strided, expanded))

    def _define_by_strides(
        self,
        sizes: Any,
        strides: list[int],
        dtype: DType = DType.FLOAT,
        static_sizes: bool = False,
        is_cpu: bool = False,
    ) -> Val:
        shape = integers(sizes, "sizes")
        if len(shape) != len(strides) or min([*shape, *strides], default=0) < 0:
            raise Refusal("define_tensor needs a stride for each size, and none may be negative")
        return self._from_pytorch(Example(tuple(shape), tuple(strides), dtype), static_sizes)

    def _from_pytorch(self, tensor: Any, static_sizes: bool = False) -> Val:
        if not isinstance(tensor, Example):
            raise Refusal(f"from_pytorch needs a tensor of PyTorch's, not {noun(tensor)}")
        shape, strides = tensor.shape, tensor.strides
        stored = [axis for axis, size in enumerate(shape) if size != 1 and strides[axis]]
        outward = iter(sorted(stored, key=lambda axis: (strides[axis], -axis)))
        order = [next(outward) if axis in stored else axis for axis in range(len(shape))[::-1]]
        contiguity: list[bool | None] = []
        span = 1
        for axis in order:
            contiguity.insert(0, strides[axis] == span if axis in stored else None)
            span = strides[axis] * shape[axis] if axis in stored else span
        sizes = [operand_of(size if static_sizes or size == 1 else -1) for size in shape]
        places = [order.index(axis) for axis in range(len(shape))]
        value = self._define_tensor(sizes, contiguity, tensor.dtype, False, places)
        self.examples[str(value.operand)] = tensor
        return value

    def _define_scalar(self, value: Operand | None = None, dtype: DType | None = None) -> Val:
        if value is None:
            return Val(self.builder.scalar_input(self._input_name(), dtype or DType.DOUBLE))
        if not isinstance(value, Constant):
            raise Refusal("define_scalar takes a Python number, or None for an input")
        return Val(typed_constant(value.value, dtype or value.dtype))

    def _define_vector(self, values: Any, dtype: DType | None = None) -> list[Val]:
        if not isinstance(values, int):
            return [Val(operand_of(each)) for each in listed(values, "the values of define_vector")]
        if not 0 <= values <= 64:
            raise Refusal("a vector has from 0 to 64 values")
        stem = f"{self._input_name()}_"
        names = (self.made_up(stem, 0) for _ in range(values))
        return [Val(self.builder.scalar_input(name, DType.INT64)) for name in names]

    # Outputs

    def _add_output(
        self, output: Any, alias_input: Any = None, stride_order: Sequence[int] = ()
    ) -> None:
        builder, fusion, value = self.builder, self.fusion, operand_of(output)
        if isinstance(alias_input, list | tuple):
            alias_input, stride_order = None, integers(alias_input, "stride_order")
        target = None if alias_input is None else operand_of(alias_input)
        if not isinstance(target, str | None):
            raise Refusal("alias_input must be an input of the definition, not a number")
        rank = len(builder.axes(value))
        order = memory_order(stride_order, rank) if stride_order else self.ops.orders.get(value)
        name = value if isinstance(value, str) else "."
        if "." in name:
            name = self.made_up("out", len(fusion.outputs))
        elif not self._can_be_stored(name, target):
            name = self.made_up(f"{name}_out")
        dtype = None if fusion.is_tensor(value) else fusion.dtype_of(value)
        builder.output(name, value, None if target else dtype, None if target else order, target)

    def _can_be_stored(self, name: str, target: str | None) -> bool:
        """Whether the value can be the output itself. Each `add_output` has an array of its own."""
        fusion, tensor = self.fusion, self.fusion[name]
        if tensor.is_scalar or name in fusion.inputs or name in fusion.outputs:
            return False
        is_alike = target not in fusion.tensors or fusion[str(target)].dtype is tensor.dtype
        return is_alike and all(axis.expanded is None for axis in tensor.axes)

    def finish(self) -> Fusion:
        """Sizes that the ops tie together get one name."""
        fusion = self.builder.finish()
        fusion.inputs.sort(key=lambda name: name == self.seed)  # the others have positions

        def is_size(expr: Expr) -> bool:
            return isinstance(expr.atom, Symbol) and expr.atom.name not in fusion.inputs

        ties = [r for r in size_requirements(fusion) if is_size(r.left) and is_size(r.right)]
        fusion = substitute_sizes(fusion, equal_sizes(ties))
        fusion.requirements = open_requirements(fusion.requirements)
        return fusion


def example_values(fusion: Fusion, given: dict[str, Any]) -> dict[str, bool | int | float]:
    """The sizes and scalars that these examples of the inputs give."""
    values: dict[str, bool | int | float] = {}
    for name, example in given.items():
        tensor = fusion[name]
        if tensor.is_scalar and isinstance(example, int | float):
            values[name] = typed_constant(example, tensor.dtype).value
            continue
        if tensor.is_scalar or not isinstance(example, Example):
            raise Refusal(f"{name} is given as {noun(example)}")
        is_alike = len(example.shape) == len(tensor.shape) and all(
            size == (values.setdefault(str(own), size) if own.names else own)
            for own, size in zip(tensor.shape, example.shape, strict=True)
        )
        if not is_alike:
            raise Refusal(
                f"{name} is given with the shape {list(example.shape)}, which does not fit"
            )
    return values
