"""All of lowering: scheduled IR to kernel IR and a launch plan."""

from collections.abc import Iterable, Sequence, Set

from fusec.errors import Notice
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.running_totals import name_running_totals
from fusec.ir.sizes import (
    check_requirements,
    open_requirements,
    size_names,
    size_requirements,
    unify_sizes,
)
from fusec.ir.tensor import Tensor
from fusec.lower.directions import with_directions
from fusec.lower.grid_scans import split_grid_scans
from fusec.lower.kernels import KernelBuilder, KernelRefusal, Lowered
from fusec.lower.ordering import in_order
from fusec.lower.overwrites import Unsafe
from fusec.lower.partition import Part, partition
from fusec.lower.placement import NeedsCut
from fusec.lower.plan import Argument, Program, Variant, target_for
from fusec.lower.prepare import apply_assumptions, fixed_scalars, split_grid_reductions
from fusec.lower.sharing import share_launches
from fusec.lower.sort_passes import expand_sorts
from fusec.lower.storage import Storage, passed_through
from fusec.schedule import share_parallel_types
from fusec.schedule.launches import arch_of, late_steps
from fusec.schedule.products import with_calls
from fusec.symbolic import Expr
from fusec.target import Target


class _Entangled(Exception):
    """No order of stores suits all that read these buffers, so they get one last, whole copy."""


def lower(name: str, math: Fusion, schedules: Sequence[Fusion], target: Target) -> Program:
    """One variant for each of `schedules`, which are schedules of `math`."""
    lowered, archs = [], [*map(arch_of, schedules)]
    for number, (each, arch) in enumerate(zip(schedules, archs, strict=True)):
        is_last = archs[number + 1 : number + 2] != [arch]  # of those for its devices
        own = target_for(arch, target)
        try:
            variant, notices = _lower_variant(each, own, is_last)
            lowered.append((variant._replace(arch=arch), notices))
            if arch == archs[-1] and own is not target:
                _lower_variant(each, target, is_last)  # no device passes it over, so it must fit
        except KernelRefusal as refusal:
            refusal.variant = number
            raise
    inputs = [math[name] for name in math.inputs]
    strides = [s for tensor in inputs for stride in tensor.strides for s in stride.symbols]
    sizes = size_names(math)
    return Program(
        name=name,
        fusion=math,
        target=target,
        inputs=tuple(_argument(tensor, tensor.name, tensor) for tensor in inputs),
        outputs=tuple(_output(math, name) for name in dict.fromkeys(math.outputs)),
        sizes=tuple(sizes),
        strides=tuple(
            dict.fromkeys(s.name for s in strides if s.name not in (*sizes, *math.inputs))
        ),
        requirements=tuple(size_requirements(math) + fixed_scalars(math)),
        variants=tuple(variant for variant, _ in lowered),
        notices=tuple(dict.fromkeys(notice for _, notices in lowered for notice in notices)),
    )


def _lower_variant(scheduled: Fusion, target: Target, last: bool) -> tuple[Variant, list[Notice]]:
    # Sizes come first: every later decision is a proof about indices, and rests on them.
    unified = unify_sizes(scheduled)
    conditions = open_requirements(unified.assumptions)
    check_requirements(conditions, {})
    prepared, derived = apply_assumptions(with_calls(unified))
    prepared, totals = name_running_totals(prepared)
    derived += totals
    # A shared loop must have its one type before reductions across blocks can be recognised.
    share_parallel_types(prepared)
    split_grid_reductions(prepared)
    split_grid_scans(prepared)
    expand_sorts(prepared)
    apart: set[str] = set()
    while True:
        storage = Storage(prepared.copy(), apart)
        try:
            builder = _VariantBuilder(storage, KernelBuilder(storage, target, narrow=not last))
            variant = builder.finish(conditions, derived)
            break
        except _Entangled as problem:
            assert not apart.issuperset(problem.args)
            apart.update(problem.args)
    shared = late_steps(scheduled, "share-launch")
    return share_launches(variant, shared, target), storage.fusion.notices


