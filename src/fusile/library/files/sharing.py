"""Shares a large read among threads. The work must release Python's lock, as I/O and NumPy's copies do."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fusile.runtime.threads import library_threads

T = TypeVar("T")

_LEAST_SHARE = 1 << 21  # bytes, which are worth starting a thread


def in_shares(work: Callable[[int, int], T], count: int, size: int) -> list[T]:
    """The results for ranges that cover `count` items, which have `size` bytes in all."""
    shares = max(1, min(library_threads(), size // _LEAST_SHARE, count))
    first, *others = itertools.pairwise(count * number // shares for number in range(shares + 1))
    if not others:
        return [work(*first)]
    with ThreadPoolExecutor(len(others)) as pool:
        later = [pool.submit(work, *each) for each in others]
        return [work(*first), *(each.result() for each in later)]
