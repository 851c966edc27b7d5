"""How the routines are written: each takes the heap and some words, and gives a word."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, TypeVar

from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value
from fusile.runtime.heap import CELL, COLLECTION, FAILED, HEAP, IN_PLACE, NAMES, Tag
from fusile.runtime.native import cpython as py
from fusile.runtime.native import host
from fusile.runtime.native.records import Record, as_pointer, as_word, global_memory, return_if
from fusile.runtime.native.structs import CALL

Writer = TypeVar("Writer", bound=Callable[..., None])
Word = Value | Record | int

_WRITERS: list[Callable[..., None]] = []


class Heap(Record):
    """The heap as a routine's writer sees it, with methods that emit calls of other routines."""

    @property
    def code(self) -> Code:
        return self.pointer.code

    def run(self, name: str, *words: Word) -> Value:
        given = (each.pointer if isinstance(each, Record) else self.code.word(each) for each in words)
        return self.code.call(f"fusile_heap_{name}", I64, self.pointer, *map(widened, given))

    def must(self, name: str, *words: Word) -> Value:
        """`run`, and pass a failure or a refusal on."""
        result = self.run(name, *words)
        with self.code.when(result < 0, likely=False):
            self.code.ret(result)
        return result

    def made(self, name: str, *words: Word) -> Record:
        return thing(self.must(name, *words))

    def lock(self) -> None:
        with self.code.when(with_python(Record(CALL, self.call).thread_state.ne(0)), likely=False):
            self.code.call("fusile_lock", VOID, self.call)

    def python(self, function: str, *arguments: Value) -> Value:
        """Call a function of CPython's that gives an object, and fail if it does."""
        result = self.code.call(function, PTR, *arguments)
        return_if(result.eq(0), FAILED)
        return result

    def boxed(self, *cells: tuple[Value, Value]) -> list[Value]:
        """A new reference for each tag and bits. If one fails, none is kept."""
        made: list[Value] = []
        for cell in cells:
            result = self.run("box", *cell)
            with self.code.when(result < 0, likely=False):
                for each in made:
                    py.decref(each)
                self.code.ret(result)
            made.append(as_pointer(result))
        return made

    def retain(self, tag: Value, bits: Value) -> None:
        with self.code.when(tag >= Tag.OPAQUE):
            thing(bits).references += 1

    def release(self, tag: Value, bits: Value) -> None:
        with self.code.when(tag >= Tag.OPAQUE):
            self.run("release", bits)

    def fill(self, cell: Record, tag: Value, bits: Value) -> None:
        """Stores a value, with a new reference, in a cell that holds nothing."""
        self.retain(tag, bits)
        put(cell, tag, bits)

    def replace(self, cell: Record, tag: Value, bits: Value) -> None:
        old = tag_of(cell), cell.bits
        self.fill(cell, tag, bits)
        self.release(*old)

    def result(self, tag: Value | int, bits: Value | int = 0) -> None:
        """Return a cell that lasts until the next routine."""
        self.result_tag, self.result_bits = tag, bits
        self.code.ret(as_word(self.address("result_tag")))


def routine(write: Writer) -> Writer:
    """Registers the writer of a routine.

    A parameter that is annotated as a `Record` is an object of the heap.
    """
    _WRITERS.append(write)
    return write


def define(module: Any) -> None:
    for each in pkgutil.iter_modules(importlib.import_module(__package__).__path__):
        importlib.import_module(f"{__package__}.{each.name}")
    define_each(module, _WRITERS)


def written_in(*modules: ModuleType) -> list[Callable[..., None]]:
    return [write for write in _WRITERS if inspect.getmodule(write) in modules]


def define_each(module: Any, writers: Iterable[Callable[..., None]]) -> None:
    for write in writers:
        _, *parameters = inspect.signature(write).parameters.values()
        code = Code(module, f"fusile_heap_{write.__name__}", I64, [PTR, *[I64] * len(parameters)])
        heap, *words = code.arguments
        is_object = (each.annotation is Record for each in parameters)
        write(Heap(HEAP, heap), *(thing(word) if next(is_object) else word for word in words))
        if not code.current.is_terminated:
            code.ret(0)


def widened(value: Value) -> Value:
    return as_word(value) if value.type == PTR else value if value.type == I64 else value.cast("sext", I64)


def thing(address: Value) -> Record:
    return Record(COLLECTION, address if address.type == PTR else as_pointer(address))


def give(record: Record) -> None:
    record.pointer.code.ret(as_word(record.pointer))


def cell_at(owner: Record, index: Value | int) -> Record:
    return Record(CELL, owner.items, index)


def tag_of(record: Record) -> Value:
    return widened(record.tag)


def contents(cell: Record) -> tuple[Value, Value]:
    return tag_of(cell), cell.bits


def put(cell: Record, tag: Value | int, bits: Value) -> None:
    cell.tag, cell.bits = tag if isinstance(tag, int) else tag.cast("trunc", I32), widened(bits)


def between(tag: Value, first: int, last: int) -> Value:
    return (tag - first).compare("<=", last - first, unsigned=True)


def with_python(condition: Value) -> Value:
    """The condition; or false in an exported library, so that LLVM drops the code that needs Python."""
    return condition if host.has_python() else condition.like(0)


def is_in_place(owner: Record) -> Value:
    return with_python(owner.length.eq(IN_PLACE))


def is_keyed(tag: Value) -> Value:
    return between(tag, Tag.SET, Tag.COUNTER)


def is_nan_object(tag: Value) -> Value:
    return between(tag, Tag.NAN, Tag.NAN64)


def names(code: Code) -> Record:
    return Record(NAMES, global_memory(code, "heap_names", NAMES.size, exported=True))


def type_for(tag: Value) -> Value:
    return py.item(py.tuple_items(names(tag.code).types), tag)


def zero(start: Value, size: Value | int) -> None:
    code = start.code
    code.call("memset", PTR, start, code.const(I32, 0), code.word(size))
