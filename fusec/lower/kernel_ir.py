"""Kernel IR: what one thread does. The CUDA printer spells it and the simulator runs it.

Indices are `Expr`s over loop variables, sizes, `LetIndex` names, and the symbols
"threadIdx.x" ... "blockIdx.z". Every name is unique among those in scope, but is the user's
own, so it may hold a dot or be a word of C++.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from fusec.ir.dtypes import DType
from fusec.ir.ops import Constant
from fusec.symbolic import Expr, Guard


class Space(Enum):
    REGISTER = "register"  # one copy for each thread; the size is a constant
    SHARED = "shared"  # one copy for each block
    GLOBAL = "global"


class Buffer(NamedTuple):
    """A flat array. A register buffer of size 1 is a plain variable."""

    name: str
    dtype: DType
    size: Expr  # in elements
    space: Space
    packed: int = 0  # in registers: held as vectors of this many elements, in 32-bit words


class Variable(NamedTuple):
    """The value of a `Let`, or a scalar input."""

    name: str
    dtype: DType


class IndexValue(NamedTuple):
    expr: Expr
    dtype: DType = DType.INT64


class Holds(NamedTuple):
    guard: Guard
    dtype: DType = DType.BOOL


class Apply(NamedTuple):
    """A row of `ALL_FUNCTIONS`. Operands have the types that it works in: "cast" converts.

    There are also "random_uniform" and "random_normal", of an int64 seed, offset and position.
    """

    function: str
    operands: tuple[Value, ...]
    dtype: DType
    approximate: bool = False
    unfused: bool = False  # rounded by itself: the compiler may not join it to a sum or a product


class Load(NamedTuple):
    """An element, or zero, with no access made, where the guard fails."""

    buffer: Buffer
    at: Expr
    guard: Guard = ()

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype


class Shuffle(NamedTuple):
    """`value` as lane ^ `amount` of the warp has it. All 32 lanes must get here together."""

    value: Value
    amount: Value  # the same for all lanes
    dtype: DType


Value = Constant | Variable | IndexValue | Holds | Apply | Load | Shuffle


class Let(NamedTuple):
    variable: Variable
    value: Value


class LetIndex(NamedTuple):
    """Makes an integer value an index: `name` is the value if in [0, extent), else -1."""

    name: str
    value: Value
    extent: Expr
    is_within: bool = False  # the value is known to be in range, so nothing checks it


class Declare(NamedTuple):
    """Brings a register buffer into scope, uninitialised unless it has a `fill`."""

    buffer: Buffer
    fill: Constant | None = None


class Store(NamedTuple):
    buffer: Buffer
    at: Expr
    value: Value
    combine: str | None = None  # atomically, with "add", "mul", "max" or "min"
    scattered: bool = False  # threads may hit one element, and any may win
    rank: Expr | None = None  # into the shared memory of this block of the cluster
    mailbox: Buffer | None = None  # of that block, which counts the bytes as they arrive


class VectorLoad(NamedTuple):
    """One aligned access that fills one vector of a packed register buffer.

    With `clipped`, elements past the end of `source` are not read and become zero.
    """

    target: Buffer
    target_at: Expr
    source: Buffer
    source_at: Expr
    clipped: bool = False
    last_use: bool = False  # the caches should give it up first


class VectorStore(NamedTuple):
    """One aligned access that writes `width` elements of a plain register buffer.

    If the types differ the elements are cast, which the hardware does two at a time.
    """

    target: Buffer
    target_at: Expr
    source: Buffer
    source_at: Expr
    width: int
    scattered: bool = False
    last_use: bool = False
    combine: str | None = None  # "add": each element atomically, of floats in global memory

    @property
    def saturates(self) -> bool:
        """Floats go into 8-bit integers as by "saturate"."""
        target = self.target.dtype
        return self.source.dtype is DType.FLOAT and target.is_integer and target.bits == 8


class VectorMove(NamedTuple):
    """Copies one vector's worth of elements between packed register buffers.

    They start `shift` elements (fewer than a vector) after `source_at`, so unless `shift` is
    the constant 0 they reach into the next vector. With `opaque` the compiler is kept from
    seeing that the copy equals its source, so it unpacks again instead of holding floats.
    """

    target: Buffer
    target_at: Expr
    source: Buffer
    source_at: Expr
    shift: Expr
    opaque: bool = False


class Prefetch(NamedTuple):
    """A hint that an element in global memory will be loaded soon, by any thread."""

    source: Buffer
    at: Expr


class For(NamedTuple):
    """Counts `name` from 0 to `extent`, which threads that meet inside it must share."""

    name: str
    extent: Expr
    body: list[Statement]
    unroll: bool = False
    backward: bool = False  # from extent - 1 down to 0
    title: str = ""  # what the code calls it, if not by its name


class If(NamedTuple):
    condition: Value
    body: list[Statement]
    otherwise: Sequence[Statement] = ()


class Barrier(NamedTuple):
    """With a `mailbox`, a barrier of the cluster orders only what is sent through that.

    The first opens it. Each later one waits for the `incoming` bytes, some from every warp of
    the cluster. A plain barrier would also wait for global stores, and would empty L1.
    """

    cluster: bool = False  # else the block
    mailbox: Buffer | None = None
    incoming: Expr | None = None
    threads: int | None = None  # only so many of the block's first threads, whole warps, take part


_Access = Store | VectorLoad | VectorStore | VectorMove | Prefetch
Statement = Let | LetIndex | Declare | _Access | For | If | Barrier


def walk(body: Sequence[Statement]) -> Iterator[Statement | Value | Buffer | Expr]:
    """Every statement, value, buffer and index in `body`, in program order."""
    stack: list[Any] = list(reversed(body))
    while stack:
        node = stack.pop()
        kind = type(node)
        if kind is Expr or kind is Buffer:
            yield node
        elif kind is tuple or kind is list:
            stack += node[::-1]
        elif isinstance(node, tuple):
            yield node  # type: ignore[misc]
            stack += node[::-1]


def statements_in(body: Sequence[Statement]) -> Iterator[Statement]:
    """Those that `walk` gives, without the time that it spends on their parts."""
    for statement in body:
        yield statement
        if isinstance(statement, For | If):
            yield from statements_in(statement.body)
        if isinstance(statement, If):
            yield from statements_in(statement.otherwise)


def assuming(node: Any, tests: Mapping[Value, bool]) -> Any:
    """A statement or a value, with the branches gone that are not taken if `tests` come out so."""
    if isinstance(node, Apply) and node.function == "where" and node.operands[0] in tests:
        return assuming(node.operands[1 if tests[node.operands[0]] else 2], tests)
    if isinstance(node, (Holds, Variable)) and node in tests:
        return Constant(tests[node], node.dtype)
    if isinstance(node, Let):
        return node._replace(value=assuming(node.value, tests))
    if isinstance(node, list):
        taken = (s.body if isinstance(s, If) and tests.get(s.condition) else [s] for s in node)
        return [assuming(statement, tests) for some in taken for statement in some]
    if not isinstance(node, tuple) or isinstance(node, Buffer):
        return node
    parts = [assuming(part, tests) for part in node]
    return tuple(parts) if type(node) is tuple else type(node)(*parts)
