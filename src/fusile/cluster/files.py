"""A script's files, which workers read and write. Those of frames are in `tables`."""

import functools
import itertools
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import Task, TaskRef

from fusile.cluster import arrays, graphs
from fusile.cluster.connection import Cluster
from fusile.cluster.session import Session
from fusile.cluster.values import SMALL, Blocks, Rows, Split, Value
from fusile.cluster.windows import Window
from fusile.cluster.workers import reading, writing
from fusile.library.files import compression, formats, parts
from fusile.library.files.description import Options
from fusile.library.files.errors import reporting
from fusile.library.frames import extra

if TYPE_CHECKING:
    from fusile.cluster.tables import Tables

FEWEST_ROWS = 1024  # the client reads a shorter file itself
_WORTH_SENDING = 1 << 17  # bytes


def _reading(file: reading.MatrixFile, start: int, stop: int) -> Any:
    return Task(None, file.read, start, stop)


def _tables_for(session: Session) -> "Tables":
    extra.require()
    from fusile.cluster.tables import Tables

    return Tables(session)


class Files:
    def __init__(self, session: Session, cluster: Cluster) -> None:
        self._session, self._cluster = session, cluster
        self._read_paths: set[str] = set()
        self._tables: Tables | None = None  # once a frame has been read

    def intercept(
        self, routine: str, keywords: dict[str, Any], operands: Sequence[Any]
    ) -> Sequence[Any] | None:
        """The results of a `host.call`, with a `Value` for a matrix; or None to let the client make it."""
        if routine == "files.reading.dense_matrix":
            value = self._read(operands[0], **keywords)
            return None if value is None else [value]
        if routine == "files.reading.frame":
            with reporting(operands[0], "read"):
                self._read_paths.update(os.path.realpath(part.path) for part in parts.of(operands[0]))
            self._tables = self._tables or _tables_for(self._session)
        if routine.startswith("files.writing."):
            self._release(operands[-1])
        if routine == "files.writing.matrix" and isinstance(operands[0], Window):
            return [] if self._write(*operands, **keywords) else None
        return self._tables.intercept(routine, keywords, operands) if self._tables else None

    def note_read(self, routine: str, operands: Sequence[Any], result: Any) -> None:
        """Notes how much of a file the client holds after a call that it has made itself."""
        reads = routine.startswith("files.reading.") or any(hasattr(each, "paths") for each in operands)
        if reads and (size := getattr(result, "nbytes", 0)) > SMALL:
            self._session.note_gathered("the client holds what it has read", size)

    # Reading

    def _partitions(self, size: int, rows: int) -> int:
        cluster = self._cluster
        wanted = max(
            math.ceil(size / cluster.largest_partition),
            min(cluster.fewest_partitions, rows // (FEWEST_ROWS // 2)),
        )
        return max(1, min(wanted, rows))

    def spread(self, value: Value) -> Value:
        """A tall matrix that the client has made, as by `rand`, goes to the workers too."""
        if (
            len(value.shape) != 2
            or value.shape[0] < max(FEWEST_ROWS, value.shape[1])
            or value.nbytes < _WORTH_SENDING
        ):
            return value
        rows = self._rows(value.shape[0], value.nbytes)
        self._session.partitionings[rows.total] = rows
        return arrays.resplit(self._session, value, Split(0, rows))

    def _read(
        self, path: str, *, type: str, columns: int | None = None, options: Sequence[Any] = ()
    ) -> Value | None:
        with reporting(path, "read"):
            if compression.codec_of(path) or parts.of(path) != [parts.Part(path, {})]:
                self._session.note("the file is compressed or has parts, so the client reads it")
                return None
            file = reading.matrix_file(formats.source_of(path, Options(*options)), type)
        if file is None or file.rows < FEWEST_ROWS or not file.columns or columns not in (None, file.columns):
            return None
        size = file.rows * file.columns * file.dtype.itemsize
        if not isinstance(file, reading.CsvFile):
            groups = file.group_starts if isinstance(file, reading.ParquetFile) else ()
            return self._value(file, self._rows(file.rows, size, groups))
        if (value := self._parsed(file, size)) is None:
            self._session.note("the file is not tidy, so the client reads it", size)
        return value

    def _rows(self, total: int, size: int, group_starts: Sequence[int] = ()) -> Rows:
        """Those of an earlier matrix of the same height, if they will do, so that the two line up."""
        count, known = self._partitions(size, total), self._session.partitionings.get(total)
        if known is not None and len(known.counts) >= count:
            return known
        cuts = np.linspace(0, total, count + 1, dtype=np.int64)
        if group_starts:  # a row group is cheapest to read from its start
            after = np.array(group_starts)[np.searchsorted(group_starts, cuts)]
            cuts = np.unique(np.where(2 * (after - cuts) * count <= total, after, cuts))
        return Rows(tuple(np.diff(cuts).tolist()))

    def _value(self, file: reading.MatrixFile, rows: Rows) -> Value:
        self._session.partitionings[rows.total] = rows
        value = Value(
            file.dtype, (file.rows, file.columns), Split(0, rows), name=os.path.basename(file.source.path)
        )
        value.reader = functools.partial(_reading, file)
        self._read_paths.add(os.path.realpath(file.source.path))
        return value

    def _parsed(self, file: reading.CsvFile, size: int) -> Value | None:
        """One pass checks and counts the rows. What it has parsed stays on the workers, if there is room."""
        session, end = self._session, file.stamp[0]
        count = self._partitions(max(size, end), file.rows)
        spans = tuple(np.linspace(file.reader.first_byte, end, count + 1, dtype=np.int64).tolist())
        name, counting, layer = graphs.new_name("read"), graphs.new_name("count"), dict[Any, Any]()
        for number, span in enumerate(itertools.pairwise(spans)):
            layer[name, number, 0] = Task((name, number, 0), file.parse, *span)
            layer[counting, number] = Task((counting, number), reading.row_count, TaskRef((name, number, 0)))
        keys = [(name, number, 0) for number in range(count)] if size <= session.room else []
        counts, handles = self._cluster.run(
            graphs.graph_of(name, layer), [(counting, n) for n in range(count)], keys
        )
        described = file.source.meta
        if None in counts or sum(counts) < 2 or (described and described.rows != sum(counts)):
            return None
        value = self._value(file.counted(spans, counts), Rows(tuple(filter(None, counts))))
        if keys and all(counts):
            session.hold(value, Blocks(graphs.graph_of(name, handles), keys))
        return value

    # Writing

    def _release(self, path: Any) -> None:
        """Whatever would still be read from a file is computed before that is replaced."""
        if isinstance(path, str) and "\0" not in path and os.path.realpath(path) in self._read_paths:
            self._session.store(self._session.live())
            if self._tables:
                self._tables.release()

    def _write(self, window: Window, path: str, *, type: str, escape_formulas: bool = False) -> bool:
        session, value = self._session, window.of.value
        if value is None or value.split is None or type == "str" or escape_formulas or 0 in window.shape:
            return False
        if formats.format_of(path) not in writing.FORMATS:
            return False
        with writing.drafts_for(path) as folder:
            session.settle()
            array = arrays.window_array(session, replace(window, of=value))
            blocks = arrays.blocks_of(array if array.numblocks[1] == 1 else array.rechunk(("auto", -1)))
            destination = writing.Destination(path, os.path.abspath(path), folder, type, array.shape)
            name = graphs.new_name("write")
            layer = {
                (name, n): Task((name, n), destination.write_piece, n, TaskRef(key))
                for n, key in enumerate(blocks.keys)
            }
            layer[name, -1] = Task((name, -1), destination.join, *map(TaskRef, layer))
            session.note(f"the workers write {len(blocks.keys)} pieces, and one joins them")
            self._cluster.run(graphs.graph_of(name, layer, [blocks]), [(name, -1)], [])
        return True
