"""Emits a kernel's vector reads and writes, and decides which of them prefetch, mask or stream."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, cast

from xdsl.dialects import memref, vector
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue

from fusile.codegen.math import Number
from fusile.dialects import kernel, scalar, upstream
from fusile.dialects.walking import walk
from fusile.lowlevel.code import Value
from fusile.targets.cpu import memory
from fusile.targets.cpu.indices import times

if TYPE_CHECKING:
    from fusile.targets.cpu.kernels import KernelEmitter


def read(emitter: KernelEmitter, vectors: memory.Vectors, op: vector.TransferReadOp) -> Number:
    pointer, dtype = emitter.address(op.source, op.indices), scalar.dtype_of(op.source.type)
    stride = emitter.vector_stride(op)
    if vectors.active is None and stride == 1 and (tile := _next_tile(op)):
        window, cut = tile
        _, sizes, steps = kernel.window_of(window)
        positions = emitter.index(sizes[cut]) if steps[cut] == 1 else 1
        ahead = times(positions, emitter.values[window.source].strides[cut])
        memory.prefetch(memory.element_at(pointer, ahead, dtype), vectors.lanes * dtype.itemsize)
    return vectors.load(pointer, stride, dtype)


def write(emitter: KernelEmitter, vectors: memory.Vectors, op: vector.TransferWriteOp) -> None:
    pointer, dtype = emitter.address(op.source, op.indices), scalar.dtype_of(op.source.type)
    stride = emitter.vector_stride(op)
    is_masked = stride == 1 and dtype.kind != "c" and "avx512bw" in emitter.machine.features
    if is_masked and vectors.lanes > 1 and _changes_only_some(op):
        mask, new = map(emitter.number, cast(Operation, op.vector.owner).operands[:2])
        assert isinstance(mask, Value)
        vectors.store_where(mask, pointer, new, dtype)
    elif op in emitter.streaming:
        memory.store_or_stream(pointer, emitter.number(op.vector), dtype, *emitter.streaming[op])
    else:
        vectors.store(pointer, stride, emitter.number(op.vector), dtype)


def is_only_written(buffer: SSAValue) -> bool:
    return all(
        is_only_written(op.result)
        if isinstance(op, memref.SubviewOp)
        else isinstance(op, vector.TransferWriteOp)
        for op in (use.operation for use in buffer.uses)
    )


def _changes_only_some(write: vector.TransferWriteOp) -> bool:
    """Whether it is `x = where(mask, new, x)`, which need not touch the lines in which nothing changes."""
    choice, block = write.vector.owner, write.parent
    if not isinstance(choice, upstream.SelectOp) or not isinstance(choice.condition.type, VectorType):
        return False
    old = choice.if_false.owner
    if not isinstance(old, vector.TransferReadOp) or block is None or old.parent is not block:
        return False
    places = [(each.source, tuple(each.indices), each.permutation_map) for each in (old, write)]
    writes = [op for op in walk(block) if isinstance(op, vector.TransferWriteOp | memref.StoreOp)]
    return places[0] == places[1] and writes == [write]


def _next_tile(read: vector.TransferReadOp) -> tuple[memref.SubviewOp, int] | None:
    """The tile, and the dimension along which another follows, if this is its second reading.

    The first waits for memory. The second finds the tile in cache, so memory is free to fetch the next.
    """
    window, loop = read.source.owner, read.parent_op()
    # A prefetch out of address order would only upset the hardware's prefetcher.
    if loop is None or kernel.LANES not in loop.attributes:
        return None
    if not isinstance(window, memref.SubviewOp) or window.parent is None:
        return None
    root = window.source
    while isinstance(root.owner, memref.SubviewOp):
        root = root.owner.source
    cut = [number for number, offset in enumerate(kernel.window_of(window)[0]) if not isinstance(offset, int)]
    readers = {use.operation for use in read.source.uses if isinstance(use.operation, vector.TransferReadOp)}
    if not cut or len(readers) < 2 or not isinstance(root.owner, memref.ReinterpretCastOp):
        return None
    _, second = itertools.islice((op for op in walk(window.parent) if op in readers), 2)
    return (window, cut[0]) if second is read else None
