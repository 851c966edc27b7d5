"""Writes a matrix from its partitions, on the workers.

Each writes a piece into a folder beside the file. One task then joins them, and replaces the file as any
write does. A task that runs twice does no harm.
"""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from fusile.cluster.workers.reading import reporting_to_client
from fusile.library.files import formats, values, writing
from fusile.library.files.description import Description
from fusile.library.files.errors import reporting

FORMATS = formats.CSV, formats.NPY, formats.PARQUET


def drafts_for(path: str) -> "tempfile.TemporaryDirectory[str]":
    """The folder for the pieces. Frames that the client has yet to read from the old file are read now."""
    with reporting(path, "write"):
        formats.module_of(path)
        folder = tempfile.TemporaryDirectory(
            ".tmp", ".fusile-", os.path.dirname(os.path.realpath(path)), True
        )
    writing.detach_scans(path)
    return folder


@contextlib.contextmanager
def drafting(piece: str, name: str) -> Iterator[str]:
    """Gives a new path to write, and then moves it to `piece`, since two workers may run the same task."""
    with reporting_to_client(name, "write"):
        yield (draft := f"{piece}.{secrets.token_hex(8)}")
        os.replace(draft, piece)


@dataclass(frozen=True)
class Destination:
    name: str  # as the script has it
    path: str
    folder: str
    kind: str
    shape: tuple[int, int]

    def write_piece(self, number: int, cells: NDArray[Any]) -> str:
        piece, cells = os.path.join(self.folder, str(number)), np.ascontiguousarray(cells)
        with drafting(piece, self.name) as draft, open(draft, "xb") as file:
            if formats.format_of(self.path) == formats.CSV:
                from fusile.library.files.csv.writing import Writer

                Writer(formats.usual_delimiter(self.path)).write_matrix(file, cells)
            else:
                cells.tofile(file)
        return piece

    def join(self, *pieces: str) -> None:
        def write(file: BinaryIO) -> None:
            if (format := formats.format_of(self.path)) == formats.PARQUET:
                formats.module_of(self.path).write_blocks(file, self._blocks(pieces))
                return
            if format == formats.NPY:
                header = {"descr": values.DTYPES[self.kind].str, "fortran_order": False, "shape": self.shape}
                npy_format.write_array_header_1_0(file, header)
            for piece in pieces:
                with open(piece, "rb") as source:
                    shutil.copyfileobj(source, file, 1 << 20)

        with reporting_to_client(self.name, "write"):
            writing.replace(self.path, Description(*self.shape, (self.kind,)), write)

    def _blocks(self, pieces: tuple[str, ...]) -> Iterator[NDArray[Any]]:
        return (np.fromfile(piece, values.DTYPES[self.kind]).reshape(-1, self.shape[1]) for piece in pieces)
