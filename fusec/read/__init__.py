"""Text to IR. Each reader ends in the IR builder, and knows nothing of scheduling."""

from fusec.read.reader import read_file, read_source
from fusec.read.steps import parse_size, split_arguments

__all__ = ["parse_size", "read_file", "read_source", "split_arguments"]
