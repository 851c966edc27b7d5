"""Compiles functions of scalars that call one another.

They have no effects. So where a check fails or the stack grows large, they give up and Python starts again.
"""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.dialects import array, host
from fusile.dialects.array import dtype_of
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I32, I64, PTR, Code, Value, new_module
from fusile.lowlevel.machines import Machine
from fusile.runtime import parts
from fusile.runtime import signature as sig
from fusile.runtime.parts import Interface, Kind
from fusile.targets.cpu import memory
from fusile.targets.cpu.host import HostEmitter

RETURNED, GAVE_UP = range(2)  # the ways out

_MOST_STACK = 256 << 10  # bytes; a thread may have as little as twice that
_CALLS_PER_POLL = 1 << 15
_CALL, _STACK_FLOOR, _COUNTDOWN = range(3)  # the words that all the functions share


def interface_of(function: func.FuncOp) -> Interface:
    returns = (op.form.values for op in walk(function) if isinstance(op, host.ReturnOp))
    results = [parts.number(dtype_of(value)) for value in next(returns, ())]
    slots = tuple(
        sig.Slot(sig.Argument(n), parts.number(dtype_of(each))) for n, each in enumerate(function.args)
    )
    exits = sig.Exit((sig.Constant(RETURNED), *results), True), sig.Exit((sig.Constant(GAVE_UP),), True)
    return Interface(sig.Signature(len(slots), (), slots), exits, ((Kind.SCALAR,) * len(results), ()))


def source(functions: Sequence[func.FuncOp], machine: Machine) -> str:
    """`main` calls the first."""
    module = new_module()
    for function in functions:
        code = Code(module, _symbol(function.sym_name.data), I32, [PTR, PTR, PTR], exported=False)
        _FunctionEmitter(code, machine).function(function)
    code = Code(module, "main", I32, [PTR, PTR, PTR])
    (call, inputs, results), shared = code.arguments, code.stack(I64, 3)
    shared.at(_CALL, I64).store(call)
    shared.at(_STACK_FLOOR, I64).store(shared.cast("ptrtoint", I64) - _MOST_STACK)
    shared.at(_COUNTDOWN, I64).store(code.word(_CALLS_PER_POLL))
    code.ret(code.call(_symbol(functions[0].sym_name.data), I32, shared, inputs, results))
    return str(module)


def _symbol(name: str) -> str:
    return f"script.{name}"


class _FunctionEmitter(HostEmitter):
    def function(self, function: func.FuncOp) -> None:
        code, (shared, inputs, self.results) = self.code, self.code.arguments
        self.fail_if(code.stack(I64).cast("ptrtoint", I64) < shared.at(_STACK_FLOOR, I64).load(I64), GAVE_UP)
        self.values["call"] = shared.at(_CALL, I64).load(PTR)
        countdown = shared.at(_COUNTDOWN, I64)
        countdown.store(left := countdown.load(I64) - 1)
        with code.when(left < 0, likely=False):
            countdown.store(code.word(_CALLS_PER_POLL))
            self.fail_if(code.call("fusile_poll", I32, self.values["call"]).ne(0), sig.Status.RAISED)
        self.aliases = Aliases(function)
        self._load(function.args, inputs)
        self.block(function.body.block)

    def _load(self, values: Sequence[SSAValue], words: Value) -> None:
        for place, value in enumerate(values):
            self.values[value] = memory.load(words.at(place, I64), dtype_of(value))

    def _control(self, op: Operation) -> None:
        code = self.code
        if isinstance(op, host.ReturnOp):
            self.store_words(self.results, op.form.values)
            code.ret(RETURNED)
        elif isinstance(op, host.InvokeOp):
            words = code.stack(I64, max(1, len(op.form.operands), len(op.results)))
            self.store_words(words, op.form.operands)
            status = code.call(_symbol(op.form.function), I32, code.arguments[0], words, words)
            with code.when(status.ne(RETURNED), likely=False):
                code.ret(status)
            self._load(op.results, words)
        elif isinstance(op, array.CheckOp):
            self.fail_if(~self.item(op.form.condition), GAVE_UP)
        elif isinstance(op, array.LeaveOp):
            code.ret(GAVE_UP)
        else:
            super()._control(op)
