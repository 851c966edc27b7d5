"""Computes a dense temporary only where a pattern samples it, if that is all that reads it.

t = exp(u @ v)               ->    t = sampled_product(pattern, u, v)
y = sample(pattern, t)             y = exp(t)

Samples move through elementwise statements, reductions and products, towards the program's inputs.
"""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import Aliases, index_span, memory_of
from fusile.analysis.effects import effects
from fusile.analysis.products import factors_of, producer_of, restricted, stay_unchanged, terms_of
from fusile.analysis.structure import new_labels
from fusile.dialects import array, sparse
from fusile.dialects.array import Operand, View, dtype_of
from fusile.dialects.forms import values_in
from fusile.dialects.poly import ZERO, Poly, at_axes, axis
from fusile.dialects.walking import walk
from fusile.operations import INT64
from fusile.passes.sparse.lookup import looked_up
from fusile.passes.writing import Writer

_Producer = array.MapOp | array.ReduceOp | array.MatmulOp | sparse.ComputeOp


def compute_only_samples(function: func.FuncOp) -> None:
    if not any(map(_is_sample, walk(function))):
        return
    aliases, labels = Aliases(function), new_labels(function)
    for op in reversed([op for op in walk(function) if isinstance(op, _Producer)]):
        if op.parent is not None and producer_of(op.form.target.buffer) is op:
            _replace_by_samples(op, aliases, labels)


def _is_sample(op: Operation) -> bool:
    return isinstance(op, sparse.ComputeOp) and op.form.kind == sparse.SAMPLE


def _erase_temporary(op: _Producer) -> None:
    for each in (op, op.form.target.buffer.owner):
        assert isinstance(each, Operation) and each.parent is not None
        each.parent.erase_op(each)


def _replace_by_samples(producer: _Producer, aliases: Aliases, labels: Iterator[int]) -> None:
    buffer = producer.form.target.buffer
    readers = list(dict.fromkeys(use.operation for use in buffer.uses if use.operation is not producer))
    samples = [op for op in readers if isinstance(op, sparse.ComputeOp) and _can_replace(op, producer)]
    if not samples or len(samples) < len(readers):
        return
    early = {op: _can_run_at(op, producer, aliases) for op in samples}
    sources = effects(producer).reads + (
        effects(terms.multiply).reads if (terms := terms_of(producer)) else []
    )
    since = terms.multiply if terms else producer
    if not all(stay_unchanged(sources, since, producer if early[op] else op, aliases) for op in samples):
        return
    shared: dict[object, View] = {}
    for op in samples:
        key = op.form[2:4] if early[op] else op
        if key not in shared:
            sampler = Sampler(Writer(producer, dtype_of(producer.form.target)), op.form.pattern)
            shared[key] = sampler.of_producer(producer, op.form.operands[0], labels)
            first = (producer if early[op] else op).form.target.buffer.owner
            assert isinstance(first, Operation)
            sampler.w.insert_before(first)
        old, allocation = op.form.target.buffer, op.prev_op
        assert op.parent is not None and allocation is not None
        op.parent.erase_op(op)
        old.replace_all_uses_with(shared[key].buffer)
        assert allocation.parent is not None
        allocation.parent.erase_op(allocation)
    _erase_temporary(producer)


def _can_replace(op: sparse.ComputeOp, producer: _Producer) -> bool:
    target, pattern, source = op.form.target, op.form.pattern, op.form.operands[0]
    written = producer.form.target
    if (
        not _is_sample(op)
        or written.buffer in (pattern.rows.buffer, pattern.columns.buffer)
        or not {0, 1} <= source.address().axes()
        or producer_of(target.buffer) is not op
        or any(
            isinstance(use.operation, (*array.LEAVING, array.ReturnOp, array.StridedOp))
            for use in target.buffer.uses
        )
    ):
        return False
    if isinstance(producer, array.MapOp):
        return written == View.whole(written.buffer)
    if len(source.shape) > 2:
        return False
    if isinstance(producer, sparse.ComputeOp):
        adds = producer.form.kind == sparse.DENSIFY and producer.form.combine == "add"
        return adds and pattern.compressed and source == written
    if isinstance(producer, array.ReduceOp):
        kept = [axis(number) for number in range(len(written.shape)) if number not in producer.form.axes]
        return len(producer.form.axes) == 1 and list(written.indices) == kept
    return written == View.whole(written.buffer) and _as_rows(*factors_of(producer, source)) is not None


def _can_run_at(sample: sparse.ComputeOp, producer: _Producer, aliases: Aliases) -> bool:
    """Whether the sample may move up to the producer, past any branches and checks.

    A pattern that comes from a merge may not, since it may be absent on the other paths.
    """
    columns = sample.form.pattern.columns.buffer
    return (
        aliases.origins(columns) == {memory_of(columns)}
        and _is_defined_before(sample.form[2:4], producer)
        and _is_within(sample.form.operands[0])
    )


