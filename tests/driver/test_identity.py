"""Tuples and NaNs are held by value, and yet `is` finds the objects that it would find in Python."""

import heapq
import itertools
import math
from collections import deque, namedtuple

import numpy as np
from agreement import Native, assert_agrees
from agreement import programs as compiled_programs
from programs import Programs

import fusile

Point = namedtuple("Point", "x y")
MISSING = float("nan")
POINTS = [(float(n % 150), 0.0) for n in range(300)]  # each has an equal twin
NUMBERS = [1.0, -1.0] * 100
GAPS = [1.0, math.nan, 2.0, np.nan, float("nan"), np.float64("nan")] * 20
programs, partly_compiled = Programs(), Programs()


@programs.on(POINTS)
@programs.on([Point(*each) for each in POINTS])
def neighbours(points):
    centre, near = points[5], []
    for point in points:
        if abs(point[0] - centre[0]) < 2:
            near.append(point)
    return [point for point in near if point is not centre]


@programs.on(POINTS)
def best_so_far(points):
    best = points[0]
    for point in points:
        if point[0] > best[0]:
            best = point
    return [n for n, point in enumerate(points) if point is best]


@programs.on(POINTS)
def moved_without_being_read(points):
    first, backwards = points[0], points[:]
    for _ in range(501):
        backwards.reverse()
    return backwards[-1] is first


@partly_compiled.on(POINTS)
def by_id(points):
    ordered = sorted(points)
    return len({id(each) for each in [*points, *ordered]})


def is_start(cell, start):
    return cell is start


