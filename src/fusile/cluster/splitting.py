"""Decides how each statement runs: on the client, in one task, or on each partition.

A statement is cut along the axis on which its largest operand is split. An operand that moves along that axis
must be split alike, and any other is replicated. A target that does not move along it takes partial results.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fusile.cluster import arrays, tasks
from fusile.cluster.session import Session
from fusile.cluster.tasks import MAP, MATMUL, REDUCE, SCATTER, SPARSE
from fusile.cluster.values import SMALL, Memory, Rows, Split, Statement, Value, row_axis, whole
from fusile.cluster.windows import Ramp, Window, mapped, windows_in
from fusile.dialects.sparse import ROLES, Role
from fusile.operations import INT64, REDUCTIONS

_FEWEST_GENERATED = 64  # rows; a shorter array that reads no partition is made on the client
_COMBINING = {name: name for name in REDUCTIONS} | {"maximum": "reduce_maximum", "minimum": "reduce_minimum"}


def execute(session: Session, kind: str, form: tuple[Any, ...]) -> None:
    """The windows are onto memories."""
    target, *operands = windows_in(form)
    memory: Memory = target.of
    if 0 in target.shape and not (kind == REDUCE and 0 not in target.without(form[3]).shape):
        return
    if target.dtype != memory.dtype or (kind != SPARSE and any(0 in each.shape for each in operands)):
        localise(session, [memory, *(each.of for each in operands if 0 not in each.shape)])
        return _perform(session, kind, form)
    covers = kind != SCATTER and target.is_dense and target.size == math.prod(memory.shape)
    covers = covers and not (kind == SPARSE and form[-1])
    is_local = all(each.of.is_local for each in operands) and (covers or memory.is_local)
    if is_local and (memory.is_visible or _generated_axis(session, kind, form) is None):
        return _perform(session, kind, form)
    rest = mapped(form[1:], lambda each: _captured(session, each))
    if covers:
        target = replace(target, of=Value(memory.dtype, target.shape_along(target.moving)))
    else:
        target = replace(target, of=memory.captured())
    value = _Splitter(session).result(kind, (target, *rest))
    if memory.is_visible:
        session.writable(memory)[...] = cells_of(session, value)
    else:
        memory.assign(value)
    return None


def _perform(session: Session, kind: str, form: tuple[Any, ...]) -> None:
    target: Memory = form[0].of
    if not target.is_local:  # all of it is overwritten
        target.value = None
    session.writable(target)
    tasks.perform(
        kind, form, lambda memory: memory.readable() if memory.is_local else np.empty(0, memory.dtype)
    )


def _captured(session: Session, window: Window) -> Window:
    if window.of.value is None:
        window.of.readable()  # as from `np.empty`
    window = replace(window, of=window.of.captured())
    if window.dtype == window.of.dtype:
        return window
    if window.is_table:
        cells = cells_of(session, window.of)
        table = replace(window, offset=0).over(cells).memory
        return replace(window, of=Value.known(table.copy()), skew=0)
    return arrays.repacked(session, window)


def cells_of(session: Session, value: Value) -> Any:
    value = arrays.resplit(session, value, None)
    session.fetch([value])
    return value.cells


def localise(session: Session, memories: Sequence[Memory]) -> None:
    """Bring these to the client."""
    away = [memory for memory in memories if not memory.is_local]
    values = [arrays.resplit(session, memory.captured(), None) for memory in away]
    session.fetch(values)
    for memory, value in zip(away, values):
        memory.value = value


def _axis_labels(kind: str, form: tuple[Any, ...]) -> list[Sequence[int]]:
    """For each window, which of the statement's axes each of its own is."""
    if kind != MATMUL:
        return [range(len(each.shape)) for each in windows_in(form)]
    *batch, m, n, k = range(len(form[0].shape) + 1)
    return [(*batch, m, n), (*batch, m, k), (*batch, k, n)]


def _generated_axis(session: Session, kind: str, form: tuple[Any, ...]) -> int | None:
    """An axis as long as some split array's, in a target that is far larger than what it is made from."""
    target, *operands = windows_in(form)
    if kind not in (MAP, MATMUL):
        return None
    if any(each.is_table or 2 * each.size > target.size for each in operands):
        return None
    long = (axis for axis in target.moving if target.shape[axis] >= _FEWEST_GENERATED)
    return next((axis for axis in long if target.shape[axis] in session.partitionings), None)


def _squeezed(kind: str, form: tuple[Any, ...]) -> tuple[Any, ...]:
    if kind not in (MAP, REDUCE):
        return form
    summed = form[3] if kind == REDUCE else ()
    axes = [axis for axis, extent in enumerate(form[0].shape) if extent != 1 or axis in summed]

    def squeezed(each: Window | Ramp) -> Any:
        if isinstance(each, Window) and each.is_table:
            return each
        return replace(
            each, shape=tuple(each.shape[n] for n in axes), strides=tuple(each.strides[n] for n in axes)
        )

    form = mapped(form, squeezed, Window | Ramp)
    return (*form[:3], tuple(map(axes.index, summed))) if kind == REDUCE else form


