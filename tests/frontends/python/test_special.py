"""SciPy's special functions and distributions."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_refused, assert_same
from scipy import special, stats

import fusile
from fusile.frontends.python.rules.statistics import DISTRIBUTIONS
from fusile.operations import UFUNCS
from fusile.runtime import foreign_loops

NAMES = sorted(
    name
    for name, each in vars(special).items()
    if isinstance(each, np.ufunc)
    and name[0] != "_"
    and each.signature is None
    and each.__name__ not in UFUNCS
)
X = np.array([0.0, 0.25, 0.5, 1.0, 2.0, 3.0, 7.5, -0.75, -2.0, 0.999, 0.125])
EDGES = np.array([*X, np.inf, -np.inf, np.nan, 40.0])


@pytest.mark.parametrize("names", [NAMES[first::8] for first in range(8)], ids=range(8))
def test_every_ufunc_has_scipys_bits(names):
    calls = tuple((getattr(special, name), getattr(special, name).nin) for name in names)
    columns = tuple(np.roll(X, shift) for shift in range(8))

    def each(calls, columns):
        return [ufunc(*columns[:count]) for ufunc, count in calls]

    with np.errstate(all="ignore"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.showwarning", lambda *_: None)
        usable = tuple(call for call in calls if any(set(types) <= set("d->D") for types in call[0].types))
        got, want = (function(usable, columns) for function in (fusile.jit(each, strict=True), each))
    for (ufunc, _), ours, theirs in zip(usable, got, want, strict=True):
        assert np.array_equal(ours, theirs, equal_nan=True), ufunc


@pytest.mark.parametrize(
    "x", [X, X.astype(np.float32), X + 1j, X.astype(np.complex64), np.arange(9), 2.5, 3 + 1j]
)
def test_types(x):
    assert_agrees(lambda x: (special.gamma(x), special.jv(2, x), special.erf(x), special.airy(x)), x)


def test_they_fuse_and_run_in_parallel():
    def likelihood(y, mu):
        return np.sum(special.xlogy(y, mu) - mu - special.gammaln(y + 1))

    y = np.arange(50_000) % 17
    compiled = assert_agrees(likelihood, y, y + 0.5, summed=True)
    assert compiled.ir(y, y + 0.5).count("array.launch") == 1


def test_a_scalar_loop():
    assert_agrees(lambda n: sum(special.digamma(k + 0.5) * special.binom(n, k) for k in range(n)), 100)


def test_a_loop_that_warns_does_not_wait_for_the_gil():
    def truncating(n, x, log):
        log.append(1)
        return special.expn(n, x)

    arguments = np.full(20_000, 2.5), np.linspace(1, 2, 20_000)
    with pytest.warns(RuntimeWarning, match="truncated"):
        for log in ([], [0] * 100):
            assert_same(truncating(*arguments, []), fusile.jit(truncating, strict=True)(*arguments, log))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_distributions(name):
    law, count = getattr(stats, name), len(DISTRIBUTIONS[name][1].split())

    def each(x, shapes, scale):
        density = law.logpdf(x, *shapes) if name == "beta" else law.pdf(x, *shapes, scale=scale)
        return (
            (density, law.logpdf(x, *shapes, 0.25, scale), law.ppf(x, *shapes, loc=1, scale=scale)),
            (law.cdf(x, *shapes), law.sf(x, *shapes, loc=-1), law.cdf(0.3, *shapes)),
        )

    shapes = (np.array([0.5, 1, 4, -1]), 2)[:count]
    assert_agrees(each, EDGES[:, None], shapes, np.array([1, 2.5, 0, 1]), summed=True)


def test_a_missing_loop_costs_a_callout(monkeypatch):
    def walk(x):
        total = 0.0
        for step in range(300):
            total += special.i0e(step / 100) * np.sin(x + step).max()
        return total

    monkeypatch.setattr(foreign_loops, "binding", lambda foreign: None)
    assert_refused("no loop of `i0e`", walk, np.arange(500.0))
    compiled = assert_agrees(walk, np.arange(500.0), strict=False)
    assert "callout: this release of SciPy" in str(compiled.explain(np.arange(500.0)))
    assert_agrees(lambda x: special.gammaln(x) + special.ndtr(x), np.arange(1.0, 50))  # these need none


@pytest.mark.parametrize("name", ["gamma", "gammaln"])
def test_scipys_errstate_is_obeyed(name):
    def at_a_pole(x, function):
        return function(x) + 1

    arguments = np.array([-1.0, 1.0, 2.0]), getattr(special, name)
    compiled = assert_agrees(at_a_pole, *arguments)
    for _ in range(2):
        with special.errstate(singular="raise"), pytest.raises(special.SpecialFunctionError):
            compiled(*arguments)
        with special.errstate(singular="warn"), pytest.warns(special.SpecialFunctionWarning):
            compiled(*arguments)
        assert_agrees(compiled, *arguments)


def test_scipys_errstate_is_obeyed_inside_a_compiled_loop():
    def counts_poles(x):
        poles = total = 0.0
        for i in range(len(x)):
            if i % 1000 == 0:
                special.seterr(singular="raise" if i == 2000 else "ignore")
            try:
                total += min(special.gammaln(x[i]), 9.0)
            except special.SpecialFunctionError:
                poles += 1
        return poles, total

    x = np.arange(4000.0) % 2
    assert assert_agrees(counts_poles, x, strict=False)(x)[0] == 500
