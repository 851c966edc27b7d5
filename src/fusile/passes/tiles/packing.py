"""Packs the right operand of a contraction into the tiles that its kernel reads.

y = contract(x, w)    ->    p[n1, k1, n0, k0] = w[k1 * K0 + k0, n1 * N0 + n0]  # padded with zeros
                            y = tiles(x, p)

N0 is the width of a register tile, and K0 the number of terms that one instruction sums into a lane.
"""

from collections.abc import Sequence

from fusile.analysis.sizes import estimate
from fusile.dialects import array
from fusile.dialects.array import Shape, View, dense_strides, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.operations import DType
from fusile.passes.tiles.folding import Constants
from fusile.passes.writing import Inserter, integer_op
from fusile.runtime.constants import PACK, WINOGRAD


def packed(
    before: Inserter,
    constants: Constants,
    right: View,
    batch: int,
    width: int,
    depth: int,
    dtype: DType,
    winograd: int = 0,
) -> View:
    """[batch..., N1, taps * K1, N0, K0] from [batch..., taps..., k, n].

    A constant is packed when the program loads. Only that can be transformed for `winograd`.
    """
    extents, moving = right.shape[:batch], right.address().axes()
    own = tuple(extent if number in moving else ONE for number, extent in enumerate(extents))
    right = right._replace(shape=(*own, *right.shape[batch:]))
    *outer, k, n = right.shape
    source = constants.elements(right)
    if winograd:
        assert source is not None
        outer[-2:] = [Poly.of(winograd + 2)] * 2
        source = constants.between(WINOGRAD, source, (*outer, k, n), dtype)
    strips, steps, rank = _tile_count(before, n, width), _tile_count(before, k, depth), len(outer)
    shape = (*outer, strips, steps, Poly.of(width), Poly.of(depth))
    order = (*range(batch), rank, *range(batch, rank), rank + 1, rank + 2, rank + 3)
    if source is not None:
        tiles = constants.derived(PACK, [source], shape, dense_strides(shape, order), dtype)
    else:
        tiles = _packed_each_time(before, right, shape, order, dtype)
    merged = (*own, strips, product(outer[batch:]) * steps, *shape[-2:])
    strided = array.StridedOp.of(
        tiles.buffer,
        ZERO,
        merged,
        dense_strides(merged, range(len(merged))),
        False,
        results=[tiles.buffer.type],
    )
    places = (ZERO if n < batch and own[n] == 1 else axis(n) for n in range(len(merged)))
    return View(before.add(strided).results[0], (*extents, *merged[batch:]), tuple(places))


def _packed_each_time(
    before: Inserter, right: View, shape: Shape, order: Sequence[int], dtype: DType
) -> View:
    *outer, strips, steps, width, depth = shape
    *places, strip, step, lane, part = map(axis, range(len(shape)))
    if right.shape[-2:] != (steps * depth, strips * width):
        padded = before.allocate((*outer, steps * depth, strips * width), dtype)
        before.add(array.MapOp.of(padded, "convert", (Literal(dtype.type(0)),)))
        before.add(array.MapOp.of(padded._replace(shape=right.shape), "convert", (right,)))
        right = padded
    return before.copy(
        right.through(shape, (*places, step * depth + part, strip * width + lane)), dtype, order
    )


def widened(before: Inserter, left: View, dtype: DType) -> View:
    """The same view, of a copy of its buffer in `dtype` if it has another."""
    strides = array.layout(left.buffer).strides
    order = sorted(
        range(len(strides)),
        key=lambda n: (len(left.shape) - 1 in left.indices[n].axes(), -abs(estimate(strides[n]))),
    )
    return (
        left
        if dtype_of(left) == dtype
        else left._replace(buffer=before.copy(View.whole(left.buffer), dtype, order).buffer)
    )


def _tile_count(before: Inserter, extent: Poly, size: int) -> Poly:
    if extent.constant is not None or size == 1:
        return extent if extent.constant is None else Poly.of(-(-extent.constant // size))
    op = integer_op("floor_divide", extent + size - 1, Poly.of(size), likely=-(-estimate(extent) // size))
    return Poly.of(before.add(op).results[0])
