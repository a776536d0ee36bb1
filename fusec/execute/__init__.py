"""Running a fusion: its math in NumPy, its kernels in the simulator, or on a GPU."""
