import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest
from runtime.programs import (
    alloc,
    free_scratch,
    in_fork,
    linux_only,
    poll,
    release,
    resident_bytes,
    retain,
    run_python,
    scratch,
    unlock,
)

from fusile.runtime import system

MIB = 1 << 20


def test_blocks_are_aligned_and_separate():
    sizes = [0, 1, 63, 64, 1000, 32767, 32768, 40000, MIB, 5 * MIB] * 2
    blocks = [scratch(size) for size in sizes]
    for fill, (block, size) in enumerate(zip(blocks, sizes)):
        assert block and block % 64 == 0
        ctypes.memset(block, fill, size)
    for fill, (block, size) in enumerate(zip(blocks, sizes)):
        assert ctypes.string_at(block, size) == bytes([fill]) * size
        free_scratch(block)


@pytest.mark.parametrize("size", [-1, -64, -(2**63), 2**63 - 1, 2**60, 2**55])
def test_impossible_sizes_give_null(size):
    assert scratch(size) == alloc(0, size) == 0


def test_null_and_input_owners_are_ignored():
    free_scratch(0)
    for owner in (0, 1, 7):
        retain(owner)
        release(0, owner)
    unlock(0)
    assert poll(0) == 0


def test_a_large_block_is_reused_after_its_last_release_by_a_request_that_fits():
    block = alloc(0, 3 * MIB)
    retain(block)
    release(0, block)
    others = [alloc(0, 3 * MIB)]
    release(0, block)
    others += [alloc(0, MIB), alloc(0, 4 * MIB)]
    assert block not in others
    assert alloc(0, 3 * MIB - 100) == block
    for owner in (block, *others):
        release(0, owner)


def test_consecutive_large_blocks_differ_modulo_the_page_size():
    blocks = [scratch(23 * MIB) for _ in range(4)]
    assert len({block % 4096 for block in blocks}) == 4
    for block in blocks:
        free_scratch(block)


def test_the_pool_is_bounded():
    blocks = [scratch(40 * MIB) for _ in range(100)]
    for block in blocks[:3]:
        ctypes.memset(block, 1, 40 * MIB)
    before = resident_bytes()
    for block in blocks:
        free_scratch(block)
    assert before - resident_bytes() > 100 * MIB


def test_threads_never_share_a_block():
    def use(fill):
        for _ in range(300):
            block = scratch(50_000)
            ctypes.memset(block, fill, 50_000)
            assert ctypes.string_at(block, 50_000).count(fill) == 50_000
            free_scratch(block)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(use, range(4)))


@linux_only
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_numpy_can_have_what_fusile_has_freed_under_a_limit(limit):
    script = f"""
        import resource
        from runtime.programs import *
        free_scratch(scratch(1 << 20))
        blocks = [scratch(40 << 20) for _ in range(8)]
        sizes = Path("/proc/self/statm").read_text().split()
        used = int(sizes[0 if "{limit}" == "RLIMIT_AS" else 5]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.{limit}, (used + (10 << 20), -1))
        for block in blocks:
            free_scratch(block)
        print(np.empty(200 << 20, np.uint8).size >> 20)
    """
    assert run_python(script) == "200"


def test_idle_blocks_go_back_and_so_does_the_thread_that_frees_them():
    script = """
        import ctypes, time
        from runtime.programs import *
        free_scratch(scratch(1 << 20))
        before, resident = live_threads(), resident_bytes()
        ctypes.memset(block := scratch(60 << 20), 1, 60 << 20)
        free_scratch(block)
        for _ in range(600):
            if live_threads() > before:
                time.sleep(0.1)
        print(live_threads() - before, resident_bytes() - resident < 20 << 20)
    """
    assert run_python(script) == "0 True"


@linux_only
def test_a_forked_child_starts_with_an_empty_pool():
    ctypes.memset(block := scratch(40 * MIB), 1, 40 * MIB)
    free_scratch(block)
    before = resident_bytes()
    in_fork(lambda: before - resident_bytes() > 30 * MIB)


@linux_only
def test_the_system_may_take_the_pages_beyond_the_pools_share():
    script = """
        import ctypes, re
        from fusile.runtime import system
        system.memory_bytes = lambda: 1 << 30
        from runtime.programs import *
        for size in (10 << 20, 80 << 20):
            ctypes.memset(block := scratch(size), 1, size)
            free_scratch(block)
            kib = re.search("LazyFree: *([0-9]+)", Path("/proc/self/smaps_rollup").read_text())[1]
            print(int(kib) * 1024 > size / 2)
    """
    assert run_python(script).split() == ["False", "True"]


@pytest.mark.parametrize(
    ("group", "folder", "name"),
    [("0::/job/step", "", "memory.max"), ("4:memory:/job/step", "memory", "memory.limit_in_bytes")],
)
def test_the_limits_of_enclosing_control_groups_count(tmp_path, group, folder, name):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"1:cpu:/other\n{group}\n")
    (step := tmp_path / "sys/fs/cgroup" / folder / "job/step").mkdir(parents=True)
    (step / name).write_text("max\n")
    (step.parent / name).write_text("12345\n")
    assert list(system.control_group_limits(str(tmp_path))) == [12345]
