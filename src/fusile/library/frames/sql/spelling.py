"""Writes a query as DuckDB spells it, token by token, so that its errors can point into the user's text.

SELECT `unit price`, r.f.a FROM r WHERE s = "x"  ->  SELECT "unit price" , r . "a" FROM r WHERE s = 'x'
"""

import bisect
import functools
import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from fusile.library.daphne.spelling import nearest
from fusile.library.frames.scalar_text import identifier, quoted
from fusile.library.frames.schema import FrameError, short_names, without_prefix
from fusile.library.frames.sql import trees
from fusile.library.frames.sql.tokens import Token, items_of, tokens_of

_BEFORE_A_TABLE = ("FROM", "JOIN", ",")
_BEFORE_A_VALUE = ("=", "==", "<>", "!=", "<", "<=", ">", ">=", "||", "+", "LIKE", "ILIKE", "THEN", "ELSE")
_AFTER_PIVOT_COLUMNS = ("USING", "GROUP", "ORDER", "LIMIT")


class Spelling:
    """A query's tokens, its text for DuckDB, and its tree. `views` has each one's labels, where known."""

    def __init__(self, text: str, views: Mapping[str, Sequence[str]]) -> None:
        try:
            self._spell(tokens_of(text), views)
        except FrameError:
            if "\\'" not in text and '\\"' not in text:
                raise
            self._spell(tokens_of(text, daphne=True), views)

    def _spell(self, tokens: list[Token], views: Mapping[str, Sequence[str]]) -> None:
        for token, after in itertools.pairwise(tokens):
            if token.key == ";" != after.key:
                raise FrameError("`sql` takes a single query", after.start)
        self.tokens = tokens = [token for token in tokens if token.key != ";"]
        self.names = _names_in_duckdb(views.values(), tokens)
        words = list(_Respelling(tokens, views, self.names).words())
        self._words = [
            word + " " * (after is None or token.start + len(token.spelling) < after.start or token.is_name)
            for word, token, after in zip(words, tokens, [*tokens[1:], None])
        ]
        self.text = "".join(self._words)
        listed = _with_pivot_values(tokens, self._words)
        self.has_open_pivot = listed != self._words  # its columns depend on the data
        self._ends = list(itertools.accumulate(len(word.encode()) for word in listed))
        try:
            self.tree = trees.parsed("".join(listed))
        except FrameError as error:
            raise self.error(error.message, error.offset) from None

    def token_at(self, byte: int) -> Token:
        """The user's token at this byte of `text`."""
        return self.tokens[min(bisect.bisect_right(self._ends, byte), len(self.tokens) - 1)]

    def error(self, message: str, byte: int | None) -> FrameError:
        return FrameError(message, self.token_at(byte).start if self.tokens and byte is not None else 0)


def _names_in_duckdb(views: Collection[Sequence[str]], tokens: Sequence[Token]) -> dict[str, str]:
    """DuckDB's name for each label. A prefix is dropped unless needed; `a` and `A` are told apart."""
    whole = {token.value for token in tokens if token.kind == "quoted"}
    whole |= {
        label for labels in views for label, short in zip(labels, short_names(labels)) if label == short
    }
    names = {label: label if label in whole else without_prefix(label) for each in views for label in each}
    for labels in views:
        seen = Counter[str]()
        for label in labels:
            name = names[label]
            seen[name.lower()] += 1
            if seen[name.lower()] > 1 or not name or "\0" in name:
                names[label] = f"{name.replace(chr(0), '')}:{list(names).index(label)}"
    return names


def _with_pivot_values(tokens: Sequence[Token], words: Sequence[str]) -> list[str]:
    """The words with a dummy list of values in each PIVOT that has none, for which DuckDB gives no tree."""
    words = list(words)
    for number, pivot in enumerate(tokens[:-1]):
        if pivot.key in ("PIVOT", "PIVOT_WIDER") and (not number or tokens[number - 1].key in ("(", ")")):
            ons = [
                n
                for n in range(number, len(tokens) - 1)
                if (tokens[n].key, tokens[n].depth) == ("ON", pivot.depth)
            ]
            if ons and not any(token.key == "FOR" for token in tokens[number : ons[0]]):
                for item in filter(None, items_of(tokens[ons[0] + 1 :], _AFTER_PIVOT_COLUMNS)):
                    if not any(each.key == "IN" and each.depth == pivot.depth for each in item):
                        first, last = tokens.index(item[0]), tokens.index(item[-1])
                        words[first] = "(" + words[first]
                        words[last] += ") IN (0) "
    return words


