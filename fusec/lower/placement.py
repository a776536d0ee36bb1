"""The place of each stage among the loops of its readers.

Note [Placement by demand]. A consumer reads a producer at some index. Carried forward through
the producer's own transforms, that gives the iteration of each producer loop that makes the
element. An inlined loop is simply *bound* to that expression of the consumer's loop variables.
Where the two are scheduled alike it is one variable; under a merged broadcast it is a quotient,
which is all that promotion needs. The same expressions index the producer's buffer, and show
whether the reader is the thread that wrote. Nothing here trusts a map.
"""

from collections.abc import Callable, Mapping

from fusec.analysis.ownership import crossings
from fusec.errors import Refusal
from fusec.ir.axes import Axis, ParallelType
from fusec.ir.fusion import Fusion
from fusec.ir.shared_loops import paired_labels
from fusec.ir.tensor import Memory
from fusec.lower.launch import Launch
from fusec.lower.sort_passes import SortRuns
from fusec.lower.stages import MAX_UNROLL, Loop, Stage
from fusec.symbolic import Expr, product
from fusec.target import MAX_REGISTER_BYTES


class NeedsCut(Exception):
    """A global tensor is read where it was not computed, so its readers need a later kernel."""


def place_stages(
    fusion: Fusion,
    leaders: list[str],
    launch: Launch,
    caps: Mapping[str, int],
    fresh_name: Callable[[str], str],
) -> list[Stage]:
    """The stages of one kernel, producers first. `caps` limits how deep each is inlined."""
    stages = {name: Stage(fusion, name, launch) for name in leaders}

    def register(reader: Stage, only: set[str] | None = None) -> None:
        for use in reader.uses:
            leader = fusion.siblings(use.name)[0]
            if use.roots is None and leader in stages and (only is None or leader in only):
                stages[leader].readers.append((reader, use.index))
                stages[leader].broadcast |= use.repeated or reader.is_promoted

    for name in reversed(leaders):
        stage = stages[name]
        cap = caps.get(name, 1 << 30)
        if Memory.GLOBAL in stage.memories or stage.op.direction:
            stage.build([], fresh_name)
            _share_equal_loops(stage, cap)
        elif _bind(stage, cap):
            stage.build(stage.readers[0][0].nest[: stage.depth], fresh_name)
            _check_readers(stage)
        else:
            fusion.put(stage.tensor._replace(recomputed=True))
            del stages[name]
            for reader in dict.fromkeys(reader for reader, _ in stage.readers):
                earlier = set(leaders[: leaders.index(name)])
                for producer in earlier:
                    readers = stages[producer].readers
                    readers[:] = [each for each in readers if each[0] is not reader]
                reader.retrace(fresh_name)
                register(reader, earlier)
            continue
        register(stage)
    return list(stages.values())


def _common_loops(stage: Stage, cap: int) -> list[Loop]:
    """The outer loops that all readers have."""
    nests = [reader.nest[: reader.tile_start] for reader, _ in stage.readers]
    common = []
    for loops in zip(*nests, strict=False):
        if len(set(loops)) > 1:
            break
        common.append(loops[0])
    return common[:cap]


def _bind(stage: Stage, cap: int) -> bool:
    """Bind the inlined axes; see Note [Placement by demand]. False if recomputing is better."""
    tensor = stage.tensor
    demands = [stage.demand(*read) for read in stage.readers]
    if not demands:
        return False
    common = _common_loops(stage, cap)
    kept = [axis for axis in stage.axes if axis not in stage.carried]
    inlined = [axis for axis in kept if axis in tensor.loop[: tensor.compute_at]]

    def bindable(axes: list[Axis]) -> dict[Axis, Expr]:
        while True:
            own = {tensor.parallel_type(axis) for axis in stage.axes if axis not in axes}
            in_scope = {loop.name for loop in common}
            in_scope |= {kind.value for kind in stage.launch.indices if kind not in own}
            fit = [
                axis
                for axis in axes
                if all(demand[axis] == demands[0][axis] for demand in demands)
                and _index_names(demands[0][axis]) <= in_scope
            ]
            if fit == axes:
                return {axis: demands[0][axis] for axis in axes}
            axes = fit

    stage.bound = bindable(inlined)
    # Under a merged broadcast the consumer's inner loops may decide an inlined axis too.
    mixed = {
        name
        for demand in demands
        for axis in inlined
        if demand[axis].atom not in demand[axis].symbols
        for name in _index_names(demand[axis])
    }
    free = [axis for axis in kept if axis not in stage.bound]
    entangled = any(mixed & demand[axis].names for demand in demands for axis in free)
    crosses = stage.memories == {Memory.LOCAL} and _crossings(stage)
    promotable = crosses and ((tensor.compute_at and stage.broadcast) or _runs_as_consumers(stage))
    if entangled or promotable:
        if not stage.reduces:
            return False
        stage.bound = bindable(kept)
    if _is_wasteful(stage, demands) and not _crossings(stage):
        return False
    used = {name for index in stage.bound.values() for name in index.names}
    stage.depth = max((d + 1 for d, loop in enumerate(common) if loop.name in used), default=0)
    return True


