"""Renames the symbols of ELF objects, so that any programs, levels and libraries can be linked together."""

import struct
from collections.abc import Collection, Iterator, Mapping

from fusile.runtime.symbols import SECTION, SECTIONS, SYMBOL_TABLE

_SYMBOL = struct.Struct("<IBBH16x")  # its name, binding and type, visibility and section
_HEAD = struct.Struct("<IBB")
_EXTENT, _EXTENT_OFFSET = struct.Struct("<QQ"), 24  # where a section's header locates its contents
_HIDDEN = 2


class Image:
    def __init__(self, data: bytes) -> None:
        start, count = SECTIONS.unpack_from(data)
        sections = list(SECTION.iter_unpack(data[start : start + count * SECTION.size]))
        _, offset, size, link = next(each for each in sections if each[0] == SYMBOL_TABLE)
        self.data, self._places = data, range(offset, offset + size, _SYMBOL.size)
        _, first, length, _ = sections[link]
        self._names, self._names_header = data[first : first + length], start + link * SECTION.size
        self.defined = {name for _, name, section in self._globals() if section}
        self.needed = {name for _, name, section in self._globals() if not section}

    def _globals(self) -> Iterator[tuple[int, str, int]]:
        for place in self._places:
            name, info, _, section = _SYMBOL.unpack_from(self.data, place)
            if info >> 4:
                yield place, self._names[name : self._names.index(0, name)].decode(), section

    def renamed(self, new: Mapping[str, str], public: Collection[str] = ()) -> bytes:
        """What gets a new name is hidden from a shared library's users, unless that name is `public`."""
        data, names = bytearray(self.data), bytearray(self._names)
        for place, name, _ in self._globals():
            if name in new:
                info = _HEAD.unpack_from(data, place)[1]
                _HEAD.pack_into(data, place, len(names), info, 0 if new[name] in public else _HIDDEN)
                names += new[name].encode() + b"\0"
        _EXTENT.pack_into(data, self._names_header + _EXTENT_OFFSET, len(data), len(names))
        return bytes(data + names)
