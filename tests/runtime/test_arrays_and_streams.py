"""The checks on a call's arrays and stream that need no GPU."""

from types import SimpleNamespace

import numpy as np
import pytest

import fusec
from fusec.runtime.dlpack import Loan
from fusec.runtime.libraries import stream_handle
from fusec.runtime.strides import Footprint, overlap


@pytest.mark.parametrize(
    ("options", "writeable", "wanted"),
    [
        ({"max_version": (1, 0)}, True, True),
        ({"max_version": (1, 0)}, False, False),
        ({"max_version": (1, 0), "copy": True}, True, False),
        ({}, True, False),
    ],
)
def test_a_capsule_says_whether_writes_reach_its_array(options, writeable, wanted):
    array = np.zeros(4)
    array.flags.writeable = writeable
    loan = Loan(array)
    loan.__dlpack__(**options)
    assert loan.is_writable == wanted


def test_shifted_views_overlap_and_interleaved_ones_do_not():
    half_rows = Footprint((8, 4), (8, 1), 4)
    distances = {0: True, 12: True, 16: False, 32: True, 7 * 32 + 12: True, 8 * 32: False}
    assert {d: overlap(half_rows, half_rows, d) for d in distances} == distances


def test_a_stream_of_another_device_is_refused():
    assert stream_handle(SimpleNamespace(ptr=64, device_id=1), 1) == 64
    with pytest.raises(fusec.Refusal, match="stream is for GPU 1, but the kernel is for GPU 0"):
        stream_handle(SimpleNamespace(ptr=64, device_id=1), 0)


@pytest.mark.parametrize(("given", "message"), [(abs, "torch.compile"), (b"x.fir", "not a bytes")])
def test_compile_says_what_it_takes(given, message):
    with pytest.raises(fusec.Refusal, match=f"the path or the text of a .fir file.*{message}"):
        fusec.compile(given, device="sim")
