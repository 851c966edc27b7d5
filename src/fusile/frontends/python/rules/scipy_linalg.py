"""Registers functions of `scipy.linalg`, whose results differ in memory order between releases."""

import functools
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fusile.frontends.python import operators
from fusile.frontends.python.objects import ListValue, LiveFunction
from fusile.frontends.python.registry import Function, rule
from fusile.frontends.python.rules.layouts import contiguous, either
from fusile.frontends.python.rules.primitives import primitive
from fusile.frontends.python.rules.probing import order_of, stand_in
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import views
from fusile.frontends.shared.values import Array, Number, Union, Unsupported, Value


def in_place_of_scipys(
    name: str, provided: Callable[[Any], Any] = lambda original: True
) -> Callable[[Function], Function]:
    """`written_in_numpy`, with each matrix laid out as SciPy lays out the result for small stand-ins.

    `provided` tests whether SciPy's function still has a quirk that ours imitates.
    """

    def register(function: Function) -> Function:
        assert isinstance(function, types.FunctionType)

        @rule(f"scipy.linalg.{name}")
        def build(t: Tracer, /, *arguments: Value, **keywords: Value) -> Value:
            original = getattr(sys.modules["scipy.linalg"], name)
            t.inputs.pin_scipy()
            if not t.request.native or not provided(original):
                raise Unsupported(f"`{name}` is not compiled for this target or this release of SciPy")

            @functools.cache
            def example() -> Any:
                named = {key: _small(t, each) for key, each in keywords.items() if key != "subset_by_index"}
                try:
                    with warnings.catch_warnings(action="ignore"):
                        return original(*_small(t, arguments), **named)
                except (ValueError, TypeError):
                    raise Unsupported(f"`{name}` is not compiled with these arguments") from None

            return _laid_out(t, t.call(LiveFunction(function, None), *arguments, **keywords), example)

        return function

    return register


def _small(t: Tracer, value: Value) -> Any:
    if isinstance(value, tuple):
        return tuple(_small(t, each) for each in value)
    if isinstance(value, Number):  # a flag, or a tolerance that has no bearing on the layout
        return value.dtype.type(t.b.hint(value.scalar) or 0).item()
    source = operators.as_array(t, value) if isinstance(value, ListValue) else value
    return stand_in(t.b, source, min(2, source.ndim)) if isinstance(source, Array) else source


def _laid_out(t: Tracer, value: Value, example: Callable[[], Any]) -> Value:
    if isinstance(value, Union):
        return t.split(value, lambda each: _laid_out(t, each, example))
    if isinstance(value, tuple):
        parts = (functools.partial(lambda place: example()[place], n) for n in range(len(value)))
        return tuple(_laid_out(t, *pair) for pair in zip(value, parts))
    if (
        not isinstance(value, Array)
        or value.ndim < 2
        or views.is_dense(t.b, value, order := order_of(example()))
    ):
        return value
    copy = t.call(np.ascontiguousarray, t.call(np.transpose, value, tuple(order)))
    return t.call(np.transpose, copy, tuple(np.argsort(order).tolist()))


@primitive
def is_in_one_order(t: Tracer, matrix: Array) -> Value:
    """Whether it is contiguous by rows or by columns, but not both."""
    differ = t.b.test("not_equal", *(contiguous(t.b, matrix, order) for order in ((0, 1), (1, 0))))
    return either(t, differ, lambda: True, lambda: False)
