"""SciPy's `cdist` and `pdist`."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import leave_to_numpy


def _points(given: Any) -> Any:
    points = np.asarray(given)
    if points.ndim != 2 or points.dtype.kind == "c" or points.shape[1] == 0:
        leave_to_numpy()
    return points.astype(np.float64, copy=False)


def _lengths(differences: Any, metric: Any) -> Any:
    if metric == "cityblock":
        return np.sum(np.abs(differences), axis=-1)
    if metric not in ("euclidean", "sqeuclidean"):
        unsupported("distances are only compiled for the metrics euclidean, sqeuclidean and cityblock")
    squares = np.sum(differences * differences, axis=-1)
    return np.sqrt(squares) if metric == "euclidean" else squares


@written_in_numpy("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: Any = "euclidean") -> Any:
    first, second = _points(XA), _points(XB)
    if first.shape[1] != second.shape[1]:
        leave_to_numpy()
    return np.ascontiguousarray(_lengths(first[:, None] - second, metric))


@written_in_numpy("scipy.spatial.distance.pdist")
def pdist(X: Any, metric: Any = "euclidean") -> Any:
    points = _points(X)
    count = len(points)
    result, start = np.empty(count * (count - 1) // 2), 0
    for row in range(count - 1):
        result[start : start + count - 1 - row] = _lengths(points[row + 1 :] - points[row], metric)
        start += count - 1 - row
    return result
