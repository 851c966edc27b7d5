"""Loops that hold no pipeline, as machine code: on the workers if they can be, or else on the client."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from fusile.analysis.liveness import Liveness
from fusile.analysis.saving import STATEMENTS
from fusile.cluster import trips
from fusile.cluster.frames import Frame, Pointer
from fusile.cluster.loop_parts import LoopPart, boundary_of, loop_part, placeholder, written_memories
from fusile.cluster.remote_loops import RemoteLoop
from fusile.cluster.splitting import localise
from fusile.cluster.values import Value
from fusile.dialects import array
from fusile.dialects.array import BufferType, View, dtype_of
from fusile.dialects.walking import walk
from fusile.passes.split.outlining import WayOut
from fusile.runtime import signature as sig
from fusile.runtime.buffers import Buffer

_FEW_TRIPS = 16  # the client takes so many, and fetches just the rows that they read


def _is_split(item: Any) -> bool:
    return isinstance(item, Pointer) and item.memory.is_split


def split_values(frame: Frame, op: array.LoopOp, liveness: Liveness) -> list[Value]:
    """Those that the loop uses. Its counter and carried values are in the frame."""
    items: Iterable[Any] = map(frame.values.get, liveness.last_users(op.body))
    return [item.memory.value for item in items if _is_split(item)]


def walks_rows(frame: Frame, op: array.LoopOp, trips: int, liveness: Liveness) -> bool:
    """Whether it is plain that the loop goes through a split array a little at a time."""
    totals = [value.split.rows.total for value in split_values(frame, op, liveness) if value.split]
    nested = list(walk(op.body))
    if not totals or (trips <= _FEW_TRIPS and not any(isinstance(each, array.LoopOp) for each in nested)):
        return False
    accesses = (
        view for each in nested if isinstance(each, STATEMENTS) for view in array.accesses_in(each.form)
    )
    return all(
        all(atom in frame.values for atom in extent.atoms())
        and not any(total <= 2 * frame.integer(extent) <= 2 * total for total in totals)
        for view in accesses
        if isinstance(view, View)
        for extent in view.shape
    )


def runs_on_workers(frame: Frame, op: array.LoopOp, liveness: Liveness) -> bool:
    """Not if it has no split array, if it may print, or if it makes arrays that outlive it."""
    boundary = boundary_of(op, liveness)
    results = (value for way in boundary.ways_out for value in way.values)
    return (
        any(_is_split(frame.values.get(value)) for value in boundary.arguments)
        and not any(isinstance(value.type, BufferType) for value in results)
        and all(each.form.targets for each in walk(op) if isinstance(each, array.CallOp))
    )


def run(
    frame: Frame, op: array.LoopOp, exits: Sequence[sig.Exit], liveness: Liveness, parts: dict[Any, LoopPart]
) -> tuple[WayOut, list[Any]]:
    """The trips that are left. The counter and the carried values are in the frame."""
    if op not in parts:
        parts[op] = loop_part(op, exits, liveness, frame.session.threads)
    boundary = parts[op].boundary
    items = [frame.resolved(frame.item(value)) for value in boundary.arguments]
    stop = 0 if op.form.trips is None else frame.integer(op.form.trips)
    if runs_on_workers(frame, op, liveness):
        number, values = RemoteLoop(frame, op, parts[op], items).run(stop)
    else:
        number, values = _on_client(frame, parts[op], items, stop)
    return boundary.ways_out[number], values


def _on_client(frame: Frame, part: LoopPart, items: list[Any], stop: int) -> tuple[int, list[Any]]:
    boundary, _, program = part
    session, memories = frame.session, [item.memory for item in items if isinstance(item, Pointer)]
    localise(session, memories)
    for memory in written_memories(frame, part):
        session.writable(memory)

    def argument(value: SSAValue, item: Any) -> Any:
        if isinstance(item, Pointer):
            return trips.pointing(item.memory.readable(), item.start, dtype_of(value))
        return item if item is not None else placeholder(value)

    def result(value: SSAValue, item: Any) -> Any:
        if not isinstance(item, Buffer):
            return dtype_of(value).type(item)
        address = item.memory.ctypes.data + item.start * item.dtype.itemsize
        for memory in memories:
            if np.may_share_memory(cells := memory.readable(), item.memory):
                return Pointer(memory, address - cells.ctypes.data)
        memories.append(session.memory(item.dtype, item.memory.shape, cells=item.memory))
        return Pointer(memories[-1], address - item.memory.ctypes.data)

    number, *values = program(1, [*map(argument, boundary.arguments, items), stop])
    return number, [*map(result, boundary.ways_out[number].values, values)]
