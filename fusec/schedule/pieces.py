"""The steps that cut an output into pieces, each of which is stored straight in its place."""

from dataclasses import replace

from fusec.errors import Refusal
from fusec.ir.builder import Builder
from fusec.ir.fusion import Fusion, Requirement
from fusec.ir.ops import Cat, Elementwise, Pad
from fusec.ir.tensor import Memory, Tensor
from fusec.schedule.step import read_place, read_size, read_tensor, rely_on, step
from fusec.schedule.storage import cache_before
from fusec.symbolic import ZERO, product


def _set_aside(fusion: Fusion, tensor: Tensor) -> tuple[Builder, str]:
    """Compute a tensor as `T.whole`, which an output's readers then read; give a builder too."""
    if tensor.name not in fusion.definitions:
        raise Refusal(f"{tensor.name} is an input, which nothing computes; name a computed tensor")
    if any(axis.expanded is not None for axis in tensor.axes):
        raise Refusal(f"{tensor.name} has an expanded axis, which this would fill; name its reader")
    name, whole = tensor.name, fusion.fresh_name(f"{tensor.name}.whole")
    cache_before.rewrite(fusion, name, whole)
    if name in fusion.outputs:
        for op in dict.fromkeys(fusion.definitions[each] for each in fusion.consumers(name)):
            operands = tuple(whole if each == name else each for each in op.operands)
            fusion.define(replace(op, operands=operands))
    builder = Builder(fusion, tensor.location)
    builder.begin(f"{name}.joined")
    return builder, whole


@step("T,AXIS,SIZE")
def pieces(fusion: Fusion, name: str, axis_text: str, size_text: str) -> list[str]:
    """Make a tensor the cat of two global ones: its first SIZE along a logical axis, and the rest.

    pieces y,0,4:  y = f(x)  ->  y.whole = f(x); y.piece0 = y.whole[:4]; y.piece1 = y.whole[4:]

    The pieces of an in-place output are stored in its input, unless they are there already.
    """
    tensor = read_tensor(fusion, name)
    name, axis = tensor.name, read_place(tensor, axis_text, tensor.axes, "dimension")
    size, cut = tensor.shape[axis], read_size(fusion, size_text, tensor)
    if cut in (ZERO, size):
        raise Refusal(f"one piece would be all of {name}; give a size between 0 and {size}")
    for least, most in ((ZERO, cut), (cut, size)):
        rely_on(fusion, Requirement(least, "<=", most, f"a piece of {name} must lie inside it"))
    builder, whole = _set_aside(fusion, tensor)
    parts = []
    for number, span in enumerate(((ZERO, cut), (cut, size))):
        parts.append(fusion.fresh_name(f"{name}.piece{number}"))
        builder.name(builder.slice(whole, {axis: span}), parts[-1])
        fusion.put(fusion[parts[-1]]._replace(memory=Memory.GLOBAL))
    fusion.define(Elementwise((name,), (builder.cat(parts, axis=axis),), "set"))
    return [name, whole, *parts]


@step("T")
def parts(fusion: Fusion, name: str) -> list[str]:
    """Give each part of a cat a global tensor, which an output with no schedule holds in place.

    parts y:  y = cat([a, b])  ->  y.part0 = a; y.part1 = b; y = cat([y.part0, y.part1])
    """
    tensor = read_tensor(fusion, name)
    op = fusion.definitions.get(tensor.name)
    pads = [fusion.definitions.get(str(each)) for each in op.operands] if op else []
    if not (isinstance(op, Cat) and all(isinstance(each, Pad) for each in pads)):
        raise Refusal(f"{tensor.name} is not the result of a cat; name one, or use pieces")
    builder, made = Builder(), []
    builder.fusion, builder.location = fusion, tensor.location
    for number, pad in enumerate(filter(None, pads)):
        made.append(fusion.fresh_name(f"{tensor.name}.part{number}"))
        builder.begin(made[-1])
        builder.name(pad.operands[0], made[-1])
        fusion.put(fusion[made[-1]]._replace(memory=Memory.GLOBAL))
        fusion.define(replace(pad, operands=(made[-1], *pad.operands[1:])))
    return [tensor.name, *made]


@step("T,SIZE...")
def view(fusion: Fusion, name: str, *size_texts: str) -> list[str]:
    """Make a tensor the reshape of `T.view`, which has other sizes and can be cut along those.

    view y,2,4:  y = f(x)  ->  y.whole = f(x); y.view = reshape(y.whole); y = reshape(y.view)
    """
    tensor = read_tensor(fusion, name)
    name, shape = tensor.name, [read_size(fusion, each, tensor) for each in size_texts]
    if product(shape) != product(tensor.shape) or any(size.range[1] < 0 for size in shape):
        raise Refusal(f"the sizes must have the product {product(tensor.shape)}, as {name}'s do")
    builder, whole = _set_aside(fusion, tensor)
    viewed = fusion.fresh_name(f"{name}.view")
    builder.name(builder.reshape(whole, shape), viewed)
    fusion.define(Elementwise((name,), (builder.reshape(viewed, tensor.shape),), "set"))
    return [name, whole, viewed]
