"""Forms that only the IR text of release 0.1 has. They parse and print; such queries are now DuckDB's."""

from typing import Any, NamedTuple

from fusile.dialects.forms import record
from fusile.library.frames import plan
from fusile.library.frames.schema import INTEGERS, Schema

record(plan.Outer)
record(plan.Subquery)


class Unit(NamedTuple):
    pass


class Limit(NamedTuple):
    source: Any
    rows: int | None
    offset: int


class Recurse(NamedTuple):
    name: str
    kind: str
    base: Any
    step: Any


class Found(NamedTuple):
    name: str
    columns: Schema


OPERATORS = (Unit, Limit, Recurse, Found)


def is_retired(form: Any) -> bool:
    """Whether the form of an operation holds anything that can no longer be lowered."""
    return isinstance(form, OPERATORS) or (
        plan.is_relation(form) and any(map(_is_retired_part, plan.within(form)))
    )


def _is_retired_part(part: Any) -> bool:
    match part:
        case plan.Fn(name, operands, kind):
            truncates = name == "cast" and kind in INTEGERS and operands[0].type in ("f32", "f64", "str")
            return truncates or name not in plan.FUNCTIONS
        case plan.Window():
            return part != plan.ROW_NUMBER
        case plan.Aggregate(name, operands) if part != plan.ROW_NUMBER.function:
            return name not in plan.AGGREGATES or not operands or any(part[3:])
        case plan.Join():
            return part.kind == "right"
    return isinstance(part, plan.Outer | plan.Subquery)
