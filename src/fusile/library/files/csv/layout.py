"""Finds the table in a CSV file: its delimiter, its first line and its labels."""

import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from fusile.library.files import formats, meta, values
from fusile.library.files.csv import delimiters, records, text
from fusile.library.files.csv.headers import Sample, with_label_of_row_names
from fusile.library.files.csv.records import Dialect, Record
from fusile.library.files.csv.spellings import NUMBER, TRUTH, USUAL_MISSING, unescaped
from fusile.library.files.description import Source
from fusile.library.files.errors import FileError, shown
from fusile.library.frames.schema import default_label

_SAMPLE_LINES, _SAMPLE_SIZE, _FEWEST_LINES = 200, 1 << 16, 12
_TOTAL = re.compile(r'(?i)\s*"?(?:grand )?(?:totals?|sum)\b:?"?\s*')


@dataclass(frozen=True)
class Layout:
    source: Source
    encoding: str
    dialect: Dialect
    columns: int
    sample: Sequence[Record] = field(repr=False)  # the first rows of data
    above: int = 0  # lines, the header included
    labels: tuple[str, ...] | None = None

    @property
    def delimiter(self) -> str:
        return self.dialect.delimiter

    @property
    def is_plain(self) -> bool:
        """Whether it is DAPHNE's own form, in which every space and every row counts."""
        return not self.dialect.trims

    @functools.cached_property
    def quotes_everything(self) -> bool:
        """Whether even numbers are quoted, so that `""` is the file's only way to leave a cell empty."""
        flags = (self.dialect.quoted_cells(row.text) or [False] for row in self.sample)
        return not self.is_plain and all(map(all, flags)) and self.columns > 1 and self.holds_numbers

    @property
    def holds_numbers(self) -> bool:
        return any(NUMBER.fullmatch(cell) for row in self.sample for cell in row.cells)

    @property
    def null_texts(self) -> tuple[str, ...]:
        """The cells that are NULL in any column, with quotes or without."""
        return (*self.source.options.missing_texts, *[""] * self.quotes_everything)

    def shortened(self) -> "Layout":
        """A copy with only one row of the sample, to send to another process."""
        short = replace(self, sample=self.sample[:1])
        vars(short)["quotes_everything"] = self.quotes_everything
        return short

    def label_at(self, place: int) -> str:
        labels = (self.source.meta and self.source.meta.labels) or self.labels
        return labels[place] if labels else default_label(place)

    def fitted(self, record: Record) -> list[str]:
        """The record's cells, less any that are empty and beyond the table."""
        cells, count = record.cells, self.columns
        if len(cells) < count or any(cells[count:]):
            cause = f"this row has {len(cells)} field{'s' * (len(cells) != 1)}, but the table has {count}"
            if not self.is_plain and record.line in (row.line for row in self.sample[:2]):
                cause += "; if the table starts elsewhere, give `skip`"
            raise FileError(self.source.path, cause, record.line, min(len(cells), count) + 1)
        return cells[:count]


def _first_lines(source: Source, encoding: str, skip: int = 0) -> list[str]:
    lines, size = list[str](), 0
    with text.glance(source, encoding) as file:
        for line in itertools.islice(file, skip, None):
            lines.append(line)
            size += len(line)
            if len(lines) >= _SAMPLE_LINES or (size > _SAMPLE_SIZE and len(lines) >= _FEWEST_LINES):
                break
    return lines


def last_line(layout: Layout) -> str:
    source, encoding = layout.source, layout.encoding
    if encoding.startswith(("utf-16", "utf-32")):
        with text.glance(source, encoding) as lines:
            end = lines.read()
    else:
        with open(source.file, "rb") as file:
            file.seek(max(0, os.path.getsize(source.file) - _SAMPLE_SIZE))
            end = file.read().decode(encoding, "replace")
    return end.rstrip().replace("\r", "\n").rpartition("\n")[2]


def likely(source: Source) -> Layout:
    """The file's likely layout. If that is plain, it is only a guess until the file has been read."""
    encoding = text.encoding_of(source, text.HEAD)
    return next(plain_forms(source, encoding), None) or detected(source, encoding)


