"""IR to text: today's full form, extended only where a fact would otherwise be lost."""

from collections.abc import Iterable
from typing import assert_never

from fusec.ir.axes import Axis, Domain, ParallelType, Transform, TransformKind
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import (
    Broadcast,
    Cat,
    Constant,
    Elementwise,
    Eye,
    Gather,
    Iota,
    Matmul,
    Op,
    Operand,
    Pad,
    Random,
    Rearrange,
    Reduce,
    Scan,
    Scatter,
    Sort,
    Squeeze,
    Take,
    identity,
)
from fusec.ir.resizes import cat_ends, widths_of
from fusec.ir.shared_loops import produce_position
from fusec.ir.tensor import Tensor
from fusec.read.syntax import CAST_WORDS, COUNTED_SUFFIXES, implied_type
from fusec.symbolic import Atom, Call, Expr, Symbol, is_nonnegative

_NESTED_TERMS = 6  # a longer sum is written flat


def format_size(expr: Expr) -> str:
    """With every operation in its own parentheses."""
    terms = []
    for monomial, scale in sorted(expr.terms, key=lambda t: (not t[0], t[1] < 0, -len(t[0]))):
        factors = [_format_atom(atom) for atom in monomial]
        if abs(scale) != 1 or not factors:
            factors.append(str(abs(scale)))
        terms.append(("-" if scale < 0 else "+", _chain([("*", each) for each in factors])))
    if terms and terms[0][0] == "-":
        terms[0] = "+", f"-{terms[0][1]}" if expr.constant else f"( -{terms[0][1]} )"
    return _chain(terms) if terms else "0"


def _chain(parts: list[tuple[str, str]]) -> str:
    text = parts[0][1]
    if len(parts) > _NESTED_TERMS:
        return f"( {' '.join([text, *map(' '.join, parts[1:])])} )"
    for sign, part in parts[1:]:
        text = f"( {text} {sign} {part} )"
    return text


def _format_atom(atom: Atom) -> str:
    if isinstance(atom, Symbol):
        return atom.name
    assert isinstance(atom, Call)
    args, function = [format_size(arg) for arg in atom.args], atom.function
    if function in ("div", "mod"):
        if all(map(is_nonnegative, atom.args)):  # only then does `/`, which truncates, agree
            return f"( {args[0]} {FUNCTIONS[function].operator} {args[1]} )"
        function = "floor" + function.title()
    return f"( {function}({', '.join(args)}) )"


def format_axis(axis: Axis, parallel_type: ParallelType = ParallelType.Serial) -> str:
    extent = format_size(axis.extent)
    if axis.expanded is not None:
        extent += f" ex {format_size(axis.expanded)}"
    return f"{axis.kind.value}{parallel_type.value}{axis.number}{{{extent}}}{'rf' * axis.rfactor}"


def _axis_of(tensor: Tensor, axis: Axis) -> str:
    return format_axis(axis, tensor.parallel_type(axis)) + "_c" * (axis is tensor.cluster)


def _domain(tensor: Tensor, axes: Domain) -> str:
    return ", ".join(_axis_of(tensor, axis) for axis in axes)


def format_transform(tensor: Tensor, transform: Transform) -> str:
    kind = transform.kind
    joint = " and " if kind is TransformKind.MERGE else " , "
    inputs, outputs = ([_axis_of(tensor, axis) for axis in side] for side in transform.ends(True))
    splits = kind in (TransformKind.SPLIT, TransformKind.OUTER_SPLIT)
    by = " and ".join(map(format_size, transform.parameters))
    by = by and f" by {'factor ' * splits}{by}"
    return f"{kind.value}: {joint.join(inputs)}{by} -> {(', ' if splits else ' , ').join(outputs)}"


def format_tensor(fusion: Fusion, name: str) -> str:
    tensor = fusion[name]
    if tensor.is_scalar:
        return name
    text = f"{name}_{tensor.memory.value}_{tensor.dtype.nvfuser}[{_domain(tensor, tensor.loop)}]"
    suffixes = {
        "ca_pos": tensor.compute_at or None,
        "produce_pos": produce_position(fusion, name) or None,
        "prefetch": tensor.prefetch and tensor.prefetch.number,
        **{field: getattr(tensor, field) for field in COUNTED_SUFFIXES},
    }
    text += "".join(f" {word}( {value} )" for word, value in suffixes.items() if value is not None)
    return text + " (recomputed)" * tensor.recomputed


def format_constant(constant: Constant) -> str:
    value, dtype = constant
    if dtype is DType.BOOL:
        return "true" if value else "false"
    if dtype.is_float:
        return f"{dtype.nvfuser}({str(float(value)).removesuffix('.0')})"
    return str(int(value)) if dtype is DType.INT64 else f"{dtype.nvfuser}({int(value)})"


