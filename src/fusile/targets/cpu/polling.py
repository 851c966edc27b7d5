"""Lets a signal interrupt a long kernel.

A thread counts the points that it has visited, and now and then polls before a trip of a heavy loop. A light
loop is counted as a whole, and holds no test, so the loops that do the work are as they would be without.
"""

from xdsl.dialects import scf
from xdsl.ir import Block, Operation

from fusile.analysis import costs
from fusile.codegen.vector_choice import likely_size
from fusile.dialects import routine, upstream
from fusile.lowlevel.code import I32, Code, Value

_POINTS_PER_POLL = costs.cycles(costs.BETWEEN_POLLS)
_HEAVY_TRIP = 256  # points; beside so many, a test costs nothing


def likely_points(block: Block) -> int:
    """The points that the loops in a block are likely to visit."""
    return sum(map(_likely_points, block.ops))


def _likely_points(op: Operation) -> int:
    if type(op) is scf.ForOp:
        return likely_size(op.ub) * max(1, likely_points(op.body.block))
    return _HEAVY_TRIP if type(op) in (upstream.ForallOp, routine.CallOp) else 0


def is_heavy(op: Operation | None) -> bool:
    if isinstance(op, scf.ForOp):
        return likely_points(op.body.block) >= _HEAVY_TRIP
    return isinstance(op, upstream.ForallOp)


class Budget:
    """The points that a function may still visit before it polls."""

    def __init__(self, code: Code) -> None:
        self._code, self._left = code, code.variable(code.word(_POINTS_PER_POLL))

    def spend(self, points: Value) -> None:
        self._left.set(self._left.get() - points)

    def exhaust(self) -> None:
        """Makes the next test poll, after long work of unknown size."""
        self._left.set(-1)

    def is_interrupted(self, call: Value) -> Value:
        code = self._code
        raised = code.variable(code.const(I32, 0))
        with code.when(self._left.get() < 0, likely=False):
            self._left.set(_POINTS_PER_POLL)
            raised.set(code.call("fusile_poll", I32, call))
        return raised.get().ne(0)
