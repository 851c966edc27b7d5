"""A product on one thread: cache blocking, and the choice of what to pack.

    i32 serial(a, b, c, m, n, k, a_row, a_col, b_row, b_col, c_row, k_block, accumulate, diagonal)

It computes one product, or adds it to C; m, n and k are positive. Each element of C is summed in
order within blocks of `k_block`, and the blocks are added in order. Nothing else that is decided here
changes a bit of the result, so callers may cut M and N as they please.
"""

from dataclasses import dataclass
from typing import Any

from fusile.codegen.microkernels.arithmetic import Arithmetic
from fusile.codegen.microkernels.writing import (
    CACHE_LINE,
    call,
    choose,
    even_share,
    function,
    magnitude,
    quotient,
    remainder,
    round_down,
    round_up,
    while_,
)
from fusile.lowlevel.code import I1, I8, I32, PTR, VOID, Value

STACK_BYTES = 32 * 1024  # scratch up to this size spares small products the pool's lock
STRIPS_AT_ONCE = 16  # of A, packed just before they are used
FEW_STRIPS = 3  # so few passes over B do not repay packing it


@dataclass(frozen=True)
class Strips:
    """An operand of "block": where it starts, and the words between its rows, steps and strips."""

    data: Value
    row: Value | int
    step: Value | int
    strip: Value | int

    def unless(self, condition: Value, other: "Strips") -> "Strips":
        return Strips(
            condition.select(other.data, self.data),
            choose(condition, other.row, self.row),
            choose(condition, other.step, self.step),
            choose(condition, other.strip, self.strip),
        )


def packed_lhs(math: Arithmetic, data: Value, steps: Value) -> Strips:
    return Strips(data, 1, math.tile_rows, steps * math.tile_rows)


def packed_rhs(math: Arithmetic, data: Value, steps: Value) -> Strips:
    return Strips(data, 1, math.tile_words, steps * math.tile_words)


def unpacked_lhs(math: Arithmetic, data: Value, a_row: Value, a_col: Value) -> Strips:
    return Strips(data, a_row * math.parts, a_col, a_row * (math.parts * math.tile_rows))


def lhs_unreadable(math: Arithmetic, a_col: Value) -> Value:
    """Whether the register tiles cannot read A where it lies."""
    if math.parts == 2:
        return a_col.ne(1)
    return a_col.code.const(I1, math.needs_conversion)


def spans_l1(math: Arithmetic, stride: Value, count: Value) -> Value:
    """Whether so many strided reads may evict each other from L1."""
    return magnitude(stride) * count * math.operand_bytes > math.machine.l1_bytes


def streams_rhs(math: Arithmetic, m: Value, k: Value, b_row: Value, b_col: Value) -> Value:
    """Whether a large B is read where it lies, because A has so few rows."""
    if math.needs_conversion or math.parts == 2:
        return m.code.const(I1, 0)
    large = magnitude(b_row) * k.min(math.k_block) * math.operand_bytes > 2 * math.machine.l1_bytes
    return (m <= FEW_STRIPS * math.tile_rows) & b_col.eq(1) & large


def call_block(
    math: Arithmetic,
    a: Strips,
    b: Strips,
    c: Value,
    shape: tuple[Value | int, Value | int, Value],
    c_row: Value | int,
    accumulate: Value,
    diagonal: Value | int,
) -> None:
    """`shape` is rows, columns and steps. Columns and `c_row` are in elements."""
    rows, columns, steps = shape
    call(
        c.code, math.routine.sibling("block").symbol, VOID, a.data, b.data, c,
        rows, columns * math.parts, steps, a.row, a.step, a.strip, b.step, b.strip,
        c_row * math.parts, accumulate, diagonal * math.parts,
    )  # fmt: skip


