"""Searches that run the compiler many times: for the fastest schedule, for the smallest failure."""
