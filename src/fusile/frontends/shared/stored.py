"""Matrices that Python holds in CSR. A script sees a dense one, and the `represent` stage undoes that."""

from collections.abc import Sequence

from xdsl.dialects.builtin import FloatAttr, UnitAttr

from fusile.dialects import sparse
from fusile.dialects.array import Shape
from fusile.dialects.poly import ONE
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array


def densified(
    b: Builder,
    arrays: Sequence[Array],
    shape: Shape,
    sparsity: float,
    *,
    by_columns: bool = False,
    skips_zeros: bool,
) -> Array:
    """`arrays` are valid offsets, columns and values, with no entry repeated."""
    offsets, columns, values = (each.view for each in arrays)
    axes = (1, 0) if by_columns else (0, 1)
    zero = elementwise.as_array(b, 0, arrays[2].dtype)
    result = Array.of(b.allocate(shape, zero.dtype, axes))
    target = views.transpose(result, axes).view
    pattern = sparse.Pattern(offsets._replace(shape=(target.shape[0] + ONE,)), columns, True)
    operands = values._replace(shape=columns.shape), zero.view.through(target.shape, ())
    op = b.add(sparse.compute(sparse.DENSIFY, target, pattern, *operands, combine=sparse.REPLACE))
    op.attributes[sparse.SPARSITY] = FloatAttr(sparsity, 64)
    if skips_zeros:
        op.attributes[sparse.SKIPS_ZEROS] = UnitAttr()
    return result
