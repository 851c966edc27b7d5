"""Arrays made from other arrays and from nested lists, and copies into existing ones."""

import functools
from collections.abc import Iterator

import numpy as np

from fusile.dialects.array import Shape
from fusile.dialects.poly import Poly, axis
from fusile.frontends.python import operators
from fusile.frontends.python.heap.sequences import SEQUENCES
from fusile.frontends.python.heap.values import family_of
from fusile.frontends.python.objects import Flat, Range, items_of
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import dtype_argument, flag
from fusile.frontends.python.rules.creating import unsafely_cast
from fusile.frontends.python.rules.layouts import axis_order, contiguous, either, order_letter
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, reductions, views
from fusile.frontends.shared.values import (
    Array,
    Number,
    Raises,
    Unsupported,
    Value,
    is_number,
    narrowed,
    python_int,
)
from fusile.operations import BOOL, FLOAT64, DType

_MOST_LISTED = 512  # each element of a list becomes an operation


def as_receiver(t: Tracer, receiver: Value, result: Value) -> Value:
    """A method of a NumPy scalar gives a scalar where that of an array gives a 0-d array."""
    from_scalar = isinstance(receiver, Number) and not receiver.python
    return reductions.as_result(t.b, narrowed(result, Array)) if from_scalar else result


def require_castable(source: DType, target: DType, casting: Value) -> None:
    if casting not in ("no", "equiv", "safe", "same_kind", "unsafe"):
        raise Unsupported("this `casting` is not compiled")
    if not operators.fold(np.can_cast, source, target, casting):
        raise Raises


def _leaves(t: Tracer, value: Value, place: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Value]]:
    items = items_of(value)
    if items is None:
        yield place, operators.numeric(t, value)
    for number, item in enumerate(items or ()):
        yield from _leaves(t, item, (*place, number))


def _nested_shape(t: Tracer, value: Value) -> Shape:
    items = items_of(value)
    if items is None:
        leaf = operators.numeric(t, value)
        return leaf.shape if isinstance(leaf, Array) else ()
    first, *others = [_nested_shape(t, item) for item in items] or [()]
    for other in others:
        if len(other) != len(first):
            raise Raises
        for pair in zip(first, other):
            views.same_extent(t.b, *pair, ValueError, "the requested array is ragged: extents {} and {}")
    return (Poly.of(len(items)), *first)


def _from_nested(t: Tracer, nested: Value, dtype: DType | None, order: Value) -> Array:
    b, shape, leaves = t.b, _nested_shape(t, nested), list(_leaves(t, nested, ()))
    if len(leaves) > _MOST_LISTED:
        raise Unsupported("a long list is not compiled; make the array once, outside the function")
    if dtype is None:
        if any(type(leaf) is int and not -(2**63) <= leaf < 2**63 for _, leaf in leaves):
            raise Unsupported("an integer this large does not fit a machine word")
        kinds = [elementwise.dtype_of(leaf) for _, leaf in leaves]
        dtype = functools.reduce(np.promote_types, kinds or [FLOAT64])
    if not shape:
        value = elementwise.stored_scalar(b, nested, dtype) if elementwise.is_python(nested) else None
        return elementwise.as_array(b, nested if value is None else Number(value), dtype)
    letter = order_letter(t, "C" if order in ("K", "A") else order, "C")
    result = Array.of(b.allocate(shape, dtype, views.named_order(b, letter, None, len(shape))))
    for place, leaf in leaves:
        inner = shape[len(place) :]
        window = result.view.through(inner, [*map(Poly.of, place), *map(axis, range(len(inner)))])
        elementwise.assign(b, result.viewed(window), leaf)
    return result


def _converted(t: Tracer, value: Value, dtype: Value, order: Value, copy: bool | None) -> Value:
    """`copy` is as for `np.array`: None copies only if it must, and False raises then."""
    b, dtype = t.b, dtype_argument(dtype)
    if not isinstance(value, Array):
        if copy is False:
            raise Raises
        if isinstance(value, Flat):
            return _converted(t, t.call(np.ravel, value.array), dtype, order, copy=True)
        if family_of(value) in SEQUENCES and items_of(value) is None:
            return t.each_type(
                lambda made: _converted(t, made, None, order, None), t.on(value, "array", dtype)
            )
        if not isinstance(value, Range):
            return _from_nested(t, value, dtype, order)
        t.b.exit_unless(operators.truth(t, operators.length(t, value)))  # an empty one gives floats
        counted = t.call(np.arange, *map(python_int, (value.start, value.stop, value.step)))
        if dtype is not None and dtype.kind in "iu" and dtype != elementwise.dtype_of(counted):
            raise Unsupported("a range is not converted to this dtype; use `np.arange`")
        return counted if dtype is None else elementwise.cast(b, counted, dtype)

    def fresh() -> Array:
        if copy is False:
            raise Raises
        return elementwise.copy(b, value, dtype, axis_order(t, order, "K", value))

    if copy or (dtype is not None and dtype != value.dtype):
        return fresh()
    if order in (None, "K", "A"):
        return value
    return either(t, contiguous(b, value, axis_order(t, order, "K", value)), lambda: value, fresh)


