"""Tells titles, notes and the header from data, in the first rows of a file."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from fusile.library.files.csv.records import Dialect, Record
from fusile.library.files.csv.spellings import NUMBER, PLACEHOLDER, TIME, TRUTH, USUAL_MISSING, unescaped
from fusile.library.files.description import Source
from fusile.library.files.errors import FileError

_YEARS = range(1800, 2200)
_ASK = "so it may be labels or data; give `header=true` or `header=false`"


class Table(NamedTuple):
    columns: int
    header: Record | None
    body: list[Record]


def usual_width(rows: Sequence[Record]) -> int:
    """The commonest number of cells in a row. Later rows count double, since no title is among them."""
    counts = Counter(len(row.cells) for row in rows[len(rows) // 2 :])
    overall = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width] + overall[width], width), default=1)


def _pattern(cell: str) -> str:
    """What is left of a cell when each run of capitals, small letters or digits is one character."""
    kinds = ("A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in cell)
    return "".join(kind for kind, _ in itertools.groupby(kinds))


def _is_alone(row: Record) -> bool:
    return not any(row.cells[1:])


def _merit_as_header(row: Record) -> tuple[int, bool]:
    """Ranks candidates for the header: by filled cells, and then above a comment, which may have as many."""
    return sum(map(bool, row.cells[1:])), not row.text.startswith("#")


def with_label_of_row_names(rows: list[Record], dialect: Dialect) -> list[Record]:
    """Adds the empty label that R leaves out, above its quoted first column of the rows' names."""
    top, *body = rows
    width = len(top.cells)
    is_from_r = dialect.quoted_cells(top.text)[:width] == [True] * max(width, 2) and all(
        len(row.cells) == width + 1 and row.text[0] == dialect.quote for row in body if not row.is_blank
    )
    return [top._replace(cells=["", *top.cells]), *body] if body and is_from_r else rows


