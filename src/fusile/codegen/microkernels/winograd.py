"""The two transforms of Winograd's method, for one square. `runtime/winograd.py` has the mathematics.

void into(addresses, target, depth)           target[point][depth], from the address of each pixel
void out_of(sums, target, step, width)        target[pixel][width], from sums[point * step][width]
"""

from collections.abc import Callable, Sequence

from fusile.codegen.microkernels.writing import function
from fusile.lowlevel.code import F32, PTR, VOID, Value, new_module, vector
from fusile.lowlevel.machines import Machine
from fusile.runtime import winograd

Line = Callable[[Sequence[Value]], list[Value]]


def symbols(side: int) -> tuple[str, str]:
    return f"fusile_winograd_{side}_into", f"fusile_winograd_{side}_out_of"


def source(side: int, machine: Machine) -> str:
    module, kind, span = new_module(), vector(F32, machine.vector_bytes // 4), side + 2
    into, out_of = symbols(side)

    code = function(module, into, VOID, 2, 1)
    addresses, target, depth = code.arguments
    with code.range(0, depth, kind.lanes) as channel:
        pixels = [addresses.at(n, PTR).load(PTR).at(channel, F32).load(kind, 4) for n in range(span * span)]
        for point, value in enumerate(_both_ways(pixels, span, _evaluated)):
            target.at(depth * point + channel, F32).store(value)
    code.ret()

    code = function(module, out_of, VOID, 2, 2)
    sums, target, step, width = code.arguments
    with code.range(0, width, kind.lanes) as column:
        points = [sums.at(step * n + column, F32).load(kind) for n in range(span * span)]
        for pixel, value in enumerate(_both_ways(points, span, _interpolated)):
            target.at(width * pixel + column, F32).store(value)
    code.ret()
    return str(module)


def _both_ways(square: Sequence[Value], span: int, line: Line) -> list[Value]:
    columns = [line(square[first::span]) for first in range(span)]
    return [each for row in zip(*columns) for each in line(row)]


def _sum(factors: Sequence[float], values: Sequence[Value]) -> Value:
    """A factor of one goes first, so that each other term is one instruction."""
    terms = sorted(
        ((float(f), value) for f, value in zip(factors, values) if f), key=lambda term: term[0] != 1
    )
    total = terms[0][1] * terms[0][0]
    for factor, value in terms[1:]:
        total = value.intrinsic("fmuladd", factor, total)
    return total


def _evaluated(values: Sequence[Value]) -> list[Value]:
    """A point and its negative share their even and their odd terms."""
    side = len(values) - 2
    first, *rows, last = winograd.for_images(side).tolist()
    results = [_sum(first, values)]
    for point, row in zip(winograd.PAIRS[side], rows[::2]):
        even, odd = _sum(row[::2], values[::2]), _sum([each / point for each in row[1::2]], values[1::2])
        results += [_sum([1, sign * point], [even, odd]) for sign in (1, -1)]
    return [*results, _sum(last, values)]


def _interpolated(values: Sequence[Value]) -> list[Value]:
    side, (first, *middle, last) = len(values) - 2, values
    pairs = [(plus + minus, plus - minus) for plus, minus in zip(middle[::2], middle[1::2])]
    return [
        _sum(
            [power == 0, *(point**power for point in winograd.PAIRS[side]), power == side - 1],
            [first, *(pair[power % 2] for pair in pairs), last],
        )
        for power in range(side)
    ]
