"""Writes the `transform` script for a kernel on a CPU.

The last stage is cut into tiles along its outer axis, and every other stage joins its loop. Tile sizes
depend on extents alone, so results do not depend on the number of threads.
"""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.transform import MatchOp, NamedSequenceOp, YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from fusile.codegen import vector_choice
from fusile.codegen.transforms.vectorizing import Vectors
from fusile.codegen.vector_choice import likely_size
from fusile.dialects import kernel, transform
from fusile.dialects.kernel import Structured
from fusile.dialects.transform import HANDLE
from fusile.lowlevel.machines import Machine

_TILE_WORK = 24_000  # instructions; a few microseconds, so that handing a tile to a thread pays
_SMALLEST_TILE = 512  # points
_ROWS_PER_ACCUMULATION = 8  # rows that a column reduction folds in registers, each a stream of its own
_MOST_PARTIAL_ROWS = 64
_LEAST_ROWS_PER_PARTIAL = 32
_WIDE = 4096  # columns: enough to share among threads instead of the rows


class _Script:
    def __init__(self) -> None:
        self.block = Block(arg_types=[HANDLE])
        self.root = self.block.args[0]
        self.root.name_hint = "kernel"

    def step(
        self, kind: type[Operation], operands: Sequence[SSAValue], names: Sequence[str] = (), numbers: dict[str, int] | None = None,
        **properties: Attribute,
    ) -> list[SSAValue]:
        attributes: dict[str, Attribute] = {key: IntegerAttr(number, 64) for key, number in (numbers or {}).items() if number}
        op = kind.create(operands=operands, result_types=[HANDLE] * len(names), properties=properties, attributes=attributes)
        self.block.add_op(op)
        for result, name in zip(op.results, names):
            result.name_hint = name
        return list(op.results)

    def match(self, name: str, *kinds: type[Operation]) -> SSAValue:
        return self.step(MatchOp, [self.root], [name], ops=ArrayAttr(StringAttr(kind.name) for kind in kinds))[0]

    def split(self, handle: SSAValue, count: int) -> list[SSAValue]:
        return [handle] if count == 1 else self.step(transform.SplitHandleOp, [handle], ["stage"] * count)

    def tile(self, kind: type[Operation], stages: list[SSAValue], sizes: Sequence[int], **numbers: int) -> list[SSAValue]:
        """Put one loop around all the stages."""
        names = ["tiled", "loop", "combiners"][: 3 if kind is transform.SplitReductionOp else 2]
        last, loop, *_ = self.step(kind, stages[-1:], names, numbers, tile_sizes=kernel.integers(*sizes))
        if len(stages) == 1:
            return [last]
        (producers,) = stages[:1] if len(stages) == 2 else self.step(transform.MergeHandlesOp, stages[:-1], ["producers"])
        fused, _ = self.step(transform.FuseIntoContainingOp, [producers, loop], ["fused", "loop"])
        return [*self.split(fused, len(stages) - 1), last]


def _one_axis(nest: Structured, axis: int, size: int) -> list[int]:
    return [size if each == axis else 0 for each in range(nest.rank)]


def _tile_points(nests: list[Structured], machine: Machine) -> int:
    """Enough work for a thread, yet few enough bytes that the stages find each other's data in cache."""
    item = max(map(vector_choice.item_size, nests))
    widest = [nest for nest in nests if nest.rank == max(each.rank for each in nests)]
    instructions = sum(sum(vector_choice.costs(nest)) + 2 * len(nest.maps) for nest in widest)
    points = _TILE_WORK * (machine.vector_bytes // item) // instructions
    return max(_SMALLEST_TILE, min(points, machine.l1_bytes // (2 * item) if len(nests) > 1 else points))


def _folds_rows(nest: Structured, vectors: Vectors) -> bool:
    """Whether its vectors run across a reduced outer axis, as in a sum of columns."""
    return nest.reduced[0] and vectors.axis is not None and not nest.reduced[vectors.axis]


def write_script(function: func.FuncOp, machine: Machine) -> NamedSequenceOp:
    nests = [nest for op in function.body.block.ops if isinstance(op, linalg.GenericOp) and (nest := Structured.of(op))]
    vectors = [vector_choice.choose(nest, machine) for nest in nests]
    script, last, points = _Script(), nests[-1], _tile_points(nests, machine)
    stages = script.split(script.match("stages", linalg.GenericOp), len(nests))
    # Tiles of a vectorised axis hold whole vectors, so that only the last has a masked tail.
    granule = max(each.lanes * each.unroll if each.axis == 0 and nest.rank == max(n.rank for n in nests) else 1 for nest, each in zip(nests, vectors))
    row_partials = any(nest.reduced[0] and not all(nest.reduced) for nest in nests)
    free = next((axis for axis in range(last.rank) if not last.reduced[axis]), 0)
    if last.is_ordered:
        if len(nests) > 1:
            stages = script.tile(transform.TileUsingForOp, stages, _one_axis(last, 0, granule), min_points=points)
    elif len(nests) == 1 and row_partials and _shares_columns(last, free):
        width = 16 * vectors[0].lanes * vectors[0].unroll if vectors[0].axis == free else 1
        stages = script.tile(transform.TileUsingForallOp, stages, _one_axis(last, free, width), min_points=points, max_tiles=_MOST_PARTIAL_ROWS)
    else:
        kind = transform.SplitReductionOp if last.reduced[0] else transform.TileUsingForallOp
        rows = max(granule, _LEAST_ROWS_PER_PARTIAL) if row_partials else granule
        stages = script.tile(kind, stages, _one_axis(last, 0, rows), min_points=points, max_tiles=_MOST_PARTIAL_ROWS * row_partials)
    for nest, choice in zip(nests, vectors):
        if _folds_rows(nest, choice):
            stages = script.tile(transform.TileUsingForOp, stages, _one_axis(last, 0, _ROWS_PER_ACCUMULATION))
            break
    else:
        if row_partials and len(nests) > 1 and not last.is_ordered:
            stages = script.tile(transform.TileUsingForOp, stages, _one_axis(last, 0, granule), min_points=points)
    if len(nests) > 1:
        script.step(transform.BufferizeOp, [script.root], ["bufferized"])
    for stage, nest, (axis, lanes, unroll) in zip(stages, nests, vectors):
        sizes = kernel.integers(*(lanes if each == axis else 1 for each in range(nest.rank)))
        script.step(transform.VectorizeOp, [stage], numbers={"unroll": unroll * (unroll > 1)}, vector_sizes=sizes)
    if any(nest.reduced[0] for nest in nests):
        script.step(transform.VectorizeOp, [script.match("rest", linalg.GenericOp, linalg.FillOp)])
    script.block.add_op(YieldOp())
    return NamedSequenceOp(function.sym_name.data, ([HANDLE], []), Region(script.block))


def _shares_columns(nest: Structured, axis: int) -> bool:
    """With few rows to fold, or a result too wide to stay in cache, threads take columns instead."""
    columns = 1
    for each in range(nest.rank):
        columns *= 1 if nest.reduced[each] else likely_size(nest.extent(each))
    return likely_size(nest.extent(0)) < 2 * _LEAST_ROWS_PER_PARTIAL or (columns >= _WIDE and likely_size(nest.extent(axis)) >= 256)
