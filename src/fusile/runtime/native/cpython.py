"""Emits uses of CPython's and NumPy's objects."""

import functools
import operator
import sys

import numpy as np

from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value
from fusile.runtime.layouts import BYTE, ENVIRONMENT, INT, POINTER, WORD, Layout, padding
from fusile.runtime.native.records import Record, global_memory, null

_HEADER = padding(object.__basicsize__)

OBJECT = Layout(references=WORD, type=POINTER, payload=WORD)
SEQUENCE = Layout(header=_HEADER, length=WORD, list_items=POINTER)
TYPE = Layout(
    head=padding(144),
    getattr=POINTER,
    setattr=POINTER,
    buffer=POINTER,
    flags=WORD,
    after_flags=padding(24),
    compare=POINTER,
    after_compare=padding(64),
    descriptor_get=POINTER,
    descriptor_set=POINTER,
    dict_offset=WORD,
)
METHOD = Layout(header=_HEADER, function=POINTER, receiver=POINTER)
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
EQUAL = 2  # `Py_EQ`


def environment(code: Code) -> Record:
    return Record(ENVIRONMENT, global_memory(code, "environment", ENVIRONMENT.size, exported=True))


def is_one_of(kind: Value, *names: str) -> Value:
    """Whether this type is exactly one of those that the environment has under these names."""
    types = environment(kind.code)
    return functools.reduce(operator.or_, (kind.eq(getattr(types, f"{name}_type")) for name in names))


def type_of(thing: Value) -> Value:
    return Record(OBJECT, thing).type


def type_number(dtype: Value) -> Value:
    """`dtype.num`, with `intc` and `uintc` as the usual 32-bit types; see `matching.is_compiled`."""
    number = Record(DTYPE, dtype).number.cast("zext", I64)
    first, usual = np.dtype(np.intc).num, np.dtype(np.int32).num
    if first == usual:
        return number
    return (number - first).compare("<", 2, unsigned=True).select(number + (usual - first), number)


def payload(thing: Value) -> Value:
    """Where floats, complex numbers and NumPy's scalars keep their value."""
    return Record(OBJECT, thing).address("payload")


def length(sequence: Value) -> Value:
    return Record(SEQUENCE, sequence).length


def tuple_items(thing: Value) -> Value:
    return thing.at(tuple.__basicsize__)


def list_items(thing: Value) -> Value:
    return Record(SEQUENCE, thing).list_items


def item(pointers: Value, index: Value | int) -> Value:
    return pointers.at(index, PTR).load(PTR)


def word(words: Value, index: Value | int) -> Value:
    return words.at(index, I64).load(I64)


def incref(thing: Value) -> Value:
    thing.code.call("Py_IncRef", VOID, thing)
    return thing


def decref(thing: Value) -> None:
    """`Py_DecRef`, which accepts null."""
    thing.code.call("Py_DecRef", VOID, thing)


def vector(*arguments: Value) -> tuple[Value, Value, Value]:
    """The last three arguments of a vectorcall."""
    code = arguments[0].code
    pointers = code.stack(PTR, len(arguments))
    for position, argument in enumerate(arguments):
        pointers.at(position, PTR).store(argument)
    return pointers, code.word(len(arguments)), null(code)


def call_python(function: Value, *arguments: Value) -> Value:
    code = function.code
    if not arguments:
        return code.call("PyObject_CallNoArgs", PTR, function)
    return code.call("PyObject_Vectorcall", PTR, function, *vector(*arguments))


def ask_python(predicate: Value, *arguments: Value) -> Value:
    """Calls a function that returns a bool. Gives 1 or 0, or -1 if it raised."""
    answer = call_python(predicate, *arguments)
    decref(answer)  # the two bools never die
    return answer.eq(0).select(-1, answer.eq(environment(answer.code).true).cast("zext", I32))


def small_int(number: Value) -> tuple[Value, Value]:
    """Whether an int has one digit at most, and its value if so."""
    head, digit = payload(number).load(I64), payload(number).at(8).load(I32).cast("zext", I64)
    if sys.version_info < (3, 12):
        return (head + 1).compare("<", 3, unsigned=True), head * digit
    return head.compare("<", 16, unsigned=True), (1 - (head & 3)) * digit
