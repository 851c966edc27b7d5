import ctypes
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from runtime.programs import compiled, in_fork, linux_only, run_python

from fusile.lowlevel.assemble import Effort, assembly
from fusile.lowlevel.machines import MACHINES
from fusile.runtime import system
from fusile.runtime.loader import load
from fusile.runtime.native import host, parts

CALLER = """
declare double @part()
declare double @cbrt(double)
define double @main() {
  %part = call double @part()
  %root = call double @cbrt(double %part)
  ret double %root
}"""


def cube_root_of(number):
    return load([compiled(CALLER), compiled(f"define double @part() {{ ret double {number:f} }}")], ["main"])


def run(library):
    return round(ctypes.CFUNCTYPE(ctypes.c_double)(library["main"])(), 9)


def is_executable(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions = line.split()[:2]
        low, high = (int(bound, 16) for bound in span.split("-"))
        if low <= address < high:
            return "x" in permissions
    return False


def test_libraries_with_the_same_names_load_from_many_threads():
    with ThreadPoolExecutor(4) as threads:
        libraries = list(threads.map(cube_root_of, [n**3 for n in range(12)]))
    assert [run(library) for library in libraries] == list(range(12))


def test_a_missing_symbol_raises_and_does_no_harm():
    with pytest.raises(RuntimeError):
        load([compiled(CALLER)], ["main"])
    assert run(cube_root_of(8)) == 2


@linux_only
def test_code_is_unmapped_with_its_library():
    library = cube_root_of(8)
    address = library["main"]
    assert is_executable(address)
    del library
    assert not is_executable(address)


@linux_only
def test_code_outlives_the_finalizers_of_its_cycle():
    results = []

    class Owner:
        def __init__(self, library):
            self.library, self.cycle = library, self

        def __del__(self):
            results.append(is_executable(self.library["main"]) and run(self.library))

    address = Owner(cube_root_of(27)).library["main"]
    gc.collect()
    assert results == [3]
    assert not is_executable(address)


@linux_only
def test_a_fork_waits_for_another_threads_compilation():
    compiling = threading.Event()

    def compile_slowly():
        with llvm.ffi.lib._lock:
            compiling.set()
            threading.Event().wait(0.1)

    threading.Thread(target=compile_slowly).start()
    compiling.wait()
    in_fork(lambda: run(cube_root_of(64)) == 4)


def test_only_a_cold_or_damaged_cache_needs_the_generators(tmp_path):
    script = """
        import sys
        from fusile.runtime.dispatch import Dispatcher
        print(Dispatcher(None, abs, None).entry(-3), "fusile.lowlevel.code" in sys.modules)
    """
    assert run_python(script, FUSILE_CACHE_DIR=str(tmp_path)) == "3 True"
    assert run_python(script, FUSILE_CACHE_DIR=str(tmp_path)) == "3 False"
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    assert run_python(script, FUSILE_CACHE_DIR=str(tmp_path)) == "3 True"


@pytest.mark.parametrize(
    ("platform", "machine", "expected"),
    [("linux", "neon", "madvise"), ("darwin", "neon", "FPCR"), ("win32", "sse2", "CreateThread")],
)
def test_the_run_time_compiles_for_other_hosts(platform, machine, expected, monkeypatch):
    monkeypatch.setattr(system, "current", lambda: system.SYSTEMS[platform])
    monkeypatch.setattr(host, "host_architecture", lambda: MACHINES[machine].architecture)
    assert expected in assembly(parts.source_of("core"), MACHINES[machine], Effort.LEAST)


def test_an_unknown_system_is_unsupported(monkeypatch):
    assert system.supported()
    monkeypatch.setattr(sys, "platform", "sunos5")
    assert not system.supported.__wrapped__()
