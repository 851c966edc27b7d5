"""Dicts and sets: pairs of cells in the order of insertion, and a hash table of their positions.

Only Python's own set knows its order. Adding the same keys to it in the same order gives that, so additions
can wait until it is needed, but a removal is made in both at once.
"""

from fusile.lowlevel.code import I1, I32, PTR, VOID, Value
from fusile.runtime.heap import CELL, DECLINED, FAILED, IN_PLACE, Change, Tag
from fusile.runtime.native import cpython as py
from fusile.runtime.native.heap.keys import is_integer, mixed
from fusile.runtime.native.heap.memory import swap_storage
from fusile.runtime.native.heap.routines import (
    Heap,
    cell_at,
    contents,
    give,
    routine,
    tag_of,
    thing,
    widened,
    with_python,
)
from fusile.runtime.native.heap.sequences import stays_in_place
from fusile.runtime.native.records import Record, as_pointer, leave_if, return_if

_LEAST_PAIRS, _MOST_PAIRS = 8, 1 << 30


def pair_at(owner: Record, position: Value) -> tuple[Record, Record]:
    return cell_at(owner, position * 2), cell_at(owner, position * 2 + 1)


def _slot(owner: Record, index: Value) -> Value:
    """An entry of the hash table. It holds one more than a pair's position, or 0."""
    return thing(owner.table).items.at(index & owner.mask, I32)


def _hash(h: Heap, tag: Value, bits: Value) -> Value:
    found = h.code.variable(mixed(bits))
    with h.code.when(~is_integer(tag)), h.code.either(tag.eq(Tag.STR)) as (text, other):
        with text:
            found.set(h.run("hash_of_text", bits))
        with other:
            found.set(h.run("hash_of", tag, bits, 0))
    return found.get()


def _position(h: Heap, owner: Record, tag: Value, bits: Value, hashed: Value) -> Value:
    """The position of a key's pair, or -1 if it has none."""
    code = h.code
    index, found = code.variable(hashed), code.variable(code.word(-1))
    with code.when(owner.room.ne(0)), code.forever() as done:
        found.set(widened(_slot(owner, index.get()).load(I32)) - 1)
        leave_if(found.get() < 0, done)
        key, _ = pair_at(owner, found.get())
        leave_if(tag_of(key).eq(tag) & key.bits.eq(bits), done)
        with code.when(widened(key.mark).eq(hashed)):
            are_texts = tag.eq(Tag.STR) & key.tag.eq(Tag.STR)
            with code.when(are_texts), code.when(thing(key.bits).length.eq(thing(bits).length)):
                leave_if(h.run("is_same_text", key.bits, bits).eq(1), done)
            leave_if(h.run("is_same_key", *contents(key), tag, bits).eq(1), done)
        index.set(index.get() + 1)
    return found.get()


def _enter(owner: Record, hashed: Value, position: Value) -> None:
    code = hashed.code
    index = code.variable(hashed)
    with code.forever() as done:
        leave_if(_slot(owner, index.get()).load(I32).eq(0), done)
        index.set(index.get() + 1)
    _slot(owner, index.get()).store((position + 1).cast("trunc", I32))


@routine
def rebuild(h: Heap, owner: Record, wanted: Value) -> None:
    """Rebuilds the pairs and the table without the removed pairs, and with room for `wanted`."""
    code = h.code
    room = code.word(1) << (64 - (wanted.max(_LEAST_PAIRS) - 1).intrinsic("ctlz", code.const(I1, 0)))
    return_if(room > _MOST_PAIRS, DECLINED)
    storage, table = h.made("raw", room * (2 * CELL.size)), h.made("zeroed", room * 8)
    swap_storage(h, owner, "table", table)
    owner.mask, kept = room * 2 - 1, code.variable(code.word(0))
    with code.when(owner.tag.eq(Tag.SET)):
        owner.saved -= owner.used - owner.length
    with code.range(0, owner.used) as position:
        key, _ = pair_at(owner, position)
        with code.when(key.tag.ne(Tag.ABSENT)):
            target = pair_at(storage, kept.get())[0].pointer
            code.call("memcpy", PTR, target, key.pointer, code.word(2 * CELL.size))
            _enter(owner, widened(key.mark), kept.get())
            kept.set(kept.get() + 1)
    owner.items, owner.room, owner.used = storage.items, room, kept.get()
    swap_storage(h, owner, "storage", storage)


def _note(owner: Record, change: Change) -> None:
    with owner.pointer.code.when(owner.tag.ne(Tag.SET)):
        owner.saved = owner.saved.max(change)


def _in_python(h: Heap, functions: tuple[str, str], owner: Record, key: Value, *value: Value) -> Value:
    """Calls the first of two CPython functions for a set, and the second for a dict.

    If that raises, the routine declines, and Python will raise the error again.
    """
    code = h.code
    status = code.variable(code.word(0))
    with code.either(owner.tag.eq(Tag.SET)) as branches:
        for branch, function, rest in zip(branches, functions, ((), value)):
            with branch:
                status.set(widened(code.call(function, I32, owner.origin, key, *rest)))
    for each in (key, *value):
        py.decref(each)
    with code.when(status.get() < 0):
        code.call("PyErr_Clear", VOID)
        status.set(DECLINED)
    return status.get()


