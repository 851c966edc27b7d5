"""Computes a few cells of a temporary again, because reading them from it would keep it from fusing away."""

from fusile.analysis.aliasing import users_of
from fusile.dialects import array
from fusile.dialects.array import Operand, View
from fusile.dialects.poly import Poly, at_axes
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.values import Array

_MOST_STATEMENTS = 16


class _TooCostly(Exception):
    pass


def recomputed(b: ScriptBuilder, cells: View) -> Array | None:
    """The cells, computed again from arrays that are stored anyway.

    None if that takes many statements, or needs a product's cells.
    """
    budget = _MOST_STATEMENTS

    def again(view: View) -> View:
        nonlocal budget
        version, recipe = b.recipes.get(view.buffer, (None, None))
        if recipe is None or version != b.version:
            writers = (op for op in users_of(view.buffer) if isinstance(op, array.MatmulOp))
            if any(op.form.target.buffer is view.buffer and op.parent is b.block for op in writers):
                raise _TooCostly
            return view
        if (budget := budget - 1) < 0:
            raise _TooCostly

        def operand(each: Operand) -> Operand:
            if isinstance(each, View):
                moved = each.through(view.shape, view.indices)
                return moved if len(each.address().axes()) < len(each.shape) else again(moved)
            return each.substitute(at_axes(view.indices)) if isinstance(each, Poly) else each

        operands = list(map(operand, recipe.operands))
        return elementwise.statement(b, recipe.operation, operands, view.shape, array.dtype_of(view)).view

    try:
        return Array(again(cells))
    except _TooCostly:
        return None
