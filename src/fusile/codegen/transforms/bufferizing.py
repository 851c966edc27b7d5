"""Shrinks each intermediate that only lives within one tile to the size of a tile.

t = alloca(n)                          for tile:
for tile:                                  t = alloca(tile size)
    t[tile] = f(x[tile])         ->        t = f(x[tile])
    y[tile] = g(t[tile])                   y[tile] = g(t)
"""

from xdsl.dialects import arith, memref
from xdsl.ir import Operation, SSAValue

from fusile.codegen.transforms.tiling import Declined, Tiles
from fusile.dialects import kernel, scalar
from fusile.dialects.kernel import Writer
from fusile.dialects.upstream import ForallOp
from fusile.dialects.walking import walk


def bufferize(root: Operation) -> None:
    for op in [op for op in walk(root) if isinstance(op, memref.AllocaOp)]:
        _shrink(op)


def _only_tile(buffer: SSAValue) -> tuple[memref.SubviewOp, Tiles, int] | None:
    """The subview through which a tile loop uses the buffer, if there is no other use."""
    users = [use.operation for use in buffer.uses]
    if (
        len(users) != 1
        or not isinstance(window := users[0], memref.SubviewOp)
        or (loop := window.parent_op()) is None
    ):
        return None
    try:
        tiles = Tiles.of(loop)
    except Declined:
        return None
    return next(((window, tiles, cut) for each, cut in tiles.slices() if each is window), None)


def _shrink(op: memref.AllocaOp) -> None:
    chain, buffer = list[tuple[memref.SubviewOp, Tiles, int]](), op.results[0]
    while (found := _only_tile(buffer)) is not None:
        chain.append(found)
        buffer = found[0].result
    if not chain:
        return
    sizes, (window, innermost, _) = kernel.sizes_of(op.results[0]), chain[-1]
    for _, tiles, dimension in chain:
        sizes[dimension] = Writer.at(tiles.loop).arithmetic(arith.MinSIOp, tiles.full, sizes[dimension])
    # Each thread needs its own; trips of a sequential loop share one.
    writer = Writer.at(window if isinstance(innermost.loop, ForallOp) else innermost.loop)
    small = writer.scratch(scalar.dtype_of(buffer.type), sizes)
    for dimension in dict.fromkeys(dimension for _, _, dimension in chain):
        small = Writer.at(window).slice(small, dimension, 0, kernel.sizes_of(buffer)[dimension])
    buffer.replace_all_uses_with(small)
    for dead in (*(each for each, _, _ in reversed(chain)), op):
        assert dead.parent is not None
        dead.parent.erase_op(dead)
