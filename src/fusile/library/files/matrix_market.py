"""Matrix Market files. SciPy reads them, after a check for the malformed lines that it would let pass."""

import codecs
import contextlib
import io
import os
import re
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fusile.library.files import meta, values
from fusile.library.files.description import Description, Source
from fusile.library.files.errors import FileError, shown
from fusile.library.files.sharing import in_shares
from fusile.library.files.values import Cells

_BANNER = re.compile(
    rb"%%?MatrixMarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|unsigned-integer|pattern)"
    rb"\s+(general|symmetric|skew-symmetric)\s*",
    re.IGNORECASE,
)
# Repeated groups are atomic, because Python before 3.11.5 does not rewind after one that fails.
_INDEX, _INTEGER = rb"\d++", rb"[-+]?+\d++"
_REAL = rb"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?>[eE][-+]?+\d++)?+|(?i:nan|inf(?>inity)?+))"
_LARGE = 1 << 18  # bytes, from which it pays to load the machine code that checks entries
_FIELDS = {
    "real": ("f64", [_REAL]),
    "double": ("f64", [_REAL]),
    "integer": ("si64", [_INTEGER]),
    "unsigned-integer": ("ui64", [_INDEX]),
    "pattern": ("f64", []),
}


class _Header(NamedTuple):
    form: str
    field: str
    symmetry: str
    rows: int
    columns: int
    entries: int
    line: int  # of the sizes


def _header(path: str, file: BinaryIO) -> _Header:
    banner = _BANNER.fullmatch(first := file.readline(200).removeprefix(codecs.BOM_UTF8))
    if not banner or (banner[1].lower(), banner[2].lower()) == (b"array", b"pattern"):
        cause = f"{shown(first.decode('latin-1').strip())} is not the banner of a real Matrix Market matrix"
        raise FileError(path, cause, 1, 1)
    form, field, symmetry = (word.decode().lower() for word in banner.groups())
    line, text = 1, b"%"
    while text.isspace() or text.lstrip().startswith(b"%"):
        line, text = line + 1, file.readline()
    sizes, count = text.split(), 3 if form == "coordinate" else 2
    if len(sizes) != count or not all(size.isdigit() and len(size) < 15 for size in sizes):
        raise FileError(path, f"expected {count} sizes, not {shown(text.decode('latin-1').strip())}", line, 1)
    rows, columns, *listed = map(int, sizes)
    if symmetry != "general" and rows != columns:
        raise FileError(path, f"a {symmetry} matrix cannot be {rows}x{columns}", line, 1)
    stored = {"general": rows * columns, "symmetric": rows * (rows + 1) // 2}.get(
        symmetry, rows * (rows - 1) // 2
    )
    return _Header(form, field, symmetry, rows, columns, listed[0] if listed else stored, line)


def describe(source: Source) -> Description:
    with open(source.file, "rb") as file:
        form, field, symmetry, rows, columns, entries, _ = _header(source.path, file)
    nonzeros = min(entries * (1 if symmetry == "general" else 2), rows * columns)
    return Description(rows, columns, (_FIELDS[field][0],), None, nonzeros if form == "coordinate" else None)


def _check_entries(path: str, header: _Header, body: bytes) -> None:
    """Raises for a malformed entry, or for too many or too few. `body` ends in a line feed."""
    patterns = [_INDEX, _INDEX] * (header.form == "coordinate") + _FIELDS[header.field][1]
    if header.entries * 2 * len(patterns) > len(body):
        cause = f"the header announces {header.entries} entries, but the file is too short to hold them"
        raise FileError(path, cause, header.line, 1)
    entry = rb"\s*+" + rb"[ \t]++".join(patterns) + rb"[ \t\r]*+\n"
    complete = re.match(rb"(?>%s){%d}+\s*+" % (entry, header.entries), body)
    if complete and complete.end() == len(body):
        return
    valid = complete or re.match(rb"(?>%s)*+\s*+" % entry, body)
    assert valid is not None
    line = header.line + 1 + body.count(b"\n", 0, valid.end())
    words = body[valid.end() :].partition(b"\n")[0].split()
    if complete or not words:
        problem = "there are too many entries" if complete else "the file is truncated"
        raise FileError(path, f"{problem}: the header announces {header.entries}", line, 1)
    for column, (word, pattern) in enumerate(zip(words, patterns), 1):
        if not re.fullmatch(pattern, word):
            wanted = {_INDEX: "a whole number without a sign", _INTEGER: "an integer", _REAL: "a number"}
            raise FileError(path, f"{shown(word.decode('latin-1'))} is not {wanted[pattern]}", line, column)
    cause = f"an entry has {len(patterns)} fields, but this one has {len(words)}"
    raise FileError(path, cause, line, min(len(words), len(patterns)) + 1)


