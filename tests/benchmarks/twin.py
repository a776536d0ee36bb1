"""A short-form fusion as a plain PyTorch function: a peer to time and an oracle to check by.

Only the declarations come from fusec's reader. Arithmetic is done in `work` (float32 for a peer,
float64 for an oracle); shape and indexing ops keep their type, so a table is never converted whole.
"""

import ast
import re

import torch

from fusec.ir.dtypes import DTYPE_NAMES

DTYPES = {
    name: getattr(torch, dtype.numpy)
    for name, dtype in DTYPE_NAMES.items()
    if hasattr(torch, dtype.numpy)
}


def memory_order(tensor):
    return [tensor.axes.index(axis) for axis in tensor.memory_order]


def in_order(x, order):
    if not order:
        return x.contiguous()
    return x.permute(order).contiguous().permute([order.index(k) for k in range(len(order))])


def _builtins(work, device):
    def up(x):
        return x.to(work) if torch.is_tensor(x) and x.dtype.is_floating_point else x

    def real(x):
        return x.to(work) if torch.is_tensor(x) else torch.full((), x, dtype=work, device=device)

    def integral(x):
        return not x.dtype.is_floating_point if torch.is_tensor(x) else isinstance(x, int)

    def divide(a, b):
        if not (integral(a) and integral(b)):
            return up(a) / up(b)
        tensors = torch.is_tensor(a) or torch.is_tensor(b)
        return torch.div(a, b, rounding_mode="trunc") if tensors else a // b

    def cast(x, dtype):
        if dtype in (torch.float32, torch.float64):
            return real(x)
        if dtype.is_floating_point and dtype.itemsize == 1:
            x = up(x).clamp(-torch.finfo(dtype).max, torch.finfo(dtype).max)
        return x.to(dtype)

    def bound(tensors, side):
        def call(a, b):
            a, b = (a, b) if torch.is_tensor(a) else (b, a)
            return tensors(up(a), up(b)) if torch.is_tensor(b) else up(a).clamp(**{side: b})

        return call

    def reduction(function, elementwise=None):
        def call(x, other=None, axis=None, keepdims=False, **options):
            if other is not None:
                return elementwise(x, other)
            axis = list(range(x.dim())) if axis is None else axis
            return function(up(x), dim=axis, keepdim=keepdims, **options)

        return call

    def where(c, a, b):
        if not torch.is_tensor(a) and not torch.is_tensor(b) and isinstance(a + b, float):
            a = real(a)
        return torch.where(c, up(a), up(b))

    def scatter(x, index, src, axis, accumulate=False):
        src = src.to(x.dtype) if torch.is_tensor(src) else src
        return (x.scatter_add if accumulate else x.scatter)(axis, index.long(), src)

    def pad(x, widths, value=0):
        return torch.nn.functional.pad(x, [w for pair in widths[::-1] for w in pair], value=value)

    def topk(x, k, axis=-1, largest=True):
        ordered = up(x).sort(dim=axis, descending=largest, stable=True)
        return [each.narrow(axis, 0, k) for each in ordered]

    def recurrence(a, b, axis):
        states = [0]
        for scale, added in zip(up(a).unbind(axis), up(b).unbind(axis), strict=True):
            states.append(scale * states[-1] + added)
        return torch.stack(states[1:], axis)

    def unary(function):
        return lambda x: function(real(x))

    maximum, minimum = bound(torch.maximum, "min"), bound(torch.minimum, "max")
    names = "exp exp2 expm1 log log2 log1p sqrt rsqrt sin cos tanh erf sigmoid floor ceil trunc"
    names += " erfc atan reciprocal relu isnan isinf"
    return {
        **DTYPES, "true": True, "false": False, "inf": float("inf"),
        **{n: unary(getattr(torch, n)) for n in names.split()},
        "nearbyint": unary(torch.round), "silu": unary(torch.nn.functional.silu),
        "abs": lambda x: abs(up(x)), "pow": lambda a, b: up(a) ** up(b),
        "maximum": maximum, "minimum": minimum, "where": where,
        "clamp": lambda x, low, high: minimum(maximum(x, low), high),
        "sum": reduction(torch.sum), "mean": reduction(torch.mean),
        "max": reduction(torch.amax, maximum), "min": reduction(torch.amin, minimum),
        "argmax": reduction(torch.argmax), "argmin": reduction(torch.argmin),
        "any": reduction(torch.any), "all": reduction(torch.all),
        "var": reduction(lambda x, correction=0, **k: torch.var(x, correction=correction, **k)),
        "cumsum": lambda x, axis: up(x).cumsum(axis),
        "sort": lambda x, axis=-1, descending=False: topk(x, x.shape[axis], axis, descending)[0],
        "topk": topk, "recurrence": recurrence, "softmax": lambda x, axis: up(x).softmax(axis),
        "linear": lambda *operands: torch.nn.functional.linear(*map(up, operands)),
        "rms_norm": lambda x, w, eps: torch.nn.functional.rms_norm(up(x), w.shape, up(w), eps),
        "split": lambda x, parts, axis: x.chunk(parts, axis),
        "cast": cast, "set": lambda x: x, "reshape": torch.reshape, "permute": torch.permute,
        "expand": lambda x, shape: x.expand(shape), "squeeze": lambda x, axis: x.squeeze(axis),
        "cat": lambda parts, axis: torch.cat([up(p) for p in parts], axis), "pad": pad,
        "iota": lambda n, start=0, step=1: torch.arange(n, device=device) * step + start,
        "lerp": lambda a, b, weight: up(a) + up(weight) * (up(b) - up(a)),
        "full": lambda shape, value, dtype: torch.full(shape, value, dtype=dtype, device=device),
        "index_select": lambda x, i, axis: x[(slice(None),) * (axis % x.dim()) + (i,)],
        "gather": lambda x, index, axis: x.gather(axis, index.long()), "scatter": scatter,
        "_up": up, "_divide": divide, "_in_order": in_order,
    }  # fmt: skip


