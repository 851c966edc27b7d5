"""Writes matrices and frames, each with its `.meta`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fusile.errors import ScriptError
from fusile.library.daphne import strings
from fusile.library.files import atomic, compression, formats, meta, values
from fusile.library.files.description import Conventions, Description
from fusile.library.files.errors import FileError, reporting
from fusile.library.files.values import Cells

if TYPE_CHECKING:
    from fusile.library.files.csv.writing import Writer


def replace(path: str, description: Description, write: Callable[[BinaryIO], object]) -> None:
    if scans := sys.modules.get("fusile.library.files.scans"):  # without it there are none
        scans.detach(path)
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
    """`cells` is an ndarray, of codes for strings, or a CSR array."""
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
        format, module = formats.format_of(path), formats.module_of(path)
        table, schema = tables.table_of(held), tables.schema_of(held)
        if not schema:
            raise FileError(path, "a frame without columns cannot be written")
        labels, types = zip(*schema)
        has_null_text = any(kind == "str" and cells.null_count for kind, cells in zip(types, table.columns))
        conventions = Conventions(header, has_null_text and format == formats.CSV, escape_formulas)
        csv_writer = _csv_writer(path, conventions)

        def column(label: str, kind: str) -> Any:
            try:
                cells = tables.to_matrix(table.select([label]), type=values.cell_type(kind))
            except ScriptError as error:
                raise FileError(path, error.message) from None
            return strings.decode(cells) if values.cell_type(kind) == "str" else cells

        def write(file: BinaryIO) -> None:
            if format in (formats.CSV, formats.PARQUET):
                (csv_writer or module).write_frame(file, table)
            elif format == formats.NPY:
                module.write_records(file, labels, [column(*each)[:, 0] for each in schema])
            elif others := [each for each in schema if values.cell_type(each.type) == "str"]:
                label, kind = others[0]
                noun = "text" if kind == "str" else f"a {kind}"
                raise ValueError(f"a {format} file holds only numbers, but `{label}` is {noun}")
            else:
                kind = values.common_type(types)
                parts = [
                    values.converted(path, column(*each), kind, column=n) for n, each in enumerate(schema)
                ]
                module.write_matrix(file, np.hstack(parts))

        replace(path, Description(table.num_rows, len(schema), types, labels, None, conventions), write)
