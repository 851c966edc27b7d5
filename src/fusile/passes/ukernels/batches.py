"""Lowers products of unpacked operands, with any batch axes, to "gemm" and "brgemm".

c[i, j] = a[i] @ b[j]    ->    for i in range(n):
                                   gemm(c[i, :], a[i], b[:])  # a routine takes one batch axis
"""

from collections.abc import Mapping, Sequence

from xdsl.ir import Block, Operation

from fusile.dialects import array, ukernel
from fusile.dialects.array import View
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.passes.ukernels.calls import Calls, loop_body, share_among_threads
from fusile.passes.writing import integer_op

Positions = Mapping[int, Poly]  # by batch axis; the others are at zero

_LONGEST_ADDRESS_LIST = 64  # blocks; the emitter writes one store for each


class Batches:
    def __init__(self, op: array.MatmulOp | array.MatmulReduceOp, calls: Calls) -> None:
        self.op, self.calls = op, calls
        self.views: Sequence[View] = op.form[:3]
        self.batch = op.form.target.shape[:-2]

    def gemm(self) -> list[Operation]:
        outer, inner, count = self._innermost_run(range(len(self.batch)))
        body, positions = self._nest(outer)
        body.add_op(self.calls.execute(ukernel.GEMM, *self._matrices(positions | inner, count)))
        return self._repeated(body, outer)

    def brgemm(self, summed: Sequence[int]) -> list[Operation]:
        kept = [number for number, extent in enumerate(self.batch) if number not in summed and extent != 1]
        outer, inner, count = self._innermost_run(summed)

        def terms(axes: Sequence[int], positions: Positions, *, first: bool) -> list[Operation]:
            """The first call overwrites the target, so that nothing has to fill it with zeros."""
            if not axes:
                matrices = self._matrices({**positions, **inner}, count)
                return [self.calls.execute(ukernel.BRGEMM, *matrices, accumulate=not first)]
            later, start = loop_body(), int(first)
            later.add_ops(
                terms(axes[1:], {**positions, axes[0]: Poly.of(later.args[0]) + start}, first=False)
            )
            peeled = terms(axes[1:], positions, first=True) if first else []
            return [*peeled, self.calls.loop(later, self.batch[axes[0]] - start)]

        body, positions = self._nest(kept)
        listed = [number for number in summed if self.batch[number] != 1]
        blocks = product(self.batch[number] for number in listed).constant
        if outer and blocks is not None and blocks <= _LONGEST_ADDRESS_LIST:
            positions |= {number: axis(place) for place, number in enumerate(listed)}
            extents = (self.batch[number] for number in listed)
            body.add_op(self.calls.execute(ukernel.BRGEMM, *self._matrices(positions, *extents)))
        else:
            body.add_ops(terms(outer, positions, first=True))
        ops = self._repeated(body, kept)
        if kept:
            share_among_threads(ops[0], self.op)
        return ops

    def _innermost_run(self, axes: Sequence[int]) -> tuple[list[int], dict[int, Poly], Poly]:
        """A routine takes one batch axis: the innermost ones, as far as they are evenly spaced.

        Gives the other axes, the position that walks along the run, and its length.
        """
        outer = [number for number in axes if self.batch[number] != 1]
        if not outer:
            return [], {}, ONE
        last, strides = outer.pop(), [view.strides() for view in self.views]
        count = self.batch[last]
        while outer and all(each[outer[-1]] == each[last] * count for each in strides):
            count *= self.batch[outer.pop()]
        return outer, {last: axis(0)}, count

    def _nest(self, axes: Sequence[int]) -> tuple[Block, dict[int, Poly]]:
        """The body of one loop over all of these axes, which gives threads the most trips to share."""
        body = loop_body()
        rest, positions = Poly.of(body.args[0]), dict[int, Poly]()
        for number in reversed(axes[1:]):
            body.add_op(division := integer_op("floor_divide", rest, self.batch[number]))
            quotient = Poly.of(division.results[0])
            positions[number], rest = rest - self.batch[number] * quotient, quotient
        return body, positions | dict.fromkeys(axes[:1], rest)

    def _repeated(self, body: Block, axes: Sequence[int]) -> list[Operation]:
        if not axes:
            return [body.detach_op(op) for op in list(body.ops)]
        return [self.calls.loop(body, product(self.batch[number] for number in axes))]

    def _matrices(self, positions: Positions, *counts: Poly) -> list[View]:
        places = [positions.get(number, ZERO) for number in range(len(self.batch))]
        places += axis(len(counts)), axis(len(counts) + 1)
        return [view.through((*counts, *view.shape[-2:]), places) for view in self.views]
