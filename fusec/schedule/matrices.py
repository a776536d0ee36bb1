"""A sum of products as cuBLAS sees it: a batch of matrices in memory, each with a unit stride.

Note [Calls]. The IR keeps a call's math, and the step only names the tensor that the call stores.
Its operands are found by following views and widening casts back to what is sure to be in memory:
an input, another call's result or a `SegmenterSet`. So no other step can change what a call reads.
"""

from collections.abc import Iterator, Sequence, Set
from itertools import permutations
from typing import NamedTuple

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind, TransformKind, find_path, follow
from fusec.ir.dtypes import DType, holds_all
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Broadcast, Elementwise, Rearrange, Reduce, Squeeze
from fusec.ir.tensor import Tensor
from fusec.symbolic import ONE, ZERO, Expr, recombine, symbol

Position = dict[Axis, Expr]


class Matrix(NamedTuple):
    """Column-major, as cuBLAS has it. All counts are of elements."""

    name: str
    dtype: DType
    offset: Expr
    is_transposed: bool
    leading: Expr  # the stride that is not 1
    stride: Expr  # from one of the batch to the next


class Gemm(NamedTuple):
    """c[m, n] = a[m, k] @ b[k, n], for each of a batch."""

    m: Expr
    n: Expr
    k: Expr
    batch: Expr
    a: Matrix
    b: Matrix
    c: Matrix

    @property
    def matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        return self.a, self.b, self.c

    def __str__(self) -> str:
        """In the order of rows first, as the short form would have it."""
        b, a = (each.name + ".T" * each.is_transposed for each in (self.b, self.a))
        batch = f"{self.batch} times " * (self.batch != 1)
        shapes = f"[{self.n}, {self.k}] @ [{self.k}, {self.m}]"
        return f"cuBLAS, {b} @ {a}: {batch}{shapes} in {self.a.dtype}"

    @property
    def sizes(self) -> list[Expr]:
        places = [size for each in self.matrices for size in (each.offset, *each[-2:])]
        return [self.m, self.n, self.k, self.batch, *places]


class View(NamedTuple):
    """Where each term of a sum lies in a tensor."""

    tensor: Tensor
    at: Position

    def address(self, counters: Sequence[Expr]) -> tuple[Expr, list[Expr]] | None:
        """The offset, and a stride for each counter; None if it is not linear in them."""
        pairs = zip(self.tensor.axes, self.tensor.strides, strict=True)
        address = recombine(sum((self.at[axis] * stride for axis, stride in pairs), ZERO))
        atoms = [each.atom for each in counters]
        parts = [ZERO] * (len(counters) + 1)
        for monomial, scale in address.terms:
            moving = [atom for atom in monomial if atom.varies]
            if len(moving) > 1 or not set(moving) <= set(atoms):
                return None
            fixed = tuple(atom for atom in monomial if not atom.varies)
            parts[atoms.index(moving[0]) if moving else -1] += Expr(((fixed, scale),))
        return parts[-1], parts[:-1]


class _Run(NamedTuple):
    """Axes that step through all three tensors as one."""

    extent: Expr
    strides: tuple[Expr, ...]
    is_summed: bool = False


_NO_AXIS = _Run(ONE, (ZERO, ZERO, ZERO))


def _is_view(fusion: Fusion, name: str) -> bool:
    """Whether each element is one of its operand's, at most converted."""
    op = fusion.definitions.get(name)
    is_copy = isinstance(op, Elementwise) and op.function in ("set", "cast")
    if op is None or not (is_copy or isinstance(op, Rearrange | Broadcast | Squeeze)):
        return False
    return fusion.is_tensor(op.operands[0]) and _is_aligned(fusion, name)


def _is_aligned(fusion: Fusion, name: str) -> bool:
    """False if only run time tells whether an operand broadcasts."""
    return not any(
        own and axis.kind is AxisKind.SYMBOLIC and axis.extent != own.size
        for _, axis, _, own in fusion.links(name)
    )


