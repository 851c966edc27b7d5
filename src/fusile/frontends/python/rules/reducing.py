"""`sum`, `max`, `argmin` and their kind."""

from collections.abc import Callable

import numpy as np

from fusile.dialects.forms import Literal
from fusile.dialects.poly import Poly
from fusile.frontends.python import masks, operators
from fusile.frontends.python.registry import ABSENT, NEUTRAL, prelude_function, rule
from fusile.frontends.python.rules.arguments import dtype_argument, flag
from fusile.frontends.python.selection import is_lazy
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, reductions, views
from fusile.frontends.shared.values import Array, Number, Raises, Unsupported, Value, settled
from fusile.operations import BOOL, INT64, REDUCTIONS, identity
from fusile.runtime import matching

_LONG, _WIDE = 4096, 64


def deliver(t: Tracer, result: Array, out: Value) -> Value:
    if out is None:
        return reductions.as_result(t.b, result)
    if not isinstance(out, Array) or out.dtype != result.dtype or out.ndim != result.ndim:
        raise Unsupported("`out` is only compiled where it has the result's dtype and rank")
    for given, wanted in zip(out.shape, result.shape):
        views.same_extent(t.b, given, wanted, ValueError, "output parameter has an extent of {}, not {}")
    return elementwise.write_result(t.b, out, result)


def _is_long_search(t: Tracer, source: Array, axis: Value) -> bool:
    """Whether to use `prelude/long_searches.py`. A temporary or a short array is better left to fusion."""
    b = t.b
    if axis is not None or source.view.buffer in b.recipes or matching.ON_CLUSTER.get():
        return False
    # Code for a short array would be many times too slow for a long one, so a long one compiles again.
    is_short = b.estimate(source.size) < _LONG
    if not views.is_dense(b, source, range(source.ndim)) or (is_short and b.hint(source.size) is None):
        return False
    return not (is_short and b.assume(b.test("less", source.size, Poly.of(_LONG))))


def _are_long_rows(t: Tracer, source: Array) -> bool:
    width = t.b.facts.simplify(source.shape[1])
    is_wide = width.constant is None and t.b.estimate(width) >= _WIDE
    return is_wide and t.b.is_for_cpu and _is_long_search(t, source, None)


def _reduce(
    t: Tracer,
    operation: str,
    a: Value,
    axis: Value,
    dtype: Value,
    out: Value,
    keepdims: Value,
    initial: Value,
    where: Value,
) -> Value:
    b, ufunc = t.b, REDUCTIONS[operation]
    simple = out is None and keepdims is False and initial is ABSENT and where is True
    plain = simple and dtype is None
    if is_lazy(a) and plain:
        return masks.reduce(
            t, prelude_function(f"reduce {operation}"), a, axis, nonempty=ufunc.identity is None
        )
    source = operators.as_array(t, a)
    axes = views.normal_axes(b, None if not source.ndim and axis in (0, -1) else axis, source.ndim)
    if (
        plain
        and operation in ("logical_or", "logical_and")
        and source.dtype == BOOL
        and _is_long_search(t, source, axis)
    ):
        decisive = operation == "logical_or"
        return t.call(prelude_function("decide_early"), source, np.any if decisive else np.all, decisive)
    dtype = operators.run_now(ufunc.reduce, np.zeros(1, source.dtype), dtype=dtype_argument(dtype)).dtype
    counts = operation == "add" and source.dtype == BOOL and dtype == INT64 and simple
    if counts and _is_long_search(t, source, axis):
        return t.call(prelude_function("sum_of_mask"), source)
    terms = source
    if dtype != source.dtype:  # not in a copy's order, which would put a broadcast axis innermost
        order = views.result_order(b, [source.view], source.ndim)
        terms = elementwise.copy(b, source, elementwise.supported(np.dtype(dtype.name)), order)
    if ufunc.identity is None and initial is ABSENT:
        if where is not True:
            raise Raises
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        reductions.require_elements(b, source, axes, message)
    if where is not True:
        mask = operators.as_array(t, where)
        if mask.dtype != BOOL:
            raise Raises
        spread = Array(views.broadcast_to(b, mask, terms.shape))
        terms = elementwise.as_array(
            b, elementwise.where(b, spread, terms, Number(Literal(identity(operation, dtype))))
        )
    result = reductions.reduce(b, operation, terms, axes, flag(t, keepdims, "keepdims"))
    if initial is not ABSENT and initial is not NEUTRAL:
        first = Number(elementwise.stored_scalar(b, operators.numeric(t, initial), dtype))
        result = elementwise.as_array(
            b, elementwise.mapped(b, ufunc.__name__, [first, result], [dtype, dtype], dtype)
        )
    return deliver(t, result, settled(out))


