"""Turns a signature and a program's exits into the tables that the native dispatcher walks."""

import array
import ctypes
import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusile.runtime import heap, layouts, matching
from fusile.runtime import signature as sig
from fusile.runtime.loader import Library

_PYTHON_TYPES = {dtype: kind for kind, dtype in matching.PYTHON_NUMBERS.items()}
_COMPILABLE_DTYPES = sum(1 << dtype.num for dtype in matching.DTYPES)

# The native functions that the tables point to.
STEPS = (
    *(f"read_{name}" for name in ("global", "module_attribute", "attribute", "item", "cell")),
    *(f"read_{name}" for name in ("inherited", "first", "called", "again", "given", "slowly")),
    *(f"check_{name}" for name in ("same", "equal", "instance", "function", "array", "foreign")),
    *(f"check_{name}" for name in ("bool", "int", "scalar", "time", "encoded", "origin")),
    *(f"box_{name}" for name in ("passed", "constant", "array", "scalar")),
    *(f"box_{name}" for name in ("bool", "int", "float", "complex", "float_or_nan", "scalar_or_nan")),
    *("recheck", *layouts.SERVICES),
)


@dataclass(frozen=True)
class Loaded:
    """A program that is ready to run."""

    library: Library
    main: int
    exits: tuple[sig.Exit, ...]
    callbacks: tuple[Callable[[int], object], ...] = ()
    threads: int = 0