class _Respelling:
    def __init__(self, tokens: Sequence[Token], views: Collection[str], names: Mapping[str, str]) -> None:
        self.tokens, self.views, self.names = tokens, views, names
        self.keys = ["", *(token.key for token in tokens), "", ""]  # so a token's own is at its number + 1
        # Of names that follow another name or a bracket, some are keywords and the rest are aliases.
        self.defined = {
            token.value.lower()
            for before, token in itertools.pairwise(tokens)
            if token.is_name and before.key not in (*_BEFORE_A_VALUE, "BETWEEN", "AND")
            if before.is_name or before.key == ")"
        }

    def words(self) -> Iterator[str]:
        number, tokens = 0, self.tokens
        while number < len(tokens):
            token, length = tokens[number], 1
            if token.kind == "string":
                yield self._string(token)
            elif not token.is_name:
                yield token.spelling
            elif (length := self._label_length(number)) > 1:
                yield identifier(self.names[self._dotted(number, length)])
                yield from [""] * (length - 1)
            else:
                yield self._name(number)
            number += length

    def _string(self, token: Token) -> str:
        """A string literal. In a pattern, the backspace that a script makes of `\\b` is turned back."""
        has_pattern = "\b" in token.value and any(
            "REGEXP" in key or key in ("~", "SIMILAR") for key in self.keys
        )
        return quoted(token.value.replace("\b", r"\b") if has_pattern else token.value)

    def _dotted(self, number: int, length: int) -> str:
        return "".join(token.value for token in self.tokens[number : number + length])

    def _label_length(self, number: int) -> int:
        """How many tokens make a label that holds dots and has no quotes, as `f.a` in `r.f.a`."""
        is_table = self.keys[number] != "." and self.tokens[number].value.lower() in self._tables
        length = best = 1
        while (
            not is_table and self.keys[number + length + 1] == "." and number + length + 1 < len(self.tokens)
        ):
            length += 2
            best = length if self._dotted(number, length) in self.names else best
        return best

    @functools.cached_property
    def _tables(self) -> set[str]:
        """The names that stand alone, of which some are those of the query's tables."""
        places = zip(self.keys, self.tokens, self.keys[2:])
        return {token.value.lower() for before, token, after in places if "." not in (before, after)}

    def _name(self, number: int) -> str:
        token, before, after = self.tokens[number], self.keys[number], self.keys[number + 2]
        if token.kind == "quoted" and self._is_string(number):
            return quoted(token.value)
        renamed = self.names.get(token.value, token.value)
        if renamed != token.value and after not in ("(", "."):
            return identifier(renamed)
        is_view = token.value in self.views and before in _BEFORE_A_TABLE and after != "("
        is_keyword_as_name = is_view or ("." in (before, after) and after != "(")
        return identifier(token.value) if token.kind == "quoted" or is_keyword_as_name else token.spelling

    def _is_string(self, number: int) -> bool:
        """Double quotes make a string only where a value belongs, and of nothing that resembles a column."""
        token, before, after = self.tokens[number], self.keys[number], self.keys[number + 2]
        if token.spelling[0] != '"' or after in (".", "(") or token.value.lower() in self.defined:
            return False
        opening = next((n for n in range(number, -1, -1) if self.tokens[n].depth < token.depth), 0)
        in_list = before in (",", "(") and self.keys[opening] == "IN"
        in_call = before == "," and opening > 0 and self._is_call(opening)
        is_bound = before == "BETWEEN" or (before == "AND" and self.keys[max(number - 2, 0)] == "BETWEEN")
        if not (before in _BEFORE_A_VALUE or in_list or in_call or is_bound):
            return False
        return not nearest(token.value, [*self.names, *self.names.values()], cutoff=0.8)

    def _is_call(self, opening: int) -> bool:
        """Whether this bracket opens a call, rather than a subquery, a window or a list of names."""
        first, name = self.keys[opening + 2], self.keys[opening]
        is_alias = self.keys[opening - 1] in ("AS", "WITH", "RECURSIVE", ")")
        return (
            self.tokens[opening - 1].kind == "word"
            and not is_alias
            and first not in ("SELECT", "WITH", "FROM", "PARTITION", "ORDER")
            and name not in ("USING", "EXCLUDE", "ON", "ROLLUP", "CUBE", "BY")
        )
