"""Calls that NumPy's releases answer differently. `make test-oldest` and `make test-newest` run them too."""

import numpy as np
import pytest
from agreement import Native, assert_agrees

from fusile.library import releases

EDGES = np.array([-np.inf, -0.0, 4.0, np.inf])
SINGLES, BYTES, FLAGS = np.array([0.1, 2.5, 7], "f4"), np.array([3, 200, 1], "u1"), np.array([True, False])
COLUMNS = np.asfortranarray(np.arange(24.0).reshape(2, 3, 4) ** 2 % 11)

CASES = {
    "positive": (lambda a: (+a, np.clip(a)), FLAGS),
    "outer": (lambda a, n: (np.add.outer(a, n), np.multiply.outer(0.5, a), np.add.outer(n, n)), SINGLES, 2),
    "infinite ends": (lambda x: (np.linspace(x, x, 3, retstep=True), np.logspace(x, x, 3)), np.inf),
    "order of linspace": (lambda a: np.linspace(a, 2, 3, retstep=True), COLUMNS[0]),
    "reciprocal of zero": (lambda z: (np.reciprocal(z), z**-1), np.array([0, 2 + 1j])),
    "i0": (lambda x: np.i0(x), np.array([-np.inf, 0.5, 20, 712])),
    "unwrap": (lambda a, m: (np.unwrap(a), np.unwrap(m), np.unwrap(m, axis=0)), BYTES, COLUMNS[0]),
    "unwrap in three axes": (lambda a: np.unwrap(a, axis=0), COLUMNS.copy()),
    "gradient": (lambda a, x: np.gradient(a, x), SINGLES, np.array([2**60 + 3, 2**60 + 1, 0])),
    "where": (lambda a, n: np.where(a > 2, a, n), BYTES, 300),
    "where with room": (lambda a, n: np.where(a > 2, a, n), BYTES, 255),
    "choose": (lambda a, n: np.choose(a % 2, [a, n]), BYTES, 300),
    "count": (lambda a: (np.count_nonzero(a), np.count_nonzero(a, 0)), SINGLES),
    "wider exponent": (lambda a, n: a**n, SINGLES, np.float64(2)),
    "boolean base": (lambda a: a**2.0, FLAGS),
    "root": (lambda a: np.power(a, 0.5), EDGES),
    "root by operator": (lambda a: a**0.5, EDGES),
    "round integers": (lambda a: a.round(1), BYTES),
    "round complex": (lambda a: np.round(a * 1.5j), COLUMNS),
    "quantile": (lambda a: np.quantile(a, 0.3), SINGLES),
    "whole quantile": (lambda a: np.quantile(a, 0), EDGES),
    "sinc": (lambda a: np.sinc(a), np.zeros(3, "f2")),
    "size": (lambda a: np.size(a, (0, 1)), COLUMNS),
    "take along": (lambda a: np.take_along_axis(a, a % 2), BYTES),
    "trim": (lambda a: np.trim_zeros(a, axis=0), BYTES),
}
RARE = {
    "empty truth": (lambda a: bool(a), EDGES[:0]),
    "empty norm": (lambda a: np.linalg.norm(a, np.inf), EDGES[:0]),
    "one observation": (lambda a: np.cov(a, rowvar=False), EDGES[None, 1:3]),
    "union with a number": (lambda a: np.union1d(a, 7), BYTES),
}


@pytest.mark.parametrize("name", CASES)
def test_compiled_code_follows_the_installed_release(name):
    assert_agrees(*CASES[name])


@pytest.mark.parametrize("name", RARE)
def test_rare_input_gets_its_answer(name):
    assert_agrees(*RARE[name], strict=False, native=Native.ANY)


def test_releases_compare_by_number(monkeypatch):
    monkeypatch.setattr(releases, "_INSTALLED", np.lib.NumpyVersion("2.10.0rc1"))
    assert [releases.numpy_is_from(each) for each in ("2.4.1", "2.10", "2.10.1")] == [True, True, False]
