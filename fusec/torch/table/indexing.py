"""Gathers, scatters and assignments. Out of range, a read gives 0 and a write is dropped."""

from itertools import takewhile
from typing import Any, NamedTuple

from torch.fx import Node

from fusec.errors import Refusal
from fusec.ir.build_shapes import element_count
from fusec.ir.builder import Range
from fusec.ir.dtypes import DType
from fusec.ir.ops import Operand
from fusec.symbolic import ONE, ZERO, as_expr
from fusec.torch.nodes import (
    PUTS,
    aliased_by,
    arguments_of,
    aten,
    fills_up_to,
    is_item,
    is_view,
    selected,
)
from fusec.torch.table.rows import Context, row
from fusec.torch.table.shapes import part_of, position

_VIEW_OF = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}


def takes_its_own_arguments(node: Node) -> bool:
    return node.target in (*_VIEW_OF, aten.select.int)


def is_assignment(node: Node) -> bool:
    return node.target in (*PUTS, *_VIEW_OF)


def inner_steps(nodes: list[Node], outputs: list[Node]) -> set[Node]:
    """The steps of an assignment through a view, or of a loop's, which are read at the last."""
    inside, found = set(nodes), set[Node]()
    for node in reversed(nodes):
        users = [user for user in node.users if user in inside]
        if node in outputs or not users:
            continue
        if is_assignment(node):
            is_inner = all(user.target in _VIEW_OF and user.args[1] is node for user in users)
            is_inner |= _is_amid_fills(node, users)
        else:
            is_inner = is_view(node) and not is_item(node) and found.issuperset(users)
        if is_inner:
            found.add(node)
    return found


def _is_amid_fills(node: Node, users: list[Node]) -> bool:
    """Whether it fills one position of an axis, along which all its users read or fill too."""
    if not (place := selected(node)) or not any(fills_up_to(node, place[0])):
        return False
    return all((own := selected(x)) and own[0] == place[0] and x.args[0] is node for x in users)


def _with_an_axis(c: Context, x: Any) -> Any:
    """To these ops a 0-d tensor is one of size 1."""
    return c.builder.reshape(x, [1]) if c.builder.fusion.is_tensor(x) and not c.rank(x) else x


@row(aten.embedding.default)
def _embedding(c: Context, table: str, index: str, *_: Any) -> str:
    return c.builder.index_select(table, index, axis=0)


@row(aten.index_select.default)
def _index_select(c: Context, x: str, axis: int, index: str) -> str:
    return c.builder.reshape(c.builder.index_select(_with_an_axis(c, x), index, axis=axis), c.shape)


@row(aten.gather.default)
def _gather(c: Context, x: str, axis: int, index: str, _: bool) -> str:
    found = c.builder.gather(_with_an_axis(c, x), _with_an_axis(c, index), axis=axis)
    return c.builder.reshape(found, c.shape)


@row(aten.scatter.src, aten.scatter.value)
def _scatter(
    c: Context, x: str, axis: int, index: str, source: Any, combine: str | None = None
) -> str:
    if 0 in c.builder.shape(index):
        return x
    x, index, source = (_with_an_axis(c, each) for each in (x, index, source))
    if _is_one_in_each_row(c, x, axis, index):
        builder, rank = c.builder, c.rank(x)
        if builder.fusion.is_tensor(source):
            source = builder.slice(source, dict(enumerate((ZERO, n) for n in builder.shape(index))))
        new = c.apply(combine, x, source) if combine else builder.cast(source, c.dtype)
        here = c.along(builder.iota(builder.shape(x)[axis]), axis % rank, rank)
        return builder.reshape(c.apply("where", c.apply("eq", here, index), new, x), c.shape)
    changed = c.builder.scatter(x, index, source, axis=axis, accumulate=combine or False)
    return c.builder.reshape(changed, c.shape)


