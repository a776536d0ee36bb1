"""Random updates of a tensor in place, with outputs that read it before, between and after."""

import random
from contextlib import suppress

import numpy as np

from fusec.analysis.in_place import as_stored, piece_steps
from fusec.errors import Refusal
from fusec.ir.fusion import StepText
from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.reference.arrays import prepare_inputs
from fusec.reference.compare import check_outputs, require_agreement
from fusec.schedule import apply_steps
from fusec.simulator.simulate import simulate

SHAPES = (6, 8), (5, 7), (3, 4, 16), (40, 64), (33, 3, 12), (2, 1100), (300, 3), (16,), (8, 8)


def _span(draw, size, length=None):
    length = length or draw.choice([size, size, 1, size // 2 or 1, draw.randint(1, size)])
    start = draw.choice([0, size - length, draw.randint(0, size - length)])
    return start, length


def _box(spans):
    return ", ".join(f"{start}:{start + length}" for start, length in spans)


def draw_update(seed):
    """The text, and the arrays that must not be plain noise."""
    draw = random.Random(seed)
    shape, dtype = draw.choice(SHAPES), draw.choice(["float", "float", "bfloat16", "int"])
    rows, versions, lines = draw.randint(1, shape[0]), ["x"], []
    for number in range(draw.randint(1, 3)):
        new, old, read = f"v{number}", versions[-1], draw.choice([*versions, versions[-1], "u"])
        spans = [_span(draw, size) for size in shape]
        moved = (_span(draw, n, length) for n, (_, length) in zip(shape, spans, strict=True))
        shifted = [draw.choice([*pair, pair[0]]) for pair in zip(spans, moved, strict=True)]
        flat, cut = int(np.prod(shape)), draw.choice([2, 4])
        changes = [
            f"{new}[{_box(spans)}] = {read}[{_box(shifted)}] + 1;",
            f"{new}[{_box(spans)}] = {read}[{_box(spans)}] - {read}[{_box(shifted)}];",
            f"{new}[{_box(spans)}] = 3;",
            f"{new}[{_box(spans)}] += max({read}[{_box(spans)}], axis=-1, keepdims=true);",
            f"{new}[at] = {read}[at] + 1;",
            f"{new}[at] = {read}[other] + 1;",
            f"{new}[at] = flip({read}[at], axis=-1);",
            f"{new}[at] += u[:{rows}];",
            f"{new}[at, {_box(spans[1:])}] = 2;" if spans[1:] else f"{new}[at] = 2;",
            f"{new} = where(keep[{', '.join([':'] + ['None'] * len(spans[1:]))}], {old}, u + 1);",
            f"{new} = {old} + roll({read}, 1, axis=-1);",
        ]
        if flat % cut == 0:
            changes.append(
                f"w{number} = reshape({old}, [{flat // cut}, {cut}]); w{number}[:, :1] += 1; "
                f"{new} = reshape(w{number}, {list(shape)});"
            )
        lines += [f"{new} = {old};", draw.choice(changes)]
        versions.append(new)
    outputs = [f"{versions[-1]}: {dtype}{' inplace(x)' * (draw.random() < 0.9)}"]
    for number in range(draw.choice([0, 0, 1, 2])):
        a, b = draw.choice(versions), draw.choice(versions)
        reads = f"{a} - {b}", f"{a}[at] + 1", f"sum({a}, axis=-1)", f"{a} - max({b})", f"{a}[0] * 2"
        lines.append(f"y{number} = {draw.choice(reads)};")
        outputs.append(f"y{number}")
    order = " order(1, 0)" * (len(shape) == 2 and draw.random() < 0.15)
    inputs = [f"x: {dtype}{list(shape)}{order}", f"u: {dtype}{list(shape)}"]
    inputs += [f"at: int64[{rows}]", f"other: int64[{rows}]", f"keep: bool[{shape[0]}]"]
    parts = ["Inputs:", *inputs, "Outputs:", *outputs, "%kernel_math {", *lines, "}", ""]
    noise = np.random.default_rng(seed)
    arrays = {name: noise.permutation(shape[0])[:rows] for name in ("at", "other")}
    return "\n".join(parts), arrays | {name: noise.integers(-9, 9, shape) for name in "xu"}


def _loops(draw, tensor):
    """Steps that tile a tensor's loops and spread them over blocks and threads."""
    name, rank = tensor.name, len(tensor.loop)
    steps, reduces = [], any(axis.is_reduction for axis in tensor.loop)
    while rank > 1 and not reduces and draw.random() < 0.4:
        rank -= 1
        steps.append(f"merge {name},{draw.randrange(rank)}")
    inner = draw.choice(["Vectorize", "Unroll", None, None]) if rank and not reduces else None
    if inner:
        steps += [f"split {name},-1,{draw.choice([2, 4])}", f"parallelize {name},-1,{inner}"]
    if rank and draw.random() < 0.6:
        steps.append(f"split {name},{rank - 1},{draw.choice([2, 3, 8, 32])}")
        rank += 1
    kinds = ["TIDx", *draw.sample(["BIDx", "BIDy", "TIDy", "Serial"], 3)]
    for axis, kind in zip(reversed(range(rank)), kinds, strict=False):
        is_across_blocks = kind.startswith("BID") and reduces
        steps += [f"parallelize {name},{axis},{kind}"] * (not is_across_blocks)
    return steps


def by_hand(seed, source):
    """Random loops, kernels and shared launches. None if a kernel passes a limit."""
    draw = random.Random(seed)
    steps = piece_steps(source.fusion) if draw.random() < 0.7 else []
    fusion, lines = as_stored(apply_steps(source.fusion, steps)), ["recompute"]
    looped = [
        name
        for name in fusion.upstream(fusion.outputs)
        if name in fusion.definitions
        and (name in fusion.outputs or fusion.definitions[name].needs_loops)
    ]
    alike = draw.random() < 0.5
    for name in looped:
        lines += _loops(random.Random(seed) if alike else draw, fusion[name])
    while looped:
        count = draw.randint(1, 3)
        lines.append(f"segment {','.join(looped[:count])}")
        del looped[:count]

    def compiled():
        parts = (line.partition(" ") for line in lines)
        more = (StepText(name, tuple(filter(None, rest.split(",")))) for name, _, rest in parts)
        return compile_source(source, Options(steps=(*steps, *more))).program

    try:
        program = compiled()
    except Refusal:
        return None
    stored = [kernel.writes[0] for kernel in program.variants[0].kernels]
    first = draw.randrange(len(stored) or 1)
    lines.append(f"share-launch {','.join(stored[first : first + draw.randint(2, 4)])}")
    with suppress(Refusal):
        return compiled()
    return program


def check_update(seed, run=simulate):
    """Odd seeds are scheduled by hand."""
    text, given = draw_update(seed)
    source = read_source(text, f"update{seed}.fir")
    arrays, sizes = prepare_inputs(source.fusion, given, {})
    program = (seed % 2 and by_hand(seed, source)) or compile_source(source, Options()).program
    outputs = run(program, arrays, sizes)
    require_agreement(check_outputs(source.fusion, arrays, sizes, outputs))
    return program
