"""What workers run of a loop that holds no pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from fusile.cluster.tasks import Operand, Program, at_line
from fusile.cluster.windows import Cells
from fusile.errors import Position
from fusile.operations import DType
from fusile.runtime.buffers import Buffer


class Left(Exception):
    """The program has taken one of its exits."""

    def __init__(self, way_out: int, words: Sequence[Any]) -> None:
        super().__init__(way_out, words)
        self.way_out, self.words = way_out, words


def take_exit(way_out: int, *words: Any) -> NoReturn:
    raise Left(way_out, words)


def pointing(cells: Cells, start: int, dtype: DType) -> Buffer:
    """`start` counts bytes."""
    return Buffer(cells).moved(start // dtype.itemsize, dtype)


@dataclass(frozen=True)
class Address:
    array: int
    start: int  # in bytes
    row: int  # the elements in a row, if the task has only its partition's
    dtype: DType


@dataclass(frozen=True)
class Loop:
    program: Program
    arrays: tuple[Operand, ...]
    constants: tuple[Cells, ...]
    arguments: tuple[Any, ...]  # the counter and the carried values come first
    ways_out: tuple[tuple[DType, ...], ...]
    passed: tuple[int, ...]  # the arrays that each partition writes and hands to the next
    stored: tuple[int, ...]  # those of which it writes its own rows
    partitions: int
    position: Position | None


def run_trips(
    loop: Loop, extents: Sequence[int], span: Sequence[int], before: Any, *inputs: Any
) -> tuple[Any, ...]:
    """The state, and each stored array. A state has the way out, all ways' values and the passed arrays.

    After a failed check, its `Left` stands for the way out, so that the writes before it are not lost.
    `span` is the partition's first row, and the trips at which to start and stop.
    """

    def cells(number: int, operand: Operand) -> Cells:
        if before is not None and number in loop.passed:
            return np.array(before[loop.passed.index(number) - len(loop.passed)]).reshape(-1)
        found = operand.cells((*inputs, loop.constants), extents)
        return found.copy() if number in (*loop.passed, *loop.stored) else found

    def argument(each: Any) -> Any:
        if not isinstance(each, Address):
            return each
        return pointing(arrays[each.array], each.start - span[0] * each.row * each.dtype.itemsize, each.dtype)

    def shaped(numbers: Sequence[int]) -> list[Cells]:
        return [arrays[number].reshape(loop.arrays[number].sized(extents)) for number in numbers]

    try:
        with at_line(loop.position):
            arrays = [cells(*each) for each in enumerate(loop.arrays)]
            if before is not None and before[0]:  # an earlier partition has left the loop
                return before, *shaped(loop.stored)
            arguments, carried = [*map(argument, loop.arguments)], len(loop.ways_out[0])
            arguments[: 1 + carried] = span[1], *(before or arguments)[1 : 1 + carried]
            way, *values = loop.program(loop.partitions, [*arguments, span[2]])
    except Left as failure:
        return (failure.with_traceback(None), *shaped(loop.passed)), *shaped(loop.stored)
    slots = (
        dtype.type(values[place] if number == way else 0)
        for number, dtypes in enumerate(loop.ways_out)
        for place, dtype in enumerate(dtypes)
    )
    return (np.int64(way), *slots, *shaped(loop.passed)), *shaped(loop.stored)


def state_of(result: tuple[Any, ...]) -> Any:
    return result[0]


def last_of(*states: Any) -> Any:
    return next((state for state in states if isinstance(state[0], Left)), states[-1])


def checked(state: Any) -> Any:
    if isinstance(state[0], Left):
        raise state[0]
    return state