def cast_name(source: DType, target: DType) -> str:
    if any(each.is_float and each.size < 4 for each in (source, target)):
        return f"__{CAST_WORDS[source]}2{CAST_WORDS[target]}"
    return f"__to_{CAST_WORDS[target]}"


def _braces(items: Iterable[object]) -> str:
    words = (format_size(each) if isinstance(each, Expr) else str(each).lower() for each in items)
    return f"{{{', '.join(words)}}}"


class _Printer:
    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        self.mentions = {name: format_tensor(fusion, name) for name in fusion.tensors}

    def operand(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return self.mentions[operand]
        return format_size(operand) if isinstance(operand, Expr) else format_constant(operand)

    def typed(self, name: str) -> str:
        tensor = self.fusion[name]
        # With no type, an integer statement would be read back as a size.
        counted = tensor.dtype.is_integer and name in self.fusion.definitions
        if tensor.is_scalar and (counted or implied_type(name) is not tensor.dtype):
            return f"{name}: {tensor.dtype.nvfuser}"
        return self.mentions[name]

    def statement(self, op: Op) -> str:
        result = self.fusion[op.results[0]]
        args = [self.operand(operand) for operand in op.operands]
        if isinstance(op, Reduce) and len(op.results) > 1:
            return self.state_reduction(op, args)
        value = self.value(op, result, args)
        if isinstance(op, Sort):
            return f"{self.siblings(op, ('Value', 'Index'))}\n = {value}"
        same_line = isinstance(op, Rearrange) and op.kind in ("reshape", "expand")
        joint = " = " if result.is_scalar or same_line else "\n   = "
        return self.typed(result.name) + joint + value

    def elementwise(self, op: Elementwise, result: Tensor, args: list[str]) -> str:
        row, source = FUNCTIONS[op.function], op.operands[0]
        if row.operator and len(args) == 1:
            return f"{row.operator}{args[0] if isinstance(source, str) else f'({args[0]})'};"
        if row.operator:
            gap = " " if result.is_scalar else "\n   "
            return f"{args[0]}{gap}{row.operator} {args[1]};"
        if op.function == "cast":
            return f"{cast_name(self.fusion.dtype_of(source), result.dtype)}({args[0]});"
        if op.function == "set" and not result.is_scalar and not self.fusion.is_tensor(source):
            return f"full({_braces(axis.size for axis in result.root)}, {args[0]});"
        if op.function in ("set", "segmenter_set"):
            return f"{op.function.title().replace('_', '')}( {args[0]} ){';' * result.is_scalar}"
        suffix = "f" * (row.suffixed and result.dtype is DType.FLOAT)
        return f"{op.function}{suffix}({', '.join(args)});"

    def siblings(self, op: Op, roles: Iterable[str]) -> str:
        pairs = zip(op.results, roles, strict=True)
        return ",\n".join(f"{self.mentions[name]}({role})" for name, role in pairs)

    def state_reduction(self, op: Reduce, args: list[str]) -> str:
        roles = op.row.roles(len(op.results))
        results = self.siblings(op, roles)
        if op.reducer != "welford":
            return f"{results}\n = reduction( {', '.join(args)}, op = {op.reducer} )"
        parts = "\n  ".join(f"{arg}({role})" for arg, role in zip(args, roles, strict=False))
        return f"{results}\n = Welford ( {parts},\n  allreduce = false )"

    def value(self, op: Op, result: Tensor, args: list[str]) -> str:
        x, dtype = "".join(args[:1]), result.dtype.nvfuser
        match op:
            case Elementwise():
                return self.elementwise(op, result, args)
            case Sort():
                return f"sort( {x}, dim = {op.axis}, descending = {op.descending} )"
            case Rearrange(kind="slice"):
                ranges = [
                    _braces([-left, axis.size + right, 1])
                    for axis, (left, right) in zip(result.root, widths_of(result), strict=True)
                ]
                return f"slice( {x}, {{ {' '.join(ranges)} }} )"
            case Rearrange():
                return f"{'Set.Permute' if op.kind == 'permute' else op.kind}( {x} )"
            case Pad():
                widths = _braces(width for pair in widths_of(result) for width in pair)
                default = args[1] == format_constant(Constant(0, result.dtype))
                return f"pad( {x}, {widths}{'' if default else f', value = {args[1]}'} )"
            case Broadcast() | Squeeze():
                return f"{type(op).__name__.lower()}( {x}, flags = {_braces(op.flags)} )"
            case Cat():
                derived = cat_ends(self.fusion, op.operands, op.axis) == op.ends
                ends = "" if derived else f", ends = {_braces(op.ends)}"
                return f"cat( {', '.join(args)}, {op.axis}{ends} )"
            case Reduce():
                start = format_constant(identity(op.reducer, [result.dtype])[0])
                options = f"op = {op.reducer}, initial value = {start}, allreduce = false"
                return f"reduction( {x}, {options}{', matmul = true' * isinstance(op, Matmul)} )"
            case Scan():
                options = f"dim={op.axis}, op_type={op.reducer}"
                if len(op.row.parts) == 1:
                    options += f", init={format_constant(identity(op.reducer, [result.dtype])[0])}"
                return f"scan({', '.join(args)}, {options}{', reverse=true' * op.reverse})"
            case Iota():
                return f"iota({format_size(result.root[0].size)}, {', '.join(args)}, {dtype});"
            case Eye():
                return f"eye({format_size(result.root[0].size)}, {dtype});"
            case Random():
                function = "rng_uniform" if op.distribution == "uniform" else "rng_normal_standard"
                shape = _braces(axis.size for axis in result.root)
                return f"{function}({shape}, {dtype}, seed = {x}, offset = {args[1]});"
            case Take() if not self.fusion.is_tensor(op.operands[1]):
                table = self.fusion[str(op.operands[0])]
                axis = _axis_of(table, table.axes[op.axis])
                return f"select( {x}, axis = {axis}, index = {args[1]} )"
            case Take():
                return f"take( {x}, dim = {op.axis}, {args[1]} )"
            case Gather(kind="takeAlongAxis"):
                return f"takeAlongAxis( {x}, {args[1]}, dim = {op.axis} )"
            case Gather():
                return f"{op.kind}( {x}, dim = {op.axis}, {args[1]} )"
            case Scatter():
                options = f"in = {x}, dim = {op.axis}, src = {args[2]}, idx = {args[1]}"
                options += f", accumulate = {op.accumulate}" if op.accumulate else ""
                return f"scatter({options}{''.join(f', mask = {mask}' for mask in args[3:])} )"
        assert_never(op)

    def entry(self, tensor: Tensor) -> list[str]:
        def domain(word: str, axes: Domain) -> str:
            return f"  {word} domain: ({_domain(tensor, axes)})"

        lines = [self.mentions[tensor.name]]
        if tensor.root != tensor.logical:
            lines.append(domain("root", tensor.root))
            path = tensor.structure
            lines += [f"    {format_transform(tensor, t)}" for t in tensor.transforms if t in path]
        lines.append(domain("logical", tensor.logical))
        if tensor.allocation is not None:
            lines.append(domain("allocation", tensor.allocation))
        letters = [
            "n" if a.is_broadcast or a.is_reduction else "f" if a in tensor.strided else "t"
            for a in tensor.allocation or tensor.logical
        ]
        lines.append(" ".join(["  contiguity:", *letters]))
        if tensor.scatter_loop not in (None, tensor.loop):
            lines.append(domain("initial loop", tensor.initial_loop))
        lines += [f"    {format_transform(tensor, each)}" for each in tensor.transforms]
        return [*lines, domain("loop", tensor.loop)]


def _quoted(*texts: str) -> str:
    import json

    return ", ".join(map(json.dumps, texts))


def _condition(word: str, each: Requirement) -> str:
    sides = f"{format_size(each.left)} {each.relation} {format_size(each.right)}"
    return f"{word}({sides}, {_quoted(each.reason)});"


def print_fusion(fusion: Fusion) -> str:
    printer = _Printer(fusion)
    lines = ["Inputs:", *(f"  {printer.typed(name)}" for name in fusion.inputs), "Outputs:"]
    for name in fusion.outputs:
        target = f" inplace({fusion.inplace[name]})" if name in fusion.inplace else ""
        lines.append(f"  {printer.mentions[name]}{target}")
    lines += ["", "%kernel {"]
    lines += [f"bound({name} = {value});" for name, value in fusion.bound.items()]
    lines += [_condition("require", each) for each in fusion.requirements]
    lines += [_condition("assume", each) for each in fusion.assumptions]
    lines += [f"step({_quoted(step.name, *step.arguments)});" for step in fusion.late_steps]
    live = set(fusion.upstream(fusion.outputs))
    lines += [printer.statement(op) for op in fusion.ops() if op.results[0] in live]
    lines += ["", "TransformPrinter :"]
    for name in dict.fromkeys([*fusion.inputs, *(n for n in fusion.ordered() if n in live)]):
        if not fusion[name].is_scalar:
            lines += printer.entry(fusion[name])
    return "\n".join([*lines, "} // %kernel", ""])
