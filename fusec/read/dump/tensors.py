"""What a dump says of each tensor in so many words: its spelling and its transforms entry."""

import re
from typing import Any

from fusec.errors import Refusal
from fusec.ir.axes import Axis, AxisKind, Domain, ParallelType, Transform, TransformKind
from fusec.ir.dtypes import DType
from fusec.ir.tensor import Memory, Tensor
from fusec.read.dump.scalars import Scalars
from fusec.read.dump.statements import head_of
from fusec.read.syntax import COUNTED_SUFFIXES, Node, walk

_AXIS = re.compile(r"(.)(\D+)(\d+)\{(.*)")
_KINDS = {kind.value: kind for kind in AxisKind}
# Grouping and misaligned vectors change only how fast a loop is.
_PARALLEL = {kind.value: kind for kind in ParallelType} | dict.fromkeys(
    ("G", "MV"), ParallelType.Serial
)
_PARALLEL["U"] = ParallelType.Unroll  # its oldest spelling
_SHAPES = {  # the numbers of inputs, outputs and parameters
    TransformKind.SPLIT: (1, 2, 1),
    TransformKind.OUTER_SPLIT: (1, 2, 1),
    TransformKind.MERGE: (2, 1, 0),
    TransformKind.RESIZE: (1, 1, 2),
    TransformKind.SWIZZLE: (2, 2, 0),
    TransformKind.ALIGN: (2, 2, 1),
}


def axis_fields(node: Node) -> tuple[str, str, int, str]:
    """An axis's kind, parallel type, number and flags, as spelled."""
    match = _AXIS.fullmatch(node.text)
    if not match or len(match[3]) > 9:
        raise node.refusal("this axis number is too long")
    return match[1], match[2], int(match[3]), match[4]


def _axes_text(mention: Node) -> list[str]:
    return [node.text for node in walk(*mention.all("axis"))]


