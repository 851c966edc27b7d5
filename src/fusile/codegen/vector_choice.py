"""Picks the axis that an operation's vectors run along, their width, and how many are in flight."""

from collections.abc import Iterable
from math import prod

from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import BlockArgument

from fusile.analysis.costs import GATHER, cycles
from fusile.codegen import math
from fusile.codegen.transforms.vectorizing import Vectors, row_axis
from fusile.dialects import kernel, scalar
from fusile.dialects.kernel import Size, Structured
from fusile.lowlevel.machines import Machine

_UNKNOWN_SIZE = 256
LONG_CHAIN = 12  # instructions in one function: its latency needs other vectors to hide behind
MOST_WOVEN = 8  # vectors that are shuffled into one contiguous store
_LIGHT_FOLD = 8  # instructions
_ROWS_AT_ONCE, _MANY_ROWS = 4, 256


def likely_size(size: Size) -> int:
    if isinstance(size, int):
        return size
    if isinstance(size, BlockArgument) and isinstance(function := size.block.parent_op(), func.FuncOp):
        sizes = function.attributes.get(kernel.LIKELY_SIZES)
        return (isinstance(sizes, DenseArrayBase) and int(sizes.get_values()[size.index])) or _UNKNOWN_SIZE
    constant = scalar.constant_value(size)
    if constant is None and isinstance(size.owner, arith.MinSIOp):
        return likely_size(size.owner.lhs)
    return _UNKNOWN_SIZE if constant is None else int(constant)


def likely_points(nest: Structured, axes: Iterable[int]) -> int:
    return prod(likely_size(nest.extent(axis)) for axis in axes)


def costs(nest: Structured) -> list[int]:
    """Vector instructions, for each operation of the body."""
    meanings = filter(None, map(scalar.meaning_of, nest.body.ops))
    gathers = [cycles(GATHER) for op in nest.body.ops if isinstance(op, memref.LoadOp)]
    return [math.cost(meaning.name, meaning.operands[-1]) for meaning in meanings] + gathers


def item_size(nest: Structured) -> int:
    """The bytes of the widest value, which sets how many lanes fit a register."""
    values = [*nest.body.args, *(result for op in nest.body.ops for result in op.results)]
    dtypes = [scalar.dtype_of(value.type) for value in values]
    return max(
        4 if dtype == "float16" else dtype.itemsize // (2 if dtype.kind == "c" else 1) for dtype in dtypes
    )


def _is_woven(nest: Structured, axis: int) -> bool:
    """Whether the result's gaps along the axis are filled by a short last axis, as in `y[i, g]` for g < 3.

    The vectors for each `g` are then shuffled together, or *woven*, into one contiguous store.
    """
    last, extent = nest.rank - 1, nest.extent(nest.rank - 1)
    if axis == last or any(nest.reduced) or len(nest.outputs) > 1 or not isinstance(extent, int):
        return False
    steps = dict(zip(nest.maps[-1], kernel.known_strides(nest.op.operands[-1])))
    is_plain = (
        scalar.dtype_of(nest.op.operands[-1].type).kind != "c" and max(costs(nest), default=0) < LONG_CHAIN
    )
    return is_plain and 1 < extent <= MOST_WOVEN and (steps.get(axis), steps.get(last)) == (extent, 1)


def _streams(nest: Structured, axis: int) -> tuple[int, int]:
    """How many operands are contiguous along the axis, and how many are strided."""
    steps = [
        kernel.known_strides(buffer)[axes.index(axis)]
        for buffer, axes in zip(nest.op.operands, nest.maps)
        if axis in axes
    ]
    contiguous = sum(step in (1, -1, 0) for step in steps) + _is_woven(nest, axis)
    return contiguous, len(steps) - contiguous


def choose(nest: Structured, machine: Machine) -> Vectors:
    if nest.is_ordered or nest.has_loops or nest.routine or not nest.rank:
        return Vectors()
    lanes, body = machine.vector_bytes // item_size(nest), costs(nest)

    def time_per_point(axis: int) -> float:
        extent = max(1, likely_size(nest.extent(axis)))
        contiguous, strided = _streams(nest, axis)
        trip = sum(body) + contiguous + strided * lanes
        ending = (4 + 3 * lanes.bit_length() * len(nest.accumulators)) if nest.reduced[axis] else 6
        if any(nest.reduced) and not nest.reduced[axis]:
            ending = 1  # the reduction's loops are inside the vector loop
        leaves_the_line = 0 if axis == nest.rank - 1 or likely_size(nest.extent(nest.rank - 1)) <= 8 else 4
        return (-(-extent // lanes) * trip + ending) / extent + leaves_the_line

    axis = min(reversed(range(nest.rank)), key=time_per_point)
    contiguous, strided = _streams(nest, axis)
    if (
        time_per_point(axis) >= sum(body) + contiguous + strided + 2 * len(nest.accumulators) - 0.5
        and max(body, default=0) < LONG_CHAIN
    ):
        return Vectors()
    return Vectors(axis, lanes, _unroll(nest, body, lanes, likely_size(nest.extent(axis)) // lanes, strided))


def along_rows(nest: Structured, machine: Machine) -> Vectors:
    """For an operation whose operands will all be contiguous along its last axis."""
    axis, lanes = nest.rank - 1, machine.vector_bytes // item_size(nest)
    return Vectors(
        axis, lanes, _unroll(nest, costs(nest), lanes, min(4, likely_size(nest.extent(axis)) // lanes), 0)
    )


def with_rows(nest: Structured, vectors: Vectors) -> Vectors:
    """Several rows at once, if their reduction is so light that it waits on memory."""
    axis, body = vectors.axis, costs(nest)
    outer = None if axis is None else row_axis(nest, axis)
    if axis is None or outer is None or outer > axis or _streams(nest, axis)[1] or sum(body) > _LIGHT_FOLD:
        return vectors
    if len(nest.outputs) > 1 or vectors.unroll < 4 or likely_size(nest.extent(outer)) < _MANY_ROWS:
        return vectors
    return vectors._replace(unroll=2, rows=_ROWS_AT_ONCE)


def _unroll(nest: Structured, body: list[int], lanes: int, vectors: int, strided: int) -> int:
    is_complex = any(scalar.dtype_of(value.type).kind == "c" for value in nest.body.args)
    if strided or is_complex or sum(body) > 400:
        return 1
    waits = len(nest.accumulators) in (1, 2) or max(body, default=0) >= LONG_CHAIN
    is_light = sum(body) <= 8 and vectors >= 64  # the loop's own instructions would weigh as much as its body
    wanted = 4 if waits else 2 if nest.accumulators or is_light else 1
    while wanted > 1 and (wanted > vectors or wanted * lanes > 128):
        wanted //= 2
    return wanted
