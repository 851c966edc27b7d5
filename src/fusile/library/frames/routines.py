"""Chooses what runs a plan. Merely picking columns and appending rows needs no database."""

from collections.abc import Set
from typing import Any, NamedTuple

from fusile.library.frames import plan
from fusile.library.frames.plan import Relation
from fusile.library.frames.pruning import pruned
from fusile.library.frames.query_text import query_for
from fusile.library.frames.schema import Column, labels_of

SELECT, QUERY = "frames.tables.select", "frames.database.run"


class Call(NamedTuple):
    routine: str
    options: dict[str, Any]
    reads: dict[int, set[str]]  # the labels, by the number of each input; these are the operands, in order


def call_for(relation: Relation, needed: Set[str] | None = None) -> Call:
    """The call that runs a plan. Its result has just the needed columns, which by default are all."""
    columns = tuple(each for each in plan.schema(relation) if needed is None or each.label in needed)
    relation = pruned(plan.Project(relation, plan.kept(columns)), set(labels_of(columns)))
    reads: dict[int, set[str]] = {}
    for node in plan.within(relation, relations=True):
        if isinstance(node, plan.Input):
            reads.setdefault(node.number, set()).update(labels_of(node.columns))
    if pieces := _pieces(relation, labels_of(columns)):
        numbered = tuple((list(reads).index(number), labels) for number, labels in pieces)
        return Call(SELECT, {"pieces": numbered, "labels": labels_of(columns)}, reads)
    return Call(QUERY, query_for(relation, list(reads)), reads)


def _pieces(relation: Relation, labels: tuple[str, ...]) -> list[tuple[int, tuple[str, ...]]] | None:
    """The inputs' columns that, one below the other, are these columns of the relation."""
    match relation:
        case plan.Input(number):
            return [(number, labels)]
        case plan.Project(source, columns):
            values = dict(columns)
            picked = tuple(value.label for label in labels if isinstance(value := values[label], Column))
            return _pieces(source, picked) if len(picked) == len(labels) else None
        case plan.Combine("UNION ALL", left, right):
            top, bottom = _pieces(left, labels), _pieces(right, labels)
            return top and bottom and top + bottom
    return None
