"""Chooses dense or CSR for each matrix, by its estimated sparsity and a threshold.

d = densify(s)          t = s.values * 2
e = d * 2         ->    y = sparse.multiply(s.pattern, t, v)
y = e @ v

Front ends write dense statements. Where a matrix comes from CSR, its users read that instead, and the dense
one is never made if none remains. Any other sparse enough factor of a product is compressed at run time.
Results do not change: a zero is skipped only where it could not have made a NaN.
"""

from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects
from fusile.analysis.products import moving_axes, producer_of, restricted, terms_of, transposed
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import is_invariant, new_labels, note_operators
from fusile.dialects import array, host, sparse
from fusile.dialects.array import Operand, Table, View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import Poly, at_axes, axis, product
from fusile.dialects.walking import walk
from fusile.operations import BOOL, INT64, evaluate
from fusile.passes.sparse import stored
from fusile.passes.sparse.properties import Inference, is_whole_matrix
from fusile.passes.sparse.sampling import Sampler
from fusile.passes.sparse.stored import Stored
from fusile.passes.writing import Writer

DEFAULT_THRESHOLD = 0.25
_MICROKERNEL_ADVANTAGE = 5  # a dense product does this many more multiplications in the same time
_LEAST_COMPRESSED = 1 << 12  # elements
_REUSE_TO_REPAY = 32  # columns of the other factor
_ZERO_IS_NEUTRAL = ("add", "bitwise_or", "bitwise_xor")
_EXTREMES = ("reduce_maximum", "reduce_minimum", "fmax", "fmin")

_Product = array.MatmulOp | array.ReduceOp


def choose_representations(function: func.FuncOp) -> bool:
    """Whether anything has changed."""
    chooser = _Chooser(function)
    for op in list(walk(function)):
        if op.parent is not None:
            chooser.visit(op)
    return chooser.changed


def _factors(op: Operation) -> list[tuple[View, View, View]]:
    """Each way to read the operation as `target = matrix @ dense`."""
    if isinstance(op, array.MatmulOp) and len(op.form.target.shape) == 2:
        target, left, right = op.form
        return [(target, left, right), (transposed(target), transposed(right), transposed(left))]
    if not isinstance(op, array.ReduceOp) or len(op.form.axes) != 1 or len(op.form.source.shape) != 2:
        return []
    (summed,), terms = op.form.axes, terms_of(op)
    if terms is None or terms.multiply.next_op is not op.prev_op or op.form.operation != "add":
        return []
    return [
        (
            restricted(op.form.target, [1 - summed]),
            restricted(matrix, [1 - summed, summed]),
            restricted(vector, [summed]),
        )
        for matrix, vector in (terms[1:], terms[:0:-1])
        if moving_axes(vector) == {summed} and len(moving_axes(matrix)) == 2
    ]


