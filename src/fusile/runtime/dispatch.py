"""The entry point of a compiled function: picks the variant that fits a call, and runs it."""

import ctypes
import functools
import struct
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from fusile.runtime import loader, mappings, matching
from fusile.runtime import signature as sig
from fusile.runtime.layouts import ENVIRONMENT
from fusile.runtime.suspension import Suspension
from fusile.runtime.tables import STEPS, Loaded, Tables

__all__ = ["MISSED", "Dispatcher", "Loaded", "Variant"]

MISSED: Any = object()

_FASTCALL_WITH_KEYWORDS = 0x82
_NUMPY_FUNCTIONS = {"new_scalar": 60, "new_array": 94, "new_dtype": 95, "set_base": 282}
_ERROR_STATE = _multiarray_umath._extobj_contextvar

_judged_error_states: list[object] = [None, None]

_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Variant(NamedTuple):
    record: bytes  # a VARIANT; native code reads this first field
    tables: Tables


class Dispatcher:
    """Variants of one function. `entry` tries them in order, and calls `miss` if none fits.

    `plain` runs the function without compiled code, and `resume` finishes a call that a program has
    suspended. `entry` keeps everything alive by itself.
    """

    def __init__(
        self,
        callee: Any,
        miss: Callable[..., Any],
        plain: Callable[..., Any],
        resume: Callable[[Suspension], Any] | None = None,
    ) -> None:
        self._callee, self._plain, self._resume = callee, plain, resume
        self._variants: list[Variant] = []  # only ever appended to, so calls in progress stay valid
        self.entry = _entry(callee, miss, plain, self._variants, resume)

    def add(
        self,
        signature: sig.Signature,
        objects: Sequence[Any],
        *,
        program: Loaded | None = None,
        fallback: Callable[..., Any] | None = None,
    ) -> Variant:
        """`objects` are what `matching.match` gave for a call that fits the signature."""
        if (program is None) == (fallback is None):
            raise ValueError("a variant needs either a program or a fallback")
        if len(objects) != len(signature.slots):
            raise ValueError("a variant needs one object for each slot")
        tables = Tables(_native().library)
        variant = Variant(tables.variant(signature, objects, program, fallback), tables)
        self._variants.append(variant)
        return variant

    def attempt(self, variant: Variant, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What `entry` would return if this were the only variant, or MISSED in place of a miss."""
        return _entry(self._callee, _missed, self._plain, [variant], self._resume)(*args, **kwargs)


def _missed(*args: Any, **kwargs: Any) -> Any:
    return MISSED


def _entry(callee: Any, miss: Any, plain: Any, variants: list[Variant], resume: Any) -> Callable[..., Any]:
    entry: Callable[..., Any] = _new_builtin(
        _native().definition, (callee, miss, plain, variants, resume), None
    )
    return entry


def _judge_error_state() -> bool:
    """Whether NumPy must run. Programs issue no floating-point warnings, but must not hide errors."""
    needs_numpy = not set(np.geterr().values()) <= {"ignore", "warn"}
    _judged_error_states[needs_numpy] = _ERROR_STATE.get()
    return needs_numpy


def _reject_status() -> NoReturn:
    raise SystemError("a compiled program returned an unknown status")


class _Native(NamedTuple):
    library: loader.Library
    definition: int  # the address of the entry's PyMethodDef


@functools.cache
def _native() -> _Native:
    """Two threads may each load a copy. Both work, since neither is ever unloaded."""
    exports = ["entry", "environment", *STEPS]
    library = loader.load([loader.native_object("dispatch")], exports)
    loader.leak(library)
    loader.store(library["environment"], environment())
    definition = struct.pack("PPiP", _forever(b"compiled"), library["entry"], _FASTCALL_WITH_KEYWORDS, 0)
    return _Native(library, _forever(definition))


def _forever(data: bytes) -> int:
    """The address of a zero-terminated copy that outlives the interpreter's modules."""
    buffer = ctypes.create_string_buffer(data)
    loader.leak(buffer)
    return ctypes.addressof(buffer)


def _memory_handler() -> Any:
    """Makes NumPy give a result's memory back to our pool (NEP 49)."""
    handler = struct.pack("127sB5P", b"fusile", 1, 0, *map(loader.core_address, loader.ALLOCATOR))
    return loader.new_capsule(_forever(handler), _forever(b"mem_handler"), None)


@functools.cache
def environment() -> bytes:
    objects = {
        "missing": matching.MISSING,
        "none": None,
        "true": True,
        **{f"{kind.__name__}_type": kind for kind in (bool, dict, float, int, list, str, tuple, type)},
        "array_type": np.ndarray,
        "cell_type": types.CellType,
        "function_type": types.FunctionType,
        "getset_type": types.GetSetDescriptorType,
        "member_type": types.MemberDescriptorType,
        "complex_type": complex,
        "method_type": types.MethodType,
        "builtin_type": types.BuiltinMethodType,
        "module_type": types.ModuleType,
        "named_field_type": type(Variant.record),
        "suspension_type": Suspension,
        "error_state": _ERROR_STATE,
        "judged_error_states": _judged_error_states,
        "judge_error_state": _judge_error_state,
        "share_a_file": mappings.share_a_file,
        "reject_status": _reject_status,
        "memory_handler": _memory_handler(),
    }
    loader.leak(objects)
    numpy_api = ctypes.cast(
        _capsule_pointer(_multiarray_umath._ARRAY_API, None), ctypes.POINTER(ctypes.c_void_p)
    )
    return ENVIRONMENT.pack(
        **{name: id(thing) for name, thing in objects.items()},
        **{name: numpy_api[index] for name, index in _NUMPY_FUNCTIONS.items()},
        generic_getattr=ctypes.cast(ctypes.pythonapi.PyObject_GenericGetAttr, ctypes.c_void_p).value or 0,
        generic_setattr=ctypes.cast(ctypes.pythonapi.PyObject_GenericSetAttr, ctypes.c_void_p).value or 0,
    )
