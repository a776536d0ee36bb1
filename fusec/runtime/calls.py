"""Calls on the caller's own GPU arrays. All checks are made once for each set of layouts."""

import struct
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Source
from fusec.ir.sizes import integer_scalars
from fusec.lower.plan import Argument, Program
from fusec.pipeline import Options, compile_source
from fusec.reference.arrays import convert_input
from fusec.reference.layout import shape_of
from fusec.reference.shapes import solve_sizes
from fusec.runtime import dlpack, driver
from fusec.runtime.launches import Launches, Loaded
from fusec.runtime.libraries import CuPy, Library, Unusable, View, library_of, stream_handle
from fusec.runtime.paired import as_bytes, as_elements
from fusec.runtime.strides import (
    Footprint,
    Layout,
    layout_of,
    overlap,
    repeats_elements,
    span_of,
    stride_values,
    with_layouts,
)
from fusec.target import VECTOR_BYTES

_MOST_PLANS = 4096


class _Plan(NamedTuple):
    launches: Launches
    library: Library
    makers: list[tuple[int, Callable[[], Any]]]  # for the outputs that the caller does not give
    workspace: Callable[[], Any] | None
    written: list[int]  # the caller's arrays that are, and so may not overlap another
    footprints: list[tuple[int, int, Footprint]]  # of the caller's arrays: slot, bytes, layout


