"""Lists, deques, tuples and the fields of instances, in their cells or in place."""

from fusile.lowlevel.code import I32, I64, PTR, VOID, Value
from fusile.runtime.heap import CELL, DECLINED, FAILED, Tag
from fusile.runtime.native import cpython as py
from fusile.runtime.native.heap.memory import bytes_for, swap_storage
from fusile.runtime.native.heap.routines import (
    Heap,
    cell_at,
    contents,
    give,
    is_in_place,
    names,
    put,
    routine,
    thing,
    widened,
)
from fusile.runtime.native.records import Record, as_pointer, as_word, null, return_if

_LEAST_ROOM = 4


def stays_in_place(h: Heap, owner: Record, *, writes: bool = False) -> Value:
    """Whether this use goes to the origin itself.

    It is mirrored once it has had as many uses as it has items.
    """
    code = h.code
    with code.when(is_in_place(owner), likely=False):
        if writes:
            return_if(owner.uses < 0, DECLINED)
        h.must("note_use", owner)
    return is_in_place(owner)


def _is_outside(index: Value, count: Value) -> Value:
    return index.compare(">=", count, unsigned=True)


def _move(target: Record, source: Record, count: Value) -> None:
    count.code.call("memmove", PTR, target.pointer, source.pointer, count * CELL.size)


@routine
def length(h: Heap, owner: Record) -> None:
    return_if(~is_in_place(owner), owner.length)
    h.lock()
    return_if(owner.tag.eq(Tag.LIST), py.length(owner.origin))
    h.code.ret(h.code.call("PyObject_Size", I64, owner.origin))


@routine
def item(h: Heap, owner: Record, index: Value) -> None:
    code = h.code
    with code.when(is_in_place(owner) & owner.tag.eq(Tag.LIST)):
        h.lock()
        with code.when(~_is_outside(index, py.length(owner.origin))):
            found = py.item(py.list_items(owner.origin), index)
            with code.when(py.is_one_of(py.type_of(found), "complex")):  # in cells they would be no quicker
                code.ret(h.run("borrow", found))
    with code.when(stays_in_place(h, owner)):
        with code.when(_is_outside(index, h.must("length", owner))):
            h.result(Tag.ABSENT)
        with code.when(owner.tag.eq(Tag.LIST)):
            code.ret(h.run("borrow", py.item(py.list_items(owner.origin), index)))
        found = h.python("PySequence_GetItem", owner.origin, index)
        py.decref(found)  # its container keeps it
        code.ret(h.run("borrow", found))
    with code.when(_is_outside(index, owner.length)):
        h.result(Tag.ABSENT)
    give(cell_at(owner, index))


@routine
def set_item(h: Heap, owner: Record, index: Value, tag: Value, bits: Value) -> None:
    code = h.code
    with code.when(stays_in_place(h, owner, writes=True)):
        return_if(_is_outside(index, h.must("length", owner)), DECLINED)
        boxed = as_pointer(h.must("box", tag, bits))
        status = code.call("PySequence_SetItem", I32, owner.origin, index, boxed)
        py.decref(boxed)
        code.ret(widened(status))
    return_if(_is_outside(index, owner.length), DECLINED)
    h.replace(cell_at(owner, index), tag, bits)


@routine
def set_field(h: Heap, owner: Record, index: Value, tag: Value, bits: Value) -> None:
    h.must("mirror", owner)
    cell = cell_at(owner, index)
    with h.code.when(cell.mark.eq(0)):
        owner.uses += 1
        cell.mark = owner.uses.cast("trunc", I32)
    h.replace(cell, tag, bits)


@routine
def reserve(h: Heap, owner: Record, before: Value, after: Value) -> None:
    """Make room for so many more items at either end."""
    code, count = h.code, owner.length
    spare = code.variable(code.word(0))
    with code.when(owner.storage.ne(0)):
        spare.set((as_word(owner.items) - as_word(thing(owner.storage).items)) >> 4)
    return_if((before <= spare.get()) & (count + after <= owner.room), 0)
    front = before.eq(0).select(code.word(0), before + count)
    room = (count + after).max(count * 2).max(_LEAST_ROOM)
    storage = h.made("raw", bytes_for(front + room, CELL.size))
    _move(cell_at(storage, front), cell_at(owner, 0), count)
    owner.items, owner.room = cell_at(storage, front).pointer, room
    swap_storage(h, owner, "storage", storage)


