"""Cuts `linalg` operations into tiles, and pulls others into the same loop.

t = f(x)    ->    t = f(x)                    ->    for tile:
y = g(t)   tile   for tile:                  fuse       t[tile] = f(x[tile])
                      y[tile] = g(t[tile])              y[tile] = g(t[tile])
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import MemRefType, UnitAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, Region, SSAValue

from fusile.dialects import kernel, routine, scalar
from fusile.dialects.kernel import Size, Structured, Writer
from fusile.dialects.scalar import INDEX
from fusile.dialects.upstream import ForallOp
from fusile.dialects.walking import walk
from fusile.operations import identity

_MOST_SHRINKING = 4


class Declined(Exception):
    """A precondition does not hold. The kernel is as it was."""


class TileSize(NamedTuple):
    granule: int = 1
    min_points: int = 0
    max_tiles: int = 0
    max_size: int = 0
    min_tiles: int = 0
    tiles_per_thread: int = 0


@dataclass
class Tiles:
    """A tile loop. Its body starts by working out `size = min(full, ceil((extent - offset) / step))`."""

    loop: ForallOp | scf.ForOp
    extent: SSAValue
    offset: SSAValue
    size: SSAValue
    full: SSAValue
    step: Size = 1  # between the positions of one tile

    @staticmethod
    def of(loop: Operation) -> Tiles:
        ops = loop.regions[0].block.ops if isinstance(loop, ForallOp | scf.ForOp) else []
        size = next((op for op in ops if isinstance(op, arith.MinSIOp)), None)
        rest: Operation | Block | None = None if size is None else size.rhs.owner
        step: Size = 1
        if isinstance(rest, arith.CeilDivUIOp):
            step, rest = rest.rhs, rest.lhs.owner
        if size is None or not isinstance(rest, arith.SubiOp):
            raise Declined(f"`{loop.name}` is not a loop that tiling made")
        assert isinstance(loop, ForallOp | scf.ForOp)
        return Tiles(loop, rest.lhs, rest.rhs, size.result, size.lhs, step)

    @property
    def body(self) -> Block:
        return self.loop.regions[0].block

    def start(self) -> Writer:
        """Writes before the first computation in the body."""
        computations = scf.YieldOp, routine.CallOp, memref.LoadOp, memref.StoreOp  # and any with a body
        first = next((op for op in self.body.ops if op.regions or type(op) in computations), None)
        return Writer(self.body, first)

    def slices(self) -> list[tuple[memref.SubviewOp, int]]:
        """This loop's tiles of buffers, each with the dimension that is cut."""
        users = (use.operation for use in self.offset.uses)
        return [
            (op, kernel.window_of(op)[0].index(self.offset))
            for op in users
            if isinstance(op, memref.SubviewOp)
        ]

    def slice(self, buffer: SSAValue, dimension: int) -> SSAValue:
        for op, cut in self.slices():
            if op.source is buffer and cut == dimension:
                return op.result
        size: Size = 1 if scalar.constant_value(self.full) == 1 else self.size
        return self.start().slice(buffer, dimension, self.offset, size, step=self.step)


def _same_size(first: Size, second: Size) -> bool:
    values = [size if isinstance(size, int) else scalar.constant_value(size) for size in (first, second)]
    return first is second or (values[0] is not None and values[0] == values[1])


def _points_per_position(writer: Writer, nest: Structured, axis: int) -> SSAValue:
    """The widest row among the operations that could share the loop."""
    assert nest.op.parent is not None
    siblings = [
        each for op in nest.op.parent.ops if (each := Structured.of(op)) and each.rank and op is not nest.op
    ]
    rows = [[nest.extent(other) for other in range(nest.rank) if other != axis]]
    rows += [
        [each.extent(other) for other in range(each.rank) if other != axis]
        for each in siblings
        if axis < each.rank
        and _same_size(each.extent(axis), nest.extent(axis))
        and each.op.is_before_in_block(nest.op)
    ]
    widest = writer.index(1)
    for extents in dict.fromkeys(tuple(row) for row in rows if row):
        points = writer.index(extents[0])
        for extent in extents[1:]:
            points = writer.arithmetic(arith.MuliOp, points, extent)
        widest = writer.arithmetic(arith.MaxSIOp, widest, points)
    return widest


def _full_size(writer: Writer, nest: Structured, axis: int, size: TileSize) -> SSAValue:
    wanted = []
    if size.min_points:
        wanted.append(
            writer.arithmetic(arith.CeilDivUIOp, size.min_points, _points_per_position(writer, nest, axis))
        )
    if size.max_tiles:
        least = writer.arithmetic(arith.CeilDivUIOp, nest.extent(axis), size.max_tiles)
        wanted = [writer.arithmetic(arith.MaxSIOp, least, wanted[0] if wanted else 1)]
    if wanted and size.max_size:
        wanted = [writer.arithmetic(arith.MinSIOp, size.max_size, wanted[0])]
    return _rounded_up(writer, wanted[0], size.granule) if wanted else writer.index(size.granule)


