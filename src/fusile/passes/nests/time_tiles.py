"""Makes many trips of a loop of array statements on some rows, while those are in the cache.

    for t in range(n):          for first in range(0, n, steps):
        b[1:-1] = f(a)    ->        parallel for shape in trapezoids, and then in triangles:
        a[1:-1] = f(b)                  for block in shape:
                                            for t in range(steps): both statements, on the block's rows at t

    time ^    /\\      /\\      /\\       Each thread first takes a trapezoid, which narrows by a stencil's
         |   /  \\ 2  /  \\ 2  /  \\      reach on every trip and so needs no other. Then the triangles
         |  /  1 \\  /  1 \\  /  1 \\     between them are filled in. Nothing is computed twice.
         +-------------------------> rows

Within each, a block of rows goes through all the trips before the next block starts. If no statement reaches
to other rows, as in a recurrence along another axis, the shapes are rectangles and there are no triangles.
"""

from dataclasses import replace

from xdsl.ir import SSAValue

from fusile.analysis.distances import distances, is_carried
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import is_invariant
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import array
from fusile.dialects.array import View, dtype_of
from fusile.dialects.poly import ZERO, Poly, product
from fusile.lowlevel.machines import CACHE_LINE
from fusile.passes.fusion.expressions import Element, is_copy_of, some_rows
from fusile.passes.nests import swaps
from fusile.passes.nests.lanes import are_lanes, write_lanes
from fusile.passes.nests.pairs import insist_on_counted
from fusile.passes.nests.rewriting import (
    Nesting,
    Numbers,
    Program,
    Renaming,
    erase,
    leave_the_rest,
    trips_of,
)
from fusile.passes.nests.statements import in_other_buffer, write_statement
from fusile.passes.nests.sweeps import (
    Sweep,
    Trip,
    by_stride,
    element_bytes,
    insist_on_elementwise,
    shares_lines,
    sweeps_of,
    trip_of,
    views_of,
)

_LEAST_BYTES = 1 << 15  # that a trip touches; fewer stay in the nearest cache anyway
_LEAST_TRIPS = 4
_TRIPS_WORTH_A_COPY = 6
_NARROWEST = 1 << 12  # bytes that a thread's rows touch on one trip
_WORTH_THREADS = 1 << 18  # bytes, for each thread of one kernel
_LARGE_SHARE = 1 << 22  # bytes; a thread's rows are then cut again, so that others can help out
_BETWEEN_POLLS = 1 << 30  # bytes touched
_FEWEST_STEPS, _LEAST_LAGS = 4, 32


def tile_time(loop: array.LoopOp, program: Program, numbers: Numbers) -> Numbers:
    insist_on_counted(loop)
    if numbers is None and (trips_of(loop).constant or _LEAST_TRIPS) < _LEAST_TRIPS:
        raise Declined("it would not be faster")
    insist_on_elementwise(loop)
    if loop.results:
        with swaps.in_pairs(loop, program) as paired:
            return tile_time(paired, program, numbers)
    trip = trip_of(loop, program.aliases)
    sweeps, lag = sweeps_of(loop, trip.statements, program.aliases)
    by_lanes = not (lag or numbers or trip.buffers) and are_lanes(loop, sweeps)
    if numbers is None and not _pays(loop, sweeps, lag, program):
        raise Declined("it would not be faster")
    w = Nesting(loop, program.labels)
    if by_lanes:
        write_lanes(w, loop, trip, sweeps)
        erase(loop)
    elif _is_in_place(loop, trip):
        _alternate(w, loop, trip, program, numbers)
    else:
        for op in trip.buffers:
            w.move(op)
        _Tiles(w, loop, trip, sweeps, lag).write(trips_of(loop), program, numbers)
        erase(loop)
    return numbers or {}


