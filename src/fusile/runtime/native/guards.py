"""Checks of guards: `i32 check(ptr slot, ptr object, ptr words)`, the native twins of `matching.passes`.

Each gives 1 if the object passes, having stored its words; 0 if not; or -1 with an exception set.
"""

from typing import Any

from fusile.lowlevel.code import F64, I1, I32, I64, PTR, Code, Value
from fusile.runtime.encodings import LASTING_FLAGS
from fusile.runtime.layouts import AXIS, BOUNDS, SLOT
from fusile.runtime.native import cpython as py
from fusile.runtime.native.records import Record, as_word, return_if
from fusile.runtime.signature import Stride

_UNDECIDED = 2
_BFLOAT16_CHARACTER = ord("E")


def define(module: Any) -> None:
    _equal(module)
    define_is_compilable(module)
    objects = check_same, check_equal, check_instance, check_function, check_origin
    arrays = check_array, check_encoded, check_foreign
    for check in (*objects, check_bool, check_int, check_scalar, check_time, *arrays):
        code = Code(module, check.__name__, I32, [PTR, PTR, PTR])
        slot, thing, words = code.arguments
        check(code, Record(SLOT, slot), thing, words)


def _pass_if(condition: Value) -> None:
    condition.code.ret(condition.cast("zext", I32))


def check_same(code: Code, slot: Record, thing: Value, words: Value) -> None:
    _pass_if(thing.eq(slot.expected))


def _equal(module: Any) -> None:
    """Compares the commonest immutable values. For any other it gives `_UNDECIDED`."""
    code = Code(module, "equal", I32, [PTR, PTR], exported=False)
    thing, expected = code.arguments
    return_if(thing.eq(expected), 1)
    kind = py.type_of(expected)
    return_if(py.type_of(thing).ne(kind), 0)
    with code.when(py.is_one_of(kind, "int", "str", "bool")):
        code.ret(code.call("PyObject_RichCompareBool", I32, thing, expected, code.const(I32, py.EQUAL)))
    with code.when(py.is_one_of(kind, "float")):
        return_if(py.payload(thing).load(I64).eq(py.payload(expected).load(I64)), 1)
        number = py.payload(expected).load(F64)
        return_if(number.eq(number), 0)
    return_if(~py.is_one_of(kind, "tuple"), _UNDECIDED)
    return_if(py.length(thing).ne(py.length(expected)), 0)
    with code.range(0, py.length(expected)) as index:
        verdict = code.call("equal", I32, *(py.item(py.tuple_items(side), index) for side in code.arguments))
        return_if(verdict.ne(1), verdict)
    code.ret(1)


def check_equal(code: Code, slot: Record, thing: Value, words: Value) -> None:
    verdict = code.call("equal", I32, thing, slot.expected)
    return_if(verdict.ne(_UNDECIDED), verdict)
    code.ret(py.ask_python(slot.check_in_python, thing))


def check_instance(code: Code, slot: Record, thing: Value, words: Value) -> None:
    return_if(py.type_of(thing).ne(slot.expected), 0)
    with code.when(slot.plain_setter.ne(0)):
        return_if(Record(py.TYPE, slot.expected).setattr.ne(py.environment(code).generic_setattr), 0)
    return_if(slot.size < 0, 1)
    length = code.call("PyObject_Size", I64, thing)
    return_if(length < 0, -1)
    _pass_if(length.eq(slot.size))


def check_function(code: Code, slot: Record, thing: Value, words: Value) -> None:
    return_if(~py.is_one_of(py.type_of(thing), "function"), 0)
    _pass_if(code.call("PyFunction_GetCode", PTR, thing).eq(slot.expected))


def check_origin(code: Code, slot: Record, thing: Value, words: Value) -> None:
    words.at(slot.first_word, I64).store(as_word(thing))
    code.ret(1)


