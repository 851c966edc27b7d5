"""Splits a host program between Python and machine code."""
