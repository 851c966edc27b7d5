"""DAPHNE's binary format: a header, and one dense or CSR block."""

import os
import struct
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusile.library.files import values
from fusile.library.files.description import Description, Source
from fusile.library.files.errors import FileError
from fusile.library.files.values import DTYPES, Cells

_HEADER, _COUNT = struct.Struct("<BBQQBQQIIB"), struct.Struct("<Q")
_TYPES = "si8", "si32", "si64", "ui8", "ui32", "ui64", "f32", "f64"
_VERSION, _EMPTY, _DENSE, _SPARSE = 1, 0, 1, 2
_INDEX = np.dtype("<i8")  # an unsigned one that is too large reads as negative


class _Header(NamedTuple):
    version: int
    kind: int
    rows: int
    columns: int
    value_type: int
    first_row: int
    first_column: int
    block_rows: int
    block_columns: int
    block_kind: int


def _opened(path: str, file: BinaryIO) -> Description:
    """Checks the header against the file's size, and leaves the file at the block's arrays."""

    def take(count: int) -> bytes:
        if len(data := file.read(count)) < count:
            raise FileError(path, f"the file is truncated: it ends at byte {file.tell()}, within its header")
        return data

    header = _Header(*_HEADER.unpack(take(_HEADER.size)))
    rows, columns = header.rows, header.columns
    for byte, is_valid, cause in (
        (0, header.version == _VERSION, f"the version is {header.version}, so this is no .dbdf file"),
        (1, header.kind in (_DENSE, _SPARSE), f"the data type {header.kind} is not that of a matrix"),
        (18, header.value_type < len(_TYPES), f"there is no value type {header.value_type}"),
        (19, header[5:9] == (0, 0, rows, columns), f"the block is not the whole {rows}x{columns} matrix"),
        (43, header.block_kind in (_EMPTY, _DENSE, _SPARSE), f"there is no block kind {header.block_kind}"),
    ):
        if not is_valid:
            raise FileError(path, f"byte {byte}: {cause}")
    kind = _TYPES[header.value_type]
    width, nonzeros, needed = DTYPES[kind].itemsize, 0, 0
    if header.block_kind != _EMPTY and take(1)[0] != header.value_type:
        raise FileError(path, f"byte 44: the block's value type is not the matrix's, {kind}")
    if header.block_kind == _DENSE:
        needed = rows * columns * width
    elif header.block_kind == _SPARSE:
        (nonzeros,) = _COUNT.unpack(take(_COUNT.size))
        needed = (rows + 1 + nonzeros) * _INDEX.itemsize + nonzeros * width
    held = os.fstat(file.fileno()).st_size - file.tell()
    if held != needed and not (header.block_kind == _EMPTY and held == 1):
        cause = f"the header of this {rows}x{columns} matrix calls for {needed} bytes of data"
        raise FileError(path, f"{cause}, but the file holds {held}")
    return Description(rows, columns, (kind,), None, None if header.block_kind == _DENSE else nonzeros)


def describe(source: Source) -> Description:
    with open(source.path, "rb") as file:
        return _opened(source.path, file)


def read(source: Source) -> Cells:
    with open(source.path, "rb") as file:
        rows, columns, (kind,), _, nonzeros, _ = _opened(source.path, file)
        assert rows is not None
        dtype = DTYPES[kind].newbyteorder("<")
        if nonzeros is None:
            return np.fromfile(file, dtype, rows * columns).reshape(rows, columns)
        import scipy.sparse

        if not (starts := np.fromfile(file, _INDEX, rows + 1 if nonzeros else 0)).size:
            return scipy.sparse.csr_array((rows, columns), dtype=dtype)
        places, numbers = np.fromfile(file, _INDEX, nonzeros), np.fromfile(file, dtype, nonzeros)
    if starts[0] != 0 or starts[-1] != nonzeros or (starts[1:] < starts[:-1]).any():
        raise FileError(source.path, f"the row offsets do not rise from 0 to the {nonzeros} non-zeros")
    if places.min() < 0 or places.max() >= columns:
        raise FileError(source.path, f"a column index is outside the matrix's {columns} columns")
    matrix = scipy.sparse.csr_array((numbers, places, starts), (rows, columns))
    matrix.sum_duplicates()
    return matrix


def write_matrix(file: BinaryIO, cells: Cells) -> None:
    if cells.dtype == np.bool_:
        cells = cells.astype(np.uint8)
    if (kind := values.type_of(cells.dtype)) not in _TYPES:
        raise ValueError("a .dbdf file holds only numbers")
    if max(cells.shape) >= 2**32:
        raise ValueError("a .dbdf file holds fewer than 2^32 rows and columns")
    code, form = _TYPES.index(kind), _SPARSE if values.is_sparse(cells) else _DENSE
    file.write(_HEADER.pack(_VERSION, form, *cells.shape, code, 0, 0, *cells.shape, form) + bytes([code]))
    arrays: list[NDArray[Any]] = [cells]
    if form == _SPARSE:
        file.write(_COUNT.pack(cells.nnz))
        arrays = [cells.indptr.astype(_INDEX), cells.indices.astype(_INDEX), cells.data]
    for array in arrays:
        file.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).data)
