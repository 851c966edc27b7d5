"""The real `perf` and the real GDB, on code that comes from the disk cache."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fusile.runtime import loader, symbols

PROGRAM = """
import os, sys, time
import numpy as np
import fusile

os.environ["FUSILE_CACHE_DIR"] = os.path.join(os.path.dirname(__file__), "cache")

@fusile.jit(strict=True, threads=1)
def wavés(x):
    return np.sin(np.exp(x)).sum()

x = np.ones(1 << 18)
assert np.isclose(wavés(x), x.size * np.sin(np.e))
if sys.argv[1] == "explain":
    print(wavés.explain(x))
    sys.exit()
assert "xdsl" not in sys.modules
if child := sys.argv[1] == "fork" and os.fork():
    sys.exit(os.waitpid(child, 0)[1])
print("processes", os.getpid(), os.getppid() if sys.argv[1] == "fork" else "", flush=True)
start = time.process_time()
while time.process_time() < start + 0.1:
    wavés(x)
"""

maps = []  # of the processes that a test has run


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Its path, and the name of its kernel, which has been cached with no variable set."""
    path = tmp_path_factory.mktemp("symbols") / "program.py"
    path.write_text(PROGRAM, encoding="utf-8")
    return path, re.search(r"kernel_\w+", run(sys.executable, path, "explain"))[0]


def run(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, encoding="utf-8")
    for process in re.findall(r"\d+", "".join(re.findall("processes.*", done.stdout))):
        maps.append(Path(f"/tmp/perf-{process}.map"))
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def _remove_maps():
    yield
    while maps:
        maps.pop().unlink(missing_ok=True)


@pytest.mark.needs("perf")
def test_perf_names_kernels_even_after_a_fork(program, tmp_path):
    (path, kernel), data = program, tmp_path / "perf.data"
    record = "perf", "record", "--no-buildid", "--no-bpf-event", "-e", "cpu-clock:u", "-o", data
    run(*record, sys.executable, path, "fork", FUSILE_SYMBOLS="1")
    child = maps[0].stem.removeprefix("perf-")
    table = run("perf", "report", "-i", data, "--stdio", "--sort", "pid,symbol")
    assert re.search(rf" {child}:.* {kernel}", table), table
    assert kernel in maps[0].read_text(encoding="utf-8")  # for `perf record --pid`


@pytest.mark.needs("gdb")
def test_gdb_stops_in_a_kernel_and_unwinds_to_the_program(program):
    path, kernel = program
    steps = (
        "set breakpoint pending on",
        f"break {kernel}",
        "run",
        "stepi 20",
        "backtrace 6",
        "delete",
        "continue",
    )
    options = [word for step in steps for word in ("-ex", step)]
    gdb = "gdb", "-nx", "-batch", "--readnever", *options, "--args"
    output = run(*gdb, sys.executable, path, "run", FUSILE_SYMBOLS="1", LC_ALL="C.UTF-8")
    assert re.search(rf"#\d .* {kernel} .*\n#\d .* program_wavés ", output), output


@pytest.mark.needs("objdump")
def test_objects_are_dumped_and_no_map_is_written_unasked(program, tmp_path):
    path, kernel = program
    run(sys.executable, path, "run", FUSILE_DUMP_DIR=str(tmp_path / "objects"))
    assert not maps[0].exists()
    for name in (kernel, "program_wavés"):
        (found,) = (tmp_path / "objects").glob(f"{name}-*.o")
        assert name in run("objdump", "--syms", found)


def test_a_folder_that_cannot_be_written_only_warns(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot dump"):
        symbols.dump([loader.native_object("core")], str(tmp_path / "file"))
