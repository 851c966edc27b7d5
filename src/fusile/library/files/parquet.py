"""Parquet files."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow._parquet import ParquetReader  # `pyarrow.parquet` would also load 20 MB of cloud clients

from fusile.errors import ScriptError
from fusile.library.files import arrow, meta, parquet_columns
from fusile.library.files.description import Description, Source
from fusile.library.files.errors import FileError
from fusile.library.files.parquet_columns import Stored
from fusile.library.files.scans import Scan, Selector, is_pattern
from fusile.library.files.values import DTYPES, Cells, dense
from fusile.library.frames.scalar_text import quoted, sql_type
from fusile.library.frames.schema import Schema, default_label
from fusile.library.frames.tables import to_matrix

_PANDAS_INDEX = "__index_level_"


@contextlib.contextmanager
def reporting_damage(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        is_checksum = "checksum" in str(error)
        cause = "damaged: a checksum is wrong" if is_checksum else "truncated, damaged or not Parquet"
        raise FileError(path, f"the file is {cause}") from None


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[ParquetReader]:
    open(source.file, "rb").close()  # for the system's own words, if it cannot be
    with reporting_damage(source.path), pa.OSFile(source.file) as file:
        reader = ParquetReader()
        # As nanoseconds, Spark's timestamps would wrap outside 1677 to 2262.
        reader.open(file, page_checksum_verification=True, coerce_int96_timestamp_unit="us")
        yield reader


def _columns(source: Source, file: ParquetReader) -> list[Stored]:
    leaves = {route[0]: leaf for leaf, route in enumerate(file.column_paths)}
    layout = file.metadata.schema
    stored = [
        Stored.of(field, layout.column(leaves[field.name]))
        for field in file.schema_arrow
        if not field.name.startswith(_PANDAS_INDEX)
    ]
    return stored + [Stored(label, "si64", False, "NONE") for label in _ranges(source, file)]


def _ranges(source: Source, file: ParquetReader) -> dict[str, range]:
    """The evenly spaced indexes that pandas stores as their bounds alone.

    With a `.meta` there are none, since that lists only stored columns.
    """
    schema = file.schema_arrow
    try:
        indexes = [each for each in schema.pandas_metadata["index_columns"] if isinstance(each, dict)]
        found = {each["name"]: range(each["start"], each["stop"], each["step"]) for each in indexes}
    except (TypeError, KeyError, ValueError):
        return {}
    is_whole = not source.meta and all(len(each) == file.metadata.num_rows for each in found.values())
    names = (name for name in found if isinstance(name, str) and name not in schema.names)
    return {name: found[name] for name in names if is_whole}


def describe(source: Source) -> Description:
    with _opened(source) as file:
        columns, rows = _columns(source, file), file.metadata.num_rows
    labels = tuple(column.label for column in columns)
    if len(set(labels)) < len(labels):
        raise FileError(source.path, "two columns have the same name")
    meta.check_labels(source, labels)
    rows = source.meta.rows if source.meta and not columns else rows  # Parquet counts the cells of a column
    return Description(rows, len(columns), tuple(column.type for column in columns) or ("f64",), labels)


def has_nulls(source: Source) -> bool:
    """Whether any column has a NULL, as far as the file's statistics tell."""
    with _opened(source) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        counts = (group.column(n).statistics for group in groups for n in range(group.num_columns))
        return any(each is not None and each.has_null_count and each.null_count for each in counts)


def read_matrix(source: Source, kind: str) -> Cells:
    stored = _stored(source)
    if not stored.num_columns:
        return np.empty((describe(source).rows or 0, 0), DTYPES[kind])
    return matrix_of(source, stored, kind)


def matrix_of(source: Source, stored: pa.Table, kind: str) -> Cells:
    """A matrix of some rows that have been read from the file."""
    # Without a `.meta`, the type is the nearest that the columns have in common.
    rounding = not source.meta or bool(source.options.value_type)
    columns = [
        parquet_columns.converted(source.path, column, place, kind, rounding=rounding)
        for place, column in enumerate(stored.columns)
    ]
    try:
        return to_matrix(pa.Table.from_arrays(columns, names=stored.column_names), type=kind)
    except ScriptError as error:
        raise FileError(source.path, error.message) from None


