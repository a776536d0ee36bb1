"""Which work shares a kernel."""
