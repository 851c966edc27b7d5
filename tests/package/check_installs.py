"""Builds the distributions, and uses them outside the checkout, in new environments with no extras.

It needs a package index, so only `make test-package` runs it. The git URL installs the latest commit.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest

from fusile import __version__

ROOT = Path(__file__).parents[2]

SOFTMAX = """
import sys

import numpy as np

import fusile


@fusile.jit(strict=True)
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


assert fusile.__file__.startswith(sys.prefix)
x = np.random.default_rng(0).normal(size=(500, 300))
np.testing.assert_allclose(softmax(x), softmax.__wrapped__(x), rtol=1e-13)
print("compiled" if "xdsl" in sys.modules else "cached")
softmax.explain(x).save("softmax.html")
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The wheel is built from the source distribution."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(dist):
    return dist / f"fusile-{__version__}-py3-none-any.whl"


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory, wheel):
    """The folder of the new environment's programs."""
    venv.create(folder := tmp_path_factory.mktemp(request.param))
    source = wheel if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--no-compile", source], check=True, cwd=folder, env=own_environment())
    return folder / "bin"


def own_environment(**more):
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | more


@pytest.fixture
def run(installed, tmp_path):
    def run(program, *arguments):
        variables = own_environment(FUSILE_CACHE_DIR=str(tmp_path / "cache"))
        command = [installed / program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return run


def tracked(folder):
    listed = subprocess.run(["git", "ls-files"], cwd=folder, check=True, capture_output=True, text=True)
    return set(listed.stdout.splitlines())


def test_the_source_distribution_holds_the_project_and_nothing_else(dist):
    with tarfile.open(dist / f"fusile-{__version__}.tar.gz") as archive:
        assert {name.partition("/")[2] for name in archive.getnames()} == tracked(ROOT) | {"PKG-INFO"}


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == tracked(ROOT / "src")


def test_a_function_compiles_and_then_comes_from_the_cache(run, tmp_path):
    (tmp_path / "softmax.py").write_text(SOFTMAX)
    assert run("python", "softmax.py") == (0, "compiled\n", "")
    assert run("python", "softmax.py") == (0, "cached\n", "")
    assert "kernel_" in (tmp_path / "softmax.html").read_text(encoding="utf-8")


def test_a_script_runs_as_machine_code(run, tmp_path):
    shutil.copy(ROOT / "examples" / "regression.daph", tmp_path)
    command = [sys.executable, "-m", "fusile", "run", "regression.daph"]
    in_the_checkout = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
    status, output, errors = run("fusile", "run", "--explain", "asm", "regression.daph")
    assert (status, output) == (0, in_the_checkout.stdout)
    assert "kernel_" in errors


def test_info_says_what_to_install_for_devices(run):
    status, output, _ = run("fusile", "info")
    assert status == 0
    assert all(words in output for words in ("machine code", 'install "cuda-bindings', 'install "pyopencl'))


@pytest.mark.parametrize(
    ("extra", "options", "source"),
    [
        ("data", [], 'print({"a": [1, 2]});'),
        ("data", [], 'print(readMatrix("a.csv"));'),
        ("data", [], 'write([1, 2], "a.parquet");'),
        ("dask", ["--distributed"], "print(1);"),
        ("cuda", ["--cuda"], "print(1);"),
        ("opencl", ["--opencl"], "print(1);"),
    ],
)
def test_a_missing_extra_is_named(run, tmp_path, extra, options, source):
    (tmp_path / "a.csv").write_text("1,2\n")
    (tmp_path / "script.daph").write_text(source)
    status, _, errors = run("fusile", "run", *options, "script.daph")
    assert status != 0
    package = {"data": "duckdb", "cuda": "cuda-bindings", "opencl": "pyopencl"}.get(extra, extra)
    assert "`pip install " in errors and f'"{package}' in errors
    assert "Traceback" not in errors
