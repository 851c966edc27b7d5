"""Register tiles, and the loops that cover one cache block with them.

    void block(a, b, c, ahead, m, n, steps, a_row, a_step, a_strip, b_step, b_strip, c_row,
               accumulate, diagonal, ahead_step, ahead_tile)

Everything is counted in words. A is cut into strips of a tile's height and B into strips of its
width, each `*_strip` after the last, so that one kernel reads packed and unpacked operands alike. B
must be readable in whole vectors, if `strips.overruns` holds for its columns. Tiles that lie
wholly left of column `row + diagonal` are skipped.

A strip of A stays in L1 while B streams past it from L2. Unlike the opposite order, that walks C
along its rows and lets a row-major A be read where it lies.

Each step prefetches one address. It starts at `ahead` and moves on by `ahead_step` bytes a step and
`ahead_tile` bytes a tile. If `ahead` is null, the next strip of A is prefetched.
"""

from collections.abc import Sequence
from typing import Any

from fusile.codegen.microkernels.arithmetic import Arithmetic, size_of
from fusile.codegen.microkernels.writing import (
    choose,
    function,
    prefetch,
    quotient,
    remainder,
    round_down,
    while_,
)
from fusile.lowlevel.code import F32, F64, I1, I32, VOID, Code, Value, Variable, suffix, vector
from fusile.lowlevel.machines import CACHE_LINE


def _halvings(number: int) -> list[int]:
    return [number >> shift for shift in range(number.bit_length())]


class _Tiles:
    """A function that computes a run of `count` tiles, side by side."""

    def __init__(self, module: Any, math: Arithmetic, height: int, vectors: int) -> None:
        self.math, self.height, self.vectors = math, height, vectors
        self.code = code = function(
            module, f"tiles_{height}x{vectors * math.lanes}", VOID, 4, 12, exported=False
        )
        self.a, self.b, self.c, self.ahead, self.rows, self.count, self.steps, *rest = code.arguments
        self.a_row, self.a_step, self.b_step, self.b_strip, self.c_row, *rest = rest
        self.accumulate, self.ahead_step, self.ahead_tile, self.columns = rest
        totals = vector(math.total, math.lanes)
        self.sums = [[Variable(code, totals) for _ in range(vectors)] for _ in range(height)]
        self.last_lanes: Value | None = None  # a mask of the last vector's columns
        if math.has_masks:
            used = (self.columns - (vectors - 1) * math.lanes).min(math.lanes).cast("trunc", I32)
            self.last_lanes = code.constants(I32, range(math.lanes)) < used.splat(math.lanes)

    def write(self) -> Any:
        code, math = self.code, self.math
        # Rows past the end repeat the last one, which needs neither a branch nor a variant per height.
        rows = [code.word(0), *((self.rows - 1).min(row) for row in range(1, self.height))]
        a_offsets, c_offsets = [row * self.a_row for row in rows], [row * self.c_row for row in rows]
        with code.range(0, self.count) as tile:
            c_tile = self.c.at(tile * math.tile_words, math.total)
            c_rows = [c_tile.at(offset, math.total) for offset in c_offsets]
            for c_start, sums in zip(c_rows, self.sums):
                for offset in range(self.vectors * math.machine.vector_bytes - 1, 0, -CACHE_LINE):
                    prefetch(c_start.at(offset))
                for total in sums:
                    total.set(0)
            self._sum(
                self.b.at(tile * self.b_strip, math.word), a_offsets, self.ahead.at(tile * self.ahead_tile)
            )
            self._store(c_rows)
        code.ret()
        return code.function

    def _sum(self, b: Value, a_offsets: list[Value], ahead: Value) -> None:
        """Loops with constant strides for the usual layouts, then one for any layout and for what is left."""
        code, math = self.code, self.math
        done = code.variable(code.word(0))

        def unrolled(applies: Value, a_step: int, offsets: Sequence[Value | int]) -> None:
            with code.when(applies & self.a_step.eq(a_step) & self.b_step.eq(math.tile_words)):
                done.set(self.steps & -math.machine.product_tile.unrolling)
                with code.range(0, done.get(), math.machine.product_tile.unrolling) as step:
                    prefetch(ahead.at(step * self.ahead_step), near=False)
                    a_start, b_start = (
                        self.a.at(step * a_step, math.word),
                        b.at(step * math.tile_words, math.word),
                    )
                    a_rows = [a_start.at(offset, math.word) for offset in offsets]
                    for later in range(math.machine.product_tile.unrolling):
                        self._step(a_rows, later * a_step, b_start, later * math.tile_words)

        # LLVM regroups unrolled integer sums until they no longer fit the registers.
        is_full = (self.height, self.vectors * math.lanes) == (math.tile_rows, math.tile_words)
        if is_full and math.total in (F32, F64):
            unrolled(self.a_row.eq(1) & self.rows.eq(self.height), self.height, range(self.height))
            unrolled(code.const(I1, 1), 1, a_offsets)
        with code.range(done.get(), self.steps) as step:
            prefetch(ahead.at(step * self.ahead_step), near=False)
            a_start = self.a.at(step * self.a_step, math.word)
            a_rows = [a_start.at(offset, math.word) for offset in a_offsets]
            self._step(a_rows, 0, b.at(step * self.b_step, math.word), 0)

    def _step(self, a_rows: list[Value], a_offset: int, b: Value, b_offset: int) -> None:
        math = self.math
        # A mask costs some CPUs an arithmetic slot, which the widest tile cannot spare.
        is_narrow = self.vectors * math.lanes < math.tile_words
        masks = [None] * (self.vectors - 1) + [self.last_lanes if is_narrow else None]
        b_vectors = [
            self._load(b.at(b_offset + column * math.lanes, math.word), math.word, mask)
            for column, mask in enumerate(masks)
        ]
        for a_start, sums in zip(a_rows, self.sums):
            a_vector = a_start.at(a_offset, math.word).load(math.word).splat(math.lanes)
            for b_vector, total in zip(b_vectors, sums):
                total.set(math.multiply_add(total.get(), a_vector, b_vector))

    def _load(self, address: Value, word: Any, mask: Value | None) -> Value:
        kind = vector(word, self.math.lanes)
        if mask is None:
            return address.load(kind, size_of(word))
        name, align = f"llvm.masked.load.{suffix(kind)}.p0", self.code.const(I32, size_of(word))
        return self.code.call(name, kind, address, align, mask, self.code.const(kind, 0))

    def _store(self, c_rows: list[Value]) -> None:
        code, math = self.code, self.math
        align, last = code.const(I32, size_of(math.total)), self.vectors - 1
        kind, mask = vector(math.total, math.lanes), self.last_lanes
        targets = [
            (c_start.at(column * math.lanes, math.total), total, mask if column == last else None)
            for c_start, sums in zip(c_rows, self.sums)
            for column, total in enumerate(sums)
        ]
        # Every load comes before any store, or a repeated row would be added twice.
        with code.when(self.accumulate.ne(0)):
            for address, total, lanes in targets:
                total.set(total.get() + self._load(address, math.total, lanes))
        for address, total, lanes in targets:
            if lanes is None:
                address.store(total.get(), size_of(math.total))
            else:
                code.call(f"llvm.masked.store.{suffix(kind)}.p0", VOID, total.get(), address, align, lanes)


