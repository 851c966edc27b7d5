"""Keeps the identity of tuples and NaNs, which compiled code holds by value."""
