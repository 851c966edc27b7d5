"""Builds expressions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fusile.frontends.daphne import (
    arguments,
    casts,
    functions,
    indexing,
    kernels,
    literals,
    mapping,
    operators,
    registry,
    syntax,
    texts,
)
from fusile.frontends.daphne.flow import RESULT, Target
from fusile.frontends.daphne.syntax import Node
from fusile.frontends.daphne.values import Matrix, Range, Scalar, Selector, Text, Value
from fusile.frontends.shared.builder import FALSE, TRUE
from fusile.library.daphne.value_types import STR

if TYPE_CHECKING:
    from fusile.frontends.daphne.statements import Tracer


def results(t: Tracer, node: Node, wanted: int | None, live: Iterable[str]) -> tuple[Value, ...]:
    """The values of a whole right side or statement, after which only the `live` variables are read."""
    if not isinstance(node, syntax.Call):
        return (evaluate(t, node),)
    values = [evaluate(t, argument.value) for argument in node.arguments]
    t.b.position = node.at
    if isinstance(callee := node.callee, registry.Builtin):
        ordered = [values[place] for place in arguments.for_builtin(node, callee)]
        named = zip((argument.keyword for argument in node.arguments), values)
        options = {keyword: value for keyword, value in named if keyword and keyword in callee.options}
        return kernels.call(t.b, callee, node.hint, ordered, options)
    assert callee is not None
    ordered = [values[place] for place in arguments.for_function(node, callee[0])]
    with t.flow.holding(t.flow.variables[name] for name in live):
        return functions.call(t, node, ordered, wanted)


def evaluate(t: Tracer, node: Node) -> Value:
    b = t.b
    match node:
        case syntax.Constant():
            return Text.of(node.value) if node.type is STR else b.constant(node.value, node.type)
        case syntax.Argument():
            if node.name in b.open_arguments.values:
                if not b.is_function:
                    return b.open_arguments.values[node.name]
                b.open_arguments.deciding.add(node.name)  # only `main` has the inputs
            assert node.literal is not None
            return evaluate(t, node.literal)
        case syntax.Name():
            return t.flow.variables[node.variable]
        case syntax.Call():
            return results(t, node, 1, t.flow.variables)[0]  # any variable may be behind a pending operand
        case syntax.Chain():
            value = evaluate(t, node.first)
            for step in node.steps:
                right, b.position = evaluate(t, step.right), step.at
                if (
                    isinstance(value, Text)
                    and isinstance(right, Text)
                    and not isinstance(step.right, syntax.Constant)
                ):
                    right = texts.spliced(value, right)
                value = kernels.operate(b, step.operator, step.hint, value, right)
            return value
        case syntax.Unary():
            (operand,) = _operands(t, node, [node.operand])
            minus = registry.lookup("minus")
            assert minus is not None
            if not isinstance(operand, Scalar | Matrix) or operand.type is STR:
                raise b.error(f"unary `{node.operator}` is not defined for {operand.describe()}")
            return operand if node.operator == "+" else kernels.call(b, minus, None, [operand], {})[0]
        case syntax.Cast():
            return casts.cast(b, _operands(t, node, [node.operand])[0], node.data_type, node.value_type)
        case syntax.Conditional():
            return _conditional(t, *_operands(t, node, [node.condition, node.if_true, node.if_false]))
        case syntax.Index():
            source = evaluate(t, node.source)
            rows, columns = selector(t, node.rows), selector(t, node.columns)
            b.position = node.at
            if not node.filters:
                return indexing.index(b, source, rows, columns)
            assert not isinstance(rows, Range) and not isinstance(columns, Range)
            return indexing.filtered(b, source, rows, columns)
        case syntax.MatrixLiteral():
            column = literals.column(b, _operands(t, node, node.cells))
            shape = [None if each is None else evaluate(t, each) for each in (node.rows, node.columns)]
            b.position = node.at
            return literals.shaped(b, column, *shape) if node.rows or node.columns else column
        case syntax.FrameLiteral():
            from fusile.frontends.daphne import frames

            parts = _operands(t, node, [part for pair in zip(node.labels, node.columns) for part in pair])
            return frames.from_columns(b, parts[::2], parts[1::2])
    assert isinstance(node, syntax.Map)
    return mapping.mapped(t, node, _operands(t, node, [node.source])[0])


def _operands(t: Tracer, node: Node, operands: Iterable[Node]) -> list[Value]:
    """Evaluates operands, and leaves the builder at the node's own position."""
    values = [evaluate(t, operand) for operand in operands]
    t.b.position = node.at
    return values


def selector(t: Tracer, node: Node | None) -> Selector:
    if isinstance(node, syntax.Range):
        return Range(*(None if bound is None else evaluate(t, bound) for bound in (node.low, node.high)))
    return None if node is None else evaluate(t, node)


def _conditional(t: Tracer, condition: Value, if_true: Value, if_false: Value) -> Value:
    b, flow = t.b, t.flow
    if not isinstance(condition, Matrix) and if_true.describe() != if_false.describe():
        raise operators.mismatched_arms(b, if_true, if_false)
    if isinstance(condition, Matrix) or isinstance(if_true, Scalar | Text):
        return operators.choose(b, condition, if_true, if_false)
    truth = casts.truth(b, condition, "the condition of `?:`")
    b.open_arguments.test(truth)
    if truth in (TRUE, FALSE):
        return if_true if truth == TRUE else if_false

    def body(end: Target) -> None:
        flow.variables[RESULT] = if_true
        flow.branch(truth, lambda: flow.jump(end))
        flow.variables[RESULT] = if_false

    outer, flow.variables = flow.variables, {}
    flow.scope(frozenset([RESULT]), body)
    result, flow.variables = flow.variables[RESULT], outer
    return result
