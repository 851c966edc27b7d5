"""Emits the package's `_calls.so`, which turns Python's arguments into `fusile_value`s, and results back.

In Python that takes ten microseconds, and many more once large arrays have emptied the caches. This uses
only what is the same in every CPython and NumPy, and gets the rest from `binding.py`, as its `LINKS`.
"""

from collections.abc import Sequence

import numpy as np

from fusile.exporting import values
from fusile.exporting.binding import CODES, DTYPES, LINKS, MAX_RANK, NUMPY_NUMBER, PYTHON_NUMBER
from fusile.exporting.programs import Entry
from fusile.exporting.values import LAYOUT, value_at
from fusile.lowlevel import ir
from fusile.lowlevel.code import F64, I1, I8, I32, I64, PTR, VOID, Code, Value, new_module
from fusile.runtime.layouts import POINTER, Layout
from fusile.runtime.native import cpython as py
from fusile.runtime.native.heap.routines import zero
from fusile.runtime.native.records import Record, as_word, function_address, leave_if, null, return_if

_LINKS = Layout(**dict.fromkeys(LINKS, POINTER))
_NEW_SCALAR, _NEW_ARRAY, _SET_BASE = 60, 94, 282  # in NumPy's C API


def source(entries: Sequence[Entry]) -> str:
    module = new_module()
    for define in (_describe, _release, _box, _box_all):
        define(module)
    for entry in entries:
        _call(module, entry)
    return str(module)


def _call(module: ir.Module, entry: Entry) -> None:
    """Defines an entry's `METH_FASTCALL` function. Its `self` is the links as bytes; it returns a tuple."""
    code, count = (
        Code(module, f"call_{entry.subject.name}", PTR, [PTR, PTR, I64]),
        len(entry.subject.parameters),
    )
    links, things = Record(_LINKS, code.call("PyBytes_AsString", PTR, code.arguments[0])), code.arguments[1]
    room = values.room_for(code, count + entry.result_count)
    *arguments, results = (value_at(room, place).pointer for place in range(count + 1))
    for place, value in enumerate(arguments):
        return_if(~code.call("describe", I1, links.pointer, py.item(things, place), value), 0)
    state = code.call("PyEval_SaveThread", PTR)
    status = code.call_pointer(links.entry, I32, *arguments, results)
    code.call("PyEval_RestoreThread", VOID, state)
    with code.when(status.ne(0)):
        number = code.call("PyLong_FromLongLong", PTR, status.cast("sext", I64))
        _call_python(links.fail, number)
        py.decref(number)
        code.ret(0)
    code.ret(code.call("box_all", PTR, links.pointer, results, code.word(entry.result_count), things))


def _call_python(function: Value, argument: Value) -> Value:
    code = function.code
    arguments = code.call("PyTuple_New", PTR, code.word(1))
    return_if(arguments.eq(0), 0)
    code.call("PyTuple_SetItem", I32, arguments, code.word(0), py.incref(argument))
    result = code.call("PyObject_CallObject", PTR, function, arguments)
    py.decref(arguments)
    return result


def _dtype_of(links: Record, number: Value) -> Value:
    return py.item(links.address(f"dtype{CODES[DTYPES[0]]}"), number - 1)


def _describe(module: ir.Module) -> None:
    """Defines `describe(links, object, value)`, which fills the value and returns whether it could.

    It handles floats, ints and plain arrays itself, and calls `binding._described` for the rest.
    """
    code = Code(module, "describe", I1, [PTR, PTR, PTR], exported=False)
    links, thing, value = Record(_LINKS, code.arguments[0]), code.arguments[1], value_at(code.arguments[2])
    fields = thing.at(as_word(links.header_bytes) - object.__basicsize__)  # as this Python would have them
    kind, array = py.type_of(fields), Record(py.ARRAY, fields)
    zero(value.pointer, LAYOUT.size)
    with code.when(kind.eq(links.float_type)):
        value.dtype, value.rank = CODES[np.dtype(float)], PYTHON_NUMBER
        value.address("number").store(code.call("PyFloat_AsDouble", F64, thing))
        code.ret(1)
    with code.when(kind.eq(links.int_type)):
        value.dtype, value.rank = CODES[np.dtype(int)], PYTHON_NUMBER
        value.number = code.call("PyLong_AsLongLong", I64, thing)
        code.ret(code.call("PyErr_Occurred", PTR).eq(0))
    with (
        code.when(kind.eq(links.array_type)),
        code.when(array.rank <= MAX_RANK),
        code.range(1, len(DTYPES) + 1) as number,
        code.when(array.dtype.eq(_dtype_of(links, number))),
    ):
        value.dtype, value.rank, value.data = number, array.rank.cast("sext", I64), array.data
        value.read_only = (
            (array.flags & (py.WRITEABLE | py.WARNS_ON_WRITE)).ne(py.WRITEABLE).cast("zext", I64)
        )
        with code.range(0, value.rank) as axis:
            values.set_axis(value, axis, py.word(array.shape, axis), py.word(array.strides, axis))
        code.ret(1)
    described = _call_python(links.described, thing)
    return_if(described.eq(0), 0)
    values.assign(value, value_at(code.call("PyBytes_AsString", PTR, described)))
    py.decref(described)
    code.ret(1)


