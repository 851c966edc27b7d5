"""Prepares operands for LAPACK. Whatever SciPy would raise or warn about is left to it."""

from typing import Any

import numpy as np

from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.lapack_calls import call_lapack
from fusile.frontends.python.rules.primitives import constant, leave_to_numpy

STACKS = (2, 3, 4, 5)  # the ranks allowed for a matrix or a stack of them
_MOST_ELEMENTS = 1 << 28  # so that LAPACK's integers hold the size of any workspace


def operand(given: Any, ranks: Any, check_finite: Any = True) -> Any:
    array = np.asarray(given)
    if array.dtype.itemsize < 4 or array.ndim not in ranks:
        unsupported("`scipy.linalg` is not compiled for this dtype or this number of axes")
    if array.size == 0 or array.size > _MOST_ELEMENTS or (check_finite and not np.isfinite(array).all()):
        leave_to_numpy()
    return array


def square(given: Any, ranks: Any, check_finite: Any = True) -> Any:
    array = operand(given, ranks, check_finite)
    if array.shape[-1] != array.shape[-2]:
        leave_to_numpy()
    return array


def keep_operands(*overwrites: Any) -> None:
    for each in overwrites:
        if constant(each, "overwrite"):
            unsupported("`scipy.linalg` is not compiled where it may overwrite an operand")


def working_type(*arrays: Any) -> Any:
    return np.result_type(np.float32, *[each.dtype for each in arrays])


def double_type(*arrays: Any) -> Any:
    """The type in which `numpy.linalg` computes, whatever the operands' precision."""
    return np.result_type(np.float64, *[each.dtype for each in arrays])


def real_type(array: Any) -> Any:
    return np.finfo(array.dtype).dtype


def working_copy(array: Any, *others: Any) -> Any:
    return array.astype(working_type(array, *others), order="F")


def width(sides: Any) -> Any:
    """The number of right-hand sides."""
    return 1 if sides.ndim == 1 else sides.shape[1]


def if_complex(array: Any, *arguments: Any) -> Any:
    """Arguments that only the complex routine takes."""
    return arguments if array.dtype.kind == "c" else ()


def insist(status: Any) -> None:
    """Leaves the call to SciPy unless LAPACK's status says success."""
    if status != 0:
        leave_to_numpy()


def asked_size(answer: Any) -> Any:
    """The size that a workspace query gives, plus a margin: single precision may have rounded it down."""
    return max(1, int(np.float64(answer[0].real) * (1 + 2**-22)))


def call_with_workspace(name: Any, dtype: Any, before: Any, after: Any = ()) -> Any:
    """Asks the routine how much workspace it wants, which goes between the other arguments."""
    answer = np.zeros(1, dtype)
    call_lapack(name, *before, answer, -1, *after)
    work = np.empty(asked_size(answer), dtype)
    return call_lapack(name, *before, work, len(work), *after)


def each_matrix(work: Any, *stacks: Any) -> None:
    """Calls `work` on the stacks' items at each position. The last stack must be one of matrices."""
    if stacks[-1].ndim == 2:
        work(*stacks)
    else:
        for place in range(stacks[-1].shape[0]):
            each_matrix(work, *[stack[place, ...] for stack in stacks])


def bandwidths(a: Any) -> Any:
    """How many diagonals below the main one, and above it, are in use. It is quick for a full matrix."""
    side, below, above = len(a), 0, 0
    for j in range(side):
        for i in range(side - 1, j + below, -1):
            if a[i, j] != 0:
                below = i - j
                break
    for j in range(side - 1, 0, -1):
        for i in range(j - above):
            if a[i, j] != 0:
                above = j - i
                break
    return below, above
