"""Turns Python's objects into cells of the heap.

A container first gets a *stub*, through which its origin is read and written in place. Once that has happened
often enough, it is *mirrored*: its items are copied into cells.
"""

import sys
from collections.abc import Callable

from fusile.lowlevel.code import F64, I1, I8, I32, I64, PTR, VOID, Value
from fusile.lowlevel.ir import Block
from fusile.runtime.heap import (
    ARRAY,
    CELL,
    DECLINED,
    FAILED,
    FLOAT64_TAG,
    FROZEN,
    IN_PLACE,
    LARGEST_INT,
    OBJECT,
    SCALARS,
    TEXT,
    TUPLE,
    Change,
    Tag,
)
from fusile.runtime.layouts import BYTES_DATA_OFFSET, VARIANT
from fusile.runtime.matching import DTYPES
from fusile.runtime.native import cpython as py
from fusile.runtime.native.heap.memory import class_of, is_tuple
from fusile.runtime.native.heap.origins import join_ring, known_slot
from fusile.runtime.native.heap.randomness import is_generator
from fusile.runtime.native.heap.routines import (
    Heap,
    between,
    cell_at,
    contents,
    give,
    is_keyed,
    is_nan_object,
    names,
    put,
    routine,
    tag_of,
    thing,
    type_for,
    widened,
)
from fusile.runtime.native.records import Record, as_pointer, as_word, leave_if, null, return_if
from fusile.runtime.native.structs import CALL, block_of

_SHORT_TUPLE = 8
_FREE_ITEMS = 8  # so few are copied at their first use
_NUMBERS_PER_USE = 4  # copying so many more costs as much as one use in place
_NEVER = 2**62  # as `uses`: its keys are of kinds that only Python can hash
_CONTIGUOUS = 0x3
_MANAGED_DICT, _MANAGED_OFFSET = 1 << 4, -24  # a flag of a type, whose instances have their dict there
# A string's header ends with its state, in which bits 2 to 4 are the bytes in a character.
_STRING_STATE, _COMPACT, _ASCII = object.__basicsize__ + 16, 1 << 5, 1 << 6
_ASCII_DATA, _COMPACT_DATA = sys.getsizeof(chr(1) * 2) - 3, sys.getsizeof(chr(200) * 2) - 3


@routine
def type_of(h: Heap, owner: Record) -> None:
    """The Python class of an instance."""
    h.code.ret(as_word(py.item(Record(CALL, h.call).objects, class_of(h, tag_of(owner)).slot)))


def if_plain_number(h: Record, given: Value, found: Callable[[int, Value], object]) -> None:
    """Handles floats and small ints with no call. `found` takes a tag and bits, and must not fall through."""
    code, kind = given.code, py.type_of(given)
    with code.when(kind.eq(h.float_type)):
        real = py.payload(given).load(F64)
        with code.when(real.eq(real), likely=True):
            found(Tag.FLOAT, real.cast("bitcast", I64))
    with code.when(kind.eq(h.int_type)):
        is_small, value = py.small_int(given)
        with code.when(is_small, likely=True):
            found(Tag.INT, value)


@routine
def number(h: Heap, address: Value, target: Value) -> None:
    """Whether it is None or a number that fits a cell. If so, the target now holds it."""
    code, given, cell = h.code, as_pointer(address), Record(CELL, as_pointer(target))
    kind = py.type_of(given)

    def found(tag: Value | int, bits: Value) -> None:
        put(cell, tag, bits)
        code.ret(1)

    if_plain_number(h, given, found)
    with code.when(py.is_one_of(kind, "float")):
        found(Tag.NAN, given)
    with code.when(py.is_one_of(kind, "int")):
        overflow = code.stack(I32)
        value = code.call("PyLong_AsLongLongAndOverflow", I64, given, overflow)
        return_if(overflow.load(I32).ne(0) | ~between(value, 1 - LARGEST_INT, LARGEST_INT - 1), 0)
        found(Tag.INT, value)
    return_if(py.is_one_of(kind, "list", "tuple", "str", "dict"), 0)
    with code.when(py.is_one_of(kind, "bool")):
        found(Tag.BOOL, given.eq(py.environment(code).true).cast("zext", I64))
    with code.when(given.eq(py.environment(code).none)):
        found(Tag.NONE, code.word(0))
    with code.range(Tag.SCALAR, Tag.SCALAR + len(SCALARS)) as tag, code.when(kind.eq(type_for(tag))):
        dtype = Record(py.DTYPE, py.item(py.tuple_items(names(code).dtypes), tag))
        with code.when(tag.eq(FLOAT64_TAG)):
            real = py.payload(given).load(F64)
            with code.when(real.ne(real), likely=False):
                found(Tag.NAN64, given)
        unused = 64 - dtype.item_size * 8  # an allocation has room for a whole word
        high = py.payload(given).load(I64) << unused
        found(tag, dtype.kind.eq(ord("i")).select(high >> unused, high.op("lshr", unused)))


