"""The order of a kernel's stages, and which loops they share."""

from __future__ import annotations

from typing import NamedTuple

from fusec.ir.ops import Reduce
from fusec.ir.tensor import Memory
from fusec.lower.stages import Loop, Stage


class Task:
    """A stage's body or, with `finish`, what follows the loops of a reduction."""

    def __init__(self, stage: Stage, nest: list[Loop], finish: bool = False) -> None:
        self.stage, self.nest, self.finish = stage, nest, finish
        self.needs: list[tuple[Task, int]] = []  # earlier tasks, and how many loops each shares


class Nest(NamedTuple):
    loop: Loop
    items: list[Item]


Item = Nest | list[Task]
"""A loop, or tasks that do not depend on each other."""


class TooDeep(Exception):
    """Readers of these stages cannot share the loop at `depth`: one needs the other finished."""

    def __init__(self, stages: list[Stage], depth: int) -> None:
        self.stages, self.depth = stages, depth


def arrange(stages: list[Stage]) -> list[Item]:
    bodies = {stage: Task(stage, stage.nest[: stage.tile_start]) for stage in stages}
    tasks = []
    for stage, last in bodies.items():
        tasks.append(last)
        if isinstance(stage.op, Reduce) and (
            stage.launched(carried=True) or stage.memories != {Memory.LOCAL}
        ):
            carrying = [loop for axis, loop in stage.loops.items() if axis in stage.carried]
            finish = Task(stage, [loop for loop in stage.nest if loop not in carrying], True)
            finish.needs.append((last, stage.prefix))
            tasks.append(last := finish)
        for reader in dict.fromkeys(reader for reader, _ in stage.readers):
            bodies[reader].needs.append((last, stage.depth))
    return _arrange(tasks, 0)


def _arrange(tasks: list[Task], depth: int) -> list[Item]:
    """Tasks tied below `depth` form a group. Groups that are ready together share equal loops."""
    leader = {task: task for task in tasks}

    def find(task: Task) -> Task:
        while leader[task] is not task:
            leader[task] = leader[leader[task]]
            task = leader[task]
        return task

    edges = [(need, task, d) for task in tasks for need, d in task.needs if need in leader]
    for need, task, shared in edges:
        if shared > depth:
            leader[find(task)] = find(need)
    groups: dict[Task, list[Task]] = {}
    for task in tasks:
        groups.setdefault(find(task), []).append(task)
    waiting = dict.fromkeys(groups, 0)
    followers: dict[Task, list[Task]] = {group: [] for group in groups}
    for need, task, shared in edges:
        if shared <= depth:
            waiting[find(task)] += 1
            followers[find(need)].append(find(task))

    position = {task: number for number, task in enumerate(tasks)}
    ready: dict[Loop | None, list[Task]] = {}

    def release(group: Task) -> None:
        ready.setdefault(group.nest[depth] if len(group.nest) > depth else None, []).append(group)

    for group in groups:
        if not waiting[group]:
            release(group)
    items: list[Item] = []
    while ready:
        loop = None if None in ready else next(iter(ready))
        chosen = ready.pop(loop)
        members = sorted(
            (t for group in chosen for t in groups.pop(group)), key=position.__getitem__
        )
        items.append(members if loop is None else Nest(loop, _arrange(members, depth + 1)))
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
