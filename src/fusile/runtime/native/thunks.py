"""Writes the C function behind `driver/c_pointers.py`. Types are given by NumPy's letters."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.code import F32, F64, I8, I16, I32, I64, PTR, VOID, Code, Type, Value, new_module
from fusile.lowlevel.ir import Block
from fusile.lowlevel.machines import Machine
from fusile.runtime.layouts import POINTER, Layout
from fusile.runtime.native import cpython as py
from fusile.runtime.native.records import Record, as_word, global_memory, leave_if, null
from fusile.runtime.native.structs import BLOCK, CALL, blocks_of, make_ring

# Addresses differ in every process, so they are filled in after loading.
LINKS = Layout(callee=POINTER, interrupt=POINTER, main=POINTER, inputs=POINTER)


class Form(enum.Enum):
    NUMBERS = enum.auto()
    SPREAD = enum.auto()  # double (int count, double *arguments), as `quad` calls it
    WINDOW = enum.auto()  # int (double *values, intptr_t count, double *result, void *), for `generic_filter`


class Shape(NamedTuple):
    form: Form
    result: str | None
    parameters: str  # of the Python function, if they are numbers


class Result(NamedTuple):
    """One number that a program may give."""

    exit: int
    tag: tuple[int, int] | None  # where the exit has several types: the tag's word, and its value for this
    word: int = 0
    type: str | None = None  # or else it is the constant
    constant: float = 0


class Direct(NamedTuple):
    """How to run a program that needs no interpreter, and that can be run again with no harm."""

    input_words: int
    result_words: int
    places: tuple[int | None, ...]  # the first word of each argument, if that is read
    results: tuple[Result, ...]


def _register(letter: str | None) -> Type:
    if letter is None:
        return VOID
    return {"f": F32, "d": F64}.get(letter) or {1: I8, 2: I16, 4: I32, 8: I64}[np.dtype(letter).itemsize]


def _widened(number: Value, letter: str) -> Value:
    """A number of this type, widened to a double or a word."""
    if number.type in (F64, I64):
        return number
    return (
        number.cast("fpext", F64)
        if letter == "f"
        else number.cast("sext" if letter in "bhil" else "zext", I64)
    )


def _converted(number: Value, source: str, target: str) -> Value:
    wide, kind = _widened(number, source), _register(target)
    if target == "?":
        return wide.ne(0).cast("zext", I8)
    if target in "fd" and not wide.is_float:
        wide = wide.cast("uitofp" if np.dtype(source).kind == "u" else "sitofp", F64)
    return wide if wide.type == kind else wide.cast("fptrunc" if wide.is_float else "trunc", kind)


class _Thunk:
    def __init__(self, shape: Shape) -> None:
        self.shape, result = shape, _register(shape.result)
        # Callers may expect a narrow integer to fill 32 bits.
        result, parameters = {
            Form.NUMBERS: (I32 if result in (I8, I16) else result, list(map(_register, shape.parameters))),
            Form.SPREAD: (F64, [I32, PTR]),
            Form.WINDOW: (I32, [PTR, I64, PTR, PTR]),
        }[shape.form]
        self.code = Code(new_module(), "thunk", result, parameters)
        self.links = Record(LINKS, global_memory(self.code, "links", LINKS.size, exported=True))

    def give(self, number: Value | None) -> None:
        code, (form, letter, _) = self.code, self.shape
        if number is None or letter is None:
            code.ret()
        elif form is Form.WINDOW:
            code.arguments[2].store(number)
            code.ret(1)
        else:
            code.ret(_widened(number, letter).cast("trunc", I32) if number.type in (I8, I16) else number)

    # Without Python

    def _arguments(self, otherwise: Block) -> Sequence[Sequence[Value]]:
        """The input words of each argument. It jumps to `otherwise` if the program cannot take them."""
        code, (form, _, letters) = self.code, self.shape
        if form is Form.WINDOW:
            return [[as_word(code.arguments[0]), code.arguments[1], code.word(1)]]
        if form is Form.SPREAD:
            leave_if(code.arguments[0].ne(len(letters)), otherwise)
            return [[code.arguments[1].at(place, F64).load(F64)] for place in range(len(letters))]
        words = list(map(_widened, code.arguments, letters))
        for word, letter in zip(words, letters):
            if letter in "LQ":
                leave_if(word < 0, otherwise)
        return [[word] for word in words]

    def run_directly(self, direct: Direct) -> None:
        code, otherwise, target = self.code, self.code.block(), self.shape.result
        inputs, results = code.stack(I64, direct.input_words + 1), code.stack(I64, direct.result_words + 1)
        for place in range(direct.input_words):
            inputs.at(place, I64).store(py.word(self.links.inputs, place))
        for first, words in zip(direct.places, self._arguments(otherwise)):
            for place, word in enumerate(words, first) if first is not None else ():
                inputs.at(place, I64).store(word)
        call = Record(CALL, code.stack(I64, CALL.size // 8))
        for field in CALL.fields:
            setattr(call, field, int(field == "threads"))
        make_ring(head := blocks_of(call))
        status = code.call_pointer(self.links.main, I32, call.pointer, inputs, results)
        with code.forever() as freed:
            leave_if(head.next.eq(head.pointer), freed)
            code.call("fusile_drop", VOID, call.pointer, Record(BLOCK, head.next).pointer)
        for way_out, tag, place, letter, constant in direct.results:
            is_taken = status.eq(way_out)
            with code.when(
                is_taken if tag is None else is_taken.select(py.word(results, tag[0]).eq(tag[1]), 0)
            ):
                if target is None:
                    self.give(None)
                elif letter is None:
                    self.give(code.const(_register(target), constant))
                else:
                    self.give(_converted(results.at(place, I64).load(_register(letter)), letter, target))
        code.continue_at(otherwise)

    # With Python

    def _boxed(self, number: Value, letter: str) -> Value:
        makers = {"f": "PyFloat_FromDouble", "i": "PyLong_FromLongLong", "u": "PyLong_FromUnsignedLongLong"}
        name = "PyBool_FromLong" if letter == "?" else makers[np.dtype(letter).kind]
        return self.code.call(name, PTR, _widened(number, letter))

    def _called(self) -> Value:
        """The callee's result, or null."""
        code, (form, _, letters) = self.code, self.shape
        given = code.arguments
        if form is Form.WINDOW:
            given, letters = [as_word(given[0]), given[1]], "Qq"
        count = given[0].cast("sext", I64).max(0) if form is Form.SPREAD else code.word(len(letters))
        arguments, result = code.call("PyTuple_New", PTR, count), code.variable(null(code))
        with code.when(arguments.ne(0)):
            items = py.tuple_items(arguments)
            if form is Form.SPREAD:
                with code.range(0, count) as place:
                    items.at(place, PTR).store(self._boxed(given[1].at(place, F64).load(F64), "d"))
            else:
                for number, pair in enumerate(zip(given, letters)):
                    items.at(number, PTR).store(self._boxed(*pair))
            with code.when(self._is_fine()):
                result.set(code.call("PyObject_Call", PTR, self.links.callee, arguments, null(code)))
            py.decref(arguments)
        return result.get()

    def _is_fine(self) -> Value:
        return self.code.call("PyErr_Occurred", PTR).eq(0)

    def _unboxed(self, thing: Value, letter: str) -> Value:
        if letter in "fd":
            return _converted(self.code.call("PyFloat_AsDouble", F64, thing), "d", letter)
        if letter == "?":
            return _converted(self.code.call("PyObject_IsTrue", I32, thing), "i", letter)
        return _converted(self.code.call("PyLong_AsUnsignedLongLongMask", I64, thing), "Q", letter)

    def call_python(self) -> None:
        code, letter = self.code, self.shape.result or "q"
        state = code.call("PyGILState_Ensure", I32)
        failure = code.const(_register(letter), np.nan if letter in "fd" else 0)
        result, thing = code.variable(failure), self._called()
        with code.when(thing.ne(0)):
            if self.shape.result is not None:
                result.set(self._unboxed(thing, letter))
            py.decref(thing)
        with code.when(~self._is_fine(), likely=False):
            if self.shape.form is Form.WINDOW:  # the caller passes the exception on
                code.call("PyGILState_Release", VOID, state)
                code.ret(0)
            else:
                self._report()
                result.set(failure)
        code.call("PyGILState_Release", VOID, state)
        self.give(result.get())

    def _report(self) -> None:
        """Prints the exception, for which C has no place. Ctrl-C is put off until Python can take it."""
        code = self.code
        is_interrupt = code.call("PyErr_ExceptionMatches", I32, self.links.interrupt).ne(0)
        with code.either(is_interrupt) as (interrupt, error):
            with interrupt:
                code.call("PyErr_Clear", VOID)
                code.call("PyErr_SetInterrupt", VOID)
            with error:
                code.call("PyErr_WriteUnraisable", VOID, self.links.callee)


def thunk_object(shape: Shape, direct: Direct | None, machine: Machine) -> bytes:
    thunk = _Thunk(shape)
    if direct is not None:
        thunk.run_directly(direct)
    thunk.call_python()
    return object_code(str(thunk.code.module), machine, Effort.TUNED)
