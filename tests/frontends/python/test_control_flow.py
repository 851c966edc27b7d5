"""Loops and branches compile whole, and one compiled function serves every call in its list."""

import math
import operator
import sys

import numpy as np
import pytest
from agreement import Native, assert_agrees

import fusile

CASES = []


def case(*calls):
    def register(function):
        CASES.append(pytest.param(function, calls, id=function.__name__))
        return function

    return register


def whole(*shape, dtype=np.float64):
    """Whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


VECTORS = [(whole(n),) for n in (20, 0, 1, 2, 133)] + [(whole(40)[::-2],)]
MATRICES = [(whole(*shape),) for shape in ((11, 13), (13, 11), (0, 12), (12, 0), (1, 12), (12, 1))]
PAIRS = [(whole(m), whole(n) + 1) for m, n in ((20, 20), (20, 21), (21, 20), (20, 1), (0, 20))]


def vector_and(*rests):
    return [(whole(20), *(rest if isinstance(rest, tuple) else (rest,))) for rest in rests]


@case(*vector_and(3, 100, -100, 8))
def break_continue_else(x, limit):
    total = 0
    for i in range(len(x)):
        if x[i] < 0:
            continue
        if x[i] > limit:
            break
        total += i
    else:
        total = -total
    return total, i


@case(*vector_and(3, 100, -100))
def while_else(x, limit):
    i = 0
    while i < len(x):
        if x[i] > limit:
            break
        i += 2
    else:
        return None
    return x[i:]


@case(*MATRICES)
def return_from_nested_loops(m):
    for i, row in enumerate(m):
        for j, value in enumerate(row, 1):
            if value == 7:
                return i, j, row
            if value == -9:
                break
        else:
            row *= 2
            continue
        row[0] = 100
    return -1.0


@case(*PAIRS)
def zipped_and_reversed(x, y):
    for i, (a, b) in enumerate(zip(reversed(x), y)):
        x[i] = a - b
    return x


@case(
    *vector_and(
        (0, 20, 3), (19, -1, -2), (5, 5, 1), (5, 2, 1), (-20, 20, 7), (0, 25, 1), (3, -25, -1), (0, 5, 0)
    )
)
def any_range(x, start, stop, step):
    count = 0
    for i in range(start, stop, step):
        x[i] += i
        count += 1
    return count


@case(
    *[(whole(20), np.array(each)) for each in ((0, 20, 3), (19, -1, -2), (5, 2, 1), (3, -25, -1), (0, 5, 0))]
)
def range_from_data(x, spec):
    for i in range(spec[0], spec[1], spec[2]):
        x[i] += i
    return x[spec[0] : spec[1] : spec[2]]


@case(*vector_and((2, 9, 1), (-5, 30, 2), (9, 2, -1), (30, -30, -3), (9, 2, 1), (-30, -25, 1), (1, 1, 0)))
def any_slice(x, start, stop, step):
    x[start:stop:step] *= 2
    return x[start:stop:step], x[:stop].sum(), len(x[start:])


@case(*VECTORS)
def windows_that_clamp(x):
    out = np.zeros(len(x) + 5)
    for i in range(len(out)):
        out[i] = x[i - 3 : i + 2].sum() + len(x[i:]) - x[:-i:2].sum() + x[i::-3].sum()
    return out


@case(*VECTORS)
def shifted_windows(x):
    for i in range(1, len(x)):
        x[i:] -= x[:-i] % 3
        x[:i] = x[:i][::-1]
    return x


@case(*VECTORS)
def window_shrinks_to_a_broadcast(x):
    for i in range(len(x), 0, -1):
        x[:2] += x[i - 1 : i + 1]
    return x


@case(*VECTORS)
def maximum_of_an_empty_window(x):
    for i in range(len(x) + 1):
        x[-i] = x[i:].max()


@case(*[(whole(n, dtype=dtype),) for n, dtype in ((9, np.float32), (0, np.float32), (9, np.int8))])
def type_changes_between_trips(x):
    total, best = 0, None
    for value in x:
        total = total + value if value > 0 else total / 2
        if best is None or value > best:
            best = value
    return total, best


@case(*VECTORS)
def scalar_becomes_an_array(x):
    total = 0
    for i in range(len(x)):
        total += x * i
    return total


@case(*VECTORS)
def shape_changes_between_trips(x):
    while len(x) > 1:
        x = x[: len(x) // 2] + x[len(x) // 2 : len(x) // 2 * 2]
    return x


@case(*VECTORS)
def array_grows(x):
    out = x[:0]
    for i in range(len(x)):
        if x[i] > 0:
            out = np.concatenate((out, x[i : i + 2]))
    return out


@case(*MATRICES)
def layout_changes_between_trips(m):
    for i in range(3):
        m = m.T if i else m + 1
        m[:1] = i
    return m


@case(*vector_and(0, 100))
def maybe_unbound(x, limit):
    for value in x:
        if value > limit:
            found = value
    x[0] = 5
    return found


@case(*[(whole(20), whole(20) * 2, n) for n in (3, 0, 4, 1)])
def swapped_buffers(a, b, n):
    for _ in range(n):
        b[1:-1] = a[:-2] - a[2:]
        a, b = b, a
    return a, b


@case(*vector_and(5, 0, 1, 2))
def rotated_buffers(x, n):
    old, now, new = x, x.copy(), np.zeros_like(x)
    for _ in range(n):
        new[1:] = now[:-1] - old[1:]
        old, now, new = now, new, old
    return old, now, new


@case(*vector_and(3, 0, 1))
def alias_appears_on_the_second_trip(x, n):
    y = x * 2
    for _ in range(n):
        y[1:] = x[:-1] + 1
        y = x
    return y


@case(*vector_and(3, 0))
def previous_trip_is_kept(x, n):
    previous = x
    for _ in range(n):
        new = previous + 1
        change = new[::-1] - previous
        previous = new
        x = x + change
    return x, previous


@case(*VECTORS)
def branch_picks_a_buffer(x):
    y = x * 2
    for i in range(len(x)):
        target = x if x[i] > 0 else y
        target[i] = x[i - 1] + y[i - 1]
        target += x[::-1] % 2
    return y


@case(*VECTORS)
def elements_swap(x):
    for i in range(len(x)):
        for j in range(len(x) - 1 - i):
            if x[j] > x[j + 1]:
                x[j], x[j + 1] = x[j + 1], x[j]


@case(*MATRICES)
def rows_do_not_swap(m):
    for i in range(len(m) - 1):
        m[i], m[i + 1] = m[i + 1], m[i]


@case(*VECTORS)
def insertion_sort(x):
    for i in range(1, len(x)):
        value, j = x[i], i - 1
        while j >= 0 and x[j] > value:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = value


@case(*[(np.arange(float(n)), v) for n, v in ((20, 7.0), (20, 7.5), (0, 1.0), (133, 132.0))])
def binary_search(x, value):
    low, high = 0, len(x) - 1
    while low <= high:
        middle = (low + high) // 2
        if x[middle] == value:
            return middle
        elif x[middle] < value:
            low = middle + 1
        else:
            high = middle - 1
    return ~low


@case(*vector_and(1, 25, -3))
def index_runs_away(x, step):
    i = 0
    while True:
        x[i] += 1
        i += step


@case(*vector_and(30, 7, -1))
def python_division_by_zero(x, k):
    for i in range(len(x)):
        x[i] = 100 // (k - i) + 100 % (i - k) + 1 / (k - i) + 1.5 / (k - i)


@case(*vector_and(2, 3, 1000, -1000))
def integer_outgrows_a_word_after_writes(x, factor):
    product = 1
    for i in range(len(x)):
        x[i] += 1
        product = product * factor + i
    return product


@case((10,), (90,), (100,), (0,))
def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


@case((5, 7), (-5, 7), (2**31, 2**32), (2**59, 64), (-(2**59), -1), (5, 0), (3, 62), (3, -2))
def integer_operators(a, b):
    small = b % 70
    return (
        a + b,
        a - b,
        a * b,
        a // b,
        a % b,
        a / b,
        a << small,
        a >> small,
        a & b,
        a | b,
        a ^ b,
        -a,
        abs(a),
        a**small,
    )


@case((27,), (1,), (2**59 - 1,))
def collatz(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


@case((7, 50), (2**40 + 1, 50), (-3, 50))
def hash_of_words(seed, n):
    for i in range(n):
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        seed ^= seed >> 7 | i << 3
    return seed


@case(*vector_and(1.0, 1e300, math.nan, math.inf))
def integer_from_a_float_after_writes(x, scale):
    x += 1
    return int(x[3] * scale), round(scale), math.floor(scale)


@case((np.array([2**62, 2**62, -5]),), (np.array([1, 2, 3]),))
def numpy_integers_wrap(x):
    total, exact = 0, 0
    for value in x:
        total += value
        exact += int(value)
    return total, exact, total > 0


@case(*vector_and((1, 5), (5, 1), (1, 1), (-1, 30)))
def conditions(x, a, b):
    count = 0
    for i, value in enumerate(x):
        if a <= i < b or (not value and i) or (i + 1 < len(x) and x[i + 1] > value > 0):
            count += (value or a) and b
    return count


@case(*MATRICES)
def triangular_loops(m):
    for i in range(m.shape[0]):
        for j in range(i):
            m[i, j] -= m[j, i] % 5
        for j in reversed(range(i + 1, m.shape[1], 2)):
            m[i, j] += m[i, :j].sum() % 7


@case(*vector_and(3, 0, 25, -4))
def circular_index(x, shift):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = x[(i + shift) % len(x)] + x[(i - 1) % len(x)] + x[i * i % 7] + x[-i // 2]
    return out


@case(*VECTORS)
def loop_variable_is_assigned(x):
    i, n = -7, len(x)
    for i in range(n):
        n -= 1
        i *= 2
        x = x[1:]
    return i, n, x


@case(*VECTORS)
def inner_functions(x):
    scale = 1

    def first_above(limit, start=0):
        for i in range(start, len(x)):
            if x[i] * scale > limit:
                return i
        return -1

    total = 0
    for k in range(4):
        scale += 1
        total += first_above(k * 9, start=k) + (lambda v, w=k: v * w)(scale)
    return total


@case(*PAIRS)
def tuples_unroll(x, y):
    for each, weight in ((x, 2), (y, 0.5), (x, 3)):
        if not len(each):
            break
        if each[0] > 5:
            continue
        each *= weight
    first, *rest = x, y, 3
    del y
    return rest, first


@case(*vector_and(-1, 3))
def raises_and_returns(x, n):
    x[0] = 1
    if n < 0:
        raise ValueError("negative")
    for value in x[:n]:
        if value > 100:
            raise KeyError(value)
    return x[:n]


@case(*vector_and(4, 0, -1))
def allocation_depends_on_the_trip(x, n):
    total = 0.0
    for i in range(3):
        scratch = np.zeros(n - i)
        scratch[::2] += x[i]
        total += scratch.sum()
    return total


@case(*VECTORS)
def scalar_is_read_before_a_write(x):
    for i in range(len(x)):
        first, doubled = x[0], x * 2
        x[0] += i
        x[i] = doubled[0] - first + x[0]


@case(*VECTORS)
def selection_outlives_a_write(x):
    chosen = x[x > 0]
    for i in range(len(chosen)):
        x[i] = chosen.sum()
        chosen[i] = 0
    return chosen


@case(*vector_and(5, 100))
def assignment_expressions(x, limit):
    i = 0
    while (value := x[i]) < limit:
        if (i := i + 2) > 10:
            x[0] += (half := value / 2) * half
    return i, value


@case(*vector_and(0, 100))
def none_until_the_first_hit(x, limit):
    total = None
    for value in x:
        if value > limit:
            total = x * value if total is None else total + x
    if total is not None and total[0] > 1:
        total[0] = 0
    return total


@case((3, 4), (10, 12), (0, 5))
def shape_is_assigned(rows, columns):
    i, j = np.mgrid[0:rows, 0:columns]
    z = alias = i * 10.0 + j
    transposed = z.T
    i.shape = z.shape = rows * columns
    z += i
    return i, j, alias, transposed, z is alias


# In some of their calls an integer outgrows a word, or a step from the data is negative.
MAY_EXIT = (
    range_from_data,
    integer_outgrows_a_word_after_writes,
    fibonacci,
    integer_operators,
    collatz,
    integer_from_a_float_after_writes,
    numpy_integers_wrap,
)


@pytest.mark.parametrize(("function", "calls"), CASES)
def test_agrees_on_every_call(function, calls):
    compiled = fusile.jit(function, strict=True)
    for arguments in calls:
        assert_agrees(compiled, *arguments, native=Native.SOME if function in MAY_EXIT else Native.ALL)


def test_the_largest_integer_works_as_a_starting_value():
    def smallest_gap(x):
        best, worst, at = sys.maxsize, -sys.maxsize, None
        for i in range(1, len(x)):
            gap = int(abs(x[i] - x[i - 1]))
            worst = max(worst, gap)
            if gap < best:
                best, at = gap, i
        return best, worst, at, min(sys.maxsize, len(x))

    compiled = assert_agrees(smallest_gap, np.arange(200.0)[::-1] ** 2)
    assert_agrees(compiled, np.ones(1))


@pytest.mark.parametrize("trips", [3, 9])
def test_a_trip_passes_on_a_constant_too_large_to_carry(trips):
    def f(counts):
        x = 0
        for i in range(counts[0]):
            if i == 5:
                x = 2**61 + 2**20
                continue
            x -= 1
        return -1 if x < -3 else x

    def g(counts):
        return 7 if counts[0] < 0 else f(counts)

    assert_agrees(g, np.array([trips]), strict=trips < 5)


@pytest.mark.parametrize("shift", [-3, 0, 2, 20])
def test_a_range_that_a_branch_chooses(shift):
    def function(a, shift):
        total = 0.0
        for offset in range(shift - 1, shift + 2):
            places = range(len(a) - offset) if offset >= 0 else range(-offset, len(a))
            for k in places:
                total += a[k] * a[k + offset] + len(places)
        return total

    assert_agrees(function, np.arange(10.0), shift)


def test_what_a_branch_knows_of_an_equality_does_not_hold_outside_it():
    def pairs(n):
        return [(1, 1) > (k, k) for k in range(n)]  # noqa: SIM300

    def saved(n):
        total = 0
        for k in range(n):
            is_two = k == 2
            if k >= 2:
                total += k == 2
            if not is_two:
                total = 2 * total + (k < 2)
        return total

    assert_agrees(pairs, 100)
    assert_agrees(saved, 20)


@pytest.mark.parametrize(("by_numpy", "by_python"), [(np.minimum, min), (np.mod, operator.mod)])
def test_bounds_that_a_branch_proves_do_not_hold_for_the_same_value_outside_it(by_numpy, by_python):
    def function(a, n):
        total = 0.0
        for i in range(-5, n):
            for j in range(-4, n):
                if j:
                    place = by_numpy(i, j)
                    if i > 0 and j > 0:
                        total += by_python(i, j)
                    total += a[place] + (place < 0)
        return total

    assert_agrees(function, np.arange(20.0), 12)
