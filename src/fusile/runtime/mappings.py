"""Finds arrays that share memory though their addresses differ, because one file is mapped twice."""

import mmap
import sys
import weakref
from typing import Any, NamedTuple

from numpy.lib.array_utils import byte_bounds

from fusile.runtime import system

_ANONYMOUS = "0"  # as an inode


class _Place(NamedTuple):
    file: tuple[str, str]  # its device and inode
    shift: int  # from an address to a position in the file


_places: weakref.WeakKeyDictionary[mmap.mmap, tuple[range, _Place]] = weakref.WeakKeyDictionary()


def share_a_file(first: Any, second: Any) -> bool:
    """Whether two arrays may reach the same bytes of a file, at different addresses."""
    one, other = _mapping_of(first), _mapping_of(second)
    if one is None or other is None or one is other or not (first.size and second.size):
        return False
    (low, high), (other_low, other_high) = byte_bounds(first), byte_bounds(second)
    if sys.platform == "win32":  # which does not say what part of the file is mapped
        from fusile.runtime import windows

        return bool(file := windows.mapped_file(low)) and file == windows.mapped_file(other_low)
    here, there = _place_of(one, low), _place_of(other, other_low)
    if here is None or there is None or here.file != there.file or here.file[1] == _ANONYMOUS:
        return False
    return low + here.shift < other_high + there.shift and other_low + there.shift < high + here.shift


def _mapping_of(thing: Any) -> mmap.mmap | None:
    while thing is not None and not isinstance(thing, mmap.mmap):
        thing = thing.obj if isinstance(thing, memoryview) else getattr(thing, "base", None)
    return thing


def _place_of(mapping: mmap.mmap, address: int) -> _Place | None:
    """The file, and the place in it, that an address maps. None where the system does not say."""
    if mapping not in _places or address not in _places[mapping][0]:
        for line in system.memory_map():
            span, _, offset, device, inode = line.split()[:5]
            start, stop = (int(each, 16) for each in span.split("-"))
            if start <= address < stop:
                _places[mapping] = range(start, stop), _Place((device, inode), int(offset, 16) - start)
                break
        else:
            return None
    return _places[mapping][1]
