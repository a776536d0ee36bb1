"""What a kernel costs, with no GPU: traffic, instructions, occupancy and time."""