def _is_within(view: View) -> bool:
    """Whether it lies in its buffer even before the checks of shapes that guard its use."""
    spans = (index_span(index, view) for index in view.indices)
    return all(span == (ZERO, extent - 1) for span, extent in zip(spans, array.layout(view.buffer).shape))


def _is_defined_before(form: object, op: Operation) -> bool:
    """Whether the form's values exist before `op`. Front ends fill a pattern as they make it."""

    def is_defined(value: SSAValue) -> bool:
        if isinstance(value.owner, Block):
            return value.owner.is_ancestor(op)
        holder = value.owner.parent.find_ancestor_op_in_block(op) if value.owner.parent else None
        return holder is not None and holder is not value.owner and value.owner.is_before_in_block(holder)

    return all(map(is_defined, values_in(form, {})))


def _as_rows(left: View, right: View) -> tuple[View, View] | None:
    """Of two factors over (row, column, k), the one that rows index and the one that columns do."""
    for first, second in ((left, right), (right, left)):
        if 1 not in first.address().axes() and 0 not in second.address().axes():
            return restricted(first, (0, 2)), restricted(second, (1, 2))
    return None


class Sampler:
    """Builds the elements, at a pattern's entries, of views over (row, column) or (row, column, k)."""

    def __init__(self, w: Writer, pattern: sparse.Pattern) -> None:
        self.w, self.pattern = w, pattern

    def _shape(self, dense: array.Shape) -> array.Shape:
        return (self.pattern.entries, *dense[2:])

    def _compute(self, kind: str, shape: array.Shape, *operands: View) -> View:
        target = self.w.allocate(shape, dtype_of(operands[0]))
        self.w.add(sparse.compute(kind, target, self.pattern, *operands))
        return target

    def of_view(self, view: View) -> View:
        shape, moving = self._shape(view.shape), view.address().axes()
        if not moving & {0, 1}:
            return view.through(shape, [ZERO, ZERO, axis(1)])
        if 2 not in moving and len(shape) > 1:
            return self.of_view(restricted(view, (0, 1))).through(shape, [axis(0)])
        if moving == {0}:
            return self._compute(sparse.REPEAT, shape, restricted(view, (0,)))
        return self._compute(sparse.SAMPLE, shape, view)

    def of_formula(self, formula: Poly, dense: array.Shape) -> Operand:
        shape = self._shape(dense)
        total: Operand = formula.substitute(at_axes([ZERO, ZERO, axis(1)]))
        for number in sorted(formula.axes() & {0, 1}):
            ramp = self.w.mapped(
                "convert", axis(0) * formula.slope(number), shape=(dense[number],), dtype=INT64
            )
            term = self.of_view(ramp.through(dense, [axis(number)]))
            total = self.w.mapped("add", total, term, shape=shape, dtype=INT64)
        return total

    def of_producer(self, op: _Producer, elements: View, labels: Iterator[int]) -> View:
        dense, shape = elements.shape, self._shape(elements.shape)
        if isinstance(op, sparse.ComputeOp):
            values, base = op.form.operands
            found = looked_up(self.w, labels, self.pattern, op.form.pattern, values, dense[1])
            return self.w.mapped("add", self.of_view(base), found, shape=shape)
        if isinstance(op, array.MapOp):
            operands: dict[Operand, Operand] = {}
            for each in (each for each in dict.fromkeys(op.form.operands)):
                if isinstance(each, View):
                    operands[each] = self.of_view(each.through(dense, elements.indices))
                elif isinstance(each, Poly):
                    operands[each] = self.of_formula(each.substitute(at_axes(elements.indices)), dense)
            sampled = (operands.get(each, each) for each in op.form.operands)
            return self.w.mapped(op.form.operation, *sampled, shape=shape)
        if isinstance(op, array.MatmulOp):
            return self._compute(sparse.SAMPLED_PRODUCT, shape, *_as_rows(*factors_of(op, elements)) or ())
        (summed,), positions = op.form.axes, list(elements.indices)
        positions.insert(summed, axis(2))
        domain = (*dense, op.form.source.shape[summed])
        if (terms := terms_of(op)) and (
            factors := _as_rows(*(each.through(domain, positions) for each in (terms.left, terms.right)))
        ):
            return self._compute(sparse.SAMPLED_PRODUCT, shape, *factors)
        source, target = self.of_view(op.form.source.through(domain, positions)), self.w.allocate(shape)
        self.w.add(
            array.ReduceOp.of(target.through(source.shape, [axis(0)]), op.form.operation, source, (1,))
        )
        return target
