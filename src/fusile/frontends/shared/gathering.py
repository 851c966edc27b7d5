"""Indexing by integer arrays: every form becomes one array of offsets into the source's buffer."""

from collections.abc import Sequence

from fusile.dialects import array
from fusile.dialects.array import Table
from fusile.dialects.poly import ZERO, Poly, axis, product
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.reductions import positions, reduce
from fusile.frontends.shared.values import Array, Number, Raises, Value, is_number, python_int
from fusile.operations import INT64


def _checked_positions(b: Builder, indices: Array, extent: Poly, number: int, uses: Poly) -> Array | Number:
    """`uses` counts the indices after broadcasting. Where there are none, NumPy looks at none."""
    if indices.dtype.kind not in "iu":
        raise Raises
    order = views.result_order(b, [indices.view], indices.ndim)  # NumPy converts them as a ufunc would
    wide = indices if indices.dtype == INT64 else elementwise.copy(b, indices, INT64, order)
    message = f"index {{}} is out of bounds for axis {number} with size {{}}"
    every = range(indices.ndim)
    high, low = (reduce(b, name, wide, every) for name in ("reduce_maximum", "reduce_minimum"))
    greatest, least = (Poly.of(views.load(b, each).scalar) for each in (high, low))  # type: ignore[arg-type]
    for name, index, limit in (("less", greatest, extent), ("greater_equal", least, -extent)):
        inside = b.test(name, index, limit)
        if uses != indices.size:
            inside = b.test("logical_or", inside, b.test("equal", uses, ZERO))
        b.require(inside, IndexError, message, index, extent)
    if indices.dtype.kind == "u" and indices.dtype.itemsize < 8:
        return wide
    wrapped = elementwise.ufunc(b, "add", wide, python_int(extent))
    return elementwise.where(b, elementwise.ufunc(b, "less", wide, 0), wrapped, wide)


def offsets_of(b: Builder, source: Array, key: Sequence[Value], *, trusted: bool = False) -> Array:
    """Where each element of `source[key]` lies in the buffer, with that result's shape and memory order.

    If `trusted`, the index arrays are int64, in range and not negative.
    """
    advanced = [place for place, item in enumerate(key) if isinstance(item, Array) or is_number(item)]
    adjacent = advanced == list(range(advanced[0], advanced[-1] + 1))
    key = views.expand_ellipsis(
        key, sum(item is not None and item is not Ellipsis for item in key), source.ndim
    )
    advanced = [place for place, item in enumerate(key) if isinstance(item, Array) or is_number(item)]
    views.require_signed(b, key)
    sliced = views.basic_index(
        b, source, [slice(None) if place in advanced else item for place, item in enumerate(key)]
    )
    strides = sliced.view.strides()
    total: Value = python_int(sliced.view.address().origin())
    shape = views.broadcast_shape(b, [item.shape for item in key if isinstance(item, Array)])
    spread = []
    for place in advanced:
        item, number = key[place], sum(each is not None for each in key[:place])
        position: Value
        if isinstance(item, Array):
            mismatch = "shape mismatch: indexing arrays have extents {} and {}"
            spread.append(views.broadcast_to(b, item, shape, mismatch, IndexError))
            position = (
                item if trusted else _checked_positions(b, item, sliced.shape[place], number, product(shape))
            )
        else:
            position = python_int(
                views.checked_index(b, views.as_index(b, item), sliced.shape[place], number)
            )
        if strides[place] != 1:
            position = elementwise.ufunc(b, "multiply", position, python_int(strides[place]))
        total = (
            position if type(total) is int and total == 0 else elementwise.ufunc(b, "add", total, position)
        )
    leading = elementwise.as_array(b, total)
    if len(spread) > 2 and leading.ndim > 1:  # all the arrays decide the memory order, not two at a time
        leading = elementwise.copy(b, leading, order=views.result_order(b, spread, leading.ndim))
    rest = [place for place in range(len(key)) if place not in advanced]
    if not rest:
        return leading
    start = advanced[0] if adjacent else 0
    axes = [n if n < start else n + leading.ndim for n in range(len(rest))]
    picked = range(start, start + leading.ndim)
    extents = [sliced.shape[place] for place in rest]
    full = (*extents[:start], *leading.shape, *extents[start:])
    # NumPy lays the indexed axes outermost, and the others as they are in the source.
    sizes = views.stride_sizes(b, sliced.view)
    # Where each index picks a single element, the indexed axes follow the index arrays.
    outer = [picked[n] for n in views.kept_order(b, leading)] if product(extents) == 1 else picked
    order = [*outer, *(axes[n] for n in sorted(range(len(rest)), key=lambda n: -sizes[rest[n]]))]
    within = positions(b, full, sum((axis(n) * strides[place] for n, place in zip(axes, rest)), ZERO), order)
    return elementwise.statement(
        b, "add", [leading.view.through(full, map(axis, picked)), within.view], full, INT64, order
    )


def gather(b: Builder, source: Array, offsets: Array) -> Array:
    operands: list[array.Operand] = [Table(source.view.buffer), offsets.view]
    order = views.kept_order(b, offsets)
    return elementwise.statement(b, "gather", operands, offsets.shape, source.dtype, order)


def scatter(b: Builder, target: Array, offsets: Array, value: Value, operation: str | None = None) -> None:
    """Write, or with `operation` combine, the value into the target at each offset in turn."""
    if not target.writeable:
        raise Raises
    operand: array.Operand
    if isinstance(value, Array):
        if value.ndim > offsets.ndim:  # NumPy reshapes it, which works for any leading axes if it is empty
            b.exit_unless(b.at_least(value.size, 1))
        spread = Array.of(b.allocate(offsets.shape, target.dtype))
        elementwise.assign(b, spread, value)
        operand = spread.view
    else:
        operand = elementwise.stored_scalar(b, value, target.dtype)
    b.version += 1
    b.add(array.ScatterOp.of(Table(target.view.buffer), operation, offsets.view, operand))
