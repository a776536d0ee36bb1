"""The sizes that a variant is tuned for, and what it assumes of the real ones."""

from __future__ import annotations

from collections.abc import Mapping
from math import lcm

from fusec.auto.context import Goal
from fusec.ir.fusion import Fusion
from fusec.ir.sizes import size_names
from fusec.symbolic import Call, Symbol, product
from fusec.target import VECTOR_BYTES, power_of_two_above

_TYPICAL_ELEMENTS = 1 << 26
_TYPICAL_ROW, _TYPICAL_SIDE = 4096, 64


def sample_sizes(fusion: Fusion, names: list[str], hints: Mapping[str, int]) -> dict[str, int]:
    """The hints and, for sizes without one, values that make the largest tensors typical."""
    sample = {name: hints[name] for name in names if name in hints}
    tensors = [fusion[name] for name in (*fusion.inputs, *fusion.outputs)]
    for tensor in sorted(tensors, key=lambda each: -len(each.axes)):
        sizes = [axis.size for axis in reversed(tensor.memory_order)]
        missing = list(
            dict.fromkeys(s.name for e in sizes for s in e.symbols if s.name not in sample)
        )
        for count, name in zip(range(len(missing), 0, -1), missing, strict=True):
            so_far = max(1, abs(product(sizes).evaluate(dict.fromkeys(missing, 1) | sample)))
            share = max(1, _TYPICAL_ELEMENTS // so_far).bit_length() // count
            if name in sizes[0].names and len(sizes) > 1:
                unit = max(1, sizes[0].evaluate(dict.fromkeys(missing, 1) | sample))
                sample[name] = min(1 << share, power_of_two_above(_TYPICAL_ROW // unit))
            else:
                sample[name] = max(32, 1 << share)
    return dict.fromkeys(names, 32) | sample


def summed_sizes(fusion: Fusion) -> dict[str, int]:
    """Guesses of the sizes that are reduced or scanned, in which no other size has a part."""
    found: dict[str, int] = {}
    for op in fusion.ops():
        axes = op.carried(fusion[op.results[0]])
        names = sorted(name for axis in axes for name in axis.size.names)
        found = dict.fromkeys(names, _TYPICAL_ROW if len(names) == 1 else _TYPICAL_SIDE) | found
    return found


def assumptions(fusion: Fusion, goal: Goal) -> list[str]:
    """What the sample suggests of the sizes, as far as it buys wider or simpler accesses."""
    if goal.any_size:
        return []
    found = [f"{name} >= 1" for name in size_names(fusion) if goal.sample[name] >= 1]
    tensors = [fusion[name] for name in (*fusion.inputs, *fusion.outputs)]
    sizes = [product(tensor.shape).evaluate(goal.sample) for tensor in tensors]
    axes = (axis for tensor in fusion.tensors.values() for axis in tensor.logical)
    calls = [each for axis in axes for each in axis.size.atoms if isinstance(each, Call)]
    halved = {name for each in calls for name in each.names}
    multiples = _exact_quotients(fusion, calls, goal)
    for tensor, size in zip(tensors, sizes, strict=True):
        stored = [axis.extent.atom for axis in tensor.memory_order if not axis.is_broadcast]
        if (
            goal.vectors
            and len(stored) > 1
            and 64 * size >= max(sizes)
            and isinstance(stored[-1], Symbol)
        ):
            name, lanes = stored[-1].name, VECTOR_BYTES // tensor.dtype.size
            for multiple in (lanes, 2 * lanes)[: 1 + (name in halved)]:
                if goal.sample[name] % multiple == 0 and name not in fusion.inputs:
                    multiples[name] = lcm(multiple, multiples.get(name, 1))
    return found + [f"{name} % {multiple} == 0" for name, multiple in multiples.items()]


def _exact_quotients(fusion: Fusion, calls: list[Call], goal: Goal) -> dict[str, int]:
    """Where a reshape divides several axes into groups, the groups are likely of the outermost."""
    inputs = (fusion[name] for name in fusion.inputs if fusion.is_tensor(name))
    outer_first = [axis.size.atom for tensor in inputs for axis in tensor.axes]
    found: dict[str, int] = {}
    for call in calls:
        divisor = call.args[-1].constant
        if call.function == "ceilDiv" and divisor and len(call.names) > 1:
            names = (each.name for each in outer_first if isinstance(each, Symbol))
            name = next((each for each in names if each in call.names), None)
            if name and divisor > 1 and goal.sample[name] % divisor == 0:
                found[name] = lcm(divisor, found.get(name, 1))
    return found
