"""Operations that give another view of the same memory, and the memory order of new arrays."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import OpResult

from fusile.dialects import array
from fusile.dialects.array import Scalar, Shape, View, dense_strides
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.frontends.shared import integers
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.values import Array, Number, Raises, Unsupported, Value
from fusile.operations import INT64, UINT64, DType


def as_index(b: Builder, value: Value, *, for_arithmetic: bool = True) -> Poly:
    """What `operator.index` gives."""
    if isinstance(value, Array) and value.ndim == 0 and value.dtype.kind in "iu":
        value = load(b, value)
    if type(value) is int or type(value) is bool:
        if abs(value) >= 2**62:
            raise Unsupported("an integer this large does not fit a machine word")
        return Poly.of(int(value))
    if isinstance(value, Number) and (value.dtype.kind in "iu" or (value.python and value.dtype.kind == "b")):
        index = b.poly(value.scalar)
        if not value.python and value.dtype.itemsize == 8:
            low = 0 if value.dtype.kind == "u" else -LARGEST_EXTENT
            if not b.facts.within(index, low, LARGEST_EXTENT) and (for_arithmetic or low == 0):
                # Saturating keeps it out of range, and keeps later arithmetic from wrapping.
                if low == 0:
                    index = integers.select(b, b.at_least(index, 0), index, Poly.of(2**60))
                clipped = b.apply("clip", [index, Poly.of(-(2**60)), Poly.of(2**60)], INT64)
                return integers.bounded(b, clipped, Bounds(-(2**60), 2**60))
        return index
    if isinstance(value, Number | Array | float | complex | str | tuple) or value is None:
        raise Raises
    raise Unsupported("this value is not a plain integer")


def static_int(b: Builder, value: Value, role: str) -> int:
    constant = b.facts.specialise(as_index(b, value))
    if constant is None:
        raise Unsupported(f"{role} is computed at run time; make it a constant or an argument")
    return constant


def normal_axis(b: Builder, value: Value, rank: int) -> int:
    if type(value) is bool:
        raise Raises
    number = static_int(b, value, "the axis")
    if not -rank <= number < rank:
        raise Raises
    return number % rank


def normal_axes(b: Builder, value: Value, rank: int) -> tuple[int, ...]:
    if value is None:
        return tuple(range(rank))
    axes = tuple(normal_axis(b, each, rank) for each in (value if isinstance(value, tuple) else [value]))
    if len(set(axes)) < len(axes):
        raise Raises
    return axes


def load(b: Builder, source: Array) -> Number:
    """The element of an array that has only one."""
    view = source.view.through((), [ZERO] * source.ndim)
    return Number(b.add(array.LoadOp.of(view, results=[array.ScalarType.of(source.dtype)])).results[0])


def checked_index(b: Builder, index: Poly, extent: Poly, number: int) -> Poly:
    usual: Scalar | None = None
    if b.facts.nonnegative(index):
        position = index
    elif b.facts.nonnegative(-index - 1):
        position = index + extent
    elif b.facts.within(index, -extent, extent - 1):
        bounds = Bounds(0, LARGEST_EXTENT, upper=[extent - 1])
        return integers.select(b, b.at_least(index, 0), index, index + extent, bounds)
    else:  # negative indices are rare, so one comparison and a branch serve the rest
        usual = _is_below(b, index, extent)
        wrapped = b.apply("where", [usual, index, index + extent], INT64)
        if isinstance(wrapped, OpResult):
            wrapped.op.attributes[array.LIKELY] = UnitAttr()
        position = b.poly(wrapped)
    if not b.facts.within(position, 0, extent - 1):
        message = f"index {{}} is out of bounds for axis {number} with size {{}}"
        inside = _is_below(b, position, extent)
        if usual is not None:  # so that LLVM sees that the usual path has passed already
            inside = b.test("logical_or", usual, inside)
        b.implied[inside, True] = [position, extent - 1 - position]
        b.require(inside, IndexError, message, index, extent)
    return position


def _is_below(b: Builder, position: Poly, extent: Poly) -> Scalar:
    """`0 <= position < extent`"""
    return b.test("less", *(b.convert(each, UINT64) for each in (position, extent)))


def _slice_bound(b: Builder, value: Poly, extent: Poly, low: Poly, high: Poly) -> Poly:
    if b.facts.evidently(value):
        return integers.minimum(b, value, high)
    if b.facts.evidently(-value - 1):
        return integers.maximum(b, value + extent, low)
    wrapped = integers.select(b, b.at_least(value, 0), value, value + extent)
    return integers.minimum(b, integers.maximum(b, wrapped, low), high)


def slice_of(b: Builder, key: slice, extent: Poly) -> tuple[Poly, Poly, Poly]:
    """The first position, the step and the length."""
    step = ONE if key.step is None else as_index(b, key.step)
    if (constant := b.facts.specialise(step)) is not None:
        step = Poly.of(constant)
    if step == 0:
        raise Raises
    upward = b.facts.nonnegative(step - 1)
    if not upward and not b.facts.nonnegative(-step - 1):
        b.exit_unless(b.at_least(step, 1))
        upward = True
    low, high = (ZERO, extent) if upward else (-ONE, extent - 1)
    start, stop = (
        default if bound is None else _slice_bound(b, as_index(b, bound), extent, low, high)
        for bound, default in zip((key.start, key.stop), (low, high) if upward else (high, low))
    )
    if key.start is None and key.stop is None and step in (1, -1):
        return start, step, extent
    if step == 1 and (trimmed := _trimmed(key)) and stop - start != extent - trimmed:
        # Without the clamped ends, `x[1:]` and `x[:-1]` are plainly as long as each other.
        longest = b.facts.interval(b.facts.simplify(extent))[1]
        length = b.apply("maximum", [extent - trimmed, ZERO], INT64)
        bounds = Bounds(0, longest, lower=[extent - trimmed], upper=[extent, extent - start])
        return start, step, integers.bounded(b, length, bounds)
    return start, step, integers.range_length(b, start, stop, step)


def _trimmed(key: slice) -> int | None:
    """How many elements it leaves out, if it takes a constant number off either end."""
    head, tail = (0 if bound is None else bound for bound in (key.start, key.stop))
    is_trimming = type(head) is int and type(tail) is int and head >= 0 and (tail < 0 or key.stop is None)
    return head - tail if is_trimming and head - tail <= LARGEST_EXTENT else None


def expand_ellipsis(key: Sequence[Value], used: int, rank: int) -> list[Value]:
    places = [place for place, item in enumerate(key) if item is Ellipsis]
    if len(places) > 1 or used > rank:
        raise Raises
    place = places[0] if places else len(key)
    return [*key[:place], *[slice(None)] * (rank - used), *key[place + 1 :]]


def require_signed(b: Builder, key: Sequence[Value]) -> None:
    """Before it tests any bounds, NumPy converts each uint64 of a key to a signed word."""
    for item in key:
        if isinstance(item, Number | Array) and item.dtype == np.uint64 and getattr(item, "ndim", 0) == 0:
            index = b.poly((load(b, item) if isinstance(item, Array) else item).scalar)
            if not b.facts.nonnegative(index):
                b.require(b.at_least(index, 0), OverflowError, "an index does not fit a signed machine word")


def basic_index(b: Builder, source: Array, key: Sequence[Value]) -> Array:
    """Index by integers, slices, None and an ellipsis."""
    shape: list[Poly] = []
    positions: list[Poly] = []
    require_signed(b, key)
    for item in expand_ellipsis(
        key, sum(item is not None and item is not Ellipsis for item in key), source.ndim
    ):
        if item is None:
            shape.append(ONE)
        elif isinstance(item, slice):
            start, step, length = slice_of(b, item, source.shape[len(positions)])
            positions.append(start + step * axis(len(shape)))
            shape.append(length)
        else:
            positions.append(
                checked_index(
                    b, as_index(b, item, for_arithmetic=False), source.shape[len(positions)], len(positions)
                )
            )
    return source.viewed(source.view.through(shape, positions))


def transpose(source: Array, axes: Sequence[int]) -> Array:
    positions = [axis(axes.index(number)) for number in range(source.ndim)]
    return source.viewed(source.view.through([source.shape[number] for number in axes], positions))


def same_extent(b: Builder, left: Poly, right: Poly, error: type[Exception], message: str) -> None:
    """Fail unless the extents are equal. The message is formatted with both."""
    if not b.facts.equal(left, right):
        b.require(b.test("equal", left, right), error, message, left, right)


def broadcast_to(
    b: Builder,
    source: Array,
    shape: Shape,
    message: str = "could not broadcast {} to {}",
    error: type[Exception] = ValueError,
) -> View:
    lead = len(shape) - source.ndim
    if lead < 0:
        raise Raises
    positions = []
    for number, extent in enumerate(source.shape, lead):
        if b.facts.simplify(extent) == 1:
            positions.append(ZERO)
        elif b.facts.equal(extent, shape[number]):
            positions.append(axis(number))
        elif b.facts.equal(extent, 1):
            positions.append(ZERO)
        else:  # undecided until run time, so the stride may be zero
            moves = b.test("equal", extent, shape[number])
            b.require(
                b.test("logical_or", moves, b.test("equal", extent, ONE)),
                error,
                message,
                extent,
                shape[number],
            )
            positions.append(axis(number) * b.poly(moves))
    return source.view.through(shape, positions)


def broadcast_shape(b: Builder, shapes: Sequence[Shape]) -> Shape:
    """The shape that these broadcast to. It checks nothing: `broadcast_to` does, for each operand."""
    result = [ONE] * max(map(len, shapes), default=0)
    for shape in shapes:
        for number, extent in enumerate(map(b.facts.simplify, shape), len(result) - len(shape)):
            so_far = result[number]
            if so_far == 1:
                result[number] = extent
            elif extent == 1 or b.facts.equal(so_far, extent) or b.facts.equal(extent, 1):
                pass
            elif b.facts.equal(so_far, 1) or extent.constant is not None:
                result[number] = extent
            elif not b.facts.nonnegative(so_far - 2):
                result[number] = integers.select(b, b.test("equal", so_far, ONE), extent, so_far)
    return tuple(result)


def stride_sizes(b: Builder, view: View) -> list[int]:
    """Numbers that compare as the magnitudes of the strides do; zero where the view does not move."""

    def factor(atom: Poly) -> int:
        # An extent counts as two at least, which keeps the axes around it apart. A stride may well be -1,
        # and a flag for a run-time broadcast is at most 1.
        estimate = b.estimate(atom)
        return 1 if estimate == -1 or b.facts.magnitude(atom) <= 1 else max(2, abs(estimate))

    def size(stride: Poly) -> int:
        return abs(stride.evaluate(lambda atom: factor(Poly.of(atom))))

    strides = (b.facts.simplify(stride) for stride in view.strides())
    return [
        0 if b.facts.simplify(extent) == 1 else size(stride) for extent, stride in zip(view.shape, strides)
    ]


def result_order(b: Builder, views: Sequence[View], rank: int) -> tuple[int, ...]:
    """The memory order that a ufunc gives its result, outermost axis first. C order wins any conflict."""
    if rank < 2:
        return tuple(range(rank))
    operands = [stride_sizes(b, view) for view in views]
    inner_first: list[int] = []
    for new in reversed(range(rank)):
        place = len(inner_first)
        for candidate in reversed(range(place)):
            old = inner_first[candidate]
            votes = [strides[old] > strides[new] for strides in operands if strides[old] and strides[new]]
            if not all(votes):
                break
            if votes:
                place = candidate
        inner_first.insert(place, new)
    return tuple(reversed(inner_first))


def is_dense(b: Builder, source: Array, order: Sequence[int]) -> bool:
    """Whether the array is plainly contiguous in this order."""
    wanted = dense_strides(source.shape, order)
    return all(
        b.facts.simplify(extent) == 1 or not b.facts.simplify(actual - dense).terms
        for extent, actual, dense in zip(source.shape, source.view.strides(), wanted)
    )


def kept_order(b: Builder, source: Array) -> tuple[int, ...]:
    """The memory order of a copy with `order="K"`."""
    axes = range(source.ndim)
    for order in (axes, axes[::-1]):
        if is_dense(b, source, order):
            return tuple(order)
    sizes = stride_sizes(b, source.view)
    return tuple(sorted(axes, key=lambda number: -sizes[number]))


def named_order(b: Builder, order: Value, source: Array | None, rank: int) -> tuple[int, ...]:
    if order == "K" and source is not None and source.ndim == rank:
        return kept_order(b, source)
    if order not in ("C", "F", "K", None):
        raise Unsupported('the order must be "C", "F" or "K"')
    return tuple(range(rank))[:: -1 if order == "F" else 1]


def complex_part(b: Builder, source: Array, part: int, dtype: DType) -> Array:
    """`.real` or `.imag` of a complex array, which is a view."""
    shape, strides = array.layout(source.view.buffer)
    buffer = b.strided(source.view.buffer, Poly.of(part), shape, tuple(2 * s for s in strides), dtype=dtype)
    return source.viewed(source.view._replace(buffer=buffer))
