"""Turns array statements into kernels: inlining, loop order, pipelines, outlining."""
