"""NumPy's distributions of numbers: a table of their parameters, and the one loop that draws from any."""

import inspect
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fusile.frontends.python.heap.values import class_of
from fusile.frontends.python.objects import LiveFunction
from fusile.frontends.python.prelude.formulas import as_operand
from fusile.frontends.python.randomness import legacy
from fusile.frontends.python.randomness.draws import (
    BOTH,
    as_count,
    as_unsigned,
    by_numpy,
    draw,
    integers_of,
    is_known,
    is_legacy,
)
from fusile.frontends.python.randomness.legacy import standard_exponential
from fusile.frontends.python.registry import in_python, rule
from fusile.frontends.python.rules.primitives import (
    flat,
    into,
    is_c_contiguous,
    leave_to_numpy,
    read_at,
    write_at,
)
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared.values import Raises, Value
from fusile.runtime import randomness

_TINY, _HUGE = math.ulp(0), sys.float_info.max
# Limits of parameters. A call with a value outside them is left to NumPy, so they may be stricter than its.
_ANY, _NOT_NEGATIVE, _POSITIVE, _CHANCE = None, (0.0, _HUGE), (_TINY, _HUGE), (0.0, 1.0)
_COUNT, _MEAN = (0, 2**53), (0.0, 1e15)


class _Parameter(NamedTuple):
    name: str
    limits: tuple[float, float] | None = _POSITIVE
    default: Any = inspect.Parameter.empty


_LOC, _SCALE = _Parameter("loc", _ANY, 0.0), _Parameter("scale", _NOT_NEGATIVE, 1.0)
_SHAPE, _DF, _NONC = _Parameter("shape", _NOT_NEGATIVE), _Parameter("df"), _Parameter("nonc", _NOT_NEGATIVE)
_DISTRIBUTIONS = {
    **dict.fromkeys(["normal", "laplace", "gumbel", "logistic"], (_LOC, _SCALE)),
    **dict.fromkeys(["exponential", "rayleigh"], (_SCALE,)),
    **dict.fromkeys(["chisquare", "standard_t"], (_DF,)),
    **dict.fromkeys(["pareto", "weibull", "power"], (_Parameter("a"),)),
    "standard_cauchy": (),
    "standard_gamma": (_SHAPE,),
    "gamma": (_SHAPE, _SCALE),
    "beta": (_Parameter("a"), _Parameter("b")),
    "f": (_Parameter("dfnum"), _Parameter("dfden")),
    "noncentral_f": (_Parameter("dfnum"), _Parameter("dfden"), _NONC),
    "noncentral_chisquare": (_DF, _NONC),
    "lognormal": (_LOC._replace(name="mean"), _SCALE._replace(name="sigma")),
    "wald": (_Parameter("mean"), _Parameter("scale")),
    "vonmises": (_Parameter("mu", _ANY), _Parameter("kappa", _NOT_NEGATIVE)),
    "poisson": (_Parameter("lam", _MEAN, 1.0),),
    "binomial": (_Parameter("n", _COUNT), _Parameter("p", _CHANCE)),
    "negative_binomial": (_Parameter("n", (_TINY, 1e8)), _Parameter("p", (1e-6, 1.0))),
    "geometric": (_Parameter("p", (1e-12, 1.0)),),
    "logseries": (_Parameter("p", (0.0, 1 - 1e-12)),),
    "zipf": (_Parameter("a", (math.nextafter(1, 2), _HUGE)),),
}
_EXAMPLES = {"p": 0.3, "n": 200}  # parameters with which a C routine is checked against NumPy's method


_MOST_FOR_32_BITS = 2e9  # the largest mean that NumPy surely accepts


def _checked(given: Any, limits: Any = None) -> Any:
    """A checked parameter, as a number or an array: of integers if the limits are, else of floats."""
    value, is_integer = as_operand(given), limits is not None and isinstance(limits[0], int)
    if np.result_type(value).kind not in ("biu" if is_integer else "biuf"):
        leave_to_numpy()
    if limits is not None and not np.all((value >= limits[0]) & (value <= limits[1]) & ~np.signbit(value)):
        leave_to_numpy()
    if np.ndim(value) == 0:
        return np.int64(value) if is_integer else float(value)
    return value.astype(np.int64 if is_integer else np.float64, copy=False)


