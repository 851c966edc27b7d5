"""Calls of users' functions. They are inlined, unless they recur or inlining would make the program huge."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from xdsl.dialects import func

from fusile.errors import ScriptError
from fusile.frontends.daphne import expressions, resolving, separate, syntax
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.flow import RESULT, Target
from fusile.frontends.daphne.loops import Findings
from fusile.frontends.daphne.syntax import Function
from fusile.frontends.daphne.values import Matrix, Scalar, Text, Value

if TYPE_CHECKING:
    from fusile.frontends.daphne.statements import Tracer

DEEPEST_CALLS = 200  # of different functions, one inside the other
MOST_COPIES = 256  # of a large function that cannot be built on its own
_ALWAYS_INLINED = 150  # nodes
_MOST_REPEATED = 4000  # nodes that the copies of one function may add


@dataclass
class Program:
    """What all the functions of a script share."""

    infers_properties: bool
    loops: dict[Hashable, Findings] = field(default_factory=dict)
    apart: dict[tuple[Function, Hashable], separate.Separate] = field(default_factory=dict)
    copies: defaultdict[Function, set[Hashable]] = field(default_factory=lambda: defaultdict(set))
    needs_constants: set[Function] = field(default_factory=set)
    depth: int = 0

    def functions(self) -> list[func.FuncOp]:
        return [each.built for each in self.apart.values() if each.built is not None]


def fits(value: Value, declared: syntax.Type | None) -> bool:
    if declared is None:
        return True
    classes = Matrix if declared.is_matrix else Scalar | Text
    return isinstance(value, classes) and declared.value_type in (None, value.type)


def overload(b: ScriptBuilder, overloads: Sequence[Function], values: Sequence[Value]) -> Function:
    for function in overloads:
        if all(fits(value, parameter.type) for value, parameter in zip(values, function.parameters)):
            return function
    given = ", ".join(value.describe() for value in values)
    known = " and ".join(function.signature() for function in overloads)
    raise b.error(f"`{overloads[0].name}` does not take ({given}); there is {known}", ScriptError.PARSING)


def call(
    t: Tracer, node: syntax.Call | syntax.Map, values: Sequence[Value], wanted: int | None
) -> tuple[Value, ...]:
    b, program = t.b, t.program
    assert isinstance(node.callee, list)
    function = overload(b, node.callee, values)
    if isinstance(node, syntax.Call) and wanted not in (None, function.results):
        raise resolving.wrong_count(node, function.results, wanted or 0)
    if any(function is caller for _, caller in t.calls):
        return separate.invoke(t, node, function, values, recursive=True)
    copies = program.copies[function]
    others = len(copies) - ((t.calls, node) in copies)
    huge = function.size > _ALWAYS_INLINED and function.size * others > _MOST_REPEATED
    if huge and function not in program.needs_constants:
        try:
            return separate.invoke(t, node, function, values, recursive=False)
        except ScriptError:  # if it has another cause, inlining finds it again
            program.needs_constants.add(function)
    copies.add((t.calls, node))
    if huge and t.calls and len(copies) > MOST_COPIES:
        raise b.error(
            f"`{function.name}` needs constants from its callers, and is called along too many paths"
        )
    if not b.request.propagate_constants:
        values = [_opaque(b, value) for value in values]
    return inline(t, node, function, values)


def _opaque(b: ScriptBuilder, value: Value) -> Value:
    if isinstance(value, Text):
        return Text.of(b.string_object(value))
    return b.scalar(b.opaque(value.value), value.type) if isinstance(value, Scalar) else value


def inline(t: Tracer, node: syntax.Node, function: Function, values: Sequence[Value]) -> tuple[Value, ...]:
    flow, program, names = t.flow, t.program, [f"{RESULT}{number}" for number in range(function.results)]
    if program.depth >= DEEPEST_CALLS:
        raise t.b.error(f"calls are nested more than {DEEPEST_CALLS} levels deep")

    def body(end: Target) -> None:
        type(t)(t.b, flow, program, (*t.calls, (node, function)), end, t.is_rare).run(function.body)

    outer = flow.variables
    flow.variables = {parameter.name: value for parameter, value in zip(function.parameters, values)}
    program.depth += 1
    try:
        flow.scope(frozenset(names), body, f"across the returns of `{function.name}`")
        return tuple(flow.variables[name] for name in names)
    except ScriptError as error:
        if not t.calls and node is not function:
            error.message += f" (in the call of `{function.name}` at {node.at.filename}:{node.at.line})"
        raise
    finally:
        flow.variables, t.b.position = outer, node.at
        program.depth -= 1


def leave(t: Tracer, statement: syntax.Return) -> None:
    assert t.end is not None
    function = t.calls[-1][1]
    if len(statement.values) == 1:
        values = list(expressions.results(t, statement.values[0], 1, ()))
    else:
        values = [t.evaluate(node) for node in statement.values]
    for node, value, declared in zip(statement.values, values, function.result_types or ()):
        if not fits(value, declared):
            status = ScriptError.PARSING if is_typed(function) else ScriptError.COMPILATION
            message = f"`{function.name}` is declared to give {declared}, but this is {value.describe()}"
            raise ScriptError(message, status, node.at)
    t.flow.variables = {f"{RESULT}{number}": value for number, value in enumerate(values)}
    t.flow.jump(t.end)


def is_typed(function: Function) -> bool:
    return all(parameter.type and parameter.type.value_type for parameter in function.parameters)
