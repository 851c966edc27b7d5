"""What `numpy.linalg` derives from the singular values."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import leave_to_numpy


@written_in_numpy("numpy.linalg.svdvals")
def svdvals(x: Any, /) -> Any:
    return np.linalg.svd(x, compute_uv=False)


def _matrices(given: Any) -> Any:
    matrices = np.asarray(given)
    if matrices.ndim < 2 or matrices.size == 0:
        leave_to_numpy()
    return matrices


@written_in_numpy("numpy.linalg.matrix_rank")
def matrix_rank(A: Any, tol: Any = None) -> Any:
    matrices = _matrices(A)
    values = svdvals(matrices)
    if tol is None:
        return (values > values[..., :1] * (max(matrices.shape[-2:]) * np.finfo(values.dtype).eps)).sum(-1)
    return (values > np.asarray(tol)[..., None]).sum(-1)


@written_in_numpy("numpy.linalg.pinv")
def pinv(a: Any, rcond: Any = None) -> Any:
    left, values, right = np.linalg.svd(np.conjugate(_matrices(a)), full_matrices=False)
    is_kept = values > np.asarray(1e-15 if rcond is None else rcond)[..., None] * values[..., :1]
    return right.mT @ (np.where(is_kept, 1 / values, 0)[..., None] * left.mT)
