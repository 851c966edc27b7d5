"""Turns a loop over columns, or of dot products, into statements on whole arrays.

    for j in range(m):                      means = a.mean(axis=0)
        a[:, j] -= a[:, j].mean()     ->    a -= means

Each statement gets a new first axis for the trips, and each number that a trip computes becomes a vector.
Fusion can then run along memory, where the loop ran across it.
"""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.dependence import trips_never_meet
from fusile.analysis.distances import slope
from fusile.analysis.effects import effects
from fusile.analysis.products import moving_axes, terms_of
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import blocks_in, is_inside, is_invariant, new_labels
from fusile.dialects import array
from fusile.dialects.array import BufferType, Operand, Shape, View, dtype_of
from fusile.dialects.forms import values_in
from fusile.dialects.poly import Atom, Poly, at_axes, axis, product
from fusile.operations import UFUNCS
from fusile.passes.nests.rewriting import Nesting, erase, trips_of

_LEAST_TRIPS, _LEAST_ELEMENTS = 8, 16
_MOST_OPERATIONS = 120
_LIFTED = (array.AllocOp, array.MapOp, array.ReduceOp, array.LoadOp, array.StoreOp)


def lift_loops(function: func.FuncOp) -> None:
    aliases, labels = Aliases(function), new_labels(function)
    for block in list(blocks_in(function)):
        for loop in [op for op in block.ops if isinstance(op, array.LoopOp) and _is_plain(op)]:
            is_across = _runs_across_memory(loop)
            if (is_across or _is_of_dots(loop)) and _can_lift(loop, aliases):
                _Lifter(loop, labels, is_across).run()
                aliases = Aliases(function)


def _is_plain(loop: array.LoopOp) -> bool:
    """Whether the loop is counted and not short, with no control flow and no check."""
    *ops, last = loop.body.ops
    if loop.form.trips is None or loop.form.initial or loop.attributes or len(ops) > _MOST_OPERATIONS:
        return False
    repeats = isinstance(last, array.JumpOp) and last.form.label == loop.form.label
    return repeats and all(map(_has_lifted_form, ops)) and estimate(loop.form.trips) >= _LEAST_TRIPS


def _has_lifted_form(op: Operation) -> bool:
    if isinstance(op, array.ApplyOp):
        return op.form.operation in UFUNCS or op.form.operation in ("convert", "where")
    return isinstance(op, _LIFTED) and array.BOOKKEEPING not in op.attributes


def _lines(loop: array.LoopOp) -> list[View]:
    """The long views of outer arrays that move from trip to trip."""
    writes, reads = effects(loop)
    return [
        each
        for each in dict.fromkeys(writes + reads)
        if isinstance(each, View) and not is_inside(each.buffer, loop) and not is_invariant(each, loop)
        if estimate(_size(each)) >= _LEAST_ELEMENTS
    ]


def _size(view: View) -> Poly:
    return product(view.shape[number] for number in moving_axes(view))


def _runs_across_memory(loop: array.LoopOp) -> bool:
    lines, counter = _lines(loop), loop.body.args[0]
    across = [each for each in lines if slope(each, counter) == 1 and not {1, -1} & set(each.strides())]
    return 2 * len(across) > len(lines)


def _is_of_dots(loop: array.LoopOp) -> bool:
    """Whether all that it does with its lines is to multiply them by vectors that stay the same."""
    products = (terms_of(op) for op in loop.body.ops if array.PRODUCT in op.attributes)
    pairs = [each[1:] for each in products if each is not None and len(each.left.shape) == 1]
    multiplied = {view for pair in pairs if any(is_invariant(each, loop) for each in pair) for view in pair}
    lines = _lines(loop)
    return bool(lines) and multiplied.issuperset(lines)


def _can_lift(loop: array.LoopOp, aliases: Aliases) -> bool:
    counter, (writes, reads) = loop.body.args[0], effects(loop)
    sizes = {_size(each) for each in _lines(loop)}
    for op in list(loop.body.ops)[:-1]:
        if isinstance(op, array.AllocOp):  # lifted, it must not outgrow the arrays that exist
            size = product(op.form.shape)
            if not is_invariant(size, loop) or not (size == 1 or size in sizes):
                return False
        elif isinstance(op, array.ApplyOp | array.MapOp | array.StoreOp):
            operands = [op.form.value] if isinstance(op, array.StoreOp) else op.form.operands
            numbers = (each for each in operands if isinstance(each, Poly) and each.atom is None)
            if not all(_depends_only_on(each, counter, loop) for each in numbers):
                return False
    for each in writes + reads:
        if not isinstance(each, View) or not is_invariant(each.shape, loop):
            return False
        steps = tuple(index.split(counter)[0] for index in each.indices)
        if not _depends_only_on(each.indices, counter, loop) or not is_invariant(steps, loop):
            return False
        if any(step.axes() for step in steps):
            return False
    shared = [
        [each for each in some if not is_inside(each.buffer, loop)] for some in (writes, writes + reads)
    ]
    return all(trips_never_meet([loop], write, other, aliases) for write in shared[0] for other in shared[1])