@routine
def find(h: Heap, owner: Record, tag: Value, bits: Value) -> None:
    """The cell of the key's value, which in a set is None."""
    code = h.code
    with code.when(stays_in_place(h, owner), likely=False):
        code.ret(h.run("find_in_place", owner, tag, bits))
    hashed = _hash(h, tag, bits)
    with code.when(hashed < 0, likely=False):
        return_if(hashed.eq(FAILED), FAILED)
        h.result(Tag.UNKNOWN)
    position = _position(h, owner, tag, bits, hashed)
    with code.when(position < 0):
        h.result(Tag.ABSENT)
    give(pair_at(owner, position)[1])


@routine
def find_in_place(h: Heap, owner: Record, tag: Value, bits: Value) -> None:
    code = h.code
    with code.when(h.run("hash_of", tag, bits, 0).eq(DECLINED)):  # it could run the user's code
        h.result(Tag.UNKNOWN)
    key = as_pointer(h.must("box", tag, bits))
    with code.when(owner.tag.eq(Tag.SET)):
        status = code.call("PySet_Contains", I32, owner.origin, key)
        py.decref(key)
        return_if(status < 0, FAILED)
        h.result(status.eq(1).select(code.word(Tag.NONE), Tag.ABSENT))
    found = code.call("PyDict_GetItemWithError", PTR, owner.origin, key)
    py.decref(key)
    with code.when(found.eq(0)):
        return_if(code.call("PyErr_Occurred", PTR).ne(0), FAILED)
        h.result(Tag.ABSENT)
    code.ret(h.run("borrow", found))


@routine
def store(h: Heap, owner: Record, tag: Value, bits: Value, value_tag: Value, value_bits: Value) -> None:
    code, hashed = h.code, _hash(h, tag, bits)
    return_if(hashed < 0, hashed)
    with code.when(stays_in_place(h, owner, writes=True), likely=False):
        boxed = h.boxed((tag, bits), (value_tag, value_bits))
        code.ret(_in_python(h, ("PySet_Add", "PyDict_SetItem"), owner, *boxed))
    _note(owner, Change.STORED)
    position = _position(h, owner, tag, bits, hashed)
    with code.when(position >= 0):
        h.replace(pair_at(owner, position)[1], value_tag, value_bits)
        code.ret(0)
    with code.when(owner.used.eq(owner.room), likely=False):
        h.must("rebuild", owner, owner.length * 2)
    key, value = pair_at(owner, owner.used)
    h.fill(key, tag, bits)
    h.fill(value, value_tag, value_bits)
    key.mark = hashed.cast("trunc", I32)
    _enter(owner, hashed, owner.used)
    owner.used += 1
    owner.length += 1


@routine
def remove(h: Heap, owner: Record, tag: Value, bits: Value) -> None:
    """Removes a key, which must be there."""
    code, hashed = h.code, _hash(h, tag, bits)
    return_if(hashed < 0, hashed)
    in_place = stays_in_place(h, owner, writes=True)
    with code.when(in_place | with_python(owner.tag.eq(Tag.SET))):
        with code.when(~in_place):
            py.decref(as_pointer(h.must("box", Tag.SET, owner)))
            h.must("write_back", owner)
        status = _in_python(
            h, ("PySet_Discard", "PyDict_DelItem"), owner, as_pointer(h.must("box", tag, bits))
        )
        return_if(in_place | (status < 0), status.min(0))
    position = _position(h, owner, tag, bits, hashed)
    return_if(position < 0, DECLINED)
    _note(owner, Change.REMOVED)
    owner.length -= 1
    for cell in pair_at(owner, position):
        old = contents(cell)
        cell.tag, cell.mark = Tag.ABSENT, -1
        h.release(*old)


@routine
def entry(h: Heap, owner: Record, position: Value, side: Value) -> None:
    """The cell of a dict's key, or with `side` of its value."""
    code = h.code
    with code.when(owner.length.ne(owner.used), likely=False):
        status = h.run("mirror", owner)
        return_if(status.eq(FAILED), FAILED)
        with code.when(owner.length.eq(IN_PLACE)):
            h.result(Tag.UNKNOWN)
        with code.when(owner.length.ne(owner.used)):
            h.must("rebuild", owner, owner.length)
    with code.when(position.compare(">=", owner.length, unsigned=True)):
        h.result(Tag.ABSENT)
    give(cell_at(owner, position * 2 + side))


@routine
def clear(h: Heap, owner: Record) -> None:
    code = h.code
    return_if(owner.uses < 0, DECLINED)
    with code.when(with_python(owner.origin.ne(0))):
        h.lock()
        with code.either(owner.tag.eq(Tag.SET)) as (of_set, of_dict):
            with of_set:
                code.call("PySet_Clear", I32, owner.origin)
            with of_dict:
                code.call("PyDict_Clear", VOID, owner.origin)
    with code.when(owner.length.ne(IN_PLACE)):
        h.run("unload", owner)
