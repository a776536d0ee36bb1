"""Kernel IR run on the CPU, with checks for what a GPU would get wrong in silence."""
