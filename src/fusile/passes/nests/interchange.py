"""Swaps two loops, so that the inner one walks along memory.

for j in range(m):                 for i in range(n):
    for i in range(n):       ->        for j in range(m):
        a[i, j] += a[i - 1, j]             a[i, j] += a[i - 1, j]
"""

from xdsl.dialects.builtin import UnitAttr

from fusile.analysis.distances import slope
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import array
from fusile.passes.nests.pairs import Pair, is_scalar_code, pair_at
from fusile.passes.nests.rewriting import Numbers, Program, Renaming, trips_of

_LEAST_TRIPS = 16


def interchange(loop: array.LoopOp, program: Program, numbers: Numbers) -> Numbers:
    outer, inner, before, _ = pair = pair_at(loop)
    if numbers is None and not _pays(pair):
        raise Declined("it would not be faster")
    pair.insist_on_any_order(program.aliases)
    assert inner.body.first_op is not None
    inner.body.insert_ops_before([outer.body.detach_op(op) for op in before], inner.body.first_op)
    counters = outer.body.args[0], inner.body.args[0]
    Renaming.of(zip(counters, counters[::-1])).in_place(inner)
    outer.form, inner.form = (
        outer.form._replace(trips=trips_of(inner)),
        inner.form._replace(trips=trips_of(outer)),
    )
    outer.attributes[array.ATOMIC] = UnitAttr()
    return {}


def _pays(pair: Pair) -> bool:
    """Whether fewer accesses would be strided. One must move along both loops, so that they need no poll."""
    if not is_scalar_code(pair.inner) or estimate(trips_of(pair.outer)) < _LEAST_TRIPS:
        return False
    writes, reads = effects(pair.inner)
    steps = [[slope(each, loop.body.args[0]) for loop in pair[:2]] for each in dict.fromkeys(writes + reads)]
    jumps = [sum(each[side] not in (0, 1, -1) for each in steps) for side in range(2)]
    return jumps[0] < jumps[1] and any(all(step and step.terms for step in each) for each in steps)
