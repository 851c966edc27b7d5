"""The value types of DaphneDSL."""

from __future__ import annotations

import enum

import numpy as np

from fusile.operations import DType


class ValueType(enum.IntEnum):
    """From least to most general, so `max` gives the type in which operands meet."""

    BOOL = enum.auto()
    SI8 = enum.auto()
    UI8 = enum.auto()
    SI32 = enum.auto()
    UI32 = enum.auto()
    SIZE = enum.auto()
    SI64 = enum.auto()
    UI64 = enum.auto()
    F32 = enum.auto()
    F64 = enum.auto()
    STR = enum.auto()

    def __str__(self) -> str:
        return self.name.lower()

    @staticmethod
    def named(spelling: str) -> ValueType:
        return ValueType[spelling.upper()]

    @staticmethod
    def of(dtype: DType) -> ValueType | None:
        """The type of a NumPy array's elements, if DaphneDSL has one."""
        if dtype.kind in "OUT":
            return ValueType.STR
        return next((each for each in ValueType if each.dtype == dtype and each is not ValueType.SIZE), None)

    @property
    def dtype(self) -> DType:
        """Of a matrix's cells. Those of a str matrix are codes: see `strings.encode`."""
        return _STORAGE[self][0]

    @property
    def printed(self) -> str:
        return _STORAGE[self][1]

    @property
    def is_float(self) -> bool:
        return self in (ValueType.F32, ValueType.F64)

    @property
    def is_integer(self) -> bool:
        return ValueType.BOOL < self < ValueType.F32


BOOL, SI8, UI8, SI32, UI32, SIZE, SI64, UI64, F32, F64, STR = ValueType

_STORAGE: dict[ValueType, tuple[DType, str]] = {
    BOOL: (np.dtype(np.bool_), "bool"),
    SI8: (np.dtype(np.int8), "int8_t"),
    UI8: (np.dtype(np.uint8), "uint8_t"),
    SI32: (np.dtype(np.int32), "int32_t"),
    UI32: (np.dtype(np.uint32), "uint32_t"),
    SIZE: (np.dtype(np.uint64), "uint64_t"),
    SI64: (np.dtype(np.int64), "int64_t"),
    UI64: (np.dtype(np.uint64), "uint64_t"),
    F32: (np.dtype(np.float32), "float"),
    F64: (np.dtype(np.float64), "double"),
    STR: (np.dtype(np.int64), "std::string"),
}