def columns_in_l2(math: Arithmetic, steps: Value) -> Value:
    """How many packed columns of B fill half of L2."""
    strip_bytes = steps * (math.tile_words * math.word_bytes)
    return quotient(steps.like(math.machine.l2_bytes // 2), strip_bytes).max(1) * math.tile_columns


def write_serial(module: Any, math: Arithmetic) -> None:
    code = function(module, math.routine.symbol, I32, 3, 11)
    a, b, c, m, n, k, a_row, a_col, b_row, b_col, c_row, k_block, accumulate, diagonal = code.arguments
    routine = math.routine
    most_k = k_block.min(k)
    most_steps = math.steps(most_k)
    most_columns = even_share(n, columns_in_l2(math, most_steps), math.tile_columns)
    rows_at_once = STRIPS_AT_ONCE * math.tile_rows

    pack_a = lhs_unreadable(math, a_col) | (a_col.ne(1) & spans_l1(math, a_col, most_k))
    few_rows = m <= FEW_STRIPS * math.tile_rows
    ragged = remainder(n, math.lanes).ne(0)
    pack_b = b_col.ne(1) | (~few_rows & (ragged | spans_l1(math, b_row, most_k)))
    if math.needs_conversion or math.parts == 2:
        pack_b = pack_b.like(1)

    # Packed rows of A are kept only if further blocks of B will need them.
    keep_a = pack_a & ((n > most_columns) | (ragged & ~pack_b))
    a_words = choose(pack_a, round_up(choose(keep_a, m, m.min(rows_at_once)), math.tile_rows), 0) * most_steps
    b_words = choose(pack_b, most_columns * math.parts, math.tile_words) * most_steps
    b_bytes = round_up(b_words * math.word_bytes, CACHE_LINE)
    scratch_bytes = b_bytes + a_words * math.word_bytes
    pooled = scratch_bytes > STACK_BYTES
    scratch = code.variable(code.stack(I8, STACK_BYTES, CACHE_LINE))
    with code.when(pooled):
        scratch.set(code.call("fusile_scratch", PTR, scratch_bytes))
        with code.when(scratch.get().eq(0), likely=False):
            code.ret(1)
    b_scratch, a_scratch = scratch.get(), scratch.get().at(b_bytes)

    with code.range(0, k, k_block) as first_k:
        depth = (k - first_k).min(k_block)
        steps = math.steps(depth)
        column = code.variable(code.word(0))
        with while_(code, lambda: column.get() < n):
            first_column = column.get()
            columns = (n - first_column).min(most_columns)
            # Vector loads would overrun an unpacked B in its last strip, so that strip is packed.
            overruns = ~pack_b & remainder(columns, math.lanes).ne(0)
            columns = choose(
                overruns & (columns > math.tile_words), round_down(columns, math.tile_words), columns
            )
            packing = pack_b | remainder(columns, math.lanes).ne(0)
            b_block = b.at((first_k * b_row + first_column * b_col) * math.operand_bytes)
            with code.when(packing):
                code.call(
                    routine.sibling("pack_rhs").symbol, VOID, b_block, b_scratch, depth, columns, b_row, b_col
                )
            rhs = Strips(b_block, 1, b_row, math.tile_words).unless(
                packing, packed_rhs(math, b_scratch, steps)
            )

            with code.range(0, m, rows_at_once) as first_row:
                rows = (m - first_row).min(rows_at_once)
                a_block = a.at((first_row * a_row + first_k * a_col) * math.operand_bytes)
                a_packed = a_scratch.at(choose(keep_a, first_row * steps, 0), math.word)
                with code.when(pack_a & first_column.eq(0)):
                    code.call(
                        routine.sibling("pack_lhs").symbol, VOID, a_block, a_packed, rows, depth, a_row, a_col
                    )
                lhs = unpacked_lhs(math, a_block, a_row, a_col).unless(
                    pack_a, packed_lhs(math, a_packed, steps)
                )
                c_block = c.at((first_row * c_row + first_column) * math.result_bytes)
                shift = diagonal + first_row - first_column
                call_block(
                    math, lhs, rhs, c_block, (rows, columns, steps), c_row, accumulate | first_k, shift
                )
            column.set(first_column + columns)

    with code.when(pooled):
        code.call("fusile_free_scratch", VOID, b_scratch)
    code.ret(0)