def _is_one_in_each_row(c: Context, x: str, axis: int, index: str) -> bool:
    """Then no two writes meet. Unless it may be in place, as every element is written anyway."""
    rows = c.builder.shape(x)
    rows[axis] = ONE
    return c.builder.shape(index) == rows and aliased_by(c.node.args[0]).op != "placeholder"


@row(aten.scatter_add.default)
def _scatter_add(c: Context, x: str, axis: int, index: str, source: str) -> str:
    return _scatter(c, x, axis, index, source, "add")


@row(aten.scatter_reduce.two)
def _scatter_reduce(c: Context, x: str, axis: int, index: str, source: str, *how: Any) -> str:
    if c.dtype is DType.BOOL:
        raise Refusal("it reduces bools")
    combine = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}[how[0]]
    return _scatter(c, x, axis, index, source, combine)


@row(aten.masked_scatter.default)
def _fill_in_order(c: Context, x: str, mask: str, source: str) -> Operand:
    builder, mask = c.builder, c.expand(mask, c.shape)
    rank = c.apply("sub", builder.cumsum(builder.reshape(mask, [-1]), axis=0), 1)
    flat = builder.reshape(source, [element_count(builder.shape(source))])
    taken = builder.reshape(builder.index_select(flat, rank, axis=0), c.shape)
    return c.apply("where", mask, taken, c.broadcastable(x, c.shape))


def _is_mask(c: Context, index: str | None) -> bool:
    return index is not None and c.builder.fusion[index].dtype in (DType.BOOL, DType.UINT8)


def _items(c: Context, indices: list[str | None], rank: int) -> list[Any]:
    if any(_is_mask(c, each) for each in indices):
        raise Refusal("how many elements a mask picks depends on data")
    return [each or Range() for each in indices] + [Range()] * (rank - len(indices))


