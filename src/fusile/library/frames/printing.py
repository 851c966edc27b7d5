"""Prints frames. NULL is `nan` among numbers, and empty among strings."""

import numpy as np
import pyarrow as pa

from fusile.library.daphne import printing
from fusile.library.daphne.value_types import ValueType
from fusile.library.frames import tables
from fusile.library.frames.tables import Frame

_ROWS_AT_ONCE = 4096


def header(frame: Frame) -> str:
    columns = ", ".join(f"{label}:{ValueType.named(kind).printed}" for label, kind in tables.schema_of(frame))
    return f"Frame({tables.height(frame)}x{tables.width(frame)}, [{columns}])"


def show(frame: Frame, err: bool) -> None:
    table = tables.table_of(frame)
    printing.write(header(table) + "\n" * (1 if table.num_columns else 1 + table.num_rows), err)
    for batch in filter(len, table.to_batches(_ROWS_AT_ONCE)):
        printing.write("".join(" ".join(row) + "\n" for row in zip(*map(_texts, batch.columns))), err)


def _texts(chunk: pa.Array) -> list[str]:
    if tables.TYPE_NAMES[chunk.type] == "str":
        return [text or "" for text in chunk.to_pylist()]
    texts = printing.cell_texts(tables.numbers_of(chunk))
    for row in np.flatnonzero(tables.missing(chunk)):
        texts[row] = "nan"
    return texts
