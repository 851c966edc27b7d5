"""Parquet files."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow._parquet import ParquetReader  # `pyarrow.parquet` would also load 20 MB of cloud clients

from fusile.errors import ScriptError
from fusile.library.files import arrow, meta
from fusile.library.files.description import Description, Source
from fusile.library.files.errors import FileError
from fusile.library.files.scans import Scan, Selector, is_pattern
from fusile.library.files.values import DTYPES, Cells, dense
from fusile.library.frames.scalar_text import SQL_TYPES, quoted
from fusile.library.frames.schema import Schema, default_label
from fusile.library.frames.tables import ARROW_TYPES, TYPE_NAMES, to_matrix
from fusile.runtime.threads import library_threads

_WIDENED = {pa.int16(): "si32", pa.uint16(): "ui32", pa.float16(): "f32", pa.null(): "f64"}
_PANDAS_INDEX = "__index_level_"


@contextlib.contextmanager
def reporting_damage(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        detail = " ".join(str(error).split())
        raise FileError(path, f"the file is truncated, damaged or not Parquet ({detail})") from None


@contextlib.contextmanager
def _opened(path: str) -> Iterator[ParquetReader]:
    open(path, "rb").close()  # for the system's own words, if it cannot be
    with reporting_damage(path), pa.OSFile(path) as file:
        reader = ParquetReader()
        reader.open(file, page_checksum_verification=True)
        yield reader


def _stored_type(field: pa.Field) -> pa.DataType:
    return field.type.value_type if pa.types.is_dictionary(field.type) else field.type


def _type_of(field: pa.Field) -> str:
    """Dates, times and all else are read as text."""
    kind = _stored_type(field)
    return "f64" if pa.types.is_decimal(kind) else TYPE_NAMES.get(kind) or _WIDENED.get(kind, "str")


def _fields(file: ParquetReader) -> list[pa.Field]:
    return [field for field in file.schema_arrow if not field.name.startswith(_PANDAS_INDEX)]


def describe(source: Source) -> Description:
    with _opened(source.path) as file:
        fields, rows = _fields(file), file.metadata.num_rows
    labels = tuple(field.name for field in fields)
    if len(set(labels)) < len(labels):
        raise FileError(source.path, "two columns have the same name")
    meta.check_labels(source, labels)
    rows = source.meta.rows if source.meta and not fields else rows  # Parquet counts the cells of a column
    return Description(rows, len(fields), tuple(map(_type_of, fields)) or ("f64",), labels)


def has_nulls(source: Source) -> bool:
    """As far as the statistics tell."""
    with _opened(source.path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        counts = (group.column(n).statistics for group in groups for n in range(group.num_columns))
        return any(each is not None and each.has_null_count and each.null_count for each in counts)


def read_matrix(source: Source, kind: str) -> Cells:
    rows, columns, *_ = describe(source)
    if not columns:
        return np.empty((rows or 0, 0), DTYPES[kind])
    return matrix_of(source, _stored(source, range(columns)), kind)


def matrix_of(source: Source, stored: pa.Table, kind: str) -> Cells:
    """From some of the file's rows."""
    # Without a `.meta`, the type is the nearest that the columns have in common.
    rounding = not source.meta or bool(source.options.value_type)
    table = _typed(source, stored, range(stored.num_columns), [kind] * stored.num_columns, rounding)
    try:
        return to_matrix(table, type=kind)
    except ScriptError as error:
        raise FileError(source.path, error.message) from None


def read_frame(source: Source, schema: Schema) -> Scan:
    types, rounding = [column.type for column in schema], bool(source.options.types)
    selector = None if is_pattern(source.path) else _selector(source, types)
    return Scan(source.path, schema, lambda places: _read(source, places, types, rounding=rounding), selector)


def _read(source: Source, places: Sequence[int], types: Sequence[str], *, rounding: bool) -> pa.Table:
    return _typed(source, _stored(source, places), places, types, rounding)


def _stored(source: Source, places: Sequence[int]) -> pa.Table:
    with _opened(source.path) as file:
        names = [field.name for field in _fields(file)]
        wanted = {names[place] for place in places}
        pa.set_cpu_count(library_threads())
        table = file.read_all([leaf for leaf, route in enumerate(file.column_paths) if route[0] in wanted])
        if table.num_rows != file.metadata.num_rows:
            raise FileError(
                source.path,
                f"the footer announces {file.metadata.num_rows} rows, but there are {table.num_rows}",
            )
        table.validate(full=True)
    return table.select([names[place] for place in places])


def _typed(
    source: Source, stored: pa.Table, places: Sequence[int], types: Sequence[str], rounding: bool
) -> pa.Table:
    columns = [
        _converted(source.path, each, n, types[n], rounding) for n, each in zip(places, stored.columns)
    ]
    return pa.Table.from_arrays(columns, names=list(map(str, places)))


def _converted(path: str, column: pa.ChunkedArray, place: int, kind: str, rounding: bool) -> pa.ChunkedArray:
    target = ARROW_TYPES[kind]
    try:
        if pa.types.is_decimal(column.type):  # by way of its digits, which gives the nearest float
            return column.cast(arrow.TEXT).cast(target)
        result = column.cast(target, safe=not (rounding and kind[0] == "f"))
        is_narrowed = column.type != target and (
            kind == "bool" or (column.type, kind) == (pa.float64(), "f32")
        )
        if is_narrowed and not rounding and _differ(column, result.cast(column.type)):
            raise pa.ArrowInvalid("it would change a value")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise FileError(path, f"{column.type} cannot be read as {kind}: {error}", None, place + 1) from None
    return result


def _differ(first: pa.ChunkedArray, second: pa.ChunkedArray) -> bool:
    import pyarrow.compute as pc

    return bool(pc.any(pc.and_(pc.not_equal(first, second), pc.equal(first, first))).as_py())


def _selector(source: Source, types: Sequence[str]) -> Selector:
    """DuckDB is trusted with the columns that need no conversion."""
    with _opened(source.path) as file:
        names, fields = file.schema_arrow.names, _fields(file)
    aliases = ", ".join(f"c{n}" for n in range(len(names)))
    rest = f"FROM read_parquet({quoted(source.path)}, hive_partitioning=false) AS file({aliases})"

    def select(places: Sequence[int]) -> tuple[list[str], str] | None:
        for place in places:
            stored = _stored_type(fields[place])
            found = "str" if stored == pa.date32() else TYPE_NAMES.get(stored) or _WIDENED.get(stored)
            if found != types[place]:
                return None
        return [f"CAST(c{names.index(fields[n].name)} AS {SQL_TYPES[types[n]]})" for n in places], rest

    return select


def _write(file: BinaryIO, tables: Iterator[pa.Table]) -> None:
    import pyarrow.parquet as pq

    schema = (first := next(tables)).schema
    # A dictionary of floats seldom pays.
    coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, schema, use_dictionary=coded, write_page_checksum=True) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table, row_group_size=1 << 18)


def write_frame(file: BinaryIO, table: pa.Table) -> None:
    _write(file, iter([table]))


def write_matrix(file: BinaryIO, cells: Cells) -> None:
    write_blocks(file, [cells])


def write_blocks(file: BinaryIO, blocks: Iterable[Cells]) -> None:
    """A matrix, some rows at a time."""

    def table(cells: Cells) -> pa.Table:
        columns = [arrow.from_cells(column) for column in dense(cells).T]
        return pa.Table.from_arrays(columns, names=list(map(default_label, range(len(columns)))))

    _write(file, map(table, blocks))