def _keep_if_nan(h: Heap, cell: Record) -> None:
    """A NaN's address is passed around with no count, so the object must last until the call ends."""
    with (
        h.code.when(is_nan_object(cell.tag), likely=False),
        h.code.when(known_slot(h, as_pointer(cell.bits)).load(PTR).eq(0)),
    ):
        h.must("remember", h.made("stub", Tag.OPAQUE, cell.bits), cell.bits)


@routine
def adopt(h: Heap, address: Value, target: Value) -> None:
    """Puts a Python object into a cell that holds nothing."""
    cell = Record(CELL, as_pointer(target))
    with h.code.when(h.run("number", address, cell).ne(0)):
        _keep_if_nan(h, cell)
        h.code.ret(0)
    made = h.made("object_for", address)
    put(cell, tag_of(made), made.pointer)


@routine
def adopt_result(h: Heap, address: Value, target: Value) -> None:
    """`adopt`, except that a NaN that nothing else has is taken by value, like one that is computed here."""
    code, given, cell = h.code, as_pointer(address), Record(CELL, as_pointer(target))
    with code.when(h.run("number", given, cell).ne(0)):
        return_if(~is_nan_object(cell.tag), 0)
        with code.when(Record(py.OBJECT, given).references.eq(1)):
            tag = cell.tag.eq(Tag.NAN).select(code.word(Tag.FLOAT), FLOAT64_TAG)
            put(cell, tag, py.payload(given).load(I64))
            code.ret(0)
    code.ret(h.run("adopt", given, cell))


def _reused_pair(h: Heap, given: Value) -> Record:
    """An object for a complex number.

    A reader takes its parts at once, so one serves until something keeps it.
    """
    with h.code.when(h.pair.ne(0)), h.code.when(thing(h.pair).references > 1):
        thing(h.pair).references -= 1
        h.pair = 0
    with h.code.when(h.pair.eq(0)):
        h.pair = h.made("new", Tag.COMPLEX, 2).pointer
    return filled_pair(h, given)


def filled_pair(h: Record, given: Value) -> Record:
    for place in range(2):
        put(cell_at(thing(h.pair), place), Tag.FLOAT, py.word(py.payload(given), place))
    return thing(h.pair)


@routine
def borrow(h: Heap, address: Value) -> None:
    """Gives a cell for a Python object, with no reference of its own. It lasts until the next poll."""
    cell = Record(CELL, h.address("result_tag"))
    with h.code.when(py.is_one_of(py.type_of(as_pointer(address)), "complex")):
        h.result(Tag.COMPLEX, as_word(_reused_pair(h, as_pointer(address)).pointer))
    h.must("adopt", address, cell)
    with h.code.when(cell.tag >= Tag.OPAQUE):
        h.must("append", h.borrowed, *contents(cell))
        thing(cell.bits).references -= 1
    give(cell)


@routine
def given(h: Heap, slot: Value) -> None:
    h.code.ret(h.run("object_for", py.item(Record(CALL, h.call).objects, slot)))


@routine
def freeze(h: Heap, slot: Value) -> None:
    h.made("given", slot).uses = FROZEN


