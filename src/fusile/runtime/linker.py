"""Links ELF objects for x86-64 into one block of memory, so that all their parts are in reach of each other.

The block holds code and constants, then a stub for each symbol from outside, and then the writable pages.
"""

import mmap
import struct
from collections.abc import Callable, Sequence

from fusile.runtime import elf

_STUB = struct.Struct("<8sQ")
_JUMP = b"\xff\x25\x02\x00\x00\x00\xcc\xcc"  # to the address that follows
_ABSOLUTE, _RELATIVE, _CALL = 1, 2, 4  # R_X86_64_64, R_X86_64_PC32 and R_X86_64_PLT32
_WORD, _DISTANCE = struct.Struct("<Q"), struct.Struct("<i")


class Block:
    """The layout of some objects in one block. Offsets count from the start of a page."""

    def __init__(self, objects: Sequence[bytes]) -> None:
        self.size = 0
        self._images = [elf.Image(each) for each in objects]
        self._symbols = [list(each.symbols()) for each in self._images]
        self._starts: list[dict[int, int]] = [{} for _ in objects]  # of each object's sections
        self._place_sections(elf.LOADED)
        needed = {each.name for symbols in self._symbols for each in symbols if not each.section}
        self._stubs = {name: self._reserve(_STUB.size, _STUB.size) for name in sorted(needed)}
        self.code_bytes = self._reserve(0, mmap.PAGESIZE)
        self._place_sections(elf.LOADED | elf.WRITABLE)
        self.offsets = {
            each.name: starts[each.section] + each.offset
            for symbols, starts in zip(self._symbols, self._starts)
            for each in symbols
            if each.is_global and each.section
        }

    def _reserve(self, size: int, alignment: int) -> int:
        start = self.size + -self.size % max(alignment, 1)
        self.size = start + size
        return start

    def _place_sections(self, flags: int) -> None:
        for image, starts in zip(self._images, self._starts):
            for number, section in enumerate(image.sections):
                if section.flags & (elf.LOADED | elf.WRITABLE) == flags:
                    starts[number] = self._reserve(section.size, section.alignment)

    def contents(self, base: int, address_of: Callable[[str], int]) -> bytes:
        """The block's bytes, linked to start at `base`.

        `address_of` finds the symbols that no object defines.
        """
        memory = bytearray(self.size)
        for image, symbols, starts in zip(self._images, self._symbols, self._starts):
            for number, start in starts.items():
                data = image.contents(image.sections[number])
                memory[start : start + len(data)] = data
            for section, (offset, kind, index, addend) in image.relocations():
                if section not in starts:
                    continue
                place, symbol = starts[section] + offset, symbols[index]
                if symbol.section:
                    target = starts[symbol.section] + symbol.offset
                elif symbol.name in self.offsets:
                    target = self.offsets[symbol.name]
                elif kind == _CALL:
                    target = self._stubs[symbol.name]
                    _STUB.pack_into(memory, target, _JUMP, address_of(symbol.name))
                elif kind == _ABSOLUTE:
                    target = address_of(symbol.name) - base
                else:
                    raise RuntimeError(f"{symbol.name} may lie out of reach of a relocation of kind {kind}")
                if kind == _ABSOLUTE:
                    _WORD.pack_into(memory, place, base + target + addend)
                elif kind in (_RELATIVE, _CALL):
                    _DISTANCE.pack_into(memory, place, target + addend - place)
                else:
                    raise RuntimeError(f"a relocation of the unknown kind {kind}")
        return bytes(memory)