class _Splitter:
    """Its windows are onto values. The target's is the earlier value, or a blank one."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def result(self, kind: str, form: tuple[Any, ...]) -> Value:
        if kind == SPARSE:
            return self._sparse(form)
        target, *rest = _squeezed(kind, form)
        form = target, *mapped(tuple(rest), self._by_rows)
        if (choice := self._choice(kind, form)) is None:
            if target.of.split is None or kind == SCATTER:
                return self._in_one_task(kind, form)
            return self._through_temporary(kind, form)
        label, rows = choice
        cuts = iter([labels.index(label) if label in labels else None for labels in _axis_labels(kind, form)])
        target = replace(target, cut=next(cuts))

        def cut(operand: Window | Ramp) -> Window | Ramp:
            if isinstance(operand, Ramp):
                return replace(operand, cut=label)
            return self._aligned(operand, next(cuts), rows)

        rest = list(mapped(form[1:], cut, Window | Ramp))
        if kind == SCATTER:
            return self._scatter(target, rest, label, rows)
        if kind == MAP and rest[0] == "gather":
            table, offsets = rest[1]
            own = self._own_rows(table, offsets, label, rows) if table.of.split else None
            rest[1] = own or self._replicated(table), offsets
        return self._on_partitions(kind, (target, *rest), rows, rest[0] if kind == REDUCE else "add")

    def _defer(self, statement: Statement) -> Value:
        earlier: Value = statement.form[0].of
        self.session.deferred += 1
        self.session.split_statements += statement.rows is not None
        value = Value(earlier.dtype, earlier.shape, earlier.split, statement=statement)
        value.position, value.knows_rows = self.session.position, _knows_rows(statement)
        return value

    def _by_rows(self, window: Window) -> Window:
        if window.is_table or window.of.split is None or row_axis(window) is not None:
            return window
        window = arrays.repacked(self.session, window)
        if (split := window.of.split) is not None:
            self.session.partitionings.setdefault(split.rows.total, split.rows)
        return window

    def _choice(self, kind: str, form: tuple[Any, ...]) -> tuple[int, Rows] | None:
        """The statement's axis to cut, and where."""
        windows = zip(windows_in(form), _axis_labels(kind, form))
        split = [(w, labels[axis]) for w, labels in windows if (axis := row_axis(w)) is not None]
        if split:
            window, label = max(
                split, key=lambda each: (each[0].of.split.rows.of is not None, each[0].of.nbytes)
            )
            return label, window.of.split.rows
        axis = _generated_axis(self.session, kind, form)
        return None if axis is None else (axis, self.session.partitionings[form[0].shape[axis]])

    def _replicated(self, window: Window) -> Window:
        return replace(window, of=arrays.resplit(self.session, window.of, None))

    def _split_along(self, window: Window, rows: Rows) -> Window | None:
        """The window onto its value, split along the window's cut; None if the value cannot be."""
        value: Value = window.of
        for dimension in (n for n, extent in enumerate(value.shape) if extent == rows.total):
            split = Split(dimension, rows)
            if row_axis(replace(window, of=value.like(split))) == window.cut:
                return replace(window, of=arrays.resplit(self.session, value, split))
        return None

    def _aligned(self, window: Window, cut: int | None, rows: Rows) -> Window:
        if window.is_table:
            return window
        window = replace(window, cut=cut)
        if cut not in window.moving:
            return self._replicated(window)
        aligned = self._split_along(window, rows) or self._split_along(
            arrays.repacked(self.session, window), rows
        )
        assert aligned is not None
        return aligned

    def _in_one_task(self, kind: str, form: tuple[Any, ...]) -> Value:
        if form[1:2] == ("gather",) and (picked := self._picked(*form[2])) is not None:
            form = form[0], "convert", (picked,)
        return self._defer(Statement(kind, mapped(form, self._replicated)))

    def _picked(self, table: Window, offsets: Any) -> Window | None:
        """A few elements of a split table."""
        if table.of.split is None or not isinstance(offsets, Window):
            return None
        if offsets.of.cells is None or offsets.size * INT64.itemsize > SMALL or not offsets.moving:
            return None
        places = offsets.along(offsets.moving).over(offsets.of.cells) + table.offset
        index = np.unravel_index(places.ravel(), table.of.shape)
        self.session.note("dask.array picks elements of the rows")
        array = arrays.as_array(self.session, table.of).vindex[index]
        return replace(offsets.packed(arrays.arranged(array, None)), dtype=table.dtype)

    def _on_partitions(self, kind: str, form: tuple[Any, ...], rows: Rows, combine: str) -> Value:
        target: Window = form[0]
        if target.cut in target.moving:
            if (split := self._split_along(target, rows)) is not None:
                return self._defer(Statement(kind, (split, *form[1:]), rows))
        elif target.of.is_blank and target.is_dense and target.size == target.of.size:
            return self._defer(Statement(kind, form, rows, combine))
        temporary = _temporary_for(target)
        return self._copied(target, self._on_partitions(kind, (temporary, *form[1:]), rows, combine))

    def _through_temporary(self, kind: str, form: tuple[Any, ...]) -> Value:
        return self._copied(form[0], self._in_one_task(kind, (_temporary_for(form[0]), *form[1:])))

    def _copied(self, target: Window, source: Value) -> Value:
        target = replace(target.along(target.moving), cut=None)
        form = target, "convert", (whole(source),)
        if source.split is None and row_axis(target) is not None:
            return self.result(MAP, form)
        is_large = target.of.split or (source.split and target.of.nbytes > SMALL)
        return (is_large and arrays.assigned(self.session, target, source)) or self._in_one_task(MAP, form)

    # Tables

    def _own_rows(self, table: Window, offsets: Any, label: int, rows: Rows) -> Window | None:
        """The table, split, if each row addresses only its own row of it, as in `a[arange(n), labels]`."""
        value: Value = table.of
        if value.shape[:1] != (rows.total,) or not (isinstance(offsets, Window) and offsets.of.knows_rows):
            return None
        shape, inner, axes = offsets.shape, math.prod(value.shape[1:]), tuple(range(len(offsets.shape)))
        starts = Ramp(-table.offset, shape, tuple(inner if axis == label else 0 for axis in axes))
        target = Window.dense(Value(INT64, shape), shape)
        within = replace(target, of=self.result(MAP, (_temporary_for(target), "subtract", (offsets, starts))))
        extremes = [
            self.result(
                REDUCE, (Window(Value(INT64, ()), 0, shape, (0,) * len(shape), INT64), name, within, axes)
            )
            for name in ("reduce_minimum", "reduce_maximum")
        ]
        self.session.fetch(extremes)
        if cells_of(self.session, extremes[0])[0] < 0 or cells_of(self.session, extremes[1])[0] >= inner:
            return None
        return replace(table, of=arrays.resplit(self.session, value, Split(0, rows)))

    def _scatter(self, table: Window, rest: list[Any], label: int, rows: Rows) -> Value:
        operation, offsets, _ = rest
        combine, earlier = _COMBINING.get(operation), table.of
        is_small = earlier.split is None and earlier.nbytes <= SMALL
        if not (combine and is_small) and (own := self._own_rows(table, offsets, label, rows)):
            return self._defer(Statement(SCATTER, (own, *rest), rows))
        if combine is None or earlier.is_blank:
            uncut = mapped(tuple(rest), lambda each: replace(each, cut=None), Window | Ramp)
            return self._in_one_task(SCATTER, (table, *uncut))
        partial = replace(table, of=Value(earlier.dtype, earlier.shape))
        total = self._defer(Statement(SCATTER, (partial, *rest), rows, combine))
        return self.result(
            MAP, (whole(Value(earlier.dtype, earlier.shape)), operation, (whole(earlier), whole(total)))
        )

    # Sparse statements

    def _sparse(self, form: tuple[Any, ...]) -> Value:
        target, kind, (offsets, columns, compressed), operands, combine, accumulate = form
        own: Value | None = offsets.of.offsets
        entries = columns.of.split and columns.of.split.rows
        if not (
            compressed
            and own is not None
            and own.split is not None
            and offsets == whole(offsets.of)
            and entries
            and entries.of == own.split.rows.of
            and entries.total == columns.size
            and target.of.is_blank
            and not accumulate
        ):
            return self._in_one_task(SPARSE, form)
        cuts = {Role.ROW: entries.family, Role.ENTRY: entries}

        def cut(window: Window, role: Role) -> Window:
            return (
                self._aligned(window, 0, cuts[role])
                if role in cuts
                else self._replicated(self._by_rows(window))
            )

        first, *roles = ROLES[kind]
        pattern = replace(whole(own), cut=0), cut(columns, Role.ENTRY), True
        operands = tuple(map(cut, operands, roles))
        target = replace(target, cut=0 if first in cuts else None)
        form = target, kind, pattern, operands, combine, False
        return self._on_partitions(SPARSE, form, cuts.get(first, entries), combine)


def _knows_rows(statement: Statement) -> bool:
    ramps = (each for each in statement.form[2] if isinstance(each, Ramp)) if statement.kind == MAP else ()
    return any(each.cut is not None and each.strides[each.cut] for each in ramps) or any(
        each.knows_rows and each.split for each in statement.inputs
    )


def _temporary_for(target: Window) -> Window:
    return target.packed(Value(target.dtype, target.shape_along(target.moving)))
