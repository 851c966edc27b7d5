"""Errors in ULP against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from codegen.math.harness import HOST, Loop, compile_loops, on_each_target
from codegen.math.oracle import COMPLEXES, LOOPS, REFERENCES

SAMPLES = 40_000


def _erfcinv(q):
    guess = REFERENCES["erfcinv"](max(float(q), 1e-323))
    return mp.findroot(lambda y: mp.log(mp.erfc(y) / q), (guess, guess + 1e-9))


REAL = {
    **{name: getattr(mp, name) for name in ("exp", "expm1", "log", "log10", "log1p", "hypot", "power")},
    **{name: getattr(mp, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "erfinv")},
    **{f"arc{name}": getattr(mp, f"a{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "arctan2": mp.atan2,
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "expit": lambda x: 1 / (1 + mp.exp(-x)),
    "erf": lambda x: mp.erf(max(min(x, 30), -30)),
    "erfc": lambda x: mp.erfc(max(min(x, 30), -30)),
    "erfcinv": _erfcinv,
    "ndtr": lambda x: mp.ncdf(max(min(x, 40), -40)),
    "ndtri": lambda p: mp.sqrt(2) * (mp.erfinv(2 * p - 1) if p > 0.25 else -_erfcinv(2 * p)),
    "gammaln": lambda x: mp.loggamma(x).real,
    "psi": mp.digamma,
    "logit": lambda p: mp.log(p / (1 - p)),
    "xlogy": lambda x, y: x * mp.log(y) if x else x,
}
COMPLEX = {
    **{loop.name: REAL[loop.name] for loop in LOOPS if loop.inputs == "D" and loop.name in REAL},
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "square": lambda z: z * z,
    "reciprocal": lambda z: 1 / z,
    "absolute": abs,
    "sign": mp.sign,
    "sqrt": mp.sqrt,
}


def real_samples(rng, char, count):
    info = np.finfo(char)
    signs = rng.choice([-1, 1], count)
    families = [
        2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, count) * signs,
        2 ** rng.uniform(-12, 40, count) * signs,
        rng.uniform(-1, 1, count),
        rng.uniform(-1, 1, count) * rng.choice([2, 4, 10, 30], count),
        rng.uniform(-1.1, 1.1, count) * np.log(info.max),
        (1 + rng.normal(size=count) * 2 ** rng.uniform(-info.nmant, 0, count)) * signs,
        np.floor(2 ** rng.uniform(0, 34, count)) * (np.pi / 2),
    ]
    return np.choose(rng.integers(len(families), size=count), families).astype(char)


def samples(loop, count, seed=0):
    rng, char = np.random.default_rng(seed), loop.inputs[0]
    if char in COMPLEXES:
        arguments = [real_samples(rng, char.lower(), 2 * count).view(char) for _ in loop.inputs]
        if loop.name == "exp2":  # the documented limit
            arguments[0].imag %= 2**50
        return arguments
    arguments = [real_samples(rng, char, count) for _ in loop.inputs]
    if loop.name in ("gammaln", "psi"):  # the documented limit
        return [np.abs(arguments[0])]
    if loop.name == "power":  # half of them aimed across the range of finite results
        aimed = (rng.uniform(-1.06, 1, count) * np.log(np.finfo(char).max) / np.log(arguments[0])).astype(
            char
        )
        arguments[1][::2] = aimed[::2]
    return arguments


def true_error(function, arguments, got):
    info = np.finfo(got.dtype)
    with mp.workprec(2400 if got.dtype.kind == "c" and function in _CANCELLING else 120):
        exact = function(*(mp.mpmathify(argument.item()) for argument in arguments))
        if abs(exact) > float(info.max):
            return 0.0
        ulp = mp.ldexp(
            1, max(mp.frexp(abs(exact))[1] - 1 if exact else info.minexp, info.minexp) - info.nmant
        )
        return float(abs(mp.mpmathify(got.item()) - exact) / ulp) if np.isfinite(got) else np.inf


_CANCELLING = (mp.asin, mp.acos, mp.atan, mp.asinh, mp.acosh, mp.atanh)


def _complex_log1p(z):
    """NumPy's own loses everything near zero."""
    small = np.log1p(z.real * (2 + z.real) + z.imag**2) / 2 + 1j * np.angle(1 + z)
    return np.where(np.abs(z) < 0.5, small, np.log(1 + z))


