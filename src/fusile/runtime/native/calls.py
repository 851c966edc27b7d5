"""What a running program may ask of the interpreter: the GIL, signals and callbacks."""

from typing import Any

from fusile.lowlevel.code import I1, I32, I64, PTR, VOID, Code, Value
from fusile.runtime.heap import HEAP
from fusile.runtime.layouts import VARIANT
from fusile.runtime.native import cpython as py
from fusile.runtime.native import host, pool
from fusile.runtime.native.records import Record, acquire_load, release_store, return_if
from fusile.runtime.native.structs import CALL, ask_heap, has_mirrors

# Beside a busy Python thread, retaking the GIL costs a switch interval, so short calls keep it.
_HOLD_GIL_NANOSECONDS = 2_000_000
_SIGNAL_CHECK_NANOSECONDS = 100_000_000


def define(module: Any) -> None:
    for step in (_unlock, _lock, _poll, _callback):
        step(module)


def _on_other_thread(code: Code, call: Record) -> Value:
    return host.thread_identity(code).ne(call.thread)


def _unlock(module: Any) -> None:
    code = Code(module, "fusile_unlock", VOID, [PTR])
    call = Record(CALL, code.arguments[0])
    return_if(call.pointer.eq(0))
    return_if(_on_other_thread(code, call))
    with code.when(call.thread_state.eq(0) & ~has_mirrors(call)):
        call.thread_state = code.call("PyEval_SaveThread", PTR)
    code.ret()


def _lock(module: Any) -> None:
    code = Code(module, "fusile_lock", VOID, [PTR])
    call = Record(CALL, code.arguments[0])
    with code.when(call.thread_state.ne(0)):
        code.call("PyEval_RestoreThread", VOID, call.thread_state)
        call.thread_state = 0
    code.ret()


def _poll(module: Any) -> None:
    code = Code(module, "fusile_poll", I32, [PTR])
    call = Record(CALL, code.arguments[0])
    return_if(call.pointer.eq(0), 0)
    return_if(call.thread.eq(0), 0)  # C has called the program by itself
    return_if(acquire_load(call.address("raised")).ne(0), 1)
    with code.when(_on_other_thread(code, call)):
        pool.report_poll(code, call.pointer)
        code.ret(0)
    now = host.nanoseconds(code)
    with code.when(call.deadline.eq(0)):
        holds_gil = call.thread_state.eq(0)
        call.deadline = now + holds_gil.select(code.word(_HOLD_GIL_NANOSECONDS), _SIGNAL_CHECK_NANOSECONDS)
    with code.when(has_mirrors(call)):
        return_if(now < call.deadline + Record(HEAP, call.heap).patience, 0)
    return_if(now < call.deadline, 0)
    code.call("fusile_lock", VOID, call.pointer)
    with code.when(ask_heap(call, "settle")):
        _finish(code, call, code.const(I1, 1))
    raised = code.call("PyErr_CheckSignals", I32).ne(0)
    watch = Record(VARIANT, call.variant).watch
    with code.when(~raised & watch.ne(0)):
        code.call_pointer(watch, VOID, call.pointer)
    code.call("fusile_unlock", VOID, call.pointer)
    call.deadline = now + _SIGNAL_CHECK_NANOSECONDS
    _finish(code, call, raised)


def _callback(module: Any) -> None:
    code = Code(module, "fusile_callback", I32, [PTR, I64, PTR])
    pointer, index, words = code.arguments
    call = Record(CALL, pointer)
    return_if(_on_other_thread(code, call) | acquire_load(call.address("raised")).ne(0), 1)
    was_unlocked = call.thread_state.ne(0)
    code.call("fusile_lock", VOID, pointer)
    address = code.call("PyLong_FromVoidPtr", PTR, words)
    raised = code.variable(address.eq(0))
    with code.when(address.ne(0)):
        result = py.call_python(py.item(py.tuple_items(call.callbacks), index), address)
        raised.set(result.eq(0))
        py.decref(result)
        py.decref(address)
    with code.when(was_unlocked):
        code.call("fusile_unlock", VOID, pointer)
    _finish(code, call, raised.get())


def _finish(code: Code, call: Record, raised: Value) -> None:
    return_if(~raised, 0)
    release_store(call.address("raised"), 1)
    code.ret(1)
