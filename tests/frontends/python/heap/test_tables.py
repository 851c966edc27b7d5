"""Dicts and sets."""

import math
from collections import Counter, defaultdict

import numpy as np
from agreement import Native, assert_agrees, assert_raises
from programs import Programs

native, exiting, raising = Programs(), Programs(), Programs()
INTS = [(7 * n * n + 3) % 101 * 1009 for n in range(300)]
WORDS = [f"w{n % 13}é{n % 5}" for n in INTS]


@native.on(np.array(INTS))
def gaps(ids):
    last, gap = {}, np.zeros(len(ids), np.int64)
    for i in range(len(ids)):
        if ids[i] in last:
            gap[i] = i - last[ids[i]]
        last[ids[i]] = i
    return gap, last


@native.on(WORDS, {"seen": 1})
def counts(words, table):
    for word in words:
        table[word] = table.get(word, 0) + 1
    return [key for key, count in table.items() if count > 5], sum(table.values()), len(table)


@native.on(INTS)
def methods(items):
    table = {item: n for n, item in enumerate(items)}
    for item in items[::3]:
        table.pop(item, None)
    for item in items[::6]:
        table.setdefault(item, -1)
    del table[items[0]]
    other = table.copy()
    other.update({1: 2}, extra=3)
    return (
        table.popitem(),
        list(table),
        other == table,
        other,
        dict(zip(items, range(9))),
        dict.fromkeys(items),
    )


@native.on(40)
def keys_that_are_equal(n):
    table = {}
    for k in range(n):
        table[k % 7] = 0
        table[float(k % 9)] = 1
        table[np.int32(k % 11)] = 2
        table[k % 2 == 0] = 3
        table[k / 4] = 4
    return table


@native.on(12)
def paths(n):
    ways = {(0, 0): 1}
    for i in range(n):
        for j in range(n):
            if i or j:
                ways[i, j] = ways.get((i - 1, j), 0) + ways.get((i, j - 1), 0)
    return ways


@native.on(INTS, defaultdict(int))
def with_factories(items, given):
    groups, nested = defaultdict(list), defaultdict(lambda: defaultdict(float))
    for item in items:
        groups[item % 5].append(item)
        nested[item % 3][item % 4] += 0.5
        given[item] += 1
    return groups, nested, nested[7][7]


@native.on(WORDS)
def counted(words):
    counter = Counter(words)
    counter.update(word[:2] for word in words)
    return counter, counter.most_common(3), counter["absent"]


@native.on(INTS, {5, 10**6})
def sets_keep_pythons_order(items, given):
    seen = set()
    for item in items:
        if item in seen and item % 3 == 0:
            seen.remove(item)
        else:
            seen.add(item)
        given.add(item % 64)
        given.discard(item % 61)
    return seen, [each + 1 for each in seen], {each % 17 for each in items}, len(set(items))


@native.on(INTS)
def set_algebra(items):
    a, b = set(items[:40]), set(items[20:70])
    a |= {1, 2, 3}
    b.update(range(4))
    return a & b, a - b, a.union(items), a <= b, a == a.copy(), sorted(a ^ b), items[0] in {3027, 4}


@native.on({n: n * n for n in range(100)})
def caught(table):
    missed = 0
    for k in range(0, 200, 3):
        try:
            table[k] += 1
        except KeyError:
            missed += 1
    return missed


def fibonacci(n, memo):
    if n not in memo:
        memo[n] = n if n < 2 else fibonacci(n - 1, memo) + fibonacci(n - 2, memo)
    return memo[n]


native.on(60, {})(fibonacci)


@native.on(np.ones(9), {"scale": 2.0, "shift": 1})
def keywords(x, options):
    def apply(x, scale=1.0, **others):
        return x * scale + others.get("shift", 0) + len(others)

    return apply(x, **options)


@native.each()
def test_is_machine_code(function, args):
    assert_agrees(function, *args)


class Folded(str):
    def __hash__(self):
        return hash(self.lower())

    def __eq__(self, other):
        return self.lower() == other.lower()


@exiting.on(WORDS, {Folded("W1É1"): 100})
def keys_with_their_own_equality(words, table):
    for word in words:
        table[word] = table.get(word, 0) + 1


@exiting.on([1.0, math.nan, 2.0] * 30)
def nans_as_keys(items):
    table = {}
    for item in items:
        table[item] = table.get(item, 0) + 1
    return len(table)


@exiting.on({n: n for n in range(70)})
def exit_in_a_loop_over_items(table):
    total = 1
    for key, value in table.items():
        total = total * 3 + value
        table[key] = -value
    return total


@exiting.each()
def test_python_goes_on(function, args):
    assert_agrees(function, *args, native=Native.SOME)


@raising.on(KeyError, dict.fromkeys(range(50), 0))
def misses_a_key(table):
    for k in range(60):
        table[k] += k


@raising.on(RuntimeError, dict.fromkeys(range(50), 0))
def grows_in_its_loop(table):
    for k in table:
        table[-k] = 1


@raising.on(RuntimeError, set(range(50)))
def shrinks_in_its_loop(items):
    for k in items:
        items.remove(k)


@raising.on(TypeError, 5)
def has_a_list_for_a_key(n):
    table = {}
    table[[n]] = 1
    return table


@raising.each()
def test_raises_as_python_does(function, args):
    assert_raises(args[0], function, *args[1:])
