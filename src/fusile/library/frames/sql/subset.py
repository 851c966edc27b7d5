"""Parses the queries that DAPHNE accepts: inner joins, arithmetic, five aggregates, and qualified columns."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

from fusile.library.frames.plan import AGGREGATES, Const
from fusile.library.frames.schema import FrameError
from fusile.library.frames.sql.tokens import Token, as_typed, tokens_of

T = TypeVar("T")

_COMPARISONS = ("=", "<>", "!=", "<", "<=", ">", ">=")
_LEVELS = (("OR",), ("AND",), ("BETWEEN",), _COMPARISONS, ("+", "-"), ("*", "/"))  # the loosest first


class Term(NamedTuple):
    """An operator or an aggregate; or a "column", a "star" or a "literal", which has no terms within."""

    kind: str
    offset: int
    operands: tuple[Term, ...] = ()
    table: str = ""
    name: str = ""
    constant: Const | None = None


class Table(NamedTuple):
    view: str
    alias: str
    offset: int
    on: Term | None


class Select(NamedTuple):
    distinct: bool
    items: list[tuple[Term, str]]  # with their labels
    tables: list[Table]
    where: Term | None
    groups: list[Term]
    having: Term | None
    order: list[tuple[Term, bool]]  # with whether each ascends


class _OutsideError(Exception):
    pass


@functools.lru_cache(maxsize=64)
def parsed(text: str) -> Select | None:
    """The parsed query, or None if DAPHNE would not accept its syntax."""
    try:
        return _Parser(tokens_of(text, daphne=True)).select()
    except (_OutsideError, FrameError, RecursionError):
        return None


def views_read(text: str, declared: Collection[str]) -> tuple[str, ...] | None:
    """The views that the query reads, if it is in DAPHNE's subset and all their types are `declared`."""
    select = parsed(text)
    names = tuple(dict.fromkeys(table.view for table in select.tables)) if select else ()
    return names if names and all(name in declared for name in names) else None


class _Parser:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens, self.place = [*tokens, *[Token("end", "", 0, "", 0)] * 2], 0
        self.qualifiers = {token.value for token, after in itertools.pairwise(tokens) if after.key == "."}
        self.names_a_column = False

    @property
    def next(self) -> Token:
        return self.tokens[self.place]

    def takes(self, *keys: str) -> bool:
        found = self.next.key in keys
        self.place += found
        return found

    def expect(self, key: str) -> None:
        if not self.takes(key):
            raise _OutsideError

    def word(self) -> str:
        token, self.place = self.next, self.place + 1
        if token.kind != "word":
            raise _OutsideError
        return token.value

    def listed(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.takes(","):
            items.append(item())
        return items

    def by(self, item: Callable[[], T]) -> list[T]:
        self.expect("BY")
        return self.listed(item)

    def select(self) -> Select:
        self.expect("SELECT")
        distinct, items = self.takes("DISTINCT"), self.listed(self.item)
        self.expect("FROM")
        tables = [self.table()]
        while self.next.key in (",", "INNER", "JOIN"):
            tables.append(self.table() if self.takes(",") else self.join())
        where = self.expression() if self.takes("WHERE") else None
        groups = self.by(self.column) if self.takes("GROUP") else []
        having = self.expression() if groups and self.takes("HAVING") else None
        order = self.by(self.sort_key) if self.takes("ORDER") else []
        self.takes(";")
        if self.next.kind != "end" or not self.names_a_column:
            raise _OutsideError
        return Select(distinct, items, tables, where, groups, having, order)

    def item(self) -> tuple[Term, str]:
        first = self.place
        if self.takes("*"):
            self.names_a_column = True
            return Term("star", self.tokens[first].start), ""
        if [token.key for token in self.tokens[first + 1 : first + 3]] == [".", "*"]:
            return self.column(), ""
        term = self.expression()
        typed = as_typed(self.tokens[first : self.place])
        return term, self.word() if self.takes("AS") else typed

    def table(self) -> Table:
        offset, view = self.next.start, self.word()
        token, after = self.tokens[self.place : self.place + 2]
        # Before JOIN, a word that nothing refers to is the kind of the join.
        is_alias = token.kind == "word" and (
            token.value in self.qualifiers or after.key in ("", ";", ",", "ON", "WHERE", "GROUP", "ORDER")
        )
        return Table(view, self.word() if self.takes("AS") or is_alias else view, offset, None)

    def join(self) -> Table:
        self.takes("INNER")
        self.expect("JOIN")
        table = self.table()
        self.expect("ON")
        return table._replace(on=self.expression())

    def sort_key(self) -> tuple[Term, bool]:
        return self.plain_column(), self.takes("ASC") or not self.takes("DESC")

    def column(self) -> Term:
        offset, table, self.names_a_column = self.next.start, self.word(), True
        self.expect(".")
        return (
            Term("star", offset, (), table)
            if self.takes("*")
            else Term("column", offset, (), table, self.word())
        )

    def plain_column(self) -> Term:
        if (term := self.column()).kind == "star":
            raise _OutsideError
        return term

    def expression(self, level: int = 0) -> Term:
        if level == len(_LEVELS):
            return self.operand()
        term = self.expression(level + 1)
        while (key := self.next.key) and self.takes(*_LEVELS[level]):
            operands = [*(term.operands if term.kind == key and key in ("AND", "OR") else [term])]
            operands.append(self.expression(level + 1))
            if key == "BETWEEN":
                self.expect("AND")
                operands.append(self.expression(level + 1))
            term = Term("<>" if key == "!=" else key, term.offset, tuple(operands))
        return term

    def operand(self) -> Term:
        token, after = self.tokens[self.place : self.place + 2]
        if token.kind == "string" or token.spelling.startswith('"'):
            self.place += 1
            return Term("literal", token.start, constant=Const("str", token.value))
        if token.kind == "number" or (token.key == "-" and after.kind == "number"):
            text = "-" * self.takes("-") + self.next.spelling
            self.place += 1
            return Term("literal", token.start, constant=_number(text))
        if is_call := token.value.lower() in AGGREGATES and after.key == "(":
            self.place += 1
        if not self.takes("("):
            return self.plain_column()
        inside = self.expression()
        self.expect(")")
        return Term(token.value.lower() if is_call else "()", token.start, (inside,))


def _number(text: str) -> Const:
    if text.lstrip("-").isdecimal() and len(text) <= 21 and -(2**63) <= int(text) < 2**64:
        return Const("si64" if int(text) < 2**63 else "ui64", str(int(text)))
    try:
        return Const("f64", repr(float(text.replace("_", "?"))))
    except ValueError:
        raise _OutsideError from None
