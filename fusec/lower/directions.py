"""A kernel that reads a large buffer again starts where the last reader ended, which L2 holds."""

from collections.abc import Iterable

from fusec.lower.lookahead import with_lookahead
from fusec.lower.plan import Kernel
from fusec.target import Target


def with_directions(kernels: Iterable[Kernel], target: Target) -> list[Kernel]:
    """Blocks are independent, so their order changes no value."""
    went_backward: dict[str, bool] = {}  # for each large buffer, whether its last user did
    directed = []
    for kernel in kernels:
        sizes = {each.name: each.size.range[1] * each.dtype.size for each in kernel.buffers}
        large = [name for name, size in sizes.items() if size > target.l2_bytes // 2]
        if not kernel.call and (again := [name for name in large if name in went_backward]):
            kernel = kernel._replace(backward=not went_backward[max(again, key=sizes.__getitem__)])
        went_backward |= dict.fromkeys(large, kernel.backward)
        directed.append(with_lookahead(kernel, target))
    return directed
