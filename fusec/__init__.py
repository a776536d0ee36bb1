"""A fusion compiler: from .fir files to standalone CUDA kernels."""

from typing import TYPE_CHECKING

from fusec.errors import Refusal

__all__ = ["Kernel", "Refusal", "compile", "from_torch"]

if TYPE_CHECKING:
    from fusec.api import Kernel, compile, from_torch
else:

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

    def __getattr__(name: str) -> object:
        """Import the Python entry on first use, so that the commands start without NumPy."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from fusec import api

        return getattr(api, name)
