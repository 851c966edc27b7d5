"""The sorting behind `order`, `recode` and `oneHot`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.library.daphne import strings


def row_order(target: NDArray[np.int64], matrix: NDArray[Any], *keys: Any, is_text: bool) -> None:
    """The stable order of a matrix's rows, with NaN last.

    `keys` has the columns, then whether each ascends.
    """
    count = len(keys) // 2
    columns = []
    for place, ascending in zip(keys[:count], keys[count:]):
        column = strings.ranks(matrix[:, place]) if is_text else matrix[:, place]
        columns.append(column if ascending else -column if column.dtype.kind == "f" else ~column)
    target[:, 0] = _stable_order(columns[0]) if count == 1 else np.lexsort(columns[::-1])


def _stable_order(column: NDArray[Any]) -> NDArray[np.intp]:
    """NumPy's unstable sort is vectorised, so use it, and then put each run of equal values in order."""
    if not 1000 < column.size < 2**31 or column.itemsize == 1:
        return np.argsort(column, kind="stable")
    order = np.argsort(column)
    values = column[order]
    rises = (values[1:] != values[:-1]) & (values[:-1] == values[:-1])
    if not rises.all():
        order[1:] += np.cumsum(rises) << 32
        order.sort()
        order &= 2**32 - 1
    return order


def _coded(column: NDArray[Any], *, ascending: bool, is_text: bool) -> tuple[NDArray[np.intp], NDArray[Any]]:
    values, codes = np.unique(column, return_inverse=True)
    if ascending and not is_text:
        return codes, values
    if ascending:
        keys = strings.ranks(values)
    else:
        keys = np.full(values.size, column.size)
        np.minimum.at(keys, codes, np.arange(column.size))
    order = np.argsort(keys)
    return np.argsort(order)[codes], values[order]


def recode(
    codes: NDArray[np.int64],
    dictionary: NDArray[Any],
    count: NDArray[np.int64],
    matrix: NDArray[Any],
    ascending: bool,
    *,
    is_text: bool,
) -> None:
    """Only the first `count` rows of the dictionary are written."""
    codes[:, 0], values = _coded(matrix[:, 0], ascending=ascending, is_text=is_text)
    dictionary[: values.size, 0] = values
    count[...] = values.size


def codes_by_column(codes: NDArray[np.int64], matrix: NDArray[Any]) -> None:
    for place, column in enumerate(matrix.T):
        codes[:, place] = _coded(column, ascending=False, is_text=False)[0]
