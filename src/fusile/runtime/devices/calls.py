"""One call of a program for a device: its arguments become buffers, and its buffers become results."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fusile.errors import DeviceError
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.devices import cuda, discovery, foreign
from fusile.runtime.devices.foreign import Foreign, Layout
from fusile.runtime.devices.mirrors import ABSENT, Buffer, Mirror, bytes_at
from fusile.runtime.devices.queues import Block, Queue

_ALIGNMENT = 16


def queue_for(target: str, arrays: Sequence[Foreign]) -> Queue:
    """The device and the stream of the caller's arrays. If their streams differ, it waits for the others."""
    if not arrays:
        return discovery.open_device(target).queue()
    devices = {cuda.device_holding(each.layout.address) for each in arrays if each.layout.stand_in.size}
    if len(devices) > 1:
        raise DeviceError("the arrays are on different GPUs")
    device = discovery.checked(devices.pop(), target) if devices else discovery.open_device(target)
    first, *others = dict.fromkeys(device.queue(n.stream) for n in arrays if n.stream is not None) or [
        device.queue()
    ]
    for other in others:
        other.wait()
    return first


class Call:
    def __init__(self, queue: Queue, guards: Sequence[sig.Guard], objects: Sequence[Any]) -> None:
        """An array that is on the device already is a `Foreign` among the objects."""
        self.queue, self.model = queue, next((each.array for each in objects if type(each) is Foreign), None)
        self._buffers: dict[int, Buffer] = {}
        self._written: list[tuple[Mirror, bool]] = []
        self._saved: list[tuple[Buffer, Layout, Any]] = []
        self._results: dict[object, Any] = {}
        self._guards, self._objects = guards, objects
        layouts = {
            slot: thing.layout if type(thing) is Foreign else foreign.layout_of(thing)
            for slot, (guard, thing) in enumerate(zip(guards, objects))
            if type(guard) is sig.Array
        }
        for slots in self._overlapping(layouts):
            self._mirror(slots, [layouts[slot] for slot in slots])
        self._layouts = layouts

    def _overlapping(self, layouts: dict[int, Layout]) -> Iterator[list[int]]:
        """Arrays that overlap share one copy."""
        group, end = list[int](), (False, 0)
        for slot in sorted(
            layouts, key=lambda slot: (type(self._objects[slot]) is Foreign, layouts[slot].low)
        ):
            side = type(self._objects[slot]) is Foreign
            if group and (side, layouts[slot].low) >= end:
                yield group
                group = []
            group.append(slot)
            end = max(end, (side, layouts[slot].high))
        if group:
            yield group

    def _mirror(self, slots: list[int], layouts: list[Layout]) -> None:
        low, high = layouts[0].low, max(each.high for each in layouts)
        mirror, things = Mirror(self.queue, high - low), [self._objects[slot] for slot in slots]
        guards: list[Any] = [self._guards[slot] for slot in slots]
        written = [each.stand_in for each, guard in zip(layouts, guards) if guard.written]
        if is_foreign := type(things[0]) is Foreign:
            mirror.skew, mirror.on_host = low % _ALIGNMENT, False
            mirror.block = Block(low - mirror.skew, mirror.skew + mirror.size)
        else:
            mirror.host, mirror.on_device = bytes_at(low, mirror.size, things), False
            mirror.skew = low % _ALIGNMENT if len(slots) > 1 else 0
            mirror.written = () if all(each.nbytes == mirror.size for each in written) else written
        if written:
            self._written.append((mirror, is_foreign))
        for slot, guard, layout, thing in zip(slots, guards, layouts, things):
            owner = thing.array if is_foreign else thing
            buffer = self._buffers[slot] = Buffer(mirror, layout.address - low, guard.dtype, owner, True)
            if guard.undo:
                self._saved.append((buffer, layout, _whole(buffer, layout).copy()))

    def inputs(self, slot: int) -> list[Any]:
        """The words of an array."""
        guard, array = self._guards[slot], self._layouts[slot].stand_in
        assert isinstance(guard, sig.Array)
        return [self._buffers[slot], *array.shape, *(matching.checked_strides(guard, array) or ())]

    def undo(self) -> None:
        for buffer, layout, copy in self._saved:
            buffer.mirror.change_on_host()
            _whole(buffer, layout)[...] = copy

    def write_back(self) -> None:
        """However the program has ended, the caller sees what it wrote."""
        for mirror, is_foreign in self._written:
            mirror.upload() if is_foreign else mirror.download()

    def result(
        self, leaf: sig.ArrayResult, buffer: Buffer, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> Any:
        mirror, owner, dtype = buffer.mirror, buffer.owner, matching.live_dtype(leaf)
        if owner is ABSENT:
            return None
        if buffer.whole and owner is not None and tuple(getattr(owner, "shape", shape)) == shape:
            if self.model is not None or owner.dtype == dtype:
                return owner
        if self.model is not None and type(owner) is not np.ndarray:
            assert isinstance(self.queue, cuda.CudaQueue)
            pointer, key = mirror.upload(buffer.start), (mirror, shape, dtype) if buffer.whole else object()
            if key not in self._results:
                details = dtype, shape, strides, (pointer[0], owner), self.queue.number
                self._results[key] = foreign.array_like(self.model, pointer, *details)
            return self._results[key]
        if buffer.whole and owner is None and (allocation := mirror.allocation()).shape == shape:
            if allocation.dtype == dtype:
                allocation.flags.writeable = leaf.writeable
                return allocation
        view = buffer.view(0, shape, strides).view(dtype)
        view.flags.writeable = leaf.writeable and (owner is None or owner.flags.writeable)
        return view


def _whole(buffer: Buffer, layout: Layout) -> Any:
    array = layout.stand_in
    return buffer.view(0, array.shape, [step // array.itemsize for step in array.strides])
