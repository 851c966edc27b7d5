"""Each algorithm twice: as a DaphneDSL script whose result is `result`, and as a NumPy function."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Pair(NamedTuple):
    script: str
    function: Callable
    inputs: Callable  # from a random generator to the variables, which are the function's arguments


def example(name, call):
    """The function that an example defines, with a call of it."""
    text = (Path(__file__).parents[1] / "examples" / f"{name}.daph").read_text(encoding="utf-8")
    return re.search(r"^def .*?^}$", text, re.M | re.S)[0] + call


def regression(X, y):
    w = np.zeros((X.shape[1], 1))
    residual = direction = X.T @ y
    error = np.sum(residual**2)
    for _ in range(30):
        if error <= 0.0:
            break
        image = X.T @ (X @ direction) + 0.001 * direction
        rate = error / np.sum(direction * image)
        w, residual = w + rate * direction, residual - rate * image
        previous, error = error, np.sum(residual**2)
        direction = residual + error / previous * direction
    return w


def kmeans(X, centres):
    clusters = np.arange(centres.shape[0], dtype=np.float64)
    for _ in range(10):
        distances = X @ centres.T * -2.0 + np.sum(centres**2, axis=1)
        members = (np.argmin(distances, axis=1)[:, None] == clusters).astype(np.float64)
        counts = np.sum(members, axis=0)[:, None]
        moved = (members.T @ X + centres * (counts == 0)) / np.maximum(counts, 1.0)
        change, centres = np.sum(np.abs(moved - centres)), moved
        if change == 0:
            break
    return centres


def pagerank(links):
    n = links.shape[0]
    degrees, ranks = np.sum(links, axis=0), np.full(n, 1.0 / n)
    for _ in range(40):
        stranded = np.sum(ranks * (degrees == 0))
        following = 0.85 * (links @ (ranks / np.maximum(degrees, 1.0))) + (0.15 + 0.85 * stranded) / n
        change, ranks = np.sum(np.abs(following - ranks)), following
        if change < 1e-30:
            break
    return ranks[:, None]


def components(edges):
    labels, changes = np.arange(1.0, edges.shape[0] + 1.0), 1
    while changes > 0:
        following = np.maximum(np.max(edges * labels, axis=1), labels)
        changes, labels = int(np.sum(following != labels)), following
    return labels[:, None]


def nmf(V, W, H):
    for _ in range(10):
        H = H * (W.T @ V) / (W.T @ W @ H + 1e-9)
        W = W * (V @ H.T) / (W @ (H @ H.T) + 1e-9)
    return W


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
    return {"X": X, "centres": X[:16].copy()}


PAIRS = {
    "regression": Pair(
        example("regression", "result = regression(X, y, 0.001, 0.0, 30);"),
        regression,
        lambda rng: {"X": rng.random((20_000, 200)), "y": rng.random((20_000, 1))},
    ),
    "k-means": Pair(example("kmeans", "result = kmeans(X, centres, 10);"), kmeans, _points),
    "PageRank": Pair(
        example("pagerank", "result = pagerank(links, 0.85, 1e-30, 40);"),
        pagerank,
        lambda rng: {"links": _graph(rng, 2000)},
    ),
    "components": Pair(
        example("components", "result = components(edges);"),
        components,
        lambda rng: {"edges": _graph(rng, 2500)},
    ),
    "NMF": Pair(
        example("nmf", "result, H = nmf(V, W, H, 10);"),
        nmf,
        lambda rng: {"V": rng.random((2000, 1500)), "W": rng.random((2000, 20)), "H": rng.random((20, 1500))},
    ),
    "softmax": Pair(SOFTMAX, softmax, lambda rng: {"X": rng.random((8000, 2000))}),
    "relaxation": Pair(RELAXATION, relaxation, lambda rng: {"A": rng.random((1000, 1000))}),
}
