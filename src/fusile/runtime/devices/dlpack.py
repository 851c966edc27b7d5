"""Reads and makes DLPack's capsules, for memory on a CUDA GPU. The structures are those of `dlpack.h`."""

import ctypes
from typing import Any

import numpy as np

from fusile.runtime import capsules
from fusile.runtime.devices.mirrors import Elements

CPU, CUDA, _CUDA_MANAGED = 1, 2, 13  # types of device
UNORDERED = -1  # as a stream: the consumer sees to the order itself
_VERSION, _VERSIONED = (1, 0), "dltensor_versioned"
_READ_ONLY, _IS_COPIED = 1, 2
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_SIZES = {"i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (2, 4, 8), "c": (8, 16), "b": (1,)}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _contents(capsule: object) -> tuple[_Tensor, _Versioned | None]:
    address = capsules.pointer_in(capsule)
    if capsules.name_of(capsule) != _VERSIONED:
        return _Tensor.from_address(address), None
    versioned = _Versioned.from_address(address)
    return versioned.tensor, versioned


def is_on_gpu(thing: Any) -> bool:
    if isinstance(thing, np.ndarray) or not hasattr(type(thing), "__dlpack_device__"):
        return False
    try:
        return thing.__dlpack_device__()[0] in (CUDA, _CUDA_MANAGED)
    except Exception:  # each library has its own errors
        return False


def borrow(thing: Any, stream: int) -> tuple[dict[str, Any], object] | None:
    """An array's description, as in `__array_interface__`, and the capsule that keeps its memory.

    The capsule is never marked as used, so its own destructor calls the producer's deleter.
    """
    try:
        try:
            capsule = thing.__dlpack__(stream=stream, max_version=_VERSION, copy=False)
        except TypeError:  # it is older than those keywords
            capsule = thing.__dlpack__(stream=stream)
    except Exception:
        return None
    tensor, versioned = _contents(capsule)
    if versioned and (versioned.major != _VERSION[0] or versioned.flags & _IS_COPIED):
        return None
    kind, size = _KINDS.get(tensor.code, ""), tensor.bits / 8
    if tensor.lanes != 1 or size not in _SIZES.get(kind, ()):
        return None
    is_read_only = not versioned or bool(versioned.flags & _READ_ONLY)  # an old capsule cannot allow writes
    interface = {
        "data": ((tensor.data or 0) + tensor.byte_offset, is_read_only),
        "shape": tensor.shape[: tensor.rank],
        "strides": [int(size * n) for n in tensor.strides[: tensor.rank]] if tensor.strides else None,
        "typestr": np.dtype(f"{kind}{int(size)}").str,
    }
    return interface, capsule


def capsule_of(
    array: Elements, device: tuple[int, int], max_version: tuple[int, int] | None, *, is_copy: bool
) -> Any:
    """A DLPack capsule for memory on a device. `array` has that address, and keeps the memory alive.

    NumPy makes the capsule, since a deleter must work on any thread and after Python has ended.
    """
    capsule = array.__dlpack__(max_version=max_version)
    tensor, versioned = _contents(capsule)
    tensor.device_type, tensor.device_id = device
    if not array.size:
        tensor.data = None
    if versioned and is_copy:
        versioned.flags |= _IS_COPIED
    return capsule
