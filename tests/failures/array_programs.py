"""Fails each allocation of kernels, products and scripts in turn, in a process of its own."""

import functools
import itertools
import os

import numpy as np
import scipy.sparse

import fusile
from failures import allocations


def tiles(x):
    e = np.exp(np.sin(x) - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True), (x * x).sum(axis=0)


def products(a, tall):
    return np.tanh(a @ a.T) @ a, tall.T @ tall


def parallel_trips(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        row = np.cos(x[i])
        row[1] = row[0]
        other = np.sin(row)
        other[2] = row[3]
        out[i] = row.max() + other.max()
    return out


def carried(a):
    for _ in range(3):
        a = np.sort(a, axis=0)[::-1] + np.linalg.solve(a[:, :200] + 99 * np.eye(200), a)
    return a


def planned(a):
    """Its temporaries share an arena."""
    wide = np.tanh(a @ a.T) @ a
    square = np.tanh(wide.T @ wide) @ (a.T @ a)
    return np.tanh(a @ square) @ a.T


def sparse(s, a):
    return (s.T @ (s @ a)).sum(axis=0), (s + s.T).data


def _calls():
    rng = np.random.default_rng(0)
    wide, a, tall = rng.random((6, 70_000)), rng.random((200, 300)), rng.random((20_000, 40))
    s = scipy.sparse.random_array((200, 200), density=0.1, format="csr", rng=rng)
    cases = (tiles, wide), (products, a, tall), (parallel_trips, wide), (carried, a), (sparse, s, a)
    cases += ((planned, a),)
    for function, *args in cases:
        yield function.__name__, functools.partial(fusile.jit(function, strict=True, threads=3), *args)
    source = "for (i in 1:2) X = exp(X - 1) @ (t(X) @ X) / 1e5;"
    yield "script", lambda: fusile.run(source=source, inputs={"X": a}, threads=3)["X"]


def sweep():
    """Prints how many allocations of each program failed. Each gives an error, and leaves nothing behind."""
    os.environ["FUSILE_SCRIPT_MODE"] = "native"
    allocations.install()
    for name, call in _calls():
        wanted = call()
        for number in itertools.count(1):
            live, error = allocations.live_blocks(), ""
            try:
                with allocations.failing(number):
                    np.testing.assert_equal(call(), wanted)
                    is_reached = allocations.has_failed()
            except (MemoryError, fusile.ScriptError) as cause:
                error, is_reached = repr(cause), True
            assert allocations.live_blocks() == live, f"{name} leaks when allocation {number} fails"
            if not is_reached:
                break
            assert "memory" in error.lower(), f"{name} ignores that allocation {number} fails: {error}"
        print(name, number - 1)