class _Arithmetic(ast.NodeTransformer):
    """Widens operands, truncates integer division, and makes the logical operators elementwise."""

    @staticmethod
    def call(name, *arguments):
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.Div):
            return self.call("_divide", node.left, node.right)
        return ast.BinOp(self.call("_up", node.left), node.op, self.call("_up", node.right))

    def visit_BoolOp(self, node):
        self.generic_visit(node)
        result, *rest = node.values
        for each in rest:
            result = ast.BinOp(
                result, ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr(), each
            )
        return result


def twin(text, fusion, sizes, work, device, store):
    """With `store`, outputs get their declared type, memory order and place.

    A function that `_builtins` lacks is a NameError of the call.
    """
    math = re.search(r"%kernel_math \{(.*?)\}", re.sub("#.*", "", text), re.S)[1]
    lines = [f"def twin({', '.join(fusion.inputs)}):"]
    for statement in filter(str.strip, math.split(";")):
        python = re.sub("!(?!=)", "~", " ".join(statement.split()))
        tree = ast.parse(python.replace("&&", " and ").replace("||", " or "))
        lines.append(f"    {ast.unparse(ast.fix_missing_locations(_Arithmetic().visit(tree)))}")

    def stored(name):
        value = f"cast({name}, _types[{fusion[name].dtype.short!r}])"
        if name in fusion.inplace:
            return f"{fusion.inplace[name]}.copy_({value})"
        return f"_in_order({value}, {memory_order(fusion[name])})"

    results = map(stored, fusion.outputs) if store else fusion.outputs
    lines.append(f"    return ({', '.join(results)},)")
    scope = _builtins(work, device) | {"_types": DTYPES} | sizes
    exec("\n".join(lines), scope)
    return scope["twin"]