def _copy_ragged_tile(
    math: Arithmetic, staged: Value, c: Value, rows: Value, columns: Value, c_row: Value, accumulate: Value
) -> None:
    """Write fewer columns than a tile's, one binary digit at a time."""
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
    tiles = code.address_of(variants[shape.rows, shape.vectors])
    for height in (shape.few_rows, 1):
        tiles = (rows <= height).select(code.address_of(variants[height, shape.vectors]), tiles)
    width = code.word(math.tile_words)
    for vectors in _halvings(shape.vectors // 2):
        narrower = columns <= (2 * vectors - 1) * math.lanes
        tiles = narrower.select(code.address_of(variants[shape.rows, vectors]), tiles)
        width = narrower.select(vectors * math.lanes, width)
    return tiles, width


def write_block(module: Any, math: Arithmetic) -> None:
    shape = math.machine.product_tile
    shapes = [(height, shape.vectors) for height in (1, shape.few_rows)]
    shapes += [(shape.rows, vectors) for vectors in _halvings(shape.vectors)]
    variants = {tile: _Tiles(module, math, *tile).write() for tile in shapes}

    code = function(module, math.routine.symbol, VOID, 4, 13)
    a, b, c, ahead, m, n, steps, a_row, a_step, a_strip, b_step, b_strip, *rest = code.arguments
    c_row, accumulate, diagonal, ahead_step, ahead_tile = rest
    follows_a = ahead.eq(0)
    ahead_step = follows_a.select(math.word_bytes, ahead_step)
    ahead_tile = follows_a.select(choose(a_step.eq(1), a_row, steps) * math.word_bytes, ahead_tile)
    staged = code.stack(math.total, shape.rows * math.tile_words, CACHE_LINE)
    evenly_spaced = a_strip.eq(a_row * shape.rows)

    row, strip, upcoming = code.variable(code.word(0)), code.variable(a), code.variable(ahead)
    with while_(code, lambda: row.get() < m):
        left = m - row.get()
        two_narrow = evenly_spaced & (left > shape.rows) & (left <= 2 * shape.few_rows)
        rows = choose(two_narrow, shape.few_rows, left.min(shape.rows))
        next_strip = strip.get().at(choose(two_narrow, rows * a_row, a_strip), math.word)
        upcoming.set(follows_a.select(next_strip, upcoming.get()))
        column = code.variable(round_down((row.get() + diagonal).max(0), math.lanes))
        with while_(code, lambda: column.get() < n):
            first = column.get()
            within = remainder(first, math.tile_words)
            columns = choose(within.eq(0), n - first, (n - first).min(math.tile_words - within))
            tiles, width = _choose_tiles(code, math, variants, rows, columns)
            ragged = code.const(I1, 0) if math.has_masks else columns < width
            count = quotient(columns, math.tile_words).max(1)
            b_tile = b.at(quotient(first, math.tile_words) * b_strip + within, math.word)
            c_tile = c.at(row.get() * c_row + first, math.total)
            code.call_pointer(
                tiles, VOID, strip.get(), b_tile, ragged.select(staged, c_tile), upcoming.get(),
                rows, count, steps, a_row, a_step, b_step, b_strip,
                choose(ragged, math.tile_words, c_row), choose(ragged, 0, accumulate), ahead_step, ahead_tile,
                columns,
            )  # fmt: skip
            with code.when(ragged):
                _copy_ragged_tile(math, staged, c_tile, rows, columns, c_row, accumulate)
            column.set(first + count * width)
            upcoming.set(upcoming.get().at(count * ahead_tile))
        row.set(row.get() + rows)
        strip.set(next_strip)
    code.ret()
