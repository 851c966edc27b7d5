"""The kernel of a product or a convolution. A task is a block of rows by a strip of the packed operand."""

import math
from typing import Any

import numpy as np

from fusile.analysis.costs import cost
from fusile.codegen.microkernels import addressed
from fusile.codegen.microkernels.writing import (
    ceiling_quotient,
    choose,
    even_share,
    prefetch,
    quotient,
    while_,
)
from fusile.dialects.ukernel import BRGEMM
from fusile.lowlevel.code import I64, PTR, VOID, Value, declare, vector
from fusile.lowlevel.machines import CACHE_LINE, Machine
from fusile.targets.cpu import memory
from fusile.targets.cpu.tiles.describing import Kernel
from fusile.targets.cpu.tiles.rows import MOST_ADDRESSES, Rows

_MOST_ROWS = 192  # of a block
_UNROLLED_COST = 12  # of an epilogue that is written out for each vector of a tile's row


def tiles_of(kernel: Kernel, machine: Machine) -> list[addressed.Tile]:
    """The register tiles that the kernel calls, the tallest first."""
    if kernel.by_lane or kernel.packed is None:
        return []
    vectors = kernel.tile[0] * np.dtype(kernel.dtype).itemsize // machine.vector_bytes
    return [
        addressed.Tile(kernel.left.dtype, kernel.packed.dtype, kernel.dtype, height, vectors)
        for height in addressed.heights(vectors, machine)
    ]


