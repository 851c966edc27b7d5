"""Functions whose meaning under Numba is not Python's, with arguments for them."""

import math
import random

import numpy as np

BYTES = np.array([200, 100, 7], np.uint8)
SINGLES = np.array([0.1, 0.2], np.float32)
LIMIT = 5


def narrow_sum(a):
    total = 0
    for x in a:
        total += x
    return total, a[0] * a[1], a[2] - a[0]


def wrapping(state, n):
    for _ in range(n):
        state = state * 6364136223846793005 + 1442695040888963407
    return state, state >> 33, -state % 10, state // -7


def unsigned_hash(data):
    h = np.uint64(0xCBF29CE484222325)
    for byte in data:
        h = (h ^ np.uint64(byte)) * np.uint64(0x100000001B3)
    return h, h >> 60, h & ((1 << 64) - 1), ~np.uint32(data[2])


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


def stores_wrap(a, value):
    out = a.copy()
    out[0] = value
    out[1] += value
    out[2:] = -1
    return out, np.int8(value), np.uint8(value * 1.0)


def singles(a):
    return a[0] * 0.1, a[0] * a[1], a * 0.5, a * 2, a[0] ** 2, np.maximum(a, 0.0)


def narrow_arrays(a):
    return a + 100, a + a, a / 2, np.sqrt(a), np.where(a > 50, a, -1)


def no_domain_errors(x):
    return math.sqrt(-x), math.log(x - x), math.exp(1000 * x), (-x) ** 0.5, math.floor(x / 3)


def powers(a, b):
    return a**b, a**-1, (-1) ** b, 2.0**b


def one_type(x):
    best = 0
    if x > 1:
        best = x
    return best, max(1, x), min(True, 3)


def bools(a):
    return (a[0] > 1) + (a[1] > 1), ~(a[0] > 1), (a[0] > 1) & (a[1] > 150)


def masked(a):
    out = a.copy()
    out[out > 50] = 300
    return out


def draws(seed):
    np.random.seed(seed)
    random.seed(seed)
    return np.random.random(), np.random.randint(0, 100), random.random()


def factorial_chain(n):
    product = 1
    for k in range(1, n + LIMIT):
        product *= k
    return product, [k * product for k in range(3)], (lambda x: x * x)(product)


CASES = [
    (narrow_sum, BYTES),
    (wrapping, 42, 5),
    (wrapping, 2**63 - 1, 1),
    (unsigned_hash, BYTES),
    (fibonacci, 200),
    (stores_wrap, BYTES, 300),
    (singles, SINGLES),
    (narrow_arrays, BYTES),
    (no_domain_errors, 4.0),
    (powers, 2, -3),
    (powers, 3, 50),
    (one_type, 0.5),
    (bools, BYTES),
    (masked, BYTES),
    (draws, 7),
    (factorial_chain, 20),
]