def _finer(writer: Writer, extent: SSAValue, full: SSAValue, size: TileSize) -> SSAValue:
    if not (size.min_tiles or size.tiles_per_thread) or scalar.constant_value(full) == 1:
        return full
    count: Size = size.min_tiles
    if size.tiles_per_thread:
        count = writer.arithmetic(
            arith.MuliOp, writer.value(routine.ThreadsOp, [], INDEX), size.tiles_per_thread
        )
    shares = (
        writer.arithmetic(arith.CeilDivUIOp, *pair) for pair in ((extent, count), (full, _MOST_SHRINKING))
    )
    granule = size.granule // math.gcd(size.granule, _MOST_SHRINKING)
    wanted = _rounded_up(writer, writer.arithmetic(arith.MaxSIOp, *shares), granule)
    finer = writer.add(arith.MinSIOp(full, wanted))
    finer.attributes[kernel.FINER] = UnitAttr()
    return finer.result


def _rounded_up(writer: Writer, size: SSAValue, granule: int) -> SSAValue:
    if granule == 1:
        return size
    return writer.arithmetic(arith.MuliOp, writer.arithmetic(arith.CeilDivUIOp, size, granule), granule)


def _depends_on_threads(size: SSAValue) -> bool:
    op = size.owner
    return isinstance(op, Operation) and (
        isinstance(op, routine.ThreadsOp) or any(map(_depends_on_threads, op.operands))
    )


def tile(
    nest: Structured, axis: int, size: TileSize, *, parallel: bool, interleaved: bool = False
) -> tuple[Tiles, list[Operation]]:
    """Put a loop around the operation. Also gives the operations that combine partial results."""
    if parallel and nest.is_ordered:
        raise Declined("a scatter must visit its points in order")
    writer = Writer.at(nest.op)
    extent, full = writer.index(nest.extent(axis)), _full_size(writer, nest, axis, size)
    full = _finer(writer, extent, full, size)
    loop: ForallOp | scf.ForOp
    step = writer.arithmetic(arith.CeilDivUIOp, extent, full) if interleaved else None
    if parallel:
        loop = writer.add(ForallOp.over(writer.arithmetic(arith.CeilDivUIOp, extent, full)))
    else:
        bounds = [writer.index(0), *((step, writer.index(1)) if step else (extent, full))]
        loop = writer.add(
            scf.ForOp.create(operands=bounds, regions=[Region(Block([scf.YieldOp()], arg_types=[INDEX]))])
        )
    body = loop.regions[0].block
    inside = Writer(body, body.last_op)
    offset = inside.arithmetic(arith.MuliOp, body.args[0], full) if parallel else body.args[0]
    rest = inside.arithmetic(arith.SubiOp, extent, offset)
    inside.arithmetic(arith.MinSIOp, full, inside.arithmetic(arith.CeilDivUIOp, rest, step) if step else rest)
    tiles = Tiles.of(loop)
    fills = {place: nest.initialiser(place) for place in nest.accumulators}
    return tiles, _move_into(nest, axis, tiles, fills)


def _move_into(
    nest: Structured, axis: int, tiles: Tiles, fills: dict[int, linalg.FillOp | None]
) -> list[Operation]:
    """An accumulator's fill comes along wherever the tile has an accumulator of its own."""
    op, combiners, moved = nest.op, list[Operation](), list[Operation]()
    for place, (buffer, axes) in enumerate(zip(list(op.operands), nest.maps)):
        if axis in axes:
            op.operands[place] = tiles.slice(buffer, axes.index(axis))
            if (fill := fills.get(place)) is not None:
                fill.operands[1] = op.operands[place]
                fill.detach()
                moved.append(fill)
        elif place in fills and isinstance(tiles.loop, ForallOp):
            combiners.append(_split(nest, place, tiles.loop, tiles))
    if axis >= nest.rank - 2:
        # The packed operand holds all the columns, to their full depth.
        op.properties.pop("library_call", None)
    _shift_indices(nest, axis, tiles)
    op.detach()  # type: ignore[no-untyped-call]
    # After the fills that `_split` made, which are the first computations so far.
    writer = tiles.start()
    while isinstance(writer.before, linalg.FillOp) and writer.before.operands[1] in op.operands:
        writer = Writer.after(writer.before)
    for each in (*moved, op):
        writer.add(each)
    return combiners


