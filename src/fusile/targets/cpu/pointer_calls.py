"""Emits the calls that go straight to a library's machine code: SciPy's LAPACK and NumPy's loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fusile.dialects import array
from fusile.dialects.array import View, dtype_of
from fusile.dialects.poly import Poly, product
from fusile.library import lapack, linalg_loops
from fusile.lowlevel.code import I32, I64, PTR, VOID, Value
from fusile.runtime.native.records import global_memory

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

_WORK_PER_ELEMENT = 32  # of a factorisation, at the sizes where it starts to matter


def is_one(form: array.Call) -> bool:
    return form.routine.startswith((lapack.PREFIX, linalg_loops.PREFIX))


def emit(emitter: HostEmitter, form: array.Call) -> None:
    code = emitter.code
    addresses = global_memory(code, form.routine, 24)
    with code.when(addresses.load(PTR).eq(0), likely=False):
        emitter.call_back(lapack.Lookup(form.routine), addresses)
    arrays = [each for each in form.operands if isinstance(each, View)]
    emitter.spend(product(arrays[0].shape) * _WORK_PER_ELEMENT)
    if form.routine.startswith(lapack.PREFIX):
        references = [
            _start(emitter, each) if isinstance(each, View) else _in_memory(emitter, [each])
            for each in form.operands
        ]
        code.call_pointer(addresses.load(PTR), VOID, *references)
    else:
        _call_loop(emitter, form.routine, addresses, arrays[:-1], arrays[-1])


def _call_loop(
    emitter: HostEmitter, routine: str, addresses: Value, arrays: Sequence[View], flags: View
) -> None:
    code = emitter.code
    loop, data, take_flags = (addresses.at(place, PTR).load(PTR) for place in range(3))
    strides = [[stride * dtype_of(each).itemsize for stride in each.strides()] for each in arrays]
    starts = [array.Pointer(each.buffer, each.address().origin()) for each in arrays]
    extents: list[Poly] = linalg_loops.dimensions(routine, [each.shape for each in arrays])
    lists = [_in_memory(emitter, each) for each in (starts, extents, linalg_loops.steps(strides))]
    code.call_pointer(take_flags, I32)
    code.call_pointer(loop, VOID, *lists, data)
    _start(emitter, flags).store(code.call_pointer(take_flags, I32))


def _start(emitter: HostEmitter, view: View) -> Value:
    return emitter.pointer(view.buffer, view.address().origin())


def _in_memory(emitter: HostEmitter, items: Sequence[Any]) -> Value:
    words = emitter.code.stack(I64, len(items))
    emitter.store_words(words, items)
    return words
