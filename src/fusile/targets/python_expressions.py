"""Spells values, and operations other than control flow, as Python.

An int64 is a Python int, so that polynomials are plain expressions; other scalars are NumPy's. The text uses
the names of `reference.namespace`, and runs while NumPy ignores floating-point errors.
"""

from collections.abc import Iterable
from typing import Any

from xdsl.ir import Operation, SSAValue

from fusile.dialects import array, sparse, timer, ukernel
from fusile.dialects.array import STACK, BufferType, Operand, Pointer, Scalar, Table, View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.host import OBJECT
from fusile.dialects.poly import ONE, Poly
from fusile.operations import BOOL, FLOAT32, FLOAT64, INT64
from fusile.runtime import profile

_SOME_THREADS = 3  # for which tiles are cut, though they run one after another
_COMPARISONS = {
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
}
_ARITHMETIC = {"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "negative": "-{}"}
_ON_FLOATS = _COMPARISONS | _ARITHMETIC | {"divide": "{} / {}", "absolute": "abs({})"}
# By the dtype of all the operands. Each is tens of times as fast as `evaluate`.
_OPERATORS = {
    FLOAT32: _ON_FLOATS,
    FLOAT64: _ON_FLOATS,
    BOOL: {"logical_and": "{} & {}", "logical_or": "{} | {}", "logical_not": "~{}"},
    INT64: {
        **{name: f"BOOLS[{text}]" for name, text in _COMPARISONS.items()},
        **{name: f"wrap({text})" for name, text in _ARITHMETIC.items()},
        "absolute": "wrap(abs({}))",
        "minimum": "min({}, {})",
        "maximum": "max({}, {})",
        "floor_divide": "wrap({0} // {1}) if {1} else 0",
        "remainder": "{0} % {1} if {1} else 0",
        "fmod": "({0} % abs({1}) if {0} >= 0 else -(-{0} % abs({1}))) if {1} else 0",
    },
}
_CONVERSIONS = {
    (INT64, FLOAT64): "np.float64({})",
    (INT64, BOOL): "BOOLS[{} != 0]",
    (FLOAT64, BOOL): "{} != 0",
    (BOOL, INT64): "1 if {} else 0",
}


def tuple_of(parts: Iterable[str]) -> str:
    return "(" + "".join(f"{part}, " for part in parts).removesuffix(" ") + ")"


class Expressions:
    def __init__(self) -> None:
        self.constants: dict[str, Any] = {}
        self.names: dict[SSAValue, str] = {}
        self._constant_names: dict[Any, str] = {}

    def name(self, value: SSAValue) -> str:
        return self.names.setdefault(value, f"v{len(self.names)}")

    def constant(self, value: Any, key: Any = None) -> str:
        name = self._constant_names.setdefault(value if key is None else key, f"c{len(self._constant_names)}")
        self.constants[name] = value
        return name

    def dtype(self, operand: Operand) -> str:
        return self.constant(dtype_of(operand), dtype_of(operand).name)

    def integer(self, value: Poly) -> str:
        return value.text(self.name)

    def integers(self, values: Iterable[Poly]) -> str:
        return tuple_of(map(self.integer, values))

    def item(self, value: Scalar) -> str:
        """The value as a variable holds it."""
        if isinstance(value, Literal):
            return str(int(value.value)) if value.dtype == INT64 else self.constant(value.value, value)
        if not isinstance(value, Poly):
            return self.name(value)
        if (constant := value.constant) is not None and abs(constant) < 2**63:
            return str(constant)
        return self.integer(value) if value.atom is not None else f"wrap({self.integer(value)})"

    def placeholder(self, value: SSAValue) -> str:
        """Any value of this one's type, for a variable that nothing reads."""
        if isinstance(value.type, BufferType):
            return f"memory.absent({self.dtype(value)})"
        return "None" if value.type == OBJECT else self.item(Literal(dtype_of(value).type(0)))

    def view(self, view: View) -> str:
        address = view.address()
        strides = map(address.slope, range(len(view.shape)))
        layout = self.integer(address.origin()), self.integers(view.shape), self.integers(strides)
        return f"{self.name(view.buffer)}.view({', '.join(layout)})"

    def argument(self, value: View | Scalar) -> str:
        """The value as a routine takes it."""
        return self.view(value) if isinstance(value, View) else self.item(value)

    def operand(self, value: Operand | Pointer, shape: array.Shape = ()) -> str:
        """The value as NumPy takes it."""
        if isinstance(value, View):
            return self.view(value)
        if isinstance(value, Table):
            return self.name(value.buffer)
        if isinstance(value, Pointer):
            return (
                f"{self.name(value.buffer)}.moved({self.integer(value.offset)}, {self.dtype(value.buffer)})"
            )
        if isinstance(value, Poly) and value.axes():
            slopes = tuple_of(self.operand(value.slope(number)) for number in range(len(shape)))
            return f"statements.ramp({self.integers(shape)}, {self.operand(value.origin())}, {slopes})"
        return f"np.int64({self.item(value)})" if dtype_of(value) == INT64 else self.item(value)

    def expression(self, op: Operation) -> str | None:
        """What gives the operation's result, or has its effect; None for control flow."""
        match op:
            case array.ApplyOp():
                return self._operator(op) or self._number(op, self._evaluation(op))
            case array.QueryOp(form=("threads",)):
                return str(_SOME_THREADS)
            case array.LoadOp():
                return self._number(op, f"{self.view(op.form.source)}[()]")
            case array.StoreOp():
                return f"{self.view(op.form.target)}.fill({self.operand(op.form.value)})"
            case array.AllocOp():
                shape, counted = self.integers(op.form.shape), STACK not in op.attributes
                return f"memory.allocate({self.dtype(op.results[0])}, {shape}, {op.form.order}, {counted})"
            case array.StridedOp():
                offset, dtype = self.integer(op.form.offset), self.dtype(op.results[0])
                return f"{self.name(op.form.memory)}.moved({offset}, {dtype}, {op.form.same_array})"
            case array.RetainOp() | array.ReleaseOp():
                change = 1 if isinstance(op, array.RetainOp) else -1
                return f"{self.name(op.form.buffer)}.count_reference({change})"
            case array.LaunchOp():
                return f"kernels[{op.form.kernel!r}]{tuple_of(map(self.operand, op.form.arguments))}"
            case timer.StartOp():
                return self.starting(op.step, op.form.most_bytes)
            case timer.CountOp():
                return self.counting(*op.form)
            case timer.StopOp():
                return self.stopping()
        return self._statement(op)

    def starting(self, step: profile.Step, most_bytes: Poly) -> str:
        return f"{self.constant(profile.start)}({self.constant(step)}, {self.integer(most_bytes)})"

    def counting(self, size: Poly, operations: Poly) -> str:
        return f"{self.constant(profile.count)}{self.integers([size, operations])}"

    def stopping(self) -> str:
        return f"{self.constant(profile.stop)}()"

    def _number(self, op: Operation, text: str) -> str:
        return f"int({text})" if dtype_of(op.results[0]) == INT64 else text

    def _operator(self, op: array.ApplyOp) -> str | None:
        name, operands = op.form
        first, result = dtype_of(operands[0]), dtype_of(op.results[0])
        if name == "where" and first == BOOL and dtype_of(operands[1]) == dtype_of(operands[2]) == result:
            text: str | None = "{1} if {0} else {2}"
        elif name == "convert":
            text = _CONVERSIONS.get((first, result))
        elif all(dtype_of(each) == first for each in operands):
            text = (
                _OPERATORS.get(first, {}).get(name)
                if result == (BOOL if name in _COMPARISONS else first)
                else None
            )
        else:
            text = None
        return text and text.format(*map(self.item, operands))

    def _evaluation(self, op: array.ApplyOp) -> str:
        operands = tuple_of(map(self.operand, op.form.operands))
        return f"statements.scalar({op.form.operation!r}, {operands}, {self.dtype(op.results[0])})"

    def _statement(self, op: Operation) -> str | None:
        match op:
            case array.MapOp():
                target = op.form.target
                operands = ", ".join(self.operand(each, target.shape) for each in op.form.operands)
                return f"statements.elementwise({self.view(target)}, {op.form.operation!r}, {operands})"
            case array.ReduceOp():
                target, name, source, axes = op.form
                kept = tuple(ONE if number in axes else extent for number, extent in enumerate(target.shape))
                result = self.view(target._replace(shape=kept))
                return f"statements.reduce({result}, {name!r}, {self.view(source)}, {axes})"
            case array.ScatterOp():
                table, operation, offsets, values = op.form
                parts = self.operand(table), repr(operation), self.view(offsets)
                return f"statements.scatter({', '.join(parts)}, {self.operand(values, offsets.shape)})"
            case array.MatmulOp():
                return f"statements.matmul{tuple_of(map(self.view, op.form))}"
            case array.MatmulReduceOp():
                return f"statements.matmul({', '.join(map(self.view, op.form[:3]))}, {op.form.axes})"
            case ukernel.ExecuteOp():
                views = ", ".join(map(self.view, (op.form.target, *op.form.operands)))
                kind, accumulate = op.dispatch.kind, op.dispatch.accumulate
                return f"microkernels.execute({kind!r}, {views}, accumulate={accumulate})"
            case array.CallOp():
                targets, routine, inputs, options = op.form
                items = tuple_of(map(self.view, targets)), tuple_of(map(self.argument, inputs))
                return f"catalog.run({routine!r}, {options!r}, {', '.join(items)})"
            case sparse.ComputeOp() | sparse.SplitOp():
                return f"{op.name}{self._fields(op.form)}"
        return None

    def _fields(self, form: Any) -> str:
        if isinstance(form, View | Poly):
            return self.argument(form)
        return tuple_of(map(self._fields, form)) if isinstance(form, tuple) else repr(form)
