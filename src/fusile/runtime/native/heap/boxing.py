"""Turns cells of the heap into Python's objects.

A container first gets an empty origin and joins the mirrors, and `settle` fills it later. So a container may
hold itself.
"""

from fusile.lowlevel.code import F64, I8, I32, I64, PTR, VOID, Value
from fusile.runtime.heap import ARRAY, CELL, FAILED, IN_PLACE, TUPLE, Change, Tag
from fusile.runtime.layouts import BYTES_DATA_OFFSET, LEAF
from fusile.runtime.native import cpython as py
from fusile.runtime.native import host
from fusile.runtime.native.heap import origins
from fusile.runtime.native.heap.memory import class_of, is_tuple, opened
from fusile.runtime.native.heap.randomness import is_generator
from fusile.runtime.native.heap.routines import (
    Heap,
    between,
    cell_at,
    contents,
    is_keyed,
    is_nan_object,
    names,
    routine,
    tag_of,
    thing,
    type_for,
    widened,
)
from fusile.runtime.native.heap.tables import pair_at
from fusile.runtime.native.heap.texts import character_at
from fusile.runtime.native.records import (
    Record,
    as_pointer,
    as_word,
    function_address,
    leave_if,
    null,
    return_if,
)

_LEAST_PATIENCE, _PATIENCE_PER_NANOSECOND = 50_000_000, 20
_LARGEST_RANK = 64
_LIST_WORDS = 3  # the length, the items and the room for them


def _give(h: Heap, boxed: Value) -> None:
    h.code.ret(boxed.eq(0).select(FAILED, as_word(boxed)))


def _plain_numbers(bits: Value) -> list[tuple[Tag, str, Value]]:
    return [
        (Tag.FLOAT, "PyFloat_FromDouble", bits.cast("bitcast", F64)),
        (Tag.INT, "PyLong_FromLongLong", bits),
    ]


@routine
def box(h: Heap, tag: Value, bits: Value) -> None:
    """A new reference to the Python object for a cell's tag and bits. It takes the GIL if need be."""
    code, environment = h.code, py.environment(h.code)
    h.lock()
    for simple, function, value in (*_plain_numbers(bits), (Tag.BOOL, "PyBool_FromLong", bits)):
        with code.when(tag.eq(simple)):
            _give(h, code.call(function, PTR, value))
    with code.when(tag <= Tag.NONE):
        _give(h, py.incref(environment.none))
    with code.when(is_nan_object(tag)):
        _give(h, py.incref(as_pointer(bits)))
    words = code.stack(I64, 2)
    with code.when(tag < Tag.OPAQUE):
        words.store(bits)
        _give(h, _scalar(tag, words))
    owner = thing(bits)
    with code.when(owner.origin.ne(0)):
        _give(h, py.incref(owner.origin))
    with code.when(tag <= Tag.COMPLEX128):
        parts = [cell_at(owner, place).bits.cast("bitcast", F64) for place in range(2)]
        with code.when(tag.eq(Tag.COMPLEX)):
            _give(h, code.call("PyComplex_FromDoubles", PTR, *parts))
        for place, part in enumerate(parts):
            words.at(place, F64).store(part)
        _give(h, _scalar(tag, words))
    for name, holds in (
        ("array", tag.eq(Tag.ARRAY)),
        ("text", tag <= Tag.BYTES),
        ("tuple", is_tuple(h, tag)),
    ):
        with code.when(holds):
            code.ret(h.run(f"box_{name}", owner))
    code.ret(h.run("box_container", owner))


def _scalar(tag: Value, words: Value) -> Value:
    code = tag.code
    dtype = py.item(py.tuple_items(names(code).dtypes), tag)
    return code.call_pointer(py.environment(code).new_scalar, PTR, words, dtype, null(code))


