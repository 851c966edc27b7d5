"""Says why no variant fits a call, in the user's terms. It runs none of the user's code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusile.driver.backends.interface import Code
from fusile.frontends.python.sites import CELLS
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.program import Declined, Program

_LONGEST_VALUE = 40  # characters
_MOST_BITS_SHOWN = 128
_UNNAMED = "a value"


def why_none_fits(
    code: Code, records: Sequence[Program | Declined], args: Sequence[Any], kwargs: dict[str, Any]
) -> str:
    """How the call differs from the variant that comes closest to fitting it."""
    shape, arguments = (len(args), tuple(kwargs)), [*args, *kwargs.values()]
    alike = [each for each in records[::-1] if (each.signature.positional, each.signature.keywords) == shape]
    if not alike:
        return "other arguments were given, or given by name"
    tried = ((each, *_passed(each.signature, code.function, arguments)) for each in alike)
    record, objects, fits = max(tried, key=lambda each: (each[2], len(each[1])))
    names = _names(code, record.signature, objects)
    if not fits:
        return f"{_quoted(names[-1])} {_change(record.signature.slots[len(objects) - 1].guard, objects[-1])}"
    if isinstance(record, Declined) or matching.match(record.signature, code.function, args, kwargs) is None:
        return "arrays overlap that did not"
    for slot, thing, name in zip(record.signature.slots, objects, names):
        was = next((each for key, each in record.shapes.items() if f" {slot.source} " in key), None)
        if isinstance(slot.guard, sig.Array) and was not in (None, thing.shape):
            return (
                f"{_quoted(name)} has the shape {thing.shape}, and the code relied on something about {was}"
            )
    return "a number broke an assumption, such as that it is a certain axis or an index in range"


def _passed(signature: sig.Signature, callee: Any, arguments: Sequence[Any]) -> tuple[list[Any], bool]:
    """The objects up to the first that fails its guard, and whether none does."""
    objects: list[Any] = []
    for slot in signature.slots:
        objects.append(thing := matching.read(slot.source, objects, callee, arguments))
        is_another = isinstance(slot.guard, sig.Alias) and thing is not objects[slot.guard.slot]
        if is_another or not matching.passes(slot.guard, thing):
            return objects, False
    return objects, True


def _quoted(name: str) -> str:
    return _UNNAMED if not name or "_fusile" in name else f"`{name}`"


def _argument_name(code: Code, signature: sig.Signature, position: int) -> str:
    own = code.function.__code__
    if code.site is not None:
        return ""
    if position >= signature.positional:
        return signature.keywords[position - signature.positional]
    place = position - code.takes_callee
    return "" if place < 0 else own.co_varnames[place] if place < own.co_argcount else f"argument {place + 1}"


def _names(code: Code, signature: sig.Signature, objects: Sequence[Any]) -> list[str]:
    names: list[str] = []
    for slot in signature.slots[: len(objects)]:
        match slot.source:
            case sig.Argument(position):
                name = _argument_name(code, signature, position)
            case sig.Global(_, name):
                pass
            case sig.Attribute(parent, attribute):
                name = names[parent] and f"{names[parent]}.{attribute}"
            case sig.Item(parent, key):
                name = names[parent] and names[parent] + f"[{key!r}]" * (key is not ...)
            case sig.Cell(parent, position):
                holder = signature.slots[parent].source
                if isinstance(holder, sig.Attribute):
                    name = objects[holder.parent].__code__.co_freevars[position]
                else:
                    name = code.site.cells[position] if code.site and holder == sig.Argument(CELLS) else ""
            case sig.First(parent, is_value):
                is_indexed = isinstance(objects[parent], list | tuple)
                first = "{}[0]" if is_indexed else "next(iter({}.values()))" if is_value else "next(iter({}))"
                name = names[parent] and first.format(names[parent])
            case sig.Inherited(parent, attribute):
                name = f"{objects[parent].__name__}.{attribute}"
            case sig.Callee():
                name = code.function.__code__.co_name
            case _:
                name = ""
        names.append(name)
    return names


def _shown(value: Any) -> str:
    if type(value) is int and value.bit_length() > _MOST_BITS_SHOWN:
        return f"an integer of {value.bit_length():,} bits"
    is_plain = value is None or type(value) in (bool, int, float, complex, str) or isinstance(value, np.dtype)
    return repr(value)[:_LONGEST_VALUE] if is_plain else f"another {type(value).__name__}"


def _change(guard: sig.Guard, thing: Any) -> str:
    if thing is matching.MISSING:
        return "is gone"
    now = type(thing).__name__
    match guard:
        case sig.Array() if type(thing) is np.ndarray:
            if thing.dtype != (dtype := matching.live_dtype(guard)):
                return f"has the dtype {thing.dtype}, not {dtype}"
            if thing.ndim != len(guard.order):
                return f"has {thing.ndim} axes, not {len(guard.order)}"
            return (
                "is read-only"
                if guard.written and not thing.flags.writeable
                else "lies differently in memory"
            )
        case sig.Array():
            return f"has the type {now}, and is no array"
        case sig.Number(dtype, False) if type(thing) is dtype.type:
            return f"has the dtype {thing.dtype}, not {dtype}"
        case sig.Number(dtype, python):
            was = type(dtype.type(0).item()) if python else dtype.type
            return (
                "is too large for a word" if was is type(thing) else f"has the type {now}, not {was.__name__}"
            )
        case sig.Equal(value):
            return f"is {_shown(thing)}, not {_shown(value)}"
        case sig.Instance(fingerprint) if fingerprint != matching.type_fingerprint(type(thing)):
            return f"has the type {now}, not {fingerprint.rpartition('.')[2]}"
        case sig.Instance(_, int(length)) if type(thing) in (tuple, list):
            return f"has {len(thing)} items, not {length}"
        case sig.Function():
            return "is another function"
    return "is another object"
