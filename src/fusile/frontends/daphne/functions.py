"""Calls of users' functions. They are inlined, unless they recur or inlining would make the program huge."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from xdsl.dialects import func

from fusile.dialects import array, host
from fusile.dialects.array import UNREACHABLE, BufferType, ScalarType
from fusile.dialects.poly import Poly
from fusile.errors import ScriptError
from fusile.frontends import hosting
from fusile.frontends.daphne import expressions, patterns, resolving, syntax
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.flow import RESULT, Flow, Target
from fusile.frontends.daphne.patterns import Cells, Parameter, Parts, Pattern, Single
from fusile.frontends.daphne.syntax import Function
from fusile.frontends.daphne.values import WORDS, Compound, Handle, Matrix, Scalar, Text, Value
from fusile.frontends.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.values import PathEnds
from fusile.operations import INT64
from fusile.runtime.daphne.value_types import STR, ValueType

if TYPE_CHECKING:
    from fusile.frontends.daphne.statements import Tracer

DEEPEST_CALLS = 200  # of different functions, one inside the other
_ALWAYS_INLINED = 150  # nodes
_MOST_REPEATED = 4000  # nodes that the copies of one function may add


@dataclass
class _Separate:
    name: str
    results: list[Pattern] | None  # None until they are known, and if it never returns
    called_early: bool = False  # by itself, before its results were known
    built: func.FuncOp | None = None


@dataclass
class Program:
    """What all the functions of a script share."""

    separate: dict[Hashable, _Separate] = field(default_factory=dict)
    copies: defaultdict[Function, set[Hashable]] = field(default_factory=lambda: defaultdict(set))
    needs_constants: set[Function] = field(default_factory=set)
    depth: int = 0

    def functions(self) -> list[func.FuncOp]:
        return [each.built for each in self.separate.values() if each.built is not None]


def fits(value: Value, declared: syntax.Type | None) -> bool:
    if declared is None:
        return True
    classes = Matrix if declared.is_matrix else Scalar | Text
    return isinstance(value, classes) and declared.value_type in (None, value.type)  # type: ignore[union-attr]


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
        return _invoke(t, node, function, values, recursive=True)
    copies = program.copies[function]
    huge = (
        function.size > _ALWAYS_INLINED and function.size * len(copies - {(t.calls, node)}) > _MOST_REPEATED
    )
    if huge and function not in program.needs_constants:
        try:
            return _invoke(t, node, function, values, recursive=False)
        except ScriptError:  # if it has another cause, inlining finds it again
            program.needs_constants.add(function)
    copies.add((t.calls, node))
    if not b.request.propagate_constants:
        values = [_opaque(b, value) for value in values]
    return _inline(t, node, function, values)


def _opaque(b: ScriptBuilder, value: Value) -> Value:
    if isinstance(value, Text):
        return Text.of(b.string_object(value))
    if not isinstance(value, Scalar) or value.constant is None:
        return value
    kind = ScalarType.of(array.dtype_of(value.value))
    return b.scalar(b.add(array.ApplyOp.of("convert", (value.value,), results=[kind])).results[0], value.type)


def _inline(t: Tracer, node: syntax.Node, function: Function, values: Sequence[Value]) -> tuple[Value, ...]:
    flow, program, names = t.flow, t.program, [f"{RESULT}{number}" for number in range(function.results)]
    if program.depth >= DEEPEST_CALLS:
        raise t.b.error(f"calls are nested more than {DEEPEST_CALLS} levels deep")

    def body(end: Target) -> None:
        type(t)(t.b, flow, program, (*t.calls, (node, function)), end).run(function.body)

    outer = flow.variables
    flow.variables = {parameter.name: value for parameter, value in zip(function.parameters, values)}
    program.depth += 1
    try:
        flow.scope(frozenset(names), body, f"across the returns of `{function.name}`")
        return tuple(flow.variables[name] for name in names)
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


def check_unused(t: Tracer, function: Function) -> None:
    """A typed function's results and calls must fit their declarations even if nothing calls it."""
    if function not in t.program.copies and is_typed(function):
        parameters = [_declared(parameter.type) for parameter in function.parameters if parameter.type]
        try:
            _build(
                replace(t, program=Program()),
                function,
                function,
                parameters,
                _Separate("", None),
                ScriptBuilder(t.b.request),
            )
        except ScriptError as error:
            if error.status == ScriptError.PARSING:
                raise


# Functions of their own


