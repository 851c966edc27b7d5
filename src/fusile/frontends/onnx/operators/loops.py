"""What the translations of `If`, `Loop`, `Scan` and optional values call."""

from typing import Any

import numpy as np

from fusile.frontends.onnx.table import Tensor

_FIRST_CAPACITY = 16


def holds(condition: Tensor) -> bool:
    return bool(np.ravel(condition)[0])


def collected(rows: Tensor, count: int, row: Tensor) -> Tensor:
    """The first `count` rows and then this one, with room to spare. `rows` is None before the first."""
    if rows is None:
        rows = np.empty((_FIRST_CAPACITY, *row.shape), row.dtype)
    elif count == len(rows):
        rows = np.concatenate((rows, rows))
    if rows.shape[1:] != row.shape:
        raise ValueError("a scan output changes its shape from one trip to the next")
    rows[count] = row
    return rows


def stacked(rows: Tensor, count: int, shape: tuple[int, ...], dtype: Any) -> Tensor:
    """A scan output's rows. If the loop made none, `shape` and `dtype` are what the model says of one."""
    return np.empty((0, *shape), dtype) if rows is None else rows[:count]


def present(optional: Any) -> Any:
    if optional is None:
        raise ValueError("the optional input has no element")
    return optional
