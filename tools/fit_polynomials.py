"""Derive the polynomials of `fusile.codegen.math` and write them to its `coefficients.py`.

Run `python tools/fit_polynomials.py`; it needs mpmath and takes under a minute.

Each fit minimises the largest relative error of the function that it serves. Coefficients are
rounded one at a time, lowest first, and the rest are fitted again to absorb the rounding.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np
import scipy.special

mp.mp.prec = 200
OUTPUT = Path(__file__).parents[1] / "src/fusile/codegen/math/coefficients.py"
POINTS = 400
LN2 = mp.log(2)
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


@dataclass
class Fit:
    name: str
    meaning: str
    interval: tuple[float, float]
    terms: dict[int, int]  # by the width of the float
    # The value wanted at a point, and the relative error of the result per unit of error in it.
    target: Callable[[mp.mpf], tuple[mp.mpf, mp.mpf]]


def correction(function, leading, power):
    """The target P in function(x) = leading(x) + x**power * P(x)."""
    return lambda x: ((function(x) - leading(x)) / x**power, x**power / function(x))


def in_square(target):
    return lambda square: target(mp.sqrt(square))


def odd(function):
    return in_square(correction(function, lambda x: x, 3))


def sine_below_one(bits):
    """Aims a fraction of an ULP low at the peak, so that rounding errors never carry it past 1."""
    dip = {32: 0.15 * 2.0**-24, 64: 0.25 * 2.0**-53}[bits]
    return lambda x: mp.sin(x) * (1 - dip * mp.sin(x) ** 2)


def erf_exponent(x):
    return -mp.log(mp.erfc(x)) / x - 1, x * mp.erfc(x) / mp.erf(x)


def erfc_exponent(w):
    x = 2.5 * (1 + w) / (1 - w)
    return mp.log(mp.erfc(x) * (x + 0.875)) + x * x, mp.mpf(1)


def inverse_erf(w):
    """(x, erfinv(x)) where w = -log(1 - x**2)."""
    x = mp.sqrt(-mp.expm1(-w))
    log_complement = -w - mp.log1p(x)
    guess = -scipy.special.ndtri_exp(float(log_complement - LN2)) / 2**0.5
    return x, mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_complement, (guess, guess * (1 + 1e-9)))


def erfinv_centre(offset):
    x, y = inverse_erf(offset + 2)
    return y / x, x / y


def erfinv_tail(centre):
    def target(offset):
        w = mp.exp(offset + centre)
        ratio = inverse_erf(w)[1] / mp.sqrt(w)
        return ratio - 1, 1 / ratio

    return target


def relative(function):
    return lambda x: (value := function(x), 1 / value)


def normal_tail(w):
    x = 4 * (1 + w) / (1 - w)
    return mp.ncdf(-x) * mp.exp(x * x / 2) * (x + 0.875)


def in_logarithm(function):
    return relative(lambda u: function(mp.exp(u + 0.34375)))


def stirling(square):
    x = 1 / mp.sqrt(square)
    return (mp.loggamma(x) - (x - 0.5) * (mp.log(x) - 1) - (mp.log(2 * mp.pi) - 1) / 2) * x, 1 / (
        x * mp.loggamma(x)
    )


def digamma_tail(square):
    x = 1 / mp.sqrt(square)
    return (mp.digamma(x) - mp.log(x) + 0.5 / x) / square, square / mp.digamma(x)


def fits(bits):
    half_ln2, log_square = 0.3467, 0.02944
    half_pi = {32: 1.58, 64: 1.5708}[bits]  # with room for the error in choosing the multiple of pi
    # fmt: off
    return [
        Fit("EXP", "exp(r) = 1 + r P(r)", (-half_ln2, half_ln2), {32: 5, 64: 11},
            correction(mp.exp, lambda r: 1, 1)),
        Fit("EXP2", "2**r = 1 + r P(r)", (-0.5, 0.5), {32: 5, 64: 11},
            correction(lambda r: 2**r, lambda r: 1, 1)),
        Fit("EXPM1", "expm1(r) = r + r**2 P(r)", (-half_ln2, half_ln2), {32: 5, 64: 10},
            correction(mp.expm1, lambda r: r, 2)),
        Fit("COTH", "r coth(r) = 1 + r**2 P(r**2)", (0, half_ln2**2 / 4), {32: 2, 64: 5},
            in_square(correction(lambda r: r * mp.coth(r), lambda r: 1, 2))),
        Fit("SINH", "sinh(r) = r + r**3 P(r**2)", (0, half_ln2**2), {32: 3, 64: 5}, odd(mp.sinh)),
        Fit("COSH", "cosh(r) = 1 + r**2 P(r**2)", (0, half_ln2**2), {32: 3, 64: 5},
            in_square(correction(mp.cosh, lambda r: 1, 2))),
        Fit("LOG", "2 atanh(s) = 2 s + s**3 P(s**2)", (0, log_square), {32: 3, 64: 7},
            in_square(correction(lambda s: 2 * mp.atanh(s), lambda s: 2 * s, 3))),
        Fit("LONG_LOG", "2 atanh(s) = 2 s + 2/3 s**3 + s**5 P(s**2)", (0, log_square), {64: 8},
            in_square(correction(lambda s: 2 * mp.atanh(s), lambda s: 2 * s + 2 * s**3 / 3, 5))),
        Fit("SHORT_LOG2", "2 atanh(s) / log(2) = s P(s**2), for float32 powers", (0, log_square), {64: 5},
            in_square(correction(lambda s: 2 * mp.atanh(s) / LN2, lambda s: 0, 1))),
        Fit("SHORT_EXP2", "2**r = 1 + r P(r), for float32 powers", (-0.5, 0.5), {64: 6},
            correction(lambda r: 2**r, lambda r: 1, 1)),
        Fit("WIDE_SIN", "sin(r) = r + r**3 P(r**2)", (0, half_pi**2), {32: 4, 64: 8},
            odd(sine_below_one(bits))),
        Fit("SIN", "sin(r) = r + r**3 P(r**2)", (0, (half_pi - 0.785) ** 2), {32: 3, 64: 6}, odd(mp.sin)),
        Fit("COS", "cos(r) = 1 - r**2 / 2 + r**4 P(r**2)", (0, (half_pi - 0.785) ** 2), {32: 3, 64: 6},
            in_square(correction(mp.cos, lambda r: 1 - r * r / 2, 4))),
        Fit("ARCSIN", "asin(s) = s + s**3 P(s**2)", (0, 0.25), {32: 5, 64: 12}, odd(mp.asin)),
        Fit("ARCTAN", "atan(t) = t + t**3 P(t**2)", (0, 1), {32: 8, 64: 20}, odd(mp.atan)),
        Fit("ERF", "erfc(x) = exp(-x - x P(x))", (0, {32: 4, 64: 6}[bits]), {32: 9, 64: 23}, erf_exponent),
        Fit("ERFC", "erfc(x) = exp(P(w) - x**2) / (x + 0.875), w = (x - 2.5) / (x + 2.5)",
            (-1, {32: 0.607, 64: 0.833}[bits]), {32: 12, 64: 27}, erfc_exponent),
        Fit("ERFINV_CENTRE", "erfinv(x) = x P(w - 2), w = -log(1 - x**2)", (-2, 3), {32: 11, 64: 24},
            erfinv_centre),
        Fit("ERFINV_TAIL", "erfinv(x) = sqrt(w) (1 + P(log(w) - 2.5))", (-0.9, 1), {32: 10, 64: 26},
            erfinv_tail(2.5)),
        Fit("ERFINV_FAR_TAIL", "erfinv(x) = sqrt(w) (1 + P(log(w) - 5))", (-1.51, 1.62), {32: 9, 64: 20},
            erfinv_tail(5)),
        Fit("NDTR", "ndtr(-x) = exp(-x**2 / 2) P(w) / (x + 0.875), w = (x - 4) / (x + 4)",
            (-1, {32: 0.568, 64: 0.813}[bits]), {32: 11, 64: 24}, relative(normal_tail)),
        Fit("GAMMALN_SMALL", "gammaln(x) = x P(x) - log(x)", (0, 0.5), {32: 7, 64: 16},
            lambda x: (mp.loggamma(1 + x) / x, x / mp.loggamma(x))),
        Fit("GAMMALN_MIDDLE", "gammaln(x) = (x - 1) (x - 2) P(log(x) - 0.34375)", (-1.04, 1.05),
            {32: 9, 64: 20}, in_logarithm(lambda x: mp.loggamma(x) / (x - 1) / (x - 2))),
        Fit("GAMMALN_LARGE", "gammaln(x) = (x - 1/2) (log(x) - 1) + log(2 pi / e) / 2 + P(1 / x**2) / x",
            (0, 1 / 16), {32: 3, 64: 8}, stirling),
        Fit("DIGAMMA_SMALL", "digamma(x) = P(x) - 1 / x", (0, 0.5), {32: 8, 64: 17},
            lambda x: (mp.digamma(1 + x), 1 / mp.digamma(x))),
        Fit("DIGAMMA_MIDDLE", "digamma(x) = (x - root) P(log(x) - 0.34375)", (-1.04, 1.05), {32: 10, 64: 21},
            in_logarithm(lambda x: mp.digamma(x) / (x - DIGAMMA_ROOT))),
        Fit("DIGAMMA_LARGE", "digamma(x) = log(x) - 1 / (2 x) + P(1 / x**2) / x**2", (0, 1 / 16),
            {32: 3, 64: 9}, digamma_tail),
    ]
    # fmt: on


def minimax(basis, wanted):
    """Lawson's iteration: least squares, reweighted until the error is level."""
    weights = np.ones(len(wanted))
    for _ in range(60):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], wanted * root, rcond=1e-15)[0]
        weights = weights * np.abs(basis @ solution - wanted)
        weights = weights / (weights.max() or 1) + 1e-12
    return solution


