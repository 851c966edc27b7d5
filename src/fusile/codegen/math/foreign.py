"""Calls an inner loop of one of SciPy's ufuncs, on the lanes of one register."""

from collections.abc import Sequence

import numpy as np

from fusile.codegen.math.number import Complex, Number, register_type
from fusile.lowlevel.code import I64, PTR, VOID, Code, Value, declare, vector
from fusile.operations import Foreign
from fusile.runtime.foreign_loops import PREFIX


def call(code: Code, foreign: Foreign, arguments: Sequence[Number]) -> Number:
    first = arguments[0]
    lanes = (first.re if isinstance(first, Complex) else first).lanes
    dtypes = [np.dtype(letter) for letter in foreign.inputs + foreign.outputs]
    buffers = [code.stack(I64, -(-lanes * dtype.itemsize // 8), 16) for dtype in dtypes]
    pointers, steps, count = code.stack(PTR, len(dtypes)), code.stack(I64, len(dtypes)), code.stack(I64)
    for place, (buffer, dtype) in enumerate(zip(buffers, dtypes)):
        pointers.at(place, PTR).store(buffer)
        steps.at(place, I64).store(code.word(dtype.itemsize))
    for buffer, argument in zip(buffers, arguments):
        _store(buffer, argument)
    count.store(code.word(lanes))
    binding = code.address_of(declare(code.module, PREFIX + foreign.name, VOID, []))
    code.call_pointer(binding.load(PTR), VOID, pointers, count, steps, binding.at(1, PTR).load(PTR))
    place = len(arguments) + foreign.part
    return _load(buffers[place], dtypes[place], lanes)


def _store(buffer: Value, number: Number) -> None:
    if not isinstance(number, Complex):
        buffer.store(number, 16)
    elif number.re.lanes == 1:
        buffer.store(number.re)
        buffer.at(1, number.im.type).store(number.im)
    else:
        lanes = number.re.lanes
        buffer.store(number.re.shuffle([n // 2 + n % 2 * lanes for n in range(2 * lanes)], number.im), 16)


def _load(buffer: Value, dtype: np.dtype[np.generic], lanes: int) -> Number:
    kind = register_type(dtype)
    if dtype.kind != "c":
        return buffer.load(vector(kind, lanes), 16)
    if lanes == 1:
        return Complex(buffer.load(kind), buffer.at(1, kind).load(kind))
    both = buffer.load(vector(kind, 2 * lanes), 16)
    return Complex(*(both.shuffle(range(part, 2 * lanes, 2)) for part in range(2)))
