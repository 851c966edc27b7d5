"""Emits `i32 attempt(ptr arguments, ptr results)`, which runs one program if it fits a call.

Both pointers are to arrays of `fusile_value`. It returns a `Status` or, having done nothing, a `Miss`.
"""

import enum
import itertools
import string
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from fusile.exporting import values
from fusile.exporting.binding import CODES, NUMPY_NUMBER, PYTHON_NUMBER, Status, kind_of
from fusile.exporting.data import Data
from fusile.exporting.programs import Build, Program
from fusile.exporting.results import Choice, Result, Stored
from fusile.exporting.run_time import fail, level
from fusile.exporting.values import value_at
from fusile.lowlevel import ir
from fusile.lowlevel.code import I8, I32, I64, PTR, VOID, Code, Value
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import Failure
from fusile.runtime.layouts import VARIANT
from fusile.runtime.native.heap.routines import zero
from fusile.runtime.native.records import Record, as_pointer, function_address, leave_if, return_if
from fusile.runtime.native.structs import BLOCK, CALL, block_of, blocks_of, data_of, make_ring, unlink

_NEEDS_PYTHON = "only Python could go on from here, as for an exception or an integer beyond 64 bits"


class Miss(enum.IntEnum):
    """Why a program does not fit a call. If all miss, the lowest number is the one that is reported."""

    LAYOUT = -1
    SIZE = -2
    OVERLAP = -3
    READ_ONLY = -4


def define_exit_handlers(module: ir.Module) -> None:
    """Defines what a program calls to take an exit from inside a function that it has called.

    Such an exit ends the whole call. Its number is kept in the word after the `CALL`.
    """
    code = Code(module, "take_exit", I32, [PTR, I64], exported=False)
    code.arguments[0].at(CALL.size).store(code.arguments[1])
    code.ret(1)
    Code(module, "catch", VOID, [PTR], exported=False).ret()


def check_writes(arguments: Value, guards: Mapping[int, sig.Array]) -> None:
    """Returns a `Miss` if an argument that is written is read-only, or may overlap."""
    written = (value_at(arguments, n).read_only.ne(0) for n, guard in guards.items() if guard.written)
    return_if(values.any_of(arguments.code, written), int(Miss.READ_ONLY))
    return_if(values.overlap(arguments, guards), int(Miss.OVERLAP))


def array_guards(program: Program) -> dict[int, sig.Array]:
    """The guards of the arguments that are arrays, by position."""
    return {position: guard for position, _, guard, _ in program.arguments() if isinstance(guard, sig.Array)}


