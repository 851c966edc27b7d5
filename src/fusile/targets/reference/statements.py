"""What the statements of the `array` dialect mean, in NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusile.operations import FLOAT32, REDUCTIONS, UFUNCS, UINT16, DType, evaluate, from_bfloat16, identity
from fusile.targets.reference.memory import Buffer, Elements


def positions(shape: Sequence[int], axis: int) -> Elements:
    """Each point's position along one axis, ready to broadcast."""
    lengths = [extent if number == axis else 1 for number, extent in enumerate(shape)]
    return np.arange(shape[axis], dtype=np.int64).reshape(lengths)


def ramp(shape: Sequence[int], origin: np.int64, slopes: Sequence[np.int64]) -> Any:
    """A linear function of the axes."""
    return sum((positions(shape, axis) * slope for axis, slope in enumerate(slopes) if slope), origin)


def gather(table: Buffer, offsets: Any) -> Any:
    elements, places = table.table(offsets)
    return elements[places]


def scatter(table: Buffer, operation: str | None, offsets: Elements, values: Any) -> None:
    elements, places = table.table(offsets.ravel())
    values = np.broadcast_to(values, offsets.shape).ravel()
    if operation is None:
        elements[places] = values
    else:
        (REDUCTIONS.get(operation) or UFUNCS[operation].ufunc).at(elements, places, values)


def folded(operation: str, source: Elements, axes: Sequence[int], dtype: DType) -> Any:
    """The reduced axes stay, with extent one."""
    neutral = identity(operation, dtype)
    return REDUCTIONS[operation].reduce(source, tuple(axes), dtype.type, keepdims=True, initial=neutral)


def reduce(target: Elements, operation: str, source: Elements, axes: Sequence[int]) -> None:
    target[...] = folded(operation, source, axes, target.dtype)


def elementwise(target: Elements, operation: str, *operands: Any) -> None:
    if target.size:
        gathers = operation == "gather"
        target[...] = gather(*operands) if gathers else evaluate(operation, operands, target.dtype)


def products(left: Elements, right: Elements, dtype: DType, summed: Sequence[int] = ()) -> Any:
    if (left.dtype, dtype) == (UINT16, FLOAT32):
        left, right = from_bfloat16(left), from_bfloat16(right)
    each = left.astype(dtype, copy=False) @ right.astype(dtype, copy=False)
    return folded("add", each, summed, dtype) if summed else each


def matmul(target: Elements, left: Elements, right: Elements, summed: Sequence[int] = ()) -> None:
    """The target does not move along the batch axes that are `summed`."""
    target[...] = products(left, right, target.dtype, summed)
