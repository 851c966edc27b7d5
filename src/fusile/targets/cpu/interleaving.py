"""Stores the vectors of a few trips as one contiguous run, where each alone would go lane by lane.

for g in range(3):                  for i in vectors:
    for i in vectors:        ->         y[i, :] = shuffle(x[0, i], x[1, i], x[2, i])
        y[i, g] = x[g, i]
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.dialects import scf, vector

from fusile.analysis.structure import is_inside
from fusile.codegen import math
from fusile.codegen.math import Number
from fusile.codegen.vector_choice import LONG_CHAIN, MOST_WOVEN
from fusile.dialects import kernel, scalar
from fusile.dialects.walking import walk
from fusile.lowlevel.code import Value
from fusile.targets.cpu import memory

if TYPE_CHECKING:
    from fusile.targets.cpu.kernels import KernelEmitter


def woven_store(emitter: KernelEmitter, loop: scf.ForOp) -> vector.TransferWriteOp | None:
    """The one store of the vector loop inside, if the loop's trips fill its gaps and nothing else is done."""
    start, count, step = map(scalar.constant_value, (loop.lb, loop.ub, loop.step))
    if (start, step) != (0, 1) or count is None or not 1 < count <= MOST_WOVEN or loop.iter_args:
        return None
    body = loop.body.block
    inner = body.last_op and body.last_op.prev_op
    if not isinstance(inner, scf.ForOp) or kernel.LANES not in inner.attributes or inner.iter_args:
        return None
    ops = [op for op in walk(body) if op is not inner and not isinstance(op, scf.YieldOp)]
    store, *others = [op for op in ops if op.regions or not op.results] or [inner]
    if others or not isinstance(store, vector.TransferWriteOp) or store.parent_op() is not inner:
        return None
    meanings = filter(None, map(scalar.meaning_of, ops))
    if any(math.cost(each.name, each.operands[-1]) >= LONG_CHAIN for each in meanings):
        return None
    if any(is_inside(each, loop) for each in (store.source, *inner.operands)):
        return None
    steps = dict(zip(store.indices, emitter.values[store.source].strides))
    own, along = steps.get(body.args[0]), steps.get(inner.body.block.args[0])
    is_woven = isinstance(own, int) and isinstance(along, int) and (own, along) == (1, count)
    is_woven &= len(steps) == len(store.indices)
    return store if is_woven and scalar.dtype_of(store.source.type).kind != "c" else None


def store(emitter: KernelEmitter, op: vector.TransferWriteOp, parts: Sequence[Number]) -> None:
    """Shuffles the trips' vectors together and stores them. The emitter has the first trip's values."""
    whole, dtype = emitter.vectors, scalar.dtype_of(op.source.type)
    assert whole is not None
    lanes, pointer = whole.lanes, emitter.address(op.source, op.indices)
    for first in range(0, len(parts) * lanes, lanes):
        sources = [divmod(place, len(parts)) for place in range(first, first + lanes)]
        run = parts[0]
        for number, part in enumerate(parts[1:], 1):
            assert isinstance(run, Value) and isinstance(part, Value)
            chosen = [
                lanes + lane if source == number else lane if number == 1 else place
                for place, (lane, source) in enumerate(sources)
            ]
            run = run.shuffle(chosen, part)
        active = None if whole.active is None else (whole.active * len(parts) - first).max(0).min(lanes)
        vectors = memory.Vectors(emitter.code, emitter.machine, lanes, active)
        vectors.store(memory.element_at(pointer, first, dtype), 1, run, dtype)
