"""The Python entry: `fusec.compile`, and the kernels that it returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal
from warnings import warn

import numpy as np

from fusec.cuda import print_cuda, print_header
from fusec.errors import Refusal
from fusec.ir.fusion import Fusion, Source
from fusec.ir.sizes import bindable
from fusec.pipeline import Options, compile_source
from fusec.read import read_file, read_source
from fusec.read.script import is_script
from fusec.reference.arrays import match_names, prepare_inputs
from fusec.reference.numerics import numpy_type, portable
from fusec.runtime.calls import Calls
from fusec.runtime.gpu import card_target
from fusec.simulator.simulate import simulate
from fusec.target import Target


def compile(
    path_or_text: str | os.PathLike[str],
    *,
    bind: Mapping[str, int] | None = None,
    hints: Mapping[str, int] | None = None,
    device: Literal["cuda", "sim"] = "cuda",
    name: str | None = None,
    exact_math: bool = False,
    fast_math: bool = False,
    batch_invariant: bool = False,
) -> "Kernel":
    """Compile a .fir file, or its text, for the current GPU or for the simulator.

    Sizes in `bind` are fixed. The others come from each call's arrays, and `hints` says which
    values to tune for. Raises `Refusal` for what cannot be accepted.
    """
    if device not in ("cuda", "sim"):
        raise Refusal(f'device must be "cuda" or "sim", not {device!r}')
    if not isinstance(path_or_text, str | os.PathLike):
        kind = type(path_or_text).__name__
        problem = f"compile takes the path or the text of a .fir file, not a {kind}"
        if callable(path_or_text):
            problem += '; for PyTorch, use torch.compile(f, backend="fusec") or fusec.from_torch'
        raise Refusal(problem)
    if isinstance(path_or_text, str) and _is_text(path_or_text):
        source, stem = read_source(path_or_text, "<text>"), "fusion"
    else:
        source, stem = read_source(*read_file(os.fspath(path_or_text))), Path(path_or_text).stem
    card = card_target() if device == "cuda" else Target()
    options = Options(
        name=name or stem,
        bind=_sizes(source.fusion, "bind", bind or {}),
        hints={**source.hints, **_sizes(source.fusion, "hints", hints or {})},
        target=card.with_math(exact_math, fast_math)._replace(batch_invariant=batch_invariant),
    )
    return Kernel(source, options, device)


def _is_text(given: str) -> bool:
    return "\n" in given or "%kernel" in given or is_script(given, "")


def from_torch(function: Callable[..., Any], /, *examples: Any, **named: Any) -> str:
    """The short form of a PyTorch function or module, on example or meta tensors.

    Sizes, and arguments that are no tensors, become constants. Raises `Refusal` for an op that
    fusec lacks.
    """
    _require_torch("from_torch")
    from fusec.torch.export import short_form_of

    return short_form_of(function, examples, named)


def _require_torch(feature: str) -> None:
    if find_spec("torch") is None:
        advice = "in a clone of fusec, run: pip install -e '.[torch]'"
        raise Refusal(f"{feature} needs PyTorch, which is missing; {advice}")


def _sizes(fusion: Fusion, role: str, given: Mapping[str, int]) -> dict[str, int]:
    if not isinstance(given, Mapping):
        raise Refusal(f'{role} must map sizes to values, as in {role}={{"N": 4096}}')
    legal = bindable(fusion)
    for name, value in given.items():
        if name not in legal:
            names = ", ".join(legal) or "none"
            raise Refusal(f"{role} names {name}, which is no size; the sizes are: {names}")
        least, greatest = legal[name]
        if not isinstance(value, int | np.integer) or not least <= value <= greatest:
            problem = f"it must be a whole number from {least} to {greatest}"
            raise Refusal(f"{role} gives {name} as {value!r}; {problem}")
    return {name: int(value) for name, value in given.items()}


class Kernel:
    """A compiled fusion. Call it with its inputs, by position or by name."""

    def __init__(self, source: Source, options: Options, device: str = "cuda") -> None:
        self._fusion, self._device = source.fusion, device
        self._program = program = compile_source(source, options).program
        for notice in program.notices:
            warn(str(notice), stacklevel=3)
        self.inputs: tuple[str, ...] = tuple(each.name for each in program.inputs)
        self.outputs: tuple[str, ...] = tuple(source.fusion.outputs)
        buffers = [each.buffer for each in program.arguments]
        slots = {each.name: buffers.index(each.buffer) for each in program.outputs}
        self._output_slots = [slots[name] for name in self.outputs]
        self._blanks = [None] * (len(buffers) - len(self.inputs))
        self._run: Callable[[list[Any], Any], None] = (
            Calls(source, options, program) if device == "cuda" else self._simulate
        )

    @cached_property
    def source(self) -> str:
        """The .cu text."""
        return print_cuda(self._program)

    @cached_property
    def header(self) -> str:
        """The .h text that declares the launcher in `source`."""
        return print_header(self._program)

    def torch_op(self, name: str) -> Any:
        """Register it as the operator `name`, as in "my::norm", which PyTorch can trace."""
        _require_torch("torch_op")
        from fusec.torch.operators import define_operator

        return define_operator(name, self._program, self._fusion, self, self._device)

    def __repr__(self) -> str:
        inputs, outputs = ", ".join(self.inputs), ", ".join(self.outputs)
        return f"<fusec.Kernel {self._program.name}({inputs}) -> {outputs}>"

    def __call__(
        self, /, *inputs: Any, out: Any = None, stream: Any = None, **named: Any
    ) -> tuple[Any, ...]:
        """Queue the kernels, and return the outputs in their declared order.

        `out` has an array, or None, for each output. `stream` is a CuPy or PyTorch stream or a
        raw handle; by default it is the current one of the first array's library.
        """
        if named or len(inputs) != len(self.inputs):
            slots = self._in_order(inputs, named) + self._blanks
        else:
            slots = [*inputs, *self._blanks]
        if out is not None:
            self._place_outputs(out if isinstance(out, tuple | list) else (out,), slots)
        self._run(slots, stream)
        return tuple([slots[slot] for slot in self._output_slots])

    def _in_order(self, inputs: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        rest = self.inputs[len(inputs) :]
        if len(inputs) + len(named) == len(self.inputs):
            try:
                return [*inputs, *[named[name] for name in rest]]
            except KeyError:
                pass
        named, legal = match_names(named, self.inputs, "input"), ", ".join(self.inputs) or "none"
        if len(inputs) > len(self.inputs):
            raise Refusal(f"{len(inputs)} inputs are too many; the inputs are: {legal}")
        if twice := [name for name in named if name not in rest]:
            raise Refusal(f"the input {twice[0]} is given both by position and by name")
        if missing := [name for name in rest if name not in named]:
            advice = f"the inputs are: {legal}"
            if {"out", "stream"} & set(missing):
                advice += ". An input named out or stream can only be given by position"
            raise Refusal(f"no value is given for {', '.join(missing)}; {advice}")
        return [*inputs, *[named[name] for name in rest]]

    def _place_outputs(self, out: Sequence[Any], slots: list[Any]) -> None:
        if len(out) != len(self.outputs):
            legal = ", ".join(self.outputs)
            raise Refusal(
                f"out has {len(out)} arrays, but needs one, or None, for each of: {legal}"
            )
        for name, slot, array in zip(self.outputs, self._output_slots, out, strict=True):
            if slots[slot] is None:
                slots[slot] = array
            elif array is not None and array is not slots[slot]:
                place = f"over {self.inputs[slot]}" if slot < len(self.inputs) else "only once"
                raise Refusal(f"{name} is stored {place}, so out must give that array, or None")

    def _simulate(self, slots: list[Any], stream: Any) -> None:
        program = self._program
        if stream is not None:
            raise Refusal('device="sim" has no streams')
        for argument, value in zip(program.arguments, slots, strict=True):
            if argument in program.inputs and argument.is_scalar:
                continue
            if value is None and argument not in program.inputs:
                continue
            name, dtype = argument.name, numpy_type(argument.dtype)
            if not isinstance(value, np.ndarray | np.generic):
                kind = type(value).__name__
                raise Refusal(f'with device="sim", {name} must be a NumPy array, not a {kind}')
            if value.dtype not in (dtype, portable(np.empty(0, dtype)).dtype):
                problem = f"{name} is declared as {argument.dtype}, but its array is {value.dtype}"
                raise Refusal(problem)
        given = dict(zip(self.inputs, slots, strict=False))
        results = simulate(program, *prepare_inputs(self._fusion, given, program.fusion.bound))
        places = dict(zip(self._output_slots, self.outputs, strict=True))
        for slot, name in places.items():
            array, shape = slots[slot], results[name].shape
            if array is not None and (array.shape != shape or not array.flags.writeable):
                raise Refusal(f"the output {name} needs a writable array of shape {list(shape)}")
            for other, argument in enumerate(program.arguments):
                if other != slot and array is not None and np.shares_memory(array, slots[other]):
                    raise Refusal(f"{name} is written, so it cannot overlap {argument.name}")
        for slot, name in places.items():
            if slots[slot] is None:
                slots[slot] = results[name]
            else:
                slots[slot][...] = results[name]
