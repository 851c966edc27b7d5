"""Writes the `transform` script for a kernel on a device.

The stages are cut into runs, each of which is one grid: a row pipeline, a product with its epilogue, or a
stage on its own. Choices follow the likely extents, and never the number of the device's processors.
"""

import math
from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.transform import NamedSequenceOp
from xdsl.ir import SSAValue

from fusile.codegen import vector_choice
from fusile.codegen.gpu import layouts
from fusile.codegen.gpu.blocks import DEFAULT_THREADS
from fusile.codegen.gpu.layouts import Layout, power_of_two_above, spread
from fusile.codegen.gpu.product_strategy import ProductStrategy, is_worth_tiling
from fusile.codegen.gpu.writing import ENOUGH_BLOCKS, DeviceScript, extents_of
from fusile.codegen.scripts import is_shared, stages_of
from fusile.codegen.vector_choice import likely_points
from fusile.dialects import kernel, transform
from fusile.dialects.kernel import Structured
from fusile.lowlevel.gpus import Gpu

_ENOUGH_THREADS = 1 << 16  # to hide the latency of memory
_ENOUGH_ROWS = 256  # for a block to take a whole one, however long
_ENOUGH_PIPELINED_ROWS = 64  # fewer will do where the alternative is a launch for each stage
_LONG_ROW = 1 << 15  # points
_SMALL_ROW_BYTES = 32  # one sector, so a thread can take the row alone and waste no bandwidth
_MOST_ROW_THREADS = 512
_HEAVY = 100  # instructions for each point: unrolling would cost more compile time than it saves
_LIGHT = 30  # beyond this, four vectors in flight take so many registers that fewer warps fit
_ROWS_PER_FOLD = 8  # for each thread, when a row pipeline ends in a sum of columns
_MOST_FOLDED_VECTORS = 128


def write_script(function: func.FuncOp, device: Gpu) -> NamedSequenceOp:
    script, nests = DeviceScript(device), stages_of(function)
    handles = script.split(script.match("stages", linalg.GenericOp), len(nests)) if nests else []
    start = 0
    while start < len(nests):
        if is_worth_tiling(nests[start]):
            start += ProductStrategy(script, nests[start:], handles[start:]).write()
            continue
        end = start + 1
        while end < len(nests) and _can_follow(nests[start:end], nests[end]):
            end += 1
        _Grid(script, nests[start:end], handles[start:end]).write()
        start = end
    if len(nests) > 1:
        script.step(transform.BufferizeOp, [script.root], ["bufferized"])
    return script.finish(function)


def _shared_axes(nests: Sequence[Structured]) -> int:
    return next(axis for axis in range(nests[0].rank + 1) if not is_shared(nests, axis))


def _row_points(nests: Sequence[Structured], depth: int) -> int:
    return max(likely_points(nest, range(depth, nest.rank)) for nest in nests)


def _can_follow(earlier: Sequence[Structured], nest: Structured) -> bool:
    nests = [*earlier, nest]
    if is_worth_tiling(nest) or any(each.reduced[0] for each in earlier):
        return False
    if nest.reduced[0]:  # the block reads its rows again, while they are in registers or in cache
        vectors = _row_points(nests, 1) * layouts.widest_item(nests) // layouts.WIDEST_ACCESS
        return not any(nest.reduced[1:]) and vectors <= _MOST_FOLDED_VECTORS and _can_fold(earlier, nest)
    depth = _shared_axes(nests)
    rows = likely_points(nest, range(depth))
    return depth > 0 and (rows >= _ENOUGH_PIPELINED_ROWS or _row_points(nests, depth) <= _LONG_ROW)


def _can_fold(earlier: Sequence[Structured], nest: Structured) -> bool:
    """Whether the last stage takes the others' results row by row, and each thread has a column to sum."""
    written = {each.op.operands[place] for each in earlier for place in each.outputs}
    by_rows = all(axes[:1] == (0,) for each, axes in zip(nest.op.operands, nest.maps) if each in written)
    same_rows = is_shared(earlier, 0) and nest.extent(0) == earlier[0].extent(0)
    return nest.rank > 1 and by_rows and same_rows


