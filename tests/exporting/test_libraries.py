"""The example's libraries, header and wheel, used as they would be where there is no Fusile."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import fusile
from fusile import cli
from fusile.exporting import binding
from fusile.lowlevel.machines import host_architecture, host_machine

pytestmark = pytest.mark.needs("cc", "ar")
on_x86 = pytest.mark.skipif(host_architecture() != "x86_64", reason="it is about the levels of x86-64")

EXAMPLE = Path(__file__).parents[2] / "examples" / "export"
BAD_CALLS = Path(__file__).with_name("bad_calls.c")
PRINTED = "0.090 0.245 0.665 \n0.333 0.333 0.333 \n4, and last 7\nsoftmax takes (x: float32[:, :])\n"


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build(source, folder, *libraries):
    strict = "-std=gnu99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wl,--fatal-warnings"
    libraries = libraries or ["signals/libsignals.a"]
    run("cc", *strict, source, "-I", "signals", *libraries, "-lm", "-pthread", "-o", "program", cwd=folder)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "export")
    assert cli.main(["export", str(folder / "functions.py"), str(folder / "signals")]) == 0
    return folder


@pytest.mark.parametrize("libraries", [(), ("-L", "signals", "-lsignals")], ids=["static", "shared"])
def test_the_c_example(folder, libraries):
    build("main.c", folder, *libraries)
    assert run("./program", cwd=folder, LD_LIBRARY_PATH="signals") == PRINTED


def test_the_wheel_needs_only_numpy(folder, tmp_path):
    pytest.importorskip("setuptools", "70.1")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=folder)
    (wheel,) = (folder / "dist").iterdir()
    assert wheel.name.startswith("signals-1.0-py3-none-linux_")
    with zipfile.ZipFile(wheel) as files:
        files.extractall(tmp_path)
    for each in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / each.name).symlink_to(each)
    program = "import numpy, signals; print(signals.softmax(numpy.ones((1, 4), 'f')).tolist())"
    assert run(sys.executable, "-S", "-E", "-c", program, cwd=tmp_path) == "[[0.25, 0.25, 0.25, 0.25]]\n"


@pytest.mark.needs("nm")
def test_it_shows_only_its_functions_and_needs_only_the_c_library(folder):
    shown, needed = (
        run("nm", "-D", "-j", which, "signals/libsignals.so", cwd=folder).split()
        for which in ("--defined-only", "--undefined-only")
    )
    assert shown == [f"signals_{name}" for name in ("build", "cpu", "error", "free", "smooth", "softmax")]
    assert [each for each in needed if re.search("Py|LLVM|fusile", each)] == []


def test_the_header_has_the_bindings_numbers(folder):
    header = (folder / "signals" / "signals.h").read_text()
    statuses, dtypes = (
        re.findall(r"FUSILE_(\w+)", each) for each in re.findall(r"enum \w+ {(.*?)}", header, re.S)
    )
    assert statuses == [each.name for each in binding.Status]
    assert dtypes == ["NONE", *(each.name.upper() for each in binding.DTYPES)]


def test_bad_calls_and_a_fork(folder):
    build(BAD_CALLS, folder)
    printed = run("./program", cwd=folder, FUSILE_NUM_THREADS="3")
    assert printed == f"{host_machine().name} 0\n1 1 1 1 1 2 2 7\nchild 0\n"


@on_x86
@pytest.mark.needs("qemu-x86_64-static")
@pytest.mark.parametrize("cpu, level", [("qemu64", "sse2"), ("SandyBridge", "sse2"), ("Haswell", "avx2")])
def test_the_level_is_chosen_where_it_runs(folder, cpu, level):
    build(BAD_CALLS, folder)
    assert run("qemu-x86_64-static", "-cpu", cpu, "./program", cwd=folder).startswith(f"{level} 0\n")


@on_x86
@pytest.mark.needs("qemu-x86_64-static")
def test_a_cpu_below_the_lowest_level_gets_an_error(tmp_path):
    assert (
        cli.main(["export", str(EXAMPLE / "functions.py"), str(tmp_path / "signals"), "--cpus", "avx2"]) == 0
    )
    build(BAD_CALLS, tmp_path)
    assert run("qemu-x86_64-static", "-cpu", "qemu64", "./program", cwd=tmp_path).startswith("none 9\n")


def test_two_libraries_serve_one_program_from_threads_and_forks(folder):
    fusile.export(
        runpy.run_path(str(EXAMPLE / "functions.py"))["EXPORTS"], folder / "twin", cpus=host_machine().name
    )
    archives = "-Wl,--whole-archive", "signals/libsignals.a", "twin/libtwin.a", "-Wl,--no-whole-archive"
    for libraries in archives, ("signals/libsignals.so", "twin/libtwin.so"):
        build(Path(__file__).with_name("busy_threads.c"), folder, "-I", "twin", *libraries)
        assert (
            run("./program", cwd=folder, LD_LIBRARY_PATH="signals:twin", FUSILE_NUM_THREADS="3")
            == "0 faults\n"
        )


@on_x86
@pytest.mark.needs("aarch64-linux-gnu-ld", "aarch64-linux-gnu-nm")
def test_another_architecture(tmp_path):
    assert (
        cli.main(["export", str(EXAMPLE / "functions.py"), str(tmp_path / "arm"), "--cpus=neon,dotprod"]) == 0
    )
    assert sorted(each.name for each in (tmp_path / "arm").glob("[!.]*")) == ["arm.h", "libarm.a"]
    run("aarch64-linux-gnu-ld", "-shared", "-u", "arm_softmax", "arm/libarm.a", "-o", "arm.so", cwd=tmp_path)
    symbols = run("aarch64-linux-gnu-nm", "-D", "arm.so", cwd=tmp_path)
    assert (
        "T arm_softmax" in symbols
        and "U getauxval" in symbols
        and not re.search(r"U (arm|Py|fusile)", symbols)
    )


def test_the_command_reports_in_one_line(tmp_path, capsys):
    (tmp_path / "empty.py").write_text("")
    assert cli.main(["export", str(tmp_path / "empty.py"), str(tmp_path / "lib")]) == 1
    assert re.fullmatch("fusile: error: .* must define EXPORTS.*\n", capsys.readouterr().err)
