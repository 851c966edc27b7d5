"""`numpy.linalg` as direct calls of NumPy's own loops, which work in double precision."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.lapack_operands import double_type
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.lapack_calls import call_numpys_loop


def _fails(name: Any, batch: Any, inputs: Any, outputs: Any, changes_input: Any = False) -> Any:
    """Run one of NumPy's loops, and give whether it failed. `batch` counts the axes before each matrix."""
    if batch == 0:
        inputs, outputs = tuple([each[None] for each in inputs]), tuple([each[None] for each in outputs])
    if batch <= 1:
        return call_numpys_loop(name, inputs, outputs, changes_input) != 0
    for place in range(inputs[0].shape[0]):
        parts = [tuple([each[place] for each in arrays]) for arrays in (inputs, outputs)]
        if _fails(name, batch - 1, parts[0], parts[1], changes_input):
            return True
    return False


def _fails_to_fill(results: Any, name: Any, *inputs: Any) -> Any:
    """`_fails`, through copies of any single-precision results. The inputs must have the loop's own type."""
    is_narrow = [each.dtype in (np.float32, np.complex64) for each in results]
    outputs = [np.empty(each.shape, double_type(each)) if n else each for each, n in zip(results, is_narrow)]
    has_failed = _fails(name, inputs[0].ndim - 2, inputs, tuple(outputs))
    for result, output, needs_copy in zip(results, outputs, is_narrow):
        if needs_copy:
            result[...] = output
    return has_failed


def _widened(a: Any) -> Any:
    return np.asarray(a, double_type(a))


@written_in_numpy("direct solve")
def solve(results: Any, a: Any, b: Any) -> None:
    dtype, shape = double_type(a, b), results[0].shape
    matrices = np.broadcast_to(np.asarray(a, dtype), (*shape[: -min(b.ndim, 2)], *a.shape[-2:]))
    sides = np.broadcast_to(np.asarray(b, dtype), shape)
    if _fails_to_fill(results, "solve1" if b.ndim == 1 else "solve", matrices, sides):
        raise np.linalg.LinAlgError("Singular matrix")


@written_in_numpy("direct inv")
def inv(results: Any, a: Any) -> None:
    if _fails_to_fill(results, "inv", _widened(a)):
        raise np.linalg.LinAlgError("Singular matrix")


@written_in_numpy("direct cholesky")
def cholesky(results: Any, a: Any, upper: Any) -> None:
    if _fails_to_fill(results, "cholesky_up" if upper else "cholesky_lo", _widened(a)):
        raise np.linalg.LinAlgError("Matrix is not positive definite")


def _fill_regardless(results: Any, name: Any, a: Any) -> None:
    """For these loops an invalid operation is no error, so the rest of a stack must not be skipped."""
    if a.ndim <= 3:
        _fails_to_fill(results, name, _widened(a))
    else:
        for place in range(a.shape[0]):
            _fill_regardless(tuple([each[place] for each in results]), name, a[place])


@written_in_numpy("direct det")
def det(results: Any, a: Any) -> None:
    _fill_regardless(results, "det", a)


@written_in_numpy("direct slogdet")
def slogdet(results: Any, a: Any) -> None:
    _fill_regardless(results, "slogdet", a)


def _hermitian(results: Any, name: Any, a: Any, triangle: Any) -> None:
    if _fails_to_fill(results, name + ("_lo" if triangle in ("L", "l") else "_up"), _widened(a)):
        raise np.linalg.LinAlgError("Eigenvalues did not converge")


@written_in_numpy("direct eigh")
def eigh(results: Any, a: Any, UPLO: Any) -> None:
    _hermitian(results, "eigh", a, UPLO)


@written_in_numpy("direct eigvalsh")
def eigvalsh(results: Any, a: Any, UPLO: Any) -> None:
    _hermitian(results, "eigvalsh", a, UPLO)


@written_in_numpy("direct eig", "direct eigvals")
def eig(results: Any, a: Any) -> None:
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError("Array must not contain infs or NaNs")
    if _fails_to_fill(results, "eig" if len(results) == 2 else "eigvals", _widened(a)):
        raise np.linalg.LinAlgError("Eigenvalues did not converge")


@written_in_numpy("real eigenpart")
def real_eigenpart(part: Any) -> Any:
    """NumPy gives a view of the doubles that it has computed, and a copy if it narrows them."""
    return part.real if part.dtype == np.complex128 else part.real.copy("K")


@written_in_numpy("direct svd")
def svd(results: Any, a: Any, full_matrices: Any, compute_uv: Any) -> None:
    name = ("svd_f" if full_matrices else "svd_s") if compute_uv else "svd"
    if _fails_to_fill(results, name, _widened(a)):
        raise np.linalg.LinAlgError("SVD did not converge")


@written_in_numpy("direct qr")
def qr(results: Any, a: Any, mode: Any) -> None:
    reflectors = a.astype(double_type(a))
    scales = np.empty((*a.shape[:-2], min(a.shape[-2:])), reflectors.dtype)
    has_failed = _fails("qr_r_raw", a.ndim - 2, (reflectors,), (scales,), True)
    if mode == "complete" and a.shape[-2] > a.shape[-1]:
        has_failed |= _fails_to_fill(results[:1], "qr_complete", reflectors, scales)
    elif mode != "r":
        has_failed |= _fails_to_fill(results[:1], "qr_reduced", reflectors, scales)
    if has_failed:
        raise np.linalg.LinAlgError("Incorrect argument found while performing QR factorization")
    results[-1][...] = np.triu(reflectors[..., : results[-1].shape[-2], :])


@written_in_numpy("direct lstsq")
def lstsq(results: Any, a: Any, b: Any, rcond: Any) -> None:
    dtype = double_type(a, b)
    if _fails_to_fill(results, "lstsq", np.asarray(a, dtype), np.asarray(b, dtype), rcond):
        raise np.linalg.LinAlgError("SVD did not converge in Linear Least Squares")
