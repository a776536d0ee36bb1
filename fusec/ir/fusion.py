"""The fusion: named tensors, the op that defines each, and what must hold of the sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from types import MappingProxyType
from typing import NamedTuple

from fusec.errors import Location, Notice, Refusal
from fusec.ir.axes import Axis, AxisKind
from fusec.ir.dtypes import DType, promote
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.ir.ops import Constant, Elementwise, Op, Operand, Relation
from fusec.ir.tensor import Tensor
from fusec.symbolic import Expr


def needs_exact_operands(function: str) -> bool:
    """Whether it matters that an integer operand wraps. In a sum, the result would wrap alike."""
    is_modular = function in ("add", "sub", "mul")
    return FUNCTIONS[function].rule in (TypeRule.PREDICATE, TypeRule.ARITHMETIC) and not is_modular


def _is_count(operand: Operand) -> bool:
    """Whether it is a size or an int64 literal, and not negative."""
    if isinstance(operand, Constant):
        return operand.dtype is DType.INT64 and operand.value >= 0
    return isinstance(operand, Expr) and operand.range[0] >= 0


class Requirement(NamedTuple):
    """A condition on sizes, checked as soon as they are known: `left relation right`."""

    left: Expr
    relation: str  # "==" or "<="
    right: Expr
    reason: str
    location: Location | None = None

    def __str__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"


class StepText(NamedTuple):
    """A schedule step as written, in a flag or in a `%schedule` line."""

    name: str
    arguments: tuple[str, ...]
    location: Location | None = None


class Source(NamedTuple):
    """What a .fir file holds."""

    fusion: Fusion
    steps: tuple[StepText, ...] = ()  # its %schedule section, not yet applied
    # The values of sizes and scalar inputs that a script is executed with.
    examples: Mapping[str, bool | int | float] = MappingProxyType({})

    @property
    def hints(self) -> dict[str, int]:
        """What unbound sizes are tuned for, unless the user says otherwise."""
        return {name: value for name, value in self.examples.items() if type(value) is int}


class AxisLink(NamedTuple):
    """How one axis of a tensor operand relates to an op's result."""

    position: int  # of the operand
    producer: Axis
    relation: Relation
    consumer: Axis | None


