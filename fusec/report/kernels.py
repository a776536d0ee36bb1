"""The kernels of a compiled fusion: who scheduled each, how it is launched, and why."""

from collections.abc import Iterable
from typing import Any

from fusec.auto.choice import KernelChoice
from fusec.cost.program import program_cost
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Scan, Sort
from fusec.lower.kernel_ir import Buffer
from fusec.lower.plan import Kernel, Variant
from fusec.pipeline import Compilation
from fusec.report.cost import Costed, kernel_data
from fusec.report.loops import format_condition, format_launch
from fusec.report.tables import Table
from fusec.schedule.matrices import Gemm
from fusec.symbolic import ZERO, Expr


def kernel_choices(compilation: Compilation, variant: int = 0) -> list[tuple[Kernel, KernelChoice]]:
    """Each kernel of a variant, with the choice that led to it.

    Lowering makes two kernels of a choice that reduces across blocks, and adds copies.
    """
    choices = compilation.choices[variant]
    chosen = {name: choice for choice in choices for name in choice.writes}
    earlier: dict[str, None] = {}
    pairs = []
    for kernel in compilation.program.variants[variant].kernels:
        choice = next((chosen[name] for name in kernel.writes if name in chosen), None)
        passed = [buffer.name for buffer in kernel.buffers if buffer.name in earlier]
        if choice is None:
            cuts = dict.fromkeys(passed, "an earlier kernel stores it, and this one reads it")
            added = _added_for(compilation.scheduled[variant], kernel.writes[0])
            scheduler = "cublas" if kernel.call else added if choices else "manual"
            choice = KernelChoice(scheduler, (), (), {}, cuts, {}, {})
        pairs.append((kernel, choice))
        earlier.update(dict.fromkeys(kernel.writes))
    return pairs


def _added_for(fusion: Fusion, name: str) -> str:
    """What a kernel of lowering's own is a pass of, by the tensor that it is named after."""
    while name and name not in fusion.definitions:
        name, _, suffix = name.rpartition(".")
        if suffix.startswith("staged"):
            return "copy"
    op = fusion.definitions.get(name)
    return "sort" if isinstance(op, Sort) else "scan" if isinstance(op, Scan) else "copy"


def kernels_json(compilation: Compilation, costed: Costed) -> dict[str, Any]:
    """Every variant's kernels are estimated at the same sizes, whether or not those run it."""
    program = compilation.program

    def entries(number: int) -> list[dict[str, Any]]:
        cost = costed.cost
        if number != cost.variant:
            cost = program_cost(program, costed.sizes.values, number)
        pairs = zip(kernel_choices(compilation, number), cost.kernels, strict=True)
        return [_entry(*pair) | kernel_data(own) for pair, own in pairs]

    first, *others = (
        {
            "kernels": entries(number),
            "conditions": _conditions(variant, variant is not program.variants[-1]),
            "derived_sizes": {name: _size(value) for name, value in variant.derived},
            "workspace": {each.name: _bytes([each]) for each in variant.workspace},
        }
        for number, variant in enumerate(program.variants)
    )
    return {
        **costed.data(),
        **first,
        "requirements": list(map(format_condition, program.requirements)),
        "variants": others,
    }


def kernel_tables(compilation: Compilation) -> list[Table]:
    program = compilation.program
    tables = []
    if program.requirements:
        rows = [(format_condition(each), each.reason) for each in program.requirements]
        tables.append(Table("Checked before launch", (), rows))
    for number, variant in enumerate(program.variants):
        several = len(program.variants) > 1
        conditions = _conditions(variant, variant is not program.variants[-1])
        rows = [("when", each) for each in conditions or ["otherwise"] * several]
        rows += [("size", f"{name} = {value}") for name, value in variant.derived]
        rows += [("workspace", f"{b.name}: {b.dtype}[{b.size}]") for b in variant.workspace]
        if rows:
            title = f"Variant {number + 1} of {len(program.variants)}" if several else "Launch plan"
            tables.append(Table(title, (), _labelled_once(rows)))
        for position, (kernel, choice) in enumerate(kernel_choices(compilation, number), 1):
            title = f"Kernel {position} of {len(variant.kernels)}: {choice.scheduler}"
            tables.append(Table(title, (), _labelled_once(_rows(kernel, choice))))
    return tables


def _conditions(variant: Variant, limited: bool) -> list[str]:
    """`limited` says that sizes past its limits go on to a later variant."""
    aligned: dict[int, list[str]] = {}
    for name, multiple in variant.alignment.items():
        aligned.setdefault(multiple, []).append(name)
    addresses = [f"{', '.join(names)} aligned to {n} bytes" for n, names in aligned.items()]
    limits = ["the sizes are within its launch and index limits"] * bool(limited and variant.limits)
    return [*map(format_condition, variant.conditions), *addresses, *limits]


def _size(value: Expr) -> int | str:
    return str(value) if value.constant is None else value.constant


def _bytes(buffers: Iterable[Buffer]) -> int | str:
    return _size(sum((each.size * each.dtype.size for each in buffers), ZERO))


def _entry(kernel: Kernel, choice: KernelChoice) -> dict[str, Any]:
    return {
        "scheduler": choice.scheduler,
        "references": list(choice.references),
        "rejected": dict(choice.rejected),
        "reads": kernel.reads,
        "writes": list(kernel.writes),
        "cuts": dict(choice.cuts),
        "parameters": dict(choice.parameters),
        "launch": {
            "grid": [_size(each) for each in kernel.grid],
            "block": [_size(each) for each in kernel.block],
            "cluster": list(kernel.cluster),
            "shared_bytes": _bytes(kernel.shared),
            "index_bits": kernel.index_bits,
        },
    } | ({"call": _call(kernel.call)} if kernel.call else {})


def _call(gemm: Gemm) -> dict[str, Any]:
    sizes = {"batch": gemm.batch, "rows": gemm.n, "depth": gemm.k, "columns": gemm.m}
    return {"type": str(gemm.a.dtype), **{name: _size(size) for name, size in sizes.items()}}


def _rows(kernel: Kernel, choice: KernelChoice) -> list[tuple[str, str]]:
    shared = f", {_bytes(kernel.shared)} bytes shared" if kernel.shared else ""
    rows = [
        ("reads", ", ".join(kernel.reads)),
        ("writes", ", ".join(kernel.writes)),
        ("references", ", ".join(choice.references)),
        ("launch", format_launch(kernel) + shared),
        ("parameters", ", ".join(f"{name} = {n}" for name, n in choice.parameters.items())),
        *(("cut at", f"{name}: {why}") for name, why in choice.cuts.items()),
        *(("rejected", f"{name}: {why}") for name, why in choice.rejected.items()),
    ]
    return [row for row in rows if row[1]]


def _labelled_once(rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    above = ["", *(label for label, _ in rows)]
    return [
        ("" if row[0] == last else row[0], row[1]) for row, last in zip(rows, above, strict=False)
    ]
