"""A decorated function stands in for the original wherever that could go."""

import asyncio
import functools
import gc
import inspect
import linecache
import subprocess
import sys
import weakref

import numpy as np
import pytest
from agreement import assert_agrees, assert_refused, assert_same
from watching import assert_compiled, programs

import fusile

X = np.arange(5000.0)


@fusile.jit(strict=True)
def doubled(x, by=2):
    """Twice as much."""
    return x * by


def plain(x):
    return x + 1


def test_name_docstring_and_signature_are_kept():
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice as much.")
    assert str(inspect.signature(doubled)) == "(x, by=2)"


def test_every_kind_of_method():
    class Shape:
        scale = 3

        @fusile.jit(strict=True)
        def method(self, x):
            return x * self.scale + self.static(x) + doubled(x)

        @fusile.jit(strict=True)
        @classmethod
        def of_class(cls, x):
            return x * cls.scale

        @staticmethod
        @fusile.jit(strict=True)
        def static(x):
            return -x

        def undecorated(self, x):
            return x - self.scale

    assert_same(X * 4, Shape().method(X))
    assert_same(X * 3, Shape.of_class(X))
    assert_agrees(Shape().undecorated, X)


def define_in_cell(text, namespace, monkeypatch):
    """As IPython does: the text is in `linecache`, under a name that no file has."""
    name = f"<ipython-input-{len(namespace)}>"
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
    exec(compile(text, name, "exec"), namespace)


def test_notebook_cells_may_redefine_a_helper(monkeypatch):
    namespace = {"np": np}
    define_in_cell("def helper(x):\n    return x + 1\n", namespace, monkeypatch)
    define_in_cell("def f(x):\n    return np.sqrt(helper(x))\n", namespace, monkeypatch)
    compiled = assert_agrees(namespace["f"], X)
    define_in_cell("def helper(x):\n    return x * 4\n", namespace, monkeypatch)
    assert_same(np.sqrt(X * 4), compiled(X))


def test_text_that_has_changed_is_not_used(monkeypatch):
    define_in_cell("def f(x):\n    return x + 1\n", namespace := {}, monkeypatch)
    linecache.cache[namespace["f"].__code__.co_filename][2][1] = "    return x + 2\n"
    assert_refused("has changed", namespace["f"], X)


def test_a_function_without_source_runs_between_regions():
    hidden = eval("lambda x: x + 1")
    assert_refused("source", hidden, X)

    def f(x):
        return np.sqrt(hidden(x * 2 + 1) * 3)

    assert_compiled(assert_agrees(f, X, strict=False), "return")


def test_a_function_that_reads_its_own_frame_is_left_alone():
    def f(x):
        y = x * 2 + 1
        return locals()

    assert_refused("own frame", f, X)


def test_an_array_can_be_resized_in_place():
    def f(x):
        y = x * 2 + x * x
        y.resize(3)
        return y

    assert_refused("resize", f, X)


def test_arguments_are_not_kept_alive():
    def f(x):
        return repr(np.sum(x * x)), x[1:] * 2

    compiled, x = fusile.jit(f), X.copy()
    compiled(x)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_other_callables_still_work():
    async def later(x):
        return x + 1

    assert_same(X + 1, asyncio.run(fusile.jit(later)(X)))
    assert_same(X + 1, fusile.jit(functools.partial(plain, X))())


@pytest.mark.parametrize("body", ["return np.sum(x * x)", "return [helper(x), repr(np.sum(x * x))]"])
def test_a_warm_start_does_not_import_the_compiler(tmp_path, body):
    (script := tmp_path / "script.py").write_text(
        "import sys, numpy as np, fusile\n"
        "def helper(x):\n    return str(np.max(x + 1))\n"
        f"@fusile.jit\ndef f(x):\n    {body}\n"
        "print([f(np.ones(5000)) for _ in range(3)], 'xdsl' in sys.modules)\n"
    )
    cold, warm = (subprocess.check_output([sys.executable, script], text=True) for _ in range(2))
    assert "True" in cold
    assert warm == cold.replace("True", "False")


@pytest.mark.parametrize("error", [AttributeError, TypeError, ValueError, RuntimeError])
def test_another_librarys_array_on_the_cpu_does_not_ask_for_a_gpu(error):
    class LikeJax:
        def __array__(self, dtype=None, copy=None):
            return X

        @property
        def __cuda_array_interface__(self):
            raise error("only for buffers on a GPU")

    def f(other, held):
        x = np.asarray(other) + np.asarray(held["x"])
        return np.sqrt(x * x + 1).sum()

    compiled, arguments = fusile.jit(f), (LikeJax(), {"x": LikeJax()})
    assert compiled(*arguments) == pytest.approx(f(*arguments))
    assert programs(compiled) and "cuda" not in compiled.explain(*arguments).lower()