def is_single(size: Any, parameters: Any) -> Any:
    return size is None and sum([np.ndim(each) for each in parameters]) == 0


def sample(source: Any, how: Any, dtype: Any, size: Any, *parameters: Any) -> Any:
    """One number for each element, in C order."""
    if is_single(size, parameters):
        return draw(source, how, *parameters)
    out = np.empty(
        np.broadcast_shapes(*[np.shape(each) for each in parameters]) if size is None else size, dtype
    )
    columns = [each if np.ndim(each) == 0 else flat(_stretched(each, out.shape)) for each in parameters]
    elements = out.reshape(-1)
    for i in range(out.size):
        write_at(elements, i, draw(source, how, *[x if np.ndim(x) == 0 else read_at(x, i) for x in columns]))
    return out


def _stretched(parameter: Any, shape: Any) -> Any:
    if parameter.ndim > len(shape):
        leave_to_numpy()
    for have, want in zip(parameter.shape[::-1], shape[::-1]):
        if have not in (1, want):
            leave_to_numpy()
    return np.broadcast_to(parameter, shape)


def _as_python(number: Any, may_be_huge: Any) -> Any:
    """A drawn number as a Python float or int.

    Its range is not checked: after an exit, Python would draw again. `may_be_huge` allows all 63 bits.
    """
    if isinstance(number, float):
        return float(number)
    return as_unsigned(number) if may_be_huge else as_count(number)


def _natively(source: Any, how: Any, dtype: Any, size: Any, given: Any, limits: Any, may_be_huge: Any) -> Any:
    parameters = [_checked(*each) for each in zip(given, limits)]
    result = sample(source, how, dtype, size, *parameters)
    return _as_python(result, may_be_huge) if is_single(size, parameters) else result


def rank_of(size: Any) -> Any:
    return 0 if size is None else 1 if np.isscalar(size) else len(size)


def _in_numpy(source: Any, method: Any, dtype: Any, size: Any, /, **parameters: Any) -> Any:
    """Draws by calling NumPy's own method from machine code."""
    rank = max([np.ndim(each) for each in parameters.values()] + [0]) if size is None else rank_of(size)
    result = by_numpy(source, method, dtype, rank, size=size, **parameters)
    return _as_python(read_at(result, 0), True) if size is None and rank == 0 else result


def _swapped_binomial(source: Any, n: Any, p: Any) -> Any:
    return draw(source, "random_binomial", p, n)


def _inlined(function: Any) -> LiveFunction:
    return LiveFunction(function, None)


def _how_to_draw(source: Value, name: str) -> Value:
    """The `how` that `draw` needs for a distribution, or None if NumPy's own method must be called."""
    kind, function = class_of(source), f"random_{name}"
    if not is_known(source):
        return None
    if kind is np.random.RandomState and name in vars(legacy):
        return _inlined(vars(legacy)[name])
    if kind is np.random.RandomState and name not in legacy.SHARED:
        return None
    examples = [_EXAMPLES.get(each.name, 2.5 + place) for place, each in enumerate(_DISTRIBUTIONS[name])]
    in_order = examples[::-1] if name == "binomial" else examples
    if not randomness.agrees(kind, function, tuple(in_order), lambda one: getattr(one, name)(*examples)):
        return None
    return _inlined(_swapped_binomial) if name == "binomial" else function


def _distribution(name: str, parameters: tuple[_Parameter, ...]) -> Callable[..., Value]:
    named = (*parameters, _Parameter("size", default=None))
    signature = inspect.Signature(
        [
            inspect.Parameter(each.name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=each.default)
            for each in named
        ]
    )
    gives_integers = randomness.DISTRIBUTIONS[f"random_{name}"][0] == "q"

    def build(t: Tracer, source: Value, /, *arguments: Value, **keywords: Value) -> Value:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError:
            raise Raises from None
        bound.apply_defaults()
        size, given = bound.arguments.pop("size"), bound.arguments
        dtype = t.call(integers_of, source) if gives_integers else np.float64
        if (how := _how_to_draw(source, name)) is None:
            return t.call(_inlined(_in_numpy), source, name, dtype, size, **given)
        limits = tuple(each.limits for each in parameters)
        if dtype is np.int32:
            limits = tuple(each and (each[0], min(each[1], _MOST_FOR_32_BITS)) for each in limits)
        return t.call(
            _inlined(_natively),
            source,
            how,
            dtype,
            size,
            tuple(given.values()),
            limits,
            name == "zipf",
        )

    return build


