import re

import numpy as np
import pytest
from agreement import assert_agrees

from fusile.targets.cpu import sections


def many_loops(x, places):
    total, turn, y, seen = 0.0, 1j, x + 1, False
    for step in range(4):
        for i in range(len(x)):
            total, turn, seen = total + x[i], turn * 1j, seen or x[i] > 2
        for _ in range(step):
            y = y * 2 - x
        for place in places:
            if place == 5:
                break
            x[place] += step
        for i in range(len(x)):
            if x[i] > 100:
                return y, -1.0, turn, seen
    return y, total, turn, seen


@pytest.fixture(autouse=True)
def _every_program_is_long(monkeypatch):
    monkeypatch.setattr(sections, "_MOST_LOOPS", 0)
    monkeypatch.setattr(sections, "_MOST_LOOPS_IN_A_SECTION", 1)


def test_loops_in_functions_of_their_own_pass_on_values_and_errors():
    x = np.linspace(0, 1, 30)
    compiled = assert_agrees(many_loops, x, np.arange(20))
    assert compiled.ir(x, np.arange(20), stage="llvm").count("noinline") >= 3
    assert_agrees(compiled, x + 99, np.arange(20))
    assert_agrees(compiled, x, np.arange(20) * 7)  # an IndexError, after some writes


def hot_and_cold(x, y, places):
    total, z = 0.0, x * 2 + 1
    for place in places:
        x[place] += 1
    for i in range(len(y)):  # which threads share
        for j in range(y.shape[1]):
            y[i, j] = y[i, j] * 2 + i
    for _ in range(3):
        z = z - x / 2
        for i in range(len(z)):
            total += z[i]
    return z + 1, total


@pytest.mark.parametrize("brief_loops", [1, 99])
def test_the_loops_of_a_cold_program_are_compiled_apart(monkeypatch, brief_loops):
    monkeypatch.setattr(sections, "_LONG_PROGRAM", 0)
    monkeypatch.setattr(sections, "_MANY_BRIEF_LOOPS", brief_loops)
    x, y = np.linspace(0, 1, 3000), np.ones((600, 600))
    compiled = assert_agrees(hot_and_cold, x, y, np.arange(20))
    declared = re.findall(r"declare .*@program_.*task", compiled.ir(x, y, np.arange(20), stage="llvm"))
    assert len(declared) == (2 if brief_loops == 1 else 3)
    assert_agrees(compiled, x, y, np.arange(20) * 200)  # an IndexError, after some writes


def test_a_loop_checks_a_condition_that_was_computed_before_it():
    def never_adds(x, pair):
        for i in range(len(x)):
            x[i] += 1
            if x[i] > 100:
                pair += x

    assert_agrees(never_adds, np.linspace(0, 1, 30), np.zeros(2))
    assert_agrees(never_adds, np.linspace(0, 200, 30), np.zeros(2))
