"""The distributions of `RandomState`, by their methods' names. NumPy keeps them fixed, and exports none."""

from typing import Any

from fusile.frontends.python.randomness.draws import draw, libm

SHARED = ("laplace", "gumbel", "logistic", "poisson")  # with `Generator`


def normal(source: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * draw(source, "legacy_normal")


def lognormal(source: Any, mean: Any, sigma: Any) -> Any:
    return libm("exp", normal(source, mean, sigma))


def standard_cauchy(source: Any) -> Any:
    return libm("divide", draw(source, "legacy_normal"), draw(source, "legacy_normal"))


def standard_exponential(source: Any) -> Any:
    return -libm("log", 1.0 - draw(source, "uniform"))


def exponential(source: Any, scale: Any) -> Any:
    return scale * standard_exponential(source)


def pareto(source: Any, a: Any) -> Any:
    return libm("exp", standard_exponential(source) / a) - 1.0


def weibull(source: Any, a: Any) -> Any:
    return libm("power", standard_exponential(source), 1.0 / a)


def standard_gamma(source: Any, shape: Any) -> Any:
    if shape == 0.0:
        return 0.0
    if shape == 1.0:
        return standard_exponential(source)
    return _small_gamma(source, shape) if shape < 1.0 else _large_gamma(source, shape)


def _small_gamma(source: Any, shape: Any) -> Any:
    """By rejection, from a power law near zero and an exponential tail."""
    while True:
        chance, threshold = draw(source, "uniform"), standard_exponential(source)
        is_tail = chance > 1.0 - shape
        excess = -libm("log", (1.0 - chance) / shape) if is_tail else 0.0
        candidate = libm("power", 1.0 - shape + shape * excess if is_tail else chance, 1.0 / shape)
        if candidate <= threshold + excess:
            return candidate


def _large_gamma(source: Any, shape: Any) -> Any:
    """By the method of Marsaglia and Tsang."""
    centre = shape - 1.0 / 3.0
    spread = libm("divide", 1.0, libm("sqrt", 9.0 * centre))
    while True:
        z = draw(source, "legacy_normal")
        if (root := 1.0 + spread * z) > 0.0:
            cube, chance = root * root * root, draw(source, "uniform")
            if chance < 1.0 - 0.0331 * (z * z) * (z * z):
                return centre * cube
            if libm("log", chance) < 0.5 * z * z + centre * (1.0 - cube + libm("log", cube)):
                return centre * cube


def gamma(source: Any, shape: Any, scale: Any) -> Any:
    return scale * standard_gamma(source, shape)


def chisquare(source: Any, df: Any) -> Any:
    return 2.0 * standard_gamma(source, df / 2.0)


def standard_t(source: Any, df: Any) -> Any:
    top = libm("sqrt", df / 2.0) * draw(source, "legacy_normal")
    return libm("divide", top, libm("sqrt", standard_gamma(source, df / 2.0)))


def beta(source: Any, a: Any, b: Any) -> Any:
    if a > 1.0 or b > 1.0:
        first = standard_gamma(source, a)
        return libm("divide", first, first + standard_gamma(source, b))
    while True:  # Jöhnk's method
        u, v = draw(source, "uniform"), draw(source, "uniform")
        x, y = libm("power", u, 1.0 / a), libm("power", v, 1.0 / b)
        if x + y == 0.0:  # both have underflowed
            x, y = libm("log", u) / a, libm("log", v) / b
            x, y = x - max(x, y), y - max(x, y)
            return libm("exp", x - libm("log", libm("exp", x) + libm("exp", y)))
        if x + y <= 1.0:
            return x / (x + y)
