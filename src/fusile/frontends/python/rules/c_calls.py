"""Calls of `ctypes` functions that have their `argtypes`, and the ways to give them an array."""

import ast
import ctypes
from typing import Any

import numpy as np

from fusile.dialects import array
from fusile.dialects.array import Scalar, Table, View
from fusile.dialects.poly import ZERO
from fusile.frontends.python import arithmetic, exits, operators
from fusile.frontends.python.objects import CValue, Method, Opaque, items_of
from fusile.frontends.python.registry import Rule, rule
from fusile.frontends.python.rules.layouts import contiguous
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.python.wide import Unsigned
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Number, Raises, Unsupported, Value, is_number
from fusile.operations import BOOL, FLOAT64, INT64, UINT64, DType
from fusile.runtime import c_functions
from fusile.runtime import signature as sig

_NUMBERS = "?bBhHiIlLqQfd"  # as `ctypes` and NumPy both spell them
_C_CONTIGUOUS, _F_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x2, 0x100, 0x400
_SHOWN = "arrays that C has seen"  # the key under which the builder remembers them


def _is_kind_of(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _number_type(kind: Any) -> DType | None:
    """The dtype of one of `ctypes`' own number types. None for a subclass, which may convert differently."""
    is_simple = _is_kind_of(kind, ctypes._SimpleCData) and kind.__module__ == "ctypes"
    return np.dtype(np.dtype(kind._type_).name) if is_simple and kind._type_ in _NUMBERS else None


def _is_pointer_type(kind: Any) -> bool:
    return kind is ctypes.c_void_p or (
        _is_kind_of(kind, ctypes._Pointer) and _number_type(kind._type_) is not None
    )


@rule("@ctypes")
def _interface(t: Tracer, source: Value) -> Value:
    if not isinstance(source, Array):
        raise Raises
    return CValue(source, None)


@rule("C attribute")
def _attribute(t: Tracer, owner: CValue, name: str) -> Value:
    if owner.kind is not None or name not in ("data", "data_as"):
        raise Unsupported(f"`.{name}` of an object of `ctypes` is not compiled")
    return CValue(owner.contents, int) if name == "data" else Method(Rule(_data_as), owner)


def _data_as(t: Tracer, interface: CValue, obj: Value) -> Value:
    if not _is_pointer_type(obj):
        raise Unsupported("`data_as` is only compiled for pointers to numbers, and for `c_void_p`")
    return CValue(interface.contents, obj)


@rule("ctypes.POINTER")
def _pointer_type(t: Tracer, kind: Any, /) -> Any:
    if _number_type(kind) is None:
        raise Unsupported("`POINTER` is only compiled for types of numbers")
    return ctypes.POINTER(kind)


def _enter_constructor(name: str, kind: type) -> None:
    @rule(f"ctypes.{name}")
    def construct(t: Tracer, value: Value, /) -> Value:
        converted = _argument(t, value, kind)
        return CValue(converted if isinstance(converted, Array) else Number(converted), kind)


for _name, _kind in vars(ctypes).items():
    if _name.startswith("c_") and (_kind is ctypes.c_void_p or _number_type(_kind) is not None):
        _enter_constructor(_name, _kind)


def _checked_array(t: Tracer, value: Value, kind: Any) -> Array:
    """The array, checked against an `ndpointer` type. Python raises the error if it does not fit."""
    flags = kind._flags_ or 0
    if not isinstance(value, Array) or flags & ~(_C_CONTIGUOUS | _F_CONTIGUOUS | _ALIGNED | _WRITEABLE):
        raise Unsupported("this argument for an `ndpointer` is not compiled")
    is_other_type = kind._dtype_ is not None and kind._dtype_ != value.dtype
    if is_other_type or kind._ndim_ not in (None, value.ndim) or (flags & _WRITEABLE and not value.writeable):
        raise Raises
    if kind._shape_ is not None:
        raise Unsupported("an `ndpointer` with a `shape` is not compiled")
    for flag, order in (_C_CONTIGUOUS, range(value.ndim)), (_F_CONTIGUOUS, range(value.ndim)[::-1]):
        if flags & flag:
            t.b.exit_unless(contiguous(t.b, value, order))
    return value


def _is_ndpointer(kind: Any) -> bool:
    return _is_kind_of(kind, np.ctypeslib.ndpointer().__bases__[0])


def _argument(t: Tracer, value: Value, kind: Any) -> Scalar | Array:
    dtype = _number_type(kind)
    if _is_ndpointer(kind):
        return _checked_array(t, value, kind)
    if isinstance(value, Opaque) and type(value.thing) is kind and not _is_kind_of(kind, ctypes._Pointer):
        t.inputs.read(sig.Attribute(value.slot, "__class__"))
        value = t.inputs.read(sig.Attribute(value.slot, "value"), "value")
    if isinstance(value, CValue):
        is_address = kind is ctypes.c_void_p and (value.kind in (None, int) or _is_pointer_type(value.kind))
        is_word = value.kind is int and dtype is not None and dtype.kind in "iu" and dtype.itemsize == 8
        if value.kind is kind or is_address or is_word:
            assert isinstance(value.contents, Array | Number)
            return value.contents if isinstance(value.contents, Array) else value.contents.scalar
    elif value is None and _is_pointer_type(kind):
        return ZERO
    elif is_number(value):
        number, is_python = elementwise.number(t.b, value), elementwise.is_python(value)
        is_integer = number.dtype.kind in "iu" or (number.dtype == BOOL and is_python)
        if dtype is not None and number.dtype.kind != "c" and (is_integer or dtype.kind in "fb"):
            wide = t.b.convert(number.scalar, FLOAT64) if dtype.kind == "f" else number.scalar
            return t.b.convert(wide, dtype)
        if kind is ctypes.c_void_p and is_integer and is_python:
            return t.b.convert(number.scalar, INT64)
    raise Unsupported(f"{operators.describe(value)} is not compiled as a `{kind.__name__}` for a C function")


def _declared(t: Tracer, function: Opaque) -> tuple[tuple[Any, ...], Any]:
    """The types of the parameters and of the result. Each is guarded, as is the function itself."""
    inputs, thing = t.inputs, function.thing
    if not (t.request.native and c_functions.is_plain(thing)):
        raise Unsupported("only a plain C function of `ctypes` is called directly, and only on the CPU")
    identity = sig.Slot(inputs.slots[function.slot].source, sig.Same(c_functions.FINGERPRINT))
    if all((each.source, each.guard) != (identity.source, identity.guard) for each in inputs.slots):
        inputs.guard(identity.source, identity.guard)
    inputs.pinned(sig.Attribute(function.slot, "_flags_"))
    parameters, result, check = (
        inputs.read(sig.Attribute(function.slot, name), name) for name in ("argtypes", "restype", "errcheck")
    )
    if check is not None or thing._flags_ != ctypes._FUNCFLAG_CDECL:  # type: ignore[attr-defined]
        raise Unsupported("a C function with `errcheck`, `use_errno` or the GIL is not called directly")
    if (kinds := items_of(parameters)) is None or not all(isinstance(each, type) for each in kinds):
        raise Unsupported("a C function is only called directly once it has its `argtypes`")
    if result not in (None, ctypes.c_void_p) and _number_type(result) is None:
        raise Unsupported(
            "a C function is only called directly if it gives a number, a `c_void_p` or nothing"
        )
    return kinds, result


@rule("C function")
def _call(t: Tracer, node: ast.expr | None, function: Opaque, *arguments: Value) -> Value:
    """C may read and write any array whose address it could know, also from an earlier call."""
    b, (kinds, result_kind) = t.b, _declared(t, function)
    if len(arguments) != len(kinds):
        raise Unsupported("a C function is given another number of arguments than it declares")
    address = elementwise.number(b, t.inputs.read(sig.Address(function.slot), "address")).scalar
    given = [_argument(t, *pair) for pair in zip(arguments, kinds)]
    operands = [each.view if isinstance(each, Array) else each for each in given]
    writeable = [
        each
        for each, kind in zip(operands, kinds)
        if isinstance(each, View) and _is_ndpointer(kind) and (kind._flags_ or 0) & _WRITEABLE
    ]
    passed = (Table(each.buffer) for each in operands if isinstance(each, View))
    shown = tuple(dict.fromkeys((*(b.recall(_SHOWN) or ()), *passed)))
    b.remember(_SHOWN, shown)
    result = Array.of(b.allocate((), _number_type(result_kind) or UINT64))
    targets: Any = (result.view, *writeable, *shown, Table(t.inputs.world))  # a table may be read-only
    b.add(array.CallOp.of(targets, array.C_FUNCTION, (address, *operands), "{}"))
    b.version += 1
    b.spoil()
    return None if result_kind is None else _as_python(t, views.load(b, result), result_kind, node)


def _as_python(t: Tracer, number: Number, kind: Any, node: ast.expr | None) -> Value:
    if number.dtype.kind in "fb":
        return Number(t.b.convert(number.scalar, FLOAT64 if number.dtype.kind == "f" else BOOL), python=True)
    if kind is ctypes.c_void_p:
        return t.choose(t.truth(number), lambda: Unsigned(number.scalar), lambda: None)
    if number.dtype == UINT64:
        return Unsigned(number.scalar)
    if number.dtype == INT64 and node is not None:  # Python takes over a huge one, and must not call again
        exits.note_done(t, node, Number(number.scalar, python=True))
    return arithmetic.to_int(t.b, number)
