"""Combines the values of a block's threads in a fixed order, so that a sum has the same bits on every run."""

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from fusile.codegen.gpu.grids import Grid
from fusile.codegen.gpu.threads import ThreadWriter
from fusile.dialects import gpu, scalar
from fusile.dialects.scalar import Meaning

_MOST_PARTNERS = 16  # in one round through shared memory


def all_reduce(writer: ThreadWriter, grid: Grid, meaning: Meaning, value: SSAValue, bits: int) -> SSAValue:
    """Threads whose numbers differ only in `bits` all end up with the combination of their values."""
    while bits:
        distance, partners = bits & -bits, 2
        if distance < grid.device.warp:
            value = _by_shuffle(writer, grid, meaning, value, distance)
        else:
            while bits & distance * partners and partners < _MOST_PARTNERS:
                partners *= 2
            value = _through_memory(writer, grid, meaning, value, distance, partners)
        bits -= distance * (partners - 1)
    return value


def _by_shuffle(
    writer: ThreadWriter, grid: Grid, meaning: Meaning, value: SSAValue, distance: int
) -> SSAValue:
    numbers = [writer.constant(np.int32(each)) for each in (distance, min(grid.threads, grid.device.warp))]
    shuffle = writer.add(gpu.ShuffleOp.create(operands=[value, *numbers], result_types=[value.type, i1]))
    return writer.apply(meaning, [value, shuffle.result], scalar.lanes_of(value.type))


def _through_memory(
    writer: ThreadWriter, grid: Grid, meaning: Meaning, value: SSAValue, distance: int, partners: int
) -> SSAValue:
    lanes = scalar.lanes_of(value.type)
    staging, along = grid.staging(scalar.dtype_of(value.type), lanes), 0 if lanes > 1 else None
    writer.write(value, staging, [writer.arithmetic(arith.MuliOp, grid.thread_id, lanes)], along)
    writer.add(gpu.BarrierOp())
    leader = writer.arithmetic(arith.AndIOp, grid.thread_id, grid.threads - 1 - distance * (partners - 1))
    first = writer.arithmetic(arith.MuliOp, leader, lanes)
    parts = [
        writer.read(
            staging, [writer.arithmetic(arith.AddiOp, first, number * distance * lanes)], along, lanes
        )
        for number in range(partners)
    ]
    writer.add(gpu.BarrierOp())  # the next exchange overwrites the same memory
    while len(parts) > 1:
        parts = [writer.apply(meaning, pair, lanes) for pair in zip(parts[::2], parts[1::2])]
    return parts[0]
