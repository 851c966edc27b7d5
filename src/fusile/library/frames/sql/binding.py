"""Has DuckDB check and type a query, against empty views with the frames' columns."""

import contextlib
import copy
import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from fusile.library.daphne.spelling import nearest
from fusile.library.frames import database
from fusile.library.frames.scalar_text import SQL_TYPES, identifier, sql_type
from fusile.library.frames.schema import (
    DATE,
    DURATION,
    FLOATS,
    TOO_DEEP,
    Column,
    FrameError,
    Schema,
    Timestamp,
    check_distinct,
    is_temporal,
    labels_of,
    shared_zone,
    suggestion,
)
from fusile.library.frames.sql import adapting, labelling, macros, ordering, trees, widening
from fusile.library.frames.sql.spelling import Spelling
from fusile.library.frames.sql.trees import Node

_GENERATORS = ("range", "generate_series", "unnest")
_DEEPEST_NULLIF = 10
_NARROW = ("si8", "ui8", "si32", "ui32")
_CASTS = {"str": "::VARCHAR", "si64": "::BIGINT"}  # Arrow would have to import its compute functions
_SYNONYMS = {name: kind for kind, name in SQL_TYPES.items()} | {
    **dict.fromkeys(["SMALLINT", "USMALLINT", "HUGEINT", "UHUGEINT"], "si64"),
    **dict.fromkeys(["DECIMAL", '"NULL"'], "f64"),
    **dict.fromkeys(["TIME", "TIME_NS", "TIME WITH TIME ZONE", "UUID", "ENUM", "JSON"], "str"),
    "DATE": DATE,
    "INTERVAL": DURATION,
}


def views_used(text: str, registered: Collection[str]) -> tuple[str, ...]:
    """The registered views that a query reads. Raises if it would read anything else."""
    spelling = _spelling(text, dict.fromkeys(registered, ()))
    nodes = list(trees.walk(spelling.tree))
    by_case, used = {name.lower(): name for name in registered}, dict[str, None]()
    for node in nodes:
        kind = node.get("type")
        if (kind == "SHOW_REF" and not node.get("query")) or (
            kind == "TABLE_FUNCTION" and node["function"]["function_name"] not in _GENERATORS
        ):
            raise spelling.error("a query can read registered views only", trees.location(node))
        if kind == "BASE_TABLE":
            name = ".".join(node["qualified_name"]["path"])
            if name.lower() in by_case and name == node["table_name"]:
                used[name if name in registered else by_case[name.lower()]] = None
            elif name.lower() not in map(str.lower, defined := _defined_around(node, nodes)):
                hint = suggestion(name, [*registered, *defined]) or "; use `registerView`"
                raise spelling.error(f"there is no view `{name}`{hint}", trees.location(node))
    return tuple(used)


def _defined_around(table: Node, nodes: Sequence[Node]) -> list[str]:
    """The tables of each WITH that holds this one."""
    withs = (node for node in nodes if trees.is_query(node) and node["cte_map"]["map"])
    around = (node for node in withs if any(each is table for each in trees.walk(node)))
    return [each["key"] for node in around for each in node["cte_map"]["map"]]


def _spelling(text: str, views: Mapping[str, Sequence[str]]) -> Spelling:
    try:
        return Spelling(text, views)
    except RecursionError:
        raise FrameError(TOO_DEEP, 0) from None


