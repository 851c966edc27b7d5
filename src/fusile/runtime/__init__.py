"""Loads and runs compiled programs. Nothing here imports the compiler."""
