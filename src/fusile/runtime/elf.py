"""Reads and changes 64-bit ELF files. Objects have this format everywhere but on macOS."""

import struct
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

MAGIC = b"\x7fELF"
WRITABLE, LOADED = 1, 2  # flags of sections

_SECTIONS = struct.Struct("<40xQ12xH")  # where the file's header locates those of the sections
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")
_ADDRESS, _ADDRESS_OFFSET = struct.Struct("<Q"), 16  # in a section's header
_EXTENT, _EXTENT_OFFSET = struct.Struct("<QQ"), 24
_SYMBOL = struct.Struct("<IBBHQQ")
_HEAD = struct.Struct("<IBB")  # a symbol's name, binding and type, and visibility
_RELOCATION = struct.Struct("<QIIq")
_SYMBOL_TABLE, _RELOCATIONS, _ZEROS = 2, 4, 8  # kinds of sections
_FUNCTION = _HIDDEN = 2


class Section(NamedTuple):
    kind: int
    flags: int
    start: int  # in the file
    size: int
    link: int  # of a symbol table, the section with its names
    target: int  # of relocations, the section that they change
    alignment: int


class Relocation(NamedTuple):
    offset: int
    kind: int
    symbol: int
    addend: int


class Symbol(NamedTuple):
    name: str
    is_global: bool
    is_function: bool
    section: int  # 0 if another file defines it
    offset: int
    size: int


class Image:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._headers, count = _SECTIONS.unpack_from(data)
        headers = _SECTION.iter_unpack(data[self._headers : self._header(count)])
        self.sections = [Section._make(each) for each in headers]
        table = next((each for each in self.sections if each.kind == _SYMBOL_TABLE), self.sections[0])
        self._places = range(table.start, table.start + table.size, _SYMBOL.size)
        self._names_section, self._names = table.link, self.contents(self.sections[table.link])

    def _header(self, section: int) -> int:
        return int(self._headers + section * _SECTION.size)

    def contents(self, section: Section) -> bytes:
        """A section's bytes. Empty for a section of zeros, which the file does not hold."""
        return b"" if section.kind == _ZEROS else self.data[section.start : section.start + section.size]

    def relocations(self) -> Iterator[tuple[int, Relocation]]:
        """Every relocation, after the number of the section that it changes."""
        for section in self.sections:
            if section.kind == _RELOCATIONS:
                for each in _RELOCATION.iter_unpack(self.contents(section)):
                    yield section.target, Relocation._make(each)

    def symbols(self) -> Iterator[Symbol]:
        for place in self._places:
            start, info, _, *where = _SYMBOL.unpack_from(self.data, place)
            name = self._names[start : self._names.index(0, start)].decode()
            yield Symbol(name, info >> 4 != 0, info & 15 == _FUNCTION, *where)

    @cached_property
    def defined(self) -> set[str]:
        return {each.name for each in self.symbols() if each.is_global and each.section}

    @cached_property
    def needed(self) -> set[str]:
        return {each.name for each in self.symbols() if each.is_global and not each.section}

    def renamed(self, new: Mapping[str, str], public: Collection[str] = ()) -> bytes:
        """A copy with global symbols renamed.

        A new name is hidden from a shared library's users, unless `public`.
        """
        data, names = bytearray(self.data), bytearray(self._names)
        for place, (name, is_global, *_) in zip(self._places, self.symbols()):
            if is_global and name in new:
                info = _HEAD.unpack_from(data, place)[1]
                _HEAD.pack_into(data, place, len(names), info, 0 if new[name] in public else _HIDDEN)
                names += new[name].encode() + b"\0"
        _EXTENT.pack_into(data, self._header(self._names_section) + _EXTENT_OFFSET, len(data), len(names))
        return bytes(data + names)

    def placed(self, addresses: Mapping[int, int]) -> bytes:
        """A copy that tells a debugger where these sections have been loaded."""
        data = bytearray(self.data)
        for section, address in addresses.items():
            _ADDRESS.pack_into(data, self._header(section) + _ADDRESS_OFFSET, address)
        return bytes(data)
