"""The registers that did not fit, from NVRTC's report of a build."""

from collections.abc import Mapping

from fusec.cuda.nvrtc import Resources
from fusec.errors import Notice


def spill_notes(kernels: Mapping[str, Resources]) -> list[Notice]:
    advice = "hold less in each thread, or ask for fewer resident blocks"
    return [
        Notice(
            f"{name} spills {each.spill_bytes} bytes a thread to local memory, "
            f"beyond its {each.registers} registers: {advice}",
            is_note=True,
        )
        for name, each in sorted(kernels.items())
        if each.spill_bytes
    ]
