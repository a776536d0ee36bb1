"""One kernel, from the tensors that it computes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from fusec.analysis.in_place import Read
from fusec.errors import Refusal
from fusec.ir.fusion import Requirement
from fusec.ir.sizes import check_requirements, size_names
from fusec.ir.tensor import Memory
from fusec.lower.arithmetic import tolerant_tensors
from fusec.lower.body import Body
from fusec.lower.calls import lower_call
from fusec.lower.code import Code
from fusec.lower.index_range import INDEX_32_MAX, peaks
from fusec.lower.kernel_ir import Buffer, Space, Statement, Variable, walk
from fusec.lower.launch import BLOCK_TYPES, THREAD_TYPES, Launch
from fusec.lower.memory import GlobalMemory
from fusec.lower.nesting import TooDeep, arrange
from fusec.lower.overwrites import reads_of_shared_buffers, store_after_loads
from fusec.lower.partition import Part
from fusec.lower.placement import place_stages
from fusec.lower.plan import Kernel
from fusec.lower.repeats import MOST_ROWS
from fusec.lower.storage import Storage
from fusec.schedule.products import LibraryCall
from fusec.symbolic import ZERO, Call, Expr, as_expr
from fusec.target import VECTOR_BYTES, Target

MAX_PARAMETER_BYTES = 32764


class KernelRefusal(Refusal):
    """One kernel cannot be lowered, or passes a limit. `stored` has the tensors that it stores."""

    def __init__(self, refusal: Refusal, stored: Sequence[str]) -> None:
        super().__init__(refusal.message, refusal.location)
        self.stored = tuple(stored)
        self.variant = 0  # its place among the schedules given to `lower`


class Lowered(NamedTuple):
    part: Part
    kernel: Kernel
    limits: list[Requirement]
    alignment: dict[str, int]
    loads: set[str]  # the tensors that it takes from memory
    reads: list[Read]  # of buffers that some kernel overwrites


class KernelBuilder:
    """The kernels of one variant. If it is `narrow`, another takes the sizes that it cannot."""

    def __init__(self, storage: Storage, target: Target, narrow: bool) -> None:
        self.storage, self.fusion, self.target = storage, storage.fusion, target
        self.narrow = narrow
        self.tolerant = tolerant_tensors(self.fusion, target)
        self.taken = {*self.fusion.inputs, *self.fusion.outputs, *size_names(self.fusion)}
        arguments = (*self.fusion.inputs, *self.fusion.outputs)
        self._order = {name: number for number, name in enumerate(arguments)}

    def lower(self, part: Part) -> Lowered:
        if isinstance(op := self.fusion.definitions[part.stored[0]], LibraryCall):
            kernel, reads = lower_call(self.storage, op.gemm)
            return Lowered(part, kernel, [], {}, {*map(str, op.operands)}, reads)
        try:
            with self._seen_from(part):
                lowered = self._lower(part)
            check_requirements(lowered.limits, {})
        except Refusal as refusal:
            raise KernelRefusal(refusal, part.stored) from None
        return lowered

    @contextmanager
    def _seen_from(self, part: Part) -> Iterator[None]:
        fusion, stored = self.fusion, set(part.stored)
        computed = [name for leader in part.leaders for name in fusion.siblings(leader)]
        given = [fusion[name] for name in (*computed, *part.loaded)]
        for name in part.loaded:
            fusion.put(fusion[name]._replace(recomputed=False))
        # A tensor that another kernel stores, and this one computes again, is local here.
        for name in computed:
            if fusion[name].memory is Memory.GLOBAL and name not in stored:
                fusion.put(fusion[name]._replace(memory=Memory.LOCAL))
        try:
            yield
        finally:
            fusion.tensors.update((tensor.name, tensor) for tensor in given)

    def _lower(self, part: Part) -> Lowered:
        fusion, storage = self.fusion, self.storage
        given = [fusion[name] for name in part.leaders]
        launch = Launch(fusion, part.leaders, self.target)
        caps: dict[str, int] = {}
        while True:
            code = Code(launch, self.taken)
            try:
                stages = place_stages(fusion, part.leaders, launch, caps, code.name)
                items = arrange(stages)
                break
            except TooDeep as cycle:
                caps |= {stage.tensor.name: cycle.depth for stage in cycle.stages}
                fusion.tensors.update((tensor.name, tensor) for tensor in given)
        reads, limits = reads_of_shared_buffers(storage, stages), launch.limits()
        memory = GlobalMemory(storage, part.stored, (read for _, read in reads))
        body = Body(code, stages, memory, self.tolerant)
        body.emit(items)
        statements, rows = store_after_loads(
            storage, part, code, stages, reads, code.finish(), self.narrow
        )
        if rows:
            reason = "every block searches the index for repeats"
            limits.append(Requirement(rows.length, "<=", as_expr(MOST_ROWS), reason))
        self.taken |= {buffer.name for buffer in code.private}
        kernel = self._describe(part, code, statements, memory, limits)
        loads = {use.name for stage in stages for use in stage.uses if use.roots is None}
        loads.difference_update(name for stage in stages for name in stage.op.results)
        alignment = body.accesses.alignment
        return Lowered(part, kernel, limits, alignment, loads, [read for _, read in reads])

    def _describe(
        self,
        part: Part,
        code: Code,
        statements: list[Statement],
        memory: GlobalMemory,
        limits: list[Requirement],
    ) -> Kernel:
        """It adds to `limits`."""
        fusion, launch, order = self.fusion, code.launch, self._order
        nodes = list(walk(statements))
        buffers = {n.name: n for n in nodes if isinstance(n, Buffer) and n.space is Space.GLOBAL}
        indices = [node for node in nodes if isinstance(node, Expr)]
        indices += [buffer.size for buffer in (*buffers.values(), *code.shared)]
        indices = list(dict.fromkeys(indices))
        read = {node.name for node in nodes if isinstance(node, Variable)}
        scalars = [name for name in read if name in order and name not in fusion.definitions]
        most = self.target.shared_bytes
        reason = f"a block has at most {most} bytes of shared memory on {self.target.name}"
        in_shared = [n for n in part.leaders if fusion[n].memory is Memory.SHARED] or part.stored
        needed = shared_bytes(code.shared)
        limits.append(Requirement(needed, "<=", as_expr(most), reason, fusion.blame(*in_shared)))
        resident = [fusion[name].resident_blocks or 0 for name in part.leaders]
        x, y, z = (launch.cluster.get(kind, 1) for kind in BLOCK_TYPES)
        repeats = self.storage.repeats
        seldom = [*repeats.values(), *map(self.storage.owner, repeats.keys() & part.stored)]
        kernel = Kernel(
            writes=tuple(part.stored),
            buffers=tuple(sorted(buffers.values(), key=lambda b: order.get(b.name, len(order)))),
            written=memory.written | {buffer.name for buffer in code.private},
            scalars=tuple(
                Variable(n, fusion[n].dtype) for n in sorted(scalars, key=order.__getitem__)
            ),
            sizes=tuple(dict.fromkeys(s.name for e in indices for s in e.symbols if not s.varies)),
            shared=tuple(code.shared),
            body=statements,
            grid=launch.dimensions(BLOCK_TYPES),
            block=launch.dimensions(THREAD_TYPES),
            cluster=(x, y, z),
            index_bits=self._index_bits(indices, limits),
            resident_blocks=max(resident) or None,
            computes=frozenset([*part.leaders, *part.recomputed, *part.stored]),
            seldom=frozenset(seldom),
            overlaps=self.target.arch >= 90,
        )
        if (size := parameter_bytes(kernel, indices)) > MAX_PARAMETER_BYTES:
            problem = f"the kernel of {part.stored[0]} takes {size} bytes of parameters"
            advice = "store part of the work first, with segment, or stack the inputs"
            raise Refusal(
                f"{problem}, and CUDA allows {MAX_PARAMETER_BYTES}: {advice}",
                fusion[part.stored[0]].location,
            )
        return kernel

    def _index_bits(self, indices: list[Expr], limits: list[Requirement]) -> int:
        if not self.narrow and any(index.range[1] > INDEX_32_MAX for index in indices):
            return 64
        largest = peaks(indices)
        if all(peak.range[1] <= INDEX_32_MAX for peak in largest):
            return 32
        if not self.narrow or any(peak.range[0] > INDEX_32_MAX for peak in largest):
            return 64
        reason = "indices must fit in 32 bits"
        limits += [Requirement(peak, "<=", as_expr(INDEX_32_MAX), reason) for peak in largest]
        return 32


def shared_bytes(buffers: Sequence[Buffer]) -> Expr:
    return sum((each.size * each.dtype.size + VECTOR_BYTES - 1 for each in buffers), ZERO)


def parameter_bytes(kernel: Kernel, indices: Sequence[Expr]) -> int:
    """At most. A division by a run-time size is passed prepared."""
    pending, divisors = list(indices) if kernel.sizes else [], set[Expr]()
    seen = set(pending)
    for index in pending:
        for call in (atom for atom in index.atoms if isinstance(atom, Call)):
            if call.function in ("div", "mod", "ceilDiv") and call.args[1].constant is None:
                divisors.add(call.args[1])
            pending += [each for each in call.args if each not in seen]
            seen.update(call.args)
    return 8 * (len(kernel.buffers) + len(kernel.scalars) + len(kernel.sizes)) + 12 * len(divisors)
