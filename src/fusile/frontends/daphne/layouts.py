"""Statements leave out the axes of one cell, so a column compiles exactly as a NumPy vector does."""

from fusile.dialects.array import Shape
from fusile.dialects.poly import ZERO, axis
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array

ROW_MAJOR, COLUMN_MAJOR = (0, 1), (1, 0)


def long_axes(shape: Shape) -> list[int]:
    return [number for number, extent in enumerate(shape) if extent != 1]


def long_extents(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def squeezed(cells: Array) -> Array:
    kept = long_axes(cells.shape)
    positions = (axis(kept.index(number)) if number in kept else ZERO for number in range(cells.ndim))
    return cells.viewed(cells.view.through(long_extents(cells.shape), positions))


def unsqueezed(cells: Array, shape: Shape) -> Array:
    return cells.viewed(cells.view.through(shape, map(axis, long_axes(shape))))


def order_of(b: Builder, cells: Array) -> tuple[int, int] | None:
    """The memory order of a matrix, or None unless it is contiguous."""
    return next((order for order in (ROW_MAJOR, COLUMN_MAJOR) if views.is_dense(b, cells, order)), None)


def copy(b: Builder, cells: Array, order: tuple[int, int] = ROW_MAJOR) -> Array:
    source = squeezed(cells)
    copied = elementwise.copy(b, source, order=order if source.ndim == 2 else range(source.ndim))
    return unsqueezed(copied, cells.shape)


def contiguous(b: Builder, cells: Array, order: tuple[int, int] = ROW_MAJOR) -> Array:
    return cells if views.is_dense(b, cells, order) else copy(b, cells, order)