for _name, _parameters in _DISTRIBUTIONS.items():
    rule(*(f"{family} .{_name}" for family in BOTH))(_distribution(_name, _parameters))


def _standard(source: Any, double: Any, single: Any, size: Any, dtype: Any, out: Any) -> Any:
    if np.dtype(dtype) != np.float64 and np.dtype(dtype) != np.float32:
        leave_to_numpy()
    if out is not None and (size is not None or out.dtype != dtype or not is_c_contiguous(out)):
        leave_to_numpy()
    how = double if np.dtype(dtype) == np.float64 else single
    return into(out, sample(source, how, dtype, size if out is None else out.shape))


@in_python("Generator", ".random")
def _random(source: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _standard(source, "uniform", "random_standard_uniform_f", size, dtype, out)


@in_python("Generator", ".standard_normal")
def _standard_normal(source: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _standard(source, "random_standard_normal", "random_standard_normal_f", size, dtype, out)


@in_python("Generator", ".standard_exponential")
def _standard_exponential(source: Any, size: Any = None, dtype: Any = np.float64, *, out: Any = None) -> Any:
    return _standard(source, "random_standard_exponential", "random_standard_exponential_f", size, dtype, out)


def _scaled_uniform(source: Any, low: Any, width: Any) -> Any:
    return low + width * draw(source, "uniform")


@in_python(BOTH, ".uniform")
def _uniform(source: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    start = _checked(low)
    width = _checked(high) - start
    if not np.all(np.isfinite(width) & (is_legacy(source) | ~np.signbit(width))):
        leave_to_numpy()
    return sample(source, _scaled_uniform, np.float64, size, start, width)


@in_python(BOTH, ".triangular")
def _triangular(source: Any, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    low, peak, high = _checked(left), _checked(mode), _checked(right)
    if not np.all((low <= peak) & (peak <= high) & (low < high)):
        leave_to_numpy()
    return sample(source, "random_triangular", np.float64, size, low, peak, high)


@in_python(BOTH, ".hypergeometric")
def _hypergeometric(source: Any, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
    return _in_numpy(
        source, "hypergeometric", integers_of(source), size, ngood=ngood, nbad=nbad, nsample=nsample
    )


@in_python(BOTH, ".dirichlet")
def _dirichlet(source: Any, alpha: Any, size: Any = None) -> Any:
    return by_numpy(source, "dirichlet", np.float64, rank_of(size) + 1, alpha=alpha, size=size)


@in_python(BOTH, ".multinomial")
def _multinomial(source: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    rank = max(np.ndim(n), np.ndim(pvals) - 1) if size is None else rank_of(size)
    return by_numpy(source, "multinomial", integers_of(source), rank + 1, n=n, pvals=pvals, size=size)


@in_python(BOTH, ".multivariate_normal")
def _multivariate_normal(source: Any, mean: Any, cov: Any, size: Any = None) -> Any:
    return by_numpy(
        source, "multivariate_normal", np.float64, rank_of(size) + 1, mean=mean, cov=cov, size=size
    )


@in_python("RandomState", ".random")
@in_python("RandomState", ".random_sample")
def _random_sample(source: Any, size: Any = None) -> Any:
    return sample(source, "uniform", np.float64, size)


@in_python("RandomState", ".rand")
def _rand(source: Any, *shape: Any) -> Any:
    return sample(source, "uniform", np.float64, shape or None)


@in_python("RandomState", ".randn")
def _randn(source: Any, *shape: Any) -> Any:
    return sample(source, "legacy_normal", np.float64, shape or None)


@in_python("RandomState", ".standard_normal")
def _legacy_normal(source: Any, size: Any = None) -> Any:
    return sample(source, "legacy_normal", np.float64, size)


@in_python("RandomState", ".standard_exponential")
def _legacy_exponential(source: Any, size: Any = None) -> Any:
    return sample(source, standard_exponential, np.float64, size)
