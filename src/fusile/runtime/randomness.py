"""Finds NumPy's own functions and state for random numbers, and tests that they are what we take them for."""

import ctypes
import functools
import math
import struct
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fusile.runtime.heap import BINOMIAL_WORDS, BIT_GENERATOR, LEGACY_GENERATOR

Source = np.random.Generator | np.random.RandomState


def _rows(signature: str, names: str) -> dict[str, str]:
    return {f"random_{name}": signature for name in names.split()}


# The result and the parameters after the generator, in the letters of `struct`. "P" is the binomial's memory.
DISTRIBUTIONS = {
    **_rows("d", "standard_normal standard_exponential standard_cauchy"),
    **_rows("f", "standard_uniform_f standard_normal_f standard_exponential_f"),
    **_rows("dd", "standard_gamma exponential chisquare pareto weibull power rayleigh standard_t"),
    **_rows(
        "ddd", "normal gamma beta f laplace gumbel logistic lognormal wald vonmises noncentral_chisquare"
    ),
    **_rows("dddd", "triangular noncentral_f"),
    **_rows("qd", "poisson geometric zipf logseries"),
    **_rows("qdd", "negative_binomial"),
    **_rows("qdqP", "binomial"),
    **_rows("qq", "interval"),
    **_rows("qqqq?", "bounded_uint64"),
}
_C_TYPES: dict[str, Any] = {
    "d": ctypes.c_double,
    "f": ctypes.c_float,
    "q": ctypes.c_int64,
    "?": ctypes.c_bool,
    "P": ctypes.c_void_p,
}
_TRIALS = 40


@functools.cache
def _function(name: str) -> Any:
    """One of NumPy's C functions for distributions, or None if this NumPy does not export it."""
    function = getattr(ctypes.CDLL(sys.modules[np.random.Generator.__module__].__file__), name, None)
    if function is not None:
        function.restype, *parameters = map(_C_TYPES.__getitem__, DISTRIBUTIONS[name])
        function.argtypes = [ctypes.c_void_p, *parameters]
    return function


def addresses() -> bytes:
    found = (ctypes.cast(_function(name), ctypes.c_void_p).value or 0 for name in DISTRIBUTIONS)
    return struct.pack(f"{len(DISTRIBUTIONS)}P", *found)


def _bit_generator(source: Source) -> Any:
    return source.bit_generator if isinstance(source, np.random.Generator) else source._bit_generator


@functools.cache
def _offset(kind: Any) -> int:
    """Where an instance has its copy of the `bitgen_t`, or -1."""
    source = kind(bits := np.random.MT19937(0))
    original = ctypes.string_at(bits.ctypes.bit_generator, BIT_GENERATOR.size)
    return ctypes.string_at(id(source), kind.__basicsize__).find(original)


def _address(source: Any) -> int:
    return id(source) + _offset(source.__class__)


def hold(source: Source, waits: bool) -> int:
    """Takes the lock, and gives the address of the `bitgen_t`; or 0, if another thread has the lock."""
    return _address(source) if _bit_generator(source).lock.acquire(waits) else 0


def let_go(source: Source) -> None:
    _bit_generator(source).lock.release()


def drawn(source: Source, method: str, dtype: str, names: tuple[str, ...], *values: Any) -> Any:
    """Has NumPy make a draw. It gives an array because that, unlike a number, is sure to fit a cell."""
    return np.atleast_1d(getattr(source, method)(**dict(zip(names, values)))).astype(dtype, copy=False)


# Tests


def agrees(kind: Any, name: str, arguments: tuple[Any, ...], method: Callable[[Any], Any]) -> bool:
    """Whether the function gives what the method does, and leaves the generator in the same state."""
    if _function(name) is None or _offset(kind) < 0:
        return False
    ours, theirs = (kind(np.random.PCG64(1)) for _ in range(2))
    memory = [(ctypes.c_int64 * BINOMIAL_WORDS)()] * DISTRIBUTIONS[name].count("P")
    draw = functools.partial(_function(name), _address(ours), *arguments, *memory)
    is_equal = all(draw() == method(theirs) for _ in range(_TRIALS))
    return is_equal and _bit_generator(ours).state == _bit_generator(theirs).state


@functools.cache
def has_usual_algorithms(kind: Any) -> bool:
    """Whether NumPy makes integers, shuffles and the legacy distributions from simpler draws as we do."""
    is_legacy = kind is np.random.RandomState
    if not agrees(kind, "random_interval", (1,), lambda source: source.permutation(2)[1]):
        return False
    if is_legacy:
        return agrees(kind, "random_interval", (99,), lambda source: source.randint(100)) and _has_spare()
    bounded = functools.partial(agrees, kind, "random_bounded_uint64", (0, 99, 0, False))
    return bounded(lambda source: source.integers(100)) and bounded(lambda source: source.choice(100))


def _has_spare() -> bool:
    """Whether `RandomState` keeps the second normal number of a pair where we expect it, with the same bits.

    A compiler that fuses products and sums would round them otherwise.
    """
    source, uniform = np.random.RandomState(1), np.random.RandomState(1)
    place = _address(source) + LEGACY_GENERATOR.offsets["spare"]
    for _ in range(_TRIALS):
        x, y = 2 * uniform.random_sample(2) - 1
        if (square := x * x + y * y) < 1:
            factor = math.sqrt(-2 * math.log(square) / square)
            is_equal = source.normal(0.3, 0.7) == 0.3 + 0.7 * (factor * y)
            if not (is_equal and ctypes.c_double.from_address(place).value == source.normal() == factor * x):
                return False
    return True