def check_bool(code: Code, slot: Record, thing: Value, words: Value) -> None:
    words.at(slot.first_word, I64).store(thing.eq(py.environment(code).true).cast("zext", I64))
    _pass_if(py.type_of(thing).eq(slot.expected))


def check_int(code: Code, slot: Record, thing: Value, words: Value) -> None:
    return_if(py.type_of(thing).ne(slot.expected), 0)
    overflow = code.stack(I32)
    words.at(slot.first_word, I64).store(code.call("PyLong_AsLongLongAndOverflow", I64, thing, overflow))
    _pass_if(overflow.load(I32).eq(0))


def check_scalar(code: Code, slot: Record, thing: Value, words: Value) -> None:
    return_if(py.type_of(thing).ne(slot.expected), 0)
    code.call("memcpy", PTR, words.at(slot.first_word, I64), py.payload(thing), slot.size)
    code.ret(1)


def check_time(code: Code, slot: Record, thing: Value, words: Value) -> None:
    """Checks that a time has the type and the unit of the slot's `expected`.

    The unit is the word after the value.
    """
    return_if(py.type_of(thing).ne(py.type_of(slot.expected)), 0)
    words.at(slot.first_word, I64).store(py.payload(thing).load(I64))
    _pass_if(py.word(py.payload(thing), 1).eq(py.word(py.payload(slot.expected), 1)))


def define_is_compilable(module: Any) -> None:
    """`matching.is_compilable`, for the dtypes whose numbers are in a set of bits."""
    code = Code(module, "is_compilable", I1, [PTR, I64], exported=False)
    array, dtypes = Record(py.ARRAY, code.arguments[0]), code.arguments[1]
    dtype = Record(py.DTYPE, array.dtype)
    number = py.type_number(array.dtype)
    return_if(((dtypes >> number.min(63)) & 1).eq(0), 0)
    decorated = (as_word(dtype.metadata) | as_word(dtype.field_names)).ne(0)
    return_if(decorated | dtype.byte_order.eq(ord(">")) | (array.flags & py.ALIGNED).eq(0), 0)
    with code.range(0, array.rank.cast("zext", I64)) as axis:
        is_fractional = (py.word(array.strides, axis) & (dtype.item_size - 1)).ne(0)
        return_if(is_fractional & (py.word(array.shape, axis) > 1), 0)
    code.ret(1)


def check_foreign(code: Code, slot: Record, thing: Value, words: Value) -> None:
    return_if(~py.is_one_of(py.type_of(thing), "array"), 0)
    # Its type number is given out when `ml_dtypes` is imported, which may be after this table was made.
    with code.when(Record(py.DTYPE, Record(py.ARRAY, thing).dtype).character.eq(_BFLOAT16_CHARACTER)):
        code.ret(py.ask_python(slot.check_in_python, thing))
    _pass_if(~code.call("is_compilable", I1, thing, slot.dtypes))


def check_array(code: Code, slot: Record, thing: Value, words: Value) -> None:
    return_if(~py.is_one_of(py.type_of(thing), "array"), 0)
    array = Record(py.ARRAY, thing)
    return_if(py.type_number(array.dtype).ne(py.type_number(slot.expected)), 0)
    return_if(~code.call("is_compilable", I1, thing, code.word(-1)), 0)
    _check_layout(code, slot, array, words)


