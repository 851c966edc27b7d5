"""Text files that end in .gz or .zst."""

import os
import tempfile
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import BinaryIO

from fusile.library.files.errors import FileError
from fusile.library.frames import extra

CODECS = {".gz": "gzip", ".zst": "zstd"}
_ALWAYS_ALLOWED = 256 << 20  # unpacked bytes
_GREATEST_RATIO = 200  # beyond those
_BLOCK = 1 << 20


def codec_of(path: str) -> str | None:
    return CODECS.get(os.path.splitext(path)[1].lower())


class Unpacked:
    """A private, temporary, uncompressed copy of a file, in which readers can seek and DuckDB can scan."""

    def __init__(self, path: str) -> None:
        extra.require()
        handle, self._name = tempfile.mkstemp(prefix="fusile-")
        remove = weakref.finalize(self, os.remove, self._name)
        try:
            with open(handle, "wb") as copy, open(path, "rb") as packed:
                _unpack(path, packed, copy)
        except BaseException:
            remove()
            raise

    def __fspath__(self) -> str:
        return self._name


def _unpack(path: str, packed: BinaryIO, copy: BinaryIO) -> None:
    import pyarrow as pa

    stream = pa.CompressedInputStream(packed, codec_of(path))
    while True:
        try:
            block = stream.read(_BLOCK)
        except (OSError, pa.ArrowException):
            raise FileError(path, f"the file is truncated, damaged or not {codec_of(path)}") from None
        if not block:
            return
        if copy.tell() + len(block) > max(_ALWAYS_ALLOWED, _GREATEST_RATIO * packed.tell()):
            limit = f"over {_ALWAYS_ALLOWED >> 20} MB, at over {_GREATEST_RATIO} bytes for each of its own"
            raise FileError(path, f"the file unpacks to {limit}; if you trust it, unpack it first")
        copy.write(block)


def packing(path: str, write: Callable[[BinaryIO], object]) -> Callable[[BinaryIO], object]:
    """`write`, compressed if the name asks for it."""
    if (codec := codec_of(path)) is None:
        return write
    extra.require()
    import pyarrow as pa

    def write_packed(file: BinaryIO) -> None:
        kept_open = SimpleNamespace(write=file.write, closed=False, close=file.flush)
        with pa.CompressedOutputStream(pa.PythonFile(kept_open, "w"), codec) as stream:
            write(SimpleNamespace(write=stream.write))  # type: ignore[arg-type]  # SciPy would seek

    return write_packed
