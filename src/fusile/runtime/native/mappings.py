"""Asks Python about arrays that may be two mappings of one file. NumPy's own memory needs no asking."""

from typing import Any

from fusile.lowlevel.code import I1, I32, PTR, Code, Value
from fusile.runtime.layouts import SLOT, VARIANT
from fusile.runtime.native import cpython as py
from fusile.runtime.native.records import Record, return_if


def define(module: Any) -> None:
    _is_borrowed(module)
    _writes_a_twin(module)


def _is_array(thing: Value) -> Value:
    return py.is_one_of(py.type_of(thing), "array")


def _is_borrowed(module: Any) -> None:
    """Whether something other than a plain array holds this one's memory."""
    code = Code(module, "is_borrowed", I1, [PTR], exported=False)
    array = code.variable(code.arguments[0])
    with code.forever():
        base = Record(py.ARRAY, array.get()).base
        return_if(base.eq(0), 0)
        return_if(~_is_array(base), 1)
        array.set(base)
    code.ret(0)


def _writes_a_twin(module: Any) -> None:
    """1 if a variant would write bytes that another input has at other addresses; -1 if Python raised."""
    code = Code(module, "writes_a_twin", I32, [PTR, PTR], exported=False)
    variant, objects = Record(VARIANT, code.arguments[0]), code.arguments[1]
    with (
        code.range(0, variant.slot_count) as index,
        code.when(Record(SLOT, variant.slots, index).written.ne(0)),
        code.when(code.call("is_borrowed", I1, written := py.item(objects, index))),
        code.range(0, variant.slot_count) as position,
        code.when(_is_array(other := py.item(objects, position)) & other.ne(written)),
        code.when(code.call("is_borrowed", I1, other)),
    ):
        verdict = py.ask_python(py.environment(code).share_a_file, written, other)
        return_if(verdict.ne(0), verdict)
    code.ret(0)
