"""Every loop that NumPy and SciPy have, what it should give, and awkward values to give it."""

import numpy as np
import scipy.special
from codegen.math.harness import Loop

INTEGERS, FLOATS, COMPLEXES = "bBhHiIqQ", "efd", "FD"
DTYPES = "?" + INTEGERS + FLOATS + COMPLEXES

SPECIAL = {
    name: getattr(scipy.special, name)
    for name in [
        "expit",
        "erf",
        "erfc",
        "erfinv",
        "erfcinv",
        "gammaln",
        "psi",
        "ndtr",
        "ndtri",
        "logit",
        "xlogy",
    ]
}
UFUNCS = {
    value.__name__: value
    for value in vars(np).values()
    if isinstance(value, np.ufunc) and value.signature is None and value.nout == 1
}


def _make_complex(re, im):
    return np.stack([re, im], axis=-1).view(re.dtype.char.upper())[:, 0]


# Name: the reference, the number of inputs, their dtypes.
PSEUDO = {
    "modf_fraction": (lambda x: np.modf(x)[0], 1, FLOATS),
    "modf_whole": (lambda x: np.modf(x)[1], 1, FLOATS),
    "frexp_mantissa": (lambda x: np.frexp(x)[0], 1, FLOATS),
    "frexp_exponent": (lambda x: np.frexp(x)[1], 1, FLOATS),
    "clip": (np.clip, 3, DTYPES),
    "real": (np.real, 1, DTYPES),
    "imag": (np.imag, 1, DTYPES),
    "make_complex": (_make_complex, 2, "fd"),
    "fma": (lambda a, b, c: a * b + c, 3, DTYPES),
    "reduce_maximum": (np.maximum, 2, DTYPES),
    "reduce_minimum": (np.minimum, 2, DTYPES),
}
REFERENCES = UFUNCS | SPECIAL | {name: row[0] for name, row in PSEUDO.items()}

TRANSCENDENTAL = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("power", "float_power", "hypot", "cbrt", *SPECIAL),
}


def _all_loops():
    for name, ufunc in (UFUNCS | SPECIAL).items():
        for types in ufunc.types:
            inputs, output = types.replace("l", "q").replace("L", "Q").split("->")
            if set(inputs + output) <= set("fd" if name in SPECIAL else DTYPES):
                yield Loop(name, inputs, output)
    for name, (reference, arity, chars) in PSEUDO.items():
        for char in chars:
            yield Loop(name, char * arity, reference(*[np.ones(1, char)] * arity).dtype.char)


LOOPS = tuple(dict.fromkeys(_all_loops()))
CASTS = tuple(Loop("astype", source, target) for source in DTYPES for target in DTYPES)


def special_values(char):
    dtype = np.dtype(char)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 12, 100, info.bits - 1, info.bits, info.max // 2 + 1, info.max - 1, info.max]
        return np.array(values + ([-1, -2, -3, -12, info.min + 1, info.min] if info.min else []), dtype)
    if dtype.kind == "c":
        parts = np.array([0.0, -0.0, 0.5, 1, -1, 2, -3, np.inf, -np.inf, np.nan], char.lower())
        return _make_complex(*(grid.ravel() for grid in np.meshgrid(parts, parts)))
    info = np.finfo(dtype)
    values = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 100, 1000, info.max, np.inf]
    return np.array([*values, *(-float(value) for value in values), np.nan], dtype)


def random_values(rng, char, count):
    """Half of everyday size; half any bit pattern, or for complex numbers over six decades."""
    dtype = np.dtype(char)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    if dtype.kind == "c":
        parts = rng.normal(size=(2, count)) * 10.0 ** rng.uniform(-5, 1, (2, count)).round()
        return (parts[0] + 1j * parts[1]).astype(dtype)
    modest = rng.normal(size=count) * 4 if dtype.kind == "f" else rng.integers(-40, 40, count)
    wild = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    wild = np.where(wild == wild, wild, np.nan) if dtype.kind == "f" else wild  # no signalling NaN
    return np.where(rng.random(count) < 0.5, modest.astype(dtype), wild)


def operands(chars, count=2000):
    """Every combination of special values, then random ones."""
    rng = np.random.default_rng(0)
    step = 3 if len(chars) == 3 and chars[0] in COMPLEXES else 1
    grids = np.meshgrid(*(special_values(char)[::step] for char in chars))
    return [
        np.concatenate([grid.ravel(), random_values(rng, char, count)]) for grid, char in zip(grids, chars)
    ]


def identical(got, want):
    """Equal, with the same sign of zero, or both NaN."""
    if got.dtype.kind == "c":
        return identical(got.real, want.real) & identical(got.imag, want.imag)
    if got.dtype.kind != "f":
        return got == want
    return ((got == want) & (np.signbit(got) == np.signbit(want))) | (np.isnan(got) & np.isnan(want))


def describe_failures(loop, is_right, arguments, got, want):
    wrong = np.flatnonzero(~is_right)
    return [
        f"{loop} of {[a[i].item() for a in arguments]} = {got[i]!s}, not {want[i]!s} ({len(wrong)} wrong)"
        for i in wrong[:3]
    ]
