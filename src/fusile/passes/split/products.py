"""Other ways to compute products, which a script's command line can ask for.

c = a @ b    ->    c = call scripts.blas.multiply(a, b)    or    c = t(t(b) @ t(a))
"""

from xdsl.dialects import func

from fusile.analysis.aliasing import Aliases
from fusile.analysis.products import stay_unchanged, transposed
from fusile.dialects import array
from fusile.dialects.array import dtype_of
from fusile.dialects.walking import walk
from fusile.passes.products import chains
from fusile.passes.writing import Writer


def call_blas(function: func.FuncOp) -> None:
    """Products of floats, with a vector too, become library calls."""
    aliases = Aliases(function)
    for op in [op for op in walk(function) if isinstance(op, array.MatmulOp | array.ReduceOp)]:
        if dtype_of(op.form.target).kind != "f" or (product := chains.product_of(op)) is None:
            continue
        target, left, right, reader = product
        if stay_unchanged([left, right], reader, op, aliases):
            writer = Writer(op, dtype_of(target))
            writer.add(array.CallOp.of((target,), "scripts.blas.multiply", (left, right), "{}"))
            writer.replace(op)


def transpose(function: func.FuncOp) -> None:
    """a @ b -> t(t(b) @ t(a)), which exchanges the loops over rows and over columns."""
    for op in [op for op in walk(function) if isinstance(op, array.MatmulOp)]:
        target, left, right = op.form
        writer = Writer(op, dtype_of(target))
        flipped = writer.allocate(transposed(target).shape)
        writer.add(array.MatmulOp.of(flipped, transposed(right), transposed(left)))
        writer.add(array.MapOp.of(target, "convert", (transposed(flipped),)))
        writer.replace(op)
