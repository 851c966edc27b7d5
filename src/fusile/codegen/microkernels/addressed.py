"""The register tile of "mmt4d" and "brgemm" on a packed right operand, for rows that lie anywhere.

    void tile(addresses, b, c, ahead, taps, row_addresses, first, steps, tail, accumulate, ahead_step)

Row `i` has a run of terms for each tap, at `addresses[i * row_addresses + tap]`, so windows need no copy.
Of each run it takes `steps` words from word `first` on, and then `tail` elements that fill no word. `b` is a
strip of the packed operand, and `c` a dense tile. Each step prefetches from `ahead`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fusile.codegen.microkernels.arithmetic import Arithmetic
from fusile.codegen.microkernels.routine import Routine
from fusile.codegen.microkernels.writing import function, prefetch
from fusile.lowlevel.code import I8, I32, PTR, VOID, Value, Variable, new_module, vector
from fusile.lowlevel.machines import Machine
from fusile.operations import DType

_TALLEST = 12  # each row's address takes a general register
_INT8, _UINT8, _INT16 = map(np.dtype, ("int8", "uint8", "int16"))


class Factors(NamedTuple):
    """The types that one instruction multiplies, and how many terms it sums into a lane."""

    left: DType
    right: DType
    depth: int


def factors_for(left: DType, right: DType, total: DType, machine: Machine) -> Factors:
    if total.kind == "f":
        return Factors(total, total, 1)
    if (left, right) == (_UINT8, _INT8) and machine.vector_bytes == 64 and "avx512vnni" in machine.features:
        return Factors(left, right, 4)
    common = _INT8 if left == right == _INT8 and machine.product_tile.byte_depth == 4 else _INT16
    return Factors(common, common, Arithmetic(Routine("block", common.name, total.name), machine).depth)


def heights(vectors: int, machine: Machine) -> list[int]:
    """The tallest tile of this width, and shorter ones for the last rows."""
    usual = machine.product_tile
    tallest = min(_TALLEST, usual.rows * usual.vectors // vectors)
    return sorted({tallest, -(-2 * tallest // 3), -(-tallest // 3)}, reverse=True)


def strip_width(columns: int, total: DType, machine: Machine) -> int:
    """The widest strip that wastes little on padding. Narrower tiles load more for each multiplication."""
    lanes, usual = machine.vector_bytes // total.itemsize, machine.product_tile.vectors
    most = usual + (machine.vector_bytes == 64)  # its registers hold a wider tile too

    def cost(vectors: int) -> float:
        return (
            -(-columns // (vectors * lanes))
            * vectors
            * (1.3 if vectors == 1 else 1 + 0.03 * abs(usual - vectors))
        )

    return min(range(most, 0, -1), key=cost) * lanes


class Tile(NamedTuple):
    left: str
    right: str
    total: str
    height: int
    vectors: int

    @property
    def symbol(self) -> str:
        return "fusile_tile_{}_{}_{}_{}x{}".format(*self)


def source(tile: Tile, machine: Machine) -> str:
    module = new_module()
    _Writer(module, tile, machine).write()
    return str(module)


class _Writer:
    def __init__(self, module: object, tile: Tile, machine: Machine) -> None:
        self.tile, self.math = tile, Arithmetic(Routine("block", tile.right, tile.total), machine)
        self.code = function(module, tile.symbol, VOID, 4, 7)
        self.depth = 4 if tile.left != tile.right else self.math.depth
        self.word = I32 if self.depth > 1 else self.math.word
        kind = vector(self.math.total, self.math.lanes)
        self.sums = [[Variable(self.code, kind) for _ in range(tile.vectors)] for _ in range(tile.height)]

    def write(self) -> None:
        code, width = self.code, self.tile.vectors * self.math.lanes
        addresses, b, c, ahead, taps, row_addresses, first, steps, tail, accumulate, ahead_step = (
            code.arguments
        )
        totals = [total for row in self.sums for total in row]
        for total in totals:
            total.set(0)
        with code.when(accumulate.ne(0)):
            for place, total in enumerate(totals):
                total.set(c.at(place, total.type).load(total.type))
        strip, upcoming = code.variable(b), code.variable(ahead)
        with code.range(0, taps) as tap:
            rows = [addresses.at(row_addresses * row + tap, PTR).load(PTR) for row in range(self.tile.height)]
            with code.range(first, first + steps) as step:
                prefetch(upcoming.get(), near=False)
                upcoming.set(upcoming.get().at(ahead_step))
                self._step(strip.get(), (row.at(step, self.word).load(self.word, 1) for row in rows))
                strip.set(strip.get().at(width, self.word))
            if self.depth > 1:
                with code.when(tail.ne(0), likely=False):
                    self._step(
                        strip.get(), (self._last_word(row.at(first + steps, I32), tail) for row in rows)
                    )
                    strip.set(strip.get().at(width, self.word))
        for place, total in enumerate(totals):
            c.at(place, total.type).store(total.get())
        code.ret()

    def _last_word(self, start: Value, tail: Value) -> Value:
        """A run's last, partial word. Its spare lanes repeat an element, and meet the packed padding."""
        element = self.math.stored
        word = self.code.const(vector(element, self.depth), 0)
        for place in range(self.depth - 1):
            word = word.with_lane(place, start.at((tail - 1).min(place), element).load(element))
        return word.reinterpret(I32)

    def _step(self, b: Value, words: Iterable[Value]) -> None:
        lanes = self.math.lanes
        kind = vector(self.word, lanes)
        columns = [b.at(place, kind).load(kind, self.math.word_bytes) for place in range(self.tile.vectors)]
        for word, sums in zip(words, self.sums):
            spread = word.splat(lanes)
            for column, total in zip(columns, sums):
                total.set(self._multiply_add(total.get(), spread, column))

    def _multiply_add(self, total: Value, a: Value, b: Value) -> Value:
        if self.tile.left == self.tile.right:
            return self.math.multiply_add(total, a, b)
        unsigned, signed = (each.reinterpret(vector(I8, 64)) for each in (a, b))
        return self.code.call("llvm.x86.avx512.vpdpbusd.512", total.type, total, unsigned, signed)
