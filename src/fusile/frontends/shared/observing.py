"""The values that a part's scalars had in past calls, and which scalars are worth specialising on."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from xdsl.ir import Operation, SSAValue

from fusile import operations
from fusile.dialects import array
from fusile.dialects.array import Scalar, View, accesses_in, dtype_of
from fusile.dialects.forms import FormOp, Literal, values_in
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.frontends.shared.builder import constant_of

History: TypeAlias = tuple[Any, ...]  # a value in each call


class Observations:
    """The value, in each call, of the scalar arguments and of all that is computed from them alone."""

    def __init__(self, parameters: Sequence[SSAValue], calls: Sequence[Sequence[Any]]) -> None:
        self._calls: list[dict[Any, Any]] = [
            {
                value: dtype_of(value).type(argument)
                for value, argument in zip(parameters, call, strict=True)
                if isinstance(value.type, array.ScalarType)
            }
            for call in calls
        ]

    def history(self, scalar: Scalar) -> History | None:
        if not all(value in self._calls[0] for value in values_in(scalar, {})):
            return None
        return tuple(_value(scalar, call) for call in self._calls)

    def follow(self, op: array.ApplyOp) -> None:
        if all(value in self._calls[0] for value in op.operands):
            for call in self._calls:
                operands = [_value(each, call) for each in op.form.operands]
                call[op.results[0]] = operations.evaluate(
                    op.form.operation, operands, dtype_of(op.results[0])
                )


def _value(scalar: Scalar, call: dict[Any, Any]) -> Any:
    if isinstance(scalar, Poly):
        return constant_of(Poly.of(scalar.evaluate(lambda atom: int(call[atom]))))
    return scalar.value if isinstance(scalar, Literal) else call[scalar]


def layout_values(function: Operation) -> set[SSAValue]:
    """The integers that extents and strides are made of."""
    found: dict[SSAValue, None] = {}
    edges: list[tuple[Sequence[SSAValue], Sequence[Scalar | None]]] = []
    merged: dict[int, Sequence[SSAValue]] = {}
    for op in (op for op in walk(function) if isinstance(op, FormOp)):
        if isinstance(op, array.AllocOp):
            values_in(op.form.shape, found)
        elif isinstance(op, array.StridedOp):
            values_in((op.form.shape, op.form.strides), found)
        elif isinstance(op, array.LoopOp):
            merged[op.form.label] = op.body.args[1:]
            edges += [(op.body.args[1:], op.form.initial), (op.results, op.body.args[1:])]
        elif isinstance(op, array.ScopeOp):
            merged[op.form.label] = op.results
        elif isinstance(op, array.JumpOp):
            edges.append((merged[op.form.label], op.form.values))
        for view in (access for access in accesses_in(tuple(op.form)) if isinstance(access, View)):
            steps = [Poly({term: 1}) for index in view.indices for term in index.terms if len(term) > 1]
            values_in((view.shape, tuple(steps)), found)
    known = -1
    while known < len(found):
        known = len(found)
        for targets, values in reversed(edges):
            values_in(tuple(value for target, value in zip(targets, values) if target in found), found)
    return set(found)