def _pays(loop: array.LoopOp, sweeps: list[Sweep], lag: int, program: Program) -> bool:
    """Independent trips go to threads as they are, unless each uses only part of every cache line."""
    rows = max(estimate(each.rows) for each in sweeps)
    if rows < 2 * _FEWEST_STEPS or rows * estimate(_row_bytes(sweeps)) < _LEAST_BYTES:
        return False
    buffers = {view.buffer for each in sweeps for view in views_of(each.statement)}
    size = sum(estimate(product(array.layout(each).shape)) * dtype_of(each).itemsize for each in buffers)
    # Arrays that are in the cache anyway lose by narrow tiles, and by moving between cores again and again.
    is_narrow, is_repeated = rows < _LEAST_LAGS * lag, isinstance(loop.parent_op(), array.LoopOp)
    if size <= 2 * program.machine.l2_bytes and (is_narrow or is_repeated):
        return False
    return shares_lines(loop, sweeps) or is_carried(distances([loop], program.aliases))


def _row_bytes(sweeps: list[Sweep]) -> Poly:
    """The bytes of cache that one trip needs for one position."""
    found: dict[SSAValue, Poly] = {}
    for sweep in sweeps:
        for view in views_of(sweep.statement):
            if isinstance(view, View) and sweep.lead in view.address().axes():
                extents = (view.shape[n] for n in view.address().axes() - {sweep.lead})
                size = product(extents) * element_bytes(view)
                found[view.buffer] = max(size, found.get(view.buffer, ZERO), key=estimate)
    return sum(found.values(), ZERO)


def _is_in_place(loop: array.LoopOp, trip: Trip) -> bool:
    """Whether every trip is the same `u[inside] = f(u)`, by way of a temporary."""
    if len(trip.statements) != 2 or loop.body.args[0].uses:
        return False
    compute, store = trip.statements
    is_copy = is_copy_of(store, compute)
    is_temporary = compute.write.buffer.owner in trip.buffers and is_invariant(store.write.buffer, loop)
    buffers = [each.buffer for each in views_of(compute)[1:]]
    return is_copy and is_temporary and store.write.buffer in buffers and compute.write.buffer not in buffers


def _alternate(w: Nesting, loop: array.LoopOp, trip: Trip, program: Program, numbers: Numbers) -> None:
    """Tiles an update in place as trips to a copy of the array and back.

    The loop itself stays, to make an odd last trip, or all of them if they are too few to repay the copy.
    """
    (compute, store), trips = trip.statements, trips_of(loop)
    place = store.target
    assert isinstance(place, Element)
    for op in [op for op in loop.body.ops if op in trip.scalars or isinstance(op, array.StridedOp)]:
        w.move(op)
    shape, order = array.layout(place.buffer).shape, by_stride(place.buffer)
    is_worth_a_copy = w.clamp(w.quotient(trips, _TRIPS_WORTH_A_COPY), 0, 1)
    pairs = w.quotient(trips, 2)
    with w.loop(is_worth_a_copy):
        copy = w.add(array.AllocOp.of(shape, order, results=[place.buffer.type])).results[0]
        w.add(array.MapOp.of(View.whole(copy), "convert", (View.whole(place.buffer),)))
        there = replace(compute, target=Element(copy, place.indices), lines=compute.lines | store.lines)
        back = replace(in_other_buffer(trip.graph, there, place.buffer, copy), target=place)
        program.note_change()
        sweeps, lag = sweeps_of(loop, [there, back], program.aliases)
        _Tiles(w, loop, trip._replace(scalars=[]), sweeps, lag).write(pairs, program, numbers)
    leave_the_rest(loop, 2 * pairs * is_worth_a_copy)


