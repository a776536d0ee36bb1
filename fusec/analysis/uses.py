"""The one indexer: where each operand is read, for one element of a result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind, find_path, follow
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import (
    Broadcast,
    Constant,
    Elementwise,
    Iota,
    Pad,
    Rearrange,
    Relation,
    Squeeze,
    Take,
)
from fusec.ir.tensor import Tensor
from fusec.symbolic import (
    ZERO,
    Expr,
    Facts,
    as_expr,
    floor_div,
    is_negative,
    is_nonnegative,
    maximum,
    minimum,
    mod,
    symbol,
    within,
)

Index = tuple[Expr, ...]
"""A position in a tensor's `axes`."""

MAX_USES = 200_000
MAX_INDEX_WEIGHT = 50_000
_MOST_COUNTING_OPS = 32


def bounds(tensor: Tensor, index: Index) -> Facts:
    """The conditions, not yet simplified, for `index` to name an element of `tensor`."""
    pairs = zip(index, tensor.axes, strict=True)
    return tuple(c for at, axis in pairs if not axis.is_broadcast for c in within(at, axis.extent))


def root_indices(tensor: Tensor, index: Index, facts: Facts) -> dict[Axis, Expr]:
    """The index of each root axis. It is right wherever `index` is in range and `facts` hold."""
    known = dict(zip(tensor.axes, index, strict=True))
    if path := find_path(tensor.transforms, tensor.logical, tensor.root):
        follow(path, known, facts + tuple(c for c in bounds(tensor, index) if c.range[0] < 0))
    return known


def indexed_extent(fusion: Fusion, name: str) -> Expr | None:
    """The size of the axis along which the op that defines `name` takes positions from data."""
    op = fusion.definitions[name]
    if op.indexed_axis is not None:
        return fusion[str(op.operands[0])].shape[op.indexed_axis]
    return None


def operand_reads(
    fusion: Fusion, name: str, roots: dict[Axis, Expr], picked: Expr
) -> Iterator[tuple[int, Index, bool]]:
    """For each named operand: its position, its index, and whether a broadcast repeats it."""
    op, result = fusion.definitions[name], fusion[name]
    for position, operand in enumerate(op.operands):
        if not isinstance(operand, str) or (position == 0 and op.base is not None):
            continue  # a scatter's base is in place before the scatter runs
        axes = fusion[operand].axes
        index, repeated = [], False
        links = op.links(position, result) if axes else []
        for axis, (relation, consumer) in zip(axes, links, strict=True):
            at = roots.get(consumer, ZERO) if consumer else ZERO
            if axis.is_broadcast:
                repeated, at = repeated or at.varies, ZERO
            elif relation is Relation.INDEXED:
                at = picked
            elif axis.kind is AxisKind.SYMBOLIC and consumer and axis.extent != consumer.size:
                at *= 1 - is_negative(axis.extent - 2)
            index.append(at)
        yield position, tuple(index), repeated


class Use:
    """One tensor at one index. A use of a tensor that is in memory has no `roots`."""

    __slots__ = (
        "cached",
        "index",
        "looks_up",
        "name",
        "operands",
        "picked",
        "repeated",
        "roots",
        "users",
    )

    def __init__(self, name: str, index: Index, repeated: bool = False) -> None:
        self.name = name
        self.index = index
        self.repeated = repeated  # many iterations read this one element
        self.cached = repeated  # and they take it, unlike a pad around an axis of size 1
        self.roots: dict[Axis, Expr] | None = None
        self.operands: dict[int, Use] = {}
        self.picked = ZERO  # the position that its index operand gives
        self.looks_up = False  # `picked` is a name for data, which is -1 if out of range
        self.users = 0


