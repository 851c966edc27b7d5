"""Reads a range of a matrix file's rows, on a worker. The client looks only at headers and samples."""

import bisect
import contextlib
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.errors import ScriptError
from fusile.library.files import describing, formats, values
from fusile.library.files.description import Source
from fusile.library.files.errors import FileError, reporting

_BATCH_BYTES = 1 << 22


@contextlib.contextmanager
def reporting_to_client(path: str, action: str) -> Iterator[None]:
    """Reports a file's errors as `ScriptError`, since a `FileError` would not survive pickling."""
    try:
        with reporting(path, action):
            yield
    except FileError as error:
        raise ScriptError(error.message) from None


def stamp_of(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def located(source: Source) -> Source:
    """The source with its absolute path, because a worker has its own directory."""
    return source._replace(location=Path(source.file).absolute())


@contextlib.contextmanager
def unchanged(source: Source, stamp: tuple[int, int]) -> Iterator[None]:
    """Raises if the file has changed. A partition may be read again at any time, as when a worker is lost."""
    with reporting_to_client(source.path, "read"):
        if stamp_of(source.file) != stamp:
            raise FileError(source.path, "the file has changed while the script still needs it")
        yield


@dataclass(frozen=True)
class MatrixFile:
    """A file whose cells are all of one type, which is `kind` or turns into it with no check."""

    source: Source
    stamp: tuple[int, int]
    kind: str
    rows: int  # of a CSV file, an estimate until it has been parsed
    columns: int

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = values.DTYPES[self.kind]
        return dtype

    def unchanged(self) -> contextlib.AbstractContextManager[None]:
        return unchanged(self.source, self.stamp)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class NpyFile(MatrixFile):
    def read(self, start: int, stop: int) -> NDArray[Any]:
        with self.unchanged():
            mapped = np.load(self.source.file, mmap_mode="r")
            if mapped.flags.c_contiguous:  # mapped pages would count against the worker's memory
                offset = mapped.offset + start * self.columns * mapped.itemsize
                cells = np.fromfile(
                    self.source.file, mapped.dtype, (stop - start) * self.columns, offset=offset
                )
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
                self.source.file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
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
    reader: Any  # of its spans
    spans: tuple[int, ...] = ()
    span_starts: tuple[int, ...] = ()  # their first rows

    def parse(self, begin: int, end: int) -> NDArray[Any] | None:
        """None unless the lines are tidy."""
        from fusile.library.frames.tables import to_matrix

        with self.unchanged():
            if (table := self.reader.read(begin, end)) is None:
                return None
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
    known = located(source), stamp_of(path), kind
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
    starts = (group.first_row for group in formats.module_of(path).row_groups(source))
    return ParquetFile(*known, stored.rows, stored.columns, stored.labels, (*starts, stored.rows))


def _csv_file(source: Source, stamp: tuple[int, int], kind: str) -> CsvFile | None:
    from fusile.library.files.csv.spans import Spans

    described = source.meta
    if not stamp[0] or (described and not source.options.value_type and set(described.types) != {kind}):
        return None
    if (reader := Spans.of(source, [kind])) is None:
        return None
    return CsvFile(source, stamp, kind, int(stamp[0] / reader.row_size), len(reader.types), reader)
