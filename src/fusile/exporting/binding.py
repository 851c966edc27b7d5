"""Calls a library that Fusile has exported. Every exported package has a copy, so it imports only NumPy."""

import builtins
import ctypes
import enum
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

MAX_RANK = 8
PYTHON_NUMBER, NUMPY_NUMBER = -1, -2  # in place of a rank
DTYPES = tuple(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()))  # noqa: SIM905
CODES = {dtype: code for code, dtype in enumerate(DTYPES, 1)}  # 0 is for None
PYTHON_TYPES = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}

# A `fusile_value`: dtype, rank, data, read_only, shape, strides, number, owner, argument, is_whole.
VALUE = struct.Struct(f"qqPq{MAX_RANK}q{MAX_RANK}q16sPqq")
_ZEROS = (0,) * MAX_RANK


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
    """The code of its dtype, and its rank."""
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
    code, rank = kind_of(thing)
    if rank < 0:
        number = DTYPES[code - 1].type(thing).tobytes() if code else b""
        return VALUE.pack(code, rank, 0, 0, *_ZEROS, *_ZEROS, number, 0, 0, 0)
    data, rest = thing.ctypes.data, _ZEROS[rank:]
    axes = *thing.shape, *rest, *thing.strides, *rest
    return VALUE.pack(code, rank, data, not thing.flags.writeable, *axes, b"", 0, 0, 0)


class _Result:
    """A `fusile_value` that the library has filled in. It is the `base` of an array."""

    def __init__(self, value: bytes, free: Callable[[Any], None]) -> None:
        self._value, self._free = (ctypes.c_char * VALUE.size).from_buffer_copy(value), free

    def __del__(self) -> None:
        self._free(self._value)

    def unpacked(self, arguments: tuple[Any, ...]) -> Any:
        code, rank, data, read_only, *axes, number, _, argument, is_whole = VALUE.unpack(self._value)
        if not code:
            return None
        if rank < 0:
            scalar = np.frombuffer(number, DTYPES[code - 1], 1)[0]
            return scalar.item() if rank == PYTHON_NUMBER else scalar
        if argument and is_whole:
            return arguments[argument - 1]
        self._viewed = arguments[argument - 1] if argument else None
        self.__array_interface__ = {
            "version": 3,
            "typestr": DTYPES[code - 1].str,
            "data": (data, bool(read_only)),
            "shape": tuple(axes[:rank]),
            "strides": tuple(axes[MAX_RANK : MAX_RANK + rank]),
        }
        return np.asarray(self)


class Library:
    def __init__(self, path: str, name: str, build: str) -> None:
        self._library, self._name = ctypes.CDLL(path), name
        self._error, self._free = self._library[f"{name}_error"], self._library[f"{name}_free"]
        loaded = self._library[f"{name}_build"]
        self._error.restype, self._free.restype, loaded.restype = ctypes.c_char_p, None, ctypes.c_char_p
        if loaded().decode() != build:
            raise ImportError(f"{path} is from another export, or this process has loaded an earlier one")

    def function(self, name: str, count: int) -> Callable[..., list[Any]]:
        """It gives the list of so many results."""
        entry, size = self._library[f"{self._name}_{name}"], VALUE.size
        room = ctypes.c_char * (size * count)

        def call(*arguments: Any) -> list[Any]:
            if status := entry(*map(_described, arguments), values := room()):
                raise self._exception(status)
            raw = values.raw
            results = [_Result(raw[at : at + size], self._free) for at in range(0, len(raw), size)]
            return [each.unpacked(arguments) for each in results]

        return call

    def _exception(self, status: int) -> Exception:
        message = self._error().decode(errors="replace")
        if status != Status.RAISED:
            return _EXCEPTIONS.get(status, ValueError)(message)
        name, _, message = message.partition(": ")
        error: Exception = (getattr(builtins, name, None) or getattr(np.linalg, name))(message)
        return error
