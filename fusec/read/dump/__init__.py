"""The full form: the IR as nvFuser prints it."""
