"""Emits a scheduled kernel as LLVM IR: `int32_t name(const int64_t *arguments, int64_t threads, Call *)`.

Each argument of the kernel takes one word, and a complex128 two. The result is 0, or 1 if scratch memory ran
out. Unless the call is null, the kernel polls it, and may stop half done with `Status.RAISED`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func, memref, scf, vector
from xdsl.dialects.builtin import DenseArrayBase, MemRefType, VectorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from fusile.codegen import math, microkernels
from fusile.codegen.math import Number
from fusile.dialects import kernel, routine, scalar, upstream
from fusile.dialects.kernel import Size
from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value, new_module
from fusile.lowlevel.machines import Machine
from fusile.operations import DType
from fusile.runtime.signature import Status
from fusile.targets.cpu import folding, forall, memory, transfers
from fusile.targets.cpu.emitter import Emitter
from fusile.targets.cpu.forall import CALL, THREADS
from fusile.targets.cpu.indices import ON_INDICES, times
from fusile.targets.cpu.loops import Loop
from fusile.targets.cpu.memory import Word
from fusile.targets.cpu.polling import Budget
from fusile.targets.cpu.scratch import Scratch


class Memory(NamedTuple):
    pointer: Value
    strides: tuple[Word, ...]
    too_large_to_cache: Value | None = None  # known only for a result that the kernel never reads


def routine_of(op: routine.CallOp) -> microkernels.Routine:
    dtype = scalar.dtype_of(op.buffers[0].type)
    if op.kind.data == routine.TRANSPOSE:  # only the size matters
        dtype = np.dtype(f"u{dtype.itemsize}") if dtype.itemsize <= 8 else dtype
    return microkernels.Routine(op.kind.data, dtype.name, dtype.name)


def kernel_source(function: func.FuncOp, machine: Machine) -> str:
    module = new_module()
    code = Code(module, function.sym_name.data, I32, [PTR, I64, PTR])
    emitter, word = KernelEmitter(code, machine), 0
    words, emitter.values[THREADS], emitter.values[CALL] = code.arguments
    for argument in function.body.block.args:
        if isinstance(argument.type, MemRefType):
            strides = tuple(kernel.static_strides(argument))
            emitter.values[argument], size = Memory(words.at(word, I64).load(PTR), strides), 1
        else:
            dtype = scalar.dtype_of(argument.type)
            emitter.values[argument], size = (
                memory.load(words.at(word, I64), dtype),
                max(1, dtype.itemsize // 8),
            )
        word += size
    if units := _likely_units(function):
        # Other strides are read lane by lane, so the usual case gets a copy of its own.
        with code.when(functools.reduce(operator.and_, (emitter.values[each].eq(1) for each in units))):
            general, emitter.values = emitter.values, emitter.values | dict.fromkeys(units, 1)
            emitter.block(function.body.block)
            code.ret(0)
        emitter.values = general
    emitter.block(function.body.block)
    code.ret(0)
    return str(module)


def _likely_units(function: func.FuncOp) -> list[SSAValue]:
    sizes = function.attributes.get(kernel.LIKELY_SIZES)
    likely = sizes.get_values() if isinstance(sizes, DenseArrayBase) else ()
    return [each for each, size in zip(function.body.block.args, likely) if size == kernel.LIKELY_UNIT]


class KernelEmitter(Emitter):
    """A vector that is the same in every lane stays a scalar until an operation needs it."""

    def __init__(self, code: Code, machine: Machine) -> None:
        super().__init__(code, machine)
        self.vectors: memory.Vectors | None = None  # inside a vector loop
        self.scratch = Scratch(code)
        self.budget = Budget(code)
        # For a store that may skip the cache: whether it does, and its alignment.
        self.streaming: dict[Operation, tuple[Value, int]] = {}

    # Values

    def index(self, size: Size | Value) -> Word:
        value = size if isinstance(size, int | Value) else self.values[size]
        return int(value) if isinstance(value, np.generic) else value

    def lanes(self, value: SSAValue) -> int:
        if not isinstance(value.type, VectorType):
            return 1
        return self.vectors.lanes if self.vectors else scalar.lanes_of(value.type)

    def number(self, value: SSAValue, dtype: DType | None = None) -> Number:
        item, lanes = self.values[value], self.lanes(value)
        if isinstance(item, np.generic | int):
            dtype = scalar.dtype_of(value.type) if dtype is None else dtype
            return math.constant(self.code, dtype, np.asarray(item).astype(dtype).flat[0], lanes)
        return memory.from_parts([part.splat(lanes) for part in memory.parts_of(item)])

    def address(self, buffer: SSAValue, indices: Iterable[Size | Value]) -> Value:
        pointer, strides, _ = self.values[buffer]
        for index, stride in zip(indices, strides):
            offset = times(self.index(index), stride)
            if not (isinstance(offset, int) and offset == 0):
                pointer = memory.element_at(pointer, offset, scalar.dtype_of(buffer.type))
        return pointer  # type: ignore[no-any-return]

    def vector_stride(self, op: vector.TransferReadOp | vector.TransferWriteOp) -> Word:
        (dimension,) = op.permutation_map.data.results
        assert isinstance(dimension, AffineDimExpr)
        stride: Word = self.values[op.source].strides[dimension.position]
        return stride

    # Blocks

    def poll(self) -> None:
        self.scratch.fail_if(self.budget.is_interrupted(self.values[CALL]), Status.RAISED)

    def block(self, block: Block, skip: Sequence[Operation] = ()) -> None:
        with self.scratch.scope():
            for op in block.ops:
                if op not in skip and (result := self._operation(op)) is not None:
                    self.values[op.results[0]] = result

    def _operation(self, op: Operation) -> Any:
        if op.results and (constant := scalar.constant_value(op.results[0])) is not None:
            return constant
        if type(op) in ON_INDICES and op.results[0].type == scalar.INDEX:
            return ON_INDICES[type(op)](*map(self.index, op.operands))
        if (meaning := scalar.meaning_of(op)) is not None:
            if meaning.name == "where" and self.values[op.operands[0]] is np.True_:
                return self.values[op.operands[1]]
            return self.apply(
                meaning.name,
                meaning.operands,
                meaning.result,
                list(map(self.number, op.operands, meaning.operands)),
            )
        match op:
            case vector.BroadcastOp() | upstream.IndexCastOp():
                return self.values[op.operands[0]]
            case memref.ReinterpretCastOp() | memref.SubviewOp() | memref.ExpandShapeOp() | memref.AllocaOp():
                return self._buffer(op)
            case memref.LoadOp():
                return memory.load(self.address(op.memref, op.indices), scalar.dtype_of(op.res.type))
            case memref.StoreOp():
                memory.store(
                    self.address(op.memref, op.indices), self.number(op.value), scalar.dtype_of(op.value.type)
                )
            case vector.ReductionOp():
                name, dtype = kernel.reduction_of(op.kind.data.value, scalar.dtype_of(op.dest.type))
                return folding.narrowed(self, name, dtype, self.number(op.vector, dtype), 1)
            case routine.CallOp() if op.kind.data == routine.TRANSPOSE:
                self._transpose(op)
            case routine.CallOp():
                self._call_routine(op, [])
                self.budget.exhaust()
            case routine.ThreadsOp():
                return self.code.call("fusile_thread_count", I64, self.values[THREADS])
            case scf.ForOp():
                Loop(self, op).emit()
            case upstream.ForallOp():
                forall.emit(self, op)
            case scf.YieldOp() | func.ReturnOp():
                pass
            case _:
                return self._on_vectors(op)
        return None

    def _on_vectors(self, op: Operation) -> Any:
        if (vectors := self.vectors) is None:
            raise ValueError(f"`{op.name}` cannot be emitted here")
        match op:
            case vector.CreateMaskOp():
                return (
                    np.True_ if vectors.active is None else memory.first_lanes(vectors.active, vectors.lanes)
                )
            case upstream.StepOp():
                return memory.lane_numbers(self.code, vectors.lanes)
            case upstream.GatherOp():
                offsets = self.number(op.offsets)
                assert isinstance(offsets, Value)
                return vectors.gather(
                    self.address(op.base, [op.start]), offsets, scalar.dtype_of(op.result.type)
                )
            case vector.TransferReadOp():
                return transfers.read(self, vectors, op)
            case vector.TransferWriteOp():
                return transfers.write(self, vectors, op)
        raise ValueError(f"`{op.name}` cannot be emitted")

    def _dense(self, sizes: Sequence[Size], innermost: Word = 1) -> list[Word]:
        """The size of the whole, followed by the strides of a dense layout."""
        strides = [innermost]
        for size in reversed(sizes):
            strides.insert(0, times(strides[0], self.index(size)))
        return strides

    def _buffer(
        self, op: memref.ReinterpretCastOp | memref.SubviewOp | memref.ExpandShapeOp | memref.AllocaOp
    ) -> Memory:
        if isinstance(op, memref.AllocaOp):
            size, *strides = self._dense(kernel.sizes_of(op.results[0]))
            return Memory(
                self.scratch.allocate(op, times(size, scalar.dtype_of(op.results[0].type).itemsize)),
                tuple(strides),
            )
        source = op.operands[0]
        pointer, old, large = self.values[source]
        if isinstance(op, memref.ExpandShapeOp):
            sizes = kernel.sizes_of(op.results[0])
            groups = zip(kernel.groups_of(op), old)
            return Memory(
                pointer,
                tuple(
                    each
                    for group, stride in groups
                    for each in self._dense([sizes[n] for n in group], stride)[1:]
                ),
            )
        offsets, _, steps = kernel.window_of(op)
        if isinstance(op, memref.ReinterpretCastOp):
            size = times(self._dense(kernel.sizes_of(op.result))[0], scalar.dtype_of(source.type).itemsize)
            may_stream = self.machine.streaming_bytes and transfers.is_only_written(op.result)
            large = self.code.word(size) >= self.machine.streaming_bytes if may_stream else None
            return Memory(self.address(source, offsets), tuple(map(self.index, steps)), large)
        return Memory(
            self.address(source, offsets),
            tuple(times(old[n], self.index(steps[n])) for n in kernel.kept_dimensions(op)),
            large,
        )

    def _call_routine(self, op: routine.CallOp, position: list[Value]) -> None:
        first, packed = op.buffers[:2]
        batch = kernel.sizes_of(packed)
        if len(position) < len(batch):
            with self.code.range(0, self.index(batch[len(position)])) as index:
                return self._call_routine(op, [*position, index])
        pointers = [self.address(buffer, position) for buffer in op.buffers]
        numbers: list[Size | Value] = [*kernel.sizes_of(first)[-2:], *self.values[first].strides[-2:]]
        if op.kind.data == routine.PANEL:
            result = op.buffers[2]
            numbers = [numbers[0], kernel.sizes_of(result)[-1], *numbers[1:], self.values[result].strides[-2]]
        else:
            pointers.append(self.code.const(PTR, 0))  # pad with zeros
        self.code.call(
            routine_of(op).symbol, VOID, *pointers, *(self.code.word(self.index(each)) for each in numbers)
        )

    def _transpose(self, op: routine.CallOp) -> None:
        source, target = op.buffers
        sizes = [self.code.word(self.index(size)) for size in kernel.sizes_of(source)]
        down, along = (
            max(n for n, step in enumerate(kernel.known_strides(each)) if step == 1) for each in op.buffers
        )
        strides = self.values[source].strides[along], self.values[target].strides[down]
        with ExitStack() as loops:
            position = [
                0 if n in (down, along) else loops.enter_context(self.code.range(0, size))
                for n, size in enumerate(sizes)
            ]
            pointers = [self.address(each, position) for each in op.buffers]
            self.code.call(
                routine_of(op).symbol,
                VOID,
                *pointers,
                sizes[down],
                sizes[along],
                *map(self.code.word, strides),
            )
        self.budget.spend(functools.reduce(operator.mul, sizes))
