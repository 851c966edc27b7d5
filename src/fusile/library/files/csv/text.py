"""From a file's bytes to its records, with the line on which each starts."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fusile.library.files.description import Source
from fusile.library.files.errors import FileError

_WINDOWS, _BLOCK = "cp1252", 1 << 20

csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


class Record(NamedTuple):
    line: int
    cells: list[str]
    text: str  # as it is in the file

    @property
    def is_blank(self) -> bool:
        """Spreadsheets save an empty row as bare delimiters. A lone `""` is an empty cell."""
        return not any(self.cells) and not (len(self.cells) == 1 and '"' in self.text)


def likely_encoding(source: Source) -> str:
    """The first bytes tell all but UTF-8 from Windows-1252."""
    if source.options.encoding:
        name = codecs.lookup(source.options.encoding).name
        return "utf-8-sig" if name == "utf-8" else name
    with open(source.path, "rb") as file:
        start = file.read(64)
    name = json.detect_encoding(start)
    is_wide = name in ("utf-16", "utf-32") or (name[:5] != "utf-8" and 4 * start.count(0) > len(start) > 3)
    return name if is_wide else "utf-8-sig"


def checked_encoding(source: Source) -> str:
    """The encoding in which the whole file can be read."""
    encoding = likely_encoding(source)
    fault = _first_fault(source.path, encoding)
    if fault and encoding == "utf-8-sig" and not source.options.encoding and fault.follows_ascii:
        fault = _first_fault(source.path, encoding := _WINDOWS)
    if fault:
        cause = f"the file is truncated, or is not {encoding.removesuffix('-sig')} text; name its `encoding`"
        raise FileError(source.path, cause, fault.line, fault.column)
    return encoding


class _Fault(NamedTuple):
    line: int
    column: int
    follows_ascii: bool  # or else it is a flaw in UTF-8, rather than a sign of another encoding


def _first_fault(path: str, encoding: str) -> _Fault | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    with open(path, "rb") as file:
        try:
            while block := file.read(_BLOCK):
                decoder.decode(block)
            decoder.decode(b"", final=True)
            return None
        except UnicodeError:
            file.seek(0)
            data = file.read()
    text = data.decode(encoding, "replace")
    before = text.partition("\ufffd")[0]
    has_other_letters = data.startswith(codecs.BOM_UTF8) or not before.isascii()
    return _Fault(before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1, not has_other_letters)


def records(
    path: str, lines: Iterable[str], delimiter: str, *, first: int = 1, trim: bool = True
) -> Iterator[Record]:
    """With `trim`, spaces around a cell are dropped, unless they are within its quotes."""
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    try:
        for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=trim, strict=True):
            text = "".join(taken)
            if trim and " " in text:
                cells = [_trimmed(cell, text) for cell in cells]
            yield Record(first, cells, text)
            first += len(taken)
            taken.clear()
    except csv.Error as error:
        if "end of data" in str(error):
            cause = "a quote opens here and never closes; is the file truncated?"
        else:
            cause = 'text follows a closing quote; write a quote within quotes as ""'
        sound = rf'(?: *"(?:[^"]|"")*"|(?! *")[^{re.escape(delimiter)}]*){re.escape(delimiter)}'
        column, text, cell = 1, "".join(taken), re.compile(sound)
        while found := cell.match(text):
            column, text = column + 1, text[found.end() :]
        raise FileError(path, cause, first, column) from None


def _trimmed(cell: str, text: str) -> str:
    bare = cell.strip(" ")
    return cell if bare != cell and '"' + cell.replace('"', '""') + '"' in text else bare
