"""Runs two loops on several threads though both carry dependences, as in dynamic programming.

    for i in range(n):               for wave in diagonals:
        for j in range(m):     ->        parallel for tile in wave:
            d[i, j] = f(d)                   for i, j in tile: d[i, j] = f(d)

Each thread takes a band of outer trips, and cuts it into tiles of inner ones. It stays one tile behind the
thread before it, so the tiles that run together lie on a diagonal:

    thread 0    1 2 3 4
    thread 1    2 3 4 5
    thread 2    3 4 5 6

Where a trip needs a later inner trip of an earlier outer one, as in Gauss-Seidel sweeps, the tiles lean.
"""

from fusile.analysis import costs
from fusile.analysis.distances import distances, is_carried, least_skew
from fusile.analysis.sizes import estimate
from fusile.analysis.work import work
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import array
from fusile.dialects.poly import ONE, Poly
from fusile.passes.nests.pairs import Pair, is_scalar_code, pair_at
from fusile.passes.nests.rewriting import Nesting, Numbers, Program, erase, shift, trips_of

_TILE = 2 * costs.cycles(costs.LOOP_TILE)
_LEAST_TILES = 16
_BAND = 64  # outer trips, if an inner one is a few instructions
_LEAST_BANDS = 16
_LEAST_LEANS = 8  # a band is so many times as long as it leans, since threads idle at the slanted ends
_TILES_PER_THREAD = 6  # in a band, so that few threads idle at its start and its end
_GRANULE = 8  # inner trips; `unroll_and_jam` leaves none of them over


def wavefront(loop: array.LoopOp, program: Program, numbers: Numbers) -> Numbers:
    outer, inner, *_ = pair = pair_at(loop)
    if numbers is None and not _pays(pair, program):
        raise Declined("it would not be faster")
    if (skew := least_skew(pair.distances(program.aliases))) is None:
        raise Declined("a trip may depend on any inner trip of an earlier outer one")
    given = dict(numbers or {"rows": _rows(pair, skew)})
    rows, anchor = given.get("rows", 1), array.ScopeOp.of(0)
    if numbers is None and estimate(trips_of(inner)) < 2 * _least_columns(pair, rows):
        raise Declined("a band is too little work to be cut into tiles")
    assert outer.parent is not None
    outer.parent.insert_op_before(anchor, outer)
    anchor.location = outer.location
    w, height, width = Nesting(anchor, program.labels), trips_of(outer), trips_of(inner)
    threads = w.clamp(w.quotient(height, rows, up=True), 1, w.threads())
    columns = Poly.of(given.get("columns") or _columns(w, pair, rows, threads))
    tiles = w.quotient(width + (threads * rows - 1) * skew, columns, up=True)
    with (
        w.loop(w.quotient(height, threads * rows, up=True)) as bands,
        w.loop(tiles + threads - 1, array.ATOMIC) as wave,
        w.loop(threads, array.PARALLEL) as thread,
    ):
        top, left = (bands * threads + thread) * rows, (wave - thread) * columns
        count = w.count(top, height, Poly.of(rows))
        if not skew:  # the inner loop's range is then the same for all the tile's rows
            _narrow(w, inner, left, columns)
        w.move(outer)
        shift(outer, top, count)
    if skew:
        lag = (thread * rows + Poly.of(outer.body.args[0])) * skew
        _narrow(Nesting(inner, program.labels), inner, left - lag, columns)
    erase(anchor)
    return given


def _narrow(w: Nesting, loop: array.LoopOp, start: Poly, most: Poly) -> None:
    first = w.most(start, 0)
    shift(loop, first, w.count(first, w.least(start + most, trips_of(loop)), most))


def _rows(pair: Pair, skew: int) -> int:
    if not is_scalar_code(pair.inner):
        return 1
    if not skew:
        return _BAND
    height, width = (estimate(trips_of(each)) for each in (pair.outer, pair.inner))
    return max(1, min(_BAND, height // _LEAST_BANDS, width // (_LEAST_LEANS * skew)))


def _least_columns(pair: Pair, rows: int) -> int:
    return _TILE * max(1, estimate(trips_of(pair.inner))) // max(1, rows * estimate(work(pair.inner)))


def _columns(w: Nesting, pair: Pair, rows: int, threads: Poly) -> Poly:
    shared = w.quotient(trips_of(pair.inner), threads * _TILES_PER_THREAD)
    columns = w.most(shared, _least_columns(pair, rows), ONE)
    return w.quotient(columns, _GRANULE, up=True) * _GRANULE


def _pays(pair: Pair, program: Program) -> bool:
    """Whether the nest is large, and no loop of it or around it could run in parallel as it is."""
    if estimate(work(pair.outer)) < _LEAST_TILES * _TILE or estimate(trips_of(pair.inner)) < 8 * _GRANULE:
        return False
    around = pair.outer.parent_op()
    while around is not None:
        if array.PARALLEL in around.attributes or (
            isinstance(around, array.LoopOp) and _has_independent_trips(around, program)
        ):
            return False
        around = around.parent_op()
    found = pair.distances(program.aliases)
    return is_carried(found, 0) and is_carried(found, 1)


def _has_independent_trips(loop: array.LoopOp, program: Program) -> bool:
    return not (loop.results or loop.form.trips is None or is_carried(distances([loop], program.aliases)))
