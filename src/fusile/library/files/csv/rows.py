"""Reads a table's cells as text, row by row, which copes with anything that can be read at all."""

import contextlib
import csv
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fusile.library.files import arrow
from fusile.library.files.csv import text
from fusile.library.files.csv.layout import Layout
from fusile.library.files.csv.text import Record
from fusile.library.files.errors import FileError

_BATCH_CELLS = 1 << 18


class Texts(NamedTuple):
    columns: list[Any]  # of Arrow strings, null where a cell is empty
    rows: int
    line_of: Callable[[int], int]  # also takes the row after the last


def whole(layout: Layout) -> Texts:
    _, described, options = layout.source
    if not options.footer:
        _refuse_ragged_rows(layout)
    # A row of bare delimiters is data only if the `.meta` counts it.
    for keep_blanks in [True] if layout.is_plain else [True, False] if described else [False]:
        texts = _gathered(layout, _without_last(_rows(layout, keep_blanks=keep_blanks), options.footer or 0))
        if described and described.rows == texts.rows:
            break
    return texts


@contextlib.contextmanager
def _lines(layout: Layout) -> Iterator[Iterator[str]]:
    with open(layout.source.path, encoding=layout.encoding, errors="replace", newline="") as file:
        yield itertools.islice(file, layout.above, None)


def _refuse_ragged_rows(layout: Layout) -> None:
    """A quick pass, so that a large file that is cut short does not take minutes to say so."""
    with _lines(layout) as lines, contextlib.suppress(csv.Error):
        reader = csv.reader(
            lines, delimiter=layout.delimiter, skipinitialspace=not layout.is_plain, strict=True
        )
        for cells in reader:
            if len(cells) != layout.columns and any(cells := [cell.strip(" ") for cell in cells]):
                breaks = sum(cell.count("\n") for cell in cells)
                layout.fitted(Record(layout.above + reader.line_num - breaks, cells, ""))


def line_of(layout: Layout, row: int) -> int:
    """Where no cell holds a line break, and a blank row counts only if there is a `.meta`."""
    blank = "\r\n" if layout.source.meta else '\r\n"' + layout.delimiter
    takes_all, last = layout.is_plain and layout.columns == 1, layout.above
    with _lines(layout) as lines:
        filled = (n for n, line in enumerate(lines, layout.above + 1) if takes_all or line.strip(blank))
        for place, last in enumerate(filled):
            if place == row:
                return last
    return last + 1


def _rows(layout: Layout, *, keep_blanks: bool) -> Iterator[Record]:
    path, first = layout.source.path, layout.above + 1
    with _lines(layout) as lines:
        for row in text.records(path, lines, layout.delimiter, first=first, trim=not layout.is_plain):
            if not row.is_blank or (keep_blanks and len(row.cells) >= layout.columns):
                yield row
            elif layout.is_plain and layout.columns == 1:
                yield row._replace(cells=[""])


def _without_last(rows: Iterator[Record], count: int) -> Iterator[Record]:
    rows, ahead = itertools.tee(rows)
    return (row for _, row in zip(itertools.islice(ahead, count, None), rows))


def _gathered(layout: Layout, rows: Iterator[Record]) -> Texts:
    chunks: list[list[pa.Array]] = [[] for _ in range(layout.columns)]
    lines, empty = list[int](), arrow.from_texts(["", layout.source.options.missing or ""])
    while batch := list(itertools.islice(rows, max(256, _BATCH_CELLS // layout.columns))):
        lines += [row.line for row in batch]
        cells = arrow.from_texts([*itertools.chain.from_iterable(zip(*map(layout.fitted, batch)))])
        cells = pc.if_else(pc.is_in(cells, empty), arrow.null(arrow.TEXT), cells)
        for place, column in enumerate(chunks):
            column.append(cells.slice(place * len(batch), len(batch)))
    lines.append((lines[-1] if lines else layout.above) + 1)
    return Texts([pa.chunked_array(each, arrow.TEXT) for each in chunks], len(lines) - 1, lines.__getitem__)


def leading(layout: Layout, size: int) -> Texts:
    """The sound rows in about the first `size` characters."""

    def sound() -> Iterator[Record]:
        left = size
        try:
            for row in _without_last(_rows(layout, keep_blanks=False), layout.source.options.footer or 0):
                layout.fitted(row)
                yield row
                if (left := left - len(row.text)) < 0:
                    return
        except FileError:
            return

    return _gathered(layout, sound())
