"""Wherever machine code stops, Python goes on with the variables as they were, and nothing happens twice."""

import functools
import sys
import traceback
import tracemalloc

import numpy as np
import pytest
from agreement import Native, assert_agrees, programs, python_runs
from samples import sample

import fusile

HUGE = 2**59  # a product of two such numbers outgrows a word

exits = functools.partial(assert_agrees, native=Native.SOME)


def assert_suspends(function, *args, **options):
    """The call is right, and Python has gone on from the middle of it."""
    compiled = fusile.jit(function, strict=True, **options)
    with pytest.MonkeyPatch.context() as patch:
        from fusile.driver import continuations

        resumed, resume = [], continuations.resume
        patch.setattr(continuations, "resume", lambda *given: resumed.append(1) or resume(*given))
        exits(compiled, *args)
    assert resumed, "no exit was taken"
    return compiled


def after_a_write(x, k):
    y = x * 2
    x += 1
    n = int(k[0]) * int(k[1])
    return y, n, x


def in_nested_loops(x, k):
    total = 0
    for i in range(1, 7, 2):
        j = 0
        while j < 4:
            x[i] += j
            total += int(k[int(j == 2)]) * int(k[int(i == 3)]) * 5
            if j == 3 and i == 5:
                break
            j += 1
        else:
            x[0] -= 1
    else:
        x[1] *= 2
    return total, i, j


def over_iterators(x, k):
    total = 0
    for n, (a, b) in enumerate(zip(x, reversed(k)), 5):
        x[n] += a
        total += n * int(b) * int(b)
    for name in ("p", "q"):
        x[0] += 1
        total += int(k[1]) * int(k[1]) * len(name)
    return total


def bump(x):
    x[0] += 1
    return 3


def in_the_middle_of_an_expression(x, k):
    return x[0] + bump(x) * int(k[1]) * int(k[1]) + bump(x) + x[0]


def in_the_middle_of_an_assignment(x, k):
    x[0], x[int(int(k[1]) * int(k[1]) > 0)], x[2] = x[2], x[0], x[1]
    x[bump(x)] += float(int(k[1]) * int(k[1]) > bump(x))


def square_and_count(x, n):
    x[1] += 1
    square = n * n
    x[2] += 1
    return square


def inside_a_helper(x, k):
    return [x[1] + square_and_count(x, int(each)) + x[2] for each in (1, 2)], x[1] * square_and_count(
        x, int(k[1])
    ) - x[2]


def inside_an_inner_function(x, k):
    scale = x[3]

    def inner(n, extra=2):
        x[1] += scale
        return n * n + extra

    first = inner(int(k[1]))
    scale = 7.0
    return first, inner(int(k[0]))


def with_tiny_arrays(x, k):
    position = np.zeros(3)
    for i in range(6):
        step = x[i : i + 3] * 2
        part = step[1:]
        x[i] = position[0]
        n = int(k[int(i == 4)]) * int(k[int(i == 4)])
        part += n > 100
        position = position + step
    return position


def with_aliases_and_unions(x, k):
    y = x * 2
    view, same, maybe = y[::2], y, None if x[0] > 1e9 else 1.5
    things = [y, (view, maybe)]
    x[0] = 5
    n = int(k[1]) * int(k[1])
    view += 1
    return things, same is y, y, n


def in_a_finally_block(x, k):
    for i in range(3):
        try:
            x[i] += 1
            if i == 1:
                return x[i]
        finally:
            x[5] += 1
            x[6] += float(int(k[i]) * int(k[i]) > 0)
    return None


PROGRAMS = [
    *(
        after_a_write,
        in_nested_loops,
        over_iterators,
        in_the_middle_of_an_expression,
        in_the_middle_of_an_assignment,
    ),
    *(
        inside_a_helper,
        inside_an_inner_function,
        with_tiny_arrays,
        with_aliases_and_unions,
        in_a_finally_block,
    ),
]


@pytest.mark.parametrize("function", PROGRAMS)
def test_python_goes_on_from_an_overflow(function):
    compiled = assert_suspends(function, sample(12), np.array([1000, HUGE, 3]))
    assert_agrees(compiled, sample(12), np.array([4, 2, 3]))


@pytest.mark.parametrize("function", PROGRAMS[:-1])
def test_the_interpreter_exits_alike(function):
    assert_suspends(function, sample(12), np.array([1000, HUGE, 3]), target="reference")


