"""Moving a slice, a pad or a flip from after a scan to before it.

A reader that takes another position than its own needs the scan in memory. After these steps, the
thread that has an element is the one that uses it.
"""

from collections.abc import Callable
from dataclasses import replace

from fusec.errors import Refusal
from fusec.ir.builder import Builder
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Constant, Elementwise, Rearrange, Scan, identity
from fusec.ir.resizes import widths_of
from fusec.ir.tensor import Tensor
from fusec.schedule.editing import has_schedule, remove_unused
from fusec.schedule.step import read_size, read_tensor, rely_on, step
from fusec.symbolic import ZERO


@step("T")
def trim(fusion: Fusion, name: str) -> list[str]:
    """Compute a slice as a shorter scan, or, if it takes one position, as a reduction.

    T = cumsum(x)[:k]  ->  T = cumsum(x[:k])
    T = cumsum(x)[-1:]  ->  T = sum(x, keepdims=true)
    T = h[k:k + 1]  ->  T = max(where(iota(N) == k, h, -inf), keepdims=true)
    """
    tensor, builder = _unscheduled(fusion, name)
    op = fusion.definitions.get(tensor.name)
    if not (isinstance(op, Rearrange) and op.kind == "slice"):
        raise Refusal(f"{tensor.name} is no slice")
    whole, widths = str(op.operands[0]), widths_of(tensor)
    spans = {n: (-left, tensor.shape[n] - left) for n, (left, _) in enumerate(widths)}
    lone = [n for n, size in enumerate(tensor.shape) if size == 1 and widths[n] != (ZERO, ZERO)]
    scan = fusion.definitions.get(whole)
    if isinstance(scan, Scan) and scan.row.reduces and scan.axis in lone:
        if widths[scan.axis][not scan.reverse] == 0:
            del spans[scan.axis]
            elements = builder.slice(str(scan.operands[0]), spans)
            return _become(builder, tensor, builder.reduce(scan.reducer, elements, scan.axis, True))
    elif isinstance(scan, Scan) and scan.axis not in lone and widths[scan.axis][scan.reverse] == 0:
        return _scan_again(builder, tensor, scan, lambda x, _: builder.slice(x, spans))
    if not lone:
        raise Refusal(f"{tensor.name} is neither the start of a scan nor one position of an axis")
    axis = lone[-1]
    place, flags = spans.pop(axis)[0], [n != axis for n in range(len(widths))]
    positions = builder.broadcast(builder.iota(fusion[whole].shape[axis]), flags)
    rows = builder.cast(builder.slice(whole, spans), tensor.dtype.math)
    (least,) = identity("max", [tensor.dtype.math])  # unlike a sum, a maximum keeps -0.0
    alone = builder.elementwise("where", builder.elementwise("eq", positions, place), rows, least)
    return _become(builder, tensor, builder.reduce("max", alone, axis, True))


@step("T,BEFORE,AFTER")
def pad_scan(fusion: Fusion, name: str, before: str, after: str) -> list[str]:
    """Make a scan the slice of a longer one, whose further elements change nothing.

    pad-scan T,1,0:  T = cumsum(x)  ->  T.scan = cumsum(pad(x, [[1, 0]])); T = T.scan[1:]
    """
    tensor, builder = _unscheduled(fusion, name)
    scan, widths = _scan_of(fusion, tensor), [(ZERO, ZERO)] * len(tensor.axes)
    left, _ = widths[scan.axis] = read_size(fusion, before), read_size(fusion, after)
    for width in widths[scan.axis]:
        rely_on(fusion, Requirement(ZERO, "<=", width, "a scan's padding may not be negative"))
    span = {scan.axis: (left, left + tensor.shape[scan.axis])}
    return _scan_again(
        builder,
        tensor,
        scan,
        lambda x, neutral: builder.pad(x, widths, neutral),
        lambda longer: builder.slice(longer, span),
    )


@step("T")
def flip_scan(fusion: Fusion, name: str) -> list[str]:
    """Make a scan the flip of one that runs the other way.

    T = cumsum(x)  ->  T.scan = cumsum(flip(x), reverse=true); T = flip(T.scan)
    """
    tensor, builder = _unscheduled(fusion, name)
    scan = _scan_of(fusion, tensor)

    def flipped(x: str, _: object = None) -> str:
        return builder.flip(x, axis=scan.axis)

    return _scan_again(builder, tensor, replace(scan, reverse=not scan.reverse), flipped, flipped)


def _unscheduled(fusion: Fusion, name: str) -> tuple[Tensor, Builder]:
    tensor = read_tensor(fusion, name)
    if has_schedule(tensor):
        raise Refusal(f"{tensor.name} is scheduled already; use this step before others on it")
    builder = Builder(fusion, tensor.location)
    builder.begin(f"{tensor.name}.moved")
    return tensor, builder


def _scan_of(fusion: Fusion, tensor: Tensor) -> Scan:
    if not isinstance(op := fusion.definitions.get(tensor.name), Scan):
        raise Refusal(f"{tensor.name} is no scan")
    return op


def _scan_again(
    builder: Builder,
    tensor: Tensor,
    scan: Scan,
    before: Callable[[str, Constant], str],
    after: Callable[[str], str] = str,
) -> list[str]:
    """Scan what `before` makes of each operand and its identity; `after` makes `tensor` of that."""
    fusion, shape = builder.fusion, builder.shape(scan.results[0])
    neutral = identity(scan.reducer, [*map(fusion.dtype_of, scan.operands)])
    wholes = (x if builder.shape(x) == shape else builder.expand(x, shape) for x in scan.operands)
    operands = tuple(before(str(x), each) for x, each in zip(wholes, neutral, strict=False))
    moved = builder.along(operands, scan.axis, tensor.dtype)
    fusion.define(replace(scan, results=(moved,), operands=operands))
    named = builder.name(moved, fusion.fresh_name(f"{tensor.name}.scan"))
    return [str(named), *_become(builder, tensor, after(str(named)))]


def _become(builder: Builder, tensor: Tensor, value: str) -> list[str]:
    fusion, axes = builder.fusion, tensor.logical
    unused = fusion.producers(tensor.name)
    fusion.put(tensor._replace(root=axes, transforms=()))
    fusion.define(Elementwise((tensor.name,), (builder.cast(value, tensor.dtype),), "set"))
    remove_unused(fusion, unused)
    return [tensor.name]
