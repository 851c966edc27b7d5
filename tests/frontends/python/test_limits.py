"""Functions that are long, deep, or that multiply as they are traced."""

import io
import runpy
import sys

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_refused, programs

import fusile
from fusile.analysis.aliasing import Aliases
from fusile.frontends.python import limits, tracer
from fusile.passes.products import chains

X = np.linspace(0.0, 1.0, 20)


@pytest.fixture
def define(tmp_path):
    def define(lines, helpers=()):
        path = tmp_path / f"program{len(list(tmp_path.iterdir()))}.py"
        path.write_text(
            "\n".join(["import numpy as np", *helpers, "def f(x, n):", *(f" {x}" for x in lines)])
        )
        return runpy.run_path(str(path))["f"]

    return define


def nested(headers, body):
    return [" " * depth + line for depth, lines in enumerate([*headers, body]) for line in lines]


def calls_of(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **named: calls.append(None) or original(*args, **named))
    return calls


DOUBLING = ["def h0(x): return x + 1", *(f"def h{k + 1}(x): return h{k}(h{k}(x))" for k in range(12))]
SUMS = [[f"s{k} = 0", f"for i{k} in range(n):"] for k in range(15)]
TYPES = [f"a{k} = 1 if x[{k}] > 0.5 else 2.5" for k in range(16)]
MULTIPLYING = {
    "inlining": (["return h12(x)"], DOUBLING),
    "unrolling": (
        ["t = (1, 2.0, x, x[:, None]) * 2", *nested([["for a in t:"]] * 3, ["x = x + a"]), "return x"],
        [],
    ),
    "nested sums": ([*nested(SUMS, [f"s{k} += x[0]" for k in range(15)]), "return s0"], []),
    "types": ([*TYPES, f"return x + max({', '.join(f'a{k}' for k in range(16))})"], []),
}


@pytest.mark.parametrize("kind", MULTIPLYING)
def test_a_function_that_multiplies_is_traced_once_and_runs_as_it_is(kind, define, monkeypatch):
    monkeypatch.setattr(limits, "FREE_VISITS", 100)
    monkeypatch.setattr(limits, "VISITS_PER_NODE", 2)
    function, traces = define(*MULTIPLYING[kind]), calls_of(monkeypatch, tracer.Tracer, "__init__")
    assert_refused(limits.GROWS_TOO_MUCH, function, X, 1)
    assert len(traces) == 2  # one for `strict=True`


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        pytest.param(
            ["return " + " + ".join(["x"] * 2500)],
            limits.TOO_DEEP,
            marks=pytest.mark.skipif(sys.version_info >= (3, 14), reason="it builds deeper trees"),
        ),
        (["return x" + ".copy()" * 400], limits.TOO_DEEP),
        (
            ["if x[0] > 9: x = -x", *(f"elif x[1] > {k}: x = x + {k}" for k in range(150)), "return x"],
            limits.TOO_DEEP,
        ),
        (["x = x + 1"] * 2000 + ["return x"], limits.TOO_LONG),
        (["t = (x,)", *["t = t, t"] * 40, "return np.add(x, len(t))"], "a long list"),
    ],
    ids=["sum", "methods", "elif", "long", "tuples"],
)
def test_past_a_limit_numpy_runs(lines, reason, define, monkeypatch):
    monkeypatch.setattr(limits, "MOST_NODES", 6000)
    with pytest.raises(fusile.CompileError, match=reason):
        fusile.jit(define(lines), strict=True)(X, 1)
    np.testing.assert_array_equal(fusile.jit(define(lines))(X, 1), define(lines)(X, 1))


def test_within_the_limits_it_compiles(define):
    branches = ["if x[0] > 9: y = -1.0", *(f"elif x[1] > {-k}: y = {k}.0" for k in range(-50, 1))]
    ranks = "z = x.reshape((1,) * 61 + (2, 5, 2)).sum(axis=-2)"
    assert_agrees(define([*branches, ranks, "return z, " + " + ".join(["y"] * 600)]), X, 1, summed=True)


@pytest.mark.parametrize(
    ("line", "owner", "name", "stage"),
    [
        ("x[{k}] += x[{k} + 1]; x[:, {k}] = 1", Aliases, "may_overlap", "fuse"),
        ("x = x @ n", chains, "_own_cost", "represent"),
    ],
)
def test_passes_do_linear_work(line, owner, name, stage, define, monkeypatch):
    calls, counts = calls_of(monkeypatch, owner, name), []
    for length in (40, 120):
        function = define([*(line.format(k=k) for k in range(length)), "return x"])
        fusile.jit(function, strict=True).ir(np.ones((200, 200)), np.ones((200, 200)), stage=stage)
        counts.append(len(calls) - sum(counts))
    assert 0 < counts[1] < 5 * counts[0]


def test_a_long_run_that_is_not_worth_compiling_is_not_traced_from_every_statement(define, monkeypatch):
    traced = calls_of(monkeypatch, tracer.Tracer, "arrive_at")
    assert_agrees(
        define(["k = n", *["k = k & 7"] * 80, "return repr(k)"]), X, 1, strict=False, native=Native.ANY
    )
    assert len(traced) < 20 * 80


def test_an_integer_that_has_outgrown_a_word_is_not_compiled_for_each_of_its_values():
    def scaled(x, total):
        return np.sqrt(x * (total % 7) + 1).sum()

    compiled, x = fusile.jit(scaled), np.ones(4096)
    for total in 3, *range(2**70, 2**70 + 20):
        assert compiled(x, total) == pytest.approx(scaled(x, total))
    assert len(programs(compiled)) == 5
    assert_agrees(compiled, x, 4, summed=True, native=Native.ALL)


def test_integers_that_are_too_long_to_print():
    def scaled(x, total, log):
        for i in range(len(x)):
            other = total if x[i] > 0 else 10**5000
            x[i] = x[i] * (other % 7) + (other is None)
            if i == 2000:
                log.write(".")
        return total + 1, other

    compiled = fusile.jit(scaled)
    for total in 3, 10**6000, 10**6000 + 1, 10**6000:
        got, wanted = np.arange(4096.0) % 3, np.arange(4096.0) % 3
        assert compiled(got, total, io.StringIO()) == scaled(wanted, total, io.StringIO())
        assert np.array_equal(got, wanted)
    assert "scaled" in compiled.explain(got, total, io.StringIO())
    assert fusile.jit(lambda x, n: (x * (n % 7), n), strict=True)(got, total)[1] == total
