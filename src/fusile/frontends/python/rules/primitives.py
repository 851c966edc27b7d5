"""The operations that the prelude needs and NumPy lacks, such as unchecked indexing and parallel loops."""

from collections.abc import Callable
from typing import Any, TypeAlias

from xdsl.dialects.builtin import IntegerAttr, UnitAttr

from fusile.analysis import costs
from fusile.dialects import array, sparse
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.dialects.walking import walk
from fusile.frontends.python import operators
from fusile.frontends.python.arithmetic import python_number
from fusile.frontends.python.objects import Range, items_of
from fusile.frontends.python.registry import Rule
from fusile.frontends.python.rules.reducing import deliver
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, gathering, integers, regrouping, views
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.values import (
    Array,
    Number,
    Raises,
    Unsupported,
    Value,
    python_int,
    require_numpy,
)
from fusile.library import releases
from fusile.operations import INT64

_Integer: TypeAlias = Number | int

_TILE_CYCLES = costs.cycles(costs.LOOP_TILE)
_SHORTEST_MASK = 32  # a mask of constant length below this is not worth a call


def primitive(build: Callable[..., Value]) -> Any:
    """A rule that the prelude calls by its own name, without the tracer, and as if on real arrays."""
    return Rule(build)


@primitive
def leave_to_numpy(t: Tracer) -> Value:
    """For input that is wrong or very rare: NumPy runs the call, and raises any error."""
    raise Raises


numpy_is_from = primitive(lambda t, release: releases.numpy_is_from(release))
needs_numpy = primitive(lambda t, release, subject: require_numpy(release, subject))


@primitive
def within(t: Tracer, index: _Integer, extent: Value) -> Value:
    """The index, as a Python int that the caller knows to be in `range(extent)`. It is not checked."""
    position = _word(t, index)
    if t.b.facts.hint(position) is not None:
        return python_int(position)
    bounds = Bounds(0, LARGEST_EXTENT, upper=[views.as_index(t.b, extent) - 1])
    return python_int(integers.bounded(t.b, t.b.apply("positive", [position], INT64), bounds))


def _word(t: Tracer, number: _Integer) -> Poly:
    return t.b.poly(number.scalar) if isinstance(number, Number) else Poly.of(number)


@primitive
def read_at(t: Tracer, vector: Array, position: _Integer) -> Number:
    """`vector[position]`, where the caller knows the position to be in range."""
    return views.load(t.b, Array(vector.view.through((), [_word(t, position)])))


@primitive
def write_at(t: Tracer, vector: Array, position: _Integer, value: Value) -> None:
    """`vector[position] = value`, with no check of the position or of the value's range."""
    scalar = t.b.convert(elementwise.number(t.b, value).scalar, vector.dtype)
    t.b.version += 1
    t.b.add(array.StoreOp.of(vector.view.through((), [_word(t, position)]), scalar))


@primitive
def span_of(t: Tracer, start: Value, stop: Value) -> Value:
    """`range(start, stop)`, where both are positions in an array."""
    first, end = (views.as_index(t.b, t.call(as_extent, each)) for each in (start, stop))
    return Range(first, end, ONE)


@primitive
def cut_evenly(t: Tracer, offsets: Array, tiles: _Integer) -> Array:
    """The rows at which tiles of about equally many entries start, and then the number of rows."""
    cuts = Array.of(t.b.allocate((_word(t, tiles) + 1,), INT64))
    t.b.add(sparse.SplitOp.of(cuts.view, offsets.view, ONE, ONE))
    return cuts


@primitive
def in_parallel(t: Tracer, count: _Integer, body: Value) -> None:
    """Calls `body(number)` for each number below `count`. Each is a tile: independent, and unable to fail."""
    t.loop(_word(t, count), lambda number, _: t.call(body, python_int(number)), frozenset(), frozenset())
    loop = t.b.anchor()
    assert isinstance(loop, array.LoopOp) and not any(isinstance(op, array.CheckOp) for op in walk(loop))
    loop.attributes |= {array.PARALLEL: UnitAttr(), array.TRIP_WORK: IntegerAttr(_TILE_CYCLES, 64)}


@primitive
def as_extent(t: Tracer, count: Number) -> _Integer:
    """A count of elements, as a Python int that needs no check."""
    return python_int(
        integers.bounded(t.b, t.b.apply("positive", [count.scalar], INT64), Bounds(0, LARGEST_EXTENT))
    )


@primitive
def in_rows(t: Tracer, dense: Array, width: int) -> Array:
    """A C-contiguous array as rows, which loops can fill in parallel. The last may overhang its end."""
    rows = integers.floor_divide(t.b, dense.size + width - 1, Poly.of(width))
    origin = dense.view.address().origin()
    return Array.of(t.b.strided(dense.view.buffer, origin, (rows, Poly.of(width)), (Poly.of(width), ONE)))