class _VariantBuilder:
    """Whether a tensor can stay in its reader's kernel, or be written straight over its input,
    shows only in the indices. So it tries that, and lowers again just the kernels that cannot.
    """

    def __init__(self, storage: Storage, builder: KernelBuilder) -> None:
        self.storage, self.fusion, self.builder = storage, storage.fusion, builder
        self.cuts: set[str] = set()
        parts = partition(self.fusion, storage.roots, storage.after)
        self.stored = {name for part in parts for name in part.stored}
        self.kernels: dict[str, Lowered] = {}  # by the first tensor that each stores
        self._lower(parts)

    def _lower(self, parts: list[Part]) -> None:
        self.builder.taken.update(name for part in parts for name in part.stored)
        pending = parts[::-1]
        while pending:
            part = pending.pop()
            try:
                self.kernels[part.stored[0]] = self.builder.lower(part)
            except NeedsCut as cut:
                assert cut.args[0] not in self.cuts
                self.cuts.add(cut.args[0])
                pending += self._parts(part.stored, part.loaded)[::-1]
            except Unsafe as unsafe:
                pending += self._put_off(part, unsafe.args, unsafe.only_if_repeated)[::-1]

    def _parts(self, stored: list[str], loaded: Set[str]) -> list[Part]:
        """The kernels that store these, once all else that is stored is in memory."""
        fusion, own = self.fusion, set(stored)
        self.stored |= own
        self.builder.taken |= own

        def is_given(name: str) -> bool:
            is_stored = name in self.stored and name not in own
            return is_stored and (name in loaded or not fusion[name].recomputed)

        parts = partition(fusion, stored, self.storage.after, self.cuts, is_given)
        return [part._replace(loaded=loaded) for part in parts]

    def _put_off(
        self, part: Part, names: Iterable[str], only_if_repeated: Set[str] = frozenset()
    ) -> list[Part]:
        """The kernel with what these tensors change staged, and the kernels that then store it."""
        stored, later = dict.fromkeys(part.stored), list[tuple[str, list[str]]]()
        for name in names:
            if name in self.storage.late:
                raise _Entangled(self.storage.owner(name))
            counted = name in only_if_repeated and self.storage.put_off_repeats(name)
            staged, last = counted or self.storage.put_off(name)
            stored = {e: None for each in stored for e in (staged if each == name else [each])}
            later.append((last, staged))
        moved = {name for _, staged in later for name in staged}
        parts = self._parts(list(stored), part.loaded)
        parts += [each for last, staged in later for each in self._parts([last], {*staged})]
        stale = [key for key, each in self.kernels.items() if not moved.isdisjoint(each.loads)]
        return parts + [self.kernels.pop(key).part for key in stale]

    def _settle(self) -> list[Lowered] | None:
        """The kernels in their order; or None, once those that allow no order have been changed."""
        storage, kernels = self.storage, list(self.kernels.values())
        place = {name: number for number, each in enumerate(kernels) for name in each.part.stored}
        writers: dict[str, list[str]] = {}
        for name, home in storage.homes.items():
            writers.setdefault(home.owner, []).append(name)
        needs = [{place[name] for name in each.loads if name in place} for each in kernels]
        for name, earlier in storage.after.items():
            needs[place[name]].update(place[each] for each in earlier)
        readers: list[dict[int, list[str]]] = [{} for _ in kernels]
        for number, each in enumerate(kernels):
            for read in each.reads:
                for name in writers.get(storage.owner(read.name), ()):
                    if place[name] != number and storage.stored_over(read, name):
                        readers[place[name]].setdefault(number, []).append(name)
        found = in_order(needs, [each.keys() for each in readers])
        if found is None:
            raise _Entangled(*storage.overwritten)
        order, broken = found
        for reader, writer in broken:
            pair = kernels[reader], kernels[writer]
            if all(self.kernels.get(each.part.stored[0]) is each for each in pair):
                self._mend(pair[0].part, pair[1].part, dict.fromkeys(readers[writer][reader]))
        for number, each in enumerate(kernels):
            first = (kernels[n].part.stored[0] for n in (*needs[number], *readers[number]))
            kernels[number] = each._replace(kernel=each.kernel._replace(after=frozenset(first)))
        return None if broken else [kernels[number] for number in order]

    def _mend(self, reader: Part, writer: Part, names: Iterable[str]) -> None:
        """The reader needs what `names` have replaced by then, perhaps only to compute them."""
        if computed := set(names).intersection(reader.recomputed).difference(reader.stored):
            del self.kernels[reader.stored[0]]
            self._lower(self._parts(reader.stored, {*reader.loaded, *computed}))
        else:
            del self.kernels[writer.stored[0]]
            self._lower(self._put_off(writer, names))

    def finish(self, conditions: list[Requirement], derived: list[tuple[str, Expr]]) -> Variant:
        while (lowered := self._settle()) is None:
            pass
        arguments, alignment = self.storage.arguments, dict[str, int]()
        for name, size in (pair for each in lowered for pair in each.alignment.items()):
            alignment[name] = max(size, alignment.get(name, 0))
        buffers = dict.fromkeys(buffer for each in lowered for buffer in each.kernel.buffers)
        return Variant(
            conditions=tuple(conditions),
            derived=tuple(derived),
            limits=tuple(open_requirements(limit for each in lowered for limit in each.limits)),
            alignment={name: size for name, size in alignment.items() if name in arguments},
            workspace=tuple(buffer for buffer in buffers if buffer.name not in arguments),
            kernels=tuple(with_directions([e.kernel for e in lowered], self.builder.target)),
        )


def _argument(tensor: Tensor, buffer: str, layout: Tensor) -> Argument:
    return Argument(
        tensor.name, buffer, tensor.dtype, tensor.is_scalar, tensor.shape, layout.strides
    )


def _output(math: Fusion, name: str) -> Argument:
    if name in math.inplace:
        return _argument(math[name], math.inplace[name], math[math.inplace[name]])
    buffer = passed_through(name) if name in math.inputs else name
    return _argument(math[name], buffer, math[name]._replace(strided=()))
