"""The planner: which work shares a kernel, and its loops. It returns steps and nothing else."""
