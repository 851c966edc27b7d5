"""Writes the `transform` script for a kernel on a CPU.

The last stage is cut into tiles along its outer axis, and every other stage joins its loop. The tiles of
a reduced axis depend on extents alone, so results do not depend on the number of threads.
"""

from xdsl.dialects import func
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.transform import NamedSequenceOp
from xdsl.ir import Operation

from fusile.analysis import costs
from fusile.codegen import vector_choice
from fusile.codegen.scripts import Script, is_shared, stages_of
from fusile.codegen.transforms.promoting import contiguous_axis
from fusile.codegen.transforms.vectorizing import row_axis
from fusile.codegen.vector_choice import likely_points, likely_size
from fusile.dialects import kernel, transform
from fusile.dialects.kernel import Structured
from fusile.lowlevel.machines import KIB, Machine

_SMALLEST_TILE = 512  # points
_ROWS_PER_ACCUMULATION = 8  # rows that a column reduction folds in registers, each a stream of its own
_TILES_PER_THREAD, _PARTIAL_RESULTS = 2, 32  # that a small kernel is cut into, if it can be
_MOST_PARTIAL_ROWS = 64
_LEAST_ROWS_PER_PARTIAL = 32
_MOST_ROWS_PER_PARTIAL = 1024  # a partial row is a running sum, whose error grows with its length
_LEAST_POSITIONS = 16  # of an axis, for threads to share it evenly
_LEAST_TRANSPOSED = 16  # positions on each side of a block
_ACROSS_BYTES, _ALONG = 512, 64  # a block's runs: in a transposed operand, and in elements of the others
_MOST_ACROSS = 128
_BLOCK_BYTES, _STREAMED_BLOCK_BYTES = 64 * KIB, 128 * KIB  # memory wants longer runs than a cache does
_PANEL_STRIPS = 4  # register tiles of rows that share each strip of a packed operand
_WIDE = 4096  # columns: enough to share among threads, unless there are as many rows


def write_script(function: func.FuncOp, machine: Machine) -> NamedSequenceOp:
    script = Script()
    if nests := stages_of(function):
        _Strategy(script, nests, machine).write()
    return script.finish(function)


