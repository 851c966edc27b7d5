"""Lets DuckDB read a large, tidy file as part of a query."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fusile.runtime.files.csv import tables
from fusile.runtime.files.csv.layout import Layout
from fusile.runtime.files.scans import Selector, selection
from fusile.runtime.frames.scalar_text import SQL_TYPES, quoted
from fusile.runtime.frames.schema import INTEGERS
from fusile.runtime.threads import default_threads

_GIVE_UP = "error('the file needs a closer look')"
_BLOCK = 1 << 19


def selector(layout: Layout, types: Sequence[str]) -> Selector | None:
    """None if the file is untidy, and so should be read at once."""
    path, described, options = layout.source
    style = tables.sample_style(layout, types) if layout.columns == len(types) else None
    sample = style and tables.sampled(layout, types, style)
    if (
        style is None
        or sample is None
        or (described and _count_lines(path) != layout.above + (described.rows or 0))
    ):
        return None
    # DuckDB rounds 1.5 in a column of integers, so they are read as floats, or as text if they are long.
    wide = {n for n, kind in enumerate(types) if kind in INTEGERS and _exceeds_floats(sample[n])}
    read_as = [
        "VARCHAR" if n in wide else "DOUBLE" if kind in INTEGERS else SQL_TYPES[kind]
        for n, kind in enumerate(types)
    ]

    def select(places: Sequence[int]) -> tuple[list[str], str]:
        columns = ", ".join(
            f"'c{n}': '{kind if n in places else 'VARCHAR'}'" for n, kind in enumerate(read_as)
        )
        settings = (
            f"columns={{{columns}}}, delim={quoted(layout.delimiter)}, skip={layout.above}, "
            f"decimal_separator='{style.decimal}', nullstr=['', {quoted(options.missing or '')}], "
            "quote='\"', escape='\"', header=false, auto_detect=false, strict_mode=true, "
            "compression='none', hive_partitioning=false"
        )
        rest = f"FROM read_csv({quoted(path)}, {settings})"
        if not described:  # a row of bare delimiters is no row
            is_blank = " AND ".join(f"c{n} IS NULL" for n in sorted({0, *places}))
            rest += f" WHERE CASE WHEN {is_blank} THEN {_GIVE_UP} ELSE true END"
        return [_expression(layout, f"c{n}", types[n], read_as[n]) for n in places], rest

    return select


def table(path: str, select: Selector, places: Sequence[int]) -> pa.Table | None:
    """The columns, named by position, or None if DuckDB gives up."""
    import duckdb

    from fusile.runtime.frames import database

    try:
        with database.connect([path]) as connection:
            return connection.sql(selection(select, places) or "").to_arrow_table()
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error:
        return None


def _exceeds_floats(column: pa.ChunkedArray) -> bool:
    return any(abs(bound or 0) >= 2**53 for bound in pc.min_max(column).as_py().values())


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
                total += np.count_nonzero(ends) + (0 < size <= _BLOCK and block[size - 1] != ord("\n"))
        return int(total)

    starts, threads = range(0, os.path.getsize(path), _BLOCK), default_threads()
    with ThreadPoolExecutor(threads) as pool:
        try:
            return sum(pool.map(count, (starts[first::threads] for first in range(threads))))
        except ValueError:
            return -1
