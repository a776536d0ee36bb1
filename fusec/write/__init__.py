"""IR to text."""

from fusec.write.full_form import format_axis, format_tensor, format_transform, print_fusion
from fusec.write.short_form import format_math, print_short

__all__ = [
    "format_axis",
    "format_math",
    "format_tensor",
    "format_transform",
    "print_fusion",
    "print_short",
]