def _in_operand(fusion: Fusion, name: str, position: int, at: Position) -> View:
    tensor, known = fusion[name], dict(at)
    follow(find_path(tensor.transforms, tensor.logical, tensor.root), known)
    found = {
        axis: known.get(own, ZERO) if own and not axis.is_broadcast else ZERO
        for _, axis, _, own in fusion.links_at(name, position)
    }
    return View(fusion[str(fusion.definitions[name].operands[position])], found)


def _in_result(fusion: Fusion, name: str, at: Position) -> View:
    tensor = fusion[name]
    known = dict.fromkeys(tensor.root, ZERO)
    known.update((own, at[axis]) for _, axis, _, own in fusion.links(name) if own)
    follow(find_path(tensor.transforms, tensor.root, tensor.logical), known)
    return View(tensor, {axis: known.get(axis, ZERO) for axis in tensor.axes})


def is_whole_copy(fusion: Fusion, name: str) -> bool:
    """Whether it is all that is wanted of its operand, and has each of its elements once."""
    if not _is_view(fusion, name):
        return False
    tensor, source = fusion[name], fusion[str(fusion.definitions[name].operands[0])]
    is_cut = any(each.kind is TransformKind.RESIZE for each in tensor.structure)
    is_repeated = any(axis.expanded is not None for axis in tensor.all_axes + source.axes) or any(
        own and own.size != axis.size for _, axis, _, own in fusion.links(name)
    )
    is_private = fusion.consumers(source.name) == (name,) and source.name not in fusion.outputs
    return is_private and not (is_cut or is_repeated)


def copied_from(fusion: Fusion, name: str) -> list[str]:
    """`name`, and each tensor of which the last is a whole copy."""
    route = [name]
    while is_whole_copy(fusion, route[-1]):
        route.append(str(fusion.definitions[route[-1]].operands[0]))
    return route


