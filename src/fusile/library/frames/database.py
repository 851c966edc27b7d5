"""Runs queries on DuckDB, which can see the frames that it is given and nothing else."""

import functools
import os
import re
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from fusile.errors import ScriptError
from fusile.library.frames import column_types, tables
from fusile.library.frames.scalar_text import identifier, quoted
from fusile.library.frames.schema import INTEGERS, check_distinct
from fusile.library.frames.tables import Frame
from fusile.runtime.threads import library_threads

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "arrow_large_buffer_size": True,
    "enable_external_file_cache": False,  # it would keep a second copy of each Parquet file
}
_OVERFLOW = re.compile("^Out of Range Error|out of range for the destination type")
_ASIDES = re.compile(r"^[\w ]+ Error: | when casting from source column \w+|,? or SET \w+=.*")
_LARGE, _SMALL_SHARE = 8 << 20, 16
_Source = tuple[int, Sequence[str], Sequence[str]]  # a `query_text.Source`


@functools.cache
def _spill_folder(_process: int) -> "tempfile.TemporaryDirectory[str] | None":
    """A folder that only this user can enter. DuckDB makes its own inside when memory runs out."""
    try:
        return tempfile.TemporaryDirectory(prefix="fusile-", ignore_cleanup_errors=True)
    except OSError:
        return None


def connect(paths: Iterable[str] = ()) -> duckdb.DuckDBPyConnection:
    """A database that can read these files and no others, and whose settings cannot be changed."""
    spills = _spill_folder(os.getpid())
    own: dict[str, Any] = {
        "threads": library_threads(),
        "temp_directory": os.path.join(spills.name, uuid.uuid4().hex) if spills else "",
    }
    connection = duckdb.connect(config=_SETTINGS | own)
    connection.execute(
        f"SET allowed_paths = [{', '.join(map(quoted, paths))}];"
        "SET enable_progress_bar = false;"
        "SET disabled_optimizers = 'in_clause';"  # it turns a filter into a join, which reorders the rows
        "SET GLOBAL TimeZone = 'UTC';"
        "SET allowed_configs = ['TimeZone', 'errors_as_json', 'enable_progress_bar'];"
        "SET enable_external_access = false;"
        "SET lock_configuration = true"
    )
    return connection


@functools.lru_cache(maxsize=4)
def _connection_of(*_owner: int) -> duckdb.DuckDBPyConnection:
    return connect()


def shared_connection() -> duckdb.DuckDBPyConnection:
    """This thread's connection. It is kept, since connecting takes longer than a small query."""
    return _connection_of(os.getpid(), threading.get_ident(), library_threads())


@contextmanager
def session(paths: Sequence[str] = (), zone: str = "UTC") -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection for one query. Its temporary tables, views and macros go with it."""
    with connect(paths) if paths else shared_connection().cursor() as connection:
        connection.execute("SET enable_progress_bar = false")
        if zone != "UTC":
            connection.execute(f"SET SESSION TimeZone = {quoted('GMT' * (zone[0] in '+-') + zone)}")
        yield connection


def plain_values(values: Iterable[Any]) -> list[Any]:
    """A script's scalars, as DuckDB takes them for parameters."""
    return [str(each) if isinstance(each, str) else np.asarray(each).item() for each in values]


def fetch(connection: duckdb.DuckDBPyConnection, text: str, values: Sequence[Any] = ()) -> pa.Table:
    """Runs a query on another thread, because DuckDB may otherwise not notice Ctrl-C for minutes."""
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(lambda: connection.sql(text, params=values or None).to_arrow_table())
        try:
            return result.result()
        finally:
            while not result.done():
                connection.interrupt()
                wait([result], timeout=0.1)


def run(
    *operands: Any,
    text: str,
    sources: Sequence[_Source],
    labels: Sequence[str] | None,
    types: Sequence[str] | None = None,
    wrapping: str | None = None,
    **setting: Any,
) -> pa.Table:
    """Runs what `query_text` or `sql.binding` wrote, on some frames and then the values of its parameters.

    `wrapping` is the text to run if integers overflow. Without `labels`, DuckDB's own are kept.
    """
    count = 1 + max((operand for operand, _, _ in sources), default=-1)
    frames, values, loaded = operands[:count], plain_values(operands[count:]), dict[int, pa.Table]()
    while True:
        try:
            given = [loaded.get(n, frame) for n, frame in enumerate(frames)]
            return _as_frame(_attempt(given, text, sources, values, **setting), labels, types)
        except duckdb.Error as error:
            if wrapping and _OVERFLOW.search(str(error)):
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


def _as_frame(result: pa.Table, labels: Sequence[str] | None, types: Sequence[str] | None) -> pa.Table:
    if labels is None:
        labels, types = result.column_names, list(map(_pivoted_type, result.schema))
        check_distinct(labels)
    columns = result.columns[: len(labels)]
    for place, kind in enumerate(types or ()):
        try:
            columns[place] = column_types.conformed(columns[place], kind)
        except ValueError as error:
            cause = "its values exceed 64 bits; cast it to DOUBLE" if kind in INTEGERS else error
            raise ScriptError(f"a frame cannot hold the column `{labels[place]}`: {cause}") from None
    return pa.Table.from_arrays(columns, names=labels) if labels else result.select([])


def _pivoted_type(field: pa.Field) -> str:
    if pa.types.is_decimal(field.type) and not field.type.scale:  # a sum of integers
        return "si64"
    if (kind := column_types.nearest_type(field.type)) is None:
        raise ScriptError(f"a frame cannot hold the column `{field.name}`, which is of type {field.type}")
    return kind


def _labels_read(operand: int, sources: Sequence[_Source]) -> list[str]:
    return list({label: None for number, labels, _ in sources if number == operand for label in labels})


def _cause(error: duckdb.Error) -> str:
    """DuckDB's message, without the parts that quote the generated query or name locked settings."""
    if found := re.search(r"INT128 with value (\S+) can't be cast .* INT64", str(error)):
        return f"{found[1]} would exceed 64 bits; cast it to DOUBLE"
    return _ASIDES.sub("", str(error).partition("\n")[0])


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


def _attempt(
    frames: Sequence[Frame],
    text: str,
    sources: Sequence[_Source],
    values: Sequence[Any],
    *,
    views: Sequence[tuple[str, str]] = (),
    prelude: str = "",
    zone: str = "UTC",
) -> pa.Table:
    """Runs the query once. `views` names and selects from each source; by default they are `t0`, `t1`, ..."""
    readings = [_reading(frames[operand], labels, names) for operand, labels, names in sources]
    largest = max((each.size for each in readings), default=0)
    with session([path for each in readings for path in each.paths], zone) as connection:
        for number, (size, held, query, _) in enumerate(readings):
            if held is not None:
                connection.register(f"held {number}", held)
                query = f'FROM "held {number}"'
            name, items = views[number] if views else (f"t{number}", "*")
            # DuckDB has statistics for its own tables, and with them joins up to three times as fast.
            kind = "TABLE" if largest > _LARGE and size * _SMALL_SHARE < largest else "VIEW"
            connection.execute(f"CREATE TEMP {kind} {identifier(name)} AS SELECT {items} FROM ({query})")
        if prelude:
            connection.execute(prelude)
        return fetch(connection, text, values)
