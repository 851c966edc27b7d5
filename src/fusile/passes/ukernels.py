"""The `ukernels` stage: turns each product that fusion has left into loops around one microkernel call."""

from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation

from fusile.dialects import array, ukernel
from fusile.dialects.analysis import host_function, new_labels
from fusile.dialects.array import PARALLEL, ScalarType, View, dtype_of
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.operations import INT64

Positions = Mapping[int, Poly]  # by batch axis; the others are at zero


def call_microkernels(module: ModuleOp) -> None:
    main = host_function(module)
    labels, handles = new_labels(main), dict.fromkeys(ukernel.dispatches_in(module))
    known = len(handles)
    for op in list(main.walk()):
        if isinstance(op, array.MatmulOp | array.MatmulReduceOp):
            lowering = _Lowering(op, labels, handles)
            new = lowering.gemm() if isinstance(op, array.MatmulOp) else lowering.brgemm(op.form.axes)
            for each in (nested for outer in new for nested in outer.walk()):
                each.location = op.location
            assert op.parent is not None
            op.parent.insert_ops_before(new, op)
            op.parent.erase_op(op)
    module.body.block.insert_ops_before(
        [ukernel.DispatchOp.of(*each) for each in list(handles)[known:]], main
    )


class _Lowering:
    def __init__(
        self,
        op: array.MatmulOp | array.MatmulReduceOp,
        labels: Iterator[int],
        handles: dict[ukernel.Dispatch, None],
    ) -> None:
        self.op, self.labels, self.handles = op, labels, handles
        self.views: Sequence[View] = op.form[:3]
        self.batch = op.form.target.shape[:-2]

    def gemm(self) -> list[Operation]:
        outer, inner, count = self._innermost_run(range(len(self.batch)))
        body, positions = self._nest(outer)
        body.add_op(self._execute(ukernel.GEMM, positions | inner, count, beta_0=True))
        return self._repeated(body, outer)

    def brgemm(self, summed: Sequence[int]) -> list[Operation]:
        kept = [number for number, extent in enumerate(self.batch) if number not in summed and extent != 1]
        outer, inner, count = self._innermost_run(summed)

        def terms(axes: Sequence[int], positions: Positions, *, first: bool) -> list[Operation]:
            """The first call overwrites the target, so that nothing has to fill it with zeros."""
            if not axes:
                return [self._execute(ukernel.BRGEMM, {**positions, **inner}, count, beta_0=first)]
            block = Block(arg_types=[ScalarType.of(INT64)])
            start = int(first)
            block.add_ops(
                terms(axes[1:], {**positions, axes[0]: Poly.of(block.args[0]) + start}, first=False)
            )
            peeled = terms(axes[1:], positions, first=True) if first else []
            return [*peeled, self._loop(block, self.batch[axes[0]] - start)]

        body, positions = self._nest(kept)
        body.add_ops(terms(outer, positions, first=True))
        ops = self._repeated(body, kept)
        if kept and not _is_in_parallel_loop(self.op):
            ops[0].attributes[PARALLEL] = UnitAttr()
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
        body = Block(arg_types=[ScalarType.of(INT64)])
        rest, positions = Poly.of(body.args[0]), dict[int, Poly]()
        for number in reversed(axes[1:]):
            op = array.ApplyOp.of("floor_divide", (rest, self.batch[number]), results=[ScalarType.of(INT64)])
            body.add_op(op)
            positions[number], rest = (
                rest - self.batch[number] * Poly.of(op.results[0]),
                Poly.of(op.results[0]),
            )
        return body, positions | dict.fromkeys(axes[:1], rest)

    def _repeated(self, body: Block, axes: Sequence[int]) -> list[Operation]:
        if not axes:
            return [body.detach_op(op) for op in list(body.ops)]
        return [self._loop(body, product(self.batch[number] for number in axes))]

    def _loop(self, body: Block, trips: Poly) -> Operation:
        label = next(self.labels)
        body.add_op(array.JumpOp.of(label, ()))
        return array.LoopOp.of(label, trips, (), body=body)

    def _execute(self, kind: str, positions: Positions, count: Poly, *, beta_0: bool) -> Operation:
        places = [*(positions.get(number, ZERO) for number in range(len(self.batch))), axis(1), axis(2)]
        target, left, right = (view.through((count, *view.shape[-2:]), places) for view in self.views)
        dispatch = ukernel.Dispatch.of(kind, dtype_of(left).name, dtype_of(target).name, beta_0=beta_0)
        self.handles[dispatch] = None
        return ukernel.ExecuteOp.of(target, left, right, dispatch.handle)


def _is_in_parallel_loop(op: Operation) -> bool:
    parent = op.parent_op()
    return parent is not None and (PARALLEL in parent.attributes or _is_in_parallel_loop(parent))
