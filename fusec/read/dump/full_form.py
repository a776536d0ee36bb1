"""Reading the full form: the header, the names and types, then each statement in turn."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from fusec.errors import Refusal
from fusec.ir.axes import Domain
from fusec.ir.builder import Builder
from fusec.ir.dtypes import DTYPE_NAMES, DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.fusion import Fusion, Requirement, StepText
from fusec.ir.ops import Cat
from fusec.ir.sizes import substitute_sizes
from fusec.ir.tensor import Memory, Tensor
from fusec.read.dump.age import Age
from fusec.read.dump.numbering import number_in
from fusec.read.dump.ops import OpReader
from fusec.read.dump.recovery import Recovery
from fusec.read.dump.scalars import Scalars, measured
from fusec.read.dump.shapes import ShapeDomains, with_rests
from fusec.read.dump.statements import Statement, head_of, name_of
from fusec.read.dump.tensors import Spelled, axis_fields, without_reductions
from fusec.read.dump.tidying import tidied
from fusec.read.dump.types import infer_types
from fusec.read.dump.undo import Undoer
from fusec.read.syntax import NAMED_CONSTANTS, Document, Node, dtype_named, implied_type, walk

_LAUNCH_SIZES = {  # the axes that each counts, and its value if none of them has a constant one
    "blockDim.x": ("threadIdx.x", 128),
    "blockDim.y": ("threadIdx.y", 4),
    "blockDim.z": ("threadIdx.z", 1),
    **{f"gridDim.{letter}": (f"blockIdx.{letter}", 8) for letter in "xyz"},
}


def _names_in(*roots: Node) -> Iterator[Node]:
    """The scalars that are named under `roots`, outside any tensor's brackets."""
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        if node.kind == "tensor" or (node.kind == "name" and node.text not in NAMED_CONSTANTS):
            yield node
        elif not measured(node):
            stack.extend(reversed(node.args))


def _untiled(tensor: Tensor) -> Domain:
    """Its allocation domain, with neighbours in memory as the axes that they were made of."""
    order = list(tensor.allocation or ())
    for each in reversed(tensor.transforms):
        if set(each.outputs).isdisjoint(tensor.logical):
            for at in range(len(order)):
                if tuple(order[at : at + len(each.outputs)]) == each.outputs:
                    order[at : at + len(each.outputs)] = each.inputs
    return (*order, *(a for a in tensor.logical if a.is_broadcast and a not in order))


def _unquoted(string: Node) -> str:
    try:
        text: str = json.loads(" ".join(string.text.split()))
    except ValueError:
        raise string.refusal("this string has a bad escape or character") from None
    if not text.isprintable():
        raise string.refusal("a string is one line of printable text")
    return text