def worst_error(loop, function, count=SAMPLES, judged=25):
    """mpmath is slow, so it judges the samples furthest from a wider NumPy result, and a few others."""
    arguments = samples(loop, count)
    got, reference = function(*arguments), REFERENCES[loop.name]
    wider = {"f": "d", "d": "g", "F": "D", "D": "G"}[loop.inputs[0]]
    if not any(types.startswith(wider) for types in reference.types):
        wider = loop.inputs[0]
    if loop.name == "log1p" and wider in "DG":
        reference = _complex_log1p
    want = reference(*(argument.astype(wider) for argument in arguments))
    usable = np.flatnonzero(
        np.isfinite(np.abs(want).astype(got.real.dtype)) & np.isfinite(arguments).all(axis=0)
    )
    if loop.inputs[0] in COMPLEXES:  # mpmath has no signed zero to choose the side of a branch cut
        usable = usable[(arguments[0].real[usable] != 0) & (arguments[0].imag[usable] != 0)]
    gaps = np.abs(got[usable] - want[usable]) / np.spacing(np.abs(want[usable]).astype(got.real.dtype))
    chosen = [*usable[np.argsort(gaps)[-judged:]], *usable[:judged]]
    exact = (COMPLEX if loop.inputs[0] in COMPLEXES else REAL)[loop.name]
    cases = [[argument[i] for argument in arguments] for i in chosen]
    return max(
        ((true_error(exact, case, got[i]), case) for case, i in zip(cases, chosen)), key=lambda x: x[0]
    )


def _functions(target, char):
    return compile_loops(target, tuple(loop for loop in LOOPS if loop.inputs[0] == char))


@on_each_target
@pytest.mark.parametrize("char", "fdFD")
def test_errors_are_within_the_contract(target, char):
    names, bound = (COMPLEX, 4) if char in COMPLEXES else (REAL, 3)
    errors = {
        loop.name: worst_error(loop, f) for loop, f in _functions(target, char).items() if loop.name in names
    }
    assert errors.keys() == names.keys()
    assert {name: error for name, error in errors.items() if not error[0] <= bound} == {}


@on_each_target
@pytest.mark.parametrize("char", "fd")
def test_landmarks_are_exact(target, char):
    def run(name, *arguments):
        return _functions(target, char)[Loop(name, char * len(arguments), char)](*arguments).tolist()

    pi, whole = float(np.dtype(char).type(np.pi)), list(range(-10, 11))
    assert run("exp", [0]) == run("cosh", [0]) == run("erfc", [0]) == [1]
    assert run("cos", [0, 1e-9, pi, -pi, 2 * pi]) == [1, 1, -1, -1, 1]
    assert run("sin", [pi / 2, -pi / 2]) == [1, -1]
    assert run("tanh", [25, -25]) == run("erf", [7, -7]) == [1, -1]
    assert run("arcsin", [1]) == run("arccos", [0]) == [pi / 2]
    assert run("arctan", [1]) == [pi / 4]
    assert run("arccos", [1, -1]) == [0, pi]
    assert run("expit", [0]) == run("ndtr", [0]) == [0.5]
    assert run("gammaln", [1, 2]) == run("logit", [0.5]) + run("ndtri", [0.5]) == [0, 0]
    assert run("exp2", whole) == [2.0**n for n in whole]
    assert run("log2", [2.0**n for n in whole]) == whole
    assert run("log10", [10.0**n for n in whole]) == whole
    assert run("cbrt", [n**3 for n in range(-200, 200)]) == list(range(-200, 200))
    bases, exponents = (grid.ravel() for grid in np.meshgrid(range(-15, 16), range(7)))
    assert run("power", bases, exponents) == (bases**exponents).tolist()
    assert run("power", [n * n for n in range(200)], [0.5] * 200) == list(range(200))


@on_each_target
@pytest.mark.parametrize("name", ["gammaln", "psi"])
def test_reflections_have_a_small_absolute_error(target, name):
    rng = np.random.default_rng(0)
    x = -np.concatenate(
        [2 ** rng.uniform(-70, 30, 100), rng.integers(1, 9, 100) + 2 ** rng.uniform(-40, 0, 100)]
    )
    got = _functions(target, "d")[Loop(name, "d", "d")](x)
    with mp.workprec(120):
        want = np.array([float(REAL[name](mp.mpf(each))) for each in x])
    assert np.all(np.abs(got - want) <= 4 * np.finfo("d").eps * (np.abs(want) + 4 * np.log(2 - x)))


@pytest.mark.parametrize("char", "fd")
@pytest.mark.parametrize(("name", "peak"), [("sin", np.pi / 2), ("cos", 0), ("cos", np.pi), ("tanh", 20)])
def test_never_exceeds_one(char, name, peak):
    """Or `sqrt(1 - y**2)` and `arccos(y)` would give NaN."""
    rng = np.random.default_rng(0)
    offsets = rng.normal(size=500_000) * (8 if name == "tanh" else np.finfo(char).eps ** 0.5)
    assert np.abs(_functions(HOST, char)[Loop(name, char, char)](peak + offsets)).max() == 1
