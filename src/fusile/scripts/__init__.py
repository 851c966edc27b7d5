"""Runs scripts: the command line and the Python entry, the stored program, and its two tiers."""
