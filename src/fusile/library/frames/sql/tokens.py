"""Cuts the text of a query into tokens."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fusile.library.frames.schema import FrameError

_TOKEN = r"""
    (?P<space>\s+|{comment}[^\n]*|/\*.*?\*/)
  | (?P<verbatim>[eE]'(?:[^'\\]|\\.|'')*'|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$)
  | (?P<string>'(?:[^'{backslash}]|{escape}'')*')
  | (?P<quoted>"(?:[^"{backslash}]|{escape}"")*"|`[^`]*`)
  | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*)
  | (?P<word>[^\W\d][\w$]*)
  | (?P<unclosed>['"`]|/\*)
  | (?P<symbol><>|[<>!=]=|::|\|\||.)
"""
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Token(NamedTuple):
    kind: str  # a group of `_TOKEN`
    spelling: str
    start: int
    value: str  # a string or a name, without its quotes
    depth: int  # the brackets that are open around it

    @property
    def key(self) -> str:
        """The spelling in capitals, to compare with keywords and symbols."""
        return self.spelling.upper()

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "quoted")


def tokens_of(text: str, *, daphne: bool = False) -> list[Token]:
    """A query's tokens. With `daphne`, a backslash in a string is an escape, and `--1` subtracts."""
    parts = {"comment": r"--(?!\d)", "backslash": r"\\", "escape": r"\\.|"}
    pattern = _TOKEN.format_map(parts if daphne else {"comment": "--", "backslash": "", "escape": ""})
    tokens, depth = [], 0
    for found in re.finditer(pattern, text, re.VERBOSE | re.DOTALL):
        kind, spelling = found.lastgroup or "", found[0]
        if kind == "unclosed":
            advice = "; to put a value in it, write `?` and give the value to `sql`" * (spelling == "'")
            raise FrameError(f"the query has a quote or a comment that is not closed{advice}", found.start())
        if kind != "space":
            value = _unquoted(spelling, daphne) if kind in ("string", "quoted") else spelling
            step = _NESTING.get(spelling, 0)
            tokens.append(Token(kind, spelling, found.start(), value, depth + min(step, 0)))
            depth += step
    return tokens


def _unquoted(spelling: str, escapes: bool) -> str:
    quote, inside = spelling[0], spelling[1:-1]
    if not escapes:
        return inside.replace(quote * 2, quote)
    return re.sub(
        rf"\\(.)|{quote}{quote}",
        lambda found: _ESCAPES.get(found[1], found[0]) if found[1] else quote,
        inside,
    )


def items_of(tokens: Sequence[Token], ends: Sequence[str]) -> Iterator[Sequence[Token]]:
    """The items of the list that the tokens begin with. One of the keywords `ends`, or a bracket, ends it."""
    first = 0
    for number, token in enumerate(tokens):
        is_level = token.depth == tokens[0].depth
        is_keyword = number and tokens[number - 1].key not in (".", "AS", "DISTINCT")
        if token.depth < tokens[0].depth or (is_level and is_keyword and token.key in (*ends, ";")):
            yield tokens[first:number]
            return
        if is_level and token.key == ",":
            yield tokens[first:number]
            first = number + 1
    yield tokens[first:]


def as_typed(tokens: Sequence[Token]) -> str:
    """The label of an expression that has no name."""
    return "".join(token.spelling for token in tokens)
