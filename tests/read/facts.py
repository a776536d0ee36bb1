"""Everything that a fusion holds, in a form that compares by value."""

from dataclasses import fields

from fusec.ir.axes import Axis, Transform
from fusec.ir.ops import Constant
from fusec.symbolic import Expr


def plain(value):
    if isinstance(value, Axis | Transform):
        return tuple(plain(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, Constant):
        return repr(float(value.value) if value.dtype.is_float else int(value.value)), value.dtype
    if isinstance(value, Expr) and value.constant is not None:
        return value.constant
    if isinstance(value, dict) or hasattr(value, "items"):
        return {plain(key): plain(each) for key, each in value.items()}
    return tuple(map(plain, value)) if isinstance(value, tuple | list) else value


def facts(fusion):
    found = {name: plain(tensor._replace(location=None)) for name, tensor in fusion.tensors.items()}
    for name, op in fusion.definitions.items():
        constants = [o.constant if isinstance(o, Expr) else None for o in op.operands]
        operands = [
            plain(operand if constant is None else Constant(constant, fusion.dtype_of(operand)))
            for operand, constant in zip(op.operands, constants, strict=True)
        ]
        found[name, "op"] = type(op), plain(vars(op) | {"operands": operands})
    conditions = [[each[:4] for each in kind] for kind in (fusion.requirements, fusion.assumptions)]
    found["steps"] = [step[:2] for step in fusion.late_steps]
    return found | {"": (fusion.inputs, fusion.outputs, fusion.inplace, fusion.bound, conditions)}
