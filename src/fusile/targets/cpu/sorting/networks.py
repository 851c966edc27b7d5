"""Sorts many short lanes at once. Row `j` of a block holds element `j` of each; a network sorts the rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from fusile.lowlevel.code import I1, PTR, Value, vector
from fusile.runtime.native.records import leave_if
from fusile.targets.cpu.memory import lane_numbers
from fusile.targets.cpu.sorting.lanes import is_strided
from fusile.targets.cpu.sorting.writer import Run, Writer, bit_length

FEWEST_LANES = 4  # that are worth a block
_LONGEST = 128  # a block then fills half the first-level cache, and a position fits in any key
_LONGEST_DENSE = 40


def row_bytes(w: Writer) -> int:
    return max(64, 2 * w.machine.vector_bytes)


def block_width(w: Writer) -> int:
    return row_bytes(w) // w.keys.size


def suits(w: Writer) -> Value:
    """Whether blocks beat NumPy's sort of one lane after another, which is at its best on dense lanes."""
    if w.routine.gives_positions:
        longest = longest_dense = _LONGEST if w.keys.size > 2 else _LONGEST // 2
    else:
        longest, longest_dense = _LONGEST, _LONGEST if w.keys.size == 1 else _LONGEST_DENSE
    return w.length <= is_strided(w).select(w.code.word(longest), longest_dense)


def block_bytes(w: Writer) -> Value:
    return w.length * (row_bytes(w) << w.routine.gives_positions)


class Block:
    def __init__(self, w: Writer, scratch: Value, first: Value, count: Value) -> None:
        self.w, self.code, self.first, self.count, self.width = w, w.code, first, count, block_width(w)
        self.row_type = vector(w.keys.type, self.width)
        self.rows, self.positions = scratch, scratch.at(w.length, self.row_type)

    def run(self) -> Value:
        """Gives false, with nothing written, if the result could show NumPy's own order of ties."""
        w, code, keys = self.w, self.code, self.w.keys
        with self._segments() as (_, source, column, count), code.range(0, w.length) as row:
            lanes = Run(w.element(source, row), w.source.strides[-2], keys.type)
            self._move(self._cells(self.rows, row, column), lanes, count)
        has_ties = code.variable(code.const(vector(I1, self.width), 0))
        with code.range(0, w.length) as row:
            bits = self._get(self.rows, row)
            self._set(self.rows, row, keys.tying(bits) if w.routine.gives_positions else keys.of(bits))
            if w.routine.gives_positions:
                self._set(self.positions, row, row.cast("trunc", keys.type).splat(self.width))
            elif w.routine.kind == "sort" and keys.is_float:
                has_ties.set(has_ties.get() | keys.of(bits).eq(keys.negative_zero))
        with self._comparators() as (low, high):
            self._exchange(low, high)
        if w.routine.gives_positions and not w.routine.stable:
            with code.range(1, w.length) as row:
                has_ties.set(has_ties.get() | self._get(self.rows, row).eq(self._get(self.rows, row - 1)))
        last = (self.count - 1).cast("trunc", keys.type).splat(self.width)
        is_done = ~(has_ties.get() & (lane_numbers(code, self.width, keys.type) <= last)).any()
        with code.when(is_done):
            self._deliver()
        return is_done

    def _deliver(self) -> None:
        w, code, keys, selects = self.w, self.code, self.w.keys, self.w.routine.kind == "select"
        greatest, cells = self._get(self.rows, w.length - 1), code.stack(self.row_type, 1, 64)
        with self._segments() as (target, _, column, count), code.range(0, w.target.shape[-1]) as place:
            if w.routine.gives_positions:
                found = self._cells(self.positions, place, column)
            else:
                row = self._get(self.rows, w.ranks.index(place) if selects else place)
                if selects and keys.is_float:
                    row = (greatest > keys.infinity).select(greatest, row)
                cells.store(keys.bits(row))
                found = w.dense(cells.at(column, keys.type))
            self._move(Run(target.at(place), w.target.strides[-2], target.type), found, count)

    def _exchange(self, low: Value, high: Value) -> None:
        first, second = self._get(self.rows, low), self._get(self.rows, high)
        self._set(self.rows, low, first.intrinsic("smin", second))
        self._set(self.rows, high, first.intrinsic("smax", second))
        if self.w.routine.gives_positions:
            here, there = self._get(self.positions, low), self._get(self.positions, high)
            swaps = first > second
            if self.w.routine.stable:
                swaps |= first.eq(second) & (here > there)
            self._set(self.positions, low, swaps.select(there, here))
            self._set(self.positions, high, swaps.select(here, there))

    @contextmanager
    def _comparators(self) -> Iterator[tuple[Value, Value]]:
        """Batcher's merge exchange. Each stage pairs the rows whose `bit` is as `wanted` with later ones."""
        code, length = self.code, self.w.length
        top = code.word(1) << (bit_length(length - 1 | 1) - 1)
        bit = code.variable(top)
        with code.forever() as ordered:
            leave_if(bit.get().eq(0), ordered)
            reach, wanted, distance = (
                code.variable(top),
                code.variable(code.word(0)),
                code.variable(bit.get()),
            )
            with code.forever() as merged:
                row = code.variable(wanted.get())
                with code.forever() as staged:
                    leave_if(row.get() + distance.get() >= length, staged)
                    yield row.get(), row.get() + distance.get()
                    row.set(((row.get() | bit.get()) + 1) & ~bit.get() | wanted.get())
                leave_if(reach.get().eq(bit.get()), merged)
                distance.set(reach.get() - bit.get())
                reach.set(reach.get() >> 1)
                wanted.set(bit.get())
            bit.set(bit.get() >> 1)

    @contextmanager
    def _segments(self) -> Iterator[tuple[Run, Run, Value, Value]]:
        """Each stretch of evenly spaced lanes: the first in the target and source, its column, the count."""
        w, code = self.w, self.code
        if w.routine.rank == 2:
            yield *w.lanes_at(self.first), code.word(0), self.count
            return
        column, extent = code.variable(code.word(0)), w.source.shape[-2]
        with code.forever() as done:
            number = self.first + column.get()
            count = (extent - number.op("urem", extent)).min(self.count - column.get())
            yield *w.lanes_at(number), column.get(), count
            column.set(column.get() + count)
            leave_if(column.get() >= self.count, done)

    def _move(self, target: Run, source: Run, count: Value) -> None:
        w, code = self.w, self.code
        if target.type != source.type:
            w.copy(target, source, count)
            return
        with code.either(target.step.eq(1) & source.step.eq(1)) as (dense, strided):
            with dense, code.either(count.eq(self.width)) as (whole, part):
                with whole:
                    target.pointer.store(source.pointer.load(self.row_type, 1), 1)
                with part:
                    code.call("memcpy", PTR, target.pointer, source.pointer, count * w.keys.size)
            with strided:
                w.copy(target, source, count)

    def _cells(self, rows: Value, row: Value, column: Value) -> Run:
        return self.w.dense(rows.at(row, self.row_type).at(column, self.w.keys.type))

    def _get(self, rows: Value, row: Value) -> Value:
        return rows.at(row, self.row_type).load(self.row_type, 64)

    def _set(self, rows: Value, row: Value, value: Value) -> None:
        rows.at(row, self.row_type).store(value, 64)
