"""Writes matrices and frames, each with its `.meta`."""

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fusile.errors import ScriptError
from fusile.library.daphne import strings
from fusile.library.files import atomic, compression, formats, meta, values
from fusile.library.files.description import Conventions, Description
from fusile.library.files.errors import FileError, reporting
from fusile.library.files.values import Cells
from fusile.library.frames.schema import Schema, labels_of

if TYPE_CHECKING:
    from fusile.library.files.csv.writing import Writer


def detach_scans(path: str) -> None:
    """Reads the frames that still lie in a file which is about to be replaced."""
    if scans := sys.modules.get("fusile.library.files.scans"):  # without it there are none
        scans.detach(path)


def replace(path: str, description: Description, write: Callable[[BinaryIO], object]) -> None:
    detach_scans(path)
    try:
        described = meta.text_of(description).encode()
        atomic.replace(path, compression.packing(path, write), path + meta.SUFFIX, described)
    except ValueError as error:
        raise FileError(path, str(error)) from None


def _csv_writer(path: str, conventions: Conventions) -> "Writer | None":
    formats.module_of(path)
    if formats.format_of(path) == formats.CSV:
        from fusile.library.files.csv.writing import Writer

        return Writer(formats.usual_delimiter(path), conventions)
    for name in ("header", "escape_formulas"):
        if getattr(conventions, name):
            raise FileError(path, f"`{meta.camel_case(name)}` applies only to CSV files")
    return None


def matrix(cells: Cells, path: str, *, type: str, escape_formulas: bool = False) -> None:
    """Writes a matrix. `cells` is an ndarray, of codes for strings, or a CSR array."""
    with reporting(path, "write"):
        conventions = Conventions(escape_formulas=escape_formulas)
        writer: Any = _csv_writer(path, conventions) or formats.module_of(path)
        nonzeros = cells.nnz if values.is_sparse(cells) else None
        stored = strings.decode(cells) if type == "str" else cells
        description = Description(cells.shape[0], cells.shape[1], (type,), None, nonzeros, conventions)
        replace(path, description, lambda file: writer.write_matrix(file, stored))


def frame(held: Any, path: str, *, header: bool = False, escape_formulas: bool = False) -> None:
    from fusile.library.frames import tables

    with reporting(path, "write"):
        formats.module_of(path)
        table = tables.table_of(held)
        conventions = Conventions(header, has_null_text(table), escape_formulas)
        stacked_frame([table], path, tables.schema_of(held), table.num_rows, conventions)


def has_null_text(table: Any) -> bool:
    from fusile.library.frames.column_types import type_name

    return any(cells.null_count and type_name(cells.type) == "str" for cells in table.columns)


def stacked_frame(
    tables: Iterable[Any], path: str, schema: Schema, rows: int, conventions: Conventions
) -> None:
    """Writes tables one below the other. Only CSV and Parquet take more than one."""
    if not schema:
        raise FileError(path, "a frame without columns cannot be written")
    format, (labels, types) = formats.format_of(path), zip(*schema)
    conventions = conventions._replace(null_text=conventions.null_text and format == formats.CSV)
    writer: Any = _csv_writer(path, conventions) or formats.module_of(path)

    def write(file: BinaryIO) -> None:
        if format in (formats.CSV, formats.PARQUET):
            writer.write_frame(file, iter(tables))
        else:
            _write_as_arrays(file, path, *tables, schema=schema)

    replace(path, Description(rows, len(schema), types, labels, None, conventions), write)


def _write_as_arrays(file: BinaryIO, path: str, table: Any, *, schema: Schema) -> None:
    from fusile.library.frames import tables

    def column(label: str, kind: str) -> Any:
        try:
            cells = tables.to_matrix(table.select([label]), type=values.cell_type(kind))
        except ScriptError as error:
            raise FileError(path, error.message) from None
        return strings.decode(cells) if values.cell_type(kind) == "str" else cells

    format, module = formats.format_of(path), formats.module_of(path)
    if format == formats.NPY:
        module.write_records(file, labels_of(schema), [column(*each)[:, 0] for each in schema])
    elif others := [each for each in schema if values.cell_type(each.type) == "str"]:
        label, kind = others[0]
        noun = "text" if kind == "str" else f"a {kind}"
        raise ValueError(f"a {format} file holds only numbers, but `{label}` is {noun}")
    else:
        kind = values.common_type(each.type for each in schema)
        parts = [values.converted(path, column(*each), kind, column=n) for n, each in enumerate(schema)]
        module.write_matrix(file, np.hstack(parts))
