"""Finds the table in a CSV file: its delimiter, the titles above it, and its header."""

import contextlib
import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from fusile.runtime.files import meta
from fusile.runtime.files.csv import text
from fusile.runtime.files.csv.text import Record
from fusile.runtime.files.description import Source
from fusile.runtime.files.errors import FileError, shown
from fusile.runtime.frames.schema import default_label

_SAMPLE_LINES, _SAMPLE_SIZE, _FEWEST_LINES = 200, 1 << 16, 12
_DELIMITERS = "\t;|,"  # a tie goes to the first, because a comma is the likeliest to be part of a cell
_NUMBER = re.compile(r"(?i)[-+\u2212]?(?:[.,]?\d(?:[.,'\s]?\d)*\.?(?:e[-+]?\d+)?|nan|inf|infinity)")
_NO_VALUE = re.compile(r"(?i)n/?a|null|none|[-?.]|#[a-z/0]+[!?]|#n/a")
_TOTAL = re.compile(r'(?i)\s*"?(?:grand )?(?:totals?|sum)\b:?"?\s*')


@dataclass(frozen=True)
class Layout:
    source: Source
    encoding: str
    delimiter: str
    columns: int
    sample: Sequence[Record] = field(repr=False)  # the first rows of data
    above: int = 0  # lines, the header included
    labels: tuple[str, ...] | None = None
    is_plain: bool = False  # DAPHNE's own form, in which every space and every row counts

    def fitted(self, record: Record) -> list[str]:
        """The record's cells, less any that are empty and beyond the table."""
        cells, count = record.cells, self.columns
        if len(cells) < count or any(cells[count:]):
            cause = f"this row has {len(cells)} fields, but the table has {count}"
            if record in self.sample[:1]:
                cause += "; if the table starts elsewhere, give `skip`"
            raise FileError(self.source.path, cause, record.line, min(len(cells), count) + 1)
        return cells[:count]


def holds_number(row: Record) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells))


def _first_lines(path: str, encoding: str, skip: int = 0) -> list[str]:
    lines, size = list[str](), 0
    with open(path, encoding=encoding, errors="replace", newline="") as file:
        for line in itertools.islice(file, skip, None):
            lines.append(line)
            size += len(line)
            if len(lines) >= _SAMPLE_LINES or (size > _SAMPLE_SIZE and len(lines) >= _FEWEST_LINES):
                break
    return lines


def _parsed(lines: list[str], delimiter: str, *, trim: bool = True) -> list[Record]:
    """The sample may end within quotes, and a fault is reported when the file is read."""
    found: list[Record] = []
    with contextlib.suppress(FileError):
        found.extend(text.records("", lines, delimiter, trim=trim))
    return found


def last_line(path: str, encoding: str) -> str:
    if encoding.startswith(("utf-16", "utf-32")):
        with open(path, encoding=encoding, errors="replace") as lines:
            end = lines.read()
    else:
        with open(path, "rb") as file:
            file.seek(max(0, os.path.getsize(path) - _SAMPLE_SIZE))
            end = file.read().decode(encoding, "replace")
    return end.rstrip().replace("\r", "\n").rpartition("\n")[2]


def plain(source: Source, encoding: str) -> Layout | None:
    """DAPHNE's form, with commas and no header, if the `.meta` and the first row allow it."""
    path, described, options = source
    if described is None or options.header or options.skip or options.delimiter not in (None, ","):
        return None
    sample = _parsed(_first_lines(path, encoding), ",", trim=False)
    for record in sample[:1]:
        cells = [cell.strip() for cell in record.cells or [""]]
        numbers = (cell for place, cell in enumerate(cells) if cell and described.type_at(place) != "str")
        if len(cells) != max(1, described.columns) or not all(map(_NUMBER.fullmatch, numbers)):
            return None
    return Layout(source, encoding, ",", described.columns, sample, is_plain=True)


def detected(source: Source, encoding: str) -> Layout:
    path, _, options = source
    skip, delimiter = options.skip or 0, options.delimiter
    lines = _first_lines(path, encoding, skip)
    if lines and (declared := re.fullmatch(r'(?i)"?sep=(.)"?\s*', lines[0])):  # Excel's convention
        skip, lines, delimiter = skip + 1, lines[1:], delimiter or declared[1]
    delimiter = delimiter or _likely_delimiter(source, lines)
    sample, filled = list[Record](), 0
    with open(path, encoding=encoding, errors="replace", newline="") as file:
        for record in text.records(path, itertools.islice(file, skip, None), delimiter, first=skip + 1):
            sample.append(record)
            filled += not record.is_blank
            if filled >= len(lines):
                break
    if not filled:
        raise FileError(path, "the file holds no rows", skip + 1, 1)
    layout = _Table(source, sample).layout(encoding, delimiter)
    if options.footer is None and not source.meta and layout.columns > 1:
        _refuse_totals(layout)
    return layout


