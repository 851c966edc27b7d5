"""What operators mean for each kind of value."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fusile.analysis.aliasing import memory_of
from fusile.dialects.array import Scalar
from fusile.dialects.poly import ONE, ZERO
from fusile.frontends.python import arithmetic, masks, registry
from fusile.frontends.python.encoded.values import Encoded, first_encoded
from fusile.frontends.python.heap.values import Ref, class_of, family_of, has_own_class, is_on_heap
from fusile.frontends.python.objects import (
    CValue,
    DictValue,
    DictView,
    Iteration,
    ListValue,
    Opaque,
    Range,
    items_of,
)
from fusile.frontends.python.selection import Selection, is_lazy
from fusile.frontends.python.sparse import dispatch
from fusile.frontends.python.sparse.values import Wrapper
from fusile.frontends.shared import elementwise, integers, reductions, views
from fusile.frontends.shared.builder import literal
from fusile.frontends.shared.values import (
    Array,
    Bfloat16Array,
    Number,
    Numeric,
    Raises,
    Unsupported,
    Value,
    is_number,
    python_int,
    require_numpy,
    settled,
)
from fusile.library.releases import numpy_is_from
from fusile.operations import BOOL, COMPLEX128, FLOAT64, INT64, PYTHON_OPERATORS
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_CONSTANT_TYPES = (bool, int, float, complex, str, bytes, type(None), type(Ellipsis))


def is_constant(value: Value) -> bool:
    if isinstance(value, tuple):
        return not has_own_class(value) and all(map(is_constant, value))
    builtin_class = isinstance(value, type) and value.__module__ in ("builtins", "numpy")
    return type(value) in _CONSTANT_TYPES or isinstance(value, np.dtype) or builtin_class


def fold(function: Callable[..., Any], *operands: Any, **keywords: Any) -> Value:
    """The constant that the function gives for constants."""
    result: Value = run_now(function, *operands, **keywords)
    return result


def run_now(function: Callable[..., Any], *operands: Any, **keywords: Any) -> Any:
    """A call on real objects. If it raises, so would the user's."""
    try:
        return function(*operands, **keywords)
    except Exception:
        raise Raises from None


def describe(value: Value) -> str:
    if isinstance(value, Opaque):
        if type(value.thing) is np.ndarray:
            return f"an array of dtype {value.thing.dtype}" + (
                "" if value.thing.flags.aligned else " that is unaligned"
            )
        return "a record" if isinstance(value.thing, np.void) else _one(type(value.thing))
    if isinstance(value, Bfloat16Array):
        return "an array of dtype bfloat16"
    if isinstance(value, Encoded):
        return value.description
    if isinstance(value, Wrapper):
        return f"a {value.class_name}"
    if (kind := class_of(value)) is not None:
        return _one(kind)
    names = {Array: "an array", Number: "a number", Ref: "an object", Iteration: "an iterator"}
    names[CValue] = "a value of `ctypes`"
    return names.get(type(value), _one(type(value)))


def _one(kind: type) -> str:
    return f"{'an' if kind.__name__[:1].lower() in 'aeio' else 'a'} {kind.__name__}"


def is_array(value: Value) -> bool:
    return isinstance(value, Array | Selection | Wrapper | Bfloat16Array)


def numeric(t: Tracer, value: Value) -> Numeric:
    """A number or an array, from anything that NumPy would take for one."""
    value = settled(value)
    if family_of(value) in ("list", "tuple", "deque") or isinstance(value, Range):
        value = t.call(np.array, value)
    if not (is_number(value) or isinstance(value, Array)):
        raise Unsupported(f"{describe(value)} is used as an array; only plain numeric arrays are compiled")
    return value


def as_array(t: Tracer, value: Value) -> Array:
    return elementwise.as_array(t.b, numeric(t, value))


def are_apart(t: Tracer, first: Array, second: Array) -> bool:
    """Whether it is plain that they share no memory."""
    slots = (t.inputs.buffers.get(memory_of(each.view.buffer)) for each in (first, second))
    guards = (t.inputs.slots[slot].guard for slot in slots if slot is not None)
    groups = {guard.group for guard in guards if isinstance(guard, sig.Array)}
    return len(groups) == 2 or elementwise.is_separate(t.b, first, second)


