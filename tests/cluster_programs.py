"""NumPy functions for the tests of clusters."""

import numpy as np


def standardise(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def hessian_vector(X, w, v):
    return X.T @ (w * (X @ v))


def logistic_gradient(X, y, w):
    return X.T @ (1 / (1 + np.exp(-(X @ w))) - y) / len(y)


def kmeans_step(X, C):
    distances = (X * X).sum(axis=1)[:, None] - 2 * X @ C.T + (C * C).sum(axis=1)
    members = (distances.argmin(axis=1)[:, None] == np.arange(len(C))).astype(X.dtype)
    return members.T @ X / np.maximum(members.sum(axis=0), 1)[:, None]


def kmeans(X, C):
    while True:
        moved = kmeans_step(X, C)
        if np.abs(moved - C).max() < 0.05:
            return moved
        C = moved


def conjugate_gradients(X, y):
    r = X.T @ y
    p, w, norm = r.copy(), np.zeros(X.shape[1]), r @ r
    for _ in range(100):
        q = X.T @ (X @ p) + 0.1 * p
        step = norm / (p @ q)
        w += step * p
        r -= step * q
        previous, norm = norm, r @ r
        if norm < 1e-18:
            break
        p = r + norm / previous * p
    return w


def logistic_regression(X, y):
    w = np.zeros(X.shape[1])
    for _ in range(12):
        w -= logistic_gradient(X, y, w)
    return w


def least_squares(X, y):
    Z = standardise(X)
    beta = np.linalg.solve(Z.T @ Z, Z.T @ y)
    return beta, y - Z @ beta


def partitioned(array, counts=(100, 0, 1, 249, 150)):
    """In uneven partitions, one of which is empty. An array of another height stays as it is."""
    import dask.array as da

    if np.shape(array)[:1] != (sum(counts),):
        return array
    return da.from_array(array, chunks=(counts, *array.shape[1:]), asarray=False)


def assert_close(got, want):
    import dask.array as da

    if isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            assert_close(*pair)
    elif isinstance(want, int | float) and not isinstance(want, np.generic):
        assert type(got) is type(want)
        np.testing.assert_allclose(got, want)
    else:
        assert isinstance(got, da.Array)
        cells = got.compute()
        assert (got.shape, got.dtype) == (cells.shape, cells.dtype) == (want.shape, want.dtype)
        if hasattr(want, "toarray"):
            cells, want = cells.toarray(), want.toarray()
        np.testing.assert_allclose(cells, want, rtol=1e-7, atol=1e-9)
