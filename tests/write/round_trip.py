"""Checking that a fusion's short form is the same math."""

from unittest.mock import patch

import numpy as np

from fusec.read import read_source
from fusec.reference.evaluate import _Evaluation, evaluate
from fusec.reference.numerics import portable
from fusec.write import print_short


def interface(fusion):
    def layout(name):
        tensor = fusion[name]
        return tensor.dtype, [tensor.axes.index(axis) for axis in tensor.memory_order]

    stored_over = [fusion.inputs.index(name) for name in fusion.inplace.values()]
    return [*map(layout, fusion.inputs)], [*map(layout, fusion.outputs)], sorted(stored_over)


def check_short_form(fusion, inputs, sizes, lenient=False):
    """The values agree to the bit, unless a Welford's parts had to be spelled with `var`."""
    text = print_short(fusion)
    again = read_source(text, "short.fir").fusion
    assert interface(again) == interface(fusion), f"the short form has other arguments\n{text}"
    renamed = dict(zip(again.inputs, map(inputs.get, fusion.inputs), strict=True))
    spelled = {name.replace(".", "_"): n for name, n in sizes.items()}
    # The reference adds a product of broadcasts in another order, and an axis of size 1 may be
    # a broadcast in only one of the two spellings.
    with patch.object(_Evaluation, "summed_product", return_value=None):
        got = evaluate(again, renamed, spelled, lenient=lenient)
        expected = evaluate(fusion, inputs, sizes, lenient=lenient)
    for one, other in zip(got.values(), expected.values(), strict=True):
        one, other = portable(one), portable(other)
        assert one.shape == other.shape, f"the short form has another shape\n{text}"
        same = np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
        same = same or ("var(" in text and np.allclose(one, other, 1e-2, 1e-4, equal_nan=True))
        assert same, f"the short form gives other values\n{text}"
    return text
