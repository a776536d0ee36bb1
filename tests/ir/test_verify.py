import pytest

from fusec.errors import Refusal
from fusec.ir.builder import Builder
from fusec.ir.dtypes import DType
from fusec.ir.ops import Elementwise, Take
from fusec.ir.sizes import size_requirements
from fusec.ir.tensor import Memory
from fusec.ir.transforms import split
from fusec.ir.verify import verify
from fusec.symbolic import as_expr


@pytest.fixture
def fusion():
    builder = Builder()
    x = builder.input("x", DType.FLOAT, ["M", "N"])
    w = builder.input("w", DType.FLOAT, ["K"])
    t = builder.name(builder.elementwise("mul", x, w), "t")
    builder.output("y", builder.sum(t, axis=1))
    return builder.finish()


def change(fusion, name, **fields):
    fusion.put(fusion[name]._replace(**fields))


def lose_half_of_a_split(fusion):
    rows, columns = fusion["t"].loop
    step = split(fusion, columns, as_expr(4))
    change(fusion, "t", loop=(rows, step.outputs[0]), transforms=(step,))


def test_the_builder_broadcasts_and_leaves_open_sizes_to_run_time(fusion):
    assert [type(op).__name__ for op in fusion.ops()] == ["Broadcast", "Elementwise", "Reduce"]
    assert list(map(str, size_requirements(fusion))) == ["K == N"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: f.outputs.clear(), "no outputs"),
        (lambda f: f.define(Elementwise(("t",), ("nothing",), "exp")), "nothing is not defined"),
        (lambda f: f.define(Elementwise(("t",), ("t",), "exp")), "depends on itself"),
        (lambda f: f.define(Elementwise(("t",), ("x",), "add")), "takes 2 operand"),
        (lambda f: f.define(Elementwise(("t",), ("w",), "exp")), "w has 1 axes where t needs 2"),
        (lambda f: f.define(Elementwise(("y",), ("t",), "exp")), "r axes"),
        (lambda f: f.define(Elementwise(("t",), ("x",), "bitwise_not")), "needs integers"),
        (lambda f: f.define(Take(("t",), ("x", "w"), 0, 1)), "must be an integer"),
        (lambda f: change(f, "y", memory=Memory.LOCAL), "global memory"),
        (lambda f: change(f, "t", compute_at=3), "ca_pos cannot be 3"),
        (lambda f: change(f, "t", allocation=f["t"].axes[:1]), "allocation domain"),
        (lambda f: f.put(f["x"]._replace(name="t")), "is in both x and t"),
        (lambda f: f.inplace.update(y="x"), "its type and rank"),
        (lose_half_of_a_split, "does not cover"),
    ],
)
def test_each_check_fires(fusion, damage, message):
    damage(fusion)
    with pytest.raises(Refusal, match=message):
        verify(fusion)
