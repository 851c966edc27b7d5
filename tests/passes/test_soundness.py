"""Programs on which a rewrite or a schedule could change the answer."""

import numpy as np
import pytest
from agreement import assert_agrees

import fusile


def test_a_loop_that_never_runs_does_not_compute_its_invariants():
    def smooth(x, trips):
        total, count = x[:100], 0
        for i in range(trips):
            total = total + (np.exp(x[:, None] - x) * i).sum()
            count += 2
        return total, count

    compiled = assert_agrees(smooth, np.linspace(0, 1, 200), 3, summed=True)
    text = compiled.ir(np.linspace(0, 1, 200), 3, stage="algebra")
    assert text.index("exp") < text.index("array.loop")
    assert_agrees(compiled, np.zeros(2**23), 0)  # all the pairs would fill more than the address space


@pytest.mark.parametrize("columns", [1, 20])
def test_the_error_of_column_sums_does_not_grow_with_the_rows(columns):
    @fusile.jit(strict=True)
    def weighted(x, weights):
        return (x[:, None] * weights).sum(axis=0)

    tenth = np.float32(0.1)
    weighted(np.ones(1000, np.float32), np.ones(20, np.float32))
    sums = weighted(np.full(2**22, tenth), np.ones(columns, np.float32))
    np.testing.assert_allclose(sums, float(tenth) * 2**22, rtol=16 * np.finfo(np.float32).eps)


@pytest.mark.parametrize("exponent", [-1, np.full(100, -1)], ids=["number", "array"])
def test_a_negative_integer_power_fails_only_if_there_are_elements(exponent):
    def power(base, exponent):
        return base**exponent

    compiled = assert_agrees(power, np.full((200, 100), 2), exponent * -5)
    assert_agrees(compiled, np.full((0, 100), 2), exponent)
    assert_agrees(compiled, np.full((200, 100), 2), exponent)


def test_an_overlapping_source_with_another_step_is_read_before_it_is_written():
    @fusile.jit(strict=True)
    def spread(a):
        a[::2] = a[:100]

    a = np.arange(200)
    spread(a)
    assert a[::2].tolist() == list(range(100))


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_target_that_stands_still_along_an_axis_is_not_taken_for_a_sum(target):
    def scale(x):
        column = x.reshape(-1, 1)
        for j in range(3):
            column[j - 1, :j] *= column[j - 1, :j].ravel()
        return column

    assert_agrees(scale, np.arange(2.0, 602).reshape(20, 30).T, options={"target": target})