def _copy_flag(t: Tracer, copy: Value) -> bool | None:
    return None if copy is None else flag(t, copy, "copy")


def _with_rank(t: Tracer, source: Array, rank: int) -> Array:
    return views.basic_index(t.b, source, [None] * (rank - source.ndim)) if source.ndim < rank else source


@rule("numpy.array")
def _array(
    t: Tracer,
    object: Value,
    dtype: Value = None,
    *,
    copy: Value = True,
    order: Value = "K",
    subok: Value = False,
    ndmin: Value = 0,
) -> Value:
    result, rank = (
        _converted(t, object, dtype, order, _copy_flag(t, copy)),
        views.static_int(t.b, ndmin, "ndmin"),
    )
    if rank > 64:
        raise Raises
    return t.each_type(lambda each: _with_rank(t, each, rank), result)


@rule("numpy.asarray", "numpy.asanyarray")
def _asarray(t: Tracer, a: Value, dtype: Value = None, order: Value = None, *, copy: Value = None) -> Value:
    return _converted(t, a, dtype, order, _copy_flag(t, copy))


rule("numpy.ascontiguousarray")(lambda t, a, dtype=None: _array(t, a, dtype, copy=None, order="C", ndmin=1))
rule("numpy.asfortranarray")(lambda t, a, dtype=None: _array(t, a, dtype, copy=None, order="F", ndmin=1))
rule("numpy.copy")(lambda t, a, order="K", subok=False: _converted(t, a, None, order, copy=True))


@rule(".copy")
def _copy(t: Tracer, source: Value, /, order: Value = "C") -> Value:
    return _converted(t, source, None, order or "C", copy=True) if isinstance(source, Array) else source


@rule(".astype")
def _astype(
    t: Tracer,
    source: Value,
    /,
    dtype: Value,
    order: Value = "K",
    casting: Value = "unsafe",
    subok: Value = True,
    copy: Value = True,
) -> Value:
    dtype = dtype_argument(dtype, FLOAT64)
    require_castable(elementwise.dtype_of(source), dtype, casting)
    if not isinstance(source, Array):
        return elementwise.cast(t.b, source, dtype)
    # Here "A" asks for a contiguous result, whereas for `asarray` it asks for nothing.
    letter = order_letter(t, order, "K", source)
    return _converted(t, source, dtype, letter, flag(t, copy, "copy") or None)


@rule("numpy.astype")
def _astype_function(t: Tracer, x: Value, dtype: Value, /, *, copy: Value = True) -> Value:
    if not isinstance(x, Array | Number) or elementwise.is_python(x):
        raise Raises
    return _astype(t, x, dtype, copy=copy)


@rule(".fill")
def _fill(t: Tracer, target: Value, value: Value, /) -> None:
    if not isinstance(target, Array) or not (
        is_number(value) or (isinstance(value, Array) and not value.ndim)
    ):
        raise Unsupported("`fill` is only compiled for an array and one number")
    elementwise.assign(t.b, target, value)


@rule("numpy.copyto")
def _copyto(t: Tracer, dst: Value, src: Value, casting: Value = "same_kind", where: Value = True) -> None:
    b, value = t.b, operators.numeric(t, src)
    if not isinstance(dst, Array):
        raise Raises
    if elementwise.is_python(value) and casting in ("no", "equiv"):
        raise Unsupported("this `casting` of a Python number is not compiled")
    weak = elementwise.is_python(value)
    given = elementwise.common_dtype([dst, value]) if weak else elementwise.dtype_of(value)
    require_castable(given, dst.dtype, casting)
    if is_number(value):
        value = Number(unsafely_cast(b, value, dst.dtype))
    if where is not True:
        mask = operators.as_array(t, where)
        if mask.dtype != BOOL:
            raise Unsupported("`where` is only compiled for booleans")
        if isinstance(value, Array) and value.ndim > dst.ndim:
            raise Unsupported("with `where`, the source must not have more axes than the target")
        mask = Array(views.broadcast_to(b, mask, dst.shape))
        if isinstance(value, Array):
            value = Array(views.broadcast_to(b, value, dst.shape))
        value = elementwise.mapped(b, "where", [mask, value, dst], [BOOL, dst.dtype, dst.dtype], dst.dtype)
    elementwise.assign(b, dst, value)


@rule("numpy.fromiter", splits=1, collects=True)
def _from_iterator(t: Tracer, iter: Value, dtype: Value) -> Value:
    def vector(made: Value) -> Value:
        if t.call(np.ndim, made) != 1:  # NumPy raises at the first row, before a generator's later effects
            raise Unsupported("`np.fromiter` is only compiled for an iterable of numbers")
        return made

    return t.each_type(vector, t.call(np.array, t.call(list, iter), dtype))
