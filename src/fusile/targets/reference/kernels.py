"""Runs a kernel in its `linalg` form. A value in the body of an operation is an array over all its points."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from fusile.dialects import kernel, routine, scalar, upstream
from fusile.dialects.kernel import Size, Structured
from fusile.operations import evaluate
from fusile.targets.reference import statements
from fusile.targets.reference.memory import Elements, allocate


def interpreted_kernels(module: ModuleOp) -> dict[str, Callable[..., None]]:
    """Each takes a `Buffer` for a pointer, and NumPy scalars."""
    return {each.sym_name.data: functools.partial(_run, each) for each in kernel.kernels_of(module)}


def _run(function: func.FuncOp, *arguments: Any) -> None:
    interpreter = _Interpreter(dict(zip(function.body.block.args, arguments, strict=True)))
    for op in function.body.block.ops:
        interpreter.run(op)


def _spread(operand: Elements, axes: kernel.Axes, rank: int) -> Elements:
    """A view with one dimension for each loop axis."""
    absent = [axis for axis in range(rank) if axis not in axes]
    return np.expand_dims(operand.transpose(sorted(range(len(axes)), key=axes.__getitem__)), absent)


class _Interpreter:
    def __init__(self, values: dict[SSAValue, Any]) -> None:
        self.values = values
        self.shape: list[int] = []  # of the operation whose body is running

    def _sizes(self, sizes: Sequence[Size]) -> list[int]:
        return [size if isinstance(size, int) else int(self.values[size]) for size in sizes]

    def run(self, op: Operation) -> None:
        if (result := self._operation(op)) is not None:
            self.values[op.results[0]] = result

    def _operation(self, op: Operation) -> Any:
        if op.results and (constant := scalar.constant_value(op.results[0])) is not None:
            return constant
        operands = [self.values[operand] for operand in op.operands]
        if (meaning := scalar.meaning_of(op)) is not None:
            # MLIR's integers have no sign, so each operation says how it reads them.
            typed = [each.astype(dtype, copy=False) for each, dtype in zip(operands, meaning.operands)]
            return evaluate(meaning.name, typed, meaning.result)
        match op:
            case memref.ReinterpretCastOp():
                (offset,), sizes, strides = map(self._sizes, kernel.window_of(op))
                return operands[0].view(offset, sizes, strides)
            case memref.AllocaOp():
                sizes = self._sizes(kernel.sizes_of(op.results[0]))
                buffer = allocate(scalar.dtype_of(op.results[0].type), sizes, range(len(sizes)))
                assert buffer.memory is not None
                return buffer.memory.owner
            case linalg.FillOp():
                operands[1][...] = operands[0].astype(operands[1].dtype)
            case linalg.GenericOp() if nest := Structured.of(op):
                self._generic(nest, operands)
            case linalg.IndexOp():
                return statements.positions(self.shape, op.dim.value.data)
            case upstream.IndexCastOp():
                return operands[0].astype(np.int64)
            case memref.LoadOp():
                return statements.gather(operands[0], np.broadcast_to(operands[1], self.shape))
            case memref.StoreOp():
                self._scatter(op)
            case routine.CallOp() if op.kind.data == routine.PACK:
                pass  # a product's `linalg` form reads the operand that is not packed
            case func.ReturnOp() | linalg.YieldOp():
                pass
            case _:
                raise ValueError(f"`{op.name}` is not in a kernel's `linalg` form, so it is not interpreted")
        return None

    def _generic(self, nest: Structured, operands: list[Any]) -> None:
        self.shape = self._sizes([nest.extent(axis) for axis in range(nest.rank)])
        if 0 in self.shape:
            return
        views = [_spread(np.asarray(each), axes, nest.rank) for each, axes in zip(operands, nest.maps)]
        self.values.update(zip(nest.body.args, views))
        for op in nest.body.ops:
            self.run(op)
        assert nest.body.last_op is not None
        results = [self.values[each] for each in nest.body.last_op.operands]
        for place in nest.accumulators:
            meaning, op = nest.combiner(place)
            (term,) = [self.values[each] for each in op.operands if each is not nest.body.args[place]]
            terms = np.broadcast_to(term.astype(meaning.result, copy=False), self.shape)
            axes = [axis for axis in range(nest.rank) if axis not in nest.maps[place]]
            pair = (
                views[place].astype(meaning.result),
                statements.folded(meaning.name, terms, axes, meaning.result),
            )
            results[place - nest.first_output] = evaluate(meaning.name, pair, meaning.result)
        # A result may be a view of an operand that another result overwrites.
        copies = [result.astype(views[place].dtype) for place, result in zip(nest.outputs, results)]
        for place, result in zip(nest.outputs, copies):
            views[place][...] = result

    def _scatter(self, store: memref.StoreOp) -> None:
        """`table[i] = f(table[i], v)` must see its own earlier stores, so it is one `f.at`."""
        table, (offsets,), value, operation = self.values[store.memref], store.indices, store.value, None
        if isinstance(op := value.owner, Operation) and (meaning := scalar.meaning_of(op)) is not None:
            old = op.operands[0].owner
            if isinstance(old, memref.LoadOp) and tuple(old.operands) == (store.memref, offsets):
                table, value, operation = table.moved(0, meaning.result), op.operands[1], meaning.name
        places = np.broadcast_to(self.values[offsets], self.shape)
        statements.scatter(table, operation, places, self.values[value].astype(table.dtype))
