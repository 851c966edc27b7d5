"""Arrays that are on a CUDA GPU already: any with `__cuda_array_interface__`, or else with DLPack."""

import contextlib
import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fusile.runtime import matching
from fusile.runtime.containers import holds_any
from fusile.runtime.devices import dlpack
from fusile.runtime.devices.cuda import LEGACY_STREAM
from fusile.runtime.devices.mirrors import Elements

_INTERFACE = "__cuda_array_interface__"


class Layout(NamedTuple):
    array: Elements  # for an array on a device, a stand-in with its address: never read its elements
    address: int
    low: int
    high: int


class Foreign(NamedTuple):
    array: Any
    layout: Layout
    stream: int | None  # None where it has no work pending, or does not say
    capsule: object = None  # DLPack's, which keeps the memory


class _OnDevice:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def stand_in(interface: dict[str, Any], owner: object = None) -> Elements:
    address, is_read_only = interface["data"]
    data = address or 256, is_read_only  # an empty array has no address
    return np.asarray(_OnDevice({**interface, "version": 3, "data": data}, owner))


def layout_of(array: Elements) -> Layout:
    low, high = byte_bounds(array)
    address = array.__array_interface__["data"][0]
    return Layout(array, address, *((low, high) if array.size else (address, address)))


@functools.lru_cache(maxsize=1024)
def _layout(data: tuple[int, bool], shape: tuple[int, ...], strides: Any, typestr: str) -> Layout | None:
    array = stand_in({"data": data, "shape": shape, "strides": strides, "typestr": typestr})
    return layout_of(array) if matching.is_compilable(array) else None


def _described_layout(interface: dict[str, Any]) -> Layout | None:
    data, shape, strides = tuple(interface["data"]), tuple(interface["shape"]), interface.get("strides")
    return _layout(data, shape, None if strides is None else tuple(strides), interface["typestr"])


def _has_only_dlpack(thing: Any) -> bool:
    return not hasattr(type(thing), _INTERFACE) and dlpack.is_on_gpu(thing)


def _interface_of(thing: Any) -> Any:
    """An array's `__cuda_array_interface__`, or None unless it is on a GPU.

    JAX's and PyTorch's types have that attribute wherever an array lies.
    """
    if not hasattr(type(thing), _INTERFACE):
        return None
    try:
        return getattr(thing, _INTERFACE)
    except Exception:  # each library has its own errors: for the CPU, a gradient, shards, a deleted array
        return None


def foreign(thing: Any) -> Foreign | None:
    if _has_only_dlpack(thing):
        borrowed = dlpack.borrow(thing, LEGACY_STREAM)
        layout = borrowed and _described_layout(borrowed[0])
        return Foreign(thing, layout, LEGACY_STREAM, borrowed[1]) if borrowed and layout else None
    if (interface := _interface_of(thing)) is None or interface.get("mask") is not None:
        return None
    if (layout := _described_layout(interface)) is None:
        return None
    if not is_tensor(thing):
        return Foreign(thing, layout, interface.get("stream"))
    if thing.is_conj() or thing.is_neg():  # its memory does not hold its values
        return None
    return Foreign(thing, layout, sys.modules["torch"].cuda.current_stream(thing.device).cuda_stream)


def is_stand_in(thing: Any) -> bool:
    return type(thing) is np.ndarray and isinstance(thing.base, _OnDevice)


@contextlib.contextmanager
def seen_as_ndarrays(enabled: bool = True) -> Iterator[None]:
    """Guards and the compiler read a stand-in wherever they would read an array on the device."""

    def seen(thing: Any) -> Any:
        return found.layout.array if enabled and (found := foreign(thing)) else thing

    token = matching.SEEN_AS.set(seen)
    try:
        yield
    finally:
        matching.SEEN_AS.reset(token)


def any_among(things: Iterable[Any]) -> bool:
    return holds_any(things, lambda thing: _interface_of(thing) is not None or _has_only_dlpack(thing))


def is_tensor(thing: Any) -> bool:
    return isinstance(thing, getattr(sys.modules.get("torch"), "Tensor", ()))
