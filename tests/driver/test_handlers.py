"""`try` takes no loop back to Python, and a handler finds the variables that Python would have."""

import signal
import threading

import numpy as np
import pytest
from agreement import Native, assert_agrees, programs
from samples import sample

import fusile
from fusile.driver import compiler


def counts_misses(x, positions):
    total, misses = 0.0, 0
    for position in positions:
        try:
            total += 1 / int(position) + x[position]
        except IndexError:
            misses += 1
        except (KeyError, ZeroDivisionError):
            continue
        else:
            total *= 0.5
        finally:
            x[0] += 1
    return total, misses


def test_a_plain_handler_is_machine_code():
    assert_agrees(counts_misses, sample(10), np.arange(-15, 15))


def names_the_error(x, positions):
    total, last = 0.0, None
    for position in positions:
        try:
            total += 1
            total += x[position]
        except IndexError as error:
            last = type(error).__name__, total
    return total, last


def retries_with_jitter(a):
    jitter = 0.0
    while True:
        try:
            jitter = 10 * jitter + 1e-3
            return np.linalg.cholesky(a + jitter * np.eye(len(a))), jitter
        except np.linalg.LinAlgError:
            pass


def falls_back(a, y):
    try:
        gram, right = a.T @ a, a.T @ y
        return np.linalg.solve(gram, right)
    except np.linalg.LinAlgError:
        return gram + right


def runs_out_of_memory(x, n):
    try:
        small = x * 2 + 1
        large = np.ones((n, n))
    except MemoryError:
        return small
    return large


def inverse_or_none(a):
    try:
        scaled = a * 0
        return np.linalg.inv(scaled)
    except np.linalg.LinAlgError:
        return scaled + 1


def handles_in_a_helper(a):
    a += 1
    return a[0, 0] + inverse_or_none(a)


def goes_past_the_helpers_handler(a):
    return inverse_or_none(a[:0, :0]).sum() + np.linalg.inv(a * 0)


@pytest.mark.parametrize(
    "function, args",
    [
        (names_the_error, (sample(10), np.arange(-15, 15))),
        (retries_with_jitter, (-np.eye(30),)),
        (falls_back, (np.zeros((40, 40)), np.ones(40))),
        (runs_out_of_memory, (sample(500), 10**7)),
        (handles_in_a_helper, (sample((20, 20)),)),
        (goes_past_the_helpers_handler, (sample((20, 20)),)),
    ],
)
@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_handler_sees_what_the_try_had_assigned(function, args, target):
    native = Native.SOME if target == "cpu" else Native.ANY
    assert_agrees(function, *args, strict=False, summed=True, options={"target": target}, native=native)


@pytest.fixture
def once_running(monkeypatch):
    """Does something on another thread, a little after the first program has been compiled."""
    timers, compile_call = [], compiler.compile_call

    def start(action):
        def compiling(*arguments):
            result = compile_call(*arguments)
            if not timers:
                timers.append(threading.Timer(0.5, action))
                timers[0].start()
            return result

        monkeypatch.setattr(compiler, "compile_call", compiling)

    yield start
    for timer in timers:
        timer.cancel()


def test_progress_is_kept_after_an_interrupt(once_running):
    def train(w):
        steps = 0
        try:
            while w.max() < 100:
                w, steps = np.minimum(w + 1, 50), steps + 1
        except KeyboardInterrupt:
            pass
        return w, steps

    once_running(lambda: signal.raise_signal(signal.SIGINT))
    w, steps = fusile.jit(train, strict=True)(np.zeros(500))
    assert (w == 50).all() and steps > 50


class Control:
    stop = False


def test_a_loop_sees_a_flag_that_another_thread_sets(once_running):
    def spin(control, x):
        while not control.stop:
            x[0] += 1
        return x[0]

    control, compiled = Control(), fusile.jit(spin)
    once_running(lambda: setattr(control, "stop", True))
    assert compiled(control, np.zeros(1)) > 0
    assert any(each.signature.watches for each in programs(compiled))


def unrolls_inside_a_loop(rows, x, n):
    total = 0
    for i in range(n):
        total += rows[i][0]
        for row in rows[:2]:
            try:
                total += 6 // row[i % 2]
            finally:
                x[i] += total
    return total


def test_an_unrolled_trip_is_not_the_head_of_the_loop_around_it():
    assert_agrees(unrolls_inside_a_loop, [[k + 1, 2] for k in range(20)], sample(20), 20)
