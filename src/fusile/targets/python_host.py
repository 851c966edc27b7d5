"""Emits a host program, at any stage, as a Python function: `main(inputs) -> (status, results)`.

`inputs` holds one item for each input word, and a buffer among the results is a single item. An int64 is
a Python int, so that polynomials are plain expressions; other scalars are NumPy's.

A jump sets the flag `jump` to its label. What follows is skipped until that scope or loop clears it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from fusile.dialects import array, ukernel
from fusile.dialects.analysis import argument_note
from fusile.dialects.array import STACK, BufferType, Operand, Pointer, Scalar, Table, View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, Poly
from fusile.operations import INT64, evaluate
from fusile.runtime import catalog
from fusile.targets.reference import memory, microkernels, statements

Host: TypeAlias = Callable[[Sequence[Any]], tuple[int, tuple[Any, ...]]]


class PythonSource(NamedTuple):
    text: str
    constants: dict[str, Any]


def host_source(function: func.FuncOp) -> PythonSource:
    emitter = _Emitter()
    with emitter.under("def main(inputs)"):
        emitter.line("jump = None")
        for argument in function.body.block.args:
            emitter.line(f"{emitter.name(argument)} = inputs[{argument_note(argument, 'word')}]")
        emitter.block(function.body.block)
    return PythonSource(
        "\n".join(emitter.lines) + "\n", {name: value for value, name in emitter.constants.values()}
    )


def load_host(function: func.FuncOp, kernels: Mapping[str, Callable[..., None]]) -> Host:
    """A kernel is called with a `Buffer` for each pointer, and NumPy scalars."""
    source = host_source(function)
    names = {
        "np": np,
        "memory": memory,
        "microkernels": microkernels,
        "statements": statements,
        "catalog": catalog,
        "kernels": kernels,
    }
    namespace: dict[str, Any] = {**names, **source.constants, "evaluate": evaluate, "wrap": _wrap}
    exec(compile(source.text, "<fusile host>", "exec"), namespace)
    main: Host = namespace["main"]
    return main


def _wrap(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _tuple(parts: Iterable[str]) -> str:
    return "(" + "".join(f"{part}, " for part in parts).removesuffix(" ") + ")"


class _Emitter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.constants: dict[Any, tuple[Any, str]] = {}
        self._names: dict[SSAValue, str] = {}
        self._merged: dict[int, Sequence[SSAValue]] = {}  # what the jumps to each label assign
        self._depth = 0

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    # Values

    def name(self, value: SSAValue) -> str:
        return self._names.setdefault(value, f"v{len(self._names)}")

    def _constant(self, key: Any, value: Any) -> str:
        return self.constants.setdefault(key, (value, f"c{len(self.constants)}"))[1]

    def _dtype(self, operand: Operand) -> str:
        return self._constant(dtype_of(operand).name, dtype_of(operand))

    def _integer(self, value: Poly) -> str:
        return value.text(self.name)

    def _integers(self, values: Iterable[Poly]) -> str:
        return _tuple(map(self._integer, values))

    def _item(self, value: Scalar) -> str:
        """As a variable holds it."""
        if isinstance(value, Literal):
            return str(int(value.value)) if value.dtype == INT64 else self._constant(value, value.value)
        if isinstance(value, Poly):
            return self._integer(value) if value.atom is not None else f"wrap({self._integer(value)})"
        return self.name(value)

    def _view(self, view: View) -> str:
        layout = (
            self._integer(view.address().origin()),
            self._integers(view.shape),
            self._integers(view.strides()),
        )
        return f"{self.name(view.buffer)}.view({', '.join(layout)})"

    def _operand(self, value: Operand | Pointer, shape: array.Shape = ()) -> str:
        """As NumPy takes it."""
        if isinstance(value, View):
            return self._view(value)
        if isinstance(value, Table):
            return self.name(value.buffer)
        if isinstance(value, Pointer):
            return (
                f"{self.name(value.buffer)}.moved({self._integer(value.offset)}, {self._dtype(value.buffer)})"
            )
        if isinstance(value, Poly) and value.axes():
            slopes = _tuple(self._operand(value.slope(number)) for number in range(len(shape)))
            return f"statements.ramp({self._integers(shape)}, {self._operand(value.origin())}, {slopes})"
        return f"np.int64({self._item(value)})" if dtype_of(value) == INT64 else self._item(value)

    def _assign(self, targets: Sequence[SSAValue], values: Sequence[Scalar | None]) -> None:
        def unused(target: SSAValue) -> str:
            if isinstance(target.type, BufferType):
                return f"memory.Buffer(None, 0, {self._dtype(target)})"
            return self._item(Literal(dtype_of(target).type(0)))

        if targets:
            items = (
                unused(target) if value is None else self._item(value)
                for target, value in zip(targets, values)
            )
            self.line(f"{_tuple(map(self.name, targets))} = {_tuple(items)}")

    # Operations

    def block(self, block: Block) -> None:
        runs: list[list[Operation]] = [[]]  # cut after each operation that may leave the flag set
        for op in block.ops:
            runs[-1].append(op)
            if _jumps_out(op) and op.next_op is not None:
                runs.append([])
        for op in runs[0]:
            self._operation(op)
        for run in runs[1:]:
            with self.under("if jump is None"):
                for op in run:
                    self._operation(op)

    def _operation(self, op: Operation) -> None:
        if (expression := self._expression(op)) is None:
            self._control(op)
        elif not op.results:
            self.line(expression)
        elif op.results[0].type == array.ScalarType.of(INT64):
            self.line(f"{self.name(op.results[0])} = int({expression})")
        else:
            self.line(f"{self.name(op.results[0])} = {expression}")

    def _expression(self, op: Operation) -> str | None:
        match op:
            case array.ApplyOp():
                operands = _tuple(map(self._operand, op.form.operands))
                return f"evaluate({op.form.operation!r}, {operands}, {self._dtype(op.results[0])})"
            case array.LoadOp():
                return f"{self._view(op.form.source)}[()]"
            case array.StoreOp():
                return f"{self._view(op.form.target)}.fill({self._operand(op.form.value)})"
            case array.AllocOp():
                shape, counted = self._integers(op.form.shape), STACK not in op.attributes
                return f"memory.allocate({self._dtype(op.results[0])}, {shape}, {op.form.order}, {counted})"
            case array.StridedOp():
                offset, dtype = self._integer(op.form.offset), self._dtype(op.results[0])
                return f"{self.name(op.form.memory)}.moved({offset}, {dtype}, {op.form.same_array})"
            case array.RetainOp() | array.ReleaseOp():
                change = 1 if isinstance(op, array.RetainOp) else -1
                return f"{self.name(op.form.buffer)}.count_reference({change})"
            case array.LaunchOp():
                return f"kernels[{op.form.kernel!r}]{_tuple(map(self._operand, op.form.arguments))}"
        return self._statement(op)

    def _statement(self, op: Operation) -> str | None:
        match op:
            case array.MapOp():
                target = op.form.target
                operands = ", ".join(self._operand(each, target.shape) for each in op.form.operands)
                return f"statements.elementwise({self._view(target)}, {op.form.operation!r}, {operands})"
            case array.ReduceOp():
                target, name, source, axes = op.form
                kept = tuple(ONE if number in axes else extent for number, extent in enumerate(target.shape))
                result = self._view(target._replace(shape=kept))
                return f"statements.reduce({result}, {name!r}, {self._view(source)}, {axes})"
            case array.ScatterOp():
                table, operation, offsets, values = op.form
                parts = (
                    self._operand(table),
                    repr(operation),
                    self._view(offsets),
                    self._operand(values, offsets.shape),
                )
                return f"statements.scatter{_tuple(parts)}"
            case array.MatmulOp():
                return f"statements.matmul{_tuple(map(self._view, op.form))}"
            case array.MatmulReduceOp():
                return f"statements.matmul({', '.join(map(self._view, op.form[:3]))}, {op.form.axes})"
            case ukernel.ExecuteOp():
                views = ", ".join(map(self._view, (op.form.target, *op.form.operands)))
                kind, accumulate = op.dispatch.kind, op.dispatch.accumulate
                return f"microkernels.execute({kind!r}, {views}, accumulate={accumulate})"
            case array.CallOp():
                targets, routine, inputs, options = op.form
                items = _tuple(
                    self._view(each) if isinstance(each, View) else self._item(each) for each in inputs
                )
                return f"catalog.run({routine!r}, {options!r}, {_tuple(map(self._view, targets))}, {items})"
        return None

    # Control flow

    def _control(self, op: Operation) -> None:
        match op:
            case array.CheckOp():
                with self.under(f"if not {self._item(op.form.condition)}"):
                    self.line(f"return {int(op.form.exit)}, {_tuple(map(self._item, op.form.words))}")
            case array.LeaveOp():
                self.line(f"return {int(op.form.exit)}, {_tuple(map(self._item, op.form.words))}")
            case array.IfOp():
                with self.under(f"if {self._item(op.form.condition)}"):
                    self.block(op.body)
            case array.JumpOp():
                self._assign(self._merged[op.form.label], op.form.values)
                self.line(f"jump = {op.form.label}")
            case array.ScopeOp():
                self._merged[op.form.label] = op.results
                self.block(op.body)
                self.line(f"if jump == {op.form.label}: jump = None")
            case array.LoopOp():
                self._loop(op)
            case _:
                raise ValueError(f"`{op.name}` cannot be emitted")

    def _loop(self, op: array.LoopOp) -> None:
        label, trips, initial = op.form
        counter, *carried = op.body.args
        self._merged[label] = carried
        self._assign(carried, initial)
        with self.under(
            f"for {self.name(counter)} in range({2**63 - 1 if trips is None else self._item(trips)})"
        ):
            self.block(op.body)
            self.line(f"if jump != {label}: break")
            self.line("jump = None")
        self._assign(op.results, carried)


def _jumps_out(op: Operation) -> bool:
    nested = list(op.walk())
    labels = {each.form.label for each in nested if isinstance(each, array.ScopeOp | array.LoopOp)}
    return any(isinstance(each, array.JumpOp) and each.form.label not in labels for each in nested)
