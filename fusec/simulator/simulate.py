"""The simulator: runs a launch plan on the CPU, and raises a Fault where a GPU might go wrong."""

from collections.abc import Mapping
from math import prod

import numpy as np

from fusec.errors import Fault
from fusec.lower.plan import WORKSPACE_ALIGNMENT, Kernel, Program
from fusec.reference.layout import (
    blank_buffer,
    from_buffer,
    logical_view,
    shape_of,
    to_buffer,
    with_strides,
)
from fusec.reference.memory import require_memory
from fusec.reference.numerics import Array, convert, numpy_type
from fusec.simulator.calls import multiply
from fusec.simulator.interpreter import Interpreter
from fusec.simulator.lanes import Lanes
from fusec.simulator.memory import Memory
from fusec.target import MAX_BLOCK, MAX_GRID, MAX_THREADS, Target

# A batch is large enough to hide Python's overhead, and small enough to stay in the cache.
BATCH_LANES = 1 << 16
_BATCH_SHARED_ELEMENTS = 1 << 22


def simulate(
    program: Program,
    inputs: Mapping[str, Array],
    sizes: Mapping[str, int],
    addresses: Mapping[str, int] | None = None,
) -> dict[str, Array]:
    """The outputs. Run-time strides that `sizes` lack leave gaps; `addresses` default to 0."""
    scalars = {name: convert(inputs[name], dtype) for name, dtype in program.scalars.items()}
    integers = {name: int(value) for name, value in scalars.items() if value.dtype.kind in "iu"}
    given = with_strides(program, {**integers, **{name: int(n) for name, n in sizes.items()}})
    variant = program.choose(given, addresses or {})
    known = variant.all_sizes(given)
    memories = _arguments(program, inputs, known)
    for buffer in variant.workspace:
        length = buffer.size.evaluate(known)
        require_memory(buffer.name, [length], buffer.dtype.size)
        memories[buffer.name] = Memory(
            buffer.name, np.zeros(length, numpy_type(buffer.dtype)), False
        )
    alignment = {**variant.alignment, **{b.name: WORKSPACE_ALIGNMENT for b in variant.workspace}}
    for number, kernel in enumerate(variant.kernels, 1):
        try:
            with np.errstate(all="ignore"):
                if kernel.call:
                    multiply(kernel.call, memories, known)
                else:
                    _launch(kernel, program.target, memories, scalars, known, alignment)
        except Fault as fault:
            raise Fault(
                f"kernel {number}, which writes {', '.join(kernel.writes)}: {fault}"
            ) from None
    outputs = {}
    for argument in program.outputs:
        memory = memories[argument.buffer]
        if memory.defined is not None:
            written = logical_view(argument, memory.defined, known)
            if not written.all():
                at = [int(i) for i in np.unravel_index(written.argmin(), written.shape)]
                raise Fault(f"the output element {argument.name}{at or ''} is never written")
        outputs[argument.name] = from_buffer(argument, memory.data, known)
    return outputs


def _arguments(
    program: Program, inputs: Mapping[str, Array], sizes: Mapping[str, int]
) -> dict[str, Memory]:
    memories = {}
    for argument in program.inputs:
        if not argument.is_scalar:
            data = to_buffer(argument, inputs[argument.name], sizes)
            memories[argument.buffer] = Memory(argument.buffer, data, True)
    for argument in program.outputs:
        if argument.buffer not in memories:
            memories[argument.buffer] = Memory(
                argument.buffer, blank_buffer(argument, sizes), False
            )
        memory = memories[argument.buffer]
        if any(not stride.names.isdisjoint(program.strides) for stride in argument.strides):
            memory.owned = np.zeros(memory.length, bool)
            logical_view(argument, memory.owned, sizes)[...] = True
    return memories


def _check_launch(
    kernel: Kernel, target: Target, grid: tuple[int, ...], block: tuple[int, ...], shared_bytes: int
) -> None:
    limits = [
        ("threads in a block", prod(block), MAX_THREADS),
        *zip((f"threads along {axis}" for axis in "xyz"), block, MAX_BLOCK, strict=True),
        *zip((f"blocks along {axis}" for axis in "xyz"), grid, MAX_GRID, strict=True),
        ("blocks in a cluster", prod(kernel.cluster), target.max_cluster),
    ]
    for what, count, most in limits:
        if not 1 <= count <= most:
            raise Fault(f"launch limit: {count} {what}, where {target.name} allows 1 to {most}")
    if shared_bytes > target.shared_bytes:
        raise Fault(
            f"launch limit: {shared_bytes} bytes of shared memory, of {target.shared_bytes}"
        )
    if any(blocks % width for blocks, width in zip(grid, kernel.cluster, strict=True)):
        raise Fault(f"launch limit: clusters of {kernel.cluster} do not divide the grid {grid}")


def _launch(
    kernel: Kernel,
    target: Target,
    memories: Mapping[str, Memory],
    scalars: Mapping[str, Array],
    sizes: Mapping[str, int],
    alignment: Mapping[str, int],
) -> None:
    grid, block = shape_of(kernel.grid, sizes), shape_of(kernel.block, sizes)
    if not prod(grid):
        return
    shared = [(buffer, buffer.size.evaluate(sizes)) for buffer in kernel.shared]
    _check_launch(kernel, target, grid, block, sum(n * buffer.dtype.size for buffer, n in shared))
    can_race = prod(grid) * prod(block) > 1
    for name, memory in memories.items():
        memory.histories = {} if can_race and name in kernel.written else None
    fitting = min(
        BATCH_LANES // prod(block), _BATCH_SHARED_ELEMENTS // (1 + sum(n for _, n in shared))
    )
    batch = max(1, fitting // prod(kernel.cluster)) * prod(kernel.cluster)
    for first in range(0, prod(grid), batch):
        lanes = Lanes(grid, block, kernel.cluster, range(first, min(first + batch, prod(grid))))
        run = Interpreter(
            kernel, lanes, {name: sizes[name] for name in kernel.sizes}, alignment, sizes
        )
        run.variables |= {
            each.name: convert(scalars[each.name], each.dtype) for each in kernel.scalars
        }
        run.buffers |= {buffer.name: memories[buffer.name] for buffer in kernel.buffers}
        for buffer, length in shared:
            data = np.zeros(lanes.blocks * length, numpy_type(buffer.dtype))
            run.buffers[buffer.name] = memory = Memory(buffer.name, data, False, length)
            memory.histories = {} if can_race else None
        run.run()
