"""Reads a table's cells as text, row by row, which copes with anything that can be read at all."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from fusile.library.files import arrow
from fusile.library.files.csv import records, text
from fusile.library.files.csv.layout import Layout
from fusile.library.files.csv.records import QUOTED_EMPTY, Record
from fusile.library.files.errors import FileError

_BATCH_CELLS = 1 << 18


class Texts(NamedTuple):
    columns: list[Any]  # of Arrow strings, null where a cell has nothing in it, not even quotes
    rows: int
    line_of: Callable[[int], int]  # also takes the row after the last


def whole(layout: Layout) -> Texts:
    source, described, footer = layout.source, layout.source.meta, layout.source.options.footer or 0
    if not footer:  # a quick pass, so that a large file that is cut short does not take minutes to say so
        with text.opened(source, layout.encoding) as file:
            lines = itertools.islice(file, layout.above, None)
            for row in records.ragged(lines, layout.dialect, layout.columns, first=layout.above + 1):
                layout.fitted(row)
    # A row of bare delimiters is data only if the `.meta` counts it.
    for keep_blanks in [True] if layout.is_plain else [True, False] if described else [False]:
        with text.opened(source, layout.encoding) as file:
            texts = _gathered(layout, _without_last(_rows(layout, file, keep_blanks=keep_blanks), footer))
        if described and described.rows == texts.rows:
            break
    return texts


def line_of(layout: Layout, row: int) -> int:
    """The line of a row, given that no cell holds a line break. A blank row counts only with a `.meta`."""
    blank = "\r\n" if layout.source.meta else "\r\n" + layout.delimiter + '"' * layout.quotes_everything
    takes_all, last = layout.is_plain and layout.columns == 1, layout.above
    with text.glance(layout.source, layout.encoding) as file:
        lines = itertools.islice(enumerate(file, 1), layout.above, None)
        for place, last in enumerate(n for n, line in lines if takes_all or line.strip(blank)):
            if place == row:
                return last
    return last + 1


def _rows(layout: Layout, file: Iterable[str], *, keep_blanks: bool) -> Iterator[Record]:
    lines = itertools.islice(file, layout.above, None)
    for row in records.records(layout.source.path, lines, layout.dialect, first=layout.above + 1):
        if not row.is_blank:
            yield row
        elif len(row.cells) >= layout.columns:
            if keep_blanks or (not layout.quotes_everything and any(c is QUOTED_EMPTY for c in row.cells)):
                yield row
        elif layout.is_plain and layout.columns == 1:
            yield row._replace(cells=[""])


def _without_last(rows: Iterator[Record], count: int) -> Iterator[Record]:
    rows, ahead = itertools.tee(rows)
    return (row for _, row in zip(itertools.islice(ahead, count, None), rows))


def _gathered(layout: Layout, rows: Iterator[Record]) -> Texts:
    chunks: list[list[pa.Array]] = [[] for _ in range(layout.columns)]
    lines = list[int]()
    while batch := list(itertools.islice(rows, max(256, _BATCH_CELLS // layout.columns))):
        lines += [row.line for row in batch]
        by_columns = itertools.chain.from_iterable(zip(*map(layout.fitted, batch)))
        cells = arrow.from_texts([cell if cell or cell is QUOTED_EMPTY else None for cell in by_columns])
        for place, column in enumerate(chunks):
            column.append(cells.slice(place * len(batch), len(batch)))
    lines.append((lines[-1] if lines else layout.above) + 1)
    return Texts([pa.chunked_array(each, arrow.TEXT) for each in chunks], len(lines) - 1, lines.__getitem__)


def leading(layout: Layout, size: int) -> Texts:
    """The sound rows in about the first `size` characters."""

    def sound(rows: Iterator[Record]) -> Iterator[Record]:
        left = size
        try:
            for row in _without_last(rows, layout.source.options.footer or 0):
                layout.fitted(row)
                yield row
                if (left := left - len(row.text)) < 0:
                    return
        except FileError:
            return

    with text.glance(layout.source, layout.encoding) as file:
        return _gathered(layout, sound(_rows(layout, file, keep_blanks=False)))
