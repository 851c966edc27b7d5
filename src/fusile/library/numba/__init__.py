"""What the functions of `fusile.numba` call where Numba's meaning is not Python's."""
