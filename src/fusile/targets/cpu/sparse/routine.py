"""What a routine is specialised on, and how it reads its arguments: `void routine(const int64_t *words)`."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from fusile.analysis.sizes import estimate
from fusile.codegen import math
from fusile.codegen.math import Number
from fusile.dialects import sparse
from fusile.dialects.array import Scalar, View, dtype_of
from fusile.dialects.poly import product
from fusile.lowlevel.code import I64, PTR, VOID, Code, Value, new_module
from fusile.lowlevel.machines import Machine
from fusile.operations import INT64, DType
from fusile.targets.cpu import memory

SPLIT = "split"
_MOST_VECTORS = 8  # of one dense row, held in registers at once


class Layout(NamedTuple):
    dtype: DType
    strides: tuple[int | None, ...]  # 0 or 1 where that is known


class Routine(NamedTuple):
    kind: str
    layouts: tuple[Layout, ...]
    combine: str = "add"
    compressed: bool = True
    lanes: int = 1
    vectors: int = 1  # the dense rows' likely width; any other is only slower
    looks_ahead: bool = False  # what the columns index is likely to outgrow the cache

    @property
    def symbol(self) -> str:
        return f"fusile_sparse_{self.kind}_{hashlib.blake2b(repr(self).encode(), digest_size=6).hexdigest()}"


def arguments_of(op: sparse.ComputeOp | sparse.SplitOp) -> list[View | Scalar]:
    if isinstance(op, sparse.SplitOp):
        return list(op.form)
    return [op.form.pattern.rows, op.form.pattern.columns, op.form.target, *op.form.operands]


def routine_of(op: sparse.ComputeOp | sparse.SplitOp, machine: Machine) -> Routine:
    layouts = tuple(
        Layout(dtype_of(view), tuple(step.constant if step in (0, 1) else None for step in view.strides()))
        for view in arguments_of(op)
        if isinstance(view, View)
    )
    if isinstance(op, sparse.SplitOp):
        return Routine(SPLIT, layouts)
    dtype = dtype_of(op.form.target)
    lanes = machine.vector_bytes // max(4, dtype.itemsize)
    vectors = min(_MOST_VECTORS // memory.part_count(dtype), max(1, -(-estimate(op.entry_width) // lanes)))
    scattered = sum(estimate(product(view.shape)) for view, role in op.views if role is sparse.Role.COLUMN)
    is_far = scattered * dtype.itemsize > machine.l2_bytes
    return Routine(op.form.kind, layouts, op.form.combine, op.form.pattern.compressed, lanes, vectors, is_far)


class Strided:
    """A view among the arguments."""

    def __init__(self, words: Value, layout: Layout) -> None:
        code, rank = words.code, len(layout.strides)
        self.dtype, self.known_strides = layout
        self.pointer = words.load(PTR)
        self.shape = [words.at(1 + number, I64).load(I64) for number in range(rank)]
        self.strides = [
            words.at(1 + rank + number, I64).load(I64) if known is None else code.word(known)
            for number, known in enumerate(layout.strides)
        ]

    def at(self, *indices: Value | int) -> Value:
        offsets = [stride * index for stride, index in zip(self.strides, indices)]
        return memory.element_at(self.pointer, sum(offsets[1:], offsets[0]), self.dtype)

    def get(self, *indices: Value | int) -> Number:
        return memory.load(self.at(*indices), self.dtype)

    def set(self, number: Number, *indices: Value | int) -> None:
        memory.store(self.at(*indices), number, self.dtype)

    def index(self, position: Value | int) -> Value:
        (number,) = memory.parts_of(self.get(position))
        return number if self.dtype == INT64 else number.cast("sext", I64)


class Writer:
    """One routine under construction. The first two views are the pattern's."""

    def __init__(self, routine: Routine, machine: Machine) -> None:
        self.routine, self.machine = routine, machine
        self.code = Code(new_module(), routine.symbol, VOID, [PTR])
        self.views: list[Strided] = []
        (self.rest,) = self.code.arguments  # the words that follow the views'
        for layout in routine.layouts:
            self.views.append(Strided(self.rest, layout))
            self.rest = self.rest.at(1 + 2 * len(layout.strides), I64)
        self.rows, self.columns = self.views[:2]
        self.dtype, self.last_entry = self.views[-1].dtype, self.columns.shape[0] - 1

    @contextmanager
    def segments(self) -> Iterator[tuple[Value, Value, Value]]:
        """Each run of entries in one row: the row, the first entry, and the one past the last."""
        code, rows = self.code, self.rows
        if not self.routine.compressed:
            with code.range(0, rows.shape[0]) as entry:
                yield rows.index(entry), entry, entry + 1
            return
        base, start = rows.index(0), code.variable(code.word(0))
        with code.range(0, rows.shape[0] - 1) as row:
            stop = rows.index(row + 1) - base
            yield row, start.get(), stop
            start.set(stop)

    def look_ahead(self, entry: Value, distance: int, place: Callable[[Value], Value], size: int = 1) -> None:
        """Prefetch for a later entry's column, which no hardware can guess."""
        if self.routine.looks_ahead:
            memory.prefetch(place(self.columns.index((entry + distance).min(self.last_entry))), size)

    def constant(self, number: Any, lanes: int = 1) -> Number:
        return math.constant(self.code, self.dtype, number, lanes)

    def apply(self, name: str, left: Number, right: Number, dtype: DType | None = None) -> Number:
        return math.apply(self.code, self.machine, name, (dtype or self.dtype,) * 2, [left, right])

    def multiply_add(self, total: Number, left: Number, right: Number) -> Number:
        if (
            isinstance(left, Value)
            and isinstance(right, Value)
            and isinstance(total, Value)
            and left.is_float
        ):
            return left.intrinsic("fmuladd", right, total)
        return self.apply("add", total, self.apply("multiply", left, right))
