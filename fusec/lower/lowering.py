"""All of lowering: scheduled IR to kernel IR and a launch plan."""

from collections.abc import Sequence, Set

from fusec.errors import Notice, Refusal
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.sizes import (
    check_requirements,
    open_requirements,
    size_names,
    size_requirements,
    unify_sizes,
)
from fusec.ir.tensor import Memory, Tensor
from fusec.lower.body import Body
from fusec.lower.code import Code
from fusec.lower.grid_scans import split_grid_scans
from fusec.lower.index_range import INDEX_32_MAX, peaks
from fusec.lower.kernel_ir import Buffer, Space, Statement, Variable, walk
from fusec.lower.launch import BLOCK_TYPES, THREAD_TYPES, Launch
from fusec.lower.memory import GlobalMemory
from fusec.lower.nesting import TooDeep, arrange
from fusec.lower.partition import Part, partition
from fusec.lower.placement import NeedsCut, place_stages
from fusec.lower.plan import Argument, Kernel, Program, Variant
from fusec.lower.prepare import (
    add_copies,
    apply_assumptions,
    fixed_scalars,
    passed_through,
    split_grid_reductions,
)
from fusec.lower.values import tolerant_tensors
from fusec.schedule import share_parallel_types
from fusec.symbolic import ZERO, Expr, as_expr
from fusec.target import VECTOR_BYTES, Target


class KernelRefusal(Refusal):
    """One kernel cannot be lowered, or passes a limit. `stored` has the tensors that it stores."""

    def __init__(self, refusal: Refusal, stored: Sequence[str]) -> None:
        super().__init__(refusal.message, refusal.location)
        self.stored = tuple(stored)
        self.variant = 0  # its place among the schedules given to `lower`


class _Overwritten(Exception):
    """This input may be read after an in-place output has replaced it."""


def lower(name: str, math: Fusion, schedules: Sequence[Fusion], target: Target) -> Program:
    """One variant for each of `schedules`, which are schedules of `math`."""
    lowered = []
    for number, each in enumerate(schedules):
        try:
            lowered.append(_lower_variant(each, target, number + 1 == len(schedules)))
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
    prepared, derived = apply_assumptions(unified)
    # A shared loop must have its one type before reductions across blocks can be recognised.
    share_parallel_types(prepared)
    split_grid_reductions(prepared)
    split_grid_scans(prepared)
    # Whether a tensor can stay in its reader's kernel, or be written straight over its input,
    # shows only in the indices. So try that, and fall back for each tensor that cannot.
    cuts: set[str] = set()
    staged: set[str] = set()
    while True:
        fusion = prepared.copy()
        try:
            builder = _VariantBuilder(fusion, staged, cuts, target, narrow=not last)
            variant = builder.finish(conditions, derived)
        except NeedsCut as cut:
            assert cut.args[0] not in cuts
            cuts.add(cut.args[0])
        except _Overwritten as problem:
            unsafe = {y for y, x in fusion.inplace.items() if x in problem.args}
            assert not unsafe <= staged
            staged |= unsafe
        else:
            return variant, fusion.notices