def _invoke(
    t: Tracer, node: syntax.Node, function: Function, values: Sequence[Value], *, recursive: bool
) -> tuple[Value, ...]:
    b, known = t.b, t.program.separate
    parameters = _general(values, keeps_extents=not recursive)
    key = function, _key(parameters, patterns.parameters_of(parameters))
    separate = known.get(key) or _separated(t, key, node, function, parameters)
    separate.called_early |= separate.results is None and separate.built is None
    if separate.results is None or any(
        not isinstance(each, Single) or not each.type for each in separate.results
    ):
        values = [_kept(b, value) for value in values]  # a result may point into them
    kinds = [parameter.type for parameter in patterns.parameters_of(separate.results or ())]
    op = b.add(host.InvokeOp.of(separate.name, patterns.operands(b, parameters, values), results=kinds))
    if separate.results is None:
        b.leave(UNREACHABLE)
    return tuple(patterns.received(b, separate.results, op.results))


def _kept(b: ScriptBuilder, value: Value) -> Value:
    if isinstance(value, Compound):
        return value.with_parts([_kept(b, part) for part in value.parts()])
    return replace(value, array=b.kept(value.array)) if isinstance(value, Matrix) else value


def _separated(
    t: Tracer, key: Hashable, node: syntax.Node, function: Function, parameters: list[Pattern]
) -> _Separate:
    known, declared = t.program.separate, function.result_types
    separate = _Separate(f"{function.name}_{len(known)}", None)
    if declared is not None and all(each.value_type for each in declared):
        separate.results = list(map(_declared, declared))
    before = dict(known)
    while separate.built is None:
        known[key], separate.called_early = separate, False
        inner = ScriptBuilder(t.b.request)
        inner.exits, inner.notes, inner.labels = t.b.exits, t.b.notes, t.b.labels
        try:
            _build(t, node, function, parameters, separate, inner)
            if not (separate.called_early and separate.results is not None):
                separate.built = hosting.finish_function(inner, separate.name)
                t.b.complaints += inner.complaints
        finally:
            if separate.built is None:  # what was built on the way may rest on a wrong guess
                known.clear()
                known.update(before)
    return separate


def _build(
    t: Tracer,
    node: syntax.Node,
    function: Function,
    parameters: list[Pattern],
    separate: _Separate,
    b: ScriptBuilder,
) -> None:
    b.position = function.at
    passed = [hosting.parameter(b, parameter.type) for parameter in patterns.parameters_of(parameters)]
    tracer = type(t)(b, Flow(b, infers_properties=t.flow.infers_properties), t.program)
    with contextlib.suppress(PathEnds):
        results = _inline(tracer, node, function, patterns.received(b, parameters, passed))
        if separate.results is None:
            separate.results = _general(results, keeps_extents=None if separate.called_early else True)
        for pattern, result in zip(separate.results, results):
            if isinstance(pattern, Cells) and isinstance(result, Matrix) and pattern.type is not result.type:
                raise b.error(f"`{function.name}` gives both matrix<{pattern.type}> and {result.describe()}")
        b.add(host.ReturnOp.of(patterns.operands(b, separate.results, results)))


def _extent() -> Parameter:
    return Parameter(ScalarType.of(INT64), Bounds(0, LARGEST_EXTENT))


def _single(kind: ValueType | None) -> Single:
    if kind is None or kind is STR:
        return Single(Parameter(host.OBJECT), kind)
    return Single(Parameter(ScalarType.of(INT64 if kind in WORDS else kind.dtype)), kind)


def _declared(declared: syntax.Type) -> Pattern:
    kind = declared.value_type
    assert kind is not None
    return (
        Cells(Parameter(BufferType.of(kind.dtype)), (_extent(), _extent()), kind)
        if declared.is_matrix
        else _single(kind)
    )


def _general(values: Sequence[Value], *, keeps_extents: bool | None) -> list[Pattern]:
    """Extents of 1, and which are equal, are kept unless `keeps_extents` is None; all constants if it is true."""
    extents: defaultdict[Poly, Parameter] = defaultdict(_extent)

    def extent(value: Poly) -> Poly | Parameter:
        if keeps_extents is None:
            return _extent()
        return value if value == 1 or (keeps_extents and value.constant is not None) else extents[value]

    def pattern(value: Value) -> Pattern:
        if isinstance(value, Compound):
            return Parts(value, list(map(pattern, value.parts())))
        if isinstance(value, Matrix):
            return Cells(
                Parameter(BufferType.of(value.type.dtype)), tuple(map(extent, value.shape)), value.type
            )
        return _single(None if isinstance(value, Handle) else value.type)

    return list(map(pattern, values))


def _key(shapes: Sequence[Pattern], parameters: list[Parameter]) -> Hashable:
    def key(pattern: Pattern) -> Hashable:
        if isinstance(pattern, Parts):
            return pattern.kind.describe(), pattern.kind.kind(), _key(pattern.parts, parameters)
        if isinstance(pattern, Cells):
            return pattern.type, *(
                str(parameters.index(x)) if isinstance(x, Parameter) else x for x in pattern.shape
            )
        assert isinstance(pattern, Single)
        return pattern.type

    return tuple(map(key, shapes))
