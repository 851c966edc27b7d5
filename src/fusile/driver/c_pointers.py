"""Gives a Python function a C function pointer.

The pointer leads to a *thunk*. That runs the function's program by itself where it can, without the GIL, and
otherwise takes the GIL and calls the function as Python would.
"""

import ctypes
import inspect
import os
import re
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fusile.driver.backends.detached import Detached, Prepared
from fusile.driver.backends.interface import Code, Fallbacks
from fusile.driver.variants import Variants
from fusile.errors import CompileError
from fusile.lowlevel.machines import current_machine, runs_here
from fusile.runtime import cache, loader, matching, trust
from fusile.runtime import signature as sig
from fusile.runtime.compiling import compiling
from fusile.runtime.finish import Assembly
from fusile.runtime.native.thunks import LINKS, Direct, Form, Result, Shape, thunk_object
from fusile.runtime.program import Program

_NUMBERS: dict[str, Any] = {
    **{"double": ctypes.c_double, "float": ctypes.c_float, "bool": ctypes.c_bool, "int": ctypes.c_int},
    **{"long": ctypes.c_long, "intptr_t": ctypes.c_ssize_t, "size_t": ctypes.c_size_t},
    **{f"{sign}int{n}_t": getattr(ctypes, f"c_{sign}int{n}") for sign in ("", "u") for n in (8, 16, 32, 64)},
}
_DOUBLES = ctypes.POINTER(ctypes.c_double)
_INT: Any = ctypes.c_int
_INTPTR: Any = ctypes.c_ssize_t
if sys.platform == "win32":  # SciPy goes by the names of these types, which there are `long` and `longlong`
    _INT = type("c_int", (ctypes._SimpleCData,), {"_type_": "i"})
    _INTPTR = type("c_intptr_t", (ctypes._SimpleCData,), {"_type_": "q"})
_FORMS: dict[str, tuple[Form, Any]] = {
    "double(int,double*)": (Form.SPREAD, ctypes.CFUNCTYPE(ctypes.c_double, _INT, _DOUBLES)),
    "int(double*,intptr_t,double*,void*)": (
        Form.WINDOW,
        ctypes.CFUNCTYPE(_INT, _DOUBLES, _INTPTR, _DOUBLES, ctypes.c_void_p),
    ),
}
_SAMPLES = {"f": 0.6180339887, "i": 11, "u": 11, "b": True}
_SAMPLE_WINDOW = 96  # long enough that the program is for windows of any length


def c_pointer(entry: Any, result: Any, parameters: Sequence[Any], *, freezes: bool = False) -> Any:
    """A `ctypes` function pointer for a decorated function. Its address is valid for as long as it lives.

    The types are those of `ctypes` for numbers, and `result` may be None. If it `freezes`, the numbers that
    globals and closures hold may stay those of today, which is faster.
    """
    letters = "".join(np.dtype(each).char for each in parameters)
    shape = Shape(Form.NUMBERS, None if result is None else np.dtype(result).char, letters)
    if not set(letters + (shape.result or "")) <= set("?bBhHiIlLqQfd"):
        raise TypeError("a C function can only take and give real numbers")
    return _pointer(entry, shape, ctypes.CFUNCTYPE(result, *parameters), freezes)


def for_declaration(entry: Any, declaration: str | None) -> Any:
    """`c_pointer` by the text of a C type, which may also be one of SciPy's that have pointers."""
    count = _parameter_count(entry.__wrapped__)
    text = re.sub(r"\s", "", declaration or f"double({','.join(['double'] * count)})")
    if found := _FORMS.get(text.replace("npy_intp", "intptr_t")):
        return _pointer(entry, Shape(found[0], "d", "d" * count if found[0] is Form.SPREAD else ""), found[1])
    parts = re.fullmatch(r"(\w+)\((?:void|([\w,]*))\)", text)
    names = parts[2].split(",") if parts and parts[2] else []
    if not parts or parts[1] not in (*_NUMBERS, "void") or not set(names) <= _NUMBERS.keys():
        raise ValueError(
            f"cannot make a C function of type {declaration!r}; use {', '.join(_NUMBERS)}, "
            "or 'double (int, double *)', or 'int (double *, intptr_t, double *, void *)'"
        )
    return c_pointer(entry, _NUMBERS.get(parts[1]), [_NUMBERS[each] for each in names])


def is_up_to_date(pointer: Any) -> bool:
    """Whether the functions and modules that the pointer was compiled with have not been redefined."""
    return bool(pointer._is_up_to_date())


def _parameter_count(function: Any) -> int:
    """How many positional parameters have no default."""
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = inspect.signature(function).parameters.values()
    return sum(each.kind in kinds and each.default is each.empty for each in parameters)