def _refuse_totals(layout: Layout) -> None:
    path = layout.source.path
    label = last_line(path, layout.encoding).partition(layout.delimiter)[0]
    if _TOTAL.fullmatch(label) and sum(bool(_TOTAL.fullmatch(each.cells[0])) for each in layout.sample) < 2:
        with open(path, encoding=layout.encoding, errors="replace") as file:
            line = max(number for number, each in enumerate(file, 1) if each.strip())
        cause = "this looks like a row of totals; `footer=1` leaves it out, and `footer=0` keeps it"
        raise FileError(path, cause, line, 1)


def _usual_width(rows: Sequence[Record]) -> int:
    """That of the later rows, which no title is among."""
    counts = Counter(len(row.cells) for row in rows[len(rows) // 2 :])
    overall = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width] + overall[width], width), default=1)


def _likely_delimiter(source: Source, lines: list[str]) -> str:
    whole = "".join(lines)
    candidates = [each for each in _DELIMITERS if each in whole]
    if source.options.decimal == "," and '"' not in whole:
        candidates = [each for each in candidates if each != ","]
        if not candidates:
            return ";"
    if not candidates:  # `numpy.savetxt` puts spaces between numbers, and some people between thousands
        words = whole.split()
        has_groups = all(re.fullmatch(r"\s*(-?\d{1,3}( \d{3})*(\.\d+)?\s*)?", line) for line in lines)
        return " " if not has_groups and all(map(_NUMBER.fullmatch, words)) else ","

    def merit(delimiter: str) -> tuple[int, ...]:
        rows = [each for each in _parsed(lines, delimiter) if not each.is_blank]
        width = _usual_width(rows)
        regular = [row.cells for row in rows if len(row.cells) == width]
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cells in regular for cell in cells)
        fits_meta = source.meta is not None and source.meta.columns == width
        return width > 1, fits_meta, len(regular) == len(rows), numbers, len(regular)

    best = candidates[0] if len(candidates) == 1 else max(candidates, key=merit)
    return best if best == "," or merit(best)[0] else ","


def _pattern(cell: str) -> str:
    """What is left of a cell when each run of capitals, small letters or digits is one character."""
    kinds = (
        "A" if each.isupper() else "a" if each.isalpha() else "0" if each.isdigit() else each for each in cell
    )
    return "".join(kind for kind, _ in itertools.groupby(kinds))


class _Top(NamedTuple):
    first: int  # the table's first row, among those that are not blank
    has_header: bool


