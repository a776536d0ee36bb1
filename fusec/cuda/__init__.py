"""Kernel IR as CUDA C++: kernels, the helpers that they use, and a launcher."""

from fusec.cuda.source import print_cuda, print_header, print_variant

__all__ = ["print_cuda", "print_header", "print_variant"]
