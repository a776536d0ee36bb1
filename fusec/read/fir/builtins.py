"""The short form's built-in functions: their parameters, and how arguments reach the builder."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fusec.errors import Refusal
from fusec.ir.build_values import as_operand
from fusec.ir.builder import Builder, Range
from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS
from fusec.ir.ops import Constant, Operand
from fusec.read.limits import MAX_STATEMENTS
from fusec.read.syntax import dtype_named
from fusec.symbolic import ZERO, Expr, floor_div

_REDUCTION = "x, *, axis?, keepdims?"
_SCANS = ("cumsum", "cumprod", "cummax", "cummin", "logcumsumexp")
SIGNATURES = {
    **dict.fromkeys(("sum", "prod", "max", "min", "mean", "any", "all"), _REDUCTION),
    **dict.fromkeys(("argmax", "argmin"), _REDUCTION),
    "var": _REDUCTION + ", correction?",
    **dict.fromkeys(_SCANS, "x, *, axis, reverse?"),
    "recurrence": "a, b, *, axis, reverse?",
    **dict.fromkeys(("sort", "argsort"), "x, *, axis?, descending?"),
    "topk": "x, k, *, axis?, largest?",
    "matmul": "a, b",
    "linear": "x, w, bias?",
    **dict.fromkeys(("cast", "bit_cast"), "x, dtype"),
    "set": "x",
    **dict.fromkeys(("reshape", "expand"), "x, shape"),
    "permute": "x, order",
    **dict.fromkeys(("squeeze", "flip"), "x, *, axis?"),
    "unsqueeze": "x, *, axis",
    "narrow": "x, start, length, *, axis",
    "pad": "x, widths, value?",
    "cat": "parts, *, axis?",
    "iota": "size, start?, step?, dtype?",
    "eye": "size, dtype?",
    "full": "shape, value, dtype?",
    **dict.fromkeys(("rand", "randn"), "shape, seed, offset?, dtype?"),
    **dict.fromkeys(("index_select", "gather"), "x, index, *, axis"),
    "scatter": "x, index, src, *, axis, accumulate?, mask?",
    **dict.fromkeys(("scatter_max", "scatter_min", "scatter_mul"), "x, index, src, *, axis, mask?"),
    **dict.fromkeys(("shape", "dtype"), "x"),
    "size": "x, *, axis",
    "len": "parts",
    "part_lengths": "size, lengths",
}
"""Each is a method of `Builtins`, or else of the builder; `?` marks what may be left out."""

ALIASES = {"maximum": "max", "minimum": "min"}
NAMES = {*SIGNATURES, *ALIASES, *FUNCTIONS} - {"part_lengths"}  # that one is the library's
ELSEWHERE = {
    "concatenate": "cat([a, b], axis=0)",
    "transpose": "permute(x, [1, 0])",
    "take": "index_select(x, index, axis=0)",
    "take_along_axis": "gather(x, index, axis=A)",
    "arange": "iota(N)",
    "range": "iota(N), or `for i in range(4) { ... }`",
    "round": "nearbyint(x)",
    "clip": "clamp(x, low, high)",
    "astype": "cast(x, TYPE)",
    "broadcast": "x[:, None]",
    "view": "reshape(x, SHAPE)",
    "chunk": "split(x, 2, axis=A)",
    "zeros": "full(SHAPE, 0, TYPE)",
    "ones": "full(SHAPE, 1, TYPE)",
    "square": "x * x",
    "std": "sqrt(var(x, axis=A))",
    "sign": "cast(x > 0, int) - (x < 0)",
    **dict.fromkeys(("dot", "mm", "bmm", "einsum"), "a @ b"),
}
_PYTORCH_KEYWORDS = {"dim": "axis", "dims": "axis", "keepdim": "keepdims"}
_ONE_AXIS = ("cat", "sort", "argsort", "topk")  # any other `axis?` may be several, or None
_FLAGS = ("keepdims", "accumulate", "reverse", "descending", "largest")


class Keyword(NamedTuple):
    name: str
    value: Any


def bind(
    function: str, parameters: Sequence[str], given: list[Any], keywords: list[Keyword]
) -> dict[str, Any]:
    """The arguments by name. `parameters` are spelled as in `SIGNATURES`."""
    names = [each.rstrip("?") for each in parameters]
    positional = names.index("*") if "*" in names else len(names)
    spelled = [*names[:positional], *(f"{name}=..." for name in names[positional + 1 :])]
    usage = f"write {function}({', '.join(spelled)})"
    if len(given) > positional:
        raise Refusal(f"{function} takes {positional} argument(s) without a keyword: {usage}")
    bound = dict(zip(names, given, strict=False))
    for word, value in keywords:
        name = word if word in names else _PYTORCH_KEYWORDS.get(word, word)
        if name not in names or name in bound:
            raise Refusal(f"{function} takes no {'second ' * (name in bound)}{word}: {usage}")
        bound[name] = value
    for parameter in parameters:
        if parameter.isidentifier() and parameter not in bound:
            raise Refusal(f"{function} needs its {parameter}: {usage}")
    return bound


class Builtins:
    """A value is an operand, a type, None, or a list of values."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def noun(self, value: Any) -> str:
        if isinstance(value, DType):
            return f"the type {value}"
        if isinstance(value, Constant | str | Expr):
            return self.builder.describe(value)
        if isinstance(value, list):
            return f"a list of {len(value)} values"
        return "None" if value is None else "other syntax"

    def operand(self, value: Any) -> Operand:
        if isinstance(value, str | Constant | Expr):
            return value
        raise Refusal(f"expected a tensor or a scalar, found {self.noun(value)}")

    def integer(self, value: Any, role: str = "an axis") -> int:
        is_operand = isinstance(value, str | Constant | Expr)
        if not is_operand or (constant := self.builder.constant(value)) is None:
            raise Refusal(f"{role} must be a constant integer, not {self.noun(value)}")
        return constant

    def each(self, value: Any, convert: Callable[[Any], Any], role: str) -> list[Any]:
        if not isinstance(value, list):
            raise Refusal(f"{role} must be a list in square brackets, not {self.noun(value)}")
        return [convert(each) for each in value]

    def call(self, name: str, given: list[Any], keywords: list[Keyword]) -> Any:
        pairwise = name in ("max", "min") and len(given) == 2 and not keywords
        if name in SIGNATURES and not pairwise:
            bound = bind(name, SIGNATURES[name].split(", "), given, keywords)
            method = getattr(self, f"_{name}", None) or getattr(self.builder, name)
            result = method(**{p: self._argument(name, p, value) for p, value in bound.items()})
            return list(result) if type(result) is tuple else result
        if keywords:
            raise Refusal(f"{name} is elementwise, and takes no `{keywords[0].name}=`")
        return self.builder.elementwise(ALIASES.get(name, name), *map(self.operand, given))

    def _argument(self, function: str, parameter: str, value: Any) -> Any:
        role = f"the {parameter} of {function}"
        if parameter == "shape" and not isinstance(value, list):
            return [self.operand(value)]
        if parameter in ("mask", "bias") and value is None:
            return None
        if parameter in ("shape", "parts") or (parameter == "lengths" and isinstance(value, list)):
            return self.each(value, self.operand, role)
        if parameter == "widths":
            return self.each(value, lambda x: self.each(x, self.operand, "an axis's widths"), role)
        several = "axis?" in SIGNATURES[function] and function not in _ONE_AXIS
        if parameter == "axis" and several and (isinstance(value, list) or value is None):
            return value and self.each(value, self.integer, role)
        if parameter == "axis":
            return self.integer(value)
        if parameter == "order":
            return self.each(value, self.integer, role)
        if parameter in _FLAGS:
            if not isinstance(value, Constant) or value.dtype is not DType.BOOL:
                raise Refusal(f"{parameter} must be true or false, not {self.noun(value)}")
            return value.value
        if parameter == "dtype":
            return value if isinstance(value, DType) else dtype_named(self.noun(value))
        return self.operand(value)

    def subscript(self, x: Any, items: Sequence[Any]) -> Any:
        if not isinstance(x, list):
            return self.builder.subscript(self.operand(x), self.items(items))
        if len(items) != 1:
            raise Refusal("a list takes one subscript")
        role = "a list's subscript"
        if isinstance(items[0], Range):
            ends = [None if end is None else self.integer(end, role) for end in items[0]]
            if ends[2] == 0:
                raise Refusal("a slice's step cannot be 0")
            return x[slice(*ends)]
        if not -len(x) <= (position := self.integer(items[0], role)) < len(x):
            raise Refusal(f"{self.noun(x)} has no item {position}")
        return x[position]

    def items(self, items: Sequence[Any]) -> list[Any]:
        """A tensor's subscript. A list in it is an index tensor, as in NumPy."""
        return [
            item if isinstance(item, Range) or item in (None, ...) else self._index(item)
            for item in items
        ]

    def _index(self, item: Any) -> Operand:
        if not isinstance(item, list):
            return self.operand(item)
        operands = map(self.operand, item)
        dtype_of = self.builder.fusion.dtype_of
        return self.builder.cat([self.builder.full([1], x, dtype_of(x)) for x in operands])

    def _shape(self, x: Operand) -> list[Operand]:
        return [as_operand(size) for size in self.builder.shape(x)]

    def _size(self, x: Operand, axis: int) -> Operand:
        return self._shape(x)[self.builder.position(axis, x)]

    def _dtype(self, x: Operand) -> DType:
        return self.builder.fusion.dtype_of(x)

    def _len(self, parts: list[Operand]) -> Operand:
        return as_operand(len(parts))

    def _part_lengths(self, size: Operand, lengths: Operand | list[Operand]) -> list[Operand]:
        """For `split`: those that are listed, or a count of equal ones."""
        whole = self.builder.size(size)
        if isinstance(lengths, list):
            parts = [self.builder.size(each) for each in lengths]
            reason = "the lengths of the parts must add up to the size of the axis"
        else:
            count = self.integer(lengths, "the number of parts")
            if not 0 < count <= MAX_STATEMENTS:
                raise Refusal(f"the number of parts is between 1 and {MAX_STATEMENTS:,}")
            parts = [floor_div(whole, count)] * count
            reason = f"the size of the axis must divide into {count} equal parts"
        self.builder.require(sum(parts, ZERO), "==", whole, reason)
        return [as_operand(each) for each in parts]
