"""The heap of an exported library, which has no Python objects behind it.

What a program would take from Python, such as a string or a global table, is carried as *records* of words:
a header, and then characters or cells. In a cell, an object is the distance in words to its record. Each call
makes its own objects from them, and fails if it has changed one.

The functions after `define` emit routines, which replace those of `runtime/native/heap/` that use CPython.
"""

import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from fusile.analysis.aliasing import Aliases, buffers_among
from fusile.analysis.structure import host_function
from fusile.dialects import heap
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.frontends.python.regions import Trace
from fusile.lowlevel import ir
from fusile.lowlevel.code import I32, I64, PTR, Value
from fusile.runtime import heap_library, matching
from fusile.runtime import signature as sig
from fusile.runtime.heap import CLASS, FAILED, LARGEST_INT, SCALARS, Tag
from fusile.runtime.layouts import WORD, Layout
from fusile.runtime.native.heap import keys, memory, routines, sequences, tables, texts
from fusile.runtime.native.heap.routines import Heap, between, cell_at, give, is_keyed, thing
from fusile.runtime.native.records import Record, as_pointer, as_word, return_if
from fusile.runtime.native.structs import CALL

# The words before the records: how many there are, where the last starts, and where that of each slot does.
_COUNT, _LAST, _FIRST_SLOT = range(3)
_RECORD = Layout(tag=WORD, count=WORD, number=WORD, previous=WORD)
_HEADER = _RECORD.size // 8
_TAGS = {kind: tag for tag, kind in heap_library.TYPES.items()}
_CONTAINERS = Tag.TUPLE, Tag.LIST, Tag.SET, Tag.DICT
_ONLY_FOR_PYTHON = sequences.call, tables.find_in_place


class NeedsPython(Exception):
    def __init__(self, reason: str, op: Operation) -> None:
        self.reason, self.op = reason, op


class Constants(NamedTuple):
    words: NDArray[np.int64]  # `_COUNT`, `_LAST`, a word for each slot, and the records
    classes: NDArray[np.uint8]


def constants_of(trace: Trace) -> Constants:
    """The records and classes that a program needs. Raises `NeedsPython` if it cannot do without Python."""
    calls = [op for op in walk(trace.module) if isinstance(op, heap.CallOp)]
    for op in calls:
        if op.form.routine in heap.DRAWS:
            raise NeedsPython("random numbers need NumPy's or Python's own generators", op)
    records = _Records(len(trace.objects))
    for op in (op for op in calls if op.form.routine == "given"):
        (slot,) = op.form.operands
        assert isinstance(slot, Poly) and slot.constant is not None
        source = trace.signature.slots[slot.constant].source
        if isinstance(source, sig.Named) and any(
            _is_call_of("call", use.operation) for use in op.results[0].uses
        ):
            raise NeedsPython(_why_python_runs(source), _first_use(op))
        try:
            records.words[_FIRST_SLOT + slot.constant] = records.add(trace.objects[slot.constant])
        except TypeError as error:
            raise NeedsPython(str(error), _first_use(op)) from None
    for op in _changes_of_constants(trace):
        raise NeedsPython("it changes a list, dict or set made outside it, and a library keeps no state", op)
    rows = (
        CLASS.pack(field_count=len(row.fields), is_tuple=row.is_tuple, is_key=row.is_key)
        for row in trace.signature.classes
    )
    return Constants(np.array(records.words, np.int64), np.frombuffer(b"".join(rows), np.uint8))


def _why_python_runs(function: sig.Named) -> str:
    if function.name in ("tuple", "set") or function.name.startswith("set") or function.module == "operator":
        return "only Python can go through a set, or combine and compare sets; use a dict or `np.unique`"
    return f"Python would have to run `{function.name}`"


def _is_call_of(routine: str, op: object) -> bool:
    return isinstance(op, heap.CallOp) and op.form.routine == routine


