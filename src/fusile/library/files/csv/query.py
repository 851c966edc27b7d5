"""Lets DuckDB read a large, tidy file as part of a query."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fusile.library.files.csv import text
from fusile.library.files.csv.layout import Layout
from fusile.library.files.csv.spellings import USUAL_MISSING
from fusile.library.files.csv.styles import sample_style
from fusile.library.files.scans import Selector, selection
from fusile.library.files.sharing import in_shares
from fusile.library.frames.column_types import conformed
from fusile.library.frames.scalar_text import quoted, sql_type
from fusile.library.frames.schema import DATE, FLOATS, INTEGERS, Timestamp, is_temporal

_GIVE_UP = "error('the file needs a closer look')"
_BLOCK = 1 << 19
_MOST_COLUMNS = 1000  # beyond this, PyArrow reads them all sooner than DuckDB has planned


def selector(layout: Layout, types: Sequence[str]) -> Selector | None:
    """What writes a query for some columns.

    None if the file is plainly untidy, and should be read at once.
    """
    path, described = layout.source.file, layout.source.meta
    rows = [row.cells for row in layout.sample]
    if not _suits_duckdb(layout) or {*map(len, rows)} != {len(types)}:
        return None
    style = sample_style(layout, types)
    if style is None or (described and _count_lines(path) != layout.above + (described.rows or 0)):
        return None
    fields = [_field(layout, f"c{n}", kind, cells) for n, (kind, cells) in enumerate(zip(types, zip(*rows)))]
    # Without detection, DuckDB cannot tell which side of a join is smaller. It is left only the line end to
    # find: told that it is CRLF, DuckDB 2.0 skips the whole file.
    settings = (
        f"delim={quoted(layout.delimiter)}, quote='\"', escape='\"', comment='', "
        f"skip={layout.above}, header=false, decimal_separator='{style.decimal}', "
        f"nullstr=[{_listed(['', *layout.null_texts])}], allow_quoted_nulls={layout.quotes_everything}, "
        "strict_mode=true, null_padding=false, compression='none', hive_partitioning=false, "
        "auto_detect=true, sample_size=1, buffer_size=4000000"
    )

    def select(places: Sequence[int]) -> tuple[list[str], str] | None:
        if len(chosen := {n: field for n in places if (field := fields[n])}) < len(set(places)):
            return None
        columns = (f"'c{n}': '{chosen[n].read_as if n in chosen else 'VARCHAR'}'" for n in range(len(types)))
        rest = f"FROM read_csv({quoted(path)}, columns={{{', '.join(columns)}}}, {settings})"
        if not described:  # a row of bare delimiters is no row
            # One more column makes a false alarm unlikely.
            is_enough = len(places) > 1 and all(any(cells[n] for n in places) for cells in rows)
            witness = max(range(len(types)), key=lambda n: sum(bool(cells[n]) for cells in rows))
            is_blank = " AND ".join(f"c{n} IS NULL" for n in sorted({*places, *[witness] * (not is_enough)}))
            rest += f" WHERE CASE WHEN {is_blank} THEN {_GIVE_UP} ELSE true END"
        return [chosen[n].value for n in places], rest

    return select


def _suits_duckdb(layout: Layout) -> bool:
    with open(layout.source.file, "rb") as file:
        above = [file.readline(_BLOCK) for _ in range(layout.above)]
    may_miscount = any(line.count(b'"') % 2 or b"\r" in line[:-2] for line in above)
    return (
        layout.encoding == text.UTF8
        and layout.delimiter != " "
        and layout.dialect.quote == '"'
        and not layout.source.options.footer
        and layout.columns <= _MOST_COLUMNS
        and not may_miscount
    )


def table(path: str, select: Selector, places: Sequence[int], types: Sequence[str]) -> pa.Table | None:
    """The columns, named by position, or None if DuckDB gives up."""
    import duckdb

    from fusile.library.frames import database

    if (query := selection(select, places)) is None:
        return None
    try:
        with database.connect([path]) as connection:
            found = database.fetch(connection, query)
    except duckdb.Error:
        return None
    columns = [conformed(column, types[place]) for place, column in zip(places, found.columns)]
    return pa.Table.from_arrays(columns, names=found.column_names)


class _Field(NamedTuple):
    read_as: str  # the type in which DuckDB parses it
    value: str  # an expression of that, which gives up wherever DuckDB would guess


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(quoted, sorted(set(texts))))


def _unless(is_odd: str, value: str) -> str:
    return f"CASE WHEN {is_odd} THEN {_GIVE_UP} ELSE {value} END"


def _field(layout: Layout, name: str, kind: str, sample: Sequence[str]) -> _Field | None:
    """How DuckDB reads one column, or None if that is left to PyArrow."""
    if kind == "str":
        return _text_field(layout, name)
    if kind in FLOATS and (numbers := layout.source.options.missing_numbers):
        field, listed = _value_field(layout, name, kind, sample), _listed(map(str, numbers))
        return field and field._replace(
            value=f"CASE WHEN {field.value} IN ({listed}) THEN NULL ELSE {field.value} END"
        )
    return _value_field(layout, name, kind, sample)


def _value_field(layout: Layout, name: str, kind: str, sample: Sequence[str]) -> _Field | None:
    nulls, cast = {"", *USUAL_MISSING, *layout.null_texts}, f"CAST({name} AS {sql_type(kind)})"
    if is_temporal(kind):  # DuckDB's cast would drop a time or a zone, and read 01/02/03 as the year 1
        form = _iso_form(kind)
        if form is None or not all(cell in nulls or re.fullmatch(form, cell) for cell in sample):
            return None
        value = _unless(f"NOT regexp_full_match({name}, '{form}')", cast)
    elif kind in INTEGERS:  # DuckDB rounds 1.5 in a column of integers
        if max(map(len, sample)) < len(str(2**53)) and {*sample}.isdisjoint(USUAL_MISSING):
            return _Field("DOUBLE", _unless(f"{name} <> trunc({name}) OR abs({name}) >= {2**53}", cast))
        value = _unless(f"ltrim({name}, '-0123456789') <> ''", cast)
    elif {*sample}.isdisjoint(USUAL_MISSING):
        return _Field(sql_type(kind), name)
    elif layout.delimiter != "," or layout.source.options.decimal == ",":
        return None  # its cast knows only decimal points
    else:
        value = cast
    return _Field("VARCHAR", f"CASE WHEN {name} IN ({_listed(nulls)}) THEN NULL ELSE {value} END")


def _iso_form(kind: str) -> str | None:
    day, stamp = r"\d{4}-\d\d-\d\d", Timestamp.named(kind)
    if stamp is None or stamp.nanoseconds:
        return day if kind == DATE else None
    time = r"[ T](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?"
    return day + time + r"(?:Z|[-+]\d\d(?::?\d\d)?)" if stamp.zone else f"{day}(?:{time})?"


def _text_field(layout: Layout, name: str) -> _Field | None:
    source, value = layout.source, name
    if source.escapes_formulas or (source.meta and source.options.missing_texts):
        return None
    if source.meta and not source.conventions.null_text:
        value = f"coalesce({name}, '')"
    elif layout.null_texts:
        value = f"CASE WHEN {name} IN ({_listed(layout.null_texts)}) THEN NULL ELSE {name} END"
    is_padded = f"prefix({name}, ' ') OR suffix({name}, ' ')"
    return _Field("VARCHAR", value if layout.is_plain else _unless(is_padded, value))


def _count_lines(path: str) -> int:
    """The number of lines; or -1 if one is blank, since the number of rows then differs."""

    def count(first: int, stop: int) -> int:
        total, block = 0, np.zeros(_BLOCK + 2, np.uint8)
        with open(path, "rb", buffering=0) as file:
            for start in starts[first:stop]:
                file.seek(start)
                size = file.readinto(block.data)
                block[size:] = 0xFF
                ends = block[:_BLOCK] == ord("\n")
                if (ends & (block[1:-1] <= ord("\r")) & (block[1:-1] != ord("\t"))).any():
                    raise ValueError
                lacks_last_end = 0 < size <= _BLOCK and block[size - 1] != ord("\n")
                total += int(np.count_nonzero(ends) + lacks_last_end)
        return total

    starts = range(0, os.path.getsize(path), _BLOCK)
    try:
        return sum(in_shares(count, len(starts), starts.stop))
    except ValueError:
        return -1
