"""Removes the columns that nothing reads from a plan, down to its inputs."""

from collections.abc import Set

from fusile.library.frames import plan
from fusile.library.frames.plan import Named, Relation, labels_read
from fusile.library.frames.schema import Column, labels_of


def pruned(relation: Relation, needed: Set[str]) -> Relation:
    """A relation with the same rows and at least the needed columns."""
    match relation:
        case plan.Input(number, columns):
            return plan.Input(number, tuple(column for column in columns if column.label in needed))
        case plan.Project(source, columns):
            columns = _only(columns, needed)
            return _projection(pruned(source, labels_read(columns)), columns)
        case plan.Group(source, keys, aggregates):
            parts = keys, _only(aggregates, needed)
            return plan.Group(pruned(source, labels_read(parts)), *parts)
        case plan.Combine(kind, left, right):
            columns = tuple(each for each in plan.schema(left) if each.label in needed or kind != "UNION ALL")
            sides = (plan.Project(side, plan.kept(columns)) for side in (left, right))
            return plan.Combine(kind, *(pruned(side, set(labels_of(columns))) for side in sides))
    needed = needed | labels_read(relation)
    return plan.rebuilt(
        relation,
        lambda part: pruned(part, needed) if plan.is_relation(part) else part,
    )


def _only(columns: tuple[Named, ...], needed: Set[str]) -> tuple[Named, ...]:
    return tuple(column for column in columns if column.label in needed)


def _projection(source: Relation, columns: tuple[Named, ...]) -> plan.Project:
    """A projection. One that only picks and relabels columns is merged with the projection below it."""
    if isinstance(source, plan.Project):
        values = dict(source.columns)
        picked = tuple(
            Named(label, values[value.label]) for label, value in columns if isinstance(value, Column)
        )
        if len(picked) == len(columns):
            return plan.Project(source.source, picked)
    return plan.Project(source, columns)