class Sample:
    def __init__(self, source: Source, records: list[Record]) -> None:
        self.source, self.options = source, source.options
        self.rows = [each for each in records if not each.is_blank]
        self.before_blanks = {each.line for each, after in itertools.pairwise(records) if after.is_blank}
        self.width = usual_width(self.rows)
        self.full_width = self.width  # with the columns at the end that are empty throughout
        least = source.meta.columns if source.meta else 1
        while self.width > least and not any(any(row.cells[self.width - 1 :]) for row in self.rows):
            self.width -= 1
        columns = zip(*(row.cells[: self.width] for row in self.rows if self._fits(row)))
        forms = ((place, self._form_of(cells)) for place, cells in enumerate(columns))
        self.forms = {place: form for place, form in forms if form}  # of the columns that are not text

    def table(self, delimiter: str) -> Table:
        first, has_header = self._top()
        rows = self.rows[first:]
        if self.options.header is not None:
            has_header = self.options.header
        elif not (has_header or self.source.meta) and self._is_above_an_index(rows):
            has_header = True
        elif not self.forms:
            has_header = self._text_has_header(rows)
        elif not has_header and not self.source.meta:
            self._refuse_numbered_columns(rows)
            if first and delimiter == ",":
                self._refuse_decimal_commas(self.rows[first - 1], rows)
        if not has_header and self.options.skip is None and not self.source.meta:
            self._refuse_padded_title(rows[0])
        # Only labels or a `.meta` can tell a delimiter that ends each row from an empty last column.
        width = self.width if has_header or self.source.meta else self.full_width
        if not self._fits(rows[0]):  # then the later rows are ragged
            width = len(rows[0].cells)
        return Table(width, rows[0] if has_header else None, rows[has_header:])

    def _fits(self, row: Record) -> bool:
        return len(row.cells) >= self.width and not any(row.cells[self.width :])

    def _form_of(self, column: Sequence[str]) -> re.Pattern[str] | None:
        """The pattern that half of a column fits, perhaps below a header or notes; None for text."""
        cells = [cell for cell in column if not self._is_missing(cell)]
        for start in 1, 0, (len(cells) + 1) // 2:
            for form in NUMBER, TIME, TRUTH:
                if 2 * sum(map(bool, map(form.fullmatch, cells[start:]))) >= max(1, len(cells) - start):
                    return form
        return None

    def _has_value(self, row: Record) -> bool:
        return any(form.fullmatch(row.cells[n]) for n, form in self.forms.items() if n < len(row.cells))

    def _is_missing(self, cell: str) -> bool:
        return cell in ("", *USUAL_MISSING, *self.options.missing_texts) or bool(re.match(PLACEHOLDER, cell))

    def _fail(self, row: Record, cause: str) -> NoReturn:
        raise FileError(self.source.path, cause, row.line, 1)

    def _top(self) -> tuple[int, bool]:
        """The table's first row, and whether it has text above values."""
        start = next((n for n, row in enumerate(self.rows) if self._holds_data(row)), len(self.rows))
        if self.options.skip is not None:
            return 0, start > 0 and self._names_values(self.rows[0])
        if headers := [n for n, row in enumerate(self.rows[:start]) if self._is_header(row)]:
            # Notes end in a blank row, and the names of groups of columns leave gaps.
            ends = [n for n in range(headers[-1]) if self.rows[n].line in self.before_blanks]
            block = [n for n in headers if n > max(ends, default=-1)]
            return max(block, key=lambda n: _merit_as_header(self.rows[n])), True
        return self._titles(start), False

    def _holds_data(self, row: Record) -> bool:
        if self.forms:
            return self._fits(row) and self._has_value(row)
        return self._fits(row) and (self.width == 1 or not _is_alone(row))

    def _names_values(self, row: Record) -> bool:
        return not all(self._is_missing(row.cells[place]) for place in self.forms if place < len(row.cells))

    def _is_header(self, row: Record) -> bool:
        return self._fits(row) and self._names_values(row) and (self.width == 1 or not _is_alone(row))

    def _titles(self, end: int) -> int:
        """How many of the rows before `end` cannot be data that lost some fields."""
        count = 0
        for place, row in enumerate(self.rows[: min(end, len(self.rows) - 1)]):
            if self._has_value(row) or NUMBER.fullmatch(row.cells[0]) or not row.cells[0]:
                break
            if row.line in self.before_blanks and (_is_alone(row) or not self._fits(row)):
                count = place + 1
            elif _is_alone(row) and count == place and (0 in self.forms or self.options.header):
                count += 1
        return count

    def _is_above_an_index(self, rows: list[Record]) -> bool:
        """Whether the first row lacks just the first label, as pandas and R write above the rows' names."""
        (first, *labels), names = rows[0].cells[: self.width], [row.cells[0] for row in rows[1:]]
        if first or not (labels and all(labels) and names and all(names)):
            return False
        return not self._has_value(rows[0]) or names == list(map(str, range(len(names))))

    def _text_has_header(self, rows: list[Record]) -> bool:
        """Without numbers to go by, a header is a row that is unlike the others in every column."""
        top, body = rows[0], [row.cells for row in rows[1:] if self._fits(row)]
        if described := self.source.meta:
            return [unescaped(cell).casefold() for cell in top.cells] == [
                *map(str.casefold, described.labels or ())
            ]
        columns = list(zip(top.cells, zip(*body)))
        if not self._fits(top) or any(label in cells for label, cells in columns):
            return False
        if len(body) > 1 and all(_pattern(label) not in map(_pattern, cells) for label, cells in columns):
            return True
        self._fail(top, f"this row is text like the others, {_ASK}")

    def _refuse_numbered_columns(self, rows: list[Record]) -> None:
        """Raises if the first row may be labels: years, or pandas's 0, 1, ..., above other numbers."""
        if len(rows) < 2 or not (self._fits(rows[0]) and self._fits(rows[1])):
            return
        places = [place for place in self.forms if NUMBER.fullmatch(rows[0].cells[place])]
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
