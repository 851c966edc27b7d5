"""The routines behind the `heap` dialect."""
