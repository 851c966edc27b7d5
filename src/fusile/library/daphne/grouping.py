"""Aggregates the rows of a matrix by group: `sum(arg, groupIds, numGroups)` and its like."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.errors import ScriptError
from fusile.library.daphne import statistics


def aggregate(
    target: NDArray[Any], cells: NDArray[Any], ids: NDArray[np.int64], *, name: str, skips_nan: bool = False
) -> None:
    """An empty group has the count and sum 0. Its other aggregates are NaN, or an error among integers."""
    groups, count = ids[:, 0], len(target)
    if (outside := (groups < 0) | (groups >= count)).any():
        raise ScriptError(f"group {groups[outside][0]} is out of bounds for {count} groups")
    sizes = np.bincount(groups, minlength=count)[:, None]

    def sums(addends: NDArray[Any], dtype: Any) -> NDArray[Any]:
        totals = np.zeros(target.shape, dtype)
        addends = np.where(np.isnan(cells), 0, addends) if skips_nan else addends
        for total, column in zip(totals.T, addends.T):
            np.add.at(total, groups, column.astype(dtype, copy=False))
        return totals

    with np.errstate(all="ignore"):
        if name == "count":
            target[...] = sizes
        elif name == "sum":
            target[...] = sums(cells, np.float64 if cells.dtype.kind == "f" else cells.dtype)
        elif name in ("aggMin", "aggMax"):
            if cells.dtype.kind == "f":
                target[...] = np.nan
            elif not sizes.all():
                raise ScriptError(f"group {sizes.argmin()} has no rows, so `{name}` has no value for it")
            target[groups] = cells
            for extreme, column in zip(target.T, cells.T):
                (np.fmin if name == "aggMin" else np.fmax).at(extreme, groups, column)
        elif name == "median":
            members = np.split(cells[np.argsort(groups)], np.cumsum(sizes)[:-1])
            for row, rows in zip(target, members):
                statistics.median(row, rows, along=(0,), skips_nan=skips_nan)
        else:
            sizes = sums(np.ones_like(cells), np.int64) if skips_nan else sizes
            result = sums(cells, np.float64) / sizes
            if name != "mean":
                result = sums((cells - result[groups]) ** 2, np.float64) / sizes
            target[...] = np.sqrt(result) if name == "stddev" else result
