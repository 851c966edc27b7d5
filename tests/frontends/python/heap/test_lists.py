"""Lists and deques of any length, made here or given."""

import bisect
import collections
import heapq
import math
from collections import deque

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises, programs
from programs import Programs
from samples import sample

import fusile

native, exiting, raising = Programs(), Programs(), Programs()
FLOATS = sample(200).tolist()
INTS = [(7 * n * n + 3) % 101 for n in range(200)]
GRID = [[float(i * j % 7) for j in range(12)] for i in range(12)]


@native.on(sample(300))
def collected(x):
    found = []
    for v in x:
        if v > 0:
            found.append(2 * v)
    return found, np.array(found), len(found)


@native.on(FLOATS)
def insertion_sort(items):
    for i in range(1, len(items)):
        saved, j = items[i], i
        while j > 0 and items[j - 1] > saved:
            items[j] = items[j - 1]
            j -= 1
        items[j] = saved


@native.on(GRID, GRID)
def product(a, b):
    c = [[0] * len(b[0]) for _ in range(len(a))]
    for i in range(len(a)):
        for j in range(len(b[0])):
            for k in range(len(b)):
                c[i][j] += a[i][k] * b[k][j]
    return c, np.array(c)


@native.on(INTS)
def methods(items):
    items.insert(-3, 1000)
    items.insert(0, items.pop())
    items.extend(range(3))
    items += (1.5, None)
    items.remove(None)
    items.reverse()
    del items[5]
    other = items.copy()
    other.clear()
    return items.index(1000), items.count(3), items.pop(7), 1000 in items, -1 not in items, other


@native.on(INTS, 7)
def slices(items, n):
    items[n:20] = items[:3] * 2
    items[::50] = [-n for _ in items[::50]]
    del items[-n:]
    return items[n::-2] + items[-3:], items[3:9] == items[3:9], items[:n] < items[n:], tuple(items[:n])


@native.on(30)
def two_names(n):
    row = [0] * n
    rows = [row] * 3
    rows[1][2] = 5
    rows.append(rows)
    return rows, row, rows[0] is row


@native.on([GRID[0]] * 2, INTS)
def shared_rows(rows, items):
    for n in items:
        rows[0][n % 12] += rows[1][n % 5]


@native.on(100)
def grows_while_looped_over(n):
    queue = [n]
    for k in queue:
        if k > 1:
            queue.append(k // 2 if k % 2 == 0 else 3 * k + 1)
    return queue


@native.on([sample((4, 10 + k % 3)) for k in range(70)])
def arrays_inside(blocks):
    sums = []
    for k in range(len(blocks)):
        blocks[k][0, k % 10] += 1
        sums.append(blocks[k].sum(axis=1))
    return blocks[-1], sums[0], np.stack(sums), np.concatenate(sums), np.vstack(sums)


@native.on(sample(50))
def an_input_inside(x):
    parts = []
    for k in range(5):
        parts.append(x[k:] if k else x)
    for part in parts:
        part[0] += x[3]
        x[3] = part[1]
    return parts


@native.on(list(zip(INTS, FLOATS)))
def sorted_by_keys(pairs):
    by_size = sorted(pairs, key=lambda pair: -abs(pair[1]))
    pairs.sort(key=lambda pair: pair[0] % 5, reverse=True)
    return by_size, sorted(pairs), min(pairs), max(pairs, key=lambda pair: pair[1])


@native.on(INTS)
def heaps(items):
    heap, out = [], []
    for n, item in enumerate(items):
        heapq.heappush(heap, (item % 9, n))
        if n % 3 == 2:
            out.append(heapq.heappop(heap))
    heapq.heapify(items)
    return heap, out, heapq.heapreplace(items, 50), heapq.heappushpop(items, 70), heapq.nlargest(3, items)


@native.on(INTS)
def kept_in_order(items):
    ordered = []
    for item in items:
        bisect.insort(ordered, item)
    return ordered, bisect.bisect_left(ordered, 50), bisect.bisect(ordered, ordered[9])


@native.on(INTS, deque(range(40), 45))
def queues(items, given):
    window, total = deque(maxlen=5), 0
    for item in items:
        window.append(item)
        total += sum(window) + given.popleft()
        given.append(item)
        if item % 7 == 0:
            given.appendleft(window.pop())
    given.rotate(3)
    return total, window, list(given), given.maxlen


@native.on(20)
def comprehensions(n):
    table = [[i * j for j in range(i) if j % 3] for i in range(n)]
    return table, [x + 0.5 for row in table if row for x in row], [(i, j) for i in range(n) for j in (1, 2)]


@native.on(
    [complex(k, 1) for k in range(80)], [np.float32(k) for k in range(80)], [np.int8(-k) for k in range(80)]
)
def other_numbers(z, singles, small):
    for k in range(1, len(z)):
        z[k] *= z[k - 1] / abs(z[k - 1])
        singles[k] += singles[k - 1]
        small[k] = small[k - 1] // 2 + small[k] // 2
    return [k % 2 == 0 for k in small], np.array(singles), sample_list(np.eye(2))


def sample_list(x):
    return x.tolist()


@native.on(50)
def sentinels(n):
    best = [2**63 - 1] * n
    best[0] = 0
    for k in range(1, n // 2):
        best[k] = min(best[k], best[k - 1] + k)
    return best


@native.on(INTS)
def caught(items):
    missed = 0
    for k in range(0, 400, 7):
        try:
            items[k] += 1
        except IndexError:
            missed += 1
    return missed


def merge_sort(items):
    if len(items) < 2:
        return items
    left, right, merged = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :]), []
    while left and right:
        merged.append(left.pop(0) if left[0] <= right[0] else right.pop(0))
    return merged + left + right


