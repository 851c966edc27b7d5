"""The `frame` dialect: relational operations on frames whose labels and column types are known.

The relational operations' forms are the records of `library.frames.plan`, with values for their sources. A
frame whose columns are known only at run time is a plain `host.object`. Any frame may be used as one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.ir import Data, Dialect, Operation, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition, irdl_op_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from fusile.dialects import retired_frame_forms
from fusile.dialects.array import Scalar, View
from fusile.dialects.forms import FormOp, parse_optional_text, record
from fusile.library.frames import plan
from fusile.library.frames.schema import GENERALITY, Column, Schema, is_temporal

for _kind in (Column, plan.Const, plan.Fn, plan.Key, plan.Aggregate, plan.Window, plan.Named):
    record(_kind)


@irdl_attr_definition
class FrameType(Data[Schema], TypeAttribute):
    name = "frame.frame"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Schema:
        def column() -> Column:
            label = parser.expect(lambda: parse_optional_text(parser), "expected a label")
            parser.parse_punctuation(":")
            kind = parser.parse_optional_str_literal() or parser.parse_identifier()
            if kind not in GENERALITY and not is_temporal(kind):
                parser.raise_error(f"`{kind}` is not a value type")
            return Column(label, kind)

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, column))

    def print_parameter(self, printer: Printer) -> None:
        def column(each: Column) -> None:
            printer.print_string_literal(each.label)
            printer.print_string(f": {each.type}" if each.type.isidentifier() else f': "{each.type}"')

        with printer.in_angle_brackets():
            printer.print_list(self.data, column)


def schema_of(value: SSAValue) -> Schema | None:
    return value.type.data if isinstance(value.type, FrameType) else None


class Source(NamedTuple):
    source: SSAValue


@irdl_op_definition
class OpenOp(FormOp[Source]):
    """An object that is known to be a frame of this type."""

    name = "frame.open"


@irdl_op_definition
class ScanOp(FormOp[Source]):
    """A file that has been opened. Only the columns that are used are read."""

    name = "frame.scan"


@irdl_op_definition
class HeightOp(FormOp[Source]):
    name = "frame.height"


class Rows(NamedTuple):
    source: SSAValue
    routine: str  # as for `host.call`
    operands: tuple[View | Scalar, ...]


@irdl_op_definition
class RowsOp(FormOp[Rows]):
    """Picks rows without looking at any column."""

    name = "frame.rows"


class Beside(NamedTuple):
    left: SSAValue
    right: SSAValue


@irdl_op_definition
class BesideOp(FormOp[Beside]):
    name = "frame.beside"


class Register(NamedTuple):
    name: str
    source: SSAValue


@irdl_op_definition
class RegisterOp(FormOp[Register]):
    name = "frame.register"


class Lookup(NamedTuple):
    name: str


@irdl_op_definition
class ViewOp(FormOp[Lookup]):
    """The frame that was last registered under the name."""

    name = "frame.view"


class Sql(NamedTuple):
    text: str
    names: tuple[str, ...]
    views: tuple[SSAValue, ...]


@irdl_op_definition
class SqlOp(FormOp[Sql]):
    """A query that DAPHNE could run. It becomes relational operations."""

    name = "frame.sql"


class Query(NamedTuple):
    text: str
    names: tuple[str, ...]
    views: tuple[SSAValue, ...]
    parameters: tuple[Scalar, ...]
    examples: str  # a tuple of values like the parameters', with which DuckDB has typed the query


@irdl_op_definition
class QueryOp(FormOp[Query]):
    """Any other query. DuckDB runs it whole."""

    name = "frame.query"


def _relational(form: Any) -> Any:
    name = form.__name__
    return irdl_op_definition(type(f"{name}Op", (FormOp[form],), {"name": f"frame.{name.lower()}"}))


RELATIONAL: dict[type, type[FormOp[Any]]] = {form: _relational(form) for form in plan.OPERATORS}
RETIRED = tuple(map(_relational, retired_frame_forms.OPERATORS))


def build(relation: plan.Relation, inputs: Sequence[SSAValue], add: Callable[[Operation], Any]) -> SSAValue:
    """Makes an operation for each operator of a plan, and one only for a part that the plan uses twice."""
    built: dict[int, SSAValue] = {}

    def with_values(node: Any) -> Any:
        if isinstance(node, plan.Input):
            return inputs[node.number]
        if not plan.is_relation(node):
            return plan.rebuilt(node, with_values)
        if id(node) not in built:
            op = RELATIONAL[type(node)].of(*map(with_values, node), results=[FrameType(plan.schema(node))])
            add(op)
            built[id(node)] = op.results[0]
        return built[id(node)]

    result: SSAValue = with_values(relation)
    return result


Frame = Dialect(
    "frame",
    [
        OpenOp,
        ScanOp,
        HeightOp,
        RowsOp,
        BesideOp,
        RegisterOp,
        ViewOp,
        SqlOp,
        QueryOp,
        *RELATIONAL.values(),
        *RETIRED,
    ],
    [FrameType],
)
