"""Launch plans written by hand, which reach every spelling of the printer. GPU tests run them."""

from fusec.ir.dtypes import DType
from fusec.ir.elementwise import FUNCTIONS, TypeRule
from fusec.ir.fusion import Fusion
from fusec.ir.ops import Constant
from fusec.lower import kernel_ir as ir
from fusec.lower.plan import Argument, Kernel, Program, Variant
from fusec.symbolic import (
    ONE,
    ZERO,
    as_expr,
    ceil_div,
    floor_div,
    is_negative,
    maximum,
    minimum,
    mod,
    symbol,
    xor,
)
from fusec.target import Target

THREADS = 1024
THREAD = symbol("threadIdx.x", limit=as_expr(THREADS))
NUMBERS = [t for t in DType if t.math is t and t is not DType.INDEX]
STORED = [t for t in DType if t is not DType.INDEX]


def array(name, dtype, size=THREADS):
    return ir.Buffer(name, dtype, as_expr(size), ir.Space.GLOBAL)


def one_kernel(name, body, inputs, outputs, *, sizes=(), shared=(), cluster=1, bits=32):
    """One kernel, of one block or one cluster. An output that is also an input is in place."""

    def arguments(buffers):
        return tuple(Argument(b.name, b.name, b.dtype, False, (b.size,), (ONE,)) for b in buffers)

    written = tuple(buffer.name for buffer in outputs)
    buffers = tuple(dict.fromkeys([*inputs, *outputs]))
    shape = (as_expr(cluster), ONE, ONE), (as_expr(THREADS), ONE, ONE), (cluster, 1, 1)
    kernel = Kernel(
        written, buffers, frozenset(written), (), sizes, shared, body, *shape, bits, None
    )
    variant = Variant((), (), (), {buffer.name: 16 for buffer in buffers}, (), (kernel,))
    ends = arguments(inputs), arguments(outputs)
    return Program(name, Fusion(), Target(), *ends, sizes, (), (), (variant,), ())


def storing(name, values, inputs, **options):
    """Each thread stores each of the named values."""
    outputs = [array(title, value.dtype) for title, value in values.items()]
    body = [ir.Store(y, THREAD, value) for y, value in zip(outputs, values.values(), strict=True)]
    return one_kernel(name, body, inputs, outputs, **options)


def functions(dtype, approximate=False):
    """Every function that takes `dtype`."""
    inputs = [array(name, dtype) for name in "abc"]
    loads = [ir.Load(each, THREAD) for each in inputs]
    excluded = {TypeRule.CONVERT, TypeRule.INTEGER if dtype.is_float else TypeRule.FLOATING}
    excluded |= set() if dtype is DType.BOOL else {TypeRule.LOGICAL}
    values = {}
    for name, row in FUNCTIONS.items():
        if name == "gcd" and dtype is DType.BOOL:
            continue
        if row.rule not in excluded and (row.approximate or not approximate):
            operands = loads[: row.arity]
            if name == "where":
                operands[0] = ir.Apply("cast", (operands[0],), DType.BOOL)
            result = DType.BOOL if row.rule is TypeRule.PREDICATE else dtype
            values[name] = ir.Apply(name, tuple(operands), result, approximate)
    return storing(f"{'fast' if approximate else 'functions'}_{dtype}", values, inputs)


def casts(source):
    x = array("x", source)
    load = (ir.Load(x, THREAD),)
    values = {f"to_{target}": ir.Apply("cast", load, target) for target in STORED}
    for target in STORED:
        if target.bits == source.bits and target.is_integer:
            values[f"bits_{target}"] = ir.Apply("bit_cast", load, target)
    values["lane"] = ir.Shuffle(value=load[0], amount=Constant(2, DType.INT), dtype=source)
    constants = [-0.0, 0.1, 1e-40, 1e39, float("nan")] if source.is_float else [1]
    for place, value in enumerate([*source.limits, 0, *constants]):
        values[f"constant{place}"] = Constant(value, source)
    return storing(f"casts_{source}", values, [x])


