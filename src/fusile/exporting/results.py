"""Flattens what a program returns into the row of values that C gets."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fusile.exporting.binding import kind_of
from fusile.runtime import signature as sig
from fusile.runtime.finish import Assembly, Part


class NotPlain(Exception):
    """Only Python could make this result."""


class Stored(NamedTuple):
    leaf: sig.Number | sig.ArrayResult
    word: int


class Choice(NamedTuple):
    word: int  # that of the tag
    alternatives: tuple["Result", ...]


Result: TypeAlias = Stored | Choice | sig.Constant | sig.Passed


class Returned(NamedTuple):
    expression: str  # how Python puts them together, from the list `values`
    results: tuple[Result, ...]


def first_words(way_out: sig.Exit) -> list[int]:
    """Of each leaf, and then the total."""
    return [0, *np.cumsum([sig.word_count(leaf) for leaf in way_out.leaves], dtype=int).tolist()]


def flattened(way_out: sig.Exit, signature: sig.Signature) -> Returned:
    leaves, words, results = way_out.leaves, first_words(way_out), list[Result]()
    if isinstance(way_out.finish, Assembly):
        parts, top = way_out.finish.parts, way_out.finish.result
    else:
        parts, top = (Part("tuple", tuple(range(len(leaves)))),), len(leaves) if way_out.as_tuple else 0
    members: list[sig.Leaf | Part] = [*leaves, *parts]

    def result(member: int) -> Result:
        match members[member]:
            case Part("choice", (tag, *alternatives)):
                return Choice(words[tag], tuple(map(result, alternatives)))
            case sig.Number(dtype) as leaf:
                _insist_on_plain(np.zeros((), dtype))
                return Stored(leaf, words[member])
            case sig.ArrayResult(dtype, rank, _, False, None) as leaf:
                _insist_on_plain(np.zeros((0,) * rank, dtype))
                return Stored(leaf, words[member])
            case sig.Constant(value) as leaf:
                _insist_on_plain(value)
                return leaf
            case sig.Passed(slot) as leaf if isinstance(signature.slots[slot].source, sig.Argument):
                return leaf
        raise NotPlain

    def expression(member: int) -> str:
        match members[member]:
            case Part("tuple", items):
                return f"({', '.join(map(expression, items))}{',' * (len(items) == 1)})"
            case Part("list", items):
                return f"[{', '.join(map(expression, items))}]"
            case Part("dict", items):
                texts = list(map(expression, items))
                return "{" + ", ".join(map("{}: {}".format, texts[::2], texts[1::2])) + "}"
            case sig.Constant(value):
                return constant(value)
        results.append(result(member))
        return f"values[{len(results) - 1}]"

    def constant(value: Any) -> str:
        if type(value) is str:
            return repr(value)
        if type(value) is tuple:
            return f"({', '.join(map(constant, value))}{',' * (len(value) == 1)})"
        _insist_on_plain(value)
        results.append(sig.Constant(value))
        return f"values[{len(results) - 1}]"

    return Returned(expression(top), tuple(results))


def _insist_on_plain(value: Any) -> None:
    try:
        kind_of(value)
    except TypeError:
        raise NotPlain from None
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise NotPlain
