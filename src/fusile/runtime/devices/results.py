"""Results that stay on a CUDA GPU."""

import contextlib
import sys
from typing import Any

import numpy as np

from fusile.runtime.devices import dlpack, foreign
from fusile.runtime.devices.cuda import LEGACY_STREAM, CudaQueue
from fusile.runtime.devices.foreign import Foreign
from fusile.runtime.devices.mirrors import Elements
from fusile.runtime.devices.queues import Block


class DeviceArray:
    """A result on a GPU, which is ready on `queue`.

    It keeps its memory alive, or the argument that it views.
    """

    def __init__(
        self, interface: dict[str, Any], queue: CudaQueue, block: Block, viewed: Foreign | None
    ) -> None:
        self._interface, self._queue, self._block, self._viewed = interface, queue, block, viewed
        self.shape, self.dtype = interface["shape"], np.dtype(interface["typestr"])

    def _stream(self) -> int:
        """The stream that a consumer must wait for.

        No other thread can name a thread's default stream, but the legacy stream waits for it.
        """
        if self._queue is self._queue.device.queue(self._queue.number):
            return self._queue.number
        self._share()
        return LEGACY_STREAM

    def _share(self) -> None:
        self._queue.share(self._block)
        if self._viewed and isinstance(self._viewed.array, DeviceArray):
            self._viewed.array._share()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {"stream": self._stream(), **self._interface}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._queue.device.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        device, here = self._queue.device, self.__dlpack_device__()
        if stream is not None and (not isinstance(stream, int) or stream < dlpack.UNORDERED):
            raise ValueError(f"{stream!r} is not a CUDA stream")
        if dl_device == (dlpack.CPU, 0) and copy is not False:
            return dlpack.capsule_of(self._download(), dl_device, max_version, is_copy=True)
        if dl_device not in (None, here):
            raise BufferError("an array on a GPU can stay there, or be copied to the CPU")
        source, ready = self._copy() if copy else self, self._stream()
        capsule = dlpack.capsule_of(source._stand_in(), here, max_version, is_copy=bool(copy))
        if (stream or LEGACY_STREAM) != ready:
            source._share()
            if stream != dlpack.UNORDERED:
                with source._queue:
                    device.order(ready, stream or LEGACY_STREAM)
        return capsule

    def _stand_in(self) -> Elements:
        return foreign.stand_in(self._interface, self)

    def _download(self) -> Elements:
        array, address, low, high = foreign.layout_of(self._stand_in())
        if not array.size:
            return np.empty(self.shape, self.dtype)
        span = np.empty(high - low, np.uint8)
        self._queue.device.queue(self._stream()).download(self._block, low - self._block.handle, span)
        return np.ndarray(self.shape, self.dtype, span, address - low, array.strides).copy()

    def _copy(self) -> "DeviceArray":
        array, queue = self._download(), self._queue.device.queue(self._stream())
        with queue:
            block = queue.allocate(array.nbytes)
            if array.size:
                queue.upload(block, 0, array.reshape(-1).view(np.uint8))
        interface = {**self._interface, "data": (block.handle, False), "strides": array.strides}
        return DeviceArray(interface, queue, block, None)


def array_like(model: Any, interface: dict[str, Any], *memory: Any) -> Any:
    """An array of the model's library, if that can take the memory as it is. It does not wait.

    `memory` is the rest of what `DeviceArray` takes.
    """
    if foreign.is_tensor(model):
        return _tensor(model, interface, *memory)
    if isinstance(model, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return sys.modules["cupy"].asarray(DeviceArray({**interface, "stream": None}, *memory))
    array = DeviceArray(interface, *memory)
    with contextlib.suppress(Exception):  # a library may refuse strides or dtypes, with errors of its own
        return model.__array_namespace__().from_dlpack(array, copy=False)
    return array


def _tensor(model: Any, interface: dict[str, Any], *memory: Any) -> Any:
    """PyTorch has no negative strides, so it gets the mirror image and turns that round."""
    (address, _), shape, strides = interface["data"], interface["shape"], interface["strides"]
    turned = [axis for axis, step in enumerate(strides) if step < 0]
    address += sum((shape[axis] - 1) * strides[axis] for axis in turned) if address else 0
    changes = {"data": (address, False), "strides": tuple(map(abs, strides)), "stream": None}
    tensor = sys.modules["torch"].as_tensor(DeviceArray(interface | changes, *memory), device=model.device)
    return tensor.flip(turned) if turned else tensor
