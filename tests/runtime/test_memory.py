import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest
from runtime.programs import (
    alloc,
    free_scratch,
    linux_only,
    poll,
    release,
    resident_bytes,
    retain,
    scratch,
    unlock,
)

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


@linux_only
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
