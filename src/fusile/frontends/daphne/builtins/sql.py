"""`registerView` and `sql`. A query is checked here, because what follows needs the type of its result."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from fusile.dialects import frame as dialect
from fusile.dialects.host import OBJECT
from fusile.errors import Position, ScriptError
from fusile.frontends.daphne import frames
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.frame_facts import Known
from fusile.frontends.daphne.frames import Frame
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Handle, Scalar, Text
from fusile.library.daphne import strings
from fusile.library.daphne.value_types import BOOL
from fusile.library.frames import plan
from fusile.library.frames.schema import FrameError, LateFrameError, Schema
from fusile.library.frames.sql import binding, planning, subset

_EXAMPLE_TEXT = "2001-02-03"  # stands for a string that is not yet known, and passes for a date
_LITERAL_ARGUMENT = re.compile(r'sql\s*\(\s*(?:query\s*=\s*)?"((?:[^"\\]|\\.)*)"\s*[,)]', re.DOTALL)


def _registrations(b: ScriptBuilder) -> dict[str, list[tuple[Block, Frame]]]:
    found: dict[str, list[tuple[Block, Frame]]] = b.notes.setdefault("views", {})
    return found


@builtin("registerView", results=0)
def _register(b: ScriptBuilder, viewName: str, view: Frame) -> None:
    b.add(dialect.RegisterOp.of(viewName, view.typed(b)))
    earlier = [each for each in _registrations(b).get(viewName, []) if each[0] is not b.block]
    _registrations(b)[viewName] = [*earlier, (b.block, view)]


def _candidates(b: ScriptBuilder, name: str) -> list[Frame]:
    """Every registration that may have been the last."""
    candidates = []
    for block, frame in reversed(_registrations(b)[name]):
        candidates.append(frame)
        if block.is_ancestor(b.block):
            break
    if len({each.kind() for each in candidates}) > 1:
        b.open_arguments.decide_branches()
    return candidates


def _view(b: ScriptBuilder, name: str) -> SSAValue:
    schema = functools.reduce(Known.shared_with, (each.known for each in _candidates(b, name))).schema
    return b.add(
        dialect.ViewOp.of(name, results=[OBJECT if schema is None else dialect.FrameType(schema)])
    ).results[0]


@builtin("sql")
def _sql(b: ScriptBuilder, query: Text, *values: Scalar | Text) -> Frame:
    frames.require_packages()
    if query.constant is None:
        b.open_arguments.decide(query)
        return Frame(b.host("frames.late.computed_query", [Handle], query, *values)[0].value, Known(), False)
    text = strings.as_query(query.constant)
    declared = [name for name in _registrations(b) if all(each.declared for each in _candidates(b, name))]
    # The views that the query reads, if it is in DAPHNE's subset of SQL. DuckDB gets any other.
    in_subset = None if values else subset.views_read(text, declared)
    try:
        names = in_subset or binding.views_used(text, _registrations(b))
        views = tuple(_view(b, name) for name in names)
        schemas = tuple(schema for view in views if (schema := dialect.schema_of(view)) is not None)
        if len(schemas) == len(views):
            op = (
                _planned(text, names, views, schemas)
                if in_subset
                else _bound(b, text, names, views, schemas, values)
            )
            if op is not None:
                (result,) = b.add(op).results
                return Frame(result, Known.exactly(dialect.schema_of(result)), bool(in_subset))
    except LateFrameError:
        pass
    except FrameError as error:
        raise _located(b, error, text) from None
    late = b.host(
        "frames.late.query", [Handle], *views, *values, text=text, names=names, declared=bool(in_subset)
    )
    return Frame(late[0].value, Known(), bool(in_subset))


def _planned(
    text: str, names: tuple[str, ...], views: tuple[SSAValue, ...], schemas: tuple[Schema, ...]
) -> Operation:
    result = plan.schema(planning.plan_of(text, names, schemas))
    return dialect.SqlOp.of(text, names, views, results=[dialect.FrameType(result)])


def _bound(
    b: ScriptBuilder,
    text: str,
    names: tuple[str, ...],
    views: tuple[SSAValue, ...],
    schemas: tuple[Schema, ...],
    values: Sequence[Scalar | Text],
) -> Operation | None:
    """The operation for a query of DuckDB's; None if its columns depend on data or on a parameter's value."""
    examples = tuple(map(_example, values))
    try:
        result = binding.bound(text, names, schemas, *examples).schema
    except FrameError as error:
        if _EXAMPLE_TEXT in examples and _EXAMPLE_TEXT in error.message:
            return None
        raise
    if result is None:
        return None
    parameters = tuple(
        b.string_object(each).value if isinstance(each, Text) else b.item(each) for each in values
    )
    return dialect.QueryOp.of(
        text, names, views, parameters, repr(examples), results=[dialect.FrameType(result)]
    )


def _example(value: Scalar | Text) -> Any:
    if isinstance(value, Text):
        return _EXAMPLE_TEXT if value.constant is None else str(value.constant)
    return 0.5 if value.type.is_float else True if value.type is BOOL else 1


def _located(b: ScriptBuilder, error: FrameError, text: str) -> ScriptError:
    """The error as the script's. It points into the query, if that is a literal in the call."""
    filename, line, column = b.position
    source = b.request.sources.text(filename)
    start = sum(len(each) + 1 for each in source.split("\n")[: line - 1]) + column - 1
    literal = _LITERAL_ARGUMENT.match(source, start)
    characters = re.findall(r"\\.|.", literal[1], re.DOTALL) if literal else []
    if not literal or error.offset is None or len(characters) != len(text):
        return b.error(error.in_query(text).message)
    before = source[: literal.start(1) + len("".join(characters[: error.offset]))].split("\n")
    return ScriptError(
        error.message, ScriptError.COMPILATION, Position(filename, len(before), len(before[-1]) + 1)
    )