def _release(module: ir.Module) -> None:
    """Defines the destructor of the capsule that holds a result's `owner`. Its context is `NAME_free`."""
    code = Code(module, "release", VOID, [PTR], exported=False)
    (capsule,), value = code.arguments, value_at(values.room_for(code, 1))
    value.owner = code.call("PyCapsule_GetPointer", PTR, capsule, null(code))
    code.call_pointer(code.call("PyCapsule_GetContext", PTR, capsule), VOID, value.pointer)
    code.ret()


def _box(module: ir.Module) -> None:
    """Defines `box(links, value, arguments)`, which returns a new Python object for a result, or null.

    The value loses its `owner` if the object has taken that over.
    """
    code = Code(module, "box", PTR, [PTR, PTR, PTR], exported=False)
    links, value, things = Record(_LINKS, code.arguments[0]), value_at(code.arguments[1]), code.arguments[2]
    with code.when(value.dtype.eq(0)):
        code.ret(py.incref(links.none))
    dtype, number = _dtype_of(links, value.dtype), value.address("number")
    with code.when(value.rank.eq(NUMPY_NUMBER)):
        code.ret(code.call_pointer(py.item(links.numpy, _NEW_SCALAR), PTR, number, dtype, null(code)))
    for kind, function, parts in (
        (bool, "PyBool_FromLong", [number.load(I8).cast("zext", I64)]),
        (int, "PyLong_FromLongLong", [number.load(I64)]),
        (float, "PyFloat_FromDouble", [number.load(F64)]),
        (complex, "PyComplex_FromDoubles", [number.load(F64), number.at(1, F64).load(F64)]),
    ):
        with code.when(value.rank.eq(PYTHON_NUMBER) & value.dtype.eq(CODES[np.dtype(kind)])):
            code.ret(code.call(function, PTR, *parts))
    base = code.variable(null(code))
    with code.when(value.argument.ne(0)):
        base.set(py.incref(py.item(things, value.argument - 1)))
        return_if(value.is_whole.ne(0), base.get())
    with code.when(value.owner.ne(0)):
        base.set(code.call("PyCapsule_New", PTR, value.owner, null(code), function_address(code, "release")))
        return_if(base.get().eq(0), 0)
        code.call("PyCapsule_SetContext", I32, base.get(), links.free)
        value.owner = 0
    layout = value.rank.cast("trunc", I32), value.address("extent0"), value.address("stride0"), value.data
    flags = value.read_only.eq(0).select(code.const(I32, py.WRITEABLE), 0)
    new_array = py.item(links.numpy, _NEW_ARRAY)
    array = code.call_pointer(new_array, PTR, links.array_type, py.incref(dtype), *layout, flags, null(code))
    with code.when(array.eq(0)):
        py.decref(base.get())
        code.ret(0)
    with code.when(base.get().ne(0)):
        code.call_pointer(py.item(links.numpy, _SET_BASE), I32, array, base.get())
    code.ret(array)


def _box_all(module: ir.Module) -> None:
    code = Code(module, "box_all", PTR, [PTR, PTR, I64, PTR], exported=False)
    links, results, count, things = code.arguments
    boxed, failed = code.call("PyTuple_New", PTR, count), code.block()
    leave_if(boxed.eq(0), failed)
    with code.range(0, count) as place:
        thing = code.call("box", PTR, links, value_at(results, place).pointer, things)
        leave_if(thing.eq(0), failed)
        code.call("PyTuple_SetItem", I32, boxed, place, thing)
    code.ret(boxed)
    code.current = failed
    py.decref(boxed)
    with code.range(0, count) as place:
        code.call_pointer(Record(_LINKS, links).free, VOID, value_at(results, place).pointer)
    code.ret(0)
