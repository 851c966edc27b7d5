"""Prints frames. NULL is `nan` among numbers, and empty among strings."""

import numpy as np
import pyarrow as pa

from fusile.library.daphne import printing
from fusile.library.daphne.value_types import ValueType
from fusile.library.frames import tables
from fusile.library.frames.column_types import iso_text, type_name
from fusile.library.frames.schema import is_temporal
from fusile.library.frames.tables import Frame

_ROWS_AT_ONCE = 4096


def header(frame: Frame) -> str:
    columns = ", ".join(f"{label}:{_printed(kind)}" for label, kind in tables.schema_of(frame))
    return f"Frame({tables.height(frame)}x{tables.width(frame)}, [{columns}])"


def _printed(kind: str) -> str:
    return kind if is_temporal(kind) else ValueType.named(kind).printed


def show(frame: Frame, err: bool) -> None:
    table = tables.table_of(frame)
    printing.write(header(table) + "\n" * (1 if table.num_columns else 1 + table.num_rows), err)
    for batch in filter(len, table.to_batches(_ROWS_AT_ONCE)):
        printing.write("".join(" ".join(row) + "\n" for row in zip(*map(_texts, batch.columns))), err)


def _texts(chunk: pa.Array) -> list[str]:
    if is_temporal(type_name(chunk.type)):
        chunk = iso_text(chunk)
    if type_name(chunk.type) == "str":
        return [text or "" for text in chunk.to_pylist()]
    texts = printing.cell_texts(tables.numbers_of(chunk))
    for row in np.flatnonzero(tables.missing(chunk)):
        texts[row] = "nan"
    return texts
