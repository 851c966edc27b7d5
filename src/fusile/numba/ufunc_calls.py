"""What NumPy's ufuncs offer beyond a plain call, in terms of plain calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import fusile

OPTIONS = frozenset(("axis", "axes", "keepdims", "dtype", "casting"))


def overrider(operands: Sequence[Any]) -> Any:
    """The first operand that handles ufuncs by itself, as a Series does; or None."""
    plain = np.ndarray.__array_ufunc__
    return next((x for x in operands if getattr(type(x), "__array_ufunc__", plain) is not plain), None)


def is_unusual(operand: Any) -> bool:
    """Whether it is an array of a subclass, or one with its bytes swapped."""
    return isinstance(operand, np.ndarray) and not (type(operand) is np.ndarray and operand.dtype.isnative)


def on_usual(ufunc: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls the ufunc on plain arrays. An input's subclass then wraps a new result, as to keep a mask."""
    inputs, outputs = args[: ufunc.nin], args[ufunc.nin :]
    plain = (np.asarray(x, x.dtype.newbyteorder("=")) if is_unusual(x) else x for x in inputs)
    result = ufunc(*plain, *outputs, **kwargs)
    wrapper = next((x for x in inputs if isinstance(x, np.ndarray) and type(x) is not np.ndarray), None)
    if wrapper is None or outputs or kwargs.get("out") is not None or ufunc.signature:
        return result
    return wrapper.__array_wrap__(np.asarray(result), (ufunc, args, 0), np.ndim(result) == 0)


def given_back(result: Any, out: Any) -> Any:
    """The result, or `out` with the result copied into it."""
    if (target := out[0] if isinstance(out, tuple) else out) is None:
        return result
    target[...] = result
    return target


def along_axes(
    ufunc: Any, ranks: Sequence[int], operands: Sequence[Any], axis: Any, axes: Any, keepdims: bool
) -> Any:
    """Calls the ufunc with each operand's core axes moved to the end. `ranks` has their counts."""
    nin = ufunc.nin
    if keepdims and (any(ranks[nin:]) or len({*ranks[:nin]}) > 1):
        raise TypeError("`keepdims` needs inputs with equally many core axes, and outputs with none")
    if axis is not None and (axes is not None or max(ranks) != 1):
        raise TypeError("`axis` needs operands that share a single core axis, and excludes `axes`")
    counts = [*ranks[:nin], *([ranks[0]] * ufunc.nout if keepdims else ranks[nin:])]
    last = [tuple(range(-count, 0)) for count in counts]
    places = [(axis,) * count for count in counts] if axis is not None else last if axes is None else [*axes]
    if len(places) == nin and not any(ranks[nin:]):
        places += last[nin:]
    if len(places) != len(ranks):
        raise ValueError("`axes` must have an entry for each input and output")
    moved = [
        np.moveaxis(np.asarray(x), old, new) if new else x for x, old, new in zip(operands, places, last)
    ]
    if keepdims:
        moved[nin:] = [np.squeeze(each, last[0]) for each in moved[nin:]]
    results = ufunc(*moved)
    results = [results] if ufunc.nout == 1 else list(results or ())
    if keepdims:
        results = [np.expand_dims(each, last[0]) for each in results]
    back = zip(results, last[nin:], places[nin:])
    results = list(operands[nin:]) or [np.moveaxis(x, old, new) if old else x for x, old, new in back]
    return results[0] if len(results) == 1 else tuple(results)


def axes_first(array: Any, axis: Any) -> tuple[Any, tuple[int, ...]]:
    """The array with these axes joined into its first, and their numbers."""
    array = np.asarray(array)
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
    moved = np.moveaxis(array, axes, range(len(axes)))
    return moved.reshape(np.prod(moved.shape[: len(axes)], dtype=int), *moved.shape[len(axes) :]), axes


@fusile.jit
def folded(ufunc: Any, total: Any, items: Any) -> Any:
    for place in range(len(items)):
        total = ufunc(total, items[place])
    return total


@fusile.jit
def update_at(ufunc: Any, items: Any, places: Any, *others: Any) -> None:
    for n in range(len(places)):
        items[places[n]] = ufunc(items[places[n]], *[each[n] for each in others])


@fusile.jit
def accumulate(ufunc: Any, items: Any) -> None:
    for place in range(1, len(items)):
        items[place] = ufunc(items[place - 1], items[place])
