"""For a cluster, says what is split, broadcast and combined, and how many bytes that moves."""

import math
from collections.abc import Iterable
from typing import Any

from dask.utils import format_bytes
from xdsl.ir import Operation

from fusile.analysis.steps import is_ending
from fusile.cluster import loops
from fusile.cluster.frames import Pointer
from fusile.cluster.graphs import FAN_IN, Pass
from fusile.cluster.interpreting import Interpreter, Transfer
from fusile.cluster.session import Handover
from fusile.cluster.values import Memory, Value
from fusile.cluster.windows import Number
from fusile.dialects import array
from fusile.dialects.host import position_of
from fusile.errors import Position
from fusile.explain.pages.findings import Findings

_REHEARSED_TRIPS = 3
_NOT_TIMED = "Kernels on workers are not timed; Dask's dashboard shows their tasks."


class Enough(Exception):
    """A rehearsal cannot tell what comes next."""


class Recording(Interpreter):
    """Finishes each trip's work within it, and notes which part of the session's log that is."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.last_trips: dict[Position, slice] = {}
        self._starts: dict[Operation, int] = {}

    def loop(self, op: array.LoopOp) -> Transfer:
        self._mark(op)
        return super().loop(op)

    def end_of_trip(self, op: array.LoopOp, serial: int) -> None:
        super().end_of_trip(op, serial)
        start, position = self._starts[op], position_of(op)
        self._mark(op)
        if position is not None and any(isinstance(each, Pass) for each in (self.session.log or [])[start:]):
            self.last_trips[position] = slice(start, self._starts[op])

    def _mark(self, op: array.LoopOp) -> None:
        if self.session.deferred:
            self.session.settle()
        self._starts[op] = len(self.session.log or ())


class Rehearsal(Recording):
    """Runs no task. Where the data would decide, it passes each check and stays a few trips in each loop."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._trips: list[int] = []

    def holds(self, op: array.CheckOp | array.IfOp) -> bool:
        holds = super().holds(op)
        if not self.session.log:
            return holds
        if isinstance(op, array.CheckOp):
            return True
        is_late = bool(self._trips) and self._trips[-1] >= _REHEARSED_TRIPS - 1
        return is_late if _leaves_loop(op) else not is_late and not isinstance(op.body.last_op, array.LeaveOp)

    def trips(self, op: array.LoopOp) -> int:
        return min(super().trips(op), _REHEARSED_TRIPS)

    def loop(self, op: array.LoopOp) -> Transfer:
        self._trips.append(0)
        try:
            return super().loop(op)
        finally:
            self._trips.pop()

    def end_of_trip(self, op: array.LoopOp, serial: int) -> None:
        super().end_of_trip(op, serial)
        self._trips[-1] += 1

    def operation(self, op: Operation) -> Transfer | None:
        try:
            return super().operation(op)
        except (IndexError, ValueError, TypeError, MemoryError):  # zeros have given a wrong index or size
            if not self.session.log:
                raise
            raise Enough from None

    def compiled_trips(self, op: array.LoopOp) -> Transfer:
        if not loops.runs_on_workers(self.frame, op, self.program.liveness):
            raise Enough
        return super().compiled_trips(op)


def _leaves_loop(op: array.IfOp) -> bool:
    last, outer, inner_labels = op.body.last_op, op.parent_op(), set()
    while outer is not None and not isinstance(outer, array.LoopOp):
        inner_labels |= {outer.form.label} if isinstance(outer, array.ScopeOp) else set()
        outer = outer.parent_op()
    if outer is None or not isinstance(last, array.JumpOp):
        return outer is not None and last is not None and is_ending(last)
    return last.form.label not in (*inner_labels, outer.form.label)


def values_among(*groups: Iterable[Any]) -> list[Value]:
    memories = (each.memory if isinstance(each, Pointer) else each for group in groups for each in group)
    return [each.captured() for each in memories if isinstance(each, Memory)]