@dataclass(frozen=True)
class Bound:
    schema: Schema | None  # None if it depends on the data
    text: str
    wide_text: str  # for when integers overflow
    prelude: str
    zone: str
    views: Mapping[str, Schema]
    names: Mapping[str, str]  # DuckDB's, by label
    reads: Collection[str]  # the labels that it needs even if no column of its result is used
    passes_on: bool  # whether a column of the result needs no other but the one of its own name
    result_names: Sequence[str]

    def call(self, needed: Collection[str] | None = None) -> tuple[dict[str, Any], list[list[str]]]:
        """The options of `database.run` for these columns of the result, and the labels read of each view."""
        places = [n for n, (label, _) in enumerate(self.schema or ()) if needed is None or label in needed]
        passed = {self.result_names[place] for place in places if self.passes_on}
        read = [
            [label for label, _ in schema if label in self.reads or self.names[label] in passed]
            for schema in self.views.values()
        ]
        options: dict[str, Any] = {
            "sources": tuple(
                (n, tuple(each), tuple(f"c{k}" for k in range(len(each) or 1))) for n, each in enumerate(read)
            ),
            "views": tuple(
                (name, self._items(schema, each)) for (name, schema), each in zip(self.views.items(), read)
            ),
            "prelude": self.prelude,
            "zone": self.zone,
            "text": self.text,
            "labels": None,
        }
        if self.schema is not None:
            columns = [self.schema[place] for place in places]
            items = (f"#{n + 1}" + _CASTS.get(kind, "") for n, (_, kind) in zip(places, columns))
            select = f"SELECT {', '.join(items) or '1'} FROM"
            options["text"] = f"{select} ({self.text})"
            options |= {"labels": labels_of(tuple(columns)), "types": tuple(kind for _, kind in columns)}
            if (wide := f"{self._widened_views()}{select} ({self.wide_text})") != options["text"]:
                options["wrapping"] = wide
        return options, read

    def _items(self, schema: Schema, read: Sequence[str]) -> str:
        places = {label: place for place, label in enumerate(read)}
        return _select_list(schema, self.names, places)

    def _widened_views(self) -> str:
        """A WITH that widens the views' narrow integers, since DuckDB would overflow in their own type."""
        definitions = []
        for view, schema in self.views.items():
            if narrow := [identifier(self.names[label]) for label, kind in schema if kind in _NARROW]:
                items = ", ".join(f"{name}::BIGINT AS {name}" for name in narrow)
                definitions.append(
                    f"{identifier(view)} AS (SELECT * REPLACE ({items}) FROM temp.{identifier(view)})"
                )
        return f"WITH {', '.join(definitions)} " if definitions else ""


def _select_list(schema: Schema, names: Mapping[str, str], places: Mapping[str, int]) -> str:
    """The select list that gives a view its columns. One that is not read is NULL."""
    values = {label: f"c{place}" for label, place in places.items()}
    items = (
        f"{values.get(label, 'NULL')}::{sql_type(kind)} AS {identifier(names[label])}"
        for label, kind in schema
    )
    return ", ".join(items) or "NULL"


@functools.lru_cache(maxsize=64, typed=True)
def bound(text: str, names: tuple[str, ...], schemas: tuple[Schema, ...], *values: Any) -> Bound:
    """A query, checked against views of these names and schemas. Of the `values`, mostly the types matter."""
    views = dict(zip(names, schemas))
    spelling = _spelling(text, {name: labels_of(schema) for name, schema in views.items()})
    with database.session() as session:
        try:
            return _Binder(session, spelling, views, values).bound()
        except RecursionError:
            raise FrameError(TOO_DEEP, 0) from None


def _place_of(details: Node) -> int | None:
    return max(int(details["position"]) - len("DESCRIBE "), 0) if "position" in details else None


