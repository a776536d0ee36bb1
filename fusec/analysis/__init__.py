"""Who reads what at which index, and which thread holds it: for planner and lowering alike."""
