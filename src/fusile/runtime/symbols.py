"""Names machine code for `perf`, and dumps it. Only imported if the environment asks for either."""

import hashlib
import os
import struct
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fusile.runtime import system

# Of 64-bit ELF: where the header locates the sections, a section's header, and a symbol.
SECTIONS, SECTION, _SYMBOL = (
    struct.Struct("<40xQ12xH"),
    struct.Struct("<4xI16xQQI20x"),
    struct.Struct("<IBxHQQ"),
)
SYMBOL_TABLE, _FUNCTION = 2, 2

_map_lines: list[str] = []


class Function(NamedTuple):
    name: str
    is_global: bool
    section: int
    offset: int
    size: int


def functions_in(image: bytes) -> list[Function]:
    """Those that an ELF object defines. Any other format gives none."""
    if not image.startswith(b"\x7fELF"):
        return []
    start, count = SECTIONS.unpack_from(image)
    sections = list(SECTION.iter_unpack(image[start : start + count * SECTION.size]))
    _, offset, size, link = next(each for each in sections if each[0] == SYMBOL_TABLE)
    names = image[sections[link][1] :]
    return [
        Function(names[name : names.index(0, name)].decode(), info >> 4 != 0, section, value, length)
        for name, info, section, value, length in _SYMBOL.iter_unpack(image[offset : offset + size])
        if info & 15 == _FUNCTION and section
    ]


def global_functions(objects: Sequence[bytes]) -> list[str]:
    return [each.name for image in objects for each in functions_in(image) if each.is_global]


def _named(image: bytes) -> list[Function]:
    """Without `main`, where that is only a second name of a host program."""
    functions = functions_in(image)
    places = [(each.section, each.offset) for each in functions]
    return [each for each, place in zip(functions, places) if each.name != "main" or places.count(place) == 1]


def add_to_perf_map(objects: Sequence[bytes], addresses: Mapping[str, int]) -> None:
    """`addresses` are those of the global functions. The others lie at known distances from them."""
    lines = []
    for image in objects:
        starts = {
            each.section: addresses[each.name] - each.offset for each in functions_in(image) if each.is_global
        }
        lines += [
            f"{starts[each.section] + each.offset:x} {each.size:x} {each.name}\n"
            for each in _named(image)
            if each.section in starts
        ]
    _map_lines.extend(lines)
    _write_map(lines)


def _write_map(lines: Sequence[str]) -> None:
    if not lines:
        return
    try:
        # `perf` looks nowhere else, and Python's own map may share the file.
        path, flags = f"/tmp/perf-{os.getpid()}.map", os.O_NOFOLLOW
        with open(
            path, "a", encoding="utf-8", opener=lambda name, mode: os.open(name, mode | flags, 0o600)
        ) as file:
            file.writelines(lines)
    except OSError as error:
        warnings.warn(f"cannot write the map for perf: {error}", stacklevel=1)


system.around_fork(after_in_child=lambda: _write_map(_map_lines))


def dump(objects: Sequence[bytes], folder: str) -> None:
    """Each file is named after its first function and a hash, since variants share that function's name."""
    try:
        os.makedirs(folder, exist_ok=True)
        for image in objects:
            name = next((each.name for each in _named(image) if each.is_global), "object")
            digest = hashlib.blake2b(image, digest_size=4).hexdigest()
            with open(os.path.join(folder, f"{name}-{digest}.o"), "wb") as file:
                file.write(image)
    except OSError as error:
        warnings.warn(f"cannot dump object files: {error}", stacklevel=1)
