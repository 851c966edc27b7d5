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
