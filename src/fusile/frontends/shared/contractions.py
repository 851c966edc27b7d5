"""Tensor contractions, as in `einsum`: the order of the factors, and which pairs are matrix products."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from fusile.analysis.aliasing import memory_of
from fusile.dialects import array
from fusile.dialects.array import View
from fusile.dialects.poly import ZERO, Poly, axis
from fusile.frontends.shared import elementwise, reductions, regrouping, views
from fusile.frontends.shared.builder import Builder, literal
from fusile.frontends.shared.values import Array
from fusile.operations import FLOAT16, FLOAT32, DType

Label: TypeAlias = Hashable
Tree: TypeAlias = "int | tuple[Tree, Tree]"

_MOST_SEARCHED = 8  # factors; the search for the best order takes 3**n steps
_THINNEST_PRODUCT = 16  # rows times columns; under this a microkernel would compute mostly padding

# Outside these limits, a copy and one long product are faster than a batch of short ones.
_SHORTEST_RUN = 16  # contiguous terms of the sum
_LEAST_BLOCK_ROWS = 12
_LEAST_BLOCK_WORK = 4096  # multiplications
_LEAST_BLOCKS = 8  # of the result; one thread computes each
_MOST_REREAD_BYTES = 1 << 18  # of the right operand, which every block reads unpacked


class Factor(NamedTuple):
    array: Array
    labels: tuple[Label, ...]  # all different


class Contraction:
    def __init__(self, b: Builder, factors: Sequence[Factor], output: Sequence[Label], dtype: DType) -> None:
        """Axes with the same label must have the same extent."""
        self.b, self.factors, self.output, self.dtype = b, factors, tuple(output), dtype
        self.wide = FLOAT32 if dtype == FLOAT16 else dtype
        self.extents: dict[Label, Poly] = {}
        for factor in factors:
            self.extents = dict(zip(factor.labels, factor.array.shape)) | self.extents

    def spread(self, factor: Factor, domain: Sequence[Label]) -> View:
        """A view of the factor with one axis for each label of `domain`, broadcast along those it lacks."""
        positions = (axis(domain.index(label)) if label in domain else ZERO for label in factor.labels)
        return factor.array.view.through((self.extents[label] for label in domain), positions)

    def result(self, order: Sequence[int]) -> Array:
        """A new array with the output's axes, in this memory order."""
        tree = self._cheapest_tree() if len(self.factors) <= _MOST_SEARCHED else self._greedy_tree()
        last = self._evaluate(tree, [self.output[number] for number in order])
        result = views.transpose(last.array, [last.labels.index(label) for label in self.output])
        if last.labels == self.output:
            result = last.array
        if result.dtype != self.dtype or any(last is factor for factor in self.factors):
            return elementwise.copy(self.b, result, self.dtype, order)
        return regrouping.laid_out(self.b, result, order)

    # The order of the pairs. It follows the first call's sizes, which is only ever a matter of speed.

    def _size(self, labels: Iterable[Label]) -> int:
        return math.prod(max(1, self.b.estimate(self.extents[label])) for label in labels)

    def _kept(self, members: frozenset[int]) -> set[Label]:
        """The labels of these factors that cannot be summed yet, as the output or another factor has them."""
        inside, outside = set[Label](), set(self.output)
        for number, factor in enumerate(self.factors):
            (inside if number in members else outside).update(factor.labels)
        return inside & outside

    def _cheapest_tree(self) -> Tree:
        kept = functools.cache(self._kept)

        @functools.cache
        def best(members: frozenset[int]) -> tuple[int, Tree]:
            first, *others = sorted(members)
            options: list[tuple[int, Tree]] = []
            for count in reversed(range(len(others))):
                for chosen in itertools.combinations(others, count):
                    left = frozenset((first, *chosen))
                    (left_cost, left_tree), (right_cost, right_tree) = best(left), best(members - left)
                    work = self._size(kept(left) | kept(members - left))
                    options.append((left_cost + right_cost + work, (left_tree, right_tree)))
            return min(options, key=lambda option: option[0], default=(0, first))

        return best(frozenset(range(len(self.factors))))[1]

    def _greedy_tree(self) -> Tree:
        trees: dict[frozenset[int], Tree] = {frozenset([n]): n for n in range(len(self.factors))}
        while len(trees) > 1:
            left, right = min(
                itertools.combinations(trees, 2),
                key=lambda pair: (
                    self._size(self._kept(pair[0] | pair[1])) - sum(self._size(self._kept(p)) for p in pair)
                ),
            )
            trees[left | right] = trees.pop(left), trees.pop(right)
        return next(iter(trees.values()))

    # The products

    def _evaluate(self, tree: Tree, preferred: Sequence[Label] = ()) -> Factor:
        """`preferred` lists labels in the memory order that the result should have."""
        factors = [self.factors[tree]] if isinstance(tree, int) else list(map(self._evaluate, tree))
        needed = self._kept(_members(tree))
        by_stride = (label for factor in factors for label in self._outermost_first(factor))
        labels = list(dict.fromkeys([*preferred, *by_stride]))
        kept, summed = (
            [label for label in labels if (label in needed) == wanted] for wanted in (True, False)
        )
        if len(factors) == 1 and not summed:
            return factors[0]
        if len(factors) == 2 and (product := self._matrix_product(factors, kept, summed)) is not None:
            return product
        operands = [self.spread(factor, [*kept, *summed]) for factor in factors]
        return Factor(
            reductions.contract(self.b, operands, range(len(kept), len(labels)), self.wide), tuple(kept)
        )

    def _outermost_first(self, factor: Factor) -> list[Label]:
        return [factor.labels[number] for number in views.kept_order(self.b, factor.array)]

    def _matrix_product(
        self, pair: Sequence[Factor], kept: list[Label], summed: list[Label]
    ) -> Factor | None:
        left, right = pair if kept and kept[-1] in pair[1].labels else pair[::-1]
        rows = [label for label in kept if label not in right.labels]
        columns = [label for label in kept if label not in left.labels]
        batch = [label for label in kept if label not in rows and label not in columns]
        thin = (
            min(self._size(rows), self._size(columns)) < 2 or self._size(rows + columns) < _THINNEST_PRODUCT
        )
        if not summed or thin or self.dtype.kind == "b":
            return None
        larger = max(pair, key=lambda factor: self._size(factor.labels))  # the one that should not be copied
        depth = [label for label in self._outermost_first(larger) if label in summed]
        smaller = right if larger is left else left
        if (in_place := self._by_constant(larger, smaller, kept, depth)) is not None:
            return in_place
        if (summed_batch := self._batch_reduce(larger, smaller, kept, depth)) is not None:
            return summed_batch

        def as_matrices(factor: Factor, first: list[Label], second: list[Label]) -> Array:
            domain = [*batch, *first, *second]
            source = elementwise.as_array(self.b, elementwise.cast(self.b, factor.array, self.wide))
            groups = [*([label] for label in batch), first, second]
            return regrouping.merged(
                self.b,
                Array(self.spread(Factor(source, factor.labels), domain)),
                [[domain.index(label) for label in group] for group in groups],
            )

        product = reductions.matmul(
            self.b, as_matrices(left, rows, depth), as_matrices(right, depth, columns)
        )
        assert isinstance(product, Array)
        groups = [*([label] for label in batch), rows, columns]
        if len(rows) > 1 or len(columns) > 1:
            product = regrouping.split(
                product, [tuple(self.extents[label] for label in group) for group in groups]
            )
        return Factor(product, (*batch, *rows, *columns))

    def _by_constant(
        self, left: Factor, right: Factor, kept: list[Label], depth: list[Label]
    ) -> Factor | None:
        """With constant weights, such as a convolution's, `left` is read in place, with no copy."""
        b, columns = self.b, [label for label in kept if label not in left.labels]
        is_shared = all(label in left.labels and label in right.labels for label in depth)
        is_plain = left.array.dtype == right.array.dtype == self.wide and self.wide.kind == "f"
        if (
            memory_of(right.array.view.buffer) not in b.constants
            or len(columns) != 1
            or not (is_shared and is_plain)
        ):
            return None
        batch = [label for label in kept if label in left.labels and label in right.labels]
        rows = [label for label in kept if label not in right.labels]
        extents = [b.facts.specialise(self.extents[label]) or 0 for label in depth]
        stride = b.facts.simplify(self.spread(left, depth).strides()[-1])
        if stride != 1 or extents[-1] < _SHORTEST_RUN or not 0 < math.prod(extents[:-1]) <= array.MOST_TAPS:
            return None
        self.extents |= dict(zip(depth, map(Poly.of, extents)))
        labels = (*(label for label in kept if label not in columns), *columns)
        result = Factor(
            Array.of(b.allocate(tuple(self.extents[label] for label in labels), self.wide)), labels
        )
        domains = (result, [*rows, *columns]), (left, [*rows, *depth]), (right, [*depth, *columns])
        operands = (self.spread(factor, [*batch, *domain]) for factor, domain in domains)
        b.add(array.ContractOp.of(*operands, len(batch), None, (), literal(0, self.wide)))
        return result

    def _batch_reduce(
        self, left: Factor, right: Factor, kept: list[Label], depth: list[Label]
    ) -> Factor | None:
        """Where one product would need a copy of `left`, sum a batch of products of its blocks."""
        b, strides = self.b, dict(zip(left.labels, map(self.b.facts.simplify, left.array.view.strides())))

        def merges(labels: Sequence[Label]) -> bool:
            return regrouping.is_evenly_spaced(b, self.spread(left, labels), range(len(labels)))

        rows = [label for label in kept if label not in right.labels]
        shared = all(label in left.labels and label in right.labels for label in depth)
        if not shared or left.array.dtype != self.wide or (merges(depth) and merges(rows)):
            return None
        row = min(rows, key=lambda label: (self._size([label]) == 1, abs(b.estimate(strides[label]))))
        column = max(
            (label for label in kept if label not in left.labels), key=lambda each: self._size([each])
        )
        run = next(depth[start:] for start in range(len(depth)) if merges(depth[start:]))
        outer, summed = [label for label in kept if label not in (row, column)], depth[: -len(run)]
        if not (
            strides[run[-1]] == 1
            and self._size(run) >= _SHORTEST_RUN
            and self._size([row]) >= _LEAST_BLOCK_ROWS
            and self._size([row, column, *run]) >= _LEAST_BLOCK_WORK
            and self._size(outer) >= _LEAST_BLOCKS
            and self._size(right.labels) * self.wide.itemsize <= _MOST_REREAD_BYTES
            and all(b.facts.nonnegative(self.extents[label] - 1) for label in summed)
        ):
            return None
        batch = [*outer, *summed]

        def blocks(factor: Factor, first: list[Label], second: list[Label]) -> View:
            present = [label for label in batch if label in factor.labels]
            domain = [*present, *first, *second]
            source = Array(self.spread(factor, domain))
            if source.dtype != self.wide or b.facts.simplify(source.view.strides()[-1]) != 1:
                source = elementwise.copy(b, source, self.wide, range(len(domain)))
            groups = [*([label] for label in present), first, second]
            matrices = regrouping.merged(
                b, source, [[domain.index(label) for label in group] for group in groups]
            )
            positions = map(axis, [*map(batch.index, present), len(batch), len(batch) + 1])
            return matrices.view.through(
                (*(self.extents[label] for label in batch), *matrices.shape[-2:]), positions
            )

        operands = blocks(left, [row], run), blocks(right, run, [column])
        labels = (*(label for label in kept if label != column), column)
        result = Factor(
            Array.of(b.allocate(tuple(self.extents[label] for label in labels), self.wide)), labels
        )
        target = self.spread(result, [*batch, row, column])
        b.add(array.MatmulReduceOp.of(target, *operands, tuple(range(len(outer), len(batch)))))
        return result


def _members(tree: Tree) -> frozenset[int]:
    return frozenset([tree]) if isinstance(tree, int) else _members(tree[0]) | _members(tree[1])
