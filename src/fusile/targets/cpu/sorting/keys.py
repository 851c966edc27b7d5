"""Signed integers that are ordered as `np.sort` orders the numbers of the same width, with NaN last."""

import numpy as np

from fusile.lowlevel import ir
from fusile.lowlevel.code import Value
from fusile.operations import DType


class Keys:
    """Converts between numbers, given as their bits, and keys. Either may be a scalar or a vector."""

    def __init__(self, dtype: DType) -> None:
        self.size, self.is_float, self._is_signed = dtype.itemsize, dtype.kind == "f", dtype.kind == "i"
        self.type, self.dtype = ir.integer(8 * self.size), np.dtype(f"i{self.size}")
        self.greatest = (1 << (8 * self.size - 1)) - 1
        self.least = -self.greatest - 1
        # The count of negative NaNs. Subtracting it from every key wraps those around to the top.
        self._shift = (1 << int(np.finfo(dtype).nmant)) - 1 if self.is_float else 0
        self.infinity, self.negative_zero = self.greatest - 2 * self._shift, -1 - self._shift

    def of(self, bits: Value) -> Value:
        """The number's key. No two numbers share one: -0.0 is just below 0.0."""
        if self.is_float:
            return self._mirrored(bits) - self._shift
        return bits if self._is_signed else bits ^ self.least

    def bits(self, key: Value) -> Value:
        return self._mirrored(key + self._shift) if self.is_float else self.of(key)

    def tying(self, bits: Value) -> Value:
        """As `of`, but both zeros share a key, and so do all NaNs."""
        key = self.of(bits)
        if not self.is_float:
            return key
        return key.eq(self.negative_zero).select(self.negative_zero + 1, key.min(self.infinity + 1))

    def _mirrored(self, bits: Value) -> Value:
        return bits ^ ((bits >> (8 * self.size - 1)) & self.greatest)
