"""From a file's lines to its records, with the line on which each starts."""

import contextlib
import importlib.util
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fusile.library.files.errors import FileError


def _own_csv_module() -> Any:
    """A private instance of `_csv`, so that raising its limit on a cell's length affects nobody else."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


_CSV = _own_csv_module()


class _QuotedEmpty(str):
    pass


QUOTED_EMPTY = _QuotedEmpty()  # it equals "", and `is` tells it from a cell with nothing in it


class Dialect(NamedTuple):
    delimiter: str  # a space stands for any run of spaces and tabs
    quote: str = '"'  # empty if there is none
    trims: bool = True  # drops the spaces around a cell, unless they are within its quotes

    def reader(self, lines: Iterable[str]) -> Any:
        if self.delimiter == " ":
            lines = (line.replace("\t", " ") for line in lines)
        quoting = {"quotechar": self.quote} if self.quote else {"quoting": _CSV.QUOTE_NONE}
        return _CSV.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.trims, strict=True, **quoting
        )

    def quoted_cells(self, text: str) -> list[bool]:
        """Whether each cell of a record has quotes. The list ends before a cell whose quotes are faulty."""
        if not self.quote or self.quote not in text:
            return []
        mark, quote, spaces = re.escape(self.delimiter), re.escape(self.quote), " *+" * self.trims
        inside = f"(?>[^{quote}]+|{quote}{quote})*"
        cell = re.compile(f"{spaces}(?:({quote}){inside}{quote}|(?!{quote})[^{mark}]*){mark}")
        text = (text.replace("\t", " ") if self.delimiter == " " else text).rstrip("\r\n") + self.delimiter
        flags, start = [], 0
        while found := cell.match(text, start):
            flags.append(bool(found[1]))
            start = found.end()
        return flags


class Record(NamedTuple):
    line: int
    cells: list[str]
    text: str  # as it is in the file

    @property
    def is_blank(self) -> bool:
        """Whether it has no data, as in a spreadsheet's row of bare delimiters. A lone `""` is a cell."""
        return not any(self.cells) and not (len(self.cells) == 1 and self.cells[0] is QUOTED_EMPTY)

    @property
    def last_line(self) -> int:
        return self.line - 1 + len(re.findall(r"\r\n?|\n|[^\r\n]\Z", self.text))


def records(path: str, lines: Iterable[str], dialect: Dialect, *, first: int = 1) -> Iterator[Record]:
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    try:
        for cells in dialect.reader(remembered()):
            text = "".join(taken)
            if "" in cells or (dialect.trims and " " in text):
                cells = _tidied(cells, text, dialect)
            yield Record(first, cells, text)
            first += len(taken)
            taken.clear()
    except _CSV.Error as error:
        if "end of data" in str(error):
            cause = "a quote opens here and never closes; is the file truncated?"
        else:
            cause = 'text follows a closing quote; write a quote within quotes as "", or give `quote=""`'
        raise FileError(path, cause, first, len(dialect.quoted_cells("".join(taken))) + 1) from None


def _tidied(cells: list[str], text: str, dialect: Dialect) -> list[str]:
    bare = [cell.strip(" ") for cell in cells] if dialect.trims else cells
    if bare != cells or 2 * dialect.quote in text:
        for place, is_quoted in enumerate(dialect.quoted_cells(text)[: len(cells)]):
            if is_quoted:
                bare[place] = cells[place] or QUOTED_EMPTY
    ends_in_spaces = dialect.delimiter == " " and not bare[-1] and bare[-1] is not QUOTED_EMPTY
    return bare[:-1] if ends_in_spaces else bare


def sampled(lines: Iterable[str], dialect: Dialect) -> list[Record]:
    """The records before the first fault. A sample may end within quotes, and reading reports real faults."""
    found: list[Record] = []
    with contextlib.suppress(FileError):
        found.extend(records("", lines, dialect))
    return found


def ragged(lines: Iterable[str], dialect: Dialect, width: int, *, first: int) -> Iterator[Record]:
    """The records of another width, without their text. It is several times as fast as `records`."""
    with contextlib.suppress(_CSV.Error):
        reader = dialect.reader(lines)
        for cells in reader:
            if len(cells) != width and any(cells := [cell.strip(" ") for cell in cells]):
                breaks = sum(cell.count("\n") for cell in cells)
                yield Record(first - 1 + reader.line_num - breaks, cells, "")
