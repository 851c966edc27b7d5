"""The example scripts, against NumPy and SciPy."""

from pathlib import Path

import numpy as np
import scipy.cluster.vq
import scipy.sparse
import scipy.sparse.csgraph

import fusile

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(name, *outputs):
    found = fusile.run(EXAMPLES / f"{name}.daph", outputs=outputs).values()
    return [each.toarray() if scipy.sparse.issparse(each) else each for each in found]


def test_regression():
    X, y, w = run("regression", "X", "y", "w")
    np.testing.assert_allclose(w, np.linalg.solve(X.T @ X + 0.001 * np.eye(8), X.T @ y), rtol=1e-8)


def test_kmeans():
    X, centres = run("kmeans", "X", "centres")
    np.testing.assert_allclose(centres, scipy.cluster.vq.kmeans2(X, X[:4], 20, minit="matrix")[0], rtol=1e-9)


def test_pagerank():
    links, ranks = run("pagerank", "links", "ranks")
    n, degrees = len(links), links.sum(axis=0)
    steps = np.where(degrees > 0, links / np.maximum(degrees, 1), 1 / n)
    np.testing.assert_allclose(
        ranks[:, 0], np.linalg.solve(np.eye(n) - 0.85 * steps, np.full(n, 0.15 / n)), rtol=1e-8
    )


def test_components(capsys):
    edges, labels = run("components", "edges", "labels")
    count, wanted = scipy.sparse.csgraph.connected_components(edges)
    np.testing.assert_array_equal(labels == labels.T, wanted[:, None] == wanted)
    assert capsys.readouterr().out == f"components: {count}\n"


def test_nmf():
    V, W, H, *found = run("nmf", "V", "W0", "H0", "W", "H")
    for _ in range(200):
        H = H * (W.T @ V) / (W.T @ W @ H + 1e-9)
        W = W * (V @ H.T) / (W @ (H @ H.T) + 1e-9)
    np.testing.assert_allclose(found[0], W, rtol=1e-7)
    np.testing.assert_allclose(found[1], H, rtol=1e-7)
