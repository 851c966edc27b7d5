"""Recognises products, and gives their tiles memory of their own.

c += a[tile] @ b[tile]    ->    p = a[tile].T; q = b[tile]  # reduced axis first
                                c += p.T @ q
"""

from typing import NamedTuple

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from fusile.codegen.gpu.grids import move
from fusile.codegen.gpu.layouts import WIDEST_ACCESS
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import gpu, kernel, scalar
from fusile.dialects.kernel import Size, Structured, Writer


class Contraction(NamedTuple):
    """Axes. Those before `rows` are a batch, and those between `columns` and `depth` are summed too."""

    rows: int
    columns: int
    depth: int


def contraction_of(nest: Structured) -> Contraction | None:
    """A reduction in which every input is reused along the rows or along the columns."""
    parallel = nest.reduced.count(False)
    if parallel < 2 or parallel == nest.rank or any(nest.reduced[:parallel]):
        return None
    found = Contraction(parallel - 2, parallel - 1, nest.rank - 1)
    inputs = [set(axes) for axes in nest.maps[: nest.first_output]]
    reused = all(not {found.rows, found.columns} <= axes for axes in inputs)
    streamed = all(any({side, found.depth} <= axes for axes in inputs) for side in found[:2])
    gathers = any(isinstance(op, memref.LoadOp) for op in nest.body.ops)
    return found if reused and streamed and not gathers and nest.accumulators == list(nest.outputs) else None


def is_plain_product(nest: Structured) -> bool:
    """One that BLAS computes: `a @ b`, with at most one batch axis, from zero."""
    found, names = contraction_of(nest), [getattr(scalar.meaning_of(op), "name", "") for op in nest.body.ops]
    if not found or found.rows > 1 or found.depth != found.columns + 1 or names != ["multiply", "add", ""]:
        return False
    dtype, fill = scalar.dtype_of(nest.op.operands[-1].type), nest.initialiser(len(nest.maps) - 1)
    multiplies_both = nest.body.first_op is not None and nest.body.first_op.operands[:] == nest.body.args[:2]
    starts_at_zero = fill is not None and scalar.constant_value(fill.operands[0]) == 0
    return len(nest.maps) == 3 and dtype.char in "fdFD" and multiplies_both and starts_at_zero


def offer_to_library(nest: Structured) -> None:
    """The library gets each operand with all the product's axes but one: `[batch, m, k]` and so on."""
    found, fill = contraction_of(nest), nest.initialiser(len(nest.maps) - 1)
    assert found is not None and fill is not None
    writer, (m, n, k), buffers = Writer.at(nest.op), found, list[SSAValue]()
    left, right = (0, 1) if m in nest.maps[0] else (1, 0)
    for place, sides in ((left, (m, k)), (right, (k, n)), (2, (m, n))):
        buffer, own = nest.op.operands[place], nest.maps[place]
        if isinstance(buffer.owner, memref.ReinterpretCastOp):
            pointer, strides = buffer.owner.source, kernel.window_of(buffer.owner)[2]
        else:
            pointer, strides = buffer, _dense_strides(writer, kernel.sizes_of(buffer))
        axes = (*range(m), *sides)
        steps = [strides[own.index(axis)] if axis in own else writer.index(0) for axis in axes]
        buffers.append(writer.shaped(pointer, [nest.extent(axis) for axis in axes], steps))
    library = gpu.LibraryOp.create(
        operands=buffers, properties={"routine": StringAttr(gpu.CUBLAS_GEMM)}, regions=[Region(Block())]
    )
    move([fill, nest.op], Writer(writer.add(library).body.block))


def _dense_strides(writer: Writer, sizes: list[Size]) -> list[Size]:
    strides: list[Size] = [1]
    for size in reversed(sizes[1:]):
        strides.insert(0, writer.arithmetic(arith.MuliOp, strides[0], size))
    return strides


def check_promotion(nest: Structured, place: int) -> None:
    if not 0 <= place < len(nest.maps) or not nest.maps[place] or nest.is_ordered:
        raise Declined(f"operand {place} is not an array, or the operation scatters")
    if place in nest.outputs and place not in nest.accumulators:
        raise Declined("of the results, only a reduction's can be promoted")
    if place in nest.accumulators and nest.initialiser(place) is None:
        raise Declined("a result must be promoted before its reduced axes are tiled")


def promote(nest: Structured, place: int) -> Operation:
    """Gives the copy into the tile or, for a result, out of it."""
    op, buffer, axes = nest.op, nest.op.operands[place], nest.maps[place]
    dtype, sizes, rank = scalar.dtype_of(buffer.type), kernel.sizes_of(buffer), len(axes)
    if place in nest.outputs:
        fill = nest.initialiser(place)
        assert fill is not None
        fill.operands[1] = op.operands[place] = Writer.at(op).scratch(dtype, sizes)
        move([fill], Writer.at(op))
        return Writer.after(op).copy((op.operands[place], tuple(range(rank))), (buffer, tuple(range(rank))))
    # Reduced axes go first, so that a step along them reads one run of the tile.
    order = sorted(range(rank), key=lambda each: (sizes[each] != 1, not nest.reduced[axes[each]]))
    writer, (*outer, last) = Writer.at(op), [sizes[each] for each in order]
    # Rows that are one access longer start in different banks, so a transposing copy does not queue.
    padded = writer.arithmetic(arith.AddiOp, last, max(1, WIDEST_ACCESS // dtype.itemsize))
    op.operands[place] = writer.slice(writer.scratch(dtype, [*outer, padded]), rank - 1, 0, last)
    nest.maps[place] = tuple(axes[each] for each in order)
    op.properties["indexing_maps"] = ArrayAttr(kernel.axes_map(nest.rank, each) for each in nest.maps)
    strides = kernel.known_strides(buffer)
    loops = sorted(range(rank), key=lambda each: (sizes[each] != 1, strides[each] == 1))
    source = buffer, tuple(map(loops.index, range(rank)))
    return writer.copy(source, (op.operands[place], tuple(map(loops.index, order))))
