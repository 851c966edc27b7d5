"""Writes CSV as DAPHNE does, but with every digit of a float, and with `""` for an empty string."""

from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fusile.library.files import arrow, values
from fusile.library.files.arrow import TEXT, text
from fusile.library.files.csv import spellings, times
from fusile.library.files.description import Conventions
from fusile.library.frames.column_types import iso_text

_BATCH_CELLS = 1 << 18


class Writer(NamedTuple):
    delimiter: str
    conventions: Conventions = Conventions()

    def write_matrix(self, file: BinaryIO, cells: values.Cells) -> None:
        rows, columns = cells.shape
        if not columns:
            file.write(b"\n" * rows)
            return
        step = max(1, _BATCH_CELLS // columns)
        for start in range(0, rows, step):
            flat = arrow.from_cells(values.dense(cells[start : start + step]).reshape(-1))
            fields = self._written(flat, is_alone=columns == 1, may_be_null=False)
            _write_lines(file, _joined(fields, columns, self.delimiter))

    def write_frame(self, file: BinaryIO, tables: Iterable[pa.Table]) -> None:
        """Writes a frame that comes as several tables, one below the other."""
        for number, table in enumerate(tables):
            is_alone = table.num_columns == 1
            if self.conventions.header and not number:
                labels = self._written(arrow.from_texts(table.column_names), is_alone=is_alone)
                _write_lines(file, _joined(labels, len(labels), self.delimiter))
            for batch in filter(len, table.to_batches(max(256, _BATCH_CELLS // table.num_columns))):
                fields = (self._written(column, is_alone=is_alone) for column in batch.columns)
                _write_lines(file, pc.binary_join_element_wise(*fields, text(self.delimiter)))

    def _written(self, column: pa.Array, *, is_alone: bool, may_be_null: bool = True) -> pa.Array:
        """A column's fields. A NULL that `is_alone` in its row gets quotes, or the row would be blank.

        Among text it cannot, since `""` is the empty string there.
        """
        if column.type in (pa.string(), TEXT):
            return self._quoted(column.cast(TEXT), empty_too=is_alone or may_be_null).fill_null(text(""))
        return _texts(column).fill_null(text('""' if is_alone else ""))

    def _quoted(self, fields: pa.Array, *, empty_too: bool) -> pa.Array:
        special = self.delimiter
        if self.conventions.escape_formulas:
            fields = pc.replace_substring_regex(fields, f"^({spellings.FORMULA})", r"'\1", max_replacements=1)
            special = ",;\t"  # a spreadsheet may start a cell after any of them
        awkward = pc.match_substring_regex(fields, rf'[{special}"\r\n]|^[ \x{{feff}}]| $' + "|^$" * empty_too)
        if not pc.any(awkward).as_py():
            return fields
        escaped = pc.replace_substring(fields, '"', '""')
        return pc.if_else(awkward, pc.binary_join_element_wise(text('"'), text('"'), escaped), fields)


def _texts(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_duration(kind):
        return times.duration_texts(column)
    if pa.types.is_timestamp(kind):  # an offset in text has no seconds, which those of long ago do
        return iso_text(column.cast(pa.timestamp(kind.unit, kind.tz and "UTC")))
    if pa.types.is_date(kind):
        return iso_text(column)
    fields = (column.cast(pa.uint8()) if pa.types.is_boolean(kind) else column).cast(TEXT)
    if pa.types.is_floating(kind) and pc.any(is_nan := pc.is_nan(column)).as_py():
        bits = column.view(pa.int64() if kind == pa.float64() else pa.int32())
        fields = pc.if_else(pc.and_(is_nan, pc.starts_with(bits.cast(TEXT), "-")), text("-nan"), fields)
    return fields


def _joined(fields: pa.Array, count: int, separator: str) -> pa.Array:
    """Joins each run of `count` fields into one text."""
    starts = arrow.from_cells(np.arange(0, len(fields) + 1, count))
    return pc.binary_join(pa.LargeListArray.from_arrays(starts, fields), text(separator))


def _write_lines(file: BinaryIO, lines: pa.Array) -> None:
    file.write(_joined(lines, len(lines), "\n")[0].as_buffer())
    file.write(b"\n")
