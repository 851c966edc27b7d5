"""How other routines describe their operands to "block", and call it."""

from dataclasses import dataclass

from fusile.codegen.microkernels.arithmetic import Arithmetic
from fusile.codegen.microkernels.writing import call, choose, magnitude, quotient, remainder
from fusile.lowlevel.code import I1, PTR, VOID, Value

NO_DIAGONAL = -(1 << 60)


@dataclass(frozen=True)
class Strips:
    """Where an operand starts, and the words between its rows, its steps and its strips."""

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


@dataclass(frozen=True)
class Lookahead:
    """Memory to prefetch while multiplying: where it starts, and the bytes to move on per step and tile."""

    data: Value
    step: Value | int
    tile: Value | int


def packed_lhs(math: Arithmetic, data: Value, steps: Value) -> Strips:
    return Strips(data, 1, math.tile_rows, steps * math.tile_rows)


def packed_rhs(math: Arithmetic, data: Value, steps: Value) -> Strips:
    return Strips(data, 1, math.tile_words, steps * math.tile_words)


def unpacked_lhs(math: Arithmetic, data: Value, a_row: Value, a_col: Value) -> Strips:
    return Strips(data, a_row * math.parts, a_col, a_row * (math.parts * math.tile_rows))


def unpacked_rhs(math: Arithmetic, data: Value, b_row: Value) -> Strips:
    return Strips(data, 1, b_row, math.tile_words)


def spans_l1(math: Arithmetic, stride: Value, count: Value) -> Value:
    """Whether so many strided reads may evict each other from L1."""
    return magnitude(stride) * count * math.operand_bytes > math.machine.l1_bytes


def overruns(math: Arithmetic, columns: Value) -> Value:
    """Whether the tiles' vector loads reach past so many columns of B. Narrow tiles may have masks."""
    masked = math.tile_words - math.lanes if math.has_masks else 0
    return remainder(columns, math.lanes).ne(0) & (remainder(columns, math.tile_words) > masked)


def should_pack_lhs(math: Arithmetic, a_col: Value, k: Value) -> Value:
    if math.needs_conversion:
        return k.code.const(I1, 1)
    return a_col.ne(1) if math.parts == 2 else a_col.ne(1) & spans_l1(math, a_col, k)


def columns_in_l2(math: Arithmetic, steps: Value) -> Value:
    """How many packed columns of B fit in L2, beside what streams through it."""
    strip_bytes = steps * (math.tile_words * math.word_bytes)
    return quotient(steps.like(math.machine.l2_bytes * 3 // 8), strip_bytes).max(1) * math.tile_columns


def call_block(
    math: Arithmetic,
    a: Strips,
    b: Strips,
    c: Value,
    c_row: Value | int,
    shape: tuple[Value | int, Value | int, Value],
    accumulate: Value | int,
    diagonal: Value | int = NO_DIAGONAL,
    ahead: Lookahead | None = None,
) -> None:
    """`shape` is rows, columns and steps. Columns, `c_row` and `diagonal` are in elements."""
    rows, columns, steps = shape
    ahead = ahead or Lookahead(c.code.const(PTR, 0), 0, 0)
    call(
        c.code, math.routine.sibling("block").symbol, VOID, a.data, b.data, c, ahead.data,
        rows, columns * math.parts, steps, a.row, a.step, a.strip, b.step, b.strip,
        c_row * math.parts, accumulate, diagonal * math.parts, ahead.step, ahead.tile,
    )  # fmt: skip