def solve(fit, bits):
    """Floats find each step in a well-conditioned basis; mpmath keeps the sum and the residual."""
    terms = fit.terms[bits]
    middle, radius = mp.fsum(fit.interval) / 2, (mp.mpf(fit.interval[1]) - fit.interval[0]) / 2
    nodes = np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)
    points = np.array([middle + radius * node for node in nodes])
    values, weights = (np.array(column) for column in zip(*map(fit.target, points)))
    polynomial = np.polynomial.polynomial
    argument = np.array([-middle / radius, 1 / radius])
    chebyshev = [np.array([mp.mpf(1)]), argument]
    while len(chebyshev) < terms:
        chebyshev.append(polynomial.polysub(2 * polynomial.polymul(argument, chebyshev[-1]), chebyshev[-2]))
    coefficients = np.array([mp.mpf(0)] * terms)

    def residual():
        return ((values - polynomial.polyval(points, coefficients)) * weights).astype(float)

    for fixed in range(terms):
        basis = np.polynomial.chebyshev.chebvander(nodes, terms - fixed - 1)
        basis *= (weights * points**fixed).astype(float)[:, None]
        for _ in range(1 if fixed else 3):
            for step, monomials in zip(minimax(basis, residual()), chebyshev):
                coefficients[fixed : fixed + len(monomials)] += monomials * mp.mpf(step)
        coefficients[fixed] = mp.mpf(float(np.dtype(f"float{bits}").type(coefficients[fixed])))
    return tuple(map(float, coefficients)), np.abs(residual()).max()


def main():
    lines = [
        '"""Written by tools/fit_polynomials.py. Keys are float widths; the constant term comes first."""',
        "",
        "# fmt: off",
    ]
    for narrow, wide in zip(fits(32), fits(64)):
        lines += [f"# {wide.meaning}", f"{wide.name} = {{"]
        for bits, fit in ((32, narrow), (64, wide)):
            if bits in fit.terms:
                coefficients, error = solve(fit, bits)
                print(f"{fit.name} float{bits}: {error * 2.0 ** {32: 24, 64: 53}[bits]:.3g} ULP")
                text = ", ".join(map(repr, coefficients)) + ","
                body = textwrap.wrap(text, 108, initial_indent=" " * 8, subsequent_indent=" " * 8)
                lines += [f"    {bits}: (  # relative error {error:.1e}", *body, "    ),"]
        lines += ["}"]
    OUTPUT.write_text("\n".join([*lines, "# fmt: on", ""]))


if __name__ == "__main__":
    main()
