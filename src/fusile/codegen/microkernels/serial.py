"""A product on one thread: cache blocking, and the choice of what to pack and prefetch.

    i32 serial(a, b, c, m, n, k, a_row, a_col, b_row, b_col, c_row, k_block, accumulate, diagonal, polled)

It computes one product, or adds it to C; m, n and k are positive. Each element of C is summed in
order within blocks of `k_block`, and the blocks are added in order. Nothing else that is decided here
changes a bit of the result, so callers may cut M and N as they please.

The result is 0, or 1 if memory ran out. Unless `polled` is 0, it is the address of the program's call, and a
signal may stop the product half done, with `Status.RAISED`.
"""

from typing import Any

from fusile.codegen.microkernels import strips
from fusile.codegen.microkernels.arithmetic import Arithmetic
from fusile.codegen.microkernels.packing import call_pack
from fusile.codegen.microkernels.strips import NO_DIAGONAL, Lookahead, Strips
from fusile.codegen.microkernels.writing import (
    ceiling_quotient,
    choose,
    compile_hastily,
    even_share,
    function,
    remainder,
    round_down,
    round_up,
    while_,
)
from fusile.lowlevel.code import I8, I32, PTR, VOID, Value
from fusile.lowlevel.machines import CACHE_LINE
from fusile.runtime.signature import Status

STACK_BYTES = 32 * 1024  # scratch up to this size spares small products the pool's lock
STRIPS_AT_ONCE = 32  # of A, packed just before they are used
POLLED_TERMS = 1 << 20  # in a block; with fewer, the product takes no longer than reading its operands
STREAM_AHEAD_BYTES = 256
ALIASING_BYTES = 4096  # addresses this far apart compete for one set of L1

Pair = tuple[Value, Value]  # rows, then columns


def has_few_rows(math: Arithmetic, m: Value) -> Value:
    """Whether there are too few passes over B to repay packing it."""
    return m < 2 * math.tile_rows


