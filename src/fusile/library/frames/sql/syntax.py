"""Parses a query: DuckDB's grammar, with DAPHNE's strings and its freedom in names."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from sqlglot import Token, TokenType, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ErrorLevel, ParseError, TokenError
from sqlglot.tokens import Tokenizer

from fusile.library.frames.functions import FUNCTIONS, SYNONYMS
from fusile.library.frames.schema import FrameError

Node = Any  # of sqlglot's tree, whose arguments are untyped

_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_SYNTAX_LIKE_CALLS = ("cast", "try_cast", "extract", "substring", "position", "exclude")
_ENDS_OF_A_LIST = (
    *(TokenType.FROM, TokenType.WHERE, TokenType.GROUP_BY, TokenType.ORDER_BY, TokenType.LIMIT),
    *(TokenType.UNION, TokenType.INTERSECT, TokenType.EXCEPT, TokenType.SEMICOLON, TokenType.R_PAREN),
)
_NEVER_LAST = (TokenType.COMMA, TokenType.ON, TokenType.ALIAS, TokenType.GROUP_BY)
_BEFORE_A_TABLE = (TokenType.FROM, TokenType.JOIN, TokenType.COMMA, TokenType.ALIAS)
_TWO_WORDS = (TokenType.ORDER_BY, TokenType.GROUP_BY, TokenType.PARTITION_BY)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_DAPHNE_NODES = (
    *(
        exp.Select,
        exp.Distinct,
        exp.Alias,
        exp.From,
        exp.Table,
        exp.TableAlias,
        exp.Join,
        exp.Where,
        exp.Group,
    ),
    *(exp.Having, exp.Order, exp.Ordered, exp.Column, exp.Identifier, exp.Star, exp.Literal, exp.Paren),
    *(
        exp.Anonymous,
        exp.Add,
        exp.Sub,
        exp.Mul,
        exp.Div,
        exp.Neg,
        exp.Between,
        exp.And,
        exp.Or,
        *_COMPARISONS,
    ),
)
_DAPHNE_FUNCTIONS = ("count", "sum", "min", "max", "avg")


class _Tokenizer(Tokenizer):
    QUOTES: ClassVar[list[Any]] = ["'", '"']
    IDENTIFIERS: ClassVar[list[Any]] = ["`"]
    STRING_ESCAPES: ClassVar[list[str]] = ["\\", "'", '"']


class _TokenizerWithoutComments(_Tokenizer):
    COMMENTS: ClassVar[list[Any]] = []


def parsed(text: str, views: Collection[str]) -> "Query":
    """`f.a--1` subtracts in a query that DAPHNE accepts, and starts a comment in any other."""
    if re.search(r"--\d", text) and not re.search(r"--(?!\d)", text):
        with suppress(FrameError):
            if (query := Query(text, views, _TokenizerWithoutComments())).is_daphne:
                return query
    return Query(text, views, _Tokenizer())


class Query:
    def __init__(self, text: str, views: Collection[str], tokenizer: Tokenizer) -> None:
        self.text = text
        try:
            self._tokens = tokenizer.tokenize(text)
        except TokenError:
            raise FrameError("the query has a quote or a comment that is not closed", 0) from None
        self._adjust_tokens(views)
        self.tree: Node = self._parse()
        _regroup_comparisons(self.tree)
        self.is_daphne = self._is_daphne()

    def _spelling(self, token: Token) -> str:
        return self.text[token.start : token.end + 1]

    def _adjust_tokens(self, views: Collection[str]) -> None:
        tokens = self._tokens
        kinds = [None, *(token.token_type for token in tokens), None]
        tables = {*views, *(token.text for token, after in zip(tokens, kinds[2:]) if after == TokenType.DOT)}
        for number, (before, token, after) in enumerate(zip(kinds, tokens, kinds[2:])):
            word = self._spelling(token)
            follows_a_view = number > 0 and tokens[number - 1].text in views
            token.comments = []
            if token.token_type == TokenType.STRING:
                token.text = _unescaped(word)
                if word.startswith('"'):  # a name or a string, which only the scope can tell
                    token.token_type = TokenType.IDENTIFIER
            elif not word.isidentifier():
                continue
            elif after == TokenType.L_PAREN and _may_be_function(token):
                token.token_type, token.text = (
                    TokenType.VAR,
                    word + " ",
                )  # so sqlglot leaves the call as it is
            elif (
                TokenType.DOT in (before, after)
                or (word in tables and before in _BEFORE_A_TABLE)
                or (word in tables and word not in views and follows_a_view)
                or (before == TokenType.ALIAS and after in (TokenType.COMMA, TokenType.FROM))
            ):
                token.token_type, token.text = TokenType.IDENTIFIER, word
            elif token.token_type in (TokenType.SELECT, TokenType.JOIN) and before != TokenType.CROSS:
                token.comments = [str(number)]  # sqlglot hands it on to the node

    def _parse(self) -> Node:
        tokens = self._tokens
        if not tokens or tokens[0].token_type not in (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN):
            raise FrameError("a query must start with SELECT or WITH", tokens[0].start if tokens else 0)
        for token, following in zip(tokens, [*tokens[1:], None]):
            kind, next_kind = token.token_type, following.token_type if following else TokenType.SEMICOLON
            if following and kind == TokenType.SEMICOLON != next_kind:
                raise FrameError("`sql` takes a single query", following.start)
            # sqlglot overlooks these, and would read 1_000 as `1 AS _000`.
            if (kind in _NEVER_LAST and next_kind in (*_ENDS_OF_A_LIST, TokenType.COMMA)) or (
                kind == TokenType.NUMBER and self.text[token.end + 1 : token.end + 2].isidentifier()
            ):
                raise self._syntax_error(following or token)
        try:
            with _quiet_sqlglot():
                return DuckDB().parser().parse(tokens, self.text)[0]
        except ParseError as error:
            place = next(((each["line"], each["col"]) for each in error.errors), None)
            token = next((each for each in tokens if (each.line, each.col) == place), tokens[-1])
            raise self._syntax_error(token) from None

    def _syntax_error(self, token: Token) -> FrameError:
        return FrameError(f"syntax error in the query at `{self._spelling(token)}`", token.start)

    def _is_daphne(self) -> bool:
        """Whether DAPHNE would accept the query's syntax, and so has a say in its meaning."""
        nodes = list(self.tree.walk())
        columns = [node for node in nodes if isinstance(node, exp.Column)]
        return (
            all(type(node) in _DAPHNE_NODES for node in nodes)
            and not any(isinstance(node, exp.Select) for node in nodes[1:])
            and all(column.table or self.is_double_quoted(column) for column in columns)
            and any(isinstance(node, exp.Star) or node.args.get("table") for node in nodes)
            and not any(node.side for node in nodes if isinstance(node, exp.Join))
            and all(isinstance(node.this, exp.Column) for node in nodes if isinstance(node, exp.Ordered))
            and all(
                function_name(node) in _DAPHNE_FUNCTIONS and not node.find(exp.Star, exp.Distinct)
                for node in nodes
                if isinstance(node, exp.Anonymous)
            )
        )

    def is_double_quoted(self, column: Node) -> bool:
        return not column.table and self.text[offset_of(column) or 0] == '"'

    def select_list(self, select: Node) -> list[str]:
        """Each item as it was typed, without the spaces between its tokens."""
        tokens = self._tokens[int(select.comments[0]) + 1 :]
        tokens = tokens[tokens[0].token_type in (TokenType.DISTINCT, TokenType.ALL) :] if tokens else []
        items, depth, before = [""], 0, None
        for token in tokens:
            kind = token.token_type
            if not depth and kind in _ENDS_OF_A_LIST and before != TokenType.DISTINCT:
                break
            depth, before = depth + (kind == TokenType.L_PAREN) - (kind == TokenType.R_PAREN), kind
            if not depth and kind == TokenType.COMMA:
                items.append("")
            else:
                items[-1] += "".join(
                    self._spelling(token).split() if kind in _TWO_WORDS else self._spelling(token)
                )
        return items