class _Binder:
    def __init__(
        self,
        session: duckdb.DuckDBPyConnection,
        spelling: Spelling,
        views: Mapping[str, Schema],
        values: Sequence[Any],
    ) -> None:
        self.session, self.spelling, self.views, self.values = session, spelling, views, values
        self.columns = [column for schema in views.values() for column in schema]
        self.prelude: list[str] = []
        self.tree, self.text = copy.deepcopy(spelling.tree), spelling.text

    def bound(self) -> Bound:
        spelling, schema, names = self.spelling, None, list[str]()
        self._check_parameters()
        self._check_nesting()
        reads, passes_on = self._reads()
        read = [kind for label, kind in self.columns if label in reads or passes_on]
        zone = (
            shared_zone(kind for label, kind in self.columns if label in reads) or shared_zone(read) or "UTC"
        )
        self.session.execute("SET errors_as_json = true")
        for name, columns in self.views.items():
            self.session.execute(
                f"CREATE TEMP VIEW {identifier(name)} AS SELECT {_select_list(columns, spelling.names, {})}"
            )
        if any(token.value.lower() in SQL_TYPES for token in spelling.tokens if token.kind == "word"):
            self._define(adapting.VALUE_TYPES)
        if spelling.has_open_pivot:
            self._accepted(self.tree)
            is_sorted = any(each["type"].startswith("ORDER") for each in self.tree["modifiers"])
            self.text = spelling.text if is_sorted else f"FROM ({spelling.text}) ORDER BY ALL"
        else:
            labelling.name_inner_items(spelling, self.tree)
            names, types = self._accepted(None if self.tree == spelling.tree else self.tree)
            labels = labelling.labels_for(spelling, self.tree, names, self._names_of)
            check_distinct(labels)
            types = self._refine(types, read)
            schema = tuple(self._column(*each, zone) for each in zip(labels, names, types))
        text = self.text
        if schema is not None:
            self._rewrite(adapting.widen_integers)
        prelude = "".join(self.prelude)
        return Bound(
            schema, text, self.text, prelude, zone, self.views, spelling.names, reads, passes_on, names
        )

    def _check_parameters(self) -> None:
        marks = {node["identifier"]: node for node in trees.of_class(self.tree, "PARAMETER")}
        for name, node in marks.items():
            if not name.isdecimal():
                advice = "write `?` or `$1`, and give the value to `sql` after the query"
                raise self.spelling.error(f"a query cannot see `${name}`; {advice}", trees.location(node))
        if set(marks) != {str(number + 1) for number in range(len(self.values))}:
            count = len(self.values)
            if len(marks) == count:
                raise FrameError(f"the query's parameters must be numbered from $1 to ${count}", 0)
            raise FrameError(f"the query has {len(marks)} parameters, but is given {count} values", 0)

    def _check_nesting(self) -> None:
        """Refuses deeply nested `nullif`.

        DuckDB doubles its first operand, and cannot be interrupted meanwhile.
        """
        for node in trees.of_class(self.tree, "FUNCTION"):
            inner, depth = node, 0
            while inner.get("function_name") == "nullif" and inner["arguments"]:
                inner, depth = trees.arguments(inner)[0], depth + 1
            if depth > _DEEPEST_NULLIF:
                message = f"`nullif` is nested more than {_DEEPEST_NULLIF} deep; use CASE"
                raise self.spelling.error(message, trees.location(node))

    def _reads(self) -> tuple[set[str], bool]:
        """The labels that the query needs, and whether a star also hands the others on untouched."""
        tree, nodes = self.tree, list(trees.walk(self.tree))
        words = {token.value.lower() for token in self.spelling.tokens if token.is_name}
        references = {node["column_names"][-1].lower() for node in trees.of_class(tree, "COLUMN_REF")}
        words |= references
        stars = trees.of_class(tree, "STAR")
        outer = [each for each in tree.get("select_list", ()) if each["class"] == "STAR"]
        tables = {(node["alias"] or node["table_name"]).lower() for node in nodes if "table_name" in node}
        needs_all = (
            len(stars) > len(outer)
            or any(star["columns"] or star["rename_list"] for star in stars)
            or (bool(stars) and bool(words & {"distinct", "order", "group", "union"}))
            or bool(words & {"natural", "pivot", "unpivot", "summarize"} or references & tables)
            or any(
                node.get("column_name_alias") or node.get("class") == "POSITIONAL_REFERENCE" for node in nodes
            )
        )
        names = self.spelling.names
        return {label for label in names if needs_all or names[label].lower() in words}, bool(stars)

    # Asking DuckDB

    def _define(self, statement: str) -> None:
        if statement not in self.prelude:
            self.prelude.append(statement)
            self.session.execute(statement)

    def _text_of(self, tree: Node) -> str:
        for call in trees.of_class(tree, "FUNCTION"):
            if definition := macros.DEFINITIONS.get(call["function_name"]):
                self._define(definition)
        return trees.text_of(tree)

    def _described(self, text: str) -> tuple[list[str], list[str]]:
        rows = self.session.execute(f"DESCRIBE {text}", self.values).fetchall()
        return [row[0] for row in rows], [row[1] for row in rows]

    def _names_of(self, query: Node) -> Sequence[str]:
        """The names of a subquery's columns. Empty if it cannot stand alone."""
        uses = [trees.expression(f"${number + 1} IS NULL") for number in range(len(self.values))]
        query = query | {
            "where_clause": trees.expression(
                f"[{', '.join(f'#{n + 1}' for n in range(len(uses)))}] IS NULL", *uses
            )
        }
        try:
            return self._described(self._text_of(query))[0]
        except duckdb.Error:
            return ()

    def _accepted(self, tree: Node | None) -> tuple[list[str], list[str]]:
        """The names and types of the columns. What DuckDB refuses is widened, as far as that helps."""
        self.text = self.text if tree is None else self._text_of(tree)
        repairs = {
            r"Cannot (compare|mix) values of type .*VARCHAR": adapting.compare_text_with_dates,
            r"Cannot mix values of type .*VARCHAR": adapting.mix_text_with_dates,
            r"'string_split\(": widening.split_anything,
            r"name iif does not exist": widening.take_iif_for_if,
            r"must appear in the GROUP BY": adapting.select_keys_for_star,
        }
        first: FrameError | None = None
        while True:
            try:
                return self._described(self.text)
            except duckdb.Error as error:
                details = trees.details(error)
            message = details["exception_message"]
            if not self._widened(details):
                first = first or self._explained(details)
                if not (symptom := next((each for each in repairs if re.search(each, message)), None)):
                    raise first
                repairs.pop(symptom)(self.tree)
            self.text = self._text_of(self.tree)

    def _culprits(self, details: Node) -> list[Node]:
        """The expressions in `tree` to which an error points."""
        shown = self.tree if self.text == self.spelling.text else trees.parsed(self.text)
        nodes = [each for each in trees.walk(shown) if "class" in each]
        there = (each for each in nodes if each["query_location"] == _place_of(details))
        return list(filter(None, (trees.counterpart(each, shown, self.tree) for each in there)))

    def _widened(self, details: Node) -> bool:
        message = details["exception_message"]
        if re.match(r"Cannot compare .*TIMESTAMPTZ_NS", message) and not re.search("VARCHAR", message):
            return any(map(widening.compare_as_instants, self._culprits(details)))
        found = re.search(r"""(?:types '|call ")(\S+?)\((.*?)\)['"]""", message)
        if not found:
            return False
        calls = (each for each in self._culprits(details) if "arguments" in each)
        return any(widening.widen(call, found[2].split(", ")) for call in calls)

    def _explained(self, details: Node) -> FrameError:
        message, place = details["exception_message"], _place_of(details)
        if self.text != self.spelling.text:
            place = next(map(trees.location, self._culprits(details)), None)
        known = list(dict.fromkeys(self.spelling.names.values()))
        if found := re.search(r'(?:Referenced column|"(.*)" does not have a column named) "(.*?)"', message):
            subject = "there is" if found[1] is None else f"`{found[1]}` has"
            is_quoted = place is not None and self.spelling.token_at(place).spelling.startswith('"')
            hint = suggestion(found[2], known) + " A string takes single quotes." * is_quoted
            message = f"{subject} no column `{found[2]}`{hint.replace('` A', '`. A')}"
        elif found := re.match(r".*Function with name (\w+) does not exist", message):
            candidates = details.get("candidates", "").split(",")
            message = f"there is no function `{found[1]}`{nearest(found[1], candidates)}"
        else:
            message = " ".join(re.split(r"\n\tCandidate|\n\n| Use \W*SET", message)[0].split())
        return self.spelling.error(message, place)

    def _refine(self, types: list[str], read: Sequence[str]) -> list[str]:
        """Applies the rewrites of `adapting` and `ordering`. Gives the types that the columns then have."""
        names = {label: name.lower() for label, name in self.spelling.names.items()}
        if any(map(is_temporal, read)):
            timely = {names[label] for label, kind in self.columns if is_temporal(kind)}
            step = functools.partial(adapting.take_dates_for_text, timeless=set(names.values()) - timely)
            types = self._rewrite(step) or types
        self._rewrite(adapting.truncate_casts_to_value_types, types)
        self._rewrite(adapting.restore_word_boundaries, types)
        if any(kind in FLOATS for kind in read):
            self._rewrite(adapting.take_nan_for_missing, types)
        self._rewrite(functools.partial(ordering.settle_order, columns=set(names.values())), types)
        return types

    def _rewrite(self, step: Callable[[Node], None], types: list[str] | None = None) -> list[str] | None:
        """Applies a rewrite, and gives the new types.

        It is dropped if DuckDB refuses it or the `types` change.
        """
        step(tree := copy.deepcopy(self.tree))
        with contextlib.suppress(duckdb.Error):
            if tree != self.tree:
                found = self._described(text := self._text_of(tree))[1]
                if types in (None, found):
                    self.tree, self.text = tree, text
                    return found
        return None

    def _column(self, label: str, name: str, kind: str, zone: str) -> Column:
        """A column of the result.

        A narrow integer stays so only if it is handed on, or its type is asked for.
        """
        if kind.startswith("TIMESTAMP") and not kind.endswith("]"):
            is_zoned = "ZONE" in kind or "TZ" in kind
            zones = (each for key, each in self.columns if self.spelling.names[key] == name)
            return Column(
                label,
                str(Timestamp(kind.endswith("_NS"), (shared_zone(zones) or zone) if is_zoned else None)),
            )
        found = None if kind.endswith("]") else _SYNONYMS.get(kind.partition("(")[0])
        found = kind.lower() if kind.lower() in SQL_TYPES else found
        if found is None:
            raise FrameError(
                f"a frame cannot hold `{label}`, of type {kind}; cast it to VARCHAR, or use `unnest`",
                0,
            )
        words = {token.value.lower() for token in self.spelling.tokens if token.kind == "word"}
        is_computed = any(
            node.get("alias") == name and node["class"] != "COLUMN_REF"
            for node in trees.walk(self.tree)
            if "class" in node
        )
        is_handed_on = not is_computed and any(
            (self.spelling.names[key], each) == (name, found) for key, each in self.columns
        )
        is_asked_for = found in words or (found != "si32" and kind.lower() in words)
        return Column(label, "si64" if found in _NARROW and not (is_handed_on or is_asked_for) else found)
