import numpy as np
import pytest
from agreement import assert_agrees


def stamp(signal, starts, pulse):
    for start in starts:
        for j in range(len(pulse)):
            signal[start + j] += pulse[j]
    return signal


def every_nth(a, steps, count):
    total = 0.0
    for i in range(len(steps)):
        for j in range(count):
            total += a[j * steps[i]]
            a[0] = total
    return total


def moving_offset(a, offsets):
    for j in range(len(a) // 2):
        a[j + offsets[0]] += 1
        offsets[0] = j % 3 * j
    return a


def guarded_offset(a, offsets, places, stop):
    for place in places:
        for j in range(len(a)):
            if j == stop:
                break
            a[j + offsets[place]] += 1
    return a


def handled(a, starts):
    failures = 0
    for start in starts:
        try:
            for j in range(10):
                a[start + j] += 1
        except IndexError:
            failures += j
    return failures


@pytest.mark.parametrize("start", [0, 170, 171, 199, 200, -1, -30, -31, -200, -201, 2**62, -(2**63)])
def test_a_loop_that_wraps_or_fails_part_way_leaves_pythons_writes(start):
    assert_agrees(stamp, np.zeros(200), np.array([5, start, 7]), np.arange(30.0))


def test_checks_no_longer_stop_the_loop_vectorising():
    arguments = np.zeros(2000), np.array([5, 9]), np.arange(300.0)
    host = assert_agrees(stamp, *arguments).ir(*arguments, stage="asm").rpartition("program_main:")[2]
    assert "addpd" in host or ".2d" in host


@pytest.mark.parametrize("step", [0, 3, 12, 13, -1, -13, 2**61, 2**61 + 1])
@pytest.mark.filterwarnings("ignore:overflow")
def test_an_index_may_leave_the_array_between_two_ends_that_are_inside(step):
    assert_agrees(every_nth, np.arange(100.0), np.array([1, step]), 9)


def test_an_offset_that_the_loop_changes_is_checked_on_every_trip():
    assert_agrees(moving_offset, np.zeros(100), np.array([0]))


def test_nothing_is_read_ahead_that_the_loop_would_not_read():
    for stop, place in ((0, 2**40), (5, 1), (5, 2**40), (99, 1)):
        assert_agrees(guarded_offset, np.zeros(20), np.array([0, 3]), np.array([0, place]), stop)


def test_a_handler_sees_the_trip_that_failed():
    assert_agrees(handled, np.zeros(50), np.array([0, 45, 40, 49]))