@contextmanager
def _quiet_sqlglot() -> Iterator[None]:
    """It logs a warning for a statement that it does not know, which is an error here anyway."""
    logger = logging.getLogger("sqlglot")
    disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = disabled


def _unescaped(spelling: str) -> str:
    quote = spelling[0]
    return re.sub(
        rf"\\(.)|{quote}{quote}",
        lambda found: _ESCAPES.get(found[1], found[0]) if found[1] else quote,
        spelling[1:-1],
    )


def _may_be_function(token: Token) -> bool:
    name = token.text.lower()
    is_name = token.token_type == TokenType.VAR or name in FUNCTIONS or name in SYNONYMS
    return is_name and name not in _SYNTAX_LIKE_CALLS


def _regroup_comparisons(tree: Node) -> None:
    """a = (b < c) -> (a = b) < c, and likewise for BETWEEN, unless there are parentheses."""
    for node in list(tree.find_all(*_COMPARISONS)):
        while isinstance(right := node.expression, (*_COMPARISONS, exp.Between)):
            node.set("expression", right.this)
            node.replace(right)
            right.set("this", node)


def name_of(node: Node) -> str:
    """Of an identifier."""
    name: str = node.name
    return name if node.args.get("quoted") else name.rstrip(" ")


def function_name(call: Node) -> str:
    name: str = call.name.rstrip(" ").lower()
    return SYNONYMS.get(name, name)


def offset_of(node: Node) -> int | None:
    """Where the node's first name or literal is in the text."""
    return min((each.meta["start"] for each in node.walk() if "start" in each.meta), default=None)


def error_at(node: Node, message: str) -> FrameError:
    while node.parent is not None and offset_of(node) is None:
        node = node.parent
    return FrameError(message, offset_of(node))


@contextmanager
def located_at(node: Node) -> Iterator[None]:
    """Gives a place to the errors that have none."""
    try:
        yield
    except FrameError as error:
        raise error if error.offset is not None else error_at(node, error.message) from None


def unsupported(node: Node) -> FrameError:
    text = re.sub(r"\s*/\* \d+ \*/| (?=\()", "", node.sql(unsupported_level=ErrorLevel.IGNORE))
    return error_at(node, f"`{text[:60]}` is not supported in a query")


def allow(node: Node, *arguments: str) -> None:
    """Refuses any other clause or modifier, so that none is ever ignored."""
    for name, value in node.args.items():
        if name not in arguments and value not in (None, False, []):
            part = value[0] if isinstance(value, list) else value
            is_clause = isinstance(node, exp.Query | exp.Table | exp.Group) and hasattr(part, "sql")
            raise unsupported(part if is_clause else node)