def _pointer(entry: Any, shape: Shape, prototype: Any, freezes: bool = False) -> Any:
    machine = current_machine() if trust.can_run() else None
    if machine is None or not runs_here(machine):
        raise CompileError("this platform cannot run Fusile's code")
    samples: list[Any] = [_SAMPLES[np.dtype(each).kind] for each in shape.parameters]
    if shape.form is Form.WINDOW:
        samples = [np.full(_SAMPLE_WINDOW, _SAMPLES["f"])]
    inspect.signature(entry.__wrapped__).bind(*samples)
    prepared, direct, inputs, main = _prepared(entry, samples), None, ctypes.create_string_buffer(0), 0
    if prepared is not None and (freezes or not _reads_data(prepared)):
        direct, main = _direct(prepared.program, shape), prepared.library["main"]
        inputs = ctypes.create_string_buffer(_input_words(prepared))
    with compiling():
        key = cache.key("thunk", repr((shape, direct)), machine.identity)
        image = cache.remember(key, lambda: thunk_object(shape, direct, machine))
    library, callee = loader.load([image], ["thunk", "links"]), _for_windows(entry, shape)
    links = {"callee": id(callee), "interrupt": id(KeyboardInterrupt), "inputs": ctypes.addressof(inputs)}
    loader.store(library["links"], LINKS.pack(**links, main=main))
    pointer = prototype(library["thunk"])
    pointer._kept = library, callee, inputs, prepared
    pointer._is_up_to_date = lambda: (
        direct is None
        or prepared is None
        or matching.match(prepared.program.signature, entry.__wrapped__, samples, {}) is not None
    )
    return pointer


def _for_windows(entry: Any, shape: Shape) -> Any:
    def on_a_copy(address: int, count: int) -> Any:
        return entry(np.frombuffer(ctypes.string_at(address, 8 * count)).copy())

    return on_a_copy if shape.form is Form.WINDOW else entry


def _prepared(entry: Any, samples: list[Any]) -> Prepared | None:
    function, options, errors = entry.__wrapped__, entry._options, []
    is_disabled = os.environ.get("FUSILE_DISABLE", "0") not in ("", "0")
    if is_disabled or type(function) is not types.FunctionType or options.target not in (None, "cpu"):
        return None
    fallbacks = Fallbacks(lambda *_: errors.append(True), lambda _: None, lambda _: lambda *_: None)
    try:
        found = Variants(Code(function, None, options._replace(strict=True)), fallbacks, Detached).entry(
            *samples
        )
    except CompileError:
        if options.strict and not errors:  # an error for the samples says nothing of other arguments
            raise
        return None
    return found if isinstance(found, Prepared) else None


def _reads_data(prepared: Prepared) -> bool:
    """Whether the program has inputs, other than its arguments, that are likely to change between calls."""
    for slot, thing in zip(prepared.program.signature.slots, prepared.objects):
        source, guard = slot.source, slot.guard
        parent = prepared.objects[source.parent] if isinstance(source, sig.Attribute) else None
        is_librarys = isinstance(parent, types.ModuleType) and parent.__name__ in ("math", "numpy")
        is_data = isinstance(guard, sig.Number | sig.Array | sig.Equal) or isinstance(thing, list | dict)
        if is_data and not is_librarys and not isinstance(source, sig.Argument | sig.Named | sig.Called):
            return True
    return False


def _input_words(prepared: Prepared) -> bytes:
    words = []
    for slot, thing in zip(prepared.program.signature.slots, prepared.objects):
        if isinstance(slot.guard, sig.Array):
            strides = matching.checked_strides(slot.guard, thing) or []
            words.append(np.array([thing.ctypes.data, *thing.shape, *strides], np.int64).tobytes())
        elif isinstance(slot.guard, sig.Number):
            words.append(np.asarray(thing, slot.guard.dtype).tobytes().ljust(8, b"\0"))
    return b"".join(words)


def _direct(program: Program, shape: Shape) -> Direct | None:
    places: list[int | None] = [None] * (1 if shape.form is Form.WINDOW else len(shape.parameters))
    word = 0
    for slot in program.signature.slots:
        if isinstance(slot.source, sig.Argument) and not isinstance(slot.guard, sig.Anything):
            if not isinstance(slot.guard, sig.Number | sig.Array):  # the code is for one value of it
                return None
            places[slot.source.position] = word
        word += sig.word_count(slot.guard)
    results = (each for pair in enumerate(program.exits) for each in _results(*pair, shape.result))
    longest = max((sum(map(sig.word_count, each.leaves)) for each in program.exits), default=0)
    return Direct(word, longest, tuple(places), tuple(results))


def _results(number: int, way_out: sig.Exit, wanted: str | None) -> Iterator[Result]:
    """The results of an exit that the thunk can give without Python.

    As in ctypes, only an integer becomes a C integer.
    """
    leaves, finish, kinds = way_out.leaves, way_out.finish, "biuf" if wanted in ("f", "d", "?") else "iu"
    words = sig.first_words(leaves)
    choices: list[tuple[tuple[int, int] | None, int]] = []
    if finish is None and not way_out.as_tuple and len(leaves) == 1:
        choices = [(None, 0)]
    elif isinstance(finish, Assembly) and [each.kind for each in finish.parts] == ["choice"]:
        tag, *members = finish.parts[0].members
        choices = [((words[tag], value), member) for value, member in enumerate(members)]
    for choice, member in choices:
        match leaves[member]:
            case _ if wanted is None:
                yield Result(number, choice)
            case sig.Number(dtype) if dtype.kind in kinds and dtype != np.float16:
                yield Result(number, choice, words[member], dtype.char)
            case sig.Constant(value) if np.asarray(value).dtype.kind in kinds and np.ndim(value) == 0:
                yield Result(number, choice, constant=np.asarray(value).astype(wanted).item())
