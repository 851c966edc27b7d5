"""Likely sizes, from those of the first call. They only ever decide speed."""

import operator
from collections.abc import Callable

from xdsl.dialects import func
from xdsl.ir import BlockArgument, OpResult

from fusile.analysis.structure import argument_note, counted_loop, number_in
from fusile.dialects.poly import Atom, Axis, Poly

UNKNOWN_EXTENT = 256
# Integer operations on constants and on likely values. A likely divisor may be 0.
FOLDS: dict[str, Callable[[int, int], int]] = {
    "minimum": min,
    "maximum": max,
    "floor_divide": lambda value, divisor: value // (divisor or 1),
    "bitwise_and": operator.and_,
}


def estimate(value: Poly) -> int:
    """A likely value, from the sizes of the first call. Only ever a matter of speed."""
    return value.evaluate(_estimate_atom)


def _estimate_atom(atom: Atom) -> int:
    if isinstance(atom, Axis):
        return 0
    if (loop := counted_loop(atom)) and loop.form.trips is not None:
        return estimate(loop.form.trips) // 2
    if type(atom) is OpResult:
        hint = number_in(atom.op.attributes.get(f"hint{atom.index}"))
    else:
        assert isinstance(atom, BlockArgument)
        if type(op := atom.block.parent_op()) is func.FuncOp:
            hint = argument_note(atom, "hint")
        else:
            hint = None if op is None else number_in(op.attributes.get(f"hint{atom.index - 1}"))
    return UNKNOWN_EXTENT if hint is None else hint
