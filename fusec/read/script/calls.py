"""Matching a call's arguments to the parameters of the method that reads it."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from fusec.errors import Refusal
from fusec.read.script.values import data_type, integer, integers, listed, operand_of

# Older spellings, and those that differ between nvFuser's two Python modules.
_SYNONYMS = {
    "x": ("arg", "arg1", "input", "in", "a"),
    "y": ("arg2", "b"),
    "weight": ("arg2",),
    "shape": ("symbolic_sizes", "output_shape", "new_shape", "size"),
    "contiguity": ("contiguous",),
    "dims": ("axes", "axis", "dim"),
    "dim": ("axis",),
    "keepdim": ("keep_dim", "keepdims"),
    "index": ("indices",),
    "min": ("min_val",),
    "max": ("max_val",),
    "minval": ("low",),
    "maxval": ("high",),
    "value": ("fill_value", "arg"),
    "values": ("size",),
    "diagonal": ("offset",),
}
_FLAGS = "keepdim is_cpu static_sizes squeeze_expanded manual_normalization manual_padding"
_FLAGS += " largest sorted descending stable"
_OPERANDS = "x y index src weight bias value length start step k correction diagonal min max"
_OPERANDS += " minval maxval mean std rng_seed rng_offset alpha"
_OPERAND_LISTS = "shape tensors pad_widths start_indices end_indices"


def _converted(parameter: str, value: Any, role: str) -> Any:
    if parameter in _FLAGS.split():
        return bool(integer(value, role))
    if parameter in _OPERANDS.split():
        return operand_of(value)
    if parameter in _OPERAND_LISTS.split():
        return [operand_of(each) for each in listed(value, role)]
    if parameter == "dims" and not isinstance(value, list | tuple):
        return [integer(value, role)]
    if parameter in ("dims", "broadcast_dims", "is_broadcast_dim", "stride_order", "strides"):
        return integers(value, role)
    if parameter == "dim":
        return integer(value, role)
    return data_type(value) if parameter == "dtype" else value


def call(name: str, method: Callable[..., Any], args: list[Any], options: dict[str, Any]) -> Any:
    """A parameter's name says what it takes. An argument that is None is one left out."""
    parameters = signature(method).parameters
    positional = [key for key, each in parameters.items() if each.kind is not each.KEYWORD_ONLY]
    usage = f"{name}({', '.join(parameters)})"
    if len(args) > len(positional):
        raise Refusal(f"this call has too many arguments for {usage}")
    given = dict(zip(positional, args, strict=False))
    for word, value in options.items():
        meant = (key for key in parameters if word in _SYNONYMS.get(key, ()))
        key = word if word in parameters else next(meant, None)
        if key is None or key in given:
            raise Refusal(f"{usage} takes no {'second ' * (key is not None)}{word}")
        given[key] = value
    bound = {
        key: _converted(key, value, f"the {key} of {name}")
        for key, value in given.items()
        if value is not None
    }
    for key, parameter in parameters.items():
        if key not in bound and parameter.default is parameter.empty:
            raise Refusal(f"{usage} needs its {key}")
    return method(**bound)
