"""Whole-program stages."""
