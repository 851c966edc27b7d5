"""NumPy's random integers, choices and shuffles."""

from typing import Any

import numpy as np

from fusile.frontends.python.heap.sequences import may_change, surely
from fusile.frontends.python.prelude.formulas import as_operand
from fusile.frontends.python.randomness.distributions import is_single, rank_of, sample
from fusile.frontends.python.randomness.draws import BOTH, as_count, by_numpy, draw, integers_of, is_legacy
from fusile.frontends.python.registry import in_python
from fusile.frontends.python.rules.primitives import (
    constant,
    is_writeable,
    leave_to_numpy,
    picked,
    read_at,
    within,
    write_at,
)

_FARTHEST = 2**60  # integers beyond it are left to NumPy
_TOLERANCE = 1e-8  # of the sum of probabilities; NumPy's own is a little wider


def _up_to(source: Any, least: Any, span: Any) -> Any:
    if is_legacy(source):
        return least + draw(source, "random_interval", span)
    return draw(source, "random_bounded_uint64", least, span, 0)


def _bound(given: Any) -> Any:
    value = as_operand(given)
    if np.result_type(value).kind not in "iu" or not np.all((value < _FARTHEST) & (value > -_FARTHEST)):
        leave_to_numpy()
    return np.int64(value) if np.ndim(value) == 0 else value.astype(np.int64, copy=False)


def _whole(source: Any, low: Any, high: Any, size: Any, dtype: Any, excluded: Any) -> Any:
    least, most = (np.int64(0), _bound(low)) if high is None else (_bound(low), _bound(high))
    stored = integers_of(source) if dtype is int else dtype
    limits = np.iinfo(stored)
    fits = (least >= max(limits.min, -_FARTHEST)) & (most - excluded <= min(limits.max, _FARTHEST))
    if not np.all(fits & (least <= most - excluded)):
        leave_to_numpy()
    result = sample(source, _up_to, stored, size, least, most - excluded - least)
    if is_single(size, (least, most)):
        return as_count(result) if dtype is int else np.dtype(dtype).type(result)
    return result


def _narrow(source: Any, method: Any, dtype: Any, size: Any, low: Any, high: Any, **others: Any) -> Any:
    """Integers of under 32 bits are drawn by NumPy, which cuts several of them from one word."""
    rank = max(np.ndim(low), 0 if high is None else np.ndim(high)) if size is None else rank_of(size)
    named = np.dtype(dtype).name
    result = by_numpy(source, method, dtype, rank, low=low, high=high, size=size, dtype=named, **others)
    if size is None and rank == 0:
        return bool(read_at(result, 0)) if dtype is bool else read_at(result, 0)
    return result


@in_python("Generator", ".integers")
def _integers(
    source: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: Any = False
) -> Any:
    if np.dtype(dtype).itemsize < 4:
        return _narrow(source, "integers", dtype, size, low, high, endpoint=endpoint)
    return _whole(source, low, high, size, dtype, 0 if constant(endpoint, "endpoint") else 1)


@in_python("RandomState", ".randint")
def _randint(source: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    if np.dtype(dtype).itemsize < 4:
        return _narrow(source, "randint", dtype, size, low, high)
    return _whole(source, low, high, size, dtype, 1)


def _shuffle_items(source: Any, x: Any) -> None:
    for i in range(len(x) - 1, 0, -1):
        j = within(draw(source, "random_interval", i), len(x))
        first, second = read_at(x, i), read_at(x, j)
        write_at(x, i, second)
        write_at(x, j, first)


def _order(source: Any, count: Any) -> Any:
    positions = np.arange(count)
    _shuffle_items(source, positions)
    return positions


def _legacy_order(source: Any, count: Any) -> Any:
    dtype = np.result_type(count, np.long)
    if dtype.kind != "i" or count > np.iinfo(dtype).max:
        leave_to_numpy()
    return _order(source, count).astype(dtype, copy=False)


@in_python(BOTH, ".shuffle")
def _shuffle(source: Any, x: Any) -> Any:
    if isinstance(x, list):
        return _shuffle_list(source, x)
    if not isinstance(x, np.ndarray) or x.ndim == 0 or x.size == 0 or not is_writeable(x):
        leave_to_numpy()
    if x.ndim == 1:
        _shuffle_items(source, x)
    else:
        x[...] = picked(x, (_order(source, len(x)),)).copy()
    return None


def _shuffle_list(source: Any, items: Any) -> None:
    items = may_change(items)
    for i in range(len(items) - 1, 0, -1):
        surely(items, "swap", i, as_count(draw(source, "random_interval", i)))


@in_python(BOTH, ".permutation")
def _permutation(source: Any, x: Any) -> Any:
    if isinstance(x, (int, np.integer)):
        return _legacy_order(source, x) if is_legacy(source) else _order(source, x)
    items = np.asarray(x)
    if items.ndim == 0:
        leave_to_numpy()
    return (
        items[_order(source, len(items))] if items.ndim > 1 else picked(items, (_order(source, len(items)),))
    )


def _by_weight(source: Any, count: Any, size: Any, p: Any) -> Any:
    chances = np.asarray(p).astype(np.float64, copy=False)
    if chances.ndim != 1 or chances.size != count:
        leave_to_numpy()
    edges = np.cumsum(chances)
    if not (np.all(chances >= 0) and abs(edges[-1] - 1) < _TOLERANCE):
        leave_to_numpy()
    edges /= edges[-1]
    return np.searchsorted(edges, sample(source, "uniform", np.float64, size), side="right")


def _positions(source: Any, count: Any, size: Any, replace: Any, p: Any, **others: Any) -> Any:
    dtype = integers_of(source)
    if count <= 0 or count >= min(np.iinfo(dtype).max, _FARTHEST):
        leave_to_numpy()
    if not constant(replace, "replace"):
        found = by_numpy(
            source, "choice", dtype, rank_of(size), a=count, size=size, replace=False, p=p, **others
        )
        return read_at(found, 0) if size is None else found
    if p is not None:
        found = _by_weight(source, count, size, p)
        return found if size is None else found.astype(dtype, copy=False)
    return sample(source, _up_to, dtype, size, 0, count - 1)


def _chosen(source: Any, a: Any, size: Any, replace: Any, p: Any, **others: Any) -> Any:
    if isinstance(a, (int, np.integer)):
        found = _positions(source, a, size, replace, p, **others)
        return as_count(found) if size is None else found
    items = np.asarray(a)
    if items.ndim == 0 or (items.ndim > 1 and is_legacy(source)):
        leave_to_numpy()
    found = _positions(source, len(items), size, replace, p, **others)
    if size is None:
        return read_at(items, found) if items.ndim == 1 else items[within(found, len(items))].copy()
    return picked(items, (found,))


@in_python("Generator", ".choice")
def _choice(
    source: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None, *, shuffle: Any = True
) -> Any:
    return _chosen(source, a, size, replace, p, shuffle=shuffle)


@in_python("RandomState", ".choice")
def _legacy_choice(source: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    return _chosen(source, a, size, replace, p)
