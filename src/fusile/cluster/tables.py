"""The routines on frames that treat each row by itself, and so run on the workers.

Each method is named for its routine, and gives None to leave the call to the client.
"""

import functools
import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from dask.task_spec import TaskRef

from fusile.cluster import arrays, frame_files, row_queries, split_frames
from fusile.cluster.session import Session
from fusile.cluster.split_frames import Held, SplitFrame, computed, layer, mapped
from fusile.cluster.values import SMALL, Blocks, Rows, Split, Value
from fusile.cluster.windows import Window
from fusile.cluster.workers import tables as tasks
from fusile.cluster.workers.writing import drafts_for
from fusile.library.files import formats
from fusile.library.files.datasets import Dataset
from fusile.library.files.description import Conventions
from fusile.library.files.scans import Scan
from fusile.library.frames import database, tables
from fusile.library.frames.schema import NUMBERS


class Tables:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._routines: dict[str, Any] = {
            "frames.tables.table_of": self._table_of,
            "frames.tables.height": self._height,
            "frames.tables.select": self._select,
            "frames.tables.beside": self._beside,
            "frames.tables.row_range": self._row_range,
            "frames.tables.rows_where": self._rows_where,
            "frames.tables.to_matrix": self._to_matrix,
            "frames.database.run": self._query,
            "files.writing.frame": self._write,
        }

    def intercept(self, routine: str, keywords: dict[str, Any], operands: Sequence[Any]) -> list[Any] | None:
        if routine not in self._routines or not isinstance(operands[0], Scan | Dataset | SplitFrame):
            return None
        result = self._routines[routine](*operands, **keywords)
        if isinstance(result, SplitFrame) and result.file is None and result.size <= SMALL:
            result = result.table()
        return None if result is None else [result]

    def release(self) -> None:
        """Has the workers keep every frame, before a file that one may come from is replaced."""
        for frame in list(split_frames.LIVE):
            if frame.session is self._session:
                frame.store()

    def _split(self, frame: Any, labels: Sequence[str] | None = None) -> SplitFrame | None:
        """The frame on the workers, with at least these columns; or None if it stays on the client."""
        if isinstance(frame, Scan | Dataset):
            wanted = frame.schema.names if labels is None else list(dict.fromkeys(labels))
            return frame_files.split(self._session, frame, wanted)
        return frame if isinstance(frame, SplitFrame) else None

    def _table_of(self, frame: Any) -> SplitFrame | None:
        return self._split(frame)

    def _height(self, frame: Any) -> int | None:
        split = self._split(frame, ())
        return None if split is None else sum(split.counts)

    def _select(
        self, *frames: Any, pieces: Sequence[tuple[int, Sequence[str]]], labels: Sequence[str]
    ) -> SplitFrame | None:
        parts = []
        for number, picked in pieces:
            if (frame := self._split(frames[number], picked)) is None:
                return None
            parts.append(_projected(frame, dict(zip(labels, picked))))
        if len(parts) == 1:
            return parts[0]
        recipes = [part.recipe for part in parts]

        def recipe(labels: Sequence[str]) -> Blocks:
            sources = [each(labels) for each in recipes]
            keys = (key for source in sources for key in source.keys)
            return layer("rbind", ((tables.table_of, TaskRef(key)) for key in keys), sources)

        counts = tuple(count for part in parts for count in part.counts)
        return SplitFrame(self._session, parts[0].schema, counts, sum(part.size for part in parts), recipe)

    def _beside(self, left: Any, right: Any) -> SplitFrame | None:
        if (
            not (isinstance(left, SplitFrame) and isinstance(right, SplitFrame))
            or left.counts != right.counts
        ):
            return None
        schema = tables.beside(_empty(left), _empty(right)).schema
        sides = [(side.recipe, set(side.schema.names)) for side in (left, right)]

        def recipe(labels: Sequence[str]) -> Blocks:
            halves = (make([label for label in labels if label in own]) for make, own in sides)
            return Held(mapped("cbind", tables.beside, *halves))(labels)

        return SplitFrame(self._session, schema, left.counts, left.size + right.size, recipe)

    def _row_range(self, given: Any, start: int, count: int) -> SplitFrame | None:
        if not count or (frame := self._split(given)) is None:
            return None
        bounds, whole = itertools.pairwise(Rows(frame.counts).starts), frame.recipe
        ranges = {
            number: (max(start, low) - low, min(start + count, high) - low)
            for number, (low, high) in enumerate(bounds)
            if max(start, low) < min(start + count, high)
        }

        def recipe(labels: Sequence[str]) -> Blocks:
            source = whole(labels)
            calls = ((tasks.copied_range, TaskRef(source.keys[n]), *each) for n, each in ranges.items())
            return layer("rows", calls, [source])

        return _some_rows(frame, [high - low for low, high in ranges.values()], recipe)

    def _rows_where(self, given: Any, bits: Window) -> SplitFrame | None:
        session = self._session
        if (frame := self._split(given)) is None or bits.shape != (sum(frame.counts), 1):
            return None
        column = arrays.window_array(session, replace(bits, of=bits.of.captured()))
        checked = mapped("filter", tasks.checked_flags, arrays.blocks_of(column.rechunk((frame.counts, 1))))
        counts, flags = computed(session, mapped("count", tasks.kept_rows, checked), checked)
        assert flags is not None
        session.note("the workers filter the frame's rows")
        whole = frame.recipe
        return _some_rows(
            frame, counts, lambda labels: mapped("rows", tables.rows_where, whole(labels), flags)
        )

    def _to_matrix(self, given: Any, *, type: str, **options: Any) -> Value | None:
        if type == "str" or not len(given.schema) or (frame := self._split(given)) is None:
            return None
        dtype = tables.to_matrix(_empty(frame), type=type, **options).dtype
        source, rows = frame.recipe(frame.schema.names), Rows(frame.counts)
        if rows.total < 2:
            return None
        convert = functools.partial(tables.to_matrix, type=type, **options)
        calls = (
            (functools.partial(convert, first_row=start), TaskRef(key))
            for start, key in zip(rows.starts, source.keys)
        )
        blocks = layer("matrix", calls, [source])
        value = Value(dtype, (rows.total, len(frame.schema)), Split(0, rows), blocks=blocks)
        types = {column.type for column in tables.schema_of(frame)}
        if dtype.kind != "f" or not types <= {"bool", *NUMBERS}:
            kept = blocks if value.nbytes <= self._session.room else None  # an error belongs to this line
            if held := computed(self._session, mapped("count", len, blocks), kept)[1]:
                self._session.hold(value, held)
        return value

    def _query(self, given: Any, *values: Any, **options: Any) -> SplitFrame | None:
        session, sources = self._session, options["sources"]
        if len(sources) != 1 or sources[0][0] != 0 or options["labels"] is None:
            return None
        labels, values = sources[0][1], tuple(database.plain_values(values))
        if not row_queries.is_row_by_row(_empty(given), values, options):
            session.note("the query combines rows, so the client runs it")
            return None
        if (frame := self._split(given, labels)) is None:
            return None
        run, source = functools.partial(database.run, **options), frame.recipe(labels)
        blocks = layer("query", ((run, TaskRef(key), *values) for key in source.keys), [source])
        kept = blocks if 8 * sum(frame.counts) * len(options["labels"]) + frame.size <= session.room else None
        measures, held = computed(session, mapped("count", tasks.measure, blocks), kept)
        session.note(f"the workers run the query on {len(measures)} partitions")
        counts, sizes = zip(*measures)
        result = SplitFrame(session, run(_empty(given), *values).schema, counts, sum(sizes), Held(blocks))
        result.keep(held)
        return result.without_empty_partitions()

    def _write(self, given: Any, path: str, *, header: bool, escape_formulas: bool = False) -> bool | None:
        if formats.format_of(path) not in (formats.CSV, formats.PARQUET) or not len(given.schema):
            return None
        if (frame := self._split(given)) is None:
            return None
        source, conventions = frame.recipe(frame.schema.names), Conventions(header, False, escape_formulas)
        with drafts_for(path) as folder:
            described = tables.schema_of(frame), sum(frame.counts), conventions
            destination = tasks.Destination(path, os.path.abspath(path), folder, *described)
            calls = ((destination.write_piece, n, TaskRef(key)) for n, key in enumerate(source.keys))
            pieces = layer("write", calls, [source])
            self._session.note(f"the workers write {len(pieces.keys)} pieces, and one joins them")
            computed(self._session, layer("join", [(destination.join, *map(TaskRef, pieces.keys))], [pieces]))
        return True


def _empty(frame: Any) -> pa.Table:
    return pa.Table.from_batches([], frame.schema)


def _projected(frame: SplitFrame, names: dict[str, str]) -> SplitFrame:
    """Picks and renames columns. `names` has the old label for each new one."""
    whole = frame.recipe

    def recipe(labels: Sequence[str]) -> Blocks:
        wanted = {label: names[label] for label in labels}
        source = whole(list(dict.fromkeys(wanted.values())))
        return mapped("columns", functools.partial(tasks.renamed, names=wanted), source)

    return replace(
        frame,
        schema=pa.schema([frame.schema.field(old).with_name(new) for new, old in names.items()]),
        size=frame.size_of(list(names)),
        recipe=recipe,
        file_labels={new: frame.file_labels[old] for new, old in names.items() if frame.file},
    )


def _some_rows(frame: SplitFrame, counts: Sequence[int], recipe: split_frames.Recipe) -> SplitFrame:
    size = frame.size * sum(counts) // sum(frame.counts)
    return SplitFrame(frame.session, frame.schema, tuple(counts), size, recipe).without_empty_partitions()
