"""A call of cuBLAS, for which NumPy stands. It checks what cuBLAS would, and each address."""

from collections.abc import Mapping

import numpy as np

from fusec.errors import Fault
from fusec.reference.layout import shape_of
from fusec.reference.numerics import Array, convert
from fusec.schedule.matrices import Gemm, Matrix
from fusec.simulator.memory import Memory


def multiply(gemm: Gemm, memories: Mapping[str, Memory], sizes: Mapping[str, int]) -> None:
    m, n, k, batch = shape_of(gemm[:4], sizes)
    if not m * n * batch:
        return

    def addresses(matrix: Matrix, rows: int, columns: int) -> Array:
        offset, leading, stride = shape_of((matrix.offset, matrix.leading, matrix.stride), sizes)
        steps, least = ((leading, 1), columns) if matrix.is_transposed else ((1, leading), rows)
        one, row, column = np.ogrid[: batch if stride else 1, :rows, :columns]
        at: Array = offset + one * stride + row * steps[0] + column * steps[1]
        if at.size and leading < least:
            raise Fault(f"the leading dimension of {matrix.name} is {leading}, under {least}")
        if at.size and not 0 <= at.min() <= at.max() < memories[matrix.name].length:
            raise Fault(f"out of bounds: cuBLAS accesses {matrix.name}[{at.min()}:{at.max() + 1}]")
        return at

    def read(matrix: Matrix, rows: int, columns: int) -> Array:
        memory, at = memories[matrix.name], addresses(matrix, rows, columns)
        if memory.defined is not None and not memory.defined[at].all():
            element = memory.element(at[~memory.defined[at]][0])
            raise Fault(f"uninitialised read: cuBLAS reads {element}, never written")
        return convert(memory.data[at], matrix.dtype.math)

    result, at = memories[gemm.c.name], addresses(gemm.c, m, n)
    result.data[at] = convert(read(gemm.a, m, k) @ read(gemm.b, k, n), gemm.c.dtype)
    if result.defined is not None:
        result.defined[at] = True
