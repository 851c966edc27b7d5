"""Reads the table that a layout points at: at full speed where it is tidy, and otherwise row by row."""

import dataclasses
import functools
import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fusile.library.files import arrow, meta
from fusile.library.files.csv import cells, codes, inference, rows, spellings, text
from fusile.library.files.csv.columns import MAY_BE_EMPTY, Columns, finished
from fusile.library.files.csv.layout import Layout, last_line
from fusile.library.files.csv.rows import Texts
from fusile.library.files.csv.styles import Style, sample_style
from fusile.library.frames.column_types import arrow_type
from fusile.library.frames.schema import DURATION, INTEGERS

_SAMPLES, _SAMPLE_SIZE = 16, 1 << 17
_MOST_EXAMINED = 1 << 25  # bytes; the types of a larger file come from samples


def read(layout: Layout, types: Sequence[str], places: Sequence[int], *, as_matrix: bool) -> pa.Table:
    """At least the columns at `places`, named by their positions. Only floats may be null in a matrix."""
    style, described = sample_style(layout, types), layout.source.meta
    table = quickly(layout, types, style) if style and {*types} != {"str"} else None
    if table is not None and not (described and described.rows != table.num_rows):
        exact = [column for column, kind in zip(table.columns, types) if kind not in MAY_BE_EMPTY]
        if not (as_matrix and any(column.null_count for column in exact)):
            return table
    texts = _all_texts(layout)
    columns = Columns(layout, texts, as_matrix=as_matrix).converted(types, places)
    if described and described.rows != texts.rows:
        where = f" below the header on line {layout.above}" if layout.labels else ""
        line = texts.line_of(min(described.rows or 0, texts.rows))
        meta.check_shape(layout.source, texts.rows, layout.columns, line, where)
    return pa.Table.from_arrays(columns, names=list(map(str, places)))


def quickly(layout: Layout, types: Sequence[str], style: Style, data: bytes | None = None) -> pa.Table | None:
    """The table as Arrow parses it, or None if anything needs a closer look.

    `data` is some rows, to read instead of the file.
    """
    if DURATION in types or (table := _parsed(layout, types, style, data)) is None:
        return None
    if not (layout.is_plain or layout.source.meta) and _filled_rows(table.columns) is not None:
        return None
    columns = [finished(layout, *each) for each in zip(table.columns, types)]
    return pa.Table.from_arrays(columns, names=table.column_names)


def _parsed(layout: Layout, types: Sequence[str], style: Style, data: bytes | None) -> pa.Table | None:
    source, (delimiter, quote, _), has_text = layout.source, layout.dialect, "str" in types
    if source.options.footer or not (delimiter + quote).isascii():
        return None
    spare = min((len(row.cells) for row in layout.sample), default=0) - len(types)  # delimiters end the rows
    kinds = {str(n): kind for n, kind in enumerate([*map(arrow_type, types), *[pa.null()] * spare])}
    longest = max((len(row.text) for row in layout.sample), default=0)
    # Parsing is quicker without quotes, and a later one makes its cell no number.
    is_unquoted = not has_text and not any(quote in row.text for row in layout.sample)
    # Arrow has one list for all columns, and in those of text only an empty cell is NULL for certain.
    nulls = [*source.options.missing_texts] * any(kind != "str" for kind in types)
    try:
        with pa.OSFile(source.file) if data is None else pa.BufferReader(data) as file:
            table = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(
                    use_threads=arrow.uses_threads(),
                    column_names=list(kinds),
                    skip_rows=layout.above if data is None else 0,
                    block_size=min(max(1 << 19, 512 * longest), 1 << 28),
                    encoding="utf8" if layout.encoding == text.UTF8 else layout.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char=quote if quote and not is_unquoted else False,
                    newlines_in_values=has_text,
                    ignore_empty_lines=not (layout.is_plain and layout.columns == 1),
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=kinds,
                    null_values=["", *nulls, *spellings.USUAL_MISSING * (not has_text)],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=not has_text,
                    decimal_point=style.decimal,
                ),
            )
    except (pa.ArrowInvalid, UnicodeError):
        return None
    table = table.select(range(len(types)))
    if delimiter == " " and any(column.null_count for column in table.columns):  # it may be a run of spaces
        return None
    # Arrow takes a quote that never closes for a cell that runs on.
    suspect = r"[\r\n]" if layout.is_plain else r"[\r\n]|^ | $" + r"|\t" * (delimiter == " ")
    for column, kind in zip(table.columns, types):
        if kind == "str" and pc.any(pc.match_substring_regex(column, suspect)).as_py():
            return None
    return None if data is None and quote and last_line(layout).count(quote) % 2 else table


def _filled_rows(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray | None:
    """Which rows are not all NULL, or None if none is."""
    if not all(column.null_count for column in columns):
        return None
    filled = functools.reduce(pc.or_, (column.is_valid() for column in columns))
    return None if pc.all(filled).as_py() else filled


def tidy_texts(layout: Layout, data: bytes | None = None) -> Texts | None:
    if (table := _parsed(layout, ["str"] * layout.columns, Style(), data)) is None:
        return None
    empty = ("",) * layout.quotes_everything
    filled = None if layout.is_plain else _filled_rows([cells.without(each, empty) for each in table.columns])
    if filled is not None:
        if layout.source.meta:  # it decides whether such rows count
            return None
        table = table.filter(filled)
    return Texts(table.columns, table.num_rows, functools.partial(rows.line_of, layout))


def _all_texts(layout: Layout) -> Texts:
    if (texts := tidy_texts(layout)) is not None:
        return texts
    if (encoding := text.encoding_of(layout.source)) != layout.encoding:  # the first bytes did not tell
        layout = dataclasses.replace(layout, encoding=encoding)
        texts = tidy_texts(layout)
    return texts or rows.whole(layout)


def _samples(layout: Layout) -> bytes:
    """Rows from all over a large file."""
    path = layout.source.file
    with open(path, "rb") as file:
        for _ in range(layout.above):
            file.readline()
        blocks: list[bytes] = []
        for place in np.linspace(file.tell(), os.path.getsize(path) - _SAMPLE_SIZE, _SAMPLES, dtype=int):
            file.seek(max(0, place))
            block = file.read(_SAMPLE_SIZE) + file.readline()
            blocks.append((block.partition(b"\n")[2] if blocks else block).rstrip(b"\r\n") + b"\n")
    return b"".join(blocks)


def likely_types(layout: Layout, known: Sequence[str | None]) -> tuple[str, ...]:
    if os.path.getsize(layout.source.file) <= _MOST_EXAMINED:
        texts = tidy_texts(layout) or rows.leading(layout, _MOST_EXAMINED)
        return tuple(Columns(layout, texts).likely_types(known))
    sampled = tidy_texts(layout, _samples(layout)) if layout.encoding in (text.UTF8, text.WINDOWS) else None
    columns = Columns(layout, sampled or rows.leading(layout, _SAMPLES * _SAMPLE_SIZE))
    types = columns.likely_types(known)
    guessed = [place for place, kind in enumerate(types) if kind in INTEGERS and not known[place]]
    for place, found in codes.found_in(layout, guessed).items():
        if len(found):
            seen = pa.chunked_array([columns.values[place].unique(), found])
            types[place] = inference.likely_type(seen, Style())
    return tuple(types)
