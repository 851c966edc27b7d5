"""Numba's names for types, as signatures, `jitclass` and `overload` use them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fusile.library.numba import numbers
from fusile.library.numba.calls import Kind, kind_of
from fusile.numba.lacking import missing_from


class Signature(NamedTuple):
    return_type: Type | None
    args: tuple[Type, ...]


@dataclass(frozen=True)
class Type:
    def __call__(self, *args: Any) -> Any:
        """A signature with this type as its result, as in `float64(int64, int64)`."""
        return Signature(self, args)

    def __getitem__(self, axes: Any) -> Array:
        steps = [each.step for each in (axes if isinstance(axes, tuple) else (axes,))]
        return Array(self, len(steps), "C" if steps[-1] == 1 else "F" if steps[0] == 1 else "A")


@dataclass(frozen=True, repr=False)
class _Scalar(Type):
    name: str

    def __call__(self, *args: Any) -> Any:
        """A signature or, given a number, that number in this type."""
        is_cast = len(args) == 1 and not isinstance(args[0], Type)
        return numbers.cast(self.dtype.type, args[0]) if is_cast else Signature(self, args)

    def __repr__(self) -> str:
        return self.name

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.name)

    @property
    def bitwidth(self) -> int:
        return 8 * self.dtype.itemsize


class Boolean(_Scalar):
    """The type of a bool. It casts a value, and makes signatures and array types, as `Integer` does."""


class Number(_Scalar):
    pass


class Integer(Number):
    """A type such as `i8`. `i8(x)` casts, `i8(i8, i8)` is a signature, and `i8[:]` an array type."""

    @property
    def signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def minval(self) -> int:
        return int(np.iinfo(self.dtype).min)

    @property
    def maxval(self) -> int:
        return int(np.iinfo(self.dtype).max)


class Float(Number):
    """A type such as `f8`. `f8(x)` casts, `f8(f8, f8)` is a signature, and `f8[:, ::1]` an array type."""


class Complex(Number):
    """A type such as `c16`. `c16(x)` casts, `c16(c16)` is a signature, and `c16[:]` an array type."""


@dataclass(frozen=True)
class Array(Type):
    dtype: Type
    ndim: int
    layout: str
    readonly: bool = False
    aligned: bool = True

    def __repr__(self) -> str:
        return f"array({self.dtype}, {self.ndim}d, {self.layout})"

    @property
    def mutable(self) -> bool:
        return not self.readonly

    def copy(self, **changes: Any) -> Array:
        return replace(self, **changes)


@dataclass(frozen=True)
class BaseTuple(Type):
    types: tuple[Type, ...]

    def __len__(self) -> int:
        return len(self.types)

    def __iter__(self) -> Any:
        return iter(self.types)

    def __getitem__(self, place: Any) -> Any:
        return self.types[place]

    @property
    def count(self) -> int:
        return len(self.types)


class Tuple(BaseTuple):
    def __init__(self, types: Any) -> None:
        super().__init__(tuple(types))


class UniTuple(BaseTuple):
    def __init__(self, dtype: Type, count: int) -> None:
        super().__init__((dtype,) * count)

    @property
    def dtype(self) -> Type:
        return self.types[0]


class Opaque(Type):
    """A type whose details Fusile finds from the values, such as a `deferred_type`. Arguments are ignored."""

    def __init__(self, *parts: Any, **named: Any) -> None:
        pass

    def __repr__(self) -> str:
        return type(self).__name__

    def define(self, actual: Type) -> None:
        """Completes a `deferred_type` in Numba. Here it does nothing."""


class NoneType(Opaque):
    """`void`: the type of None, and the result in a signature of a function that returns nothing."""


class Omitted(Opaque):
    pass


class UnicodeType(Opaque):
    """The type of a `str`."""


class List(Opaque):
    pass


class DictType(Opaque):
    pass


class Set(Opaque):
    pass


class Optional(Opaque):
    """`optional(kind)`: that type or None. In a signature, it lets any argument through as it is."""


class FunctionType(Opaque):
    def __init__(self, signature: Signature) -> None:
        vars(self)["signature"] = signature


class Literal:
    """An overload that refuses plain types is asked again, with these for its constant arguments."""

    literal_value: Any


class IntegerLiteral(Literal, Integer):
    pass


class BooleanLiteral(Literal, Boolean):
    pass


class StringLiteral(Literal, UnicodeType):
    pass


def literal(value: int | str) -> Any:
    """The type of this constant."""
    kind = {bool: BooleanLiteral, int: IntegerLiteral, str: StringLiteral}[type(value)]
    made = kind("bool" if isinstance(value, bool) else "int64")
    vars(made)["literal_value"] = value
    return made


def unliteral(kind: Type) -> Type:
    return typeof(kind.literal_value) if isinstance(kind, Literal) else kind


@dataclass(frozen=True)
class CPointer(Type):
    dtype: Type


ListType = List
Record = deferred_type = Opaque
optional = Optional

boolean = bool_ = b1 = Boolean("bool")
int8 = i1 = char = Integer("int8")
int16 = i2 = short = Integer("int16")
int32 = i4 = intc = Integer("int32")
int64 = i8 = intp = int_ = long_ = longlong = ssize_t = Integer("int64")
uint8 = u1 = uchar = byte = Integer("uint8")
uint16 = u2 = ushort = Integer("uint16")
uint32 = u4 = uintc = Integer("uint32")
uint64 = u8 = uintp = uint = ulong = ulonglong = size_t = Integer("uint64")
float16 = Float("float16")
float32 = f4 = Float("float32")
float64 = f8 = double = float_ = Float("float64")
complex64 = c8 = Complex("complex64")
complex128 = c16 = Complex("complex128")
void = none = NoneType()
unicode_type = string = UnicodeType()
pyobject = Opaque()
voidptr = CPointer(void)

signed_domain = frozenset((int8, int16, int32, int64))
unsigned_domain = frozenset((uint8, uint16, uint32, uint64))
integer_domain = signed_domain | unsigned_domain
real_domain, complex_domain = frozenset((float32, float64)), frozenset((complex64, complex128))
number_domain = integer_domain | real_domain | complex_domain

_SCALARS = {each.name: each for each in list(globals().values()) if isinstance(each, _Scalar)}
_BY_CLASS = {"NoneType": none, "str": string, "list": List(), "dict": DictType(), "set": Set()}


def from_dtype(dtype: Any) -> Type:
    """The type of an element of an array of this dtype."""
    return of_kind(np.dtype(dtype).name)


def typeof(value: Any) -> Type:
    """The type that a compiled function sees for this value, such as `float64` or `array(int64, 1d, C)`."""
    return of_kind(kind_of(value))


def of_kind(kind: Kind) -> Type:
    match kind:
        case ("array", dtype, ndim, layout):
            return Array(of_kind(dtype), ndim, layout)
        case ("literal", value):
            return literal(value)  # type: ignore[no-any-return]
        case ("tuple", *items):
            parts = list(map(of_kind, items))
            return UniTuple(parts[0], len(parts)) if len({*parts}) == 1 else Tuple(parts)
    return _SCALARS.get(str(kind)) or _BY_CLASS.get(str(kind)) or pyobject


def dtype_of(kind: Type | None) -> np.dtype[Any] | None:
    """NumPy's dtype for the type of a number or a bool; None for any other."""
    return kind.dtype if isinstance(kind, _Scalar) else None


def signature_of(given: Any) -> Signature:
    """Reads a signature in any of Numba's forms: a string, `result(*args)`, or the arguments' types alone."""
    if isinstance(given, str):
        given = eval(given, {"__builtins__": {}}, globals())  # it is the program's own code
    if isinstance(given, Signature):
        return given
    parts = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(each, Type) for each in parts):
        raise TypeError(f"{given!r} is no signature")
    return Signature(None, parts)


__getattr__ = missing_from("numba.types")
