"""What a front end knows of a value while it builds a program.

Anything known entirely at compile time stands for itself: Python numbers, strings, None, dtypes, and
tuples and slices of values. A `Symbolic` stands for the rest.
"""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import EllipsisType, ModuleType, UnionType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeGuard, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from fusile.dialects.array import Scalar, Shape, View, dtype_of
from fusile.dialects.poly import Poly, product
from fusile.library.releases import numpy_is_from
from fusile.operations import DType

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from fusile.frontends.shared.builder import Builder
    from fusile.frontends.shared.joining import Generaliser
    from fusile.frontends.shared.patterns import Pattern

# They tell a list or an array that an expression or a loop has made from one that it has only found.
SERIALS = itertools.count()


class Unsupported(Exception):
    """The program cannot be compiled. The message tells the user why, in their terms."""

    place: tuple[str, int] | None = None
    # What a front end notes of each statement that the exception passes through, innermost first.
    trail: tuple[Any, ...] = ()


class Raises(Exception):
    """Running this would raise, so Python should run it and word the error."""


class PathEnds(Exception):
    """Control has left the block being built, so there is nothing more to add to it."""


class Symbolic:
    """A value that is known only at run time. Its methods say how it passes through branches and loops.

    By default it cannot be passed: it survives a join only if every edge has this very one, made before the
    paths split. A kind that can be passed overrides `kind` and `cover`.
    """

    varies_in_loops: ClassVar[bool] = False  # if so, a loop that assigns it carries it from the first guess

    @abstractmethod
    def is_in_sight(self, join: Generaliser) -> bool:
        """Whether all that this value refers to can still be used after the join."""

    def is_same(self, other: Value) -> bool:
        return self is other

    def kind(self, b: Builder) -> Hashable:
        """Values of one kind share a pattern. Values of several become a `Union`."""
        return id(self)

    def cover(self, join: Generaliser, samples: Sequence[Self]) -> Pattern[Builder, Self]:
        """A pattern that all the samples fit. The samples, and all values bound later, are of this kind."""
        return join.fixed(self)

    def settled(self) -> Value:
        """The same value, with any IR that was deferred for it now built."""
        return self


PythonNumber: TypeAlias = bool | int | float | complex
Constant: TypeAlias = PythonNumber | str | bytes | EllipsisType | DType | type | None
LibraryObject: TypeAlias = ModuleType | UnionType | np.finfo | np.iinfo | Callable[..., Any]
Value: TypeAlias = Symbolic | Constant | LibraryObject | slice | tuple["Value", ...]


@dataclass(frozen=True, eq=False)
class Number(Symbolic):
    """A NumPy scalar or, if `python`, a bool, int, float or complex. A Python int is always a polynomial."""

    scalar: Scalar
    python: bool = False
    origin: Scalar | None = None  # the address of the NaN object that it may be, or 0 at run time

    varies_in_loops = True

    @property
    def dtype(self) -> DType:
        return dtype_of(self.scalar)

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.scalar, self.origin)

    def is_same(self, other: Value) -> bool:
        if not isinstance(other, Number) or self.origin is not other.origin:
            return False
        return self.scalar == other.scalar and self.python == other.python and self.dtype == other.dtype

    def kind(self, b: Builder) -> Hashable:
        return Number, self.dtype, self.python

    def cover(self, join: Generaliser, samples: Sequence[Number]) -> Pattern[Builder, Number]:
        return join.number(samples)


@dataclass(frozen=True, eq=False)
class Array(Symbolic):
    view: View
    whole: bool = False  # it is the buffer's own array object, rather than a view of it
    writeable: bool = True
    serial: int = field(default_factory=SERIALS.__next__, repr=False)

    varies_in_loops = True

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

    def memory_order(self, b: Builder) -> tuple[int, ...]:
        """Outermost axis first. Axes along which it does not move keep their places."""
        from fusile.frontends.shared.views import stride_sizes

        sizes = stride_sizes(b, self.view)
        moving = iter(sorted((n for n in range(self.ndim) if sizes[n]), key=lambda n: -sizes[n]))
        return tuple(next(moving) if size else n for n, size in enumerate(sizes))

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.view, join.b.view_ids.counters_in(self))

    def kind(self, b: Builder) -> Hashable:
        return Array, self.dtype, self.memory_order(b), self.writeable

    def cover(self, join: Generaliser, samples: Sequence[Array]) -> Pattern[Builder, Array]:
        return join.array(samples)


@dataclass(frozen=True, eq=False)
class Bfloat16Array(Symbolic):
    """Deliberately not an `Array`, so that no rule mistakes its bits for numbers."""

    bits: Array  # of uint16

    @staticmethod
    def of(bits: Value) -> Bfloat16Array:
        if not isinstance(bits, Array):
            raise Unsupported("a bfloat16 scalar is not compiled; convert with `astype(np.float32)` first")
        return Bfloat16Array(bits)

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.bits)

    def cover(self, join: Generaliser, samples: Sequence[Self]) -> Pattern[Builder, Self]:
        return join.fixed(self, "a bfloat16 array")


@dataclass(frozen=True, eq=False)
class Union(Symbolic):
    """One of several values of different kinds; `tag` says which."""

    tag: Poly
    alternatives: dict[int, Value]

    varies_in_loops = True

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.tag, *self.alternatives.values())


Numeric: TypeAlias = Array | Number | PythonNumber
T = TypeVar("T")


def narrowed(value: Value, kind: type[T]) -> T:
    """Narrow the type of a value that the front end made itself. A user's value needs a real test instead."""
    assert isinstance(value, kind), f"{type(value).__name__} where {kind.__name__} was expected"
    return value


def settled(value: Value) -> Value:
    if isinstance(value, Symbolic):
        return value.settled()
    return settled_items(value) if isinstance(value, tuple) else value


def settled_items(items: tuple[Value, ...]) -> tuple[Value, ...]:
    """The same tuple, if all its items are settled already."""
    built = tuple(map(settled, items))
    return items if all(new is old for new, old in zip(built, items)) else tuple.__new__(type(items), built)


def python_int(value: Poly) -> int | Number:
    constant = value.constant
    return Number(value, python=True) if constant is None else constant


def is_sentinel(value: Value) -> TypeGuard[int]:
    """An integer constant such as `sys.maxsize`, beyond any Python int that compiled code computes."""
    return type(value) is int and abs(value) >= 2**62 + 2**61


def is_nan(value: Value) -> bool:
    """Whether it is a NaN that is known when compiling."""
    return type(value) is float and math.isnan(value)


def is_number(value: Value) -> TypeIs[Number | PythonNumber]:
    return isinstance(value, Number) or type(value) in (bool, int, float, complex)


def require_numpy(release: str, subject: str) -> None:
    """Leave the call to NumPy if it is older than `release`, in which the behaviour changed."""
    if not numpy_is_from(release):
        raise Unsupported(f"{subject} is only compiled from NumPy {release} on")
