"""What a library has in place of NumPy's sorts, LAPACK and FFTs, and of CPython's objects."""

import heapq
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

import numpy as np
import pytest

pytestmark = pytest.mark.needs("cc", "ar")

RNG = np.random.default_rng(0)
LENGTHS = 1, 2, 33, 700, 140_000


def orders(x):
    middle = len(x) // 2
    return (
        np.sort(x),
        np.sort(x, stable=True),
        np.argsort(x),
        np.partition(x, middle),
        np.argpartition(x, middle),
    )


def medians(x):
    return np.median(x, axis=1)


@pytest.fixture(scope="module")
def sorts(exported):
    return exported(
        {orders: [(np.ones(99, each),) for each in ("f8", "i1")], medians: [(np.ones((9, 99), "f4"),)]}
    )


def awkward_floats(length):
    odd = RNG.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 5e-324, 1.0], length)
    yield np.where(RNG.random(length) < 0.3, odd, RNG.standard_normal(length))
    yield 2.0 ** RNG.integers(-1000, 1000, length)
    yield 1 + 2.0 ** -RNG.integers(1, 53, length)  # each digit sets only a few apart
    yield np.arange(length, 0.0, -1)
    yield np.ones(length)


@pytest.mark.parametrize("length", LENGTHS)
def test_sorts_and_selections(sorts, length):
    for x in (*awkward_floats(length), RNG.integers(-128, 128, length, np.int8)):
        (plain, stable, order, split, split_order), wanted = sorts.orders(x), np.sort(x, stable=True)
        np.testing.assert_array_equal(plain, wanted, strict=True)
        assert stable.tobytes() == wanted.tobytes() and np.array_equal(order, np.argsort(x, stable=True))
        assert np.array_equal(np.sort(split_order), np.arange(length))
        for each in split, x[split_order]:
            halves = np.sort(each[: length // 2]), each[length // 2 :][:1], np.sort(each[length // 2 + 1 :])
            np.testing.assert_array_equal(np.concatenate(halves), wanted)


@pytest.mark.parametrize("shape", [(40, 7), (3, 1000)])
def test_medians(sorts, shape):
    x = RNG.integers(0, 50, shape).astype(np.float32)
    np.testing.assert_array_equal(sorts.medians(x), medians(x), strict=True)


@dataclass
class Visit:
    node: int
    cost: float


STEPS, LETTERS = [(0, 1), (1, 0), (0, -1), (-1, 0)], "ab€d"
ROWS = [[n] * 99 for n in range(99)]
TABLE = {n: (n / 2, str(n), np.int8(-n)) for n in range(100)}


def shortest(weights):
    best, waiting, visits = {}, [(0.0, 0)], deque()
    while waiting:
        cost, node = heapq.heappop(waiting)
        if node not in best:
            best[node] = cost
            visits.appendleft(Visit(node, cost))
            for other in range(len(weights)):
                heapq.heappush(waiting, (cost + float(weights[node, other]), other))
    return np.array([each.cost for each in visits]), visits[0].node


def tally(keys):
    groups, counts, seen, word, total = defaultdict(list), Counter(), set(), "", 0.0
    for key in keys.tolist():
        half, text, small = TABLE[key]
        groups[key % 7].append(half)
        counts[text] += int(small) + STEPS[key % 4][0]
        seen.add(key)
        seen.discard(key + 1)
        word += LETTERS[key % 4]
    for group in groups.values():
        total += max(group)
    return total, counts["11"], len(seen), len(word), ord(word[-1])


def middle_tail(x):
    tails = []
    for start in range(len(x)):
        tails.append(x[start:])
    tails[-1][0] = -1
    return tails[len(x) // 2]


def changes_a_row(row, value):
    ROWS[row][0] = value
    return len(ROWS[row])


def long_list(count):
    items = [0] * count
    items.append(1)
    return len(items)


@pytest.fixture(scope="module")
def objects(exported):
    examples = {shortest: np.ones((99, 99)), tally: np.arange(100), middle_tail: np.ones(99), long_list: 999}
    return exported({each: [(example,)] for each, example in examples.items()} | {changes_a_row: [(1, 1)]})


@pytest.mark.parametrize("size", [1, 5, 150])
def test_containers_instances_and_constants(objects, size):
    weights, keys = RNG.random((size, size)), RNG.integers(0, 100, 20 * size)
    assert repr(objects.shortest(weights)) == repr(shortest(weights))
    assert repr(objects.tally(keys)) == repr(tally(keys))


def test_a_view_that_has_been_in_a_list(objects):
    x = np.arange(18.0)
    assert objects.middle_tail(x[::2]).tolist() == [8, 10, 12, 14, -1] and x[16] == -1
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        objects.middle_tail(x)


def test_failures_on_the_heap(objects):
    with pytest.raises(MemoryError):
        objects.long_list(2**50)
    with pytest.raises(RuntimeError, match="only Python could go on"):
        objects.tally(np.array([100]))
    with pytest.raises(RuntimeError, match="only Python could go on"):
        objects.changes_a_row(7, 8)
    assert objects.long_list(5) == 6 and objects.changes_a_row(7, 7) == 99


def systems(a, b):
    return np.linalg.solve(a, b), np.linalg.slogdet(a), np.linalg.cholesky(a @ a.T, upper=True)


def spectra(x):
    return np.fft.rfft(x, axis=0), np.fft.irfft(x + 1j, 9, norm="ortho")


@pytest.fixture(scope="module")
def algebra(exported):
    return exported({systems: [(np.eye(99), np.ones(99))], spectra: [(np.ones((99, 99)),)]})


@pytest.mark.parametrize("side", [0, 1, 3, 130])
def test_elimination(algebra, side):
    a, b = RNG.standard_normal((side, side)), RNG.random(side)
    got, wanted = algebra.systems(a, b), systems(a, b)
    assert got[1].sign == wanted[1].sign
    for ours, theirs in zip(got, wanted):
        np.testing.assert_allclose(ours, theirs, atol=1e-9, strict=True)


def test_a_singular_matrix(algebra):
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
        algebra.systems(np.ones((3, 3)), np.ones(3))


@pytest.mark.parametrize("shape", [(1, 2), (2, 5), (128, 3), (1001, 8)])
def test_fourier_transforms(algebra, shape):
    x = RNG.standard_normal(shape)
    for ours, theirs in zip(algebra.spectra(x), spectra(x)):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12, strict=True)
