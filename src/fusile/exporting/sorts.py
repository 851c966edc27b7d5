"""Sorts and selections that take the place of NumPy's in `runtime/numpy_sorts.py`'s tables.

Every sort is one stable radix sort of *items*: a 64-bit key, and perhaps a word that goes with it.
"""

from collections.abc import Callable, Collection

import numpy as np

from fusile.exporting.run_time import spelled_global
from fusile.lowlevel import ir
from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value
from fusile.operations import DType
from fusile.runtime import numpy_sorts
from fusile.runtime.native.heap.keys import mixed
from fusile.runtime.native.heap.routines import zero
from fusile.runtime.native.records import leave_if, return_if
from fusile.targets.cpu.sorting.keys import Keys
from fusile.targets.cpu.sorting.writer import bit_length

_SHORT = 32  # up to so many items, insertion sort is faster
_MOST_BITS = 11  # of a digit
_MOST_DIGITS = 14  # in a key, since more than `_SHORT` items take at least five bits at a time


def define(module: ir.Module, needed: Collection[str]) -> None:
    """Defines the table of routines for each dtype whose symbol is among the needed ones."""
    dtypes = [dtype for dtype in map(np.dtype, "?bBhHiIqQefd") if numpy_sorts.symbol(dtype) in needed]
    for width in (1, 2) if dtypes else ():
        _define_distribution(module, width)
    for dtype in dtypes:
        for routine in numpy_sorts.ROUTINES:
            code = (_selection if "partition" in routine else _sort)(module, routine, dtype)
        routines = ", ".join(f"ptr @{each}.{dtype}" for each in numpy_sorts.ROUTINES)
        table = f"@ = constant [{len(numpy_sorts.ROUTINES)} x ptr] [{routines}]"
        spelled_global(code, numpy_sorts.symbol(dtype), table)


def _sort(module: ir.Module, routine: str, dtype: DType) -> Code:
    """`int sort(values, [positions,] length, unused)`, which gives -1 for want of memory."""
    keys, has_positions = Keys(dtype), "arg" in routine
    code = Code(module, f"{routine}.{dtype}", I32, [*[PTR] * (1 + has_positions), I64, PTR], exported=False)
    values, (target, length, _) = code.arguments[0], code.arguments[-3:]
    width = 2 if has_positions or (routine == "stable_sort" and keys.is_float) else 1
    counts = length.min(1 << _MOST_BITS) * _MOST_DIGITS
    items = code.call("fusile_scratch", PTR, (2 * width * length + counts) * 8)
    return_if(items.eq(0), -1)
    kind = I64 if has_positions else keys.type
    with code.range(0, length) as index:
        own = target.at(index, kind).load(kind)
        bits = values.at(own, keys.type).load(keys.type) if has_positions else own
        words = [keys.tying(bits), own] if width == 2 else [keys.of(bits)]
        _put(items, index, [each.cast("sext", I64) for each in words])
    spare = items.at(width * length, I64)
    code.call(f"distribute.{width}", VOID, items, length, spare, spare.at(width * length, I64))
    with code.range(0, length) as index:
        last = _item(items, index, width)[-1].cast("trunc", kind)
        target.at(index, kind).store(last if width == 2 else keys.bits(last))
    code.call("fusile_free_scratch", VOID, items)
    code.ret(0)
    return code


def _item(items: Value, index: Value, width: int) -> list[Value]:
    return [items.at(index * width + place, I64).load(I64) for place in range(width)]


def _put(items: Value, index: Value, words: list[Value]) -> None:
    for place, word in enumerate(words):
        items.at(index * len(words) + place, I64).store(word)


