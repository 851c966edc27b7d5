"""Cuts the files of a frame into partitions, which the workers read."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fusile.cluster import split_frames
from fusile.cluster.session import Session
from fusile.cluster.split_frames import SplitFrame
from fusile.cluster.values import SMALL, Blocks
from fusile.cluster.workers import reading
from fusile.cluster.workers.tables import CsvPiece, ParquetPiece, SentPiece, measure
from fusile.library.files import compression, formats, parquet
from fusile.library.files.csv.spans import Spans
from fusile.library.files.datasets import Dataset
from fusile.library.files.errors import reporting
from fusile.library.files.scans import Scan
from fusile.library.frames import tables

_SMALLEST_SPAN = 1 << 18  # bytes


def split(session: Session, file: Scan | Dataset, labels: Sequence[str]) -> SplitFrame | None:
    """A frame of these columns on the workers; None if they are small, or a file cannot be read in pieces."""
    parts: list[tuple[Any, dict[str, pa.Scalar]]] = [(file, {})]
    if isinstance(file, Dataset):
        parts = [(frame, file.keys_of(number)) for number, frame in enumerate(file.frames)]
    found = [_pieces(session, frame, keys, file.size) for frame, keys in parts]
    if None in found or not (pieces := [piece for each in found for piece in each or ()]):
        return None

    def recipe(labels: Sequence[str]) -> Blocks:
        return split_frames.layer("read", ((piece.read, tuple(labels)) for piece in pieces))

    schema = pa.schema([file.schema.field(label) for label in labels])
    size = sum(map(_size, pieces)) * max(1, len(labels)) // len(file.schema)
    if size <= SMALL and sum(map(_size, pieces)) <= 2 * SMALL:
        return None
    frame = SplitFrame(session, schema, (), size, recipe, file, {label: label for label in labels})
    if not any(isinstance(piece, CsvPiece) for piece in pieces):
        frame.counts = tuple(map(_rows, pieces))
    elif not _parse(frame, pieces):
        session.note("the file is not tidy, so the client reads it")
        return None
    session.note(f"the workers read {len(pieces)} partitions of the frame")
    return frame.without_empty_partitions()


def _size(piece: Any) -> int:
    if isinstance(piece, ParquetPiece):
        return sum(group.size for group in piece.groups)
    return piece.span[1] - piece.span[0] if isinstance(piece, CsvPiece) else int(piece.table.nbytes)


def _rows(piece: Any) -> int:
    return sum(group.rows for group in piece.groups) if isinstance(piece, ParquetPiece) else len(piece.table)


def _pieces(
    session: Session, scan: Scan | pa.Table, keys: dict[str, pa.Scalar], total: int
) -> list[Any] | None:
    """One file's partitions, or None if it cannot be cut. `total` is the size of all the frame's files."""
    if isinstance(scan, pa.Table):
        return [SentPiece(scan, keys)]
    if compression.codec_of(scan.source.path) or scan.is_detached:
        return None
    assert session.cluster is not None
    source, schema, cluster = reading.located(scan.source), tables.schema_of(scan), session.cluster
    scan.check_unchanged()
    with reporting(source.path, "read"):
        known = source, reading.stamp_of(source.file), schema, keys
        least = math.ceil(cluster.fewest_partitions * scan.size / total)
        if formats.format_of(source.path) == formats.PARQUET:
            groups = [group for group in parquet.row_groups(source) if group.rows]
            count = max(least, math.ceil(sum(group.size for group in groups) / cluster.largest_partition))
            cuts = np.linspace(0, len(groups), min(count, len(groups)) + 1, dtype=int)
            return [ParquetPiece(*known, groups[low:high]) for low, high in itertools.pairwise(cuts)]
        if (spans := Spans.of(source, [column.type for column in schema])) is None:
            return None
    count = max(1, min(least, scan.size // _SMALLEST_SPAN), math.ceil(scan.size / cluster.largest_partition))
    ends = np.linspace(spans.first_byte, scan.size, count + 1, dtype=np.int64).tolist()
    return [CsvPiece(*known, spans, span) for span in itertools.pairwise(ends)]


def _parse(frame: SplitFrame, pieces: Sequence[Any]) -> bool:
    """Checks and counts the rows in one pass, and gives whether they are tidy.

    What has been parsed stays on the workers, if there is room.
    """
    session, blocks = frame.session, frame.recipe(frame.schema.names)
    kept = blocks if 2 * frame.size <= session.room else None  # short cells take more room than their text
    measures, held = split_frames.computed(session, split_frames.mapped("count", measure, blocks), kept)
    if None in measures:
        return False
    counted, announced = Counter[str](), dict[str, int | None]()
    for piece, (rows, _) in zip(pieces, measures):
        if isinstance(piece, CsvPiece) and piece.source.meta:
            counted[piece.source.path] += rows
            announced[piece.source.path] = piece.source.meta.rows
    if dict(counted) != announced:
        return False
    frame.counts, frame.size = tuple(each.rows for each in measures), sum(each.size for each in measures)
    frame.keep(held)
    return True
