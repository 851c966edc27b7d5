"""A loop stays native around the statements that only Python can run."""

import collections
import contextlib
import fractions
import io
import os
import sys
import traceback
import zlib
from unittest import mock

import numpy as np
import pytest
from agreement import Native, assert_agrees, programs
from samples import sample

import fusile
from fusile.frontends.python import profit

TRIPS = 3000


def lines_run(compiled, *args):
    """How many lines of the function Python runs in one more call."""
    lines, name = [], compiled.__name__

    def note(frame, event, _):
        lines.extend([frame.f_lineno] * (event == "line"))
        return note if frame.f_code.co_name == name else None

    sys.settrace(note)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            compiled(*args)
    finally:
        sys.settrace(None)
    return len(lines)


def assert_loop_is_native(function, make_arguments, most_lines=TRIPS // 4):
    compiled = assert_agrees(function, *make_arguments(), strict=False)
    assert_agrees(compiled, *make_arguments())
    assert lines_run(compiled, *make_arguments()) < most_lines
    return compiled


def calls_out(compiled):
    return any(each.signature.calls_out for each in programs(compiled))


def logs(x, log):
    total = 0.0
    for i in range(len(x)):
        total = 0.5 * total + x[i]
        if i % 500 == 499:
            log.append(f"{i}: {total:.3f}")
    return total, i


def logs_now_and_then(x, log):
    total, every = 0.0, len(x) // 11
    for i, value in enumerate(x, 3):
        if value > 0.9:
            continue
        total += value
        if (i > 5 and (i + 1) % every == 2) or i == 700:
            log.append((i, total))
        if i == len(x) - 9:
            break
    return total, i


def logs_by_strides(x, log):
    for i in range(len(x) - 1, 0, -3):
        x[i] += x[i - 1]
        if i % 200 != 2:
            x[i] *= 2
        else:
            log.append(i)


def takes_results(x, log):
    total, rate = 0.0, 1.0
    for i, value in enumerate(x):
        total += rate * value
        if i % 400 == 0:
            rate = float(str(i + 1))
            shift = np.fromstring("1 2 3", sep=" ")
            total += shift.sum()
    return total, rate


def shares_arrays(x, log):
    state, i = np.zeros(20), 0
    while i < len(x):
        state[i % 20] += x[i]
        if i % 700 == 0:
            log.append(state)
            np.random.default_rng(i).shuffle(state)
        i += 1
    return state, log[0] is state


def report(log, i, value):
    if i % 1000 == 999:
        log.append((i, repr(value)))


def logs_in_a_helper(x, log):
    for i in range(1, len(x)):
        x[i] += 0.5 * x[i - 1]
        report(log, i, x[i])


def asks_python(x, log):
    for i in range(len(x)):
        x[i] *= 2
        if i % 600 == 0:
            for word in ["a", "b"]:
                log.append(word)
            while log and log[-1] != "a":
                log.pop()
            if len(log) > 3:
                break
    else:
        return None
    return i


class Recorder:
    def __init__(self, log):
        self.log = log

    def __enter__(self):
        self.log.append("in")
        return 2.0

    def __exit__(self, kind, *_):
        self.log.append(kind and kind.__name__)
        return kind is IndexError


def enters_a_block(x, log):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        if i % 500 == 0:
            with Recorder(log) as scale:
                total *= scale
                if i == 1000:
                    continue
                total += x[i * 2]
            total -= 1
    return total


def returns_an_object(x, log):
    for i in range(len(x)):
        x[i] += 1
        if i == len(x) - 5:
            return {str(i): x[i]}


def in_inner_loops(x, log):
    for row in range(3):
        for i in range(len(x) // 3):
            x[3 * i + row] += row
            if i == 500:
                print(row, i, file=sys.stderr)
                log += [row]


@pytest.mark.parametrize(
    "function",
    [
        logs,
        logs_now_and_then,
        logs_by_strides,
        takes_results,
        shares_arrays,
        logs_in_a_helper,
        asks_python,
        enters_a_block,
        returns_an_object,
        in_inner_loops,
    ],
)
def test_the_loop_stays_native(function):
    assert_loop_is_native(function, lambda: (sample(TRIPS), []))


def test_strict_refuses_a_callout():
    with pytest.raises(fusile.CompileError):
        fusile.jit(logs, strict=True)(sample(TRIPS), collections.UserList())


def test_items_may_come_from_any_iterator():
    def consume(x, names):
        total = 0.0
        for weight in map(zlib.adler32, names):
            for value in x:
                total += weight * value
        return total

    assert calls_out(assert_loop_is_native(consume, lambda: (sample(200), [b"a", b"bc"] * 40)))


SCALE = 1.0


def set_scale(value):
    globals()["SCALE"] = value


def rebinds_a_global(x):
    set_scale(1.0)
    for i in range(len(x)):
        x[i] *= SCALE
        if i % 700 == 0:
            set_scale(i if i == 1400 else i / 100)


def grow(array):
    array.resize(len(array) + 1, refcheck=False)
    array[-1] = 9


def resizes_an_array(x):
    own, total = np.ones(10), 0.0
    for i in range(len(x)):
        total += own[-1] * len(own) * x[i]
        if i % 800 == 0:
            grow(own)
    return total, own


def reshapes_an_input(x):
    total = 0.0
    for i in range(TRIPS):
        total += x.shape[0] * i
        if i == 1000:
            setattr(x, "shape", (2, -1))  # noqa: B010
    return total


STEPS = collections.UserDict({0: 2, 500: 0.5, 1000: True, 1500: np.float32(3), 2000: 2**70, 2500: 1})


def changes_a_type(x):
    total, step = 0, 1
    for i in range(len(x)):
        total += step
        x[i] = total
        if i % 500 == 0:
            step = STEPS[i]
    return total


def rebinds_through_a_closure(x):
    step = 1.0

    def double():
        nonlocal step
        step *= 2
        os.getpid()

    for i in range(len(x)):
        x[i] += step
        if i % 900 == 0:
            double()
    return step


@pytest.mark.parametrize(
    "function",
    [rebinds_a_global, resizes_an_array, reshapes_an_input, changes_a_type, rebinds_through_a_closure],
)
def test_a_callout_may_change_what_the_loop_assumes(function):
    compiled = assert_agrees(function, sample(TRIPS), strict=False)
    assert calls_out(assert_agrees(compiled, sample(TRIPS)))


def test_a_callout_may_enter_the_function_again():
    def walk(x, again):
        total = 0.0
        for i in range(len(x)):
            total += x[i]
            if i == 1200 and len(x) > 1500:
                total += again[0](x[:-700], again)
                x[-1] = float(str(total))
        return total

    compiled, mine, theirs = fusile.jit(walk), sample(TRIPS), sample(TRIPS)
    assert compiled(mine, [lambda *given: eval("f(*given)", {"f": compiled, "given": given})]) == walk(
        theirs, [walk]
    )
    assert np.array_equal(mine, theirs) and calls_out(compiled)


def test_an_error_in_a_callout_has_the_users_line():
    def fails(x, table):
        for i in range(len(x)):
            x[i] = 1
            if i == 2000:
                table.pop(i)

    compiled, x = fusile.jit(fails), np.zeros(TRIPS)
    with pytest.raises(KeyError) as raised:
        compiled(x, collections.UserDict())
    assert "table.pop(i)" in [each.line for each in traceback.extract_tb(raised.value.__traceback__)]
    assert x.sum() == 2001 and calls_out(compiled)


def test_a_loop_that_is_all_callouts_is_left_to_python():
    def only_python(words):
        lengths = collections.UserDict()
        for i in range(len(words)):
            lengths[words[i]] = i
        return lengths.data

    assert not programs(assert_agrees(only_python, list("abc") * 1000, strict=False, native=Native.ANY))


def test_callouts_leak_nothing():
    compiled, x, log = fusile.jit(shares_arrays), sample(TRIPS), []

    def counts(calls):
        for _ in range(calls):
            state, _ = compiled(x, log)
            log.clear()
        return sys.getrefcount(x), sys.getrefcount(log), sys.getrefcount(state)

    assert counts(3) == counts(20)


def test_a_callout_assigns_a_variable_that_an_inner_function_assigns_too():
    def tallies(x, best, steps):
        window, count, share = [0, 1], 0, 3.0

        def idle():
            return count

        def swap():
            nonlocal best, steps
            steps, best = best, sum(window)
            return count

        for i in range(len(x)):
            x[i] = np.sin(np.arange(200.0) * i).argmax()
            count += idle()
            left = 4
            while left:
                left -= 1
                steps += swap()
            share += fractions.Fraction(i, 4)
        return best, steps, share

    assert calls_out(assert_agrees(tallies, np.zeros(TRIPS), 1, 0, strict=False))


def test_an_empty_range_does_not_count_against_compiling():
    def counts(x, log):
        for i in range(len(x)):
            x[i] = x[i - 1] * 0.5 + 1
            for j in range(0, -(10**6)):
                x[j] = i
            if i == 7:
                log.write(".")

    assert calls_out(assert_agrees(counts, sample(TRIPS), io.StringIO(), strict=False))


def grow_first(parts):
    list.append(parts[0], 1)


def by_its_method(x):
    for i in range(len(x)):
        row = [1.0]
        row.append(fractions.Fraction(abs(i)))
        x[i] = np.sin(np.arange(200.0) * len(row)).argmax()


def by_a_choice(x):
    for i in range(len(x)):
        row, other = [1.0], [2.0]
        list.append(row if i % 2 else other, abs(i))
        x[i] = np.sin(np.arange(200.0) * len(row)).argmax()


def inside_another(x):
    for i in range(len(x)):
        row = [1.0]
        grow_first([row, abs(i)])
        x[i] = np.sin(np.arange(200.0) * len(row)).argmax()


@pytest.mark.parametrize("function", [by_its_method, by_a_choice, inside_another])
def test_a_callout_changes_a_short_list_that_it_reaches_through_a_subexpression(function):
    with mock.patch.object(profit, "loss", return_value=None):
        assert calls_out(assert_agrees(function, np.zeros(200), strict=False))
