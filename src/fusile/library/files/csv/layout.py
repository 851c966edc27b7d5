"""Finds the table in a CSV file: its delimiter, its first line and its labels."""

import contextlib
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fusile.library.files import meta
from fusile.library.files.csv import text
from fusile.library.files.csv.headers import NUMBER, Sample, usual_width
from fusile.library.files.csv.text import Record
from fusile.library.files.description import Source
from fusile.library.files.errors import FileError, shown
from fusile.library.frames.schema import default_label

_SAMPLE_LINES, _SAMPLE_SIZE, _FEWEST_LINES = 200, 1 << 16, 12
_DELIMITERS = "\t;|,"  # a tie goes to the first, because a comma is the likeliest to be part of a cell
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
            cause = f"this row has {len(cells)} field{'s' * (len(cells) != 1)}, but the table has {count}"
            if not self.is_plain and record.line in (row.line for row in self.sample[:2]):
                cause += "; if the table starts elsewhere, give `skip`"
            raise FileError(self.source.path, cause, record.line, min(len(cells), count) + 1)
        return cells[:count]


def holds_number(row: Record) -> bool:
    return any(map(NUMBER.fullmatch, row.cells))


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
        if len(cells) != max(1, described.columns) or not all(map(NUMBER.fullmatch, numbers)):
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
    columns, header, body = Sample(source, sample).table(delimiter)
    if header:
        above = header.line - 1 + len(re.findall(r"\r\n?|\n|[^\r\n]\Z", header.text))
        labels = tuple(cell.strip() or default_label(n) for n, cell in enumerate(header.cells[:columns]))
        meta.check_labels(source, labels, header.line)
        layout = Layout(source, encoding, delimiter, columns, body, above, labels)
    else:
        layout = Layout(source, encoding, delimiter, columns, body, body[0].line - 1)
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
        return " " if not has_groups and all(map(NUMBER.fullmatch, words)) else ","

    def merit(delimiter: str) -> tuple[int, ...]:
        rows = [each for each in _parsed(lines, delimiter) if not each.is_blank]
        width = usual_width(rows)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for row in rows for cell in row.cells)
        fits_meta = source.meta is not None and source.meta.columns == width
        starts_well = delimiter == "\t" or all(len(row.cells) == width for row in rows[:2])
        return width > 1, fits_meta, starts_well, numbers

    best = candidates[0] if len(candidates) == 1 else max(candidates, key=merit)
    return best if best == "," or merit(best)[0] else ","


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
