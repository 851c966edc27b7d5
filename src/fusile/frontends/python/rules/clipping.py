"""`np.clip`, which picks a ufunc by the limits that it is given."""

import numpy as np

from fusile.frontends.python import attributes, operators
from fusile.frontends.python.registry import ABSENT, rule
from fusile.frontends.python.rules.layouts import either
from fusile.frontends.python.selection import is_lazy
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Number, Raises, Value, is_number, narrowed
from fusile.operations import INT64, UFUNCS, DType


def _unless_idle(t: Tracer, limit: Value, dtype: DType, sign: int) -> Value:
    """None for a Python int that no element can pass. `sign` is 1 for the upper limit, -1 for the lower."""
    if dtype.kind not in "iu":
        return limit
    end = np.iinfo(dtype).max if sign > 0 else -np.iinfo(dtype).min
    if type(limit) is int:
        return None if sign * limit >= end else limit
    if not (isinstance(limit, Number) and limit.python and limit.dtype == INT64) or end >= 2**62:
        return limit
    reach = views.as_index(t.b, limit) * sign
    if t.b.facts.nonnegative(end - reach):
        return limit
    return either(t, t.b.at_least(reach, end + 1), lambda: None, lambda: limit)


@rule(".clip", lazy=True)
def _clip_method(
    t: Tracer, a: Value, /, min: Value = None, max: Value = None, out: Value = None, **keywords: Value
) -> Value:
    if not is_lazy(a):
        a = elementwise.number(t.b, a) if is_number(a) else operators.numeric(t, a)
    dtype = narrowed(attributes.read(t, a, "dtype"), np.dtype)

    def clip(low: Value, high: Value) -> Value:
        limits = [limit for limit in (low, high) if limit is not None]
        name = ("positive", "minimum" if low is None else "maximum", "clip")[len(limits)]
        return t.call(UFUNCS[name].ufunc, a, *limits, out=out, **keywords)

    return t.each_type(clip, _unless_idle(t, min, dtype, -1), _unless_idle(t, max, dtype, 1))


@rule("numpy.clip", lazy=True)
def _clip(
    t: Tracer, a: Value, a_min: Value = ABSENT, a_max: Value = ABSENT, out: Value = None, **keywords: Value
) -> Value:
    if a_min is ABSENT and a_max is ABSENT:
        return _clip_method(t, a, out=out, **keywords)
    if a_min is ABSENT or a_max is ABSENT or keywords.keys() & {"min", "max"}:
        raise Raises
    return _clip_method(t, a, a_min, a_max, out, **keywords)
