"""Emits a host program whose kernels and memory may be on a device, as Python.

The function is `main(inputs, queue, memory)`, on the buffers of `runtime/devices/mirrors.py`.
"""

from collections.abc import Collection
from typing import Any

from xdsl.dialects import func
from xdsl.ir import Operation

from fusile.analysis.effects import effects
from fusile.analysis.structure import argument_note
from fusile.dialects import array, gpu, timer
from fusile.dialects.array import Pointer, Scalar, dtype_of
from fusile.dialects.poly import product
from fusile.errors import Position
from fusile.targets.python_expressions import tuple_of
from fusile.targets.python_host import HostEmitter


def host_source(
    function: func.FuncOp, on_device: Collection[str]
) -> tuple[str, dict[str, Any], tuple[Position | None, ...]]:
    """The text, the constants that it names, and each line's origin. `on_device` are the names of kernels."""
    emitter = _Emitter(on_device)
    with emitter.function("main(inputs, queue, memory)", function):
        for argument in function.args:
            emitter.line(f"{emitter.name(argument)} = inputs[{argument_note(argument, 'word')}]")
    return emitter.text, emitter.constants, tuple(line.position for line in emitter.lines)


class _Emitter(HostEmitter):
    def __init__(self, on_device: Collection[str]) -> None:
        super().__init__()
        self._on_device = on_device

    def operation(self, op: Operation) -> None:
        writes = [] if op.regions or gpu.DEVICE in op.attributes else effects(op).writes
        mirrors = dict.fromkeys(f"{self.name(each.buffer)}.mirror" for each in writes)
        if isinstance(op, array.LaunchOp) and op.form.kernel in self._on_device:
            super().operation(op)
            for mirror in mirrors:
                self.line(f"{mirror}.on_host = False")
        else:
            for mirror in mirrors:
                self.line(f"{mirror}.change_on_host()")
            super().operation(op)

    def expression(self, op: Operation) -> str | None:
        match op:
            case gpu.UploadOp() | gpu.DownloadOp():
                return f"{self.name(op.form.buffer)}.mirror.{op.name.partition('.')[2]}()"
            case gpu.DiscardOp():
                size = product(array.layout(op.form.buffer).shape) * dtype_of(op.form.buffer).itemsize
                return f"{self.name(op.form.buffer)}.mirror.discard({self.integer(size)})"
            case array.RetainOp() | array.ReleaseOp():
                return (
                    f"{self.name(op.form.buffer)}.mirror.count({1 if isinstance(op, array.RetainOp) else -1})"
                )
            case array.LaunchOp() if op.form.kernel in self._on_device:
                return f"{op.form.kernel}{tuple_of(['queue', *map(self._for_device, op.form.arguments)])}"
            case array.LaunchOp():
                return f"{op.form.kernel}{tuple_of(map(self._for_host, op.form.arguments))}"
            case array.LoadOp() if gpu.DEVICE in op.attributes:
                source = op.form.source
                return self._number(op, f"{self.name(source.buffer)}.peek({self.integer(source.address())})")
            case array.StoreOp() if gpu.DEVICE in op.attributes:
                target, value = op.form
                return (
                    f"{self.name(target.buffer)}.poke({self.integer(target.address())}, {self.item(value)})"
                )
            case timer.StopOp() if op.form.on_device:
                return f"queue.wait(); {self.stopping()}"
        return super().expression(op)

    def _for_device(self, argument: Scalar | Pointer) -> str:
        if not isinstance(argument, Pointer):
            return self.item(argument)
        name, offset = self.name(argument.buffer), argument.offset * dtype_of(argument.buffer).itemsize
        return f"{name}.mirror.upload({name}.start{f' + ({self.integer(offset)})' if offset.terms else ''})"

    def _for_host(self, argument: Scalar | Pointer) -> str:
        if isinstance(argument, Pointer):
            return f"{self.name(argument.buffer)}.address({self.integer(argument.offset)})"
        return self.operand(argument)
