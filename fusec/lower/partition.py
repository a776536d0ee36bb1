"""Which tensors each kernel computes.

Note [A kernel boundary is the grid barrier]. A kernel stores some global tensors, and computes
whatever local and shared tensors they need, even if another kernel computes those too. A global
tensor that is not inlined is read by later kernels only. So no launch waits on another block:
nothing needs a cooperative launch, counters that must be cleared, or a limit on the grid.
"""

from collections.abc import Set
from typing import NamedTuple

from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise, Scatter
from fusec.ir.tensor import Memory

_LEVELS_PER_SEGMENT = 4  # room between segments for the kernels that lowering adds


class Part(NamedTuple):
    stored: list[str]
    leaders: list[str]  # the first result of each op that gets loops, producers first


def is_stored(fusion: Fusion, name: str, outputs: Set[str]) -> bool:
    tensor = fusion[name]
    kept = name in outputs or (tensor.memory is Memory.GLOBAL and not tensor.recomputed)
    return kept and name in fusion.definitions


def partition(fusion: Fusion, outputs: list[str], cuts: Set[str], last: Set[str]) -> list[Part]:
    """The kernels, in order. Readers of `cuts` go in later kernels.

    `last` go after all others, and load what those have stored, even if it is recomputed.
    """
    wanted = set(outputs)
    order = fusion.upstream(outputs)
    position = {name: number for number, name in enumerate(order)}
    readable: dict[str, int] = {}  # the first level of kernels that can read each tensor
    levels: dict[str, int] = {}
    for name in order:
        siblings = [fusion[each] for each in fusion.siblings(name)]
        level = max((readable[each] for each in fusion.producers(name)), default=0)
        readable[name] = level
        if any(is_stored(fusion, each.name, wanted) for each in siblings):
            chosen = [
                (t.segment + 1) * _LEVELS_PER_SEGMENT for t in siblings if t.segment is not None
            ]
            after_segment = level and level % _LEVELS_PER_SEGMENT == 0 and not chosen
            level = max([level + bool(after_segment), *chosen])
            if is_stored(fusion, name, wanted):
                levels[name] = level
            if not fusion[name].recomputed:
                shares_kernel = (
                    chosen
                    or any(t.compute_at for t in siblings)
                    or _has_local_sibling(fusion, name)
                )
                separate = (
                    not shares_kernel or _ends_kernel(fusion, name) or siblings[0].name in cuts
                )
                readable[name] = level + bool(separate)
    end = max(levels.values(), default=0) + 1
    by_level: dict[int, list[str]] = {}
    for name, level in levels.items():
        by_level.setdefault(end if name in last else level, []).append(name)

    parts = []
    for level in sorted(by_level):
        here = set(by_level[level])

        def in_memory(name: str, here: Set[str] = here, is_last: bool = level == end) -> bool:
            if name not in fusion.definitions:
                return True
            return name in levels and name not in here and (is_last or not fusion[name].recomputed)

        computed = [n for n in fusion.upstream(by_level[level], in_memory) if not in_memory(n)]
        groups = _connected(fusion, sorted(computed, key=position.__getitem__), here)
        # In-place outputs go last, so that the others have read their inputs.
        for group in sorted(groups, key=lambda g: any(n in fusion.inplace for n in g if n in here)):
            has_loops = [
                name
                for name in group
                if name in here or not (fusion[name].recomputed or fusion[name].is_scalar)
            ]
            leaders = list(dict.fromkeys(fusion.siblings(name)[0] for name in has_loops))
            if stored := [name for name in group if name in here]:
                parts.append(Part(stored, leaders))
    return parts


def _has_local_sibling(fusion: Fusion, name: str) -> bool:
    return any(fusion[each].memory is not Memory.GLOBAL for each in fusion.siblings(name))


def _ends_kernel(fusion: Fusion, name: str) -> bool:
    op = fusion.definitions[name]
    return isinstance(op, Scatter) or (
        isinstance(op, Elementwise) and op.function == "segmenter_set"
    )


def _connected(fusion: Fusion, names: list[str], stored: Set[str]) -> list[list[str]]:
    """`names` in groups that share a computed tensor or a segment."""
    leader = {name: name for name in names}

    def find(name: str) -> str:
        while leader[name] != name:
            leader[name] = leader[leader[name]]
            name = leader[name]
        return name

    segments: dict[int, str] = {}
    for name in names:
        related = [*fusion.producers(name), *fusion.siblings(name)]
        if (segment := fusion[name].segment) is not None and name in stored:
            related.append(segments.setdefault(segment, name))
        for other in related:
            if other in leader and not fusion[other].is_scalar:
                leader[find(other)] = find(name)
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(find(name), []).append(name)
    return list(groups.values())