class Spelled:
    """One tensor. Its axes are made on demand, once the sizes in them have a meaning."""

    def __init__(self, mention: Node, scalars: Scalars, owners: dict[int, str]) -> None:
        self.name = head_of(mention).name
        self.mention = mention
        self.others: list[Node] = []  # its later mentions
        self.entry: list[Node] = []  # its lines in the transforms section
        self.dtype = DType.FLOAT
        self.axes: dict[int, Axis] = {}  # by number in the dump
        self._scalars = scalars
        self._owners = owners  # shared: which tensor keeps each number
        self._parallel: dict[Axis, ParallelType] = {}
        self._cluster: Axis | None = None

    def axis(self, node: Node) -> Axis:
        letter, parallel, number, flags = axis_fields(node)
        if letter not in _KINDS:
            raise node.refusal(f"unknown axis type {letter}; the types are {', '.join(_KINDS)}")
        if parallel not in _PARALLEL:
            legal = ", ".join(_PARALLEL)
            raise node.refusal(f"unknown parallel type {parallel}; the types are {legal}")
        kind, extent = _KINDS[letter], self._scalars.size(node.args[0])
        if node.args[1:] and (kind is AxisKind.SYMBOLIC or (letter == "r" and extent == 1)):
            extent = self._scalars.size(node.args[1])  # only a b axis can hold less than its size
        if extent == -1 and kind is not AxisKind.BROADCAST:
            extent = self._scalars.infer(f"{self.name}.rest{number}")
        if extent.range[1] < 0:
            raise node.refusal(f"an extent cannot be negative, but this is {extent}")
        if known := self.axes.get(number):
            if (known.kind, known.extent) != (kind, extent):
                raise node.refusal(f"axis {number} of {self.name} is spelled in two different ways")
            return known
        # A merge with an expanded axis shows `ex` too, but loops only over what is stored.
        expands = len(node.args) > 1 and kind is AxisKind.BROADCAST
        expanded = self._scalars.size(node.args[1]) if expands else None
        if self._owners.setdefault(number, self.name) == self.name:
            axis = Axis(number, kind, extent, expanded, "rf" in flags)
        else:
            axis = self._scalars.builder.fusion.new_axis(kind, extent, expanded, "rf" in flags)
        self.axes[number] = axis
        if _PARALLEL[parallel] is not ParallelType.Serial:
            self._parallel[axis] = _PARALLEL[parallel]
        if "_c" in flags:
            self._cluster = axis
        return axis

    def _domain(self, node: Node) -> Domain:
        return tuple([self.axis(each) for each in node.all("axis")])

    def plain(self) -> Tensor:
        """The tensor as if its brackets held its logical domain."""
        loop, (_, memory, _) = self._domain(self.mention), head_of(self.mention)
        text = _axes_text(self.mention)
        for other in self.others:
            if _axes_text(other) != text and self._domain(other) != loop:
                line = self.mention.location.line
                raise other.refusal(f"{self.name} has other axes here than on line {line}")
        self.others = []
        fields: dict[str, Any] = {}
        for suffix in self.mention.all("suffix"):
            word, _, inside = (part.strip(" \t\n\xa0)") for part in suffix.text.partition("("))
            if not word:
                fields["recomputed"] = True
            elif word in ("ca_pos", "prefetch", *COUNTED_SUFFIXES):
                if not inside.isdecimal() or len(inside) > 9:
                    raise suffix.refusal(f"{word} takes one number")
                fields["compute_at" if word == "ca_pos" else word] = int(inside)
        if "prefetch" in fields:
            if fields["prefetch"] not in self.axes:
                raise self.mention.refusal(f"prefetch must name a loop axis of {self.name}")
            fields["prefetch"] = self.axes[fields["prefetch"]]
        return Tensor(
            self.name,
            self.dtype,
            *(loop, loop, loop),
            location=self.mention.location,
            memory=Memory(memory),
            parallel=self._parallel,
            cluster=self._cluster,
            **fields,
        )

    def as_given(self) -> Tensor:
        return self.described() if self.entry else self.plain()

    def described(self) -> Tensor:
        """The tensor as its transforms entry gives it. Its root may not be connected yet."""
        tensor = self.plain()
        domains: dict[str, Domain] = {}
        transforms: dict[tuple[Domain, Domain], Transform] = {}
        letters: Node | None = None
        for line in self.entry:
            if line.kind == "domain":
                word = line.text.split()[0]
                if sum(each.text.split()[0] == word for each in self.entry) > 1:
                    raise line.refusal(f"the entry of {self.name} has a second {word} domain")
                domains[{"leaf": "loop", "rfactor": "logical"}.get(word, word)] = self._domain(line)
            elif line.kind == "contiguity":
                letters = line
            else:
                each = self._transform(line)
                transforms.pop(each.ends(True), None)  # the last listing has them all, in order
                transforms[each.ends(True)] = each
        if domains.get("loop", tensor.loop) != tensor.loop:
            raise self.entry[0].refusal(f"the loop domain of {self.name} differs from its brackets")
        logical = domains.get("logical", domains.get("root"))
        if logical is None:
            raise self.entry[0].refusal(f"this entry lacks the logical domain of {self.name}")
        tensor = tensor._replace(
            root=domains.get("root", logical),
            logical=logical,
            transforms=tuple(transforms.values()),
            allocation=domains.get("allocation"),
            scatter_loop=domains.get("initial"),
        )
        return tensor._replace(strided=self._strided(tensor, letters)) if letters else tensor

    def _transform(self, line: Node) -> Transform:
        kind = TransformKind(" ".join(line.text.rstrip(":").split()))
        arrow = line.args[-1]
        sizes = tuple(self._scalars.size(arg) for arg in line.args[:-1] if arg.kind != "axis")
        transform = Transform(kind, self._domain(line), self._domain(arrow), sizes)
        if (len(transform.inputs), len(transform.outputs), len(sizes)) != _SHAPES[kind]:
            counts = "{} input(s), {} output(s) and {} parameter(s)".format(*_SHAPES[kind])
            raise line.refusal(f"{kind.value} has {counts}")
        offsets = arrow.first("offsets")
        if offsets and set(re.findall(r":\s*(\w+)", offsets.text)) != {"0"}:
            raise offsets.refusal("a split with offsets (a halo) is outside this release")
        is_empty = any(axis.extent == 0 for axis in (*transform.inputs, *transform.outputs))
        least = 0 if is_empty else 1  # a reshape of an empty tensor
        if kind is not TransformKind.RESIZE and any(size.range[1] < least for size in sizes):
            raise line.refusal(f"the factor of {kind.value} must be positive")
        return transform

    def _strided(self, tensor: Tensor, line: Node) -> Domain:
        letters = "".join(line.text.partition(":")[2].split())
        axes = tensor.allocation or tensor.logical
        stored = [axis for axis in axes if not axis.is_broadcast and not axis.is_reduction]
        for listed in (axes, stored, [axis for axis in axes if not axis.is_broadcast]):
            if len(listed) == len(letters):
                free = {axis for axis, letter in zip(listed, letters, strict=True) if letter == "f"}
                return tuple(axis for axis in tensor.logical if axis in free and axis in stored)
        problem = f"{self.name} has {len(axes)} axes, but {len(letters)} letters of contiguity"
        raise Refusal(problem, line.location)


def without_reductions(tensor: Tensor) -> Tensor:
    """The input of a segment may still show the axes that an earlier segment reduced."""
    if tensor.root == tensor.logical == tensor.axes:
        return tensor
    axes = tensor.axes
    return Tensor(
        tensor.name,
        tensor.dtype,
        *(axes, axes, axes),
        allocation=tensor.allocation and tensor.memory_order,
        strided=tensor.strided,
        location=tensor.location,
    )
