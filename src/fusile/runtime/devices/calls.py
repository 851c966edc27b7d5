"""One call of a program for a device: its arguments become buffers, and its buffers become results."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fusile.errors import DeviceError
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.devices import cuda, discovery, foreign, results
from fusile.runtime.devices.foreign import Foreign, Layout
from fusile.runtime.devices.mirrors import ABSENT, Buffer, Elements, Mirror, bytes_at
from fusile.runtime.devices.queues import Block, Device, Queue

_ALIGNMENT = 16


class _Argument(NamedTuple):
    slot: int
    guard: sig.Array
    start: int  # in its span
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Span(NamedTuple):
    """The memory of arguments that overlap, which must share one copy."""

    low: int
    size: int
    skew: int
    block: Block | None  # if it is on the device
    arguments: list[_Argument]
    written: list[Elements]


class Arrangement:
    """Where a call's arrays lie. It holds no array of a device's, so it can serve other calls."""

    def __init__(self, target: str, guards: Sequence[sig.Guard], objects: Sequence[Any]) -> None:
        """An array that is on the device already is a `Foreign` among the objects."""
        arrays = {slot: guard for slot, guard in enumerate(guards) if isinstance(guard, sig.Array)}
        self._target, self.on_device = target, [slot for slot in arrays if type(objects[slot]) is Foreign]
        self._layouts = {
            slot: objects[slot].layout if slot in self.on_device else foreign.layout_of(objects[slot])
            for slot in arrays
        }
        self._guards = arrays

    @functools.cached_property
    def spans(self) -> list[_Span]:
        return list(map(self._span, self._overlapping()))

    def _overlapping(self) -> Iterator[list[int]]:
        group, end = list[int](), (False, 0)
        for side, low, slot in sorted(
            (n in self.on_device, each.low, n) for n, each in self._layouts.items()
        ):
            if group and (side, low) >= end:
                yield group
                group = []
            group.append(slot)
            end = max(end, (side, self._layouts[slot].high))
        if group:
            yield group

    def _span(self, slots: list[int]) -> _Span:
        layouts, is_foreign = [self._layouts[slot] for slot in slots], slots[0] in self.on_device
        low = layouts[0].low
        size = max(each.high for each in layouts) - low
        skew = low % _ALIGNMENT if is_foreign or len(slots) > 1 else 0
        arguments = [self._argument(slot, layout, low) for slot, layout in zip(slots, layouts)]
        written = [layout.array for layout, each in zip(layouts, arguments) if each.guard.written]
        return _Span(
            low, size, skew, Block(low - skew, skew + size) if is_foreign else None, arguments, written
        )

    def _argument(self, slot: int, layout: Layout, low: int) -> _Argument:
        strides = tuple(matching.checked_strides(self._guards[slot], layout.array) or ())
        return _Argument(slot, self._guards[slot], layout.address - low, layout.array.shape, strides)

    @functools.cached_property
    def _device(self) -> Device:
        layouts = (self._layouts[slot] for slot in self.on_device)
        devices = {cuda.device_holding(each.address) for each in layouts if each.array.size}
        if len(devices) > 1:
            raise DeviceError("the arrays are on different GPUs")
        return (
            discovery.checked(devices.pop(), self._target) if devices else discovery.open_device(self._target)
        )

    @contextlib.contextmanager
    def queue(self, objects: Sequence[Any]) -> Iterator[Queue]:
        """The queue for a call: that of its first array's stream.

        Work on the other arrays' streams is ordered before the call, and their later work after it.
        """
        arrays: list[Foreign] = [objects[slot] for slot in self.on_device]
        named = (each.stream or cuda.LEGACY_STREAM for each in arrays if each.stream is not None)
        streams = list(dict.fromkeys(named))
        with self._device.queue(*streams[:1]) as queue:
            if not isinstance(queue, cuda.CudaQueue):
                yield queue
                return
            for other in streams[1:]:
                queue.device.order(other, queue.number)
            try:
                yield queue
            finally:
                for other in streams[1:]:
                    queue.device.order(queue.number, other)
                if any(each.capsule for each in arrays):
                    queue.wait()  # DLPack has no way to tell the producer of work that is under way


class Call:
    def __init__(self, queue: Queue, arrangement: Arrangement, objects: Sequence[Any]) -> None:
        self.queue, self.model = (
            queue,
            objects[arrangement.on_device[0]].array if arrangement.on_device else None,
        )
        self.words: dict[int, tuple[Any, ...]] = {}  # of each array, by its slot
        self._written: list[tuple[Mirror, bool]] = []
        self._results: dict[object, Any] = {}
        self._foreign = {id(objects[slot].array): objects[slot] for slot in arrangement.on_device}
        for span in arrangement.spans:
            mirror = self._mirror(span, objects)
            for argument in span.arguments:
                slot, guard, start, shape, strides = argument
                owner = objects[slot] if span.block is None else objects[slot].array
                self.words[slot] = (Buffer(mirror, start, guard.dtype, owner, True), *shape, *strides)

    def _mirror(self, span: _Span, objects: Sequence[Any]) -> Mirror:
        mirror = Mirror(self.queue, span.size)
        mirror.skew, mirror.block = span.skew, span.block
        if span.block is None:
            owners = [objects[each.slot] for each in span.arguments]
            mirror.host, mirror.on_device = bytes_at(span.low, span.size, owners), False
            mirror.written = () if all(each.nbytes == span.size for each in span.written) else span.written
        else:
            mirror.on_host = False
        if span.written:
            self._written.append((mirror, span.block is not None))
        return mirror

    def write_back(self) -> None:
        """However the program has ended, the caller sees what it wrote."""
        for mirror, is_foreign in self._written:
            mirror.upload() if is_foreign else mirror.download()

    def result(
        self, leaf: sig.ArrayResult, buffer: Buffer, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> Any:
        mirror, owner = buffer.mirror, buffer.owner
        if owner is ABSENT:
            return None
        if self.model is not None and type(owner) is not np.ndarray:
            return self._on_device(buffer, leaf, shape, strides)
        dtype = matching.live_dtype(leaf)
        whole = (mirror.allocation() if owner is None else owner) if buffer.whole else None
        if whole is not None and (whole.shape, whole.dtype) == (shape, dtype):
            if owner is None:
                whole.flags.writeable = leaf.writeable
            return whole
        view = buffer.view(0, shape, strides).view(dtype)
        view.flags.writeable = leaf.writeable and (owner is None or owner.flags.writeable)
        return view

    def _on_device(
        self, buffer: Buffer, leaf: sig.ArrayResult, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> Any:
        viewed, dtype = self._foreign.get(id(buffer.owner)), leaf.dtype
        if buffer.whole and viewed and viewed.layout.array.shape == shape:
            return viewed.array
        assert isinstance(self.queue, cuda.CudaQueue)
        block, offset = buffer.mirror.upload(buffer.start)
        key = (buffer.mirror, shape, dtype) if buffer.whole else object()  # it may be returned twice
        if key not in self._results:
            is_writeable = leaf.writeable and (not viewed or viewed.layout.array.flags.writeable)
            interface = {
                "version": 3,
                "data": (0 if 0 in shape else block.handle + offset, not is_writeable),
                "shape": shape,
                "strides": tuple(step * dtype.itemsize for step in strides),
                "typestr": dtype.str,
            }
            self._results[key] = results.array_like(self.model, interface, self.queue, block, viewed)
        return self._results[key]
