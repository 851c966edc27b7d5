"""Infers, for every buffer, its likely fraction of non-zeros and whether it is a symmetric matrix.

It is an optimistic analysis: it starts from all zeros and symmetric, and iterates to a fixed point.
Sparsity is an estimate, and only a matter of speed. Symmetry is proved.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases, memory_of
from fusile.analysis.effects import effects
from fusile.analysis.products import are_same, producer_of, terms_of, transposed
from fusile.analysis.sizes import UNKNOWN_EXTENT, estimate
from fusile.dialects import array, sparse
from fusile.dialects.array import Operand, Table, View
from fusile.dialects.forms import Literal, values_in
from fusile.dialects.poly import ONE, Poly, at_axes, axis, product
from fusile.dialects.walking import walk
from fusile.operations import UFUNCS

_EXACT_ROUNDS = 8  # an estimate that is still growing after these is given up
_COMMUTATIVE = ("add", "multiply", "logical_and", "logical_or", "equal", "not_equal")


class Properties(NamedTuple):
    sparsity: float = 1.0
    symmetric: bool = False


_UNKNOWN, _BEST = Properties(), Properties(0.0, True)


def _size(shape: array.Shape) -> int:
    return max(1, estimate(product(shape)))


def _is_guessed(count: Poly, shape: array.Shape) -> bool:
    """Whether the count depends on data, and not just through a shape that it is then compared with."""
    unknown = values_in(count, {}).keys() - values_in(shape, {}).keys()
    return any(estimate(Poly.of(value)) == UNKNOWN_EXTENT for value in unknown)


def _any_of(fraction: float, count: int) -> float:
    return 1.0 if fraction >= 1 else -math.expm1(count * math.log1p(-fraction))


def is_whole_matrix(view: View) -> bool:
    """Whether it is all of a buffer with two axes, or its transpose."""
    return (
        view.indices in ((axis(0), axis(1)), (axis(1), axis(0)))
        and (view.shape if view.indices[0] == axis(0) else view.shape[::-1])
        == array.layout(view.buffer).shape
    )


def scalars_beside_sparse(function: func.FuncOp, threshold: float) -> Iterator[array.Scalar]:
    """The scalars in elementwise statements on a sparse matrix. It stays sparse only with constants."""
    inference = Inference(function, Aliases(function))
    for op in walk(function):
        if isinstance(op, array.MapOp) and len(op.form.target.shape) > 1:
            matrices = [each for each in op.form.operands if isinstance(each, View)]
            if any(inference.sparsity(each) < threshold for each in matrices):
                yield from (each for each in op.form.operands if not isinstance(each, View | Table))


class Inference:
    def __init__(self, function: func.FuncOp, aliases: Aliases) -> None:
        self._aliases = aliases
        self._writers: dict[SSAValue, list[Operation]] = {}
        for op in walk(function):
            if isinstance(op, array.AllocOp):
                self._writers[op.results[0]] = []
            for write in () if op.regions else effects(op).writes:
                for origin in aliases.origins(write.buffer) & self._writers.keys():
                    self._writers[origin].append(op)
        self._known = dict.fromkeys(self._writers, _BEST)
        rounds = 0
        while self._refine(give_up=(rounds := rounds + 1) > _EXACT_ROUNDS):
            pass

    def _refine(self, *, give_up: bool) -> bool:
        changed = False
        for buffer, writers in self._writers.items():
            old = self._known[buffer]
            sparsity = min(1.0, sum(self._share_written(op, buffer) for op in writers))
            if sparsity > old.sparsity and give_up:
                sparsity = 1.0
            symmetric = old.symmetric and len(writers) == 1 and self._writes_symmetrically(writers[0], buffer)
            self._known[buffer] = Properties(max(sparsity, old.sparsity), symmetric)
            changed |= self._known[buffer] != old
        return changed

    def of(self, view: View) -> Properties:
        sparsity = self.sparsity(view)
        return Properties(sparsity, self._is_symmetric(view))

    def _origins(self, buffer: SSAValue) -> list[Properties]:
        return [self._known.get(origin, _UNKNOWN) for origin in self._aliases.origins(buffer)] or [_UNKNOWN]

    # Sparsity

    def sparsity(self, operand: Operand) -> float:
        if isinstance(operand, View | Table):
            return max(each.sparsity for each in self._origins(operand.buffer))
        return float(bool(operand.value) if isinstance(operand, Literal) else operand != 0)

    def _share_written(self, op: Operation, buffer: SSAValue) -> float:
        """How much of the buffer this makes non-zero, over all the trips of the loops around it."""
        assert isinstance(buffer.owner, array.AllocOp)
        match op:
            case array.ScatterOp():
                count, share = product(op.form.offsets.shape), self.sparsity(op.form.values)
            case array.StoreOp():
                count, share = ONE, self.sparsity(op.form.value)
            case array.MapOp() | array.ReduceOp() | array.MatmulOp() | sparse.ComputeOp():
                moving = op.form.target.address().axes()
                shape = tuple(each for number, each in enumerate(op.form.target.shape) if number in moving)
                count, share = product(shape), self._of_statement(op)
            case _:
                return 1.0
        outer = op.parent_op()
        while share and outer is not None and not outer.is_ancestor(buffer.owner):
            if isinstance(outer, array.LoopOp):
                if outer.form.trips is None:
                    return 1.0
                count *= outer.form.trips
            outer = outer.parent_op()
        whole = buffer.owner.form.shape
        return 1.0 if share and _is_guessed(count, whole) else share * _size((count,)) / _size(whole)

    def _of_statement(self, op: array.MapOp | array.ReduceOp | array.MatmulOp | sparse.ComputeOp) -> float:
        if isinstance(op, array.MapOp):
            return self._of_map(op.form)
        if isinstance(op, array.MatmulOp):
            both = self.sparsity(op.form.left) * self.sparsity(op.form.right)
            return _any_of(both, _size(op.form.left.shape[-1:]))
        if isinstance(op, array.ReduceOp):
            summed = tuple(op.form.source.shape[number] for number in op.form.axes)
            return _any_of(self.sparsity(op.form.source), _size(summed))
        if op.form.kind != sparse.DENSIFY:
            return 1.0
        if isinstance(given := op.attributes.get(sparse.SPARSITY), FloatAttr):
            return float(given.value.data)
        stored = _size(op.form.pattern.columns.shape) / _size(op.form.target.shape)
        return stored + self.sparsity(op.form.operands[1])

    def _of_map(self, form: array.Map) -> float:
        target, name, operands = form
        parts = list(map(self.sparsity, operands))
        if name == "equal" and len(target.shape) > 1 and all(map(self._is_formula, operands)):
            return 1 / max(1, *map(estimate, target.shape))  # one line of a grid, such as its diagonal
        if name in ("multiply", "logical_and", "bitwise_and"):
            return math.prod(parts)
        if name == "where":
            return parts[0] * parts[1] + parts[2]
        if name in ("divide", "gather"):
            return parts[0]
        if name == "convert" or (name in UFUNCS and UFUNCS[name].keeps_zeros):
            return 1 - math.prod(1 - part for part in parts)
        return 1.0

    def _is_formula(self, operand: Operand) -> bool:
        producer = producer_of(operand.buffer) if isinstance(operand, View) else None
        if isinstance(producer, array.MapOp) and producer.form.operation in ("convert", "add", "subtract"):
            return all(map(self._is_formula, producer.form.operands))
        return not isinstance(operand, View | Table)

    # Symmetry

    def _is_symmetric(self, operand: Operand) -> bool:
        if isinstance(operand, Poly):
            return operand == operand.substitute(at_axes([axis(1), axis(0)]))
        if not isinstance(operand, View):
            return not isinstance(operand, Table)
        if len(operand.shape) != 2 or operand.shape[0] != operand.shape[1]:
            return False
        if are_same(operand, transposed(operand)):
            return True
        return (
            is_whole_matrix(operand)
            and self._is_laid_out_as_made(operand.buffer)
            and all(each.symmetric for each in self._origins(operand.buffer))
        )

    def _is_laid_out_as_made(self, buffer: SSAValue, seen: frozenset[SSAValue] = frozenset()) -> bool:
        """Branches and loops pass whole arrays on, but may also pass a part of one."""
        if isinstance(op := buffer.owner, array.StridedOp) and not op.form.same_array:
            return False
        memory = memory_of(buffer)
        if memory in seen or memory in self._aliases.origins(memory):
            return True
        passed = self._aliases.passed_to(memory)
        return all(each is None or self._is_laid_out_as_made(each, seen | {memory}) for each in passed)

    def _writes_symmetrically(self, op: Operation, buffer: SSAValue) -> bool:
        if (
            not isinstance(op, array.MapOp | array.MatmulOp | array.ReduceOp)
            or op.prev_op is not buffer.owner
        ):
            return False
        if isinstance(op, array.ReduceOp):
            terms, shape = terms_of(op), op.form.target.shape
            if terms is None or op.form.axes != (2,) or op.form.target.indices != (axis(0), axis(1)):
                return False
            return shape[0] == shape[1] and are_same(
                terms.left.through(shape, [axis(1), axis(0), axis(2)]), terms.right
            )
        target = op.form.target
        if target.buffer is not buffer or not is_whole_matrix(target) or target.shape[0] != target.shape[1]:
            return False
        if isinstance(op, array.MatmulOp):
            return are_same(transposed(op.form.left), op.form.right)
        _, name, operands = op.form
        left, right = operands[0], operands[-1]
        if (
            name in _COMMUTATIVE
            and isinstance(left, View)
            and isinstance(right, View)
            and are_same(transposed(left), right)
        ):
            return True
        return all(map(self._is_symmetric, operands))
