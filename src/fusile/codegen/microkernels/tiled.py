"""Products on operands that the caller has packed.

    void mmt4d(lhs, rhs, out, m1, n1, k1, accumulate)
    void unpack(out, c, m, n, c_row)
    void panel(a, rhs, c, m, n, k, a_row, a_col, c_row)

`lhs` and `rhs` come from "pack_lhs" and "pack_rhs", and `out` is [M1, N1, M0, N0]. "panel" multiplies
a few unpacked rows by a whole packed B, straight into a row-major C: the step of a fused pipeline.
All run on the calling thread and allocate nothing.
"""

from typing import Any

from fusile.codegen.microkernels.arithmetic import Arithmetic, size_of
from fusile.codegen.microkernels.packing import call_pack
from fusile.codegen.microkernels.strips import (
    call_block,
    columns_in_l2,
    packed_lhs,
    packed_rhs,
    should_pack_lhs,
    unpacked_lhs,
)
from fusile.codegen.microkernels.writing import (
    choose,
    even_share,
    function,
    quotient,
    remainder,
    zero_rows,
)
from fusile.lowlevel.code import I1, VOID, vector
from fusile.lowlevel.machines import CACHE_LINE

PANEL_STRIPS = 4  # of A that "panel" packs at a time, on the stack


def write_mmt4d(module: Any, math: Arithmetic) -> None:
    code = function(module, math.routine.symbol, VOID, 3, 4)
    lhs, rhs, out, m1, n1, k1, accumulate = code.arguments
    steps, most_steps = k1 * math.parts, math.machine.product_tile.k_block
    # An empty K still makes one pass, to store its zeros.
    with code.range(0, steps.max(1), most_steps) as step, code.range(0, m1) as i, code.range(0, n1) as j:
        call_block(
            math,
            packed_lhs(math, lhs.at((i * steps + step) * math.tile_rows, math.word), steps),
            packed_rhs(math, rhs.at((j * steps + step) * math.tile_words, math.word), steps),
            out.at((i * n1 + j) * (math.tile_rows * math.tile_words), math.total),
            math.tile_columns,
            (math.tile_rows, math.tile_columns, (steps - step).min(most_steps)),
            accumulate | step,
        )
    code.ret()


def write_unpack(module: Any, math: Arithmetic) -> None:
    code = function(module, math.routine.symbol, VOID, 2, 3)
    out, c, m, n, c_row = code.arguments
    words, align = n * math.parts, size_of(math.total)
    tile_words = math.tile_rows * math.tile_words
    whole, ragged = quotient(words, math.tile_words), remainder(words, math.tile_words)
    n1 = whole + choose(ragged.ne(0), 1, 0)
    with code.range(0, m) as row:
        offset = quotient(row, math.tile_rows) * n1 * tile_words
        source = out.at(offset + remainder(row, math.tile_rows) * math.tile_words, math.total)
        target = c.at(row * c_row * math.parts, math.total)
        with code.range(0, whole) as j:
            line = source.at(j * tile_words, math.total).load(vector(math.total, math.tile_words), align)
            target.at(j * math.tile_words, math.total).store(line, align)
        ends = target.at(whole * math.tile_words, math.total), source.at(whole * tile_words, math.total)
        code.call("llvm.memcpy.p0.p0.i64", VOID, *ends, ragged * align, code.const(I1, 0))
    code.ret()


def write_panel(module: Any, math: Arithmetic) -> None:
    code = function(module, math.routine.symbol, VOID, 3, 6)
    a, rhs, c, m, n, k, a_row, a_col, c_row = code.arguments
    with code.when(k.min(n) <= 0, likely=False):
        zero_rows(c, m, n, c_row, math.result_bytes)
        code.ret()
    k_block = even_share(k, math.k_block, math.depth)
    all_steps = math.steps(k)
    pack_a = should_pack_lhs(math, a_col, k_block)
    packed_rows = PANEL_STRIPS * math.tile_rows
    a_packed = code.stack(math.word, packed_rows * math.machine.product_tile.k_block, CACHE_LINE)
    most_rows = choose(pack_a, packed_rows, m)
    most_columns = even_share(n, columns_in_l2(math, math.steps(k_block)), math.tile_columns)

    with (
        code.range(0, n, most_columns) as column,
        code.range(0, k, k_block) as first_k,
        code.range(0, m, most_rows) as row,
    ):
        rows, columns, depth = most_rows.min(m - row), most_columns.min(n - column), k_block.min(k - first_k)
        steps = math.steps(depth)
        a_block = a.at((row * a_row + first_k * a_col) * math.operand_bytes)
        with code.when(pack_a):
            call_pack(math, "pack_lhs", a_block, a_packed, rows, depth, a_row, a_col)
        lhs = unpacked_lhs(math, a_block, a_row, a_col).unless(pack_a, packed_lhs(math, a_packed, steps))
        b_block = rhs.at(column * math.parts * all_steps + math.steps(first_k) * math.tile_words, math.word)
        c_block = c.at((row * c_row + column) * math.result_bytes)
        b_strips = packed_rhs(math, b_block, all_steps)
        call_block(math, lhs, b_strips, c_block, c_row, (rows, columns, steps), first_k)
    code.ret()
