"""`cfunc`: a function that C can call."""

import ctypes
import functools
import types
from typing import Any

import numpy as np

from fusile.numba import types as numba_types
from fusile.numba.functions import Dispatcher
from fusile.numba.translating import Settings
from fusile.numba.types import Array, CPointer, Signature, Type

_ENDLESS = ctypes.c_char * 2**36  # a pointer does not say how much lies behind it


def _dtype_behind(pointer: CPointer) -> np.dtype[Any]:
    return numba_types.dtype_of(pointer.dtype) or np.dtype(np.uint8)


def _c_type(kind: Type | None) -> Any:
    if isinstance(kind, CPointer):
        return ctypes.c_void_p if kind == numba_types.voidptr else ctypes.POINTER(_c_type(kind.dtype))
    if kind is None or kind == numba_types.void:
        return None
    if (dtype := numba_types.dtype_of(kind)) is None or dtype.kind == "c":
        raise TypeError(f"a `cfunc` takes real numbers and pointers to them, but no {kind}")
    return np.ctypeslib.as_ctypes_type(dtype)


def _as_array(pointer: Any, kind: CPointer) -> Any:
    address = ctypes.cast(pointer, ctypes.c_void_p).value
    memory: Any = _ENDLESS.from_address(address) if address else bytearray()
    return np.frombuffer(memory, _dtype_behind(kind))


class CFunction(Dispatcher):
    """What `cfunc` makes. The function sees each pointer as a very long array, for `carray` to cut."""

    def __init__(self, function: types.FunctionType, settings: Settings, signature: Signature) -> None:
        arrays = (
            Array(numba_types.from_dtype(_dtype_behind(each)), 1, "C") if isinstance(each, CPointer) else each
            for each in signature.args
        )
        super().__init__(function, settings, [signature._replace(args=tuple(arrays))])
        self._c_signature = signature
        self._c_types = list(map(_c_type, (signature.return_type, *signature.args)))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return CFunction, (self.py_func, self.body.settings, self._c_signature)

    @functools.cached_property
    def ctypes(self) -> Any:
        """The `ctypes` pointer."""
        from fusile.driver.c_pointers import c_pointer

        kinds = self._c_signature.args
        if not any(isinstance(each, CPointer) for each in kinds):
            return c_pointer(self, self._c_types[0], self._c_types[1:], freezes=True)

        def with_arrays(*args: Any) -> Any:
            return self(*(_as_array(x, k) if isinstance(k, CPointer) else x for x, k in zip(args, kinds)))

        return ctypes.CFUNCTYPE(*self._c_types)(with_arrays)

    @property
    def address(self) -> int | None:
        """The C function's address, as an integer."""
        return ctypes.cast(self.ctypes, ctypes.c_void_p).value