@routine
def object_for(h: Heap, address: Value) -> None:
    code, given = h.code, as_pointer(address)
    kind = py.type_of(given)
    with code.when(py.is_one_of(kind, "tuple")), code.when(py.length(given) <= _SHORT_TUPLE):
        flat = h.made("new", Tag.TUPLE, py.length(given))
        with code.forever() as holds_objects:
            with code.range(0, flat.length) as index:
                is_number = h.run("number", py.item(py.tuple_items(given), index), cell_at(flat, index))
                leave_if(is_number.eq(0), holds_objects)
                _keep_if_nan(h, cell_at(flat, index))
            join_ring(h, TUPLE, flat, given)
            give(flat)
        h.run("release", flat)
    is_lone = Record(py.OBJECT, given).references.eq(1)  # so it is not worth entering in the table
    with code.when(py.is_one_of(kind, "str") & is_lone), code.when(_is_compact(given)):
        join_ring(h, TEXT, text := h.made("stub", Tag.STR, given), given)
        give(text)
    known = known_slot(h, given).load(PTR)
    with code.when(known.ne(0)):
        thing(known).references += 1
        give(thing(known))
    tag = h.run("tag_for", given)
    with code.when(between(tag, Tag.COMPLEX, Tag.COMPLEX128)):
        pair = h.made("new", tag, 2)
        for place in range(2):
            put(cell_at(pair, place), Tag.FLOAT, py.word(py.payload(given), place))
        give(pair)
    made = thing(h.must("stub", tag, given))
    h.must("remember", made, given)
    give(made)


def _is_compact(text: Value) -> Value:
    return (text.at(_STRING_STATE).load(I8) & _COMPACT).ne(0)


@routine
def tag_for(h: Heap, address: Value) -> None:
    code, given = h.code, as_pointer(address)
    kind = py.type_of(given)
    with code.range(Tag.COMPLEX, Tag.CLASS) as tag, code.when(kind.eq(type_for(tag))):
        with code.when(tag.eq(Tag.STR)):
            return_if(~_is_compact(given), Tag.OPAQUE)
        with code.when(tag.eq(Tag.ARRAY)):
            return_if(~_is_plain_array(Record(py.ARRAY, given)), Tag.OPAQUE)
        code.ret(tag)
    call = Record(CALL, h.call)
    with code.range(Tag.CLASS, Record(VARIANT, call.variant).class_count + Tag.CLASS) as tag:
        row = class_of(h, tag)
        with code.when(kind.eq(py.item(call.objects, row.slot))):
            return_if(h.run("shares_attributes", given).ne(0), Tag.OPAQUE)
            with code.range(0, py.length(row.methods)) as index:
                return_if(_hides(given, py.item(py.tuple_items(row.methods), index)), Tag.OPAQUE)
            code.ret(tag)
    code.ret(Tag.OPAQUE)


@routine
def shares_attributes(h: Heap, address: Value) -> None:
    """Whether anything else has the instance's `__dict__`. It does not make one where there is none yet."""
    code, given = h.code, as_pointer(address)
    kind = Record(py.TYPE, py.type_of(given))
    return_if(kind.pointer.eq(names(code).namespace), 0)
    offset = (kind.flags & _MANAGED_DICT).ne(0).select(code.word(_MANAGED_OFFSET), kind.dict_offset.max(0))
    return_if(offset.eq(0), 0)
    attributes = given.at(offset).load(I64)
    return_if(attributes.eq(0) | (attributes & 1).ne(0), 0)  # odd, for values that are in no dict
    code.ret((Record(py.OBJECT, as_pointer(attributes)).references > 1).cast("zext", I64))


@routine
def is_exposed(h: Heap, slot: Value) -> None:
    """Whether an instance among the inputs could change other than through its fields."""
    given = py.item(Record(CALL, h.call).objects, slot)
    known = known_slot(h, given).load(PTR)
    with h.code.when(known.ne(0)):
        return_if(thing(known).tag.eq(Tag.OPAQUE), 1)
    h.code.ret(h.run("shares_attributes", given))


def _hides(instance: Value, name: Value) -> Value:
    """Whether an instance has an attribute of its own in place of its class's method."""
    code = name.code
    found, hides = code.call("PyObject_GenericGetAttr", PTR, instance, name), code.variable(code.const(I1, 1))
    with code.either(found.eq(0)) as (missing, there):
        with missing:
            code.call("PyErr_Clear", VOID)
        with there, code.when(py.is_one_of(py.type_of(found), "method", "builtin")):
            method = Record(py.METHOD, found)  # a built-in one has its receiver in the same place
            own = code.call("_PyType_Lookup", PTR, py.type_of(instance), name)
            is_other = py.is_one_of(py.type_of(found), "method") & method.function.ne(own)
            hides.set(is_other | method.receiver.ne(instance))
    py.decref(found)
    return hides.get()


