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
# The same, with zeros for what an argument of each kind leaves unused.
_ARRAYS = [
    struct.Struct("qqPq" + f"{rank}q{8 * (MAX_RANK - rank)}x" * 2 + "40x") for rank in range(MAX_RANK + 1)
]
_FLOAT, _INT, _NUMBER = (struct.Struct(f"qq{16 + 16 * MAX_RANK}x{each}24x") for each in ("d8x", "q8x", "16s"))
_FLOAT64, _INT64 = CODES[np.dtype(np.float64)], CODES[np.dtype(np.int64)]
_TYPE_NAMES = [dtype.str for dtype in DTYPES]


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
    kind = type(thing)
    if kind is float:
        return _FLOAT.pack(_FLOAT64, PYTHON_NUMBER, thing)
    if kind is int and -(2**63) <= thing < 2**63:
        return _INT.pack(_INT64, PYTHON_NUMBER, thing)
    if kind is not np.ndarray or not (code := CODES.get(thing.dtype)) or (rank := thing.ndim) > MAX_RANK:
        code, rank = kind_of(thing)
    if rank < 0:
        return _NUMBER.pack(code, rank, DTYPES[code - 1].type(thing).tobytes() if code else b"")
    data = thing.__array_interface__["data"]  # the address, and whether it is read-only
    layout: struct.Struct = _ARRAYS[rank]
    return layout.pack(code, rank, *data, *thing.shape, *thing.strides)


class _Memory:
    """The `base` of a result."""

    __slots__ = "__array_interface__", "free", "value", "viewed"
    __array_interface__: dict[str, Any]

    def __init__(self, value: Any, free: Callable[[Any], None], viewed: Any) -> None:
        self.value, self.free, self.viewed = value, free, viewed

    def __del__(self) -> None:
        self.free(self.value)


def _unpacked(value: Any, arguments: tuple[Any, ...], free: Callable[[Any], None]) -> Any:
    fields = VALUE.unpack(value)
    (code, rank, data, read_only), (number, _, argument, is_whole) = fields[:4], fields[-4:]
    if not code:
        return None
    if rank < 0:
        scalar = np.frombuffer(number, DTYPES[code - 1], 1)[0]
        return scalar.item() if rank == PYTHON_NUMBER else scalar
    if is_whole:
        return arguments[argument - 1]
    memory = _Memory(value, free, arguments[argument - 1] if argument else None)
    memory.__array_interface__ = {
        "version": 3,
        "typestr": _TYPE_NAMES[code - 1],
        "data": (data, bool(read_only)),
        "shape": fields[4 : 4 + rank],
        "strides": fields[4 + MAX_RANK : 4 + MAX_RANK + rank],
    }
    return np.asarray(memory)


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
        entry, free = self._library[f"{self._name}_{name}"], self._free
        room = ctypes.c_int64 * (VALUE.size // 8) * count

        def call(*arguments: Any) -> list[Any]:
            if status := entry(*map(_described, arguments), values := room()):
                raise self._exception(status)
            return [_unpacked(each, arguments, free) for each in values]

        return call

    def _exception(self, status: int) -> Exception:
        message = self._error().decode(errors="replace")
        if status != Status.RAISED:
            return _EXCEPTIONS.get(status, ValueError)(message)
        name, _, message = message.partition(": ")
        error: Exception = (getattr(builtins, name, None) or getattr(np.linalg, name))(message)
        return error
