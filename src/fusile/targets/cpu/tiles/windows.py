"""The kernel of a pooling or a depthwise convolution, in which each lane keeps to its own channel."""

from typing import Any

import numpy as np

from fusile.codegen.microkernels.writing import ceiling_quotient, quotient
from fusile.lowlevel.code import PTR, Value
from fusile.targets.cpu import memory
from fusile.targets.cpu.tiles.rows import MOST_UNROLLED, Rows

_MOST_ROWS = 1024  # of a block


class Windows(Rows):
    def write(self) -> None:
        kernel, columns = self.kernel, self.kernel.columns
        assert isinstance(columns, int)
        work = self.code.word(-(-columns // self.lanes) * 2 * (self.taps + 2))
        size = self.share_out(1, _MOST_ROWS, self.code.word(1), work)
        code, rows, whole = self.code, self.product(kernel.rows), columns - columns % self.lanes
        blocks, padding, self.table = (
            ceiling_quotient(rows, size),
            self.padding(),
            code.stack(PTR, self.taps + 1),
        )
        with code.range(*code.arguments[1:]) as task:
            member = quotient(task, blocks)
            batch, first = self.coordinates(member, kernel.batch), (task - member * blocks) * size
            weights = kernel.packed and self.address(kernel.packed, batch, first, [])
            with code.range(first, rows.min(first + size)) as row:
                self.list_addresses(self.table, batch, row, padding)
                starts = self.starts(batch, row)
                with code.range(0, whole, self.lanes) as column:
                    self.finish(self._combined(weights, column, None), starts, column, None)
                if whole < columns:
                    column, active = code.word(whole), code.word(columns - whole)
                    self.finish(self._combined(weights, column, active), starts, column, active)
        code.ret(0)

    def _combined(self, weights: Value | None, column: Value, active: Value | None) -> Value:
        code, stored, dtype, combine = (
            self.code,
            np.dtype(self.kernel.left.dtype),
            self.dtype,
            self.kernel.by_lane,
        )
        assert combine is not None
        vectors = memory.Vectors(code, self.machine, self.lanes, active)

        def with_tap(total: Any, tap: Value | int) -> Any:
            run = self.table.at(tap, PTR).load(PTR)
            term: Any = self.apply(
                "convert", [stored], dtype, [vectors.load(memory.element_at(run, column, stored), 1, stored)]
            )
            if weights is not None:
                factor = memory.element_at(weights, column * self.taps + tap * self.lanes, dtype).load(
                    term.type, dtype.itemsize
                )
                if total is not None and dtype.kind == "f" and self.machine.has_fma:
                    return term.intrinsic("fma", factor, total)
                term *= factor
            return term if total is None else self.apply(combine, [dtype, dtype], dtype, [total, term])

        if self.taps <= MOST_UNROLLED:
            total: Any = None
            for tap in range(self.taps):
                total = with_tap(total, tap)
            return total  # type: ignore[no-any-return]
        running = code.variable(with_tap(None, 0))
        with code.range(1, self.taps) as counter:
            running.set(with_tap(running.get(), counter))
        return running.get()
