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
from fusile.lowlevel.code import I1, I8, I32, I64, PTR, VOID, Code, Value, new_module, suffix, vector
from fusile.lowlevel.ir import Type, integer
from fusile.lowlevel.machines import Machine
from fusile.runtime.native.records import leave_if
from fusile.targets.cpu import memory

_BLOCK = 64
_PARTS, _SHARED_BYTES = 32, 128 << 10  # of a result, from which threads share the work
_FEW = 8  # true elements of a block, which are quicker to copy one by one


class Routine(NamedTuple):
    """`void routine(const int64_t *words, int64_t threads)`, for the target, the mask and the source."""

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
    """Threads take equal parts of the mask.

    They share an array: the routine's words, the size of a part, and where the parts start and end in the
    target.
    """
    module = new_module()
    task = Code(module, "parts", I32, [PTR, I64, I64], exported=False)
    shared, *parts = task.arguments
    size, ends = shared.at(1, I64).load(I64), shared.at(3, I64)
    with task.range(*parts) as part:
        copier = _Copier(task, routine, machine, shared.load(PTR))
        first, room = (ends.at(part + each, I64).load(I64) for each in (-1, 0))
        copier.write(part * size, ((part + 1) * size).min(copier.length), first, room)
    task.ret(0)

    code = Code(module, routine.symbol, VOID, [PTR, I64])
    words, threads = code.arguments
    whole, shared = _Copier(code, routine, machine, words), code.stack(I64, 3 + _PARTS)
    room, ends = words.at(1, I64).load(I64), shared.at(3, I64)
    is_large = (room * whole.size >= _SHARED_BYTES) & (code.call("fusile_thread_count", I64, threads) > 1)
    size = is_large.select(whole.length / _PARTS + _BLOCK & -_BLOCK, whole.length + 1)
    last, found = whole.length / size, code.variable(code.word(0))
    for place, word in enumerate((words, size, code.word(0))):
        shared.at(place, I64).store(word)
    with code.range(0, last) as part:
        with code.range(part * size, (part + 1) * size, _BLOCK) as first:
            found.set(found.get() + whole.bits_at(first).intrinsic("ctpop"))
        ends.at(part, I64).store(found.get().min(room))
    ends.at(last, I64).store(room)
    with code.either(is_large) as (together, alone):
        with together:
            code.call("fusile_parallel_for", I32, code.address_of(task.function), shared, last + 1, threads)
        with alone:
            code.call("parts", I32, shared, code.word(0), code.word(1))
    code.ret()
    return str(module)


class _Copier:
    def __init__(self, code: Code, routine: Routine, machine: Machine, words: Value) -> None:
        size = routine.itemsize or 8
        self.code, self.size, self.has_source = code, size, routine.itemsize is not None
        self.type: Type = vector(I64, 2) if size == 16 else integer(8 * size)
        self.can_compress = "avx512f" in machine.features and size in (4, 8)
        self.target, self.mask = (words.at(place, I64).load(PTR) for place in (0, 3))
        self.length = words.at(4, I64).load(I64)
        if self.has_source:
            self.source, self.stride = words.at(6, I64).load(PTR), words.at(8, I64).load(I64)
        self.found = code.variable(code.word(0))

    def bits_at(self, first: Value) -> Value:
        return self.mask.at(first).load(vector(I8, _BLOCK), align=1).ne(0).reinterpret(I64)

    def write(self, start: Value, stop: Value, earlier: Value, room: Value) -> None:
        """Copies for the mask from `start` to `stop`, into the target from `earlier` up to `room`."""
        code, found, end, done = self.code, self.found, (stop & -_BLOCK).max(start), self.code.block()
        found.set(earlier)
        with code.range(start, end, _BLOCK) as first:
            bits = self.bits_at(first)
            with code.when(bits.ne(0)):
                count = bits.intrinsic("ctpop")
                leave_if(found.get() + count > room, done)
                self._block(first, bits, count, room)
        with code.range(end, stop) as place:
            leave_if(found.get() >= room, done)
            self._copy(place)  # if it is false, the next true one replaces it
            found.set(found.get() + self.mask.at(place).load(I8).ne(0).cast("zext", I64))
        code.continue_at(done)

    def _block(self, first: Value, bits: Value, count: Value, room: Value) -> None:
        code, found, after = self.code, self.found, self.code.block()
        is_dense = self.stride.eq(1) if self.has_source else code.const(I1, 1)
        if self.can_compress:
            with code.when(is_dense & (count > _FEW) & (found.get() + _BLOCK <= room)):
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
