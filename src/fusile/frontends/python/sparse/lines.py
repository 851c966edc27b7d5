"""The sparse array of one axis that an integer takes from a matrix of an `_array` class."""

from fusile.dialects.poly import ZERO, axis
from fusile.frontends.python import attributes, subscripts
from fusile.frontends.python.registry import rule
from fusile.frontends.python.sparse import conversions
from fusile.frontends.python.sparse.values import Line
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import views
from fusile.frontends.shared.values import Array, Unsupported, Value, narrowed, python_int

rule("line@shape")(lambda t, line: (python_int(line.row.shape[1]),))
for _name in ("data", "nnz", "dtype"):
    rule(f"line@{_name}")(lambda t, line, *, _name=_name: attributes.read(t, line.row, _name))
rule("line@col")(lambda t, line: attributes.read(t, line.row, "indices"))
rule("line@coords")(lambda t, line: (attributes.read(t, line, "col"),))


@rule("line.toarray()", "line.todense()")
def _to_array(t: Tracer, line: Line) -> Array:
    dense = conversions.to_array(t, line.row)
    return dense.viewed(dense.view.through(dense.shape[1:], [ZERO, axis(0)]))


@rule("line.matmul", "line.dot()")
def _matmul(t: Tracer, left: Value, right: Value) -> Value:
    line, other = (left, right) if isinstance(left, Line) else (narrowed(right, Line), left)
    if not isinstance(other, Array) or other.ndim not in (1, 2):
        raise Unsupported("a sparse array of one axis is only multiplied by a dense vector or matrix")
    dense = other if line is left else views.transpose(other, range(other.ndim)[::-1])
    return subscripts.get_item(t, t.binary("matmul", line.row, dense), 0)