def vectors(dtype, width):
    """Clipped loads, a run-time shift, an opaque copy and both kinds of store."""
    size = THREADS * width
    x, f = array("x", dtype, size + 1), array("f", DType.FLOAT, size)
    moved, narrowed = array("moved", dtype, size), array("narrowed", dtype, size)
    pair, one, twin = (
        ir.Buffer(name, dtype, as_expr(count * width), ir.Space.REGISTER, width)
        for name, count in (("pair", 2), ("one", 1), ("twin", 1))
    )
    plain = ir.Buffer("plain", dtype, as_expr(width), ir.Space.REGISTER)
    floats = ir.Buffer("floats", DType.FLOAT, as_expr(width), ir.Space.REGISTER)
    at, k = THREAD * width, symbol("k", limit=as_expr(width))
    # A cast to an integer is defined only within its range.
    magnitude = ir.Apply("abs", (ir.Load(f, at + k),), DType.FLOAT)
    in_range = ir.Apply("fmin", (magnitude, Constant(100.0, DType.FLOAT)), DType.FLOAT)
    copies = [
        ir.Store(plain, k, ir.Load(twin, k)),
        ir.Store(floats, k, magnitude if dtype.is_float else in_range),
    ]
    body = [
        ir.Declare(pair, Constant(1, dtype)),
        *map(ir.Declare, (one, twin, plain, floats)),
        ir.If(ir.Holds((THREAD - 3,)), [ir.VectorLoad(pair, ZERO, x, at)]),
        ir.VectorLoad(pair, as_expr(width), x, at + width, clipped=True),
        ir.VectorMove(one, ZERO, pair, ZERO, mod(THREAD, width)),
        ir.VectorMove(twin, ZERO, one, ZERO, ZERO, opaque=True),
        ir.For("k", as_expr(width), copies, unroll=True),
        ir.VectorStore(moved, at, plain, ZERO, width),
        ir.VectorStore(narrowed, at, floats, ZERO, width),
    ]
    return one_kernel(f"vectors_{dtype}_{width}", body, [x, f], [moved, narrowed])


def atomics(dtype):
    x = array("x", dtype)
    totals = {name: array(name, dtype, 512) for name in ("add", "mul", "max", "min")}
    at, value = mod(THREAD, 512), ir.Load(x, THREAD)
    body = [ir.Store(total, at, value, name, scattered=True) for name, total in totals.items()]
    return one_kernel(f"atomics_{dtype}", body, [x, *totals.values()], list(totals.values()))


def indices(bits):
    n, signed = symbol("N"), THREAD * 2_000_003 - 1_000_000_007
    exprs = [
        divide(dividend, divisor)
        for divide in (floor_div, mod, ceil_div)
        for dividend in (THREAD * 2_000_003, signed)
        for divisor in (8, 7, n, n + 1, THREAD)
    ]
    exprs += [minimum(signed, n), maximum(signed, 5), is_negative(signed), xor(THREAD, n)]
    spread = THREAD * 3 + mod(THREAD, 5)  # is named, as it comes up more than once
    exprs += [spread + floor_div(n, 4), mod(n, 4) - spread, spread - xor(n, ONE)]
    values = {f"y{place}": ir.IndexValue(expr) for place, expr in enumerate(exprs)}
    return storing(f"indices{bits}", values, [], sizes=("N",), bits=bits)


def random_numbers():
    key = Constant(-(2**40) - 7, DType.INT64), Constant(2**33 + 5, DType.INT64)
    position = ir.IndexValue(THREAD + 2**35)
    values = {
        f"{name}_{dtype}_{way}": ir.Apply(f"random_{name}", (*key, at), dtype)
        for name in ("uniform", "normal")
        for dtype in (DType.FLOAT, DType.DOUBLE)
        for way, at in enumerate([position, ir.Apply("abs", (position,), DType.INT64)])
    }
    return storing("random_numbers", values, [], bits=64)


def exchange(blocks):
    """Each block of a cluster writes to the next one's shared memory, of which there is much."""
    block = symbol("blockIdx.x", limit=as_expr(blocks))
    x, y = (array(name, DType.FLOAT, blocks * THREADS) for name in "xy")
    tile = ir.Buffer("tile", DType.FLOAT, as_expr(16 * THREADS), ir.Space.SHARED)
    mailbox = ir.Buffer("arrivals", DType.UINT64, as_expr(2), ir.Space.SHARED)
    at = block * THREADS + THREAD
    body = [
        ir.Barrier(True, mailbox),
        ir.Store(tile, THREAD * 16, ir.Load(x, at), rank=mod(block + 1, blocks), mailbox=mailbox),
        ir.Barrier(True, mailbox, as_expr(4 * THREADS)),
        ir.Store(y, at, ir.Load(tile, THREAD * 16)),
    ]
    return one_kernel(f"exchange{blocks}", body, [x], [y], shared=(tile, mailbox), cluster=blocks)


PROGRAMS = {
    each.name: each
    for each in (
        *map(functions, NUMBERS),
        functions(DType.FLOAT, approximate=True),
        *map(casts, STORED),
        *(vectors(DType.UINT8, width) for width in (2, 4, 16)),
        *(vectors(t, 8) for t in (DType.BFLOAT16, DType.HALF, DType.E4M3, DType.E5M2)),
        vectors(DType.FLOAT, 4),
        vectors(DType.DOUBLE, 2),
        *map(atomics, STORED),
        *map(indices, (32, 64)),
        random_numbers(),
        *map(exchange, (2, 16)),
    )
}
