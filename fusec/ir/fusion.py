"""The fusion: named tensors, the op that defines each, and what must hold of the sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from types import MappingProxyType
from typing import NamedTuple

from fusec.errors import Location, Notice, Refusal
from fusec.ir.axes import Axis, AxisKind
from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant, Op, Operand, Relation
from fusec.ir.tensor import Tensor
from fusec.symbolic import Expr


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


class AppliedStep(NamedTuple):
    name: str
    location: Location
    touched: tuple[str, ...]  # the tensors that it changed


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
        self.history: list[AppliedStep] = []  # see `record`
        self.late_steps: list[StepText] = []  # those that lowering carries out, on kernels
        self.next_axis = 0
        self.next_segment = 0
        # Copies share each set of readers until one changes it, and so takes it for its own.
        self._users: dict[str, dict[str, None]] = {}
        self._own_users: set[str] = set()
        self._listed_users: dict[str, tuple[str, ...]] = {}
        self._said: set[str] = set()
        self._steps_on: dict[str, tuple[int, ...]] = {}  # places in `history`
        self._producers: dict[str, tuple[str, ...]] = {}
        self._order: tuple[str, ...] | None = None  # until a name or a definition changes

    def copy(self) -> Fusion:
        twin = object.__new__(Fusion)
        self._own_users.clear()
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        return twin

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    def put(self, tensor: Tensor) -> None:
        """Add a tensor, or replace the one of the same name."""
        if tensor.name not in self.tensors:
            self._order = None
        self.tensors[tensor.name] = tensor

    def define(self, op: Op) -> None:
        """Make `op` the definition of its results, in place of any that they had."""
        producers = tuple({each: None for each in op.operands if isinstance(each, str)})
        for result in op.results:
            self._forget_definition(result)
            self.definitions[result], self._producers[result] = op, producers
            for name in producers:
                self._users_to_change(name)[result] = None

    def remove(self, name: str) -> None:
        self._forget_definition(name)
        del self.tensors[name]

    def _forget_definition(self, result: str) -> None:
        self._order = None
        for name in self._producers.pop(result, ()):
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

    def twin(self, axis: Axis) -> Axis:
        """A new axis of the same kind and size."""
        return self.new_axis(axis.kind, axis.extent, axis.expanded)

    def fresh_name(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self.tensors:
            count += 1
            name = f"{wanted}{count}"
        return name

    def producers(self, name: str) -> list[str]:
        """The tensors and scalars that the definition of `name` reads, once each."""
        return list(self._producers.get(name, ()))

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
        self, names: Iterable[str], stop: Callable[[str], bool] | None = None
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
                for sibling in self.siblings(name):
                    order[sibling] = None
            elif name not in entered:
                entered.add(name)
                if stop and name not in starts and stop(name):
                    order[name] = None  # without its siblings, which would lack their producers
                    continue
                stack.append((name, True))
                for each in reversed(self._producers.get(name, ())):
                    if each not in entered:
                        stack.append((each, False))
        return list(order)

    def ordered(self) -> list[str]:
        """Every tensor and scalar, producers first, otherwise in the order they were added."""
        if self._order is None:
            self._order = tuple(self.upstream(self.tensors))
        return list(self._order)

    def ops(self) -> list[Op]:
        defined = (self.definitions.get(name) for name in self.ordered())
        return list(dict.fromkeys(op for op in defined if op))

    def is_tensor(self, operand: Operand) -> bool:
        return isinstance(operand, str) and not self.tensors[operand].is_scalar

    def links(self, name: str) -> list[AxisLink]:
        """How each axis of each tensor operand relates to the result `name`."""
        op = self.definitions.get(name)
        operands = enumerate(op.operands if op else ())
        return [link for at, x in operands if self.is_tensor(x) for link in self.links_at(name, at)]

    def links_at(self, name: str, position: int) -> list[AxisLink]:
        """Those of one operand, which is a tensor."""
        op, result = self.definitions[name], self.tensors[name]
        operand = self.tensors[str(op.operands[position])]
        axes, links = operand.axes, op.links(position, result)
        if len(axes) != len(links):
            problem = f"{operand.name} has {len(axes)} axes where {name} needs {len(links)}"
            raise Refusal(problem, result.location)
        return [AxisLink(position, axis, *link) for axis, link in zip(axes, links, strict=True)]

    def dtype_of(self, operand: Operand) -> DType:
        if isinstance(operand, str):
            return self.tensors[operand].dtype
        return operand.dtype if isinstance(operand, Constant) else DType.INT64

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

    def record(self, step: AppliedStep) -> None:
        for name in step.touched:
            self._steps_on[name] = *self._steps_on.get(name, ()), len(self.history)
        self.history.append(step)

    def forget_steps(self) -> None:
        self.history, self._steps_on, self.late_steps, self.assumptions = [], {}, [], []
        self.next_segment = 0

    def blame(self, *names: str, verb: str = "") -> Location | None:
        """The last step that touched any of `names`, or else where the first is defined.

        A step whose name holds `verb` is blamed before any other.
        """
        found = sorted({place for name in names for place in self._steps_on.get(name, ())})
        steps = [self.history[place] for place in found]
        if steps:
            return ([each for each in steps if verb in each.name] or steps)[-1].location
        return self[names[0]].location if names else None
