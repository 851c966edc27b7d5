"""Compile elementwise operations into functions of arrays, many to a module."""

import ctypes
import functools
from dataclasses import dataclass

import numpy as np
import pytest

from fusile.codegen import math
from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.code import I1, I8, I64, PTR, VOID, Code, new_module, vector
from fusile.lowlevel.machines import MACHINES, Machine, host_machine, runs_here
from fusile.runtime.loader import load


@dataclass(frozen=True)
class Loop:
    name: str  # an operation, or "astype"
    inputs: str  # dtype characters
    output: str
    last_constant: complex | None = None  # given to the compiler in place of the last input

    def __str__(self):
        return f"{self.name}-{self.inputs}-{self.output}" + f"-{self.last_constant}" * self.has_constant

    @property
    def has_constant(self):
        return self.last_constant is not None


@dataclass(frozen=True)
class Target:
    machine: Machine
    lanes: int

    def __str__(self):
        return f"{self.machine.name}x{self.lanes}"


HOST = Target(host_machine(), 8)
TARGETS = [HOST, Target(host_machine(), 1), Target(MACHINES["sse2"], 4)]
on_each_target = pytest.mark.parametrize("target", [t for t in TARGETS if runs_here(t.machine)], ids=str)


def _load(pointer, index, dtype, lanes):
    element = I8 if dtype.kind == "b" else math.register_type(dtype)
    address = pointer.at(index * dtype.itemsize)
    if dtype.kind == "c":
        pairs = address.load(vector(element, 2 * lanes), align=1)
        return math.Complex(*(pairs.shuffle(range(part, 2 * lanes, 2)) for part in (0, 1)))
    value = address.load(vector(element, lanes), align=1)
    return value.ne(0) if dtype.kind == "b" else value


def _store(pointer, index, dtype, value, lanes):
    address = pointer.at(index * dtype.itemsize)
    parts = value if dtype.kind == "c" else [value]
    assert all(part.type == vector(math.register_type(dtype), lanes) for part in parts)
    if dtype.kind == "c" and lanes == 1:
        address.at(dtype.itemsize // 2).store(value.im)
        value = value.re
    elif dtype.kind == "c":
        value = value.re.shuffle([lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)], value.im)
    address.store(value.cast("zext", I8) if value.element == I1 else value, align=1)


def write_module(target, loops):
    """One function `loop<i>(count, output, *inputs)` for each loop."""
    module, lanes = new_module(), target.lanes
    for number, loop in enumerate(loops):
        dtypes, output = tuple(map(np.dtype, loop.inputs)), np.dtype(loop.output)
        code = Code(module, f"loop{number}", VOID, [I64, PTR] + [PTR] * len(dtypes))
        count, result, *pointers = code.arguments
        with code.range(0, count, lanes) as index:
            arguments = [_load(pointer, index, dtype, lanes) for pointer, dtype in zip(pointers, dtypes)]
            if loop.has_constant:
                arguments[-1] = math.constant(code, dtypes[-1], loop.last_constant, lanes)
            if loop.name == "astype":
                value = math.convert(code, target.machine, arguments[0], dtypes[0], output)
            else:
                value = math.apply(code, target.machine, loop.name, dtypes, arguments)
            _store(result, index, output, value, lanes)
        code.ret()
    return str(module)


def link(target, loops):
    machine_code = object_code(write_module(target, loops), target.machine, Effort.TUNED)
    return load([machine_code], [f"loop{number}" for number in range(len(loops))])


@functools.cache
def compile_loops(target, loops):
    """A function of arrays for each loop."""
    library = link(target, loops)

    def run(number, *arrays):
        loop, count = loops[number], len(arrays[0])
        padded = [
            np.pad(np.asarray(a, char), (0, -count % target.lanes)) for a, char in zip(arrays, loop.inputs)
        ]
        result = np.empty(len(padded[0]), loop.output)
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(padded)))
        prototype(library[f"loop{number}"])(len(result), *(array.ctypes.data for array in (result, *padded)))
        return result[:count]

    return {loop: functools.partial(run, number) for number, loop in enumerate(loops)}
