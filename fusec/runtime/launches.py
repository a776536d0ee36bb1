"""A launch plan on the GPU: its kernels loaded through CuPy, and its launches made ready."""

import ctypes
import struct
import threading
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from fusec.cuda import print_variant
from fusec.cuda.kernel import STATIC_SHARED_BYTES, Entry, lay_out
from fusec.cuda.launcher import passed_arguments
from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.lower.plan import WORKSPACE_ALIGNMENT, Program, Variant
from fusec.reference.layout import shape_of
from fusec.runtime.cache import cached_cubin
from fusec.target import PORTABLE_CLUSTER

_MAX_DYNAMIC_SHARED_BYTES, _NON_PORTABLE_CLUSTER = 8, 14  # values of CUfunction_attribute
_SLOT = 8  # bytes for each pointer or scalar


def _slot_format(dtype: DType) -> str:
    """For `struct`. As in the C launcher, a narrow float is passed as a float."""
    size = dtype.math.size
    code = "?" if dtype is DType.BOOL else "bhiq"[size.bit_length() - 1]
    if dtype.is_float:
        code = "f" if size == 4 else "d"
    return (code if dtype.is_signed else code.upper()) + "x" * (_SLOT - size)


def pack_divisor(size: int) -> bytes:
    """The .cu file's `Divisor`, as its `make_divisor` fills it."""
    value = min(max(size, 1), 2**31 - 1)
    shift = (value - 1).bit_length()
    return struct.pack("III", value, -(-(1 << 31 + shift) // value), shift)


class Loaded:
    """A program on the current device. Each variant is built when it is first needed."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._variants: dict[int, list[tuple[Entry, int]]] = {}

    def kernels(self, variant: Variant) -> list[tuple[Entry, int]]:
        """Each kernel, with the driver's handle for it."""
        number = [each is variant for each in self.program.variants].index(True)
        if number not in self._variants:
            self._variants.setdefault(number, self._load(number))
        return self._variants[number]

    def _load(self, number: int) -> list[tuple[Entry, int]]:
        from cupy import cuda

        target, present = self.program.target, int(cuda.Device().compute_capability)
        if target.arch != present:
            problem = f"the kernels are compiled for {target.name}, but this GPU is sm_{present}"
            raise Refusal(problem)
        source, entries = print_variant(self.program, number)
        # It is never unloaded: a captured graph may launch it long after this object is gone.
        module = cuda.driver.moduleLoadData(cached_cubin(source, target.arch)) if entries else 0
        handles = [cuda.driver.moduleGetFunction(module, entry.name) for entry in entries]
        for entry, handle in zip(entries, handles, strict=True):
            most = int(min(entry.shared_bytes.range[1], target.shared_bytes))
            if most > STATIC_SHARED_BYTES:
                cuda.driver.funcSetAttribute(handle, _MAX_DYNAMIC_SHARED_BYTES, most)
            if prod(entry.kernel.cluster) > PORTABLE_CLUSTER:
                cuda.driver.funcSetAttribute(handle, _NON_PORTABLE_CLUSTER, 1)
        return list(zip(entries, handles, strict=True))


class Launches:
    """All that a call needs at given sizes, but for its addresses, scalars and stream.

    The kernels' parameters point into one table, so a call is one write and the launches.
    """

    def __init__(self, loaded: Loaded, variant: Variant, sizes: Mapping[str, int]) -> None:
        from cupy import cuda

        program, known = loaded.program, variant.all_sizes(sizes)
        cuda.runtime.setDevice(cuda.runtime.getDevice())
        if not cuda.driver.ctxGetCurrent():
            cuda.runtime.free(0)  # makes the device's context current
        self._context = cuda.driver.ctxGetCurrent()
        kernels = loaded.kernels(variant)
        offsets, total = lay_out(variant.workspace, WORKSPACE_ALIGNMENT)
        self.workspace_bytes: int = total.evaluate(known)
        self._offsets = shape_of(offsets.values(), known)

        scalars = {each.name: each.dtype for each in program.inputs if each.is_scalar}
        slots = [
            ("scalar", each.name) if each.buffer in scalars else ("buffer", each.buffer)
            for each in passed_arguments(program)
        ]
        slots += [("buffer", name) for name in offsets]
        formats = [_slot_format(scalars[name]) if kind == "scalar" else "Q" for kind, name in slots]
        self._fill = struct.Struct("=" + "".join(formats)).pack_into
        self._table = (ctypes.c_uint64 * len(slots))()
        places = {slot: ctypes.addressof(self._table) + _SLOT * n for n, slot in enumerate(slots)}

        self._kept: list[object] = []  # what the raw addresses below point into
        self._launches = []
        for entry, handle in kernels:
            shape = shape_of((*entry.kernel.grid, *entry.kernel.block), known)
            if min(shape) > 0:
                parameters = self._parameters(entry, places, known)
                self._launches.append(
                    (handle, *shape, entry.shared_bytes.evaluate(known), parameters)
                )
        self._lock = threading.Lock()  # the driver reads the table without holding the GIL
        self._driver = cuda.driver

    def _parameters(
        self, entry: Entry, places: Mapping[tuple[str, str], int], sizes: Mapping[str, int]
    ) -> int:
        """The address of the kernel's list of its parameters' addresses."""
        addresses = []
        for kind, name, _, value in entry.parameters:
            if kind in ("size", "divisor"):
                size = int(value.evaluate(sizes))
                # Little-endian, so a 32-bit kernel reads the low half.
                data = pack_divisor(size) if kind == "divisor" else struct.pack("q", size)
                constant = ctypes.create_string_buffer(data)
                self._kept.append(constant)
                addresses.append(ctypes.addressof(constant))
            else:
                addresses.append(places[kind, name])
        listed = (ctypes.c_void_p * (len(addresses) + 1))(*addresses)
        self._kept.append(listed)
        return ctypes.addressof(listed)

    def __call__(self, values: Sequence[Any], workspace: int, stream: int) -> None:
        """`values` has an address or a scalar for each of the launcher's inputs and outputs."""
        driver = self._driver
        if (current := driver.ctxGetCurrent()) != self._context:  # another device, or a new thread
            driver.ctxSetCurrent(self._context)
            try:
                return self(values, workspace, stream)
            finally:
                if current:
                    driver.ctxSetCurrent(current)
        if self._offsets:
            values = [*values, *[workspace + offset for offset in self._offsets]]
        with self._lock:
            self._fill(self._table, 0, *values)
            for handle, x, y, z, tx, ty, tz, shared, parameters in self._launches:
                driver.launchKernel(handle, x, y, z, tx, ty, tz, shared, stream, parameters, 0)
        return None
