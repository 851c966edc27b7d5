"""`median`, the aggregates that skip NaN, and binding several matrices."""

import numpy as np
import pytest
from daphne import assert_computes

X = np.random.default_rng(0).normal(size=(20, 11))
HOLES = np.where(X > 0.5, np.nan, X)
HOLES[0, :3] = HOLES[4] = HOLES[:, 5] = np.nan
GROUPS = np.arange(20) % 3
SKIPPING = {
    "sum": np.nansum,
    "mean": np.nanmean,
    "var": np.nanvar,
    "stddev": np.nanstd,
    "aggMin": np.nanmin,
    "aggMax": np.nanmax,
    "median": np.nanmedian,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of lines that hold only NaN
@pytest.mark.parametrize("name", SKIPPING)
def test_skipping_nan(name):
    numpy = SKIPPING[name]
    cases = {
        f"{name}(H, skipNan=true)": numpy(HOLES),
        f"{name}(H, 0, skipNan=true)": numpy(HOLES, 1, keepdims=True),
        f"{name}(H, 1, skipNan=true)": numpy(HOLES, 0, keepdims=True),
        f"{name}(H[, 0], 0, skipNan=true)": numpy(HOLES[:, :1], 1, keepdims=True),
        f"{name}(as.f32(H[, 0]), skipNan=true) + [0.0f]": numpy(np.float32(HOLES[:, :1]), keepdims=True),
        f"{name}(H, G, 3, skipNan=true)": np.array([numpy(HOLES[group == GROUPS], 0) for group in range(3)]),
        f"{name}([4, 1, 2], skipNan=true)": numpy([4, 1, 2]),
    }
    assert_computes(cases, H=HOLES, G=GROUPS)


def test_positions_skip_a_leading_nan():
    cases = {"idxMax(H[, 0:3], 1, skipNan=true)": np.nanargmax(HOLES[:, :3], 0, keepdims=True).astype("u8")}
    assert_computes(cases, H=HOLES)


def test_median():
    cases = {
        "median(X)": np.median(X),
        "median(t(X), 0)": np.median(X, 0)[:, None],
        "median(H, 1)": np.median(HOLES, 0, keepdims=True),
        "median([1, 4, 2, 9])": 3.0,
        "median(X[0:0, ])": np.nan,
        "median([1, 4, 2], [2, 0, 2], 3)": np.array([[4], [np.nan], [1.5]]),
        "X": X.copy(),
    }
    assert_computes(cases, X=X, H=HOLES)


def test_binding_several():
    cases = {
        "cbind(X, G, X[, 0:2], X[, 0:0])": np.column_stack([X, GROUPS, X[:, :2]]),
        "rbind([1], G, [2, 3])": np.r_[1, GROUPS, 2, 3][:, None],
        "cbind(rhs=[2], lhs=[1])": np.array([[1, 2]]),
    }
    assert_computes(cases, X=X, G=GROUPS)
