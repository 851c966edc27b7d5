"""Emits a thread's `scf.for`: unrolled whole if its length is known, or else a few trips at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.dialects import scf
from xdsl.dialects.builtin import ArrayAttr, VectorType
from xdsl.ir import Operation, SSAValue

from fusile.codegen.math import Number
from fusile.dialects import gpu, kernel
from fusile.dialects.walking import walk
from fusile.targets.cpu import folding
from fusile.targets.cpu.memory import Word

if TYPE_CHECKING:
    from fusile.targets.gpu.kernels import ThreadEmitter, Values

_MOST_UNROLLED = 64  # copies of a body, counting those of the loops around it
_MOST_STORED_TOGETHER = 4  # trips that only store; more would hold too many operands in registers


def emit_loop(emitter: ThreadEmitter, op: scf.ForOp, outer: Sequence[Values]) -> None:
    """`outer` holds the values of each interleaved trip of the loops around this one."""
    if len(outer) > 1 and gpu.INTERLEAVE not in op.attributes:  # its bounds may differ between those
        for values in outer:
            emit_loop(emitter, op, [values])
        return
    emitter.values = outer[0]
    stop, together = emitter.index(op.ub), gpu.number_on(op, gpu.INTERLEAVE)
    carried = []
    for emitter.values in outer:
        carried.append(list(map(emitter.numbers, op.iter_args)))
    if together and isinstance(stop, int) and stop * len(outer) <= max(len(outer), _MOST_UNROLLED):
        group = max(1, stop) if op.iter_args else _MOST_STORED_TOGETHER
        for first in range(0, stop, group):
            carried = _trips(emitter, op, outer, range(first, min(stop, first + group)), carried)
    else:
        together = math.gcd(together, stop) if isinstance(stop, int) and together else together
        carried = _rolled(emitter, op, outer, together or 1, carried)
    for values, results in zip(outer, carried):
        _bind(values, op.results, results)


Carried = list[list[list[Number]]]  # for each outer trip, each carried value and each lane


def _bind(values: Values, names: Sequence[SSAValue], numbers: Sequence[list[Number]]) -> None:
    values.update((name, n if isinstance(name.type, VectorType) else n[0]) for name, n in zip(names, numbers))


def _rolled(
    emitter: ThreadEmitter, op: scf.ForOp, outer: Sequence[Values], together: int, initial: Carried
) -> Carried:
    """Each group of trips is summed on its own and added with compensation, so errors do not build up."""
    code, indices, combiners = emitter.code, emitter.indices, op.attributes.get(kernel.COMBINERS)
    descriptions = [each.data for each in combiners] if isinstance(combiners, ArrayAttr) else []
    totals = [
        [
            [folding.Accumulator(emitter, text, lane, compensated=True) for lane in value]
            for text, value in zip(descriptions, values)
        ]
        for values in initial
    ]
    every = [lane for values in totals for value in values for lane in value]
    start, stop, step = indices.alike(*map(emitter.index, (op.lb, op.ub, op.step)))
    counter = code.variable(start)
    with code.forever() as done:
        first = counter.get()
        with code.when(first >= stop):
            code.jump(done)
        neutral = [[[lane.fresh(1).get() for lane in value] for value in values] for values in totals]
        sums = _trips(emitter, op, outer, [indices.plus(first, n) for n in range(together)], neutral)
        for total, lane in zip(every, (lane for values in sums for value in values for lane in value)):
            total.add_block(lane)
        counter.set(indices.value(indices.plus(first, indices.times(step, together))))
    for total in every:
        total.settle()
    return [[[lane.total.get() for lane in value] for value in values] for values in totals]


def _trips(
    emitter: ThreadEmitter,
    op: scf.ForOp,
    outer: Sequence[Values],
    positions: Sequence[Word],
    carried: Carried,
) -> Carried:
    body = op.body.block
    trips = [[{**values, body.args[0]: position} for position in positions] for values in outer]
    serial = _serial_part(op)
    emitter.run([each for each in body.ops if each not in serial], [each for row in trips for each in row])
    assert body.last_op is not None
    results = []
    for row, numbers in zip(trips, carried):
        for values in row:
            _bind(values, body.args[1:], numbers)
            emitter.run(list(serial), [values])
            emitter.values = values
            numbers = list(map(emitter.numbers, body.last_op.operands))
        results.append(numbers)
    return results


def _serial_part(loop: scf.ForOp) -> dict[Operation, None]:
    """What must wait for the trip before: all of it if it has a barrier, else what needs a carried value."""
    body = loop.body.block
    if any(isinstance(each, gpu.BarrierOp) for each in walk(loop)):
        return dict.fromkeys(body.ops)
    serial: dict[Operation, None] = {}
    for op in body.ops if body.args[1:] else ():
        operands = (operand for each in walk(op) for operand in each.operands)
        if any(each in body.args[1:] or each.owner in serial for each in operands):
            serial[op] = None
    return serial
