"""Scheduled IR to kernel IR: loops, indices, predicates, storage, barriers, the launch plan."""