class Products(Rows):
    def __init__(self, module: Any, kernel: Kernel, machine: Machine) -> None:
        super().__init__(module, kernel, machine)
        assert kernel.packed is not None
        self.packed, self.tiles, (self.width, self.per_word) = (
            kernel.packed,
            tiles_of(kernel, machine),
            kernel.tile,
        )
        self.height, self.vectors = self.tiles[0][-2:]
        self.step_bytes = self.width * self.per_word * np.dtype(kernel.packed.dtype).itemsize
        self.most_steps = machine.l2_bytes // 8 // self.step_bytes
        rows, depth, columns = kernel.likely
        window = self.taps if kernel.kind == BRGEMM else 1  # other taps are strips of one row
        row_bytes = depth * self.taps // window * np.dtype(kernel.left.dtype).itemsize
        self.shares_rows = not any(
            step != 0 for walk in (kernel.left, *dict(kernel.inside)) for step in walk.batch
        )
        if self.shares_rows:
            columns *= math.prod(each for each in kernel.batch if isinstance(each, int))
        # Each thread then reads only its own share of the larger operand.
        self.by_columns = rows < window * columns and rows * row_bytes <= machine.l2_bytes // 2
        most = min(_MOST_ROWS, MOST_ADDRESSES // self.taps, max(48, machine.l2_bytes // 3 // row_bytes))
        self.most_rows = max(1, most // self.height) * self.height

    def write(self) -> None:
        kernel = self.kernel
        strips = ceiling_quotient(self.size(kernel.columns), self.width)
        work = strips * self.vectors * (quotient(self.size(kernel.depth), self.per_word) * self.taps + 4)
        size = self.share_out(self.height, self.most_rows, strips, work)
        code, rows, batches = self.code, self.product(kernel.rows), self.product(kernel.batch)
        strips, blocks = ceiling_quotient(self.size(kernel.columns), self.width), ceiling_quotient(rows, size)
        self.table = code.stack(PTR, self.most_rows * self.taps + 1, CACHE_LINE)
        self.kind = vector(memory.stored_type(self.dtype), self.lanes)
        self.sums = code.stack(self.kind, self.most_rows * self.vectors + 1, CACHE_LINE)
        padding, listed = self.padding(), code.variable(code.word(-1))
        with code.range(*code.arguments[1:]) as task:
            if self.by_columns:
                member, strip, block = self.digits(task, strips, blocks)
            else:
                block, member, strip = self.digits(task, batches, strips)
            batch, first = self.coordinates(member, kernel.batch), block * size
            count = size.min(rows - first)
            with code.when(listed.get().ne(key := block if self.shares_rows else block * batches + member)):
                listed.set(key)
                # The last row repeats, to fill its tile.
                with code.range(0, ceiling_quotient(count, self.height) * self.height) as row:
                    self.list_addresses(
                        self.table.at(row * self.taps, PTR), batch, first + row.min(count - 1), padding
                    )
            self._strip(batch, first, count, strip)
        code.ret(0)

    def _strip(self, batch: list[Value], first: Value, count: Value, strip: Value) -> None:
        """Deep sums go in pieces, so that each stays in cache for all the rows."""
        code, depth = self.code, self.size(self.kernel.depth)
        words, whole = ceiling_quotient(depth, self.per_word), quotient(depth, self.per_word)
        piece = even_share(words.max(1), self.most_steps, 1)
        taps = even_share(code.word(self.taps), quotient(code.word(self.most_steps), words.max(1)).max(1), 1)
        start = self.address(self.packed, batch, first, []).at(strip * words * (self.taps * self.step_bytes))
        ahead_step = ceiling_quotient(code.word(self.step_bytes), ceiling_quotient(count, self.height))
        with code.range(0, self.taps, taps) as tap, code.range(0, words.max(1), piece) as word:
            own_taps, steps = taps.min(self.taps - tap), piece.min(whole - word)
            ends_run, b = word + piece >= words, start.at((tap * words + word) * self.step_bytes)
            is_first, is_last = (tap | word).eq(0), ends_run & (tap + taps >= self.taps)
            length = own_taps * piece.min(words - word)
            row, ahead = code.variable(code.word(0)), code.variable(b.at(length * self.step_bytes))
            with while_(code, lambda: row.get() < count):
                left = count - row.get()
                sums = self.sums.at(choose(is_first & is_last, 0, row.get()) * self.vectors, self.kind)
                with code.when(is_last), code.range(0, left.min(self.height)) as inner:
                    self._prefetch_row(batch, first + row.get() + inner, strip)
                code.call_pointer(
                    self.tile_for(left), VOID, self.table.at(row.get() * self.taps + tap, PTR), b, sums,
                    ahead.get(), own_taps, code.word(self.taps), word, steps,
                    choose(ends_run, depth - whole * self.per_word, 0), choose(is_first, 0, 1), ahead_step,
                )  # fmt: skip
                with code.when(is_last), code.range(0, left.min(self.height)) as inner:
                    self.finish_row(
                        sums.at(inner * self.vectors, self.kind), batch, first + row.get() + inner, strip
                    )
                ahead.set(ahead.get().at(length * ahead_step))
                row.set(row.get() + self.height)

    def tile_for(self, rows: Value) -> Value:
        """The shortest register tile that has so many rows, or else the tallest."""
        code = self.code
        found, *shorter = (
            code.address_of(declare(code.module, each.symbol, VOID, [PTR] * 4 + [I64] * 7))
            for each in self.tiles
        )
        for each, address in zip(self.tiles[1:], shorter):
            found = (rows <= each.height).select(address, found)
        return found

    def _prefetch_row(self, batch: list[Value], row: Value, strip: Value) -> None:
        """What the epilogue touches arrives while the tile is summed."""
        for walk, start in self.starts(batch, row).items():
            if walk.row != 0 and walk.inner != (0,):
                size = self.width * np.dtype(walk.dtype).itemsize
                for offset in range(0, size, CACHE_LINE):
                    prefetch(start.at(strip * size + offset))

    def finish_row(self, sums: Value, batch: list[Value], row: Value, strip: Value) -> None:
        code, kernel, lanes = self.code, self.kernel, self.lanes
        starts, column = self.starts(batch, row), strip * self.width
        is_even = isinstance(kernel.columns, int) and kernel.columns % self.width == 0
        if (
            is_even
            and sum(cost(step.operation, np.dtype(step.dtype)) for step in kernel.epilogue) <= _UNROLLED_COST
        ):
            for place in range(self.vectors):
                self.finish(sums.at(place, self.kind).load(self.kind), starts, column + place * lanes, None)
            return
        left = self.size(kernel.columns) - column
        is_whole = isinstance(kernel.columns, int) and kernel.columns % lanes == 0
        with code.range(0, self.width if is_even else left.min(self.width), lanes) as lane:
            vector_of_sums = memory.element_at(sums, lane, self.dtype).load(self.kind)
            self.finish(vector_of_sums, starts, column + lane, None if is_whole else (left - lane).min(lanes))
