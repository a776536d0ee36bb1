"""One kernel: its statements, its shared memory and its signature."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, assert_never

from fusec.cuda.indices import Indices
from fusec.cuda.layout import PRIMARY, SUM, Block, call, number, operand, words_of, wrap
from fusec.cuda.names import TYPES, Names
from fusec.cuda.values import Values, cast, is_paired, literal, vectors_in
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.lower import kernel_ir as ir
from fusec.lower.plan import Kernel
from fusec.symbolic import ZERO, Expr, ceil_div, mod, product, symbol
from fusec.target import MAX_THREADS, VECTOR_BYTES

STATIC_SHARED_BYTES = 48 << 10  # a kernel must ask for more

_PAIRWISE = {
    DType.BFLOAT16: "pack_bfloat16<{}>",
    DType.HALF: "pack_half<{}>",
    DType.E4M3: "pack_float8<{}, __nv_fp8_e4m3, __NV_E4M3>",
    DType.E5M2: "pack_float8<{}, __nv_fp8_e5m2, __NV_E5M2>",
    DType.INT8: "pack_saturated<{}, int8>",
    DType.UINT8: "pack_saturated<{}, uint8>",
}
_NATIVE_ATOMICS = {
    "add": ("int", "unsigned", "uint64", "float", "double", "__half", "__nv_bfloat16"),
    "max": ("int", "unsigned", "int64", "uint64"),
    "min": ("int", "unsigned", "int64", "uint64"),
}


class Parameter(NamedTuple):
    kind: str  # "buffer" or "scalar", by name; "size" or "divisor", by value
    name: str
    dtype: DType
    value: Expr = ZERO


class Entry(NamedTuple):
    """A printed kernel, and what a launch of it must pass."""

    name: str
    kernel: Kernel
    parameters: tuple[Parameter, ...]
    shared_bytes: Expr  # of dynamic shared memory
    text: str
    words: set[str]  # the identifiers that it needs from outside


def lay_out(buffers: Iterable[ir.Buffer], alignment: int) -> tuple[dict[str, Expr], Expr]:
    """The byte offset of each buffer when they follow each other, and the bytes of all."""
    offsets, end = {}, ZERO
    for buffer in buffers:
        offsets[buffer.name] = end
        end += ceil_div(buffer.size * buffer.dtype.size, alignment) * alignment
    return offsets, end


def print_kernel(kernel: Kernel, name: str, scalars: Mapping[str, DType]) -> Entry:
    """`scalars` are the types of the program's scalar inputs."""
    return _KernelPrinter(kernel, scalars).entry(name)


