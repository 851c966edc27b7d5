"""The kernel of a convolution by Winograd's method. A task is a block of squares, by some strips."""

import math

from fusile.codegen.microkernels import winograd
from fusile.codegen.microkernels.writing import ceiling_quotient, quotient, round_up
from fusile.lowlevel.code import F32, I64, PTR, VOID, Value, vector
from fusile.lowlevel.machines import CACHE_LINE
from fusile.targets.cpu.tiles.products import Products

_FEWEST_SQUARES, _MOST_SQUARES = 24, 48  # of a block. Each block reads all the weights.
_TASKS_PER_THREAD = 3
_SPARE = CACHE_LINE // 4  # floats after each run, which keep runs out of each other's sets of the cache


class Squares(Products):
    def write(self) -> None:
        kernel = self.kernel
        assert isinstance(kernel.depth, int) and isinstance(kernel.columns, int)
        self.side, self.depth, strips = kernel.winograd, kernel.depth, math.ceil(kernel.columns / self.width)
        self.kind, self.run = vector(F32, self.lanes), self.taps * self.depth + _SPARE
        fitting = self.machine.l2_bytes // 2 // (4 * (self.run + self.taps * self.width))
        most = math.ceil(min(max(fitting, _FEWEST_SQUARES), _MOST_SQUARES) / self.height) * self.height
        self.step = most * self.width + _SPARE
        size, shares = self._share_out(most, strips)

        code, squares = self.code, self._count()
        self.images = code.call(
            "fusile_scratch", PTR, code.word(4 * (most * self.run + self.taps * self.step))
        )
        with code.when(self.images.eq(0), likely=False):
            code.ret(1)
        self.sums, self.table = self.images.at(most * self.run, F32), code.stack(PTR, most + self.height)
        padding = self.padding()
        with code.range(*code.arguments[1:]) as task:
            member, block, share = self.digits(task, ceiling_quotient(squares, size), shares)
            batch, first = self.coordinates(member, kernel.batch), block * size
            count = size.min(squares - first)
            self._transform_images(batch, first, count, padding)
            with code.range(
                quotient(share * strips, shares), quotient((share + 1) * strips, shares)
            ) as strip:
                self._multiply(batch, count, strip)
                with code.range(0, count) as square:
                    self._finish_square(batch, first + square, square, strip)
        code.call("fusile_free_scratch", VOID, self.images)
        code.ret(0)

    def _share_out(self, most: int, strips: int) -> list[Value]:
        """Gives the squares in a block, and how many tasks share its strips. Each of those transforms it."""
        code, squares, batches = self.code, self._count(), self.product(self.kernel.batch)
        with code.when((squares * batches).eq(0)):
            code.ret(0)
        threads = code.call("fusile_thread_count", I64, code.arguments[1])
        needed = ceiling_quotient(squares, most)
        splits_strips = (needed * batches < threads * _TASKS_PER_THREAD) & (threads <= strips)
        blocks = splits_strips.select(needed, round_up(needed, threads))
        size = round_up(ceiling_quotient(squares, blocks), self.tiles[-1].height).min(most)
        shares = splits_strips.select(threads, 1)
        return self.begin_task(ceiling_quotient(squares, size) * batches * shares, threads, size, shares)

    def _across(self) -> list[Value]:
        return [ceiling_quotient(self.size(each), self.side) for each in self.kernel.rows[-2:]]

    def _count(self) -> Value:
        down, across = self._across()
        return self.product(self.kernel.rows[:-2]) * down * across

    def _corner(self, square: Value) -> tuple[Value, Value, Value]:
        """The square's first output: as a row of the product, and by its two coordinates."""
        height, width = map(self.size, self.kernel.rows[-2:])
        image, down, across = self.digits(square, *self._across())
        y, x = down * self.side, across * self.side
        return (image * height + y) * width + x, y, x

    def _transform_images(
        self, batch: list[Value], first: Value, count: Value, padding: Value | None
    ) -> None:
        code, pixels = self.code, self.code.stack(PTR, self.taps)
        with code.range(0, count) as square:
            self.list_addresses(pixels, batch, self._corner(first + square)[0], padding)
            target = self.images.at(square * self.run, F32)
            code.call(winograd.symbols(self.side)[0], VOID, pixels, target, code.word(self.depth))
        with code.range(0, count + self.height) as row:  # the last repeats
            self.table.at(row, PTR).store(self.images.at(row.min(count - 1) * self.run, F32))

    def _multiply(self, batch: list[Value], count: Value, strip: Value) -> None:
        code, zero, one, depth = self.code, self.code.word(0), self.code.word(1), self.code.word(self.depth)
        weights, length = self.address(self.packed, batch, zero, []), self.depth * self.step_bytes
        ahead_step = ceiling_quotient(code.word(self.step_bytes), ceiling_quotient(count, self.height))
        with code.range(0, self.taps) as point, code.range(0, count, self.height) as row:
            b = weights.at((strip * self.taps + point) * length)
            ahead = b.at(quotient(row, self.height) * depth * ahead_step + length)
            sums = self.sums.at(point * self.step + row * self.width, F32)
            code.call_pointer(
                self.tile_for(count - row), VOID, self.table.at(row, PTR), b, sums, ahead,
                one, one, point * depth, depth, zero, zero, ahead_step,
            )  # fmt: skip

    def _finish_square(self, batch: list[Value], square: Value, place: Value, strip: Value) -> None:
        code, side = self.code, self.side
        outputs = code.stack(self.kind, side * side * self.vectors, CACHE_LINE)
        sums = self.sums.at(place * self.width, F32)
        code.call(winograd.symbols(side)[1], VOID, sums, outputs, code.word(self.step), code.word(self.width))
        (row, y, x), (height, width) = self._corner(square), map(self.size, self.kernel.rows[-2:])
        with code.range(0, (height - y).min(side)) as i, code.range(0, (width - x).min(side)) as j:
            self.finish_row(outputs.at((i * side + j) * self.width, F32), batch, row + i * width + j, strip)