@row(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(c: Context, x: str, indices: list[str | None]) -> str:
    return c.builder.subscript(x, _items(c, indices, c.rank(x)))


@row(*PUTS)
def _put(c: Context, x: str, indices: list[str | None], value: str, accumulate: bool) -> Operand:
    *skipped, mask = indices
    if _is_mask(c, mask) and not any(skipped):
        return _put_under_mask(c, x, len(skipped), str(mask), value, accumulate)
    return c.builder.assign(x, _items(c, indices, c.rank(x)), value, accumulate)


def _put_under_mask(c: Context, x: str, axis: int, mask: str, value: str, adds: bool) -> Operand:
    builder, inner = c.builder, c.rank(x) - axis - c.rank(mask)
    shape = builder.shape(value)
    outer = max(0, len(shape) - inner)
    if any(size != 1 for size in shape[:outer]):
        raise Refusal("how many elements a mask picks depends on data")
    new = builder.cast(builder.reshape(value, shape[outer:]), c.dtype)
    mask = builder.broadcast(mask, [False] * c.rank(mask) + [True] * inner)
    return c.apply("where", mask, c.apply("add", x, new) if adds else new, x)


class _Assignment(NamedTuple):
    items: list[Any]  # one for each axis
    value: Any
    accumulate: bool = False


@row(*_VIEW_OF)
def _set_part(c: Context, *_: Any) -> Any:
    place = selected(c.node)
    if place and len(fills := _fills(c, c.node, place[0])) > 2:
        return _filled(c, fills, place[0])
    x, assignment = c.value(c.node.args[0]), _assignment(c, c.node)
    return x if assignment is None else c.builder.assign(x, *assignment)


def _fills(c: Context, node: Node, axis: int) -> list[tuple[int, Node]]:
    """Those that are yet to be read."""
    fills = fills_up_to(node, axis)
    return list(takewhile(lambda fill: fill[1] is c.node or fill[1] in c.put_off, fills))


def _filled(c: Context, fills: list[tuple[int, Node]], axis: int) -> str:
    """One cat. As a cat of cats, each element would be looked for in all the earlier ones."""
    builder, base = c.builder, c.value(fills[-1][1].args[0])
    parts, done = [], 0
    for at, fill in sorted(dict(reversed(fills)).items()):
        parts += [builder.slice(base, {axis: (as_expr(done), as_expr(at))})] if at > done else []
        parts.append(builder.unsqueeze(c.value(fill.args[1]), axis=axis))
        done = at + 1
    if c.shape[axis] != done:
        parts.append(builder.slice(base, {axis: (as_expr(done), c.shape[axis])}))
    return builder.cat(parts, axis=axis)


@row(aten.select.int)
def _select(c: Context) -> Any:
    source, (_, axis, index) = c.node.args[0], c.arguments(c.node, skipped=1)
    if place := selected(c.node):
        for at, fill in _fills(c, source, place[0]):
            if at == place[1]:
                return c.value(fill.args[1])
            source = fill.args[0]
    x = c.value(source)
    axis %= c.rank(x)
    start = position(c, index, c.builder.shape(x)[axis])
    return c.builder.squeeze(part_of(c, x, axis, start, ONE), axis)


def _assignment(c: Context, node: Node) -> _Assignment | None:
    """What a `slice_scatter` or a `select_scatter` writes; None if that is what was there.

    `x[0][i] = v` comes as: take x[0], change a copy of it, and put all that back.
    """
    _, _, axis, *where = c.arguments(node, skipped=2)
    shape, source = c.shape_of(node), node.args[1]
    axis %= len(shape)
    item: Any = position(c, where[0], shape[axis])
    if node.target is aten.slice_scatter.default:
        count, step = c.shape_of(source)[axis], where[2]
        if count == 0:
            return None
        is_whole = count == shape[axis] and step == 1
        item = Range() if is_whole else Range(item, item + (count - 1) * step + 1, step)
    items = [item if at == axis else Range() for at in range(len(shape))]
    if _is_the_part(source, node) or (
        source.target is aten.copy.default and _is_the_part(source.args[1], node)
    ):
        return None
    inner = None
    if source in c.put_off and _is_the_part(source.args[0], node):
        inner = _inner_assignment(c, source)
    return (inner and _within(c, inner, axis, item)) or _Assignment(items, c.value(source))


def _is_the_part(view: Any, scatter: Node) -> bool:
    if not isinstance(view, Node) or view.target is not _VIEW_OF[scatter.target]:
        return False
    base, _, *where = arguments_of(scatter)
    return arguments_of(view) == [base, *where]


def _inner_assignment(c: Context, node: Node) -> _Assignment | None:
    if node.target in _VIEW_OF:
        return _assignment(c, node)
    if node.target in PUTS:
        _, indices, value, accumulate = c.arguments(node, skipped=1)
        if not any(_is_mask(c, each) for each in indices):
            return _Assignment(_items(c, indices, len(c.shape_of(node))), value, accumulate)
    return None


def _within(c: Context, inner: _Assignment, axis: int, item: Any) -> _Assignment | None:
    """`inner`, which subscripts x[:, ..., item], as an assignment to x, if it can be one."""
    items = list(inner.items)
    if isinstance(item, Range):
        if items[axis] != Range():
            return None
        items[axis] = item
        return inner._replace(items=items)
    items.insert(axis, item)
    tensors = [each for each in items if isinstance(each, str)]
    picked = [at for at, each in enumerate(items) if not isinstance(each, Range)]
    before = [at for at, each in enumerate(inner.items) if not isinstance(each, Range)]
    if not tensors or _are_adjacent(picked) or not _are_adjacent(before):
        return inner._replace(items=items)
    # The integer parts the subscripts that pick, so the indices' axes now come first.
    count, first = max(map(c.rank, tensors)), before[0]
    rank = len(items) - len(picked) + count
    if c.rank(inner.value) > rank:
        return None
    flags = [at < rank - c.rank(inner.value) for at in range(rank)]
    order = [*range(first, first + count), *range(first), *range(first + count, rank)]
    value = c.builder.permute(c.builder.broadcast(inner.value, flags), order)
    return _Assignment(items, value, inner.accumulate)


def _are_adjacent(axes: list[int]) -> bool:
    return axes[-1] - axes[0] < len(axes)
