"""What a front end knows of a value while it builds a program.

Anything known entirely at compile time stands for itself: Python numbers, strings, None, dtypes, and
tuples and slices of values. The classes here stand for the rest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.ir import SSAValue

from fusile.dialects.array import Scalar, Shape, View, dtype_of
from fusile.dialects.poly import Poly, product
from fusile.operations import DType

Value: TypeAlias = Any


class Unsupported(Exception):
    """The program cannot be compiled. The message tells the user why, in their terms."""

    place: tuple[str, int] | None = None


class Raises(Exception):
    """Running this would raise, so Python should run it and word the error."""


class PathEnds(Exception):
    """Control has left the block being built, so there is nothing more to add to it."""


@dataclass(frozen=True, eq=False)
class Number:
    """A NumPy scalar or, if `python`, a bool, int, float or complex. A Python int is always a polynomial."""

    scalar: Scalar
    python: bool = False

    @property
    def dtype(self) -> DType:
        return dtype_of(self.scalar)


@dataclass(frozen=True, eq=False)
class Array:
    view: View
    whole: bool = False  # it is the buffer's own array object, rather than a view of it
    writeable: bool = True

    @staticmethod
    def of(buffer: SSAValue) -> Array:
        return Array(View.whole(buffer), whole=True)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.view)

    @property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def ndim(self) -> int:
        return len(self.view.shape)

    @property
    def size(self) -> Poly:
        return product(self.view.shape)

    def viewed(self, view: View) -> Array:
        return Array(view, writeable=self.writeable)


@dataclass(frozen=True, eq=False)
class Bfloat16Array:
    """It is no `Array`, so that no rule can take its bits for numbers."""

    bits: Array  # of uint16

    @staticmethod
    def of(bits: Value) -> Bfloat16Array:
        if not isinstance(bits, Array):
            raise Unsupported("a bfloat16 scalar is not compiled; convert with `astype(np.float32)` first")
        return Bfloat16Array(bits)


def python_int(value: Poly) -> int | Number:
    constant = value.constant
    return Number(value, python=True) if constant is None else constant


def is_sentinel(value: Value) -> bool:
    """An integer constant such as `sys.maxsize`, beyond any Python int that compiled code computes."""
    return type(value) is int and abs(value) >= 2**62 + 2**61


def is_number(value: Value) -> bool:
    return isinstance(value, Number) or type(value) in (bool, int, float, complex)
