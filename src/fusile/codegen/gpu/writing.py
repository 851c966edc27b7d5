"""Writes the steps that every strategy for a device is made of."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from fusile.codegen.gpu.blocks import DEFAULT_THREADS
from fusile.codegen.gpu.layouts import Layout, power_of_two_above, spread
from fusile.codegen.scripts import Script
from fusile.codegen.vector_choice import likely_size
from fusile.dialects import kernel, transform
from fusile.dialects.kernel import Structured
from fusile.lowlevel.gpus import Gpu

PROCESSORS = 132  # of an H100
ENOUGH_BLOCKS = 8 * PROCESSORS


def extents_of(nest: Structured) -> list[int]:
    return [max(1, likely_size(nest.extent(axis))) for axis in range(nest.rank)]


class DeviceScript(Script):
    def __init__(self, device: Gpu) -> None:
        super().__init__()
        self.device = device

    def tile_to_blocks(self, stages: list[SSAValue], sizes: Sequence[int], threads: int) -> list[SSAValue]:
        """Make one grid of the tiles, and of any loops that were made since the last grid."""
        if len(stages) == 1 and any(sizes):
            stages = self.tile(transform.TileUsingForallOp, stages, sizes)
        else:  # a producer joins one loop at a time
            for axis, size in enumerate(sizes):
                stages = (
                    self.tile(transform.TileUsingForallOp, stages, [0] * axis + [size]) if size else stages
                )
        self.map_to_blocks(threads)
        return stages

    def map_to_blocks(self, threads: int) -> None:
        loops, self.loops = self.loops, []
        if len(loops) > 1:
            loops = self.step(transform.MergeHandlesOp, loops, ["loops"])
        if loops:
            grid = self.step(transform.MapForallToBlocksOp, loops, ["grid"])
            self.step(
                transform.MapNestedForallToThreadsOp, grid, ["grid"], block_dims=kernel.integers(threads)
            )

    def distribute(self, stage: SSAValue, layout: Layout) -> None:
        sizes = {"num_threads": kernel.integers(*layout.threads)}
        if any(width > 1 for width in layout.widths):
            sizes["vector_sizes"] = kernel.integers(*layout.widths)
        numbers = {"unroll": layout.unroll * (layout.unroll > 1), "resident": layout.resident}
        self.step(transform.WarpDistributeOp, [stage], (), numbers, **sizes)

    def combine_partials(self, results: Sequence[int], parts: int) -> None:
        """Schedule what a split reduction has left: `parts` partial results, each of this shape."""
        block = min(DEFAULT_THREADS, self.device.most_threads)
        # They are in cache, so many blocks matter more than whole sectors.
        side_by_side = max(math.prod(results) // PROCESSORS, block // power_of_two_above(parts), 1)
        side_by_side = min(block, power_of_two_above(side_by_side)) if results else 1
        threads = (block // side_by_side, *spread(results, side_by_side))
        combiners, self.combiners = self.combiners, []
        for handle in combiners:
            (tiled,) = self.tile_to_blocks([handle], [0, *threads[1:]], block)
            self.distribute(tiled, Layout(threads, (1,) * len(threads), unroll=4))
