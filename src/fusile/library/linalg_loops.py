"""The inner loops of the generalised ufuncs behind `numpy.linalg` and `numpy.fft`, called by pointer.

They run NumPy's own LAPACK, so the results have NumPy's bits. A loop reports failure by the CPU's flag for an
invalid operation.
"""

import ctypes
import functools
import re
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from fusile.runtime import capsules, foreign_loops

Extent = TypeVar("Extent")

PREFIX = "numpy_loop."  # a routine is such as "numpy_loop.eig.d->DD"
INVALID = 8  # among the flags
_TAKE_FLAGS = 28  # the place of `PyUFunc_getfperr` in the C interface, which also clears them

# Each is called for real and for complex doubles.
_SIGNATURES = {
    **dict.fromkeys(("inv", "cholesky_lo", "cholesky_up"), "(m,m)->(m,m)"),
    **dict.fromkeys(("eig", "eigh_lo", "eigh_up"), "(m,m)->(m),(m,m)"),
    **dict.fromkeys(("eigvals", "eigvalsh_lo", "eigvalsh_up"), "(m,m)->(m)"),
    "det": "(m,m)->()",
    "slogdet": "(m,m)->(),()",
    "solve": "(m,m),(m,n)->(m,n)",
    "solve1": "(m,m),(m)->(m)",
    "svd": "(m,n)->(p)",
    "svd_s": "(m,n)->(m,p),(p),(p,n)",
    "svd_f": "(m,n)->(m,m),(p),(n,n)",
    "qr_r_raw": "(m,n)->(p)",
    "qr_reduced": "(m,n),(k)->(m,k)",
    "qr_complete": "(m,n),(n)->(m,m)",
    "lstsq": "(m,n),(m,nrhs),()->(n,nrhs),(nrhs),(),(p)",
}
_TRANSFORMS = {
    **dict.fromkeys(("fft", "rfft_n_even", "rfft_n_odd"), "(n),()->(m)"),
    **dict.fromkeys(("ifft", "irfft"), "(m),()->(n)"),
}


def _ufunc(name: str) -> Any:
    if name in _TRANSFORMS:
        return getattr(getattr(np.fft, "_pocketfft_umath", None), name, None)
    return getattr(getattr(np.linalg, "_umath_linalg", None), name, None)


def addresses_of(routine: str) -> tuple[int, int | None, int] | None:
    """The loop, its last argument, and the function that takes the flags."""
    name, types = routine.removeprefix(PREFIX).split(".")
    found = foreign_loops.inner_loop(_ufunc(name), types)
    interface = capsules.pointer_in(np._core._multiarray_umath._UFUNC_API)  # type: ignore[attr-defined]
    return found and (*found, ctypes.cast(interface, ctypes.POINTER(ctypes.c_void_p))[_TAKE_FLAGS])


def dimensions(routine: str, shapes: Sequence[Sequence[Extent]]) -> list[Extent]:
    """A loop's `dimensions`: the count of matrices, then each named extent. Shapes start with that count."""
    names = re.findall(r"\w+", (_SIGNATURES | _TRANSFORMS)[routine.split(".")[1]])
    return [shapes[0][0], *dict(zip(names, (extent for shape in shapes for extent in shape[1:]))).values()]


def steps(strides: Sequence[Sequence[Extent]]) -> list[Extent]:
    """A loop's `steps`: each operand's stride between matrices, and then its strides within one."""
    return [*(each[0] for each in strides), *(stride for each in strides for stride in each[1:])]


def run(routine: str, operands: Sequence[Any]) -> None:
    """Calls a loop from Python, on real arrays. The last operand receives the flags."""
    *arrays, flags = operands
    addresses = addresses_of(routine)
    assert addresses is not None
    loop, data, take_flags = addresses
    lists = (
        [each.ctypes.data for each in arrays],
        dimensions(routine, [each.shape for each in arrays]),
        steps([each.strides for each in arrays]),
    )
    words, take = [np.array(each, np.intp) for each in lists], ctypes.CFUNCTYPE(ctypes.c_int)(take_flags)
    take()
    foreign_loops.Loop(loop)(*(each.ctypes.data for each in words), data)
    flags[...] = take()


@functools.cache
def are_callable() -> bool:
    """Whether this release of NumPy has all the loops of `numpy.linalg`, and they report as expected."""
    for name, signature in _SIGNATURES.items():
        ufunc = _ufunc(name)
        if not isinstance(ufunc, np.ufunc) or str(ufunc.signature).replace(" ", "") != signature:
            return False
        doubles = [types for types in ufunc.types if types[0] in "dD"]
        if len(doubles) != 2 or not all(addresses_of(f"{PREFIX}{name}.{types}") for types in doubles):
            return False
    inverse, flags = np.empty((1, 1, 1)), np.empty((2, 1), np.int32)
    for number, place in zip((0.0, 4.0), flags):
        run(f"{PREFIX}inv.d->d", [np.full((1, 1, 1), number), inverse, place])
    return bool(inverse.item() == 0.25 and (flags & INVALID).tolist() == [[INVALID], [0]])


@functools.cache
def is_transform_callable(name: str, types: str) -> bool:
    """Whether this release of NumPy has the loop, and it gives what its ufunc does."""
    ufunc, routine = _ufunc(name), f"{PREFIX}{name}.{types}"
    if str(getattr(ufunc, "signature", "")).replace(" ", "") != _TRANSFORMS[name] or not addresses_of(
        routine
    ):
        return False
    operands = np.arange(3).astype(types[0])[None], np.array([0.5])
    found = np.empty((1, 2), types[-1])
    run(routine, [*operands, found, np.empty(1, np.int32)])
    return bool(np.array_equal(found, ufunc(*operands, out=np.empty_like(found))))
