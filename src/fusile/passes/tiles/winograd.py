"""Decides whether Winograd's method pays for a convolution with constant filters."""

import math

from fusile.analysis.sizes import estimate
from fusile.dialects import array
from fusile.dialects.array import dtype_of
from fusile.dialects.poly import product
from fusile.lowlevel.machines import Machine
from fusile.operations import FLOAT32
from fusile.passes.tiles.folding import Constants, integers
from fusile.runtime.winograd import PAIRS

# Costs, in multiply-adds of the register tile.
_PER_WEIGHT = 24  # to stream it from memory, and to keep it there; so many rows hide that
_PER_TRANSFORMED = 14  # for each channel of each point, on the way in and on the way out
_LEAST_GAIN = 1.2
_LEAST_CHANNELS = 16


def winograd_side(op: array.ContractOp, constants: Constants, machine: Machine) -> int:
    """The side of the squares of outputs that cost least, or 0 for a direct convolution."""
    target, left, right, batch, by_lane, _, _ = op.form
    column, strides = len(target.shape) - 1, left.strides()
    if by_lane or right is None or dtype_of(target) != FLOAT32 or constants.elements(right) is None:
        return 0
    is_dense = (
        integers(left.shape[column:-1]) == (3, 3) and strides[column - 2 : column] == strides[column:-1]
    )
    depth, features = left.shape[-1].constant or 0, target.shape[-1].constant or 0
    if not is_dense or depth % (machine.vector_bytes // 4) or min(depth, features) < _LEAST_CHANNELS:
        return 0
    images, sides = estimate(product(target.shape[batch:-3])), list(map(estimate, target.shape[-3:-1]))
    if min(sides) < 2:
        return 0

    def cost(side: int) -> float:
        if not side:
            return 9 * depth * features * max(images * math.prod(sides), _PER_WEIGHT) / _LEAST_GAIN
        squares = images * math.prod(-(-each // side) for each in sides)
        transforms = _PER_TRANSFORMED * squares * (depth + features)
        return (side + 2) ** 2 * (depth * features * max(squares, _PER_WEIGHT) + transforms)

    return min((0, *PAIRS), key=cost)
