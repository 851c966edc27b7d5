"""Reads matrices and frames, in the types that a script was compiled for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.errors import ScriptError
from fusile.library.daphne import strings
from fusile.library.files import describing, formats, meta, values
from fusile.library.files.description import Options, Source
from fusile.library.files.errors import FileError, reporting
from fusile.library.files.values import Cells
from fusile.library.frames import extra
from fusile.library.frames.schema import Column, Schema, labels_of

_SELF_TYPED = ".dbdf", formats.NPY  # so a `.meta` with another type is not theirs


def dense_matrix(path: str, **settings: Any) -> NDArray[Any]:
    with reporting(path, "read"):
        cells = matrix(path, **settings)
        if cells.shape[0] * cells.shape[1] >= 2**59:
            raise MemoryError
        return np.ascontiguousarray(values.dense(cells))


def sparse_matrix(path: str, **settings: Any) -> Any:
    from fusile.library import patterns

    cells = matrix(path, **settings)
    return patterns.canonical(cells.tocsr()) if values.is_sparse(cells) else patterns.from_dense(cells)


def matrix(path: str, *, type: str, columns: int | None = None, options: Sequence[Any] = ()) -> Cells:
    """An ndarray, of codes for strings, or a CSR array if the file is sparse."""
    with reporting(path, "read"):
        source = formats.source_of(path, Options(*options))
        if formats.extension_of(path) == formats.CSV and (source.options.value_type or not source.meta):
            kind, cells = type, formats.module_of(path).read_matrix(source, type)
        else:
            kind = describing.matrix(source).types[0]
            if formats.extension_of(path) == formats.PARQUET and source.options.value_type:
                kind = type
            cells = _cells(source, kind)
        if (kind == "str") != (type == "str"):
            raise FileError(
                path, f'the file holds {kind}, where {type} is expected; give `valueType="{kind}"`'
            )
        if kind != type:
            try:
                cells = values.converted(path, cells, type, rounding=bool(source.options.value_type))
            except FileError as error:
                raise ScriptError(f'{error.message}; give `valueType="{kind}"`') from None
    if columns not in (None, cells.shape[1]):
        raise FileError(path, f"the file has changed: it had {columns} columns when the script started")
    return strings.encode(cells.flat, cells.shape) if cells.dtype == object else cells


def _cells(source: Source, kind: str) -> Cells:
    path, module = source.path, formats.module_of(source.path)
    if formats.extension_of(path) in (formats.CSV, formats.PARQUET):
        return module.read_matrix(source, kind)
    found = _arrays(source)
    if isinstance(found, list):
        return np.hstack([values.converted(path, each[:, None], kind, rounding=True) for each in found])
    return values.converted(path, found, kind, rounding=formats.extension_of(path) not in _SELF_TYPED)


def _arrays(source: Source) -> Cells | list[NDArray[Any]]:
    path, described, _ = source
    found = describing.stored(source)
    if described and not described.labels and formats.extension_of(path) in _SELF_TYPED:
        (kind,) = described.types
        if set(found.types) != {kind} and (kind, *found.types) != ("bool", "ui8"):
            raise FileError(path, f"the file holds {found.types[0]}, but {path}{meta.SUFFIX} says {kind}")
    if found.labels:
        meta.check_labels(source, found.labels)
    return formats.module_of(path).read(source)


def frame(path: str, *, schema: Sequence[tuple[str, str]] | None = None, options: Sequence[Any] = ()) -> Any:
    """An Arrow table, or a `Scan`. `schema` is what the script expects."""
    extra.require()
    with reporting(path, "read"):
        source = formats.source_of(path, Options(*options))
        extension = formats.extension_of(path)
        expected = None if schema is None else tuple(Column(*column) for column in schema)
        if expected and extension == formats.CSV and not source.meta:  # the types need no second guess
            labels = formats.module_of(path).labels_in(source)
            found = expected if labels == labels_of(expected) else describing.frame(source)
        else:
            found = describing.frame(source)
        if expected not in (None, found):
            cause = f"the script expects the columns {_listed(expected or ())}"
            raise FileError(path, f"{cause}, but the file has {_listed(found)}")
        if extension in (formats.CSV, formats.PARQUET):
            return formats.module_of(path).read_frame(source, found)
        return _from_arrays(source, found)


def _listed(schema: Schema) -> str:
    return '"' + ", ".join(f"{label}:{kind}" for label, kind in schema) + '"'


def _from_arrays(source: Source, schema: Schema) -> Any:
    import pyarrow as pa

    from fusile.library.files import arrow

    found, chosen = _arrays(source), dict(source.options.types)
    columns = []
    for place, cells in enumerate(found if isinstance(found, list) else values.dense(found).T):
        label, kind = schema[place]
        rounding = label in chosen or formats.extension_of(source.path) not in _SELF_TYPED
        column = values.converted(source.path, cells[:, None], kind, rounding=rounding, column=place)
        columns.append(arrow.from_cells(column[:, 0]))
    return pa.Table.from_arrays(columns, names=labels_of(schema))
