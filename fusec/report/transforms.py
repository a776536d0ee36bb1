"""Each tensor's domains, and the transforms between them."""

from typing import Any

from fusec.ir.axes import Domain, Transform
from fusec.ir.fusion import Fusion
from fusec.ir.tensor import Tensor
from fusec.report.inlining import inlining_stops, inlining_tables
from fusec.report.tables import Table
from fusec.write import format_axis, format_transform


def transform_tables(fusion: Fusion) -> list[Table]:
    tables = [_table(fusion, tensor) for tensor in _tensors(fusion)]
    return tables + inlining_tables(inlining_stops(fusion))


def transforms_json(fusion: Fusion) -> dict[str, Any]:
    entries = [_entry(tensor) for tensor in _tensors(fusion)]
    return {"tensors": entries, "inlining": inlining_stops(fusion)}


def _tensors(fusion: Fusion) -> list[Tensor]:
    return [fusion[name] for name in fusion.ordered() if not fusion[name].is_scalar]


def _axes(tensor: Tensor, domain: Domain) -> list[str]:
    return [format_axis(axis, tensor.parallel_type(axis)) for axis in domain]


def _table(fusion: Fusion, tensor: Tensor) -> Table:
    def domain(label: str, axes: Domain) -> tuple[str, str]:
        return label, ", ".join(_axes(tensor, axes)) or "(no axes)"

    def between(transforms: list[Transform]) -> list[tuple[str, str]]:
        return [("", "  " + format_transform(tensor, each)) for each in transforms]

    shaping = tensor.structure
    rows = [domain("root", tensor.root), *between(shaping)] if tensor.root != tensor.logical else []
    rows.append(domain("logical", tensor.logical))
    if tensor.allocation not in (None, tensor.logical):
        rows.append(domain("allocation", tensor.memory_order))
    if tensor.strided:
        rows.append(domain("strided", tensor.strided))
    if tensor.scatter_loop is not None:
        rows.append(domain("initial loop", tensor.scatter_loop))
    rows += between([each for each in tensor.transforms if each not in shaping])
    rows.append(domain("loop", tensor.loop))

    facts = [f"{tensor.dtype}[{', '.join(map(str, tensor.shape))}]", tensor.memory.name.lower()]
    facts += ["input"] * (tensor.name not in fusion.definitions)
    facts += ["output"] * (tensor.name in fusion.outputs)
    facts += ["recomputed"] * tensor.recomputed
    facts += [f"inlined at {tensor.compute_at}"] * (tensor.compute_at > 0)
    return Table(f"{tensor.name}: {', '.join(facts)}", (), rows)


def _entry(tensor: Tensor) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "type": str(tensor.dtype),
        "shape": [str(size) for size in tensor.shape],
        "memory": tensor.memory.name.lower(),
        "compute_at": tensor.compute_at,
        "recomputed": tensor.recomputed,
        "root": _axes(tensor, tensor.root),
        "logical": _axes(tensor, tensor.logical),
        "allocation": _axes(tensor, tensor.allocation or tensor.logical),
        "initial_loop": _axes(tensor, tensor.initial_loop),
        "loop": _axes(tensor, tensor.loop),
        "transforms": [
            {
                "kind": each.kind.name.lower(),
                "inputs": _axes(tensor, each.inputs),
                "outputs": _axes(tensor, each.outputs),
                "parameters": [str(parameter) for parameter in each.parameters],
            }
            for each in tensor.transforms
        ],
    }