def _first_use(op: heap.CallOp) -> Operation:
    return next((use.operation for use in op.results[0].uses), op)


def _changes_of_constants(trace: Trace) -> Iterator[heap.CallOp]:
    """The calls that plainly change a constant. `has_changed` finds the others as the program runs."""
    main = host_function(trace.module)
    aliases = Aliases(main)
    for op in walk(main):
        if isinstance(op, heap.CallOp) and op.form.routine in heap.CHANGING.split():
            origins = aliases.origins(buffers_among(op.form.operands)[0])
            if all(_is_call_of("given", each.owner) for each in origins):
                yield op


class _Records:
    def __init__(self, slots: int) -> None:
        self.words = [0] * (_FIRST_SLOT + slots)
        self._starts: dict[int, int] = {}

    def add(self, thing: Any) -> int:
        """Adds an object's record, and gives its start. Raises `TypeError` if it cannot have one."""
        if id(thing) in self._starts:
            return self._starts[id(thing)]
        tag, words = _TAGS.get(type(thing)), self.words
        if isinstance(thing, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc):
            tag, members = Tag.OPAQUE, []
        elif tag in (Tag.COMPLEX, Tag.COMPLEX128):
            members = [float(thing.real), float(thing.imag)]
        elif tag in (Tag.STR, Tag.BYTES, *_CONTAINERS):
            members = [each for pair in thing.items() for each in pair] if tag == Tag.DICT else list(thing)
        elif isinstance(thing, matching.Namespace | types.CellType):
            raise TypeError("it assigns a global or nonlocal variable, and a library keeps no state")
        else:
            raise TypeError(
                f"a library can neither change nor store this {type(thing).__name__}, made outside it"
            )
        start = self._starts[id(thing)] = len(words)
        words += tag, len(members), words[_COUNT], words[_LAST]
        words[_COUNT], words[_LAST] = words[_COUNT] + 1, start
        if tag in (Tag.STR, Tag.BYTES):
            points = [*(map(ord, thing) if tag == Tag.STR else members), *[0] * (len(members) % 2)]
            words += np.array(points, np.uint32).view(np.int64).tolist()
            return start
        words += [0, 0] * len(members)
        for place, member in zip(range(start + _HEADER, len(words), 2), members):
            if (cell := _number_cell(member)) is None:
                cell = Tag.OPAQUE, self.add(member) - start
            words[place : place + 2] = cell
        return start


def _number_cell(thing: Any) -> tuple[int, int] | None:
    """The tag and bits of a number or None; or None for an object, which needs a record."""
    kind = type(thing)
    if thing is None or kind is bool:
        return (Tag.NONE, 0) if thing is None else (Tag.BOOL, int(thing))
    if kind is int:
        return (Tag.INT, thing) if abs(thing) < LARGEST_INT else None
    if kind is not float and not (isinstance(thing, np.generic) and thing.dtype in SCALARS):
        return None
    if thing != thing:
        raise TypeError("a constant container holds a NaN, which only Python can tell from another")
    number = np.asarray(thing)
    bits = int.from_bytes(number.tobytes(), "little", signed=number.dtype.kind == "i" or number.itemsize == 8)
    return Tag.FLOAT if kind is float else Tag.SCALAR + SCALARS.index(number.dtype), bits


def define(module: ir.Module) -> None:
    shared = routines.written_in(memory, keys, sequences, tables, texts)
    own = open_for, given, thaw, has_changed, mirror, freeze, is_exposed
    routines.define_each(module, [*(each for each in shared if each not in _ONLY_FOR_PYTHON), *own])


def open_for(call: Heap) -> None:
    memory.opened(call)


def given(h: Heap, slot: Value) -> None:
    """Gives the object of a slot.

    The call's `objects` points to the records, and the heap's `known` has the object made of each so far.
    """
    words = Record(CALL, h.call).objects
    with h.code.when(h.known.eq(0)):
        h.known = h.made("zeroed", words.at(_COUNT, I64).load(I64) * 8).items
    h.code.ret(h.run("thaw", words.at(words.at(slot + _FIRST_SLOT, I64).load(I64), I64)))