def counted_position(fusion: Fusion, name: str, roots: dict[Axis, Expr]) -> Expr | None:
    """The position that a take reads, if it is arithmetic on `iota`s, as in a flip or a roll."""
    op = fusion.definitions[name]
    if not isinstance(op, Take):
        return None
    budget = iter(range(_MOST_COUNTING_OPS))

    def operands(name: str, roots: dict[Axis, Expr], first: int = 0) -> Iterator[Expr | None]:
        reads = {position: at for position, at, _ in operand_reads(fusion, name, roots, ZERO)}
        for position, each in enumerate(fusion.definitions[name].operands[first:], first):
            given = each.value if isinstance(each, Constant) else each
            if isinstance(given, str):
                yield value(given, reads[position])
            else:
                yield as_expr(given) if isinstance(given, int | Expr) else None

    def value(name: str, index: Index) -> Expr | None:
        op, tensor = fusion.definitions.get(name), fusion[name]
        is_view = type(op) in (Rearrange, Broadcast, Squeeze)
        function = op.function if isinstance(op, Elementwise) else "set" if is_view else ""
        if not (isinstance(op, Iota) or function in _COUNTING) or next(budget, None) is None:
            return None
        if tensor.dtype not in (DType.INT64, DType.INDEX, DType.BOOL if function == "lt" else None):
            return None
        given = list(operands(name, root_indices(tensor, index, ())))
        if len(known := [each for each in given if each is not None]) < len(given):
            return None
        if isinstance(op, Iota):
            return known[0] + known[1] * index[0]
        found = _COUNTING[function](*known)
        is_small = found is not None and all(abs(c) < 1 << 31 for _, c in found.terms)
        return found if is_small else None

    return next(operands(name, roots, 1))


def _divided(function: Callable[[Expr, Expr], Expr], a: Expr, b: Expr) -> Expr | None:
    is_plain = not b.varies and is_nonnegative(a) and is_nonnegative(b - 1)
    return function(a, b) if is_plain else None


_COUNTING: dict[str, Callable[..., Expr | None]] = {
    **dict.fromkeys(("set", "cast"), lambda a: a),
    **dict.fromkeys(("mod", "fmod", "remainder"), partial(_divided, mod)),
    "div": partial(_divided, floor_div),
    "rshift": lambda a, b: floor_div(a, 1 << b.constant) if b.constant in range(31) else None,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: None if a.varies and b.varies else a * b,
    "abs": lambda a: maximum(maximum(a, -a), ZERO),
    "min": minimum,
    "max": maximum,
    "lt": lambda a, b: is_negative(a - b),
    "where": lambda c, a, b: None if c.constant is None else a if c.constant else b,
}


def trace(fusion: Fusion, top: Use, facts: Facts, fresh_name: Callable[[str], str]) -> list[Use]:
    """All that `top`, whose `roots` are given, reads through recomputed tensors; operands first."""
    found: dict[tuple[str, Index], Use] = {}
    order: list[Use] = []
    entered: set[Use] = set()
    stack = [(top, False)]
    while stack:
        use, finished = stack.pop()
        if finished:
            order.append(use)
        if use in entered:
            continue
        entered.add(use)
        stack.append((use, True))
        tensor = fusion[use.name]
        if use is not top:
            if use.name not in fusion.definitions or not (tensor.recomputed or tensor.is_scalar):
                continue
            use.roots = root_indices(tensor, use.index, facts)
        assert use.roots is not None
        heavy = tensor.transforms and sum(at.weight for at in use.index) > MAX_INDEX_WEIGHT
        if heavy or len(found) > MAX_USES:
            problem = f"recomputing {use.name} for each way it is read takes too much code"
            advice = "keep a tensor near it in memory, with set-memory"
            raise Refusal(f"{problem}: {advice}", fusion.blame(use.name))
        if (extent := indexed_extent(fusion, use.name)) is not None:
            if (counted := counted_position(fusion, use.name, use.roots)) is not None:
                use.picked = counted
            else:
                use.picked = symbol(fresh_name(f"{use.name}.at"), low=-1, limit=extent)
                use.looks_up = True
        op = fusion.definitions[use.name]
        for position, index, repeated in operand_reads(fusion, use.name, use.roots, use.picked):
            key = str(op.operands[position]), index
            if key not in found:
                found[key] = Use(*key, use.repeated or repeated)
                found[key].cached = use.cached or (repeated and not isinstance(op, Pad))
            use.operands[position] = found[key]
            found[key].users += 1
        # The last operand goes first: an index is needed before the table that it indexes.
        first_to_last = list(use.operands.values())
        stack += [(u, False) for u in (first_to_last[::-1] if extent is None else first_to_last)]
    return order
