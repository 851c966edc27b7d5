"""Products with a dense vector or matrix, and sampled products. Dense matrices have contiguous rows."""

from collections.abc import Callable, Sequence

from fusile.codegen.math import Number
from fusile.lowlevel.code import Value
from fusile.targets.cpu import memory
from fusile.targets.cpu.emitter import Slot
from fusile.targets.cpu.sparse.routine import Strided, Writer

_CHAINS = 4  # sums that one long row keeps apart, to hide the latency of adding
_LONG_ROW = 32
_ROWS_AHEAD, _ELEMENTS_AHEAD = 8, 48


def _lanewise(number: Number, change: Callable[[Value], Value]) -> Number:
    return memory.from_parts([change(part) for part in memory.parts_of(number)])


class _Strip:
    """Some columns of the dense matrices, as vectors. Only the last vector may be cut short."""

    def __init__(self, w: Writer, first: Value, count: int, last_lanes: Value | None) -> None:
        self.w, self.first, self.lanes = w, first, w.routine.lanes
        self._vectors = [
            memory.Vectors(w.code, w.machine, self.lanes, last_lanes if number == count - 1 else None)
            for number in range(count)
        ]

    def __len__(self) -> int:
        return len(self._vectors)

    def _places(self, matrix: Strided, row: Value) -> list[Value]:
        start = matrix.at(row, self.first)
        return [memory.element_at(start, n * self.lanes, matrix.dtype) for n in range(len(self))]

    def load(self, matrix: Strided, row: Value) -> list[Number]:
        places = self._places(matrix, row)
        return [vectors.load(place, 1, matrix.dtype) for vectors, place in zip(self._vectors, places)]

    def store(self, matrix: Strided, row: Value, numbers: Sequence[Number]) -> None:
        for vectors, place, number in zip(self._vectors, self._places(matrix, row), numbers):
            vectors.store(place, 1, number, matrix.dtype)

    def spread(self, number: Number) -> Number:
        return _lanewise(number, lambda part: part.splat(self.lanes))

    def look_ahead(self, matrix: Strided, entry: Value) -> None:
        size = len(self) * self.lanes * matrix.dtype.itemsize
        self.w.look_ahead(entry, _ROWS_AHEAD, lambda column: matrix.at(column, self.first), size)

    def without_idle_lanes(self, numbers: list[Number]) -> list[Number]:
        if (active := self._vectors[-1].active) is None:
            return numbers
        mask = memory.first_lanes(active, self.lanes)
        return [*numbers[:-1], _lanewise(numbers[-1], lambda part: mask.select(part, 0))]


def _each_strip(w: Writer, width: Value, walk: Callable[[_Strip], None]) -> None:
    """Strips of the likely width while they fit, and then single vectors."""
    code, lanes, count = w.code, w.routine.lanes, w.routine.vectors
    first = code.variable(code.word(0))
    with code.range(0, width - (count * lanes - 1), count * lanes) as start:
        walk(_Strip(w, start, count, None))
        first.set(start + count * lanes)
    for vectors in dict.fromkeys((count, 1)):
        whole = (vectors - 1) * lanes
        with code.range(first.get(), width - whole, vectors * lanes) as start:
            walk(_Strip(w, start, vectors, (width - start - whole).min(lanes)))
            first.set(start + vectors * lanes)


def _zeros(w: Writer, count: int, lanes: int = 1) -> list[Slot]:
    slots = [Slot(w.code, w.dtype, lanes) for _ in range(count)]
    for slot in slots:
        slot.set(w.constant(0, lanes))
    return slots


def _sum(w: Writer, numbers: Sequence[Number]) -> Number:
    half = len(numbers) // 2
    return w.apply("add", _sum(w, numbers[:half]), _sum(w, numbers[half:])) if half else numbers[0]


def _sum_lanes(w: Writer, number: Number, lanes: int) -> Number:
    if lanes == 1:
        return number
    half = lanes // 2
    low = _lanewise(number, lambda part: part.shuffle(range(half)))
    high = _lanewise(number, lambda part: part.shuffle(range(half, lanes)))
    return _sum_lanes(w, w.apply("add", low, high), half)


def _multiply_vector(w: Writer) -> None:
    code, (_, columns, target, values, dense) = w.code, w.views

    def add_term(total: Slot, entry: Value) -> None:
        w.look_ahead(entry, _ELEMENTS_AHEAD, dense.at)
        total.set(w.multiply_add(total.get(), values.get(entry), dense.get(columns.index(entry))))

    with w.segments() as (row, start, stop):
        (total,), rest = _zeros(w, 1), code.variable(start)
        with code.when(stop - start >= _LONG_ROW):
            chains = _zeros(w, _CHAINS)
            rest.set(stop - ((stop - start) & (_CHAINS - 1)))
            with code.range(start, rest.get(), _CHAINS) as entry:
                for offset, chain in enumerate(chains):
                    add_term(chain, entry + offset)
            total.set(_sum(w, [chain.get() for chain in chains]))
        with code.range(rest.get(), stop) as entry:
            add_term(total, entry)
        target.set(total.get(), row)


def multiply(w: Writer) -> None:
    code, (_, columns, target, values, dense) = w.code, w.views
    if len(dense.shape) == 1:
        _multiply_vector(w)
        return

    def walk(strip: _Strip) -> None:
        with w.segments() as (row, start, stop):
            totals = _zeros(w, len(strip), strip.lanes)
            with code.range(start, stop) as entry:
                strip.look_ahead(dense, entry)
                factor = strip.spread(values.get(entry))
                for total, terms in zip(totals, strip.load(dense, columns.index(entry))):
                    total.set(w.multiply_add(total.get(), factor, terms))
            strip.store(target, row, [total.get() for total in totals])

    _each_strip(w, dense.shape[1], walk)


def multiply_transposed(w: Writer) -> None:
    code, (_, columns, target, values, dense) = w.code, w.views
    if len(dense.shape) == 1:
        with w.segments() as (row, start, stop):
            factor = dense.get(row)
            with code.range(start, stop) as entry:
                w.look_ahead(entry, _ELEMENTS_AHEAD, target.at)
                column = columns.index(entry)
                target.set(w.multiply_add(target.get(column), values.get(entry), factor), column)
        return

    def walk(strip: _Strip) -> None:
        with w.segments() as (row, start, stop):
            terms = strip.load(dense, row)
            with code.range(start, stop) as entry:
                strip.look_ahead(target, entry)
                factor, column = strip.spread(values.get(entry)), columns.index(entry)
                old = strip.load(target, column)
                strip.store(target, column, [w.multiply_add(a, factor, b) for a, b in zip(old, terms)])

    _each_strip(w, dense.shape[1], walk)


def sampled_product(w: Writer) -> None:
    code, (_, columns, target, left, right) = w.code, w.views
    with code.range(0, columns.shape[0]) as entry:
        target.set(w.constant(0), entry)

    def walk(strip: _Strip) -> None:
        with w.segments() as (row, start, stop):
            factors = strip.without_idle_lanes(strip.load(left, row))
            with code.range(start, stop) as entry:
                strip.look_ahead(right, entry)
                total = w.constant(0, strip.lanes)
                for pair in zip(factors, strip.without_idle_lanes(strip.load(right, columns.index(entry)))):
                    total = w.multiply_add(total, *pair)
                target.set(w.apply("add", target.get(entry), _sum_lanes(w, total, strip.lanes)), entry)

    _each_strip(w, left.shape[1], walk)