class Fusion:
    """Tensors and ops are immutable, so `copy` is cheap and a copy can be rewritten freely."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.definitions: dict[str, Op] = {}  # by result; inputs have none
        self.inputs: list[str] = []
        self.outputs: list[str] = []  # may repeat a name, or name an input
        self.inplace: dict[str, str] = {}  # output -> the input that it is stored over
        self.requirements: list[Requirement] = []  # beyond those that the ops imply
        self.assumptions: list[Requirement] = []  # what the schedule, not the math, relies on
        self.bound: dict[str, int] = {}  # sizes that have been replaced by their values
        self.bound_axes: dict[int, str] = {}  # by axis number: its size before that was bound
        self.notices: list[Notice] = []
        self.history: list[tuple[str, Location, tuple[str, ...]]] = []  # steps, what they touched
        self.late_steps: list[StepText] = []  # those that lowering carries out, on kernels
        self.next_axis = 0
        self.next_segment = 0
        # Copies share each set of readers until one changes it, and so takes it for its own.
        self._users: dict[str, dict[str, None]] = {}
        self._own_users: set[str] = set()
        self._listed_users: dict[str, tuple[str, ...]] = {}
        self._said: set[str] = set()
        self._steps_on: tuple[int, int, dict[str, list[int]]] | None = None  # see `blame`

    def copy(self) -> Fusion:
        twin = Fusion()
        self._own_users.clear()
        twin.__dict__.update({name: copy(value) for name, value in vars(self).items()})
        return twin

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    def put(self, tensor: Tensor) -> None:
        """Add a tensor, or replace the one of the same name."""
        self.tensors[tensor.name] = tensor

    def define(self, op: Op) -> None:
        """Make `op` the definition of its results, in place of any that they had."""
        for result in op.results:
            self._forget_definition(result)
            self.definitions[result] = op
            for name in self.producers(result):
                self._users_to_change(name)[result] = None

    def remove(self, name: str) -> None:
        self._forget_definition(name)
        del self.tensors[name]

    def _forget_definition(self, result: str) -> None:
        for name in self.producers(result):
            del self._users_to_change(name)[result]
        self.definitions.pop(result, None)

    def _users_to_change(self, name: str) -> dict[str, None]:
        if name not in self._own_users:
            self._own_users.add(name)
            self._users[name] = dict(self._users.get(name, {}))
        self._listed_users.pop(name, None)
        return self._users[name]

    def new_axis(
        self, kind: AxisKind, extent: Expr, expanded: Expr | None = None, rfactor: bool = False
    ) -> Axis:
        self.next_axis += 1
        return Axis(self.next_axis - 1, kind, extent, expanded, rfactor)

    def fresh_name(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self.tensors:
            count += 1
            name = f"{wanted}{count}"
        return name

    def producers(self, name: str) -> list[str]:
        """The tensors and scalars that the definition of `name` reads, once each."""
        op = self.definitions.get(name)
        return list(dict.fromkeys(o for o in op.operands if isinstance(o, str))) if op else []

    def consumers(self, name: str) -> tuple[str, ...]:
        if name not in self._listed_users:
            self._listed_users[name] = tuple(self._users.get(name, ()))
        return self._listed_users[name]

    def is_read(self, name: str) -> bool:
        """`bool(consumers(name))`, in constant time even while those keep changing."""
        return bool(self._users.get(name))

    def siblings(self, name: str) -> tuple[str, ...]:
        """All results of the op that defines `name`, itself included."""
        op = self.definitions.get(name)
        return op.results if op else (name,)

    def upstream(
        self, names: Iterable[str], stop: Callable[[str], bool] = lambda name: False
    ) -> list[str]:
        """`names` and all they depend on, producers first. Where `stop` says so, go no further.

        `stop` is not asked about `names` themselves.
        """
        starts = dict.fromkeys(names)
        order: dict[str, None] = {}
        entered = set()
        stack = [(name, False) for name in reversed(starts)]
        while stack:
            name, finished = stack.pop()
            if finished:
                order.update(dict.fromkeys(self.siblings(name)))
            elif name not in entered:
                entered.add(name)
                stack.append((name, True))
                if name in starts or not stop(name):
                    stack.extend((each, False) for each in reversed(self.producers(name)))
        return list(order)

    def ordered(self) -> list[str]:
        """Every tensor and scalar, producers first, otherwise in the order they were added."""
        return self.upstream(self.tensors)

    def ops(self) -> list[Op]:
        defined = (self.definitions.get(name) for name in self.ordered())
        return list(dict.fromkeys(op for op in defined if op))

    def is_tensor(self, operand: Operand) -> bool:
        return isinstance(operand, str) and not self[operand].is_scalar

    def links(self, name: str) -> Iterator[AxisLink]:
        """How each axis of each tensor operand relates to the result `name`."""
        op = self.definitions.get(name)
        for position, operand in enumerate(op.operands if op else ()):
            if op and isinstance(operand, str) and not self[operand].is_scalar:
                axes, links = self[operand].axes, op.links(position, self[name])
                if len(axes) != len(links):
                    problem = f"{operand} has {len(axes)} axes where {name} needs {len(links)}"
                    raise Refusal(problem, self[name].location)
                for axis, (relation, consumer) in zip(axes, links, strict=True):
                    yield AxisLink(position, axis, relation, consumer)

    def dtype_of(self, operand: Operand) -> DType:
        if isinstance(operand, str):
            return self[operand].dtype
        return operand.dtype if isinstance(operand, Constant) else DType.INT64

    def promoted_type(self, operands: Sequence[Operand]) -> DType:
        tensors = [self.dtype_of(each) for each in operands if self.is_tensor(each)]
        return promote(tensors, self.scalar_types(operands))

    def scalar_types(self, operands: Sequence[Operand]) -> list[DType]:
        """Of the scalars among them. Beside a uint64, a literal or a size counts as one too."""
        scalars = [each for each in operands if not self.is_tensor(each)]
        if any(self.dtype_of(each) is DType.UINT64 for each in scalars):
            scalars = [x for x in scalars if not _is_count(x)]
        return [self.dtype_of(each) for each in scalars]

    def operand_types(self, op: Elementwise) -> list[DType]:
        """What each operand is converted to before the function is applied.

        The function's value is then converted to the result's type.
        """
        rule, result = FUNCTIONS[op.function].rule, self[op.results[0]].dtype
        if rule is TypeRule.CONVERT:
            return [self.dtype_of(op.operands[0])]
        if rule is TypeRule.SELECT:
            return [DType.BOOL, result, result]
        common = result
        if rule is TypeRule.LOGICAL:
            common = DType.BOOL
        elif rule is TypeRule.PREDICATE:
            common = self.promoted_type(op.operands)
        elif rule is TypeRule.FLOATING and not result.is_float:
            common = DType.DOUBLE
        exact = needs_exact_operands(op.function)
        if exact and common.is_integer and any(self._exceeds(x, common) for x in op.operands):
            common = DType.INT64
        return [common.math] * len(op.operands)

    def _exceeds(self, operand: Operand, dtype: DType) -> bool:
        """Whether a scalar may wrap in `dtype`. One given at run time is trusted to fit 32 bits."""
        if dtype.size == 8 or self.is_tensor(operand):
            return False
        if isinstance(operand, Constant):
            return not dtype.limits[0] <= operand.value <= dtype.limits[1]
        own = self.dtype_of(operand)
        return own is not dtype and (dtype.size < 4 or own.is_signed != dtype.is_signed)

    def mixes_signs(self, operands: Sequence[Operand], common: DType) -> bool:
        """Whether a uint64 meets what it has no common type with, so that one would wrap."""
        if not common.is_integer or DType.UINT64 not in map(self.dtype_of, operands):
            return False
        signed = (each for each in operands if self.dtype_of(each).is_signed)
        return common is not DType.UINT64 or not all(map(_is_count, signed))

    def warn(self, message: str, location: Location | None = None) -> None:
        self._give(Notice(message, location))

    def note(self, message: str, location: Location | None = None) -> None:
        self._give(Notice(message, location, is_note=True))

    def _give(self, notice: Notice) -> None:
        if len(self._said) != len(self.notices):  # the list was changed from outside
            self._said = {each.message for each in self.notices}
        if notice.message not in self._said:
            self._said.add(notice.message)
            self.notices.append(notice)

    def blame(self, *names: str, verb: str = "") -> Location | None:
        """The last step that touched any of `names`, or else where the first is defined.

        A step whose name holds `verb` is blamed before any other.
        """
        if not self._steps_on or self._steps_on[:2] != (id(self.history), len(self.history)):
            places: dict[str, list[int]] = {}
            for place, (_, _, touched) in enumerate(self.history):
                for name in touched:
                    places.setdefault(name, []).append(place)
            self._steps_on = id(self.history), len(self.history), places
        found = sorted({place for name in names for place in self._steps_on[2].get(name, ())})
        steps = [self.history[place] for place in found]
        for _, location, _ in reversed([each for each in steps if verb in each[0]] or steps):
            return location
        return self[names[0]].location if names else None
