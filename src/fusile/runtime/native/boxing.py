"""Turns result words into objects: `ptr box(ptr leaf, ptr words, ptr objects)`.

Each gives a new reference, or null with an exception set. `words` are the leaf's own.
"""

from collections.abc import Callable
from typing import Any

from fusile.lowlevel.code import F64, I1, I8, I32, I64, PTR, Code, Value
from fusile.runtime.heap import HEAP, OBJECT
from fusile.runtime.layouts import EXIT, LEAF
from fusile.runtime.native import cpython as py
from fusile.runtime.native import views
from fusile.runtime.native.records import Record, as_pointer, null, return_if
from fusile.runtime.native.structs import ARRAY_RESULT, CALL, block_of

_NUMPY_TRACE_DOMAIN = 389047


def define(module: Any) -> None:
    define_arrays(module)
    numbers = box_scalar, box_bool, box_int, box_float, box_complex, box_float_or_nan, box_scalar_or_nan
    for box in (box_passed, box_constant, *numbers):
        _define_box(module, box)
    _box_leaves(module)
    _finish(module)


def define_arrays(module: Any) -> None:
    _new_array(module)
    _adopt(module)
    _define_box(module, box_array)
    views.define(module)


def _define_box(module: Any, box: Callable[[Code, Record, Value, Value], Value]) -> None:
    code = Code(module, box.__name__, PTR, [PTR, PTR, PTR])
    leaf, words, objects = code.arguments
    code.ret(box(code, Record(LEAF, leaf), words, objects))