class Product:
    """The sum of products that `name` is, or is a whole copy of. `calls` have other results."""

    def __init__(self, fusion: Fusion, name: str, calls: Set[str]) -> None:
        self.fusion, self.name, self.calls = fusion, name, calls
        route = copied_from(fusion, name)
        self.total = total = fusion[route.pop()]
        op = fusion.definitions.get(total.name)
        is_sum = isinstance(op, Reduce) and op.reducer == "add" and total.root == total.logical
        self.terms = str(op.operands[0]) if op and is_sum else ""
        made = fusion.definitions.get(self.terms)
        if not (
            isinstance(made, Elementwise)
            and made.function == "mul"
            and all(map(fusion.is_tensor, made.operands))
            and _is_aligned(fusion, self.terms)
        ):
            raise Refusal(f"{name} is no sum of the products of two tensors, nor a copy of one")
        if total.dtype is not fusion[self.terms].dtype or not holds_all(total.dtype, DType.FLOAT):
            raise Refusal(f"cuBLAS sums in float or double, but {total.name} is {total.dtype}")
        if any(fusion[each].dtype not in (total.dtype, fusion[name].dtype) for each in route):
            raise Refusal(f"{name} is rounded twice; name the first cast of {total.name}")
        self.counters = {
            axis: symbol(f"counter.{number}", limit=axis.extent)
            for number, axis in enumerate(total.logical)
            if axis.size != 1 and not axis.is_broadcast
        }
        at = {axis: self.counters.get(axis, ZERO) for axis in total.logical}
        terms = _in_operand(fusion, total.name, 0, at)
        self.factors = [_in_operand(fusion, self.terms, n, terms.at) for n in (0, 1)]
        self.sources = [*map(self._source, self.factors)]
        self.result = View(total, at)
        for each in reversed(route):
            self.result = _in_result(fusion, each, self.result.at)

    def _source(self, view: View) -> View:
        fusion = self.fusion
        while (name := view.tensor.name) not in self.calls and _is_view(fusion, name):
            earlier = _in_operand(fusion, name, 0, view.at)
            if not holds_all(view.tensor.dtype, earlier.tensor.dtype):
                break
            view = earlier
        return view

    @property
    def dtype(self) -> DType:
        """The narrowest that cuBLAS takes and that has the values of both factors."""
        given = [each.tensor.dtype for each in self.sources]
        wanted = self.result.tensor.dtype
        narrow = [wanted] if wanted.size == 2 else [DType.BFLOAT16, DType.HALF]
        fitting = (each for each in narrow if all(holds_all(each, one) for one in given))
        return next(fitting, DType.FLOAT) if self.total.dtype is DType.FLOAT else DType.DOUBLE

    def is_in_memory(self, source: View) -> bool:
        name, op = source.tensor.name, self.fusion.definitions.get(source.tensor.name)
        is_cut = isinstance(op, Elementwise) and op.ends_kernel and name not in self.fusion.outputs
        return source.tensor.dtype is self.dtype and (not op or is_cut or name in self.calls)

    def gemm(self) -> Gemm:
        """Refuses unless cuBLAS can take the tensors as they lie."""
        found = self.arranged(*self.sources, self.result)
        is_stored = self.name not in self.fusion.inplace
        if not (found and is_stored and all(map(self.is_in_memory, self.sources))):
            problem = f"cuBLAS cannot take {self.name} and its factors as they lie in memory"
            raise Refusal(problem, self.fusion.blame(self.name))
        return found

    def arranged(self, *views: View) -> Gemm | None:
        """The call, if two factors and the result lay there."""
        if views[-1].tensor.dtype not in (self.dtype, self.total.dtype):
            return None
        found = [each.address([*self.counters.values()]) for each in views]
        if len(addresses := [each for each in found if each]) < len(views):
            return None
        runs = _merged(
            _Run(axis.extent, tuple(strides[n] for _, strides in addresses), axis.is_reduction)
            for n, axis in enumerate(self.counters)
        )
        depth, *deeper = [each for each in runs if each.is_summed] or [_NO_AXIS]
        kept = [each for each in runs if not each.is_summed]
        if deeper or len(kept) > 3:
            return None

        def matrix(place: int, rows: _Run, columns: _Run, batch: _Run) -> Matrix | None:
            tensor = views[place].tensor
            dtype = tensor.dtype if place == 2 else self.dtype
            for turned, (inner, outer) in enumerate([(rows, columns), (columns, rows)]):
                leading = inner.extent if outer is _NO_AXIS else outer.strides[place]
                # A stride given at run time may be less than a column, which cuBLAS refuses.
                is_sure = leading != 0 and not any(".stride" in each for each in leading.names)
                if is_sure and (inner is _NO_AXIS or inner.strides[place] == 1):
                    offset, stride = addresses[place][0], batch.strides[place]
                    return Matrix(tensor.name, dtype, offset, bool(turned), leading, stride)
            return None

        roles = permutations([*kept, *[_NO_AXIS] * (3 - len(kept))])
        for batch, m, n in sorted(roles, key=lambda each: each[0] is not _NO_AXIS):
            for first, second in ((0, 1), (1, 0)):
                if m.strides[second] == 0 and n.strides[first] == 0:
                    a, b = matrix(first, m, depth, batch), matrix(second, depth, n, batch)
                    c = matrix(2, m, n, batch)
                    if a and b and c and not c.is_transposed:
                        return Gemm(m.extent, n.extent, depth.extent, batch.extent, a, b, c)
        return None


def _merged(given: Iterator[_Run]) -> list[_Run]:
    runs = list(given)
    for outer, inner in permutations(runs, 2):
        steps = zip(outer.strides, inner.strides, strict=True)
        if outer.is_summed == inner.is_summed and all(a == b * inner.extent for a, b in steps):
            whole = inner._replace(extent=outer.extent * inner.extent)
            return _merged(whole if e is inner else e for e in runs if e is not outer)
    return runs
