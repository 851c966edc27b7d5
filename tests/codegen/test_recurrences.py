"""Loops whose trips depend on each other keep their bits, however they are run."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from watching import runs_in_python

import fusile
from fusile.targets.cpu.speculation import Speculation

RNG = np.random.default_rng(0)


def smoothed(x, rate):
    out = np.empty_like(x)
    out[0] = x[0]
    for i in range(1, len(x)):
        out[i] = rate * x[i] + (1 - rate) * out[i - 1]
    return out


def resonant_backwards(x, rate):
    y = np.zeros((len(x), 2))
    for i in range(len(x) - 3, -1, -1):
        y[i, 1] = x[i] + (1 - rate) * (0.9 * y[i + 1, 1] - 0.4 * y[i + 2, 1])
    return y


def envelope(x, rate):
    level, previous, out = 0.0, 0.0, np.empty(len(x))
    for i in range(len(x)):
        level += (rate if x[i] < level else 2 * rate) * (x[i] - level)
        out[i], previous = level - previous, x[i]
    return out, level


def in_place(x, rate):
    for i in range(1, len(x)):
        x[i] += (1 - rate) * x[i - 1]
    return x


def sometimes_stored(x, rate):
    level, out = x[0], np.zeros(len(x))
    for i in range(len(x)):
        level = (1 - rate) * level + x[i]
        if level > 0:
            out[i] = level
    return out


def with_a_total(x, rate):
    level = total = x[0]
    for value in x:
        level = (1 - rate) * level + value
        total += level
    return total


@pytest.mark.parametrize(
    ("function", "speculates"),
    [
        *((each, True) for each in (smoothed, resonant_backwards, envelope)),
        *((each, False) for each in (in_place, sometimes_stored, with_a_total)),
    ],
)
def test_filters_give_the_bits_of_running_in_order(function, speculates, monkeypatch):
    runs, run = [], Speculation.run
    monkeypatch.setattr(Speculation, "run", lambda *args: runs.append(args) or run(*args))
    compiled, x = fusile.jit(function, strict=True), RNG.standard_normal(70_001)
    compiled.ir(x, 0.3, stage="llvm")
    assert bool(runs) == speculates
    poisoned, silent = x.copy(), x.copy()
    poisoned[30_000], silent[9000:50_000] = np.nan, 0
    # It forgets at once, only after a longer lead, never, and only in places.
    cases = [(x, 0.3), (x, 0.04), (x, 0.0), (poisoned, 0.3), (silent, 0.3), (x[:8500], 0.3), (x[:100], 0.3)]
    for signal, rate in cases if speculates else cases[:1]:
        np.testing.assert_equal(compiled(signal.copy(), rate), function(signal.copy(), rate))


def tally(keys, counts):
    for key in keys:
        counts[key] += 1


def test_indices_from_data_wrap_once_and_no_further():
    compiled = assert_agrees(tally, np.array([0, -1, 99, -100, 5]), np.zeros(100))
    for wrong in (100, -101, 2**63 - 1, -(2**63), 2**63 - 50):
        assert_raises(IndexError, compiled, np.array([3, wrong]), np.zeros(100))


def congruential(seed, scale, count):
    for _ in range(count):
        seed = (seed * 1103515245 + 12345) % scale
    return seed


def test_products_under_a_modulus_stay_compiled():
    compiled = assert_agrees(congruential, 7, 2**31, 1000)
    assert not runs_in_python(compiled, 7, 2**31, 1000)
    assert not runs_in_python(compiled, 7, 2**33, 1000)
    for scale in (2**32, 2**33, 2**59):
        assert compiled(7, scale, 1000) == congruential(7, scale, 1000)
