"""Emits the `heap` dialect. The commonest routines have their usual case inline."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation, SSAValue

from fusile.dialects import heap
from fusile.dialects.array import BufferType, Scalar, dtype_of
from fusile.dialects.heap import ROUTINES, Gives
from fusile.lowlevel.code import F32, F64, I32, I64, VOID, Value
from fusile.runtime.heap import ARRAY, CELL, FAILED, HEAP, OBJECT, Tag
from fusile.runtime.native import cpython as py
from fusile.runtime.native.heap import randomness
from fusile.runtime.native.heap.adopting import filled_pair, if_plain_number
from fusile.runtime.native.heap.routines import contents, tag_of, thing
from fusile.runtime.native.heap.texts import character_at
from fusile.runtime.native.records import Record, as_pointer, as_word
from fusile.runtime.randomness import DISTRIBUTIONS
from fusile.runtime.signature import Status
from fusile.targets.cpu import memory
from fusile.targets.cpu.memory import Buffer

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

_PASSES_IN_PLACE = 4  # over a list of numbers, after which its cells pay for themselves


def _as_buffer(address: Value) -> Buffer:
    return Buffer(address, address.code.word(1), as_pointer(address))


class HeapEmitter:
    def __init__(self, emitter: HostEmitter) -> None:
        self.emitter, self.code = emitter, emitter.code
        self._shortcuts: dict[str, Callable[..., list[Value]]] = {
            "length": self._length,
            "item": self._item,
            "field": self._field,
            "set_item": self._set_item,
            "set_field": self._set_field,
            "append": self._append,
            "swap": self._swap,
        }

    def open(self) -> None:
        status = self.code.call("fusile_heap_open_for", I64, self.emitter.call)
        self.emitter.fail_if(status.ne(0), Status.RAISED)

    def emit(self, op: Operation) -> None:
        self.emitter.source.has_scalar_loops |= self.emitter.control.loop_depth > 0
        results: list[Any]
        match op:
            case heap.CallOp(form=(routine, (source, *parameters))) if routine in heap.DRAWS:
                results = [self._draw(routine, thing(self._word(source)), map(self.emitter.item, parameters))]
            case heap.CallOp(form=(routine, operands)):
                results = self._call(routine, list(map(self._word, operands)), op.attributes)
                results = list(map(_as_buffer, results)) if heap.is_object(op.results[0]) else results
            case heap.WordOp(form=(owner, offset)):
                with self._in("constant"):
                    address = self._word(owner)
                    results = [address if offset < 0 else as_pointer(address).at(offset).load(I64)]
            case heap.TakeOp():
                results = [self._take(op)]
            case heap.KeepOp():
                results = [self._keep(op)]
        self.emitter.values.update(zip(op.results, results))

    def _in(self, part: object) -> AbstractContextManager[None]:
        """An alias class for one part of objects. Different parts never overlap each other, or an array."""
        known = self.emitter.source.alias_classes
        return memory.in_class(self.code, known.setdefault(("heap", part), len(known)))

    def _word(self, operand: Scalar) -> Value:
        """A number's bits are extended as its type would extend its value."""
        given = self.emitter.item(operand)
        if isinstance(given, Buffer):
            return given.owner
        dtype = dtype_of(operand)
        if dtype.kind in "fc":
            words = self.code.stack(I64)
            words.store(self.code.word(0))
            memory.store(words, given, dtype)
            return words.load(I64)
        word: Value = given if given.type == I64 else given.cast("sext" if dtype.kind == "i" else "zext", I64)
        return word

    # Counting

    def retain(self, address: Value) -> None:
        with self._in("references"):
            thing(address).references += 1

    def release(self, address: Value) -> None:
        with self._in("references"):
            thing(address).references = left = thing(address).references - 1
        with self.code.when(left.eq(0), likely=False):
            self._routine("free", address)

    def count(self, buffer: SSAValue, change: Callable[[Value], None]) -> None:
        """Retains or releases an object. One that has come through a join may be null."""
        address = self.emitter.values[buffer].owner
        if isinstance(buffer.owner, heap.OPERATIONS):
            change(address)
        else:
            with self.code.when(address.ne(0)):
                change(address)

    def _take(self, op: heap.TakeOp) -> Any:
        code, bits, (result,) = self.code, self._word(op.form.bits), op.results
        is_counted = heap.BORROWED not in op.attributes
        if heap.is_object(result):
            if is_counted:
                self.retain(bits)
            return _as_buffer(bits)
        if isinstance(result.type, BufferType):
            with self._in("constant"):
                held = Record(ARRAY, as_pointer(bits))
                found = Buffer(held.owner, held.whole, held.data)
            if is_counted:
                code.call("fusile_retain", VOID, found.owner)
            return found
        (words := code.stack(I64)).store(bits)
        return memory.load(words, dtype_of(result))

    def _keep(self, op: heap.KeepOp) -> Buffer:
        form, *sizes = map(self._word, op.form.words)
        size = self.code.word(ARRAY.size - OBJECT.size + 8 * len(sizes))
        address = self._checked("allocate", self.code.word(Tag.ARRAY), size)
        held, given = Record(ARRAY, as_pointer(address)), self.emitter.values[op.form.buffer]
        held.form, (held.owner, held.whole, held.data) = form, given
        for place, word in enumerate(sizes):
            held.address("shape").at(place, I64).store(word)
        self.code.call("fusile_retain", VOID, given.owner)
        return _as_buffer(address)

    # Routines

    def _routine(self, name: str, *words: Value) -> Value:
        return self.code.call(f"fusile_heap_{name}", I64, self._heap().pointer, *words)

    def _heap(self) -> Record:
        with self._in("constant"):
            return Record(HEAP, self.emitter.boundary.call.heap)

    def _checked(self, name: str, *words: Value) -> Value:
        result = self._routine(name, *words)
        self.emitter.fail_if(result.eq(FAILED), Status.RAISED)
        return result

    def _in_full(self, routine: str, words: list[Value]) -> list[Value]:
        result = self._checked("item" if routine == "field" else routine, *words)
        is_cell = ROUTINES[routine] is Gives.CELL
        return list(contents(Record(CELL, as_pointer(result)))) if is_cell else [result]

    def _call(self, routine: str, words: list[Value], notes: Container[str]) -> list[Value]:
        code = self.code
        if routine == "character":
            with self._in("constant"):
                return [character_at(thing(words[0]).items, thing(words[0]).room, words[1])]
        if routine not in self._shortcuts:
            return self._in_full(routine, words)
        self._unusual, done = code.block(), code.block()
        results = [code.variable(code.word(0)) for _ in ROUTINES[routine].value]

        def give(*values: Value | int) -> None:
            for variable, value in zip(results, values):
                variable.set(value)
            code.jump(done)

        if heap.FROM_PYTHON in notes:
            self._in_place(give, thing(words[0]), *words[1:])
        shortcut = self._overwrite_item if heap.OVER_NUMBER in notes else self._shortcuts[routine]
        give(*shortcut(thing(words[0]), *words[1:]))
        code.current = self._unusual
        give(*self._in_full(routine, words))
        code.current = done
        return [each.get() for each in results]

    def _in_place(self, give: Callable[..., None], owner: Record, index: Value | None = None) -> None:
        """The shortcut for a list that is still Python's own: gives its length, or its item at `index`."""
        with self.code.when(self._header(owner, "length") < 0), self._in("python"):
            self._only_if(self.emitter.boundary.call.thread_state.eq(0))
            if index is None:
                give(py.length(owner.origin))
                return
            size, owner.uses = py.length(owner.origin), owner.uses + 1
            self._only_if(index.compare("<", size, unsigned=True) & (owner.uses < size * _PASSES_IN_PLACE))
            own, given = self._heap(), py.item(py.list_items(owner.origin), index)
            if_plain_number(own, given, give)
            self._only_if(py.type_of(given).eq(own.complex_type) & own.pair.ne(0))
            self._only_if(thing(own.pair).references.eq(1))
            give(Tag.COMPLEX, as_word(filled_pair(own, given).pointer))

    def _only_if(self, condition: Value) -> None:
        with self.code.when(~condition, likely=False):
            self.code.jump(self._unusual)

    def _header(self, owner: Record, name: str) -> Value:
        with self._in(name):
            found: Value = getattr(owner, name)
        return found

    def _length(self, owner: Record) -> list[Value]:
        self._only_if((length := self._header(owner, "length")) >= 0)
        return [length]

    def _cell(self, owner: Record, index: Value) -> Record:
        self._only_if((index >= 0) & (index < self._header(owner, "length")))
        return Record(CELL, self._header(owner, "items"), index)

    def _field_cell(self, owner: Record, index: Value) -> Record:
        self._only_if(self._header(owner, "length") >= 0)
        return Record(CELL, owner.pointer.at(OBJECT.size), index)

    def _read(self, cell: Record, part: object) -> list[Value]:
        with self._in((part, "tag")):
            tag = tag_of(cell)
        with self._in((part, "bits")):
            return [tag, cell.bits]

    def _write(self, cell: Record, part: object, tag: Value, bits: Value) -> None:
        with self._in((part, "tag")):
            cell.tag = tag.cast("trunc", I32)
        with self._in((part, "bits")):
            cell.bits = bits

    def _hold(self, tag: Value, bits: Value) -> None:
        if tag.known is None or tag.known >= Tag.OPAQUE:
            with self.code.when(tag >= Tag.OPAQUE):
                self.retain(bits)

    def _replace(self, cell: Record, part: object, tag: Value, bits: Value) -> list[Value]:
        old_tag, _ = self._read(cell, part)
        self._only_if(old_tag < Tag.OPAQUE)
        self._hold(tag, bits)
        self._write(cell, part, tag, bits)
        return [self.code.word(0)]

    def _item(self, owner: Record, index: Value) -> list[Value]:
        return self._read(self._cell(owner, index), "item")

    def _field(self, owner: Record, index: Value) -> list[Value]:
        return self._read(self._field_cell(owner, index), index.known)

    def _set_item(self, owner: Record, index: Value, tag: Value, bits: Value) -> list[Value]:
        return self._replace(self._cell(owner, index), "item", tag, bits)

    def _overwrite_item(self, owner: Record, index: Value, tag: Value, bits: Value) -> list[Value]:
        """As `_set_item`, but it does not read the old item, and so need not wait for memory."""
        cell = self._cell(owner, index)
        self._hold(tag, bits)
        self._write(cell, "item", tag, bits)
        return [self.code.word(0)]

    def _set_field(self, owner: Record, index: Value, tag: Value, bits: Value) -> list[Value]:
        cell = self._field_cell(owner, index)
        with self._in("mark"):
            is_first = cell.mark.eq(0)
        with self.code.when(is_first), self._in("mark"):
            owner.uses = count = owner.uses + 1
            cell.mark = count.cast("trunc", I32)
        return self._replace(cell, index.known, tag, bits)

    def _append(self, owner: Record, tag: Value, bits: Value) -> list[Value]:
        length = self._header(owner, "length")
        self._only_if(length.compare("<", self._header(owner, "room"), unsigned=True))
        self._hold(tag, bits)
        self._write(Record(CELL, self._header(owner, "items"), length), "item", tag, bits)
        with self._in("length"):
            owner.length = length + 1
        return [self.code.word(0)]

    def _swap(self, owner: Record, first: Value, second: Value) -> list[Value]:
        cells = [self._cell(owner, index) for index in (first, second)]
        for cell, moved in zip(cells, [self._read(each, "item") for each in cells[::-1]]):
            self._write(cell, "item", *moved)
        return [self.code.word(0)]

    # Random numbers

    def _draw(self, routine: str, source: Record, parameters: Iterable[Value]) -> Value:
        code = self.code
        if routine == "twisted_word":
            call = self.emitter.boundary.call
            with code.when(call.thread_state.ne(0), likely=False):
                code.call("fusile_lock", VOID, call.pointer)
            with self._in("twister"):
                state = py.payload(source.origin)
                return randomness.twisted_word(state, lambda _: self._routine("twist", as_word(state)))
        with code.when(self._header(source, "length") < 0, likely=False):
            self._checked("hold", as_word(source.pointer))
        bit_generator = self._header(source, "items")
        if routine == "uniform":
            return randomness.uniform(bit_generator)
        if routine == "legacy_normal":
            return self._routine(routine, as_word(bit_generator)).cast("bitcast", F64)
        function = py.item(self._heap().distributions, list(DISTRIBUTIONS).index(routine))
        result, *letters = list(DISTRIBUTIONS[routine])
        last = {"P": self._heap().binomial, "?": code.const(I32, 0)}
        arguments = [bit_generator, *parameters, *(last[each] for each in letters if each in last)]
        return code.call_pointer(function, {"d": F64, "f": F32, "q": I64}[result], *arguments)