def _depends_only_on(form: object, counter: SSAValue, loop: array.LoopOp) -> bool:
    return all(value is counter or not is_inside(value, loop) for value in values_in(form, {}))


class _Lifter:
    def __init__(self, loop: array.LoopOp, labels: Iterator[int], is_across: bool) -> None:
        self.loop, self.is_across = loop, is_across
        self.lifted: dict[SSAValue, SSAValue] = {}  # the buffer for each of a trip's buffers and numbers
        outermost = loop  # at which the count is known, so that loops around this one find it invariant
        while isinstance(around := outermost.parent_op(), array.LoopOp) and is_invariant(
            trips_of(loop), around
        ):
            outermost = around
        self.count = Nesting(outermost, labels).most(trips_of(loop), 0)
        self.w = Nesting(loop, labels)

    def run(self) -> None:
        *ops, _ = self.loop.body.ops
        shown = [op for op in ops for each in effects(op).writes if not is_inside(each.buffer, self.loop)]
        if len(shown) > 1:  # the writes are reordered, so no signal may come between them
            with self.w.loop(1, array.ATOMIC):
                self._lift_all(ops)
        else:
            self._lift_all(ops)
        erase(self.loop)

    def _lift_all(self, ops: list[Operation]) -> None:
        for op in ops:
            made = self._lift(op)
            made.location = op.location
            made.attributes |= {key: each for key, each in op.attributes.items() if key == array.PRODUCT}
            self.w.move(made)

    def _lift(self, op: Operation) -> Operation:
        match op:
            case array.AllocOp():
                return self._allocate(op.results[0], op.form.shape, op.form.order)
            case array.MapOp(form=(target, name, operands)):
                return self._map(self._view(target), name, operands)
            case array.ReduceOp(form=(target, name, source, axes)):
                return array.ReduceOp.of(
                    self._view(target), name, self._view(source), tuple(n + 1 for n in axes)
                )
            case array.StoreOp(form=(target, value)):
                return self._map(self._view(target), "convert", (value,))
        assert isinstance(op, array.ApplyOp | array.LoadOp)
        target = View.whole(self.w.add(self._allocate(op.results[0], (), ())).results[0])
        return self._map(
            target, *(op.form if isinstance(op, array.ApplyOp) else ("convert", (op.form.source,)))
        )

    def _allocate(self, value: SSAValue, shape: Shape, order: tuple[int, ...]) -> Operation:
        others = tuple(number + 1 for number in order)
        kind, order = BufferType.of(dtype_of(value)), (*others, 0) if self.is_across else (0, *others)
        op = array.AllocOp.of((self.count, *shape), order, results=[kind])
        self.lifted[value] = op.results[0]
        return op

    def _map(self, target: View, name: str, operands: tuple[Operand, ...]) -> Operation:
        return array.MapOp.of(target, name, tuple(self._operand(each, target.shape) for each in operands))

    def _places(self, rank: int) -> dict[Atom, Poly]:
        return at_axes(map(axis, range(1, rank + 1))) | {self.loop.body.args[0]: axis(0)}

    def _view(self, view: View) -> View:
        indices = tuple(index.substitute(self._places(len(view.shape))) for index in view.indices)
        if view.buffer in self.lifted:
            return View(self.lifted[view.buffer], (self.count, *view.shape), (axis(0), *indices))
        return View(view.buffer, (self.count, *view.shape), indices)

    def _operand(self, operand: Operand, shape: Shape) -> Operand:
        if isinstance(operand, View):
            return self._view(operand)
        value = operand.atom if isinstance(operand, Poly) else operand
        if isinstance(value, SSAValue) and value in self.lifted:
            return View(self.lifted[value], shape, (axis(0),))
        if isinstance(operand, Poly) or operand is self.loop.body.args[0]:
            return Poly.of(operand).substitute(self._places(len(shape) - 1))
        return operand
