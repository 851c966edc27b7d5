"""Reads the capsules in which extension modules export pointers."""

import ctypes

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def name_of(capsule: object) -> str:
    """A capsule's name. Cython names one by the C type of its function."""
    return bytes(_name(capsule) or b"").decode()


def pointer_in(capsule: object) -> int:
    return int(_pointer(capsule, _name(capsule)))
