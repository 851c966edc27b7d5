"""Batches of images, and the windows that slide over them."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.array import ScalarType, Shape, View
from fusile.dialects.poly import ONE, Poly, axis, product
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Matrix
from fusile.frontends.shared import elementwise, integers, regrouping
from fusile.frontends.shared.builder import literal
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.values import Array
from fusile.library.daphne.value_types import ValueType
from fusile.operations import FLOAT64, INT64

_MOST_PLACES = 25


def unfolded(b: ScriptBuilder, matrix: Matrix, shape: Shape, role: str) -> Array:
    """The matrix, with each row seen as channels, height and width."""
    rough: array.Scalar = literal(1, FLOAT64)  # the exact product may wrap
    for extent in shape[1:]:
        rough = b.apply("multiply", [rough, b.convert(extent, FLOAT64)], FLOAT64)
    fits = b.every(
        b.equal(matrix.rows, shape[0]),
        b.equal(matrix.columns, product(shape[1:])),
        b.test("less_equal", rough, literal(LARGEST_EXTENT, FLOAT64)),
    )
    b.check(
        fits, f"{role} must have {{}} rows of {{}}*{{}}*{{}} cells, but is {{}}x{{}}", *shape, *matrix.shape
    )
    return regrouping.split(matrix.array, [shape[:1], shape[1:]])


def folded(b: ScriptBuilder, images: Array, kind: ValueType) -> Matrix:
    return Matrix(regrouping.merged(b, images, [[0], range(1, images.ndim)]), kind)


class Side(NamedTuple):
    """The height or the width of an image, and how a window moves along it."""

    length: Poly
    window: Poly
    stride: Poly
    padding: Poly

    @property
    def padded(self) -> Poly:
        return self.length + 2 * self.padding

    def stops(self, b: ScriptBuilder) -> Poly:
        moves = b.every(b.at_least(self.window, 1), b.at_least(self.stride, 1))
        b.check(moves, "a window and its stride must be at least 1, not {} and {}", self.window, self.stride)
        message = "a window of {} does not fit a side of {} with a padding of {}"
        b.check(b.at_least(self.padded, self.window), message, self.window, self.length, self.padding)
        return integers.floor_divide(b, self.padded - self.window, self.stride) + 1


@dataclass
class Sliding:
    """Windows have six axes: image, channel, the window's row and column, and a row and column within it."""

    b: ScriptBuilder
    down: Side
    across: Side

    def __post_init__(self) -> None:
        self.stops = self.down.stops(self.b), self.across.stops(self.b)
        self.window = self.down.window, self.across.window
        self.image = self.down.length, self.across.length

    def windows(self, images: Array, border: float) -> Array:
        if self.down.padding != 0 or self.across.padding != 0:
            padded = self._canvas(images, border)
            elementwise.assign(self.b, self._interior(padded), images)
            images = padded
        return Array(self._slid(images))

    def places(self, windows: Array) -> list[Array] | None:
        """If windows are small, a view of each place in them. Vectors can then run across windows."""
        rows, columns = (side.constant for side in self.window)
        if rows is None or columns is None or rows * columns > _MOST_PLACES:
            return None
        spots = itertools.product(map(Poly.of, range(rows)), map(Poly.of, range(columns)))
        return [Array(windows.view.through(windows.shape[:4], [*map(axis, range(4)), *at])) for at in spots]

    def overlap_added(self, windows: Array) -> Array:
        """The adjoint of `windows`: each pixel is the sum of its places in them."""
        b, canvas = self.b, self._canvas(windows, 0)
        body, label, places = Block(arg_types=[ScalarType.of(INT64)]), next(b.labels), product(self.window)
        b.add(array.LoopOp.of(label, places, (), body=body))
        with b.inside(body):
            b.facts.born(body.args[0])
            place = integers.bounded(b, body.args[0], Bounds(0, 2**62, upper=[places - ONE]))
            row = integers.floor_divide(b, place, self.across.window)
            at = [*map(axis, range(4)), row, place - row * self.across.window]
            target, source = (
                view.through(windows.shape[:4], at) for view in (self._slid(canvas), windows.view)
            )
            b.version += 1
            b.add(array.MapOp.of(target, "add", (target, source)))
            b.add(array.JumpOp.of(label, ()))
        return self._interior(canvas)

    def _canvas(self, like: Array, value: float) -> Array:
        shape = (*like.shape[:2], self.down.padded, self.across.padded)
        return elementwise.statement(self.b, "convert", [literal(value, like.dtype)], shape, like.dtype)

    def _interior(self, canvas: Array) -> Array:
        places = axis(0), axis(1), axis(2) + self.down.padding, axis(3) + self.across.padding
        return Array(canvas.view.through((*canvas.shape[:2], *self.image), places))

    def _slid(self, canvas: Array) -> View:
        places = (
            axis(0),
            axis(1),
            axis(2) * self.down.stride + axis(4),
            axis(3) * self.across.stride + axis(5),
        )
        return canvas.view.through((*canvas.shape[:2], *self.stops, *self.window), places)
