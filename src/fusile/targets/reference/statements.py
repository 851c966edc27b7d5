"""What the statements of the `array` dialect mean, in NumPy."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusile.operations import FLOAT32, REDUCTIONS, UFUNCS, UINT16, DType, evaluate, from_bfloat16, identity
from fusile.targets.reference.memory import Buffer, Elements

_identity = functools.cache(identity)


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
    neutral = _identity(operation, dtype)
    return REDUCTIONS[operation].reduce(source, tuple(axes), dtype.type, keepdims=True, initial=neutral)


def reduce(target: Elements, operation: str, source: Elements, axes: Sequence[int]) -> None:
    target[...] = folded(operation, source, axes, target.dtype)


@functools.cache
def _exact_ufunc(operation: str, *dtypes: DType) -> np.ufunc | None:
    """The ufunc, if one of its loops is all that `evaluate` would run for these operands and this result."""
    row = UFUNCS.get(operation)
    if row is None or row.part_of or operation == "power":
        return None
    codes = "".join(dtype.char for dtype in dtypes)
    return row.ufunc if f"{codes[:-1]}->{codes[-1]}" in row.ufunc.types else None


def scalar(operation: str, operands: Sequence[Any], result: DType) -> Any:
    if operation == "convert" and operands[0].dtype.kind != "c":
        return operands[0].astype(result)
    ufunc = _exact_ufunc(operation, *[each.dtype for each in operands], result)
    return evaluate(operation, operands, result) if ufunc is None else ufunc(*operands)


def elementwise(target: Elements, operation: str, *operands: Any) -> None:
    if not target.size:
        return
    if operation == "gather":
        target[...] = gather(*operands)
    elif operation == "convert" and operands[0].dtype.kind != "c":
        np.copyto(target, operands[0], casting="unsafe")
    elif ufunc := _exact_ufunc(operation, *[each.dtype for each in operands], target.dtype):
        ufunc(*operands, out=target)
    else:
        target[...] = evaluate(operation, operands, target.dtype)


def products(left: Elements, right: Elements, dtype: DType, summed: Sequence[int] = ()) -> Any:
    if (left.dtype, dtype) == (UINT16, FLOAT32):
        left, right = from_bfloat16(left), from_bfloat16(right)
    each = left.astype(dtype, copy=False) @ right.astype(dtype, copy=False)
    return folded("add", each, summed, dtype) if summed else each


def matmul(target: Elements, left: Elements, right: Elements, summed: Sequence[int] = ()) -> None:
    """The target does not move along the batch axes that are `summed`."""
    target[...] = products(left, right, target.dtype, summed)
