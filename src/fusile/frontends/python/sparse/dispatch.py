"""Finds the rule for something that is done to a sparse matrix or a `numpy.matrix`.

With `sparse` for the value's family, rules are named "sparse.add" for an operator, "sparse.sum()" for a
method, "sparse@T" for an attribute, "sparse[]" for a subscript and "sparse numpy.sum" for a function.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fusile.frontends.python import registry
from fusile.frontends.python.objects import LiveFunction, Method
from fusile.frontends.python.registry import Rule
from fusile.frontends.python.sparse.values import FAMILIES, Wrapper
from fusile.frontends.shared.values import Unsupported, Value

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_FOR_ANY_VALUE = ("builtins.isinstance", "builtins.type", "numpy.isscalar", "scipy.sparse.issparse")


def leading(values: Sequence[Value]) -> Wrapper | None:
    """The operand whose rules apply."""
    wrappers = [each for each in values if isinstance(each, Wrapper)]
    return min(wrappers, key=lambda each: FAMILIES.index(each.family), default=None)


def _rule(value: Wrapper, *suffixes: str, use: str) -> Rule | LiveFunction:
    for suffix in suffixes:
        if (found := registry.find(value.family + suffix)) is not None:
            return found
    raise Unsupported(f"{use} of a {value.class_name} is not compiled")


def apply(t: Tracer, suffix: str, *operands: Value) -> Value:
    value = leading(operands)
    assert value is not None
    return t.call(_rule(value, suffix, use=f"`{suffix.strip('. ')}`"), *operands)


def attribute(t: Tracer, owner: Wrapper, name: str) -> Value:
    found = _rule(owner, f"@{name}", f".{name}()", use=f"`.{name}`")
    return (
        t.call(found, owner) if registry.find(f"{owner.family}@{name}") else Method(found, owner, name=name)
    )


def redirected(
    known: Rule | LiveFunction, arguments: Sequence[Value], value: Wrapper
) -> tuple[Rule | LiveFunction, Sequence[Value]]:
    """What to call instead of a library function. Those written for arrays would give NumPy's meaning."""
    names = list(registry.names_of(known))
    if any(name in _FOR_ANY_VALUE or name.startswith(FAMILIES) for name in names):
        return known, arguments
    if names == ["ufunc"] and isinstance(arguments[0], np.ufunc):
        names, arguments = [f"numpy.{arguments[0].__name__}"], arguments[1:]
    if value.family != "matrix" and (not arguments or arguments[0] is not value):
        raise Unsupported(f"a {value.class_name} is used as an array")
    return _rule(
        value, *(f" {name}" for name in names), use=f"`{names[0] if names else 'this use'}`"
    ), arguments
