"""Emits uses of CPython's and NumPy's objects."""

from fusile.lowlevel.code import I64, PTR, VOID, Value
from fusile.runtime.layouts import BYTE, INT, POINTER, WORD, Layout, padding
from fusile.runtime.native.records import Record, null

_HEADER = padding(object.__basicsize__)

OBJECT = Layout(references=WORD, type=POINTER, payload=WORD)
SEQUENCE = Layout(header=_HEADER, length=WORD, list_items=POINTER)
CELL = Layout(header=_HEADER, contents=POINTER)
FUNCTION = Layout(header=_HEADER, globals=POINTER, builtins=POINTER)
ARRAY = Layout(
    header=_HEADER,
    data=POINTER,
    rank=INT,
    shape=POINTER,
    strides=POINTER,
    base=POINTER,
    dtype=POINTER,
    flags=INT,
    weak_references=POINTER,
    buffer_info=POINTER,
    memory_handler=POINTER,
)
DTYPE = Layout(
    header=_HEADER,
    scalar_type=POINTER,
    kind=BYTE,
    character=BYTE,
    byte_order=BYTE,
    number=INT,
    flags=WORD,
    item_size=WORD,
    alignment=WORD,
    metadata=POINTER,
    hash_and_reserved=padding(24),
    subarray=POINTER,  # from here on, only in the dtypes that NumPy 1 had
    field_table=POINTER,
    field_names=POINTER,
)
OWNS_DATA, ALIGNED, WRITEABLE, WARNS_ON_WRITE = 0x4, 0x100, 0x400, 1 << 31


def type_of(thing: Value) -> Value:
    return Record(OBJECT, thing).type


def payload(thing: Value) -> Value:
    """Where floats, complex numbers and NumPy's scalars keep their value."""
    return Record(OBJECT, thing).address("payload")


def length(sequence: Value) -> Value:
    return Record(SEQUENCE, sequence).length


def tuple_items(thing: Value) -> Value:
    return thing.at(tuple.__basicsize__)


def item(pointers: Value, index: Value | int) -> Value:
    return pointers.at(index, PTR).load(PTR)


def word(words: Value, index: Value | int) -> Value:
    return words.at(index, I64).load(I64)


def incref(thing: Value) -> Value:
    thing.code.call("Py_IncRef", VOID, thing)
    return thing


def decref(thing: Value) -> None:
    """Accepts null."""
    thing.code.call("Py_DecRef", VOID, thing)


def call_python(function: Value, *arguments: Value) -> Value:
    code = function.code
    vector = code.stack(PTR, len(arguments))
    for position, argument in enumerate(arguments):
        vector.at(position, PTR).store(argument)
    return code.call("PyObject_Vectorcall", PTR, function, vector, code.word(len(arguments)), null(code))
