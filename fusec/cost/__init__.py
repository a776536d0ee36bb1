"""What a kernel costs, with no GPU: traffic, instructions, occupancy and time."""

LARGE_BYTES = 8e6  # a fusion that moves less is judged by its launches, not by the memory limit