class _Table:
    def __init__(self, source: Source, sample: list[Record]) -> None:
        self.source, self.options = source, source.options
        self.rows = [each for each in sample if not each.is_blank]
        self.before_blanks = {each.line for each, after in itertools.pairwise(sample) if after.is_blank}
        self.width = _usual_width(self.rows)
        least = source.meta.columns if source.meta else 1
        while self.width > least and not any(self._is_filled(row, self.width - 1) for row in self.rows):
            self.width -= 1  # a delimiter ends each row
        body = [row.cells for row in self.rows[1:] or self.rows if self._fits(row)]
        self.numeric = [place for place in range(self.width) if self._is_numeric(place, body)]

    @staticmethod
    def _is_filled(row: Record, place: int) -> bool:
        return any(row.cells[place:])

    def _fits(self, row: Record) -> bool:
        return len(row.cells) >= self.width and not any(row.cells[self.width :])

    def _is_numeric(self, place: int, body: list[list[str]]) -> bool:
        cells = [cells[place] for cells in body[len(body) // 2 :] if not self._is_missing(cells[place])]
        return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= max(1, len(cells))

    def _is_missing(self, cell: str) -> bool:
        return cell in ("", self.options.missing) or bool(_NO_VALUE.fullmatch(cell))

    def _fail(self, row: Record, cause: str) -> NoReturn:
        raise FileError(self.source.path, cause, row.line, 1)

    def layout(self, encoding: str, delimiter: str) -> Layout:
        first, has_header = self._top()
        if self.options.header is not None:
            has_header = self.options.header
        elif not self.numeric:
            has_header = self._text_has_header(self.rows[first:])
        top = self.rows[first]
        if not self._fits(top):  # it is the later rows that are ragged
            self.width = len(top.cells)
        if first and not has_header and delimiter == "," and self.options.skip is None:
            self._refuse_decimal_commas(self.rows[first - 1], self.rows[first:])
        labels = self._labels(top) if has_header else None
        above = top.line - 1 + (len(re.findall(r"\r\n?|\n|[^\r\n]\Z", top.text)) if has_header else 0)
        return Layout(
            self.source, encoding, delimiter, self.width, self.rows[first + has_header :], above, labels
        )

    def _top(self) -> _Top:
        start = next((n for n, row in enumerate(self.rows) if self._holds_data(row)), len(self.rows))
        if self.options.skip is not None:
            return _Top(0, start > 0 and self._names_numbers(self.rows[0]))
        headers = [n for n, row in enumerate(self.rows[:start]) if self._is_header(row)]
        if self.numeric and headers:
            # Notes end in a blank row, and the names of groups of columns leave gaps.
            ends = [n for n in range(headers[-1]) if self.rows[n].line in self.before_blanks]
            block = [n for n in headers if n > max(ends, default=-1)]
            return _Top(max(block, key=lambda n: sum(map(bool, self.rows[n].cells[1:]))), True)
        return _Top(self._titles(start), False)

    def _holds_data(self, row: Record) -> bool:
        if self.numeric:
            return self._fits(row) and any(_NUMBER.fullmatch(row.cells[place]) for place in self.numeric)
        return self._fits(row) and (self.width == 1 or any(row.cells[1:]))

    def _names_numbers(self, row: Record) -> bool:
        return not all(self._is_missing(row.cells[place]) for place in self.numeric if place < len(row.cells))

    def _is_header(self, row: Record) -> bool:
        return self._fits(row) and self._names_numbers(row) and (self.width == 1 or any(row.cells[1:]))

    def _titles(self, end: int) -> int:
        """How many of the rows before `end` cannot be data that lost some fields."""
        count = 0
        for place, row in enumerate(self.rows[: min(end, len(self.rows) - 1)]):
            first = row.cells[0]
            if _NUMBER.fullmatch(first) or self._is_missing(first):
                break
            is_alone = not any(row.cells[1:])
            if row.line in self.before_blanks and (is_alone or not self._fits(row)):
                count = place + 1
            elif is_alone and count == place and (0 in self.numeric or self.options.header):
                count += 1
        return count

    def _text_has_header(self, rows: list[Record]) -> bool:
        """Without numbers to go by, a header is a row that is unlike the others in every column."""
        top, body, described = rows[0], [row.cells for row in rows[1:] if self._fits(row)], self.source.meta
        if described:
            return [each.casefold() for each in top.cells] == [
                each.casefold() for each in described.labels or ()
            ]
        columns = list(zip(top.cells, zip(*body)))
        if not self._fits(top) or any(label in cells for label, cells in columns):
            return False
        if len(body) > 1 and all(_pattern(label) not in map(_pattern, cells) for label, cells in columns):
            return True
        self._fail(
            top,
            "every column is text, so this row may be labels or data; give `header=true` or `header=false`",
        )

    def _refuse_decimal_commas(self, title: Record, rows: list[Record]) -> None:
        if title.line not in self.before_blanks and all(
            re.fullmatch(r"-?\d+(,\d+)?\s*", row.text) for row in rows
        ):
            self._fail(
                title,
                "this is either the label of one column with decimal commas, or a title above two columns; "
                f'give `decimal=","` or `skip={rows[0].line - 1}`',
            )

    def _labels(self, header: Record) -> tuple[str, ...]:
        labels = tuple(
            cell.strip() or default_label(place) for place, cell in enumerate(header.cells[: self.width])
        )
        meta.check_labels(self.source, labels, header.line)
        return labels


def distinct_labels(layout: Layout) -> tuple[str, ...] | None:
    seen = set()
    for place, label in enumerate(layout.labels or (), 1):
        if label in seen:
            cause = (
                f"the label {shown(label)} occurs twice; `skip={layout.above}` reads the table without labels"
            )
            raise FileError(layout.source.path, cause, layout.above, place)
        seen.add(label)
    return layout.labels
