"""Named fields, global variables and atomic operations for the generators in this package."""

from fusile.lowlevel import ir
from fusile.lowlevel.code import I1, I8, I32, I64, PTR, VOID, Code, Operand, Value
from fusile.runtime.layouts import BYTE, INT, POINTER, WORD, Layout

_TYPES = {BYTE: I8, INT: I32, WORD: I64, POINTER: PTR}
_OUTCOME = ir.Type("{i64, i1}")


class Record:
    """A struct in memory. Reading an attribute emits a load, and assigning to one emits a store."""

    pointer: Value
    layout: Layout

    def __init__(self, layout: Layout, pointer: Value, index: Value | int = 0) -> None:
        """The record at `pointer`, or the one `index` records further on."""
        if isinstance(index, Value) or index:
            pointer = pointer.at(index, ir.array(I8, layout.size))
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
    if name not in code.module.globals:
        code.module.globals[name] = ir.Bytes(name, size, 128, exported=exported)
    return code.address_of(code.module.globals[name])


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


def leave_if(condition: Value, block: ir.Block) -> None:
    code = condition.code
    following = code.block()
    code.branch(condition, block, following)
    code.current = following


def acquire_load(address: Value) -> Value:
    return address.code.emit(I64, "load atomic", f"i64, {address.raw} acquire, align 8")


def release_store(address: Value, word: Value | int) -> None:
    code = address.code
    code.emit(VOID, "store atomic", f"{code.word(word).raw}, {address.raw} release, align 8")


def atomically(operation: str, address: Value, word: Value | int) -> Value:
    """Apply "add" or "xchg" to a word, and return its old value."""
    operand = address.code.word(word).raw
    return address.code.emit(operand.type, "atomicrmw", f"{operation} {address.raw}, {operand} acq_rel")


def try_change(address: Value, old: int, new: int) -> Value:
    """Whether the word was `old`, in which case it is now `new`."""
    code = address.code
    outcome = code.emit(_OUTCOME, "cmpxchg", f"{address.raw}, i64 {old}, i64 {new} acq_rel acquire")
    return code.emit(I1, "extractvalue", f"{outcome.raw}, 1")
