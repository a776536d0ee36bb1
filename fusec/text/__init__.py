""".fir text to IR, in both spellings, and IR to text."""

from fusec.text.math_lines import format_math
from fusec.text.printer import format_axis, format_tensor, format_transform, print_fusion
from fusec.text.reader import read_file, read_source
from fusec.text.steps import parse_size, split_arguments

__all__ = [
    "format_axis",
    "format_math",
    "format_tensor",
    "format_transform",
    "parse_size",
    "print_fusion",
    "read_file",
    "read_source",
    "split_arguments",
]
