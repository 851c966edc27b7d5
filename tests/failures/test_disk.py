"""The cache and scripts' files, when processes compete, are killed, or run out of disk."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.programs import in_fork

import fusile
from fusile.runtime import cache

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks, and limits the size of files"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning"),
]

X = np.arange(300.0)


def doubled(x):
    return x * 2 + 1


def is_right():
    return np.array_equal(fusile.jit(doubled, strict=True)(X), doubled(X))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    assert is_right()  # the children then need not import the compiler
    monkeypatch.setenv("FUSILE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_memo", {})
    return tmp_path / "cache"


def unfinished(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".fusile"]


def limit_files_to(size):
    """For a child process."""
    import resource

    sys.dont_write_bytecode = True  # older Pythons would keep a truncated file
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_processes_compile_load_and_clear_at_once(folder):
    def work(clears):
        for _ in range(4):
            assert is_right()
            if clears:
                cache.clear()
        return True

    with ThreadPoolExecutor(6) as parents:
        list(parents.map(in_fork, [lambda n=n: work(clears=n < 2) for n in range(6)]))
    assert is_right() and not unfinished(folder)


@pytest.mark.parametrize("size", [0, 100])
def test_a_process_that_is_killed_while_writing(size, folder, monkeypatch):
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
            limit_files_to(size)
            is_right()
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    (leftover,) = unfinished(folder)
    assert leftover.stat().st_size == size and is_right()

    monkeypatch.setattr(cache, "LIMIT_BYTES", 1 << 18)  # so that every write measures the cache
    cache.write(cache.key("other"), b"")
    assert leftover.exists()  # its writer might be alive
    os.utime(leftover, (0, 0))
    cache.write(cache.key("other"), b"")
    assert not leftover.exists() and cache.read(cache.key("other")) == b""


def test_a_full_disk_costs_only_the_cache(folder):
    def compile_on_a_full_disk():
        limit_files_to(100)
        return is_right() and fusile.run(source="s = sum(X);", inputs={"X": X}, outputs="s") == {"s": X.sum()}

    in_fork(compile_on_a_full_disk)
    assert not unfinished(folder) and is_right()


@pytest.mark.parametrize("ending", ["csv", "dbdf", "mtx", "npy", "parquet"])
def test_a_full_disk_leaves_a_scripts_file_as_it_was(ending, tmp_path):
    (data := tmp_path / "data").mkdir()

    def write(rows):
        source = f'write(rand({rows}, 9, 0.0, 1.0, 1.0, 1), "{data}/m.{ending}");'
        fusile.run(source=source)

    def contents():
        return {path: path.read_bytes() for path in data.iterdir()}

    def fails():
        limit_files_to(2000)
        with pytest.raises(fusile.ScriptError, match=rf"m\.{ending}: cannot write the file: .*too large"):
            write(40)  # which fits a buffer, so that the failure comes as late as it can
        return True

    write(2)
    before = contents()
    in_fork(fails)
    assert contents() == before
