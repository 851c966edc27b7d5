"""Fusile compiles NumPy functions to fused, vectorised, multi-threaded machine code."""