def check_encoded(code: Code, slot: Record, thing: Value, words: Value) -> None:
    """The twin of `encodings.passes`.

    `expected` is a tuple: the class, the dtype, a dtype that is known to equal it, and the names that this
    had.
    """
    kind, wanted, known, names = (py.item(py.tuple_items(slot.expected), place) for place in range(4))
    return_if(py.type_of(thing).ne(kind), 0)
    array = Record(py.ARRAY, thing)
    dtype, model = Record(py.DTYPE, array.dtype), Record(py.DTYPE, wanted)
    has_other_flags = ((dtype.flags ^ model.flags) & LASTING_FLAGS).ne(0)
    return_if(dtype.scalar_type.ne(model.scalar_type) | has_other_flags, 0)
    with code.when(dtype.metadata.ne(0)):
        return_if(code.call("PyObject_Size", I64, dtype.metadata).ne(0), 0)
    with code.when(array.dtype.ne(known) | (dtype.field_names.ne(0) & dtype.field_names.ne(names))):
        verdict = code.call("PyObject_RichCompareBool", I32, array.dtype, wanted, code.const(I32, py.EQUAL))
        return_if(verdict.ne(1), verdict)
    places = code.variable(as_word(array.data) | dtype.item_size | 8)
    with code.range(0, array.rank.cast("zext", I64)) as axis:
        places.set(places.get() | (py.word(array.shape, axis) > 1).select(py.word(array.strides, axis), 0))
    return_if((places.get() & -places.get()).ne(code.word(1) << slot.item_shift), 0)
    _check_layout(code, slot, array, words)


def _check_layout(code: Code, slot: Record, array: Record, words: Value) -> None:
    rank, written = slot.size, slot.written.ne(0)
    return_if(array.rank.cast("zext", I64).ne(rank) | (written & (array.flags & py.WRITEABLE).eq(0)), 0)
    own_words = words.at(slot.first_word, I64)
    own_words.store(array.data)
    is_empty = _store_extents_and_bounds(array, rank, own_words.at(1, I64), words.at(slot.first_bound, I64))
    _check_strides(slot, array, is_empty, own_words.at(1 + rank, I64))
    code.ret(1)


def _store_extents_and_bounds(array: Record, rank: Value, extents: Value, bounds_words: Value) -> Value:
    """Stores an array's extents, and its bounds as `np.may_share_memory` takes them.

    Gives whether it is empty.
    """
    code = rank.code
    start = as_word(array.data)
    low, high = code.variable(start), code.variable(start + Record(py.DTYPE, array.dtype).item_size)
    is_empty = code.variable(code.const(I1, 0))
    with code.range(0, rank) as axis:
        extent = py.word(array.shape, axis)
        extents.at(axis, I64).store(extent)
        is_empty.set(is_empty.get() | extent.eq(0))
        span = py.word(array.strides, axis) * (extent - 1)
        low.set(low.get() + span.min(0))
        high.set(high.get() + span.max(0))
    bounds = Record(BOUNDS, bounds_words)
    with code.when(~is_empty.get()):  # the frame starts as zeros, which overlap nothing
        bounds.low, bounds.high = low.get(), high.get()
    return is_empty.get()


def _check_strides(slot: Record, array: Record, is_empty: Value, strides: Value) -> None:
    """`matching.checked_strides`."""
    code = strides.code
    width = Record(py.DTYPE, array.dtype).item_size >> slot.item_shift
    inner, dense, reach = (code.variable(start) for start in (width, width, width - 1))
    with code.range(0, slot.size) as position:
        row = Record(AXIS, slot.axes, position)
        axis, kind, written = row.axis, row.kind, slot.written.ne(0)
        extent, actual = py.word(array.shape, axis), py.word(array.strides, axis) >> slot.item_shift
        is_checked = extent.ne(1) & ~is_empty
        with code.either(kind.eq(Stride.ZERO)) as (broadcast, stepping):
            with broadcast:
                return_if(is_checked & (actual.ne(0) | written), 0)
            with stepping:
                stride = is_checked.select(actual, dense.get())
                step = stride.max(-stride)
                with code.when(stride.ne(dense.get())):
                    overlaps = written & (step <= reach.get())
                    return_if(kind.eq(Stride.DENSE) | (step < inner.get()) | overlaps, 0)
                strides.at(axis, I64).store(stride)
                inner.set(extent.eq(1).select(inner.get(), step))
                dense.set(stride * extent)
                reach.set(reach.get() + step * (extent - 1))
