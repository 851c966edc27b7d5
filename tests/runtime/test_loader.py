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

sees_mappings = pytest.mark.skipif(sys.platform == "darwin", reason="uses /proc or VirtualQuery")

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
    if sys.platform == "win32":
        region = (ctypes.c_uint32 * 12)()  # a MEMORY_BASIC_INFORMATION
        ctypes.windll.kernel32.VirtualQuery(ctypes.c_void_p(address), region, ctypes.sizeof(region))
        return region[9] == 0x20  # PAGE_EXECUTE_READ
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


@sees_mappings
def test_code_is_unmapped_with_its_library():
    library = cube_root_of(8)
    address = library["main"]
    assert is_executable(address)
    del library
    assert not is_executable(address)


@sees_mappings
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


@linux_only
@pytest.mark.parametrize("shows_symbols", "01")
def test_code_loads_where_free_pages_lie_far_apart(shows_symbols):
    script = """
        import ctypes, mmap, os
        from pathlib import Path
        import numpy as np
        from runtime.programs import compiled
        from fusile.runtime.loader import load

        image = compiled('''
            @zero = internal global double 0.0
            declare double @cbrt(double)
            define double @main(double %x) uwtable {
              %root = call double @cbrt(double %x)
              %zero = load volatile double, ptr @zero
              %sum = fadd double %root, %zero
              %product = fmul double %sum, 1.5
              ret double %product
            }''')
        load([image], ["main"])
        gap, holes = 3 << 30, 16
        taken = mmap.mmap(-1, gap * holes, flags=mmap.MAP_PRIVATE, prot=0)
        start = np.frombuffer(taken, "u1").ctypes.data
        for hole in range(holes):
            ctypes.CDLL(None).munmap(ctypes.c_void_p(start + gap * hole), mmap.PAGESIZE)
        pages = [mmap.mmap(-1, 1)]
        while not start <= np.frombuffer(pages[-1], "u1").ctypes.data < start + gap * holes:
            pages.append(mmap.mmap(-1, 1))  # uses up the pages that the system would rather give
        library = load([image], ["main"])
        print(round(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(library["main"])(8), 9))
        Path(f"/tmp/perf-{os.getpid()}.map").unlink(missing_ok=True)
    """
    assert run_python(script, FUSILE_SYMBOLS=shows_symbols) == "3.0"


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
