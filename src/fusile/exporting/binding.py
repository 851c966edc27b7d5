"""Calls a library that Fusile has exported. Every exported package has a copy, so it imports only NumPy."""

import builtins
import collections
import ctypes
import enum
import functools
import struct
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

MAX_RANK = 8
PYTHON_NUMBER, NUMPY_NUMBER = -1, -2  # in place of a rank
DTYPES = tuple(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()))  # noqa: SIM905
CODES = {dtype: code for code, dtype in enumerate(DTYPES, 1)}  # 0 is for None
PYTHON_TYPES = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}

# A `fusile_value`: dtype, rank, data, read_only, shape, strides, number, owner, argument, is_whole.
VALUE = struct.Struct(f"qqPq{MAX_RANK}q{MAX_RANK}q16sPqq")
# The addresses that a function of `_calls.so` is given, and the size of the header of Python's objects.
LINKS = "entry free described fail numpy array_type float_type int_type none header_bytes".split()  # noqa: SIM905
LINKS += [f"dtype{code}" for code in CODES.values()]

_FAST_CALL = 0x80  # METH_FASTCALL
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_keep_for_good = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


class Status(enum.IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    WRONG_TYPE = 2
    WRONG_SIZE = 3
    WRONG_LAYOUT = 4
    OVERLAP = 5
    NO_MEMORY = 6
    RAISED = 7
    NEEDS_PYTHON = 8
    UNSUPPORTED_CPU = 9


_EXCEPTIONS: dict[int, type[Exception]] = {
    Status.WRONG_TYPE: TypeError,
    Status.NO_MEMORY: MemoryError,
    Status.NEEDS_PYTHON: RuntimeError,
    Status.UNSUPPORTED_CPU: RuntimeError,
}


def kind_of(thing: Any) -> tuple[int, int]:
    """The code of a value's dtype, and its rank. Raises `TypeError` if C cannot describe it."""
    kind = type(thing)
    if thing is None:
        return 0, PYTHON_NUMBER
    if kind in PYTHON_TYPES:
        return CODES[np.dtype(PYTHON_TYPES[kind])], PYTHON_NUMBER
    if kind is not np.ndarray and kind is not np.memmap and not isinstance(thing, np.generic):
        raise TypeError(f"an exported function takes plain arrays, numbers and None, not {kind.__name__}")
    if thing.dtype not in CODES:
        raise TypeError(f"an exported function cannot take the dtype {thing.dtype}")
    if thing.ndim > MAX_RANK:
        raise TypeError(f"an exported function takes arrays of at most {MAX_RANK} axes")
    return CODES[thing.dtype], thing.ndim if isinstance(thing, np.ndarray) else NUMPY_NUMBER


def _described(thing: Any) -> bytes:
    """An argument as the bytes of a `fusile_value`."""
    (code, rank), unused = kind_of(thing), (0,) * MAX_RANK
    if rank < 0:
        number = DTYPES[code - 1].type(thing).tobytes() if code else b""
        return VALUE.pack(code, rank, 0, 0, *unused, *unused, number, 0, 0, 0)
    (address, is_read_only), rest = thing.__array_interface__["data"], unused[rank:]
    return VALUE.pack(
        code, rank, address, is_read_only, *thing.shape, *rest, *thing.strides, *rest, b"", 0, 0, 0
    )


@functools.cache
def named(name: str, *fields: str) -> Any:
    """A class that stands in for the named tuple which the original function returns."""
    return collections.namedtuple(name, fields, rename=True)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Library:
    def __init__(self, folder: str, name: str, build: str) -> None:
        self._library, self._name = ctypes.CDLL(path := f"{folder}/lib{name}.so"), name
        self._error, loaded = self._library[f"{name}_error"], self._library[f"{name}_build"]
        self._error.restype = loaded.restype = ctypes.c_char_p
        if loaded().decode() != build:
            raise ImportError(f"{path} is from another export, or this process has loaded an earlier one")
        self._calls = ctypes.CDLL(f"{folder}/_calls.so")

    def function(self, name: str) -> Callable[..., tuple[Any, ...]]:
        """An exported function as a built-in, which takes all arguments by position and returns a tuple."""
        objects: dict[str, object] = {"described": _described, "fail": self._fail, "none": None}
        objects |= {"array_type": np.ndarray, "float_type": float, "int_type": int}
        objects |= {f"dtype{code}": dtype for dtype, code in CODES.items()}
        links = {key: id(each) for key, each in objects.items()} | {
            "entry": _address(self._library[f"{self._name}_{name}"]),
            "free": _address(self._library[f"{self._name}_free"]),
            "numpy": _pointer_in(_multiarray_umath._ARRAY_API, None),
            "header_bytes": object.__basicsize__,
        }
        title = ctypes.create_string_buffer(name.encode())
        method = (ctypes.c_void_p * 4)(
            ctypes.addressof(title), _address(self._calls[f"call_{name}"]), _FAST_CALL
        )
        _keep_for_good((objects, title, method))
        packed = struct.pack(f"{len(LINKS)}P", *map(links.get, LINKS))
        function: Callable[..., tuple[Any, ...]] = _new_function(method, packed, None)
        return function

    def _fail(self, status: int) -> NoReturn:
        message = self._error().decode(errors="replace")
        if status != Status.RAISED:
            raise _EXCEPTIONS.get(status, ValueError)(message)
        name, _, message = message.partition(": ")
        raise (getattr(builtins, name, None) or getattr(np.linalg, name))(message)
