"""Copies the elements of a vector that a mask selects, or their positions.

The mask is read 64 elements at a time, as the bits of a word. The target has room for just the true ones,
and is never overrun, even if another thread changes the mask.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from fusile.dialects import array
from fusile.dialects.array import View, dtype_of
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I1, I8, I64, PTR, VOID, Code, Value, new_module, suffix, vector
from fusile.lowlevel.ir import Type, integer
from fusile.lowlevel.machines import Machine
from fusile.runtime.native.records import leave_if
from fusile.targets.cpu import memory

_BLOCK = 64
_FEW = 8  # true elements of a block, which are quicker to copy one by one


class Routine(NamedTuple):
    """`void routine(const int64_t *words)`. The words are the target, the mask and the source, as vectors."""

    itemsize: int | None  # None for positions, which have no source

    @property
    def symbol(self) -> str:
        return "fusile_places" if self.itemsize is None else f"fusile_compress{self.itemsize}"


def routine_of(op: array.CallOp) -> Routine:
    _, *sources = (each for each in op.form.operands if isinstance(each, View))
    return Routine(dtype_of(sources[0]).itemsize if sources else None)


def sources_in(module: ModuleOp, machine: Machine) -> dict[str, Callable[[], str]]:
    routines = (routine_of(op) for op in walk(module) if array.is_masking(op))
    return {each.symbol: partial(_source, each, machine) for each in routines}


def _source(routine: Routine, machine: Machine) -> str:
    code = Code(new_module(), routine.symbol, VOID, [PTR])
    _Copier(code, routine, machine).write()
    code.ret()
    return str(code.module)


class _Copier:
    def __init__(self, code: Code, routine: Routine, machine: Machine) -> None:
        (words,), size = code.arguments, routine.itemsize or 8
        self.code, self.size, self.has_source = code, size, routine.itemsize is not None
        self.type: Type = vector(I64, 2) if size == 16 else integer(8 * size)
        self.can_compress = "avx512f" in machine.features and size in (4, 8)
        self.target, self.mask = (words.at(place, I64).load(PTR) for place in (0, 3))
        self.room, self.length = (words.at(place, I64).load(I64) for place in (1, 4))
        if self.has_source:
            self.source, self.stride = words.at(6, I64).load(PTR), words.at(8, I64).load(I64)
        self.found = code.variable(code.word(0))

    def write(self) -> None:
        code, found, end = self.code, self.found, self.length & -_BLOCK
        done = code.block()
        with code.range(0, end, _BLOCK) as first:
            bits = self.mask.at(first).load(vector(I8, _BLOCK), align=1).ne(0).reinterpret(I64)
            with code.when(bits.ne(0)):
                count = bits.intrinsic("ctpop")
                leave_if(found.get() + count > self.room, done)
                self._block(first, bits, count)
        with code.range(end, self.length) as place:
            leave_if(found.get() >= self.room, done)
            self._copy(place)  # if it is false, the next true one replaces it
            found.set(found.get() + self.mask.at(place).load(I8).ne(0).cast("zext", I64))
        code.continue_at(done)

    def _block(self, first: Value, bits: Value, count: Value) -> None:
        code, found, after = self.code, self.found, self.code.block()
        is_dense = self.stride.eq(1) if self.has_source else code.const(I1, 1)
        if self.can_compress:
            with code.when(is_dense & (count > _FEW) & (found.get() + _BLOCK <= self.room)):
                self._by_vectors(first, bits)
                code.jump(after)
        elif self.has_source:
            with code.when(is_dense & count.eq(_BLOCK)):
                ends = self.target.at(found.get(), self.type), self.source.at(first, self.type)
                code.call(
                    "llvm.memcpy.p0.p0.i64", VOID, *ends, code.word(_BLOCK * self.size), code.const(I1, 0)
                )
                found.set(found.get() + _BLOCK)
                code.jump(after)
        rest = code.variable(bits)
        with code.range(0, count):
            self._copy(first + code.call("llvm.cttz.i64", I64, rest.get(), code.const(I1, 1)))
            found.set(found.get() + 1)
            rest.set(rest.get() & (rest.get() - 1))
        code.continue_at(after)

    def _by_vectors(self, first: Value, bits: Value) -> None:
        code, found, lanes = self.code, self.found, _BLOCK // self.size
        kind = vector(self.type, lanes)
        for start in range(0, _BLOCK, lanes):
            chosen = (bits >> start) & (2**lanes - 1)
            if self.has_source:
                values = self.source.at(first + start, self.type).load(kind, align=1)
            else:
                values = (first + start).splat(lanes) + memory.lane_numbers(code, lanes)
            flags = chosen.cast("trunc", integer(lanes)).reinterpret(vector(I1, lanes))
            name = f"llvm.experimental.vector.compress.{suffix(kind)}"
            packed = code.call(name, kind, values, flags, values)
            self.target.at(found.get(), self.type).store(packed, align=1)
            found.set(found.get() + chosen.intrinsic("ctpop"))

    def _copy(self, place: Value) -> None:
        value = (
            self.source.at(place * self.stride, self.type).load(self.type, 1) if self.has_source else place
        )
        self.target.at(self.found.get(), self.type).store(value, align=1)
