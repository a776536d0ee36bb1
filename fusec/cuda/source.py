"""Whole files: the .cu, its header, and the kernels of one variant for a run-time build."""

from collections.abc import Iterator, Sequence

from fusec.cuda.helpers import helpers, preamble
from fusec.cuda.kernel import Entry, print_kernel
from fusec.cuda.launcher import Launcher, WorkspaceSize, asks_device, plainly
from fusec.cuda.layout import comment, wrap
from fusec.cuda.names import launcher_name
from fusec.ir.fusion import Requirement
from fusec.ir.sizes import shaping_scalars
from fusec.lower.plan import Kernel, Program, target_for
from fusec.symbolic import ZERO, Expr
from fusec.write import format_math

_MATH_LINES, _KERNEL_MATH_LINES = 40, 12


def _entries(program: Program, number: int) -> list[Entry]:
    kernels = program.variants[number].kernels
    stem = launcher_name(program.name) + (f"_v{number}" if len(program.variants) > 1 else "")
    scalars = program.scalars
    return [
        Entry("cuBLAS", kernel, (), ZERO, "", set())
        if kernel.call
        else print_kernel(kernel, f"{stem}_kernel{position if len(kernels) > 1 else ''}", scalars)
        for position, kernel in enumerate(kernels)
    ]


def print_variant(program: Program, number: int) -> tuple[str, list[Entry]]:
    """Device code for one variant alone, and its kernels in the order of their launches."""
    entries = _entries(program, number)
    words = {word for entry in entries for word in entry.words}
    texts = [entry.text for entry in entries if not entry.kernel.call]
    return "\n\n".join([*preamble(words), *texts]) + "\n", entries


def print_cuda(program: Program) -> str:
    """A self-contained .cu file, for nvcc or NVRTC."""
    variants = [_entries(program, number) for number in range(len(program.variants))]
    entries = [entry for each in variants for entry in each]
    size, size_words = WorkspaceSize(program).definition()
    launcher, words = Launcher(program, [entry.name for entry in entries]).definition(variants)
    device_words = {word for entry in entries for word in entry.words}
    # What only the launcher uses follows the kernels, which are what a reader looks for.
    every = preamble(device_words | words | size_words)
    later = {*helpers().values()}.difference(preamble(device_words))
    later = {text for text in later if not text.startswith("using")}
    math = format_math(program.fusion)
    head = [*_describe(program, math), "", *_describe_launches(program, variants)]
    paragraphs = [
        _commented(head),
        *(text for text in every if text not in later),
        *_headed_kernels(program, variants, math),
        "#ifndef __CUDACC_RTC__\n"
        + "#include <cublas_v2.h>\n" * program.calls_cublas
        + "#include <stdint.h>",
        *(text for text in every if text in later),
        size,
        launcher,
        "#endif",
    ]
    return "\n\n".join(paragraphs) + "\n"


