"""`argsort` of a dense lane, as a sort of words that hold a key above a position."""

from collections.abc import Iterator
from contextlib import contextmanager

from fusile.lowlevel.code import I1, I64, Value, Variable
from fusile.runtime.native.records import acquire_load, global_memory, leave_if, release_store
from fusile.targets.cpu.memory import lane_numbers
from fusile.targets.cpu.sorting import values
from fusile.targets.cpu.sorting.writer import PACKED, Writer, bit_length, widened

_SHORTEST_PACKED = 10  # below this, NumPy's insertion sort is as fast
_LONGEST_PACKED = 1 << 32  # a position and the low bits of a key must share a word
_SHORTEST_GUESSED = 100  # below this, NumPy's default sort is about as fast
_LONGEST_DISTINCT_SINGLES = 2048  # among more float32 numbers, two are equal by chance too often
_SHORTEST_SAMPLED, _SAMPLE_SHIFT = 4096, 4
_PENALTY = 32  # lanes that go straight to NumPy after a wrong guess


def count_up(w: Writer, order: Value) -> None:
    for index, width in w.stretches(w.length, I64):
        w.write(order, index, index.splat(width) + lane_numbers(w.code, width))


def stable_argsort(w: Writer, data: Value, order: Value) -> None:
    code, descents = w.code, values.descents(w, data, w.length)
    packs = ~values.has_long_runs(w, descents) & (w.length >= _SHORTEST_PACKED)
    packs &= w.length <= values.shortest_radix_sort(w.routine.dtype, _LONGEST_PACKED)
    with code.either(packs) as (packed, plain):
        with packed:
            _by_words(w, data, order, w.length)
        with plain:
            count_up(w, order)
            with code.when(descents > 0):
                w.run_sort(w.numpy_routine("stable_argsort"), data, order, w.length)


def argsort_from(w: Writer, data: Value, order: Value) -> None:
    """NumPy's stable sort, in which ties keep an earlier order."""
    for index, width in w.stretches(w.length, I64):
        w.write(order, index, w.read(w.earlier.pointer, index, width, I64))
    w.run_sort(w.numpy_routine("stable_argsort"), data, order, w.length)


def argsort(w: Writer, data: Value, order: Value) -> None:
    """Without ties there is only one order, and the words find it sooner than NumPy does.

    To guess that there are none costs time if it is wrong, so a sample goes first, and wrong guesses are
    remembered. That never changes the result.
    """
    code, is_done = w.code, w.code.variable(w.code.const(I1, 0))
    longest = _LONGEST_DISTINCT_SINGLES if w.keys.is_float and w.keys.size == 4 else _LONGEST_PACKED
    if w.keys.size >= 4:
        is_wanted = (w.length >= _SHORTEST_GUESSED) & (w.length <= longest)
        with (
            code.when(is_wanted),
            code.when(values.descents(w, data, code.word(_SHORTEST_GUESSED)) > 0),  # NumPy is quick if sorted
            _unless_penalised(w, is_done),
        ):
            count = code.variable((w.length < _SHORTEST_SAMPLED).select(w.length, w.length >> _SAMPLE_SHIFT))
            with code.forever() as finished:
                is_done.set(~_by_words(w, data, order, count.get()))
                leave_if(~is_done.get() | count.get().eq(w.length), finished)
                count.set(w.length)
    with code.when(~is_done.get()):
        count_up(w, order)
        w.run_sort(w.numpy_routine("argsort"), data, order, w.length)


@contextmanager
def _unless_penalised(w: Writer, succeeds: Variable) -> Iterator[None]:
    penalty = global_memory(w.code, "penalty", 8)
    left = acquire_load(penalty)
    with w.code.either(left > 0) as (waiting, free):
        with waiting:
            release_store(penalty, left - 1)
        with free:
            yield
            with w.code.when(~succeeds.get()):
                release_store(penalty, _PENALTY)


def _by_words(w: Writer, data: Value, order: Value, length: Value) -> Value:
    """Writes the stable order. For a routine that is not stable, gives whether there are ties."""
    code, has_ties = w.code, w.code.variable(w.code.const(I1, 0))

    def key_at(index: Value, width: int = 1) -> Value:
        return w.keys.tying(w.read(data, index, width))

    low, high = (w.extreme(name, length, key_at) for name in ("min", "max"))
    position_bits = bit_length(length - 1)
    position_mask = (code.word(1) << position_bits) - 1
    dropped = (bit_length(widened(high - low, I64)) + position_bits - 64).max(0)
    for index, width in w.stretches(length, I64):
        leading = widened(key_at(index, width) - low.splat(width), I64).op("lshr", dropped.splat(width))
        positions = index.splat(width) + lane_numbers(code, width)
        w.write(order, index, leading << position_bits.splat(width) | positions)
    values.default_sort(w, PACKED, order, length)
    if w.keys.size == 8:  # the bits that did not fit decide within each run
        with code.when(dropped > 0), _runs(w, order, length, position_mask) as (run, count):
            is_ordered, previous = code.variable(code.const(I1, 1)), code.variable(code.word(0))
            with code.range(0, count) as index:
                position = w.read(run, index) & position_mask
                trailing = (key_at(position) - low) & ((code.word(1) << dropped) - 1)
                w.write(run, index, trailing << position_bits | position)
                is_ordered.set(is_ordered.get() & (trailing >= previous.get()))
                previous.set(trailing)
            with code.when(~is_ordered.get()):
                w.run_sort(w.numpy_routine("sort", PACKED), run, count)
            if not w.routine.stable:
                has_ties.set(has_ties.get() | _has_run(w, run, count, position_mask))
    if not w.routine.stable:
        with code.when(dropped.eq(0)):
            has_ties.set(_has_run(w, order, length, position_mask))
    for index, width in w.stretches(length, I64):
        w.write(order, index, w.read(order, index, width, I64) & position_mask.splat(width))
    return has_ties.get()


def _has_run(w: Writer, words: Value, length: Value, ignored: Value) -> Value:
    def repeats(index: Value, width: int) -> Value:
        changes = w.read(words, index, width, I64) ^ w.read(words, index + 1, width, I64)
        return changes.compare("<=", ignored.splat(width), unsigned=True)

    return w.any(length - 1, repeats, I64)


@contextmanager
def _runs(w: Writer, words: Value, length: Value, ignored: Value) -> Iterator[tuple[Value, Value]]:
    """The start and the length of each run of several words that differ only in the `ignored` bits."""
    code, start = w.code, w.code.variable(w.code.word(0))
    with code.forever() as done:
        first, stop = start.get(), code.variable(start.get() + 1)
        leave_if(stop.get() >= length, done)
        leading = w.read(words, first) | ignored
        with code.forever() as ended:
            leave_if((w.read(words, stop.get()) | ignored).ne(leading), ended)
            stop.set(stop.get() + 1)
            leave_if(stop.get() >= length, ended)
        start.set(stop.get())
        with code.when(stop.get() - first > 1):
            yield words.at(first, I64), stop.get() - first
