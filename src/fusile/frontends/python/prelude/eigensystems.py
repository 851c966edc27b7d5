"""The eigenvalues and eigenvectors of `scipy.linalg`."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.lapack_operands import (
    call_with_workspace,
    if_complex,
    insist,
    real_type,
    square,
    working_copy,
)
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.lapack_calls import call_lapack
from fusile.frontends.python.rules.primitives import constant, leave_to_numpy
from fusile.frontends.python.rules.scipy_linalg import in_place_of_scipys


def _of_hermitian(a: Any, job: Any, side: Any, subset: Any) -> Any:
    n, real = len(a), real_type(a)
    first, last = (0, n - 1) if subset is None else [int(each) for each in subset]
    if not 0 <= first <= last < n:
        leave_to_numpy()
    values, count = np.empty(n, real), last - first + 1
    vectors = np.empty((n, count) if job == "V" else (1, 1), a.dtype, order="F")
    zero, found, supports = np.zeros(1, real), np.zeros(1, np.int32), np.empty(2 * n, np.int32)
    wanted = job, "A" if subset is None else "I", side, n, a, n, zero, zero, first + 1, last + 1, zero
    spares = (*if_complex(a, np.empty(24 * n, real), 24 * n), np.empty(10 * n, np.int32), 10 * n)
    name = "heevr" if a.dtype.kind == "c" else "syevr"
    problem = (*wanted, found, values, vectors, len(vectors), supports)
    if call_with_workspace(name, a.dtype, problem, spares) != 0 or found[0] != count:
        leave_to_numpy()
    return values[:count], vectors


def _of_pencil(a: Any, b: Any, job: Any, side: Any) -> Any:
    n, real = len(a), real_type(a)
    if len(b) != n:
        leave_to_numpy()
    values, integers, size = np.empty(n, real), np.empty(5 * n + 3, np.int32), 2 * n * n + 6 * n + 1
    spares = (
        np.empty(size, a.dtype),
        size,
        *if_complex(a, np.empty(size, real), size),
        integers,
        len(integers),
    )
    name = "hegvd" if a.dtype.kind == "c" else "sygvd"
    insist(call_lapack(name, 1, job, side, n, a, n, b, n, values, *spares))
    return values, a


@in_place_of_scipys("eigh")
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    check_finite: Any = True,
    subset_by_index: Any = None,
) -> Any:
    a, job = square(a, (2,)), "N" if constant(eigvals_only, "eigvals_only") else "V"
    side = "L" if constant(lower, "lower") else "U"
    if b is None:
        values, vectors = _of_hermitian(working_copy(a), job, side, subset_by_index)
    elif subset_by_index is None:
        b = square(b, (2,))
        values, vectors = _of_pencil(working_copy(a, b), working_copy(b, a), job, side)
    else:
        unsupported("`eigh` is not compiled for a subset of a generalised problem")
    return values if job == "N" else (values, vectors)


@in_place_of_scipys("eigvalsh")
def eigvalsh(
    a: Any, b: Any = None, *, lower: Any = True, check_finite: Any = True, subset_by_index: Any = None
) -> Any:
    return eigh(a, b, lower=lower, eigvals_only=True, subset_by_index=subset_by_index)


def _as_complex(packed: Any, imaginary: Any, dtype: Any) -> Any:
    """LAPACK keeps the real and imaginary parts of a conjugate pair of vectors in neighbouring columns."""
    vectors = packed.astype(dtype)
    for j in range(len(packed) - 1):
        if imaginary[j] > 0:
            for i in range(len(packed)):
                vectors[i, j] = complex(packed[i, j], packed[i, j + 1])
                vectors[i, j + 1] = np.conjugate(vectors[i, j])
    return vectors


def _keeps_real_vectors(original: Any) -> bool:
    return [each.dtype.kind for each in original(np.eye(2))] == ["c", "f"]


@in_place_of_scipys("eig", _keeps_real_vectors)
def eig(a: Any, b: Any = None, left: Any = False, right: Any = True, *, check_finite: Any = True) -> Any:
    if b is not None:
        unsupported("`eig` is not compiled for a generalised problem")
    matrix = working_copy(square(a, (2,)))
    n, dtype, wants = len(matrix), matrix.dtype, (constant(left, "left"), constant(right, "right"))
    sides = [np.empty((n, n) if is_wanted else (1, 1), dtype, order="F") for is_wanted in wants]
    parts = [np.empty(n, dtype) for _ in range(1 if dtype.kind == "c" else 2)]
    jobs = ["V" if is_wanted else "N" for is_wanted in wants]
    problem = (*jobs, n, matrix, n, *parts, sides[0], len(sides[0]), sides[1], len(sides[1]))
    insist(
        call_with_workspace("geev", dtype, problem, if_complex(matrix, np.empty(2 * n, real_type(matrix))))
    )
    values = parts[0] if dtype.kind == "c" else parts[0] + 1j * parts[1]
    vectors = [each for each, is_wanted in zip(sides, wants) if is_wanted]
    if not vectors:
        return values
    if dtype.kind == "f" and np.any(parts[1]):
        return (values, *[_as_complex(each, parts[1], values.dtype) for each in vectors])
    return (values, *vectors)


@in_place_of_scipys("eigvals", lambda original: original(np.eye(2)).dtype.kind == "c")
def eigvals(a: Any, b: Any = None, *, check_finite: Any = True) -> Any:
    return eig(a, b, False, False)
