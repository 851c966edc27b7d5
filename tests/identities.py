"""Tells which tuples, arrays and NaNs are the same objects, in a form that two runs can compare."""

import ast
import collections
import functools
import linecache
import math

import numpy as np

from fusile.frontends.python.heap.kinds import is_plain_class

_CONTAINERS = tuple, list, dict, collections.deque


def _parts(thing):
    if isinstance(thing, dict):
        return [part for pair in thing.items() for part in pair]
    if isinstance(thing, _CONTAINERS):
        return thing
    slots = (name for kind in type(thing).__mro__ for name in getattr(kind, "__slots__", ()))
    return [getattr(thing, name, None) for name in [*slots, *getattr(thing, "__dict__", ())]]


@functools.cache
def _is_holder(kind):
    return issubclass(kind, _CONTAINERS) or (is_plain_class(kind) and kind.__module__ != "random")


def _is_followed(thing):
    if isinstance(thing, float):
        return math.isnan(thing)
    return isinstance(thing, np.ndarray) or (isinstance(thing, tuple) and len(thing) > 0)


def held_in(root):
    """Each tuple, array and NaN, as often as it is met, in an order that depends on the structure alone."""
    found, seen, pending = [], set(), [root]
    while pending:
        thing = pending.pop()
        if _is_followed(thing):
            found.append(thing)
        if _is_holder(type(thing)) and (isinstance(thing, tuple) or id(thing) not in seen):
            seen.add(id(thing))
            pending += _parts(thing)
    return found


@functools.cache
def literals_in(filename):
    """The texts of a file's constant tuples. CPython may give one object for all the equal ones."""
    tree, found = ast.parse("".join(linecache.getlines(filename))), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Tuple) and not any(isinstance(each, ast.Name) for each in ast.walk(node)):
            try:
                found.add(repr(eval(ast.unparse(node))))
            except Exception:
                continue
    return found


def identities(before, after, literals):
    """For each tuple, array and NaN in `after`, the place where that object is first met.

    `before` is what `held_in` gave before the call. A literal, or a NaN that is new, has no place.
    """
    places = {id(each): f"input {n}" for n, each in enumerate([math.nan, np.nan, *before])}

    def place(number, thing):
        is_free = id(thing) not in places and (isinstance(thing, float) or _is_literal(thing, literals))
        return None if is_free else places.setdefault(id(thing), f"output {number}")

    return [place(*each) for each in enumerate(held_in(after))]


def _is_literal(thing, literals):
    if not isinstance(thing, tuple):
        return False
    is_plain = all(isinstance(each, int | float | complex | str | bytes | tuple | None) for each in thing)
    return (
        is_plain
        and all(abs(each) < 2**200 for each in thing if type(each) is int)
        and repr(thing) in literals
    )
