"""Which elements of an array are among some others, and arrays as sets."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.formulas import as_operand
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import as_extent, flat, picked, within

_FEW = 24  # members, which are then compared one by one
_ROOM = 6  # bytes of a table for each element and member


def _by_table(values: Any, members: Any, low: Any, span: Any, found: Any) -> None:
    table = np.zeros(as_extent(span + 2), np.bool_)  # its last entry stands for all outside it
    for member in members:
        table[within(np.int64(member) - low, table.shape[0])] = True
    places = np.minimum((values.astype(np.int64) - low).astype(np.uint64), np.uint64(span + 1))
    found[...] = picked(table, (places.astype(np.int64),))


def _by_search(values: Any, members: Any, found: Any) -> None:
    table = np.sort(members)
    found[...] = picked(table, (np.minimum(np.searchsorted(table, values), table.shape[0] - 1),)) == values


def _mark(values: Any, members: Any, found: Any) -> None:
    if members.shape[0] <= _FEW:
        found[...] = False
        for member in members:
            found |= values == member
        return
    if members.dtype.kind != "f":
        low, high = np.int64(members.min()), np.int64(members.max())
        if 0 <= high - low <= _ROOM * (values.shape[0] + members.shape[0]) and low <= high:
            _by_table(values, members, low, high - low, found)
            return
    _by_search(values, members, found)


@written_in_numpy("numpy.isin")
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    values, members = np.asarray(element), flat(test_elements)
    common = np.result_type(values.dtype, members.dtype)
    is_rounded = common.kind == "f" and values.dtype.kind != "f" and members.dtype.kind != "f"
    if assume_unique or common.kind == "c" or is_rounded:
        unsupported("`isin` is only compiled for real numbers of one signedness, and without `assume_unique`")
    found = np.empty(values.shape, np.bool_)
    _mark(np.asarray(flat(values), common), np.asarray(members, common), found.reshape(-1))
    if invert:
        np.logical_not(found, out=found)
    return found


@written_in_numpy("numpy.union1d")
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((as_operand(ar1), as_operand(ar2)), axis=None))


@written_in_numpy("numpy.setdiff1d")
def setdiff1d(ar1: Any, ar2: Any) -> Any:
    distinct = np.unique(ar1)
    return distinct[isin(distinct, ar2, invert=True)]


def _whole_numbers(ar1: Any, ar2: Any) -> Any:
    """Both as vectors of one integer type. With floats, NumPy keeps NaNs apart and may keep either zero."""
    first, second = flat(ar1), flat(ar2)
    common = np.result_type(first.dtype, second.dtype)
    if common.kind not in "iu":
        unsupported("`intersect1d` and `setxor1d` are only compiled for integers")
    return np.asarray(first, common), np.asarray(second, common)


@written_in_numpy("numpy.intersect1d")
def intersect1d(ar1: Any, ar2: Any) -> Any:
    first, second = _whole_numbers(ar1, ar2)
    return np.unique(first[isin(first, second)])


@written_in_numpy("numpy.setxor1d")
def setxor1d(ar1: Any, ar2: Any) -> Any:
    first, second = _whole_numbers(ar1, ar2)
    values, counts = np.unique(np.concatenate((np.unique(first), np.unique(second))), return_counts=True)
    return values[counts == 1]
