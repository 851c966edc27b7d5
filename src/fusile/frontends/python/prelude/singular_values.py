"""What `numpy.linalg` derives from the singular values."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import constant, either, leave_to_numpy


@written_in_numpy("numpy.linalg.svdvals")
def svdvals(x: Any, /) -> Any:
    return np.linalg.svd(x, compute_uv=False)


def _matrices(given: Any) -> Any:
    matrices = np.asarray(given)
    if matrices.ndim < 2 or matrices.size == 0:
        leave_to_numpy()
    return matrices


@written_in_numpy("numpy.linalg.matrix_rank")
def matrix_rank(A: Any, tol: Any = None, *, rtol: Any = None) -> Any:
    matrices = _matrices(A)
    values = svdvals(matrices)
    if rtol is not None:
        if tol is not None:
            leave_to_numpy()
        return (values > values[..., :1] * np.asarray(rtol)[..., None]).sum(-1)
    if tol is None:
        return (values > values[..., :1] * (max(matrices.shape[-2:]) * np.finfo(values.dtype).eps)).sum(-1)
    return (values > np.asarray(tol)[..., None]).sum(-1)


@written_in_numpy("numpy.linalg.pinv")
def pinv(a: Any, rcond: Any = None) -> Any:
    left, values, right = np.linalg.svd(np.conjugate(_matrices(a)), full_matrices=False)
    is_kept = values > np.asarray(1e-15 if rcond is None else rcond)[..., None] * values[..., :1]
    return right.mT @ (np.where(is_kept, 1 / values, 0)[..., None] * left.mT)


@written_in_numpy("numpy.linalg.cond")
def cond(x: Any, p: Any = None) -> Any:
    matrices, p = _matrices(x), constant(p, "p")
    if p is None or p in (2, -2):
        values = svdvals(matrices)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        if matrices.shape[-1] != matrices.shape[-2]:
            leave_to_numpy()
        # A singular matrix is no error here.
        doubles = np.asarray(matrices, np.result_type(matrices.dtype, np.float64))
        if not np.isfinite(np.linalg.slogdet(matrices)[1]).all():
            leave_to_numpy()
        norms = [np.linalg.norm(each, p, (-2, -1)) for each in (matrices, np.linalg.inv(doubles))]
        is_single = matrices.dtype in (np.float32, np.complex64)
        ratio = (norms[0] * norms[1]).astype(np.float32 if is_single else np.float64)
    return either(np.isnan(ratio) & ~np.isnan(matrices).any(axis=(-2, -1)), np.inf, ratio)
