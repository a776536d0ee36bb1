"""The C functions that run a launch plan: the launcher, and the size of its workspace."""

import re
from collections.abc import Iterable, Iterator, Sequence
from math import prod

from fusec.cuda.indices import Indices
from fusec.cuda.kernel import STATIC_SHARED_BYTES, Entry, Parameter, lay_out
from fusec.cuda.layout import COMPARISON, PRIMARY, Block, Code, conjunction, wrap
from fusec.cuda.names import TYPES, Names, launcher_name
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Requirement
from fusec.lower.calls import SCRATCH
from fusec.lower.plan import WORKSPACE_ALIGNMENT, Program, Variant
from fusec.schedule.matrices import Gemm
from fusec.symbolic import ZERO, Expr, as_expr, product
from fusec.target import VECTOR_BYTES

CUBLAS_TYPES = {  # of `cudaDataType`
    DType.FLOAT: ("CUDA_R_32F", 0),
    DType.DOUBLE: ("CUDA_R_64F", 1),
    DType.HALF: ("CUDA_R_16F", 2),
    DType.BFLOAT16: ("CUDA_R_16BF", 14),
}
_OPPOSITE = {"==": "!=", "<=": ">", ">=": "<"}


def _c_type(dtype: DType) -> str:
    if dtype.is_integer and dtype.math is dtype:
        return f"{dtype.numpy}_t"
    return dtype.short if dtype.math is dtype else "void"


def plainly(requirement: Requirement) -> tuple[Expr, str, Expr]:
    """Its sides with nothing subtracted, and sizes on the left: N <= 8 for 0 <= 8 - N."""
    slack = requirement.right - requirement.left
    right = Expr(tuple([term for term in slack.terms if term[1] > 0]))
    left, relation = right - slack, requirement.relation
    return (left, relation, right) if left.names else (right, relation.replace("<", ">"), left)


def asks_device(variant: Variant) -> bool:
    """Whether a device may lack the clusters or the shared memory for it."""
    return any(
        prod(kernel.cluster) > 1
        or lay_out(kernel.shared, VECTOR_BYTES)[1].range[1] > STATIC_SHARED_BYTES
        for kernel in variant.kernels
    )


class _Function:
    """A host function. Its indices are 64 bits wide."""

    def __init__(self, program: Program, taken: Iterable[str] = ()) -> None:
        self.program = program
        self.names = Names()
        for name in ("workspace", "stream", "status", "bytes", *taken):
            self.names.fresh(name)
        self.scalars = program.scalars
        self.indices = Indices(self.names, 64, self.scalars)

    def add(self, line: str, defines: str | None = None) -> None:
        self.indices.blocks[-1].add(line, defines)

    def open_if(self, conditions: Iterable[Code], heads: list[str]) -> None:
        """Go on inside an `if`, unless there is no condition; `close` ends all in `heads`."""
        condition = conjunction(conditions)[0]
        if condition != "true":
            heads.append(f"if ({condition}) {{")
            self.indices.blocks.append(Block(len(self.indices.blocks) + 1))

    def close(self, heads: list[str]) -> None:
        for head in reversed(heads):
            inner = self.indices.blocks.pop()
            self.indices.blocks[-1].nest(head, inner)

    def holding(self, requirements: Iterable[Requirement]) -> list[Code]:
        return [self.indices.compare(*plainly(each)) for each in requirements]

    def derive(self, variant: Variant) -> None:
        for name, expr in variant.derived:
            value = self.indices.text(expr)
            spelled = self.names.renew("index", name)
            self.add(f"const int64 {spelled} = {value};", spelled)

    def parameter(self, name: str) -> str:
        if name in self.scalars:
            return f"{_c_type(self.scalars[name].math)} {self.names.of('value', name)}"
        return f"int64_t {self.names.of('index', name)}"

    def finish(self, signature: str) -> tuple[str, set[str]]:
        lines, words = self.indices.blocks[0].finish()
        signature = re.sub(
            r"(?<= )\w+(?=[,)])", lambda m: m[0] if m[0] in words else f"/*{m[0]}*/", signature
        )
        return "\n".join([wrap(f'extern "C" {signature} {{'), *lines, "}"]), words


