"""Where Python runs an `is` between regions, it sees the objects that it would have seen."""

import math
from collections import deque, namedtuple

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_refused
from programs import Programs

import fusile

Point = namedtuple("Point", "x y")
MISSING = float("nan")
POINTS = [(float(n % 150), 0.0) for n in range(300)]  # each has an equal twin
NUMBERS = [1.0, -1.0] * 100
programs = Programs()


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


@programs.on(POINTS)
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


@programs.on(NUMBERS)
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


@programs.each()
def test_identities_are_pythons(function, args):
    compiled = fusile.jit(function)
    assert [compiled(*args) for _ in range(3)] == [function(*args)] * 3


def test_what_copies_no_tuple_still_compiles():
    def spread(points, x):
        total = 0.0
        for first, second in points:
            total += np.sqrt(x * first + second).sum()
        return total, points[0] is points[150]

    compiled = assert_agrees(spread, POINTS, np.ones(500), strict=False, native=Native.SOME, summed=True)
    assert "kernel_" in str(compiled.explain(POINTS, np.ones(500)))


@pytest.mark.parametrize("function", [gaps_by_is, gaps_by_count])
def test_explain_says_that_python_runs_a_search_for_one_nan(function):
    assert "Python runs all of it" in str(fusile.jit(function).explain(NUMBERS))


def test_strict_refuses_a_search_for_one_nan():
    assert_refused("math.isnan", gaps_by_count, NUMBERS)
