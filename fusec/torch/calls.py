"""Running a region. PyTorch's guards have checked most of what a call could get wrong."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial, reduce
from math import prod
from operator import or_
from typing import Any, NamedTuple

import torch

from fusec.cuda import print_variant
from fusec.errors import Refusal
from fusec.ir.fusion import Fusion, Source
from fusec.lower.plan import Argument, Program, Variant
from fusec.pipeline import Options, compile_source
from fusec.reference.layout import buffer_length, logical_view, shape_of
from fusec.runtime import driver
from fusec.runtime.cache import cached_cubin
from fusec.runtime.launches import Launches, Loaded
from fusec.runtime.libraries import Torch
from fusec.runtime.strides import stride_values
from fusec.simulator.simulate import simulate
from fusec.target import VECTOR_BYTES
from fusec.torch.arrays import from_numpy, to_numpy
from fusec.torch.nodes import DTYPES, dense_strides, memory_order, value_of
from fusec.torch.reader import Reading

_MOST_PLANS = 1024
reinterpret = torch._C._dynamo.guards._reinterpret_tensor
_address_of, _strides_of = torch.Tensor.data_ptr, torch.Tensor.stride


class Compiled:
    """A fusion's program, which regions share, and one for misaligned tensors if any come."""

    def __init__(self, fusion: Fusion, options: Options) -> None:
        self._source, self._options = Source(fusion), options
        self.aligned = Loaded(compile_source(self._source, options).program)
        self._misaligned: Loaded | None = None
        self._building: Future[bytes] | None = None

    def build_ahead(self) -> None:
        """NVRTC fills the cache, on other cores, while the next regions are planned."""
        program = self.aligned.program
        source, _ = print_variant(program, 0)
        builder = ThreadPoolExecutor(1)
        self._building = builder.submit(cached_cubin, source, program.target.arch)
        builder.shutdown(wait=False)

    def choose(
        self, sizes: Mapping[str, int], addresses: Mapping[str, int]
    ) -> tuple[Loaded, Variant]:
        if self._building:
            wait([self._building])
            self._building = None
        try:
            return self.aligned, self.aligned.program.choose(sizes, addresses)
        except Refusal:
            if not any(address % VECTOR_BYTES for address in addresses.values()):
                raise
        if self._misaligned is None:
            options = self._options._replace(aligned=False)
            self._misaligned = Loaded(compile_source(self._source, options).program)
        return self._misaligned, self._misaligned.program.choose(sizes, addresses)


class _Plan(NamedTuple):
    loaded: Loaded
    sizes: dict[str, int]  # with the strides and the integer scalars
    makers: list[Callable[[], torch.Tensor]]  # of the new outputs
    heirs: list[tuple[int, Any, Any]]  # each one's place among the tensors, shape and strides
    integers: list[int]  # the inputs that follow the tensors and the scalars
    launches: Launches | None  # None on the simulator
    workspace: Callable[[], torch.Tensor] | None


