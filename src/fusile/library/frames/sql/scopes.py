"""The columns that a clause of a query can name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fusile.library.frames import plan
from fusile.library.frames.plan import Relation
from fusile.library.frames.schema import Column, suggestion, without_prefix
from fusile.library.frames.sql.syntax import Node, error_at, name_of


class Field(NamedTuple):
    table: str  # the alias, or else the view
    view: str
    name: str  # the label that the column came with
    label: str  # the one that `*` gives it
    column: Column
    merged: bool = False  # USING has put another field in its place, so it needs its table's name


class Table(NamedTuple):
    """A relation, and what a query calls its columns. Unlike labels, these names may repeat."""

    relation: Relation
    names: tuple[str, ...]


def enter(table: Table, alias: str, view: str, taken: Collection[str]) -> tuple[Relation, list[Field]]:
    """Puts the alias before each name, in place of any prefix that it has, unless that makes two alike."""
    short = [without_prefix(name) for name in table.names]
    counts = Counter(short)
    names = [name if counts[each] > 1 else each for name, each in zip(table.names, short)]
    labels = [f"{alias}.{name}" if alias else name for name in names]
    columns = tuple(map(plan.Named, plan.distinct(labels, taken), plan.schema(table.relation)))
    relation = plan.Project(table.relation, columns)
    return relation, [Field(alias, view, *each) for each in zip(table.names, labels, plan.schema(relation))]


def called(fields: Iterable[Field], name: str) -> list[Field]:
    fields = list(fields)
    exact = [each for each in fields if each.name == name]
    tables = {each.table for each in exact}
    return exact + [each for each in fields if without_prefix(each.name) == name and each.table not in tables]


@dataclass
class Scope:
    fields: Sequence[Field]
    tables: dict[str, Table]  # the views and common table expressions
    outer: Scope | None = None
    aliases: dict[str, Node] = field(default_factory=dict)  # of the select list
    mentions: dict[str, Node] = field(default_factory=dict)  # where each label was last named

    def of_table(self, name: str) -> list[Field]:
        """DAPHNE still knows a view by its own name when it has an alias, unless a table has that name."""
        is_taken = any(each.table == name for scope in self._chain() for each in scope.fields)
        return [each for each in self.fields if (each.table if is_taken else each.view) == name]

    def starred(self, node: Node, table: str) -> list[Field]:
        if table and not self.of_table(table):
            raise self._no_table(node, table)
        return self.of_table(table) if table else [each for each in self.fields if not each.merged]

    def find(self, node: Node) -> Column | plan.Outer | None:
        parts = [name_of(part) for part in node.parts]
        for depth, scope in enumerate(self._chain()):
            found = called(scope.of_table(parts[0]), ".".join(parts[1:])) if parts[1:] else []
            # A label may itself hold dots, as those of an earlier query's result do.
            found = found or called((each for each in scope.fields if not each.merged), ".".join(parts))
            if len(found) > 1:
                choices = " or ".join(f"`{each.label}`" for each in found)
                raise error_at(node, f"`{'.'.join(parts)}` is ambiguous: it could be {choices}")
            if found:
                scope.mentions[found[0].column.label] = node
                return plan.Outer(*found[0].column, depth) if depth else found[0].column
            if parts[1:] and any(each.table == parts[0] for each in scope.fields):
                break
        return None

    def not_found(self, node: Node) -> Exception:
        parts = [name_of(part) for part in node.parts]
        fields = [each for scope in self._chain() for each in scope.fields]
        if parts[1:]:
            fields = [each for each in fields if parts[0] in (each.table, each.view)]
            if not fields:
                return self._no_table(node, parts[0])
        name = ".".join(parts[1:] or parts)
        hint = suggestion(
            name, [*dict.fromkeys(without_prefix(each.label) for each in fields), *self.aliases]
        )
        subject = f"`{parts[0]}` has" if parts[1:] else "there is"
        return error_at(node, f"{subject} no column `{name}`{hint}")

    def _no_table(self, node: Node, name: str) -> Exception:
        known = dict.fromkeys(each.table for scope in self._chain() for each in scope.fields)
        return error_at(node, f"`{name}` is not a table of this query{suggestion(name, list(known))}")

    def _chain(self) -> list[Scope]:
        """Each has one more subquery between it and this one."""
        return [self, *(self.outer._chain() if self.outer else [])]
