"""Functions that rearrange the axes of an array, as a view wherever NumPy gives one."""

import itertools
from collections.abc import Callable, Sequence

from fusile.dialects import poly
from fusile.dialects.array import Shape, View, dense_strides
from fusile.dialects.poly import ONE, ZERO
from fusile.frontends.python import iteration, operators, subscripts
from fusile.frontends.python.objects import Range, items_of
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import flag, new_shape, shape_argument
from fusile.frontends.python.rules.converting import as_receiver
from fusile.frontends.python.rules.layouts import axis_order, contiguous, either, order_letter
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, reshaping, views
from fusile.frontends.shared.builder import FALSE
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, python_int


@rule("numpy.lib.array_utils.normalize_axis_tuple")
def listed_axes(t: Tracer, axis: Value, ndim: int) -> tuple[int, ...]:
    """One axis or any sequence of them."""
    listed = items_of(axis) is not None or isinstance(axis, Range)
    return views.normal_axes(t.b, iteration.unpack(t, axis) if listed else (axis,), ndim)


def _reversed_axes(source: Array) -> Array:
    return views.transpose(source, range(source.ndim)[::-1])


def _in_c_order(t: Tracer, source: Array, shape: Shape) -> Array:
    """The same elements in another shape, for a source that is known to be C-contiguous."""
    b = t.b
    if views.is_dense(b, source, range(source.ndim)):
        return reshaping.reshaped_view(b, source, shape)[1]
    strides = dense_strides(shape, range(len(shape)))
    return source.viewed(
        View.whole(b.strided(source.view.buffer, source.view.address().origin(), shape, strides))
    )


def _c_copy(t: Tracer, source: Array, shape: Shape) -> Array:
    return _in_c_order(t, elementwise.copy(t.b, source, order=range(source.ndim)), shape)


@rule("numpy.reshape")
def _reshape(t: Tracer, a: Value, /, shape: Value, order: Value = "C", *, copy: Value = None) -> Value:
    source = operators.as_array(t, a)
    letter, wanted = order_letter(t, order, "C", source), shape_argument(t, shape)
    if letter == "K":
        raise Raises
    if letter == "F":
        source, wanted = _reversed_axes(source), wanted[::-1]
    extents = reshaping.resolve_shape(t.b, source, wanted)
    copies = None if copy is None else flag(t, copy, "copy")
    is_view, view = (FALSE, source) if copies else reshaping.reshaped_view(t.b, source, extents)

    def copied() -> Array:
        if copies is False:
            raise Raises
        return _c_copy(t, source, extents)

    result = either(t, is_view, lambda: view, copied)
    return as_receiver(t, a, t.each_type(_reversed_axes, result) if letter == "F" else result)


