"""A reduction that is spread across blocks, as two nodes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from math import prod

from fusec.auto.nodes import Access, Form, Link, Node, Run
from fusec.auto.plans.plan import Plan
from fusec.auto.space import Dimension, Member
from fusec.symbolic import ONE, as_expr

PARTS = "parts"
"""The loop, and the index, along which a node merges partial results."""


def split_at_partials(plan: Plan, taken: Collection[str]) -> list[tuple[Node, Node]]:
    """For each such member: the node that leaves partial results, and the one that merges them."""
    fusion, pairs = plan.layout.space.context.fusion, []
    for member in plan.layout.space.members:
        if plan.partial_bands(member):
            name = f"{member.node.name}.partial"
            while name in taken or name in fusion.tensors:
                name += "2"
            partial = replace(member.node, name=name, readers={member.node.name})
            pairs.append((partial, _merging(plan, member, name)))
    return pairs


def _merging(plan: Plan, member: Member, partial: str) -> Node:
    node, space = member.node, plan.layout.space
    kept = [b for b in plan.factors if member in b.members and member not in b.carriers]
    names = {each: f"index.{id(each)}" for band in kept for each in band.dimensions}
    extents = {name: each.extent for each, name in names.items()}
    runs = [Run((band,), tuple(names[each] for each in band.dimensions)) for band in kept]

    def renamed(form: Form) -> Form:
        return {names[each]: stride for each, stride in space.steps(member, form)}

    def moved(store: Access) -> Access:
        irregular = frozenset(renamed(dict.fromkeys(store.irregular, ONE)))
        return store._replace(strides=renamed(store.strides), irregular=irregular)

    spread = plan.partial_bands(member)
    count = as_expr(plan.layout.phases)
    for band in spread:
        count *= plan.blocks(band)
    # The partial results lie where the first reduced axis did.
    tensor = node.anchor.tensor
    before = next(n for n, axis in enumerate(tensor.logical) if axis.is_reduction)
    inside = prod(space.context.estimate(axis.extent) for axis in tensor.axes[before:])
    stores = [*map(moved, node.stores)]
    strides = {
        index: stride * count if space.context.value(stride) >= inside else stride
        for index, stride in stores[0].strides.items()
    }
    origins: dict[str, Dimension | tuple[object, ...]] = {n: each for each, n in names.items()}
    origins[PARTS] = tuple(spread)
    everything = frozenset([*extents, PARTS])
    return replace(
        node,
        extents=extents | {PARTS: count},
        runs=[*runs, Run((PARTS,), (PARTS,))],
        carried=frozenset([PARTS]),
        axes=tuple(None if form is None else renamed(form) for form in node.axes),
        links=[Link(partial, (), ())],
        loads=[
            Access(f"{partial}.{n}", strides | {PARTS: ONE * inside}, frozenset())
            for n in range(len(stores))
        ],
        stores=stores,
        work={(node.name, 0): (node.work[node.name, 0][0], everything)},
        selectors=frozenset(),
        tied=frozenset(),  # it reads only partial results
        origins=origins,
    )
