"""Accumulators for loops that fold values in any grouping.

Floating-point sums are formed in short blocks, and the blocks are added with compensation, so the error
does not grow with the length.
"""

import numpy as np

from fusile.codegen import math
from fusile.codegen.math import Number
from fusile.operations import DType, identity
from fusile.targets.cpu import memory
from fusile.targets.cpu.emitter import Emitter, Slot

BLOCK_TRIPS = 16


def combine(emitter: Emitter, name: str, dtype: DType, left: Number, right: Number) -> Number:
    return emitter.apply(name, (dtype, dtype), dtype, [left, right])


def narrowed(emitter: Emitter, name: str, dtype: DType, number: Number, lanes: int) -> Number:
    """Fold a vector's halves together until `lanes` are left."""
    while (half := memory.parts_of(number)[0].lanes // 2) >= lanes:
        halves = [
            memory.from_parts([part.shuffle(range(start, start + half)) for part in memory.parts_of(number)])
            for start in (0, half)
        ]
        number = combine(emitter, name, dtype, *halves)
    return number


class Accumulator:
    def __init__(self, emitter: Emitter, description: str, initial: Number, *, compensated: bool) -> None:
        self.emitter, (self.name, dtype) = emitter, description.split()
        self.dtype: DType = np.dtype(dtype)
        self.lanes = memory.parts_of(initial)[0].lanes
        self.total = Slot(emitter.code, self.dtype, self.lanes)
        self.total.set(initial)
        self.error = self.fresh(self.lanes) if compensated and is_inexact_sum(description) else None

    def fresh(self, lanes: int) -> Slot:
        slot = Slot(self.emitter.code, self.dtype, lanes)
        slot.set(math.constant(self.emitter.code, self.dtype, identity(self.name, self.dtype), lanes))
        return slot

    def add_block(self, *parts: Number) -> None:
        while half := len(parts) // 2:
            pairs = zip(parts, parts[half:])
            parts = tuple(combine(self.emitter, self.name, self.dtype, *pair) for pair in pairs)
        block, old = narrowed(self.emitter, self.name, self.dtype, parts[0], self.lanes), self.total.get()
        new = combine(self.emitter, self.name, self.dtype, old, block)
        self.total.set(new)
        if self.error is not None:  # Knuth's two-sum
            sums = zip(*map(memory.parts_of, (self.error.get(), old, block, new)))
            self.error.set(
                memory.from_parts([e + ((a - (s - (s - a))) + (b - (s - a))) for e, a, b, s in sums])
            )

    def settle(self) -> None:
        """Fold the error in, unless the sum is not finite and the error therefore NaN."""
        if self.error is not None:
            parts = zip(memory.parts_of(self.total.get()), memory.parts_of(self.error.get()))
            self.total.set(
                memory.from_parts([error.eq(error).select(total + error, total) for total, error in parts])
            )


def is_inexact_sum(description: str) -> bool:
    name, dtype = description.split()
    return name == "add" and dtype in ("float32", "float64", "complex64", "complex128")
