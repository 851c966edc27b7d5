"""Tasks on the partitions of a frame, each of which is an Arrow table."""

import contextlib
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fusile.cluster.connection import task_threads
from fusile.cluster.workers.reading import reporting_to_client, unchanged
from fusile.cluster.workers.writing import drafting
from fusile.library.daphne import strings
from fusile.library.files import datasets, parquet, writing
from fusile.library.files.csv.spans import Spans
from fusile.library.files.description import Conventions, Source
from fusile.library.frames import tables
from fusile.library.frames.schema import Schema, labels_of
from fusile.runtime.threads import limited_to


@dataclass(frozen=True)
class Step:
    """A function of the library, with the threads and the table of strings that a script would give it."""

    function: Callable[..., Any]
    partitions: int

    def __call__(self, *operands: Any) -> Any:
        with limited_to(task_threads(self.partitions)), strings.session():
            return self.function(*operands)


class Measure(NamedTuple):
    rows: int
    size: int


def measure(table: pa.Table | None) -> Measure | None:
    return None if table is None else Measure(table.num_rows, table.nbytes)


# Reading


@dataclass(frozen=True)
class FilePiece:
    source: Source
    stamp: tuple[int, int]
    schema: Schema
    keys: dict[str, pa.Scalar]  # from the names of its folders

    def read(self, labels: Sequence[str]) -> pa.Table | None:
        """None if it takes the whole file to make sense of these rows."""
        known = labels_of(self.schema)
        stored = [label for label in labels if label not in self.keys] or [known[0]]
        with unchanged(self.source, self.stamp):
            if (table := self._columns(list(map(known.index, stored)))) is None:
                return None
        return datasets.with_keys(table.rename_columns(stored), self.keys, labels).select(labels)

    def _columns(self, places: Sequence[int]) -> pa.Table | None:
        raise NotImplementedError


@dataclass(frozen=True)
class ParquetPiece(FilePiece):
    groups: Sequence[parquet.RowGroup]

    def _columns(self, places: Sequence[int]) -> pa.Table:
        return parquet.read_columns(self.source, self.schema, places, self.groups)


@dataclass(frozen=True)
class CsvPiece(FilePiece):
    spans: Spans
    span: tuple[int, int]

    def _columns(self, places: Sequence[int]) -> pa.Table | None:
        table = self.spans.read(*self.span)
        return None if table is None else table.select(places)


@dataclass(frozen=True)
class SentPiece:
    """A small file among large ones, which the client has read."""

    table: pa.Table
    keys: dict[str, pa.Scalar]

    def read(self, labels: Sequence[str]) -> pa.Table:
        return datasets.with_keys(self.table, self.keys, labels).select(labels)


# Rows and columns


def renamed(table: pa.Table, *, names: Mapping[str, str]) -> pa.Table:
    """`names` has the old label for each new one."""
    picked = table.select(list(names.values()))
    return picked.rename_columns(list(names)) if names else picked


def checked_flags(bits: NDArray[Any]) -> NDArray[np.bool_]:
    tables.rows_where(pa.Table.from_arrays([pa.nulls(len(bits))], names=[""]), bits)  # for its errors
    flags: NDArray[np.bool_] = bits == 1
    return flags


def kept_rows(flags: NDArray[np.bool_]) -> int:
    return int(np.count_nonzero(flags))


def copied_range(table: pa.Table, start: int, stop: int) -> pa.Table:
    """A copy of some rows, since a slice would keep all of the table alive."""
    return tables.rows_at(table, np.arange(start, stop)[:, None])


# Writing


@dataclass(frozen=True)
class Destination:
    """As for a matrix, each task writes a piece into `folder`, and one joins them."""

    name: str  # as the script has it
    path: str
    folder: str
    schema: Schema
    rows: int
    conventions: Conventions

    def write_piece(self, number: int, table: pa.Table) -> tuple[str, bool]:
        piece = os.path.join(self.folder, str(number))
        with drafting(piece, self.name) as draft, pa.ipc.new_stream(draft, table.schema) as writer:
            writer.write_table(table)
        return piece, writing.has_null_text(table)

    def join(self, *pieces: tuple[str, bool]) -> None:
        paths, have_null_text = zip(*pieces)
        conventions = self.conventions._replace(null_text=any(have_null_text))
        with reporting_to_client(self.name, "write"), contextlib.closing(_tables_in(paths)) as found:
            writing.stacked_frame(found, self.path, self.schema, self.rows, conventions)


def _tables_in(paths: Sequence[str]) -> Generator[pa.Table, None, None]:
    for path in paths:
        with pa.OSFile(path) as file:
            yield pa.ipc.open_stream(file).read_all()
