"""Strings and bytes. A part of one shares its characters, and so does one that comes from Python."""

from fusile.lowlevel.code import I32, I64, PTR, Value
from fusile.runtime.heap import Tag
from fusile.runtime.native.heap.keys import mixed
from fusile.runtime.native.heap.memory import bytes_for
from fusile.runtime.native.heap.routines import Heap, give, routine, thing
from fusile.runtime.native.records import Record, as_word, return_if

WIDE = 2  # as `room`: four bytes to a character, as in all that is made here
_SHORT = 16
_CACHED_CHARACTERS = 256


def character_at(items: Value, shift: Value, index: Value) -> Value:
    """Reads a character of any width, with no branch.

    It loads the four bytes that end with the character, some of which may lie in a header.
    """
    word = items.at(((index + 1) << shift) - 4).load(I32, 1).cast("zext", I64)
    return word.op("lshr", 32 - (index.code.word(8) << shift))


def _at(text: Record, index: Value) -> Value:
    return character_at(text.items, text.room, index)


def _copy(target: Value, text: Record, start: Value, count: Value, step: Value) -> None:
    with target.code.range(0, count) as index:
        target.at(index, I32).store(_at(text, start + index * step).cast("trunc", I32))


def _blank(h: Heap, tag: Value, count: Value) -> Record:
    made = h.made("allocate", tag, bytes_for(count, 4))
    made.length, made.room = count, WIDE
    return made


def _view(h: Heap, text: Record, holder: Value, start: Value, count: Value) -> Record:
    made = h.made("allocate", text.tag, 0)
    made.items, made.length, made.room, made.storage = (
        text.items.at(start << text.room),
        count,
        text.room,
        holder,
    )
    thing(holder).references += 1
    return made


@routine
def text_of(h: Heap, point: Value) -> None:
    """The string of one character."""
    code = h.code
    with code.when(h.characters.eq(0), likely=False):
        h.characters = h.made("zeroed", 8 * _CACHED_CHARACTERS).items
    is_cached, place = point < _CACHED_CHARACTERS, h.characters.at(point & (_CACHED_CHARACTERS - 1), PTR)
    with code.when(is_cached & place.load(PTR).ne(0), likely=True):
        thing(place.load(PTR)).references += 1
        give(thing(place.load(PTR)))
    made = _blank(h, code.word(Tag.STR), code.word(1))
    made.items.store(point.cast("trunc", I32))
    with code.when(is_cached):
        made.references = 2
        place.store(made.pointer)
    give(made)


@routine
def text_part(h: Heap, text: Record, start: Value, count: Value, step: Value) -> None:
    with h.code.when(step.eq(1)):
        give(_view(h, text, text.storage.eq(0).select(text.pointer, text.storage), start, count))
    made = _blank(h, text.tag, count)
    _copy(made.items, text, start, count, step)
    give(made)


@routine
def concatenate(h: Heap, left: Record, right: Record) -> None:
    """`left + right`. A long result has room to spare, so that `text += more` takes time for `more` alone.

    The `length` of such a holder is the characters that are taken, and its `room` those that fit.
    """
    code, total = h.code, left.length + right.length
    zero, one = code.word(0), code.word(1)
    with code.when(left.storage.ne(0)):
        holder = thing(left.storage)
        with code.when(holder.tag.eq(Tag.OPAQUE)):
            end = holder.items.at(holder.length, I32)
            is_last = as_word(end).eq(as_word(left.items.at(left.length, I32)))
            with code.when(is_last & (holder.length + right.length <= holder.room)):
                _copy(end, right, zero, right.length, one)
                holder.length += right.length
                give(_view(h, left, holder.pointer, zero, total))
    is_short = left.length < _SHORT
    room = is_short.select(total, total + (total >> 1))
    made = _blank(h, left.tag, room)
    _copy(made.items, left, zero, left.length, one)
    _copy(made.items.at(left.length, I32), right, zero, right.length, one)
    with code.when(is_short):
        give(made)
    view = _view(h, made, made.pointer, zero, total)
    made.references, made.tag, made.length, made.room = 1, Tag.OPAQUE, total, room
    give(view)


@routine
def order(h: Heap, left: Record, right: Record) -> None:
    """0 if the left is less, 1 if they are equal, and 2 if it is greater."""

    def verdict(first: Value, second: Value) -> Value:
        return (first >= second).cast("zext", I64) + (first > second).cast("zext", I64)

    with h.code.range(0, left.length.min(right.length)) as index:
        first, second = _at(left, index), _at(right, index)
        return_if(first.ne(second), verdict(first, second))
    h.code.ret(verdict(left.length, right.length))


@routine
def hash_of_text(h: Heap, text: Record) -> None:
    with h.code.when(text.uses.eq(0)):
        total = h.code.variable(text.length)
        with h.code.range(0, text.length) as index:
            total.set((total.get() ^ _at(text, index)) * 0x100000001B3)
        text.uses = mixed(total.get())
    h.code.ret(text.uses)


@routine
def is_same_text(h: Heap, left: Record, right: Record) -> None:
    """Whether two texts of the same length are equal."""
    return_if(left.items.eq(right.items) & left.room.eq(right.room), 1)
    with h.code.range(0, left.length) as index:
        return_if(_at(left, index).ne(_at(right, index)), 0)
    h.code.ret(1)


@routine
def repeat_text(h: Heap, text: Record, times: Value) -> None:
    code, turns = h.code, text.length.eq(0).select(h.code.word(0), times.max(0))
    is_absurd = turns > code.word(2**56) / text.length.max(1)
    made = _blank(h, text.tag, is_absurd.select(code.word(2**56), text.length * turns))
    with code.range(0, turns) as turn:
        _copy(made.items.at(turn * text.length, I32), text, code.word(0), text.length, code.word(1))
    give(made)


@routine
def recased(h: Heap, text: Record, first: Value, change: Value) -> None:
    """A copy, with `change` added to each of the 26 letters from `first` on."""
    made = _blank(h, text.tag, text.length)
    with h.code.range(0, text.length) as index:
        point = _at(text, index)
        is_letter = (point - first).compare("<", 26, unsigned=True)
        made.items.at(index, I32).store(is_letter.select(point + change, point).cast("trunc", I32))
    give(made)
