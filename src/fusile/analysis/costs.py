"""Roughly how many vector instructions each operation takes. A division counts as several."""

from fusile.operations import DType


def _table(*rows: tuple[int, str]) -> dict[str, int]:
    return {name: count for count, names in rows for name in names.split()}


_INTEGER = _table(
    (3, "left_shift right_shift sign clip fma reciprocal"),
    (8, "bitwise_count"),
    (20, "floor_divide remainder fmod"),
    (30, "power"),
    (300, "gcd lcm"),
)
_FLOAT = _table(
    (3, "maximum minimum reduce_maximum reduce_minimum fmax fmin clip copysign"),
    (6, "sign heaviside modf_fraction spacing frexp_mantissa frexp_exponent"),
    (8, "divide reciprocal sqrt nextafter"),
    (15, "exp exp2 hypot"),
    (20, "sin cos tanh expit expm1 log log2 log10 log1p fmod ldexp"),
    (28, "erf arcsin arccos arctan arctan2 sinh cosh remainder"),
    (45, "tan arcsinh arccosh arctanh logaddexp logaddexp2 cbrt floor_divide erfinv erfcinv"),
    (75, "power float_power erfc"),
)
_COMPLEX = _table(
    (4, "multiply square fma"),
    (10, "less less_equal greater greater_equal maximum minimum reduce_maximum reduce_minimum fmax fmin"),
    (15, "absolute clip"),
    (40, "divide reciprocal sign"),
    (80, "exp sqrt"),
    (130, "exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh"),
    (300, "arcsin arccos arctan arcsinh arccosh arctanh power float_power"),
)


def cost(name: str, dtype: DType) -> int:
    """For one register of lanes, where a real addition is 1."""
    if dtype.kind == "c":
        return _COMPLEX.get(name, 2)
    if dtype.kind != "f":
        return _INTEGER.get(name, 1)
    count = _FLOAT.get(name, 1)
    if dtype.itemsize == 2:
        return count + 2
    return count * 4 // 3 if dtype.itemsize == 8 and count > 6 else count  # longer polynomials
