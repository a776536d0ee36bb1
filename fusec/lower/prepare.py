"""Rewrites of lowering's private copy, after which every stage fits in one launch."""

from collections.abc import Sequence
from math import inf, lcm

from fusec.ir.axes import Axis, ParallelType
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Reduce
from fusec.ir.sizes import substitute_sizes
from fusec.ir.tensor import Memory, Tensor
from fusec.ir.transforms import merge, split
from fusec.lower.launch import is_trivial
from fusec.schedule.rfactor import rfactor
from fusec.symbolic import Call, Expr, Symbol, as_expr, floor_div, symbol

Tiling = Sequence[tuple[int, ParallelType]]  # each cut's inner extent and type, innermost first
_THREADS = 256


def apply_assumptions(fusion: Fusion) -> tuple[Fusion, list[tuple[str, Expr]]]:
    """Build what is assumed of single sizes into their symbols; also give the sizes this adds.

    A size that is a multiple of k becomes k times a new size, so that no rule needs to know.
    """
    found: dict[Symbol, list[int | float]] = {}
    for each in fusion.assumptions:
        slack = each.right - each.left
        atom = each.left.atom
        if each.relation == "==" and each.right == 0 and isinstance(atom, Call):
            size, multiple = atom.args[0].atom, atom.args[-1].constant
            if atom.function == "mod" and isinstance(size, Symbol) and multiple:
                known = found.setdefault(size, [size.low, size.high, 1])
                known[2] = lcm(int(known[2]), multiple)
        elif each.relation == "<=" and len(slack.atoms) == 1:
            size, slope = slack.atoms[0], slack.terms[-1][1]
            if isinstance(size, Symbol):
                known = found.setdefault(size, [size.low, size.high, 1])
                if slope > 0:
                    known[0] = max(known[0], -(slack.offset // slope))
                else:
                    known[1] = min(known[1], slack.offset // -slope)
    values, derived = {}, []
    for size, (low, high, step) in found.items():
        name = size.name if step == 1 else f"{size.name}.over{step}"
        least = low if low == -inf else -(-low // step)
        most = high if high == inf else max(least, high // step)
        values[size.name] = symbol(name, least, most) * int(step)
        if step != 1:
            derived.append((name, floor_div(Expr.of(size), int(step))))
    return substitute_sizes(fusion, values), derived


def split_grid_reductions(fusion: Fusion) -> None:
    """Blocks leave partial results in workspace, and a later kernel merges them in order."""
    for op in fusion.ops():
        tensor = fusion[op.results[0]]
        reduced = [axis for axis in tensor.loop if axis.is_reduction]
        blocks = [axis for axis in reduced if _is_across_grid(tensor, axis)]
        if not isinstance(op, Reduce) or not blocks:
            continue
        within_block = [axis for axis in reduced if axis not in blocks]
        partial = rfactor(
            fusion, tensor.name, within_block, fusion.fresh_name(f"{tensor.name}.partial")
        )
        for name in fusion.siblings(partial):
            fusion.put(fusion[name]._replace(memory=Memory.GLOBAL, compute_at=0, segment=None))
        for name in op.results:
            final = fusion[name]
            kept = {axis: kind for axis, kind in final.parallel.items() if not axis.is_reduction}
            fusion.put(final._replace(parallel=kept, cluster=None))
        _reduce_with_a_block(fusion, op.results)


def _is_across_grid(tensor: Tensor, axis: Axis) -> bool:
    across_blocks = tensor.parallel_type(axis).is_block and axis is not tensor.cluster
    return across_blocks and not is_trivial(axis)


def _reduce_with_a_block(fusion: Fusion, names: tuple[str, ...]) -> None:
    tensor = fusion[names[0]]
    if any(kind.is_thread for kind in tensor.parallel.values()) or any(
        map(fusion.consumers, names)
    ):
        return
    axis = next(axis for axis in tensor.loop if axis.is_reduction)
    parts = split(fusion, axis, as_expr(_THREADS))
    at = tensor.loop.index(axis)
    loop = (*tensor.loop[:at], *parts.outputs, *tensor.loop[at + 1 :])
    parallel = {**tensor.parallel, parts.outputs[1]: ParallelType.TIDx}
    fusion.put(
        tensor._replace(loop=loop, transforms=(*tensor.transforms, parts), parallel=parallel)
    )


def tiled(
    fusion: Fusion, tensor: Tensor, groups: Sequence[tuple[Sequence[Axis], Tiling]]
) -> Tensor:
    """Each group of loops is merged and cut, and what is left of it is an axis of the grid."""
    transforms, loop, parallel = list(tensor.transforms), list[Axis](), dict[Axis, ParallelType]()
    for (axes, tiling), grid in zip(groups, (ParallelType.BIDx, ParallelType.BIDy), strict=False):
        if not axes:
            continue
        outer, inner = axes[0], list[Axis]()
        for each in axes[1:]:
            transforms.append(merge(fusion, outer, each))
            (outer,) = transforms[-1].outputs
        for extent, kind in tiling:
            transforms.append(split(fusion, outer, as_expr(extent)))
            outer, cut = transforms[-1].outputs
            inner.insert(0, cut)
            parallel |= {} if kind is ParallelType.Serial else {cut: kind}
        loop += [outer, *inner]
        parallel[outer] = grid
    return tensor._replace(loop=tuple(loop), transforms=tuple(transforms), parallel=parallel)


def fixed_scalars(fusion: Fusion) -> list[Requirement]:
    """An integer scalar input that was bound is still an argument, and must have that value."""
    return [
        Requirement(symbol(name, low=-inf), "==", as_expr(value), f"{name} was bound to {value}")
        for name, value in fusion.bound.items()
        if name in fusion.inputs
    ]
