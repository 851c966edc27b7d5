"""Functions that are built on their own, once for each combination of types, and then invoked."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from xdsl.dialects import func

from fusile.dialects import host
from fusile.dialects.array import UNREACHABLE, BufferType, ScalarType
from fusile.dialects.poly import ONE, Poly
from fusile.errors import ScriptError
from fusile.frontends.daphne import functions, patterns, syntax
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.flow import Flow
from fusile.frontends.daphne.patterns import Cells, Parts, Pattern, Single, join_of
from fusile.frontends.daphne.syntax import Function
from fusile.frontends.daphne.values import WORDS, Compound, Handle, Matrix, Value
from fusile.frontends.shared import hosting
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.patterns import Parameter
from fusile.frontends.shared.values import PathEnds
from fusile.library.daphne.value_types import STR, ValueType
from fusile.operations import INT64

if TYPE_CHECKING:
    from fusile.frontends.daphne.statements import Tracer

_MOST_SHAPES = 8  # versions of one function that know their matrices' extents


@dataclass
class Separate:
    name: str
    results: list[Pattern] | None  # None until they are known, and if it never returns
    called_early: bool = False  # by itself, before its results were known
    built: func.FuncOp | None = None


def check_unused(t: Tracer, function: Function) -> None:
    """Checks that a typed function's results and calls fit their declarations, even if nothing calls it."""
    if function not in t.program.copies and functions.is_typed(function):
        parameters = [_declared(parameter.type) for parameter in function.parameters if parameter.type]
        apart = replace(t, program=functions.Program(infers_properties=False))
        try:
            _build(apart, function, function, parameters, Separate("", None), ScriptBuilder(t.b.request))
        except ScriptError as error:
            if error.status == ScriptError.PARSING:
                raise


def invoke(
    t: Tracer, node: syntax.Node, function: Function, values: Sequence[Value], *, recursive: bool
) -> tuple[Value, ...]:
    b, known = t.b, t.program.apart
    for keeps in (ONE.__eq__,) if recursive else (_is_constant, ONE.__eq__):
        parameters = _general(values, keeps)
        key = function, _key(parameters, join_of(parameters).parameters)
        if key in known or sum(other is function for other, _ in known) < _MOST_SHAPES:
            break
    separate = known.get(key) or _separated(t, key, node, function, parameters)
    separate.called_early |= separate.results is None and separate.built is None
    if not all(isinstance(each, Single) and each.type for each in separate.results or ()):
        values = [_kept(b, value) for value in values]  # a result may point into them
    results = join_of(separate.results or ())
    op = b.add(
        host.InvokeOp.of(separate.name, patterns.arguments(b, parameters, values), results=results.types)
    )
    if separate.results is None:
        b.leave(UNREACHABLE)
    return tuple(results.receive(b, op.results))


def _kept(b: ScriptBuilder, value: Value) -> Value:
    if isinstance(value, Compound):
        return value.with_parts([_kept(b, part) for part in value.parts()])
    return replace(value, array=b.kept(value.array)) if isinstance(value, Matrix) else value


def _separated(
    t: Tracer,
    key: tuple[Function, Hashable],
    node: syntax.Node,
    function: Function,
    parameters: list[Pattern],
) -> Separate:
    known, declared = t.program.apart, function.result_types
    separate = Separate(f"{function.name}_{len(known)}", None)
    if declared is not None and all(each.value_type for each in declared):
        separate.results = list(map(_declared, declared))
    before = dict(known)
    while separate.built is None:
        known[key], separate.called_early = separate, False
        inner = ScriptBuilder(t.b.request)
        inner.exits, inner.notes, inner.labels = t.b.exits, t.b.notes, t.b.labels
        inner.open_arguments = t.b.open_arguments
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
    separate: Separate,
    b: ScriptBuilder,
) -> None:
    b.position, b.is_function = function.at, True
    entry = join_of(parameters)
    passed = [hosting.parameter(b, kind) for kind in entry.types]
    tracer = type(t)(b, Flow(b), replace(t.program, loops={}))
    with contextlib.suppress(PathEnds):
        results = functions.inline(tracer, node, function, entry.receive(b, passed))
        if separate.results is None:
            separate.results = _general(results, None if separate.called_early else _is_constant)
        for pattern, result in zip(separate.results, results):
            if isinstance(pattern, Cells) and isinstance(result, Matrix) and pattern.type is not result.type:
                raise b.error(f"`{function.name}` gives both matrix<{pattern.type}> and {result.describe()}")
        b.add(host.ReturnOp.of(patterns.arguments(b, separate.results, results)))


def _is_constant(extent: Poly) -> bool:
    return extent.constant is not None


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


def _general(values: Sequence[Value], keeps: Callable[[Poly], bool] | None) -> list[Pattern]:
    """Patterns for values like these, in which equal extents stay equal.

    The extents that `keeps` accepts stay constants. If it is None, each extent is a parameter of its own.
    """
    extents: defaultdict[Poly, Parameter] = defaultdict(_extent)

    def extent(value: Poly) -> Poly | Parameter:
        return _extent() if keeps is None else value if keeps(value) else extents[value]

    def pattern(value: Value) -> Pattern:
        if isinstance(value, Compound):
            return Parts(value, list(map(pattern, value.parts())))
        if isinstance(value, Matrix):
            return Cells(
                Parameter(BufferType.of(value.type.dtype)), tuple(map(extent, value.shape)), value.type
            )
        return _single(None if isinstance(value, Handle) else value.type)

    return list(map(pattern, values))


def _key(shapes: Sequence[Pattern], parameters: Sequence[Parameter]) -> Hashable:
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
