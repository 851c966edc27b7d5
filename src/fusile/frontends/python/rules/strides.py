"""Views whose strides or dtype the user chooses, or whose elements may be one and the same."""

from collections.abc import Sequence

import numpy as np

from fusile.analysis.aliasing import memory_of
from fusile.dialects import array
from fusile.dialects.array import Scalar, Shape, View
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.objects import Marker
from fusile.frontends.python.registry import ABSENT, rule
from fusile.frontends.python.rules.arguments import dtype_argument, flag, new_shape
from fusile.frontends.python.rules.converting import as_receiver
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import integers, regrouping, views
from fusile.frontends.shared.builder import TRUE, Builder
from fusile.frontends.shared.facts import LARGEST_EXTENT
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, python_int
from fusile.operations import FLOAT64

_Move = tuple[int, Poly]  # one step along a view's axis, as an axis of its source and a number of steps
_UNKNOWN = Marker()  # the stride of an axis of one element, which is of use only to `as_strided`


@rule("@strides")
def _strides(t: Tracer, owner: Value) -> Value:
    if not isinstance(owner, Array):
        raise Unsupported("`strides` is only compiled for an array")

    def in_bytes(extent: Poly, stride: Poly) -> Value:
        if t.b.facts.equal(extent, 1):
            return _UNKNOWN
        t.b.exit_unless(t.b.at_least(extent, 2))
        return python_int(t.b.facts.simplify(stride) * owner.dtype.itemsize)

    return tuple(map(in_bytes, owner.shape, owner.view.strides()))


@rule(".view")
def _view(t: Tracer, owner: Value, /, dtype: Value = ABSENT) -> Value:
    source = operators.as_array(t, owner)
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        raise Unsupported("`view` is not compiled for a class of arrays")
    wanted = source.dtype if dtype is ABSENT else dtype_argument(dtype, FLOAT64)
    view = source.view
    if wanted != source.dtype:
        if wanted.itemsize != source.dtype.itemsize or {wanted.kind, source.dtype.kind} & set("bc"):
            raise Unsupported("`view` is only compiled between integers and floats of one size")
        view = view._replace(buffer=t.b.strided(view.buffer, ZERO, *array.layout(view.buffer), dtype=wanted))
    return as_receiver(t, owner, source.viewed(view))


def _overlapping(t: Tracer, view: View) -> Array:
    """A writeable view whose elements may overlap. Only Python may write to it: kernels assume no overlap."""
    if not t.b.entry.is_ancestor(t.b.block):
        raise Unsupported("a view whose elements may overlap is not compiled in a function that is called")
    memory = memory_of(view.buffer)
    t.inputs.freeze(result := Array(view))
    if not isinstance(memory.owner, array.AllocOp):  # an earlier statement of a loop could get the view
        t.inputs.frozen[memory] = set()
    return result


def _in_elements(b: Builder, given: Value, extent: Poly, itemsize: int) -> Poly:
    if given is _UNKNOWN:
        b.exit_unless(b.test("equal", extent, ONE))
        return ZERO
    stride = views.as_index(b, given)
    if (step := stride.divided(Poly.of(itemsize))) is None:
        step = integers.floor_divide(b, stride, Poly.of(itemsize))
        b.exit_unless(b.test("equal", step * itemsize, stride))
    return step


def _along_own_axes(b: Builder, source: Array, steps: Sequence[Poly]) -> list[_Move] | None:
    """Each step as a multiple of the longest of the source's strides that divides it, or else None."""
    sizes, strides = views.stride_sizes(b, source.view), source.view.strides()
    moving = sorted((n for n in range(source.ndim) if sizes[n]), key=lambda n: -sizes[n])
    moves = []
    for step in map(b.facts.simplify, steps):
        quotients = ((n, step.divided(b.facts.simplify(strides[n]))) for n in moving)
        if (move := next(((n, count) for n, count in quotients if count is not None), None)) is None:
            return None
        moves.append(move)
    return moves


def _stays_inside(b: Builder, source: Array, shape: Shape, moves: Sequence[_Move]) -> Scalar:
    holds: Scalar = TRUE
    reach = [ZERO] * source.ndim
    for extent, (number, count) in zip(shape, moves):
        most = Poly.of(LARGEST_EXTENT)
        if not b.facts.within(extent * count, 0, most):  # dividing, since the product could wrap
            room = integers.floor_divide(b, most, integers.maximum(b, extent, ONE))
            holds = b.both(holds, b.both(b.at_least(count, 0), b.at_least(room, count)))
        holds = b.both(holds, b.at_least(extent, 1))
        reach[number] += (extent - 1) * count
    for extent, last in zip(source.shape, reach):
        holds = b.both(holds, b.test("less", last, extent))
    return holds


@rule("numpy.lib.stride_tricks.as_strided")
def _as_strided(
    t: Tracer,
    x: Value,
    shape: Value = None,
    strides: Value = None,
    subok: Value = False,
    writeable: Value = True,
) -> Value:
    """Only a view of the elements of `x` is made here. NumPy makes any that reaches beyond them."""
    b, source = t.b, operators.as_array(t, x)
    if strides is None:
        raise Unsupported("`as_strided` is only compiled with `strides`")
    extents = source.shape if shape is None else new_shape(t, iteration.unpack(t, shape))
    if len(given := iteration.unpack(t, strides)) != len(extents):
        raise Raises
    steps = [_in_elements(b, *pair, source.dtype.itemsize) for pair in zip(given, extents)]
    moves, order = _along_own_axes(b, source, steps), views.kept_order(b, source)
    if moves is None or not b.assume(_stays_inside(b, source, extents, moves)):
        if views.is_dense(b, source, order):
            source = regrouping.flattened(b, views.transpose(source, order))
            moves = [(0, step) for step in steps]
        elif moves is None:
            raise Unsupported("`as_strided` is only compiled for strides that stay on the array's elements")
        b.exit_unless(_stays_inside(b, source, extents, moves))
    positions = [ZERO] * source.ndim
    for place, (number, count) in enumerate(moves):
        positions[number] += count * axis(place)
    view = source.view.through(extents, positions)
    if not (flag(t, writeable, "writeable") and source.writeable):
        return Array(view, writeable=False)
    return _overlapping(t, view)


@rule("numpy.broadcast_arrays")
def _broadcast_arrays(t: Tracer, *arguments: Value, subok: Value = False) -> Value:
    arrays = [operators.as_array(t, each) for each in arguments]
    shape = views.broadcast_shape(t.b, [each.shape for each in arrays])

    def spread(source: Array) -> Array:
        if source.ndim == len(shape) and all(map(t.b.facts.equal, source.shape, shape)):
            return source
        view = views.broadcast_to(t.b, source, shape)
        return _overlapping(t, view) if source.writeable else Array(view, writeable=False)

    return tuple(map(spread, arrays))
