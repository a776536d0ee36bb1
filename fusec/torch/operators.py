"""`Kernel.torch_op`: a kernel as a `torch.library` operator."""

import keyword
import re
from collections.abc import Callable
from typing import Any

import torch

from fusec.errors import Refusal
from fusec.ir.dtypes import DType
from fusec.ir.fusion import Fusion
from fusec.ir.sizes import size_requirements
from fusec.lower.plan import Argument, Program
from fusec.runtime.libraries import Torch
from fusec.runtime.paired import as_bytes, as_elements
from fusec.symbolic import as_expr, substitute
from fusec.torch.arrays import from_numpy, to_numpy


def define_operator(
    name: str, program: Program, written: Fusion, kernel: Callable[..., Any], device: str
) -> Any:
    """It returns the outputs that are not in place: one alone, several as a tuple, or None.

    `written` is the fusion before any size was bound.
    """
    if not isinstance(name, str) or not re.fullmatch(r"(?a)[A-Za-z_]\w*::[A-Za-z_]\w*", name):
        raise Refusal(f'an operator is named with its namespace, as in "my::norm", not {name!r}')
    changed = set(written.inplace.values())
    parameters = {_parameter_name(each.name, n): each for n, each in enumerate(program.inputs)}
    if device == "sim" and any(
        each.dtype.bits == 4 for each in (*program.inputs, *program.outputs)
    ):
        raise Refusal(
            "an operator takes 4-bit types packed in bytes, which only the GPU's call does"
        )
    results = [each for each in program.outputs if each.name not in written.inplace]
    places = [written.outputs.index(each.name) for each in results]
    declared = ", ".join(
        f"{_schema_type(each, f'(a{n}!)' * (each.name in changed))} {parameter}"
        for n, (parameter, each) in enumerate(parameters.items())
    )
    returned = "Tensor" if len(results) == 1 else f"({', '.join(['Tensor'] * len(results))})"

    def packed(tensors: list[torch.Tensor]) -> Any:
        return tensors[0] if len(tensors) == 1 else tuple(tensors) or None

    def empty_results(*arguments: Any) -> list[torch.Tensor]:
        sizes = _sizes(program, written, arguments)
        place = next(
            (x.device for x in arguments if torch.is_tensor(x)),
            "cpu" if device == "sim" else "cuda",
        )
        return [_empty(result, sizes, place) for result in results]

    def on_gpu(*arguments: Any) -> Any:
        outputs = kernel(*arguments)
        return packed([outputs[place] for place in places])

    def on_simulator(*arguments: Any) -> Any:
        outputs = kernel(*(to_numpy(x) if torch.is_tensor(x) else x for x in arguments))
        blanks = zip(empty_results(*arguments), places, strict=True)
        return packed([x.copy_(from_numpy(outputs[place], x.dtype)) for x, place in blanks])

    operator = torch.library.custom_op(
        name,
        on_gpu if device == "cuda" else on_simulator,
        mutates_args=[key for key, each in parameters.items() if each.name in changed],
        schema=f"({declared}) -> {returned}",
    )
    operator.register_fake(lambda *arguments: packed(empty_results(*arguments)))
    return operator


def _parameter_name(name: str, number: int) -> str:
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain else f"input_{number}"


def _empty(result: Argument, sizes: dict[str, Any], device: Any) -> torch.Tensor:
    shape, strides = (tuple(n.evaluate(sizes) for n in x) for x in (result.shape, result.strides))
    if result.dtype.bits == 4:
        return torch.empty_strided(
            *as_bytes(result, shape, strides), dtype=torch.uint8, device=device
        )
    return torch.empty_strided(
        shape, strides, dtype=getattr(torch, result.dtype.numpy), device=device
    )


def _schema_type(argument: Argument, alias: str) -> str:
    if not argument.is_scalar:
        return f"Tensor{alias}"
    if argument.dtype is DType.BOOL:
        return "bool"
    return "float" if argument.dtype.is_float else "SymInt"


def _sizes(program: Program, written: Fusion, arguments: tuple[Any, ...]) -> dict[str, Any]:
    """Their values may be symbolic, so they are solved for without being looked at."""
    sizes: dict[str, Any] = dict(program.fusion.bound)
    equations = [
        (each.left - each.right, 0) for each in size_requirements(written) if each.relation == "=="
    ]
    for declared, given in zip(program.inputs, arguments, strict=True):
        if not declared.is_scalar:
            shape = written[declared.name].shape
            if given.ndim != len(shape):
                problem = f"{declared.name} is declared as {list(shape)}"
                raise Refusal(f"{problem}, but its tensor has shape {list(given.shape)}")
            view = Torch().view(given)
            view = as_elements(declared, view) if declared.dtype.bits == 4 else view
            equations = [*zip(shape, view.shape, strict=True), *equations]
        elif declared.dtype.is_integer:
            sizes[declared.name] = given
    count = -1
    while count != len(sizes):
        count = len(sizes)
        for expr, value in equations:
            if len(unknown := expr.names - sizes.keys()) == 1:
                (name,) = unknown
                at_0, at_1, at_2 = (substitute(expr, {name: as_expr(n)}) for n in range(3))
                if at_1 - at_0 == at_2 - at_1 != 0:
                    rest, slope = at_0.evaluate(sizes), (at_1 - at_0).evaluate(sizes)
                    sizes[name] = (value - rest) // slope
    if missing := [name for name in program.sizes if name not in sizes]:
        raise Refusal(f"the tensors' shapes do not decide {', '.join(missing)}: give it in `bind`")
    return sizes
