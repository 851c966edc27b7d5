import mmap
import sys

import numpy as np
import pytest

import fusile
from fusile.runtime.mappings import share_a_file

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="it does not say what is mapped")
N = 4096


def shifted_sum(a, b):
    for i in range(1, len(a)):
        a[i] = b[i - 1] + 1
    a *= 2
    return b.sum()


def by_memmap(path):
    return np.asarray(np.memmap(path, np.int64, "r+"))


def by_mmap(path):
    with open(path, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0), np.int64)[::1]


def new_file(path):
    np.zeros(N, np.int64).tofile(path)
    return path


@pytest.mark.parametrize("opened", [by_memmap, by_mmap])
def test_a_write_through_one_mapping_is_seen_through_the_other(opened, tmp_path):
    compiled = fusile.jit(shifted_sum, strict=True)
    for name in ("before", "after"):  # an ordinary call
        path = new_file(tmp_path / name)
        assert compiled(opened(path), opened(path)) == N * (N - 1)
        assert compiled(np.zeros(N, np.int64), np.zeros(N, np.int64)) == 0


def test_only_the_same_bytes_of_the_same_file_count(tmp_path):
    path = new_file(tmp_path / "one")
    (link := tmp_path / "link").hardlink_to(path)
    whole, again = by_memmap(path), by_mmap(link if link.stat().st_ino else path)  # Wine has no inodes
    tail = np.memmap(path, np.int64, "r", offset=8 * 3000)
    assert share_a_file(whole, again) and share_a_file(whole[3000:3001], tail[:1])
    if sys.platform != "win32":  # where any two parts of a file count
        assert not share_a_file(whole[:3000], tail) and not share_a_file(whole[:9], again[9:])
    assert not share_a_file(whole, by_memmap(new_file(tmp_path / "other")))
    assert not share_a_file(whole, whole[1:])  # their addresses show it
    assert not share_a_file(whole, np.frombuffer(bytes(8)))
    assert not share_a_file(np.frombuffer(mmap.mmap(-1, 64)), np.frombuffer(mmap.mmap(-1, 64)))