class Attempt:
    def __init__(self, module: ir.Module, name: str, program: Program, title: str) -> None:
        self.code = code = Code(module, name, I32, [PTR, PTR], exported=False)
        self.program, self.title = program, title
        self.arguments, self.results = code.arguments
        self.inputs = code.stack(I64, 2 + max(each.word_count for each in program.builds))
        self.words = code.stack(I64, 2 + max(sig.first_words(each.leaves)[-1] for each in program.exits))

    def emit(self, mains: Sequence[str], data: Data) -> None:
        """Writes the function. `mains` has the program's symbol for each level."""
        code = self.code
        self._take_arguments()
        call, chosen, status = self._new_call(data), level(code), code.variable(code.const(I32, 0))
        for place, (build, main) in enumerate(zip(self.program.builds, mains)):
            with code.when(chosen.eq(place)):
                self._store_frozen(build, data)
                status.set(code.call(main, I32, call.pointer, self.inputs, self.words))
        with code.when(status.get().eq(int(sig.Status.RAISED))):
            status.set(call.pointer.at(CALL.size).load(I64).cast("trunc", I32))
        if self.program.heap:
            with code.either(call.raised.ne(0)) as (has_run_out, has_not):
                with has_run_out:
                    status.set(int(sig.Status.NO_MEMORY))
                with (
                    has_not,
                    code.when(call.heap.ne(0)),
                    code.when(code.call("fusile_heap_has_changed", I64, call.heap).ne(0)),
                ):
                    status.set(int(sig.Status.RESTART))
        with self._blocks(call) as block:  # count the results that use each, and then free the unused
            block.references = 0
        for number, returned in self.program.returns.items():
            with code.when(status.get().eq(number)):
                for place, result in enumerate(returned.results):
                    self._give(value_at(self.results, place), result)
        with self._blocks(call) as block:
            unlink(block)
            make_ring(block)
            with code.when(block.references.eq(0)):
                code.call("fusile_free_scratch", VOID, data_of(block))
        self._report(status.get())

    def _store(self, first: int, words: Sequence[Value | int]) -> None:
        for place, word in enumerate(words, first):
            self.inputs.at(place, I64).store(self.code.word(word))

    def _take_arguments(self) -> None:
        for position, _, guard, word in self.program.arguments():
            value = value_at(self.arguments, position)
            if isinstance(guard, sig.Equal) and guard.value is not None:
                return_if(values.differs(value, guard.value), int(Miss.SIZE))
            elif isinstance(guard, sig.Number):
                self._store(word, [value.number, value.imaginary][: sig.word_count(guard)])
            elif isinstance(guard, sig.Array):
                fails, strides = values.checked_strides(value, guard)
                return_if(fails, int(Miss.LAYOUT))
                self._store(
                    word, [value.data, *(values.extent(value, n) for n in range(len(strides))), *strides]
                )
        check_writes(self.arguments, array_guards(self.program))

    def _store_frozen(self, build: Build, data: Data) -> None:
        """Fills the input words of what the library carries, such as globals and weights."""
        for word, (guard, thing) in build.frozen.items():
            if isinstance(guard, sig.Number):
                self._store(
                    word, values.words_of(thing.view(np.int64) if guard.dtype.kind in "mM" else thing)
                )
            else:
                strides = matching.checked_strides(guard, thing) or ()
                self._store(word, [data.address(self.code, thing), *thing.shape, *strides])

    def _new_call(self, data: Data) -> Record:
        code = self.code
        variant = Record(VARIANT, code.stack(I8, VARIANT.size, 16))
        zero(variant.pointer, VARIANT.size)
        variant.take_exit, variant.catch = (
            function_address(code, "take_exit"),
            function_address(code, "catch"),
        )
        call = Record(CALL, code.stack(I8, CALL.size + 8, 16))
        zero(call.pointer, CALL.size)
        call.pointer.at(CALL.size).store(code.word(int(sig.Status.RESTART)))
        call.threads, call.variant, call.words = self.program.threads, variant.pointer, self.words
        if constants := self.program.heap:
            call.objects, variant.classes = (data.address(code, each) for each in constants)
        make_ring(blocks_of(call))
        return call

    @contextmanager
    def _blocks(self, call: Record) -> Iterator[Record]:
        """Emits a loop over the blocks of memory that the program has allocated and not freed."""
        head = blocks_of(call)
        cursor = self.code.variable(head.next)
        with self.code.forever() as done:
            block = Record(BLOCK, cursor.get())
            leave_if(block.pointer.eq(head.pointer), done)
            cursor.set(block.next)
            yield block

    def _word(self, place: int) -> Value:
        return self.words.at(place, I64).load(I64)

    def _give(self, value: Record, result: Result) -> None:
        """Fills one value of the results from the words of the program's exit."""
        match result:
            case Choice(word, alternatives):
                for tag, alternative in enumerate(alternatives):
                    with self.code.when(self._word(word).eq(tag)):
                        self._give(value, alternative)
            case sig.Constant(number):
                value.dtype, value.rank = kind_of(number)
                for name, bits in zip(
                    ("number", "imaginary"), () if number is None else values.words_of(number)
                ):
                    setattr(value, name, bits)
            case sig.Passed(slot):
                position = next(position for position, each, *_ in self.program.arguments() if each == slot)
                give_argument(value, self.arguments, position)
            case Stored(sig.Number(dtype, python), word):
                value.dtype, value.rank = CODES[dtype], PYTHON_NUMBER if python else NUMPY_NUMBER
                start, size = self.words.at(word, I64), self.code.word(dtype.itemsize)
                self.code.call("memcpy", PTR, value.address("number"), start, size)
            case Stored(sig.ArrayResult() as leaf, word):
                with self.code.when(self._word(word).ne(0)):
                    self._give_array(value, leaf, word)

    def _give_array(self, value: Record, leaf: sig.ArrayResult, first: int) -> None:
        """Fills a value with an array. `sig.ArrayResult` describes its words, which start at `first`."""
        code = self.code
        owner, is_whole, data, *axes = (self._word(first + n) for n in range(sig.word_count(leaf)))
        value.dtype, value.rank, value.data = CODES[leaf.dtype], leaf.rank, as_pointer(data)
        for axis in range(leaf.rank):
            values.set_axis(value, axis, axes[axis], axes[leaf.rank + axis] * leaf.dtype.itemsize)
        # An odd owner is an input. Unless the loop below finds it among the arguments, it is a constant.
        value.read_only = (owner & 1) | int(not leaf.writeable)
        with code.when((owner & 1).eq(0)):
            value.owner = as_pointer(owner)
            block_of(value.owner).references += 1
        for position, slot, *_ in self.program.arguments():
            with code.when(owner.eq(2 * slot + 1)):
                value.argument = position + 1
                value.read_only = value_at(self.arguments, position).read_only | int(not leaf.writeable)
                with code.when(is_whole.ne(0)):
                    give_argument(value, self.arguments, position)

    def _report(self, status: Value) -> None:
        """Returns the library's `Status` for the program's status or exit, and sets the message."""
        code, program = self.code, self.program
        return_if(values.any_of(code, map(status.eq, program.returns)), int(Status.OK))
        return_if(status.eq(int(sig.Status.MISS)), int(Miss.SIZE))
        with code.when(status.eq(int(sig.Status.NO_MEMORY))):
            fail(code, Status.NO_MEMORY, f"{self.title}: there is not enough memory")
        for number in sorted(program.places.keys() - program.returns.keys()):
            with code.when(status.eq(number)):
                if isinstance(failure := program.exits[number].finish, Failure):
                    fail(code, Status.RAISED, [*self._message(failure), f" ({program.places[number]})"])
                else:
                    fail(code, Status.NEEDS_PYTHON, f"{program.places[number]}: {_NEEDS_PYTHON}")
        fail(code, Status.NEEDS_PYTHON, f"{self.title}: {_NEEDS_PYTHON}")

    def _message(self, failure: Failure) -> Iterator[str | Value]:
        yield f"{failure.exception}: "
        unnumbered = itertools.count()
        for literal, field, *_ in string.Formatter().parse(failure.message):
            yield literal
            if field is not None:
                yield self._word(int(field) if field else next(unnumbered))


def give_argument(result: Record, arguments: Value, position: int) -> None:
    """Makes a result the argument at this position itself."""
    values.assign(result, value_at(arguments, position))
    result.owner, result.argument, result.is_whole = 0, position + 1, 1
