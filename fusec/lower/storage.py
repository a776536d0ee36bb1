"""What a variant's kernels must store, in which buffers, and the copies that this takes."""

from collections.abc import Set
from dataclasses import replace
from functools import partial

from fusec.analysis.homes import Home, Homes
from fusec.analysis.in_place import Read, changing_operand, detach_base, stored_over
from fusec.analysis.uses import Index
from fusec.ir.axes import AxisKind, ParallelType
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Elementwise, Operand, Scatter
from fusec.ir.tensor import Memory, Tensor
from fusec.lower.prepare import Tiling, tiled
from fusec.lower.row_counts import Count, count_rows, has_whole_rows, split_by_count
from fusec.schedule.products import LibraryCall
from fusec.symbolic import Expr, Facts, product

_COPYING: Tiling = (256, ParallelType.TIDx), (4, ParallelType.Unroll)
_LEAST_COUNTED_BYTES = 8 << 20  # fewer are staged in L2, for less than three more launches cost


def passed_through(name: str) -> str:
    """The buffer of an output that is also an input."""
    return f"{name}.out"


class Storage:
    """It rewrites `fusion`; see Note [Homes]. Buffers in `apart` get only a last, whole copy."""

    def __init__(self, fusion: Fusion, apart: Set[str]) -> None:
        self.fusion, self._routes = fusion, fusion.copy()  # routes name the ops as they were
        for op in fusion.definitions.values():  # what cuBLAS takes has a buffer of its own
            for each in op.gemm.matrices if isinstance(op, LibraryCall) else ():
                self._routes.put(fusion[each.name]._replace(memory=Memory.LOCAL))
        found = Homes(self._routes, apart)
        self.homes, self.after = found.homes, found.after
        self.overwritten = {home.owner for home in self.homes.values()} | set(apart)
        self.late: set[str] = set()  # what has been put off to a kernel of its own
        self.distinct: set[str] = set()  # scatters whose rows are known to differ
        self.repeats: dict[str, str] = {}  # scatters left with repeated rows, and their staging
        self.sparse: set[str] = set()  # tensors of which most is never written
        self._counts: dict[tuple[Operand, Expr], Count] = {}  # by index, and the rows it may name
        self.arguments = {*fusion.inputs, *(n for n in fusion.outputs if n not in fusion.inplace)}
        unstored = {*found.unstored, *(Homes(self._routes).unstored if apart else ())}
        for name in unstored.difference(self.homes):
            fusion.put(fusion[name]._replace(recomputed=True, memory=Memory.LOCAL))
        scatters = [name for name in self.homes if fusion.definitions[name].base is not None]
        for name in scatters:
            fusion.put(fusion[name]._replace(memory=Memory.GLOBAL, compute_at=0))
        copied = set(found.copied)
        for name in scatters:
            (self._copy_base if name in copied else partial(detach_base, fusion))(name)
        # A scatter no longer names what it is stored over, so that has to be listed before it.
        placed = [name for name in self._routes.ordered() if name in found.homes]
        earlier = [each for name in placed for each in self.after[name]]
        self.roots = [each for name in earlier for each in (*self.after[name], name)]
        for name in dict.fromkeys(fusion.outputs):
            self._add_output(name, fusion.inplace.get(name, name) in apart, name in unstored)
        self.roots = list(dict.fromkeys([*self.roots, *self.homes]))

    def _copy_base(self, name: str) -> None:
        fusion, base = self.fusion, str(self.fusion.definitions[name].base)
        _recompute_unscheduled(fusion, base)
        copy = _add_copy(fusion, base, detach_base(fusion, name), fusion[name])
        self.homes[copy], self.after[copy] = self.homes[name], self.after[name]
        self.after[name] = [*self.after[name], copy]

    def _add_output(self, name: str, is_apart: bool, is_unstored: bool) -> None:
        fusion = self.fusion
        if name in fusion.inputs:
            self.roots.append(_add_copy(fusion, name, passed_through(name)))
            self.arguments.add(passed_through(name))
        elif is_apart and (is_unstored or name in fusion.inplace):
            if is_unstored:
                _recompute_unscheduled(fusion, name)
            else:
                fusion.put(fusion[name]._replace(recomputed=False))
            self.roots.append(self._copy_to(name, Home(fusion.inplace.get(name, name)), []))
        elif not is_unstored:
            self.roots.append(name)

    def _copy_to(self, name: str, home: Home, after: list[str]) -> str:
        fusion = self.fusion
        fusion.put(fusion[name]._replace(strided=()))
        copy = _add_copy(fusion, name, fusion.fresh_name(f"{name}.staged"))
        self.homes[copy], self.after[copy] = home, after
        return copy

    def owner(self, name: str) -> str:
        """The tensor whose buffer holds this one."""
        return self.homes[name].owner if name in self.homes else name

    def place(self, name: str, index: Index) -> Index:
        return self.homes[name].place(self._routes, index) if name in self.homes else index

    def changing_operand(self, name: str) -> tuple[str, int] | None:
        """Of a tensor whose place holds the input's own elements until it is stored."""
        home = self.homes.get(name)
        if home is None or home.owner in self.fusion.definitions or self.after[name]:
            return None
        return changing_operand(self._routes, name, home) if name in self._routes.tensors else None

    def stored_over(self, read: Read, writer: str) -> tuple[Index, Facts] | None:
        """The element of `writer` that replaces what is read, if it has one and is stored later."""
        if writer == read.name or writer in self.after.get(read.name, ()):
            return None
        if not self.after[writer] and self.owner(writer) in self.fusion.definitions:
            return None  # its place held nothing
        return stored_over(self._routes, read, self.homes.get(read.name), self.homes[writer])

    def put_off(self, name: str) -> tuple[list[str], str]:
        """Stage what a tensor changes: give what its kernel now stores, and a later one."""
        fusion, op = self.fusion, self.fusion.definitions[name]
        if op.base is None:
            copy = self._copy_to(name, self.homes.pop(name), self.after.pop(name))
            for later, earlier in self.after.items():
                self.after[later] = [copy if each == name else each for each in earlier]
            self.late.add(copy)
            return [name], copy
        tensor, operands, staged = fusion[name], list(op.operands), []
        axes = tensor.initial_loop
        looped = tensor._replace(
            root=axes, logical=axes, allocation=None, strided=(), scatter_loop=None
        )
        for position, role in zip(
            range(1, len(operands)), ("index", "source", "mask"), strict=False
        ):
            given = operands[position]
            if isinstance(given, str) and not self._can_wait(given):
                staged.append(fusion.fresh_name(f"{name}.{role}"))
                fusion.put(looped._replace(name=staged[-1], dtype=fusion[given].dtype))
                fusion.define(Elementwise((staged[-1],), (given,), "set"))
                operands[position] = staged[-1]
        fusion.define(replace(op, operands=tuple(operands)))
        self.late.add(name)
        return staged, name

    def put_off_repeats(self, name: str) -> tuple[list[str], str] | None:
        """As `put_off`, for just the rows that a scatter repeats. None unless that saves time."""
        fusion, op = self.fusion, self.fusion.definitions[name]
        assert isinstance(op, Scatter)
        elements = product(axis.size for axis in fusion[name].initial_loop).range[1]
        is_large = elements * fusion[name].dtype.size >= _LEAST_COUNTED_BYTES
        if not (is_large and has_whole_rows(fusion, op) and self._can_wait(str(op.operands[1]))):
            return None
        key, added = (op.operands[1], fusion[name].shape[op.axis]), []
        if key not in self._counts:
            zeros, counts, again, _ = self._counts[key] = count_rows(fusion, op)
            self.homes |= dict.fromkeys((zeros, counts), Home(counts))
            self.after |= {zeros: [], counts: [zeros]}
            self.overwritten.add(counts)
            self.sparse.add(counts)
            added = [zeros, counts, again]
        distinct, repeated = split_by_count(fusion, op, self._counts[key])
        self.homes[distinct], self.after[distinct] = self.homes[name], self.after[name]
        for earlier in self.after.values():
            earlier += [distinct] * (name in earlier)
        self.after[name] = [*self.after[name], distinct]
        self.distinct.add(distinct)
        self.repeats[name] = repeated
        self.late.add(name)
        return [*added, distinct, repeated], name

    def _can_wait(self, name: str) -> bool:
        """Whether any later kernel can compute it, from buffers that nothing overwrites."""
        fusion = self.fusion

        def is_kept(each: str) -> bool:
            return not (fusion[each].recomputed or fusion[each].is_scalar)

        sources = [name] if is_kept(name) else filter(is_kept, fusion.upstream([name], is_kept))
        return all(
            self.owner(each) not in self.overwritten
            and (each not in fusion.definitions or fusion[each].memory is Memory.GLOBAL)
            for each in sources
        )


