import numpy as np
import pytest
from agreement import assert_agrees

import fusile

GRID = np.arange(1.0, 601.0).reshape(20, 30)


def exponents(a):
    return ((a * 3).view(np.int64) >> 52) - 1023


def without_signs(a):
    b = -a
    before = b.sum()
    b.view(np.uint64)[...] &= np.uint64(2**63 - 1)
    return before, b + 1


def in_place(a):
    bits = a.view("i8")
    for k in range(1, len(a)):
        bits[k] = bits[k - 1] + (a[k - 1] > 2)
        a[k] *= 1.5
    return bits


def reversed_through_itself(a):
    a.view(np.int64)[:] = a[::-1].view(np.int64) + 1


def carried_through_bits(a):
    b = np.concatenate([a.ravel()] * 500)
    bits = b.view(np.int64)
    for k in range(1, len(b)):
        bits[k] += b[k - 1] > np.floor(b[k - 1]) or k == 1
    return b.view(np.int64)


def one_by_one(a):
    total = 0.0
    for x in a.flat:
        total += np.int32(0x5F3759DF - (np.float32(x).view(np.int32) >> 1)).view(np.float32)
    return total


@pytest.mark.parametrize(
    "function",
    [exponents, without_signs, in_place, reversed_through_itself, carried_through_bits, one_by_one],
)
@pytest.mark.parametrize(
    "a", [GRID, GRID.T, GRID[::-2, 3], GRID[0, :3], GRID[:0]], ids=lambda a: str(a.shape)
)
def test_the_same_bytes_in_another_type(function, a):
    assert_agrees(function, a)


@pytest.mark.parametrize("kind", [np.uint8, np.complex64, np.recarray])
def test_other_views_are_left_to_numpy(kind):
    with pytest.raises(fusile.CompileError):
        fusile.jit(lambda a: a.view(kind), strict=True)(GRID)
