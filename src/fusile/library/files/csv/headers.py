"""Tells titles, notes and the header from data, in the first rows of a file."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from fusile.library.files.csv.text import Record
from fusile.library.files.description import Source
from fusile.library.files.errors import FileError

NUMBER = re.compile(r"(?i)[-+\u2212]?(?:[.,]?\d(?:[.,' \xa0\u202f]?\d)*\.?(?:e[-+]?\d+)?|nan|inf|infinity)")
_NO_VALUE = re.compile(r"(?i)n/?a|null|none|[-?.]|#[a-z/0]+[!?]|#n/a")
_YEARS = range(1800, 2200)
_ASK = "so it may be labels or data; give `header=true` or `header=false`"


class Table(NamedTuple):
    columns: int
    header: Record | None
    body: list[Record]


def usual_width(rows: Sequence[Record]) -> int:
    """That of the later rows, which no title is among."""
    counts = Counter(len(row.cells) for row in rows[len(rows) // 2 :])
    overall = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width] + overall[width], width), default=1)


def _pattern(cell: str) -> str:
    """What is left of a cell when each run of capitals, small letters or digits is one character."""
    kinds = ("A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in cell)
    return "".join(kind for kind, _ in itertools.groupby(kinds))


def _is_alone(row: Record) -> bool:
    return not any(row.cells[1:])


class Sample:
    def __init__(self, source: Source, records: list[Record]) -> None:
        self.source, self.options = source, source.options
        self.rows = [each for each in records if not each.is_blank]
        self.before_blanks = {each.line for each, after in itertools.pairwise(records) if after.is_blank}
        self.width = usual_width(self.rows)
        least = source.meta.columns if source.meta else 1
        while self.width > least and not any(any(row.cells[self.width - 1 :]) for row in self.rows):
            self.width -= 1  # a delimiter ends each row
        columns = zip(*(row.cells[: self.width] for row in self.rows if self._fits(row)))
        self.numeric = [place for place, cells in enumerate(columns) if self._is_numeric(cells)]

    def table(self, delimiter: str) -> Table:
        first, has_header = self._top()
        rows = self.rows[first:]
        if self.options.header is not None:
            has_header = self.options.header
        elif not self.numeric:
            has_header = self._text_has_header(rows)
        elif not has_header and not self.source.meta:
            self._refuse_numbered_columns(rows)
            if first and delimiter == ",":
                self._refuse_decimal_commas(self.rows[first - 1], rows)
        if not has_header and self.options.skip is None and not self.source.meta:
            self._refuse_padded_title(rows[0])
        width = self.width if self._fits(rows[0]) else len(rows[0].cells)  # then the later rows are ragged
        return Table(width, rows[0] if has_header else None, rows[has_header:])

    def _fits(self, row: Record) -> bool:
        return len(row.cells) >= self.width and not any(row.cells[self.width :])

    def _is_numeric(self, column: Sequence[str]) -> bool:
        """Whether half of it is numbers, with or without what may be a header, or notes."""
        flags = [bool(NUMBER.fullmatch(cell)) for cell in column if not self._is_missing(cell)]
        parts = flags, flags[1:], flags[(len(flags) + 1) // 2 :]
        return any(2 * sum(part) >= max(1, len(part)) for part in parts)

    def _is_missing(self, cell: str) -> bool:
        return cell in ("", self.options.missing) or bool(_NO_VALUE.fullmatch(cell))

    def _fail(self, row: Record, cause: str) -> NoReturn:
        raise FileError(self.source.path, cause, row.line, 1)

    def _top(self) -> tuple[int, bool]:
        """The table's first row, and whether it has text above numbers."""
        start = next((n for n, row in enumerate(self.rows) if self._holds_data(row)), len(self.rows))
        if self.options.skip is not None:
            return 0, start > 0 and self._names_numbers(self.rows[0])
        if headers := [n for n, row in enumerate(self.rows[:start]) if self._is_header(row)]:
            # Notes end in a blank row, and the names of groups of columns leave gaps.
            ends = [n for n in range(headers[-1]) if self.rows[n].line in self.before_blanks]
            block = [n for n in headers if n > max(ends, default=-1)]
            return max(block, key=lambda n: sum(map(bool, self.rows[n].cells[1:]))), True
        return self._titles(start), False

    def _holds_data(self, row: Record) -> bool:
        if self.numeric:
            return self._fits(row) and any(NUMBER.fullmatch(row.cells[place]) for place in self.numeric)
        return self._fits(row) and (self.width == 1 or not _is_alone(row))

    def _names_numbers(self, row: Record) -> bool:
        return not all(self._is_missing(row.cells[place]) for place in self.numeric if place < len(row.cells))

    def _is_header(self, row: Record) -> bool:
        return self._fits(row) and self._names_numbers(row) and (self.width == 1 or not _is_alone(row))

    def _titles(self, end: int) -> int:
        """How many of the rows before `end` cannot be data that lost some fields."""
        count = 0
        for place, row in enumerate(self.rows[: min(end, len(self.rows) - 1)]):
            has_numbers = any(NUMBER.fullmatch(cell) for n, cell in enumerate(row.cells) if n in self.numeric)
            if (has_numbers and 0 not in self.numeric) or NUMBER.fullmatch(row.cells[0]) or not row.cells[0]:
                break
            if row.line in self.before_blanks and (_is_alone(row) or not self._fits(row)):
                count = place + 1
            elif _is_alone(row) and count == place and (0 in self.numeric or self.options.header):
                count += 1
        return count

    def _text_has_header(self, rows: list[Record]) -> bool:
        """Without numbers to go by, a header is a row that is unlike the others in every column."""
        top, body = rows[0], [row.cells for row in rows[1:] if self._fits(row)]
        if described := self.source.meta:
            return [*map(str.casefold, top.cells)] == [*map(str.casefold, described.labels or ())]
        columns = list(zip(top.cells, zip(*body)))
        if not self._fits(top) or any(label in cells for label, cells in columns):
            return False
        if len(body) > 1 and all(_pattern(label) not in map(_pattern, cells) for label, cells in columns):
            return True
        self._fail(top, f"this row is text like the others, {_ASK}")

    def _refuse_numbered_columns(self, rows: list[Record]) -> None:
        """Years, or the labels 0, 1, ... that pandas writes, above other kinds of number."""
        if len(rows) < 2 or not (self._fits(rows[0]) and self._fits(rows[1])):
            return
        places = [place for place in self.numeric if NUMBER.fullmatch(rows[0].cells[place])]
        top, below = ([row.cells[place] for place in places] for row in rows[:2])
        if len(top) < 2 or not (top[0].isdecimal() and len(top[0]) < 5):
            return
        first = int(top[0])
        counts_up = top == [str(first + step) for step in range(len(top))]
        are_years = first in _YEARS and not any(cell in map(str, _YEARS) for cell in below)
        if counts_up and (are_years or (first == 0 and not any(map(str.isdecimal, below)))):
            self._fail(rows[0], f"this row counts up from {first}, {_ASK}")

    def _refuse_padded_title(self, row: Record) -> None:
        is_suspect = self.width > 2 or (self.width == 2 and " " in row.cells[0])
        if is_suspect and self._fits(row) and _is_alone(row) and not NUMBER.fullmatch(row.cells[0]):
            cause = "this is either a title, or a row that is empty but for its first cell"
            self._fail(row, f"{cause}; give `skip={row.line}` or `skip={row.line - 1}`")

    def _refuse_decimal_commas(self, title: Record, rows: list[Record]) -> None:
        may_be_one_column = all(re.fullmatch(r"-?\d+(,\d+)?\s*", row.text) for row in rows)
        if may_be_one_column and title.line not in self.before_blanks:
            cause = "this is either the label of one column with decimal commas, or a title above two columns"
            self._fail(title, f'{cause}; give `decimal=","` or `skip={rows[0].line - 1}`')