class _Tiles:
    def __init__(self, w: Nesting, loop: array.LoopOp, trip: Trip, sweeps: list[Sweep], lag: int) -> None:
        self.w, self.counter, self.trip, self.sweeps, self.lag = w, loop.body.args[0], trip, sweeps, lag
        self.low = w.least(*(each.start for each in sweeps))
        self.width = w.most(*(each.start + each.rows for each in sweeps), self.low) - self.low
        self.row_bytes = w.most(_row_bytes(sweeps), 1)

    def write(self, trips: Poly, program: Program, numbers: Numbers) -> None:
        """Writes five loops, whose counters are, from the outside in:

        epoch: a group of `steps` trips
        phase: 0 for the trapezoids, and 1 for the triangles
        share: one trapezoid or triangle, which one thread takes
        wave:  one block of its rows
        step:  one trip of the epoch
        """
        w, lag, given = self.w, self.lag, numbers or {}
        size = self.width * self.row_bytes
        shares, is_tiled = self._shares(size, given.get("steps", 1))
        block = Poly.of(given.get("rows") or self._block(program) + (1 - is_tiled) * (self.width + 2 * lag))
        steps = Poly.of(given.get("steps") or w.most(self._steps(program, shares, size) * is_tiled, 1))
        # A lone trapezoid may be too narrow for triangles at its sides, so it is widened to need none.
        margin = w.most(2 - shares, 0) * lag * steps
        low, width = self.low - margin, self.width + 2 * margin
        with (
            w.loop(w.quotient(trips, steps, up=True)) as epoch,
            w.loop(1 + (lag > 0), array.ATOMIC) as phase,
        ):
            count, phase = w.count(epoch * steps, trips, steps), phase if lag else ZERO
            with w.loop(shares + phase, array.PARALLEL) as share:
                left, right = (low + w.quotient(each * width, shares) for each in (share, share + 1 - phase))
                most_blocks = w.quotient(w.quotient(width, shares) + 2 * lag * steps + 1, block, up=True)
                blocks = w.quotient(right - left + phase * 2 * lag * count, block, up=True)
                with w.loop(w.count(ZERO, blocks, most_blocks)) as wave, w.loop(count) as step:
                    renaming = Renaming.of([(self.counter, epoch * steps + step)])
                    for op in self.trip.scalars:
                        w.move(op)
                    for sweep in self.sweeps:
                        behind, front = step * lag + sweep.lag, left + wave * block
                        inward = behind * (1 - 2 * phase)
                        first = w.most(left + inward, front - behind)
                        self._write_sweep(
                            sweep, first, w.least(right - inward, front + block - behind), block
                        )
        renaming.in_place(w.latest)

    def _shares(self, size: Poly, steps: int) -> tuple[Poly, Poly]:
        """How many trapezoids to cut, and 1 if tiling is on.

        It is 0 if there is work for more threads than the rows allow. Each kernel then uses threads itself.
        """
        w, threads = self.w, self.w.threads()
        fitting = w.quotient(self.width, max(1, 4 * self.lag * steps))
        useful = w.most(w.quotient(size, _NARROWEST), 1)
        wanted = w.least(threads * w.clamp(w.quotient(size, threads * _LARGE_SHARE), 1, 4), useful)
        is_tiled = w.least(
            w.quotient(fitting, w.least(threads, w.most(w.quotient(size, _WORTH_THREADS), 1))), 1
        )
        return w.clamp(fitting * is_tiled, 1, wanted), is_tiled

    def _block(self, program: Program) -> Poly:
        """The rows in a block. Short rows should fit the L1 cache; long ones get more, for fewer launches."""
        is_short = estimate(self.row_bytes) <= 8 * CACHE_LINE
        budget = program.machine.l1_bytes // 2 if is_short else program.machine.l2_bytes // 8
        return self.w.most(self.w.quotient(budget, self.row_bytes), 1)

    def _steps(self, program: Program, shares: Poly, size: Poly) -> Poly:
        w, lag = self.w, self.lag
        steps = w.most(w.quotient(_BETWEEN_POLLS, w.most(size, 1)), 1 if not lag else _FEWEST_STEPS)
        if not lag:
            return steps
        cached = w.most(w.quotient(program.machine.l2_bytes // 2, self.row_bytes * lag), _FEWEST_STEPS)
        return w.most(w.least(steps, cached, w.quotient(self.width, shares * 4 * lag)), 1)

    def _write_sweep(self, sweep: Sweep, start: Poly, stop: Poly, block: Poly) -> None:
        w, statement, graph = self.w, sweep.statement, self.trip.graph
        first = w.clamp(start - sweep.start, 0, sweep.rows)
        likely = min(estimate(block), estimate(sweep.rows))
        count = w.count(first, w.least(stop - sweep.start, sweep.rows), block, likely)
        if sweep.lead is None:
            with w.loop(count):
                write_statement(w, statement)
            return
        write_statement(w, some_rows(graph, statement, sweep.lead, first, count))