class Launcher(_Function):
    def signature(self) -> str:
        program = self.program
        written = {each.buffer for each in program.outputs}
        parameters = [
            self.parameter(each.name)
            if each.is_scalar and each.buffer not in written
            else f"{'' if each.buffer in written else 'const '}{_c_type(each.dtype)}* "
            + self.names.of("buffer", each.buffer)
            for each in program.arguments
        ]
        parameters += map(self.parameter, (*program.sizes, *program.strides))
        listed = ", ".join([*parameters, "void* workspace", "cudaStream_t stream"])
        return f"cudaError_t {launcher_name(program.name)}({listed})"

    def definition(self, entries: Sequence[Sequence[Entry]]) -> tuple[str, set[str]]:
        """The text and the identifiers that it uses. `entries` has each variant's kernels."""
        program, signature = self.program, self.signature()
        sizes = [self.names.of("index", name) for name in (*program.sizes, *program.strides)]
        self._refuse([f"{size} < 0" for size in sizes], "InvalidValue")
        self._require(program.requirements, "InvalidValue")
        arrays = [each for each in program.arguments if each.buffer not in self.scalars]
        missing = [
            self._is_null(self.names.of("buffer", a.buffer), product(a.shape)) for a in arrays
        ]
        self._refuse(missing, "InvalidDevicePointer")
        for number, (variant, kernels) in enumerate(zip(program.variants, entries, strict=True)):
            aligned = [
                (f"is_aligned({self.names.of('buffer', name)}, {size})", PRIMARY)
                for name, size in variant.alignment.items()
            ]
            heads: list[str] = []
            if number + 1 < len(entries):
                arch = program.least_arch(variant)
                device = [(f"device_arch() >= {arch}", COMPARISON)] if arch else []
                self.open_if([*device, *self.holding(variant.conditions), *aligned], heads)
                self.derive(variant)
                self.open_if(self.holding(variant.limits), heads)
                self.open_if([(each, PRIMARY) for each in self._granted(kernels)], heads)
            else:
                self._require(variant.conditions, "InvalidValue")
                self.derive(variant)
                self._require(variant.limits, "InvalidConfiguration")
                self._refuse([f"!{text}" for text, _ in aligned], "InvalidDevicePointer")
                self._refuse([f"!{each}" for each in self._granted(kernels)], "NotSupported")
            self._run(variant, kernels)
            self.close(heads)
            if not heads:
                break
        return self.finish(signature)

    def _granted(self, kernels: Sequence[Entry]) -> Iterator[str]:
        """Calls that ask the device for what not every device gives."""
        for entry in kernels:
            kernel = entry.kernel
            if entry.shared_bytes.range[1] > STATIC_SHARED_BYTES:
                yield f"gets_shared_memory({entry.name}, {self.indices.text(entry.shared_bytes)})"
            if prod(kernel.cluster) > 1:
                cluster = self._dim3([*map(as_expr, kernel.cluster)])
                block, shared = self._dim3(kernel.block), self.indices.text(entry.shared_bytes)
                yield f"gets_cluster({entry.name}, {cluster}, {block}, {shared})"

    def _is_null(self, pointer: str, count: Expr) -> str:
        if count.constant is not None:
            return f"!{pointer}" if count.constant else ""
        return f"(!{pointer} && {self.indices.compare(count, '>', ZERO)[0]})"

    def _refuse(self, faults: Iterable[str], error: str) -> None:
        if listed := [fault for fault in faults if fault]:
            text = " || ".join(listed) if len(listed) > 1 else listed[0]
            text = text[1:-1] if len(listed) == 1 and text.startswith("(!") else text
            inner = Block(len(self.indices.blocks) + 1)
            inner.add(f"return cudaError{error};")
            self.indices.blocks[-1].nest(f"if ({text}) {{", inner)

    def _require(self, requirements: Iterable[Requirement], error: str) -> None:
        faults = [
            self.indices.compare(a, _OPPOSITE[sign], b) for a, sign, b in map(plainly, requirements)
        ]
        self._refuse(dict.fromkeys(text for text, _ in faults), error)

    def _run(self, variant: Variant, kernels: Sequence[Entry]) -> None:
        offsets, total = lay_out(variant.workspace, WORKSPACE_ALIGNMENT)
        if offsets:
            first = variant.workspace[0].size if len(offsets) == 1 else total
            faults = [self._is_null("workspace", first), f"!is_aligned(workspace, {VECTOR_BYTES})"]
            self._refuse(faults, "InvalidDevicePointer")
        for buffer in variant.workspace:
            name, kind = self.names.renew("buffer", buffer.name), TYPES[buffer.dtype]
            start = "workspace"
            if offsets[buffer.name] != 0:
                start = f"&static_cast<char*>(workspace)[{self.indices.text(offsets[buffer.name])}]"
            self.add(f"{kind}* const {name} = reinterpret_cast<{kind}*>({start});", name)
        for entry in kernels:
            if entry.kernel.call:
                self._multiply(entry.kernel.call)
            else:
                self._launch(entry, offsets)
        self.add("return cudaSuccess;")

    def _multiply(self, gemm: Gemm) -> None:
        matrices = []
        for name, dtype, offset, is_transposed, leading, stride in gemm.matrices:
            start = self.names.of("buffer", name)
            if offset != 0:
                skipped = self.indices.text(offset * dtype.size)
                start = f"&reinterpret_cast<const char*>({start})[{skipped}]"
            parts = [start, CUBLAS_TYPES[dtype][0], f"CUBLAS_OP_{'T' if is_transposed else 'N'}"]
            matrices.append(
                f"{{{', '.join([*parts, *map(self.indices.text, (leading, stride))])}}}"
            )
        scratch = self.names.of("buffer", SCRATCH.name), self.indices.text(SCRATCH.size)
        listed = ", ".join([*map(self.indices.text, gemm[:4]), *matrices, *scratch, "stream"])
        self.add(f"if (const cudaError_t status = call_cublas({listed})) return status;")

    def _launch(self, entry: Entry, in_workspace: dict[str, Expr]) -> None:
        kernel, heads = entry.kernel, list[str]()
        unsure = [extent for extent in (*kernel.grid, *kernel.block) if extent.range[0] < 1]
        self.open_if([self.indices.compare(extent, ">", ZERO) for extent in unsure], heads)
        shared = self.indices.text(entry.shared_bytes)
        shape = self._dim3(kernel.grid), self._dim3(kernel.block), shared, "stream"
        arguments = [self._argument(each, entry, in_workspace) for each in entry.parameters]
        listed = ", ".join([entry.name, *shape, str(kernel.overlaps).lower(), *arguments])
        self.add(f"if (const cudaError_t status = launch({listed})) return status;")
        self.close(heads)

    def _dim3(self, extents: Sequence[Expr]) -> str:
        texts = [self.indices.text(extent) for extent in extents]
        while len(texts) > 1 and texts[-1] == "1":
            texts.pop()
        return f"dim3({', '.join(texts)})"

    def _argument(self, parameter: Parameter, entry: Entry, in_workspace: dict[str, Expr]) -> str:
        kind, name, dtype, value = parameter
        if kind == "scalar":
            return self.names.of("value", name)
        if kind == "divisor":
            return f"make_divisor({self.indices.text(value)})"
        if kind == "size":
            return (
                f"int({self.indices.text(value)})"
                if dtype is DType.INT
                else self.indices.text(value)
            )
        pointer = self.names.of("buffer", name)
        if name in in_workspace or (
            dtype.math is dtype and not (dtype.is_integer and dtype.size == 8)
        ):
            return pointer
        const = "" if name in entry.kernel.written else "const "
        return f"reinterpret_cast<{const}{TYPES[dtype]}*>({pointer})"


