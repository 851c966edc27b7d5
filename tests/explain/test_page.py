import copy
import functools
import html
import json
import os
import pickle
import re
import runpy
import string
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fusile
from fusile import cli, pipeline

NOTEBOOK = string.Template((Path(__file__).parent / "notebook.html").read_text())
HOSTILE = "<img src=x onerror=top.injected=1>&amp;\"'"
PROGRAM = f"""
import numpy as np

def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))  # </code></style><script>top.injected=1</script>{HOSTILE}
    return e / e.sum(axis=1, keepdims=True)

def noisy(x, make):
    noise = make(x.shape)
    for _ in range(3):
        x = softmax(x + noise)
    return np.sort(x, axis=1)
"""


@pytest.fixture(scope="module")
def functions(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / f"{HOSTILE}.py"
    path.write_text(PROGRAM)
    return runpy.run_path(str(path))


@pytest.fixture(scope="module")
def profiled(functions):
    compiled, x = fusile.jit(functions["noisy"], profile=True), np.ones((400, 500), np.float32)
    make = functools.partial(np.resize, 0.5)
    assert "explain it again" in compiled.explain(x, make)._repr_html_()
    compiled(x, make)
    compiled(x, make)
    return compiled.explain(x, make)


def words(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", markup, flags=re.S)).split())


def test_a_whole_function(functions, tmp_path):
    compiled, x = fusile.jit(functions["softmax"]), np.ones((1000, 1000), np.float32)
    explanation, stage = compiled.explain(x), compiled.ir(x, stage="fuse")
    x.resize(0, refcheck=False)  # the page is made later, and must not depend on the argument
    explanation.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    # Five operations read x or a temporary five times and write three, with four columns of 4 kB.
    assert "32 MB unfused, in 5 steps 8 MB fused, in 1 step 24 MB" in words(page)
    assert html.escape(stage, quote=False) in page
    assert all(name in words(page) for name in pipeline.STAGES) and ".globl" in page
    assert "x 1000\N{MULTIPLICATION SIGN}1000 float32" in page and "jit(profile=True)" in page

    assert isinstance(explanation, str) and explanation.startswith("softmax: compiled whole\n")
    assert type(pickle.loads(pickle.dumps(explanation))) is str
    assert json.loads(json.dumps(explanation)) == copy.deepcopy(explanation) == f"{explanation}"


def test_regions_that_only_a_call_reveals(profiled):
    page = words(profiled._repr_html_())
    assert "loop at line 10, 3 trips" in page and "in the next trip" in page
    assert re.search(r"noise = make\(x.shape\) Python: ", page)
    assert re.search(r"library call sorting.sort 12 [\d.]+ .?s \d+% 2 ", page)
    assert "over 2 calls" in page and re.search(r"memory [\d.,]+ GB/s.* float64 [\d.,]+ GFLOP/s", page)


def test_what_python_runs_has_a_page_too():
    assert "is not a Python function" in fusile.jit(np.sum).explain(1)._repr_html_()
    assert "lambda: print(1)" in words(fusile.jit(lambda: print(1)).explain()._repr_html_())


def test_scripts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = "X = rand(1000, 1000, 0.0, 1.0, 1.0, 1);\nfor (i in 1:5)\n X = exp(X) / sum(exp(X), 0);\n"
    (tmp_path / "s.daph").write_text(script + 'print(sum(X) + "<b>");\nprint(X[$row, 0]);')

    def run(*options, row=0):
        return cli.main(["run", *options, "s.daph", f"row={row}"]), *capsys.readouterr()

    assert run() == run("--report", "plain.html")  # the second would otherwise come from the cache
    page = (tmp_path / "plain.html").read_text(encoding="utf-8")
    assert re.search(r"sum\(exp\(X\), 0\); \d+ kernel_\w+", words(page)) and '"&lt;b&gt;"' in page
    assert "library call daphne.random" in page and "linalg.generic" in page and "add --profile" in page

    assert run("--report", "failed.html", "--profile", row=5000)[0] == 3
    page = (tmp_path / "failed.html").read_text(encoding="utf-8")
    assert "until it failed: row 5000" in page and 'class="roofline"' in page

    for path in ("missing/page.html", ".", "s.daph"):
        status, output, errors = run("--report", path)
        assert (status, output) == (1, "") and "report" in errors


@pytest.mark.needs("chromium-headless-shell")
def test_in_a_browser(profiled, tmp_path):
    """Saved, and twice in a notebook that has styles of its own: once in a light cell, and once in a dark."""
    profiled.save(tmp_path / "saved.html")
    saved = html.escape((tmp_path / "saved.html").read_text(encoding="utf-8"))
    (notebook := tmp_path / "notebook.html").write_text(
        NOTEBOOK.substitute(saved=saved, fragment=profiled._repr_html_()), encoding="utf-8"
    )
    flags = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'browser'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium-headless-shell", *flags, "--dump-dom", notebook.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    found = json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', dom, re.S)[1]))
    assert not found["leaks"] and not found["injected"]
    assert [each["ink"] for each in found["reports"]] == [
        "rgb(0, 0, 0)",
        "rgb(255, 255, 255)",
        "rgb(0, 0, 0)",
    ]
    for report in found["reports"]:
        assert (report["foreign"], report["overflows"], report["clipped"]) == (0, False, 0)
        assert report["points"] >= 1 and report["tints"] >= 3 and report["alignment"] == "left"
        assert f"{HOSTILE}.py" in report["text"] and f"</script>{HOSTILE}" in report["text"]