def _runs_as_consumers(stage: Stage) -> bool:
    """Whether its consumers give the same block and thread types to the same loops.

    Such a schedule is legal even where indices differ, as under a `?` axis that turns out to be 1.
    """
    fusion, tensor = stage.fusion, stage.tensor
    for name in stage.op.results:
        for user in map(fusion.__getitem__, fusion.consumers(name)):
            ours, theirs = paired_labels(fusion, name, user.name)
            offered = set(zip(theirs, map(user.parallel_type, user.loop), strict=True))
            for kind, axis in stage.launched(carried=False).items():
                if (ours[tensor.loop.index(axis)], kind) not in offered:
                    return False
    return True


def _is_wasteful(stage: Stage, demands: list[dict[Axis, Expr]]) -> bool:
    """Whether each thread would fill more than its registers, only to read its own share."""
    if stage.memories != {Memory.LOCAL} or stage.reduces:
        return False
    launched = {kind.value for kind in stage.launch.indices}
    serial = [
        axis
        for axis in stage.axes
        if axis not in stage.bound and not stage.tensor.parallel_type(axis).is_launched
    ]
    size = product(axis.extent for axis in serial).range[1] * stage.tensor.dtype.size
    divided = any(launched & demand[axis].names for demand in demands for axis in serial)
    return divided and size > MAX_REGISTER_BYTES


def _index_names(index: Expr) -> set[str]:
    return {each.name for each in index.symbols if each.varies}


def _crossings(stage: Stage) -> list[tuple[ParallelType, Stage]]:
    """The block and thread types along which some reader is not where the element was made."""
    own, place = stage.launched(carried=False).values(), stage.launch.indices
    return [
        (kind, reader)
        for reader, index in stage.readers
        if not any(each.extent == 0 for each in (*stage.axes, *reader.axes))
        for kind in crossings(stage.tensor, own, stage.demand(reader, index), place)
    ]


def _check_readers(stage: Stage) -> None:
    name, fusion = stage.tensor.name, stage.fusion
    name = stage.op.stands_for if isinstance(stage.op, SortRuns) else name
    crossed = _crossings(stage)
    for kind, reader in crossed:
        if kind.is_block or stage.memories != {Memory.SHARED}:
            unit, memory = ("block", "global") if kind.is_block else ("thread", "shared")
            kept = stage.op.needs_loops
            raise Refusal(
                f"{reader.tensor.name} reads elements of {name} that another {unit} computes, "
                f"along {kind.name}: {name} needs {memory} memory (set-memory {name},{memory}), "
                "or the same parallel types on the same loops as its reader"
                + ("" if kept else f", or to be computed where it is read (recompute {name})"),
                fusion.blame(name, reader.tensor.name),
            )
    if Memory.SHARED in stage.memories:
        # No crossing is looked for where a loop is empty, yet reads may be hoisted out of it.
        stages = (stage, *(reader for reader, _ in stage.readers))
        is_empty = any(axis.extent == 0 for each in stages for axis in each.axes)
        stage.synchronized = bool(crossed or is_empty or stage.first_only(Memory.SHARED))


def _share_equal_loops(stage: Stage, cap: int) -> None:
    """A global tensor or a scan runs all its own loops. Readers in its kernel get a local copy."""
    stage.depth = min(stage.prefix, stage.tile_start)
    if not stage.readers:
        return
    axes = {loop: axis for axis, loop in stage.loops.items()}
    demands = [stage.demand(*read) for read in stage.readers]
    stage.depth = 0
    complete = stage.nest[: stage.prefix] if stage.reduces else stage.nest
    for own, theirs in zip(complete, _common_loops(stage, cap), strict=False):
        if own != theirs or any(demand[axes[own]] != own.counter for demand in demands):
            break
        stage.depth += 1
    if Memory.GLOBAL not in stage.memories:
        _check_readers(stage)
    elif _crossings(stage) or stage.slot(Memory.LOCAL, stage.indices)[1].range[1] > MAX_UNROLL:
        raise NeedsCut(stage.tensor.name)