class _Grid:
    def __init__(self, script: DeviceScript, nests: list[Structured], handles: list[SSAValue]) -> None:
        self.script, self.nests, self.handles, self.last = script, nests, handles, nests[-1]
        self.block = min(DEFAULT_THREADS, script.device.most_threads)
        self.item = layouts.widest_item(nests)
        self.cost = sum(cost for nest in nests for cost in vector_choice.costs(nest))
        self.is_heavy = self.cost > _HEAVY

    def write(self) -> None:
        last = self.last
        if len(self.nests) > 1 and last.reduced[0]:
            self._rows_then_columns()
        elif len(self.nests) > 1 and any(nest.rank > _shared_axes(self.nests) for nest in self.nests):
            self._rows(_shared_axes(self.nests))
        elif not any(last.reduced):
            self._elementwise()
        elif last.reduced[-1] and self._is_row_reduction():
            self._rows(last.reduced.index(True))
        else:
            self._reduction()

    def _width(self, nest: Structured) -> int:
        """Stages over the same extent agree, so that a thread meets its own elements again."""
        alike = (each for each in self.nests if each.extent(each.rank - 1) == nest.extent(nest.rank - 1))
        return max(layouts.vector_width(each, each.rank - 1, self.item) for each in alike)

    def _vectors(self, nest: Structured) -> tuple[list[int], tuple[int, ...]]:
        """How many there are along each axis, and their sizes."""
        *outer, inner = extents_of(nest)
        width = self._width(nest)
        return [*outer, inner // width], (*[1] * len(outer), width)

    # Elementwise

    def _elementwise(self) -> None:
        counts, widths = self._vectors(self.last)
        if self._crosses():
            counts[-1] = min(counts[-1], max(1, 32 // widths[-1]))
        threads = spread(counts, self.block)
        # A thread keeps about 32 bytes of each operand in flight, if there is work for that many threads.
        trips = 1 if self.is_heavy else min(4, 32 // (self.item * widths[-1]))
        while (
            trips > 1 and likely_points(self.last, range(len(counts))) < trips * widths[-1] * _ENOUGH_THREADS
        ):
            trips //= 2
        sizes = [count * width for count, width in zip(threads, widths)]
        roomiest = max(range(len(counts)), key=lambda axis: counts[axis] / threads[axis])
        sizes[roomiest] *= trips
        self.handles = self.script.tile_to_blocks(self.handles, sizes, self.block)
        for handle in self.handles:
            self.script.distribute(handle, Layout(tuple(threads), widths))

    def _crosses(self) -> bool:
        """Square tiles use whole sectors of an operand that is contiguous along an outer axis."""
        return any(
            {nest.rank - 2, nest.rank - 1} <= set(axes)
            and kernel.known_strides(buffer)[axes.index(nest.rank - 2)] == 1
            for nest in self.nests
            for buffer, axes in zip(nest.op.operands, nest.maps)
        )

    # Rows

    def _is_row_reduction(self) -> bool:
        last, depth = self.last, self.last.reduced.index(True)
        return (
            depth > 0
            and all(last.reduced[depth:])
            and (likely_points(last, range(depth)) >= _ENOUGH_ROWS or _row_points([last], depth) <= _LONG_ROW)
        )

    def _row_threads(self, depth: int) -> int:
        """Small rows go to one thread each; others to part of a warp, a warp, or a block."""
        points, rows = _row_points(self.nests, depth), likely_points(self.last, range(depth))
        if self.last.has_loops:
            return points
        if points * self.item <= _SMALL_ROW_BYTES:
            return 1
        vectors = max(math.prod(self._vectors(nest)[0][depth:]) for nest in self.nests)
        threads = power_of_two_above(-(-vectors // (2 if self.is_heavy else 8)))
        if threads > 32 and not self.is_heavy:  # barriers are needed anyway, so spare the registers
            threads *= 2
        while threads < vectors and (threads < 8 or rows * threads < _ENOUGH_THREADS):
            threads *= 2
        return min(threads, _MOST_ROW_THREADS, self.script.device.most_threads)

    def _row_layout(self, nest: Structured, leading: Sequence[int], threads: int) -> Layout:
        depth, (counts, widths) = len(leading), self._vectors(nest)
        if nest.rank == depth:
            widths = (1,) * depth
        unroll, resident = (1, 4) if self.is_heavy else (4, 16)
        return Layout((*leading, *spread(counts[depth:], threads)), widths, unroll, resident)

    def _rows(self, depth: int) -> None:
        threads = self._row_threads(depth)
        block = max(threads, self.block // 2)
        leading = spread(extents_of(self.last)[:depth], block // threads)
        self.handles = self.script.tile_to_blocks(self.handles, leading, block)
        for nest, handle in zip(self.nests, self.handles):
            self.script.distribute(handle, self._row_layout(nest, leading, threads))

    def _rows_then_columns(self) -> None:
        script, vectors = self.script, max(math.prod(self._vectors(nest)[0][1:]) for nest in self.nests)
        threads = min(32, self.block, power_of_two_above(vectors))
        rows = self.block // threads
        self.handles = script.tile(transform.SplitReductionOp, self.handles, [rows * _ROWS_PER_FOLD])
        script.map_to_blocks(self.block)
        for nest, handle in zip(self.nests, self.handles):
            layout = self._row_layout(nest, [rows], threads)
            script.distribute(handle, layout._replace(resident=min(layout.resident, 4)))
        script.combine_partials(
            extents_of(self.last)[1:], -(-extents_of(self.last)[0] // (rows * _ROWS_PER_FOLD))
        )

    # Columns, whole arrays and a few long rows

    def _reduction(self) -> None:
        """Threads take the parallel axes as far as those go. Then reduced ones are shared, and then split."""
        script, nest, (counts, widths) = self.script, self.last, self._vectors(self.last)
        kept = [axis for axis in range(nest.rank) if not nest.reduced[axis]]
        folded = [axis for axis in range(nest.rank) if nest.reduced[axis]]
        results, terms = (math.prod(counts[axis] for axis in axes) for axes in (kept, folded))
        if nest.reduced[-1]:
            across = min(self.block, power_of_two_above(terms)) if kept else self.block
        elif results >= _ENOUGH_THREADS:
            across = 1
        else:
            across = min(power_of_two_above(terms), self.block // min(32, power_of_two_above(results)))
        dealt = dict(zip(folded, spread([counts[axis] for axis in folded], across)))
        dealt |= dict(zip(kept, spread([counts[axis] for axis in kept], self.block // across)))
        threads = tuple(dealt[axis] for axis in range(nest.rank))
        layout = Layout(threads, widths, 1 if self.is_heavy else 4 if self.cost <= _LIGHT else 2)
        blocks = math.prod(-(-counts[axis] // threads[axis]) for axis in kept)
        longest = max(folded, key=lambda axis: counts[axis] / threads[axis])
        granule = threads[longest] * layout.unroll
        parts = min(ENOUGH_BLOCKS // blocks, counts[longest] // granule, terms // (across * 8))
        handles = self.handles
        if parts > 1:
            sizes = [granule * widths[axis] if axis == longest else 0 for axis in range(nest.rank)]
            handles = script.tile(
                transform.SplitReductionOp, handles, sizes, max_tiles=ENOUGH_BLOCKS // blocks
            )
        sizes = [0 if nest.reduced[axis] else threads[axis] * widths[axis] for axis in range(nest.rank)]
        (handle,) = script.tile_to_blocks(handles, sizes, self.block)
        script.distribute(handle, layout)
        script.combine_partials([extents_of(nest)[axis] for axis in kept], parts)
