"""A fusion compiler: from .fir files to standalone CUDA kernels."""
