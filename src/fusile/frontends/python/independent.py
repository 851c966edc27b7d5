"""Loops whose trips the user promises to be independent, but for variables that accumulate.

    for i in prange(n):            for tile in prange(tiles):
        s += f(i)                      s = 0
                                       for i in trips_of(tile):
                                           s += f(i)
                                       parts[tile] = s
                                   s += parts.sum()

The tiles depend on `n` alone, so the bits do not depend on the threads.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from xdsl.dialects.builtin import UnitAttr

from fusile.dialects import array
from fusile.dialects.poly import ONE, ZERO, Poly
from fusile.dialects.walking import walk
from fusile.frontends.python.liveness import changes
from fusile.frontends.python.outline import jumps_out, own_nodes
from fusile.frontends.python.plans import Retrace
from fusile.frontends.shared import elementwise, integers
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.values import Array, is_number
from fusile.library.numba import numbers
from fusile.operations import COMPLEX128, INT64, DType

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_MOST_TILES = 256
_NEUTRAL = {"add": 0, "multiply": 1}


def run(
    t: Tracer, node: ast.For, count: Poly, reductions: dict[str, str], trips: Callable[[Poly, Poly], None]
) -> None:
    """Build the loop, in tiles if it accumulates. `trips(first, count)` builds a range of its trips."""
    frame = t.frame
    live = frame.source.liveness.at_head[node]
    starts = {name: t.call(numbers.unified, t.variable(frame, name)) for name in reductions if name in live}
    ends_early = any(isinstance(each, ast.Break) for each in jumps_out(node.body)) or any(
        isinstance(each, ast.Return | ast.Yield) for each in own_nodes(node.body)
    )
    carried = changes(node) & live
    is_tiled = carried == starts.keys() and all(map(is_number, starts.values()))
    if not carried or not is_tiled or ends_early or node in t.plan.untiled:
        trips(ZERO, count)
        if not carried:
            _promise(t)
        return
    b = t.b
    count = integers.maximum(b, count, ZERO)
    size = integers.maximum(b, integers.floor_divide(b, count + _MOST_TILES - 1, Poly.of(_MOST_TILES)), ONE)
    tiles = integers.maximum(b, integers.floor_divide(b, count + size - 1, size), ONE)
    # The types of the partial results are known only once the body is built.
    room = {name: b.allocate((tiles,), COMPLEX128) for name in starts}
    dtypes: dict[str, DType] = {}

    def parts(name: str) -> Array:
        return Array.of(b.strided(room[name], ZERO, (tiles,), (ONE,), dtype=dtypes[name]))

    def tile(number: Poly, _: object) -> None:
        for name, start in starts.items():
            neutral = _NEUTRAL.get(reductions[name])
            kind = elementwise.dtype_of(start).type
            frame.variables[name] = start if neutral is None else t.call(numbers.cast, kind, neutral)
        limits = [size, count - number * size]  # `integers.minimum` might assume that no tile is short
        length = b.apply("minimum", limits, INT64)
        trips(number * size, integers.bounded(b, length, Bounds(0, b.facts.magnitude(size), upper=limits)))
        for name in starts:
            if not is_number(part := t.call(numbers.unified, t.variable(frame, name))):
                t.plan.untiled.add(node)
                raise Retrace
            scalar = elementwise.number(b, part).scalar
            dtypes[name] = array.dtype_of(scalar)
            b.version += 1
            b.add(array.StoreOp.of(parts(name).view.through((), [number]), scalar))

    t.loop(tiles, tile, frozenset(), frozenset())
    if _may_suspend(t):
        t.plan.untiled.add(node)
        raise Retrace
    _promise(t)
    for name, start in starts.items():
        operation = reductions[name]
        total = t.call(t.attribute(getattr(np, operation), "reduce"), parts(name))
        frame.variables[name] = (
            t.call(numbers.operate, start, operation, total) if operation in _NEUTRAL else total
        )


def _promise(t: Tracer) -> None:
    _last_loop(t).attributes[array.INDEPENDENT] = UnitAttr()


def _last_loop(t: Tracer) -> array.LoopOp:
    return next(op for op in reversed(t.b.block.ops) if isinstance(op, array.LoopOp))


def _may_suspend(t: Tracer) -> bool:
    """Whether Python may take over inside the last loop. It would find only one tile's part of each total."""
    return any(
        isinstance(op, array.CheckpointOp | array.CalloutOp)
        or (
            isinstance(op, array.CheckOp | array.LeaveOp)
            and op.form.exit >= 0
            and t.b.exits[op.form.exit].suspends
        )
        for op in walk(_last_loop(t))
    )
