"""The order of a kernel's stages, and which loops they share."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from fusec.ir.ops import Reduce
from fusec.ir.tensor import Memory
from fusec.lower.ordering import connected
from fusec.lower.stages import Loop, Stage, unrolled_from


class Phase(Enum):
    START = "start"  # a scan finds the states before one tile
    BODY = "body"
    MERGE = "merge"  # threads merge the states of a reduction
    STORE = "store"  # and keep its results


class Task:
    """What a stage does at one depth of its loops."""

    def __init__(self, stage: Stage, nest: list[Loop], phase: Phase) -> None:
        self.stage, self.nest, self.phase = stage, nest, phase
        self.needs: list[tuple[Task, int]] = []  # earlier tasks, and how many loops each shares


class Nest(NamedTuple):
    loop: Loop
    items: list[Item]
    direction: int  # 1 or -1 if a scan needs it to count up or down


Item = Nest | list[Task]
"""A loop, or tasks that do not depend on each other."""


class TooDeep(Exception):
    """Readers of these stages cannot share the loop at `depth`: one needs the other finished,
    or they scan in opposite directions.
    """

    def __init__(self, stages: list[Stage], depth: int) -> None:
        self.stages, self.depth = stages, depth


def arrange(stages: list[Stage]) -> list[Item]:
    tasks = {stage: _tasks(stage) for stage in stages}
    for stage, own in tasks.items():
        for reader in dict.fromkeys(reader for reader, _ in stage.readers):
            tasks[reader][0].needs.append((own[-1], stage.depth))
    return _arrange([task for own in tasks.values() for task in own], 0)


def _tasks(stage: Stage) -> list[Task]:
    nest, tasks = stage.nest, list[Task]()

    def add(loops: list[Loop], phase: Phase, shared: int = len(nest)) -> None:
        task = Task(stage, loops, phase)
        task.needs += [(last, min(shared, len(last.nest), len(loops))) for last in tasks[-1:]]
        tasks.append(task)

    if not stage.reduces:
        for tile in stage.tiles:
            add(nest[: tile.depth], Phase.START)
        add(nest if stage.op.direction else nest[: stage.tile_start], Phase.BODY)
        return tasks
    add(nest[: stage.tile_start], Phase.BODY)
    if isinstance(stage.op, Reduce) and stage.launched(carried=True) and not stage.op.direction:
        add(
            stage.kept_nest[: unrolled_from(stage.kept_nest, stage.depth)],
            Phase.MERGE,
            stage.prefix,
        )
    if stage.memories != {Memory.LOCAL}:
        add(stage.kept_nest, Phase.STORE, len(nest) if tasks[1:] else stage.prefix)
    return tasks


def _arrange(tasks: list[Task], depth: int) -> list[Item]:
    """Tasks tied below `depth` form a group. Groups that are ready together share equal loops."""
    position = {task: number for number, task in enumerate(tasks)}
    edges = [(need, task, d) for task in tasks for need, d in task.needs if need in position]
    groups = connected(tasks, ((need, task) for need, task, shared in edges if shared > depth))
    group_of = {task: group for group, members in groups.items() for task in members}
    waiting = dict.fromkeys(groups, 0)
    followers: dict[Task, list[Task]] = {group: [] for group in groups}
    for need, task, shared in edges:
        if shared <= depth:
            waiting[group_of[task]] += 1
            followers[group_of[need]].append(group_of[task])

    ready: dict[Loop | None, list[Task]] = {}

    def release(group: Task) -> None:
        ready.setdefault(group.nest[depth] if len(group.nest) > depth else None, []).append(group)

    def direction(group: Task, loop: Loop) -> int:
        wanted = {task.stage.direction(loop) for task in groups[group]} - {0}
        if len(wanted) > 1:
            tied = dict.fromkeys(task.stage for task in groups[group])
            raise TooDeep([stage for stage in tied if stage.depth > depth], depth)
        return sum(wanted)

    for group in groups:
        if not waiting[group]:
            release(group)
    items: list[Item] = []
    while ready:
        loop = None if None in ready else next(iter(ready))
        chosen = ready.pop(loop)
        ways = [direction(group, loop) if loop else 0 for group in chosen]
        way = next(filter(None, ways), 0)
        if way and -way in ways:
            ready[loop] = [group for group, own in zip(chosen, ways, strict=True) if own == -way]
            chosen = [group for group, own in zip(chosen, ways, strict=True) if own != -way]
        members = sorted(
            (t for group in chosen for t in groups.pop(group)), key=position.__getitem__
        )
        items.append(members if loop is None else Nest(loop, _arrange(members, depth + 1), way))
        for follower in (each for group in chosen for each in followers[group]):
            waiting[follower] -= 1
            if not waiting[follower]:
                release(follower)
    if groups:
        # Only a stage with several readers can tie a cycle.
        stuck = dict.fromkeys(task.stage for group in groups.values() for task in group)
        forks = [s for s in stuck if s.depth > depth and len({r for r, _ in s.readers}) > 1]
        assert forks
        raise TooDeep(forks, depth)
    return items
