"""Prints values as DAPHNE does."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.library.daphne import strings
from fusile.library.daphne.value_types import STR, ValueType

_CELLS_AT_ONCE = 1 << 16


def write(text: str, err: bool = False) -> None:
    if err:
        sys.stdout.flush()  # so that the two keep their order where they meet
    (sys.stderr if err else sys.stdout).write(text)


def number_text(number: Any) -> str:
    if not isinstance(number, float | np.floating):
        return str(int(number))
    return "-nan" if math.isnan(number) and math.copysign(1, number) < 0 else f"{float(number):g}"


def cell_texts(cells: NDArray[Any]) -> list[str]:
    if cells.dtype.kind == "b":
        cells = cells.astype(np.uint8)
    if cells.dtype.kind != "f":
        return list(map(str, cells.tolist()))
    texts = list(map("%g".__mod__, cells.tolist()))
    for place in np.flatnonzero(np.isnan(cells) & np.signbit(cells)):
        texts[place] = "-nan"
    return texts


def show_number(number: Any, newline: bool, err: bool) -> None:
    write(number_text(number) + "\n" * bool(newline), err)


def show_text(newline: bool, err: bool, *fields: Any, template: Sequence[str | None]) -> None:
    write(strings.joined(*fields, template=template) + "\n" * bool(newline), err)


def show_matrix(matrix: NDArray[Any], err: bool, *, kind: str, storage: str) -> None:
    value_type, (rows, columns) = ValueType.named(kind), matrix.shape
    write(f"{storage}({rows}x{columns}, {value_type.printed})\n", err)
    step = max(1, _CELLS_AT_ONCE // max(1, columns))
    for start in range(0, rows, step):
        block = matrix[start : start + step]
        texts = cell_texts((strings.decode(block) if value_type is STR else block).ravel())
        lines = (" ".join(texts[row * columns : (row + 1) * columns]) for row in range(len(block)))
        write("\n".join(lines) + "\n", err)
