"""Index expressions and guards as C++."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from fusec.cuda.layout import (
    BITS,
    COMPARISON,
    PRIMARY,
    PRODUCT,
    SUM,
    UNARY,
    Block,
    Code,
    call,
    conjunction,
    number,
    operand,
)
from fusec.cuda.names import Names
from fusec.ir.dtypes import DType
from fusec.symbolic import ZERO, Atom, Call, Expr, Guard, Symbol, is_nonnegative

_LONG = 48  # characters of a call that is worth a name even if it is used once
_TITLES = {"div": "quotient", "mod": "rest", "ceilDiv": "count", "isNegative": "before"}


@lru_cache(maxsize=1 << 12)
def _split(expr: Expr) -> tuple[Expr, int, Expr]:
    """(v, sign, rest) with expr = sign * v + rest, where v is the terms that hold an index."""
    varying = [term for term in expr.terms if any(atom.varies for atom in term[0])]
    varying = varying or [term for term in expr.terms if term[0]]
    sign = 1 if sum(coefficient for _, coefficient in varying) >= 0 else -1
    rest = Expr(tuple([term for term in expr.terms if term not in varying]))
    return Expr(tuple(varying)) * sign, sign, rest


class Indices:
    """Spells the indices of one function, naming those parts that it would otherwise repeat."""

    def __init__(self, names: Names, bits: int, scalars: Mapping[str, DType]) -> None:
        self.names = names
        self.type = "int" if bits == 32 else "int64"
        self.blocks = [Block(1)]  # those that are open, outermost first
        self.builtins: dict[str, str] = {}  # what to write in place of blockIdx.x, say
        self.sizes: dict[str, None] = {}  # the names that nothing here defines
        self.divisors: dict[Expr, str] = {}  # what the host must prepare, and its parameter
        self._scalars = scalars
        self._wide = {name for name, t in scalars.items() if t.size == 8 or t is DType.UINT32}
        self._depths: dict[str, int] = {}
        self._uses: Counter[object] = Counter()

    def count(self, exprs: Iterable[Expr]) -> None:
        """Learn which calls and sums come up more than once."""
        stack = list(exprs)
        while stack:
            expr = stack.pop()
            if len(expr.terms) > 1 and expr.varies:
                varying = _split(expr)[0]
                if len(varying.terms) > 1:
                    self._uses[varying] += 1
                    if self._uses[varying] > 1:
                        continue
            for atom in expr.atoms:
                if isinstance(atom, Call):
                    self._uses[atom] += 1
                    if self._uses[atom] == 1:
                        stack.extend(atom.args)

    def bind(self, name: str, title: str = "") -> str:
        """Make `name` an index of the innermost open block."""
        self._depths[name] = len(self.blocks) - 1
        return self.declare("index", name, title)

    def declare(self, kind: object, name: str, title: str = "") -> str:
        """The spelling of a local of the innermost open block."""
        spelled = self.blocks[-1].known[kind, name] = self.names.declare(kind, name, title)
        return spelled

    def code(self, expr: Expr, naming: bool = True) -> Code:
        if len(expr.terms) > 1 and naming and expr.varies:
            varying, sign, rest = _split(expr)
            if self._uses[varying] > 1:
                name = self._named(varying, varying.names, "at")
                tail = operand(self._sum(rest), SUM)
                if not rest.terms:
                    return (name, PRIMARY) if sign > 0 else (f"-{name}", UNARY)
                if sign < 0:
                    return f"{tail} - {name}", SUM
                return f"{name} - {tail[1:]}" if tail[0] == "-" else f"{name} + {tail}", SUM
        return self._sum(expr)

    def text(self, expr: Expr, naming: bool = True) -> str:
        return self.code(expr, naming)[0]

    def guard(self, guard: Guard) -> Code:
        return conjunction(map(self._condition, guard))

    def is_narrow(self, expr: Expr) -> bool:
        """Whether its C++ type is sure to be `int`."""
        return self.type == "int" and self._wide.isdisjoint(expr.names)

    def _condition(self, expr: Expr) -> Code:
        if expr.constant is not None:
            return str(expr.constant >= 0).lower(), PRIMARY
        left, sign, rest = _split(expr)
        relation, right = (">=", -rest) if sign > 0 else ("<", rest + 1)
        if relation == "<" and right == 1 and left.range[0] >= 0:
            relation, right = "==", ZERO
        return self.compare(left, relation, right)

    def compare(self, left: Expr, relation: str, right: Expr) -> Code:
        sides = [operand(self.code(side), SUM) for side in (left, right)]
        return f" {relation} ".join(sides), COMPARISON

    def _sum(self, expr: Expr) -> Code:
        if expr.constant is not None:
            return number(expr.constant if expr.constant > -(2**63) else f"({1 - 2**63} - 1)")
        if expr.atom:
            return self._atom(expr.atom)
        text = expr.spell(lambda atom: operand(self._atom(atom), UNARY))
        return text, SUM if len(expr.terms) > 1 else PRODUCT

    def _named(self, what: Expr | Atom, names: frozenset[str], title: str, text: str = "") -> str:
        """Define `what` in the outermost block that knows all its `names`, unless it has been."""
        block = self._home(names)
        if what not in block.known:
            if not text:
                text = (self._sum(what) if isinstance(what, Expr) else self._call(what))[0]
            name = block.known[what] = self.names.fresh(title)
            kind = self.type if self._wide.isdisjoint(names) else "int64"
            block.add(f"const {kind} {name} = {text};", name)
        return block.known[what]

    def _home(self, names: frozenset[str]) -> Block:
        return self.blocks[max([self._depths.get(name, 0) for name in names], default=0)]

    def _atom(self, atom: Atom) -> Code:
        if isinstance(atom, Symbol):
            return self._symbol(atom.name)
        assert isinstance(atom, Call)
        title = _TITLES.get(atom.function, "index")
        if self._uses[atom] > 1 or atom in self._home(atom.names).known:
            return self._named(atom, atom.names, title), PRIMARY
        code = self._call(atom)
        if len(code[0]) > _LONG and self._uses[atom]:
            return self._named(atom, atom.names, title, code[0]), PRIMARY
        return code

    def _symbol(self, name: str) -> Code:
        if name in self._depths:
            return self.names.of("index", name), PRIMARY
        if name[:-1] in ("threadIdx.", "blockIdx."):  # not what derives from a size so named
            title = name.replace("Idx.", "_")
            return self._named(
                Atom(name), frozenset(), title, self.builtins.get(name, name)
            ), PRIMARY
        self.sizes[name] = None
        dtype = self._scalars.get(name)
        if dtype is None:
            return self.names.of("index", name), PRIMARY
        code = self.names.of("value", name), PRIMARY
        kind = "int64" if name in self._wide else self.type
        return code if dtype.short == kind else call(kind, code)

    def _call(self, atom: Atom) -> Code:
        assert isinstance(atom, Call)
        function, first = atom.function, self.code(atom.args[0])
        if function == "isNegative":
            return f"{self.type}({operand(first, SUM)} < 0)", PRIMARY
        if function == "ifNegative":
            return call(f"if_negative<{self.type}>", first, *map(self.code, atom.args[1:]))
        if function in ("min", "max"):
            return call(
                "least" if function == "min" else "greatest", first, self.code(atom.args[1])
            )
        if function == "xor":
            return f"{operand(first, UNARY)} ^ {operand(self.code(atom.args[1]), UNARY)}", BITS
        dividend, divisor = atom.args
        by = divisor.constant
        if by is not None and by & (by - 1) == 0 and function != "ceilDiv":
            by = max(by, 1)
            tail = f">> {by.bit_length() - 1}" if function == "div" else f"& {by - 1}"
            return f"{operand(first, UNARY)} {tail}", BITS
        low, high = dividend.range
        is_launched = any("Idx." in name for name in dividend.names)  # others fold to constants
        if by and function != "ceilDiv" and is_launched and 0 <= low <= high < 2**16 > by:
            return call(f"{function}_small<{by}>", first)
        if function == "ceilDiv":
            helper = "div_ceil"
        else:
            helper = f"{function}_{'unsigned' if is_nonnegative(dividend) else 'floor'}"
        if by is None and self._is_size(divisor) and self.is_narrow(dividend):
            if divisor not in self.divisors:
                title = f"by_{divisor}" if divisor.weight < 24 else "divisor"
                self.divisors[divisor] = self.names.fresh(title)
            return call(f"{self.divisors[divisor]}.{helper}", first)
        second = self.code(divisor)
        if divisor.range[0] < 1:
            second = call("greatest", second, number(1))
        return call(helper, first, second)

    def _is_size(self, expr: Expr) -> bool:
        return not any(name in self._depths or "Idx." in name for name in expr.names)
