"""Copies a column-major matrix into a row-major one, by transposing small squares in registers.

void transpose(source, target, rows, columns, source_column_stride, target_row_stride)
"""

from typing import Any

from fusile.codegen.microkernels.arithmetic import Arithmetic
from fusile.codegen.microkernels.routine import bits_of
from fusile.codegen.microkernels.writing import function, prefetch
from fusile.lowlevel.code import VOID, Value, integer, vector

SHUFFLE_BYTES = 16  # shuffles that stay within this many bytes are the cheap ones
_LARGEST_SQUARE = 16


def transpose_segments(vectors: list[Value], cell: int) -> list[Value]:
    """Transpose the square of cells that the vectors hold in each of their segments."""
    size = len(vectors)
    lanes, half = vectors[0].lanes, size // 2

    def interleaving(first: int) -> list[int]:
        return [
            segment + (first + place // 2) * cell + place % 2 * lanes + part
            for segment in range(0, lanes, size * cell)
            for place in range(size)
            for part in range(cell)
        ]

    for _ in range(size.bit_length() - 1):
        vectors = [
            vectors[index].shuffle(interleaving(first), vectors[index + half])
            for index in range(half)
            for first in (0, half)
        ]
    return vectors


def _transpose(vectors: list[Value], cell: int, per_segment: int) -> list[Value]:
    """First the cells within each segment, and then the segments."""
    groups = [
        transpose_segments(vectors[first : first + per_segment], cell)
        for first in range(0, len(vectors), per_segment)
    ]
    lanes, segment = vectors[0].lanes, cell * per_segment
    halves = [
        [start + lane for start in range(first, 2 * lanes, 2 * segment) for lane in range(segment)]
        for first in (0, segment)
    ]
    for _ in range(len(groups).bit_length() - 1):
        groups = [
            [one.shuffle(half, other) for one, other in zip(*groups[pair : pair + 2])]
            for half in halves
            for pair in range(0, len(groups), 2)
        ]
    return [each for group in groups for each in group]


def write_transpose(module: Any, math: Arithmetic) -> None:
    code, size = function(module, math.routine.symbol, VOID, 2, 4), bits_of(math.routine.operand_dtype) // 8
    source, target, rows, columns, source_stride, target_stride = code.arguments
    cell, largest = max(1, size // 8), min(_LARGEST_SQUARE, math.machine.vector_bytes // size)
    word, source_bytes, target_bytes = integer(8 * size // cell), source_stride * size, target_stride * size

    def by_squares(side: int) -> None:
        """The last square of a row or a column overlaps the one before it."""
        with code.range(0, columns, side) as first_column, code.range(0, rows, side) as first_row:
            column, row = first_column.min(columns - side), first_row.min(rows - side)
            read = source.at(column * source_bytes + row * size)
            written, vectors = target.at(row * target_bytes + column * size), []
            for _ in range(side):
                vectors.append(read.load(vector(word, side * cell), 1))
                if side == largest:  # so many short runs at once are beyond the hardware's prefetcher
                    prefetch(read.at(source_bytes * side))
                read = read.at(source_bytes)
            for transposed in _transpose(vectors, cell, min(side, SHUFFLE_BYTES // size)):
                written.store(transposed, 1)
                written = written.at(target_bytes)
        code.ret()

    for shift in range(largest.bit_length() - 1):
        with code.when(rows.min(columns) >= largest >> shift):
            by_squares(largest >> shift)
    by_squares(1)
