"""Arrays that are on a CUDA GPU already: CuPy's, PyTorch's, and others with `__cuda_array_interface__`."""

import contextlib
import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fusile.runtime import matching
from fusile.runtime.containers import holds_any
from fusile.runtime.devices.mirrors import DType, Elements
from fusile.runtime.devices.queues import Block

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


class _OnDevice:
    def __init__(self, interface: dict[str, Any]) -> None:
        self.__array_interface__ = interface


def layout_of(array: Elements) -> Layout:
    low, high = byte_bounds(array)
    address = array.__array_interface__["data"][0]
    return Layout(array, address, *((low, high) if array.size else (address, address)))


@functools.lru_cache(maxsize=1024)
def _layout(data: tuple[int, bool], shape: tuple[int, ...], strides: Any, typestr: str) -> Layout | None:
    data = data[0] or 256, data[1]  # an empty array has no address
    interface = {"version": 3, "data": data, "shape": shape, "strides": strides, "typestr": typestr}
    stand_in = np.asarray(_OnDevice(interface))
    return layout_of(stand_in) if matching.is_compilable(stand_in) else None


def _interface_of(thing: Any) -> Any:
    """None unless it is on a GPU. JAX's and PyTorch's types offer the interface wherever an array lies."""
    if not hasattr(type(thing), _INTERFACE):
        return None
    try:
        return getattr(thing, _INTERFACE)
    except Exception:  # each library has its own errors: for the CPU, a gradient, shards, a deleted array
        return None


def foreign(thing: Any) -> Foreign | None:
    if (interface := _interface_of(thing)) is None:
        return None
    strides = interface.get("strides")
    key = (
        tuple(interface["data"]),
        tuple(interface["shape"]),
        strides and tuple(strides),
        interface["typestr"],
    )
    if interface.get("mask") is not None or (layout := _layout(*key)) is None:
        return None
    if not _is_tensor(thing):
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
    return holds_any(things, lambda thing: _interface_of(thing) is not None)


def _is_tensor(thing: Any) -> bool:
    return isinstance(thing, getattr(sys.modules.get("torch"), "Tensor", ()))


class DeviceArray:
    """A result on the device. It keeps its memory out of the pool for as long as it lives."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self._interface, self._owner = interface, owner
        self.shape, self.dtype = interface["shape"], np.dtype(interface["typestr"])

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return dict(self._interface)


def array_like(
    model: Any,
    pointer: tuple[Block, int],
    dtype: DType,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    owner: object,
    stream: int,
) -> Any:
    """An array of the model's library over memory that `owner` keeps. It neither copies nor waits."""
    address, strides = pointer[0].handle + pointer[1], tuple(step * dtype.itemsize for step in strides)
    # PyTorch has no negative strides, so it gets the mirror image and turns that round.
    turned = [axis for axis, step in enumerate(strides) if step < 0] if _is_tensor(model) else []
    address += sum((shape[axis] - 1) * strides[axis] for axis in turned)
    interface = {
        "version": 3,
        "data": (0 if 0 in shape else address, False),
        "shape": shape,
        "strides": tuple(map(abs, strides)) if turned else strides,
        "typestr": dtype.str,
    }
    if _is_tensor(model):
        tensor = sys.modules["torch"].as_tensor(DeviceArray(interface, owner), device=model.device)
        return tensor.flip(turned) if turned else tensor
    if isinstance(model, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return sys.modules["cupy"].asarray(DeviceArray(interface, owner))
    return DeviceArray({**interface, "stream": stream}, owner)
