"""The cost model: how a product is cut into units of work.

Cuts along K change the rounding, so they depend on the operands alone. Cuts along M and N do not, and
follow the number of threads.
"""

from dataclasses import dataclass, fields
from typing import Self

from fusile.codegen.microkernels.arithmetic import Arithmetic
from fusile.codegen.microkernels.serial import has_few_rows
from fusile.codegen.microkernels.writing import (
    ceiling_quotient,
    choose,
    even_share,
    magnitude,
    quotient,
    round_up,
)
from fusile.lowlevel.code import I64, PTR, Code, Value

# Work is counted in vector multiply-adds, of which a core does about two a cycle.
WORK_PER_THREAD = 1 << 15  # less does not repay a launch
WORK_PER_SPARE_UNIT = 1 << 21  # units beyond one a thread even out the load, but pack more
MOST_UNITS_PER_THREAD = 2
TRIANGLE_UNITS_PER_THREAD = 4
WORK_PER_PRODUCT = 128  # calls and set-up, which is most of the time in a batch of tiny products
PACKING_COST = 16  # packing a row of A or a column of B costs about as much as multiplying it this often
MOST_ROWS = 3072  # bounds the scratch for packed A

LEAST_SPLIT_K = 1024
MOST_SPLITS = 64
MOST_PARTIAL_ELEMENTS = 1 << 18

STREAMED_K_BLOCK = 8  # so few rows of an unpacked B at a time that the prefetcher follows them all
MOST_STREAMED_BLOCKS = 64  # in a split: a longer chain of such short blocks would round worse than BLAS
MOST_STREAMED_PARTIAL_ELEMENTS = 1 << 22
LEAST_STREAMED_ROW_BYTES = 512
MOST_STREAMED_RESULT_BYTES = 1 << 16  # every block updates this part of C, so it must stay in cache

MOST_DOT_COLUMNS = 3
LEAST_DOT_K = 16
LEAST_SYMMETRIC_EXTENT = 32  # below this, in M or K, mirroring costs more than it saves


@dataclass
class Record:
    """Pointers and 64-bit integers that travel to the pool's threads through memory."""

    def save(self, code: Code) -> Value:
        slots = code.stack(I64, len(fields(self)))
        for index, field in enumerate(fields(self)):
            slots.at(index, I64).store(getattr(self, field.name))
        return slots

    @classmethod
    def load(cls, slots: Value) -> Self:
        return cls(
            *(
                slots.at(index, I64).load(PTR if field.name in ("a", "b", "c", "partials") else I64)
                for index, field in enumerate(fields(cls))
            )
        )


@dataclass
class Product(Record):
    """The arguments of "gemm"."""

    a: Value
    b: Value
    c: Value
    batch: Value
    m: Value
    n: Value
    k: Value
    a_batch: Value
    a_row: Value
    a_col: Value
    b_batch: Value
    b_row: Value
    b_col: Value
    c_batch: Value
    c_row: Value


@dataclass
class Plan(Product):
    symmetric: Value
    k_block: Value
    splits: Value  # of K, each summed apart into `partials`
    unit_rows: Value
    unit_columns: Value
    unit_k: Value
    row_parts: Value
    column_parts: Value
    partials: Value
    polled: Value


def is_symmetric(math: Arithmetic, p: Product) -> Value:
    """Whether B is A transposed, so that one triangle of C gives the other."""
    transposed = p.a.eq(p.b) & p.m.eq(p.n) & p.a_row.eq(p.b_col) & p.a_col.eq(p.b_row)
    transposed &= p.a_batch.eq(p.b_batch) | p.batch.eq(1)
    # A complex product rounds differently on the two sides, and callers count on exact symmetry.
    return transposed if math.parts == 2 else transposed & (p.m.min(p.k) >= LEAST_SYMMETRIC_EXTENT)


def streams_rhs(math: Arithmetic, p: Product) -> Value:
    """Whether the time goes into reading a large B once, where it lies, because A has so few rows."""
    long_rows = magnitude(p.b_row) * math.operand_bytes > LEAST_STREAMED_ROW_BYTES
    large = p.n * p.k * math.operand_bytes > math.machine.l2_bytes
    return has_few_rows(math, p.m) & p.b_col.eq(1) & long_rows & large & int(math.is_native)


def suits_dots(p: Product) -> Value:
    return (p.m.min(p.n) <= MOST_DOT_COLUMNS) & (p.k >= LEAST_DOT_K) & p.a_col.eq(1) & p.b_row.eq(1)


def work_of(math: Arithmetic, p: Product) -> Value:
    vectors = ceiling_quotient(p.n * math.parts, math.lanes)
    return p.batch * ((p.m + PACKING_COST // 2) * vectors * math.steps(p.k) + WORK_PER_PRODUCT)


def cut_k(math: Arithmetic, p: Product) -> tuple[Value, Value]:
    """The terms in one split of K, and in one block of a split.

    A small C gives threads too little to share, so there K is split. That also shortens the chain of
    additions.
    """
    streaming = streams_rhs(math, p)
    room = choose(streaming, MOST_STREAMED_PARTIAL_ELEMENTS, MOST_PARTIAL_ELEMENTS)
    wanted = choose(
        streaming,
        ceiling_quotient(p.k, STREAMED_K_BLOCK * MOST_STREAMED_BLOCKS),
        quotient(p.k, LEAST_SPLIT_K),
    )
    splits = wanted.min(quotient(room, p.batch * p.m * p.n)).min(MOST_SPLITS).max(1)
    unit_k = ceiling_quotient(p.k, splits)
    short = ceiling_quotient(unit_k, MOST_STREAMED_BLOCKS).max(STREAMED_K_BLOCK).min(math.k_block)
    return unit_k, even_share(unit_k, choose(streaming, short, math.k_block), math.depth)


def cut_result(
    math: Arithmetic, p: Product, workers: Value, wanted: Value, layers: Value
) -> tuple[Value, Value]:
    """The rows and columns of a unit: of the grids with `wanted` units, the one that finishes first.

    There are `layers` products to compute, counting splits of K, and each gets the same grid.
    """
    code = p.m.code
    parts = ceiling_quotient(wanted, layers)
    best_time, best_rows, best_columns = (code.variable(value) for value in (code.word(-1), p.m, p.n))
    cached_parts = ceiling_quotient(p.m * p.n * math.result_bytes, MOST_STREAMED_RESULT_BYTES)
    least = choose(streams_rhs(math, p), cached_parts, 1)
    with code.range(least, least + parts) as column_parts:
        row_parts = ceiling_quotient(parts, column_parts).max(ceiling_quotient(p.m, MOST_ROWS))
        rows = round_up(ceiling_quotient(p.m, row_parts), math.tile_rows)
        columns = round_up(ceiling_quotient(p.n, column_parts), math.tile_columns)
        units = layers * ceiling_quotient(p.m, rows) * ceiling_quotient(p.n, columns)
        time = ceiling_quotient(units, workers) * (rows + PACKING_COST) * (columns + PACKING_COST)
        with code.when(time.compare("<", best_time.get(), unsigned=True)):
            best_time.set(time)
            best_rows.set(rows)
            best_columns.set(columns)
    return best_rows.get(), best_columns.get()


def units_wanted(work: Value, workers: Value, symmetric: Value) -> Value:
    """Parts of a triangle differ in size, so it always gets spare units."""
    each = quotient(work, workers * WORK_PER_SPARE_UNIT).min(MOST_UNITS_PER_THREAD).max(1)
    return choose(workers.eq(1), 1, workers * choose(symmetric, TRIANGLE_UNITS_PER_THREAD, each))
