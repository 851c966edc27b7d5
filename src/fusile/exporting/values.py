"""Emits what is done with a `fusile_value`: checks, copies and its release."""

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fusile.exporting.binding import DTYPES, MAX_RANK, VALUE, kind_of
from fusile.frontends.shared.facts import LARGEST_EXTENT
from fusile.lowlevel import ir
from fusile.lowlevel.code import F64, I1, I8, I64, PTR, VOID, Code, Value, integer
from fusile.runtime import signature as sig
from fusile.runtime.layouts import POINTER, WORD, Layout
from fusile.runtime.native.heap.routines import zero
from fusile.runtime.native.records import Record, as_word, atomically, return_if
from fusile.runtime.native.structs import block_of

LAYOUT = Layout(
    dtype=WORD,
    rank=WORD,
    data=POINTER,
    read_only=WORD,
    **{f"extent{axis}": WORD for axis in range(MAX_RANK)},
    **{f"stride{axis}": WORD for axis in range(MAX_RANK)},
    number=WORD,
    imaginary=WORD,
    owner=POINTER,
    argument=WORD,
    is_whole=WORD,
)
assert LAYOUT.size == VALUE.size


def room_for(code: Code, count: int) -> Value:
    return code.stack(I8, LAYOUT.size * max(count, 1), 16)


def value_at(values: Value, place: Value | int = 0) -> Record:
    return Record(LAYOUT, values, place)


def extent(value: Record, axis: Value | int) -> Value:
    return value.address("extent0").at(axis, I64).load(I64)


def stride(value: Record, axis: Value | int) -> Value:
    return value.address("stride0").at(axis, I64).load(I64)


def set_axis(value: Record, axis: Value | int, count: Value, step: Value) -> None:
    value.address("extent0").at(axis, I64).store(count)
    value.address("stride0").at(axis, I64).store(step)


def any_of(code: Code, conditions: Iterable[Value]) -> Value:
    return functools.reduce(operator.or_, conditions, code.const(I1, 0))


def assign(target: Record, source: Record) -> None:
    code = target.pointer.code
    code.call("memcpy", PTR, target.pointer, source.pointer, code.word(LAYOUT.size))


def words_of(number: Any) -> list[int]:
    """The bits of a number, as a `fusile_value` holds them."""
    data = np.asarray(number, DTYPES[kind_of(number)[0] - 1]).tobytes()
    return [int.from_bytes(data[first : first + 8], "little") for first in range(0, len(data), 8)]


def differs(value: Record, number: Any) -> Value:
    """Whether a value differs in any bit from a number of the same type."""
    code, width = value.pointer.code, min(64, 8 * DTYPES[kind_of(number)[0] - 1].itemsize)
    stored = (value.address("number").at(n, I64).load(integer(width)) for n in range(len(words_of(number))))
    return any_of(code, map(Value.ne, stored, words_of(number)))


def _magnitude(number: Value) -> Value:
    return number.max(-number)


def _is_empty(value: Record, rank: int) -> Value:
    return any_of(value.pointer.code, (extent(value, axis).eq(0) for axis in range(rank)))


def is_absurd(value: Record, rank: int) -> Value:
    """Whether no real array has this shape, strides and data. For any other, no offset overflows 64 bits."""
    code = value.pointer.code
    size, reach, faults = code.const(F64, 1), code.const(F64, 0), []
    for axis in range(rank):
        count, step = extent(value, axis), _magnitude(stride(value, axis))
        faults.append(count.compare(">", LARGEST_EXTENT, unsigned=True))
        size *= count.max(1).cast("sitofp", F64)
        reach += (count - 1).max(0).cast("sitofp", F64) * step.cast("uitofp", F64)
    faults += [size > 2.0**58, reach > float(LARGEST_EXTENT), value.data.eq(0) & ~_is_empty(value, rank)]
    return any_of(code, faults)


