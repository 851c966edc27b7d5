"""A tidy file cut into spans of bytes, which can be read apart. A span has the lines that start in it."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from fusile.library.files.arrow import BadCell
from fusile.library.files.csv import cells, styles, tables, text
from fusile.library.files.csv import layout as layouts
from fusile.library.files.csv.columns import finished
from fusile.library.files.description import Source
from fusile.library.frames.column_types import arrow_type
from fusile.library.frames.schema import DURATION, is_temporal

_LONGEST_TITLE = 1 << 22  # bytes


@dataclass(frozen=True)
class Spans:
    layout: layouts.Layout
    types: Sequence[str]
    style: styles.Style
    first_byte: int
    row_size: float  # in bytes, by the first rows

    @staticmethod
    def of(source: Source, types: Sequence[str]) -> "Spans | None":
        """A file's spans, or None if it is plainly untidy.

        `types` has one for each column, or one for all.
        """
        layout, described = layouts.likely(source), source.meta
        types = [*types] * layout.columns if len(types) == 1 else types
        if source.options.footer or layout.encoding != text.UTF8 or not layout.sample:
            return None
        if len(types) != layout.columns or (described and described.columns != layout.columns):
            return None
        with open(source.file, "rb") as file:
            above = b"".join(file.readline(_LONGEST_TITLE) for _ in range(layout.above))
        if above.count(b"\n") != layout.above or above.count(b"\r") != above.count(b"\r\n"):
            return None
        if (style := styles.sample_style(layout, types)) is None:
            return None
        row_size = sum(len(record.text) for record in layout.sample) / len(layout.sample)
        return Spans(layout.shortened(), types, style, len(above), row_size)

    def read(self, begin: int, end: int) -> pa.Table | None:
        """The rows of one span; None unless they are tidy, and mean the same whatever the rest holds."""
        with open(self.layout.source.file, "rb") as file:
            file.seek(begin - (begin > self.first_byte))
            if begin > self.first_byte:
                file.readline()
            data = file.read(max(0, end - file.tell()))
            data += b"" if not data or data.endswith(b"\n") else file.readline()
        if not data:
            columns = [pa.nulls(0, arrow_type(kind)) for kind in self.types]
        elif data.count(b'"') % 2 or not (columns := self._columns(data)):
            return None
        return pa.Table.from_arrays(columns, names=[*map(str, range(len(columns)))])

    def _columns(self, data: bytes) -> list[pa.ChunkedArray]:
        if (table := tables.quickly(self.layout, self.types, self.style, data)) is not None:
            return list(table.columns)
        if (texts := tables.tidy_texts(self.layout, data)) is not None:
            with contextlib.suppress(BadCell, pa.ArrowInvalid):
                return list(map(self._parsed, texts.columns, self.types))
        return []

    def _parsed(self, column: pa.ChunkedArray, kind: str) -> pa.ChunkedArray:
        if kind == "str":
            return finished(self.layout, column, kind)
        column, order = cells.without(column, self.layout.null_texts), self.layout.source.options.date_order
        if is_temporal(kind) and kind != DURATION and order is None:  # only the whole column would settle it
            return cells.values_of(column).cast(arrow_type(kind))
        return finished(self.layout, cells.parsed(column, kind, self.style, order), kind)