class Calls:
    """A call has a slot for each of the launcher's inputs and outputs; None asks for an output."""

    def __init__(self, source: Source, options: Options, program: Program) -> None:
        self._source, self._options, self._program = source, options, program
        self._device = driver.current_device()
        self._arguments = program.arguments
        self._is_array = [each.buffer not in program.scalars for each in self._arguments]
        self._arrays = [slot for slot, is_array in enumerate(self._is_array) if is_array]
        self._shaping: list[int] = []  # the integer scalars that launches depend on
        self._libraries: dict[type, Library] = {}
        self._loaded: dict[tuple[Hashable, bool], Loaded] = {}
        self._plans: dict[Hashable, _Plan] = {}
        self._remember((), True, program)

    def __call__(self, slots: list[Any], stream: Any) -> None:
        """Launch, and put the outputs that were asked for in `slots`."""
        values, key = slots.copy(), list[Hashable]()
        for slot in self._arrays:
            if (array := slots[slot]) is None:
                key.append(None)
                continue
            library = self._libraries.get(type(array))
            if library is None:
                return self._call_on_new_types(slots, stream)
            try:
                values[slot], look = library.look(array)
            except Unusable as reason:
                raise self._refusal(slot, reason) from None
            key += look, values[slot] % VECTOR_BYTES
        for slot in self._shaping:
            key.append(
                self._scalar(slot, slots[slot]) if type(slots[slot]) is not int else slots[slot]
            )
        plan = self._plans.get(tuple(key))
        if plan is None:
            return self._call_on_new_layouts(slots, values, tuple(key), stream)
        launches, library, makers, workspace, written, footprints = plan
        current = library.stream(self._device)
        if stream is not None and (wanted := stream_handle(stream, self._device)) != current:
            with library.on_stream(wanted, self._device):  # new arrays belong to that stream
                return self(slots, None)
        if written:
            self._require_apart(written, footprints, values)
            for slot in written:
                self._libraries[type(slots[slot])].mark_written(slots[slot])
        for slot, make in makers:
            slots[slot] = array = make()
            values[slot] = library.address(array)
        scratch = None if workspace is None else workspace()
        address = 0 if scratch is None else library.address(scratch)
        try:
            launches(values, address, current)
        except (struct.error, OverflowError, TypeError, ValueError):  # a scalar does not fit
            for slot, is_array in enumerate(self._is_array):
                values[slot] = values[slot] if is_array else self._scalar(slot, values[slot])
            launches(values, address, current)
        return None

    def _refusal(self, slot: int, problem: object) -> Refusal:
        return Refusal(f"{self._arguments[slot].name} {problem}")

    def _scalar(self, slot: int, value: Any) -> Any:
        name = self._arguments[slot].name
        if getattr(value, "shape", ()) != () or isinstance(value, list | tuple):
            raise Refusal(f"{name} is declared as a scalar, so give a number, not an array")
        number = value.item() if hasattr(value, "item") else value
        return convert_input(self._program.fusion[name], number).item()

    def _require_apart(
        self, written: list[int], footprints: list[tuple[int, int, Footprint]], values: list[Any]
    ) -> None:
        arrays = sorted([(values[slot], span, slot, at) for slot, span, at in footprints])
        for rank, (start, span, slot, lower) in enumerate(arrays):
            for next_start, _, other, upper in arrays[rank + 1 :]:
                if (distance := next_start - start) >= span:
                    break
                if (slot in written or other in written) and overlap(lower, upper, distance):
                    slot, other = (slot, other) if slot in written else (other, slot)
                    how = "overlap" if distance else "be the same array as"
                    also = self._arguments[other].name
                    raise self._refusal(slot, f"is written, so it cannot {how} {also}")

    def _handle(self, library: Library, stream: Any) -> int:
        device = self._device
        return library.stream(device) if stream is None else stream_handle(stream, device)

    def _call_on_new_types(self, slots: list[Any], stream: Any) -> None:
        """Learn the arrays' libraries."""
        foreign = []
        for slot in self._arrays:
            if (array := slots[slot]) is None or (kind := type(array)) in self._libraries:
                continue
            try:
                library = library_of(kind)
            except Unusable as reason:
                raise self._refusal(slot, reason) from None
            if library:
                self._libraries[kind] = library
            elif dlpack.is_on_gpu(array):
                foreign.append(slot)
            else:
                raise self._refusal(
                    slot,
                    f"must be an array on the GPU, but is a {kind.__module__}.{kind.__name__}; "
                    'for NumPy arrays, compile with device="sim"',
                )
        if foreign:
            self._call_through_dlpack(slots, foreign, stream)
        else:
            self(slots, stream)

    def _call_through_dlpack(self, slots: list[Any], foreign: list[int], stream: Any) -> None:
        borrower, first, viewed = CuPy(), slots[self._arrays[0]], slots.copy()
        import cupy

        handle = self._handle(self._libraries.get(type(first), borrower), stream)
        with cupy.cuda.Device(self._device), borrower.on_stream(handle, self._device):
            for slot in foreign:
                loan = dlpack.Loan(slots[slot])
                try:
                    viewed[slot] = cupy.from_dlpack(loan)  # the stream now waits for its producer
                except (BufferError, NotImplementedError, RuntimeError, TypeError) as error:
                    raise self._refusal(slot, f"cannot be taken through DLPack: {error}") from None
                if self._is_written(self._arguments[slot]) and not loan.is_writable:
                    raise self._refusal(slot, "is written, but its array is read-only")
            self(viewed, handle)
            dlpack.keep_until_done([viewed[slot] for slot in foreign])
            namespace: Any = getattr(first, "__array_namespace__", lambda: None)()
            converts = self._arrays[0] in foreign and hasattr(namespace, "from_dlpack")
            for slot in self._arrays:
                if slots[slot] is None:
                    slots[slot] = namespace.from_dlpack(viewed[slot]) if converts else viewed[slot]

    def _call_on_new_layouts(
        self, slots: list[Any], values: list[Any], key: Hashable, stream: Any
    ) -> None:
        views = {n: self._view(n, slots[n]) for n in self._arrays if slots[n] is not None}
        library = self._libraries[type(slots[min(views)])] if views else CuPy()
        # Kernels index upward from an array's address, so a reversed input has to be copied.
        reversed_slots = [slot for slot, view in views.items() if _runs_backward(view)]
        if reversed_slots:
            with CuPy().on_stream(self._handle(library, stream), self._device):
                copied = [_copy(x) if n in reversed_slots else x for n, x in enumerate(slots)]
                self(copied, stream)
            slots[:] = [new if old is None else old for old, new in zip(slots, copied, strict=True)]
            return
        with driver.on_device(self._device):
            plan = self._plan(views, values, library)
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        self._plans[key] = plan
        self(slots, stream)

    def _view(self, slot: int, array: Any) -> View:
        argument = self._arguments[slot]
        try:
            name, view = argument.name, self._libraries[type(array)].view(array)
        except Unusable as reason:
            raise self._refusal(slot, reason) from None
        if view.device != self._device and (view.device >= 0 or 0 not in view.shape):
            where = f"GPU {view.device}" if view.device >= 0 else "the host"
            raise Refusal(f"{name} is on {where}, but the kernel is for GPU {self._device}")
        if argument.dtype.bits == 4:
            view = as_elements(argument, view)
        if view.dtype != argument.dtype.numpy:
            raise Refusal(f"{name} is declared as {argument.dtype}, but its array is {view.dtype}")
        if self._is_written(argument):
            stored = zip(view.shape, view.strides, argument.strides, strict=False)
            pairs = [(size, stride) for size, stride, declared in stored if declared != 0]
            if repeats_elements([size for size, _ in pairs], [stride for _, stride in pairs]):
                problem = f"{name} is written, so its elements must lie apart and in rising order"
                raise Refusal(f"{problem}, but its strides are {view.strides}")
        return view

    def _is_written(self, argument: Argument) -> bool:
        return any(each.buffer == argument.buffer for each in self._program.outputs)

    def _plan(self, views: Mapping[int, View], values: list[Any], library: Library) -> _Plan:
        sizes = self._sizes(views, values)
        layouts = self._layouts(views, sizes)
        addresses = {self._arguments[slot].buffer: values[slot] for slot in views}
        for slot in views:
            if values[slot] % self._arguments[slot].dtype.size:
                name = self._arguments[slot].name
                raise Refusal(f"{name} is not aligned to the size of its elements")
        for aligned in (True, False):
            loaded = self._specialised(layouts, aligned)
            arguments, known = loaded.program.arguments, dict(sizes)
            for slot, (_, shape, strides, _) in views.items():
                found = stride_values(arguments[slot], shape, strides, sizes)
                if found is None:
                    problem = f"the output {arguments[slot].name} must have no gaps"
                    raise Refusal(f"{problem}, but its array has strides {strides}")
                known |= found
            try:
                variant = loaded.program.choose(known, addresses)
                break
            except Refusal:
                if not aligned or not any(at % VECTOR_BYTES for at in addresses.values()):
                    raise
        launches = Launches(loaded, variant, known)
        makers = []
        for slot in self._arrays:
            if slot not in views:
                _, _, dtype, _, extents, steps = arguments[slot]
                layout = shape_of(extents, sizes), shape_of(steps, sizes)
                if dtype.bits == 4:
                    dtype, layout = DType.UINT8, as_bytes(arguments[slot], *layout)
                makers.append((slot, library.empty(dtype, *layout, self._device)))
        size = launches.workspace_bytes
        workspace = library.empty(DType.UINT8, (size,), (1,), self._device) if size else None
        footprints = []
        for slot, (_, shape, strides, _) in views.items():
            size = arguments[slot].dtype.size
            if arguments[slot].dtype.bits == 4:
                shape, strides = as_bytes(arguments[slot], shape, strides)
            if span := size * span_of(shape, strides):
                footprints.append((slot, span, Footprint(shape, strides, size)))
        written = [slot for slot, _, _ in footprints if self._is_written(arguments[slot])]
        return _Plan(launches, library, makers, workspace, written, footprints)

    def _layouts(self, views: Mapping[int, View], sizes: Mapping[str, int]) -> dict[str, Layout]:
        """Of the arrays that do not lie as they are declared."""
        layouts: dict[str, Layout] = {}
        for slot, (_, shape, strides, _) in views.items():
            argument = self._arguments[slot]
            name, is_output = argument.name, slot >= len(self._program.inputs)
            if is_output and shape != (wanted := shape_of(argument.shape, sizes)):
                problem = f"the output {name} has shape {list(wanted)}"
                raise Refusal(f"{problem}, but its array has shape {list(shape)}")
            if argument.buffer == name and stride_values(argument, shape, strides, sizes) is None:
                layouts[name] = layout_of(self._program.fusion[name], shape, strides)
        return layouts

    def _sizes(self, views: Mapping[int, View], values: list[Any]) -> dict[str, int]:
        fusion, names = self._program.fusion, [each.name for each in self._program.inputs]
        known = {
            n: self._scalar(names.index(n), values[names.index(n)]) for n in integer_scalars(fusion)
        }
        for name, value in known.items():
            if fusion.bound.get(name, value) != value:
                raise Refusal(f"{name} is bound to {fusion.bound[name]}, but is given as {value}")
        for slot, name in enumerate(names):
            if self._is_array[slot] and slot not in views:
                raise Refusal(f"{name} must be an array on the GPU, but is None")
        # The fusion as written has all the sizes, under the names that its author gave them.
        shapes = {names[slot]: view.shape for slot, view in views.items() if slot < len(names)}
        return solve_sizes(self._source.fusion, shapes, {**fusion.bound, **known})

    def _specialised(self, layouts: Mapping[str, Layout], aligned: bool) -> Loaded:
        key = tuple(layouts.items())
        if (key, aligned) not in self._loaded:
            source = self._source._replace(fusion=with_layouts(self._source.fusion, layouts))
            options = self._options._replace(aligned=aligned)
            try:
                program = compile_source(source, options).program
            except Refusal:  # the file's own schedule needs the layouts that it declares
                program = compile_source(source, options._replace(scheduler="auto")).program
            self._remember(key, aligned, program)
        return self._loaded[key, aligned]

    def _remember(self, layouts: Hashable, aligned: bool, program: Program) -> None:
        self._loaded[layouts, aligned] = Loaded(program)
        names = _shaping_names(program)
        for slot, each in enumerate(program.inputs):
            if each.is_scalar and each.name in names and slot not in self._shaping:
                self._shaping = [*self._shaping, slot]  # older keys are shorter, and never match


def _copy(array: Any) -> Any:
    """Of a CuPy array, as bits: CuPy has no kernels for 8-bit floats."""
    return array.view(f"u{array.itemsize}").copy().view(array.dtype)


def _runs_backward(view: View) -> bool:
    return any(n > 1 and stride < 0 for n, stride in zip(view.shape, view.strides, strict=True))


def _shaping_names(program: Program) -> set[str]:
    """The sizes and integer scalars on which anything but a kernel's values depends."""
    requirements = [*program.requirements]
    exprs = [size for each in (*program.inputs, *program.outputs) for size in each.shape]
    names = set(program.fusion.bound)
    for variant in program.variants:
        requirements += [*variant.conditions, *variant.limits]
        exprs += [expr for _, expr in variant.derived] + [b.size for b in variant.workspace]
        for kernel in variant.kernels:
            exprs += [*kernel.grid, *kernel.block, *(buffer.size for buffer in kernel.shared)]
            names.update(kernel.sizes)
    exprs += [side for each in requirements for side in (each.left, each.right)]
    return names.union(*(expr.names for expr in exprs))