def checked_strides(value: Record, guard: sig.Array) -> tuple[Value, list[Value]]:
    """Whether it fails the guard, and the strides for the program. The twin of `matching.checked_strides`."""
    code, rank, size = value.pointer.code, len(guard.order), guard.dtype.itemsize
    is_empty, strides = _is_empty(value, rank), [code.word(0)] * rank
    faults, inner, dense = (
        [(as_word(value.data) & (guard.dtype.alignment - 1)).ne(0)],
        code.word(1),
        code.word(1),
    )
    for axis in reversed(guard.order):
        count, step, kind = extent(value, axis), stride(value, axis), guard.strides[axis]
        is_checked = count.ne(1) & ~is_empty
        if kind is sig.Stride.ZERO:
            faults.append(is_checked & step.ne(0))
            continue
        strides[axis] = actual = is_checked.select(step / size, dense)
        faults.append(is_checked & (step & (size - 1)).ne(0))
        faults.append(
            actual.ne(dense) if kind is sig.Stride.DENSE else actual.ne(dense) & (_magnitude(actual) < inner)
        )
        inner, dense = count.eq(1).select(inner, _magnitude(actual)), actual * count
    return any_of(code, faults), strides


def _bounds(value: Record, guard: sig.Array) -> tuple[Value, Value]:
    """The first address of an array and the one past its end, as `np.may_share_memory` has them."""
    low, rank = as_word(value.data), len(guard.order)
    high = low + guard.dtype.itemsize
    for axis in range(rank):
        span = stride(value, axis) * (extent(value, axis) - 1)
        low, high = low + span.min(0), high + span.max(0)
    return low, _is_empty(value, rank).select(0, high)


def _overlaps_itself(value: Record, guard: sig.Array) -> Value:
    """Whether two elements may overlap. They cannot if each stride clears all that smaller ones reach."""
    code, axes = value.pointer.code, range(len(guard.order))
    counts, steps = [extent(value, n) for n in axes], [_magnitude(stride(value, n)) for n in axes]
    faults = []
    for axis in axes:
        reach = code.word(guard.dtype.itemsize)
        for other in (each for each in axes if each != axis):
            reach += (steps[other] <= steps[axis]).select(steps[other] * (counts[other] - 1), 0)
        faults.append((counts[axis] > 1) & (steps[axis] < reach))
    return any_of(code, faults) & ~_is_empty(value, len(axes))


def overlap(arguments: Value, guards: Mapping[int, sig.Array]) -> Value:
    """Whether an argument that is written may share memory with itself, or with one of another group."""
    bounds = {n: _bounds(value_at(arguments, n), guard) for n, guard in guards.items()}
    faults = []
    for position, guard in guards.items():
        if guard.written:
            low, high = bounds[position]
            others = (bounds[n] for n, each in guards.items() if each.group != guard.group)
            faults += [(low < end) & (start < high) for start, end in others]
            faults.append(_overlaps_itself(value_at(arguments, position), guard))
    return any_of(arguments.code, faults)


def make_dense(value: Record, guard: sig.Array) -> None:
    """Gives a value the guard's order of axes with no gaps, and new memory, which is null if none is left."""
    code = value.pointer.code
    size = code.word(guard.dtype.itemsize)
    for axis in reversed(guard.order):
        set_axis(value, axis, extent(value, axis), size)
        size *= extent(value, axis)
    value.data = code.call("fusile_scratch", PTR, size)


def copy_elements(target: Record, source: Record, guard: sig.Array) -> None:
    code = target.pointer.code

    def copy(axes: tuple[int, ...], to: Value, start: Value) -> None:
        if not axes:
            to.store(start.load(integer(8 * guard.dtype.itemsize), align=1), align=1)
            return
        steps = stride(target, axes[0]), stride(source, axes[0])
        with code.range(0, extent(source, axes[0])) as index:
            copy(axes[1:], to.at(index * steps[0], I8), start.at(index * steps[1], I8))

    with code.when(~_is_empty(source, len(guard.order))):
        copy(guard.order, target.data, source.data)


def define_free(module: ir.Module, name: str) -> None:
    """Defines `NAME_free`. It counts atomically, as several threads may free views of one block."""
    code = Code(module, name, VOID, [PTR])
    value = value_at(code.arguments[0])
    return_if(value.pointer.eq(0))
    with code.when(value.owner.ne(0)):
        references = atomically("add", block_of(value.owner).address("references"), -1)
        with code.when(references.eq(1)):
            code.call("fusile_free_scratch", VOID, value.owner)
    zero(value.pointer, LAYOUT.size)
    code.ret()
