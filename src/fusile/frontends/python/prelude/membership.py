"""Which elements of an array are among some others."""

from typing import Any

import numpy as np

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
