"""Reads a range of a matrix file's rows, on a worker. The driver looks only at headers and samples."""

import bisect
import contextlib
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.errors import ScriptError
from fusile.library.files import describing, formats, values
from fusile.library.files.description import Source
from fusile.library.files.errors import FileError, reporting

_BATCH_BYTES = 1 << 22


@contextlib.contextmanager
def reporting_to_driver(path: str, action: str) -> Iterator[None]:
    """A `FileError` would not survive pickling."""
    try:
        with reporting(path, action):
            yield
    except FileError as error:
        raise ScriptError(error.message) from None


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class MatrixFile:
    """A file whose cells are all of one type, which is `kind` or turns into it with no check."""

    source: Source
    path: str  # absolute, because a worker has its own directory
    stamp: tuple[int, int]
    kind: str
    rows: int  # of a CSV file, an estimate until it has been parsed
    columns: int

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = values.DTYPES[self.kind]
        return dtype

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """A partition may be read again at any time, as when a worker is lost."""
        with reporting_to_driver(self.source.path, "read"):
            if _stamp(self.path) != self.stamp:
                raise FileError(self.source.path, "the file has changed while the script still needs it")
            yield

    def read(self, start: int, stop: int) -> NDArray[Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class NpyFile(MatrixFile):
    def read(self, start: int, stop: int) -> NDArray[Any]:
        with self.unchanged():
            mapped = np.load(self.path, mmap_mode="r")
            if mapped.flags.c_contiguous:  # mapped pages would count against the worker's memory
                offset = mapped.offset + start * self.columns * mapped.itemsize
                cells = np.fromfile(self.path, mapped.dtype, (stop - start) * self.columns, offset=offset)
            else:
                cells = mapped[start:stop]
            cells = cells.view(np.uint8) != 0 if cells.dtype == np.bool_ else cells
            return np.ascontiguousarray(cells, self.dtype).reshape(-1, self.columns)


@dataclass(frozen=True)
class ParquetFile(MatrixFile):
    labels: tuple[str, ...]
    group_starts: tuple[int, ...]

    def read(self, start: int, stop: int) -> NDArray[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        from fusile.library.files import parquet

        first, last = (bisect.bisect_right(self.group_starts, row) - 1 for row in (start, stop - 1))
        cells, row = np.empty((stop - start, self.columns), self.dtype), self.group_starts[first]
        height = max(1, _BATCH_BYTES // cells[:1].nbytes)
        with self.unchanged(), parquet.reporting_damage(self.source.path):
            file = pq.ParquetFile(
                self.path, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            )
            for batch in file.iter_batches(height, range(first, last + 1), self.labels, use_threads=False):
                low, high = max(start, row), min(stop, row + len(batch))
                if low < high:
                    table = pa.Table.from_batches([batch.slice(low - row, high - low)])
                    cells[low - start : high - start] = parquet.matrix_of(self.source, table, self.kind)
                if (row := row + len(batch)) >= stop:
                    return cells
        raise FileError(self.source.path, f"the footer announces {self.rows} rows, but there are {row}")


@dataclass(frozen=True)
class CsvFile(MatrixFile):
    """It is cut into spans of bytes. A span has the lines that start in it."""

    layout: Any
    style: Any
    first_byte: int
    spans: tuple[int, ...] = ()
    span_starts: tuple[int, ...] = ()  # their first rows

    def parse(self, begin: int, end: int) -> NDArray[Any] | None:
        """None unless the lines are tidy."""
        from fusile.library.files.csv import tables
        from fusile.library.frames.tables import to_matrix

        with self.unchanged(), open(self.path, "rb") as file:
            file.seek(begin - (begin > self.first_byte))
            if begin > self.first_byte:
                file.readline()
            data = file.read(max(0, end - file.tell()))
            data += b"" if not data or data.endswith(b"\n") else file.readline()
        if not data:
            return np.empty((0, self.columns), self.dtype)
        if (
            data.count(b'"') % 2
            or (table := tables.quickly(self.layout, [self.kind] * self.columns, self.style, data)) is None
        ):
            return None
        del data
        with contextlib.suppress(ScriptError):  # an empty cell among integers
            return to_matrix(table, type=self.kind)
        return None

    def read(self, start: int, stop: int) -> NDArray[Any]:
        first, last = (bisect.bisect_right(self.span_starts, row) - 1 for row in (start, stop - 1))
        cells = self.parse(self.spans[first], self.spans[last + 1])
        assert cells is not None
        return cells[start - self.span_starts[first] : stop - self.span_starts[first]]

    def counted(self, spans: tuple[int, ...], counts: list[int]) -> "CsvFile":
        starts = tuple(itertools.accumulate(counts, initial=0))
        return replace(self, rows=starts[-1], spans=spans, span_starts=starts)


def row_count(cells: NDArray[Any] | None) -> int | None:
    return None if cells is None else len(cells)


def matrix_file(source: Source, kind: str) -> MatrixFile | None:
    """None for a file that only one reader can make sense of, or find the fault in."""
    path, format = source.path, formats.format_of(source.path)
    if kind == "str" or format not in (formats.NPY, formats.PARQUET, formats.CSV):
        return None
    if source.meta and source.meta.nonzeros is not None:
        return None
    known = source, os.path.abspath(path), _stamp(path), kind
    if format == formats.CSV:
        return _csv_file(*known)
    stored, is_chosen = describing.stored(source), bool(source.options.value_type)
    assert stored.rows is not None
    if format == formats.NPY:
        is_plain = stored.types == (kind,) == describing.matrix(source).types
        rounds = is_chosen and kind[0] == "f" and "str" not in stored.types and not source.meta
        return (
            NpyFile(*known, stored.rows, stored.columns)
            if not stored.labels and (is_plain or rounds)
            else None
        )
    if "str" in map(values.cell_type, stored.types):
        return None
    if not stored.labels or not (describing.matrix(source).types == (kind,) or is_chosen):
        return None
    import pyarrow.parquet as pq

    footer = pq.read_metadata(path)
    counts = (footer.row_group(number).num_rows for number in range(footer.num_row_groups))
    return ParquetFile(
        *known, stored.rows, stored.columns, stored.labels, tuple(itertools.accumulate(counts, initial=0))
    )


def _csv_file(source: Source, path: str, stamp: tuple[int, int], kind: str) -> CsvFile | None:
    from fusile.library.files.csv import layout as layouts
    from fusile.library.files.csv import styles, text

    described = source.meta
    if source.options.footer or not stamp[0]:
        return None
    if described and not source.options.value_type and set(described.types) != {kind}:
        return None
    layout = layouts.likely(source)
    if layout.encoding != text.UTF8:
        return None
    style = styles.sample_style(layout, [kind] * layout.columns)
    if style is None or not layout.sample or (described and described.columns != layout.columns):
        return None
    with open(path, "rb") as file:
        above = b"".join(file.readline(_BATCH_BYTES) for _ in range(layout.above))
    if above.count(b"\n") != layout.above or above.count(b"\r") != above.count(b"\r\n"):
        return None
    rows = stamp[0] * len(layout.sample) // sum(len(record.text) + 1 for record in layout.sample)
    return CsvFile(
        source,
        path,
        stamp,
        kind,
        rows,
        layout.columns,
        replace(layout, sample=layout.sample[:1]),
        style,
        len(above),
    )