def _described(value: Value) -> str:
    name = value.name or (f"line {value.position.line}'s" if value.position else "a local")
    return f"{name} {'x'.join(map(str, value.shape)) or 'scalar'} {value.dtype}"


def _listed(values: Iterable[Value]) -> str:
    return ", ".join(f"{_described(each)} ({_size(each.nbytes)})" for each in values)


def _size(count: int) -> str:
    return str(format_bytes(count))


def _inputs(run: Pass, *, split: bool) -> list[Value]:
    return [each for each in run.arguments if isinstance(each, Value) and bool(each.split) == split]


def _broadcast(run: Pass) -> int:
    numbers = sum(each.value.nbytes for each in run.arguments if isinstance(each, Number))
    return sum(each.nbytes for each in _inputs(run, split=False)) + numbers + len(run.program.snapshot)


def _combining_tasks(partitions: int) -> int:
    groups = math.ceil(partitions / FAN_IN)
    return 0 if partitions == 1 else groups + _combining_tasks(groups)


def bytes_moved(event: Pass | Handover, workers: int) -> int:
    """The most bytes that an event moves. A partial result that is combined where it was made stays put."""
    if isinstance(event, Handover):
        return event.nbytes
    partitions = len(event.rows.counts)
    partials = sum(each.nbytes for each in event.results if not each.split)
    return _broadcast(event) * min(workers, partitions) + partials * (
        partitions + _combining_tasks(partitions)
    )


def _pipeline_notes(number: int, run: Pass, workers: int) -> list[str]:
    partitions, partials = len(run.rows.counts), [each for each in run.results if not each.split]
    shared = _broadcast(run) - sum(each.nbytes for each in _inputs(run, split=False))
    code = f"IR and scalars ({_size(shared)})"
    parts = {
        "split": _listed(_inputs(run, split=True)),
        "broadcast": ", ".join(filter(None, [_listed(_inputs(run, split=False)), code])),
        "combined": partials and f"{_listed(partials)}, by a tree of {_combining_tasks(partitions)} more",
        "left on the workers": _listed(each for each in run.results if each.split),
        "moves": f"at most {_size(bytes_moved(run, workers))}",
    }
    return [
        f"pipeline {number}: {partitions} tasks",
        *(f"  {name}: {text}" for name, text in parts.items() if text),
    ]


def findings(name: str, recording: Recording, workers: int) -> Findings:
    log, notes = recording.session.log or [], dict[tuple[str, int], dict[Any, list[str]]]()

    def note(position: Position | None, key: Any, *lines: str) -> None:
        if position is not None:
            notes.setdefault(position[:2], {}).setdefault(key, list(lines))

    numbers: dict[Any, int] = {}
    for event in log:
        if isinstance(event, Handover):
            moved = f", which moves up to {_size(event.nbytes)}" if event.nbytes else ""
            note(event.position, event.what, event.what + moved)
            continue
        key = event.program.key, tuple(each.position for each in event.results)
        number = numbers.setdefault(key, len(numbers) + 1)
        note(event.members[-1].position, key, *_pipeline_notes(number, event, workers))
        for member in event.members:
            note(member.position, key, f"in pipeline {number}")
    for position, span in recording.last_trips.items():
        passes = [each for each in log[span] if isinstance(each, Pass)]
        moved = _size(sum(bytes_moved(each, workers) for each in log[span]))
        tasks = sum(len(each.rows.counts) for each in passes)
        note(
            position, "trip", f"loop on the client: {tasks} pipeline tasks and at most {moved} moved per trip"
        )
    count = f"{len(numbers)} pipeline{'s' * (len(numbers) != 1)}"
    joined = {place: [line for lines in found.values() for line in lines] for place, found in notes.items()}
    return Findings(name, f"{count}, on {workers} worker{'s' * (workers != 1)}", joined, measured=_NOT_TIMED)