def _split(nest: Structured, place: int, loop: ForallOp, tiles: Tiles) -> Operation:
    """Give each tile its own partial result, and fold those in order after the loop."""
    total, (meaning, _) = nest.op.operands[place], nest.combiner(place)
    sizes = kernel.sizes_of(total)
    partials = Writer.at(loop).scratch(meaning.result, [loop.count, *sizes])
    neutral = Writer.at(loop).constant(identity(meaning.name, meaning.result))
    nest.op.operands[place] = tiles.start().slice(partials, 0, tiles.body.args[0], 1, drop=True)
    tiles.start().fill(neutral, nest.op.operands[place])
    body = Block(arg_types=[neutral.type] * 2)
    body.add_op(linalg.YieldOp(Writer(body).apply(meaning, [body.args[1], body.args[0]])))
    every = tuple(range(len(sizes) + 1))
    return Writer.after(loop).generic(
        [(partials, every)], [(total, every[1:])], [True] + [False] * len(sizes), body
    )


def _shift_indices(nest: Structured, axis: int, tiles: Tiles) -> None:
    for op in list(nest.body.ops):
        if isinstance(op, linalg.IndexOp) and op.dim.value.data == axis:
            uses, writer = list(op.result.uses), Writer.after(op)
            spread = op.result if tiles.step == 1 else writer.arithmetic(arith.MuliOp, op.result, tiles.step)
            shifted = writer.arithmetic(arith.AddiOp, spread, tiles.offset)
            for use in uses:
                use.operation.operands[use.index] = shifted


def root_of(buffer: SSAValue) -> SSAValue:
    while type(op := buffer.owner) is memref.SubviewOp or type(op) is memref.ExpandShapeOp:
        buffer = op.operands[0]
    return buffer


def touched(op: Operation) -> tuple[set[SSAValue], set[SSAValue]]:
    """The whole buffers that are written, and those that are used at all, in or under the operation."""
    written, used = set[SSAValue](), set[SSAValue]()
    for each in walk(op):
        if type(each) in (memref.SubviewOp, memref.ExpandShapeOp, memref.ReinterpretCastOp):
            continue
        buffers = [root_of(operand) for operand in each.operands if type(operand.type) is MemRefType]
        if not buffers:
            continue
        used.update(buffers)
        if isinstance(each, linalg.GenericOp | linalg.FillOp):
            written.update(map(root_of, each.outputs))
        elif not each.results:
            written.update(buffers)
    return written, used


def _shared_axis(nest: Structured, tiles: Tiles) -> int:
    """The axis along which the producer can run tile by tile with the loop."""
    (mine, mine_used), (theirs, theirs_used) = touched(nest.op), touched(tiles.loop)
    dependent = (mine & theirs_used) | (theirs & mine_used)
    cuts = {(op.source, dimension) for op, dimension in tiles.slices()}

    def fits(axis: int) -> bool:
        for buffer, axes in zip(nest.op.operands, nest.maps):
            if root_of(buffer) in dependent:
                if axis not in axes or {cut for cut in cuts if root_of(cut[0]) is root_of(buffer)} != {
                    (buffer, axes.index(axis))
                }:
                    return False
                direct = (use.operation for use in buffer.uses if tiles.loop.is_ancestor(use.operation))
                if not all(
                    isinstance(user, memref.SubviewOp) and tiles.offset in user.operands for user in direct
                ):
                    return False
        return _same_size(nest.extent(axis), tiles.extent) and dependent <= set(
            map(root_of, nest.op.operands)
        )

    found = next((axis for axis in range(nest.rank) if fits(axis)), None)
    if found is None:
        raise Declined("a tile of the loop needs more than one tile of the producer")
    return found


def fuse(nest: Structured, tiles: Tiles) -> list[Operation]:
    """Move a producer to the start of the loop's body. Gives the operations that combine partial results."""
    op = nest.op
    if op.parent is not tiles.loop.parent or not op.is_before_in_block(tiles.loop) or nest.is_ordered:
        raise Declined("the producer must come before the loop, in the same block, and must not scatter")
    axis, (written, used) = _shared_axis(nest, tiles), touched(op)
    if nest.reduced[axis] and _depends_on_threads(tiles.full):
        raise Declined("the tiles of a reduced axis may not depend on the number of threads")
    between = op.next_op
    while between is not None and between is not tiles.loop:
        other_written, other_used = touched(between)
        if written & other_used or used & other_written:
            raise Declined("another operation that depends on the producer stands between it and the loop")
        between = between.next_op
    return _move_into(nest, axis, tiles, {place: nest.initialiser(place) for place in nest.accumulators})
