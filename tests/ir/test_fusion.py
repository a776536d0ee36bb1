"""The fusion's own bookkeeping, and what ops say of themselves."""

from fusec.errors import Location
from fusec.ir.fusion import AppliedStep
from fusec.ir.ops import Elementwise
from tests.reference.fir import fusion_of


def test_a_copy_and_its_original_keep_their_own_readers():
    fusion = fusion_of("x: float[4]", "a = -x; b = abs(x); y = a + b")
    twin = fusion.copy()
    assert twin.consumers("x") == ("a", "b")
    twin.define(Elementwise(("b",), ("a",), "abs"))
    fusion.define(Elementwise(("a",), ("b",), "neg"))
    assert (fusion.consumers("x"), twin.consumers("x")) == (("b",), ("a",))


def test_blame_follows_a_growing_history():
    fusion = fusion_of("x: float[4]", "y = -x")
    first, second = Location("first"), Location("second")
    fusion.record(AppliedStep("parallelize", first, ("y",)))
    assert fusion.blame("y") == first
    fusion.record(AppliedStep("split", second, ("y",)))
    assert (fusion.blame("y"), fusion.blame("y", verb="parallelize")) == (second, first)


def test_ops_say_where_they_carry_state():
    math = "s = sum(x, axis=0); c = cumsum(x, axis=1, reverse=true); v = sort(c, axis=0); y = v + s"
    fusion = fusion_of("x: float[3, 4]", math)

    def answers(name):
        op, tensor = fusion.definitions[name], fusion[name]
        return op.needs_loops, [*map(tensor.logical.index, op.carried(tensor))], op.direction

    wanted = [(True, [0], 0), (True, [1], -1), (True, [0], 0), (False, [], 0)]
    assert [*map(answers, "scvy")] == wanted
