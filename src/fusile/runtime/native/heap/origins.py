"""Keeps the *origins*: the Python objects that objects of the heap stand for.

What may change is *known*: a hash table finds the one object for its origin. A tuple or a string may have
several, so most of those are only linked in a ring, through which the end of the call lets go of them.
"""

from fusile.lowlevel.code import I64, PTR, Value
from fusile.runtime.heap import OBJECT, TEXT, TUPLE, Tag
from fusile.runtime.layouts import Layout
from fusile.runtime.native import cpython as py
from fusile.runtime.native.heap.keys import mixed
from fusile.runtime.native.heap.routines import Heap, routine, thing
from fusile.runtime.native.records import Record, as_pointer, as_word, leave_if, null, return_if

_FIRST_KNOWN = 16
_RINGS = {TEXT: "texts", TUPLE: "tuples"}


def begin(h: Heap) -> None:
    h.known, h.known_mask = as_pointer(h.run("zeroed", 8 * _FIRST_KNOWN)).at(OBJECT.size), _FIRST_KNOWN - 1
    for layout, name in _RINGS.items():
        head = Record(layout, as_pointer(h.run("raw", layout.size - OBJECT.size)))
        head.previous = head.next = head.pointer
        setattr(h, name, head.pointer)


def let_go_of_all(h: Heap) -> None:
    code = h.code
    with code.range(0, h.known_mask + 1) as index, code.when(py.item(h.known, index).ne(0)):
        py.decref(thing(py.item(h.known, index)).origin)
    for layout, name in _RINGS.items():
        member = code.variable(Record(layout, head := getattr(h, name)).next)
        with code.forever() as done:
            leave_if(member.get().eq(head), done)
            py.decref(thing(member.get()).origin)
            member.set(Record(layout, member.get()).next)


def join_ring(h: Heap, layout: Layout, new: Record, origin: Value) -> None:
    """Gives a string or a tuple a reference to its origin. A tuple must have its cells."""
    member, head = Record(layout, new.pointer), Record(layout, getattr(h, _RINGS[layout]))
    member.origin, member.previous, member.next = py.incref(origin), head.pointer, head.next
    Record(layout, head.next).previous = member.pointer
    head.next = member.pointer


def _leave_ring(old: Record) -> None:
    """Returns from the routine."""
    Record(old.layout, old.next).previous, Record(old.layout, old.previous).next = old.previous, old.next
    py.decref(old.origin)
    old.pointer.code.ret(0)


def known_slot(h: Heap, origin: Value) -> Value:
    """The entry in the table of known objects for this origin. It holds null if there is no such object."""
    page, offset = as_word(origin) >> 12, as_word(origin) & 0xFFF
    index = h.code.variable(mixed(page) + (offset >> 2))  # neighbours in a list tend to be so in memory too
    with h.code.forever() as done:
        found = h.known.at(index.get() & h.known_mask, PTR).load(PTR)
        leave_if(found.eq(0), done)
        leave_if(thing(found).origin.eq(origin), done)
        index.set(index.get() + 1)
    return h.known.at(index.get() & h.known_mask, PTR)


@routine
def remember(h: Heap, new: Record, origin: Value) -> None:
    """Enters an object in the table of known ones, and gives it a reference to its origin."""
    code = h.code
    with code.when(h.known_count * 2 >= h.known_mask, likely=False):
        old, count = h.known, h.known_mask + 1
        h.known, h.known_mask = h.made("zeroed", count * 32).items, count * 4 - 1
        with code.range(0, count) as index, code.when(py.item(old, index).ne(0)):
            known_slot(h, thing(py.item(old, index)).origin).store(py.item(old, index))
        h.run("release", old.at(-OBJECT.size))
    new.origin = py.incref(as_pointer(origin))
    known_slot(h, new.origin).store(new.pointer)
    h.known_count += 1


@routine
def forget(h: Heap, old: Record) -> None:
    """Removes an object from the known ones. Later entries are entered again, so that no gap hides them."""
    code, text = h.code, Record(TEXT, old.pointer)
    h.lock()
    with code.when(old.tag.eq(Tag.STR)), code.when(text.next.ne(0)):
        _leave_ring(text)
    slot = known_slot(h, old.origin)
    with code.when(slot.load(PTR).ne(old.pointer)):
        _leave_ring(Record(TUPLE, old.pointer))
    slot.store(null(code))
    index = code.variable((as_word(slot) - as_word(h.known)) >> 3)
    with code.forever() as done:
        index.set((index.get() + 1) & h.known_mask)
        moved = py.item(h.known, index.get())
        leave_if(moved.eq(0), done)
        h.known.at(index.get(), PTR).store(null(code))
        known_slot(h, thing(moved).origin).store(moved)
    h.known_count -= 1
    py.decref(old.origin)


@routine
def is_same_tuple(h: Heap, first: Record, second: Record) -> None:
    """`first is second`. Python has only one empty tuple."""
    return_if(first.pointer.eq(second.pointer), 1)
    with h.code.when(first.origin.ne(0) & second.origin.ne(0)):
        h.code.ret(first.origin.eq(second.origin).cast("zext", I64))
    return_if(first.tag.ne(Tag.TUPLE) | second.tag.ne(Tag.TUPLE), 0)
    h.code.ret((h.must("length", first) | h.must("length", second)).eq(0).cast("zext", I64))