def box_passed(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    return py.incref(py.item(objects, leaf.slot))


def box_constant(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    return py.incref(leaf.value)


def box_scalar(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    return code.call_pointer(py.environment(code).new_scalar, PTR, words, leaf.value, null(code))


def box_bool(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    return code.call("PyBool_FromLong", PTR, words.load(I8).cast("zext", I64))


def box_int(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    return code.call("PyLong_FromLongLong", PTR, words.load(I64))


def box_float(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    return code.call("PyFloat_FromDouble", PTR, words.load(F64))


def box_complex(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    return code.call("PyComplex_FromDoubles", PTR, words.load(F64), words.at(1, F64).load(F64))


def _return_if_nan_object(words: Value) -> None:
    origin = words.at(1, PTR).load(PTR)
    with words.code.when(origin.ne(0)):
        words.code.ret(py.incref(origin))


def box_float_or_nan(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    _return_if_nan_object(words)
    return box_float(code, leaf, words, objects)


def box_scalar_or_nan(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    _return_if_nan_object(words)
    return box_scalar(code, leaf, words, objects)


def _new_array(module: Any) -> None:
    """An array over given memory. Takes the dtype, rank, shape, strides (or null), data and flags."""
    code = Code(module, "new_array", PTR, [PTR, I64, PTR, PTR, PTR, I32], exported=False)
    dtype, rank, *rest = code.arguments
    numpy = py.environment(code)
    stolen = code.variable(dtype)
    with code.either(Record(py.DTYPE, dtype).field_names.eq(0)) as (plain, of_records):
        with plain:
            py.incref(dtype)
        with of_records:  # the names of its fields can be assigned, so no two results may share it
            stolen.set(code.call_pointer(numpy.new_dtype, PTR, dtype))
            return_if(stolen.get().eq(0), 0)
    code.ret(
        code.call_pointer(
            numpy.new_array, PTR, numpy.array_type, stolen.get(), rank.cast("trunc", I32), *rest, null(code)
        )
    )


def _adopt(module: Any) -> None:
    """Makes a new array the owner of the block at its data pointer. Passes null through."""
    code = Code(module, "adopt", PTR, [PTR, I32], exported=False)
    array = Record(py.ARRAY, code.arguments[0])
    return_if(array.pointer.eq(0), 0)
    block = block_of(array.data)
    block.array, block.is_flat = py.incref(array.pointer), code.arguments[1]
    array.flags |= py.OWNS_DATA
    array.memory_handler = py.incref(py.environment(code).memory_handler)
    code.call("PyTraceMalloc_Track", I32, code.const(I32, _NUMPY_TRACE_DOMAIN), array.data, block.size)
    code.ret(array.pointer)


def box_array(code: Code, leaf: Record, words: Value, objects: Value) -> Value:
    result, dtype, rank = Record(ARRAY_RESULT, words), leaf.value, leaf.rank
    owner, is_whole = result.owner, result.whole.eq(1)
    with code.when(owner.eq(0)):
        code.ret(py.incref(py.environment(code).none))
    base, is_flat = code.variable(null(code)), code.variable(code.const(I1, 0))
    with code.either((owner & 1).ne(0)) as (of_input, of_block):
        with of_input:
            base.set(py.item(objects, owner >> 1))
        with of_block:
            base.set(block_of(as_pointer(owner)).array)
            is_flat.set(block_of(as_pointer(owner)).is_flat.ne(0))
    py.incref(base.get())
    return_if(is_whole & base.get().ne(0) & ~is_flat.get(), base.get())

    item_size, shape = Record(py.DTYPE, dtype).item_size, result.address("shape")
    strides = shape.at(rank, I64)
    with code.range(0, rank) as axis:
        strides.at(axis, I64).store(py.word(strides, axis) * leaf.unit)
    writeable = code.const(I32, py.WRITEABLE)
    flags = leaf.writeable.ne(0).select(writeable, 0)
    with code.when(base.get().eq(0)):
        with code.when(is_whole & result.data.eq(as_pointer(owner))):
            whole = code.call("new_array", PTR, dtype, rank, shape, strides, result.data, flags)
            code.ret(code.call("adopt", PTR, whole, code.const(I32, 0)))
        # No result is the whole block, so a flat array owns it behind the views.
        count = code.variable(block_of(as_pointer(owner)).size / item_size)
        flat = code.call(
            "new_array", PTR, dtype, code.word(1), count.address, null(code), as_pointer(owner), writeable
        )
        base.set(code.call("adopt", PTR, flat, code.const(I32, 1)))
        return_if(base.get().eq(0), 0)

    inherited = Record(py.ARRAY, base.get()).flags & leaf.writeable.ne(0).select(
        writeable | py.WARNS_ON_WRITE, 0
    )
    view = code.call("new_array", PTR, dtype, rank, shape, strides, result.data, inherited)
    with code.when(view.eq(0)):
        py.decref(base.get())
        code.ret(0)
    code.call_pointer(py.environment(code).set_base, I32, view, base.get())  # cannot fail for a new array
    return view


def _box_leaves(module: Any) -> None:
    """Boxes an exit's results into `leaves`, whole arrays first so that views find their owners.

    False on an error.
    """
    code = Code(module, "box_leaves", I1, [PTR, PTR, PTR, PTR], exported=False)
    pointer, results, call, leaves = code.arguments
    exit, objects = Record(EXIT, pointer), Record(CALL, call).objects
    with code.range(0, 2) as turn, code.range(0, exit.leaf_count) as index:
        leaf = Record(LEAF, exit.leaves, index)
        words, is_due = results.at(leaf.first_word, I64), code.variable(turn.eq(1))
        with code.when(leaf.is_array.ne(0)):
            is_due.set(turn.eq(1) ^ Record(ARRAY_RESULT, words).whole.eq(1))
        with code.when(is_due.get()):
            boxed = code.variable(null(code))
            with code.either(leaf.box.ne(0)) as (plain, of_the_heap):
                with plain, code.either(leaf.is_array.ne(0)) as (an_array, other):
                    with an_array:
                        boxed.set(code.call("box_once", PTR, leaf.pointer, words, call))
                    with other:
                        boxed.set(code.call_pointer(leaf.box, PTR, leaf.pointer, words, objects))
                with of_the_heap:
                    boxed.set(_box_object(Record(HEAP, Record(CALL, call).heap), words.load(I64)))
            return_if(boxed.get().eq(0), 0)
            leaves.at(index, PTR).store(boxed.get())
    code.ret(1)


def _box_object(heap: Record, address: Value) -> Value:
    """Boxes an object of the heap. A null address gives None, even if there is no heap."""
    code = address.code
    boxed = code.variable(py.environment(code).none)
    with code.either(address.eq(0)) as (nothing, an_object):
        with nothing:
            py.incref(boxed.get())
        with an_object:
            tag = Record(OBJECT, as_pointer(address)).tag.cast("zext", I64)
            boxed.set(as_pointer(code.call_pointer(heap.box, I64, heap.pointer, tag, address).max(0)))
    return boxed.get()


def _finish(module: Any) -> None:
    """The call's result, from the boxed leaves of an exit."""
    code = Code(module, "finish", PTR, [PTR, PTR], exported=False)
    exit, leaves = Record(EXIT, code.arguments[0]), code.arguments[1]
    with code.when(exit.finish.ne(0)):
        code.ret(code.call("PyObject_Vectorcall", PTR, exit.finish, leaves, exit.leaf_count, null(code)))
    with code.when(exit.as_tuple.eq(0)):
        code.ret(py.incref(leaves.load(PTR)))
    result = code.call("PyTuple_New", PTR, exit.leaf_count)
    return_if(result.eq(0), 0)
    with code.range(0, exit.leaf_count) as index:
        py.tuple_items(result).at(index, PTR).store(py.incref(py.item(leaves, index)))
    code.ret(result)
