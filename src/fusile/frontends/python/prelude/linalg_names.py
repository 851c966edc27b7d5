"""The functions of `numpy.linalg` that only rearrange their operands for another."""

import math
from typing import Any

import numpy as np

from fusile.frontends.python.prelude.combining import vecdot as plain_vecdot
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import leave_to_numpy, static


@written_in_numpy("numpy.linalg.trace")
def trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)


@written_in_numpy("numpy.linalg.diagonal")
def diagonal(x: Any, /, *, offset: Any = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)


@written_in_numpy("numpy.linalg.outer")
def outer(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        leave_to_numpy()
    return np.outer(x1, x2)


@written_in_numpy("numpy.linalg.cross")
def cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        leave_to_numpy()
    return np.cross(x1, x2, axis=axis)


@written_in_numpy("numpy.linalg.matmul")
def matmul(x1: Any, x2: Any, /) -> Any:
    return np.matmul(x1, x2)


@written_in_numpy("numpy.linalg.tensordot")
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return np.tensordot(x1, x2, axes)


@written_in_numpy("numpy.linalg.vecdot")
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return plain_vecdot(x1, x2, axis=axis)


@written_in_numpy("numpy.linalg.tensorsolve")
def tensorsolve(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    shape = a.shape[b.ndim :]
    side = math.prod(shape)
    if a.ndim <= b.ndim or a.size != side * side:
        leave_to_numpy()
    return np.linalg.solve(a.reshape(side, side), b.ravel()).reshape(shape)


@written_in_numpy("numpy.linalg.tensorinv")
def tensorinv(a: Any, ind: Any = 2) -> Any:
    a, ind = np.asarray(a), static(ind, "`ind`")
    if ind <= 0:
        leave_to_numpy()
    return np.linalg.inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(*a.shape[ind:], *a.shape[:ind])
