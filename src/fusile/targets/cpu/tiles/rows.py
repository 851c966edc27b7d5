"""What the kernels of products and of windows share: arguments, the addresses of rows, and the epilogue."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusile.codegen import math as numbers
from fusile.codegen.microkernels.writing import ceiling_quotient, quotient, round_up
from fusile.dialects.forms import Literal
from fusile.dialects.ukernel import Earlier
from fusile.lowlevel.code import I32, I64, PTR, Code, Value
from fusile.lowlevel.machines import CACHE_LINE, Machine
from fusile.targets.cpu import memory
from fusile.targets.cpu.emitter import Emitter
from fusile.targets.cpu.tiles.describing import Argument, Kernel, Size, Walk

MOST_ADDRESSES = 3072  # in the table of one block of rows, unless one tile needs more
MOST_UNROLLED = 9  # taps
_TASKS_PER_THREAD = 4
_WORTH_THREADS = 1 << 12  # vector instructions


class Rows(Emitter):
    """Writes a function that runs tasks, each for a block of rows, and the kernel that shares them out."""

    def __init__(self, module: Any, kernel: Kernel, machine: Machine) -> None:
        self.kernel, self.dtype, self.taps = kernel, np.dtype(kernel.dtype), math.prod(kernel.taps)
        self.lanes = machine.vector_bytes // max(4, self.dtype.itemsize)
        super().__init__(Code(module, kernel.symbol, I32, [PTR, I64]), machine)
        self._words = self.code.arguments[0]

    def share_out(self, height: int, most_rows: int, strips: Value, work: Value) -> Value:
        """Finishes the kernel, and begins its task. Gives the rows of a block, a multiple of `height`.

        `work` is for one row. Who computes a row never changes its sums, so blocks may depend on the threads.
        """
        code, rows = self.code, self.product(self.kernel.rows)
        others = self.product(self.kernel.batch) * strips
        with code.when((rows * others).eq(0)):
            code.ret(0)
        is_large = rows * self.product(self.kernel.batch) * work >= _WORTH_THREADS
        threads = is_large.select(code.call("fusile_thread_count", I64, code.arguments[1]), 1)
        wanted = threads.eq(1).select(1, ceiling_quotient(threads * _TASKS_PER_THREAD, others))
        size = round_up(ceiling_quotient(rows, ceiling_quotient(rows, most_rows).max(wanted)), height)
        return self.begin_task(ceiling_quotient(rows, size) * others, threads, size)[0]

    def begin_task(self, count: Value, threads: Value, *words: Value) -> list[Value]:
        """Finishes the kernel, which runs so many tasks. Gives the words as a task sees them."""
        code = self.code
        environment = code.stack(I64, 1 + len(words))
        for place, word in enumerate((self._words, *words)):
            environment.at(place, I64).store(word)
        task = Code(code.module, f"{self.kernel.symbol}.task", I32, [PTR, I64, I64], exported=False)
        code.ret(
            code.call("fusile_parallel_for", I32, code.address_of(task.function), environment, count, threads)
        )
        self.code, self.values, self._words = task, {}, task.arguments[0].load(PTR)
        for argument in _arguments_in(tuple(vars(self.kernel).values())):
            self.values[argument] = self._load(argument)
        return [task.arguments[0].at(1 + place, I64).load(I64) for place in range(len(words))]

    @staticmethod
    def digits(number: Value, middle: Value, last: Value) -> tuple[Value, Value, Value]:
        """Splits a task's number into three indices. `middle` and `last` are the extents of the later two."""
        upper = quotient(number, last)
        top = quotient(upper, middle)
        return top, upper - top * middle, number - upper * last

    def _load(self, argument: Argument) -> Any:
        word = self._words.at(argument.word, I64)
        return word.load(PTR) if argument.dtype == "pointer" else memory.load(word, np.dtype(argument.dtype))

    def size(self, size: Size) -> Value:
        if isinstance(size, int):
            return self.code.word(size)
        return self.values[size] if size in self.values else self._load(size)  # type: ignore[no-any-return]

    def product(self, sizes: Sequence[Size]) -> Value:
        return functools.reduce(operator.mul, map(self.size, sizes), self.code.word(1))

    def scalar(self, given: Argument | Literal) -> Value:
        value = (
            numbers.constant(self.code, given.dtype, given.value, 1)
            if isinstance(given, Literal)
            else self.values[given]
        )
        assert isinstance(value, Value)
        return value

    def coordinates(self, position: Value, extents: Sequence[Size]) -> list[Value]:
        found = []
        for extent in map(self.size, extents[:0:-1]):
            outer = quotient(position, extent)
            found.append(position - outer * extent)
            position = outer
        return [position, *found[::-1]]

    def offset(self, walk: Walk, batch: Sequence[Value], row: Value, at: Sequence[Value]) -> Value:
        """`at` are the coordinates of the row."""
        terms = [*zip(batch, walk.batch), *(zip(at, walk.rows) if walk.row is None else [(row, walk.row)])]
        return sum((place * self.size(step) for place, step in terms if step != 0), self.code.word(0))

    def address(self, walk: Walk, batch: Sequence[Value], row: Value, at: Sequence[Value]) -> Value:
        return memory.element_at(
            self.size(walk.start), self.offset(walk, batch, row, at), np.dtype(walk.dtype)
        )

    def padding(self) -> Value | None:
        """Memory that holds the padding value, which a tap outside the image reads instead."""
        if not self.kernel.inside:
            return None
        dtype, value = np.dtype(self.kernel.left.dtype), self.scalar(self.kernel.padding)
        given = self.kernel.padding.dtype
        value = self.apply("convert", [np.dtype(given)], dtype, [value]).splat(self.lanes)  # type: ignore[union-attr]
        assert isinstance(self.kernel.depth, int)
        count = -(-self.kernel.depth // self.lanes)
        run = self.code.stack(value.type, count + 1, CACHE_LINE)
        with self.code.range(0, count) as place:
            run.at(place, value.type).store(value)
        return run

    def list_addresses(self, table: Value, batch: Sequence[Value], row: Value, padding: Value | None) -> None:
        """Where the run of each tap starts, for one row."""
        kernel, code, at = self.kernel, self.code, self.coordinates(row, self.kernel.rows)
        start = self.address(kernel.left, batch, row, at)
        positions = [self.offset(walk, batch, row, at) + self.size(walk.start) for walk, _ in kernel.inside]

        def along(walk: Walk, tap: Sequence[Value | int]) -> Value:
            return sum(
                (self.size(step) * place for step, place in zip(walk.inner, tap) if step != 0), code.word(0)
            )

        def store(number: Value | int, tap: Sequence[Value | int]) -> None:
            address = memory.element_at(start, along(kernel.left, tap), np.dtype(kernel.left.dtype))
            for position, (walk, extent) in zip(positions, kernel.inside):
                assert padding is not None
                address = (
                    (position + along(walk, tap))
                    .compare("<", self.size(extent), unsigned=True)
                    .select(address, padding)
                )
            table.at(number, PTR).store(address)

        if self.taps <= MOST_UNROLLED:
            for number, tap in enumerate(itertools.product(*map(range, kernel.taps))):
                store(number, tap)
        else:
            with code.range(0, self.taps) as counter:
                store(counter, self.coordinates(counter, kernel.taps))

    def starts(self, batch: Sequence[Value], row: Value) -> dict[Walk, Value]:
        """The address of one row in each array that the epilogue reads or writes."""
        kernel = self.kernel
        walks = [each for step in kernel.epilogue for each in step.operands if isinstance(each, Walk)]
        walks += [walk for _, walk in kernel.targets]
        at = self.coordinates(row, kernel.rows) if any(each.row is None for each in walks) else []
        return {walk: self.address(walk, batch, row, at) for walk in dict.fromkeys(walks)}

    def finish(self, sums: Value, starts: dict[Walk, Value], column: Value, active: Value | None) -> None:
        """Puts one vector of sums through the epilogue."""
        vectors = memory.Vectors(self.code, self.machine, self.lanes, active)
        results: list[tuple[Any, np.dtype[Any]]] = [(sums, self.dtype)]

        def operand(given: Earlier | Walk | Argument | Literal) -> tuple[Any, np.dtype[Any]]:
            if isinstance(given, Earlier):
                return results[given.number]
            dtype = np.dtype(given.dtype)
            if isinstance(given, Literal):
                return numbers.constant(self.code, dtype, given.value, self.lanes), dtype
            if isinstance(given, Argument):
                return self.scalar(given).splat(self.lanes), dtype
            if given.inner == (0,):
                return memory.parts_of(memory.load(starts[given], dtype))[0].splat(self.lanes), dtype
            return vectors.load(memory.element_at(starts[given], column, dtype), 1, dtype), dtype

        for operation, operands, name in self.kernel.epilogue:
            values, dtypes = zip(*map(operand, operands))
            results.append((self.apply(operation, dtypes, np.dtype(name), values), np.dtype(name)))
        for number, walk in self.kernel.targets:
            value, dtype = results[number]
            vectors.store(memory.element_at(starts[walk], column, dtype), 1, value, dtype)


def _arguments_in(part: Any) -> list[Argument]:
    if isinstance(part, Argument):
        return [part]
    return [found for each in part for found in _arguments_in(each)] if isinstance(part, tuple) else []