class _Serial:
    def __init__(self, module: Any, math: Arithmetic) -> None:
        self.math, self.code = math, function(module, math.routine.symbol, I32, 3, 12)
        self.a, self.b, self.c, self.m, self.n, self.k, *rest = self.code.arguments
        self.a_row, self.a_col, self.b_row, self.b_col, self.c_row, *rest = rest
        self.k_block, self.accumulate, self.diagonal, self.polled = rest

        most_k = self.k_block.min(self.k)
        self.most_steps = math.steps(most_k)
        self.most_columns = even_share(self.n, strips.columns_in_l2(math, self.most_steps), math.tile_columns)
        self.most_rows = STRIPS_AT_ONCE * math.tile_rows

        ragged = remainder(self.n, math.lanes).ne(0)
        is_narrow = (self.n < math.lanes) & ~strips.overruns(math, self.n)  # packing would spread it out
        awkward = (ragged & ~is_narrow) | strips.spans_l1(math, self.b_row, most_k)
        self.pack_b = self.b_col.ne(1) | (awkward & ~has_few_rows(math, self.m)) | int(not math.is_native)
        aliased = remainder(self.a_row * math.operand_bytes, ALIASING_BYTES).eq(0) & (self.a_row.ne(0))
        reused = (self.n > 2 * self.most_columns) & ~has_few_rows(math, self.m)
        self.pack_a = strips.should_pack_lhs(math, self.a_col, most_k) | (aliased & reused)
        # Packed rows of A are kept only if further blocks of B will need them.
        self.keep_a = (self.n > self.most_columns) | (strips.overruns(math, self.n) & ~self.pack_b)

    def write(self) -> None:
        code, math = self.code, self.math
        compile_hastily(code)
        a_rows = round_up(choose(self.keep_a, self.m, self.m.min(self.most_rows)), math.tile_rows)
        b_words = choose(self.pack_b, self.most_columns * math.parts, math.tile_words)
        step_bytes = self.most_steps * math.word_bytes
        b_bytes = round_up(b_words * step_bytes, CACHE_LINE)
        scratch_bytes = b_bytes + choose(self.pack_a, a_rows * step_bytes, 0)
        scratch = code.variable(code.stack(I8, STACK_BYTES, CACHE_LINE))
        with code.when(scratch_bytes > STACK_BYTES):
            scratch.set(code.call("fusile_scratch", PTR, scratch_bytes))
            with code.when(scratch.get().eq(0), likely=False):
                code.ret(1)
        status, done = code.variable(code.const(I32, Status.RAISED)), code.block()
        with code.range(0, self.k, self.k_block) as first_k:
            self._multiply_k_block(first_k, scratch.get().at(b_bytes), scratch.get(), done)
        status.set(0)
        code.continue_at(done)
        with code.when(scratch_bytes > STACK_BYTES):
            code.call("fusile_free_scratch", VOID, scratch.get())
        code.ret(status.get())

    def _multiply_k_block(self, first_k: Value, a_scratch: Value, b_scratch: Value, interrupted: Any) -> None:
        code, math = self.code, self.math
        depth = (self.k - first_k).min(self.k_block)
        following = code.variable(code.word(0))
        with while_(code, lambda: following.get() < self.n):
            column = following.get()
            columns = (self.n - column).min(self.most_columns)
            # Vector loads would overrun an unpacked B in its last strip, so that strip goes apart, packed.
            overruns = ~self.pack_b & strips.overruns(math, columns) & (columns > math.tile_words)
            columns = choose(overruns, round_down(columns, math.tile_words), columns)
            following.set(column + columns)
            rhs = self._rhs(first_k, depth, column, columns, b_scratch)
            with code.range(0, self.m, self.most_rows) as row:
                rows = (self.m - row).min(self.most_rows)
                lhs = self._lhs(row, rows, first_k, depth, a_scratch, fresh=column.eq(0))
                ahead = self._ahead(row, column, columns, first_k, depth)
                c = self.c.at((row * self.c_row + column) * math.result_bytes)
                shape, diagonal = (rows, columns, math.steps(depth)), self.diagonal + row - column
                accumulate = self.accumulate | first_k
                strips.call_block(math, lhs, rhs, c, self.c_row, shape, accumulate, diagonal, ahead)
                with code.when(self.polled.ne(0) & (rows * columns * depth >= POLLED_TERMS)):
                    self._poll(interrupted)

    def _poll(self, interrupted: Any) -> None:
        with self.code.when(self.code.call("fusile_poll", I32, self.polled.cast("inttoptr", PTR)).ne(0)):
            self.code.jump(interrupted)

    def _lhs_at(self, row: Value, k: Value) -> Value:
        return self.a.at((row * self.a_row + k * self.a_col) * self.math.operand_bytes)

    def _rhs_at(self, k: Value, column: Value) -> Value:
        return self.b.at((k * self.b_row + column * self.b_col) * self.math.operand_bytes)

    def _rhs(self, first_k: Value, depth: Value, column: Value, columns: Value, scratch: Value) -> Strips:
        math, block = self.math, self._rhs_at(first_k, column)
        pack = self.pack_b | strips.overruns(math, columns)
        with self.code.when(pack):
            call_pack(math, "pack_rhs", block, scratch, depth, columns, self.b_row, self.b_col)
        packed = strips.packed_rhs(math, scratch, math.steps(depth))
        return strips.unpacked_rhs(math, block, self.b_row).unless(pack, packed)

    def _lhs(
        self, row: Value, rows: Value, first_k: Value, depth: Value, scratch: Value, fresh: Value
    ) -> Strips:
        math, steps = self.math, self.math.steps(depth)
        block = self._lhs_at(row, first_k)
        packed = scratch.at(choose(self.keep_a, row * steps, 0), math.word)
        with self.code.when(self.pack_a & fresh):
            call_pack(math, "pack_lhs", block, packed, rows, depth, self.a_row, self.a_col)
        unpacked = strips.unpacked_lhs(math, block, self.a_row, self.a_col)
        return unpacked.unless(self.pack_a, strips.packed_lhs(math, packed, steps))

    def _lines_ahead(
        self, start: Value, strides: Pair, extents: Pair, steps: Value, tiles: Value
    ) -> Lookahead:
        """Have each of `tiles` tiles fetch a contiguous line of a block, or several if they are adjacent."""
        by_rows, size = strides[1].eq(1), self.math.operand_bytes
        stride, length = by_rows.select(*strides), by_rows.select(extents[1], extents[0])
        each = choose(stride.eq(length), ceiling_quotient(by_rows.select(*extents), tiles), 1)
        step = ceiling_quotient(each * length * size, steps)
        return Lookahead(start, step.min(CACHE_LINE), each * stride * size)

    def _ahead(self, row: Value, column: Value, columns: Value, first_k: Value, depth: Value) -> Lookahead:
        """What to fetch behind these rows' multiplications, so that the next packing need not wait for it."""
        math, steps = self.math, self.math.steps(depth)
        passes = ceiling_quotient(self.m.min(self.most_rows), math.tile_rows)
        tiles = passes * ceiling_quotient(columns, math.tile_columns)
        tiles = choose(self.diagonal > NO_DIAGONAL, ceiling_quotient(tiles, 2), tiles)

        wraps = column + columns >= self.n
        next_b = self._rhs_at(choose(wraps, first_k + depth, first_k), choose(wraps, 0, column + columns))
        next_a = self._lhs_at(row + self.most_rows, first_k)
        fetch_b = row + 2 * self.most_rows > self.m
        fetch_a = self.pack_a & column.eq(0)
        lines = self._lines_ahead(
            fetch_b.select(next_b, fetch_a.select(next_a, 0)),
            (fetch_b.select(self.b_row, self.a_row), fetch_b.select(self.b_col, self.a_col)),
            (fetch_b.select(depth, self.most_rows), fetch_b.select(columns, depth)),
            steps,
            tiles,
        )
        # A large unpacked B is not fetched a block ahead but a few tiles ahead, along all of its rows.
        streamed = ~self.pack_b & strips.spans_l1(math, self.b_row, self.k) & has_few_rows(math, self.m)
        return Lookahead(
            streamed.select(self._rhs_at(first_k, column).at(STREAM_AHEAD_BYTES), lines.data),
            choose(streamed, self.b_row * math.operand_bytes, lines.step),
            choose(streamed, math.tile_columns * math.operand_bytes, lines.tile),
        )


def write_serial(module: Any, math: Arithmetic) -> None:
    _Serial(module, math).write()