@programs.on(20)
def search(size):
    start = (size // 2, 0)
    queue, parents = deque([start]), {start: None}
    while queue:
        x, y = cell = queue.popleft()
        for other in (x + 1, y), (x, y + 1):
            if max(other) < size and other not in parents:
                parents[other] = cell
                queue.append(other)
    return sum(is_start(parent, start) for parent in parents.values())


@programs.on(NUMBERS)
def gaps_by_is(numbers):
    values = [each if each > 0 else np.nan for each in numbers]
    return sum(each is np.nan for each in values)


@programs.on(NUMBERS)
def gaps_by_count(numbers):
    values = [each if each > 0 else math.nan for each in numbers]
    return values.count(math.nan), math.nan in values, len(set(values))


@partly_compiled.on(NUMBERS)
def gaps_by_a_global(numbers):
    values = [each if each > 0 else MISSING for each in numbers]
    print(end="")
    return MISSING in values


@programs.on(NUMBERS)
def gaps_as_keys(numbers):
    values, counts = [each if each > 0 else np.nan for each in numbers], {}
    for each in values:
        counts[each] = counts.get(each, 0) + 1
    return list(counts.values())


@programs.on(NUMBERS)
def gaps_in_a_set(numbers):
    return len({each if each > 0 else MISSING for each in numbers})


@programs.on(POINTS)
@programs.on([Point(*each) for each in POINTS])
@programs.on([(str(n % 7), n % 2) for n in range(100)])
@programs.on(POINTS[:3])
def sorted_in_place(points):
    points.sort()


@programs.on((1, 2))
@programs.on((np.ones(3), "a"))
def returned(pair):
    return pair


@programs.on((1.0, 2.0), (2.0, 1.0), np.ones(3))
@programs.on((1.0, 2.0), (2.0, 1.0), -np.ones(3))
def either(first, second, x):
    return first if x.sum() > 0 else second


@programs.on((np.ones(3), np.ones(3)), np.array([0]))
@programs.on((np.ones(3), np.ones(3)), np.array([2]))
def stepped(state, steps):
    for _ in range(steps[0]):
        state = state[0] + state[1], state[0]
    return state


@programs.on(POINTS[:4], 2.2)
@programs.on(POINTS, 2.2)
def nearest(points, x):
    return min(points, key=lambda point: abs(point[0] - x))


@programs.on(5)
def stored_on_every_trip(n):
    origin, rows = (n, n), []
    for _ in range(n):
        rows.append(origin)
    return rows, origin


@programs.on(9)
def stored_in_a_branch(n):
    even, every = [], []
    for k in range(n):
        pair = n, k
        if k % 2 == 0:
            even.append(pair)
        every.append(pair)
    return even, every


@programs.on(np.array([3, 1, 2]))
@programs.on(np.array([3, 2, 1]))
def two_names(costs):
    best = current = (costs[0], 0)
    for k in range(1, len(costs)):
        current = costs[k], k
        if current < best:
            best = current
    return best, current


def farther(point, steps):
    return point if steps == 0 or point[0] > 3 else farther(point, steps - 1)


@programs.on(6)
def through_recursion(n):
    found = []
    for k in range(n):
        point = k, n
        found += [point, farther(point, k)]
    return found


@programs.on(POINTS)
def through_a_heap(points):
    queue = []
    for point in points:
        heapq.heappush(queue, (point[0], point))
    return [heapq.heappop(queue)[1] for _ in points]


@programs.on(np.array([1, 0]))
def seen_by_a_handler(divisors):
    kept, pair = [], (len(divisors), 1)
    try:
        kept.append(pair)
        divisors[2] = 1
    except IndexError:
        return kept, pair


@programs.on(np.array([2, 3]))
def with_a_product(x):
    pair, kept = (int(x[0]) * int(x[1]), 1), []
    kept.append(pair)
    kept.append(pair)
    return kept, pair


class Cursor:
    def __init__(self, place):
        self.place = place

    def is_at(self, point):
        return self.place is point


@programs.on(POINTS, Cursor(POINTS[3]))
def in_a_method(points, cursor):
    return [n for n, point in enumerate(points) if cursor.is_at(point)]


@programs.on([(), (1,)] * 40, ())
def empty(rows, nothing):
    return sum(row is nothing for row in rows)


@partly_compiled.on(3)
def after_an_exit(n):
    kept, size = [], 1
    for k in range(30):
        pair = n, k
        if k % 3:
            kept.append(pair)
        size *= 1000
        kept.append(pair)
    return kept, size


@partly_compiled.on(2000)
def around_callouts(n):
    kept, total = deque(), 0.0
    for k in range(n):
        pair = n, k
        if k % 500 == 0:
            deque.append(kept, pair)
            kept.append(pair)
        for step in range(200):
            total += step * 0.5
    return kept, total


@programs.on(GAPS)
@programs.on(GAPS[:6])
def gaps_moved(values):
    values.reverse()
    return [+each for each in values if each != 1.0 and type(each) is float], max(values), values[:] == values


@programs.on(GAPS)
def gaps_counted(values):
    counts = {}
    for each in values:
        counts[each] = counts.get(each, 0) + 1
    return counts, values.index(np.nan)


@programs.on(NUMBERS)
def gaps_filled_by_default(numbers, fill=np.nan):
    return [each if each > 0 else fill for each in numbers]


@programs.on(NUMBERS)
def gaps_of_its_own(numbers):
    gap = float("nan")
    values = [each if each > 0 else gap for each in numbers]
    return values.count(gap), len(set(values))


@programs.on(np.zeros(2))
def gap_returned(x):
    return 1 / x.sum().item() if x.any() else np.nan


@partly_compiled.on(np.array([np.nan, 1.0] * 50))
def computed_gap_found(x):
    values = x.tolist()
    return values.index(max(values)), values == list(values)


@partly_compiled.on({n: float(n) for n in range(900)})
def gaps_from_a_callout(table):
    found, total = [], 0.0
    for key in range(1000):
        value = dict.get(table, key, np.nan)
        found.append(value)
        for step in range(500):
            total += step * 0.5
    return found, total


@programs.on(np.nan)
@programs.on(math.nan)
@programs.on(0.5)
def among_constants(x):
    gap = float("nan")
    return x in [np.nan], x in (None, "", np.nan), math.nan in [1, math.nan], gap in [gap]


@programs.on((1, 2))
def converted(pair):
    items = list(pair)
    return tuple(pair), tuple(items), tuple(items)


@programs.on(np.arange(6.0))
def with_a_selection(x):
    pair = x[x > 2], 1
    return pair, pair if x[1] > 0 else None


@programs.on(POINTS[:9])
def nested_in_one_list(points):
    found = list(itertools.combinations(points, 2))
    for pair in itertools.product(points, points):
        found.append((pair, pair))
    return found


@programs.each()
def test_identities_are_pythons(function, args):
    assert_agrees(function, *args)


@partly_compiled.each()
def test_identities_pass_between_python_and_compiled_code(function, args):
    compiled = fusile.jit(function)
    for _ in range(3):
        assert_agrees(compiled, *args, native=Native.ANY)


def test_a_later_call_may_pass_a_nan():
    compiled = assert_agrees(gaps_filled_by_default, NUMBERS, 0.5)
    for fill in math.nan, 0.5, float("nan"):
        assert_agrees(compiled, NUMBERS, fill)


def test_a_later_call_may_have_a_nan_in_its_list():
    compiled = assert_agrees(gaps_moved, NUMBERS)
    assert_agrees(compiled, GAPS, native=Native.SOME)


def test_a_rare_nan_costs_no_exit():
    def second(rows):
        return [row[1] for row in rows]

    assert_agrees(second, [(n, math.nan if n == 777 else 0.5) for n in range(5000)])


def test_each_call_makes_its_own_nan():
    def gap(x):
        return float("nan") if x.any() else 0.5

    compiled = assert_agrees(gap, np.ones(2))
    assert compiled(np.ones(2)) is not compiled(np.ones(2))


def test_a_tuple_that_has_one_name_needs_no_heap():
    def best(costs):
        found = (costs[0], 0)
        for k in range(len(costs)):
            if costs[k] < found[0]:
                found = costs[k], k
        return found

    assert not any(each.signature.uses_heap for each in compiled_programs(assert_agrees(best, np.ones(9))))


def test_equal_constants_of_different_types_stay_apart():
    def both():
        ints, floats = [], []
        for each in (1, 2, 3, 4, 5, 6, 7, 8, 9):
            ints.append(each)
        for each in (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0):
            floats.append(each)
        return ints, floats

    assert_agrees(both)


def test_a_tuple_that_the_heap_cannot_hold_may_have_two_names():
    def extremes(days, prices):
        low = high = (days[0], prices[0])
        for day, price in zip(days, prices):
            if price > high[1]:
                high = day, price
            if price < low[1]:
                low = day, price
        return low, high

    assert_agrees(extremes, np.arange(3).astype("M8[D]"), np.array([2.0, 1.0, 3.0]))