def read_frame(source: Source, schema: Schema) -> Scan:
    read = functools.partial(read_columns, source, schema)
    return Scan(source, schema, read, None if is_pattern(source.path) else _selector(source, schema))


class RowGroup(NamedTuple):
    number: int
    first_row: int
    rows: int
    size: int  # in bytes once it is read, roughly


def row_groups(source: Source) -> list[RowGroup]:
    found, first = [], 0
    with _opened(source) as file:
        for number, group in enumerate(map(file.metadata.row_group, range(file.num_row_groups))):
            size = max(group.total_byte_size, 8 * group.num_rows * group.num_columns)
            found.append(RowGroup(number, first, group.num_rows, size))
            first += group.num_rows
    return found


def read_columns(
    source: Source, schema: Schema, places: Sequence[int], groups: Sequence[RowGroup] = ()
) -> pa.Table:
    """The columns at `places`, named by position. By default, from all row groups."""
    columns, first = [], groups[0].first_row if groups else 0
    for place, column in zip(places, _stored(source, places, groups).columns):
        label, kind = schema[place]
        rounding = label in dict(source.options.types)
        columns.append(
            parquet_columns.converted(
                source.path, column, place, kind, rounding=rounding, label=label, first_row=first
            )
        )
    return pa.Table.from_arrays(columns, names=list(map(str, places)))


def _stored(source: Source, places: Sequence[int] | None = None, groups: Sequence[RowGroup] = ()) -> pa.Table:
    """The columns at `places`, or all, in the types that the file stores."""
    with _opened(source) as file:
        columns, threads = _columns(source, file), arrow.uses_threads()
        chosen = columns if places is None else [columns[place] for place in places]
        wanted = {column.label for column in chosen}
        leaves = [leaf for leaf, route in enumerate(file.column_paths) if route[0] in wanted]
        if groups:
            table = file.read_row_groups([group.number for group in groups], leaves, use_threads=threads)
        else:
            table = file.read_all(leaves, use_threads=threads)
        rows = sum(group.rows for group in groups) if groups else file.metadata.num_rows
        if table.num_rows != rows:
            raise FileError(source.path, f"the footer announces {rows} rows, but there are {table.num_rows}")
        table.validate(full=True)
        for label, index in _ranges(source, file).items():
            spans = [index[group.first_row :][: group.rows] for group in groups] or [index]
            parts = [arrow.from_cells(np.arange(each.start, each.stop, each.step)) for each in spans]
            table = table.append_column(label, pa.chunked_array(parts))
    decoded = [column.decoded(source.path, table[column.label]) for column in chosen]
    return pa.Table.from_arrays(decoded, names=[column.label for column in chosen])


def _selector(source: Source, schema: Schema) -> Selector:
    with _opened(source) as file:
        names, columns = file.schema_arrow.names, _columns(source, file)
    aliases = ", ".join(f"c{n}" for n in range(len(names)))
    # Most writers leave NaN out of the statistics, by which DuckDB would otherwise drop a filter.
    rest = f"FROM read_parquet({quoted(source.path)}, hive_partitioning=false, can_have_nan=true)"

    def select(places: Sequence[int]) -> tuple[list[str], str] | None:
        if not all(columns[n].suits_duckdb and columns[n].type == schema[n].type for n in places):
            return None
        items = [f"CAST(c{names.index(columns[n].label)} AS {sql_type(schema[n].type)})" for n in places]
        return items, f"{rest} AS file({aliases})"

    return select


def write_frame(file: BinaryIO, tables: Iterator[pa.Table]) -> None:
    """Writes a frame that comes as one or more tables, one below the other."""
    import pyarrow.parquet as pq

    schema = (first := next(tables)).schema
    # A dictionary of floats seldom pays.
    coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, schema, use_dictionary=coded, write_page_checksum=True) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table, row_group_size=1 << 18)


def write_matrix(file: BinaryIO, cells: Cells) -> None:
    write_blocks(file, [cells])


def write_blocks(file: BinaryIO, blocks: Iterable[Cells]) -> None:
    """Writes a matrix, some rows at a time."""

    def table(cells: Cells) -> pa.Table:
        columns = [arrow.from_cells(column) for column in dense(cells).T]
        return pa.Table.from_arrays(columns, names=list(map(default_label, range(len(columns)))))

    write_frame(file, map(table, blocks))
