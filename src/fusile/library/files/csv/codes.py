"""Finds codes such as `00123` and `0x10` in a file that was only sampled. Parsers take them for integers."""

import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fusile.library.files import arrow
from fusile.library.files.csv import text
from fusile.library.files.csv.layout import Layout
from fusile.library.files.sharing import in_shares

CODE = r"^\s*0[\dxX]"
_BLOCK = 1 << 18


def found_in(layout: Layout, places: Sequence[int]) -> dict[int, pa.Array]:
    """Some codes of each of these columns. Untidy rows are passed over, since reading checks their cells."""
    if not (places and layout.delimiter.isascii() and _may_have_codes(layout)):
        return {}
    names = list(map(str, places))
    width = max((len(row.cells) for row in layout.sample), default=layout.columns)
    table = pyarrow.csv.read_csv(
        pa.OSFile(layout.source.file),
        pyarrow.csv.ReadOptions(
            use_threads=arrow.uses_threads(),
            column_names=list(map(str, range(width))),
            skip_rows=layout.above,
            block_size=1 << 24,
            encoding="utf8" if layout.encoding == text.UTF8 else layout.encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            quote_char=layout.dialect.quote or False,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip",
        ),
        pyarrow.csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, arrow.TEXT)),
    )
    return dict(zip(places, map(_codes, table.columns)))


def _codes(column: pa.ChunkedArray) -> pa.Array:
    early = column.filter(pc.less(column, arrow.text("1"))).unique()  # spares most cells the pattern
    return pc.utf8_trim_whitespace(early.filter(pc.match_substring_regex(early, CODE))[:1])


def _may_have_codes(layout: Layout) -> bool:
    """False if a look at the bytes, which is much quicker than parsing them, rules codes out."""
    if layout.encoding not in (text.UTF8, text.WINDOWS):
        return True
    path, delimiter = layout.source.file, ord(layout.delimiter)

    def search(first: int, stop: int) -> bool:
        with open(path, "rb", buffering=0) as file:
            for start in starts[first:stop]:
                file.seek(start)
                block = np.frombuffer(file.read(_BLOCK + 3) + b"\n", np.uint8)
                before, zero, after, then = block[:-3], block[1:-2], block[2:-1], block[3:]
                opens = (zero == ord("0")) & ((before < ord("-")) | (before == delimiter))
                if (opens & (after >= ord("0")) & (after != delimiter) & (then != ord(":"))).any():
                    return True
        return False

    starts = range(0, os.path.getsize(path), _BLOCK)
    return any(in_shares(search, len(starts), starts.stop))
