"""Sums the operands of a product first, where only a sum of it is read, and never forms the product.

t = a @ b            ->    t = sum(a, axis=0)
y = sum(t, axis=0)         y = t @ b
"""

from collections.abc import Iterator

from xdsl.ir import Block

from fusile.analysis.aliasing import Aliases
from fusile.analysis.products import factors_of, moving_axes, only_reader, restricted, stay_unchanged
from fusile.analysis.sizes import estimate
from fusile.dialects import array
from fusile.dialects.array import ScalarType, View, dtype_of
from fusile.dialects.poly import axis, product
from fusile.passes.writing import Writer

_MICROKERNEL_ADVANTAGE = 16  # times less work that generated loops must have, to replace a matrix product


def sum_before_multiplying(block: Block, aliases: Aliases, labels: Iterator[int]) -> None:
    for op in reversed(list(block.ops)):
        if not isinstance(op, array.MatmulOp):
            continue
        target, left, right = op.form
        total = only_reader(op, target.buffer)
        if not isinstance(total, array.ReduceOp) or total.form.operation != "add":
            continue
        is_plain = target == View.whole(target.buffer) and dtype_of(left) == dtype_of(target)
        if is_plain and stay_unchanged([left, right], op, total, aliases):
            _rewrite(op, total, labels)


def _rewrite(matmul: array.MatmulOp, total: array.ReduceOp, labels: Iterator[int]) -> None:
    target, _, source, summed = total.form
    factors = factors_of(matmul, source)
    depth, (of_left, of_right) = len(source.shape), map(moving_axes, factors)
    private = of_left - of_right - {depth}, of_right - of_left - {depth}
    early = [axes & set(summed) for axes in private]
    gone = early[0] | early[1]
    saving = estimate(product(source.shape[number] for number in gone))
    if not gone or (all(axes - gone for axes in private) and saving < _MICROKERNEL_ADVANTAGE):
        return
    writer = Writer(total, dtype_of(target))
    remaining = [number for number in range(depth + 1) if number not in gone]
    left, right = (restricted(_summed(writer, *pair), remaining) for pair in zip(factors, early))
    spread = restricted(target.through(factors[0].shape, map(axis, range(depth))), remaining)
    late = [place for place, number in enumerate(remaining) if number in summed or number == depth]
    writer.sum_into(spread, writer.multiplied(left, right), late)
    if writer.dtype.kind in "fc":
        _redo_unless_finite(writer, matmul, total, next(labels))
    writer.replace(total)


def _summed(writer: Writer, factor: View, axes: set[int]) -> View:
    if not axes:
        return factor
    moving = sorted(moving_axes(factor))
    sums = writer.summed(restricted(factor, moving), [moving.index(number) for number in axes])
    return sums.through(factor.shape, map(axis, moving))


def _redo_unless_finite(writer: Writer, matmul: array.MatmulOp, total: array.ReduceOp, label: int) -> None:
    """Computes it again as written, unless the result is finite: `inf * (2 - 1)` is not `inf * 2 - inf`.

    Any such term shows in the result, and is rare.
    """
    target, _, source, summed = total.form
    results = restricted(target, [number for number in range(len(target.shape)) if number not in summed])
    if results.shape:
        results = restricted(writer.summed(results, range(len(results.shape))), [])
    witness = writer.add(array.LoadOp.of(results, results=[ScalarType.of(writer.dtype)])).results[0]
    as_written = writer.branch()
    whole = as_written.allocate(matmul.form.target.shape)
    as_written.add(array.MatmulOp.of(whole, *matmul.form[1:]))
    as_written.sum_into(target, source._replace(buffer=whole.buffer), summed)
    writer.choose(label, writer.test("isfinite", witness), writer.branch(), as_written)
