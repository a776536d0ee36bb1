"""Finding a fusion's sizes: from the shapes of arrays, or by choosing ones that fit."""

from collections.abc import Mapping, Sequence
from math import isqrt
from random import Random

from fusec.errors import Refusal
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Scatter
from fusec.ir.sizes import check_requirements, holds, integer_scalars, size_names, size_requirements
from fusec.symbolic import ONE, Expr, Symbol, as_expr, substitute

_ATTEMPTS = 200
_CONSTANTS = 12  # of the fusion, whose products are tried as sizes


def solve_sizes(
    fusion: Fusion,
    shapes: Mapping[str, Sequence[int]],
    known: Mapping[str, int] | None = None,
    partial: bool = False,
) -> dict[str, int]:
    """The sizes that give the named tensors these shapes, checked against the requirements.

    `known` holds the values of sizes and integer scalar inputs. Unless `partial`, a size that
    nothing decides is refused. An expanded axis may be given with size 1.
    """
    sizes = {**fusion.bound, **(known or {})}
    origins = dict.fromkeys(sizes, "as given")
    stated, stored_once = [], []
    for name, shape in shapes.items():
        tensor = fusion[name]
        if len(shape) != len(tensor.axes):
            declared = "a scalar (0-d)" if tensor.is_scalar else list(tensor.shape)
            problem = f"{name} is declared as {declared}, but its array has shape {list(shape)}"
            raise Refusal(problem, tensor.location)
        for place, (axis, size) in enumerate(zip(tensor.axes, shape, strict=True)):
            if axis.expanded is not None and size == 1:
                stored_once.append(axis.size - 1)
                continue
            stated.append((tensor, place, axis.size, size))
            _propagate([axis.size - size], sizes)
            origins |= dict.fromkeys(
                axis.size.names & sizes.keys() - origins.keys(), f"from {name}"
            )
    requirements = size_requirements(fusion)
    equations = [expr - size for _, _, expr, size in stated] + _equations(requirements)
    _propagate(equations, sizes)
    for equation in stored_once:
        _propagate([equation, *equations], sizes)
    for tensor, place, expr, size in stated:
        if expr.names <= sizes.keys() and expr.evaluate(sizes) != size:
            values = ", ".join(
                f"{n} = {sizes[n]}" + (f" {origins[n]}" if n in origins else "")
                for n in sorted(expr.names)
            )
            raise Refusal(
                f"axis {place} of {tensor.name} is declared with size {expr}"
                f"{f' ({values})' if values else ''}, but its array has {size} there: "
                f"its shape is {list(shapes[tensor.name])}",
                tensor.location,
            )
    check_requirements(requirements, sizes)
    needed = [n for _, _, expr, _ in stated for n in sorted(expr.names)]
    needed += [] if partial else size_names(fusion)
    if missing := [name for name in dict.fromkeys(needed) if name not in sizes]:
        raise Refusal(
            f"the arrays' shapes do not decide {', '.join(missing)}: "
            f"give a value, as in --bind {missing[0]}=8"
        )
    return sizes


def _equations(requirements: Sequence[Requirement]) -> list[Expr]:
    return [each.left - each.right for each in requirements if each.relation == "=="]


def _propagate(zeros: Sequence[Expr], sizes: dict[str, int]) -> None:
    """Add to `sizes` whatever follows, one at a time, from the expressions being 0."""
    count = -1
    while count != len(sizes):
        count = len(sizes)
        for zero in zeros:
            if len(zero.names - sizes.keys()) == 1:
                rest = substitute(zero, {n: as_expr(sizes[n]) for n in zero.names & sizes.keys()})
                terms = [term for term in rest.terms if term[0]]
                if len(terms) == 1 and isinstance(atom := terms[0][0][0], Symbol):
                    (power, coefficient), name = terms[0], atom.name
                    value = max(-rest.offset // coefficient, atom.low)
                    if power == (atom,) or (power == (atom, atom) and value >= 0):
                        sizes[name] = int(value) if power == (atom,) else isqrt(int(value))


def choose_sizes(
    fusion: Fusion, known: Mapping[str, int], preferred: Mapping[str, int] | None = None
) -> dict[str, int]:
    """`known`, and for each other size a `preferred` or small value that meets the requirements."""
    preferred = preferred or {}
    required = size_requirements(fusion)
    extents = list(dict.fromkeys(size for t in fusion.tensors.values() for size in t.shape))
    # Where there is a choice, no tensor is empty and a scatter has room for distinct indices.
    wished = [Requirement(ONE, "<=", extent, "") for extent in extents if extent.names]
    for name, op in fusion.definitions.items():
        if isinstance(op, Scatter):
            updates, room = fusion[name].initial_loop[op.axis].size, fusion[name].shape[op.axis]
            wished.append(Requirement(updates, "<=", room, ""))
    wished = [each for each in wished if not (each.left - each.right).names <= {*known, *preferred}]
    exprs = [*extents, *(each.left - each.right for each in required)]
    used = frozenset().union(*[expr.names for expr in exprs])
    scalars = [name for name in integer_scalars(fusion) if name in used]
    names = [name for name in (*size_names(fusion), *scalars) if name not in known]
    rank = max([len(tensor.axes) for tensor in fusion.tensors.values()], default=0)
    small = [12, 8, 6, 16, 10, 4] if rank <= 4 else [4, 6, 2] if rank <= 7 else [2, 1]
    spare = [3, 2, 1, 5, 24, 32, 48, 64, 128, 256, 1024]
    constants = sorted(_constants(exprs))[:_CONSTANTS]
    spare += sorted({n * k for n in constants for k in (1, 2, *constants)} - {*spare, *small})
    shuffler = Random(0)
    for attempt in range(_ATTEMPTS):
        conditions = required + wished * (attempt < _ATTEMPTS // 2)
        choices = {}
        for place, name in enumerate(names):
            turn = place % len(small)
            choices[name] = [2, 3, 1] * (name in scalars) + small[turn:] + small[:turn] + spare
            choices[name][:0] = [preferred[name]] if name in preferred else []
            if attempt:
                choices[name].insert(0, shuffler.choice(choices[name]))
        if (sizes := _greedy(choices, conditions, dict(known))) is not None:
            return sizes
        shuffler.shuffle(names)
    raise Refusal(
        f"found no small values of {', '.join(sorted(names))} that meet the fusion's conditions "
        f"({'; '.join(map(str, required[:4]))}): give them with --bind or --shape"
    )


def _constants(exprs: Sequence[Expr]) -> set[int]:
    found, stack = set(), list(exprs)
    while stack:
        expr = stack.pop()
        found |= {abs(coefficient) for _, coefficient in expr.terms}
        stack += [arg for atom in expr.atoms for arg in getattr(atom, "args", ())]
    return found


def _greedy(
    choices: Mapping[str, list[int]], conditions: list[Requirement], sizes: dict[str, int]
) -> dict[str, int] | None:
    """Give each name in turn the first of its choices that breaks no condition."""
    equations = _equations(conditions)
    named = [(each.left.names | each.right.names, each) for each in conditions]
    for name, values in choices.items():
        if name in sizes:
            continue
        named = [pair for pair in named if not pair[0] <= sizes.keys()]
        for value in (*values, 0):
            trial = {**sizes, name: value}
            _propagate(equations, trial)
            if all(holds(each, trial) for names, each in named if names <= trial.keys()):
                break
        else:
            return None
        sizes = trial
    return sizes
