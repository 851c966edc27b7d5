"""Runs queries on DuckDB, which can see the frames that it is given and nothing else."""

import functools
import os
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from fusile.errors import ScriptError
from fusile.runtime.frames import tables
from fusile.runtime.frames.scalar_text import quoted
from fusile.runtime.frames.tables import Frame
from fusile.runtime.threads import default_threads

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "arrow_large_buffer_size": True,
    "enable_external_file_cache": False,  # it would keep a second copy of each Parquet file
}
_Source = tuple[int, Sequence[str], Sequence[str]]  # a `query_text.Source`


def connect(paths: Iterable[str] = ()) -> duckdb.DuckDBPyConnection:
    """A database that can read these files and no others, and whose settings cannot be changed."""
    connection = duckdb.connect(config=_SETTINGS | {"threads": default_threads()})
    connection.execute(
        f"SET allowed_paths = [{', '.join(map(quoted, paths))}];"
        "SET enable_progress_bar = false;"
        "SET disabled_optimizers = 'in_clause';"  # it turns a filter into a join, which reorders the rows
        "SET enable_external_access = false;"
        "SET lock_configuration = true"
    )
    return connection


@functools.lru_cache(maxsize=4)
def _shared_connection(*_owner: int) -> duckdb.DuckDBPyConnection:
    """Connecting takes longer than a small query."""
    return connect()


def run(
    *frames: Frame, text: str, sources: Sequence[_Source], labels: Sequence[str], wrapping: str | None = None
) -> pa.Table:
    """Runs what `query_text.query_for` wrote."""
    loaded: dict[int, pa.Table] = {}
    while True:
        try:
            result = _attempt([loaded.get(n, frame) for n, frame in enumerate(frames)], text, sources)
            return result.select(range(len(labels))).rename_columns(labels) if labels else result.select([])
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error as error:
            if wrapping and isinstance(error, duckdb.OutOfRangeException):
                text, wrapping = wrapping, None
            elif loaded or all(isinstance(frame, pa.Table) for frame in frames):
                raise ScriptError(f"the query failed: {_cause(error)}") from None
            else:  # a scan gives up on an untidy file, which its reader either copes with or explains
                loaded = {
                    n: tables.table_of(frame, _labels_read(n, sources)) for n, frame in enumerate(frames)
                }


def _labels_read(operand: int, sources: Sequence[_Source]) -> list[str]:
    return list({label: None for number, labels, _ in sources if number == operand for label in labels})


def _cause(error: duckdb.Error) -> str:
    """Without the parts that quote the generated query."""
    return re.sub(r"^[\w ]+ Error: | when casting from source column \w+", "", str(error).partition("\n")[0])


def _attempt(frames: Sequence[Frame], text: str, sources: Sequence[_Source]) -> pa.Table:
    scans, held, paths = [], {}, []
    for number, (operand, labels, names) in enumerate(sources):
        frame, numbered = frames[operand], len(names) > len(labels)
        if not isinstance(frame, pa.Table) and (scan := frame.query(labels or frame.schema.names[:1])):
            items = ["*"] * bool(labels) + ["row_number() OVER ()"] * numbered
            scans.append(f"t{number}({', '.join(names)}) AS (SELECT {', '.join(items)} FROM ({scan}))")
            paths.append(frame.path)
        else:
            table = tables.table_of(frame, labels)
            positions = [tables.column_of(np.arange(table.num_rows))] if numbered else []
            held[f"t{number}"] = pa.Table.from_arrays([*table.columns, *positions], names=names)
    with ExitStack() as stack:
        if scans:
            connection, text = stack.enter_context(connect(paths)), f"WITH {', '.join(scans)} {text}"
        else:
            connection = _shared_connection(os.getpid(), threading.get_ident(), default_threads())
        for name, table in held.items():
            connection.register(name, table)
            stack.callback(connection.unregister, name)
        return connection.sql(text).to_arrow_table()
