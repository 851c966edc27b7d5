"""Copy an operand into the strips that the register tiles read.

    void pack_lhs(a, packed, padding, m, k, a_row, a_col)      packed is [M1, K1, M0, K0]
    void pack_rhs(b, packed, padding, k, n, b_row, b_col)      packed is [N1, K1, N0, K0]

The two differ only in a strip's width, so the code speaks of the *width* (M or N) and of K. A *cell*
is the K0 elements at one place of the width, and a *line* is the cells of neighbouring places. There
is a reader of lines for each layout of the source. `padding` points at an element of the source's type,
or is null for zero, which is what a product needs.
"""

from typing import Any

from fusile.codegen.microkernels.arithmetic import Arithmetic, size_of
from fusile.codegen.microkernels.transposing import SHUFFLE_BYTES, transpose_segments
from fusile.codegen.microkernels.writing import (
    ceiling_quotient,
    concatenate,
    function,
    prefetch,
    quotient,
    remainder,
    round_up,
)
from fusile.lowlevel.code import I32, PTR, VOID, Value, suffix, vector
from fusile.lowlevel.machines import CACHE_LINE

ROWS_AT_ONCE = 4  # with the prefetched rows, few enough to share a set of L1 without much harm
ROWS_AHEAD = 8


class _Packer:
    def __init__(self, module: Any, math: Arithmetic, *, is_lhs: bool) -> None:
        self.math, self.is_lhs = math, is_lhs
        self.code = function(module, math.routine.symbol, VOID, 3, 4)
        self.source, self.packed, padding, rows, columns, row_stride, column_stride = self.code.arguments
        self.width, self.k = (rows, columns) if is_lhs else (columns, rows)
        self.width_stride, self.k_stride = (
            (row_stride, column_stride) if is_lhs else (column_stride, row_stride)
        )
        self.strip_width = math.tile_rows if is_lhs else math.tile_columns
        self.step_words = math.tile_rows if is_lhs else math.tile_words
        self.cell = math.depth * math.parts  # in scalars
        self.lines = ceiling_quotient(self.k, math.depth)
        self.line_words = self.step_words * math.parts
        self.padded_width = round_up(self.width, self.strip_width)
        element = self.code.variable(self.code.const(vector(math.stored, math.parts), 0))
        with self.code.when(padding.ne(0), likely=False):
            element.set(self._load(padding, 1))
        self.padding_element = element.get()

    def write(self) -> None:
        code, math = self.code, self.math
        square = max(1, min(4, SHUFFLE_BYTES // (self.cell * size_of(math.factor))))
        with code.when(self.width_stride.eq(1)):
            self._read_along_width()
            code.ret()
        whole_lines = quotient(self.k, math.depth)
        done = code.variable(code.word(0))
        with code.when(self.k_stride.eq(1) & (whole_lines >= square)):
            self._read_along_k(whole_lines, square)
            done.set(whole_lines)
        self._read_scattered(done.get())
        code.ret()

    def _address(self, place: Value | int, k: Value | int) -> Value:
        offset = self.width_stride * place + self.k_stride * k
        return self.source.at(offset * self.math.parts, self.math.stored)

    def _load(self, address: Value, elements: int) -> Value:
        math = self.math
        return address.load(vector(math.stored, elements * math.parts), size_of(math.stored))

    def _padding(self, lanes: int) -> Value:
        """Lanes of the padding value, as the source would store them."""
        element = self.padding_element
        return element.splat(lanes) if element.lanes == 1 else element.shuffle([0, 1] * (lanes // 2))

    def _padded(self, inside: Value, cells: Value) -> Value:
        return inside.select(cells, self.math.convert(self._padding(cells.lanes)))

    def _first_line(self, place: Value) -> Value:
        """Where the line that starts at `place` goes, for the first step."""
        strip, within = quotient(place, self.strip_width), remainder(place, self.strip_width)
        offset = strip * self.lines * self.line_words + within * (self.step_words // self.strip_width)
        return self.packed.at(offset, self.math.word)

    def _store(self, first_line: Value, line: Value, cells: Value) -> None:
        math = self.math
        steps = [cells]
        if math.parts == 2 and self.is_lhs:
            steps = [cells.shuffle(range(part, cells.lanes, 2)) for part in (0, 1)]
        elif math.parts == 2:
            times_i = [lane - 1 if lane % 2 else cells.lanes + lane + 1 for lane in range(cells.lanes)]
            steps.append(cells.shuffle(times_i, -cells))
        target = first_line.at(line * self.line_words, math.word)
        for number, words in enumerate(steps):
            target.at(number * self.step_words, math.word).store(words, math.word_bytes)

    def _cells(self, line: Value, load_row: Any) -> Value:
        """Interleave the K0 rows of the source that make up a line. `load_row` takes a position in K."""
        math = self.math
        rows = [load_row(line * math.depth)]
        for offset in range(1, math.depth):
            k = line * math.depth + offset
            rows.append((k < self.k).select(load_row(k.min(self.k - 1)), self._padding(rows[0].lanes)))
        cells = math.convert(concatenate(rows))
        if math.depth == 1:
            return cells
        count = rows[0].lanes
        return cells.shuffle([row * count + place for place in range(count) for row in range(math.depth)])

    def _inside(self, first: Value, places: int, scalars_each: int) -> Value:
        """A mask of the lanes that belong to places before the end of the width."""
        lanes = places * scalars_each
        left = (self.width - first).min(places).cast("trunc", I32).splat(lanes)
        return self.code.constants(I32, [lane // scalars_each for lane in range(lanes)]) < left

    def _read_along_width(self) -> None:
        code, math, places = self.code, self.math, self.strip_width

        def load_masked(first: Value, k: Value, mask: Value) -> Value:
            padding = self._padding(mask.lanes)
            name = f"llvm.masked.load.{suffix(padding.type)}.p0"
            return code.call(name, padding.type, self._address(first, k), mask, padding)

        def load_whole(first: Value, k: Value) -> Value:
            address = self._address(first, k)
            ahead = address.at(self.k_stride * (ROWS_AHEAD * math.depth * math.operand_bytes))
            for offset in range(0, places * math.operand_bytes, CACHE_LINE):
                prefetch(ahead.at(offset))
            return self._load(address, places)

        with code.range(0, self.lines, ROWS_AT_ONCE) as top, code.range(0, self.width, places) as first:
            bottom, target = (top + ROWS_AT_ONCE).min(self.lines), self._first_line(first)
            with code.either(first + places <= self.width) as (whole, ragged):
                with whole, code.range(top, bottom) as line:
                    self._store(target, line, self._cells(line, lambda k: load_whole(first, k)))
                with ragged:
                    mask = self._inside(first, places, math.parts)
                    with code.range(top, bottom) as line:
                        self._store(target, line, self._cells(line, lambda k: load_masked(first, k, mask)))

    def _read_along_k(self, lines: Value, square: int) -> None:
        """Load `square` cells from each of several places, and transpose them in registers."""
        code, math = self.code, self.math
        places = self.strip_width if self.is_lhs else max(square, min(8, math.lanes // math.parts))
        loaded = 1 << (places - 1).bit_length()
        with code.range(0, self.padded_width, places) as first:
            target, inside = self._first_line(first), self._inside(first, places, self.cell)
            starts = [self._address((first + place).min(self.width - 1), 0) for place in range(places)]
            with code.range(0, lines, square) as top:
                line = top.min(lines - square)  # the last square overlaps the one before
                pieces = [
                    self._load(start.at(line * self.cell, math.stored), square * math.depth)
                    for start in starts
                ]
                pieces += [code.undefined(pieces[0].type)] * (loaded - places)
                vectors = [math.convert(concatenate(pieces[row::square])) for row in range(square)]
                for offset, cells in enumerate(transpose_segments(vectors, self.cell)):
                    wanted = cells.shuffle(range(places * self.cell))
                    self._store(target, line + offset, self._padded(inside, wanted))

    def _read_scattered(self, first_line: Value) -> None:
        code = self.code
        with code.when(first_line < self.lines), code.range(0, self.padded_width) as place:
            target, nearest = self._first_line(place), place.min(self.width - 1)
            with code.range(first_line, self.lines) as line:
                cells = self._cells(line, lambda k: self._load(self._address(nearest, k), 1))
                self._store(target, line, self._padded(place < self.width, cells))


def call_pack(math: Arithmetic, kind: str, source: Value, packed: Value, *integers: Value) -> None:
    """Pads with zeros."""
    code = source.code
    code.call(math.routine.sibling(kind).symbol, VOID, source, packed, code.const(PTR, 0), *integers)


def write_pack_lhs(module: Any, math: Arithmetic) -> None:
    _Packer(module, math, is_lhs=True).write()


def write_pack_rhs(module: Any, math: Arithmetic) -> None:
    _Packer(module, math, is_lhs=False).write()
