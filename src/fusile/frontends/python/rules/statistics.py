"""Binds the arguments of the distributions in `prelude/statistics.py`."""

import inspect
import math
from collections.abc import Callable

from fusile.frontends.python.registry import rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared.values import Raises, Value

_REAL, _POSITIVE, _UNIT = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)
# The support, and the names of the shape parameters.
DISTRIBUTIONS = {
    **dict.fromkeys(["norm", "logistic", "laplace"], (_REAL, "")),
    "expon": (_POSITIVE, ""),
    "uniform": (_UNIT, ""),
    "lognorm": (_POSITIVE, "s"),
    "gamma": (_POSITIVE, "a"),
    "chi2": (_POSITIVE, "df"),
    "t": (_REAL, "df"),
    "beta": (_UNIT, "a b"),
}
METHODS = "pdf", "logpdf", "cdf", "sf", "ppf"


def _method(name: str, wanted: str) -> Callable[..., Value]:
    (support, shapes), plain = DISTRIBUTIONS[name], inspect.Parameter.POSITIONAL_OR_KEYWORD
    required = [inspect.Parameter(each, plain) for each in ("q" if wanted == "ppf" else "x", *shapes.split())]
    optional = [inspect.Parameter("loc", plain, default=0), inspect.Parameter("scale", plain, default=1)]
    signature = inspect.Signature(required + optional)

    def build(t: Tracer, /, *arguments: Value, **keywords: Value) -> Value:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError:
            raise Raises from None
        bound.apply_defaults()
        x, *given, loc, scale = bound.arguments.values()
        return t.call(
            t.rule("distribution"), t.rule(f"standard {name}"), wanted, support, x, loc, scale, *given
        )

    return build


for _name in DISTRIBUTIONS:
    for _wanted in METHODS:
        rule(f"scipy.stats.{_name}.{_wanted}")(_method(_name, _wanted))