class _VariantBuilder:
    def __init__(
        self, fusion: Fusion, staged: Set[str], cuts: Set[str], target: Target, narrow: bool
    ) -> None:
        self.fusion, self.target = fusion, target
        self.narrow = narrow  # another variant can take sizes that need 64-bit indices
        self.tolerant = tolerant_tensors(fusion, target)
        self.owners = add_copies(fusion, staged)
        self.arguments = {*fusion.inputs, *(n for n in fusion.outputs if n not in staged)}
        self.arguments |= {passed_through(n) for n in fusion.outputs if n in fusion.inputs}
        self.limits: list[Requirement] = []
        self.alignment: dict[str, int] = {}
        self.overwritten: set[str] = set()
        self.taken = set(fusion.inputs) | set(size_names(fusion))
        last = [f"{name}.staged" for name in fusion.outputs if name in staged]
        roots = [passed_through(n) if n in fusion.inputs else n for n in fusion.outputs]
        parts = partition(fusion, roots + last, cuts, set(last))
        self.taken |= {name for part in parts for name in part.stored}
        self.kernels = [self._kernel(part) for part in parts if part.stored[0] not in last]
        # Only the copies must load a staged output: a reader that did could change its kernel.
        for name in staged:
            fusion.put(fusion[name]._replace(recomputed=False))
        self.kernels += [self._kernel(part) for part in parts if part.stored[0] in last]

    def finish(self, conditions: list[Requirement], derived: list[tuple[str, Expr]]) -> Variant:
        limits = open_requirements(self.limits)
        check_requirements(limits, {})
        buffers = dict.fromkeys(buffer for kernel in self.kernels for buffer in kernel.buffers)
        return Variant(
            conditions=tuple(conditions),
            derived=tuple(derived),
            limits=tuple(limits),
            alignment={n: size for n, size in self.alignment.items() if n in self.arguments},
            workspace=tuple(buffer for buffer in buffers if buffer.name not in self.arguments),
            kernels=tuple(self.kernels),
        )

    def _kernel(self, part: Part) -> Kernel:
        known = len(self.limits)
        try:
            kernel = self._lower(part)
            check_requirements(self.limits[known:], {})
        except Refusal as refusal:
            raise KernelRefusal(refusal, part.stored) from None
        return kernel

    def _lower(self, part: Part) -> Kernel:
        fusion = self.fusion
        # A tensor that another kernel stores, and this one computes again, is local here.
        elsewhere = [
            fusion[name]
            for leader in part.leaders
            for name in fusion.siblings(leader)
            if fusion[name].memory is Memory.GLOBAL and name not in part.stored
        ]
        for tensor in elsewhere:
            fusion.put(tensor._replace(memory=Memory.LOCAL))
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
        memory = GlobalMemory(fusion, self.owners, part.stored)
        body = Body(fusion, code, stages, memory, self.tolerant, self.target)
        body.emit(items)
        statements = code.finish()
        fusion.tensors.update((tensor.name, tensor) for tensor in (*given, *elsewhere))
        if unsafe := body.overwritten_inputs(self.overwritten):
            raise _Overwritten(*unsafe)
        self.overwritten |= memory.written
        self.taken |= {buffer.name for buffer in code.private}
        for name, size in body.accesses.alignment.items():
            self.alignment[name] = max(size, self.alignment.get(name, 0))
        return self._describe(part, code, statements, memory)

    def _describe(
        self, part: Part, code: Code, statements: list[Statement], memory: GlobalMemory
    ) -> Kernel:
        fusion, launch = self.fusion, code.launch
        nodes = list(walk(statements))
        buffers = {n.name: n for n in nodes if isinstance(n, Buffer) and n.space is Space.GLOBAL}
        indices = [node for node in nodes if isinstance(node, Expr)]
        indices += [buffer.size for buffer in (*buffers.values(), *code.shared)]
        indices = list(dict.fromkeys(indices))
        read = {node.name for node in nodes if isinstance(node, Variable)}
        order = {name: number for number, name in enumerate((*fusion.inputs, *fusion.outputs))}
        shared_bytes = sum(
            (buffer.size * buffer.dtype.size + VECTOR_BYTES - 1 for buffer in code.shared), ZERO
        )
        most = self.target.shared_bytes
        reason = f"a block has at most {most} bytes of shared memory on {self.target.name}"
        in_shared = [n for n in part.leaders if fusion[n].memory is Memory.SHARED] or part.stored
        self.limits += launch.limits()
        self.limits.append(
            Requirement(shared_bytes, "<=", as_expr(most), reason, fusion.blame(*in_shared))
        )
        resident = [fusion[name].resident_blocks or 0 for name in part.leaders]
        x, y, z = (launch.cluster.get(kind, 1) for kind in BLOCK_TYPES)
        return Kernel(
            writes=tuple(part.stored),
            buffers=tuple(sorted(buffers.values(), key=lambda b: order.get(b.name, len(order)))),
            written=memory.written | {buffer.name for buffer in code.private},
            scalars=tuple(Variable(n, fusion[n].dtype) for n in fusion.inputs if n in read),
            sizes=tuple(dict.fromkeys(s.name for e in indices for s in e.symbols if not s.varies)),
            shared=tuple(code.shared),
            body=statements,
            grid=launch.dimensions(BLOCK_TYPES),
            block=launch.dimensions(THREAD_TYPES),
            cluster=(x, y, z),
            index_bits=self._index_bits(indices),
            resident_blocks=max(resident) or None,
            overlaps=self.target.arch >= 90,
        )

    def _index_bits(self, indices: list[Expr]) -> int:
        if not self.narrow and any(index.range[1] > INDEX_32_MAX for index in indices):
            return 64
        largest = peaks(indices)
        if all(peak.range[1] <= INDEX_32_MAX for peak in largest):
            return 32
        if not self.narrow or any(peak.range[0] > INDEX_32_MAX for peak in largest):
            return 64
        reason = "indices must fit in 32 bits"
        self.limits += [Requirement(peak, "<=", as_expr(INDEX_32_MAX), reason) for peak in largest]
        return 32


def _argument(tensor: Tensor, buffer: str, layout: Tensor) -> Argument:
    return Argument(
        tensor.name, buffer, tensor.dtype, tensor.is_scalar, tensor.shape, layout.strides
    )


def _output(math: Fusion, name: str) -> Argument:
    if name in math.inplace:
        return _argument(math[name], math.inplace[name], math[math.inplace[name]])
    buffer = passed_through(name) if name in math.inputs else name
    return _argument(math[name], buffer, math[name]._replace(strided=()))