def _read_in_place(path: str, header: _Header, start: int) -> Cells | None:
    """Reads a large file that SciPy can take as it is, or gives None. The entries begin at byte `start`."""
    if os.path.getsize(path) < _LARGE or not header.entries:
        return None
    import scipy.io

    from fusile.library.files import market_entries

    if market_entries.count(path, start, header.form, header.field) == header.entries:
        with contextlib.suppress(ValueError, OverflowError, TypeError):
            matrix = scipy.io.mmread(path, spmatrix=False)
            return matrix if isinstance(matrix, np.ndarray) else _by_rows(matrix)
    return None


def _by_rows(entries: Any) -> Cells:
    """`tocsr`, but the rows are sorted on all threads, which is most of its work."""
    entries.has_canonical_format = True  # so that it leaves that to us
    unsorted = entries.tocsr()
    cells, columns, offsets = unsorted.data, unsorted.indices, unsorted.indptr

    def sort(first: int, stop: int) -> None:
        span = slice(offsets[first], offsets[stop])
        parts = cells[span], columns[span], offsets[first : stop + 1] - span.start
        rows = type(unsorted)(parts, (stop - first, entries.shape[1]))
        rows.sort_indices()
        cells[span], columns[span] = rows.data, rows.indices

    in_shares(sort, entries.shape[0], cells.nbytes)
    matrix = type(unsorted)((cells, columns, offsets), entries.shape)
    matrix.sum_duplicates()
    return matrix


def read(source: Source) -> Cells:
    import scipy.io
    import scipy.sparse

    path = source.path
    with open(source.file, "rb") as file:
        form, field, symmetry, rows, columns, entries, line = header = _header(path, file)
        meta.check_shape(source, rows, columns, line)
        if (matrix := _read_in_place(source.file, header, file.tell())) is not None:
            return matrix
        body = file.read()
    body += b"" if body.endswith(b"\n") else b"\n"
    _check_entries(path, header, body)
    dtype = values.DTYPES[_FIELDS[field][0]]
    if not entries:
        return (
            np.zeros((rows, columns), dtype)
            if form == "array"
            else scipy.sparse.csr_array((rows, columns), dtype=dtype)
        )
    sizes = f"{rows} {columns} {entries}" if form == "coordinate" else f"{rows} {columns}"
    start = f"%%MatrixMarket matrix {form} {field} {symmetry}\n{sizes}\n".encode()
    if (form, symmetry, dtype.kind) == ("array", "general", "f"):  # SciPy would lose the sign of -0.0
        return np.ascontiguousarray(np.loadtxt(io.BytesIO(body.replace(b"\r", b""))).reshape(columns, rows).T)
    try:
        matrix = scipy.io.mmread(io.BytesIO(start + body.replace(b"+", b"")), spmatrix=False)
    except (ValueError, OverflowError) as error:
        place, cause = re.findall(r"(?s)^(?:Line (\d+): )?(.*?)\.?$", str(error))[0]
        column = 2 if "Column" in cause else 1
        raise FileError(path, cause.lower(), line + int(place or 2) - 2, column) from None
    return matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()


def write_matrix(file: BinaryIO, cells: Cells) -> None:
    import scipy.io

    if cells.dtype == object:
        raise ValueError("a Matrix Market file holds only numbers")
    # Doubles, because a reader that has no `.meta` takes a float's shortest digits for another number.
    wide = np.float64 if cells.dtype.kind == "f" else np.uint64 if cells.dtype == np.uint64 else np.int64
    scipy.io.mmwrite(file, cells.astype(wide, copy=False), symmetry="general")