def truth(t: Tracer, value: Value) -> Scalar:
    value = value.apply(t, "truth", value) if isinstance(value, Encoded) else settled(value)
    if isinstance(value, Array):
        if not t.b.facts.equal(value.size, 1):
            if not numpy_is_from("2.2"):  # an empty array was false
                t.b.exit_unless(t.b.at_least(value.size, 1))
            t.b.require(
                t.b.test("equal", value.size, ONE),
                ValueError,
                "The truth value of an array of {} elements is ambiguous",
                value.size,
            )
        value = views.load(t.b, value)
    if isinstance(value, Number):
        if value.python and value.dtype == INT64:
            return arithmetic.compare_integers(t.b, "not_equal", views.as_index(t.b, value), ZERO)
        return t.b.convert(value.scalar, BOOL)
    if is_on_heap(value) or has_own_class(value) or isinstance(value, DictValue | DictView):
        return t.truth(t.call(t.rule("truth of object"), value))
    if (items := items_of(value)) is not None:
        return literal(len(items) > 0, BOOL)
    if is_constant(value) or isinstance(value, registry.CALLABLES):
        return literal(bool(value), BOOL)
    raise Unsupported(f"the truth value of {describe(value)} is not compiled")


def unary(t: Tracer, name: str, value: Value) -> Value:
    if is_constant(value):
        return fold(PYTHON_OPERATORS[name], value)
    if isinstance(value, Number) and value.python:
        is_itself = name == "positive" and value.dtype == FLOAT64  # which matters for a NaN
        return value if is_itself else arithmetic.unary(t.b, name, value)
    if isinstance(value, Wrapper):
        return dispatch.apply(t, f".{name}", value)
    if isinstance(value, Encoded):
        return value.apply(t, "operator", name, value)
    if family_of(value) is not None:
        return t.call(t.rule("unary on object"), value, name)
    return masks.ufunc(t, name, value)


def _grows_text(t: Tracer, name: str, left: Value, right: Value) -> bool:
    """Whether strings are joined in a loop. Folded to a constant, the result could differ on each trip."""
    is_text = name == "add" and type(left) is str and type(right) is str
    return is_text and bool(t.frame.loops) and t.request.native and not t.frame.is_prelude


def binary(t: Tracer, name: str, left: Value, right: Value) -> Value:
    if _grows_text(t, name, left, right) and t.heap.knowledge.is_eager:
        t.inputs.was_eager = True
    elif is_constant(left) and is_constant(right):
        for each in (left, right) if name not in ("equal", "not_equal") else ():
            if isinstance(each, str):
                t.heap.note_text(each)
        return fold(PYTHON_OPERATORS[name], left, right)
    is_object = family_of(left) or family_of(right)
    if is_object and (result := t.call(t.rule("binary on object"), left, right, name)) is not UNBOUND:
        return result
    if isinstance(left, Wrapper) or isinstance(right, Wrapper):
        return dispatch.apply(t, f".{name}", left, right)
    if encoded := first_encoded(left, right):
        return encoded.apply(t, "operator", name, left, right)
    if isinstance(left, Bfloat16Array) or isinstance(right, Bfloat16Array):
        return t.call(getattr(np, name), left, right)
    if not isinstance(left, Array | Selection) and not isinstance(right, Array | Selection):
        if name in ("equal", "not_equal") and (left is None or right is None):
            numeric(t, right if is_constant(left) else left)
            return name == "not_equal"
        left, right = numeric(t, left), numeric(t, right)
        if elementwise.is_python(left):
            # np.float64 is a float, so a Python complex on its left does the work.
            taken = elementwise.dtype_of(left) == COMPLEX128 and elementwise.dtype_of(right) == FLOAT64
            if elementwise.is_python(right) or (
                taken and name in ("add", "subtract", "multiply", "divide", "power")
            ):
                return arithmetic.binary(t.b, name, left, right)
    if name == "matmul":
        return reductions.matmul(t.b, as_array(t, left), as_array(t, right))
    if name == "power" and _once_had_another_dtype(left, right):
        require_numpy("2.3", "`**` of an array and a scalar of a wider type")
    if (
        name == "power"
        and isinstance(left, Array | Selection)
        and is_number(right)
        and elementwise.is_python(right)
    ):
        kind = (left.values if isinstance(left, Selection) else left).dtype.kind
        if kind == "b" and elementwise.dtype_of(right) == INT64:
            right = views.static_int(t.b, right, "the exponent of a boolean array")
        shortcuts: dict[tuple[type, Numeric], str] = {(int, 2): "square"}
        if kind in "fc":
            shortcuts |= {(int, -1): "reciprocal", (float, 0.5): "sqrt"}
        if shortcut := shortcuts.get((type(right), right)):
            return masks.ufunc(t, shortcut, left)
    return masks.ufunc(t, name, left, right)