def _is_plain_array(array: Record) -> Value:
    """Whether programs can take an array. If it may be written, no two elements may be in one place."""
    code = array.pointer.code
    is_plain = code.variable((array.flags & _CONTIGUOUS).ne(0) | (array.flags & py.WRITEABLE).eq(0))
    with code.when(array.rank.eq(1)):
        is_plain.set(is_plain.get() | py.word(array.strides, 0).ne(0))
    numbers = code.word(sum(1 << dtype.num for dtype in DTYPES))
    return is_plain.get() & code.call("is_compilable", I1, array.pointer, numbers)


@routine
def stub(h: Heap, tag: Value, address: Value) -> None:
    code, given = h.code, as_pointer(address)
    with code.when(tag.eq(Tag.ARRAY)):
        give(_array_for(h, Record(py.ARRAY, given)))
    with code.when(is_generator(tag)):
        made = h.made("allocate", tag, 0)
        made.length = IN_PLACE
        give(made)
    with code.when(tag <= Tag.BYTES):
        made = h.made("allocate", tag, TEXT.size - OBJECT.size)
        Record(TEXT, made.pointer).next = 0
        with code.when(tag.ne(Tag.OPAQUE)):
            made.length, made.items = py.length(given), given.at(BYTES_DATA_OFFSET)
        with code.when(tag.eq(Tag.STR)):
            state = given.at(_STRING_STATE).load(I8).cast("zext", I64)
            made.room = (state >> 3) & 3
            made.items = given.at((state & _ASCII).ne(0).select(code.word(_ASCII_DATA), _COMPACT_DATA))
        give(made)
    made = h.made("new", tag, 0)
    made.length = IN_PLACE
    with code.when(tag.eq(Tag.DEQUE)):
        limit = h.python("PyObject_GetAttr", given, names(code).maxlen)
        made.extra = -1
        with code.when(limit.ne(py.environment(code).none)):
            made.extra = code.call("PyLong_AsLongLong", I64, limit)
        py.decref(limit)
    with code.when(tag.eq(Tag.DEFAULTDICT)):
        factory = h.python("PyObject_GetAttr", given, names(code).default_factory)
        py.decref(factory)  # the dict keeps it
        made.extra = h.must("object_for", factory)
    give(made)


def _array_for(h: Heap, given: Record) -> Record:
    """The heap's object for an array. Its owner is a block that holds a reference to the array."""
    code, rank, dtype = h.code, widened(given.rank), Record(py.DTYPE, given.dtype)
    made = Record(ARRAY, h.made("allocate", Tag.ARRAY, ARRAY.size - OBJECT.size + rank * 16).pointer)
    is_writeable = (given.flags & py.WRITEABLE).ne(0).cast("zext", I64)
    made.form, made.owner = py.type_number(dtype.pointer) | rank << 8 | is_writeable << 16, 0
    made.owner, made.whole, made.data = h.must("block", 0), 1, given.data
    block = block_of(as_pointer(made.owner))
    block.array, block.is_flat = py.incref(given.pointer), 0
    with code.range(0, rank) as axis:
        made.address("shape").at(axis, I64).store(py.word(given.shape, axis))
        made.address("shape").at(rank + axis, I64).store(py.word(given.strides, axis) / dtype.item_size)
    return made


@routine
def note_use(h: Heap, owner: Record) -> None:
    code = h.code
    h.lock()
    with code.when(owner.tag < Tag.CLASS):
        return_if((owner.uses < 0) | (owner.uses >= _NEVER), 0)
        owner.uses += 1
        with code.when(owner.tag.eq(Tag.LIST)), code.when(py.length(owner.origin) > 0):
            is_cheap = py.is_one_of(py.type_of(py.item(py.list_items(owner.origin), 0)), "float", "int")
            owner.uses += is_cheap.select(code.word(_NUMBERS_PER_USE), 0)
            count = py.length(owner.origin)
            return_if((count > _FREE_ITEMS) & (owner.uses <= count), 0)  # one pass is all that most get
        return_if(owner.uses + _FREE_ITEMS < h.must("length", owner), 0)
    code.ret(h.run("mirror", owner).eq(FAILED).select(code.word(FAILED), 0))


