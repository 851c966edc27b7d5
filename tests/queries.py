"""Runs SQL on Arrow tables as a script's `sql` does, without compiling a script."""

import pyarrow as pa

from fusile.library.frames import exchange, late, tables
from fusile.library.frames.sql import planning


def frame(**columns):
    return exchange.import_table(pa.table(columns))[0]


def ask(query, **views):
    names = planning.views_used(query, views)
    return late.query(*(views[name] for name in names), text=query, names=names)


def rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns)))


def types(table):
    return [column.type for column in tables.schema_of(table)]