def _accumulating(operation: str) -> Callable[..., Value]:
    def build(
        t: Tracer,
        a: Value,
        axis: Value = None,
        dtype: Value = None,
        out: Value = None,
        keepdims: Value = False,
        initial: Value = ABSENT,
        where: Value = True,
    ) -> Value:
        return _reduce(t, operation, a, axis, dtype, out, keepdims, initial, where)

    return build


def _selecting(operation: str) -> Callable[..., Value]:
    def build(
        t: Tracer,
        a: Value,
        axis: Value = None,
        out: Value = None,
        keepdims: Value = False,
        initial: Value = ABSENT,
        where: Value = True,
    ) -> Value:
        return _reduce(t, operation, a, axis, None, out, keepdims, initial, where)

    return build


def _locating(operation: str) -> Callable[..., Value]:
    def build(
        t: Tracer, a: Value, axis: Value = None, out: Value = None, *, keepdims: Value = False
    ) -> Value:
        source = operators.as_array(t, a)
        if isinstance(axis, tuple):
            raise Raises
        if out is None and keepdims is False and _is_long_search(t, source, axis):
            functions = (np.max, np.argmax) if operation == "reduce_maximum" else (np.min, np.argmin)
            if source.dtype == BOOL:
                return t.call(prelude_function("locate_first"), source, operation == "reduce_maximum")
            return t.call(prelude_function("locate_in_blocks"), source, *functions)
        axes = views.normal_axes(t.b, None if not source.ndim and axis in (0, -1) else axis, source.ndim)
        is_along_rows = source.ndim == 2 and axes == (1,) and out is None and keepdims is False
        if is_along_rows and source.dtype == BOOL and _are_long_rows(t, source):
            return t.call(prelude_function("locate_in_rows"), source, operation == "reduce_maximum")
        return deliver(
            t, reductions.arg_extreme(t.b, operation, source, axes, flag(t, keepdims, "keepdims")), out
        )

    return build


for _operation in REDUCTIONS:
    rule(f"reduce {_operation}", lazy=True)(_accumulating(_operation))
rule("numpy.sum", ".sum", lazy=True)(_accumulating("add"))
rule("numpy.prod", ".prod", lazy=True)(_accumulating("multiply"))
rule("numpy.max", "numpy.amax", ".max", lazy=True)(_selecting("reduce_maximum"))
rule("numpy.min", "numpy.amin", ".min", lazy=True)(_selecting("reduce_minimum"))
rule("numpy.any", ".any", lazy=True)(_selecting("logical_or"))
rule("numpy.all", ".all", lazy=True)(_selecting("logical_and"))
rule("numpy.argmax", ".argmax")(_locating("reduce_maximum"))
rule("numpy.argmin", ".argmin")(_locating("reduce_minimum"))


@rule(".ufunc.reduce")
def _ufunc_reduce(
    t: Tracer, ufunc: np.ufunc, array: Value, axis: Value = 0, *arguments: Value, **keywords: Value
) -> Value:
    operation = next((name for name, each in REDUCTIONS.items() if each is ufunc), None)
    if operation is None:
        return t.call(prelude_function("reduce in order"), ufunc, array, axis, *arguments, **keywords)
    return t.call(prelude_function(f"reduce {operation}"), array, axis, *arguments, **keywords)


def _moment(name: str, *, is_method: bool) -> Callable[..., Value]:
    def build(t: Tracer, a: Value, axis: Value = None, *arguments: Value, **keywords: Value) -> Value:
        if is_method and "correction" in keywords:
            raise Raises
        if is_lazy(a) and not arguments and not keywords:
            return masks.reduce(t, prelude_function(name), a, axis, nonempty=False)
        return t.call(prelude_function(name), operators.as_array(t, a), axis, *arguments, **keywords)

    return build


for _name in ("mean", "var", "std"):
    rule(f"numpy.{_name}", lazy=True)(_moment(_name, is_method=False))
    rule(f".{_name}", lazy=True)(_moment(_name, is_method=True))
