"""Boxes each view once in a call: `ptr box_once(ptr leaf, ptr words, ptr call)`.

The call has a hash table from ids to views. Weak references would wake the garbage collector, so it
holds strong ones, and *sweeps* out those that nobody shares. The more memory they pin, the sooner it sweeps.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from fusile.lowlevel.code import I1, I32, I64, PTR, VOID, Code, Value
from fusile.runtime.layouts import LEAF, POINTER, WORD, Layout
from fusile.runtime.native import cpython as py
from fusile.runtime.native.records import Record, as_pointer, leave_if, return_if
from fusile.runtime.native.structs import ARRAY_RESULT, CALL, block_of

# Its entries follow. `credit` is at most half of those that are free, and it is swept when that is spent.
_TABLE = Layout(size=WORD, credit=WORD, last_owner=WORD)
_ENTRY = Layout(view_id=WORD, view=POINTER)
_LEAST_SIZE, _GROWTH = 8, 4
_PINNED_BYTES_PER_CREDIT = 1024


def define(module: Any) -> None:
    for step in (_close_views, _sweep_views, _box_once):
        step(module)


def _entry(table: Record, index: Value) -> Record:
    return Record(_ENTRY, table.pointer.at(_TABLE.size), index)


@contextlib.contextmanager
def _each_entry(pointer: Value) -> Iterator[Record]:
    code, table = pointer.code, Record(_TABLE, pointer)
    with code.when(pointer.ne(0)), code.range(0, table.size) as index:
        entry = _entry(table, index)
        with code.when(entry.view.ne(0)):
            yield entry


def _place_for(table: Record, view_id: Value) -> Record:
    """The id's entry, or else a free one. The high bits of an id are the best mixed."""
    code = view_id.code
    index = code.variable(view_id.op("lshr", 32) * table.size >> 32)
    with code.forever() as found:
        entry = _entry(table, index.get())
        leave_if(entry.view.eq(0) | entry.view_id.eq(view_id), found)
        index.set((index.get() + 1).eq(table.size).select(0, index.get() + 1))
    return _entry(table, index.get())


def _close_views(module: Any) -> None:
    code = Code(module, "close_views", VOID, [PTR], exported=False)
    (table,) = code.arguments
    with _each_entry(table) as entry:
        py.decref(entry.view)
    code.call("free", VOID, table)
    code.ret()


def _sweep_views(module: Any) -> None:
    """Gives the call a new table, with the views that Python still has. False if memory has run out."""
    code = Code(module, "sweep_views", I1, [PTR], exported=False)
    call, count = Record(CALL, code.arguments[0]), code.variable(code.word(0))
    old = call.views

    def stays(entry: Record) -> Value:
        """If Python has changed a view, the exit that follows must find that very one."""
        return (Record(py.OBJECT, entry.view).references > 1) | call.changed.ne(0)

    with _each_entry(old) as entry:
        count.set(count.get() + stays(entry).cast("zext", I64))
    size = count.get() * _GROWTH + _LEAST_SIZE
    new = Record(_TABLE, code.call("calloc", PTR, code.word(1), size * _ENTRY.size + _TABLE.size))
    with code.when(new.pointer.eq(0)):
        code.call("PyErr_NoMemory", PTR)
        code.ret(0)
    new.size, new.credit, call.views = size, (size - count.get()) >> 1, new.pointer
    with _each_entry(old) as entry, code.when(stays(entry)):
        place = _place_for(new, entry.view_id)
        place.view_id, place.view = entry.view_id, entry.view
        entry.view = 0
    code.call("close_views", VOID, old)
    code.ret(1)


def _box_once(module: Any) -> None:
    code = Code(module, "box_once", PTR, [PTR, PTR, PTR])
    leaf, words, pointer = code.arguments
    call, result = Record(CALL, pointer), Record(ARRAY_RESULT, words)
    view_id, owner, must_sweep = result.whole, result.owner, code.variable(call.views.eq(0))
    with code.when(view_id.compare("<", 2, unsigned=True) | owner.eq(0)):
        code.ret(code.call("box_array", PTR, leaf, words, call.objects))
    with code.when(call.views.ne(0)):
        must_sweep.set(Record(_TABLE, call.views).credit <= 0)
    with code.when(must_sweep.get()):
        return_if(~code.call("sweep_views", I1, pointer), 0)
    table = Record(_TABLE, call.views)
    place = _place_for(table, view_id)
    known = place.view
    with code.when(known.ne(0)), code.when(_has_dtype(known, leaf)):
        code.ret(py.incref(known))
    view = code.call("box_array", PTR, leaf, words, call.objects)
    return_if(view.eq(0) | known.ne(0), view)
    place.view_id, place.view = view_id, py.incref(view)
    table.credit -= 1
    with code.when((owner & 1).eq(0) & owner.ne(table.last_owner)):
        table.credit -= _pinned_bytes(owner) / _PINNED_BYTES_PER_CREDIT
        table.last_owner = owner
    code.ret(view)


def _pinned_bytes(owner: Value) -> Value:
    """Of the array that the block has. The block itself is empty if Python made that array."""
    code, array = owner.code, Record(py.ARRAY, block_of(as_pointer(owner)).array)
    size = code.variable(Record(py.DTYPE, array.dtype).item_size)
    with code.range(0, array.rank.cast("zext", I64)) as axis:
        size.set(size.get() * py.word(array.shape, axis))
    return size.get()


def _has_dtype(view: Value, leaf: Value) -> Value:
    """Arrays of times or of records may have the id of the integers that hold them."""
    dtypes = Record(py.ARRAY, view).dtype, Record(LEAF, leaf).value
    return view.code.call("PyObject_RichCompareBool", I32, *dtypes, view.code.const(I32, py.EQUAL)).eq(1)
