"""What the client knows of a program's arrays: where their cells are, or how they will be computed.

A `Memory` is what the program allocates and writes to. Each write gives it a new `Value`, which never
changes, so a statement may run long after the program has passed it, or more than once.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fusile.cluster.windows import Cells, Window, windows_in
from fusile.errors import Position
from fusile.operations import DType

SMALL = 1 << 20  # bytes that may move freely between the client and the workers

_serials = itertools.count()


@dataclass(frozen=True)
class Rows:
    """How many rows each partition has. A CSR matrix's entries and offsets are cut where its rows are."""

    counts: tuple[int, ...]
    of: Rows | None = None
    are_offsets: bool = False  # each partition has one more than `of`

    @functools.cached_property
    def starts(self) -> tuple[int, ...]:
        return tuple(itertools.accumulate(self.counts, initial=0))

    @property
    def total(self) -> int:
        return self.starts[-1]

    @property
    def family(self) -> Rows:
        """Values of one family can meet in a pipeline."""
        return self.of or self


class Split(NamedTuple):
    axis: int
    rows: Rows


class Blocks(NamedTuple):
    """The tasks that give a value's partitions, or its one copy."""

    graph: Any
    keys: list[Any]
    item: int | str | None = None  # of a task's tuple, or the attribute of its CSR matrix


class Statement(NamedTuple):
    """The form of an operation, with a `Window` for each view. The target's shows the earlier value."""

    kind: str
    form: tuple[Any, ...]
    rows: Rows | None = None  # None unless it runs on each partition
    combine: str | None = None  # what makes one result of the partitions'

    @property
    def inputs(self) -> list[Value]:
        return [each.of for each in windows_in(self.form) if not each.of.is_blank]


@dataclass(eq=False)
class Value:
    """Dense and in C order. With a `split`, so is each partition."""

    dtype: DType
    shape: tuple[int, ...]
    split: Split | None = None
    cells: Cells | None = None  # flat, on the client
    blocks: Blocks | None = None
    reader: Callable[[int, int], Any] | None = None  # gives a task for a range of rows
    statement: Statement | None = None
    position: Position | None = None
    name: str | None = None
    offsets: Value | None = None  # of a CSR matrix's `indptr`: those of each partition by itself
    knows_rows: bool = False  # it is computed from the numbers of its rows
    is_carried: bool = False  # from one trip of a loop to the next
    runs: int = 0  # pipelines that have computed it
    derived: dict[Any, Any] = field(default_factory=dict)  # the same cells in other arrangements
    serial: int = field(default_factory=_serials.__next__)

    @staticmethod
    def known(cells: Any, name: str | None = None) -> Value:
        return Value(cells.dtype, cells.shape, cells=np.ascontiguousarray(cells).reshape(-1), name=name)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_blank(self) -> bool:
        return self.cells is None and not (self.blocks or self.reader or self.statement)

    def like(self, split: Split | None, **contents: Any) -> Value:
        return Value(self.dtype, self.shape, split, position=self.position, name=self.name, **contents)


def next_serial() -> int:
    return next(_serials)


def ancestry(values: Iterable[Value], follow: Callable[[Value], bool] = lambda value: True) -> list[Value]:
    """The values and those that they are computed from, oldest first."""
    found = dict.fromkeys(values)
    pending = list(found)
    while pending:
        if (statement := pending.pop().statement) is not None:
            fresh = [each for each in dict.fromkeys(statement.inputs) if each not in found and follow(each)]
            found.update(dict.fromkeys(fresh))
            pending += fresh
    return sorted(found, key=lambda value: value.serial)


@dataclass(eq=False)
class Memory:
    dtype: DType
    shape: tuple[int, ...]  # outermost first
    value: Value | None = None
    cells: Cells | None = None  # flat; the client may write to these
    is_visible: bool = False  # the cells are the caller's, so `value` is only ever a copy of them
    is_argument: bool = False  # the caller sees what is written to it, even after an error
    is_written: bool = False
    name: str | None = None

    @property
    def is_local(self) -> bool:
        return self.value is None or self.value.cells is not None

    @property
    def is_split(self) -> bool:
        return self.value is not None and self.value.split is not None

    def assign(self, value: Value) -> None:
        self.value, self.cells, self.is_written = value, None, True

    def readable(self) -> Cells:
        if self.cells is None and self.value is not None and self.value.cells is not None:
            return self.value.cells
        return self.writable() if self.cells is None else self.cells

    def writable(self) -> Cells:
        if self.cells is None:
            earlier = None if self.value is None else self.value.cells
            self.cells = np.empty(math.prod(self.shape), self.dtype) if earlier is None else earlier.copy()
        self.value, self.is_written = None, True
        return self.cells

    def captured(self) -> Value:
        """Its present contents, whatever is written later. They are blank if nothing has been written."""
        if self.value is None:
            if self.cells is None:
                return Value(self.dtype, self.shape)
            cells, self.cells = (self.cells.copy(), self.cells) if self.is_visible else (self.cells, None)
            self.value = Value(self.dtype, self.shape, cells=cells, name=self.name)
        return self.value


def whole(value: Value) -> Window:
    return Window.dense(value, value.shape)


def row_axis(window: Window) -> int | None:
    """The axis along which the window takes each row of a split value once and in order, if it does."""
    value: Value = window.of
    if value.split is None:
        return None
    dimension = value.split.axis
    count, inner = value.shape[dimension], math.prod(value.shape[dimension + 1 :])
    for axis, step in enumerate(zip(window.shape, window.strides)):
        if step == (count, inner):
            row = window.without([axis])
            low, high = row.reach
            if low >= 0 and high < inner:
                return axis
            places = row.places(value.shape)
            if places and not places.origin[dimension] and dimension not in dict(filter(None, places.steps)):
                return axis
    return None