class _Strategy:
    def __init__(self, script: Script, nests: list[Structured], machine: Machine) -> None:
        self.script, self.nests, self.last, self.machine = script, nests, nests[-1], machine
        self.vectors = [vector_choice.choose(nest, machine) for nest in nests]
        self.has_products = any(nest.routine for nest in nests)
        self.points = self._tile_points()
        self.folds_rows = any(nest.reduced[0] and not all(nest.reduced) for nest in nests)
        if (self.folds_rows and not self.has_products) or all(n.rank < nests[0].rank for n in nests[1:]):
            self.vectors[0] = vector_choice.with_rows(nests[0], self.vectors[0])
        self.stages = script.split(script.match("stages", linalg.GenericOp), len(nests))

    def write(self) -> None:
        script, nests = self.script, self.nests
        if self.last.is_ordered:
            if len(nests) > 1:
                self._tile(transform.TileUsingForOp, 0, self._granule(0), min_points=self.points)
        elif self.folds_rows:
            self._fold_rows()
        elif crossing := self._crossing_operands():
            self._transpose_blocks(crossing)
        else:
            self._share_rows()
        if len(nests) > 1:
            script.step(transform.BufferizeOp, [script.root], ["bufferized"])
        for stage, nest, (axis, lanes, unroll, rows) in zip(self.stages, nests, self.vectors):
            wide = {} if axis is None else {row_axis(nest, axis): rows, axis: lanes}
            sizes = kernel.integers(*(wide.get(each, 1) for each in range(nest.rank)))
            script.step(
                transform.VectorizeOp, [stage], numbers={"unroll": unroll * (unroll > 1)}, vector_sizes=sizes
            )
        if any(nest.reduced[0] for nest in nests):
            script.step(transform.VectorizeOp, [script.match("rest", linalg.GenericOp, linalg.FillOp)])

    def _tile(self, kind: type[Operation], axis: int, size: int, **numbers: int) -> None:
        sizes = [size if each == axis else 0 for each in range(self.last.rank)]
        self.stages = self.script.tile(kind, self.stages, sizes, **numbers)

    def _tile_points(self) -> int:
        """Enough work for a thread, yet few enough bytes that the stages find each other's data in cache."""
        item, rank = max(map(vector_choice.item_size, self.nests)), max(nest.rank for nest in self.nests)
        widest = (nest for nest in self.nests if nest.rank == rank)
        instructions = sum(sum(vector_choice.costs(nest)) + 2 * len(nest.maps) for nest in widest)
        points = costs.cycles(costs.KERNEL_TILE) * (self.machine.vector_bytes // item) // instructions
        if self.has_products:
            return 8 * points  # its points are fused multiply-adds in registers
        return max(
            _SMALLEST_TILE,
            min(points, self.machine.l1_bytes // (2 * item)) if len(self.nests) > 1 else points,
        )

    def _granule(self, axis: int) -> int:
        """Tiles hold whole vectors, so that only the last has a masked tail; or whole strips of a product."""
        if any(nest.routine and axis == nest.rank - 3 for nest in self.nests):
            return _PANEL_STRIPS * self.machine.product_tile.rows
        rank = max(nest.rank for nest in self.nests)
        widths = (
            each.lanes * each.unroll if each.axis == axis else each.rows if axis == rank - 2 else 1
            for nest, each in zip(self.nests, self.vectors)
            if nest.rank == rank
        )
        return max(widths, default=1)

    def _share_rows(self) -> None:
        """Threads take tiles of the outer axis or, where one position of it is too large, of the next too."""
        axis = 0
        while is_shared(self.nests, axis + 1) and self._too_large(axis):
            self._tile(transform.TileUsingForallOp, axis, 1)
            axis += 1
        kind = transform.SplitReductionOp if self.last.reduced[axis] else transform.TileUsingForallOp
        is_folded = any(nest.reduced[axis] for nest in self.nests)
        enough = {"min_tiles": _PARTIAL_RESULTS} if is_folded else {"tiles_per_thread": _TILES_PER_THREAD}
        self._tile(kind, axis, self._granule(axis), min_points=self.points, **enough)

    def _transpose_blocks(self, crossing: dict[int, int]) -> None:
        """Tiles into blocks that hold a contiguous run of every operand, and transposes the crossing ones."""
        last, inner = self.last, self.last.rank - 1
        item = vector_choice.item_size(last)
        is_streamed = likely_points(last, range(last.rank)) * item > 8 * self.machine.l2_bytes
        points = (_STREAMED_BLOCK_BYTES if is_streamed else _BLOCK_BYTES) // item
        across = min(_ACROSS_BYTES // item, _MOST_ACROSS)
        for axis in range(last.rank):
            size = _ALONG if axis == inner else across if axis in crossing.values() else 1
            self._tile(transform.TileUsingForallOp, axis, size, min_points=points)
        *self.stages, copies = self.script.step(
            transform.PromoteOp,
            self.stages,
            ["promoted", "copies"],
            operands_to_promote=kernel.integers(*crossing),
        )
        self.script.step(transform.VectorizeOp, [copies])
        self.vectors[0] = vector_choice.along_rows(last, self.machine)

    def _crossing_operands(self) -> dict[int, int]:
        """The operands that are contiguous along an outer axis: that axis, by each one's position."""
        last, inner = self.last, self.last.rank - 1
        if len(self.nests) > 1 or any(last.reduced) or last.has_loops or inner < 1:
            return {}
        axes = {
            place: contiguous_axis(last, place)
            for place, axes in enumerate(last.maps)
            if axes[-1:] == (inner,)
        }
        return {
            place: axis
            for place, axis in axes.items()
            if axis is not None
            and axis != inner
            and min(likely_size(last.extent(each)) for each in (axis, inner)) >= _LEAST_TRANSPOSED
        }

    def _too_large(self, axis: int) -> bool:
        largest = max(likely_points(nest, range(axis + 1, nest.rank)) for nest in self.nests)
        few = likely_size(self.last.extent(axis)) < _LEAST_POSITIONS
        return largest > 8 * self.points and (few or len(self.nests) > 1)

    def _fold_rows(self) -> None:
        """Some stage folds the outer axis into a row, as a sum of columns does."""
        last, (first, *_) = self.last, self.vectors
        free = next((axis for axis in range(last.rank) if not last.reduced[axis]), 0)
        across = any(
            nest.reduced[0] and each.axis is not None and not nest.reduced[each.axis]
            for nest, each in zip(self.nests, self.vectors)
        )
        numbers = {"min_points": self.points, "max_tiles": _MOST_PARTIAL_ROWS}
        if len(self.nests) == 1 and self._shares_columns(free):
            self._tile(
                transform.TileUsingForallOp,
                free,
                16 * first.lanes * first.unroll if first.axis == free else 1,
                **numbers,
            )
        else:
            kind = transform.SplitReductionOp if last.reduced[0] else transform.TileUsingForallOp
            rows = max(self._granule(0), _LEAST_ROWS_PER_PARTIAL)
            self._tile(kind, 0, rows, max_size=_MOST_ROWS_PER_PARTIAL * across, **numbers)
        if across and not self.has_products:
            # Rows that lie close together would be one stream, read out of order.
            apart = likely_size(last.extent(0)) >= _WIDE
            self._tile(transform.TileUsingForOp, 0, _ROWS_PER_ACCUMULATION, interleaved=int(apart))
        elif len(self.nests) > 1:
            self._tile(transform.TileUsingForOp, 0, self._granule(0), min_points=self.points)

    def _shares_columns(self, axis: int) -> bool:
        """With few rows to fold, or a result too wide to stay in cache, threads take columns instead."""
        last = self.last
        columns = likely_points(last, (each for each in range(last.rank) if not last.reduced[each]))
        rows = likely_size(last.extent(0))
        is_wide = columns >= _WIDE > rows and likely_size(last.extent(axis)) >= 256
        return rows < 2 * _LEAST_ROWS_PER_PARTIAL or is_wide
