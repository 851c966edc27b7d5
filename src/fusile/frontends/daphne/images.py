"""Batches of images, and the windows that slide over them."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.array import ScalarType, Shape
from fusile.dialects.poly import ONE, Poly, axis, product
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Matrix
from fusile.frontends.shared import integers, regrouping, windows
from fusile.frontends.shared.builder import literal
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.values import Array
from fusile.library.daphne.value_types import ValueType
from fusile.operations import FLOAT64, INT64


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
        self.slides = [
            windows.Slide(side.window, stops, side.stride, ONE, side.padding, side.padding)
            for side, stops in zip((self.down, self.across), self.stops)
        ]

    def windows(self, images: Array, border: float) -> Array:
        return windows.of(self.b, images, self.slides, literal(border, images.dtype))

    def overlap_added(self, shares: Array) -> Array:
        """The adjoint of `windows`: each pixel is the sum of its places in them."""
        b, canvas = self.b, windows.canvas(self.b, shares, self.image, self.slides, literal(0, shares.dtype))
        body, label, places = Block(arg_types=[ScalarType.of(INT64)]), next(b.labels), product(self.window)
        b.add(array.LoopOp.of(label, places, (), body=body))
        with b.inside(body):
            b.facts.stamp(body.args[0])
            place = integers.bounded(b, body.args[0], Bounds(0, 2**62, upper=[places - ONE]))
            row = integers.floor_divide(b, place, self.across.window)
            at = [*map(axis, range(4)), row, place - row * self.across.window]
            target, source = (
                view.through(shares.shape[:4], at)
                for view in (windows.slid(canvas, self.slides), shares.view)
            )
            b.version += 1
            b.add(array.MapOp.of(target, "add", (target, source)))
            b.add(array.JumpOp.of(label, ()))
        return windows.interior(canvas, self.image, self.slides)
