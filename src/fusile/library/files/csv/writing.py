"""Writes CSV as DAPHNE does, but with every digit of a float."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fusile.library.files import arrow, values
from fusile.library.files.arrow import TEXT, text

_BATCH_CELLS = 1 << 18
_NEEDS_QUOTES = r'[,"\r\n]|^[ \x{feff}]| $'


def _fields(column: pa.Array, *, is_alone: bool) -> pa.Array:
    """An empty field that `is_alone` gets quotes, or else its row would be blank."""
    fields = (column.cast(pa.uint8()) if pa.types.is_boolean(column.type) else column).cast(TEXT)
    if pa.types.is_floating(column.type):
        if pc.any(is_nan := pc.is_nan(column)).as_py():
            bits = column.view(pa.int64() if column.type == pa.float64() else pa.int32())
            fields = pc.if_else(pc.and_(is_nan, pc.starts_with(bits.cast(TEXT), "-")), text("-nan"), fields)
    elif column.type in (pa.string(), pa.large_string()):
        awkward = pc.match_substring_regex(fields, _NEEDS_QUOTES + "|^$" * is_alone)
        if pc.any(awkward).as_py():
            escaped = pc.replace_substring(fields, '"', '""')
            fields = pc.if_else(awkward, pc.binary_join_element_wise(text('"'), text('"'), escaped), fields)
    return fields.fill_null(text('""' if is_alone else ""))


def _joined(fields: pa.Array, count: int, separator: str) -> pa.Array:
    """Each `count` fields as one."""
    starts = arrow.from_cells(np.arange(0, len(fields) + 1, count))
    return pc.binary_join(pa.LargeListArray.from_arrays(starts, fields), text(separator))


def _write_lines(file: BinaryIO, lines: pa.Array) -> None:
    file.write(_joined(lines, len(lines), "\n")[0].as_buffer())
    file.write(b"\n")


def write_matrix(file: BinaryIO, cells: values.Cells) -> None:
    rows, columns = cells.shape
    if not columns:
        file.write(b"\n" * rows)
        return
    step = max(1, _BATCH_CELLS // columns)
    for start in range(0, rows, step):
        flat = arrow.from_cells(values.dense(cells[start : start + step]).reshape(-1))
        _write_lines(file, _joined(_fields(flat, is_alone=columns == 1), columns, ","))


def write_frame(file: BinaryIO, table: pa.Table, *, header: bool) -> None:
    is_alone = table.num_columns == 1
    if header:
        labels = _fields(arrow.from_texts(table.column_names), is_alone=is_alone)
        _write_lines(file, _joined(labels, len(labels), ","))
    for batch in table.to_batches(max(256, _BATCH_CELLS // table.num_columns)):
        if batch.num_rows:
            fields = (_fields(column, is_alone=is_alone) for column in batch.columns)
            _write_lines(file, pc.binary_join_element_wise(*fields, text(",")))
