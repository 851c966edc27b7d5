"""Reads the table that a layout points at: at full speed where it is tidy, and otherwise row by row."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fusile.library.files import arrow, meta
from fusile.library.files.csv import numbers, rows
from fusile.library.files.csv.layout import Layout, last_line
from fusile.library.files.csv.numbers import BadCell
from fusile.library.files.csv.rows import Texts
from fusile.library.files.csv.styles import Style, ambiguous, sample_style, style_of
from fusile.library.files.errors import FileError, shown
from fusile.library.frames.schema import default_label
from fusile.library.frames.tables import ARROW_TYPES
from fusile.runtime.threads import library_threads

_MAY_BE_EMPTY = "f32", "f64", "str"  # in a matrix
_SAMPLES, _SAMPLE_SIZE = 16, 1 << 17
_MOST_WITNESSES = 10_000  # numbers that are asked for the decimal mark
_MOST_EXAMINED = 1 << 25  # bytes; the types of a larger file come from samples


def read(layout: Layout, types: Sequence[str], *, as_matrix: bool) -> pa.Table:
    """The columns are named by their positions. Only floats may be null in a matrix."""
    style = sample_style(layout, types)
    table = style and quickly(layout, types, style)
    described = layout.source.meta
    if table is not None and not (described and described.rows != table.num_rows):
        exact = [column for column, kind in zip(table.columns, types) if kind not in _MAY_BE_EMPTY]
        if not (as_matrix and any(column.null_count for column in exact)):
            return table
    return _carefully(layout, types, as_matrix)


def _style(layout: Layout, texts: Texts, types: Sequence[str | None]) -> Style:
    """Raises where a number can be read in two ways."""
    if (style := sample_style(layout, types)) and style.is_certain:
        return style
    places = [place for place, kind in enumerate(types) if kind != "str"]
    cells = pa.chunked_array([chunk for place in places for chunk in texts.columns[place].chunks], arrow.TEXT)
    is_ambiguous = pc.match_substring_regex(cells, ambiguous(layout))
    telling = cells.filter(
        pc.and_not(pc.match_substring_regex(cells, r"^[^a-df-zA-DF-Z]*[.,]\d"), is_ambiguous)
    )
    style = style_of(layout, telling[:_MOST_WITNESSES].to_pylist())
    if not style.is_certain and (found := numbers.first_true(is_ambiguous)) is not None:
        place, row = divmod(found, texts.rows)
        cause = f"{shown(cells[found].as_py())} may be a fraction or thousands"
        cause += '; give `decimal="."` or `decimal=","`'
        raise FileError(layout.source.path, cause, texts.line_of(row), places[place] + 1)
    return style


def quickly(layout: Layout, types: Sequence[str], style: Style, data: bytes | None = None) -> pa.Table | None:
    """None if anything needs a closer look. `data` is some rows, to read instead of the file."""
    path, _, options = layout.source
    if options.footer or layout.delimiter == " " or not layout.delimiter.isascii():
        return None
    spare = min((len(row.cells) for row in layout.sample), default=0) - len(
        types
    )  # delimiters that end a row
    kinds = {str(n): kind for n, kind in enumerate([*map(ARROW_TYPES.get, types), *[pa.null()] * spare])}
    longest = max((len(row.text) for row in layout.sample), default=0)
    pa.set_cpu_count(library_threads())
    try:
        with pa.OSFile(path) if data is None else pa.BufferReader(data) as file:
            table = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(
                    column_names=list(kinds),
                    skip_rows=layout.above if data is None else 0,
                    block_size=min(max(1 << 20, 512 * longest), 1 << 28),
                    encoding="utf8" if layout.encoding == "utf-8-sig" else layout.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values="str" in types,
                    ignore_empty_lines=not (layout.is_plain and layout.columns == 1),
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=kinds,
                    null_values=["", options.missing or ""],
                    strings_can_be_null=True,
                    decimal_point=style.decimal,
                ),
            )
    except (pa.ArrowInvalid, UnicodeError):
        return None
    table = table.select(range(len(types)))
    # Arrow takes a quote that never closes for a cell that runs on.
    suspect = r"[\r\n]" if layout.is_plain else r"[\r\n]|^ | $"
    for column, kind in zip(table.columns, types):
        if kind == "str" and pc.any(pc.match_substring_regex(column, suspect)).as_py():
            return None
    if data is None and last_line(path, layout.encoding).count('"') % 2:
        return None
    return table if layout.is_plain or layout.source.meta else _without_blank_rows(table, layout)


def _sampled(layout: Layout, types: Sequence[str], style: Style) -> pa.Table | None:
    """Rows from all over a large file, or None if they are not tidy."""
    path = layout.source.path
    if layout.encoding != "utf-8-sig":
        return None
    with open(path, "rb") as file:
        for _ in range(layout.above):
            file.readline()
        blocks: list[bytes] = []
        for place in np.linspace(file.tell(), os.path.getsize(path) - _SAMPLE_SIZE, _SAMPLES, dtype=int):
            file.seek(max(0, place))
            block = file.read(_SAMPLE_SIZE) + file.readline()
            blocks.append((block.partition(b"\n")[2] if blocks else block).rstrip(b"\r\n") + b"\n")
    return quickly(layout, types, style, b"".join(blocks))


def _without_blank_rows(table: pa.Table, layout: Layout) -> pa.Table | None:
    if not all(column.null_count for column in table.columns):
        return table
    filled = functools.reduce(pc.or_, (column.is_valid() for column in table.columns))
    if pc.all(filled).as_py():
        return table
    return None if layout.columns == 1 or layout.source.options.missing else table.filter(filled)


def _texts(layout: Layout, table: pa.Table) -> Texts:
    return Texts(table.columns, table.num_rows, functools.partial(rows.line_of, layout))


def _carefully(layout: Layout, types: Sequence[str], as_matrix: bool) -> pa.Table:
    described, table = layout.source.meta, quickly(layout, ["str"] * layout.columns, Style())
    if table is None or (described and _without_blank_rows(table, layout) is not table):
        texts = rows.whole(layout)
    else:
        texts = _texts(layout, table)
    style = _style(layout, texts, types)
    columns = [_converted(layout, texts, place, kind, style, as_matrix) for place, kind in enumerate(types)]
    if described and described.rows != texts.rows:
        where = f" below the header on line {layout.above}" if layout.labels else ""
        line = texts.line_of(min(described.rows or 0, texts.rows))
        meta.check_shape(layout.source, texts.rows, layout.columns, line, where)
    return pa.Table.from_arrays(columns, names=list(map(str, range(len(types)))))


def _converted(layout: Layout, texts: Texts, place: int, kind: str, style: Style, as_matrix: bool) -> Any:
    column, (path, described, _) = texts.columns[place], layout.source
    try:
        result = numbers.parsed(column, kind, style)
        if as_matrix and column.null_count and kind not in _MAY_BE_EMPTY:
            raise BadCell(numbers.first_true(column.is_null()) or 0)
        return result
    except BadCell as error:
        row, labels = error.row, (described and described.labels) or layout.labels
    option = '`valueType="' if as_matrix else f'`types="{labels[place] if labels else default_label(place)}:'
    if (cell := column[row].as_py()) is None:
        cause = f'the cell is empty, which a matrix of {kind} cannot be; {option}f64"` reads it as NaN'
    elif pc.match_substring_regex(column[row], style.pattern).as_py():
        cause = f'{shown(cell)} is not a value of {kind}; {option}f64"` reads floats'
    else:
        cause = f"{shown(cell)} is not a {'truth value' if kind == 'bool' else 'number'}; "
        cause += f'{option}str"` reads text'
        if not any(map(str.isdigit, cell)):
            cause += f", `missing={shown(cell)}` reads it as empty"
        elif "," in cell:
            cause += ", `decimal` names the decimal mark"
        if row == 0:
            cause += ", `skip` and `header` say where the data starts"
    raise FileError(path, cause, texts.line_of(row), place + 1)


def likely_types(layout: Layout, known: Sequence[str | None]) -> tuple[str, ...]:
    is_large = os.path.getsize(layout.source.path) > _MOST_EXAMINED
    if (table := (_sampled if is_large else quickly)(layout, ["str"] * layout.columns, Style())) is not None:
        texts = _texts(layout, table)
    else:
        texts = rows.leading(layout, _SAMPLES * _SAMPLE_SIZE if is_large else _MOST_EXAMINED)
    try:
        style = _style(layout, texts, known)
    except FileError:  # reading reports it
        style = Style(",", True)
    return tuple(kind or numbers.likely_type(column, style) for kind, column in zip(known, texts.columns))