def _recompute_unscheduled(fusion: Fusion, source: str) -> None:
    """A copy has loops of its own, so it computes what it can."""
    for name in fusion.upstream([source], lambda each: fusion[each].memory is Memory.GLOBAL):
        tensor, op = fusion[name], fusion.definitions.get(name)
        if op and tensor.memory is not Memory.GLOBAL:
            if op.needs_loops:
                fusion.put(tensor._replace(memory=Memory.GLOBAL, compute_at=0))
            else:
                fusion.put(tensor._replace(recomputed=True))


def _add_copy(fusion: Fusion, source: str, name: str, like: Tensor | None = None) -> str:
    """A global copy of `source` with a flat schedule, laid out as `like` or as `source`."""
    like = like or fusion[source]
    twins = {
        axis: fusion.new_axis(
            axis.kind if axis.is_broadcast else AxisKind.ITERATION, axis.extent, axis.expanded
        )
        for axis in like.axes
    }
    order = tuple(twins[axis] for axis in like.memory_order)
    logical = tuple(twins.values())
    copy = Tensor(name, like.dtype, logical, logical, order, (), order, location=like.location)
    fusion.put(tiled(fusion, copy._replace(memory=Memory.GLOBAL), [(order, _COPYING)]))
    fusion.define(Elementwise((name,), (source,), "set"))
    return name