native.on(FLOATS)(merge_sort)


@native.each()
def test_is_machine_code(function, args):
    assert_agrees(function, *args, summed=True)


@exiting.on(90)
def outgrows_a_word(n):
    powers = [1]
    for _ in range(n):
        powers.append(powers[-1] * 3)
    return powers


@exiting.on(INTS)
def outgrows_in_a_comprehension(items):
    return [[items.pop() * 2**k * 2**k for k in range(i)] for i in range(15, 40, 6)]


@exiting.on([*FLOATS, math.nan, 0.0, math.nan])
def sorts_nans(items):
    items.append(1.0)
    items.sort()
    return items


@exiting.on(INTS)
def array_of_ints_after_all(items):
    for k in range(len(items)):
        items[k] = 0.5 if items[k] > 1000 else items[k]
    return np.array(items)


@exiting.each()
def test_python_goes_on(function, args):
    assert_agrees(function, *args, native=Native.SOME)


@raising.on(IndexError, INTS)
def reads_past_the_end(items):
    for k in range(len(items) + 1):
        items[k] = -items[k]


@raising.on(IndexError, INTS)
def pops_from_nothing(items):
    while True:
        items.pop()


@raising.on(ValueError, INTS)
def removes_what_is_not_there(items):
    items.append(0)
    items.remove(-5)


@raising.on(RuntimeError, deque(INTS))
def changes_a_deque_in_its_loop(items):
    for item in items:
        items.append(item)


@raising.on(TypeError, [*INTS, "text", *INTS])
def meets_a_string(items):
    for k, item in enumerate(items):
        items[k] = item + 1


@raising.on(MemoryError, 2**55)
def is_too_long(n):
    return len([0] * n)


@raising.each()
def test_raises_as_python_does(function, args):
    assert_raises(args[0], function, *args[1:])


def test_one_program_serves_every_length():
    compiled = fusile.jit(insertion_sort, strict=True)
    for length in (200, 3, 70, 1):
        assert_agrees(compiled, FLOATS[:length])
    assert len(programs(compiled)) == 1


def test_other_items_get_another_program():
    compiled = fusile.jit(insertion_sort, strict=True)
    for items in (FLOATS, INTS, []):
        assert_agrees(compiled, items)


def test_a_list_that_is_read_on_entry_is_not_changed_under_another_name():
    def scale(factors, out):
        for k in range(3):
            out[k] *= factors[0]

    compiled, same = fusile.jit(scale, strict=True), [2.0, 3.0, 4.0]
    assert_agrees(compiled, [2.0, 1.0, 1.0], [2.0, 3.0, 4.0])
    assert_agrees(compiled, same, same, native=Native.SOME)


@pytest.mark.parametrize("container", [list, deque])
def test_a_long_one_is_touched_only_where_it_is_used(container):
    def touch(items):
        items[0] += items[-1]
        items.append(items.pop() + 1)

    items = container(float(n) for n in range(100_000))
    middle = items[500]
    fusile.jit(touch, strict=True)(items)
    assert (items[0], items[-1], len(items)) == (99_999, 100_000, 100_000) and items[500] is middle


def test_a_huge_integer_among_the_items_costs_only_its_own_trips():
    def largest(n):
        steps, top = [2, 0.5, 2**70] + [1] * n, 0.0
        for step in steps:
            top = max(top, float(step + 1))
        return top

    assert_agrees(largest, 500, native=Native.SOME)


@pytest.mark.parametrize("kind", [list, tuple, collections.deque])
def test_a_star_takes_any_number_of_items(kind):
    def peel(items):
        total = 0
        first, *rest = items
        while True:
            try:
                low, *rest, high = rest
            except ValueError:
                return first, rest, total
            total += low * high

    assert_agrees(peel, kind(range(200)))
    assert_agrees(peel, kind(range(201)))


@pytest.mark.parametrize("maxlen", [None, 100, 101])
@pytest.mark.parametrize("turns", [1, 300])
def test_a_full_deque_is_changed_in_place_and_as_a_mirror(maxlen, turns):
    def turn(queue, turns):
        for k in range(turns):
            queue.appendleft([k])
            queue.rotate(-2)

    assert_agrees(turn, collections.deque([[k] for k in range(100)], maxlen), turns)


def test_a_list_that_is_made_from_one_of_several_types_may_be_changed():
    def mirrored(n):
        items = [1.0]
        for _ in range(n):
            items = items[::-1]
            items.append(2.0)
        return items

    assert_agrees(mirrored, 6)
