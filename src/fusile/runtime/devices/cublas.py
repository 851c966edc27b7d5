"""The catalog's routine `cublas.gemm`. cuBLAS is optional: without it, generated kernels do the work."""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from fusile.errors import DeviceError
from fusile.runtime.devices.queues import Block

_LETTERS = {"float32": "S", "float64": "D", "complex64": "C", "complex128": "Z"}
_PLAIN, _TRANSPOSED = 0, 1
_REFUSALS = 1, 3, 8, 15  # NOT_INITIALIZED, ALLOC_FAILED, ARCH_MISMATCH and NOT_SUPPORTED
_LARGEST = 2**31 - 1
_POINTER, _INT, _STRIDE = ctypes.c_void_p, ctypes.c_int, ctypes.c_longlong
_MATRIX = _POINTER, _INT, _STRIDE  # the address, the leading dimension, and the distance to the next matrix
_SIGNATURES = {
    "cublasCreate_v2": (ctypes.POINTER(_POINTER),),
    "cublasSetStream_v2": (_POINTER, _POINTER),
    **{
        f"cublas{letter}gemmStridedBatched": (
            *(_POINTER, _INT, _INT, _INT, _INT, _INT),  # the handle, two operations, m, n and k
            *(_POINTER, *_MATRIX, *_MATRIX, _POINTER, *_MATRIX, _INT),  # alpha, A, B, beta, C and the batch
        )
        for letter in _LETTERS.values()
    },
}

Operand = tuple[tuple[Block, int], tuple[int, ...], tuple[int, ...]]  # a pointer, the shape and the strides


class _Matrix(NamedTuple):
    """The transpose of an operand, as cuBLAS takes it: its matrices are stored by columns."""

    operation: int
    address: int
    leading: int
    stride: int


@functools.cache
def library() -> Any:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        loaded = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        for name, parameters in _SIGNATURES.items():
            getattr(loaded, name).argtypes = parameters
    except (ImportError, RuntimeError, OSError, AttributeError):
        return None
    return loaded


def _call(name: str, *arguments: Any, tolerated: tuple[int, ...] = ()) -> int:
    status: int = getattr(library(), name)(*arguments)
    if status and status not in tolerated:
        raise DeviceError(f"cuBLAS: {name} gave status {status}")
    return status


def create(stream: int) -> "Handle | None":
    """A cuBLAS handle for the current context. Its default mode never rounds float32 to TF32.

    None if cuBLAS cannot start, as when it is too new for the CUDA driver or the GPU.
    """
    handle = _POINTER()
    if library() is None or library().cublasCreate_v2(ctypes.byref(handle)):
        return None
    _call("cublasSetStream_v2", handle, stream)
    return Handle(handle)


def _matrix(operand: Operand, itemsize: int) -> _Matrix | None:
    (block, offset), (*_, rows, columns), (*batch, down, across) = operand
    address, stride = block.handle + offset, batch[0] if batch else 0
    if address % itemsize or stride < 0:
        return None
    if across == 1 and columns <= down <= _LARGEST:
        return _Matrix(_PLAIN, address, down, stride)
    return _Matrix(_TRANSPOSED, address, across, stride) if down == 1 and rows <= across <= _LARGEST else None


class Handle(NamedTuple):
    pointer: Any

    def gemm(self, dtype: str, left: Operand, right: Operand, result: Operand) -> bool:
        """`right.T @ left.T` by columns is the product by rows. False if cuBLAS cannot do it."""
        *batch, m, n = result[1]
        sizes, count, scalars = (n, m, left[1][-1]), batch[0] if batch else 1, np.array([1, 0], dtype)
        a, b, c = (_matrix(each, scalars.itemsize) for each in (right, left, result))
        if (
            not (a and b and c)
            or c.operation != _PLAIN
            or not all(0 < n <= _LARGEST for n in (*sizes, count))
        ):
            return False
        one, zero = scalars.ctypes.data, scalars.ctypes.data + scalars.itemsize
        arguments = a.operation, b.operation, *sizes, one, *a[1:], *b[1:], zero, *c[1:], count
        name = f"cublas{_LETTERS[dtype]}gemmStridedBatched"
        return not _call(name, self.pointer, *arguments, tolerated=_REFUSALS)
