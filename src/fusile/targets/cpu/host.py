"""Emits a host program as LLVM IR: `int32_t main(Call *, const int64_t *inputs, int64_t *results)`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis import costs
from fusile.analysis.aliasing import Aliases
from fusile.analysis.structure import argument_note, called_functions, host_function
from fusile.analysis.work import WORTH_THREADS, points_of_each_launch, work
from fusile.codegen import math
from fusile.dialects import array, heap, timer
from fusile.dialects.array import PARALLEL, STACK, Pointer, Scalar, View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import Poly, product
from fusile.dialects.walking import walk
from fusile.lowlevel.assemble import Effort
from fusile.lowlevel.code import F64, I1, I8, I32, I64, PTR, VOID, Code, Value, new_module
from fusile.lowlevel.ir import Instruction, Module
from fusile.lowlevel.machines import Machine
from fusile.operations import FOREIGN, INT64
from fusile.runtime import profile
from fusile.runtime.native.records import Record
from fusile.runtime.native.structs import CALL
from fusile.runtime.signature import Status
from fusile.targets.cpu import boundary, calls, functions, memory, zeros
from fusile.targets.cpu.boundary import Boundary, TaskBoundary
from fusile.targets.cpu.control import Control
from fusile.targets.cpu.emitter import Emitter
from fusile.targets.cpu.heap import HeapEmitter
from fusile.targets.cpu.memory import Buffer
from fusile.targets.cpu.sections import emit_section, hot_loops, sections_of
from fusile.targets.cpu.timers import Timers

PROGRAM_PREFIX = "program_"  # of the host program's symbols
_UNLOCK_WORK = costs.cycles(costs.WORTH_UNLOCKING)
_TILE_POINTS = costs.cycles(costs.KERNEL_TILE)
_LONGEST_TITLE = 48
_MIXER = 0x5851_F42D_4C95_7F2D  # Knuth's multiplier for 64 bits
_FULL_MODULE = 24  # functions; LLVM can work on several modules at once
_UNLOCK_FOREIGN_WORK = 256
_CALL, _THREADS, _COUNTED, _RESULTS = "call", "threads", "counted", "results"


@dataclass
class HostSource:
    units: list[tuple[str, Effort]] = field(default_factory=list)  # as LLVM IR
    callbacks: list[Any] = field(default_factory=list)
    has_scalar_loops: bool = False
    calls_foreign_loops: bool = False
    alias_classes: dict[object, int] = field(default_factory=dict)
    functions: dict[str, func.FuncOp] = field(default_factory=dict)  # those that are called, by name
    title: str = ""


def _is_foreign(op: Operation) -> bool:
    if isinstance(op, array.ApplyOp):
        return op.form.operation.startswith(FOREIGN)
    return type(op) is func.CallOp and FOREIGN in op.callee.string_value()


def host_source(program: ModuleOp, machine: Machine, title: str = "main") -> HostSource:
    """Profilers and debuggers show the `title`, which tells one program's `main` from another's."""
    module, name = new_module(), PROGRAM_PREFIX + re.sub(r"\W+", "_", title).strip("_")[-_LONGEST_TITLE:]
    code, function = Code(module, name, I32, [PTR, PTR, PTR]), host_function(program)
    call, inputs, results = code.arguments
    emitter = HostEmitter(code, machine)
    emitter.results, emitter.source.title = results, title
    emitter.source.calls_foreign_loops = any(map(_is_foreign, walk(program)))
    emitter.enter(call, function)
    if any(isinstance(op, heap.OPERATIONS) for op in walk(program)):
        emitter.heap.open()
    if called := called_functions(program):
        _emit_called_functions(emitter, called)
    for argument in function.body.block.args:
        if argument_note(argument, array.WORLD):
            emitter.values[argument] = Buffer(code.word(0), code.word(0), code.const(PTR, 0))
        elif argument.uses:
            word, slot = inputs.at(argument_note(argument, "word") or 0, I64), argument_note(argument, "slot")
            emitter.values[argument] = (
                memory.load(word, dtype_of(argument))
                if slot is None
                else Buffer(code.word(2 * slot + 1), code.word(1), word.load(PTR))
            )
    if steps := [op.step for op in walk(function) if isinstance(op, timer.StartOp)]:
        emitter.start_profile(steps)
    else:
        if not any(isinstance(op, array.CheckpointOp) for op in walk(function)):
            emitter.sections = sections_of(function)
        if not called and (hot := hot_loops(function)) is not None:
            inside = {op for loop in hot for op in walk(loop)}
            emitter.sections, emitter.hot_modules = hot | (emitter.sections & inside), []
    emitter.block(function.body.block)
    text = f"{module}\n@main = alias i32 (ptr, ptr, ptr), ptr {code.function.reference}\n"
    source, effort = emitter.source, Effort.FULL if emitter.source.has_scalar_loops else Effort.GLUE
    source.units = [(str(each), effort) for each in emitter.hot_modules or ()]
    source.units.append((text, effort if emitter.hot_modules is None else Effort.LEAST))
    return source


def _emit_called_functions(caller: HostEmitter, modules: Sequence[ModuleOp]) -> None:
    source = caller.source
    source.functions = {each.sym_name.data: host_function(each) for each in modules if each.sym_name}
    source.has_scalar_loops = True  # recursion gains as much from LLVM as a loop does
    codes = [functions.declare(caller.code.module, *each) for each in source.functions.items()]
    for code, function in zip(codes, source.functions.values()):
        emitter = HostEmitter(code, caller.machine)
        emitter.source = source
        functions.emit_function(emitter, function)
    functions.prepare_calls(caller)


class HostEmitter(Emitter):
    def __init__(self, code: Code, machine: Machine) -> None:
        super().__init__(code, machine)
        self.source = HostSource()
        self.results = self.tracker = code.const(PTR, 0)  # a task has neither
        self.control, self.boundary = Control(self), Boundary(self)
        self.heap = HeapEmitter(self)
        self.aliases: Aliases
        self.sections: set[Operation] = set()
        self.known_true: set[Operation] = set()  # in this version of a loop
        self.hot_modules: list[Module] | None = None  # where its tasks go, if this function is cold
        self._words = code.stack(I64, 2)
        self._most_words = 2
        self._timers: Timers | None = None

    def enter(self, call: Value, function: func.FuncOp) -> None:
        self.tracker, self.aliases = call, Aliases(function)
        self.values |= {_CALL: call, _THREADS: call.load(I64)}

    def _module_for_task(self) -> Module:
        if (modules := self.hot_modules) is None:
            return self.code.module
        if not modules or len(modules[-1].globals) >= _FULL_MODULE:
            modules.append(new_module())
        return modules[-1]

    # Values

    @property
    def call(self) -> Value:
        call: Value = self.values[_CALL]
        return call

    @property
    def allowed_threads(self) -> Value:
        threads: Value = self.values[_THREADS]
        return threads

    def integer(self, value: Poly) -> Value:
        total: Value | None = None
        for monomial, factor in sorted(value.terms.items(), key=lambda term: not term[0]):
            term = self.values[monomial[0]] if monomial else self.code.word(factor)
            for atom in monomial[1:]:
                term *= self.values[atom]
            if monomial and factor != 1:
                term *= factor
            total = term if total is None else total + term
        return self.code.word(0) if total is None else total

    def item(self, value: Scalar) -> Any:
        if isinstance(value, Literal):
            return math.constant(self.code, value.dtype, value.value, 1)
        if isinstance(value, Poly):
            constant = value.constant
            return self.integer(value) if constant is None else math.constant(self.code, INT64, constant, 1)
        return self.values[value]

    def pointer(self, buffer: SSAValue, offset: Poly) -> Value:
        pointer: Value = self.values[buffer].pointer
        return memory.element_at(pointer, self.integer(offset), dtype_of(buffer)) if offset.terms else pointer

    def needed(self, operands: Iterator[SSAValue]) -> Iterator[SSAValue]:
        for operand in operands:  # indexing a buffer takes the values in its layout
            yield operand
            if isinstance(operand.owner, array.AllocOp | array.StridedOp):
                yield from self.needed(iter(operand.owner.operands))

    def store_words(self, target: Value, items: Iterable[Scalar | Pointer | View]) -> int:
        """A buffer is its three words, and a view its pointer, extents and strides. Gives the count."""
        count = 0
        for item in items:
            if isinstance(item, View):
                count += self.store_words(
                    target.at(count, I64),
                    [Pointer.to(item), *item.shape, *item.strides()],
                )
            elif isinstance(item, Pointer) or isinstance(self.values.get(item), Buffer):
                for word in [self.pointer(*item)] if isinstance(item, Pointer) else self.values[item]:
                    target.at(count, I64).store(word)
                    count += 1
            else:
                memory.store(target.at(count, I64), self.item(item), dtype_of(item))
                count += max(1, dtype_of(item).itemsize // 8)
        return count

    def arguments(self, items: Sequence[Scalar | Pointer | View]) -> Value:
        """Stores the items for a call. All calls share one array of words, which grows to the longest."""
        most = sum(1 + 2 * len(item.shape) if isinstance(item, View) else 2 for item in items)
        if most > self._most_words:
            self._words, self._most_words = self.code.stack(I64, 2 * most), 2 * most
        self.store_words(self._words, items)
        return self._words

    def fail_if(self, condition: Value, status: Value | int) -> None:
        with self.code.when(condition, likely=False):
            self.boundary.fail(status)

    # Operations

    def block(self, block: Block, skip: Sequence[Operation] = ()) -> None:
        outer = self.boundary.checkpoint
        self.operations(op for op in block.ops if op not in skip)
        self.boundary.checkpoint = outer

    def operations(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if (result := self._operation(op)) is not None:
                self.values[op.results[0]] = result

    def _operation(self, op: Operation) -> Any:
        code = self.code
        match op:
            case array.ApplyOp() if op in self.known_true:
                return code.const(I1, 1)
            case array.ApplyOp() if array.LIKELY in op.attributes:
                condition, usual, rare = op.form.operands
                chosen = code.variable(self.item(usual))
                with code.when(~self.item(condition), likely=False):
                    chosen.set(self.item(rare))
                return chosen.get()
            case array.ApplyOp():
                name, operands = op.form
                dtypes, items = list(map(dtype_of, operands)), list(map(self.item, operands))
                result = self.apply(name, dtypes, dtype_of(op.results[0]), items)
                if array.LOOSE in op.attributes and isinstance(result, Value):
                    assert isinstance(result.raw, Instruction)
                    result.raw.add_flags("reassoc nsz")
                return result
            case array.LoadOp():
                with self._element(op.form.source) as pointer:
                    return memory.load(pointer, dtype_of(op.form.source))
            case array.StoreOp():
                value = self.item(op.form.value)
                with self._element(op.form.target) as pointer:
                    memory.store(pointer, value, dtype_of(op.form.target))
            case array.StridedOp():
                return self.shaped(op, self.values[op.form.memory])
            case array.AllocOp():
                return self._allocate(op)
            case array.RetainOp() if heap.is_object(op.form.buffer):
                self.heap.count(op.form.buffer, self.heap.retain)
            case array.ReleaseOp() if heap.is_object(op.form.buffer):
                self.heap.count(op.form.buffer, self.heap.release)
            case _ if isinstance(op, heap.OPERATIONS):
                self.heap.emit(op)
            case array.RetainOp():
                code.call("fusile_retain", VOID, self.values[op.form.buffer].owner)
            case array.ReleaseOp():
                code.call("fusile_release", VOID, self.boundary.holder, self.values[op.form.buffer].owner)
            case _ if isinstance(op, calls.OPERATIONS):
                calls.emit(self, op)
            case timer.StartOp() if self._timers:
                self._timers.start(self.integer(op.form.most_bytes))
            case timer.CountOp() if self._timers:
                self._timers.count(*map(self.integer, op.form))
            case timer.StopOp() if self._timers:
                self._timers.stop()
            case _:
                self._control(op)
        return None

    def shaped(self, op: array.StridedOp, source: Buffer) -> Buffer:
        owner, whole, pointer = source
        if op.form.offset.terms:
            pointer = memory.element_at(pointer, self.integer(op.form.offset), dtype_of(op.results[0]))
        return Buffer(owner, whole if op.form.same_array else self._view_id(op.form.view_id), pointer)

    def _view_id(self, parts: Sequence[Poly]) -> Value:
        """A hash of 62 bits that is never 0 or 1, or else 0 if there are no parts."""
        mixed = self.code.word(0)
        for part in parts:
            mixed = (mixed + self.integer(part)) * _MIXER
        return mixed << 2 | 2 if parts else mixed

    @contextmanager
    def _element(self, view: View) -> Iterator[Value]:
        """The element's address. In a loop, LLVM is told which other accesses cannot touch it."""
        pointer, in_loop = self.pointer(view.buffer, view.address()), self.control.loop_depth > 0
        self.source.has_scalar_loops |= in_loop
        classes, known = self.aliases.classes(view.buffer) if in_loop else (), self.source.alias_classes
        number = known.setdefault(next(iter(classes)), len(known)) if len(classes) == 1 else None
        with memory.in_class(self.code, number):
            yield pointer

    def _allocate(self, op: array.AllocOp) -> Buffer:
        code, shape, itemsize = self.code, op.form.shape, dtype_of(op.results[0]).itemsize
        size = product(shape) * itemsize
        if STACK in op.attributes:
            return Buffer(code.word(0), code.word(1), code.stack(I8, max(2, size.constant or 0), 16))
        rough = code.const(F64, itemsize)
        for extent in shape:
            rough *= self.integer(extent).cast("sitofp", F64)
        wanted = (rough < 2.0**62).select(self.integer(size), -1)
        if (least := zeros.least_fresh_bytes(op)) is None:
            pointer = code.call("fusile_alloc", PTR, self.boundary.holder, wanted)
        else:
            pointer = code.call("fusile_alloc_zeros", PTR, self.boundary.holder, wanted, code.word(least))
        owner = pointer.cast("ptrtoint", I64)
        self.fail_if(owner.eq(0), Status.NO_MEMORY)
        return Buffer(owner, code.word(1), pointer)

    def spend(self, amount: Poly) -> None:
        """Before work of this size: let other Python threads run, and count it towards the next poll."""
        size = self.integer(amount)
        self.control.spend(size)
        least = _UNLOCK_FOREIGN_WORK if self.source.calls_foreign_loops else _UNLOCK_WORK
        if amount.constant is None or amount.constant > least:
            with self.code.when(size > least):
                self.code.call("fusile_unlock", VOID, self.call)

    def threads(self) -> Value:
        """The threads for a launch. One, if the GIL is held and a loop of SciPy's may want it to warn."""
        if not self.source.calls_foreign_loops:
            return self.allowed_threads
        return Record(CALL, self.call).thread_state.eq(0).select(1, self.allowed_threads)

    def call_back(self, callback: Any, words: Value) -> None:
        number = self.code.word(len(self.source.callbacks))
        self.source.callbacks.append(callback)
        status = self.code.call("fusile_callback", I32, self.call, number, words)
        self.fail_if(status.ne(0), Status.RAISED)

    def start_profile(self, steps: Sequence[profile.Step]) -> None:
        self._timers = Timers(self.code)
        self.values[_COUNTED] = self._timers.from_tasks
        self.call_back(profile.Table(steps), self._timers.table)

    # Control flow

    def _control(self, op: Operation) -> None:
        match op:
            case _ if isinstance(op, boundary.OPERATIONS):
                self.boundary.emit(op)
            case array.InvokeOp():
                functions.emit_invoke(self, op)
            case array.ReturnOp():
                functions.emit_return(self, op)
            case array.LoopOp() if PARALLEL in op.attributes:
                self._parallel_loop(op)
            case _ if op in self.sections:
                emit_section(
                    self, op, [_CALL, _THREADS, *([functions.LEVELS] if self.source.functions else [])]
                )
            case _:
                self.control.emit(op)

    def is_interrupted(self) -> Value:
        return self.code.call("fusile_poll", I32, self.call).ne(0)

    def poll(self) -> None:
        self.fail_if(self.is_interrupted(), Status.RAISED)

    def _parallel_loop(self, op: array.LoopOp) -> None:
        assert op.form.trips is not None
        code, count = self.code, self.integer(op.form.trips)
        leaving = (each for each in walk(op) if isinstance(each, array.CheckOp | array.LeaveOp))
        errors = sorted({each.form.exit for each in leaving if each.form.exit >= 0})
        self.values[_RESULTS] = self.boundary.results() if errors else None
        task, inner = self.task(
            op, [_CALL, _THREADS, *[_RESULTS] * bool(errors), *[_COUNTED] * bool(self._timers)]
        )
        inner.results, inner.boundary = inner.values.get(_RESULTS, inner.results), TaskBoundary(inner, op)
        inner.source, inner._timers = self.source, self._timers and Timers(task.code)
        inner.aliases = self.aliases
        inner.control.loop(op, *task.code.arguments[1:])
        if inner._timers:
            inner._timers.hand_in(inner.values[_COUNTED])
        task.code.ret(0)
        self.spend(amount := work(op))
        size, threads = self.integer(amount), self.threads()
        is_large = (size >= WORTH_THREADS) & (count > 1)
        if (points := points_of_each_launch(op)) is not None:  # few trips leave threads to their kernels
            is_few = count < code.call("fusile_thread_count", I64, threads)
            is_large &= ~(is_few & (self.integer(points) > count * _TILE_POINTS))
        status = task.run(count, threads, is_large)
        for way_out in errors:
            with code.when(status.eq(way_out + 1), likely=False):
                self.boundary.leave(way_out, (), raises=True)
        self.fail_if(status.ne(0), status)
