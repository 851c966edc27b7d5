"""Products with only a column or two, as dot products.

A register tile would fill few of its lanes with them. Where both operands are contiguous along K,
vectors along K fill them all.
"""

from typing import Any

from fusile.codegen.microkernels.arithmetic import Arithmetic
from fusile.codegen.microkernels.writing import function, round_down
from fusile.lowlevel.code import VOID, Value, vector

ROWS_AT_ONCE = 4


def _sum_lanes(value: Value) -> Value:
    while value.lanes > 1:
        half = value.lanes // 2
        value = value.shuffle(range(half)) + value.shuffle(range(half, 2 * half))
    return value


def write_dots(module: Any, math: Arithmetic) -> Any:
    """`c[i * c_x + j * c_y]` becomes the dot product of row i of `x` and row j of `y`."""
    code = function(module, "dots", VOID, 3, 7, exported=False)
    x, y, c, x_rows, y_rows, k, x_row, y_row, c_x, c_y = code.arguments
    whole = round_down(k, math.lanes)
    with code.range(0, x_rows, ROWS_AT_ONCE) as top, code.range(0, y_rows) as j:
        rows = [(top + offset).min(x_rows - 1) for offset in range(ROWS_AT_ONCE)]
        starts, y_start = [x.at(i * x_row, math.word) for i in rows], y.at(j * y_row, math.word)
        totals = [code.const(vector(math.total, math.lanes), 0)] * ROWS_AT_ONCE
        for first, last, lanes in ((code.word(0), whole, math.lanes), (whole, k, 1)):
            sums, words = [code.variable(total) for total in totals], vector(math.word, lanes)
            with code.range(first, last, lanes) as position:
                factor = y_start.at(position, math.word).load(words, math.word_bytes)
                for start, total in zip(starts, sums):
                    other = start.at(position, math.word).load(words, math.word_bytes)
                    total.set(math.multiply_add(total.get(), other, factor))
            totals = [_sum_lanes(total.get()) for total in sums]
        for i, result in zip(rows, totals):
            c.at(i * c_x + j * c_y, math.total).store(result)
    code.ret()
    return code.function
