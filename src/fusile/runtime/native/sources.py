"""Readers of sources: `ptr read(ptr slot, ptr parent)`.

Each gives a new reference in the common cases. In all others it gives null, perhaps with an
exception set, and `matching.read` decides.
"""

from typing import Any

from fusile.lowlevel.code import I32, PTR, VOID, Code, Value
from fusile.runtime.layouts import SLOT
from fusile.runtime.native import cpython as py
from fusile.runtime.native.records import Record, return_if


def define(module: Any) -> None:
    named = read_global, read_module_attribute, read_attribute, read_inherited
    for reader in (
        *named,
        read_item,
        read_cell,
        read_first,
        read_called,
        read_again,
        read_given,
        read_slowly,
    ):
        code = Code(module, reader.__name__, PTR, [PTR, PTR])
        reader(code, Record(SLOT, code.arguments[0]), code.arguments[1])


def _require(thing: Value, *types: str) -> None:
    return_if(~py.is_one_of(py.type_of(thing), *types), 0)


def _look_up(code: Code, dictionary: Value, key: Value) -> Value:
    return code.call("PyDict_GetItemWithError", PTR, dictionary, key)


def read_global(code: Code, slot: Record, parent: Value) -> None:
    _require(parent, "function")
    function = Record(py.FUNCTION, parent)
    for namespace in (function.globals, function.builtins):
        _require(namespace, "dict")
        found = _look_up(code, namespace, slot.key)
        with code.when(found.ne(0)):
            code.ret(py.incref(found))
        return_if(code.call("PyErr_Occurred", PTR).ne(0), 0)
    code.ret(py.incref(py.environment(code).missing))


def read_module_attribute(code: Code, slot: Record, parent: Value) -> None:
    _require(parent, "module")
    code.ret(py.incref(_look_up(code, code.call("PyModule_GetDict", PTR, parent), slot.key)))


def read_attribute(code: Code, slot: Record, parent: Value) -> None:
    def is_descriptor(thing: Value) -> Value:
        return Record(py.TYPE, py.type_of(thing)).descriptor_get.ne(0)

    kind, name = py.type_of(parent), slot.key
    in_class = code.call("_PyType_Lookup", PTR, kind, name)
    with code.when(py.is_one_of(kind, "type") & in_class.eq(0)):
        constant = code.call("_PyType_Lookup", PTR, parent, name)
        return_if(constant.eq(0), 0)
        return_if(is_descriptor(constant), 0)
        code.ret(py.incref(constant))

    is_generic = Record(py.TYPE, kind).getattr.eq(py.environment(code).generic_getattr)
    is_generic |= slot.position.ne(0)  # the parent's `__getattr__` is only for what this does not find
    return_if(~(is_generic | (py.is_one_of(kind, "method") & in_class.ne(0))), 0)
    with code.when(in_class.ne(0)):
        harmless = py.is_one_of(py.type_of(in_class), "function", "member", "getset", "named_field")
        return_if(is_descriptor(in_class) & ~harmless, 0)
    code.ret(code.call("PyObject_GenericGetAttr", PTR, parent, name))


def read_item(code: Code, slot: Record, parent: Value) -> None:
    _require(parent, "tuple", "list", "dict")
    code.ret(code.call("PyObject_GetItem", PTR, parent, slot.key))


def read_cell(code: Code, slot: Record, parent: Value) -> None:
    _require(parent, "tuple")
    position = slot.position
    return_if(position.compare(">=", py.length(parent), unsigned=True), 0)
    cell = py.item(py.tuple_items(parent), position)
    _require(cell, "cell")
    code.ret(py.incref(Record(py.CELL, cell).contents))


def read_inherited(code: Code, slot: Record, parent: Value) -> None:
    found = code.call("_PyType_Lookup", PTR, parent, slot.key)
    code.ret(py.incref(found.eq(0).select(py.environment(code).missing, found)))


def read_first(code: Code, slot: Record, parent: Value) -> None:
    found = code.variable(py.environment(code).missing)
    with code.when(py.is_one_of(py.type_of(parent), "dict")):
        position, spare = code.variable(code.word(0)), code.stack(PTR)
        places = (slot.position.eq(side).select(found.address, spare) for side in range(2))
        code.call("PyDict_Next", I32, parent, position.address, *places)
        code.ret(py.incref(found.get()))
    _require(parent, "list", "tuple")
    with code.when(py.length(parent) > 0):
        code.ret(code.call("PySequence_GetItem", PTR, parent, code.word(0)))
    code.ret(py.incref(found.get()))


def read_called(code: Code, slot: Record, parent: Value) -> None:
    code.ret(py.call_python(parent))


def read_again(code: Code, slot: Record, parent: Value) -> None:
    code.ret(py.incref(parent))


def read_given(code: Code, slot: Record, parent: Value) -> None:
    code.ret(py.incref(slot.key))


def read_slowly(code: Code, slot: Record, parent: Value) -> None:
    code.ret(0)


def read(slot: Record, parent: Value) -> Value:
    """A new reference to what the slot's source gives, or null with an exception set."""
    code = parent.code
    thing = code.variable(code.call_pointer(slot.read, PTR, slot.pointer, parent))
    with code.when(thing.get().eq(0)):
        code.call("PyErr_Clear", VOID)
        thing.set(py.call_python(slot.read_in_python, parent))
    return thing.get()
