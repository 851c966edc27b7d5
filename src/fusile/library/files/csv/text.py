"""From a file's bytes to its lines."""

import codecs
import contextlib
from collections.abc import Iterator
from typing import NoReturn, TextIO

import chardet

from fusile.library.files.description import Source
from fusile.library.files.errors import FileError

UTF8, WINDOWS = "utf-8-sig", "cp1252"  # the first skips a byte-order mark
HEAD = 1 << 16  # bytes, which name the encoding unless a reader stumbles further on
_SHORTEST = 16  # bytes; chardet cannot name fewer, so they are repeated
_WIDE = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_CANDIDATES = "ascii", "utf-8", UTF8, WINDOWS, *_WIDE
_SUBSETS = {"ascii": UTF8, "utf-8": UTF8}


def encoding_of(source: Source, size: int | None = None) -> str:
    """The encoding of a file's first `size` bytes, or of all of it."""
    if not (name := source.options.encoding):
        with open(source.file, "rb") as file:
            data = file.read(size and size + 1)  # a further byte tells that a letter may have been cut
        data *= _SHORTEST if len(data) < _SHORTEST else 1
        found = chardet.detect(data, max_bytes=size or len(data) + 1, include_encodings=_CANDIDATES)
        name = found["encoding"]
        if name == "Windows-1252" and _is_flawed_utf8(data):
            _refuse(source, UTF8)
    name = codecs.lookup(name or UTF8).name
    return _SUBSETS.get(name, name)


def _is_flawed_utf8(data: bytes) -> bool:
    """Whether this is UTF-8 with a bad byte. It would pass for Windows-1252, with its letters garbled."""
    return not data.decode(errors="replace").partition("\ufffd")[0].isascii()


def glance(source: Source, encoding: str) -> TextIO:
    """Opens the file for a sample, in which faulty bytes do not matter yet."""
    return open(source.file, encoding=encoding, errors="replace", newline="")


@contextlib.contextmanager
def opened(source: Source, encoding: str) -> Iterator[TextIO]:
    try:
        with open(source.file, encoding=encoding, newline="") as file:
            yield file
    except UnicodeError:
        _refuse(source, encoding)


def _refuse(source: Source, encoding: str) -> NoReturn:
    with glance(source, encoding) as file:
        flaws = ((line, text.find("\ufffd") + 1) for line, text in enumerate(file, 1))
        place = next((each for each in flaws if each[1]), (1, 1))
    cause = f"the file is truncated, or is not {encoding.removesuffix('-sig')} text; name its `encoding`"
    raise FileError(source.path, cause, *place) from None