def plain_forms(source: Source, encoding: str) -> Iterator[Layout]:
    """The plain layouts to try.

    A `.meta` of release 0.1 does not say if there is a header, so rows are counted.
    """
    may_have_header = source.meta is not None and source.meta.labels is not None
    for has_header in [True] if source.conventions.header else [False, True][: 1 + may_have_header]:
        if layout := plain(source, encoding, has_header=has_header):
            yield layout


def plain(source: Source, encoding: str, *, has_header: bool = False) -> Layout | None:
    """The form that DAPHNE and `write` give, if the `.meta` and the first row allow it."""
    described, options = source.meta, source.options
    delimiter = formats.usual_delimiter(source.path)
    if described is None or options.skip or options.header not in (None, has_header):
        return None
    if options.delimiter not in (None, delimiter) or options.quote not in (None, '"'):
        return None
    dialect = Dialect(delimiter, trims=False)
    sample, above = records.sampled(_first_lines(source, encoding), dialect), 0
    if has_header:
        if not sample or _labels(source, sample[0].cells) != described.labels:
            return None
        sample, above = sample[1:], sample[0].last_line
    for record in sample[:1]:
        cells = [cell.strip() for cell in record.cells or [""]]
        if len(cells) != max(1, described.columns):
            return None
        for place, cell in enumerate(cells):
            is_empty = cell in ("", *USUAL_MISSING, *options.missing_texts)
            is_text = values.cell_type(described.type_at(place)) == "str"
            if not (is_empty or is_text or NUMBER.fullmatch(cell) or TRUTH.fullmatch(cell)):
                return None
    return Layout(
        source, encoding, dialect, described.columns, sample, above, described.labels if above else None
    )


def _labels(source: Source, cells: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(unescaped, cells) if source.escapes_formulas else map(str, cells))


def detected(source: Source, encoding: str | None = None) -> Layout:
    path, options = source.path, source.options
    encoding = encoding or text.encoding_of(source, text.HEAD)
    skip, delimiter = options.skip or 0, options.delimiter
    lines = _first_lines(source, encoding, skip)
    if lines and "\0" in lines[0] and not source.meta and not options.encoding:
        cause = (
            "this is not text; if it is compressed, end its name in .gz or .zst, or else name its `encoding`"
        )
        raise FileError(path, cause, skip + 1, lines[0].index("\0") + 1)
    if lines and (declared := re.fullmatch(r'(?i)"?sep=(.)"?\s*', lines[0])):  # Excel's convention
        skip, lines, delimiter = skip + 1, lines[1:], delimiter or declared[1]
    dialect = delimiters.dialect_of(source, lines, delimiter, skip + 1)
    while dialect.delimiter == " " and options.skip is None and lines and lines[0].startswith("#"):
        skip, lines = skip + 1, lines[1:]  # a comment, whose words would pass for cells
    sample, filled = list[Record](), 0
    with text.glance(source, encoding) as file:
        for record in records.records(path, itertools.islice(file, skip, None), dialect, first=skip + 1):
            sample.append(record)
            filled += not record.is_blank
            if filled >= len(lines):
                break
    if not filled:
        raise FileError(path, "the file holds no rows", skip + 1, 1)
    if options.header is not False:
        sample = with_label_of_row_names(sample, dialect)
    columns, header, body = Sample(source, sample).table(dialect.delimiter)
    if header:
        found = _labels(source, header.cells[:columns])
        labels = tuple(label.strip() or default_label(n) for n, label in enumerate(found))
        meta.check_labels(source, labels, header.line)
        layout = Layout(source, encoding, dialect, columns, body, header.last_line, labels)
    else:
        layout = Layout(source, encoding, dialect, columns, body, body[0].line - 1)
    if options.footer is None and not source.meta and layout.columns > 1:
        _refuse_totals(layout)
    return layout


def _refuse_totals(layout: Layout) -> None:
    label = last_line(layout).partition(layout.delimiter)[0]
    if _TOTAL.fullmatch(label) and sum(bool(_TOTAL.fullmatch(each.cells[0])) for each in layout.sample) < 2:
        with text.glance(layout.source, layout.encoding) as file:
            line = max(number for number, each in enumerate(file, 1) if each.strip())
        cause = "this looks like a row of totals; `footer=1` leaves it out, and `footer=0` keeps it"
        raise FileError(layout.source.path, cause, line, 1)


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
