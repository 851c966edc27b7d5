"""Steps between NumPy and Arrow. PyArrow's own would import pandas, which takes longer than most files."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fusile.library.frames.tables import ARROW_TYPES, column_of

TEXT = ARROW_TYPES["str"]


def from_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)])
    return pa.Array.from_buffers(
        TEXT, len(texts), [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    )


def text(string: str) -> pa.Scalar:
    return from_texts([string])[0]


def null(kind: pa.DataType) -> pa.Scalar:
    return pa.nulls(1, kind)[0]


def from_cells(column: NDArray[Any]) -> pa.Array:
    return from_texts(column.tolist()) if column.dtype == object else column_of(column)
