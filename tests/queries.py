"""Runs SQL on Arrow tables as a script's `sql` does, without compiling a script."""

import pyarrow as pa

from fusile.library.frames import exchange, late, tables
from fusile.library.frames.schema import FrameError
from fusile.library.frames.sql import binding, subset


def frame(**columns):
    return exchange.import_table(pa.table(columns))[0]


def ask(query, *values, declared=True, **views):
    """`declared` views are as a script's own frames, to which DAPHNE's quirks apply."""
    try:
        names = (declared and subset.views_read(query, views)) or binding.views_used(query, views)
    except FrameError as error:
        raise error.in_query(query) from None
    return late.query(*(views[name] for name in names), *values, text=query, names=names, declared=declared)


def rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns)))


def types(table):
    return [column.type for column in tables.schema_of(table)]
