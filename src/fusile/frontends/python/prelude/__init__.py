"""Library functions written in the NumPy that we already compile. They are inlined, never run.

Tests of `ndim`, `dtype`, `is None` and the like are decided at compile time, and loops over tuples unroll.
"""