class _Chooser:
    def __init__(self, function: func.FuncOp) -> None:
        self.function, self.labels, self.changed = function, new_labels(function), False
        threshold = function.attributes.get(sparse.THRESHOLD)
        self.threshold = threshold.value.data if isinstance(threshold, FloatAttr) else DEFAULT_THRESHOLD
        self.aliases = Aliases(function)
        is_needed = any(_factors(op) or sparse.SPARSITY in op.attributes for op in walk(function))
        self.inference = Inference(function, self.aliases) if is_needed else None
        self.known: dict[SSAValue, Stored] = {}
        self.compressed: dict[tuple[View, Operation], Stored] = {}

    def visit(self, op: Operation) -> None:
        if self.inference is None:
            return
        if isinstance(op, sparse.ComputeOp) and sparse.SPARSITY in op.attributes:
            self._adopt(op)
        elif isinstance(op, _Product) and self._multiply(op):
            self.changed = True
        elif isinstance(op, host.CallOp) and op.form.routine == sparse.TO_SCIPY:
            self._hand_over(op)
        elif self.known and isinstance(op, array.MapOp | array.ReduceOp | array.LoadOp):
            self._read_lines(op)
            if isinstance(op, array.MapOp):
                self._map(op)
            elif isinstance(op, array.ReduceOp):
                self._reduce(op)

    def _is_sparse(self, op: Operation, matrix: View, threshold: float) -> bool:
        assert self.inference is not None
        sparsity, symmetric = self.inference.of(matrix)
        if sparsity < 1:
            choice = "CSR, since it is below" if sparsity < threshold else "dense, since it is not below"
            kind = "symmetric matrix" if symmetric else "matrix"
            note = f"a {kind} is estimated {sparsity:.2%} non-zero: {choice} {threshold:.0%}"
            note_operators(self.function, [(op, note)])
        return sparsity < threshold

    def _adopt(self, op: sparse.ComputeOp) -> None:
        target, _, pattern, (values, _), *_ = op.form
        if producer_of(target.buffer) is op and self._is_sparse(op, target, self.threshold):
            height, width = target.shape
            flipped, skips_zeros = target.indices[0] != axis(0), sparse.SKIPS_ZEROS in op.attributes
            self.known[target.buffer] = Stored(pattern, values, (height, width), flipped, skips_zeros)

    def _stored(self, w: Writer, operand: Operand) -> Stored | None:
        """The operand in CSR, if it is such a matrix, a range of its pattern's rows, or a transpose."""
        if not isinstance(operand, View) or operand.buffer not in self.known or len(operand.shape) != 2:
            return None
        matrix = self.known[operand.buffer]
        row, column = operand.indices[:: -1 if matrix.flipped else 1]
        flipped, top = column == axis(0), row.origin()
        height, width = operand.shape[:: -1 if flipped else 1]
        if (row - top, column, width) != (axis(int(flipped)), axis(int(not flipped)), matrix.shape[1]):
            return None
        matrix = matrix._replace(flipped=flipped)
        return matrix if top == 0 and height == matrix.shape[0] else matrix.rows(w, top, height)

    def _hand_over(self, op: host.CallOp) -> None:
        w = Writer(op, INT64)
        if matrix := self._stored(w, op.form.operands[0]):
            w.insert_before(op)
            op.form = host.Call("patterns.from_arrays", matrix.operands, repr({"flipped": matrix.flipped}))
            self.changed = True

    def _replace(self, op: array.MapOp | _Product, w: Writer, last: Operation) -> None:
        """Replaces `op` by the writer's operations, the target's allocation and then `last`."""
        block, allocation = op.parent, op.form.target.buffer.owner
        assert block is not None
        w.insert_before(op.prev_op if op.prev_op is allocation and op.prev_op else op)
        last.location = op.location
        block.insert_op_before(last, op)
        block.erase_op(op)
        self.changed = True

    def _replace_by_matrix(self, op: array.MapOp | array.MatmulOp, w: Writer, matrix: Stored) -> None:
        target = op.form.target
        zeros = stored.filled(w, 0, matrix.shape, dtype_of(target))
        dense = sparse.compute(
            sparse.DENSIFY,
            matrix.as_stored(target),
            matrix.pattern,
            matrix.values,
            zeros,
            combine=sparse.REPLACE,
        )
        self._replace(op, w, dense)
        if producer_of(target.buffer) is dense and is_whole_matrix(target):
            self.known[target.buffer] = matrix if target.indices[0] == axis(0) else matrix.transposed

    # Products

    def _multiply(self, op: _Product) -> bool:
        w, ways = Writer(op, dtype_of(op.form.target)), _factors(op)
        ways = [
            way for way in ways if w.dtype.kind in "iuf" and all(dtype_of(each) == w.dtype for each in way)
        ]
        if isinstance(op, array.MatmulOp) and ways:
            left, right = self._stored(w, op.form.left), self._stored(w, op.form.right)
            if left and right and (w.dtype.kind != "f" or (left.skips_zeros and right.skips_zeros)):
                height, width = op.form.target.shape
                self._replace_by_matrix(
                    op, w, *stored.from_scipy(w, "product", left, right, (height, width), w.dtype)
                )
                return True
        for target, dense, other in sorted(ways, key=lambda way: way[1].buffer not in self.known):
            if matrix := self._stored(w, dense) or self._compressed(op, w, dense, other):
                result = stored.multiplied(w, self.labels, matrix, other)
                self._replace(op, w, array.MapOp.of(target, "convert", (result,)))
                return True
        return False

    def _compressed(self, op: _Product, w: Writer, matrix: View, other: View) -> Stored | None:
        """Converts a dense factor to CSR, if a loop that leaves it alone or the product's width repays that.

        The conversion goes before the outermost such loop.
        """
        assert self.inference is not None
        sparsity, symmetric = self.inference.of(matrix)
        if sparsity >= 1 or estimate(product(matrix.shape)) < _LEAST_COMPRESSED:
            return None
        place: Operation = op
        outer = op.parent_op()
        while isinstance(outer, array.LoopOp | array.ScopeOp) and self._is_invariant(matrix, outer):
            place, outer = outer if isinstance(outer, array.LoopOp) else place, outer.parent_op()
        if place is op and estimate(product(other.shape[1:])) < _REUSE_TO_REPAY:
            return None
        if not self._is_sparse(
            op, matrix, self.threshold / (_MICROKERNEL_ADVANTAGE if len(other.shape) > 1 else 1)
        ):
            return None
        if (matrix, place) not in self.compressed:
            early = w if place is op else w.branch()
            scanned = transposed(matrix) if symmetric and matrix.strides()[0] == 1 else matrix
            self.compressed[matrix, place] = stored.compressed(early, self.labels, scanned, sparsity)
            if early is not w:
                early.insert_before(place)
        return self.compressed[matrix, place]

    def _is_invariant(self, matrix: View, op: Operation) -> bool:
        """Whether `op` leaves the matrix alone, and it is whole. A part may not be readable before `op`."""
        if not is_whole_matrix(matrix) or not is_invariant(matrix, op):
            return False
        return not any(self.aliases.may_overlap(write, matrix) for write in effects(op).writes)

    # Other users of a matrix in CSR

    def _read_lines(self, op: array.MapOp | array.ReduceOp | array.LoadOp) -> None:
        """A fixed row or column is taken from the entries."""
        w = Writer(op, INT64)

        def line(view: View) -> View:
            fixed = [number for number, index in enumerate(view.indices) if index.constant is not None]
            if view.buffer not in self.known or not fixed:
                return view
            matrix = self.known[view.buffer] if fixed[-1] else self.known[view.buffer].transposed
            sampler, shape = Sampler(w, matrix.pattern), matrix.values.shape
            places = sampler.of_formula(axis(0 if matrix.flipped else 1), matrix.shape)
            chosen = w.mapped("equal", places, view.indices[fixed[-1]], shape=shape, dtype=BOOL)
            dtype = dtype_of(view)
            values = w.mapped(
                "where", chosen, matrix.values, Literal(dtype.type(0)), shape=shape, dtype=dtype
            )
            return stored.row_totals(w, matrix, values).through(view.shape, [view.indices[1 - fixed[-1]]])

        def with_lines(form: Any) -> Any:
            if isinstance(form, View):
                return line(form)
            return tuple(map(with_lines, form)) if type(form) is tuple else form

        form = type(op.form)(*map(with_lines, op.form))
        if w.ops:
            op.form = form
            is_temporary = not isinstance(op, array.LoadOp) and op.prev_op is op.form.target.buffer.owner
            w.insert_before(op.prev_op if is_temporary and op.prev_op else op)
            self.changed = True

    def _map(self, op: array.MapOp) -> None:
        target, name, operands = op.form
        w = Writer(op, dtype_of(target))
        matrices = {each: found for each in operands if (found := self._stored(w, each))}
        if not matrices or not _keeps_zeros(op.form, matrices) or self._is_a_products_term(op):
            return
        first, *others = matrices.values()
        if any((each.pattern, each.flipped) != (first.pattern, first.flipped) for each in others):
            if len(others) > 1:
                return
            height, width = target.shape
            joined = stored.from_scipy(
                w, "union", first, others[0], (height, width), *map(dtype_of, matrices)
            )
            first, matrices = joined[0], dict(zip(matrices, joined))
        sampler, sampled = Sampler(w, first.pattern), list[Operand]()
        for each in operands:
            if each in matrices:
                sampled.append(matrices[each].values)
            elif isinstance(each, Poly):
                swapped = each.substitute(at_axes([axis(1), axis(0)])) if first.flipped else each
                sampled.append(sampler.of_formula(swapped, first.shape))
            else:
                sampled.append(sampler.of_view(first.as_stored(each)) if isinstance(each, View) else each)
        self._replace_by_matrix(
            op, w, first._replace(values=w.mapped(name, *sampled, shape=first.values.shape))
        )

    def _is_a_products_term(self, op: array.MapOp) -> bool:
        following = op.next_op.next_op if op.next_op else None
        return following is not None and bool(_factors(following)) and op.form.operation == "multiply"

    def _reduce(self, op: array.ReduceOp) -> None:
        (target, name, source, axes), w = op.form, Writer(op, dtype_of(op.form.target))
        if not (matrix := self._stored(w, source)) or not axes or name not in (*_ZERO_IS_NEUTRAL, *_EXTREMES):
            return
        values = matrix.values
        if len(axes) == 2:
            target, found = restricted(target, ()), w.allocate(())
            w.add(array.ReduceOp.of(found.through(values.shape, ()), name, values, (0,)))
            counts: Operand = values.shape[0]
        else:
            matrix = matrix if axes == (1,) else matrix.transposed
            target, found = restricted(target, [1 - axes[0]]), stored.row_totals(w, matrix, values, name)
            counts = stored.row_totals(w, matrix, stored.filled(w, 1, values.shape, INT64))
        if name in _EXTREMES:
            length = product(source.shape[number] for number in axes)
            is_full = w.mapped("equal", counts, length, shape=found.shape, dtype=BOOL)
            with_zero = w.mapped(name, found, Literal(w.dtype.type(0)), shape=found.shape)
            found = w.mapped("where", is_full, found, with_zero, shape=found.shape)
        self._replace(op, w, array.MapOp.of(target, "convert", (found,)))


def _keeps_zeros(form: array.Map, matrices: dict[Operand, Stored]) -> bool:
    """Whether the result is zero wherever all of the `matrices` are."""
    target, name, operands = form
    dtype, is_lenient = dtype_of(target), all(each.skips_zeros for each in matrices.values())
    if any(isinstance(each, Table) for each in operands):
        return False
    at_zero = [dtype_of(each).type(0) if each in matrices else _constant(each) for each in operands]
    if all(each is not None for each in at_zero):
        result = evaluate(name, at_zero, dtype)
        return bool(result == 0) and (is_lenient or Literal(result) == Literal(dtype.type(0)))
    if name == "where":
        sides = at_zero[2:] if operands[0] in matrices else at_zero[1:]
        return all(each is not None and Literal(each) == Literal(dtype.type(0)) for each in sides)
    is_exact = is_lenient or dtype.kind != "f"
    return name in ("logical_and", "bitwise_and") or (name == "multiply" and is_exact)


def _constant(operand: Operand) -> Any:
    if isinstance(operand, Poly):
        return None if operand.constant is None else INT64.type(operand.constant)
    return operand.value if isinstance(operand, Literal) else None
