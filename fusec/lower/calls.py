"""The launch of a product that cuBLAS computes."""

from fusec.analysis.homes import any_element
from fusec.analysis.in_place import Read
from fusec.ir.dtypes import DType
from fusec.lower.kernel_ir import Buffer, Space
from fusec.lower.memory import span
from fusec.lower.plan import Kernel
from fusec.lower.storage import Storage
from fusec.schedule.matrices import Gemm
from fusec.symbolic import ZERO, as_expr

# With room of its own, cuBLAS allocates nothing and takes the same algorithm on every stream.
SCRATCH = Buffer("cublas.scratch", DType.UINT8, as_expr(32 << 20), Space.GLOBAL)


def lower_call(storage: Storage, gemm: Gemm) -> tuple[Kernel, list[Read]]:
    """Also gives its reads of buffers that some kernel overwrites."""
    tensors = [storage.fusion[name] for name in dict.fromkeys(e.name for e in gemm.matrices)]
    kernel = Kernel(
        writes=(gemm.c.name,),
        buffers=(*(Buffer(t.name, t.dtype, span(t), Space.GLOBAL) for t in tensors), SCRATCH),
        written=frozenset([gemm.c.name, SCRATCH.name]),
        scalars=(),
        sizes=tuple(sorted({name for each in gemm.sizes for name in each.names})),
        shared=(),
        body=[],
        grid=(ZERO, ZERO, ZERO),
        block=(ZERO, ZERO, ZERO),
        cluster=(1, 1, 1),
        index_bits=64,
        resident_blocks=None,
        computes=frozenset([gemm.c.name]),
        call=gemm,
    )
    overwritten = (each for each in tensors[:-1] if each.name in storage.overwritten)
    return kernel, [Read(each.name, any_element(each.axes), ()) for each in overwritten]
