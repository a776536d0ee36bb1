"""A listing of a program: its launch plan, and the kernel IR that each thread runs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.fusion import Requirement
from fusec.ir.ops import Constant
from fusec.lower import kernel_ir as ir
from fusec.lower.plan import Argument, Kernel, Program, Variant
from fusec.symbolic import Expr, Guard


def format_loops(program: Program) -> str:
    lines = [f"program {program.name} for {program.target.name}"]
    lines += [f"  input {_argument(each)}" for each in program.inputs]
    lines += [f"  output {_argument(each)}" for each in program.outputs]
    if given := program.sizes + program.strides:
        lines.append(f"  run-time sizes {', '.join(given)}")
    lines += [f"  requires {format_condition(each)}" for each in program.requirements]
    for number, variant in enumerate(program.variants, 1):
        lines += ["", f"variant {number}", *_indented(_variant(variant))]
    return "\n".join(lines) + "\n"


def format_launch(kernel: Kernel) -> str:
    if kernel.call:
        return str(kernel.call)
    parts = [f"grid ({_listed(kernel.grid)})", f"block ({_listed(kernel.block)})"]
    if kernel.cluster != (1, 1, 1):
        parts.append(f"cluster ({_listed(kernel.cluster)})")
    if kernel.jobs:
        count, phases = sum(map(len, kernel.jobs)), len(kernel.jobs)
        parts.append(f"{count} jobs {f'in {phases} phases' if phases > 1 else 'side by side'}")
    if kernel.backward:
        parts.append("last block first")
    if kernel.resident_blocks:
        parts.append(f"{kernel.resident_blocks} resident")
    return ", ".join([*parts, f"{kernel.index_bits}-bit indices"])


def format_condition(condition: Requirement) -> str:
    left, relation, right, *_ = condition
    return _inequality(right - left) if relation == "<=" and left == 0 else str(condition)


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (line and "  " + line for line in lines)


def _argument(argument: Argument) -> str:
    text = f"{argument.name}: {argument.dtype}"
    if not argument.is_scalar:
        text += f"[{_listed(argument.shape)}] strides ({_listed(argument.strides)})"
    return text if argument.buffer == argument.name else f"{text} in {argument.buffer}"


def _buffer(buffer: ir.Buffer) -> str:
    packing = f" packed by {buffer.packed}" if buffer.packed else ""
    return f"{buffer.name}: {buffer.dtype}[{buffer.size}]{packing}"


def _variant(variant: Variant) -> Iterator[str]:
    if variant.arch:
        yield f"for sm_{variant.arch}"
    yield from (f"when {format_condition(each)}" for each in variant.conditions)
    yield from (f"when {name} is aligned to {n} bytes" for name, n in variant.alignment.items())
    yield from (f"size {name} = {value}" for name, value in variant.derived)
    yield from (f"limit {format_condition(each)}" for each in variant.limits)
    yield from (f"workspace {_buffer(each)}" for each in variant.workspace)
    for number, kernel in enumerate(variant.kernels, 1):
        yield f"kernel {number} writes {_listed(kernel.writes)}: {format_launch(kernel)}"
        yield from _indented(f"shared {_buffer(each)}" for each in kernel.shared)
        yield from _block(kernel.body)


def _block(body: Sequence[ir.Statement]) -> Iterator[str]:
    return _indented(line for statement in body for line in _statement(statement))


def _statement(statement: ir.Statement) -> Iterator[str]:
    match statement:
        case ir.Let(variable, value):
            yield f"{variable.name}: {variable.dtype} = {_value(value)}"
        case ir.LetIndex(name, value, extent):
            yield f"index {name} = {_value(value)} if within [0, {extent}) else -1"
        case ir.Declare(buffer, fill):
            yield f"register {_buffer(buffer)}" + (f" = {_value(fill)}" if fill else "")
        case ir.Store():
            target = _element(statement.buffer, statement.at)
            if statement.rank is not None:
                target += f" of cluster block {statement.rank}"
            if statement.combine:
                yield f"atomic {statement.combine} {target}, {_value(statement.value)}"
            else:
                yield f"{target} = {_value(statement.value)}"
        case ir.VectorLoad():
            yield _copy(statement, statement.target.packed) + " clipped" * statement.clipped
        case ir.VectorStore():
            yield _copy(statement, statement.width)
        case ir.VectorMove():
            shift = f" shifted by {statement.shift}" if statement.shift != 0 else ""
            yield _copy(statement, statement.target.packed) + shift + " opaque" * statement.opaque
        case ir.Prefetch(source, at):
            yield f"prefetch {_element(source, at)}"
        case ir.For():
            manner = " unrolled" * statement.unroll + " backward" * statement.backward
            yield f"for {statement.name} < {statement.extent}{manner}:"
            yield from _block(statement.body)
        case ir.If(condition, body, otherwise):
            yield f"if {_value(condition)}:"
            yield from _block(body)
            if otherwise:
                yield "else:"
                yield from _block(otherwise)
        case ir.Barrier(_, ir.Buffer(name), incoming):
            yield f"open {name}" if incoming is None else f"wait for {incoming} bytes at {name}"
        case ir.Barrier(threads=int(threads)):
            yield f"barrier of {threads} threads"
        case ir.Barrier(cluster):
            yield f"barrier {'cluster' if cluster else 'block'}"
        case _:
            assert_never(statement)


def _copy(copy: ir.VectorLoad | ir.VectorStore | ir.VectorMove, width: int) -> str:
    """`x[i +: 4]` is the four elements from `i` on."""
    target, source = f"{copy.target.name}[{copy.target_at}", f"{copy.source.name}[{copy.source_at}"
    return f"{target} +: {width}] = {source} +: {width}]"


def _element(buffer: ir.Buffer, at: Expr) -> str:
    is_variable = buffer.space is ir.Space.REGISTER and buffer.size == 1
    return buffer.name if is_variable else f"{buffer.name}[{at}]"


def _guard(guard: Guard) -> str:
    return " && ".join(map(_inequality, guard)) or "true"


def _inequality(nonnegative: Expr) -> str:
    """`nonnegative >= 0`, with each term on the side where it is positive."""
    sign = "<" if nonnegative.offset < 0 else "<="
    slack = nonnegative + int(sign == "<")
    greater = Expr(tuple(term for term in slack.terms if term[1] > 0))
    return f"{greater - slack} {sign} {greater}"


def _value(value: ir.Value, nested: bool = False) -> str:
    match value:
        case Constant():
            return str(value.value).lower()
        case ir.Variable():
            return value.name
        case ir.Shuffle():
            return f"shuffle_xor({_value(value.value)}, {_value(value.amount)})"
        case ir.IndexValue():
            text = str(value.expr)
        case ir.Holds():
            text = _guard(value.guard)
        case ir.Load():
            text = _element(value.buffer, value.at)
            if not value.guard:
                return text
            text += f" if {_guard(value.guard)} else 0"
        case ir.Apply():
            sign = FUNCTIONS[value.function].operator if value.function in FUNCTIONS else ""
            if not sign or value.approximate:
                name = str(value.dtype) if value.function == "cast" else value.function
                return (
                    f"{'fast_' * value.approximate}{name}({_listed(map(_value, value.operands))})"
                )
            operands = [_value(each, nested=True) for each in value.operands]
            text = sign + operands[0] if len(operands) == 1 else f" {sign} ".join(operands)
        case _:
            assert_never(value)
    return f"({text})" if nested and " " in text else text
