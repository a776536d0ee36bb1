"""What reductions across threads cost, for each shape of block."""

import pytest

from fusec.lower.kernel_ir import Barrier, For, Shuffle, walk
from tests.lower.lowered import X, checked, cut, nodes, text_of

SIZES = {"M": 150, "N": 40}


def columns(math, names, rows, across):
    steps = [f"{cut(name, 1, across)}; {cut(name, 0, rows)}" for name in names]
    steps = ["recompute", *steps, f"segment {','.join(names)}"]
    return checked(text_of(X, "; ".join(names), math, "; ".join(steps)), True, SIZES)


def barriers(program):
    """Those outside all loops, once it is known that there is no other."""
    looped = [node for loop in nodes(program, For) for node in walk(loop.body)]
    assert not any(isinstance(node, Barrier) for node in looped)
    return nodes(program, Barrier)


def test_all_lanes_of_all_states_share_one_barrier():
    math = "a = sum(x, axis=0); b = max(x, axis=0)"
    assert len(barriers(columns(math, "ab", "Serial TIDy:8", "BIDx TIDx:32 Vectorize:4"))) == 1


def test_rows_within_a_warp_need_only_shuffles():
    program = columns("a = sum(x, axis=0)", "a", "Serial TIDy:4", "BIDx TIDx:8 Vectorize:4")
    assert nodes(program, Shuffle) and not barriers(program)


@pytest.mark.parametrize("rows", ["TIDy:16", "TIDy:6", "TIDy:3 TIDz:4"])
@pytest.mark.parametrize("threads", [3, 8, 32])
def test_a_cluster_reduces_columns(rows, threads):
    math = "a = sum(x, axis=0)"
    program = columns(math, "a", f"cluster:4 Serial {rows}", f"BIDx TIDx:{threads} Vectorize:2")
    assert len({each.mailbox for each in barriers(program) if each.cluster}) == 1