def _call_method(h: Heap, name: Value, owner: Record, *arguments: Value) -> None:
    """Calls a method of the origin, and returns from the routine. It takes over the arguments' references."""
    result = h.code.call("PyObject_VectorcallMethod", PTR, name, *py.vector(owner.origin, *arguments))
    for each in (result, *arguments):
        py.decref(each)
    h.code.ret(result.eq(0).select(h.code.word(FAILED), 0))


@routine
def append(h: Heap, owner: Record, tag: Value, bits: Value) -> None:
    with h.code.when(stays_in_place(h, owner, writes=True)):
        _call_method(h, names(h.code).append, owner, as_pointer(h.must("box", tag, bits)))
    with h.code.when(owner.length.eq(owner.room)):
        h.must("reserve", owner, 0, 1)
    h.fill(cell_at(owner, owner.length), tag, bits)
    owner.length += 1


@routine
def insert(h: Heap, owner: Record, index: Value, tag: Value, bits: Value) -> None:
    code = h.code
    with code.when(stays_in_place(h, owner, writes=True)):
        _call_method(h, names(code).insert, owner, *h.boxed((code.word(Tag.INT), index), (tag, bits)))
    place = index.max(0).min(owner.length)
    with code.either(place.eq(0) & owner.length.ne(0)) as (at_the_front, elsewhere):
        with at_the_front:
            h.must("reserve", owner, 1, 0)
            owner.items, owner.room = cell_at(owner, -1).pointer, owner.room + 1
        with elsewhere:
            h.must("reserve", owner, 0, 1)
            _move(cell_at(owner, place + 1), cell_at(owner, place), owner.length - place)
    h.fill(cell_at(owner, place), tag, bits)
    owner.length += 1


@routine
def delete(h: Heap, owner: Record, index: Value) -> None:
    code = h.code
    with code.when(stays_in_place(h, owner, writes=True)):
        return_if(_is_outside(index, h.must("length", owner)), DECLINED)
        code.ret(widened(code.call("PySequence_DelItem", I32, owner.origin, index)))
    return_if(_is_outside(index, owner.length), DECLINED)
    old = contents(cell_at(owner, index))
    owner.length -= 1
    with code.when(index.ne(owner.length)), code.either(index.eq(0)) as (at_the_front, elsewhere):
        with at_the_front:
            owner.items, owner.room = cell_at(owner, 1).pointer, owner.room - 1
        with elsewhere:
            _move(cell_at(owner, index), cell_at(owner, index + 1), owner.length - index)
    h.release(*old)


@routine
def swap(h: Heap, owner: Record, first: Value, second: Value) -> None:
    code = h.code
    in_place = stays_in_place(h, owner, writes=True)
    count = h.must("length", owner)
    return_if(_is_outside(first, count) | _is_outside(second, count), DECLINED)
    with code.when(in_place & owner.tag.eq(Tag.LIST)):
        places = [py.list_items(owner.origin).at(index, PTR) for index in (first, second)]
        for place, moved in zip(places, [each.load(PTR) for each in places[::-1]]):
            place.store(moved)
        code.ret(0)
    h.must("mirror", owner)
    cells = [cell_at(owner, index) for index in (first, second)]
    for cell, held in zip(cells, [contents(each) for each in cells[::-1]]):
        put(cell, *held)


@routine
def append_item(h: Heap, owner: Record, source: Record, index: Value) -> None:
    tag, bits = contents(Record(CELL, as_pointer(h.must("item", source, index))))
    with h.code.when(tag.ne(Tag.ABSENT)):
        h.code.ret(h.run("append", owner, tag, bits))


