"""Runs queries on DuckDB, which can see the frames that it is given and nothing else."""

import functools
import os
import re
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from fusile.errors import ScriptError
from fusile.library.frames import tables
from fusile.library.frames.scalar_text import quoted
from fusile.library.frames.tables import Frame
from fusile.runtime.threads import library_threads

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "arrow_large_buffer_size": True,
    "enable_external_file_cache": False,  # it would keep a second copy of each Parquet file
}
_LARGE, _SMALL_SHARE = 8 << 20, 16
_Source = tuple[int, Sequence[str], Sequence[str]]  # a `query_text.Source`


def connect(paths: Iterable[str] = ()) -> duckdb.DuckDBPyConnection:
    """A database that can read these files and no others, and whose settings cannot be changed."""
    connection = duckdb.connect(config=_SETTINGS | {"threads": library_threads()})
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


def fetch(connection: duckdb.DuckDBPyConnection, text: str) -> pa.Table:
    """On another thread, because DuckDB may otherwise not notice Ctrl-C for minutes."""
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(lambda: connection.sql(text).to_arrow_table())
        try:
            return result.result()
        finally:
            while not result.done():
                connection.interrupt()
                wait([result], timeout=0.1)


def run(
    *frames: Frame, text: str, sources: Sequence[_Source], labels: Sequence[str], wrapping: str | None = None
) -> pa.Table:
    """Runs what `query_text.query_for` wrote."""
    loaded: dict[int, pa.Table] = {}
    while True:
        try:
            result = _attempt([loaded.get(n, frame) for n, frame in enumerate(frames)], text, sources)
            return result.select(range(len(labels))).rename_columns(labels) if labels else result.select([])
        except duckdb.Error as error:
            if wrapping and isinstance(error, duckdb.OutOfRangeException):
                text, wrapping = wrapping, None
            elif (
                loaded
                or isinstance(error, duckdb.OutOfMemoryException)
                or all(isinstance(frame, pa.Table) for frame in frames)
            ):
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


class _Reading(NamedTuple):
    """How DuckDB gets at one source."""

    size: int  # in bytes, roughly
    held: pa.Table | None = None
    query: str = ""  # unless it is held
    paths: Sequence[str] = ()


def _reading(frame: Frame, labels: Sequence[str], names: Sequence[str]) -> _Reading:
    numbered = len(names) > len(labels)
    if not isinstance(frame, pa.Table) and (scan := frame.query(labels or frame.schema.names[:1])):
        items = ["*"] * bool(labels) + ["row_number() OVER ()"] * numbered
        query = f"FROM (SELECT {', '.join(items)} FROM ({scan})) AS file({', '.join(names)})"
        return _Reading(frame.size, query=query, paths=frame.paths)
    table = tables.table_of(frame, labels)
    positions = [tables.column_of(np.arange(table.num_rows))] if numbered else []
    held = pa.Table.from_arrays([*table.columns, *positions], names=names)
    return _Reading(held.nbytes, held)


def _attempt(frames: Sequence[Frame], text: str, sources: Sequence[_Source]) -> pa.Table:
    readings = [_reading(frames[operand], labels, names) for operand, labels, names in sources]
    largest = max((each.size for each in readings), default=0)
    with ExitStack() as stack:
        if paths := [path for each in readings for path in each.paths]:
            connection = stack.enter_context(connect(paths))
        else:
            connection = _shared_connection(os.getpid(), threading.get_ident(), library_threads())
        definitions = []
        for number, (size, held, query, _) in enumerate(readings):
            if held is not None:
                connection.register(f"held{number}", held)
                stack.callback(connection.unregister, f"held{number}")
                query = f"FROM held{number}"
            if largest > _LARGE and size * _SMALL_SHARE < largest:
                # DuckDB has statistics for its own tables, and with them joins up to three times as fast.
                connection.execute(f"CREATE TABLE t{number} AS {query}")
                stack.callback(connection.execute, f"DROP TABLE t{number}")
            else:
                definitions.append(f"t{number} AS ({query})")
        return fetch(connection, f"WITH {', '.join(definitions)} {text}" if readings else text)
