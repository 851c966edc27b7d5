"""Measure sparse programs beyond the workloads: single operations beside SciPy, and growth with size.

python benchmarks/sparse_matrices.py [--only operations,scale]
"""

import argparse
import time

import numpy as np
import scipy.sparse as sp
from probes import peak_growth
from sizes import let_threads_rest
from workloads import csr, poisson_loss

import fusile

# a and b are CSR, c is COO, v is a vector and m has 16 columns.
OPERATIONS = {
    "a @ v": lambda a, b, c, v, m: a @ v,
    "a.T @ v": lambda a, b, c, v, m: a.T @ v,
    "c @ v": lambda a, b, c, v, m: c @ v,
    "a @ m": lambda a, b, c, v, m: a @ m,
    "m.T @ a": lambda a, b, c, v, m: m.T @ a,
    "a * 2": lambda a, b, c, v, m: a * 2,
    "a * v": lambda a, b, c, v, m: a * v,
    "a.log1p()": lambda a, b, c, v, m: a.log1p(),
    "a + b": lambda a, b, c, v, m: a + b,
    "a * b": lambda a, b, c, v, m: a * b,
    "a > 0.5": lambda a, b, c, v, m: a > 0.5,
    "a @ b": lambda a, b, c, v, m: a @ b,
    "a.sum()": lambda a, b, c, v, m: a.sum(),
    "a.sum(0)": lambda a, b, c, v, m: a.sum(0),
    "a.sum(1)": lambda a, b, c, v, m: a.sum(1),
    "a.max(1)": lambda a, b, c, v, m: a.max(1),
    "a.diagonal()": lambda a, b, c, v, m: a.diagonal(),
    "a[100:50000]": lambda a, b, c, v, m: a[100:50000],
    "a[100:164] @ v": lambda a, b, c, v, m: a[100:164] @ v,
    "a[::3]": lambda a, b, c, v, m: a[::3],
    "a[:, :500]": lambda a, b, c, v, m: a[:, :500],
    "a.tocsc()": lambda a, b, c, v, m: a.tocsc(),
    "c.tocsr()": lambda a, b, c, v, m: c.tocsr(),
}


def best_times(functions, args, rounds=9):
    """The functions take turns, so that noise falls on all alike."""
    times = np.empty((rounds + 1, len(functions)))
    for turn in np.ndindex(times.shape):
        let_threads_rest()
        start = time.perf_counter()
        functions[turn[1]](*args)
        times[turn] = time.perf_counter() - start
    return times[1:].min(axis=0)


def operations():
    rng, size = np.random.default_rng(0), 100_000
    a, b = csr(rng, size, size, 1e-4), csr(rng, size, size, 1e-4)
    c = sp.random_array((size, size), density=1e-4, rng=rng)
    args = a, b, c, rng.random(size), rng.random((size, 16))
    for name, function in OPERATIONS.items():
        theirs, ours = best_times([function, fusile.jit(function, strict=True)], args)
        print(
            f"{name:16} SciPy {theirs * 1e3:8.3f} ms   Fusile {ours * 1e3:8.3f} ms {theirs / ours:6.2f}x",
            flush=True,
        )


def scale():
    rng, size, loss = np.random.default_rng(0), 1_000_000, fusile.jit(poisson_loss, strict=True)
    u, v = rng.random((size, 20)), rng.random((size, 20))
    for entries in (10**6, 10**7):
        x = csr(rng, size, size, entries / size**2)
        extra = peak_growth(loss, (x[:1000], u[:1000], v), (x, u, v))
        (seconds,) = best_times([loss], (x, u, v), rounds=5)
        print(f"poisson_loss, {entries:,} non-zeros: {seconds * 1e3:.1f} ms, {extra / 2**20:.1f} MiB extra")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="operations,scale")
    for name in parser.parse_args().only.split(","):
        {"operations": operations, "scale": scale}[name]()
