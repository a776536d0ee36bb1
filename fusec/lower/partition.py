"""Which tensors each kernel computes.

Note [A kernel boundary is the grid barrier]. A kernel stores some global tensors, and computes
whatever local and shared tensors they need, even if another kernel computes those too. A global
tensor that is not inlined is read by later kernels only. So no launch waits on another block:
nothing needs a cooperative launch, counters that must be cleared, or a limit on the grid.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

from fusec.ir.fusion import Fusion
from fusec.ir.tensor import Memory
from fusec.lower.ordering import connected

_LEVELS_PER_SEGMENT = 64  # room between segments for the kernels that lowering adds


class Part(NamedTuple):
    stored: list[str]
    leaders: list[str]  # the first result of each op that gets loops, producers first
    recomputed: list[str]  # the tensors that it computes wherever they are read
    loaded: Set[str] = frozenset()  # recomputed tensors that it reads from memory nonetheless


def is_stored(fusion: Fusion, name: str, outputs: Set[str]) -> bool:
    tensor = fusion[name]
    kept = name in outputs or (tensor.memory is Memory.GLOBAL and not tensor.recomputed)
    return kept and name in fusion.definitions


def partition(
    fusion: Fusion,
    outputs: list[str],
    after: Mapping[str, Sequence[str]],
    cuts: Set[str] = frozenset(),
    is_given: Callable[[str], bool] = lambda name: False,
) -> list[Part]:
    """The kernels that store `outputs`, in order, if what `is_given` is in memory already.

    A tensor's kernel comes `after` those of some others. Readers of `cuts` go in later kernels.
    """
    wanted = set(outputs)
    order = [name for name in fusion.upstream(outputs, is_given) if not is_given(name)]
    position = {name: number for number, name in enumerate(order)}
    readable: dict[str, int] = {}  # the first level of kernels that can read each tensor
    levels: dict[str, int] = {}
    for name in order:
        siblings = [fusion[each] for each in fusion.siblings(name)]
        level = max((readable.get(each, 0) for each in fusion.producers(name)), default=0)
        level = max([level, *(levels[each] + 1 for each in after.get(name, ()) if each in levels)])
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
                ends = fusion.definitions[name].ends_kernel or siblings[0].name in cuts
                readable[name] = level + (ends or not shares_kernel)
    by_level: dict[tuple[int, int], list[str]] = {}
    for name, level in levels.items():
        op = fusion.definitions[name]
        is_alone = op.runs_alone and fusion[name].segment is None
        by_level.setdefault((level, position[op.results[0]] if is_alone else -1), []).append(name)

    parts = []
    for key in sorted(by_level):
        here = set(by_level[key])

        def in_memory(name: str, here: Set[str] = here) -> bool:
            if name not in fusion.definitions or is_given(name):
                return True
            return name in levels and name not in here and not fusion[name].recomputed

        computed = [n for n in fusion.upstream(by_level[key], in_memory) if not in_memory(n)]
        for group in _connected(fusion, sorted(computed, key=position.__getitem__), here):
            has_loops = [
                name
                for name in group
                if name in here or not (fusion[name].recomputed or fusion[name].is_scalar)
            ]
            leaders = list(dict.fromkeys(fusion.siblings(name)[0] for name in has_loops))
            if stored := [name for name in group if name in here]:
                parts.append(Part(stored, leaders, [n for n in group if fusion[n].recomputed]))
    return parts


def _has_local_sibling(fusion: Fusion, name: str) -> bool:
    return any(fusion[each].memory is not Memory.GLOBAL for each in fusion.siblings(name))


def _connected(fusion: Fusion, names: list[str], stored: Set[str]) -> list[list[str]]:
    """`names` in groups that share a computed tensor or a segment."""
    within, segments, ties = set(names), dict[int, str](), list[tuple[str, str]]()
    for name in names:
        related = [*fusion.producers(name), *fusion.siblings(name)]
        if (segment := fusion[name].segment) is not None and name in stored:
            related.append(segments.setdefault(segment, name))
        ties += [(name, each) for each in related if each in within and not fusion[each].is_scalar]
    return list(connected(names, ties).values())