class FullReader:
    def __init__(self, document: Document) -> None:
        self.document = document = tidied(document)
        self.builder = Builder()
        self.fusion = self.builder.fusion
        self.scalars = Scalars(self.builder)
        self.statements = {
            line: Statement(line) for line in document.lines if line.kind == "definition"
        }
        self.spelled: dict[str, Spelled] = {}
        self.untyped: set[str] = set()  # the tensors whose type is assumed
        self.axes: list[Node] = []
        self._collect()
        numbers = {axis_fields(axis)[2] for axis in self.axes}
        self.fusion.next_axis = max(numbers, default=-1) + 1
        recovery = Recovery(self.fusion, Undoer(self.scalars.size, numbers))
        self.domains = ShapeDomains(self.builder, self.spelled, recovery, self._peers())
        self.ops = OpReader(self.scalars, self.domains)

    @contextmanager
    def _at(self, node: Node) -> Iterator[None]:
        self.builder.location = node.location
        try:
            yield
        except Refusal as refusal:
            raise refusal.at(node.location) from None

    def read(self) -> Fusion:
        self._read_types()
        age = Age(self.document.lines, list(self.statements.values()), self.spelled, self.axes)
        self.scalars.nan_returning, self.domains.old = age.fmax_returns_nan, age.seems_old
        self.domains.scheduled = any(
            axis_fields(node)[1] != "S" if node.kind == "axis" else node.text.startswith("ca_pos")
            for each in self.spelled.values()
            for node in each.mention.args
        )
        self._read_inputs()
        header = self.document.outputs
        outputs = {each.args[0].text for each in header.args} if header else ()
        for line in self.document.lines:
            with self._at(line):
                if line.kind == "assignment":
                    self.scalars.assign(line, line.args[0].text in outputs)
                elif line.kind == "directive":
                    self._directive(line.args[0])
                elif statement := self.statements.get(line):
                    for name in statement.results:
                        if name in self.fusion.tensors or name in self.scalars.values:
                            raise Refusal(f"{name} is already defined; a name is assigned once")
                    self.ops.read(statement)
                elif line.kind in ("loop", "unpacking", "update", "result"):
                    raise Refusal("this belongs to the short form; a file is written in one form")
        self._read_outputs()
        self._settle_layouts()
        self.domains.drop_schedule_if_lost()
        self._resolve_measures()
        self.builder.fusion = with_rests(self.builder.fusion, self.scalars.inferred)
        with self.domains.blaming_the_schedule(self.spelled):
            fusion = self.builder.finish()
        self._warn_of_pads(fusion)
        self._note_assumed_types(fusion)
        age.note_extrema(fusion)
        return fusion

    def _collect(self) -> None:
        """Find every tensor's mentions and transforms entry. Its definition speaks for it."""
        document = self.document
        owners: dict[int, str] = {}
        results = [mention for line in self.statements for mention in line.args[0].all("tensor")]
        nodes = [n for n in walk(*document.header, *document.lines) if n.kind in ("tensor", "axis")]
        self.axes = [node for node in nodes if node.kind == "axis"]
        for node in (*results, *(node for node in nodes if node.kind == "tensor")):
            known = self.spelled.get(name := name_of(node))
            if known is None:
                self.spelled[name] = Spelled(node, self.scalars, owners)
            elif node is not known.mention:
                known.others.append(node)
        entry: list[Node] = []
        for line in self.document.lines:
            if line.kind == "entry":
                entry = self.spelled[name_of(line.args[0])].entry = [line.args[1]]
            elif line.kind in ("domain", "contiguity", "transform"):
                if not entry and line.kind != "transform":  # a lone Resize repeats its slice
                    raise line.refusal("this line belongs under a tensor in the transforms section")
                entry += [line] if entry else []
            else:
                entry = []

    def _peers(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for statement in self.statements.values():
            if statement.function in FUNCTIONS:
                names = [
                    *statement.results,
                    *(name_of(a) for a in statement.args if a.kind == "tensor"),
                ]
                largest = max((groups.setdefault(name, [name]) for name in names), key=len)
                for name in names:
                    if (group := groups[name]) is not largest:
                        largest += group
                        groups.update(dict.fromkeys(group, largest))
        for group in {id(group): group for group in groups.values()}.values():
            group.sort(key=number_in)  # inputs first: they are the likeliest to be known
        return groups

    def _read_types(self) -> None:
        spellings = [
            (name, head_of(mention).dtype, mention)
            for name, each in self.spelled.items()
            for mention in (each.mention, *each.others)
        ]
        for declaration in self.document.header:
            if (kind := declaration.first("type")) and declaration.args[0].kind == "tensor":
                spellings.append((name_of(declaration.args[0]), kind.text, kind))
        types: dict[str, DType] = {}
        for name, word, node in spellings:
            if word and types.setdefault(name, dtype := dtype_named(word, node.location)) != dtype:
                raise node.refusal(f"{name} is {dtype} here and {types[name]} elsewhere")
        if len(types) < len(self.spelled):
            types, told = infer_types(list(self.statements.values()), types)
            self.untyped = self.spelled.keys() - told
        for name, each in self.spelled.items():
            each.dtype = types.get(name, DType.FLOAT)

    def _used(self) -> list[Node]:
        """The tensors and scalars that statements read, in order."""
        used: list[Node] = []
        for line in self.document.lines:
            if statement := self.statements.get(line):
                words = ("op", "op_type", "accumulate", "cache_op", "axis", "allreduce")
                args = statement.value.args if statement.value.kind == "call" else [statement.value]
                used += _names_in(*(a for a in args if a.kind != "keyword" or a.text not in words))
                if statement.function == "reshape":  # its sizes are operands, shown only here
                    axes = line.args[0].args[0].all("axis")
                    used += _names_in(*(axis for axis in axes if axis.text[0] == "?"))
            elif line.kind == "assignment":
                used += _names_in(line.args[-1])
        return [node for node in used if node.kind == "tensor" or node.text not in DTYPE_NAMES]

    def _read_inputs(self) -> None:
        lines = self.document.lines
        defined = {name for each in self.statements.values() for name in each.results}
        defined |= {line.args[0].text for line in lines if line.kind == "assignment"}
        sized = [arg for axis in self.axes for arg in axis.args]
        for line in lines:
            if line.kind in ("transform", "directive"):
                sized += [arg for arg in line.args if arg.kind not in ("axis", "arrow")]
        sizes = {node.text: None for node in _names_in(*sized) if node.kind == "name"}
        declarations = self.document.inputs or self._implied_inputs(defined)
        for declaration in declarations:
            if declaration.args[0].kind == "name":
                with self._at(declaration):
                    self._scalar_input(declaration)
        for name in sizes:
            if name in _LAUNCH_SIZES:
                self.scalars.launch_size(name, self._launch_size(*_LAUNCH_SIZES[name]))
            elif name in self.spelled:
                raise self.spelled[name].mention.refusal(f"{name} is both a tensor and a size")
            elif name not in defined:
                self.scalars.add_size(name)
        tensors = [each for each in declarations if each.args[0].kind == "tensor"]
        if not self.document.inputs:  # in the order in which their axes were made
            tensors.sort(key=lambda each: number_in(name_of(each.args[0])))
        self._tensor_inputs(tensors)
        self.fusion.inputs = [name_of(declaration.args[0]) for declaration in declarations]

    def _tensor_inputs(self, declarations: list[Node]) -> None:
        # A schedule makes an input's loop axes after its consumers' own axes.
        numbers = {
            name: [axis_fields(axis)[2] for axis in each.mention.all("axis")]
            for name, each in self.spelled.items()
        }
        earliest: defaultdict[str, float] = defaultdict(lambda: inf)
        for statement in reversed(self.statements.values()):
            first = min(n for each in statement.results for n in (*numbers[each], earliest[each]))
            for name in map(name_of, _names_in(statement.value)):
                earliest[name] = min(earliest[name], first)
        names = [name_of(declaration.args[0]) for declaration in declarations]
        for name, declaration in zip(names, declarations, strict=True):
            with self._at(declaration):
                if name in self.fusion.tensors:
                    raise Refusal(f"{name} is declared twice")
                own = self.domains.input(name, earliest[name])
                self.domains.numbering.note(own.root)
                self._put_input(own)
        for name in names:
            if max(numbers[name], default=-1) > earliest[name]:
                if tensor := self.domains.guided(name, self.fusion[name].axes):
                    self._put_input(tensor)
                self.domains.warn_of_constants(name, earliest[name])

    def _put_input(self, tensor: Tensor) -> None:
        tensor = self.domains.with_unit_broadcasts(without_reductions(tensor))
        self.fusion.put(tensor._replace(memory=Memory.GLOBAL))

    def _implied_inputs(self, defined: set[str]) -> list[Node]:
        """Declarations of the values that nothing defines, less the sizes of such tensors."""
        first: dict[str, Node] = {}
        for node in self._used():
            if name_of(node) not in defined and node.text not in _LAUNCH_SIZES:
                first.setdefault(name_of(node), node)
        tensors = [self.spelled[name] for name, node in first.items() if node.kind == "tensor"]
        spellings = [node for each in tensors for node in (each.mention, *each.entry)]
        sizes = {node.text for node in walk(*spellings) if node.kind == "name"}
        return [
            Node("declaration", "", [n], n.location)
            for name, n in first.items()
            if name not in sizes or n.kind == "tensor"
        ]

    def _scalar_input(self, declaration: Node) -> None:
        name, kind = declaration.args[0].text, declaration.first("type")
        if name in self.spelled or (kind and kind.args):
            raise Refusal(f"{name} is a tensor, and the full form spells out a tensor's axes")
        dtype = dtype_named(kind.text, kind.location) if kind else implied_type(name)
        if dtype is None and name[0] == "c" and name[1:].isdigit():
            raise Refusal(f"{name}: complex arithmetic is outside this release")
        if dtype is None:
            raise Refusal(
                f"{name} is not defined; a scalar input is i0, f0, d0, b0 or `{name}: TYPE`"
            )
        self.scalars.values[name] = self.builder.scalar_input(name, dtype)

    def _launch_size(self, parallel_type: str, default: int) -> int:
        extents = [axis.args[0] for axis in self.axes if axis_fields(axis)[1] == parallel_type]
        constants = [self.scalars.integer(each) for each in extents if each.kind == "number"]
        return max(constants, default=0) or default

    def _directive(self, call: Node) -> None:
        if call.text == "step" and {arg.kind for arg in call.args} == {"string"}:
            name, *arguments = map(_unquoted, call.args)
            self.fusion.late_steps.append(StepText(name, tuple(arguments), call.location))
            return
        kinds = [arg.kind for arg in call.args]
        if call.text == "bound" and kinds == ["keyword"]:
            self.fusion.bound[call.args[0].text] = self.scalars.integer(call.args[0].args[0])
            return
        plain = call.text in ("require", "assume") and kinds == ["binary", "string"]
        if not plain or call.args[0].text not in ("==", "<="):
            raise Refusal('expected `TENSOR = ...`, or require(a == b, "why") with == or <=')
        left, right = map(self.scalars.size, call.args[0].args)
        reason = _unquoted(call.args[1])
        conditions = self.fusion.requirements if call.text == "require" else self.fusion.assumptions
        conditions.append(Requirement(left, call.args[0].text, right, reason, call.location))

    def _read_outputs(self) -> None:
        fusion, header = self.fusion, self.document.outputs
        results = [name for each in self.statements.values() for name in each.results]
        stored = [name for name in results if fusion[name].memory is Memory.GLOBAL]
        fusion.outputs = [] if header else stored
        for declaration in header.args if header else ():
            name = name_of(declaration.args[0])
            if name not in fusion.tensors and name not in self.scalars.values:
                raise declaration.refusal(
                    f"the output {name} is never defined: is the text cut short?"
                )
            if name not in fusion.tensors or fusion[name].is_scalar:
                raise declaration.refusal(f"the scalar {name} is an input, so it is no output")
            for each in declaration.all("attribute"):
                if each.text != "inplace" or len(each.args) != 1:
                    raise each.refusal("in the full form, only inplace(INPUT) may follow an output")
                fusion.inplace[name] = name_of(each.args[0])
            fusion.outputs.append(name)
            fusion.put(fusion[name]._replace(memory=Memory.GLOBAL))
        for name, target in fusion.inplace.items():
            shape = fusion[target].shape if target in fusion.tensors else ()
            for own, wanted in zip(fusion[name].shape, shape, strict=False):
                reason = f"{name} is stored over {target}, so it must have its shape"
                self.builder.require(own, "==", wanted, reason)
        if not fusion.outputs:
            cause = "`Outputs:` lists nothing" if header else "no statement defines a `_g` tensor"
            where = header.location if header else self.document.location
            raise Refusal(f"the fusion has no outputs: {cause}", where)

    def _settle_layouts(self) -> None:
        """Only the caller's tensors keep strides, and an order that is no order of their axes."""
        fusion = self.fusion
        given, outputs = {*fusion.inputs, *fusion.inplace}, set(fusion.outputs)
        for name, tensor in list(fusion.tensors.items()):
            if tensor.strided and name not in given:
                tensor = tensor._replace(strided=())
            if set(tensor.memory_order) != set(tensor.axes):
                tensor = tensor._replace(allocation=_untiled(tensor))
                if set(tensor.memory_order) != set(tensor.axes):
                    if name in given or name in outputs:
                        problem = f"the tiled memory layout of {name} is outside this release"
                        raise Refusal(problem, tensor.location)
                    tensor = tensor._replace(allocation=None)
            fusion.put(tensor)

    def _resolve_measures(self) -> None:
        """`T0.size[1]` is a size of its own only as the extent of that very axis."""
        values = {}
        for size, (name, position) in self.scalars.measures.items():
            tensor = self.fusion.tensors.get(name)
            if tensor and position < len(tensor.logical):
                extent = tensor.logical[position].size
                if extent.names.isdisjoint(self.scalars.measures):
                    values[size] = extent
        if values:
            self.builder.fusion = substitute_sizes(self.fusion, values)

    def _note_assumed_types(self, fusion: Fusion) -> None:
        if assumed := [name for name in fusion.inputs if name in self.untyped]:
            types = ", ".join(f"{name} as {fusion[name].dtype}" for name in assumed)
            advice = f"for another, write it in one mention, as in {assumed[0]}_g_double[...]"
            message = f"the text does not give every input's type; fusec takes {types}; {advice}"
            fusion.note(message, fusion[assumed[0]].location)

    def _warn_of_pads(self, fusion: Fusion) -> None:
        for name in self.ops.default_pads:
            users = [fusion.definitions[each] for each in fusion.consumers(name)]
            if name in fusion.outputs or not all(isinstance(op, Cat) for op in users):
                message = "a dump does not say what a pad fills with; fusec takes 0"
                fusion.warn(
                    f"{message} (write `, value = V` after the widths)", fusion[name].location
                )