def _once_had_another_dtype(base: Value, exponent: Value) -> bool:
    """Whether NumPy before 2.3 may give another dtype: it had shortcuts for exponents such as 2 or 2.0."""
    is_scalar = is_number(exponent) or (isinstance(exponent, Array) and not exponent.ndim)
    if numpy_is_from("2.3") or not (isinstance(base, Array | Selection) and is_scalar):
        return False
    values, kind = base.values if isinstance(base, Selection) else base, elementwise.dtype_of(exponent).kind
    if elementwise.is_python(exponent):
        return values.dtype.kind == "b" and kind == "f"
    former = np.dtype(np.float64) if values.dtype.kind in "iu" and kind == "f" else values.dtype
    return bool(elementwise.common_dtype([values, exponent]) != former)


def in_place(t: Tracer, name: str, left: Value, right: Value) -> Value:
    left = settled(left)
    if family_of(left) and (result := t.call(t.rule("update of object"), left, right, name)) is not UNBOUND:
        return result
    if isinstance(left, Bfloat16Array):
        raise Unsupported("it changes an array of dtype bfloat16")
    if isinstance(left, Wrapper) or (isinstance(left, Array) and isinstance(right, Wrapper)):
        return dispatch.apply(t, " in place", name, left, right)
    if encoded := first_encoded(left, right):
        return encoded.apply(t, "in place", name, left, right)
    result = binary(t, name, left, right if name == "matmul" else elementwise.fitted_to(t.b, left, right))
    return elementwise.write_result(t.b, left, settled(result)) if isinstance(left, Array) else result


def update_item(t: Tracer, name: str, old: Value, right: Value) -> Value:
    """`in_place` for an item that is stored back at once, so that `x[mask] += 1` stays lazy."""
    if not (is_lazy(old) and (is_number(right) or is_lazy(right))):
        return in_place(t, name, old, right)
    result = binary(t, name, old, right)
    if not is_lazy(result):
        return elementwise.write_result(t.b, settled(old), result)
    if not np.can_cast(result.values.dtype, old.values.dtype, "same_kind"):
        raise Raises
    return result


def is_identical(t: Tracer, left: Value, right: Value) -> Value:
    families = {family_of(left), family_of(right)}
    if left is not right and not families & {None, "text", "tuple"}:
        return arithmetic.python_number(t.b, t.heap.is_identical(left, right))
    if families == {"tuple"} and t.tuples.are_followed:
        is_decided = left is right or class_of(left) is not class_of(right)
        return (
            left is right if is_decided else arithmetic.python_number(t.b, t.tuples.is_identical(left, right))
        )
    for one, other in ((left, right), (right, left)):
        if is_number(other) and t.nans.is_known_nan(one):
            return arithmetic.python_number(t.b, t.nans.is_one_nan(one, other))
    if len(families) == 2 and all(
        family_of(each) or is_number(each) or is_array(each) for each in (left, right)
    ):
        return False
    for one, other in ((left, right), (right, left)):
        singleton = one is None or one is Ellipsis or isinstance(one, type | np.ufunc)
        if singleton or (type(one) is bool and not (isinstance(other, Number) and other.python)):
            return one is other
    if left is right and isinstance(left, Array | Opaque | ListValue | DictValue | Ref | Wrapper):
        return True
    raise Unsupported("`is` is not compiled for numbers, strings and arrays")


def length(t: Tracer, value: Value) -> Value:
    if is_lazy(value):
        return masks.count(t, value)
    value = settled(value)
    if isinstance(value, Array) and value.ndim:
        return python_int(value.shape[0])
    if isinstance(value, Encoded):
        return value.apply(t, "len", value)
    if isinstance(value, Range):
        return python_int(integers.range_length(t.b, value.start, value.stop, value.step))
    value = value.mapping if isinstance(value, DictView) else value
    if isinstance(value, str | bytes):
        t.heap.note_text(value)
        return len(value)
    if (items := value.entries if isinstance(value, DictValue) else items_of(value)) is not None:
        return len(items)
    if family_of(value):
        return t.on(value, "len")
    if isinstance(value, Array) or is_number(value):
        raise Raises
    raise Unsupported(f"the length of {describe(value)} is not compiled")