@routine
def mirror(h: Heap, owner: Record) -> None:
    """Copies the origin's items into cells, unless the object has them already."""
    code, tag = h.code, tag_of(owner)
    return_if(owner.length.ne(IN_PLACE), 0)
    return_if((owner.uses < 0) | (owner.uses >= _NEVER), DECLINED)
    h.lock()
    status = code.variable(code.word(0))
    with code.either(is_keyed(tag)) as (keyed, other):
        with keyed:
            status.set(h.run("copy_pairs", owner))
        with other, code.either(is_tuple(h, tag) | (tag < Tag.CLASS)) as (sequence, instance):
            with sequence:
                status.set(h.run("copy_items", owner))
            with instance:
                status.set(h.run("copy_fields", owner))
    with code.when(status.get().eq(0) & ~is_tuple(h, tag)):
        owner.uses = 0
        status.set(h.run("append", h.mirrors, tag, owner))
    with code.when(status.get() < 0):
        h.run("unload", owner)
        owner.length, owner.uses = IN_PLACE, status.get().eq(DECLINED).select(code.word(_NEVER), 0)
    code.ret(status.get())


def _each_of(h: Heap, iterator: Value, done: Block) -> Value:
    """The next item, which its container keeps alive."""
    found = h.code.call("PyIter_Next", PTR, iterator)
    leave_if(found.eq(0), done)
    py.decref(found)
    return found


@routine
def copy_items(h: Heap, owner: Record) -> None:
    code, count = h.code, h.must("length", owner)
    owner.length = 0
    h.must("reserve", owner, 0, count)
    items = h.python("PySequence_Fast", owner.origin, null(code))
    first = py.is_one_of(py.type_of(items), "list").select(py.list_items(items), py.tuple_items(items))
    with code.range(0, count) as index:
        with code.when(h.run("adopt", py.item(first, index), cell_at(owner, index)) < 0):
            py.decref(items)
            code.ret(FAILED)
        owner.length += 1
    py.decref(items)


@routine
def copy_fields(h: Heap, owner: Record) -> None:
    code, fields = h.code, class_of(h, tag_of(owner)).fields
    owner.length = owner.room
    with code.range(0, owner.length) as index:
        found = code.call(
            "PyObject_GenericGetAttr", PTR, owner.origin, py.item(py.tuple_items(fields), index)
        )
        with code.either(found.eq(0)) as (absent, there):
            with absent:
                code.call("PyErr_Clear", VOID)
            with there:
                status = h.run("adopt", found, cell_at(owner, index))
                py.decref(found)
                return_if(status < 0, FAILED)


@routine
def copy_pairs(h: Heap, owner: Record) -> None:
    code, count = h.code, h.must("length", owner)
    owner.length = 0
    h.must("rebuild", owner, count)
    status, iterator = code.variable(code.word(0)), code.variable(null(code))
    with code.when(owner.tag.eq(Tag.SET)):
        iterator.set(h.python("PyObject_GetIter", owner.origin))
    key, value = (Record(CELL, code.stack(I64, 2)) for _ in range(2))
    position, found = code.variable(code.word(0)), code.variable(py.environment(code).none)
    given = code.variable(null(code))
    with code.forever() as done:
        with code.either(owner.tag.eq(Tag.SET)) as (of_set, of_dict):
            with of_set:
                given.set(_each_of(h, iterator.get(), done))
            with of_dict:
                places = position.address, given.address, found.address
                leave_if(code.call("PyDict_Next", I32, owner.origin, *places).eq(0), done)
        key.tag = value.tag = Tag.ABSENT
        status.set(h.run("adopt", given.get(), key) | h.run("adopt", found.get(), value))
        with code.when(status.get().eq(0)):
            status.set(h.run("store", owner, *contents(key), *contents(value)))
        h.release(*contents(key))
        h.release(*contents(value))
        leave_if(status.get() < 0, done)
    py.decref(iterator.get())
    owner.saved = owner.tag.eq(Tag.SET).select(owner.used, Change.NOTHING)
    code.ret(status.get())
