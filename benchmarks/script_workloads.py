"""Each algorithm twice: as a DaphneDSL script whose result is `result`, and as a NumPy function."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Pair(NamedTuple):
    script: str
    function: Callable
    inputs: Callable  # from a random generator to the variables, which are the function's arguments


def regression(X, y):
    w = np.zeros((X.shape[1], 1))
    r = -(X.T @ y)
    p, norm = -r, np.sum(r * r)
    for _ in range(30):
        q = X.T @ (X @ p) + 0.001 * p
        alpha = norm / np.sum(p * q)
        w, r = w + alpha * p, r + alpha * q
        previous, norm = norm, np.sum(r * r)
        p = norm / previous * p - r
    return w


REGRESSION = """
w = fill(0.0, ncol(X), 1);
r = -(t(X) @ y);
p = -r; norm = sum(r * r);
for (i in 1:30) {
    q = t(X) @ (X @ p) + 0.001 * p;
    alpha = norm / sum(p * q);
    w = w + alpha * p; r = r + alpha * q;
    previous = norm; norm = sum(r * r);
    p = norm / previous * p - r;
}
result = w;
"""


def kmeans(X, C):
    for _ in range(10):
        D = (X @ C.T) * -2.0 + np.sum(C * C, axis=1, keepdims=True).T
        P = (np.min(D, axis=1, keepdims=True) >= D).astype(np.float64)
        P = P / np.sum(P, axis=1, keepdims=True)
        C = (P.T @ X) / np.sum(P, axis=0, keepdims=True).T
    return C


KMEANS = """
for (i in 1:10) {
    D = (X @ t(C)) * -2.0 + t(sum(C * C, 0));
    P = D <= aggMin(D, 0);
    P = P / sum(P, 0);
    C = (t(P) @ X) / t(sum(P, 1));
}
result = C;
"""


def pagerank(G):
    n = G.shape[0]
    p = np.full((n, 1), 1.0 / n)
    for _ in range(40):
        p = 0.85 * (G @ p) + 0.15 / n
        p = p / np.sum(p)
    return p


PAGERANK = """
n = nrow(G);
p = fill(1.0 / n, n, 1);
for (i in 1:40) {
    p = 0.85 * (G @ p) + 0.15 / n;
    p = p / sum(p);
}
result = p;
"""


def components(G):
    c = np.arange(1.0, G.shape[0] + 1.0).reshape(-1, 1)
    changed = 1.0
    while changed > 0.0:
        u = np.maximum(np.max(G * c.T, axis=1, keepdims=True), c)
        changed = np.sum(np.abs(u - c))
        c = u
    return c


COMPONENTS = """
c = seq(1.0, as.f64(nrow(G)), 1.0);
changed = 1.0;
while (changed > 0.0) {
    u = max(aggMax(G * t(c), 0), c);
    changed = sum(abs(u - c));
    c = u;
}
result = c;
"""


def nmf(X, W, H):
    for _ in range(10):
        H = H * (W.T @ X) / (W.T @ W @ H + 1e-9)
        W = W * (X @ H.T) / (W @ (H @ H.T) + 1e-9)
    return W


NMF = """
for (i in 1:10) {
    H = H * (t(W) @ X) / (t(W) @ W @ H + 1e-9);
    W = W * (X @ t(H)) / (W @ (H @ t(H)) + 1e-9);
}
result = W;
"""


def softmax(X):
    E = np.exp(X - np.max(X, axis=1, keepdims=True))
    return E / np.sum(E, axis=1, keepdims=True)


SOFTMAX = "E = exp(X - aggMax(X, 0)); result = E / sum(E, 0);"


def relaxation(A):
    A = A.copy()
    for _ in range(5):
        for i in range(1, A.shape[0] - 1):
            for j in range(1, A.shape[1] - 1):
                A[i, j] = 0.25 * (A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1])
    return A


RELAXATION = """
for (sweep in 1:5)
    for (i in 1:nrow(A) - 2)
        for (j in 1:ncol(A) - 2)
            A[i, j] = 0.25 * (A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1]);
result = A;
"""


def _graph(rng, n):
    edges = rng.random((n, n)) < 1.5 / n
    return (edges | edges.T).astype(np.float64)


def _points(rng):
    X = rng.random((100_000, 32))
    return {"X": X, "C": X[:16].copy()}


PAIRS = {
    "regression": Pair(
        REGRESSION, regression, lambda rng: {"X": rng.random((20_000, 200)), "y": rng.random((20_000, 1))}
    ),
    "k-means": Pair(KMEANS, kmeans, _points),
    "PageRank": Pair(PAGERANK, pagerank, lambda rng: {"G": _graph(rng, 2000)}),
    "components": Pair(COMPONENTS, components, lambda rng: {"G": _graph(rng, 2500)}),
    "NMF": Pair(
        NMF,
        nmf,
        lambda rng: {"X": rng.random((2000, 1500)), "W": rng.random((2000, 20)), "H": rng.random((20, 1500))},
    ),
    "softmax": Pair(SOFTMAX, softmax, lambda rng: {"X": rng.random((8000, 2000))}),
    "relaxation": Pair(RELAXATION, relaxation, lambda rng: {"A": rng.random((1000, 1000))}),
}
