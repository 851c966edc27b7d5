"""Random matrices. Values come from MT19937 through the C++ library's distributions, as DAPHNE's do."""

import math
import secrets
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.errors import ScriptError

_UNPREDICTABLE = -1
_CHUNK = 1 << 15  # values; the steps from bits to numbers then stay in the cache


class _Source(threading.local):
    """Reseeded for each matrix, because making a generator costs as much as 20,000 numbers."""

    def __init__(self) -> None:
        bits = np.random.MT19937(0)
        self.generator, self._seeder = np.random.Generator(bits), np.random.RandomState(bits)

    def seeded(self, seed: int) -> np.random.Generator:
        self._seeder.seed(secrets.randbits(32) if seed == _UNPREDICTABLE else int(seed) % 2**32)
        return self.generator


_SOURCE = _Source()


def _draw(generator: np.random.Generator, values: NDArray[Any], low: Any, high: Any) -> None:
    if values.dtype.kind != "f":
        wide = np.uint64 if values.dtype.kind == "u" else np.int64
        values[:] = generator.integers(int(low), int(high), values.size, wide, endpoint=True)
        return
    real = values.dtype.type
    if real is np.float64:  # NumPy puts the first of two outputs in the high half, and C++ in the low one
        words = generator.integers(0, 2**64, values.size, np.uint64).astype("<u8", copy=False).view("<u4")
        np.multiply(words[::2], 2.0**-32, out=values)
        values += words[1::2] * 2.0**-64
    else:
        np.multiply(generator.integers(0, 2**32, values.size, np.uint32), 2.0**-32, out=values, dtype=real)
    np.minimum(values, 1 - np.finfo(real).epsneg, out=values)
    values *= real(high) - real(low)
    values += real(low)


def _draw_nonzeros(generator: np.random.Generator, values: NDArray[Any], low: Any, high: Any) -> None:
    if low == high:
        values[:] = low
        return
    done = 0
    while done < values.size:
        chunk = values[done : done + _CHUNK]
        _draw(generator, chunk, low, high)
        kept = chunk if low > 0 or chunk.all() else chunk[chunk != 0]
        chunk[: kept.size] = kept
        done += kept.size


def _distinct(generator: np.random.Generator, population: int, count: int) -> NDArray[np.int64]:
    """A uniform subset of `range(population)`, ascending, in time and memory proportional to `count`."""
    if 2 * count > population:
        return np.flatnonzero(_all_but(_distinct(generator, population, population - count), population))
    found = np.empty(0, np.int64)
    while found.size < count:
        expected = -population * math.log1p((found.size - count) / (population - found.size))
        found = np.concatenate([found, generator.integers(0, population, int(expected * 1.01) + 8)])
        found.sort()
        found = found[np.concatenate([[True], found[1:] != found[:-1]])]
    return np.delete(found, generator.choice(found.size, found.size - count, replace=False, shuffle=False))


def _all_but(places: NDArray[np.int64], population: int) -> NDArray[np.bool_]:
    mask = np.ones(population, np.bool_)
    mask[places] = False
    return mask


def _count_nonzeros(rows: int, columns: int, low: Any, high: Any, sparsity: float) -> int:
    if not rows or not columns:
        raise ScriptError(f"`rand` needs at least one row and one column, not {rows}x{columns}")
    if rows * columns >= 2**63:
        raise ScriptError(f"`rand` cannot number the cells of a {rows}x{columns} matrix")
    if not low <= high:
        raise ScriptError(f"`min` of `rand` must not exceed `max`, but they are {low} and {high}")
    if isinstance(low, np.floating) and not float(high) - float(low) <= float(np.finfo(low.dtype).max):
        raise ScriptError(f"the range of `rand` must be finite, but is {low} to {high}")
    if low == high == 0:
        raise ScriptError("`min` and `max` of `rand` must not both be zero; a sparsity of 0 gives zeros")
    if not 0 <= sparsity <= 1:
        raise ScriptError(f"`sparsity` of `rand` must be between 0 and 1, not {sparsity}")
    rarer = math.floor(min(sparsity, 1 - sparsity) * columns * rows + 0.5)
    return rarer if sparsity < 0.5 else rows * columns - rarer


def uniform(target: NDArray[Any], low: Any, high: Any, sparsity: float, seed: int) -> None:
    rows, columns = target.shape
    count, generator = _count_nonzeros(rows, columns, low, high, sparsity), _SOURCE.seeded(seed)
    dense = count == target.size and target.flags.c_contiguous
    values = target.reshape(-1) if dense else np.empty(count, target.dtype)
    _draw_nonzeros(generator, values, low, high)
    if not dense:
        target[...] = 0
        np.put(target, _distinct(generator, target.size, count), values)


def sparse_uniform(
    rows: int, columns: int, low: Any, high: Any, sparsity: float, seed: int, *, dtype: str
) -> Any:
    """The matrix that `uniform` gives, as a CSR array."""
    import scipy.sparse

    count, generator = _count_nonzeros(rows, columns, low, high, sparsity), _SOURCE.seeded(seed)
    values = np.empty(count, dtype)
    _draw_nonzeros(generator, values, low, high)
    places = _distinct(generator, rows * columns, count)
    offsets = np.searchsorted(places, np.arange(rows + 1) * columns)
    return scipy.sparse.csr_array((values, places % columns, offsets), shape=(rows, columns))


def sample(target: NDArray[Any], limit: Any, with_replacement: bool, seed: int) -> None:
    values, generator = target[:, 0], _SOURCE.seeded(seed)
    is_float = values.dtype.kind == "f"
    if not 0 < limit < math.inf or not values.size:
        raise ScriptError(f"`range` and `size` of `sample` must be positive, not {limit} and {values.size}")
    if with_replacement:
        _draw(generator, values, 0, limit if is_float else int(limit) - 1)
    elif is_float:
        _draw_different(generator, values, limit)
    elif limit < values.size:
        raise ScriptError(f"`sample` cannot take {values.size} of {limit} values without replacement")
    else:
        values[:] = generator.choice(min(int(limit), 2**63 - 1), values.size, replace=False)


def _draw_different(generator: np.random.Generator, values: NDArray[Any], limit: Any) -> None:
    done = 0
    while done < values.size:
        drawn = np.concatenate([values[:done], np.empty(max(values.size, _CHUNK // 64), values.dtype)])
        _draw(generator, drawn[done:], 0, limit)
        firsts = np.sort(np.unique(drawn, return_index=True)[1])[: values.size]
        if firsts.size == done:
            raise ScriptError(f"`sample` cannot find {values.size} different values below {limit}")
        done = firsts.size
        values[:done] = drawn[firsts]
