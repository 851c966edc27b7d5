"""Runs the IR with NumPy, so that a wrong result can be pinned on a stage."""
