"""Sorts or selects in a dense lane, by whichever of NumPy's routines gives the wanted result soonest."""

from collections.abc import Callable

import numpy as np

from fusile.lowlevel import ir
from fusile.lowlevel.code import I1, I32, I64, VOID, Value
from fusile.operations import DType
from fusile.targets.cpu.sorting import merging
from fusile.targets.cpu.sorting.writer import Run, Writer, widened

_LONG_RUN = 16  # with runs of this length, merging them may well beat sorting afresh
_SHORTEST_SELECTED, _MOST_SELECTED = 128, 6  # elements and ranks; otherwise one sort is cheaper


def shortest_radix_sort(dtype: DType, never: int = 0) -> int:
    """The length above which NumPy's stable sort of narrow integers, a radix sort, repays its fixed cost."""
    return never if dtype.kind == "f" else {1: 16, 2: 128}.get(dtype.itemsize, never)


def descents(w: Writer, data: Value, length: Value) -> Value:
    total = w.code.variable(w.code.word(0))
    for index, width in w.stretches(length - 1):
        first, second = (w.keys.tying(w.read(data, index + step, width)) for step in (0, 1))
        total.set(
            total.get() + widened((first > second).reinterpret(ir.integer(width)), I64).intrinsic("ctpop")
        )
    return total.get()


def has_long_runs(w: Writer, descents: Value) -> Value:
    return descents.min(w.length - 1 - descents) * _LONG_RUN < w.length


def _fastest_sort(w: Writer, dtype: DType) -> Value:
    """The routine to use where ties cannot be told apart. NumPy has a vector sort if it can select too."""
    if not (shortest := shortest_radix_sort(dtype)):
        return w.numpy_routine("sort", dtype)
    wants_radix = (w.length > shortest) & w.numpy_routine("partition", dtype).eq(0)
    return wants_radix.select(w.numpy_routine("stable_sort", dtype), w.numpy_routine("sort", dtype))


def default_sort(w: Writer, dtype: DType, data: Value, length: Value) -> None:
    """NumPy's default sort, or ours on several threads for a lone lane with only one possible result."""
    code, is_done = w.code, w.code.variable(w.code.const(I1, 0))
    if w.routine.merged is not None:
        is_wanted = (length >= merging.SHORTEST) & (code.call("fusile_thread_count", I64, w.threads) > 1)
        with code.when(is_wanted), code.when(~_has_negative_zero(w, dtype, data, or_nan=True)):
            is_done.set(code.call(merging.symbol(dtype), I32, data, length, w.threads).ne(0))
    with code.when(~is_done.get()):
        w.run_sort(w.numpy_routine("sort", dtype), data, length)


def _has_negative_zero(w: Writer, dtype: DType, data: Value, *, or_nan: bool = False) -> Value:
    """Whether there is a -0.0, whose place among the zeros shows. With `or_nan`, a NaN counts too."""

    def is_odd(index: Value, width: int) -> Value:
        key = w.keys.of(w.read(data, index, width))
        return key.eq(w.keys.negative_zero) | (key > (w.keys.infinity if or_nan else w.keys.greatest))

    return w.any(w.length, is_odd) if dtype.kind == "f" else w.code.const(I1, 0)


def sort(w: Writer, data: Value) -> None:
    code, dtype, stable = w.code, w.routine.dtype, w.routine.stable
    if not stable and dtype.itemsize > 1 and dtype != np.float16:
        default_sort(w, dtype, data, w.length)
        return
    count = descents(w, data, w.length) if stable else code.word(1)
    with code.when(count > 0):
        is_numpys = _has_negative_zero(w, dtype, data) | (has_long_runs(w, count) if stable else 0)
        with code.either(is_numpys) as (as_asked, anyhow):
            with as_asked:
                w.run_sort(w.numpy_routine("stable_sort" if stable else "sort"), data, w.length)
            with anyhow:
                _sort_anyhow(w, data)


def _sort_anyhow(w: Writer, data: Value) -> None:
    dtype = w.routine.dtype
    if dtype.itemsize > 2:
        default_sort(w, dtype, data, w.length)
    elif dtype.kind != "f":
        w.run_sort(_fastest_sort(w, dtype), data, w.length)
    else:  # NumPy's vector sort of float16 is slow, and in 2.4 it misplaces repeated negative numbers
        _map(w, w.keys.of, data)
        w.run_sort(_fastest_sort(w, w.keys.dtype), data, w.length)
        _map(w, w.keys.bits, data)


def _map(w: Writer, function: Callable[[Value], Value], data: Value) -> None:
    for index, width in w.stretches(w.length):
        w.write(data, index, function(w.read(data, index, width)))


def partition(w: Writer, *arrays: Value) -> None:
    """Sorts instead if this process's NumPy lacks the routine, which the one that compiled may have had."""
    prefix = "arg" * w.routine.gives_positions
    routine = w.numpy_routine(f"{prefix}partition")
    with w.code.either(routine.ne(0), likely=True) as (found, missing):
        with found:
            w.code.call_pointer(routine, VOID, *arrays, w.length, w.rank)
        with missing:
            w.run_sort(w.numpy_routine(f"{prefix}sort"), *arrays, w.length)


def select(w: Writer, target: Run, data: Value, scratch: Value) -> None:
    code, keys = w.code, w.keys

    def stored_key(index: Value, width: int) -> Value:
        w.write(scratch, index, key := keys.of(w.read(data, index, width)))
        return key

    greatest, routine = w.extreme("max", w.length, stored_key), w.numpy_routine("partition", keys.dtype)
    has_nan = greatest > keys.infinity
    is_sorted = routine.eq(0) | (w.length < _SHORTEST_SELECTED) | (w.ranks.shape[0] > _MOST_SELECTED)
    with code.when(is_sorted & ~has_nan):
        w.run_sort(_fastest_sort(w, keys.dtype), scratch, w.length)
    latest = code.variable(code.word(-1))  # the rank around which the scratch is partitioned
    with code.range(0, w.ranks.shape[0]) as place:
        rank, found = w.ranks.index(place), code.variable(greatest)
        with code.when(~has_nan & (rank < w.length - 1)):
            is_next, is_later = ~is_sorted & rank.eq(latest.get() + 1), rank > latest.get()
            start, stop = is_later.select(latest.get() + 1, 0), is_later.select(w.length, latest.get())
            part = scratch.at(start, keys.type)
            with code.when(~is_sorted & ~is_next & rank.ne(latest.get())):
                code.call_pointer(routine, VOID, part, stop - start, rank - start)
                latest.set(rank)
            found.set(w.read(scratch, rank))
            with code.when(is_next):
                found.set(w.extreme("min", stop - start, lambda index, width: w.read(part, index, width)))
        target.at(place).store(keys.bits(found.get()))
