"""Keeps large arrays in nameless files, so that they take memory only while something reads them.

A packed weight is needed again only to compile another program. The model's own file cannot serve for that,
since it may be overwritten while its session lives.
"""

import contextlib
import mmap
import os
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fusile.runtime import cache

_LEAST_BYTES = 64 << 10
_PIECE_BYTES = 64 << 10  # Linux maps all that one write gave, even to look up one row of a table
_FILE_BYTES = 128 << 20  # each takes a descriptor; what is not written takes no space


class _Mapping(mmap.mmap):
    pass


class WeightFiles:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._mappings: list[_Mapping] = []
        self._used, self._works = 0, hasattr(mmap, "MADV_DONTNEED")

    def stored(self, array: NDArray[Any]) -> NDArray[Any]:
        """A read-only copy of an array in C order, or the array itself if it is small or there is no room."""
        if array.nbytes >= _LEAST_BYTES and self._works:
            try:
                return self._written(array)
            except OSError:
                self._works = False
        return array

    def _written(self, array: NDArray[Any]) -> NDArray[Any]:
        if self._file is None or self._used + array.nbytes > len(self._mappings[-1]):
            self._begin_file(max(array.nbytes, _FILE_BYTES))
        assert self._file is not None
        start, data, done = self._used, array.reshape(-1).view(np.uint8).data, 0
        while done < len(data):
            done += os.pwrite(self._file.fileno(), data[done : done + _PIECE_BYTES], start + done)
        self._used += array.nbytes + -array.nbytes % mmap.PAGESIZE
        return np.frombuffer(self._mappings[-1], array.dtype, array.size, start).reshape(array.shape)

    def _begin_file(self, size: int) -> None:
        self.close()
        if (folder := cache.own_folder()) is None:
            raise OSError("there is no folder for it")
        import tempfile  # here, since `import fusile` would wait for it

        self._file, self._used = tempfile.TemporaryFile(buffering=0, dir=folder), 0  # noqa: SIM115
        self._file.truncate(size)
        self._mappings.append(_Mapping(self._file.fileno(), size, access=mmap.ACCESS_READ))

    def close(self) -> None:
        """Ends the writing. The arrays stay valid, and each file goes when the last of its arrays does."""
        if self._file is not None:
            self._file.close()
        for mapping in self._mappings:
            _drop_pages(mapping)


def set_aside(array: NDArray[Any]) -> None:
    """Gives back the memory that reading a stored array has taken. It can be read again at any time."""
    holder: Any = array
    while isinstance(holder, np.ndarray | memoryview):
        holder = holder.base if isinstance(holder, np.ndarray) else holder.obj
    if isinstance(holder, _Mapping):
        _drop_pages(holder)


def _drop_pages(mapping: _Mapping) -> None:
    with contextlib.suppress(OSError):  # as when the process has locked its memory
        mapping.madvise(mmap.MADV_DONTNEED)
