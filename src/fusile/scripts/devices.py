"""Scripts on a device. Every matrix is a mirror, so it stays on the device from one part to the next."""

import traceback
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fusile.errors import Position
from fusile.options import Options
from fusile.runtime import buffers
from fusile.runtime import signature as sig
from fusile.runtime.devices import discovery
from fusile.runtime.devices.kernels import DeviceCode
from fusile.runtime.devices.mirrors import Allocator, Buffer, Mirror
from fusile.runtime.failures import note_position
from fusile.runtime.parts import Interface, Kind, Part, PartCode
from fusile.targets.gpu.programs import CODE_NAME, DeviceProgram

_WORDS = {Kind.SCALAR: 1, Kind.BUFFER: 2, Kind.ALLOCATION: 3}  # of a result


class ForDevice(NamedTuple):
    interface: Interface
    code: DeviceCode


class ForHost(NamedTuple):
    """A part with nothing for the device."""

    code: PartCode
    written: frozenset[int]  # of its flattened arguments


def identity(options: Options) -> str:
    """For a key in the cache. Raises `DeviceError` if the device is missing, before anything has run."""
    return discovery.open_device(options.target or "").gpu.identity if options.is_for_device else ""


class Memory(Allocator):
    """Stands in for `runtime.buffers`."""

    def __init__(self, options: Options) -> None:
        super().__init__(discovery.open_device(options.target or "").queue())

    def adopted(self, buffer: buffers.Buffer, mirror: Mirror | None = None) -> Buffer:
        if mirror is None:
            mirror = Mirror(self.queue, buffer.memory.nbytes)
            mirror.host, mirror.on_device = buffer.memory.view(np.uint8), False
        start = buffer.memory.ctypes.data - mirror.download().ctypes.data if buffer.memory.size else 0
        return Buffer(mirror, start + buffer.start * buffer.dtype.itemsize, buffer.dtype)

    def received(self, results: Any, kinds: Sequence[Any]) -> list[Any]:
        values = buffers.received(results, kinds)
        return [self.adopted(each) if type(each) is buffers.Buffer else each for each in values]


def _split(buffer: Buffer) -> tuple[Buffer, int]:
    """As a part takes it: flat memory, and an offset in elements."""
    start, spare = divmod(buffer.start, buffer.dtype.itemsize)
    return Buffer(buffer.mirror, spare, buffer.dtype), start


def scalars(arguments: Sequence[Any]) -> list[Any]:
    """One item for each parameter of a part's `main`, with None for memory."""
    return [
        word for each in arguments for word in ((None, _split(each)[1]) if type(each) is Buffer else (each,))
    ]


class DevicePart:
    """As `Part`, on mirrors."""

    def __init__(self, options: Options) -> None:
        self._memory, self._threads = Memory(options), options.threads or 0
        self._programs: list[tuple[Interface, DeviceProgram]] = []
        self._native, self._written = Part(self._threads), frozenset[int]()
        self._has_native = False

    def add(self, code: ForDevice | ForHost) -> None:
        if isinstance(code, ForDevice):
            self._programs.append((code.interface, DeviceProgram(code.code, self._threads)))
        else:
            self._native.add(code.code)
            self._written, self._has_native = self._written | code.written, True

    def __call__(self, *arguments: Any) -> list[Any] | None:
        for interface, program in self._programs:
            if (left := self._on_device(interface, program, arguments)) is not None:
                return left
        return self._on_host(arguments) if self._has_native else None

    def _on_device(
        self, interface: Interface, program: DeviceProgram, arguments: Sequence[Any]
    ) -> list[Any] | None:
        inputs = list[Any]()
        for each in arguments:
            if type(each) is Buffer:
                memory, start = _split(each)
                each.mirror.keep()
                inputs += memory, each.mirror.size // each.dtype.itemsize, 1, start
            else:
                inputs.append(each)
        try:
            with self._memory.queue as queue:
                status, results = program(inputs, queue)
        except Exception as error:
            note_position(error, _position_in(program, error))
            raise
        if status == sig.Status.MISS:
            return None
        leaves, finish = interface.exits[status].leaves, interface.exits[status].finish
        if finish is not None:
            finish(*results)
        assert isinstance(leaves[0], sig.Constant)
        way = leaves[0].value
        return [way, *_values(interface.results[way], results)]

    def _on_host(self, arguments: Sequence[Any]) -> list[Any] | None:
        plain, mirrors, place = list[Any](), list[Mirror](), 0
        for each in arguments:
            if type(each) is Buffer:
                if place in self._written:
                    each.mirror.change_on_host()
                mirrors.append(each.mirror)
                each = buffers.Buffer(each.mirror.download(), each.start).moved(0, each.dtype)
            plain.append(each)
            place += 1 + (type(each) is buffers.Buffer)
        left = self._native(*plain)
        for place, value in enumerate(left or ()):
            if type(value) is buffers.Buffer and left is not None:
                known = (each for each in mirrors if np.may_share_memory(each.download(), value.memory))
                left[place] = self._memory.adopted(value, next(known, None))
                mirrors.append(left[place].mirror)
        return left


def _values(kinds: Sequence[Kind], results: Sequence[Any]) -> Iterator[Any]:
    place = 0
    for kind in kinds:
        yield results[place]
        place += _WORDS[kind]


def _position_in(program: DeviceProgram, error: Exception) -> Position | None:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == CODE_NAME]
    return program.positions[lines[-1] - 1] if lines else None