class Tables:
    """The tables of one variant, and every object whose address is in them."""

    def __init__(self, steps: Library) -> None:
        self._steps = steps
        self._pinned: list[Any] = []
        self.counts = array.array("q")

    def variant(
        self, signature: sig.Signature, objects: Sequence[Any], program: Loaded | None, fallback: Any
    ) -> bytes:
        slots, exits = signature.slots, program.exits if program else ()
        *first_words, input_words = sig.first_words(slot.guard for slot in slots)
        bounds = range(input_words, input_words + 2 * len(slots) + 1, 2)
        arrays = {i: slot.guard for i, slot in enumerate(slots) if isinstance(slot.guard, sig.Array)}
        disjoint = [
            layouts.DISJOINT.pack(first=bounds[i], second=bounds[j])
            for i, first in arrays.items()
            for j, second in arrays.items()
            if i < j and first.group != second.group and (first.written or second.written)
        ]
        rechecks = [row for row in map(_recheck, itertools.count(), slots) if row is not None]
        # An exit without leaves gets one, for None.
        object_count = len(slots) + max([1, *(len(exit.leaves) for exit in exits)])
        result_words = [sig.first_words(exit.leaves)[-1] for exit in exits]
        result_words += [sig.word_count(probe.guard) + 2 for probe in signature.probes]
        first_spare = bounds[-1] + max(result_words, default=0)
        word_count = first_spare + (bounds[-1] if signature.is_rechecked else 0)
        slot_rows = [
            layouts.SLOT.pack(
                **self._source(slot, objects),
                **self._guard(slot.guard, thing),
                first_word=first_word,
                first_bound=first_bound,
            )
            for slot, thing, first_word, first_bound in zip(slots, objects, first_words, bounds)
        ]
        self._pin(program)
        self.counts.extend([0] * (layouts.CALLOUTS + len(exits)))
        return layouts.VARIANT.pack(
            positional=signature.positional,
            keywords=self._pin(tuple(map(sys.intern, map(str, signature.keywords)))),
            slots=self._table(slot_rows),
            slot_count=len(slots),
            writes_inputs=any(guard.written for guard in arrays.values()),
            disjoint=self._table(disjoint),
            disjoint_count=len(disjoint),
            rechecks=self._table(rechecks),
            recheck_count=len(rechecks),
            probes=self._table(self._probe(probe, objects) for probe in signature.probes),
            classes=self._table(map(self._class, signature.classes)),
            class_count=len(signature.classes),
            exits=self._table(map(self._exit, exits)),
            exit_count=len(exits),
            object_count=object_count,
            frame_bytes=8 * (1 + object_count + word_count),
            first_result=bounds[-1],
            first_spare=first_spare,
            main=program.main if program else 0,
            callbacks=self._pin(tuple(program.callbacks)) if program else 0,
            threads=program.threads if program else 0,
            fallback=0 if fallback is None else self._pin(fallback),
            counts=self.counts.buffer_info()[0],
            watch=self._steps["recheck"] if signature.watches else 0,
            **{name: self._steps[name] for name in layouts.SERVICES},
        )

    def _probe(self, slot: sig.Slot, objects: Sequence[Any]) -> bytes:
        guard = self._guard(slot.guard, getattr(slot.guard, "value", None))
        return layouts.SLOT.pack(
            **self._source(slot, objects), **guard, first_bound=sig.word_count(slot.guard)
        )

    def _class(self, row: sig.Class) -> bytes:
        fields, methods = (self._pin(tuple(map(sys.intern, each))) for each in (row.fields, row.methods))
        return heap.CLASS.pack(
            **vars(row) | {"fields": fields, "methods": methods}, field_count=len(row.fields)
        )

    def _pin(self, thing: Any) -> int:
        self._pinned.append(thing)
        return id(thing)

    def _table(self, rows: Iterable[bytes]) -> int:
        return self._pin(b"".join(rows)) + layouts.BYTES_DATA_OFFSET

    def _source(self, slot: sig.Slot, objects: Sequence[Any]) -> dict[str, int]:
        match source := slot.source:
            case sig.Callee():
                return {"parent": layouts.CALLEE}
            case sig.Argument(position):
                return {"parent": position}
            case sig.Given() | sig.Named() | sig.Address():
                found = matching.read(source, objects, None, ())
                return {"read": self._steps["read_given"], "key": self._pin(found)}
            case sig.Inherited(_, name):
                read, fields = "read_inherited", {"key": self._pin(sys.intern(name))}
            case sig.First(_, value):
                read, fields = "read_first", {"position": value}
            case sig.Called():
                read, fields = "read_called", {}
            case sig.Again():
                read, fields = "read_again", {}
            case sig.Keys() | sig.Namespace() | sig.Inner():
                read, fields = "read_slowly", {}
            case sig.Global(_, name):
                read, fields = "read_global", {"key": self._pin(sys.intern(name))}
            case sig.Attribute(parent, name):
                # `read_attribute` finds a few attributes that `plain_attribute` gives up on. That is
                # harmless, unless giving up is what the guard expects.
                in_module = type(objects[parent]) is types.ModuleType or isinstance(slot.guard, sig.Missing)
                read = "read_module_attribute" if in_module else "read_attribute"
                fields = {
                    "key": self._pin(sys.intern(name)),
                    "position": type(objects[parent]) is ctypes.CDLL,
                }
            case sig.Made(name=name):
                read, fields = "read_attribute", {"key": self._pin(sys.intern(name))}
            case sig.Item(_, key):
                read, fields = "read_item", {"key": self._pin(key)}
            case sig.Cell(_, position):
                read, fields = "read_cell", {"position": position}
        in_python = self._pin(functools.partial(_read_in_python, source))
        return {"read": self._steps[read], "parent": source.parent, "read_in_python": in_python, **fields}

    def _guard(self, guard: sig.Guard, thing: Any) -> dict[str, int]:
        def check(name: str, expected: Any = None, **fields: int) -> dict[str, int]:
            return {"check": self._steps[f"check_{name}"], "expected": self._pin(expected), **fields}

        match guard:
            case sig.Anything():
                return {}
            case sig.Alias(slot):
                return {"twin": slot + 1}
            case sig.Missing():
                return {"must_be_missing": 1}
            case sig.Same():
                return check("same", thing)
            case sig.Equal():
                # The live object, not the guard's copy, is the one that later calls are likely to pass.
                in_python = self._pin(functools.partial(matching.passes, guard))
                return check("equal", thing, check_in_python=in_python)
            case sig.Instance(_, length, plain_setter):
                size = -1 if length is None else length
                return check("instance", type(thing), size=size, plain_setter=plain_setter)
            case sig.Origin():
                return check("origin")
            case sig.Function():
                return check("function", thing.__code__)
            case sig.Number(dtype) if dtype.kind in "mM":
                return check("time", np.zeros((), dtype)[()])
            case sig.Number(dtype, python):
                kind = _PYTHON_TYPES[dtype] if python else dtype.type
                return check(kind.__name__ if kind in (bool, int) else "scalar", kind, size=dtype.itemsize)
            case sig.Array(dtype, order, strides):
                axes = (layouts.AXIS.pack(axis=axis, kind=strides[axis]) for axis in reversed(order))
                return check(
                    *_array_check(guard, thing),
                    size=len(order),
                    item_shift=dtype.itemsize.bit_length() - 1,
                    written=guard.written,
                    axes=self._table(axes),
                )
            case sig.Foreign():
                in_python = self._pin(functools.partial(matching.passes, guard))
                return check("foreign", dtypes=_COMPILABLE_DTYPES, check_in_python=in_python)

    def _exit(self, exit: sig.Exit) -> bytes:
        leaves = exit.leaves
        if not leaves and not exit.as_tuple and exit.finish is None:
            leaves = (sig.Constant(None),)
        return layouts.EXIT.pack(
            leaves=self._table(map(self._leaf, leaves, sig.first_words(leaves))),
            leaf_count=len(leaves),
            as_tuple=exit.as_tuple,
            finish=0 if exit.finish is None else self._pin(exit.finish),
        )

    def _leaf(self, leaf: sig.Leaf, first_word: int) -> bytes:
        def box(name: str, **fields: int) -> bytes:
            return layouts.LEAF.pack(box=self._steps[f"box_{name}"], first_word=first_word, **fields)

        # A dtype from the disk cache is a copy; results get NumPy's own, as `is` tests expect.
        match leaf:
            case sig.Passed(slot):
                return box("passed", slot=slot)
            case sig.Constant(value):
                return box("constant", value=self._pin(value))
            case sig.Number(dtype, python):
                name = _PYTHON_TYPES[dtype].__name__ if python else "scalar"
                return box(name, value=self._pin(dtype if dtype.kind in "mM" else np.dtype(dtype.type)))
            case sig.FloatResult(python):
                return box("float_or_nan" if python else "scalar_or_nan", value=self._pin(np.dtype(float)))
            case sig.ObjectResult():
                return layouts.LEAF.pack(first_word=first_word)
            case sig.ArrayResult(_, rank, writeable):
                live = self._pin(matching.live_dtype(leaf))
                unit = leaf.dtype.itemsize
                return box("array", value=live, is_array=1, rank=rank, unit=unit, writeable=writeable)


