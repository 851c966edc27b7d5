"""Named fields, global variables and atomic operations for the generators in this package."""

from typing import Any

from llvmlite import ir

from fusile.lowlevel.code import I8, I32, I64, PTR, Code, Operand, Value
from fusile.runtime.layouts import BYTE, INT, POINTER, WORD, Layout

_TYPES = {BYTE: I8, INT: I32, WORD: I64, POINTER: PTR}


class Record:
    """A struct in memory. Reading an attribute emits a load, and assigning to one emits a store."""

    pointer: Value
    layout: Layout

    def __init__(self, layout: Layout, pointer: Value, index: Value | int = 0) -> None:
        """The record at `pointer`, or the one `index` records further on."""
        if isinstance(index, Value) or index:
            pointer = pointer.at(index, ir.ArrayType(I8, layout.size))
        vars(self).update(pointer=pointer, layout=layout)

    def address(self, name: str) -> Value:
        offset = self.layout.offsets[name]
        return self.pointer.at(offset) if offset else self.pointer

    def __getattr__(self, name: str) -> Value:
        return self.address(name).load(_TYPES[self.layout.fields[name]])

    def __setattr__(self, name: str, value: Operand) -> None:
        if not isinstance(value, Value):
            value = self.pointer.code.const(_TYPES[self.layout.fields[name]], value)
        self.address(name).store(value)


def global_memory(code: Code, name: str, size: int, *, exported: bool = False) -> Value:
    """Zeroed memory that starts a pair of cache lines. The first use in a module defines it."""
    variable = code.module.globals.get(name)
    if variable is None:
        variable = ir.GlobalVariable(code.module, ir.ArrayType(I8, size), name)
        variable.initializer, variable.align = ir.Constant(variable.value_type, None), 128
        variable.linkage = "" if exported else "internal"
    return code.address_of(variable)


def function_address(code: Code, name: str) -> Value:
    return code.address_of(code.module.globals[name])


def null(code: Code) -> Value:
    return code.const(PTR, 0)


def as_word(pointer: Value) -> Value:
    return pointer.cast("ptrtoint", I64)


def as_pointer(word: Value) -> Value:
    return word.cast("inttoptr", PTR)


def add_to(words: Value, place: Value | int, amount: Value | int = 1) -> None:
    word = words.at(place, I64)
    word.store(word.load(I64) + amount)


def return_if(condition: Value, result: Value | int | None = None) -> None:
    with condition.code.when(condition):
        condition.code.ret(result)


def leave_if(condition: Value, block: Any) -> None:
    code = condition.code
    following = code.block()
    code.builder.cbranch(condition.raw, block, following)
    code.builder.position_at_end(following)


def acquire_load(address: Value) -> Value:
    return Value(address.code, address.code.builder.load_atomic(address.raw, "acquire", 8, typ=I64))


def release_store(address: Value, word: Value | int) -> None:
    builder = address.code.builder
    # IRBuilder.store_atomic rejects opaque pointers.
    builder._insert(
        ir.StoreAtomicInstr(builder.block, address.code.word(word).raw, address.raw, "release", 8)
    )


def atomically(operation: str, address: Value, word: Value | int) -> Value:
    """Apply "add" or "xchg" to a word, and return its old value."""
    code = address.code
    return Value(code, code.builder.atomic_rmw(operation, address.raw, code.word(word).raw, "acq_rel"))


def try_change(address: Value, old: int, new: int) -> Value:
    """Whether the word was `old`, in which case it is now `new`."""
    code = address.code
    outcome = code.builder.cmpxchg(address.raw, code.word(old).raw, code.word(new).raw, "acq_rel", "acquire")
    return Value(code, code.builder.extract_value(outcome, 1))
