"""The user's functions that a decorated one hands to a library."""

import functools
import gc
import inspect
import math
import pickle
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
from agreement import programs, python_runs
from scipy import integrate, ndimage, optimize

import fusile
from fusile.driver.callbacks import StandIn

X = np.linspace(0.5, 3, 200)
Y = 2 * np.exp(-0.7 * X)


def assert_compiles(callback, function, *args):
    """The result is Python's, and Python has run none of the callback, which is given by its name."""
    compiled, wanted = fusile.jit(function), function(*args)
    np.testing.assert_allclose(compiled(*args), wanted, rtol=1e-6)
    code = next(each.code.function for each in compiled._variants if each.code.function.__name__ == callback)
    with python_runs(code) as runs:
        np.testing.assert_allclose(compiled(*args), wanted, rtol=1e-6)
    assert not runs
    return compiled


def loss(p, x, y):
    total = 0.0
    for i in range(len(x)):
        total += (p[0] * math.exp(-p[1] * x[i]) - y[i]) ** 2
    return total


def decay(x, height, rate):
    return height * np.exp(-rate * x)


def drawdown(prices):
    peak = np.maximum.accumulate(prices)
    return ((prices - peak) / peak).min()


def collatz(n):
    steps = 0
    while n > 1:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return steps


STEPS = np.vectorize(collatz, cache=True)  # with which the call itself is not compiled


class Oscillator:
    def __init__(self, damping):
        self.damping = damping

    def slope(self, t, y):
        return np.array([y[1], -y[0] - self.damping * y[1] + np.sin(t)])


@pytest.mark.parametrize(
    ("callback", "function"),
    [
        ("loss", lambda: optimize.minimize(loss, [1, 1], args=(X, Y), method="Nelder-Mead").x),
        ("loss", lambda: optimize.fmin(func=functools.partial(loss, x=X, y=Y), x0=[1, 1], disp=False)),
        ("decay", lambda: optimize.curve_fit(decay, X, Y)[0]),  # which counts the parameters
        ("slope", lambda: integrate.solve_ivp(Oscillator(0.1).slope, (0, 5), [1, 0]).y[:, -1]),
        ("drawdown", lambda: pd.Series(np.sin(X * 5) + 2).rolling(20).apply(drawdown, raw=True)),
        ("drawdown", lambda: ndimage.generic_filter(np.sin(X * 5) + 2, drawdown, 9)),
        ("collatz", lambda: STEPS(np.arange(1, 50))),
    ],
)
def test_libraries(callback, function):
    assert_compiles(callback, function)
    assert STEPS.pyfunc is collatz


def test_closures_share_their_programs_and_keep_nothing_alive():
    def areas(x, rates):
        return [integrate.quad(lambda t: np.sum(np.exp(-rate * t * x)), 0, 1)[0] for rate in rates]  # noqa: B023

    compiled = assert_compiles("<lambda>", areas, X, np.linspace(1, 2, 10))
    assert len(programs(compiled)) == 1
    alive = weakref.ref(x := X.copy())
    fusile.jit(areas)(x, [1.0])
    del x
    gc.collect()
    assert alive() is None


def test_a_callback_that_does_not_compile_has_its_own_compiled():
    def rates(targets):
        calls = 0

        def solve(target):
            nonlocal calls
            calls += 1
            try:
                return optimize.brentq(lambda rate: decay(X, 1, rate).sum() - target, 0, 5)
            except ValueError:
                return np.nan

        return [*np.vectorize(solve)(targets), calls]

    assert_compiles("<lambda>", rates, np.array([20.0, 50, -1, 80, 90, 100]))


def test_a_function_that_gains_nothing_is_soon_handed_over_as_it_is(monkeypatch):
    made, make = [], StandIn.__init__
    monkeypatch.setattr(StandIn, "__init__", lambda *args: made.append(make(*args)))
    compiled = fusile.jit(lambda shift: optimize.brentq(lambda x: x - shift, 0, 9))
    assert [compiled(shift) for shift in range(1, 9)] == list(range(1, 9))
    assert 0 < len(made) <= 3


def test_code_that_could_tell_gets_the_function_itself():
    seen = []

    def method(function, x0, **options):
        seen.append(function)
        return optimize.OptimizeResult(x=x0)

    def apply(function):
        seen.append(function)

    def run():
        optimize.minimize(loss, [1, 1], method=method)
        apply(loss)
        pd.Series([1.0]).apply(lambda value, other: seen.append(other), args=(loss,))
        return np.vectorize(loss)

    assert fusile.jit(run)().pyfunc is loss
    assert len(seen) == 3 and all(each is loss for each in seen)


def test_a_stand_in_is_the_function_to_a_library():
    stand_in = StandIn(decay, print)
    assert inspect.signature(stand_in) == inspect.signature(decay) and repr(stand_in) == repr(decay)
    assert (stand_in.__name__, stand_in.__module__, stand_in.__doc__) == ("decay", __name__, None)
    assert pickle.loads(pickle.dumps(stand_in)) is decay and {decay: 1}[stand_in]


def test_names_errors_and_warnings_are_as_before():
    def spread(group):
        return group.max() - group.min()

    named = fusile.jit(lambda: pd.Series(X).groupby(X > 1).agg(spread))
    pd.testing.assert_series_equal(named(), named.__wrapped__())
    with pytest.raises(IndexError):
        fusile.jit(lambda: optimize.minimize(loss, [1, 1], args=(X, Y[:5])))()
    with pytest.warns(integrate.IntegrationWarning) as caught:
        fusile.jit(lambda: integrate.quad(lambda t: np.sum(X / t), 0, 1, limit=2))()
    assert caught[0].filename == __file__


def test_vectorize_does_not_warn_of_what_compiled_code_discards():
    def guarded(v):
        return np.sum(np.where(v < X, np.tanh(X * v), np.exp(-abs(v) * X)))

    with warnings.catch_warnings(action="error"):
        assert_compiles(
            "guarded", lambda v: np.vectorize(guarded, cache=True)(v), np.array([1e300, 0.0, np.inf])
        )
