"""A sort compares keys by their leads first, and must still give Python's order, ties included."""

import math
import random
from collections import namedtuple

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises

LARGE = 2**53
NUMBERS = [0, 0.0, -0.0, True, 1, 1.5, -3, math.inf, -math.inf, float(LARGE), 5e-324]
INTEGERS = [0, -LARGE - 1, -LARGE, LARGE - 1, LARGE, LARGE + 1]
TEXTS = [
    "",
    "\0",
    "a",
    "a\0",
    "abcdef",
    "abcdefg",
    "abcdefghijkl",
    "abcdefghijk",
    "abcdefghijklm",
    "abcdefghijkla",
]
TEXTS += ["\xfd", "\xfe", "\xff", "\xfez", "\xffa", "\u20aca", "\u20abz", "abcdef\u20aca", "abcdef\u20abz"]


class Backwards(namedtuple("Backwards", "first second")):
    __slots__ = ()

    def __lt__(self, other):
        return self.first > other.first


def drawn(*columns, count=300):
    choose = random.Random(1).choice
    return [tuple(map(choose, columns)) for _ in range(count)]


KEYS = {
    "numbers": [each for (each,) in drawn(NUMBERS)],
    "scalars": [
        each for (each,) in drawn([np.int64(LARGE + 1), np.int64(LARGE), np.float64(2), np.int64(2)])
    ],
    "singles": [each for (each,) in drawn([np.float32(0.1), np.float32(0.5), np.float32(-1)])],
    "texts": [each for (each,) in drawn(TEXTS)],
    "short texts": [each for (each,) in drawn(TEXTS[:6])],
    "small pairs": drawn([0, 1, 1.0, 2], [-0.0, 0, 3.5, math.inf]),
    "large": [each for (each,) in drawn(INTEGERS)],
    "large pairs": drawn(INTEGERS, INTEGERS),
    "pairs": drawn(NUMBERS, NUMBERS),
    "triples": drawn([0, 1], [0, 1], TEXTS),
    "text and number": drawn(TEXTS, [2, 1, 1.0]),
    "number and text": drawn([2, 1], TEXTS),
    "several lengths": [each[: 1 + n % 3] for n, each in enumerate(drawn([0, 1], [-math.inf, 1], [0, 1]))],
    "nested": [((a, b), c) for a, b, c in drawn([0, 1], [0, 1], [0, 1])],
    "an order of their own": [Backwards(*each) for each in drawn([0, 1, 2], [0, 1])],
}


def positions(name, keys, reverse):
    """The name gives each kind of key a variant of its own."""
    return name, sorted(range(len(keys)), key=lambda n: keys[n], reverse=reverse)


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("reverse", [False, True])
def test_the_order_is_pythons(name, reverse):
    assert_agrees(positions, name, KEYS[name], reverse)


@pytest.mark.parametrize(
    ("usual", "odd"), [(2.0, "a"), (2.0, (1,)), ((2.0, 1), ("a", 1)), ((2.0, 1), (2.0, "a")), ("a", ("b",))]
)
def test_keys_that_cannot_be_compared_raise(usual, odd):
    assert_raises(TypeError, positions, repr(odd), [usual] * 99 + [odd], False)
