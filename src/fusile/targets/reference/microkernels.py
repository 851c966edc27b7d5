"""What the calls of the `ukernel` dialect mean, in NumPy."""

from typing import Any

import numpy as np

from fusile.dialects import ukernel
from fusile.targets.reference.memory import Elements
from fusile.targets.reference.statements import products


def execute(kind: str, target: Elements, *operands: Elements, accumulate: bool) -> None:
    result = _result(kind, target, operands[0], operands[-1])
    target[...] = target + result if accumulate else result


def _result(kind: str, target: Elements, first: Elements, last: Elements) -> Any:
    match kind:
        case ukernel.GEMM | ukernel.BRGEMM:
            summed = range(target.ndim - 2) if kind == ukernel.BRGEMM else ()
            return products(first, last, target.dtype, summed)
        case ukernel.MMT4D:
            return _tiled(products(_flat(first), _flat(last).T, target.dtype), target.shape)
        case ukernel.UNPACK:
            return _flat(first)[: target.shape[0], : target.shape[1]]
    return _tiled(first if kind == ukernel.PACK_LHS else first.T, target.shape, 0 if last.ndim else last)


def _tiled(matrix: Elements, shape: tuple[int, ...], padding: Any = 0) -> Elements:
    down, across, height, width = shape
    padded = np.full((down * height, across * width), padding, matrix.dtype)
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded.reshape(down, height, across, width).swapaxes(1, 2)


def _flat(tiles: Elements) -> Elements:
    down, across, height, width = tiles.shape
    return tiles.swapaxes(1, 2).reshape(down * height, across * width)