def _define_distribution(module: ir.Module, width: int) -> None:
    """Defines the sort of items of `width` words.

    It puts them in buckets by the leading digit of the keys' range, and sorts long buckets in the same way.
    One insertion sort then does the short ones.
    """
    name = f"distribute.{width}"
    code = Code(module, name, VOID, [PTR, I64, PTR, PTR], exported=False)
    items, length, spare, counts = code.arguments
    with code.when(length > _SHORT):
        least, greatest = (code.variable(items.load(I64)) for _ in range(2))
        with code.range(0, length) as index:
            key = _item(items, index, width)[0]
            least.set(least.get().min(key))
            greatest.set(greatest.get().max(key))
        low, span = least.get(), greatest.get() - least.get()
        return_if(span.eq(0))
        shift = (bit_length(span) - (bit_length(length) - 1).min(_MOST_BITS)).max(0)
        buckets = span.op("lshr", shift) + 1

        def advanced(key: Value) -> Value:
            count = counts.at((key - low).op("lshr", shift), I64)
            count.store((before := count.load(I64)) + 1)
            return before

        zero(counts, buckets * 8)
        with code.range(0, length) as index:
            advanced(_item(items, index, width)[0])
        start = code.variable(code.word(0))
        with code.range(0, buckets) as bucket:
            size = counts.at(bucket, I64).load(I64)
            counts.at(bucket, I64).store(start.get())
            start.set(start.get() + size)
        with code.range(0, length) as index:
            item = _item(items, index, width)
            _put(spare, advanced(item[0]), item)
        code.call("memcpy", PTR, items, spare, length * (8 * width))
        return_if(shift.eq(0))
        start.set(0)
        with code.range(0, buckets) as bucket:
            first, stop = start.get(), counts.at(bucket, I64).load(I64)
            with code.when(stop - first > _SHORT):
                code.call(
                    name, VOID, items.at(first * width, I64), stop - first, spare, counts.at(buckets, I64)
                )
            start.set(stop)
    _insert_each(items, length, width)
    code.ret()


def _insert_each(items: Value, length: Value, width: int) -> None:
    code = items.code
    with code.range(1, length) as index:
        item, place = _item(items, index, width), code.variable(index)
        with code.forever() as found:
            before = _item(items, place.get() - 1, width)
            leave_if(before[0] <= item[0], found)
            _put(items, place.get(), before)
            place.set(place.get() - 1)
            leave_if(place.get().eq(0), found)
        _put(items, place.get(), item)


def _selection(module: ir.Module, routine: str, dtype: DType) -> Code:
    """`void select(values, [positions,] length, rank)`, by quickselect with scattered pivots."""
    keys, has_positions = Keys(dtype), "arg" in routine
    code = Code(module, f"{routine}.{dtype}", VOID, [*[PTR] * (1 + has_positions), I64, I64], exported=False)
    values, (target, length, rank) = code.arguments[0], code.arguments[-3:]
    kind, start, stop = (
        I64 if has_positions else keys.type,
        code.variable(code.word(0)),
        code.variable(length),
    )

    def key_of(own: Value) -> Value:
        return keys.of(values.at(own, keys.type).load(keys.type) if has_positions else own)

    def to_the_front(goes: Callable[[Value], Value]) -> Value:
        """Moves the items that `goes` picks to the front, with no branch. Gives where the others start."""
        border = code.variable(start.get())
        with code.range(start.get(), stop.get()) as index:
            here, there = target.at(index, kind), target.at(border.get(), kind)
            own = here.load(kind)
            here.store(there.load(kind))
            there.store(own)
            border.set(border.get() + goes(key_of(own)).cast("zext", I64))
        return border.get()

    with code.forever():
        count = stop.get() - start.get()
        return_if(count < 2)
        places = (start.get() + mixed(count * 3 + turn).op("urem", count) for turn in range(3))
        a, b, c = (key_of(target.at(place, kind).load(kind)) for place in places)
        pivot = a.min(b).max(a.max(b).min(c))
        border = code.variable(to_the_front(lambda key: key < pivot))
        with code.when(border.get().eq(start.get())):
            border.set(to_the_front(lambda key: key.eq(pivot)))
            return_if(rank < border.get())
        is_before = rank < border.get()
        start.set(is_before.select(start.get(), border.get()))
        stop.set(is_before.select(border.get(), stop.get()))
    code.unreachable()
    return code
