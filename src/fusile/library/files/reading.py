"""Reads matrices and frames, in the types that a script was compiled for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.errors import ScriptError
from fusile.library.daphne import strings
from fusile.library.files import describing, formats, meta, parts, values
from fusile.library.files.description import Options, Source
from fusile.library.files.errors import FileError, reporting, shown
from fusile.library.files.values import Cells
from fusile.library.frames import extra
from fusile.library.frames.schema import Column, Schema, is_temporal, labels_of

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
        sources = formats.sources_of(found := parts.of(path), Options(*options))
        if keys := [label for part in found for label in part.keys]:
            cause = f"the column `{keys[0]}` is in the names of folders; use `as.matrix` of `readFrame`"
            raise FileError(path, cause)
        cells = _matrix(sources[0], type) if len(sources) == 1 else _stacked(sources, type)
    if columns not in (None, cells.shape[1]):
        raise FileError(path, f"the file has changed: it had {columns} columns when the script started")
    return strings.encode(cells.flat, cells.shape) if cells.dtype == object else cells


def _stacked(sources: Sequence[Source], type: str) -> Cells:
    describing.stacked_matrix(sources)
    blocks = [_matrix(source, type) for source in sources]
    if not all(map(values.is_sparse, blocks)):
        return np.vstack(list(map(values.dense, blocks)))
    import scipy.sparse

    return scipy.sparse.vstack(blocks, "csr")


def _matrix(source: Source, type: str) -> Cells:
    path, format, is_chosen = source.path, formats.format_of(source.path), bool(source.options.value_type)
    if format == formats.CSV and (is_chosen or not source.meta):
        return formats.module_of(path).read_matrix(source, type)
    kind = describing.matrix(source).types[0]
    if format == formats.PARQUET and is_chosen:
        kind = type
    if (kind == "str") != (type == "str"):
        raise FileError(path, f'the file holds {kind}, where {type} is expected; give `valueType="{kind}"`')
    cells = _cells(source, kind)
    try:
        return cells if kind == type else values.converted(path, cells, type, rounding=is_chosen)
    except FileError as error:
        raise ScriptError(f'{error.message}; give `valueType="{kind}"`') from None


def _cells(source: Source, kind: str) -> Cells:
    path, module = source.path, formats.module_of(source.path)
    if formats.format_of(path) in (formats.CSV, formats.PARQUET):
        return module.read_matrix(source, kind)
    found = _arrays(source)
    if isinstance(found, list):
        return np.hstack([values.converted(path, each[:, None], kind, rounding=True) for each in found])
    return values.converted(path, found, kind, rounding=formats.format_of(path) not in _SELF_TYPED)


def _arrays(source: Source) -> Cells | list[NDArray[Any]]:
    path, described = source.path, source.meta
    if described is None:
        return formats.module_of(path).read(source)
    found = describing.stored(source)
    if not described.labels and formats.format_of(path) in _SELF_TYPED:
        (kind,) = described.types
        if set(found.types) != {kind} and (kind, *found.types) != ("bool", "ui8"):
            raise FileError(path, f"the file holds {found.types[0]}, but {path}{meta.SUFFIX} says {kind}")
    if found.labels:
        meta.check_labels(source, found.labels)
    return formats.module_of(path).read(source)


def frame(path: str, *, schema: Sequence[tuple[str, str]] | None = None, options: Sequence[Any] = ()) -> Any:
    """An Arrow table, a `Scan` or a `Dataset`. `schema` is what the script expects."""
    extra.require()
    with reporting(path, "read"):
        sources = formats.sources_of(found := parts.of(path), Options(*options))
        expected = None if schema is None else tuple(Column(*column) for column in schema)
        if expected and len(found) == 1 and not found[0].keys and _was_inferred(sources[0], expected):
            return _frame(sources[0], expected)
        columns, labels = describing.frame(found, sources)
        if expected not in (None, columns):
            cause = f"the script expects the columns {_listed(expected or ())}"
            raise FileError(path, f"{cause}, but the file has {_listed(columns)}")
        types = dict(columns)
        frames = [
            _frame(source, tuple(Column(label, types[label]) for label in own))
            for source, own in zip(sources, labels)
        ]
    if labels == [labels_of(columns)]:
        return frames[0]
    from fusile.library.files.datasets import Dataset

    return Dataset(found, frames, columns)


def _was_inferred(source: Source, expected: Schema) -> bool:
    """Whether these are the columns of a CSV file, whose types then need no second guess."""
    is_bare_csv = formats.format_of(source.path) == formats.CSV and not source.meta
    return is_bare_csv and formats.module_of(source.path).labels_in(source) == labels_of(expected)


def _frame(source: Source, schema: Schema) -> Any:
    if formats.format_of(source.path) in (formats.CSV, formats.PARQUET):
        return formats.module_of(source.path).read_frame(source, schema)
    return _from_arrays(source, schema)


def _listed(schema: Schema) -> str:
    return '"' + ", ".join(f"{label}:{kind}" for label, kind in schema) + '"'


def _from_arrays(source: Source, schema: Schema) -> Any:
    import pyarrow as pa

    from fusile.library.files import arrow

    found, chosen = _arrays(source), dict(source.options.types)
    columns = []
    for place, cells in enumerate(found if isinstance(found, list) else values.dense(found).T):
        label, kind = schema[place]
        rounding = label in chosen or formats.format_of(source.path) not in _SELF_TYPED
        stored = values.cell_type(kind)
        column = values.converted(source.path, cells[:, None], stored, rounding=rounding, column=place)
        columns.append(arrow.from_cells(column[:, 0]))
        if is_temporal(kind):  # a .npy file holds their text
            from fusile.library.files.csv.cells import parsed

            try:
                columns[-1] = parsed(columns[-1], kind)
            except arrow.BadCell as error:
                cause = f"{shown(cells[error.row])} in row {error.row + 1} is not a {kind}"
                raise FileError(source.path, cause, None, place + 1) from None
    return pa.Table.from_arrays(columns, names=labels_of(schema))
