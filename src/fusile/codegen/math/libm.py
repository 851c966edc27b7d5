"""Calls to the C library, for scalars and for the rare lanes that our own code does not handle."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import TypeVar, cast

from fusile.codegen.math.floats import Floats
from fusile.lowlevel.code import I8, Code, Value

Function = TypeVar("Function", bound=Callable[..., Value])

_TOO_INEXACT = ("erf",) if sys.platform == "win32" else ()  # 3.5 ULP off


def call(m: Floats, name: str, *arguments: Value, only: Value | None = None) -> Value:
    """The C function `name` of each lane, or of the lanes in the mask `only`; the rest are junk."""
    code, symbol = m.code, name + "f" * (m.width == 32)
    if m.lanes == 1:
        return code.call(symbol, m.element, *arguments)

    def in_memory(value: Value) -> Value:
        slot = code.stack(value.element, m.lanes, align=16)
        slot.store(value, align=16)
        return slot

    slots = [in_memory(argument) for argument in arguments]
    flags = None if only is None else in_memory(only.cast("zext", I8))
    with code.range(0, m.lanes) as lane:
        places = [slot.at(lane, m.element) for slot in slots]
        with contextlib.nullcontext() if flags is None else code.when(flags.at(lane).load(I8).ne(0)):
            places[0].store(code.call(symbol, m.element, *(place.load(m.element) for place in places)))
    return slots[0].load(m.type, align=16)


def _call_own(m: Floats, name: str, write: Callable[..., Value], *arguments: Value) -> Value:
    """Out of line, because it is long and rare."""
    symbol = f"fusile_{name}{m.width}"
    if symbol not in m.code.module.globals:
        code = Code(m.code.module, symbol, m.type, [m.type] * len(arguments), exported=False)
        code.function.attributes.add("noinline")
        code.ret(write(Floats(m.machine, code.arguments[0]), *code.arguments))
    return m.code.call(symbol, m.type, *arguments)


def patch(
    m: Floats, result: Value, mask: Value, name: str, own: Callable[..., Value], *arguments: Value
) -> Value:
    """`result`, with the lanes in `mask` taken from the C function instead, or on a device from `own`."""
    if m.on_device:
        return m.repair(mask, result, lambda: _call_own(m, name, own, *arguments))
    return m.repair(mask.any(), result, lambda: mask.select(call(m, name, *arguments, only=mask), result))


def for_scalars(name: str, *, and_without_fma: bool = False) -> Callable[[Function], Function]:
    """Use the C function for one lane, where its branches and tables give the lower latency."""

    def decorate(function: Function) -> Function:
        if name in _TOO_INEXACT:
            return function

        @functools.wraps(function)
        def dispatch(m: Floats, *arguments: Value) -> Value:
            if not m.on_device and (m.lanes == 1 or (and_without_fma and not m.machine.has_fma)):
                return call(m, name, *arguments)
            return function(m, *arguments)

        return cast(Function, dispatch)

    return decorate
