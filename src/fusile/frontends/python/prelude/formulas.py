"""Functions that are a short formula of ufuncs."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import constant, into, leave_to_numpy, needs_numpy


def _diagonals_up_to(m: Any, k: Any) -> Any:
    if not m.ndim:
        leave_to_numpy()
    return np.tri(m.shape[-2:][0], m.shape[-1], k, bool)


@written_in_numpy("numpy.tril")
def tril(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(_diagonals_up_to(m, k), m, m.dtype.type(0))


@written_in_numpy("numpy.triu")
def triu(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(_diagonals_up_to(m, k - 1), m.dtype.type(0), m)


@written_in_numpy("numpy.angle")
def angle(z: Any, deg: Any = False) -> Any:
    z = np.asarray(z)
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


def _power_of_ten(exponent: int) -> float:
    """By repeated multiplication, as NumPy does: beyond 1e22 that is not the nearest float."""
    power = 10.0 ** min(exponent, 22)
    for _ in tuple(range(22, exponent)):
        power *= 10
    return power


def _rounded(x: Any, decimals: int) -> Any:
    if decimals == 0:
        return np.rint(x)
    scale = _power_of_ten(abs(decimals))
    return np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale


@written_in_numpy("numpy.round", "numpy.around", ".round")
def round_to(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, decimals = np.asarray(a), constant(decimals, "decimals")
    if not isinstance(decimals, int) or (a.dtype.kind == "b" and decimals != 0):
        leave_to_numpy()
    if abs(decimals) > 64:
        unsupported("rounding to more than 64 digits is not compiled")
    if a.dtype.kind in "iu" and decimals >= 0:
        needs_numpy("2.4", "rounding integers")
        result = np.copy(a)
    elif a.dtype.kind == "c":
        needs_numpy("2.4", "rounding complex numbers")
        result = np.copy(a)
        result.real[...], result.imag[...] = _rounded(a.real, decimals), _rounded(a.imag, decimals)
    elif decimals == 0:
        result = np.rint(a)
    else:
        result = np.empty_like(a, order="A")
        result[...] = np.asarray(_rounded(a, decimals))
    return into(out, result if result.ndim else np.asarray(result)[()])


def as_operand(value: Any) -> Any:
    """Python's numbers stay as they are, so that they adopt the precision of the others."""
    return value if np.isscalar(value) else np.asarray(value)


@written_in_numpy("numpy.isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    a, b, rtol, atol = as_operand(a), as_operand(b), as_operand(rtol), as_operand(atol)
    if isinstance(b, np.ndarray | np.generic):
        b = b.astype(np.result_type(b, 1.0), copy=False)
    elif isinstance(b, int):
        b = float(b)
    close = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@written_in_numpy("numpy.allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@written_in_numpy("numpy.array_equal")
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> bool:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    if a1.shape != a2.shape:
        return False
    return bool(np.all((a1 == a2) | np.isnan(a1) & np.isnan(a2) if equal_nan else a1 == a2))


def _made_finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    for replacement in (nan, posinf, neginf):
        if replacement is not None and (np.ndim(replacement) or np.iscomplexobj(replacement)):
            unsupported("`np.nan_to_num` is only compiled with real numbers as replacements")
    limits, kind = np.finfo(x.dtype), x.dtype.type
    result = np.where(np.isnan(x), kind(nan), x)
    result = np.where(x == np.inf, kind(limits.max if posinf is None else posinf), result)
    return np.where(x == -np.inf, kind(limits.min if neginf is None else neginf), result)


@written_in_numpy("numpy.nan_to_num")
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    copy = constant(copy, "copy")
    x = np.asarray(x, copy=None if copy else copy)
    result = np.empty_like(x) if copy else x
    if x.dtype.kind in "fc":
        result.real[...] = _made_finite(x.real, nan, posinf, neginf)
        if x.dtype.kind == "c":
            result.imag[...] = _made_finite(x.imag, nan, posinf, neginf)
    elif copy:
        result[...] = x
    return result if result.ndim else result[()]


def _real(x: Any) -> Any:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        leave_to_numpy()
    return x


@written_in_numpy("numpy.isposinf")
def isposinf(x: Any, out: Any = None) -> Any:
    return np.equal(_real(x), np.inf, out)


@written_in_numpy("numpy.isneginf")
def isneginf(x: Any, out: Any = None) -> Any:
    return np.equal(_real(x), -np.inf, out)


@written_in_numpy("numpy.fix")
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(x, out)


@written_in_numpy("numpy.isreal")
def isreal(x: Any) -> Any:
    return np.imag(x) == 0


@written_in_numpy("numpy.iscomplex")
def iscomplex(x: Any) -> Any:
    x = np.asarray(x)
    return x.imag != 0 if x.dtype.kind == "c" else np.zeros(x.shape, bool)[()]


@written_in_numpy("numpy.real_if_close")
def real_if_close(a: Any, tol: Any = 100) -> Any:
    a = np.asarray(a)
    if a.dtype.kind != "c":
        return a
    size = np.abs(a.imag)
    is_close = np.all(size < np.finfo(a.dtype).eps * tol) if tol > 1 else np.all(size < tol)
    return a.real if is_close else a


@written_in_numpy("numpy.asarray_chkfinite")
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    a = np.asarray(a, dtype, order)
    return a if np.all(np.isfinite(a)) else leave_to_numpy()


@written_in_numpy("numpy.array_equiv")
def array_equiv(a1: Any, a2: Any) -> bool:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    for first, second in zip(a1.shape[::-1], a2.shape[::-1]):
        if first != second and first != 1 and second != 1:
            return False
    return bool(np.all(a1 == a2))