def print_header(program: Program) -> str:
    """The declarations of the launcher and its workspace size, for C or C++."""
    includes = ("cuda_runtime_api.h", "stdbool.h", "stddef.h", "stdint.h")
    size = _commented(["The bytes of device memory that the launcher needs as its workspace."])
    launcher = _commented(
        [
            "Queues the kernels on `stream`, with no allocation or synchronisation. Returns "
            "cudaErrorInvalidValue if the sizes break a precondition, "
            "cudaErrorInvalidConfiguration if they pass a launch limit, "
            "cudaErrorInvalidDevicePointer for a null or misaligned pointer, "
            "cudaErrorNotSupported if the device has too small clusters or shared memory, "
            "or else the status of its own launches."
            + " A thread's first call on a device makes a cuBLAS handle, which allocates."
            * program.calls_cublas
        ]
    )
    paragraphs = [
        _commented(list(_describe(program, format_math(program.fusion)))),
        "#pragma once",
        "\n".join(f"#include <{name}>" for name in includes),
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        f"{size}\n{wrap(WorkspaceSize(program).signature() + ';')}",
        f"{launcher}\n{wrap(Launcher(program).signature() + ';')}",
        "#ifdef __cplusplus\n}\n#endif",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _commented(lines: Sequence[str]) -> str:
    return "\n".join(
        each for line in lines for each in comment(line, " " * 6 if line.startswith(" ") else "")
    )


def _listed(exprs: Sequence[Expr]) -> str:
    return ", ".join(map(str, exprs))


def _stated(requirement: Requirement) -> str:
    return " ".join(map(str, plainly(requirement)))


def _shortened(math: Sequence[str], most: int) -> Iterator[str]:
    for line in math[:most]:
        yield f"  {line if len(line) < 400 else line[:400] + ' ...'}"
    if len(math) > most:
        yield f"  ... and {len(math) - most} more lines"


def _describe(program: Program, math: Sequence[str]) -> Iterator[str]:
    archs = dict.fromkeys(each.arch or program.target.arch for each in program.variants)
    names = " and ".join(f"sm_{arch}" for arch in archs)
    yield f"{launcher_name(program.name)}, generated by fusec for {names}."
    if program.calls_cublas:
        yield "It calls cuBLAS: link with -lcublas."
    if math:
        yield ""
    yield from _shortened(math, _MATH_LINES)
    yield ""
    yield "Arguments (strides count elements):"
    results = {each.buffer: each.name for each in program.outputs}
    for position, each in enumerate(program.arguments):
        is_input = position < len(program.inputs)
        line = f"  {'in ' if is_input else 'out'} {each.name}: {each.dtype}"
        if each.shape or not (is_input and each.is_scalar):
            line += f"[{_listed(each.shape)}]"
        if len(each.shape) > 1 or each.strides not in ((), (1,)):
            line += f", strides ({_listed(each.strides)})"
        if is_input and each.buffer in results:
            line += f"; overwritten by {results[each.buffer]}"
        yield line
    if program.sizes or program.strides:
        yield f"  sizes {', '.join((*program.sizes, *program.strides))}"
    general = program.variants[-1]
    yield ""
    yield "Preconditions:"
    yield "  no output overlaps another argument or the workspace"
    for requirement in (*program.requirements, *general.conditions):
        yield f"  {_stated(requirement)}: {requirement.reason}"
    aligned = dict(general.alignment)
    if any(variant.workspace for variant in program.variants):
        aligned["the workspace"] = 16
    for size in sorted(set(aligned.values())):
        yield f"  aligned to {size} bytes: {', '.join(n for n in aligned if aligned[n] == size)}"


def _describe_launches(program: Program, variants: Sequence[Sequence[Entry]]) -> Iterator[str]:
    for number, (variant, entries) in enumerate(zip(program.variants, variants, strict=True)):
        arch = program.least_arch(variant)
        conditions = [f"the device is sm_{arch} or later"] if arch else []
        conditions += map(_stated, variant.conditions)
        conditions += ["the pointers are aligned"] if variant.alignment else []
        conditions += ["the sizes are within its limits"] if variant.limits else []
        conditions += ["the device can run them"] if asks_device(variant) else []
        is_last = number + 1 == len(variants) or not conditions
        if not is_last:
            yield f"Launches{', otherwise,' if number else ''} if {' and '.join(conditions)}:"
        else:
            yield "Launches otherwise:" if number else "Launches:"
        for name, expr in variant.derived:
            yield f"  with {name} = {expr}"
        for entry in entries:
            writes = ", ".join(entry.kernel.writes)
            yield f"  {entry.kernel.call or entry.name}, which writes {writes}"
        if is_last:
            break


def _headed_kernels(
    program: Program, variants: Sequence[Sequence[Entry]], math: Sequence[str]
) -> Iterator[str]:
    """Each kernel under what it computes, its launch and, if the sizes are bound, its estimate."""
    lines: dict[str, list[int]] = {}
    for number, line in enumerate(math):
        for name in line.partition(" = ")[0].split(", "):
            lines.setdefault(name, []).append(number)
    for number, entries in enumerate(variants):
        for entry, estimate in zip(entries, _estimates(program, number), strict=True):
            if (kernel := entry.kernel).call:
                continue
            names = {each for name in kernel.computes for each in (name, name.partition(".")[0])}
            own = [math[n] for n in sorted({n for name in names for n in lines.get(name, ())})]
            read = f" from {', '.join(kernel.reads)}" if kernel.reads else ""
            head = [f"Computes {', '.join(kernel.writes)}{read}{':' if own else '.'}"]
            head += _shortened(own, _KERNEL_MATH_LINES)
            yield f"{_commented([*head, *_launch_lines(kernel), *estimate])}\n{entry.text}"


def _launch_lines(kernel: Kernel) -> Iterator[str]:
    def shape(each: Kernel) -> str:
        cluster = f", cluster {each.cluster}" if each.cluster != (1, 1, 1) else ""
        return f"grid ({_listed(each.grid)}), block ({_listed(each.block)}){cluster}"

    shared = sum((each.size * each.dtype.size for each in kernel.shared), ZERO)
    yield f"Launch: {shape(kernel)}{f', {shared} bytes of shared memory' if kernel.shared else ''}."
    for number, jobs in enumerate(kernel.jobs, 1):
        phase = f"phase {number}, " if kernel.jobs[1:] else ""
        yield from (f"  {phase}job for {job.writes[0]}: {shape(job)}" for job in jobs)


def _estimates(program: Program, number: int) -> list[list[str]]:
    """Hints are no part of a schedule, so the text must not depend on them."""
    variant, fusion = program.variants[number], program.fusion
    if program.sizes or program.strides or shaping_scalars(fusion) or not fusion.outputs:
        return [[] for _ in variant.kernels]
    from fusec.cost.program import program_cost

    target = target_for(variant.arch, program.target)
    return [
        [
            f"Estimate for the {target.card}: {each.time.us:,.1f} us, bound by {each.time.bound}; "
            f"{each.counts.bytes_read:,.0f} bytes read, {each.counts.bytes_written:,.0f} written."
        ]
        for each in program_cost(program._replace(target=target), {}, number).kernels
    ]