def test_a_loop_is_native_again_after_a_rare_exit():
    def count(x, k):
        total = 0.0
        for i in range(len(x)):
            x[i] += 1
            total += float(int(k[i]) * int(k[i]) > 5)
        return total

    k = np.arange(5000)
    k[[10, 4000]] = HUGE
    compiled, lines = assert_suspends(count, sample(5000), k), []
    sys.settrace(lambda frame, *_: (lambda *_: lines.append(1)) if frame.f_code.co_name == "count" else None)
    try:
        compiled(sample(5000), k)
    finally:
        sys.settrace(None)
    assert 0 < len(lines) < 100


def test_no_array_is_copied_in_case_of_an_exit():
    def update(table, keys):
        for key in keys:
            table[int(key) * int(key) // 7 // 1000] += 1

    compiled, table = fusile.jit(update, strict=True), np.zeros(2_000_000)
    compiled(table, np.arange(100))
    tracemalloc.start()
    try:
        compiled(table, np.arange(100))
        assert tracemalloc.get_traced_memory()[1] < table.nbytes // 10
    finally:
        tracemalloc.stop()
    assert table.sum() == 200


def test_an_error_after_an_exit_has_the_users_line():
    def fails(x, k):
        x += 1
        n = int(k[0]) * int(k[0])
        return x[n]

    with pytest.raises(IndexError) as raised:
        fusile.jit(fails, strict=True)(sample(5), np.array([HUGE]))
    assert traceback.extract_tb(raised.value.__traceback__)[-1].line == "return x[n]"


def test_an_error_of_a_library_has_the_users_line():
    def inverts(a):
        return np.linalg.inv(a * 0)

    with pytest.raises(np.linalg.LinAlgError) as raised:
        fusile.jit(inverts, strict=True)(sample((40, 40)))
    assert "return np.linalg.inv(a * 0)" in [
        each.line for each in traceback.extract_tb(raised.value.__traceback__)
    ]


def test_exits_leak_nothing():
    compiled, x, k = fusile.jit(with_aliases_and_unions, strict=True), sample(12), np.array([1000, HUGE, 3])

    def counts(calls):
        for _ in range(calls):
            compiled(x, k)
        return sys.getrefcount(x), sys.getrefcount(k)

    assert counts(3) == counts(50)


def test_a_raise_keeps_its_cause():
    def check(x):
        x += 1
        if x.max() > 0:
            raise ValueError("out of range") from OverflowError("why")

    compiled = fusile.jit(check, strict=True)
    with pytest.raises(ValueError, match="out of range") as raised:
        compiled(x := np.ones(100))
    assert type(raised.value.__cause__) is OverflowError
    assert (x == 2).all() and programs(compiled)


def test_a_call_without_an_exit_runs_no_python():
    compiled = fusile.jit(in_nested_loops, strict=True)
    with python_runs(in_nested_loops) as runs:
        compiled(sample(12), np.array([1, 2, 3]))
    assert not runs


def squares_of_others(numbers):
    yield 1
    yield from (2, 3)
    yield from numbers
    for number in numbers:
        number *= number
        yield number


def test_a_generator_that_delegates_can_be_left():
    def collect(numbers, found):
        for number in squares_of_others(numbers):
            found.append(number)

    assert_suspends(collect, [*range(20), HUGE], [])


class Sheep:
    def __init__(self):
        self.place = 0

    def move(self, steps):
        self.place += steps


class Wolf(Sheep):
    def move(self, steps):
        self.place -= steps


def test_an_exit_builds_nothing_of_an_alternative_that_was_not_taken():
    def wander(animals, log, base):
        for animal in animals:
            animal.move(log.pop() + base**5 % 7)

    animals = [Sheep(), Wolf()] * 50
    compiled = assert_agrees(wander, animals, list(range(100)), 3)
    assert_agrees(compiled, animals, list(range(100)), 10**5, native=Native.SOME)


def test_an_attribute_that_one_kind_of_item_lacks_is_an_exit():
    def graze(world):
        for animal in world["animals"]:
            animal.move(len(world["grass"]))
            animal.place *= 2

    assert_agrees(graze, {"grass": np.ones(3), "day": [1], "animals": [Sheep(), Wolf()] * 50})
    assert_agrees(graze, {"grass": np.ones(3), "animals": [Sheep(), 1, np.ones(2)] * 50})
