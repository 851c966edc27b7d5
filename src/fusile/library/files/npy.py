"""NumPy's format. A frame is an array of records. Nothing is ever unpickled."""

import functools
import io
import math
import os
import tokenize
import warnings
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from fusile.library.files import values
from fusile.library.files.description import Description, Source
from fusile.library.files.errors import FileError
from fusile.library.files.sharing import in_shares

_LONGEST_HEADER = 1 << 20  # bytes


@functools.lru_cache(maxsize=8)
def _parsed(version: tuple[int, int], header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    reader = npy_format.read_array_header_1_0 if version == (1, 0) else npy_format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):
        shape, by_columns, dtype = reader(io.BytesIO(header), max_header_size=_LONGEST_HEADER)
    if version == (3, 0) and dtype.names:  # the same as version 2, but in UTF-8
        dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
    return shape, by_columns, dtype


def _opened(path: str, file: BinaryIO) -> tuple[Description, np.dtype[Any], bool]:
    """Checks the header against the file's size, and leaves the file at the cells."""
    try:
        version = npy_format.read_magic(file)
        length = file.read(2 if version == (1, 0) else 4)
        header = length + file.read(min(int.from_bytes(length, "little"), _LONGEST_HEADER))
        shape, by_columns, dtype = _parsed(version, header)
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, tokenize.TokenError):
        raise FileError(path, "the file does not start with a valid .npy header") from None
    if dtype.hasobject:
        raise FileError(path, "the file holds pickled Python objects, which are never loaded")
    types = []
    for field in [dtype[name] for name in dtype.names] if dtype.names else [dtype]:
        if (kind := values.type_of(field)) is None or not field.itemsize:
            raise FileError(path, f"scripts have no value type for {field}")
        types.append(kind)
    if len(shape) > (1 if dtype.names else 2) or not all(0 <= extent < 2**48 for extent in shape):
        raise FileError(path, f"an array of shape {shape} is not a matrix or a frame")
    needed, held = math.prod(shape) * dtype.itemsize, os.fstat(file.fileno()).st_size - file.tell()
    if needed != held:
        raise FileError(path, f"the header calls for {needed} bytes of data, but the file holds {held}")
    rows, columns = map(int, (*shape, 1, 1)[:2])
    return Description(rows, len(types) * columns, tuple(types), dtype.names), dtype, by_columns


def describe(source: Source) -> Description:
    with open(source.path, "rb") as file:
        return _opened(source.path, file)[0]


def read(source: Source) -> NDArray[Any] | list[NDArray[Any]]:
    """A matrix, or the columns of records."""
    with open(source.path, "rb") as file:
        description, dtype, by_columns = _opened(source.path, file)
        start, size = file.tell(), os.fstat(file.fileno()).st_size - file.tell()
    data = np.empty(size, np.uint8)

    def fill(low: int, high: int) -> None:
        with open(source.path, "rb") as file:
            file.seek(start + low)
            if file.readinto(data[low:high].data) < high - low:
                raise FileError(source.path, "the file has changed while it was read")

    in_shares(fill, size, size)
    array = data.view(dtype)
    if dtype.names:
        return [_native(source.path, array[name]) for name in dtype.names]
    shape = description.rows or 0, description.columns
    return _native(source.path, array.reshape(shape, order="F" if by_columns else "C"))


def _native(path: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "U":
        points = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).view(np.uint32)
        if ((points > 0x10FFFF) | (points >> 11 == 0xD800 >> 11)).any():
            raise FileError(path, "the file's strings are not valid Unicode")
    elif array.dtype == np.bool_:
        array = array.view(np.uint8) != 0
    return np.ascontiguousarray(array, values.DTYPES[values.type_of(array.dtype) or ""])


def _storable(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype != object:
        return array
    if any(text.endswith("\0") for text in array.flat):
        raise ValueError("a .npy file cannot hold a string that ends in NUL")
    return array.astype(str)


def _write(file: BinaryIO, array: NDArray[Any]) -> None:
    """Writes through `file.write`. Given a real file, NumPy would ignore a failure to flush C's buffer."""
    npy_format.write_array(SimpleNamespace(write=file.write), array, allow_pickle=False)


def write_matrix(file: BinaryIO, cells: values.Cells) -> None:
    _write(file, _storable(values.dense(cells)))


def write_records(file: BinaryIO, labels: tuple[str, ...], columns: list[NDArray[Any]]) -> None:
    columns = list(map(_storable, columns))
    records = np.empty(len(columns[0]), {"names": labels, "formats": [each.dtype for each in columns]})
    for label, column in zip(labels, columns):
        records[label] = column
    with warnings.catch_warnings(action="ignore"):  # of the version that long or non-Latin labels need
        _write(file, records)
