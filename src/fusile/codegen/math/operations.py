"""The tables that give each ufunc its code, by the kind of its operands."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np

from fusile.codegen.math import (
    complex_arithmetic,
    complex_functions,
    error_function,
    exact,
    exponential,
    foreign,
    gamma,
    integer,
    logarithm,
    powers,
    trigonometric,
)
from fusile.codegen.math.complex_functions import in_double, turned
from fusile.codegen.math.conversion import convert, from_bfloat16, from_half, to_bfloat16, to_half
from fusile.codegen.math.floats import Floats
from fusile.codegen.math.integer import RELATIONS
from fusile.codegen.math.number import Complex, DType, Number
from fusile.lowlevel.code import Code, Value
from fusile.lowlevel.machines import Machine
from fusile.operations import Foreign


def _comparison(relation: str) -> Callable[..., Value]:
    return lambda m, a, b: a.compare(relation, b)


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda m, x: x.intrinsic(name)


def _radians(m: Floats, x: Value) -> Value:
    return x * (m.value(math.pi) / 180)  # the factor is rounded as NumPy's is


def _degrees(m: Floats, x: Value) -> Value:
    return x * (180 / m.value(math.pi))


_LOGICAL: dict[str, Callable[..., Value]] = {
    "logical_and": lambda a, b: a & b,
    "logical_or": lambda a, b: a | b,
    "logical_xor": lambda a, b: a ^ b,
    "logical_not": lambda a: ~a,
}

_FLOAT: dict[str, Callable[..., Number]] = {
    **{name: _comparison(relation) for name, relation in RELATIONS.items()},
    **{name: _intrinsic(name) for name in ("ceil", "floor", "rint", "trunc", "sqrt", "fabs")},
    **dict.fromkeys(["conjugate", "positive", "real"], lambda m, x: x),
    **dict.fromkeys(["deg2rad", "radians"], _radians),
    **dict.fromkeys(["rad2deg", "degrees"], _degrees),
    "add": lambda m, a, b: a + b,
    "subtract": lambda m, a, b: a - b,
    "multiply": lambda m, a, b: a * b,
    "divide": lambda m, a, b: a / b,
    "negative": lambda m, x: -x,
    "square": lambda m, x: x * x,
    "reciprocal": lambda m, x: 1 / x,
    "imag": lambda m, x: m.value(0),
    "make_complex": lambda m, re, im: Complex(re, im),
    "fma": Floats.fma,
    "absolute": Floats.abs,
    "copysign": Floats.copysign,
    "signbit": Floats.signbit,
    "isnan": Floats.isnan,
    "isinf": Floats.isinf,
    "isfinite": Floats.isfinite,
    "maximum": exact.maximum,
    "minimum": exact.minimum,
    "reduce_maximum": exact.reduce_maximum,
    "reduce_minimum": exact.reduce_minimum,
    "fmax": exact.fmax,
    "fmin": exact.fmin,
    "clip": exact.clip,
    "sign": exact.sign,
    "heaviside": exact.heaviside,
    "fmod": exact.fmod,
    "remainder": exact.remainder,
    "floor_divide": exact.floor_divide,
    "nextafter": exact.nextafter,
    "spacing": exact.spacing,
    "ldexp": exact.ldexp,
    "frexp_mantissa": lambda m, x: exact.frexp(m, x)[0],
    "frexp_exponent": lambda m, x: exact.frexp(m, x)[1],
    "modf_fraction": exact.fraction,
    "modf_whole": _intrinsic("trunc"),
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "expit": exponential.expit,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "logit": logarithm.logit,
    "xlogy": logarithm.xlogy,
    "logaddexp": logarithm.logaddexp,
    "logaddexp2": logarithm.logaddexp2,
    "arcsinh": logarithm.arcsinh,
    "arccosh": logarithm.arccosh,
    "arctanh": logarithm.arctanh,
    "power": powers.power,
    "float_power": powers.general_power,
    "hypot": powers.hypot,
    "cbrt": powers.cbrt,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "arcsin": trigonometric.arcsin,
    "arccos": trigonometric.arccos,
    "arctan": trigonometric.arctan,
    "arctan2": trigonometric.arctan2,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "erfinv": error_function.erfinv,
    "erfcinv": error_function.erfcinv,
    "ndtr": error_function.ndtr,
    "ndtri": error_function.ndtri,
    "gammaln": gamma.gammaln,
    "psi": gamma.digamma,
}

# These depend on the format itself, so cannot go through float32.
_HALF: dict[str, Callable[..., Value]] = {"nextafter": exact.half_nextafter, "spacing": exact.half_spacing}

_COMPLEX: dict[str, Callable[..., Number]] = {
    **{name: partial(complex_arithmetic.compare, relation) for name, relation in RELATIONS.items()},
    **dict.fromkeys(["maximum", "reduce_maximum"], partial(complex_arithmetic.extreme, ">=")),
    **dict.fromkeys(["minimum", "reduce_minimum"], partial(complex_arithmetic.extreme, "<=")),
    **dict.fromkeys(["power", "float_power"], in_double(complex_functions.power)),
    "add": lambda m, a, b: Complex(a.re + b.re, a.im + b.im),
    "subtract": lambda m, a, b: Complex(a.re - b.re, a.im - b.im),
    "negative": lambda m, z: Complex(-z.re, -z.im),
    "conjugate": lambda m, z: Complex(z.re, -z.im),
    "positive": lambda m, z: z,
    "real": lambda m, z: z.re,
    "imag": lambda m, z: z.im,
    "rint": lambda m, z: Complex(z.re.intrinsic("rint"), z.im.intrinsic("rint")),
    "absolute": lambda m, z: powers.hypot(m, *z),
    "square": lambda m, z: complex_arithmetic.multiply(m, z, z),
    "isfinite": lambda m, z: m.isfinite(z.re) & m.isfinite(z.im),
    "isnan": complex_arithmetic.isnan,
    "isinf": complex_arithmetic.isinf,
    "multiply": complex_arithmetic.multiply,
    "fma": complex_arithmetic.multiply_add,
    "divide": complex_arithmetic.divide,
    "reciprocal": complex_arithmetic.reciprocal,
    "sign": complex_arithmetic.sign,
    "fmax": partial(complex_arithmetic.extreme_number, ">="),
    "fmin": partial(complex_arithmetic.extreme_number, "<="),
    "clip": complex_arithmetic.clip,
    "exp": complex_functions.exp,
    "sqrt": in_double(complex_functions.sqrt),
    "exp2": in_double(complex_functions.exp2),
    "expm1": in_double(complex_functions.expm1),
    "log": in_double(complex_functions.log),
    "log1p": in_double(complex_functions.log1p),
    "log2": in_double(partial(complex_functions.log_in_base, exponential.LOG2_E)),
    "log10": in_double(partial(complex_functions.log_in_base, logarithm.LOG10_E)),
    "sinh": in_double(complex_functions.sinh),
    "cosh": in_double(complex_functions.cosh),
    "tanh": in_double(complex_functions.tanh),
    "sin": in_double(turned(complex_functions.sinh)),
    "cos": in_double(complex_functions.cos),
    "tan": in_double(turned(complex_functions.tanh)),
    "arcsin": in_double(complex_functions.arcsin),
    "arccos": in_double(complex_functions.arccos),
    "arctan": in_double(turned(complex_functions.arctanh)),
    "arcsinh": in_double(turned(complex_functions.arcsin)),
    "arccosh": in_double(complex_functions.arccosh),
    "arctanh": in_double(complex_functions.arctanh),
}

_BY_KIND: dict[str, Mapping[str, Callable[..., Number]]] = {
    "b": integer.BOOLEAN,
    "i": integer.INTEGER,
    "u": integer.INTEGER,
    "f": _FLOAT,
    "c": _COMPLEX,
}


def _fits_registers(dtype: DType) -> bool:
    return dtype.char in "?bBhHiIlLqQefdFD" and dtype.isnative


def _is_mixed_comparison(name: str, dtypes: Sequence[DType]) -> bool:
    return name in RELATIONS and set(dtypes) == {np.dtype(np.int64), np.dtype(np.uint64)}


def supports(name: str, dtypes: Sequence[DType]) -> bool:
    """Whether `apply` has the loop of this ufunc for these input dtypes."""
    if not dtypes or not all(map(_fits_registers, dtypes)):
        return False
    first = dtypes[0]
    if name in _LOGICAL or _is_mixed_comparison(name, dtypes):
        return True
    if name in ("from_bfloat16", "to_bfloat16"):
        return first == (np.uint16 if name == "from_bfloat16" else np.float32)
    if name == "ldexp":
        return first.kind == "f" and dtypes[-1] in (np.int32, np.int64)
    if name == "make_complex" and first == np.float16:
        return False
    return name in _BY_KIND[first.kind] and all(dtype == first for dtype in dtypes)


def apply(
    code: Code, machine: Machine, name: str, dtypes: Sequence[DType], arguments: Sequence[Number]
) -> Number:
    """Write the ufunc `name`. The arguments have `dtypes`, the inputs of NumPy's resolved loop."""
    dtype = dtypes[0]
    if loop := Foreign.named(name):
        return foreign.call(code, loop, arguments)
    if name in _LOGICAL:
        truths = (convert(code, machine, *pair, np.dtype(bool)) for pair in zip(arguments, dtypes))
        return _LOGICAL[name](*truths)
    if name == "from_bfloat16":
        return from_bfloat16(cast(Value, arguments[0]))
    if name == "to_bfloat16":
        return to_bfloat16(machine, cast(Value, arguments[0]))
    function = _BY_KIND[dtype.kind][name]
    if isinstance(arguments[0], Complex):
        return function(Floats(machine, arguments[0].re), *arguments)
    values = cast(Sequence[Value], arguments)
    if _is_mixed_comparison(name, dtypes):
        return integer.compare_mixed(RELATIONS[name], *values, first_is_signed=dtype.kind == "i")
    if dtype.kind != "f":
        return function(integer.Integers(machine, signed=dtype.kind == "i"), *values)
    if dtype != np.float16:
        return function(Floats(machine, values[0]), *values)
    if name in _HALF:
        return _HALF[name](machine, *values)
    singles = [from_half(machine, x) if its == dtype else x for x, its in zip(values, dtypes)]
    result = cast(Value, function(Floats(machine, singles[0]), *singles))
    return to_half(machine, result) if result.is_float else result
