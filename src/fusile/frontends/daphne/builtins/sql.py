"""`registerView` and `sql`. A query is checked here, because what follows needs the type of its result."""

import functools
import re

from xdsl.ir import Block, SSAValue

from fusile.dialects import frame as dialect
from fusile.dialects.host import OBJECT
from fusile.errors import Position, ScriptError
from fusile.frontends.daphne import frames
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.frame_facts import Known
from fusile.frontends.daphne.frames import Frame
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Handle, Text
from fusile.library.frames import plan
from fusile.library.frames.schema import FrameError, LateFrameError

_LITERAL_ARGUMENT = re.compile(r'sql\s*\(\s*(?:query\s*=\s*)?"((?:[^"\\]|\\.)*)"\s*,?\s*\)', re.DOTALL)


def _registrations(b: ScriptBuilder) -> dict[str, list[tuple[Block, Known]]]:
    found: dict[str, list[tuple[Block, Known]]] = b.notes.setdefault("views", {})
    return found


@builtin("registerView", results=0)
def _register(b: ScriptBuilder, viewName: str, view: Frame) -> None:
    b.add(dialect.RegisterOp.of(viewName, view.typed(b)))
    earlier = [each for each in _registrations(b).get(viewName, []) if each[0] is not b.block]
    _registrations(b)[viewName] = [*earlier, (b.block, view.known)]


def _view(b: ScriptBuilder, name: str) -> SSAValue:
    """Its type is one that fits every registration that may have been the last."""
    candidates = []
    for block, known in reversed(_registrations(b)[name]):
        candidates.append(known)
        if block.is_ancestor(b.block):
            break
    schema = functools.reduce(Known.shared_with, candidates).schema
    return b.add(
        dialect.ViewOp.of(name, results=[OBJECT if schema is None else dialect.FrameType(schema)])
    ).results[0]


@builtin("sql")
def _sql(b: ScriptBuilder, query: Text) -> Frame:
    frames.require_packages()
    if (text := query.constant) is None:
        return Frame(b.host("frames.late.computed_query", [Handle], query)[0].value, Known())
    from fusile.library.frames.sql import planning

    try:
        names = planning.views_used(text, _registrations(b))
        views = tuple(_view(b, name) for name in names)
        schemas = tuple(schema for view in views if (schema := dialect.schema_of(view)) is not None)
        if len(schemas) == len(views):
            result = plan.schema(planning.plan_of(text, names, schemas))
            op = b.add(dialect.SqlOp.of(text, names, views, results=[dialect.FrameType(result)]))
            return Frame(op.results[0], Known.exactly(result))
    except LateFrameError:
        pass
    except FrameError as error:
        raise _located(b, error, text) from None
    return Frame(b.host("frames.late.query", [Handle], *views, text=text, names=names)[0].value, Known())


def _located(b: ScriptBuilder, error: FrameError, text: str) -> ScriptError:
    """Points into the query, if that is a literal in the call."""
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