def _cell_in(record: Record, index: Value) -> list[Value]:
    return [record.pointer.at(2 * index + (_HEADER + side), I64).load(I64) for side in range(2)]


def thaw(h: Heap, address: Value) -> None:
    """Gives the object for the record at this address. It is made once in a call."""
    code, record = h.code, Record(_RECORD, as_pointer(address))
    tag, count, known = record.tag, record.count, h.known.at(record.number, PTR)
    with code.when(known.load(PTR).ne(0)):
        thing(known.load(PTR)).references += 1
        give(thing(known.load(PTR)))

    def noted(made: Record) -> Record:
        made.references = 2
        known.store(made.pointer)
        return made

    def cell(index: Value) -> tuple[Value, Value]:
        kind, bits = map(code.variable, _cell_in(record, index))
        with code.when(kind.get().eq(Tag.OPAQUE)):
            inner = h.made("thaw", record.pointer.at(bits.get(), I64))
            kind.set(routines.tag_of(inner))
            bits.set(as_word(inner.pointer))
        return kind.get(), bits.get()

    with code.when(tag.eq(Tag.OPAQUE) | between(tag, Tag.STR, Tag.BYTES)):
        made = noted(h.made("allocate", tag, 0))
        made.items, made.length, made.room = record.pointer.at(_RECORD.size), count, texts.WIDE
        give(made)
    with code.when(is_keyed(tag)):
        made, step = noted(h.made("new", tag, 0)), tag.eq(Tag.SET).select(code.word(1), 2)
        with code.range(0, count, step) as index:
            value = [code.variable(code.word(each)) for each in (Tag.NONE, 0)]
            with code.when(step.eq(2)):
                for variable, word in zip(value, cell(index + 1)):
                    variable.set(word)
            return_if(h.run("store", made, *cell(index), *(each.get() for each in value)) < 0, FAILED)
        give(made)
    made = noted(h.made("new", Tag.LIST, count))
    made.tag, made.length = tag.cast("trunc", I32), count
    with code.range(0, count) as index:
        routines.put(cell_at(made, index), *cell(index))
    give(made)


def has_changed(h: Heap) -> None:
    """Whether any list, set or dict no longer has the cells of its record."""
    code, words = h.code, Record(CALL, h.call).objects
    start = code.variable(h.known.eq(0).select(0, words.at(_LAST, I64).load(I64)))
    with code.forever():
        return_if(start.get().eq(0), 0)
        record = Record(_RECORD, words.at(start.get(), I64))
        made = thing(h.known.at(record.number, PTR).load(PTR))
        start.set(record.previous)
        with code.when(made.pointer.ne(0) & (record.tag > Tag.TUPLE)):
            step = record.tag.eq(Tag.SET).select(code.word(2), 1)
            return_if(memory.cell_count(made).ne(record.count * step), 1)
            with code.range(0, record.count) as index:
                (tag, bits), cell = _cell_in(record, index), cell_at(made, index * step)
                with code.either(tag.eq(Tag.OPAQUE)) as (an_object, a_number):
                    with an_object:
                        inner = h.known.at(Record(_RECORD, record.pointer.at(bits, I64)).number, I64).load(
                            I64
                        )
                        return_if((cell.tag < Tag.OPAQUE) | cell.bits.ne(inner), 1)
                    with a_number:
                        return_if(routines.tag_of(cell).ne(tag) | cell.bits.ne(bits), 1)


def mirror(h: Heap, owner: Record) -> None:
    """Does nothing, since `thaw` fills an object's cells at once."""


def freeze(h: Heap, slot: Value) -> None:
    """Does nothing, since `has_changed` looks for changes after the call."""


def is_exposed(h: Heap, slot: Value) -> None:
    """Does nothing, since no Python code runs that could change an instance."""
