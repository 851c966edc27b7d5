"""What containers do at their edges, where the easy way to compile them would differ from Python."""

import collections
import math
import random

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises
from programs import Programs

import fusile

native, partly = Programs(), Programs()
ITEMS = [k * 7 % 31 for k in range(300)]


class Job:
    def __init__(self, priority):
        self.priority = priority

    def __lt__(self, other):
        return self.priority < other.priority


class Span(Job):
    def __lt__(self, other):
        return self.priority + 5 < other.priority


class Lax(Job):
    def __lt__(self, other):
        return self.priority <= other.priority


@native.on(ITEMS)
def takes_items_only_as_needed(items):
    queue, seen = collections.deque(), []
    queue.extend(each for each in items if each not in queue)
    queue.extendleft(-each for each in items if -each not in queue)

    def noted():
        for each in items:
            seen.append(each)
            yield each

    return queue, {14, 2}.isdisjoint(noted()), {0, 7}.issuperset(noted()), seen


@native.on([Job(each) for each in ITEMS])
def sorts_instances_that_tie(jobs):
    return sorted(jobs)


@native.on(ITEMS)
def a_key_finds_the_list_empty(items):
    items.sort(key=items.count)


@native.on(ITEMS, random.Random(1))
def keys_that_change_things(items, rng):
    lengths = {1: 1}

    def chain(n):
        if n not in lengths:
            lengths[n] = 1 + chain(3 * n + 1 if n & 1 else n >> 1)
        return lengths[n]

    first, second = (max(rng.sample(items, 3), key=lambda _: rng.random()) for _ in range(2))
    return max(range(1, 200), key=chain), sorted(items, key=lambda _: rng.random()), first, second


@native.on([("add", 1, 2), ("negate", 4)] * 50)
def stars_of_several_lengths(program):
    total = 0
    for name, *operands in program:
        total += operands[0] * len(name) + len(operands)
    return total


@native.on([ITEMS[k : k + 40 + k % 2] for k in range(40)])
def transposes(rows):
    return [sum(column) for column in zip(*rows)]


@native.on(ITEMS)
def updates_arrays_that_a_factory_makes(items):
    table = collections.defaultdict(lambda: np.zeros(4))
    for each in items:
        table[each % 5][each % 4] += 1
    return table


@native.on(["abc", "abd", "b"] * 30)
def types_that_never_meet_an_operation(words):
    root = {}
    for word in words:
        node = root
        for letter in word:
            node = node.setdefault(letter, {})
        node["$"] = node.get("$", 0) + 1
    return root, sorted(root, key={"a": 2.0, "b": len(words)}.get)


@native.on([2.675, 0.125, -0.004, 2.5, 1e300, math.inf, 1234.5678, 0.285] * 10)
def rounds_in_decimal(numbers):
    return [(round(x, 2), round(x, k % 4), round(x, -1), round(k * 55, -2)) for k, x in enumerate(numbers)]


@native.on(["  Two words,\t", "ÉCOLE\u2003d'été ", "12", "", "x,1.5", "x,NA", "a,,b", "٣"] * 10)
def methods_of_strings(lines):
    found, bad = [], 0
    for line in lines:
        found.append((line.split(), line.split(","), line.strip(), line.rstrip(",\t"), line.lstrip(" T")))
        found.append(
            (line.lower(), line.upper(), line.isdigit(), line.isalpha(), line.endswith("b"), line * 2)
        )
        found.append([(c.isalnum(), c.isspace(), c.lower(), c in line[:3], line.startswith(c)) for c in line])
        try:
            float(line.split(",")[-1])
        except ValueError:
            bad += 1
    return found[::3], found[1::3], found[2::3], bad


@native.each()
def test_is_compiled(function, args):
    assert_agrees(function, *args)


for _name, _jobs in {
    "nan": [Job(math.nan if each == 3 else each * 1.0) for each in ITEMS],
    "overlaps": list(map(Span, ITEMS)),
    "equals": list(map(Lax, ITEMS)),
}.items():
    partly.append(pytest.param(sorts_instances_that_tie, (_jobs,), id=f"sorts_{_name}"))


@partly.on(set(range(300)))
def replaces_members_in_a_loop(members):
    for each in members:
        members.remove(each)
        members.add(each + 1000)


@partly.on(ITEMS)
def stops_a_map(items):
    return list(map(lambda x: next(y for y in items if y > x), items))  # noqa: C417


@partly.each()
def test_python_has_a_say(function, args):
    assert_agrees(function, *args, strict=False, native=Native.ANY)


def renames_keys(table):
    for key in table:
        if key < 1000:
            table[key + 1000] = table.pop(key)


def rotates(queue):
    for each in queue:
        if each == 30:
            queue.append(queue.popleft())


def stops_a_generator(items):
    try:
        return sum(next(y for y in items if y > x) for x in items)
    except StopIteration:
        return None


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (renames_keys, dict.fromkeys(range(300))),
        (rotates, collections.deque(ITEMS)),
        (stops_a_generator, ITEMS),
    ],
)
def test_runtime_errors(function, argument):
    assert_raises(RuntimeError, function, argument)


def test_attributes_that_are_shared():
    @fusile.jit(strict=True)
    def count(first, second, attributes):
        for _ in range(300):
            first.priority += 1
            second.priority += 2
            attributes["priority"] += 4
        return first.priority

    assert count(Job(0), Job(0), {"priority": 0}) == 300
    first, second = Job(0), Job(0)
    second.__dict__ = first.__dict__
    assert count(first, second, vars(first)) == 2100


def test_rows_that_are_no_sequences_are_left_to_zip():
    compiled = assert_agrees(lambda rows: [column[-1] for column in zip(*rows)], [(1, 2)] * 300)
    assert_agrees(compiled, [(1, 2)] * 300 + [{0: "x", 1: "y"}], native=Native.SOME)


@pytest.mark.parametrize("first", [0, 1, 2])
def test_only_the_handler_that_matches_runs(first):
    def count(items, table, first):
        log = []
        for k in range(300):
            try:
                log.append(items[k] + table[k % 7] // (k % 5 + first - 1))
            except IndexError:
                log.append(-1)
            except KeyError:
                log.append(-2)
            except ZeroDivisionError:
                log.append(-3)
            else:
                log.append(-4)
            finally:
                log.append(-5)
        return log

    assert_agrees(count, ITEMS[:250], dict.fromkeys(range(6), 60), first)
