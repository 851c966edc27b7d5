"""Calculus, positions, sets, singular values and distances."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from scipy.spatial.distance import cdist, pdist

X = np.random.default_rng(0).standard_normal((12, 10))
CALLS = {
    "gradient": lambda x: (
        np.gradient(x),
        np.gradient(x[0], 0.5),
        np.gradient(x, 2, 3, axis=(1, 0), edge_order=2),
    ),
    "trapezoid": lambda x: (np.trapezoid(x), np.trapezoid(x, x[:, 0], axis=0), np.trapezoid(x[0], dx=0.1)),
    "unwrap": lambda x: (np.unwrap(x * 9), np.unwrap(x * 3, 2.0, 0, period=3.0)),
    "polyval": lambda x: (np.polyval(x[0, :4], x), np.polyval([1, 2, 3], x[0, 0]), np.polyval(x[1], 2)),
    "sinc": lambda x: (np.sinc(x), np.sinc(x * 0), np.sinc(0.5)),
    "spacing": lambda x: (
        np.logspace(0, x[0, 0], len(x)),
        np.hanning(len(x)),
        np.hamming(1),
        np.blackman(x.size),
    ),
    "infinities": lambda x: (np.isposinf(1 / np.trunc(x)), np.isneginf(1 / np.trunc(x))),
    "indices": lambda x: (np.indices(x.shape), np.indices((2, len(x)), sparse=True), x[np.diag_indices(5)]),
    "triangles": lambda x: (np.triu_indices(len(x), 1), np.tril_indices(len(x), -1, 4)),
    "unravel": lambda x: (np.unravel_index(x.argmax(), x.shape), np.unravel_index(x.argmin(0), (2, 3, 2))),
    "ravel": lambda x: (
        np.ravel_multi_index((x.argmax(0), 3), x.shape),
        np.ravel_multi_index((1, 2), (3, 4)),
    ),
    "rot90": lambda x: (np.rot90(x), np.rot90(x, 2), np.rot90(x, -1), np.rot90(x[None], 4, (2, 0))),
    "delete": lambda x: (
        np.delete(x, x[:, 0].argmax(), 0),
        np.delete(x, -1, 1),
        np.delete(x, [1, 5]),
        np.delete(x, 7),
    ),
    "insert": lambda x: (np.insert(x[0], x[0].argmax(), 2), np.insert(x, 0, 1, 1), np.insert(x, -1, x[0], 0)),
    "polynomials": lambda x: (
        np.polyder(x[0]),
        np.polyder(x[0, :2], 3),
        np.vander(x[0]),
        np.vander(x[1], 3, True),
        np.vander(x[1], 0),
    ),
    "positions_from": lambda x: (
        np.triu_indices_from(x, 1),
        np.tril_indices_from(x),
        np.diag_indices_from(x[:10]),
    ),
    "crossed": lambda x: (x[np.ix_(x[:, 0] > 0, x.argmax(1))], np.ix_([0, 2], [1], [3])),
    "extract": lambda x: (np.extract(x > 0, x), np.extract(x[0], x), np.diagflat(x[:2, :2], -1)),
    "sets": lambda x: (np.union1d(x[0], x[:3]), np.setdiff1d(x, x[::2]), np.setdiff1d(x[0], x)),
    "whole_sets": lambda x: (
        np.intersect1d(x.argmax(1), x.argmin(0)),
        np.setxor1d(x.argmax(1), x.astype(np.int8)),
        np.intersect1d(x.argmax(1), [-1]),
    ),
    "singular_values": lambda x: (
        np.linalg.svdvals(x),
        np.linalg.matrix_rank(x),
        np.linalg.matrix_rank(np.stack((x, x * 0)), 2.0),
    ),
    "pinv": lambda x: (np.linalg.pinv(x), np.linalg.pinv(x.reshape(2, 6, 10), 0.4), np.linalg.pinv(x * 1j)),
    "distances": lambda x: (cdist(x, x[:5]), cdist(x, x, "cityblock"), pdist(x), pdist(x, "sqeuclidean")),
}


@pytest.mark.parametrize(
    "x", [X, np.asfortranarray(X, np.float32), (X * 4).astype(int)], ids=["f8", "f4", "i8"]
)
@pytest.mark.parametrize("name", CALLS)
def test_agrees(name, x):
    assert_agrees(CALLS[name], x, summed=True)


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (ValueError, lambda x: np.gradient(x[:1])),
        (ValueError, lambda x: np.unravel_index(x.size, x.shape)),
        (ValueError, lambda x: cdist(x, x[:, :1])),
        (ValueError, lambda x: np.diag_indices_from(x)),
        (IndexError, lambda x: np.extract(x, x[0])),
        (IndexError, lambda x: np.delete(x, len(x), 0)),
        (IndexError, lambda x: np.insert(x[0], -len(x), 0)),
    ],
)
def test_errors(error, function):
    assert_raises(error, function, X)
