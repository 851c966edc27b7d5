"""Arrays for tests: every dtype, and every kind of memory layout."""

import numpy as np

DTYPES = [np.dtype(code) for code in ("?", *(kind + size for kind in "iu" for size in "1248"))]
DTYPES += map(np.dtype, ("f2", "f4", "f8", "c8", "c16"))
SPECIAL = np.array([0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1.5, np.inf, -np.inf, np.nan])


def sample(shape, dtype=np.float64, seed=0):
    """Small values of both signs, with ties and zeros among the integers."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        low, high = {"b": (0, 2), "i": (-9, 10), "u": (0, 10)}[dtype.kind]
        return np.asarray(random.integers(low, high, shape)).astype(dtype)
    values = random.normal(size=shape) + (1j * random.normal(size=shape) if dtype.kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def layouts(shape, dtype=np.float64):
    """Arrays of one shape, by the name of their layout."""
    rank = len(shape)
    rolled = np.roll(np.arange(rank), 1)
    return {
        "c": sample(shape, dtype),
        "fortran": np.asfortranarray(sample(shape, dtype, 1)),
        "permuted": sample(tuple(shape[n] for n in rolled), dtype, 2).transpose(np.argsort(rolled)),
        "strided": sample(tuple(2 * extent for extent in shape), dtype, 3)[(slice(None, None, 2),) * rank],
        "reversed": sample(shape, dtype, 4)[::-1, ..., ::-1],
        "broadcast": np.broadcast_to(sample(shape[1:], dtype, 5), shape),
    }


LAYOUTS = list(layouts((2, 2)))
