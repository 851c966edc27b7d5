"""Sorting and selection along an axis, as routines that are compiled once for each dtype.

In this package a *lane* is one line of an array along that axis, which is sorted by itself.
"""