@routine
def box_array(h: Heap, owner: Record) -> None:
    code, array = h.code, Record(ARRAY, owner.pointer)
    leaf, words = Record(LEAF, code.stack(I64, LEAF.size // 8)), code.stack(I64, 3 + 2 * _LARGEST_RANK)
    leaf.rank, leaf.writeable = (array.form >> 8) & 0xFF, array.form >> 16
    leaf.value = py.item(py.tuple_items(names(code).numbered_dtypes), array.form & 0xFF)
    leaf.unit = Record(py.DTYPE, leaf.value).item_size
    code.call("memcpy", PTR, words, array.address("owner"), (leaf.rank * 2 + 3) * 8)
    _give(h, code.call("box_once", PTR, leaf.pointer, words, h.call))


@routine
def box_text(h: Heap, text: Record) -> None:
    code = h.code
    with code.when(text.tag.eq(Tag.STR)):
        width = (code.word(1) << text.room).cast("trunc", I32)
        _give(h, code.call("PyUnicode_FromKindAndData", PTR, width, text.items, text.length))
    made = h.python("PyBytes_FromStringAndSize", null(code), text.length)
    with code.range(0, text.length) as index:
        made.at(index + BYTES_DATA_OFFSET).store(character_at(text.items, text.room, index).cast("trunc", I8))
    _give(h, made)


def _box_all(h: Heap, owner: Record, made: Value, items: Value) -> None:
    with h.code.range(0, owner.length) as index:
        tag, bits = contents(cell_at(owner, index))
        with h.code.forever() as done:
            for simple, function, value in _plain_numbers(bits):
                with h.code.when(tag.eq(simple)):
                    items.at(index, PTR).store(h.code.call(function, PTR, value))
                    h.code.jump(done)
            items.at(index, I64).store(h.run("box", tag, bits).max(0))
            h.code.jump(done)
        with h.code.when(py.item(items, index).eq(0), likely=False):
            py.decref(made)
            h.code.ret(FAILED)


@routine
def box_tuple(h: Heap, owner: Record) -> None:
    code = h.code
    made = code.variable(null(code))
    with code.either(owner.tag.eq(Tag.TUPLE)) as (plain, named):
        with plain:
            made.set(h.python("PyTuple_New", owner.length))
        with named:
            made.set(h.python("PyType_GenericAlloc", as_pointer(h.run("type_of", owner)), owner.length))
    _box_all(h, owner, made.get(), py.tuple_items(made.get()))
    origins.join_ring(h, TUPLE, owner, made.get())
    _give(h, made.get())


@routine
def box_container(h: Heap, owner: Record) -> None:
    code, tag = h.code, tag_of(owner)
    h.must("reserve", h.mirrors, 0, 1)  # so that it gets an origin and joins the mirrors, or does neither
    made = code.variable(null(code))
    with code.forever() as done:
        with code.when(tag.eq(Tag.LIST)):
            made.set(code.call("PyList_New", PTR, code.word(0)))
            code.jump(done)
        with code.when(tag >= Tag.CLASS):
            made.set(py.call_python(names(code).blank, as_pointer(h.run("type_of", owner))))
            code.jump(done)
        with code.when(tag.eq(Tag.DEFAULTDICT)):
            made.set(py.call_python(type_for(tag), thing(owner.extra).origin))
            code.jump(done)
        with code.when(tag.eq(Tag.DEQUE) & (owner.extra >= 0)):
            limit, empty = h.python("PyLong_FromLongLong", owner.extra), h.python("PyTuple_New", code.word(0))
            made.set(py.call_python(type_for(tag), empty, limit))
            py.decref(limit)
            py.decref(empty)
            code.jump(done)
        made.set(py.call_python(type_for(tag)))
        code.jump(done)
    return_if(made.get().eq(0), FAILED)
    with code.when(between(tag, Tag.DICT, Tag.COUNTER)):
        owner.saved = Change.STORED
    with code.when(h.run("remember", owner, made.get()) < 0):
        py.decref(made.get())
        code.ret(FAILED)
    h.run("append", h.mirrors, tag, owner)
    _give(h, made.get())


@routine
def holds(h: Heap, tag: Value, bits: Value, address: Value) -> None:
    """Whether the cell is what was read from this object, so that it need not be boxed."""
    code, given = h.code, as_pointer(address)
    with code.when(tag < Tag.OPAQUE):
        cell = Record(CELL, code.stack(I64, 2))
        return_if(h.run("number", given, cell).eq(0), 0)
        code.ret((tag_of(cell).eq(tag) & cell.bits.eq(bits)).cast("zext", I64))
    code.ret(thing(bits).origin.eq(given).cast("zext", I64))


def _passing(h: Heap, function: str, *arguments: Value, cells: tuple[Record, ...]) -> None:
    """Call a function of CPython's that gives a status, with the cells boxed."""
    boxed = h.boxed(*map(contents, cells))
    status = h.code.call(function, I32, *arguments, *boxed)
    for each in boxed:
        py.decref(each)
    return_if(status < 0, FAILED)


@routine
def write_back(h: Heap, owner: Record) -> None:
    code, tag, origin = h.code, tag_of(owner), owner.origin
    with code.when(is_generator(tag)):
        code.ret(h.run("let_go", owner))
    with code.when(tag.eq(Tag.LIST)):
        code.ret(h.run("write_list", owner))
    with code.when(tag.eq(Tag.DEQUE)):
        items = h.python("PyList_New", owner.length)
        _box_all(h, owner, items, py.list_items(items))
        result = py.call_python(names(code).refill, origin, items)
        py.decref(items)
        py.decref(result)
        code.ret(result.eq(0).select(code.word(FAILED), 0))
    with code.when(tag.eq(Tag.SET)):
        with code.range(owner.saved, owner.used) as position:
            _passing(h, "PySet_Add", origin, cells=pair_at(owner, position)[:1])
        owner.saved = owner.used
        code.ret(0)
    with code.when(is_keyed(tag)):
        return_if(owner.saved.eq(Change.NOTHING), 0)
        with code.when(owner.saved.eq(Change.REMOVED)):
            code.call("PyDict_Clear", VOID, origin)
        with code.range(0, owner.used) as position:
            pair = pair_at(owner, position)
            with code.when(pair[0].tag.ne(Tag.ABSENT)):
                _passing(h, "PyDict_SetItem", origin, cells=pair)
        code.ret(0)
    fields = py.tuple_items(class_of(h, tag).fields)
    with code.range(0, owner.uses) as turn, code.range(0, owner.length) as index:
        cell = cell_at(owner, index)
        with code.when(widened(cell.mark).eq(turn + 1)):
            _passing(h, "PyObject_GenericSetAttr", origin, py.item(fields, index), cells=(cell,))


@routine
def write_list(h: Heap, owner: Record) -> None:
    code, origin = h.code, owner.origin
    with code.when(py.length(origin).eq(0)):
        full = h.python("PyList_New", owner.length)
        _box_all(h, owner, full, py.list_items(full))
        for place in range(_LIST_WORDS):
            own, other = (py.payload(each).at(place, I64) for each in (origin, full))
            old = own.load(I64)
            own.store(other.load(I64))
            other.store(old)
        py.decref(full)
        code.ret(0)
    with code.when(py.length(origin) > owner.length):
        status = code.call("PyList_SetSlice", I32, origin, owner.length, py.length(origin), null(code))
        return_if(status < 0, FAILED)
    with code.range(0, owner.length) as index:
        cell = cell_at(owner, index)
        with code.either(index < py.length(origin)) as (old, new):
            with new:
                _passing(h, "PyList_Append", origin, cells=(cell,))
            with old, code.when(h.run("holds", *contents(cell), py.item(py.list_items(origin), index)).eq(0)):
                code.call("PyList_SetItem", I32, origin, index, as_pointer(h.must("box", *contents(cell))))


@routine
def write_all_back(h: Heap) -> None:
    """Brings every mirror's origin up to date.

    If memory runs out for one, the others still get their changes, and generators' locks are let go of.
    """
    code, mirrors = h.code, thing(h.mirrors)
    done, error = code.variable(code.word(0)), [code.variable(null(code)) for _ in range(3)]
    with code.forever() as finished:  # boxing adds to them
        leave_if(done.get().eq(mirrors.length), finished)
        with code.when(h.run("write_back", cell_at(mirrors, done.get()).bits) < 0, likely=False):
            for part in error:
                py.decref(part.get())
            code.call("PyErr_Fetch", VOID, *(part.address for part in error))
        done.set(done.get() + 1)
    return_if(error[0].get().eq(0), 0)
    code.call("PyErr_Restore", VOID, *(part.get() for part in error))
    code.ret(FAILED)


@routine
def settle(h: Heap) -> None:
    """Before Python runs: writes the mirrors back, after which their origins are used in place again."""
    code, mirrors = h.code, thing(h.mirrors)
    with code.when(mirrors.length.ne(0)):
        start = host.nanoseconds(code)
        h.must("write_all_back")
        with code.range(0, mirrors.length) as index:
            owner = thing(cell_at(mirrors, index).bits)
            h.run("unload", owner)
            owner.length, owner.uses = IN_PLACE, 0
        h.run("unload", mirrors)
        h.patience = ((host.nanoseconds(code) - start) * _PATIENCE_PER_NANOSECOND).max(_LEAST_PATIENCE)
    h.run("unload", h.borrowed)


@routine
def close(h: Heap) -> None:
    """Ends a call: writes the mirrors back, and lets go of every origin. The caller frees the blocks next."""
    status = h.run("write_all_back")
    origins.let_go_of_all(h)
    h.code.ret(status)


@routine
def open_for(call: Heap) -> None:
    """Gives a call its heap. Unlike the other routines, it takes the call in place of the heap."""
    code, h = call.code, opened(call)
    h.patience = _LEAST_PATIENCE
    for name in ("float_type", "int_type", "complex_type"):
        setattr(h, name, getattr(py.environment(code), name))
    for name in ("box", "settle", "close"):
        setattr(h, name, function_address(code, f"fusile_heap_{name}"))
    h.mirrors, h.borrowed = (as_pointer(h.run("new", Tag.LIST, 0)) for _ in range(2))
    origins.begin(h)
