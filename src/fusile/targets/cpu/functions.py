"""Emits the functions that a host program calls: `int32_t f(Call *, int64_t *results, levels, arguments...)`.

A function that takes an exit has Python save its variables at once, since its stack frame is about to go.
Its caller then takes an exit of its own, and so on outwards.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.dialects import func
from xdsl.ir import SSAValue

from fusile.analysis import costs
from fusile.codegen import math
from fusile.dialects import array
from fusile.dialects.array import BufferType, dtype_of
from fusile.lowlevel.code import I32, I64, PTR, Code, Type, Value
from fusile.runtime import stack
from fusile.runtime.layouts import VARIANT
from fusile.runtime.native.records import Record
from fusile.runtime.signature import Status
from fusile.targets.cpu import memory
from fusile.targets.cpu.boundary import Boundary
from fusile.targets.cpu.emitter import values_in
from fusile.targets.cpu.memory import Buffer

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

LEVELS = "levels"  # among an emitter's values: how many more calls Python would allow
_RETURNED, _SUSPENDED = range(2)  # the statuses that are no failure
_CALLS_PER_POLL = 1 << 12
_CALL_WORK = costs.cycles(costs.BETWEEN_POLLS) >> 8  # a callee counts only its own work


def _types(value: SSAValue) -> list[Type]:
    if isinstance(value.type, BufferType):
        return [I64, I64, PTR]
    return [math.register_type(dtype_of(value))] * memory.part_count(dtype_of(value))


def _assembled(value: SSAValue, parts: Iterator[Value]) -> Any:
    own = [next(parts) for _ in _types(value)]
    return Buffer(*own) if isinstance(value.type, BufferType) else memory.from_parts(own)


def declare(module: Any, name: str, function: func.FuncOp) -> Code:
    parameters = [kind for argument in function.args for kind in _types(argument)]
    return Code(module, f"called_{name}", I32, [PTR, PTR, I64, *parameters], exported=False)


def prepare_calls(emitter: HostEmitter) -> None:
    """Sets the limits on recursion. It runs at the start of the program, while that has the GIL."""
    code, call = emitter.code, emitter.boundary.call
    call.calls_until_poll = _CALLS_PER_POLL
    call.stack_floor = _stack_pointer(code) - stack.ALWAYS_FREE
    emitter.values[LEVELS] = code.call("Py_GetRecursionLimit", I32).cast("sext", I64)


def _stack_pointer(code: Code) -> Value:
    return code.call("llvm.stacksave.p0", PTR).cast("ptrtoint", I64)


def emit_function(emitter: HostEmitter, function: func.FuncOp) -> None:
    call, emitter.results, emitter.values[LEVELS], *arguments = emitter.code.arguments
    emitter.enter(call, function)
    emitter.boundary, parts = _CalleeBoundary(emitter), iter(arguments)
    emitter.values |= {argument: _assembled(argument, parts) for argument in function.args}
    emitter.block(function.body.block)


def emit_return(emitter: HostEmitter, op: array.ReturnOp) -> None:
    emitter.store_words(emitter.results, op.form.values)
    emitter.code.ret(_RETURNED)


def emit_invoke(emitter: HostEmitter, op: array.InvokeOp) -> None:
    code, callee = emitter.code, emitter.source.functions[op.form.function]
    given: list[Value] = []
    for parameter, operand in zip(callee.args, op.form.operands):
        absent = (code.const(kind, 0) for kind in _types(parameter))
        given += absent if operand is None else values_in(emitter.item(operand))
    words = code.stack(I64, max(2, sum(len(_types(each)) for each in op.results[1:])))
    emitter.control.spend(code.word(_CALL_WORK))
    status = code.call(
        f"called_{op.form.function}", I32, emitter.call, words, emitter.values[LEVELS] - 1, *given
    )
    emitter.fail_if(status < 0, status)
    returned = status.eq(_RETURNED)
    emitter.values.update(zip(op.results, [returned, *_loaded(words, op.results[1:], returned)]))


def _loaded(words: Value, results: Sequence[SSAValue], returned: Value) -> Iterator[Any]:
    place = 0
    for result in results:
        if isinstance(result.type, BufferType):
            owner, whole, pointer = (
                words.at(place + n, I64).load(kind) for n, kind in enumerate(_types(result))
            )
            yield Buffer(returned.select(owner, 0), whole, pointer)
            place += len(Buffer._fields)
        else:
            yield memory.load(words.at(place, I64), dtype_of(result))
            place += max(1, dtype_of(result).itemsize // 8)


class _CalleeBoundary(Boundary):
    def results(self) -> Value:
        call = self.call
        return call.words.at(Record(VARIANT, call.variant).first_result, I64)

    def finish(self, way_out: int) -> None:
        if way_out == array.UNREACHABLE:
            self.code.ret(way_out)
        else:
            has_raised = self.service("take_exit", I32, way_out).ne(0)
            self.code.ret(has_raised.select(self.code.const(I32, Status.RAISED), _SUSPENDED))

    def query(self, what: str) -> Value:
        if what == LEVELS:
            self._poll_now_and_then()
            levels: Value = self.emitter.values[LEVELS]
            return levels
        return self._has_stack() if what == "stack" else super().query(what)

    def _poll_now_and_then(self) -> None:
        call = self.call
        call.calls_until_poll = left = call.calls_until_poll - 1
        with self.code.when(left < 0, likely=False):
            call.calls_until_poll = _CALLS_PER_POLL
            self.emitter.poll()

    def _has_stack(self) -> Value:
        code, call = self.code, self.call
        here, has_room = _stack_pointer(code), code.variable(code.word(0).eq(0))
        with code.when(here < call.stack_floor, likely=False):
            self.emitter.call_back(stack.lower_floor, call.address("stack_floor"))
            has_room.set(here >= call.stack_floor)
        return has_room.get()
