"""A loop and the one loop in it, which `interchange`, `unroll_and_jam` and `wavefront` work on."""

from typing import NamedTuple

from xdsl.ir import Operation

from fusile.analysis.aliasing import Aliases
from fusile.analysis.dependence import runs_to_its_end
from fusile.analysis.distances import Distance, distances, least_skew
from fusile.analysis.effects import effects
from fusile.analysis.structure import is_invariant, jumps_to
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import array
from fusile.dialects.walking import walk
from fusile.passes.nests.rewriting import LEFT_ALONE


class Pair(NamedTuple):
    outer: array.LoopOp
    inner: array.LoopOp
    before: list[Operation]  # the outer body's operations before the inner loop
    after: list[Operation]  # and those after it, without the jump to the next trip

    def distances(self, aliases: Aliases) -> set[Distance]:
        """The dependence distances. Declines unless the outer loop's code could run on each inner trip."""
        writes = effects(self.outer).writes
        for op in self.before:
            is_steady = not any(
                aliases.may_alias(a.buffer, b.buffer) for a in effects(op).reads for b in writes
            )
            if not (isinstance(op, array.ApplyOp | array.LoadOp | array.StridedOp) and is_steady):
                raise Declined("the loop does more than run the loop inside it")
        if self.after or self.inner.results:
            raise Declined("the inner loop passes a value from trip to trip, or is followed by something")
        return distances([self.outer, self.inner], aliases)

    def insist_on_any_order(self, aliases: Aliases) -> None:
        if least_skew(self.distances(aliases)) != 0:
            raise Declined("a trip may depend on a later inner trip of an earlier outer one")


def insist_on_counted(loop: array.LoopOp) -> None:
    if loop.form.trips is None or not runs_to_its_end(loop):
        raise Declined("the loop may fail or end early, and would then have made other writes than Python")
    if not LEFT_ALONE.isdisjoint(loop.attributes):
        raise Declined("the loop is parallel already")


def pair_at(outer: array.LoopOp) -> Pair:
    *ops, _ = outer.body.ops
    places = [n for n, op in enumerate(ops) if isinstance(op, array.LoopOp)]
    if len(places) != 1 or not isinstance(inner := ops[places[0]], array.LoopOp):
        raise Declined("the loop does not hold exactly one other")
    if outer.results or jumps_to(outer) != [outer.body.last_op]:
        raise Declined("the loop passes a value from trip to trip, or skips trips")
    insist_on_counted(outer)
    insist_on_counted(inner)
    if not is_invariant(inner.form.trips, outer):
        raise Declined("the inner loop's count of trips changes with the outer one")
    return Pair(outer, inner, ops[: places[0]], ops[places[0] + 1 :])


def is_scalar_code(loop: array.LoopOp) -> bool:
    """Whether the body holds no loop and no statement."""
    kinds = (
        array.ApplyOp,
        array.LoadOp,
        array.StoreOp,
        array.StridedOp,
        array.ScopeOp,
        array.IfOp,
        array.JumpOp,
    )
    return all(isinstance(op, kinds) for op in walk(loop.body))
