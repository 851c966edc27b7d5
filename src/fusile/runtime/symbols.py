"""Names machine code for `perf` and GDB, and dumps it. Only imported if the environment asks for either."""

import hashlib
import os
import sys
import warnings
from collections.abc import Mapping, Sequence

from fusile.runtime import debugger, elf, system

_map_lines: list[str] = []


def functions_in(image: bytes) -> list[elf.Symbol]:
    """The functions that an ELF object defines. Any other format gives none."""
    symbols = elf.Image(image).symbols() if image.startswith(elf.MAGIC) else ()
    return [each for each in symbols if each.is_function and each.section]


def global_functions(objects: Sequence[bytes]) -> list[str]:
    return [each.name for image in objects for each in functions_in(image) if each.is_global]


def _named(image: bytes) -> list[elf.Symbol]:
    """An object's functions, without `main` where that is only a second name of a host program."""
    functions = functions_in(image)
    places = [(each.section, each.offset) for each in functions]
    return [each for each, place in zip(functions, places) if each.name != "main" or places.count(place) == 1]


def announce(objects: Sequence[bytes], addresses: Mapping[str, int]) -> None:
    """Tells `perf` and GDB of loaded objects.

    `addresses` are those of the global functions. The others lie at known distances from them.
    """
    if sys.platform != "linux":
        return
    lines = []
    for image in objects:
        starts = {
            each.section: addresses[each.name] - each.offset for each in functions_in(image) if each.is_global
        }
        debugger.register(elf.Image(image).placed(starts))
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
    """Writes the objects to a folder.

    Each is named by its first function, and by a hash since variants share that.
    """
    try:
        os.makedirs(folder, exist_ok=True)
        for image in objects:
            name = next((each.name for each in _named(image) if each.is_global), "object")
            digest = hashlib.blake2b(image, digest_size=4).hexdigest()
            with open(os.path.join(folder, f"{name}-{digest}.o"), "wb") as file:
                file.write(image)
    except OSError as error:
        warnings.warn(f"cannot dump object files: {error}", stacklevel=1)
