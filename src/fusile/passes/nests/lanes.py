"""Turns a loop over columns into scalar code that goes along a few rows, its *lanes*, at a time.

for t in range(1, n):                        for i in range(0, m, 4):
    y[:, t] = f(y[:, t - 1], x[:, t])   ->       for t in range(1, n):
                                                     y[i : i + 4, t] = f(y[i : i + 4, t - 1], x[i : i + 4, t])
"""

from fusile.analysis.distances import slope
from fusile.analysis.sizes import estimate
from fusile.dialects import array
from fusile.dialects.poly import ZERO, Poly
from fusile.passes.fusion.expressions import cost_of, nodes_of, some_rows
from fusile.passes.nests.rewriting import Nesting, Renaming, trips_of
from fusile.passes.nests.statements import write_statement
from fusile.passes.nests.sweeps import Sweep, Trip, shares_lines

_LANES = 4  # more rows would crowd one set of the cache, if their length is a power of two
_MOST_LANE_CYCLES = 9  # of a trip; with a division, gathering and scattering vectors is quicker


def are_lanes(loop: array.LoopOp, sweeps: list[Sweep]) -> bool:
    """Whether the loop goes along the rows of arrays, with so little to compute that vectors cannot pay."""
    first = sweeps[0]
    if any(
        (each.start, each.rows, len(each.statement.shape)) != (first.start, first.rows, 1) for each in sweeps
    ):
        return False
    is_cheap = cost_of(nodes_of(each.statement.value for each in sweeps)) <= _MOST_LANE_CYCLES
    writes = [each.statement.write for each in sweeps]
    goes_along = all(slope(each, loop.body.args[0]) in (1, -1) for each in writes)
    return is_cheap and goes_along and estimate(first.rows) >= 2 * _LANES and shares_lines(loop, sweeps)


def write_lanes(w: Nesting, loop: array.LoopOp, trip: Trip, sweeps: list[Sweep]) -> None:
    """A few rows at a time go through all the trips, as scalar code."""
    groups, first = w.quotient(rows := sweeps[0].rows, _LANES), ZERO
    with w.loop(1, array.ATOMIC):
        for count, lanes in (groups, _LANES), (rows - groups * _LANES, 1):
            with w.loop(count, array.INDEPENDENT) as group, w.loop(trips_of(loop), array.JAMMED) as step:
                renaming = Renaming.of([(loop.body.args[0], step)])
                for op in trip.scalars:
                    w.move(renaming.copy(op, w.labels))
                for each in sweeps:
                    write_statement(
                        w, some_rows(trip.graph, each.statement, 0, first + group * lanes, Poly.of(lanes))
                    )
            renaming.in_place(w.latest)
            first = groups * _LANES
