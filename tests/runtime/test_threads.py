import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from runtime.programs import count_tiles, in_fork, launch, linux_only, run_python, thread_count

from fusile.runtime.threads import MAX_THREADS, default_threads


def meet(threads):
    """Maps tiles to threads, in a launch that ends only if they all run at once."""
    barrier, seen = threading.Barrier(threads, timeout=30), {}

    def task(first, last):
        seen[first] = threading.get_native_id()
        barrier.wait()

    launch(task, threads, threads)
    assert not barrier.broken
    return seen


@pytest.mark.parametrize("threads", [0, 1, 2, 3, 9])
def test_every_tile_runs_once(threads):
    for tiles in [*range(40), 1000, 4097] * 5:
        assert count_tiles(tiles, threads) == [1] * tiles + [0]


def test_huge_tile_counts_are_covered():
    ranges = []
    launch(lambda first, last: ranges.append((first, last)), 2**62, 3)
    firsts, lasts = zip(*sorted(ranges))
    assert (*firsts, 2**62) == (0, *lasts)
    assert len(ranges) <= 3 * 6


def test_threads_keep_their_shares_and_wake_from_sleep():
    first = meet(5)
    time.sleep(0.02)
    assert meet(5) == first
    assert first[0] == threading.get_native_id()
    assert len(set(first.values())) == 5


def test_a_stalled_threads_share_is_stolen():
    done, others_done = [], threading.Event()

    def task(first, last):
        done.extend(range(first, last))
        if len(done) == 64:  # whichever chunk comes last, the stalled one included
            others_done.set()
        if first == 0:
            return 0 if others_done.wait(30) else 1

    assert launch(task, 64, 2) == 0


def test_tasks_have_ended_when_the_launch_returns():
    barrier, ended = threading.Barrier(2, timeout=30), []

    def task(first, last):
        barrier.wait()
        time.sleep(0.03 * first)
        ended.append(first)

    launch(task, 2, 2)
    assert sorted(ended) == [0, 1]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_failure_is_returned_and_then_forgotten(threads):
    assert launch(lambda first, last: -7 * (first <= 50 < last), 100, threads) == -7
    assert count_tiles(100, threads) == [1] * 100 + [0]


def test_a_nested_launch_runs_inline():
    inner = []
    launch(lambda *_: launch(lambda first, last: inner.append((first, last)), 10, 4), 2, 2)
    assert inner == [(0, 10)] * 2


def test_concurrent_callers():
    with ThreadPoolExecutor(4) as callers:
        assert all(counts == [1] * 999 + [0] for counts in callers.map(count_tiles, [999] * 800, [3] * 800))


@linux_only
def test_workers_restart_in_a_child_forked_during_a_launch():
    running, forked = threading.Event(), threading.Event()

    def task(first, last):
        running.set()
        forked.wait(60)

    other = threading.Thread(target=launch, args=(task, 3, 3))
    other.start()
    running.wait()
    try:
        in_fork(lambda: len(set(meet(3).values())) == 3)
    finally:
        forked.set()
        other.join()


def test_workers_do_not_inherit_the_rounding_mode():
    script = """
        import threading
        from runtime.programs import *
        from fusile.lowlevel.machines import host_architecture
        barrier, sums, tiny = threading.Barrier(2), {}, 1e-30
        def task(first, last):
            sums[first] = 1.0 + tiny
            barrier.wait()
        thread_count(0)
        if sys.platform == "win32":
            ctypes.CDLL("ucrtbase").fesetround(0x200)  # upward
        else:
            upward = {"x86_64": 0x800, "aarch64": 0x400000}[host_architecture()]
            ctypes.CDLL(None).fesetround(upward)
        launch(task, 2, 2)
        print(sums[0] > 1.0, sums[1] == 1.0)
    """
    assert run_python(script) == "True True"


def test_workers_start_lazily_and_let_the_process_end():
    script = """
        from runtime.programs import *
        before = live_threads()
        count_tiles(100, 1)
        lazy = live_threads() - before
        count_tiles(100, 0)
        print(thread_count(0), lazy, live_threads() - before)
    """
    assert run_python(script, FUSILE_NUM_THREADS="5") == "5 0 4"


def test_explicit_counts_are_capped():
    assert [thread_count(n) for n in (1, 100, 10**12)] == [1, 100, MAX_THREADS]


@linux_only
def test_the_default_follows_the_affinity():
    def check():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        return default_threads() == 1

    in_fork(check)


@pytest.mark.parametrize("text", ["0", "-2", "many", "1.5"])
def test_a_bad_thread_count_is_ignored(text, monkeypatch):
    expected = default_threads()
    monkeypatch.setenv("FUSILE_NUM_THREADS", text)
    with pytest.warns(UserWarning, match="FUSILE_NUM_THREADS"):
        assert default_threads() == expected
