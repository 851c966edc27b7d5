"""The disk cache. Whatever goes wrong with it costs a recompile and nothing else.

A value is the file `<key>.fusile`; appended values are the files in the folder `<key>.variants`.
Each file starts with a checksum of its key and contents, and its modification time is its last use.
"""

import contextlib
import functools
import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import llvmlite
import numpy as np

from fusile.lowlevel.machines import current_machine
from fusile.runtime import system
from fusile.version import __version__

LIMIT_BYTES = 256 << 20
MAX_VARIANTS = 256  # under one key, because a warm start reads them all
MEMO_ENTRIES = 512

_DIGEST_BYTES = 16
_ABANDONED_NS = 600 * 10**9  # the age at which an unfinished file's writer must have been killed
_BLOCK_BYTES = 4096  # the least that a file takes on disk
_OUR_FILE = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{32})?\.fusile(\.[0-9a-f]{16})?")
_OUR_FOLDER = re.compile(r"[0-9a-f]{32}\.variants")

_memo: dict[str, bytes] = {}  # the least recently used comes first


class Info(NamedTuple):
    folder: str
    usable: bool  # False if it cannot be created, or if someone else owns it or can write to it
    entries: int
    size: int
    limit: int


class _File(NamedTuple):
    last_used: int
    size: int
    path: str


def key(*parts: str | bytes) -> str:
    machine = current_machine()
    return portable_key(machine.identity if machine else "", *parts)


def portable_key(*parts: str | bytes) -> str:
    """For what does not depend on the CPU. Unlike `key`, it does not load LLVM."""
    return _digest(_installation(), *parts).hex()


def read(key: str) -> bytes | None:
    folder = _trusted(_folder())
    return _read_file(os.path.join(folder, f"{key}.fusile"), key) if folder else None


def write(key: str, data: bytes) -> None:
    if folder := _trusted(_folder(), create=True):
        _write_file(os.path.join(folder, f"{key}.fusile"), key, data)


def remember(key: str, build: Callable[[], bytes]) -> bytes:
    """The value from this process's memory, or else from the disk, or else newly built."""
    data = recall(key)
    return keep(key, build()) if data is None else data


def recall(key: str) -> bytes | None:
    data = _memo.pop(key, None)
    if data is None:
        data = read(key)
    return None if data is None else _memorised(key, data)


def keep(key: str, data: bytes) -> bytes:
    write(key, data)
    return _memorised(key, data)


def _memorised(key: str, data: bytes) -> bytes:
    _memo[key] = data
    for stale in list(_memo)[:-MEMO_ENTRIES]:
        _memo.pop(stale, None)
    return data


def append(key: str, data: bytes) -> None:
    """Add a value under this key, unless it is there already."""
    if not (folder := _variants_folder(key, create=True)):
        return
    ending = f"-{_digest(data).hex()}.fusile"
    paths = _variant_paths(folder)
    fresh = os.path.join(folder, f"{time.time_ns():032x}{ending}")
    _write_file(next((path for path in paths if path.endswith(ending)), fresh), key, data)
    for path in _variant_paths(folder)[:-MAX_VARIANTS]:
        _remove(path)


def read_all(key: str) -> list[bytes]:
    """The values appended under this key, oldest first."""
    folder = _variants_folder(key)
    values = (_read_file(path, key) for path in _variant_paths(folder)) if folder else ()
    # Two processes may have appended the same value at once.
    return list(dict.fromkeys(value for value in values if value is not None))


def info() -> Info:
    usable = _trusted(_folder(), create=True) is not None and os.access(_folder(), os.W_OK)
    files = _our_files()
    return Info(_folder(), usable, len(files), sum(file.size for file in files), LIMIT_BYTES)


def clear() -> None:
    _memo.clear()
    _shrink(0)


def _digest(*parts: str | bytes) -> bytes:
    state = hashlib.blake2b(digest_size=_DIGEST_BYTES)
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        state.update(len(data).to_bytes(8))
        state.update(data)
    return state.digest()


@functools.cache
def _installation() -> bytes:
    package = os.path.dirname(os.path.dirname(__file__))
    versions = __version__, sys.version, np.__version__, llvmlite.__version__
    return _digest(*versions, *sorted(_source_stamps(package)))


def _source_stamps(folder: str) -> Iterator[str]:
    """Sizes and times stand for the contents, which would take too long to read."""
    for entry in _entries(folder):
        with contextlib.suppress(OSError):
            if entry.name.endswith((".py", ".lark")):
                yield f"{entry.name} {entry.stat().st_size} {entry.stat().st_mtime_ns}"
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _source_stamps(entry.path)


def _folder() -> str:
    return os.path.expanduser(os.environ.get("FUSILE_CACHE_DIR") or system.cache_folder())


def _trusted(folder: str, *, create: bool = False) -> str | None:
    """The cache holds machine code, so whoever can write to it can run code as this user."""
    try:
        if create:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        status = os.stat(folder)
    except OSError:
        return None
    return folder if stat.S_ISDIR(status.st_mode) and system.is_private(status) else None


def own_folder() -> str | None:
    """The cache's folder, for temporary files. None if it cannot be made or is not trusted."""
    return _trusted(_folder(), create=True)


def _variants_folder(key: str, *, create: bool = False) -> str | None:
    folder = _trusted(_folder(), create=create)
    return _trusted(os.path.join(folder, f"{key}.variants"), create=create) if folder else None


def _variant_paths(folder: str) -> list[str]:
    entries = _entries(folder)
    return sorted(e.path for e in entries if _OUR_FILE.fullmatch(e.name) and e.name.endswith(".fusile"))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _read_file(path: str, key: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            if not system.is_private(os.fstat(file.fileno())):
                return None
            checksum, data = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    if checksum != _digest(key, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data


def _write_file(path: str, key: str, data: bytes) -> None:
    checksum, unfinished = _digest(key, data), f"{path}.{os.urandom(8).hex()}"
    try:
        with open(unfinished, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(checksum + data)
        os.replace(unfinished, path)
    except OSError:
        _remove(unfinished)
    # Measuring the cache takes a system call per file. With the checksum as dice, it happens about
    # once per 1/64 of the limit written, and processes need not share a counter.
    if int.from_bytes(checksum) % max(LIMIT_BYTES // 64, 1) < max(len(data), _BLOCK_BYTES):
        _shrink(LIMIT_BYTES * 7 // 8)


def _variants_folders() -> list[str]:
    entries = _entries(_folder()) if _trusted(_folder()) else []
    return [e.path for e in entries if _OUR_FOLDER.fullmatch(e.name) and not e.is_symlink()]


def _our_files() -> list[_File]:
    files = []
    for folder in filter(_trusted, [_folder(), *_variants_folders()]):
        for entry in _entries(folder):
            if _OUR_FILE.fullmatch(entry.name):
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    files.append(_File(status.st_mtime_ns, max(status.st_size, _BLOCK_BYTES), entry.path))
    return files


def _shrink(size: int) -> None:
    """Keep the most recently used files that fit."""
    for file in sorted(_our_files(), reverse=True):
        is_abandoned = not file.path.endswith(".fusile") and time.time_ns() - file.last_used > _ABANDONED_NS
        if is_abandoned or (size := size - file.size) < 0:
            _remove(file.path)
    for folder in _variants_folders():
        with contextlib.suppress(OSError):
            os.rmdir(folder)  # fails unless it is empty


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
