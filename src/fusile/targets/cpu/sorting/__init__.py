"""Sorting and selection along an axis, as routines that are compiled once for each dtype."""
