"""Shares a large read among threads. The work must release Python's lock, as I/O and NumPy's copies do."""

import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from fusile.runtime.threads import library_threads

T = TypeVar("T")

_LEAST_SHARE = 1 << 21  # bytes, which are worth waking a thread


@functools.lru_cache(maxsize=1)
def _pool(_process: int, threads: int) -> ThreadPoolExecutor:
    """A pool that is kept, since starting a thread takes as long as copying several megabytes."""
    return ThreadPoolExecutor(threads, "fusile-files")


def in_shares(work: Callable[[int, int], T], count: int, size: int) -> list[T]:
    """The results for ranges that cover `count` items, which have `size` bytes in all."""
    shares = max(1, min(library_threads(), size // _LEAST_SHARE, count))
    first, *others = itertools.pairwise(count * number // shares for number in range(shares + 1))
    if not others:
        return [work(*first)]
    later = [_pool(os.getpid(), len(others)).submit(work, *each) for each in others]
    try:
        return [work(*first), *(each.result() for each in later)]
    finally:
        wait(later)
