"""Least squares, and the polynomials' functions that rest on linear algebra."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.decompositions import least_squares
from fusile.frontends.python.rules.primitives import constant, leave_to_numpy

_EPSILON = float(np.finfo(np.float64).eps)
_NARROWS_ROOTS_ITSELF = np.roots([1, 1]).dtype != np.linalg.eigvals([[1]]).dtype  # as later releases do


@written_in_numpy("numpy.linalg.lstsq")
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b) or a.size == 0 or b.size == 0:
        leave_to_numpy()
    rows, columns = a.shape
    cut = np.asarray(_EPSILON * max(rows, columns) if rcond is None else rcond)
    if cut.ndim or cut.dtype.kind == "c":
        leave_to_numpy()
    sides = b[:, None] if b.ndim == 1 else b
    solution, residuals, rank, values = least_squares(a, sides, cut.astype(np.float64))
    residuals = residuals[: len(residuals) if rank == columns and rows > columns else 0].copy()
    return solution[:, 0].copy() if b.ndim == 1 else solution, residuals, rank, values


def _inexact_vector(given: Any, length: Any = None) -> Any:
    vector = np.asarray(given) + 0.0
    if vector.ndim != 1 or (length is not None and len(vector) != length):
        leave_to_numpy()
    return vector


@written_in_numpy("numpy.polyfit")
def polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None, cov: Any = False
) -> Any:
    x, y, terms = _inexact_vector(x), np.asarray(y) + 0.0, int(deg) + 1
    full, cov = constant(full, "full"), constant(cov, "cov")
    if deg < 0 or y.ndim not in (1, 2):
        leave_to_numpy()
    cut = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    powers = np.vander(x, terms)
    if w is not None:
        weights = _inexact_vector(w, len(y))
        powers *= weights[:, None]
        y *= weights if y.ndim == 1 else weights[:, None]
    lengths = np.sqrt(np.sum(powers * powers, axis=0))
    powers /= lengths
    scaled, residuals, rank, values = np.linalg.lstsq(powers, y, cut)
    coefficients = scaled / (lengths if y.ndim == 1 else lengths[:, None])
    if full:
        return coefficients, residuals, rank, values, cut
    if rank != terms:  # there is a warning to give
        leave_to_numpy()
    if not cov:
        return coefficients
    covariance = np.linalg.inv(powers.T @ powers)
    covariance /= lengths[:, None] * lengths
    if y.ndim == 2:
        covariance = covariance[:, :, None]
    if cov == "unscaled":
        return coefficients, covariance
    if len(x) <= terms:
        leave_to_numpy()
    return coefficients, covariance * (residuals / (len(x) - terms))


@written_in_numpy("numpy.roots")
def roots(p: Any) -> Any:
    given = np.atleast_1d(p)
    if given.ndim != 1:
        leave_to_numpy()
    first, end = 0, len(given)
    while first < end and given[first] == 0:
        first += 1
    while first < end and given[end - 1] == 0:
        end -= 1
    zeros = len(given) - end
    if end - first < 2:
        return np.zeros(zeros)
    coefficients = given[first:end].astype(given.dtype if given.dtype.kind in "fc" else np.float64)
    companion = np.eye(len(coefficients) - 1, k=-1, dtype=coefficients.dtype)
    companion[0] = -coefficients[1:] / coefficients[0]
    values = np.linalg.eigvals(companion)
    if _NARROWS_ROOTS_ITSELF and given.dtype.kind != "c" and not np.any(values.imag):
        values = values.real
    return np.concatenate((values, np.zeros(zeros, values.dtype)))