@rule(".reshape")
def _reshape_method(t: Tracer, a: Value, /, *shape: Value, order: Value = "C", copy: Value = None) -> Value:
    if not shape:
        raise Raises
    return _reshape(t, a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def _in_reading_order(t: Tracer, a: Value, order: Value) -> Array:
    source = operators.as_array(t, a)
    if order in ("K", "k") and source.ndim > 1 and 0 in source.view.strides():
        raise Unsupported('the order "K" of a broadcast array is not compiled')
    return views.transpose(source, axis_order(t, order, "C", source))


def _flat_copy(t: Tracer, source: Array) -> Array:
    flat = _in_c_order(t, source, (source.size,)) if views.is_dense(t.b, source, range(source.ndim)) else None
    return elementwise.copy(t.b, flat or _c_copy(t, source, (source.size,)))


@rule(".flatten")
def _flatten(t: Tracer, a: Value, /, order: Value = "C") -> Value:
    return _flat_copy(t, _in_reading_order(t, a, order))


@rule("numpy.ravel", ".ravel")
def _ravel(t: Tracer, a: Value, order: Value = "C") -> Value:
    source = _in_reading_order(t, a, order)
    return either(
        t,
        contiguous(t.b, source, range(source.ndim)),
        lambda: _in_c_order(t, source, (source.size,)),
        lambda: _flat_copy(t, source),
    )


@rule("numpy.transpose")
def _transpose(t: Tracer, a: Value, axes: Value = None) -> Value:
    source = operators.as_array(t, a)
    order = range(source.ndim)[::-1] if axes is None else listed_axes(t, axes, source.ndim)
    if len(order) != source.ndim:
        raise Raises
    return as_receiver(t, a, views.transpose(source, order))


@rule(".transpose")
def _transpose_method(t: Tracer, a: Value, /, *axes: Value) -> Value:
    return _transpose(t, a, axes[0] if len(axes) == 1 else axes or None)


@rule("@T")
def _transposed(t: Tracer, owner: Value) -> Value:
    if elementwise.is_python(owner):
        raise Raises
    return _reversed_axes(owner) if isinstance(owner, Array) else owner


@rule("numpy.swapaxes", ".swapaxes")
def _swapaxes(t: Tracer, a: Value, axis1: Value, axis2: Value) -> Value:
    source = operators.as_array(t, a)
    order = list(range(source.ndim))
    first, second = (views.normal_axis(t.b, each, source.ndim) for each in (axis1, axis2))
    order[first], order[second] = second, first
    return views.transpose(source, order)


rule("@mT", "numpy.matrix_transpose", "numpy.linalg.matrix_transpose")(lambda t, x: _swapaxes(t, x, -1, -2))


@rule("numpy.moveaxis")
def _moveaxis(t: Tracer, a: Value, source: Value, destination: Value) -> Value:
    if not isinstance(a, Array):
        raise Unsupported("`np.moveaxis` is only compiled for an array")
    origins, places = (listed_axes(t, each, a.ndim) for each in (source, destination))
    if len(origins) != len(places):
        raise Raises
    moved, others = dict(zip(places, origins)), (n for n in range(a.ndim) if n not in origins)
    return views.transpose(a, [moved[place] if place in moved else next(others) for place in range(a.ndim)])


def _is_single(t: Tracer, extent: poly.Poly) -> bool:
    if t.b.facts.equal(extent, 1):
        return True
    t.b.exit_unless(t.b.test("not_equal", extent, ONE))  # the rank cannot depend on the data
    return False


@rule("numpy.squeeze", ".squeeze")
def _squeeze(t: Tracer, a: Value, axis: Value = None) -> Value:
    source = operators.as_array(t, a)
    if axis is None:
        dropped: Sequence[int] = [n for n, extent in enumerate(source.shape) if _is_single(t, extent)]
    else:
        dropped = views.normal_axes(t.b, axis, source.ndim)
        for number in dropped:
            message = "cannot select an axis to squeeze out which has size not equal to one"
            views.same_extent(t.b, source.shape[number], ONE, ValueError, message)
    if not dropped:
        return as_receiver(t, a, source)
    kept = [number for number in range(source.ndim) if number not in dropped]
    positions = [poly.axis(kept.index(n)) if n in kept else ZERO for n in range(source.ndim)]
    return source.viewed(source.view.through([source.shape[n] for n in kept], positions))


@rule("numpy.expand_dims")
def _expand_dims(t: Tracer, a: Value, axis: Value) -> Value:
    source = operators.as_array(t, a)
    listed = items_of(axis)
    rank = source.ndim + (1 if listed is None else len(listed))
    added = listed_axes(t, axis, rank)
    return views.basic_index(t.b, source, [None if n in added else slice(None) for n in range(rank)])


@rule("numpy.broadcast_shapes")
def _broadcast_shapes(t: Tracer, *shapes: Value) -> Value:
    extents = [each if (each := items_of(shape)) is not None else (shape,) for shape in shapes]
    sizes = [tuple(views.as_index(t.b, each) for each in shape) for shape in extents]
    for size in itertools.chain(*sizes):
        t.b.exit_unless(t.b.test("greater_equal", size, ZERO))
    common = views.broadcast_shape(t.b, sizes)
    for shape in sizes:
        for own, extent in zip(shape[::-1], common[::-1]):
            if not (t.b.facts.equal(own, extent) or t.b.facts.equal(own, 1)):
                t.b.exit_unless(t.b.test("logical_or", *(t.b.test("equal", own, n) for n in (extent, ONE))))
    return tuple(map(python_int, common))


@rule("numpy.broadcast_to")
def _broadcast_to(t: Tracer, array: Value, shape: Value, subok: Value = False) -> Value:
    return Array(views.broadcast_to(t.b, operators.as_array(t, array), new_shape(t, shape)), writeable=False)


def _at_least(*keys: Sequence[Value]) -> Callable[..., Value]:
    """`keys` has the subscript for each rank that is too low."""

    def build(t: Tracer, *values: Value) -> Value:
        arrays = (operators.as_array(t, value) for value in values)
        results = tuple(views.basic_index(t.b, a, keys[a.ndim]) if a.ndim < len(keys) else a for a in arrays)
        return results[0] if len(results) == 1 else results

    return build


rule("numpy.atleast_1d")(_at_least([None]))
rule("numpy.atleast_2d")(_at_least([None, None], [None]))
rule("numpy.atleast_3d")(_at_least([None, None, None], [None, ..., None], [..., None]))


@rule("numpy.flip")
def _flip(t: Tracer, m: Value, axis: Value = None) -> Value:
    source = operators.as_array(t, m)
    flipped = range(source.ndim) if axis is None else listed_axes(t, axis, source.ndim)
    key = tuple(slice(None, None, -1 if n in flipped else 1) for n in range(source.ndim))
    return subscripts.get_item(t, source, key)


rule("numpy.flipud")(lambda t, m: _flip(t, m, 0))
rule("numpy.fliplr")(lambda t, m: _flip(t, m, 1))
