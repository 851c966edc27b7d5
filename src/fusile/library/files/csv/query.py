"""Lets DuckDB read a large, tidy file as part of a query."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from fusile.library.files.csv.layout import Layout
from fusile.library.files.csv.styles import sample_style
from fusile.library.files.scans import Selector, selection
from fusile.library.frames.scalar_text import SQL_TYPES, quoted
from fusile.library.frames.schema import INTEGERS
from fusile.runtime.threads import library_threads

_GIVE_UP = "error('the file needs a closer look')"
_BLOCK = 1 << 19
_MOST_COLUMNS = 1000  # beyond this, PyArrow reads them all sooner than DuckDB has planned


def selector(layout: Layout, types: Sequence[str]) -> Selector | None:
    """None if the file is plainly untidy, and so should be read at once."""
    path, described, options = layout.source
    rows = [row.cells for row in layout.sample]
    if not _suits_duckdb(layout) or {*map(len, rows)} != {len(types)}:
        return None
    style = sample_style(layout, types)
    if style is None or (described and _count_lines(path) != layout.above + (described.rows or 0)):
        return None
    read_as = [_parsed_type(kind, cells) for kind, cells in zip(types, zip(*rows))]
    # Without detection, DuckDB cannot tell which side of a join is smaller. It is left only the line end to
    # find: told that it is CRLF, DuckDB 2.0 skips the whole file.
    settings = (
        f"delim={quoted(layout.delimiter)}, quote='\"', escape='\"', comment='', "
        f"skip={layout.above}, header=false, decimal_separator='{style.decimal}', "
        f"nullstr=[{', '.join(map(quoted, sorted({'', options.missing or ''})))}], "
        "strict_mode=true, null_padding=false, compression='none', hive_partitioning=false, "
        "auto_detect=true, sample_size=1, buffer_size=4000000"
    )

    def select(places: Sequence[int]) -> tuple[list[str], str]:
        columns = (f"'c{n}': '{kind if n in places else 'VARCHAR'}'" for n, kind in enumerate(read_as))
        rest = f"FROM read_csv({quoted(path)}, columns={{{', '.join(columns)}}}, {settings})"
        if not described:  # a row of bare delimiters is no row
            # One more column makes a false alarm unlikely.
            is_enough = len(places) > 1 and all(any(cells[n] for n in places) for cells in rows)
            witness = max(range(len(types)), key=lambda n: sum(bool(cells[n]) for cells in rows))
            is_blank = " AND ".join(f"c{n} IS NULL" for n in sorted({*places, *[witness] * (not is_enough)}))
            rest += f" WHERE CASE WHEN {is_blank} THEN {_GIVE_UP} ELSE true END"
        return [_expression(layout, f"c{n}", types[n], read_as[n]) for n in places], rest

    return select


def _suits_duckdb(layout: Layout) -> bool:
    path, _, options = layout.source
    with open(path, "rb") as file:
        above = [file.readline(_BLOCK) for _ in range(layout.above)]
    return (
        layout.encoding == "utf-8-sig"
        and layout.delimiter != " "
        and not options.footer
        and layout.columns <= _MOST_COLUMNS
        and not any(
            line.count(b'"') % 2 or b"\r" in line[:-2] for line in above
        )  # it may count them otherwise
    )


def _parsed_type(kind: str, sample: Sequence[str]) -> str:
    """DuckDB rounds 1.5 in a column of integers, so they are read as floats, or as text if they are long."""
    if kind not in INTEGERS:
        return SQL_TYPES[kind]
    return "DOUBLE" if max(map(len, sample)) < len(str(2**53)) else "VARCHAR"


def table(path: str, select: Selector, places: Sequence[int]) -> pa.Table | None:
    """The columns, named by position, or None if DuckDB gives up."""
    import duckdb

    from fusile.library.frames import database

    try:
        with database.connect([path]) as connection:
            return database.fetch(connection, selection(select, places) or "")
    except duckdb.Error:
        return None


def _expression(layout: Layout, name: str, kind: str, read_as: str) -> str:
    value = f"coalesce({name}, '')" if kind == "str" and layout.source.meta else name
    if kind in INTEGERS:
        value = f"CAST({name} AS {SQL_TYPES[kind]})"
        is_odd = f"{name} <> trunc({name}) OR abs({name}) >= {2**53}"
        if read_as == "VARCHAR":
            is_odd = f"ltrim({name}, '-0123456789') <> ''"
    elif kind == "str" and not layout.is_plain:
        is_odd = f"prefix({name}, ' ') OR suffix({name}, ' ')"
    else:
        return value
    return f"CASE WHEN {is_odd} THEN {_GIVE_UP} ELSE {value} END"


def _count_lines(path: str) -> int:
    """Or -1 if one is blank, since the count of rows is then another."""

    def count(span: range) -> int:
        total, block = 0, np.zeros(_BLOCK + 2, np.uint8)
        with open(path, "rb", buffering=0) as file:
            for start in span:
                file.seek(start)
                size = file.readinto(block.data)
                block[size:] = 0xFF
                ends = block[:_BLOCK] == ord("\n")
                if (ends & (block[1:-1] <= ord("\r")) & (block[1:-1] != ord("\t"))).any():
                    raise ValueError
                lacks_last_end = 0 < size <= _BLOCK and block[size - 1] != ord("\n")
                total += int(np.count_nonzero(ends) + lacks_last_end)
        return total

    starts, threads = range(0, os.path.getsize(path), _BLOCK), library_threads()
    with ThreadPoolExecutor(threads) as pool:
        try:
            return sum(pool.map(count, (starts[first::threads] for first in range(threads))))
        except ValueError:
            return -1