class RegionCall:
    """Takes a reading's tensors, scalars and sizes, and gives its new outputs, then its heirs."""

    def __init__(
        self, name: str, reading: Reading, compiled: Compiled, device: torch.device
    ) -> None:
        self.name, self._compiled, self._device = name, compiled, device
        # The reading's nodes would keep the whole graph alive.
        self._layouts = [(each.order, each.is_dense) for each in reading.tensors]
        self._numbers, self._size_names = reading.numbers, list(reading.sizes)
        outputs = zip(reading.fusion.outputs, map(value_of, reading.outputs), strict=True)
        self._results = {
            name: (tensor.dtype, memory_order(tensor))
            for name, tensor in outputs
            if name not in reading.fusion.inplace
        }
        self._heirs = [
            (reading.fusion.inputs.index(reading.heirs[node]), memory_order(value_of(node)))
            for node in reading.outputs
            if node in reading.heirs
        ]
        self._plans: dict[Hashable, _Plan] = {}
        self._library, self._index = Torch(), device.index

    def run(self, tensors: Any, scalars: Any, sizes: tuple[int, ...]) -> list[torch.Tensor]:
        addresses = [*map(_address_of, tensors)]
        key: Hashable = sizes, *map(_strides_of, tensors)
        if reduce(or_, addresses, 0) % VECTOR_BYTES:
            key = key, *[address % VECTOR_BYTES for address in addresses]
        plan = self._plans.get(key)
        if plan is None or 0 in addresses:
            return self._run_with_checks(key, tensors, scalars, sizes)
        return self._launch(plan, tensors, addresses, scalars)

    def _launch(self, plan: _Plan, tensors: Any, addresses: list[int], scalars: Any) -> list[Any]:
        _, _, makers, heirs, integers, launches, workspace = plan
        outputs = [make() for make in makers]
        if launches is None:
            self._simulate(plan, tensors, scalars, outputs)
        else:
            scratch = workspace and workspace()
            launches(
                [*addresses, *scalars, *integers, *map(_address_of, outputs)],
                0 if scratch is None else scratch.data_ptr(),
                self._library.stream(self._index),
            )
        for place, shape, strides in heirs:
            outputs.append(reinterpret(tensors[place], shape, strides, 0))
        return outputs

    def _run_with_checks(
        self, key: Hashable, tensors: Any, scalars: Any, sizes: tuple[int, ...]
    ) -> list[torch.Tensor]:
        program = self._compiled.aligned.program
        known = dict(zip(self._size_names, sizes, strict=True)) | self._numbers
        for place, (tensor, argument) in enumerate(zip(tensors, program.inputs, strict=False)):
            if tensor.numel() and not tensor.untyped_storage().data_ptr():
                raise Refusal(f"the input {argument.name} of {self.name} has no memory")
            # PyTorch does not check an op's result against what its fake implementation said.
            shape = shape_of(argument.shape, known)
            if (DTYPES.get(tensor.dtype), tensor.numel()) != (argument.dtype, prod(shape)):
                raise Refusal(
                    f"the input {argument.name} of {self.name} was traced as {argument.dtype} "
                    f"{list(shape)}, but is {tensor.dtype} {list(tensor.shape)}"
                )
            strides = self._strides(place, tensor, argument, known)
            if strides is None:
                return self._run_on_a_copy(place, tensors, scalars, sizes)
            known |= strides
        addresses = [*map(_address_of, tensors)]
        if key not in self._plans:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            names = [each.name for each in program.inputs]
            self._plans[key] = self._plan(known, dict(zip(names, addresses, strict=False)))
        return self._launch(self._plans[key], tensors, addresses, scalars)

    def _strides(
        self, place: int, tensor: torch.Tensor, argument: Argument, sizes: Mapping[str, int]
    ) -> dict[str, int] | None:
        """The run-time strides of a tensor; None unless it lies as it did when it was traced."""
        order, is_dense = self._layouts[place]
        if is_dense:
            return {} if tensor.permute(order).is_contiguous() else None
        # Along an axis that was traced as expanded, any one element serves.
        stored = [
            1 if each == 0 else n for n, each in zip(tensor.shape, argument.strides, strict=True)
        ]
        return stride_values(argument, stored, tensor.stride(), sizes)

    def _run_on_a_copy(self, place: int, tensors: Any, *rest: Any) -> list[torch.Tensor]:
        """Some ops give other strides than their fake implementations promise."""
        tensor, order = tensors[place], self._layouts[place][0]
        copy = tensor.new_empty_strided(tensor.shape, dense_strides(tensor.shape, order))
        outputs = self.run([*tensors[:place], copy.copy_(tensor), *tensors[place + 1 :]], *rest)
        program = self._compiled.aligned.program
        if program.inputs[place].name in program.fusion.inplace.values():
            tensor.copy_(copy)
        return outputs

    def _plan(self, known: dict[str, int], addresses: Mapping[str, int]) -> _Plan:
        loaded, variant = self._compiled.choose(known, addresses)
        program, makers, heirs = loaded.program, [], []
        for argument in program.outputs:
            if argument.name in self._results:
                dtype, order = self._results[argument.name]
                shape = shape_of(argument.shape, known)
                makers.append(self._maker(shape, dense_strides(shape, order), dtype))
        for place, order in self._heirs:
            shape = shape_of(program.inputs[place].shape, known)
            heirs.append((place, shape, dense_strides(shape, order)))
        integers = [known[each.name] for each in program.inputs if each.name in known]
        if self._device.type == "cpu":
            return _Plan(loaded, known, makers, heirs, integers, None, None)
        with driver.on_device(self._index):
            launches = Launches(loaded, variant, known)
        size = launches.workspace_bytes
        workspace = self._maker((size,), (1,), torch.uint8) if size else None
        return _Plan(loaded, known, makers, heirs, integers, launches, workspace)

    def _maker(self, shape: Any, strides: Any, dtype: torch.dtype) -> Callable[[], torch.Tensor]:
        if self._device.type == "cuda" and torch.cuda.device_count() == 1:
            # This skips the dispatcher, but knows no device other than the current one.
            return partial(torch._C._dynamo.guards._empty_strided_cuda, shape, strides, dtype)
        return partial(torch.empty_strided, shape, strides, dtype=dtype, device=self._device)

    def _simulate(self, plan: _Plan, tensors: Any, scalars: Any, outputs: list[Any]) -> None:
        program: Program = plan.loaded.program

        def view(argument: Argument, tensor: torch.Tensor) -> Any:
            memory = tensor.as_strided([buffer_length(argument, plan.sizes)], [1])
            return logical_view(argument, to_numpy(memory), plan.sizes)

        arrays = [view(*pair) for pair in zip(program.inputs, tensors, strict=False)]
        names = [each.name for each in program.inputs]
        inputs: dict[str, Any] = dict(zip(names, (*arrays, *scalars, *plan.integers), strict=True))
        addresses = dict(zip(names, map(_address_of, tensors), strict=False))
        results = simulate(program, inputs, plan.sizes, addresses)
        for name, output in zip(self._results, outputs, strict=True):
            output.copy_(from_numpy(results[name], output.dtype))
        for name, target in program.fusion.inplace.items():
            inputs[target][...] = results[name]
