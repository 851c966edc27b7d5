"""Emits one variant of a `gpu.launch` as LLVM IR for NVPTX, from which the OpenCL C comes too.

The parameters are the blocks of memory, and then 64-bit words: each pointer's offset in bytes, and the bits
of each number. A vector is a list of scalars, except in a load or a store.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import memref, scf, vector
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Operation, SSAValue

from fusile.codegen import math
from fusile.codegen.math import Number
from fusile.codegen.transforms.tiling import touched
from fusile.dialects import gpu, kernel, scalar, upstream
from fusile.dialects.kernel import Size
from fusile.dialects.scalar import INDEX
from fusile.lowlevel.code import F32, F64, I32, I64, PTR, VOID, Code, Value, new_module
from fusile.lowlevel.gpus import Gpu
from fusile.operations import DType
from fusile.runtime.devices.kernels import Variant
from fusile.targets.cpu import folding
from fusile.targets.cpu.emitter import Emitter
from fusile.targets.cpu.memory import Word, from_parts, part_count, parts_of, stored_type
from fusile.targets.gpu import loops
from fusile.targets.gpu.launches import (
    INDEX_OPERATIONS,
    MOST_PRIVATE_BYTES,
    Launch,
    Transfer,
    lanes_per_access,
    vector_dimension,
)
from fusile.targets.gpu.memory import Indices, Memory, shared_memory

Values: TypeAlias = dict[Any, Any]

THREAD_ID, BLOCK_ID = "llvm.nvvm.read.ptx.sreg.tid.x", "llvm.nvvm.read.ptx.sreg.ctaid.x"
BARRIER, SHUFFLE = "llvm.nvvm.barrier.cta.sync.aligned.all", "llvm.nvvm.shfl.sync.bfly.i32"


def launch_module(launch: Launch, variant: Variant, device: Gpu) -> Any:
    module, blocks = new_module(), len(launch.pointers) + len(launch.privates)
    words = len(launch.pointers) + sum(max(1, scalar.dtype_of(n.type).itemsize // 8) for n in launch.numbers)
    code = Code(module, launch.name, VOID, [PTR] * blocks + [I64] * words)
    code.function.calling_convention = "ptx_kernel"
    ThreadEmitter(code, launch, variant, device).emit()
    return module


def _pointer_of(buffer: SSAValue) -> SSAValue:
    return buffer.owner.source if isinstance(buffer.owner, memref.ReinterpretCastOp) else buffer


def _from_word(word: Value, kind: Any) -> Value:
    if kind in (F32, F64):
        return word.cast("trunc", I32 if kind == F32 else I64).cast("bitcast", kind)
    return word.cast("trunc", kind)


class ThreadEmitter(Emitter):
    def __init__(self, code: Code, launch: Launch, variant: Variant, device: Gpu) -> None:
        super().__init__(code, device.thread)
        self.launch, self.variant, self.indices = launch, variant, Indices(code, I64 if variant[0] else I32)
        self._pointers = dict(zip([*launch.pointers, *launch.privates], code.arguments))
        self._thread, self._block = (
            code.call(name, I32).cast("zext", self.indices.type) for name in (THREAD_ID, BLOCK_ID)
        )

    def emit(self) -> None:
        launch, words = self.launch, iter(self.code.arguments[len(self._pointers) :])
        written = set(map(_pointer_of, touched(launch.op)[0]))
        for pointer in launch.pointers:
            # Only these may say `noalias`, which would let LLVM move the others' accesses across a barrier.
            if pointer not in written:
                self.code.function.arguments[launch.pointers.index(pointer)].attributes.append("noalias")
            self._pointers[pointer] = self._pointers[pointer].at(next(words))
            self.values[pointer] = Memory(self._pointers[pointer], scalar.dtype_of(pointer.type))
        self.values |= {number: self._argument(number, words) for number in launch.numbers}
        self.values |= launch.trips(self.variant)
        self.run([*launch.repeated, *launch.op.body.block.ops], [self.values])
        self.code.ret()

    def _argument(self, value: SSAValue, words: Iterator[Value]) -> Number:
        dtype = scalar.dtype_of(value.type)
        kind = self.indices.type if value.type == INDEX else math.register_type(dtype)
        parts = [next(words)]
        if dtype.kind == "c":
            parts.append(next(words) if dtype.itemsize == 16 else parts[0] >> 32)
        return from_parts([_from_word(each, kind) for each in parts])

    # Values

    def index(self, size: Size) -> Word:
        value = size if isinstance(size, int) else self.values[size]
        return int(value) if isinstance(value, np.generic) else value

    def number(self, item: Any, dtype: DType) -> Number:
        if isinstance(item, np.generic | int):
            return math.constant(self.code, dtype, np.asarray(item).astype(dtype).flat[0], 1)
        return item  # type: ignore[no-any-return]

    def numbers(self, value: SSAValue) -> list[Number]:
        """One for each lane."""
        items = self.values[value] if isinstance(value.type, VectorType) else [self.values[value]]
        return [self.number(item, scalar.dtype_of(value.type)) for item in items]

    # Operations

    def run(self, ops: Sequence[Operation], trips: Sequence[Values]) -> None:
        """Each operation is emitted for all the trips before the next, so that their loads overlap."""
        for op in ops:
            if isinstance(op, scf.ForOp):
                loops.emit_loop(self, op, trips)
                continue
            for values in trips:
                self.values = values
                if (result := self._operation(op)) is not None:
                    values[op.results[0]] = result

    def _operation(self, op: Operation) -> Any:
        code, values = self.code, self.values
        if op.results and (constant := scalar.constant_value(op.results[0])) is not None:
            return constant
        if op.results and isinstance(op.results[0].type, MemRefType):
            return self._buffer(op)
        match op:
            case gpu.ThreadIdOp() | gpu.BlockIdOp():
                return self._thread if isinstance(op, gpu.ThreadIdOp) else self._block
            case gpu.BarrierOp():
                code.call(BARRIER, VOID, code.const(I32, 0))
            case gpu.ShuffleOp():
                shuffled = [self._shuffle(op, number) for number in self.numbers(op.value)]
                return shuffled if isinstance(op.value.type, VectorType) else shuffled[0]
            case scf.IfOp():
                with code.when(self._truth(values[op.cond])):
                    self.run(list(op.true_region.block.ops), [values])
            case memref.LoadOp():
                return self._element(op.memref, op.indices).load(self.indices)[0]
            case memref.StoreOp():
                self._element(op.memref, op.indices).store(self.indices, self.numbers(op.value))
            case scf.YieldOp() | gpu.TerminatorOp():
                pass
            case _ if op.dialect_name() == "vector":
                return self._on_vectors(op)
            case _ if isinstance(op.results[0].type, VectorType):
                return [self._scalar(op, items) for items in zip(*(values[each] for each in op.operands))]
            case _:
                return self._scalar(op, [values[each] for each in op.operands])
        return None

    def _truth(self, item: Any) -> Value:
        condition = self.number(item, np.dtype(bool))
        assert isinstance(condition, Value)
        return condition

    def _scalar(self, op: Operation, items: Sequence[Any]) -> Any:
        kinds = [
            each.type.element_type if isinstance(each.type, VectorType) else each.type for each in op.operands
        ]
        meaning = scalar.meaning_of(op)
        if INDEX in kinds or isinstance(op, upstream.IndexCastOp):
            words = [int(each) if isinstance(each, np.generic) else each for each in items]
            if type(op) in INDEX_OPERATIONS:
                return self.indices.apply(type(op), *words)
            if isinstance(op, upstream.IndexCastOp):
                return self.code.word(words[0]).cast("sext", I64)
            items = [*items[:-2], *self.indices.alike(*words[-2:])]  # a comparison or a selection
        if meaning is None:
            raise ValueError(f"`{op.name}` cannot be emitted for a device")
        operands = list(map(self.number, items, meaning.operands))
        return self.apply(meaning.name, meaning.operands, meaning.result, operands)

    def _shuffle(self, op: gpu.ShuffleOp, number: Number) -> Number:
        offset, width = (int(scalar.constant_value(each)) for each in (op.offset, op.width))
        members, distance, last_lane = (self.code.const(I32, each) for each in (2**width - 1, offset, 31))

        def exchange(value: Value) -> Value:
            if value.is_float:
                bits = value.cast("bitcast", I32 if value.type == F32 else I64)
                return exchange(bits).cast("bitcast", value.type)
            if value.type == I64:
                low, high = (
                    exchange(each.cast("trunc", I32)).cast("zext", I64) for each in (value, value >> 32)
                )
                return low | (high << 32)
            word = self.code.call(SHUFFLE, I32, members, value.cast("zext", I32), distance, last_lane)
            return word.cast("trunc", value.type)

        return from_parts(list(map(exchange, parts_of(number))))

    def _on_vectors(self, op: Operation) -> Any:
        lanes = scalar.lanes_of(op.results[0].type) if op.results else 0
        match op:
            case vector.BroadcastOp():
                return [self.values[op.operands[0]]] * lanes
            case upstream.StepOp():
                return list(range(lanes))
            case vector.CreateMaskOp():
                count = self.indices.value(self.index(op.operands[0]))
                whole = self.launch.holds(op, self.variant)
                return [count > 0] * lanes if whole else [count > lane for lane in range(lanes)]
            case vector.ReductionOp():
                name, dtype = kernel.reduction_of(op.kind.data.value, scalar.dtype_of(op.dest.type))
                parts, combine = (
                    self.numbers(op.vector),
                    functools.partial(folding.combine, self, name, dtype),
                )
                while len(parts) > 1:
                    parts = list(map(combine, parts[::2], parts[1::2]))
                return parts[0]
            case upstream.GatherOp():
                table, pairs = (
                    self._element(op.base, [op.start]),
                    zip(self.values[op.offsets], self.values[op.mask]),
                )
                return [
                    table.moved(self.indices, [at]).load(self.indices, 1, active)[0] for at, active in pairs
                ]
            case vector.TransferReadOp():
                return [
                    each
                    for at, count, active in self._accesses(op)
                    for each in at.load(self.indices, count, active)
                ]
            case vector.TransferWriteOp():
                return self._write(op)
        raise ValueError(f"`{op.name}` cannot be emitted for a device")

    # Memory

    def _element(self, buffer: SSAValue, indices: Sequence[Size]) -> Memory:
        memory: Memory = self.values[buffer]
        return memory.moved(self.indices, list(map(self.index, indices)))

    def _accesses(self, op: Transfer) -> list[tuple[Memory, int, Value | None]]:
        """The transfer's accesses: where each is, how many lanes it moves, and whether it is active."""
        first = self._element(op.source, op.indices)
        first = first._replace(strides=(first.strides[vector_dimension(op)],))
        lanes = scalar.lanes_of(op.result.type if isinstance(op, vector.TransferReadOp) else op.vector.type)
        count = lanes_per_access(op) if self.launch.holds(op, self.variant) else 1
        mask = self.values[op.mask] if op.mask else [None] * lanes
        return [(first.moved(self.indices, [lane]), count, mask[lane]) for lane in range(0, lanes, count)]

    def _write(self, op: vector.TransferWriteOp) -> None:
        numbers = iter(self.numbers(op.vector))
        for memory, count, active in self._accesses(op):
            run = [next(numbers) for _ in range(count)]
            if active is None:
                memory.store(self.indices, run)
            else:
                with self.code.when(active):
                    memory.store(self.indices, run)

    def _buffer(self, op: Operation) -> Memory:
        indices, sizes = self.indices, list(map(self.index, kernel.sizes_of(op.results[0])))
        if isinstance(op, memref.AllocaOp):
            return self._allocate(op, sizes)
        source: Memory = self.values[op.operands[0]]
        if isinstance(op, memref.ExpandShapeOp):
            groups = zip(kernel.groups_of(op), source.strides)
            parts = (indices.dense([sizes[n] for n in group], stride)[1:] for group, stride in groups)
            return source._replace(strides=tuple(stride for each in parts for stride in each))
        assert isinstance(op, memref.ReinterpretCastOp | memref.SubviewOp)
        offsets, _, steps = (list(map(self.index, each)) for each in kernel.window_of(op))
        if isinstance(op, memref.SubviewOp):
            steps = [indices.times(source.strides[n], steps[n]) for n in kernel.kept_dimensions(op)]
        return source.moved(indices, offsets)._replace(strides=tuple(steps))

    def _allocate(self, op: memref.AllocaOp, sizes: list[Word]) -> Memory:
        buffer, indices = op.results[0], self.indices
        dtype, (count, *strides) = scalar.dtype_of(buffer.type), indices.dense(sizes)
        if gpu.space_of(op) is None:
            return Memory(self._pointers[buffer], dtype, 0, tuple(strides))
        if isinstance(count, int) and gpu.space_of(op) == gpu.WORKGROUP:
            return Memory(shared_memory(self.code, count * dtype.itemsize), dtype, 0, tuple(strides))
        if isinstance(count, int) and count * dtype.itemsize <= MOST_PRIVATE_BYTES:
            pointer = self.code.stack(stored_type(dtype), max(1, count * part_count(dtype)))
            return Memory(pointer, dtype, 0, tuple(strides))
        # The threads' elements alternate, so that their accesses coalesce.
        count, *strides = indices.dense(sizes, self.launch.threads)
        start = indices.plus(indices.times(self._block, count), self._thread)
        return Memory(self._pointers[buffer], dtype, start, tuple(strides))
