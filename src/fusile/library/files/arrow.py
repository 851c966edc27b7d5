"""Converts between NumPy and Arrow. PyArrow's own way imports pandas, which takes longer than most files."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fusile.library.frames.column_types import TEXT
from fusile.library.frames.tables import column_of
from fusile.runtime.threads import library_threads

__all__ = ["TEXT"]


class BadCell(Exception):
    """A cell does not fit its type.

    If there is more to say, `cause` follows the cell's text in the message.
    """

    def __init__(self, row: int, cause: str | None = None) -> None:
        self.row, self.cause = row, cause


def uses_threads() -> bool:
    """Whether PyArrow may use its pool. The pool's size belongs to the process, so a script cannot set it."""
    return library_threads() > 1


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    encoded = [text.encode() if text else b"" for text in texts]
    ends = np.cumsum([0, *map(len, encoded)])
    valid = column_of(np.array([text is not None for text in texts])).buffers()[1] if None in texts else None
    return pa.Array.from_buffers(
        TEXT, len(texts), [valid, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    )


def text(string: str) -> pa.Scalar:
    return from_texts([string])[0]


def null(kind: pa.DataType) -> pa.Scalar:
    return pa.nulls(1, kind)[0]


def from_cells(column: NDArray[Any]) -> pa.Array:
    return from_texts(column.tolist()) if column.dtype == object else column_of(column)


def first_true(flags: pa.Array) -> int | None:
    import pyarrow.compute as pc

    places = pc.indices_nonzero(flags) if len(flags) else []
    return int(places[0].as_py()) if len(places) else None


def converted(column: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Raises `BadCell` for the first cell that `convert` refuses, which Arrow does not tell."""
    with contextlib.suppress(ValueError):
        return convert(column)
    good, bad = 0, len(column)  # lengths of a prefix that converts, and of one that does not
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            convert(column[good:middle])
            good = middle
        except ValueError:
            bad = middle
    raise BadCell(good)


def cast(column: pa.Array, target: pa.DataType) -> pa.Array:
    return converted(column, lambda part: part.cast(target))
