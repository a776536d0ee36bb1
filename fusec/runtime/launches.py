"""A launch plan on the GPU: its kernels loaded, and its launches made ready."""

import ctypes
import struct
import threading
from collections.abc import Mapping, Sequence
from ctypes import byref, c_void_p, pointer
from functools import partial
from math import prod
from typing import Any

from fusec.cuda import print_variant
from fusec.cuda.kernel import STATIC_SHARED_BYTES, Entry, lay_out
from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.lower.plan import WORKSPACE_ALIGNMENT, Program, Variant
from fusec.reference.layout import shape_of
from fusec.runtime import driver
from fusec.runtime.cache import cached_cubin
from fusec.target import PORTABLE_CLUSTER

_SLOT = 8  # bytes for each pointer or scalar


def _slot_format(dtype: DType) -> str:
    """For `struct`. As in the C launcher, a narrow float is passed as a float."""
    size = dtype.math.size
    code = "?" if dtype is DType.BOOL else "bhiq"[size.bit_length() - 1]
    if dtype.is_float:
        code = "f" if size == 4 else "d"
    return (code if dtype.math.is_signed else code.upper()) + "x" * (_SLOT - size)


def pack_divisor(size: int) -> bytes:
    """The .cu file's `Divisor`, as its `make_divisor` fills it."""
    value = min(max(size, 1), 2**31 - 1)
    shift = (value - 1).bit_length()
    return struct.pack("III", value, -(-(1 << 31 + shift) // value), shift)


class Loaded:
    """A program on the current device. Each variant is built when it is first needed."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._variants: dict[int, list[tuple[Entry, c_void_p]]] = {}

    def kernels(self, variant: Variant) -> list[tuple[Entry, c_void_p]]:
        """Each kernel, with the driver's handle for it."""
        number = [each is variant for each in self.program.variants].index(True)
        if number not in self._variants:
            self._variants.setdefault(number, self._load(number))
        return self._variants[number]

    def _load(self, number: int) -> list[tuple[Entry, c_void_p]]:
        target, present = self.program.target, driver.device_arch(driver.current_device())
        if target.arch != present:
            problem = f"the kernels are compiled for {target.name}, but this GPU is sm_{present}"
            raise Refusal(problem)
        source, entries = print_variant(self.program, number)
        names = [entry.name for entry in entries if not entry.kernel.call]
        own = iter(driver.load_kernels(cached_cubin(source, target.arch), names) if names else [])
        handles = [c_void_p() if entry.kernel.call else next(own) for entry in entries]
        for entry, handle in zip(entries, handles, strict=True):
            most = int(min(entry.shared_bytes.range[1], target.shared_bytes))
            large = prod(entry.kernel.cluster) > PORTABLE_CLUSTER
            driver.allow(handle, most if most > STATIC_SHARED_BYTES else 0, large)
        return list(zip(entries, handles, strict=True))


class Launches:
    """All that a call needs at given sizes, but for its addresses, scalars and stream.

    The kernels' parameters point into one table, so a call is one write and the launches.
    """

    def __init__(self, loaded: Loaded, variant: Variant, sizes: Mapping[str, int]) -> None:
        program, known = loaded.program, variant.all_sizes(sizes)
        self._context = driver.current_context()
        with driver.in_context(self._context):
            kernels = loaded.kernels(variant)
        offsets, total = lay_out(variant.workspace, WORKSPACE_ALIGNMENT)
        self.workspace_bytes: int = total.evaluate(known)
        self._offsets = shape_of(offsets.values(), known)

        scalars = program.scalars
        slots = [
            ("scalar", each.name) if each.buffer in scalars else ("buffer", each.buffer)
            for each in program.arguments
        ]
        slots += [("buffer", name) for name in offsets]
        formats = [_slot_format(scalars[name]) if kind == "scalar" else "Q" for kind, name in slots]
        self._fill = struct.Struct("=" + "".join(formats)).pack_into
        self._table = (ctypes.c_uint64 * len(slots))()
        places = {slot: ctypes.addressof(self._table) + _SLOT * n for n, slot in enumerate(slots)}

        self._kept: list[object] = []  # what the raw addresses below point into
        self._launches: list[tuple[Any, Any]] = []
        for entry, handle in kernels:
            shape = shape_of((*entry.kernel.grid, *entry.kernel.block), known)
            if gemm := entry.kernel.call:
                from fusec.runtime.cublas import prepare_call

                self._launches.append((None, prepare_call(gemm, known, places, self._context)))
            elif min(shape) > 0:
                config = driver.LaunchConfig(shape, entry.shared_bytes.evaluate(known))
                if entry.kernel.overlaps:
                    config.attributes, config.attribute_count = pointer(driver.OVERLAP), 1
                parameters = self._parameters(entry, places, known)
                self._launches.append((config, (byref(config), handle, parameters, None)))
        self._lock = threading.Lock()  # the driver reads the table without holding the GIL
        self._launch = driver.library().cuLaunchKernelEx
        self._current = c_void_p()
        self._find_context = partial(driver.library().cuCtxGetCurrent, byref(self._current))

    def _parameters(
        self, entry: Entry, places: Mapping[tuple[str, str], int], sizes: Mapping[str, int]
    ) -> Any:
        """The kernel's list of its parameters' addresses."""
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
        return byref((c_void_p * (len(addresses) + 1))(*addresses))

    def __call__(self, values: Sequence[Any], workspace: int, stream: int) -> None:
        """`values` has an address or a scalar for each of the launcher's inputs and outputs."""
        with self._lock:
            self._find_context()
            if self._current.value == self._context.value:
                if self._offsets:
                    values = [*values, *[workspace + offset for offset in self._offsets]]
                self._fill(self._table, 0, *values)
                for config, arguments in self._launches:
                    if config is None:
                        arguments(stream)
                        continue
                    config.stream = stream
                    if status := self._launch(*arguments):
                        raise driver.failure("cuLaunchKernelEx", status)
                return
        with driver.in_context(self._context):  # another device's is current, or none
            self(values, workspace, stream)
