import json
import re

import numpy as np
import pytest
from ir_programs import first_large, ranked, softmax
from samples import sample

import fusile

X = sample(5000)


def notes(text):
    """What `explain` says of each line, by the line's text."""
    found = re.findall(r"^ *\d+ \| *(.*)\n((?: *= .*\n)+)", text + "\n", re.M)
    return dict(found)


def test_lines_that_fuse_name_one_kernel_and_each_other():
    x = sample((130, 150))
    compiled = fusile.jit(softmax)
    first, second = notes(compiled.explain(x)).values()
    (kernel,) = set(re.findall(r"kernel_\w+", first + second))
    assert f"shared with line {softmax.__code__.co_firstlineno + 2}" in first
    assert f"func.func @{kernel}" in compiled.ir(x)


def test_library_calls_and_native_loops_are_named():
    assert "library call sorting.sort" in fusile.jit(ranked).explain(X)
    said = notes(fusile.jit(first_large).explain(sample((130, 150))))
    assert "native loop" in said["for i in range(len(x)):"]
    assert "native loop" not in said["total += x[i, j]"]


def centred(x):
    return x - x.mean()


def chatty(x):
    print("halfway")
    return np.sqrt(np.abs(x)) + 1


def analysis(x, settings, log):
    x[0] = 0
    a = np.exp(centred(x))
    log.append("started")
    gain = json.loads(settings)
    b = np.tanh(a * gain) + a
    print(b)
    for step in range(3):
        c = np.cos(a + step) * 2
        print(c.dtype)
    return chatty(c)


def test_every_line_that_python_runs_is_named_before_any_call(capsys):
    x, log = X.copy(), []
    said = notes(fusile.jit(analysis).explain(x, "2.0", log))
    assert (capsys.readouterr().out, log, x[0]) == ("", [], X[0])
    for line, reason in {
        "gain = json.loads(settings)": "`json.loads`",
        "print(b)": "`print`",
        "for step in range(3):": "inside it",
        "print(c.dtype)": "`print`",
        "return chatty(c)": "calls code that does not compile",
        'print("halfway")': "`print`",
    }.items():
        assert re.search(f"Python: .*{re.escape(reason)}", said[line]), line
    for line in (
        "a = np.exp(centred(x))",
        "return x - x.mean()",
        "c = np.cos(a + step) * 2",
        "return np.sqrt(np.abs(x)) + 1",
    ):
        assert "kernel_" in said[line] and "Python" not in said[line], line


@pytest.mark.parametrize(("settings", "verdict"), [("2.0", "kernel_"), ("null", "Python")])
def test_a_real_call_settles_what_depends_on_pythons_values(settings, verdict):
    compiled, line = fusile.jit(analysis), "b = np.tanh(a * gain) + a"
    origin = analysis.__code__.co_firstlineno + 4
    assert f"types that come from line {origin}" in notes(compiled.explain(X, settings, []))[line]
    if settings == "null":
        with pytest.raises(TypeError):
            compiled(X.copy(), settings, [])
    else:
        compiled(X.copy(), settings, [])
    assert verdict in notes(compiled.explain(X, settings, []))[line]


def branching(x):
    peak = np.abs(x).max()
    print(peak)
    if peak > 5:
        print("large")
    else:
        x = np.exp(x) + 1
        print("small")
    return np.sin(x) * 2


def test_both_sides_of_a_branch_on_data_are_explained():
    said = notes(fusile.jit(branching).explain(X))
    assert "`print`" in said['print("large")'] and "`print`" in said['print("small")']
    assert "kernel_" in said["x = np.exp(x) + 1"] and "kernel_" in said["return np.sin(x) * 2"]


def test_ir_shows_the_first_region_unless_strict():
    text = fusile.jit(analysis).ir(X, "2.0", [])
    assert "math.exp" in text and "math.tanh" not in text
    with pytest.raises(fusile.CompileError, match="json"):
        fusile.jit(analysis, strict=True).ir(X, "2.0", [])
    with pytest.raises(ValueError, match="no stage 'link'"):
        fusile.jit(analysis).ir(X, "2.0", [], stage="link")


class Model:
    def __init__(self):
        self.gain = 2.0

    def apply(self, x):
        return np.exp(x) * self.gain


@pytest.mark.parametrize(
    ("function", "args", "wanted"),
    [
        (Model().apply, [X], "kernel_"),
        (eval("lambda x: x + 1"), [X], "source is not available"),
        (np.exp, [X], "not a Python function"),
        (softmax, [X], "Python runs it for these arguments"),
        (lambda x: x, [X], "too little work"),
    ],
)
def test_explain_covers_whatever_can_be_decorated(function, args, wanted):
    said = fusile.jit(function).explain(*args)
    assert wanted in said
