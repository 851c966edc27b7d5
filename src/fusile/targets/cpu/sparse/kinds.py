"""The routine for each kind of statement. Those that multiply are in `products`."""

from collections.abc import Callable

from fusile.codegen.math import Number
from fusile.dialects import sparse
from fusile.lowlevel.code import F64, I64, Value
from fusile.lowlevel.machines import Machine
from fusile.operations import identity
from fusile.targets.cpu.emitter import Slot
from fusile.targets.cpu.sparse import products
from fusile.targets.cpu.sparse.routine import SPLIT, Routine, Writer

# A row is summed in runs, in runs of runs and so on, which keeps its error near a pairwise sum's.
_RUNS = tuple(16**level for level in range(1, 6))


def _reduce(w: Writer) -> None:
    code, (_, _, target, values), combine = w.code, w.views, w.routine.combine

    def combined(start: Value, stop: Value, runs: tuple[int, ...]) -> Number:
        total, step = Slot(code, w.dtype), runs[-1] if runs else 1
        total.set(w.constant(identity(combine, w.dtype)))
        with code.range(start, stop, step) as entry:
            part = combined(entry, stop.min(entry + step), runs[:-1]) if runs else values.get(entry)
            total.set(w.apply(combine, total.get(), part))
        return total.get()

    with w.segments() as (row, start, stop):
        if combine != "add" or w.dtype.kind not in "fc":
            target.set(combined(start, stop, ()), row)
            return
        with code.either(stop - start <= 2 * _RUNS[0]) as (short, long):
            with short:
                target.set(combined(start, stop, ()), row)
            with long:
                target.set(combined(start, stop, _RUNS), row)


def _reduce_transposed(w: Writer) -> None:
    _, columns, target, values = w.views
    with w.code.range(0, columns.shape[0]) as entry:
        column = columns.index(entry)
        target.set(w.apply(w.routine.combine, target.get(column), values.get(entry)), column)


def _sample(w: Writer) -> None:
    code, (_, columns, target, dense) = w.code, w.views
    with w.segments() as (row, start, stop), code.range(start, stop) as entry:
        column = columns.index(entry)
        if len(target.shape) == 1:
            target.set(dense.get(row, column), entry)
        else:
            with code.range(0, target.shape[1]) as place:
                target.set(dense.get(row, column, place), entry, place)


def _repeat(w: Writer) -> None:
    _, _, target, vector = w.views
    with w.segments() as (row, start, stop):
        number = vector.get(row)
        with w.code.range(start, stop) as entry:
            target.set(number, entry)


def _densify(w: Writer) -> None:
    code, (_, columns, target, values, base) = w.code, w.views
    with w.segments() as (row, start, stop):
        with code.range(0, target.shape[1]) as column:
            target.set(base.get(row, column), row, column)
        with code.range(start, stop) as entry:
            column, value = columns.index(entry), values.get(entry)
            adds = w.routine.combine != sparse.REPLACE
            target.set(w.apply("add", target.get(row, column), value) if adds else value, row, column)


def _split(w: Writer) -> None:
    """A binary search for each cut. Weights are floats, because their products may outgrow a word."""
    code, (target, offsets) = w.code, w.views
    entry_weight, row_weight = (w.rest.at(place, I64).load(I64).cast("sitofp", F64) for place in range(2))
    rows, tiles, base = offsets.shape[0] - 1, target.shape[0] - 1, offsets.index(0)

    def weight_before(row: Value) -> Value:
        return (offsets.index(row) - base).cast("sitofp", F64) * entry_weight + row.cast(
            "sitofp", F64
        ) * row_weight

    share, low = weight_before(rows) / tiles.cast("sitofp", F64), code.variable(code.word(0))
    with code.range(0, tiles) as tile:
        goal, high = share * tile.cast("sitofp", F64), code.variable(rows)
        with code.forever() as found:
            with code.when(low.get() >= high.get()):
                code.jump(found)
            middle = (low.get() + high.get()) >> 1
            short = weight_before(middle) < goal
            low.set(short.select(middle + 1, low.get()))
            high.set(short.select(high.get(), middle))
        target.set(low.get(), tile)
    target.set(rows, tiles)


_KINDS: dict[str, Callable[[Writer], None]] = {
    sparse.MULTIPLY: products.multiply,
    sparse.MULTIPLY_TRANSPOSED: products.multiply_transposed,
    sparse.SAMPLED_PRODUCT: products.sampled_product,
    sparse.REDUCE: _reduce,
    sparse.REDUCE_TRANSPOSED: _reduce_transposed,
    sparse.SAMPLE: _sample,
    sparse.REPEAT: _repeat,
    sparse.DENSIFY: _densify,
    SPLIT: _split,
}


def source(routine: Routine, machine: Machine) -> str:
    w = Writer(routine, machine)
    _KINDS[routine.kind](w)
    w.code.ret()
    return str(w.code.module)
