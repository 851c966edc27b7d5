"""Writes matrices and frames, each with its `.meta`."""

import sys
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from fusile.errors import ScriptError
from fusile.library.daphne import strings
from fusile.library.files import atomic, formats, meta, values
from fusile.library.files.description import Description
from fusile.library.files.errors import FileError, reporting
from fusile.library.files.values import Cells


def replace(path: str, description: Description, write: Callable[[BinaryIO], object]) -> None:
    if scans := sys.modules.get("fusile.library.files.scans"):  # without it there are none
        scans.detach(path)
    try:
        atomic.replace(path, write, path + meta.SUFFIX, meta.text_of(description).encode())
    except ValueError as error:
        raise FileError(path, str(error)) from None


def _writer(path: str, header: bool) -> Any:
    module = formats.module_of(path)
    if formats.extension_of(path) == formats.CSV:
        from fusile.library.files.csv import writing

        return writing
    if header:
        raise FileError(path, "`header` applies only to CSV files")
    return module


def matrix(cells: Cells, path: str, *, type: str) -> None:
    """`cells` is an ndarray, of codes for strings, or a CSR array."""
    with reporting(path, "write"):
        writer, nonzeros = _writer(path, False), cells.nnz if values.is_sparse(cells) else None
        stored = strings.decode(cells) if type == "str" else cells
        description = Description(cells.shape[0], cells.shape[1], (type,), None, nonzeros)
        replace(path, description, lambda file: writer.write_matrix(file, stored))


def frame(held: Any, path: str, *, header: bool = False) -> None:
    from fusile.library.frames import tables

    with reporting(path, "write"):
        writer, extension = _writer(path, header), formats.extension_of(path)
        table, schema = tables.table_of(held), tables.schema_of(held)
        if not schema:
            raise FileError(path, "a frame without columns cannot be written")
        labels, types = zip(*schema)

        def column(label: str, kind: str) -> Any:
            try:
                cells = tables.to_matrix(table.select([label]), type=kind)
            except ScriptError as error:
                raise FileError(path, error.message) from None
            return strings.decode(cells) if kind == "str" else cells

        def write(file: BinaryIO) -> None:
            if extension == formats.CSV:
                writer.write_frame(file, table, header=header)
            elif extension == formats.PARQUET:
                writer.write_frame(file, table)
            elif extension == formats.NPY:
                writer.write_records(file, labels, [column(*each)[:, 0] for each in schema])
            elif "str" in types:
                raise ValueError(
                    f"a {extension} file holds only numbers, but `{labels[types.index('str')]}` is text"
                )
            else:
                kind = values.common_type(types)
                parts = [
                    values.converted(path, column(*each), kind, column=n) for n, each in enumerate(schema)
                ]
                writer.write_matrix(file, np.hstack(parts))

        replace(path, Description(table.num_rows, len(schema), types, labels), write)