@routine
def part(h: Heap, tag: Value, source: Record, start: Value, count: Value, step: Value) -> None:
    """A new list or tuple, as `tag` says, of `count` items from `start` on."""
    made = h.made("new", Tag.LIST, count)
    with h.code.range(0, count) as index:
        position = start + index * step
        with h.code.either(position.compare("<", source.length.max(0), unsigned=True)) as (here, elsewhere):
            with here:
                h.fill(cell_at(made, made.length), *contents(cell_at(source, position)))
                made.length += 1
            with elsewhere:
                h.must("append_item", made, source, position)
    made.tag = tag.cast("trunc", I32)
    give(made)


@routine
def repeat(h: Heap, source: Record, times: Value) -> None:
    code = h.code
    once = h.made("part", Tag.LIST, source, 0, h.must("length", source), 1)
    count, turns = once.length, once.length.eq(0).select(code.word(0), times.max(0))
    is_absurd = turns > code.word(2**56) / count.max(1)
    made = h.made("new", Tag.LIST, is_absurd.select(code.word(2**56), count * turns))
    with code.range(0, count) as index:
        tag, bits = contents(cell_at(once, index))
        with code.when(tag >= Tag.OPAQUE):
            thing(bits).references += turns
        with code.range(0, turns) as turn:
            put(cell_at(made, turn * count + index), tag, bits)
    made.length, made.tag = count * turns, source.tag
    h.run("release", once)
    give(made)


@routine
def splice(h: Heap, owner: Record, start: Value, stop: Value, source: Record) -> None:
    """`owner[start:stop] = source`. The source must have its cells, and be another object."""
    code, added = h.code, source.length
    with code.when(stays_in_place(h, owner, writes=True) & start.eq(h.must("length", owner))):
        with code.range(0, added) as index:
            h.must("append_item", owner, source, index)
        code.ret(0)
    h.must("mirror", owner)
    return_if((start < 0) | (start > stop) | (stop > owner.length), DECLINED)
    growth = added - (stop - start)
    h.must("reserve", owner, 0, growth.max(0))
    with code.range(start, stop) as index:
        h.release(*contents(cell_at(owner, index)))
    _move(cell_at(owner, stop + growth), cell_at(owner, stop), owner.length - stop)
    with code.range(0, added) as index:
        h.fill(cell_at(owner, start + index), *contents(cell_at(source, index)))
    owner.length += growth


@routine
def may_change(h: Heap, owner: Record) -> None:
    """Declines if the object is frozen.

    It comes before a series of changes, none of which may be declined.
    """
    return_if(owner.uses < 0, DECLINED)


@routine
def call(h: Heap, function: Record, arguments: Record, settles: Value) -> None:
    """Calls a Python function, and gives a tuple that holds its result.

    If it raised, the result is `UNKNOWN`, and Python will take over and raise that again. A `MemoryError` is
    passed on instead, since it may have come part-way through a change.
    """
    code = h.code
    h.lock()
    boxed = as_pointer(h.must("box", Tag.TUPLE, arguments))
    with code.when(settles.ne(0)), code.when(h.run("settle") < 0):
        py.decref(boxed)
        code.ret(FAILED)
    result = code.call("PyObject_Call", PTR, function.origin, boxed, null(code))
    py.decref(boxed)
    with code.when(result.eq(0)):
        is_ordinary = code.call("PyErr_ExceptionMatches", I32, names(code).exception)
        return_if(is_ordinary.eq(0), FAILED)
        return_if(code.call("PyErr_ExceptionMatches", I32, names(code).no_memory).ne(0), FAILED)
        code.call("PyErr_Clear", VOID)
    made = code.variable(h.run("new", Tag.TUPLE, 1))
    with code.when(made.get() > 0):
        cell = cell_at(thing(made.get()), 0)
        cell.tag = Tag.UNKNOWN
        with code.when(result.ne(0)), code.when(h.run("adopt_result", result, cell) < 0):
            made.set(FAILED)
    py.decref(result)
    code.ret(made.get())
