import re
import signal
import sys

import numpy as np
import pytest
from agreement import assert_agrees
from passes.nest_programs import is_transformed_rightly, script

import fusile
from fusile.errors import ScheduleError

RNG = np.random.default_rng(0)


def heat(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def waves(now, before, source):
    for t in range(len(source)):
        before[1:-1] = now[2:] + now[:-2] - before[1:-1]
        before[0] = source[t]
        before[-1] = before[-2]
        now, before = before, now
    return now


def renewed(u, steps):
    for _ in range(steps):
        new = u.copy()
        new[1:-1] = 0.5 * (u[2:] + u[:-2])
        u = new
    return u


def filtered(x):
    for t in range(1, x.shape[1]):
        x[:, t] += 0.5 * x[:, t - 1]


def by_columns(a):
    for j in range(a.shape[1]):
        for i in range(1, a.shape[0]):
            a[i, j] += a[i - 1, j]


def cheapest(cost):
    for i in range(1, cost.shape[0]):
        for j in range(1, cost.shape[1]):
            cost[i, j] += min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])


def relaxed(a, sweeps):
    for _ in range(sweeps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                a[i, j] = (a[i - 1, j + 1] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 4


def row_sums(a, out):
    for i in range(a.shape[0]):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j]
        out[i] = total


def in_bins(x, out):
    for k in range(len(out)):
        out[k] = np.sum((k <= 10 * x) & (10 * x < k + 1))


def steps_in(text):
    return re.findall(r"transform\.loop\.(\w+)", text)


CHOSEN = [
    (heat, [(200, 150), 9], ["tile_time"]),
    (waves, [(9000,), (9000,), (21,)], ["tile_time"]),
    (renewed, [(9000,), 12], ["tile_time"]),
    (filtered, [(700, 50)], ["tile_time"]),
    (by_columns, [(50, 70)], ["interchange"]),
    (cheapest, [(403, 701)], ["wavefront", "unroll_and_jam"]),
    (relaxed, [(203, 101), 7], ["wavefront"]),
    (row_sums, [(203, 101), (203,)], ["unroll_and_jam"]),
    (in_bins, [(600_000,), (10,)], ["unroll"]),
]


@pytest.mark.parametrize(("function", "shapes", "steps"), CHOSEN, ids=[each[0].__name__ for each in CHOSEN])
def test_the_chosen_script_keeps_every_bit_and_can_be_given_back(function, shapes, steps):
    args = [RNG.random(each) if isinstance(each, tuple) else each for each in shapes]
    text = fusile.jit(function).ir(*args, stage="schedule")
    assert steps_in(text) == steps
    want = [np.copy(each) if np.ndim(each) else each for each in args]
    result = function(*want)
    for options in ({"threads": 3}, {"schedule": text}, {"target": "reference"})[: 2 + (function is heat)]:
        got = [np.copy(each) if np.ndim(each) else each for each in args]
        np.testing.assert_equal((fusile.jit(function, strict=True, **options)(*got), got), (result, want))


def test_leaning_tiles_span_many_rows_or_are_not_made():
    def function(a):
        for i in range(1, len(a)):
            for j in range(1, a.shape[1] - 1):
                a[i, j] = 0.4 * (a[i - 1, j + 1] + a[i, j - 1])

    square, narrow = RNG.random((700, 900)), RNG.random((8000, 80))
    text = assert_agrees(function, square).ir(square, stage="schedule")
    assert steps_in(text) == ["wavefront"] and "rows = 43 " in text
    assert steps_in(fusile.jit(function).ir(narrow, stage="schedule")) == []


def test_random_nests_under_any_script_that_is_accepted():
    assert sum(map(is_transformed_rightly, [*range(24), 171])) >= 8


def scattered(a, places):
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] += a[i - 1, places[j]]


def leaning(a):
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1] - 1):
            a[i, j] += a[i - 1, j + 1]


def periodic(u):
    for _ in range(10):
        u[1:-1] = u[2:] + u[:-2]
        u[0] = u[-2]


@pytest.mark.parametrize(
    ("function", "args", "step", "reason"),
    [
        (leaning, [np.ones((20, 20))], "interchange", "may depend on a later inner trip"),
        (leaning, [np.ones((20, 20))], "unroll_and_jam", "may depend on a later inner trip"),
        (scattered, [np.ones((20, 20)), np.arange(20)], "wavefront", "may fail or end early"),
        (periodic, [np.ones(100)], "tile_time", "within a few rows"),
    ],
)
def test_a_script_that_would_break_a_dependence_is_refused(function, args, step, reason):
    text = script(function.__code__.co_firstlineno + 1, (step, ""))
    with pytest.raises(ScheduleError, match=f"{step}`: .*{reason}"):
        fusile.jit(function, schedule=text)(*args)
    assert_agrees(function, *args)


def test_arrays_that_overlap_are_not_tiled():
    def function(a, b):
        for _ in range(8):
            a[1:-1] = b[2:] + b[:-2]
            b[1:-1] = 0.25 * a[2:]

    x = RNG.random(20_000)
    assert_agrees(function, x[5:], x[:-5])


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_a_signal_finds_whole_time_steps():
    def function(a, b, steps):
        for _ in range(steps):
            b[1:] = a[:-1] * 0 + b[1:] + 1
            a[:-1] = b[1:]

    def interrupt(*_):
        raise KeyboardInterrupt

    compiled, a, b = fusile.jit(function, strict=True), np.zeros(50_000), np.zeros(50_000)
    compiled(a, b, 4)
    assert steps_in(compiled.ir(a, b, 4, stage="schedule")) == ["tile_time"]
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            compiled(a, b, 10**9)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert len({*a[:-1], *b[1:]}) == 1


def test_an_update_from_its_own_row_and_column_copies_only_those():
    def function(d):
        for k in range(len(d)):
            d[:] = np.minimum(d, d[:, k, None] + d[None, k, :] - 0.01)

    compiled = assert_agrees(function, RNG.random((60, 60)))
    shapes = re.findall(r"array.alloc shape = \[(.*?)\]", compiled.ir(np.ones((60, 60))))
    assert len(shapes) == 2 and not any("," in each for each in shapes)


def test_a_counter_that_only_falls_needs_no_checks():
    def function(a, i):
        j = len(a) - 2
        while j >= 0 and a[j] > i:
            a[j + 1] = a[j]
            j -= 1

    compiled = assert_agrees(function, RNG.random(30), 0.05)
    assert "array.check" not in compiled.ir(np.ones(30), 0.5).partition("array.loop")[2]


def test_a_check_on_the_side_not_taken_does_not_fire():
    def function(k, n):
        for _ in range(n):
            k = k // 2 if k % 2 == 0 else 1024 * k + 1
        return k

    compiled = assert_agrees(function, 2**59, 50)
    assert "array.if" not in compiled.ir(2**59, 50)
    assert compiled(2**59 + 1, 3) == function(2**59 + 1, 3)