class _KernelPrinter:
    def __init__(self, kernel: Kernel, scalars: Mapping[str, DType]) -> None:
        self.kernel = kernel
        self.scalars = {**scalars, **{each.name: each.dtype for each in kernel.scalars}}
        self.names = Names()
        self.indices = Indices(self.names, kernel.index_bits, self.scalars)
        for axis, blocks, width in zip("xyz", kernel.grid, kernel.cluster, strict=True):
            if kernel.backward and width == 1:
                last = f"gridDim.{axis} - 1" if blocks.constant is None else blocks - 1
                self.indices.builtins[f"blockIdx.{axis}"] = f"{last} - blockIdx.{axis}"
        self.values = Values(self.indices)
        self.values.widened = {name for name, t in self.scalars.items() if t.math is not t}
        self.opaque_copies = 0

    def add(self, line: str, defines: str | None = None) -> None:
        self.indices.blocks[-1].add(line, defines)

    def entry(self, name: str) -> Entry:
        kernel = self.kernel
        for buffer in kernel.buffers:  # the arguments get first pick of the names
            self.values.name(buffer)
        self.indices.count(_memory_indices(kernel.body))
        if kernel.overlaps:
            self.add("follow_earlier_launch();")
        shared_bytes = self._declare_shared()
        self._assume_launch()
        self._statements(kernel.body)
        lines, words = self.indices.blocks[0].finish()
        parameters = [each for each in self._parameters() if words & {each[2], f"{each[2]} ="}]
        declared = ", ".join(f"{kind} {spelled}" for _, kind, spelled in parameters)
        head = [f'extern "C" __global__ void {self._attributes()}', wrap(f"{name}({declared}) {{")]
        words.update(words_of(head[0] + declared))
        if self.values.has_odd_constants:
            reason = "// The math has constants that nvcc would remark on, such as 0 in x / 0."
            head = [reason, "#pragma nv_diag_suppress 39, 173, 186, 222, 514, 1046", *head]
        text = "\n".join([*head, *lines, "}"])
        return Entry(name, kernel, tuple(p for p, _, _ in parameters), shared_bytes, text, words)

    def _parameters(self) -> Iterable[tuple[Parameter, str, str]]:
        """Each possible parameter, with its C++ type and name."""
        for buffer in self.kernel.buffers:
            # With __restrict__, a written buffer's accesses could move across a barrier.
            form = "{}*" if buffer.name in self.kernel.written else "const {}* __restrict__"
            kind = form.format(TYPES[buffer.dtype])
            yield Parameter("buffer", buffer.name, buffer.dtype), kind, self.values.name(buffer)
        read = {each.name for each in self.kernel.scalars}
        for name, dtype in self.scalars.items():
            if name in read or name in self.indices.sizes:
                spelled = self.names.of("value", name)
                yield Parameter("scalar", name, dtype.math), TYPES[dtype.math], spelled
        index = DType.INT if self.kernel.index_bits == 32 else DType.INT64
        for name in dict.fromkeys([*self.kernel.sizes, *self.indices.sizes]):
            if name not in self.scalars:
                spelled = self.names.of("index", name)
                yield Parameter("size", name, index, symbol(name)), TYPES[index], spelled
        for divisor, spelled in self.indices.divisors.items():
            yield Parameter("divisor", spelled, DType.UINT32, divisor), "Divisor", spelled

    def _attributes(self) -> str:
        kernel = self.kernel
        threads = max(1, int(min(product(kernel.block).range[1], MAX_THREADS)))
        bounds, blocks = str(threads), kernel.resident_blocks
        if blocks and product(kernel.block).constant is not None:
            fits_anywhere = blocks <= 16 and blocks * -(-threads // 32) <= 32
            bounds += f", {blocks}" if fits_anywhere else f", resident_blocks({threads}, {blocks})"
        cluster = f" CLUSTER_DIMS{kernel.cluster}" if kernel.cluster != (1, 1, 1) else ""
        return f"__launch_bounds__({bounds}){cluster}"

    def _assume_launch(self) -> None:
        """With these ranges the compiler drops the guards that unrolling makes always true."""
        extents = {"threadIdx": self.kernel.block, "blockIdx": self.kernel.grid}
        for index, shape in extents.items():
            for axis, extent in zip("xyz", shape, strict=True):
                if (extent.constant or 0) > 1:
                    self.add(f"__builtin_assume({index}.{axis} < {extent});")

    def _declare_shared(self) -> Expr:
        offsets, total = lay_out(self.kernel.shared, VECTOR_BYTES)
        is_static = total.constant is not None and total.constant <= STATIC_SHARED_BYTES
        if not is_static:
            pool = self.names.fresh("shared_memory")
            self.add(f"extern __shared__ __align__(16) unsigned char {pool}[];")
        for buffer in self.kernel.shared:
            name, kind = self.values.name(buffer), TYPES[buffer.dtype]
            if is_static:
                count = max(1, int(buffer.size.range[1]))  # a size may vary within its padding
                self.add(f"__shared__ __align__(16) {kind} {name}[{count}];", name)
            else:
                offset = offsets[buffer.name]
                start = pool if offset == 0 else f"&{pool}[{self.indices.text(offset)}]"
                self.add(f"{kind}* const {name} = reinterpret_cast<{kind}*>({start});", name)
        return ZERO if is_static else total

    def _statements(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            match statement:
                case ir.Let():
                    self.let(statement)
                case ir.LetIndex():
                    self.let_index(statement)
                case ir.Declare():
                    self.declare(statement)
                case ir.Store():
                    self.store(statement)
                case ir.VectorLoad():
                    self.vector_load(statement)
                case ir.VectorStore():
                    self.vector_store(statement)
                case ir.VectorMove():
                    self.vector_move(statement)
                case ir.Prefetch(source, at):
                    self.add(f"prefetch({self.values.address(source, at)});")
                case ir.For():
                    self.loop(statement)
                case ir.If():
                    self.branch(statement)
                case ir.Barrier():
                    self.barrier(statement)
                case _:
                    assert_never(statement)

    def _block(self, body: Sequence[ir.Statement], loop: ir.For | None = None) -> Block:
        blocks = self.indices.blocks
        blocks.append(Block(len(blocks) + 1))
        if loop:
            self.indices.bind(loop.name, loop.title)
        self._statements(body)
        self.names.release(blocks[-1].known.values())
        return blocks.pop()

    def let(self, let: ir.Let) -> None:
        dtype = let.variable.dtype
        value = self.values.converted(let.value, dtype)
        name = self.indices.declare("value", let.variable.name)
        self.add(f"const {TYPES[dtype]} {name} = {value[0]};", name)

    def let_index(self, let: ir.LetIndex) -> None:
        value = self.values.code(let.value)
        if not let.is_within:
            value = call("checked_index", value, self.indices.code(let.extent))
        name = self.indices.bind(let.name)
        self.add(f"const {self.indices.type} {name} = {value[0]};", name)

    def declare(self, declare: ir.Declare) -> None:
        buffer, fill = declare
        name, kind = self.indices.declare(buffer.space, buffer.name), TYPES[buffer.dtype]
        count = buffer.size.constant or 1
        value = literal(fill.value, buffer.dtype)[0] if fill else ""
        is_zero = fill is not None and fill == Constant(0, fill.dtype)
        if buffer.packed:
            kind, count = f"Packed<{kind}, {buffer.packed}>", vectors_in(buffer)
            value = "{}" if is_zero else f"splat<{buffer.packed}>({value})"
        if count == 1:
            self.add(f"{kind} {name}{f' = {value}' if fill else ''};", name)
        elif is_zero or not fill:
            self.add(f"{kind} {name}[{count}]{' = {}' if fill else ''};", name)
        else:
            each = self.names.of("own", "each")
            self.add(f"{kind} {name}[{count}];")
            self.add("#pragma unroll")
            self.add(f"for (int {each} = 0; {each} < {count}; ++{each}) {name}[{each}] = {value};")

    def store(self, store: ir.Store) -> None:
        dtype, addend = store.buffer.dtype, _addend(store)
        value = self.values.converted(store.value if addend is None else addend, dtype)
        place = self.values.element(store.buffer, store.at)
        address, paired = (f"&{place}", PRIMARY), is_paired(store.buffer)
        if store.rank is not None:
            assert store.mailbox
            mailbox = self._mailbox(store.mailbox), PRIMARY
            self.add(call("send", mailbox, self.indices.code(store.rank), address, value)[0] + ";")
        elif addend is not None:
            self.add(f"{place} += {value[0]};")
        elif store.combine is None and not paired:
            self.add(f"{place} = {value[0]};")
        elif TYPES[dtype] in _NATIVE_ATOMICS.get(store.combine or "", ()):
            self.add(call(f"atomic{str(store.combine).title()}", address, value)[0] + ";")
        elif (TYPES[dtype], store.combine) == ("int64", "add"):
            self.add(f"atomicAdd(reinterpret_cast<uint64*>({address[0]}), uint64({value[0]}));")
        else:
            pair = tuple(ir.Variable(name, dtype) for name in ("<held>", "<given>"))
            declared = ", ".join(f"{TYPES[dtype]} {self.values.code(each)[0]}" for each in pair)
            result = ir.Apply(store.combine, pair, dtype) if store.combine else pair[1]
            combined = self.values.code(result)[0]
            function = f"[]({declared}) {{ return {combined}; }}", PRIMARY
            # The other half of a 4-bit element's byte may be another thread's.
            half = [self.indices.code(mod(store.at, 2))] * paired
            address = (self.values.address(store.buffer, store.at), PRIMARY) if paired else address
            self.add(call("atomic_update", address, value, function, *half)[0] + ";")

    def vector_load(self, load: ir.VectorLoad) -> None:
        width, at = load.target.packed, load.source_at
        arguments = self.values.address(load.source, at)
        if load.clipped:
            size, start = self.indices.code(load.source.size), self.indices.code(at)
            arguments += f", {operand(size, SUM)} - {operand(start, SUM + 1)}"
        moved = load.source.dtype.bytes_of(width)
        function = "load_clipped" if load.clipped else _mover("load", moved, load.last_use)
        target = self.values.vector(load.target, load.target_at)
        self.add(f"{target} = {function}<{width}>({arguments});")

    def vector_store(self, store: ir.VectorStore) -> None:
        target, target_at, source, source_at, width, _, last_use, combine = store
        elements = self.values.address(source, source_at)
        if TYPES[source.dtype] == TYPES[target.dtype]:
            vector = f"pack<{width}>({elements})"
        elif source.dtype is DType.FLOAT and target.dtype in _PAIRWISE:
            vector = f"{_PAIRWISE[target.dtype].format(width)}({elements})"
        else:
            name = self.names.fresh(f"{target.name}_vector")
            parts = (self.values.element(source, source_at + k) for k in range(width))
            listed = ", ".join(cast((p, PRIMARY), source.dtype, target.dtype)[0] for p in parts)
            self.add(f"const {TYPES[target.dtype]} {name}[] = {{{listed}}};")
            vector = f"pack<{width}>({name})"
        function = _mover("store", target.dtype.bytes_of(width), last_use)
        if combine:
            function = f"{combine}_{target.dtype}_vector"
        self.add(f"{function}({self.values.address(target, target_at)}, {vector});")

    def vector_move(self, move: ir.VectorMove) -> None:
        code = self.values.vector(move.source, move.source_at), PRIMARY
        if move.shift != 0:
            following = self.values.vector(move.source, move.source_at + move.source.packed)
            code = call("shifted", code, (following, PRIMARY), self.indices.code(move.shift))
        if move.opaque:
            code = call("opaque", code, number(self.opaque_copies))
            self.opaque_copies += 1
        self.add(f"{self.values.vector(move.target, move.target_at)} = {code[0]};")

    def loop(self, loop: ir.For) -> None:
        extent = operand(self.indices.code(loop.extent), SUM)
        body, name = self._block(loop.body, loop), self.names.of("index", loop.name)
        self.add("#pragma unroll" if loop.unroll else "#pragma unroll 1")
        start = f"{self.indices.type} {name} = {extent if loop.backward else 0}"
        rest = f"{name}-- > 0;" if loop.backward else f"{name} < {extent}; ++{name}"
        head = f"for ({start}; {rest}) {{"
        self.indices.blocks[-1].nest(head, body)

    def branch(self, branch: ir.If) -> None:
        head = f"if ({self.values.code(branch.condition)[0]}) {{"
        # Both are printed before either is added, as they may define indices out here.
        body, otherwise = self._block(branch.body), self._block(branch.otherwise)
        self.indices.blocks[-1].nest(head, body, None if branch.otherwise else "}")
        if branch.otherwise:
            self.indices.blocks[-1].nest("} else {", otherwise)

    def _mailbox(self, barriers: ir.Buffer) -> str:
        return self.names.of("own", f"{barriers.name}.mailbox")

    def barrier(self, barrier: ir.Barrier) -> None:
        if barrier.threads is not None:
            self.add(f"sync_threads<{barrier.threads}>();")
            return
        if barrier.mailbox is None:
            self.add("sync_cluster();" if barrier.cluster else "__syncthreads();")
            return
        name = self._mailbox(barrier.mailbox)
        if barrier.incoming is None:
            self.add(f"Mailbox {name} = open_mailbox({self.values.name(barrier.mailbox)});")
        else:
            self.add(f"receive({name}, {self.indices.text(barrier.incoming)});")


def _mover(verb: str, size: int, last_use: bool) -> str:
    """The helper that loads or stores a vector of `size` bytes."""
    return f"{verb}_{'short' if size < 4 else 'once' if last_use and size == 16 else 'vector'}"


def _addend(store: ir.Store) -> ir.Value | None:
    """x, if the store is `total += x` on a float in a register."""
    buffer, value = store.buffer, store.value
    if buffer.space is not ir.Space.REGISTER or buffer.dtype not in (DType.FLOAT, DType.DOUBLE):
        return None
    if isinstance(value, ir.Apply) and (value.function, value.dtype) == ("add", buffer.dtype):
        total, addend = value.operands
        is_own = total == ir.Load(buffer, store.at) and addend.dtype is value.dtype
        return addend if is_own and not value.unfused else None
    return None


def _memory_indices(body: Sequence[ir.Statement]) -> Iterable[Expr]:
    """All indices but those of registers, which fold to constants."""
    previous: object = None
    for node in ir.walk(body):
        in_registers = isinstance(previous, ir.Buffer) and previous.space is ir.Space.REGISTER
        if isinstance(node, Expr) and not in_registers:
            yield node
        elif isinstance(node, ir.VectorLoad) and node.clipped:
            yield node.source_at
        previous = node
