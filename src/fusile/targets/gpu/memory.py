"""A thread's index arithmetic, loads and stores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation

from fusile.codegen.gpu.layouts import WIDEST_ACCESS
from fusile.codegen.math import Number
from fusile.lowlevel import ir
from fusile.lowlevel.code import I8, I64, PTR, Code, Type, Value, vector
from fusile.operations import BOOL, DType
from fusile.targets.cpu.memory import Word, from_parts, part_count, parts_of, stored_type
from fusile.targets.gpu.launches import INDEX_OPERATIONS

SHARED = 3  # NVPTX's number for the address space


class Indices:
    """Folds what is constant, so that an unrolled loop names registers. Offsets from data keep 64 bits."""

    def __init__(self, code: Code, type: Type) -> None:
        self.code, self.type = code, type

    def value(self, index: Word) -> Value:
        return self.code.const(self.type, index) if isinstance(index, int) else index

    def alike(self, *indices: Word) -> list[Value]:
        values = list(map(self.value, indices))
        if all(each.type == values[0].type for each in values):
            return values
        return [each.cast("sext", I64) for each in values]

    def apply(self, kind: type[Operation], left: Word, right: Word) -> Word:
        _, fold, instruction = INDEX_OPERATIONS[kind]
        if isinstance(left, int) and isinstance(right, int):
            return fold(left, right)
        a, b = self.alike(left, right)
        if instruction in ("add", "sub", "mul"):
            return a.op(instruction, b, "nsw")
        if instruction:
            return a.op(instruction, b)
        if kind is arith.CeilDivUIOp:
            return (a + b - 1).op("udiv", b)
        return a.min(b) if kind is arith.MinSIOp else a.max(b)

    def times(self, left: Word, right: Word) -> Word:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, int) and one in (0, 1):
                return other if one else 0
        return self.apply(arith.MuliOp, left, right)

    def plus(self, left: Word, right: Word) -> Word:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, int) and one == 0:
                return other
        return self.apply(arith.AddiOp, left, right)

    def dense(self, sizes: Sequence[Word], innermost: Word = 1) -> list[Word]:
        """The size of the whole, followed by the strides of a dense layout."""
        strides = [innermost]
        for size in reversed(sizes):
            strides.insert(0, self.times(strides[0], size))
        return strides


class Memory(NamedTuple):
    pointer: Value  # at an element that is always safe to read
    dtype: DType
    offset: Word = 0
    strides: tuple[Word, ...] = (1,)

    def moved(self, indices: Indices, positions: Sequence[Word]) -> Memory:
        offset = self.offset
        for position, stride in zip(positions, self.strides):
            offset = indices.plus(offset, indices.times(position, stride))
        return self._replace(offset=offset)

    def _address(self, indices: Indices, active: Value | None = None) -> Value:
        offset = indices.value(self.offset)
        offset = offset if active is None else active.select(offset, 0)
        return self.pointer.at(offset, vector_of_parts(self.dtype))

    def load(self, indices: Indices, lanes: int = 1, active: Value | None = None) -> list[Number]:
        """One access. An idle thread reads the first element, since a branch would hold back later loads."""
        kind, parts, address = stored_type(self.dtype), part_count(self.dtype), self._address(indices, active)
        if lanes == 1:
            values = [(address.at(part, kind) if part else address).load(kind) for part in range(parts)]
        else:
            run = address.load(vector(kind, lanes * parts), lanes * self.dtype.itemsize)
            values = [run.lane(number) for number in range(lanes * parts)]
        if self.dtype == BOOL:
            return [each.ne(0) for each in values]
        return [from_parts(values[start : start + parts]) for start in range(0, len(values), parts)]

    def store(self, indices: Indices, numbers: Sequence[Number]) -> None:
        kind, address = stored_type(self.dtype), self._address(indices)
        values = [part for number in numbers for part in parts_of(number)]
        values = [each.cast("zext", I8) for each in values] if self.dtype == BOOL else values
        if len(numbers) == 1:
            for part, value in enumerate(values):
                (address.at(part, kind) if part else address).store(value)
        else:
            run = indices.code.undefined(vector(kind, len(values)))
            for lane, value in enumerate(values):
                run = run.with_lane(lane, value)
            address.store(run, len(numbers) * self.dtype.itemsize)


def vector_of_parts(dtype: DType) -> Type:
    return vector(stored_type(dtype), part_count(dtype))


def shared_memory(code: Code, size: int) -> Value:
    name = f"{code.function.name}_shared{len(code.module.globals)}"
    code.module.globals[name] = variable = ir.Bytes(name, max(1, size), WIDEST_ACCESS, space=SHARED)
    return code.emit(PTR, "addrspacecast", f"{variable} to ptr", [variable])
