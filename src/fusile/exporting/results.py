"""Flattens what a program returns into the row of values that C gets."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fusile.exporting.binding import kind_of
from fusile.frontends.python.regions import Trace
from fusile.runtime import signature as sig
from fusile.runtime.finish import Assembly, Part

_PLAIN = "it must return arrays and numbers, or tuples, lists and dicts of them"
_ON_THE_HEAP = "C cannot take a list, dict or object that is built as it runs; return an array"
_NUMPYS_TUPLES = {
    kind.__name__: kind
    for kind in map(
        type, (f([[1]]) for f in (np.linalg.slogdet, np.unique_all, np.unique_counts, np.unique_inverse))
    )
}


class NotPlain(Exception):
    """Only Python could make this result. The message says what may be returned instead."""


class Stored(NamedTuple):
    """A result in the exit's words, which starts at `word`."""

    leaf: sig.Number | sig.ArrayResult
    word: int


class Choice(NamedTuple):
    """A result whose type depends on the path taken. A tag among the exit's words selects one."""

    word: int  # that of the tag
    alternatives: tuple["Result", ...]


Result: TypeAlias = Stored | Choice | sig.Constant | sig.Passed


class Returned(NamedTuple):
    expression: str  # how Python puts them together, from the list `values`
    results: tuple[Result, ...]


def flattened(way_out: sig.Exit, trace: Trace) -> Returned:
    leaves, words, results = way_out.leaves, sig.first_words(way_out.leaves), list[Result]()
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
            case sig.Passed(slot) as leaf if isinstance(trace.signature.slots[slot].source, sig.Argument):
                return leaf
            case sig.ObjectResult():
                raise NotPlain(_ON_THE_HEAP)
        raise NotPlain(_PLAIN)

    def named(kind: Any, items: Sequence[int]) -> str:
        return f"_named{(kind.__name__, *kind._fields)}({', '.join(map(expression, items))})"

    def expression(member: int) -> str:
        match members[member]:
            case Part("tuple", items):
                return f"({', '.join(map(expression, items))}{',' * (len(items) == 1)})"
            case Part("named tuple", (model, row)):
                leaf, fields = members[model], members[row]
                if isinstance(leaf, sig.Passed) and isinstance(fields, Part):
                    return named(trace.objects[leaf.slot], fields.members)
            case Part(name, items) if name in _NUMPYS_TUPLES:
                return named(_NUMPYS_TUPLES[name], items)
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
    """Raises `NotPlain` unless a `fusile_value` can hold it."""
    try:
        kind_of(value)
    except TypeError:
        raise NotPlain(_PLAIN) from None
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise NotPlain(_PLAIN)
