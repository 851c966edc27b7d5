"""Looks into the function pointers of `ctypes`."""

import ctypes
import gc
from typing import Any

FINGERPRINT = "C function"
_POINTER: Any = ctypes.CFUNCTYPE(None).__base__


def is_one(thing: Any) -> bool:
    return isinstance(thing, _POINTER)


def is_plain(thing: Any) -> bool:
    """Whether a call passes its arguments straight to C: not back to Python, nor by way of `paramflags`."""
    if not is_one(thing) or not address_of(thing) or type(thing).__call__ is not _POINTER.__call__:
        return False
    held = gc.get_referents(thing)  # no attribute shows either
    has_flags = any(type(each) is tuple and each and type(each[0]) is tuple for each in held)
    return not has_flags and all(type(each).__name__ != "CThunkObject" for each in held)


def address_of(function: Any) -> int:
    return ctypes.c_void_p.from_address(ctypes.addressof(function)).value or 0
