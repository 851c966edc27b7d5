"""The common distributions of `scipy.stats`.

Each function is for `loc=0` and `scale=1`, and `wanted` names the method, such as "pdf". `_located` adds the
location, the scale and the values outside the support.
"""

import math
from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.special import scipys as sp

_ROOT_OF_TAU = math.sqrt(math.tau)
_LOG_ROOT_OF_TAU = math.log(_ROOT_OF_TAU)


@written_in_numpy("standard norm")
def _norm(wanted: str, x: Any) -> Any:
    if wanted == "pdf":
        return np.exp(-(x**2) / 2.0) / _ROOT_OF_TAU
    if wanted == "logpdf":
        return -(x**2) / 2.0 - _LOG_ROOT_OF_TAU
    return sp("ndtri", x) if wanted == "ppf" else sp("ndtr", x if wanted == "cdf" else -x)


@written_in_numpy("standard expon")
def _expon(wanted: str, x: Any) -> Any:
    if wanted in ("pdf", "sf"):
        return np.exp(-x)
    return -x if wanted == "logpdf" else -np.expm1(-x) if wanted == "cdf" else -np.log1p(-x)


@written_in_numpy("standard uniform")
def _uniform(wanted: str, x: Any) -> Any:
    return 1.0 if wanted == "pdf" else 0.0 if wanted == "logpdf" else 1.0 - x if wanted == "sf" else x


@written_in_numpy("standard logistic")
def _logistic(wanted: str, x: Any) -> Any:
    if wanted in ("pdf", "logpdf"):
        return _density(wanted, -np.abs(x) - 2.0 * np.log1p(np.exp(-np.abs(x))))
    return sp("logit", x) if wanted == "ppf" else sp("expit", x if wanted == "cdf" else -x)


@written_in_numpy("standard laplace")
def _laplace(wanted: str, x: Any) -> Any:
    if wanted == "ppf":
        return np.where(x > 0.5, -np.log(2 * (1 - x)), np.log(2 * x))
    tail = 0.5 * np.exp(-np.abs(x))
    if wanted in ("pdf", "logpdf"):
        return tail if wanted == "pdf" else np.log(tail)
    return np.where(x > 0 if wanted == "cdf" else x < 0, 1.0 - tail, tail)


@written_in_numpy("standard lognorm")
def _lognorm(wanted: str, x: Any, s: Any) -> Any:
    if wanted in ("pdf", "logpdf"):
        logarithm = -(np.log(x) ** 2) / (2 * s**2) - np.log(s * x * _ROOT_OF_TAU)
        return _density(wanted, np.where((x == 0) | (x == np.inf), -np.inf, logarithm))
    return np.exp(s * _norm(wanted, x)) if wanted == "ppf" else _norm(wanted, np.log(x) / s)


@written_in_numpy("standard gamma")
def _gamma(wanted: str, x: Any, a: Any) -> Any:
    if wanted in ("pdf", "logpdf"):
        return _density(wanted, sp("xlogy", a - 1.0, x) - x - sp("gammaln", a))
    return sp("gammainc" if wanted == "cdf" else "gammaincc" if wanted == "sf" else "gammaincinv", a, x)


@written_in_numpy("standard chi2")
def _chi2(wanted: str, x: Any, df: Any) -> Any:
    if wanted in ("pdf", "logpdf"):
        logarithm = sp("xlogy", df / 2.0 - 1, x) - x / 2.0 - sp("gammaln", df / 2.0)
        return _density(wanted, logarithm - math.log(2) * df / 2.0)
    return (
        2 * _gamma(wanted, x, df / 2)
        if wanted == "ppf"
        else sp("chdtr" if wanted == "cdf" else "chdtrc", df, x)
    )


@written_in_numpy("standard t")
def _student(wanted: str, x: Any, df: Any) -> Any:
    if wanted in ("pdf", "logpdf"):
        constant = np.log(sp("poch", 0.5 * df, 0.5)) - 0.5 * (np.log(df) + math.log(math.pi))
        logarithm = constant - (df + 1) / 2 * np.log1p(x * x / df)
        return np.where(df == np.inf, _norm(wanted, x), _density(wanted, logarithm))
    return sp("stdtrit", df, x) if wanted == "ppf" else sp("stdtr", df, x if wanted == "cdf" else -x)


@written_in_numpy("standard beta")
def _beta(wanted: str, x: Any, a: Any, b: Any) -> Any:
    if wanted == "pdf":
        unsupported("`beta.pdf` is not compiled; use `np.exp` of `beta.logpdf`")
    if wanted == "logpdf":
        return sp("xlog1py", b - 1.0, -x) + sp("xlogy", a - 1.0, x) - sp("betaln", a, b)
    return sp("betainc" if wanted == "cdf" else "betaincc" if wanted == "sf" else "betaincinv", a, b, x)


def _density(wanted: str, logarithm: Any) -> Any:
    return np.exp(logarithm) if wanted == "pdf" else logarithm


def _double(given: Any) -> Any:
    value = np.asarray(given)
    if value.dtype != np.float64 and (value.dtype.kind not in "iu" or value.itemsize < 4):
        unsupported("the distributions of `scipy.stats` are only compiled for float64 and wide integers")
    return np.float64(value) if value.ndim == 0 else value.astype(np.float64, copy=False)


@written_in_numpy("distribution")
def _located(standard: Any, wanted: str, support: Any, x: Any, loc: Any, scale: Any, *shapes: Any) -> Any:
    (low, high), x, loc, scale = support, _double(x), _double(loc), _double(scale)
    shapes, is_valid = tuple([_double(each) for each in shapes]), scale > 0
    for each in shapes:
        is_valid = is_valid & (each > 0)
    if wanted == "ppf":
        inside = np.where(x == 0, low, np.where(x == 1, high, standard(wanted, x, *shapes)))
        result, is_valid = inside * scale + loc, is_valid & (x >= 0) & (x <= 1)
    else:
        x = (x - loc) / scale
        value, is_valid = standard(wanted, x, *shapes), is_valid & ~np.isnan(x)
        if wanted in ("cdf", "sf"):
            result = np.where(
                x <= low, float(wanted == "sf"), np.where(x >= high, float(wanted == "cdf"), value)
            )
        elif wanted == "pdf":
            result = np.where((x < low) | (x > high), 0.0, value / scale)
        else:
            result = np.where((x < low) | (x > high), -np.inf, value - np.log(scale))
    result = np.where(is_valid, result, np.nan)
    return np.ascontiguousarray(result) if result.ndim else result[()]