@primitive
def chunk_of(t: Tracer, vector: Array, start: _Integer, length: int) -> Array:
    """`vector[start : start + length]`, where the caller knows that `start` is in range."""
    first = _word(t, start)
    size = t.b.apply("minimum", [vector.shape[0] - first, Poly.of(length)], INT64)
    return vector.viewed(
        vector.view.through([integers.bounded(t.b, size, Bounds(1, length))], [axis(0) + first])
    )


@primitive
def picked(t: Tracer, source: Array, key: tuple[Value, ...]) -> Array:
    """`source[key]`, for integer arrays that the caller knows to be in range and not negative."""
    return gathering.gather(t.b, source, gathering.offsets_of(t.b, source, key, trusted=True))


@primitive
def flat(t: Tracer, source: Value) -> Value:
    """The elements in C order, only to be read: it may or may not be a view."""
    return regrouping.flattened(t.b, operators.as_array(t, source))


@primitive
def as_words(t: Tracer, mask: Array) -> Value:
    """A mask as words of eight elements, or None unless it is C-contiguous and may be long."""
    b, length = t.b, t.b.facts.simplify(mask.size)
    if length.constant is not None or not views.is_dense(b, mask, range(mask.ndim)):
        return None
    first = b.strided(mask.view.buffer, mask.view.address().origin(), (), ())
    return Array.of(
        b.strided(first, ZERO, (integers.floor_divide(b, length, Poly.of(8)),), (ONE,), dtype=INT64)
    )


@primitive
def static(t: Tracer, value: Value, role: str) -> Value:
    return views.static_int(t.b, value, role)


@primitive
def axis_number(t: Tracer, axis: Value, rank: int) -> Value:
    return views.normal_axis(t.b, axis, rank)


@primitive
def axis_numbers(t: Tracer, axes: Value, rank: int) -> Value:
    return views.normal_axes(t.b, axes if items_of(axes) is None else items_of(axes), rank)


@primitive
def constant(t: Tracer, value: Value, name: str) -> Value:
    """The argument `name` as a Python constant, so that tests of it choose what is compiled."""
    if operators.is_constant(value):
        return value
    if isinstance(value, Number):
        if value.dtype.kind in "iu":
            return views.static_int(t.b, value, f"`{name}`")
        hint = t.b.hint(value.scalar)
        if hint is not None and t.b.assume(t.b.test("equal", value.scalar, Literal(hint))):
            return python_number(t.b, Literal(hint))
    raise Unsupported(f"`{name}` is computed at run time; make it a constant or an argument")


@primitive
def into(t: Tracer, out: Value, result: Value) -> Value:
    """The result, through `out` unless that is None."""
    return result if out is None else deliver(t, operators.as_array(t, result), out)


@primitive
def either(t: Tracer, condition: Value, if_true: Value, if_false: Value) -> Value:
    """`np.where`, but numbers give a number."""
    return elementwise.where(t.b, condition, if_true, if_false)


@primitive
def is_python_number(t: Tracer, value: Value) -> Value:
    return elementwise.is_python(value)


@primitive
def as_lanes(t: Tracer, source: Array, axes: tuple[int, ...]) -> Value:
    """The axes, merged into one last axis. Only to be read: it may or may not be a view."""
    return regrouping.merged(t.b, source, [*([n] for n in range(source.ndim) if n not in axes), sorted(axes)])


@primitive
def is_writeable(t: Tracer, value: Array) -> Value:
    return value.writeable


@primitive
def is_c_contiguous(t: Tracer, value: Array) -> Value:
    return views.is_dense(t.b, value, range(value.ndim))


are_apart = primitive(operators.are_apart)


@primitive
def fill_by_mask(t: Tracer, target: Array, mask: Array, source: Array | None = None) -> bool:
    """Fill a dense vector with `source[mask]`, or else the true positions. False if a loop must do it."""
    b, operands = t.b, [mask] if source is None else [mask, source]
    is_plain = all(each.ndim == 1 or views.is_dense(b, each, range(each.ndim)) for each in operands[1:])
    if not (t.request.native and is_plain and views.is_dense(b, mask, range(mask.ndim))):
        return False
    if (length := b.facts.simplify(mask.size).constant) is not None and length < _SHORTEST_MASK:
        return False
    vectors = tuple(regrouping.flattened(b, each).view for each in operands)
    b.add(
        array.CallOp.of(
            (target.view,), array.MASKING + ("places" if source is None else "compress"), vectors, "{}"
        )
    )
    return True