class WorkspaceSize(_Function):
    """It sees neither the addresses nor the device, so it answers for every variant they allow."""

    def parameters(self) -> list[str]:
        """The sizes, and only those scalars and strides that it needs."""
        program, needed = self.program, set[str]()
        for variant in program.variants:
            names = set(lay_out(variant.workspace, WORKSPACE_ALIGNMENT)[1].names)
            for name, expr in reversed(variant.derived):
                names |= expr.names if name in names else set()
            needed |= names
        given = (*self.scalars, *program.sizes, *program.strides)
        return [name for name in given if name in needed or name in program.sizes]

    def signature(self) -> str:
        listed = ", ".join(map(self.parameter, self.parameters())) or "void"
        return f"size_t {launcher_name(self.program.name)}_workspace_size({listed})"

    def definition(self) -> tuple[str, set[str]]:
        signature, variants = self.signature(), self.program.variants
        if not any(variant.workspace for variant in variants):
            self.add("return 0;")
            return self.finish(signature)
        self.add("int64 bytes = 0;")
        for number, variant in enumerate(variants):
            known, heads = set(self.parameters()), list[str]()
            for name, expr in variant.derived:
                known |= {name} if expr.names <= known else set()
            is_last = number + 1 == len(variants)
            conditions = [] if is_last else [*variant.conditions, *variant.limits]
            decided = [each for each in conditions if each.left.names | each.right.names <= known]
            may_pass = variant.alignment or self.program.least_arch(variant) or asks_device(variant)
            is_final = is_last or (decided == conditions and not may_pass)
            if not variant.workspace and not is_final:
                continue
            derived = tuple(each for each in variant.derived if each[0] in known)
            self.derive(variant._replace(derived=derived))
            self.open_if(self.holding(decided), heads)
            if variant.workspace:
                total = self.indices.text(lay_out(variant.workspace, WORKSPACE_ALIGNMENT)[1])
                self.add(f"bytes = greatest(bytes, {total});")
            if is_final:
                self.add("return size_t(bytes);")
            self.close(heads)
            if is_final and not heads:
                break
        return self.finish(signature)
