"""NumPy's functions and methods, where an argument or the dtype is encoded.

A rule for plain arrays knows nothing of NaT or of fields, so each function that compiles needs a handler.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from fusile.frontends.python import operators, registry
from fusile.frontends.python.encoded.values import Encoded, Packed
from fusile.frontends.python.objects import DictValue, ListValue, items_of
from fusile.frontends.python.registry import names_of
from fusile.frontends.shared import views
from fusile.frontends.shared.values import Array, Number, Union, Unsupported, Value
from fusile.operations import DType
from fusile.runtime import encodings

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

# A handler takes the tracer, the rule for plain arrays (`known`, throughout), and the call's arguments.
Handler: TypeAlias = Callable[..., Value]
H = TypeVar("H", bound=Handler)

_HANDLERS: dict[str, Handler] = {}
_NUMERIC_LIBRARIES = ("numpy.", "scipy.", "math.", "@", ".ufunc.", "ufunc", "scalar_type")


def handles(*names: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        _HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


def both_forms(*names: str) -> list[str]:
    """The names of the rules for `np.name(a)` and for `a.name()`."""
    return [f"{owner}.{name}" for name in names for owner in ("numpy", "")]


def _numeric_names(known: Value) -> list[str]:
    """The rule's names, if it is written for numbers and plain arrays. Otherwise the list is empty."""
    return [name for name in names_of(known) if name.startswith(_NUMERIC_LIBRARIES) or name.rfind(".") == 0]


def _leaves(values: Sequence[Value]) -> Iterator[Value]:
    for value in values:
        items = tuple(value.entries.values()) if isinstance(value, DictValue) else items_of(value)
        yield from [value] if items is None else _leaves(items)


def _names_a_dtype(value: Value) -> bool:
    """Whether the value may be, or spell, the dtype of a record or a time."""
    if type(value) is str:
        return (
            value.lstrip("<=").startswith(("M8", "m8", "datetime64", "timedelta64"))
            or "8," in value
            or "4," in value
        )
    if isinstance(value, np.dtype):
        return value.kind in "mMV"
    if isinstance(value, ListValue):
        return bool(value.items) and all(
            type(each) is tuple and type([*each, 0][0]) is str for each in value.items
        )
    return value is np.datetime64 or value is np.timedelta64 or isinstance(value, DictValue)


def concerns(known: Value, values: Sequence[Value]) -> bool:
    """Whether a call of the rule with these arguments must go through `call`."""
    return bool(_numeric_names(known)) and (
        any(map(_names_a_dtype, values)) or any(isinstance(each, Encoded) for each in _leaves(values))
    )


def call(t: Tracer, known: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
    registry.import_package("encoded")  # for its handlers
    names = _numeric_names(known)
    handler = next((_HANDLERS[name] for name in names if name in _HANDLERS), None)
    if not t.request.native:
        raise Unsupported("records, dates and durations are only compiled for the CPU")
    if handler is not None:
        try:
            inspect.signature(handler).bind(t, known, *arguments, **keywords)
        except TypeError:
            pass
        else:
            return handler(t, known, *arguments, **keywords)
    return on_copies(t, known, *arguments, **keywords)


def on_copies(t: Tracer, known: Value, /, *arguments: Value, **keywords: Value) -> Value:
    """Calls the plain rule on aligned copies of any unaligned operands, or else refuses the call.

    The copies are read-only, so that a write to one, or a view of one among the results, is refused too.
    """
    from fusile.frontends.python.encoded.syntax import readable

    given = (*arguments, *keywords.values())
    unaligned = [each for each in _leaves(given) if isinstance(each, Packed) and each.dtype.names is None]
    if not unaligned:
        raise refusal(known, given)

    def aligned(value: Value) -> Value:
        if (items := items_of(value)) is None or not any(isinstance(each, Packed) for each in _leaves(items)):
            return readable(t, value)
        return (
            ListValue(tuple(map(aligned, items)))
            if isinstance(value, ListValue)
            else tuple(map(aligned, items))
        )

    result = t.call(
        known, *map(aligned, arguments), **{name: aligned(each) for name, each in keywords.items()}
    )
    if _may_be_a_copy(result):
        raise refusal(known, unaligned)
    return result


def _may_be_a_copy(result: Value) -> bool:
    if isinstance(result, Union):
        return any(map(_may_be_a_copy, result.alternatives.values()))
    if (items := items_of(result)) is not None:
        return any(map(_may_be_a_copy, items))
    bits = result.bits if isinstance(result, Encoded) else result
    return isinstance(bits, Array) and not bits.writeable


def refusal(known: Value, given: Sequence[Value]) -> Unsupported:
    name = _numeric_names(known)[0].replace("@", ".").replace("numpy.", "np.")
    use = f"`{name}`" if "." in name else "this call"
    culprit = next((each for each in _leaves(given) if isinstance(each, Encoded)), None)
    if culprit is None:
        return Unsupported(f"{use} is not compiled for this dtype")
    if isinstance(culprit, Packed):
        remedy = (
            "use its fields" if culprit.dtype.names else "copy it first, or make the dtype with `align=True`"
        )
    else:
        remedy = "convert it with `astype(np.int64)` first"
    return Unsupported(f"{use} is not compiled in this way for {culprit.description}; {remedy}")


def spelled(t: Tracer, value: Value) -> Any:
    """The Python object that describes a dtype."""
    if isinstance(value, DictValue):
        return {key: spelled(t, each) for key, each in value.entries.items()}
    if (items := items_of(value)) is not None:
        return (list if isinstance(value, ListValue) else tuple)(spelled(t, each) for each in items)
    if isinstance(value, Number):
        return views.static_int(t.b, value, "a part of the dtype")
    if not operators.is_constant(value):
        raise Unsupported(f"{operators.describe(value)} is used as a dtype; use a plain NumPy type")
    return value


def dtype_of(t: Tracer, value: Value, default: DType | None = None) -> DType:
    if value is None and default is not None:
        return default
    dtype: DType = operators.run_now(np.dtype, spelled(t, value))
    if not encodings.is_readable(dtype):
        raise Unsupported(
            f"the dtype {dtype} is not compiled; use numbers, times, or records without objects"
        )
    return dtype
