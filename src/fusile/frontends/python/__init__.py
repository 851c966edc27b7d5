"""The front end for Python functions that use NumPy and SciPy."""
