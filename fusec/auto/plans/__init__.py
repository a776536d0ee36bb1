"""The candidates for one kernel, and the choice among them."""
