"""Register tiles, and the loops that cover one cache block with them.

    void block(a, b, c, m, n, steps, a_row, a_step, a_strip, b_step, b_strip, c_row, accumulate, diagonal)

Everything is counted in words. A is cut into strips of a tile's height and B into strips of its
width, each `*_strip` after the last, so that one kernel reads packed and unpacked operands alike. B
must be readable in whole vectors. Tiles that lie wholly left of column `row + diagonal` are skipped.

A strip of A stays in L1 while B streams past it from L2. Unlike the opposite order, that walks C
along its rows and lets a row-major A be read where it lies.
"""

from typing import Any

from fusile.codegen.microkernels.arithmetic import Arithmetic, size_of
from fusile.codegen.microkernels.writing import (
    CACHE_LINE,
    choose,
    function,
    prefetch,
    quotient,
    remainder,
    round_down,
    while_,
)
from fusile.lowlevel.code import VOID, Code, Value, vector

NO_DIAGONAL = -(1 << 60)


def _halvings(number: int) -> list[int]:
    return [number >> shift for shift in range(number.bit_length())]


def _write_tiles(module: Any, math: Arithmetic, height: int, vectors: int) -> Any:
    """A function that computes a run of `count` tiles, side by side."""
    code = function(module, f"tiles_{height}x{vectors * math.lanes}", VOID, 3, 9, exported=False)
    a, b, c, rows, count, steps, a_row, a_step, b_step, b_strip, c_row, accumulate = code.arguments
    words, totals = vector(math.word, math.lanes), vector(math.total, math.lanes)
    total_bytes = size_of(math.total)

    # Rows past the end repeat the last one, which needs neither a branch nor a variant per height.
    row_numbers = [code.word(0), *((rows - 1).min(row) for row in range(1, height))]
    a_rows = [a.at(row * a_row, math.word) for row in row_numbers]
    c_offsets = [row * c_row for row in row_numbers]

    with code.range(0, count) as tile:
        b_tile = b.at(tile * b_strip, math.word)
        c_tile = c.at(tile * math.tile_words, math.total)
        c_rows = [c_tile.at(offset, math.total) for offset in c_offsets]
        for c_start in c_rows:
            last_byte = vectors * math.machine.vector_bytes - 1
            for offset in range(last_byte, 0, -CACHE_LINE):
                prefetch(c_start.at(offset))
        sums = [[code.variable(code.const(totals, 0)) for _ in range(vectors)] for _ in range(height)]

        with code.range(0, steps) as step:
            b_start = b_tile.at(step * b_step, math.word)
            b_vectors = [
                b_start.at(column * math.lanes, math.word).load(words, math.word_bytes)
                for column in range(vectors)
            ]
            a_offset = step * a_step
            for a_start, row_sums in zip(a_rows, sums):
                a_vector = a_start.at(a_offset, math.word).load(math.word).splat(math.lanes)
                for b_vector, total in zip(b_vectors, row_sums):
                    total.set(math.multiply_add(total.get(), a_vector, b_vector))

        targets = [
            (c_start.at(column * math.lanes, math.total), total)
            for c_start, row_sums in zip(c_rows, sums)
            for column, total in enumerate(row_sums)
        ]
        # Every load comes before any store, or a repeated row would be added twice.
        with code.when(accumulate.ne(0)):
            for address, total in targets:
                total.set(total.get() + address.load(totals, total_bytes))
        for address, total in targets:
            address.store(total.get(), total_bytes)
    code.ret()
    return code.function


def _copy_ragged_tile(
    math: Arithmetic, staged: Value, c: Value, rows: Value, columns: Value, c_row: Value, accumulate: Value
) -> None:
    """Write fewer columns than a tile's, one binary digit at a time: masked stores are slow or absent."""
    code, align = c.code, size_of(math.total)
    for piece in _halvings(math.tile_words // 2):
        first = columns & -(2 * piece)
        with code.when((columns & piece).ne(0)), code.range(0, rows) as row:
            target = c.at(row * c_row + first, math.total)
            fresh = staged.at(row * math.tile_words + first, math.total).load(
                vector(math.total, piece), align
            )
            target.store(accumulate.ne(0).select(fresh + target.load(fresh.type, align), fresh), align)


def _choose_tiles(
    code: Code, math: Arithmetic, variants: dict[tuple[int, int], Any], rows: Value, columns: Value
) -> tuple[Value, Value]:
    """The function for the widest tile whose every vector holds some of `columns`, and its width."""
    shape = math.machine.product_tile
    tiles = (rows <= shape.few_rows).select(
        code.address_of(variants[shape.few_rows, shape.vectors]),
        code.address_of(variants[shape.rows, shape.vectors]),
    )
    width = code.word(math.tile_words)
    for vectors in _halvings(shape.vectors // 2):
        narrower = columns <= (2 * vectors - 1) * math.lanes
        tiles = narrower.select(code.address_of(variants[shape.rows, vectors]), tiles)
        width = narrower.select(vectors * math.lanes, width)
    return tiles, width


def write_block(module: Any, math: Arithmetic) -> None:
    shape = math.machine.product_tile
    shapes = [(shape.few_rows, shape.vectors), *((shape.rows, count) for count in _halvings(shape.vectors))]
    variants = {tile: _write_tiles(module, math, *tile) for tile in shapes}

    code = function(module, math.routine.symbol, VOID, 3, 11)
    a, b, c, m, n, steps, a_row, a_step, a_strip, b_step, b_strip, c_row, accumulate, diagonal = (
        code.arguments
    )
    staged = code.stack(math.total, shape.rows * math.tile_words, CACHE_LINE)
    evenly_spaced = a_strip.eq(a_row * shape.rows)

    row, strip = code.variable(code.word(0)), code.variable(a)
    with while_(code, lambda: row.get() < m):
        left = m - row.get()
        two_narrow = evenly_spaced & (left > shape.rows) & (left <= 2 * shape.few_rows)
        rows = choose(two_narrow, shape.few_rows, left.min(shape.rows))
        column = code.variable(round_down((row.get() + diagonal).max(0), math.lanes))
        with while_(code, lambda: column.get() < n):
            first = column.get()
            within = remainder(first, math.tile_words)
            columns = choose(within.eq(0), n - first, (n - first).min(math.tile_words - within))
            tiles, width = _choose_tiles(code, math, variants, rows, columns)
            ragged = columns < width
            count = quotient(columns, math.tile_words).max(1)
            b_tile = b.at(quotient(first, math.tile_words) * b_strip + within, math.word)
            c_tile = c.at(row.get() * c_row + first, math.total)
            code.call_pointer(
                tiles, VOID, strip.get(), b_tile, ragged.select(staged, c_tile), rows, count, steps,
                a_row, a_step, b_step, b_strip,
                choose(ragged, math.tile_words, c_row), choose(ragged, 0, accumulate),
            )  # fmt: skip
            with code.when(ragged):
                _copy_ragged_tile(math, staged, c_tile, rows, columns, c_row, accumulate)
            column.set(first + count * width)
        row.set(row.get() + rows)
        strip.set(strip.get().at(choose(two_narrow, rows * a_row, a_strip), math.word))
    code.ret()
