"""Turns a call of a sorting routine into a function that shares its lanes among threads."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from fusile.analysis import costs
from fusile.analysis.sizes import estimate
from fusile.dialects import array
from fusile.dialects.array import Scalar, View, dtype_of
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I1, I32, I64, PTR, Code, Value, Variable, new_module
from fusile.lowlevel.machines import Machine
from fusile.runtime.native.records import function_address, leave_if, return_if
from fusile.targets.cpu.sorting import lanes, merging, networks, values
from fusile.targets.cpu.sorting.writer import Routine, Writer

_TILE_POINTS = costs.LOOP_TILE // costs.SORTED_ELEMENT
_SHORTEST_RUN = 12  # that is unlikely to be there by chance
_FEWEST_GROUPS = 8  # with fewer, it is better to have tiles for every thread


def call_of(op: array.CallOp) -> tuple[Routine, list[Any]]:
    """The routine, and the items of its words that follow the thread count."""
    (target,), name, (source, *others), text = op.form
    assert isinstance(source, View)
    options, kind = ast.literal_eval(text), name.removeprefix(array.SORTING)
    views = _as_lanes(target, source, options["axis"])
    rank = (len(views[0]) - 1) // 2
    routine = Routine(kind, dtype_of(source), rank, options.get("stable", False), len(others) > 1)
    return routine, [*views[0], *views[1], *others]


def _as_lanes(target: View, source: View, along: int) -> list[list[array.Pointer | Scalar]]:
    """The words of both views, with the sorted axis last. The others go by stride, and merge if they can."""
    pair = target, source
    others = [number for number, extent in enumerate(source.shape) if number != along and extent != 1]
    axes: list[tuple[Poly, list[Poly]]] = []
    for number in sorted(others, key=lambda number: -abs(estimate(source.strides()[number]))):
        extent, steps = source.shape[number], [view.strides()[number] for view in pair]
        if axes and axes[-1][1] == [step * extent for step in steps]:
            extent *= axes.pop()[0]
        axes.append((extent, steps))
    return [
        [
            array.Pointer.to(view),
            *(*(extent for extent, _ in axes), view.shape[along]),
            *(*(steps[side] for _, steps in axes), view.strides()[along]),
        ]
        for side, view in enumerate(pair)
    ]


def sources_in(module: ModuleOp, machine: Machine) -> dict[str, Callable[[], str]]:
    """What writes each routine that the program needs, by its symbol."""
    routines = [call_of(op)[0] for op in walk(module) if array.is_sorting(op)]
    merged = [each.merged for each in routines if each.merged is not None]
    return {
        **{each.symbol: partial(_source, each, machine) for each in routines},
        **{merging.symbol(dtype): partial(merging.source, dtype) for dtype in merged},
    }


def _source(routine: Routine, machine: Machine) -> str:
    module = new_module()
    task = Code(module, "tiles", I32, [PTR, I64, I64], exported=False)
    _tiles(Writer(task, routine, machine, task.arguments[0]), *task.arguments[1:])
    code = Code(module, routine.symbol, I32, [PTR])
    (words,) = code.arguments
    w = Writer(code, routine, machine, words)
    count, tile = _lane_count(w), _tile_lanes(w)
    return_if(count.eq(0) | w.length.eq(0), 0)
    with code.when(count <= tile):
        code.ret(code.call("tiles", I32, words, code.word(0), code.word(1)))
    tiles = (count + tile - 1) / tile
    code.ret(code.call("fusile_parallel_for", I32, function_address(code, "tiles"), words, tiles, w.threads))
    return str(module)


def _lane_count(w: Writer) -> Value:
    count = w.code.word(1)
    for extent in w.source.shape[:-1]:
        count *= extent
    return count


def _has_blocks(w: Writer) -> bool:
    return w.routine.rank > 1 and not w.routine.kind.endswith("partition")


def _tile_lanes(w: Writer) -> Value:
    if w.routine.rank == 1:
        return w.code.word(1)
    count = _TILE_POINTS / w.length.max(1) + 1
    group = (_lane_count(w) >= _FEWEST_GROUPS * lanes.GROUP).select(w.code.word(lanes.GROUP), 1)
    unit = networks.suits(w).select(networks.block_width(w), group) if _has_blocks(w) else group
    return count + unit - 1 & -unit


def _tiles(w: Writer, first: Value, last: Value) -> None:
    code, tile = w.code, _tile_lanes(w)
    position, stop = code.variable(first * tile), (last * tile).min(_lane_count(w))
    if _has_blocks(w):
        is_wanted = networks.suits(w) & (stop - position.get() >= networks.FEWEST_LANES)
        with code.when(is_wanted), code.when(~_looks_sorted(w, position.get())):
            _blocks(w, position, stop)
    with code.when(position.get() < stop):
        lanes.each_lane(w, position, stop)
    w.finish()


def _looks_sorted(w: Writer, number: Value) -> Value:
    """Judges by one lane. Sorted input is no help to a network, but is to a stable sort and to `argsort`."""
    is_sorted = w.code.variable(w.code.const(I1, 0))
    if w.routine.stable or w.routine.gives_positions:
        with w.code.when(~lanes.is_strided(w) & (w.length >= _SHORTEST_RUN)):
            descents = values.descents(w, w.lanes_at(number)[1].pointer, w.length)
            is_sorted.set(descents.eq(0) | descents.eq(w.length - 1) if w.routine.stable else descents.eq(0))
    return is_sorted.get()


def _blocks(w: Writer, position: Variable, stop: Value) -> None:
    """After one block has met ties that it cannot order, the next is likely to, so none is tried."""
    with w.scratch(networks.block_bytes(w)) as scratch, w.code.forever() as done:
        count = (stop - position.get()).min(networks.block_width(w))
        leave_if(count < networks.FEWEST_LANES, done)
        leave_if(~networks.Block(w, scratch, position.get(), count).run(), done)
        position.set(position.get() + count)
