"""What the emitters of kernels and of host programs share: values, scalars and tasks for the thread pool."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from xdsl.ir import Operation, SSAValue

from fusile.analysis.structure import is_inside
from fusile.codegen import math
from fusile.codegen.math import Number
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I32, I64, PTR, Code, Value, Variable, declare, vector
from fusile.lowlevel.ir import Module
from fusile.lowlevel.machines import Machine
from fusile.operations import BOOL, DType
from fusile.targets.cpu import memory

_TASK_PARAMETERS = (PTR, I64, I64)


def values_in(item: Any) -> Iterator[Value]:
    if isinstance(item, Value):
        yield item
    elif isinstance(item, tuple):
        for part in item:
            yield from values_in(part)


def with_values(item: Any, values: Iterator[Value]) -> Any:
    if isinstance(item, tuple):
        parts = [with_values(part, values) for part in item]
        return tuple(parts) if type(item) is tuple else type(item)(*parts)
    return next(values) if isinstance(item, Value) else item


class Slot:
    """A mutable number."""

    def __init__(self, code: Code, dtype: DType, lanes: int = 1) -> None:
        kind = vector(math.register_type(dtype), lanes)
        self.parts = [Variable(code, kind) for _ in range(memory.part_count(dtype))]

    def get(self) -> Number:
        return memory.from_parts([part.get() for part in self.parts])

    def set(self, number: Number) -> None:
        for variable, part in zip(self.parts, memory.parts_of(number)):
            variable.set(part)


@dataclass
class Task:
    """A function that runs a range of a loop's trips, and the values that it needs."""

    code: Code
    environment: Value

    def run_here(self, count: Value) -> Value:
        outer = self.environment.code
        return outer.call(self.code.function.name, I32, self.environment, outer.word(0), count)

    def run(self, count: Value, threads: Value, is_large: Value) -> Value:
        """Runs the trips in the pool if `is_large`, and otherwise on this thread. Gives the status."""
        outer = self.environment.code
        status = outer.variable(outer.const(I32, 0))
        with outer.either(~is_large) as (alone, together):
            with alone:
                status.set(self.run_here(count))
            with together:
                task = outer.address_of(declare(outer.module, self.code.function.name, I32, _TASK_PARAMETERS))
                status.set(outer.call("fusile_parallel_for", I32, task, self.environment, count, threads))
        return status.get()


class Emitter:
    """`values` holds LLVM values, constants, and tuples of those."""

    def __init__(self, code: Code, machine: Machine) -> None:
        self.code, self.machine = code, machine
        self.values: dict[Any, Any] = {}
        self._task_numbers = itertools.count()

    def apply(self, name: str, dtypes: Sequence[DType], result: DType, operands: Sequence[Number]) -> Number:
        if name == "convert":
            return math.convert(self.code, self.machine, operands[0], dtypes[0], result)
        if name == "where":
            condition, *sides = operands
            assert isinstance(condition, Value) and dtypes[0] == BOOL
            return memory.from_parts([condition.select(*pair) for pair in zip(*map(memory.parts_of, sides))])
        return math.apply(self.code, self.machine, name, tuple(dtypes), list(operands))

    def task(self, op: Operation, extra: Sequence[Any] = ()) -> tuple[Task, Self]:
        """Start a task for the operation's body. The emitter that comes with it knows the outer values."""
        used = (operand for nested in walk(op) for operand in nested.operands)
        keys = [*dict.fromkeys(value for value in self.needed(used) if not is_inside(value, op)), *extra]
        captured = [value for key in keys for value in values_in(self.values[key])]
        distinct = {id(value.raw): value for value in captured}
        environment = self.code.stack(I64, max(2, len(distinct)))
        name, module = f"{self.code.function.name}.task{next(self._task_numbers)}", self._module_for_task()
        inner = Code(module, name, I32, _TASK_PARAMETERS, exported=module is not self.code.module)
        inner.function.attributes.add("noinline")
        loaded = {}
        for place, (key, value) in enumerate(distinct.items()):
            environment.at(place, I64).store(value)
            loaded[key] = inner.arguments[0].at(place, I64).load(value.type)
        emitter = type(self)(inner, self.machine)
        replacements = (loaded[id(value.raw)] for value in captured)
        emitter.values = {key: with_values(self.values[key], replacements) for key in keys}
        return Task(inner, environment), emitter

    def _module_for_task(self) -> Module:
        return self.code.module

    def needed(self, operands: Iterator[SSAValue]) -> Iterator[SSAValue]:
        return operands
