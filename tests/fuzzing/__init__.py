"""Differential testing: random programs, run by NumPy and by each target. See docs/testing.md."""
