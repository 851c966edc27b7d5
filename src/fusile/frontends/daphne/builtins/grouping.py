"""Aggregates of a matrix's rows by group: `sum(arg, groupIds, numGroups)`, its like, and `count`."""

from fusile.dialects.poly import Poly
from fusile.frontends.daphne import casts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.parameters import Count, Numbers
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix
from fusile.library.daphne import grouping
from fusile.library.daphne.value_types import F64, SI64


def aggregate(
    b: ScriptBuilder, name: str, cells: Matrix, ids: Matrix, groups: Poly, *, skips_nan: bool = False
) -> Matrix:
    """One of the aggregates, with a row for each group."""
    fits = b.every(b.equal(ids.rows, cells.rows), b.equal(ids.columns, 1))
    b.check(fits, f"the groups of `{name}` must be {{}}x1, but are {{}}x{{}}", cells.rows, *ids.shape)
    averages = name in ("mean", "var", "stddev", "median") and not cells.type.is_float
    result = b.new_matrix(groups, cells.columns, SI64 if name == "count" else F64 if averages else cells.type)
    b.call(grouping.aggregate, [result], cells, casts.to_type(b, ids, SI64), name=name, skips_nan=skips_nan)
    return result


@builtin("count")
def _count(b: ScriptBuilder, arg: Matrix, groupIds: Numbers, numGroups: Count) -> Matrix:
    return aggregate(b, "count", arg, groupIds, numGroups)
