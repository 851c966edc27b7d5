"""Makes products write and read packed activations, where that pays. `cancelling` then removes the copies.

                    p = tiles(x, w)
t = tiles(x, w)     t = unpack(p)
u = t ^ 128     ->  u = t ^ 128
y = tiles(u, v)     q = pack(u)
                    y = tiles(q, v)
"""

from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr

from fusile.analysis import costs
from fusile.analysis.aliasing import memory_of
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.codegen.microkernels import addressed
from fusile.dialects import array, ukernel
from fusile.dialects.array import View, dtype_of
from fusile.dialects.poly import ONE, Poly, at_axes, axis, product
from fusile.dialects.walking import walk
from fusile.lowlevel.machines import Machine
from fusile.passes.tiles.strips import Strips, accesses_to, uses_of

_MOST_STRIPS = 32  # each is a stream for the prefetchers to follow
_MOST_BYTES = 8 << 20  # from main memory, one stream is faster
_WAY_BYTES = 4096  # of the L1 cache


def pack_activations(function: func.FuncOp, machine: Machine) -> None:
    for op in [op for op in walk(function) if isinstance(op, ukernel.TilesOp) and _is_plain(op)]:
        if (strips := _strips_of(op)) is None or (readers := _readers(op.form.targets[0], strips)) is None:
            continue
        if sum(_gain(reader, strips, machine) for reader in readers) > 0:
            _write_strips(op, strips)
            for reader in readers:
                _read_strips(reader, strips)


def _is_plain(op: ukernel.TilesOp) -> bool:
    """Whether it is a product or a direct convolution, of one group."""
    form = op.form
    return not (form.by_lane or form.winograd) and product(form.targets[0].shape[: form.batch]) == 1


def _strips_of(op: ukernel.TilesOp) -> Strips | None:
    """Strips for the result, as wide as the weights' so that each register tile lies in one piece."""
    (target, *others), packed = op.form.targets, op.form.packed
    assert packed is not None
    count, width, buffer = packed.shape[-4], packed.shape[-2], memory_of(target.buffer)
    strips = Strips(count, product(target.shape[:-1]), width)
    if others or not 1 < (count.constant or 0) <= _MOST_STRIPS or uses_of(buffer) is None:
        return None
    return strips if strips.column_axis(target) == len(target.shape) - 1 and strips.covers(buffer) else None


def _readers(written: View, strips: Strips) -> list[ukernel.TilesOp] | None:
    """The products that read `written` through elementwise statements, or None if anything else reads it."""
    found, buffers = [], [memory_of(written.buffer)]
    for buffer in buffers:  # which grows meanwhile
        uses = uses_of(buffer)
        assert uses is not None
        for op in uses[1]:
            reads = accesses_to(buffer, effects(op).reads)
            read = reads[0]
            if len(set(reads)) > 1 or not isinstance(read, View) or strips.column_axis(read) is None:
                return None
            if isinstance(op, array.MapOp) and strips.passes_through(op, read):
                buffers += {memory_of(op.form.target.buffer)}.difference(buffers)
            elif isinstance(op, ukernel.TilesOp) and _takes_strips(op, read, strips):
                found.append(op)
            else:
                return None
    return found


def _takes_strips(op: ukernel.TilesOp, read: View, strips: Strips) -> bool:
    is_product = product(op.taps) == 1 and not op.form.by_lane and not op.form.inside
    return is_product and read == op.form.left and strips.column_axis(read) == len(read.shape) - 1


def _gain(reader: ukernel.TilesOp, strips: Strips, machine: Machine) -> int:
    """The time that packing saves the reader, for one row of one strip.

    A register tile reads whole rows as fast as packed ones, unless they crowd into one set of the L1 cache.
    """
    assert reader.form.packed is not None
    passes, _, width, depth = map(estimate, reader.form.packed.shape[-4:])
    vectors = width * np.dtype(reader.form.dtype).itemsize // machine.vector_bytes
    row_bytes = estimate(strips.columns) * dtype_of(reader.form.left).itemsize
    is_crowded = (
        row_bytes % _WAY_BYTES == 0
        and min(addressed.heights(vectors, machine)[0], estimate(strips.rows))
        > machine.l1_bytes // _WAY_BYTES
        and row_bytes * estimate(strips.rows) <= _MOST_BYTES
    )
    return passes * (is_crowded * costs.CROWDED_LOAD * estimate(strips.width) // depth - costs.RUN_OF_TERMS)


def _write_strips(op: ukernel.TilesOp, strips: Strips) -> None:
    """Makes the product write a packed result, with the strips as a last axis of its batch."""
    form, place = op.form, op.form.batch
    (target,), left, packed = form.targets, form.left, form.packed
    assert packed is not None
    shape, positions = strips.cut(target.shape, len(target.shape) - 1, place)

    def cut(operand: Any) -> Any:
        return operand.through(shape, positions) if isinstance(operand, View) else operand

    def moved(view: View) -> list[Poly]:
        return [axis(n + (n >= place)) for n in range(len(view.shape))]

    by_strip = [axis(n + (n > place)) for n in range(len(packed.shape))]
    op.form = form._replace(
        targets=(strips.write_packed(op, cut(target)),),
        left=left.through((*shape[: place + 1], *left.shape[place:]), moved(left)),
        packed=packed.through((*shape[: place + 1], ONE, *packed.shape[place + 1 :]), by_strip),
        batch=place + 1,
        inside=tuple(
            each._replace(position=each.position.substitute(at_axes(moved(left)))) for each in form.inside
        ),
        epilogue=tuple(step._replace(operands=tuple(map(cut, step.operands))) for step in form.epilogue),
    )


def _read_strips(op: ukernel.TilesOp, strips: Strips) -> None:
    """Makes the product read a packed left operand, with the strips as its taps."""
    depth = len(op.form.left.shape) - 1
    left = op.form.left.through(*strips.cut(op.form.left.shape, depth, depth))
    op.form = op.form._replace(left=strips.read_packed(op, left))
    op.attributes[ukernel.BY_STRIPS] = UnitAttr()
