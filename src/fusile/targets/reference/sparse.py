"""The `sparse` dialect in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.operations import REDUCTIONS, identity

Array = NDArray[Any]


def compute(
    target: Array,
    kind: str,
    pattern: tuple[Array, Array, bool],
    operands: tuple[Array, ...],
    combine: str,
    accumulate: bool,
) -> None:
    rows, columns, compressed = pattern
    if compressed:
        rows = np.repeat(np.arange(len(rows) - 1), np.diff(rows))
    first, last = operands[0], operands[-1]
    if kind.endswith("_transposed"):
        rows, columns = columns, rows
    match kind.removesuffix("_transposed"):
        case "sample":
            target[...] = first[rows, columns]
        case "repeat":
            target[...] = first[rows]
        case "sampled_product":
            target[...] = (first[rows] * last[columns]).sum(axis=1, dtype=target.dtype)
        case "densify":
            target[...] = last
            if combine == "add":
                np.add.at(target, (rows, columns), first)
            else:
                target[rows, columns] = first
        case name:
            terms = first if name == "reduce" else (first * last[columns].T).T
            if not accumulate:
                target[...] = identity(combine, target.dtype)
            REDUCTIONS[combine].at(target, rows, terms)


def split(target: Array, offsets: Array, entry_weight: int, row_weight: int) -> None:
    weights = (offsets - offsets[0]) * float(entry_weight) + np.arange(len(offsets)) * float(row_weight)
    tiles = len(target) - 1
    target[:-1] = np.searchsorted(weights, weights[-1] / tiles * np.arange(tiles))
    target[-1] = len(offsets) - 1
