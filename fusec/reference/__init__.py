"""The math in NumPy, the arrays of a run, and the comparison of results."""
