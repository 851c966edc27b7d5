"""`explain` leads to the fix: the hottest obstacle, and what real calls have shown."""

import inspect
import json
import pickle
import re
import weakref
import zlib

import numpy as np
import pytest
from agreement import programs
from scipy import optimize

import fusile

X = np.linspace(1, 2, 5000)


def line_of(function, fragment):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if fragment in line)


def head(text):
    return text.partition("\n\n")[0]


def checksums(x, rounds):
    print("starting")
    for _ in range(rounds):
        json.dumps(1)
    total = 0.0
    for i in range(len(x)):
        if i % 1000 == 0:
            print(i)
        total += x[i] * zlib.adler32(b"", i)
    return total


@pytest.mark.parametrize(("rounds", "obstacle"), [(3, "zlib.adler32"), (10**6, "json.dumps")])
def test_the_headline_names_the_obstacle_in_the_hottest_loop(rounds, obstacle):
    headline, advice, *_ = fusile.jit(checksums).explain(X, rounds).splitlines()
    assert f":{line_of(checksums, obstacle)}, in its hottest loop: `{obstacle}`" in headline
    assert "outside the loop" in advice


def test_an_obstacle_in_a_helper_is_as_hot_as_its_call():
    def run(x):
        print("starting")
        for _ in range(10):
            checksums(x, 2)

    assert "`zlib.adler32`" in head(fusile.jit(run).explain(X))


def test_a_loop_that_only_a_call_can_judge_is_pointed_out():
    def summed(text):
        total, values = 0.0, np.array(json.loads(text))
        for i in range(1000):
            total += values[i % 2]
        return total

    compiled = fusile.jit(summed)
    assert "Call the function" in head(compiled.explain("[1, 2]"))
    compiled("[1, 2]")
    assert "at most once in a call" in head(compiled.explain("[1, 2]"))


def test_callouts_are_counted(capsys):
    def noisy(x):
        total = 0.0
        for i in range(len(x)):
            total += np.sin(x[i]) * np.cos(x[i])
            if i % 1000 == 999:
                print(i)
        return total

    compiled = fusile.jit(noisy)
    compiled(X), compiled(X)
    said = compiled.explain(X)
    assert re.search(r"callout: `print`.*\n.*called out 10 times", said)
    assert "fewer trips" in head(said) and "inside it" not in said


def test_exits_are_counted():
    def powers(out, base):
        out[0] = 1
        out[1] = base * base * base * base > 0

    def power(base):
        return base * base * base * base

    for function, args in ((powers, [np.zeros(2)]), (power, [])):
        compiled = fusile.jit(function, strict=True)
        for base in (2, 10**6, 10**6, 3):
            compiled(*args, base)
        assert "Python took over 2 times from test_advice.py" in head(compiled.explain(*args, 2))


def cost(p, x):
    return np.sum((x - p[0]) ** 2)


def test_callbacks_are_shown():
    def fit(x):
        return optimize.minimize(cost, [0.0], args=(x,)).nfev

    compiled = fusile.jit(fit)
    assert "compiled by itself" in head(compiled.explain(X))
    calls = compiled(X)
    said = compiled.explain(X)
    assert (
        f"callback cost (test_advice.py:{cost.__code__.co_firstlineno}) is compiled, and ran {calls} times"
        in said
    )
    assert re.search(r"return np.sum\(\(x - p.*\n( *=.*\n)* *= kernel_", said)
    assert "<p>The callback cost" in said._repr_html_()


GAIN = 2.0


def test_it_says_why_a_function_was_compiled_again(monkeypatch):
    def scale(x, absolute=False):
        return (np.abs(x) if absolute else x) * GAIN

    compiled = fusile.jit(scale, strict=True)
    compiled(X[:4]), compiled(X), compiled(X.astype(np.float32)), compiled(X, True), compiled(X, False)
    monkeypatch.setitem(globals(), "GAIN", 2)
    compiled(X)
    assert re.findall("compiled again, because (.*)", compiled.explain(X)) == [
        "`x` has the shape (5000,), and the code relied on something about (4,).",
        "`x` has the dtype float32, not float64.",
        "other arguments were given, or given by name.",
        "`absolute` is False, not True.",
        "`GAIN` has the type int, not float.",
    ]


def test_it_tells_numpys_numbers_from_pythons():
    compiled = fusile.jit(lambda x, gain: x * gain, strict=True)
    compiled(X, 2), compiled(X, np.int64(2))
    assert "`gain` has the type int64, not int." in compiled.explain(X, 2)


def test_slight_work_is_mentioned_once():
    def chatty(a, b):
        c = a + b
        print(c)
        d = a * b
        print(d)
        return a - b

    said, first = fusile.jit(chatty).explain(1.0, 2.0), chatty.__code__.co_firstlineno
    assert said.count("too little work") == 1 and f"lines {first + 1}, {first + 3}, {first + 5}," in said


def test_no_array_or_record_is_called_a_list():
    def lengths(names, path):
        rows, total = np.load(path), 0
        for i in range(len(names)):
            rows["x"] = i
            total += len(names[i])
            print(total)

    said = fusile.jit(lengths).explain(np.array(["a", "bc"]), "rows.npy")
    assert "an array of dtype <U2" in said and not re.search("(a|its) (list|number)", said)


class Model:
    gain = 2.0

    @fusile.jit(strict=True)
    def apply(self, x):
        """Amplifies."""
        return np.exp(x) * self.gain


def test_a_method_is_bound():
    model = Model()
    assert model.apply.explain(X) == Model.apply.explain(model, X) == model.apply.explain(model, X)
    assert "compiled whole" in model.apply.explain(x=X) and "math.exp" in model.apply.ir(X)


def test_a_bound_method_is_like_any_other():
    model = Model()
    method = model.apply
    assert inspect.ismethod(method) and list(inspect.signature(method).parameters) == ["x"]
    assert (method.__self__, method.__func__) == (model, Model.apply)
    assert (method.__name__, method.__doc__, method.__module__) == ("apply", "Amplifies.", __name__)
    assert {method: 1}[model.apply] and method != Model().apply
    assert weakref.WeakMethod(method)() == method
    assert pickle.loads(pickle.dumps(method))(X)[0] == method(X)[0] == pytest.approx(2 * np.e)
    outer = fusile.jit(lambda function, x: function(x) + 1, strict=True)
    assert outer(method, X)[0] == method(X)[0] + 1 and programs(outer)


def test_a_change_in_a_lists_items_is_named():
    def total(items):
        return sum(each * 2 for each in items)

    compiled = fusile.jit(total)
    compiled([1] * 1000)
    compiled([1.5] * 1000)
    assert "because `items[0]` has the type float, not int" in compiled.explain([1] * 1000)