def _array_check(guard: sig.Array, thing: Any) -> tuple[str, Any]:
    """The name of the check for an array, and what it expects.

    Later calls are likely to have the very dtype object that this one has.
    """
    if guard.encoded is None:
        return "array", matching.live_dtype(guard)
    live = getattr(thing, "dtype", guard.encoded)
    return "encoded", (np.recarray if guard.recarray else np.ndarray, guard.encoded, live, live.names)


def _recheck(number: int, slot: sig.Slot) -> bytes | None:
    """The row that checks a slot again after Python has run, or None if nothing of it can have changed.

    Either the source may give another object, or the object itself may change.
    """
    guard, reads = slot.guard, not (slot.steady or isinstance(slot.source, sig.Callee | sig.Argument))
    is_mutable = isinstance(guard, sig.Instance) and (guard.length is not None or guard.plain_setter)
    checks = is_mutable or isinstance(guard, sig.Array | sig.Function)
    is_ours = slot.steady and isinstance(slot.source, sig.Argument)  # no user's code can reach it
    if is_ours or not (reads or checks) or isinstance(slot.source, sig.Callee):
        return None
    return layouts.RECHECK.pack(slot=number, reads=reads, checks=checks, word_count=sig.word_count(guard))


def _read_in_python(source: sig.Derived, parent: Any) -> Any:
    objects: Any = {source.parent: parent}
    return matching.read(source, objects, None, ())
