"""Treats lanes one after another, through dense copies of those that are strided."""

from collections.abc import Callable

from fusile.lowlevel.code import I1, Value, Variable
from fusile.lowlevel.machines import CACHE_LINE
from fusile.runtime.native.records import leave_if
from fusile.targets.cpu.sorting import positions, values
from fusile.targets.cpu.sorting.writer import Writer

GROUP = 8  # strided lanes that are copied together, since neighbours share cache lines


def is_strided(w: Writer) -> Value:
    return w.source.strides[-1].ne(1) | w.code.const(I1, w.routine.has_places)


def each_lane(w: Writer, position: Variable, stop: Value) -> None:
    code, kind = w.code, w.routine.kind
    gathers = is_strided(w)
    scatters = code.const(I1, 0) if kind == "select" else w.target.strides[-1].ne(1)
    # Copies lie an odd number of lines apart, so that they do not compete for the same sets of the cache.
    data_bytes = (gathers | int(kind == "select")).select(
        w.length * w.keys.size + (CACHE_LINE - 1) & -CACHE_LINE, 0
    )
    order_bytes = scatters.select(w.length * 8, 0) if w.routine.gives_positions else 0
    pitch = (data_bytes + order_bytes + (CACHE_LINE - 1) & -CACHE_LINE) | CACHE_LINE
    most = ((gathers | scatters) & (stop - position.get() >= GROUP)).select(code.word(GROUP), 1)
    with w.scratch(most * pitch) as scratch, code.forever() as done:
        first = position.get()
        leave_if(first >= stop, done)
        count = (stop - first >= GROUP).select(most, 1)
        results = scratch.at(data_bytes) if w.routine.gives_positions else scratch
        with code.when(gathers):
            _in_groups(w, count, lambda size: _gather(w, first, size, scratch, pitch))
        with code.range(0, count) as place:
            (target, source), copy = w.lanes_at(first + place), scratch.at(place * pitch)
            data = gathers.select(copy, source.pointer)
            if kind == "select":
                values.select(w, target, data, copy)
            else:
                _reorder(w, data, scatters.select(results.at(place * pitch), target.pointer))
        if kind != "select":
            with code.when(scatters):
                _in_groups(w, count, lambda size: _scatter(w, first, size, results, pitch))
        position.set(first + count)


def _reorder(w: Writer, data: Value, order: Value) -> None:
    match w.routine.kind:
        case "sort":
            values.sort(w, data)
        case "partition":
            values.partition(w, data)
        case "argsort":
            (positions.stable_argsort if w.routine.stable else positions.argsort)(w, data, order)
        case "argsort_from":
            positions.argsort_from(w, data, order)
        case _:
            positions.count_up(w, order)
            values.partition(w, data, order)


def _in_groups(w: Writer, count: Value, copy: Callable[[int], None]) -> None:
    if w.routine.rank == 1:
        copy(1)
        return
    with w.code.either(count.eq(GROUP)) as (together, alone):
        with together:
            copy(GROUP)
        with alone:
            copy(1)


def _gather(w: Writer, first: Value, count: int, copies: Value, pitch: Value) -> None:
    pairs = [(copies.at(pitch * place), w.lanes_at(first + place)[1]) for place in range(count)]
    with w.code.range(0, w.length) as index:
        elements = [w.element(source, index).load(source.type) for _, source in pairs]
        for (copy, _), element in zip(pairs, elements):
            w.write(copy, index, element)


def _scatter(w: Writer, first: Value, count: int, copies: Value, pitch: Value) -> None:
    pairs = [(copies.at(pitch * place), w.lanes_at(first + place)[0]) for place in range(count)]
    with w.code.range(0, w.length) as index:
        for copy, target in pairs:
            target.at(index).store(w.read(copy, index, 1, target.type))
