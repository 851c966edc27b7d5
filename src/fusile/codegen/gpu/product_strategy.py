"""The script for a product: operands pass through shared memory, and each thread sums a tile in registers."""

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from fusile.codegen.gpu import layouts
from fusile.codegen.gpu.blocks import DEFAULT_THREADS
from fusile.codegen.gpu.layouts import Layout, power_of_two_above
from fusile.codegen.gpu.products import contraction_of, is_plain_product
from fusile.codegen.gpu.writing import PROCESSORS, DeviceScript, extents_of
from fusile.codegen.scripts import is_shared
from fusile.dialects import kernel, scalar, transform
from fusile.dialects.kernel import Structured
from fusile.lowlevel.gpus import CUDA

_LEAST_RESULTS = 64  # of one matrix
_MOST_OPERANDS = 6
_LARGEST_SIDE = 128
_REGISTER_TILE_BYTES = 256
_SLAB_BYTES, _MOST_SLAB = 64, 32  # of the summed axis, in shared memory at a time
_LEAST_SPLIT_DEPTH = 256  # for each part
_LARGE = 1 << 28  # multiplications: from here on, the library gains more than a fused epilogue would
_LEAST_LIBRARY_SIDE = 128


def is_worth_tiling(nest: Structured) -> bool:
    found, extents = contraction_of(nest), extents_of(nest)
    return (
        found is not None
        and len(nest.maps) <= _MOST_OPERANDS
        and extents[found.rows] * extents[found.columns] >= _LEAST_RESULTS
    )


class ProductStrategy:
    def __init__(
        self, script: DeviceScript, nests: Sequence[Structured], handles: Sequence[SSAValue]
    ) -> None:
        """The product comes first, and then the kernel's later stages."""
        self.script, self.nests, self.handles, self.nest = script, nests, handles, nests[0]
        found = contraction_of(self.nest)
        assert found is not None
        self.axes, self.extents = found, extents_of(self.nest)
        self.item = sum(scalar.dtype_of(self.nest.op.operands[n].type).itemsize for n in self.nest.outputs)
        self.block = min(DEFAULT_THREADS, script.device.most_threads)

    def _blocks(self, rows: int, columns: int) -> int:
        *batch, m, n = self.extents[: self.axes.columns + 1]
        return math.prod(batch) * -(-m // rows) * -(-n // columns)

    def _tile(self) -> tuple[int, int]:
        """As large as the registers allow, unless that leaves processors idle."""
        m, n, _ = self.axes
        rows, columns = (min(_LARGEST_SIDE, power_of_two_above(self.extents[axis])) for axis in (m, n))
        while rows * columns * max(4, self.item) > self.block * _REGISTER_TILE_BYTES or (
            rows * columns > 64 * 64 and self._blocks(rows, columns) < PROCESSORS
        ):
            rows, columns = (rows // 2, columns) if rows > columns else (rows, columns // 2)
        return rows, columns

    def _layout(self, rows: int, columns: int) -> Layout:
        threads = min(self.block, max(32, rows * columns // 16))
        width = min(4, columns, max(1, layouts.WIDEST_ACCESS // self.item))
        across = min(16, threads, columns // width)
        down = min(rows, threads // across)
        batch = (1,) * self.axes.rows
        return Layout((*batch, down, min(threads // down, columns // width)), (*batch, 1, width))

    def _epilogue(self) -> int:
        """How many stages work on the product's result element by element."""
        count, rank = 0, self.axes.columns + 1
        for nest in self.nests[1:]:
            if nest.rank != rank or not all(is_shared(self.nests[: count + 2], a) for a in range(rank)):
                break
            count += 1
        return count

    def _is_for_the_library(self) -> bool:
        large = math.prod(self.extents) >= _LARGE and min(self.extents[-3:]) >= _LEAST_LIBRARY_SIDE
        return self.script.device.api == CUDA and large and is_plain_product(self.nest)

    def write(self) -> int:
        """Gives the number of stages that it has scheduled."""
        script, nest, (m, n, k) = self.script, self.nest, self.axes
        rows, columns = self._tile()
        layout, slab = self._layout(rows, columns), min(_MOST_SLAB, max(4, _SLAB_BYTES // self.item))
        parts = min(2 * PROCESSORS // self._blocks(rows, columns), self.extents[k] // _LEAST_SPLIT_DEPTH)
        splits, offered = parts >= 4, self._is_for_the_library()
        stages = list(self.handles[: 1 if splits or offered else 1 + self._epilogue()])
        if offered:
            stages = script.step(transform.CallLibraryOp, stages, ["fallback"])
        if splits:
            stages = script.tile(transform.SplitReductionOp, stages, [0] * k + [slab], max_tiles=parts)
        product, *epilogue = script.tile_to_blocks(
            stages, [1] * m + [rows, columns], math.prod(layout.threads)
        )
        product, drains = self._promote(product, list(nest.outputs), "drains")
        sizes = kernel.integers(*[0] * (n + 1), *[1] * (k - n - 1), slab)
        product, _ = script.step(transform.TileUsingForOp, [product], ["product", "slabs"], tile_sizes=sizes)
        reused = [place for place, axes in enumerate(nest.maps) if k in axes and (m in axes or n in axes)]
        product, loads = self._promote(product, reused, "loads")
        script.step(transform.WarpDistributeOp, [loads])
        for handle in (product, drains, *epilogue):
            script.distribute(handle, layout)
        script.combine_partials(self.extents[: n + 1], parts)
        return len(stages)

    def _promote(self, product: SSAValue, places: list[int], name: str) -> list[SSAValue]:
        return self.script.step(
            transform.PromoteOp, [product], ["product", name], operands_to_promote=kernel.integers(*places)
        )
