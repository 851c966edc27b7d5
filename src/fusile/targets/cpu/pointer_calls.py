"""Emits the calls that go straight to a library's machine code: LAPACK, NumPy's loops and C functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fusile.analysis import costs
from fusile.dialects import array
from fusile.dialects.array import View, dtype_of
from fusile.dialects.poly import Poly, product
from fusile.library import lapack, linalg_loops
from fusile.lowlevel.code import I32, I64, PTR, VOID, Value
from fusile.runtime.native.records import Record, acquire_load, as_pointer, global_memory, release_store
from fusile.runtime.native.structs import CALL
from fusile.targets.cpu.memory import stored_type

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

_WORK_PER_ELEMENT = 32  # of a factorisation, at the sizes where it starts to matter
_WORK_OF_C = costs.cycles(costs.BETWEEN_POLLS) // 32  # unknown, so a loop polls after this many calls


def is_one(form: array.Call) -> bool:
    return form.routine.startswith((lapack.PREFIX, linalg_loops.PREFIX)) or form.routine == array.C_FUNCTION


def emit(emitter: HostEmitter, form: array.Call) -> None:
    (_call_c if form.routine == array.C_FUNCTION else _call_lapack)(emitter, form)


def _call_c(emitter: HostEmitter, form: array.Call) -> None:
    """The function runs without the GIL, as under `ctypes`, for it may wait for another thread."""
    code, result, (address, *operands) = emitter.code, form.targets[0], form.operands
    arguments = [
        (_start(emitter, each) if isinstance(each, View) else emitter.item(each), dtype_of(each).kind == "i")
        for each in operands
    ]
    emitter.control.spend(code.word(_WORK_OF_C))
    with code.when(Record(CALL, emitter.call).thread_state.eq(0), likely=False):
        code.call("fusile_unlock", VOID, emitter.call)
    assert not isinstance(address, View)
    function = as_pointer(emitter.item(address))
    # On x86-64, `ctypes` calls every function so that it may be variadic, as `snprintf` is.
    dots = emitter.machine.architecture == "x86_64"
    _start(emitter, result).store(code.call_c(function, stored_type(dtype_of(result)), arguments, dots))


def _looked_up(emitter: HostEmitter, routine: str) -> Value:
    """The routine's addresses, up to three, which the first call finds. A fourth word marks them ready."""
    addresses = global_memory(emitter.code, routine, 32)
    is_ready = addresses.at(3, I64)
    with emitter.code.when(acquire_load(is_ready).eq(0), likely=False):
        emitter.call_back(lapack.Lookup(routine), addresses)
        release_store(is_ready, 1)
    return addresses


def _call_lapack(emitter: HostEmitter, form: array.Call) -> None:
    code = emitter.code
    addresses = _looked_up(emitter, form.routine)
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
    starts = [array.Pointer.to(each) for each in arrays]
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
