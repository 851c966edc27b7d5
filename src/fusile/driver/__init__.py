"""Runs a decorated function: finds or compiles the code for each call, and hands over to Python."""
