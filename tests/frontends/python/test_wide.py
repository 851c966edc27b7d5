"""Products that outgrow a word are exact, and machine code, where a mask or a modulus follows."""

import numpy as np
import pytest
from agreement import Native, assert_agrees

MASK = 0xFFFFFFFFFFFFFFFF
DATA = np.random.default_rng(0).integers(0, 256, 300, dtype=np.uint8)


def short_mask(data):
    h = 0x1234567
    for byte in data:
        h = ((h ^ int(byte)) * 0x100000001B3) & 0xFFFFFFFFFFFF
    return h


def fnv(data):
    h = 0xCBF29CE484222325
    for byte in data:
        h ^= int(byte)
        h *= 0x100000001B3
        h &= MASK
    return h


def mixed(z):
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) % 2**64
    return z ^ (z >> 31)


def split_mix(data):
    state, words, reals, buckets = 1, np.empty(len(data), np.uint64), np.empty(len(data)), np.zeros(7)
    for i in range(len(data)):
        state = (state + 0x9E3779B97F4A7C15) & MASK
        words[i] = z = mixed(state)
        reals[i] = (z >> 11) * 2.0**-53 + z / 2**64 + (z > 2**63)
        buckets[z % 7] += z // 2**60
    return words, reals, buckets, state


def xorshift(data):
    x = 88172645463325252
    for _ in data:
        x ^= (x << 13) & MASK
        x ^= x >> 7
        x = (x ^ (x << 17)) & MASK
        x = ((x << 5) | (x >> 59)) & MASK
    return x


def negative(data):
    h = -5
    for byte in data:
        h = ((int(byte) - h * 6364136223846793005 - 2**70) & 0xFFFFFFFFFFF) - 2**40
    return h


@pytest.mark.parametrize("function", [short_mask, fnv, split_mix, xorshift, negative])
def test_masked(function):
    assert_agrees(function, DATA)


def rolling(data, base, modulus):
    h, out = 1, np.empty(len(data), np.int64)
    for i in range(len(data)):
        out[i] = h = (h * base - int(data[i]) * h * h + 12345) % modulus
    return out


@pytest.mark.parametrize("modulus", [1, 97, 10**9 + 7, 2**32, 2**59 - 55])
def test_any_modulus(modulus):
    assert_agrees(rolling, DATA, 2**58 + 12345, modulus)


def test_a_mersenne_prime():
    def power(base, exponent):
        result = 1
        while exponent:
            if exponent & 1:
                result = result * base % (2**61 - 1)
            base = base * base % (2**61 - 1)
            exponent >>= 1
        return result

    assert_agrees(power, 3**30, 10**15 + 37)


def test_a_product_that_no_mask_follows_is_an_exit():
    def unmasked(data):
        h = 3
        for i in range(len(data)):
            data[i] &= 7
            h = h * h + 1 if i < 9 else h
        return h, h * h % -7

    assert_agrees(unmasked, DATA, native=Native.SOME)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.uint64])
@pytest.mark.parametrize("bound", [-(10**30), -(2**63) - 1, -129, 256, 2**63, 2**64 - 1, 2**64, 10**30])
def test_numpy_integers_compare_with_a_constant_of_any_size(dtype, bound):
    def compared(x):
        return x < bound, bound <= x, x == bound, x[0] != bound, x[-1] >= bound, bound > x[-1]

    assert_agrees(compared, np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype))
