"""Value types, by their names in scripts, and conversions that change no value."""

import functools
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fusile.library.daphne.value_types import SIZE, STR, ValueType
from fusile.library.files.description import UNTYPED
from fusile.library.files.errors import FileError
from fusile.library.frames.schema import DATE, DURATION, TIMESTAMP, Timestamp, is_temporal

Cells: TypeAlias = Any  # a matrix: an ndarray, of objects for strings, or a SciPy CSR array

DTYPES = {
    str(kind): np.dtype(object) if kind is STR else kind.dtype for kind in ValueType if kind is not SIZE
}
COLUMN_TYPES = (*DTYPES, DATE, TIMESTAMP, f"{TIMESTAMP}[UTC]", DURATION)  # for messages
_WIDENED = {"int16": "si32", "uint16": "ui32", "float16": "f32"}


@functools.lru_cache(maxsize=64)
def type_of(dtype: np.dtype[Any]) -> str | None:
    """The narrowest type that holds every value of the dtype."""
    kind = ValueType.of(dtype.newbyteorder("="))
    return _WIDENED.get(dtype.name) if kind is None else str(kind)


def cell_type(column_type: str) -> str:
    """The type that the cells of a frame's column have in a matrix."""
    return "str" if is_temporal(column_type) else "f64" if column_type == UNTYPED else column_type


def is_column_type(name: str) -> bool:
    stamp = Timestamp.named(name)
    return name in (*DTYPES, DATE, DURATION) or (
        str(stamp) == name and stamp is not None and _is_zone(stamp.zone)
    )


def _is_zone(name: str | None) -> bool:
    import zoneinfo

    try:
        return (
            name is None
            or name == "UTC"
            or bool(re.fullmatch(r"[-+]\d\d:\d\d", name) or zoneinfo.ZoneInfo(name))
        )
    except (LookupError, ValueError, OSError):
        return False


def common_type(types: Iterable[str]) -> str:
    """A type that holds the values of all these, except 64-bit integers. The most general one may not."""
    return type_of(np.result_type(*{DTYPES[kind] for kind in types} or [float])) or "f64"


def is_sparse(cells: Cells) -> bool:
    return not isinstance(cells, np.ndarray)


def dense(cells: Cells) -> NDArray[Any]:
    result: NDArray[Any] = cells.toarray() if is_sparse(cells) else cells
    return result


def converted(path: str, cells: Cells, kind: str, *, rounding: bool = False, column: int = 0) -> Cells:
    """The cells in another type. Raises if a value would change, unless it is `rounding` to a float.

    `column` is the file's column in which the cells start, for the message.
    """
    dtype = DTYPES[kind]
    if cells.dtype == dtype:
        return cells
    if object in (dtype, cells.dtype):
        raise FileError(path, f"the file holds {type_of(cells.dtype)} values, where {kind} is expected")
    values = cells.data if is_sparse(cells) else cells
    with np.errstate(all="ignore"):
        result = values.astype(dtype)
        changed = ((result.astype(values.dtype) != values) | (result != values)) & (result == result)
    if changed.any() and not (rounding and dtype.kind == "f"):
        first = int(changed.argmax())
        if is_sparse(cells):
            row, place = np.searchsorted(cells.indptr, first, "right") - 1, cells.indices[first]
        else:
            row, place = divmod(first, cells.shape[1])
        cause = f"{values.flat[first]} in row {row + 1}, column {column + place + 1} is not exactly a value"
        raise FileError(path, f"{cause} of {kind}")
    return type(cells)((result, cells.indices, cells.indptr), cells.shape) if is_sparse(cells) else result
