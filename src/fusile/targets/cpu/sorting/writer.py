"""What a routine is specialised on, and the pieces that all routines are written with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fusile.lowlevel.code import I1, I8, I32, I64, PTR, VOID, Code, Type, Value, declare, suffix, vector
from fusile.lowlevel.machines import Machine
from fusile.operations import INT64, DType
from fusile.runtime import numpy_sorts
from fusile.runtime.native.records import return_if
from fusile.runtime.signature import Status
from fusile.targets.cpu.sorting.keys import Keys
from fusile.targets.cpu.sparse.routine import Layout, Strided

PACKED = np.dtype(np.uint64)  # a key and a position
_STACK_BYTES = 2048


class Routine(NamedTuple):
    """`int32_t routine(const int64_t *words)`, which fails only for want of memory.

    The words are the thread count, the target and the source with their lanes last, and the other operands.
    """

    kind: str  # a function of `library/sorting.py`
    dtype: DType
    rank: int
    stable: bool
    has_places: bool

    @property
    def symbol(self) -> str:
        name = f"{'stable_' * self.stable}{self.kind}{'_at' * self.has_places}"
        return f"fusile_{name}_{self.dtype.name}_{self.rank}d"

    @property
    def gives_positions(self) -> bool:
        return self.kind.startswith("arg")

    @property
    def merged(self) -> DType | None:
        """The dtype that a merge sort may take on several threads, if the routine has only one lane."""
        dtype = {"sort": self.dtype, "argsort": PACKED}.get(self.kind)
        return dtype if dtype is not None and dtype.itemsize >= 4 and self.rank == 1 else None


class Run(NamedTuple):
    """Evenly spaced elements."""

    pointer: Value
    step: Value
    type: Type

    def at(self, index: Value | int) -> Value:
        return self.pointer.at(self.step * index, self.type)


class Writer:
    """One function of a routine."""

    def __init__(self, code: Code, routine: Routine, machine: Machine, words: Value) -> None:
        self.code, self.routine, self.machine, self.keys = code, routine, machine, Keys(routine.dtype)
        self.target_type = I64 if routine.gives_positions else self.keys.type
        self.threads = words.load(I64)
        self._words, self._failed = words.at(1, I64), code.variable(code.const(I1, 0))
        self.target = self._view(INT64 if routine.gives_positions else self.keys.dtype, routine.rank)
        self.source = self._view(self.keys.dtype, routine.rank)
        self.length = self.source.shape[-1]
        if routine.kind == "select":
            self.ranks = self._view(INT64, 1)
        elif routine.kind == "argsort_from":
            self.earlier = self._view(INT64, 1)
        elif routine.kind.endswith("partition"):
            self.rank = self._words.load(I64)
        if routine.has_places:
            self.places = self._view(INT64, 1)
            self.length = self.places.shape[0]

    def _view(self, dtype: DType, rank: int) -> Strided:
        view = Strided(self._words, Layout(dtype, (None,) * rank))
        self._words = self._words.at(1 + 2 * rank, I64)
        return view

    def lanes_at(self, number: Value) -> tuple[Run, Run]:
        """The target's and the source's lane of this number."""
        indices: list[Value] = []
        for extent in self.source.shape[-2:0:-1]:
            outer = number.op("udiv", extent)
            indices, number = [number - outer * extent, *indices], outer
        indices = [number, *indices] if self.routine.rank > 1 else [self.code.word(0)]
        return (
            Run(self.target.at(*indices), self.target.strides[-1], self.target_type),
            Run(self.source.at(*indices), self.source.strides[-1], self.keys.type),
        )

    def element(self, source: Run, index: Value) -> Value:
        """The address of a lane's element. With `places`, the lane is only the elements at those."""
        return source.at(self.places.index(index) if self.routine.has_places else index)

    def dense(self, pointer: Value, type: Type | None = None) -> Run:
        return Run(pointer, self.code.word(1), type or self.keys.type)

    def copy(self, target: Run, source: Run, count: Value) -> None:
        with self.code.range(0, count) as index:
            target.at(index).store(widened(source.at(index).load(source.type), target.type))

    def stretches(self, count: Value, type: Type | None = None) -> Iterator[tuple[Value, int]]:
        """Two loops, by vectors and then by elements. Yields the position and the width of a trip of each."""
        width = 8 * self.machine.vector_bytes // (type or self.keys.type).width
        whole = count & -width
        with self.code.range(0, whole, width) as index:
            yield index, width
        with self.code.range(whole, count) as index:
            yield index, 1

    def read(self, data: Value, index: Value | int, width: int = 1, type: Type | None = None) -> Value:
        type = type or self.keys.type
        return data.at(index, type).load(vector(type, width), 1)

    def write(self, data: Value, index: Value | int, value: Value) -> None:
        data.at(index, value.element).store(value, 1)

    def extreme(self, name: str, count: Value, key_at: Callable[[Value, int], Value]) -> Value:
        """The "min" or "max" of some keys."""
        code, keys, width = self.code, self.keys, self.machine.vector_bytes // self.keys.size
        best = code.variable(
            code.const(vector(keys.type, width), keys.greatest if name == "min" else keys.least)
        )
        for index, lanes in self.stretches(count):
            best.set(best.get().intrinsic(f"s{name}", key_at(index, lanes).splat(width)))
        return code.call(f"llvm.vector.reduce.s{name}.{suffix(best.type)}", keys.type, best.get())

    def any(self, count: Value, holds_at: Callable[[Value, int], Value], type: Type | None = None) -> Value:
        found = self.code.variable(self.code.const(I1, 0))
        for index, width in self.stretches(count, type):
            found.set(found.get() | holds_at(index, width).any())
        return found.get()

    @contextmanager
    def scratch(self, size: Value) -> Iterator[Value]:
        code = self.code
        owned = code.variable(code.const(PTR, 0))
        with code.when(size > _STACK_BYTES):
            owned.set(code.call("fusile_scratch", PTR, size))
            return_if(owned.get().eq(0), Status.NO_MEMORY)
        yield owned.get().eq(0).select(code.stack(I8, _STACK_BYTES, 64), owned.get())
        with code.when(owned.get().ne(0)):
            code.call("fusile_free_scratch", VOID, owned.get())

    def numpy_routine(self, name: str, dtype: DType | None = None) -> Value:
        return numpy_routine(self.code, name, dtype or self.routine.dtype)

    def run_sort(self, routine: Value, *arguments: Value) -> None:
        """One of NumPy's sorts, given the values, their positions if it sorts those, and the length."""
        self.fail_if(self.code.call_pointer(routine, I32, *arguments, self.code.const(PTR, 0)) < 0)

    def fail_if(self, condition: Value) -> None:
        self._failed.set(self._failed.get() | condition)

    def finish(self) -> None:
        self.code.ret(self._failed.get().select(self.code.const(I32, Status.NO_MEMORY), 0))


def numpy_routine(code: Code, name: str, dtype: DType) -> Value:
    """The address of one of NumPy's routines. That of a selection may be null."""
    table = code.address_of(declare(code.module, numpy_sorts.symbol(dtype), VOID, []))
    return table.at(numpy_sorts.ROUTINES.index(name), PTR).load(PTR)


def widened(value: Value, type: Type) -> Value:
    return value if value.element == type else value.cast("zext", type)


def bit_length(word: Value) -> Value:
    return 64 - word.code.call("llvm.ctlz.i64", I64, word, word.code.const(I1, 0))
