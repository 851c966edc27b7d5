"""Python's built-in functions and the `math` module."""

import math
import numbers
import operator
import sys

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from samples import SPECIAL, sample

import fusile


def test_ranges():
    def trips(start, stop, step):
        total = 0
        for i in range(start, stop, step):
            total = total * 3 + i
        for i in reversed(range(start, stop, step)):
            total = total * 2 - i
        return total, len(range(start, stop, step))

    compiled = fusile.jit(trips, strict=True)
    for arguments in [(0, 9, 1), (9, -4, -3), (5, 2, 1), (2, 13, 4), (np.int32(1), np.uint8(7), np.int64(2))]:
        assert compiled(*arguments) == trips(*arguments)


def test_range_of_huge_numpy_integers():
    def last(limits):
        i = 0
        for i in range(limits[0], limits[1]):  # noqa: B007
            pass
        return i

    assert fusile.jit(last)(np.array([2**62, 2**62 + 3])) == 2**62 + 2


def test_enumerate_zip_and_reversed():
    def combine(a, b, rows):
        for i, (x, y) in enumerate(zip(a, reversed(b)), 1):
            a[i - 1] = x * y + i
        for row, scale in zip(rows, (2, 0.5, 3)):
            row *= scale
        return list(zip("ab", range(5))), tuple(enumerate(reversed([1, 2.5]))), list(zip())

    assert_agrees(combine, sample(20), sample(13, seed=1), sample((10, 9)))


def test_min_and_max_return_an_operand():
    def extremes(a, n, x):
        mixed = max(0, a[0]), max(0, a[1]), min(x, n), max(n, 2.0), min(a[2], x), max(True, n)
        return mixed, min(n, 7, len(a)), max(a[0], a[1]), min(a), max(a, key=abs), max((), default=n)

    assert_agrees(extremes, np.array([-1.5, 2.5, *sample(9)]), 2, 0.25)


def test_min_and_max_of_nan_depend_on_the_order():
    def extremes(a):
        return (
            [(min(x, y), max(x, y)) for x in (a[0], a[1], a[9]) for y in (a[0], a[9])],
            max(a),
            min(a[::-1]),
        )

    assert_agrees(extremes, SPECIAL)


def test_sum_any_and_all():
    def totals(a, rows):
        truths = any(a > 1), all(a > 1), any(()), all([1, a[0]])
        return truths, sum(a), sum(a[:0]), sum(rows, 1), sum(i * i for i in range(4)), math.prod(rows.shape)

    assert_agrees(totals, sample(30, "f4"), sample((10, 9), "i2"))


def test_sum_keeps_the_rounding_errors_that_python_keeps():
    def totals(x, n):
        z = complex(x, x)
        return (
            sum((x, 1.0, -x)),
            sum((x, 1, -x)),
            sum(each for each in (x, True, -x)),
            sum([z, 1 + 1j, 1.0, 1, -z]),
            sum((z if i == 0 else -z if i == n - 1 else 1j) for i in range(n)),
            sum((x, np.float64(1), -x)),
        )

    floats, *others, of_numpy = assert_agrees(totals, 1e16, 40)(1e16, 40)
    assert (floats, of_numpy) == (sys.version_info >= (3, 12), 0)
    assert others == ([1, 1, 3 + 1j, 38j] if sys.version_info >= (3, 14) else [0, 0, 0, 0])


def test_conversions():
    def convert(values):
        return [
            (int(x), float(x), bool(x), complex(x), complex(x, 2), abs(x), x.real, x.imag) for x in values
        ]

    assert_agrees(convert, (-2.7, 3, True, np.float32(2.5), np.uint8(200), np.int64(-4), np.array(0.0)))


def test_round_pow_and_divmod():
    def compute(x, n, a):
        rounded = round(x), round(n), round(n, 2), round(a[0]), round(a[1], 2), round(2.675, 2)
        return rounded, pow(x, n), pow(n, 2), divmod(n, -2), divmod(x, 0.75), divmod(a, 2), operator.index(n)

    assert_agrees(compute, 2.5, 7, sample(9, "f4"))


def test_questions_about_types():
    def ask(values):
        return [
            (
                type(x) is float,
                isinstance(x, float),
                isinstance(x, int | tuple),
                isinstance(x, (np.ndarray, list)),
                isinstance(x, numbers.Real),
                isinstance(x, np.integer),
                np.isscalar(x),
            )
            for x in values
        ]

    assert_agrees(ask, (1, True, 2.0, 1j, np.float64(1), np.int8(1), np.ones(()), (1,), [1], "s", None))


def test_slice_objects():
    assert_agrees(lambda a, n: (a[slice(n)], a[slice(1, n, 2)], a[(slice(None),) * 1]), sample(20), 9)


def test_dict_get():
    def scaled(a, options):
        return a * options.get("scale", 1.0) + options.get("shift", 0), options.get(3)

    compiled, a, options = fusile.jit(scaled, strict=True), sample(9), {"scale": 2.0}
    for change in ({}, {"shift": 4}, {"scale": 3.0, 3: 7}):
        options |= change
        np.testing.assert_equal(compiled(a, options), scaled(a, options))


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (ValueError, OverflowError, ZeroDivisionError) as error:
        return type(error)


def assert_same_outcomes(function, cases):
    def call(a):
        return function(*a)  # read from an array, so that the checks run in the compiled code

    compiled = fusile.jit(call, strict=True)
    for case in cases:
        ours, pythons = outcome(compiled, np.array(case)), outcome(function, *case)
        assert type(ours) is type(pythons), case
        assert ours == (pythons if isinstance(pythons, type) else pytest.approx(pythons, 1e-15, 0, True)), (
            case
        )


OF_ONE_NUMBER = """sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh
    acosh atanh erf erfc cbrt fabs degrees radians floor ceil trunc isnan isinf isfinite modf frexp"""


@pytest.mark.parametrize("name", OF_ONE_NUMBER.split())
def test_math_of_one_number(name):
    assert_same_outcomes(getattr(math, name), [(x,) for x in (*SPECIAL.tolist(), 2000.0, -2000.0)])


@pytest.mark.parametrize("name", ["pow", "atan2", "hypot", "fmod", "copysign", "nextafter", "log", "isclose"])
def test_math_of_two_numbers(name):
    values = [*SPECIAL.tolist(), 2000.0, -2000.0]
    assert_same_outcomes(getattr(math, name), [(x, y) for x in values for y in values])


def test_integer_square_root():
    large = 2**29 + 1
    assert_same_outcomes(math.isqrt, [(n,) for n in (-1, 0, 15, 16, large**2 - 1, large**2)])


def test_math_of_integers():
    def compute(n, m, x):
        exact = math.gcd(n, m), math.lcm(n, m), math.lcm(n, 0), math.floor(n), math.factorial(5)
        return exact, math.sqrt(n), math.ldexp(x, m), math.ceil(np.float32(x))

    assert_agrees(compute, 12, -18, 1.5)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: int(a[9]), ValueError),
        (lambda a: round(a[7]), OverflowError),
        (lambda a: float(a), TypeError),
        (lambda a: bool(a), ValueError),
        (lambda a: len(a[0]), TypeError),
        (lambda a: len(range(a[2])), TypeError),
        (lambda a: len(range(0, 3, int(a[0]))), ValueError),
        (lambda a: max(a[: int(a[0])]), ValueError),
        (lambda a: list(zip(a[:2], a[:3], strict=True)), ValueError),
        (lambda a: divmod(1.0, float(a[0])), ZeroDivisionError),
        (lambda a: math.ldexp(a[2], 5000), OverflowError),
        (lambda a: math.sqrt(complex(a[2])), TypeError),
        (lambda a: float(a[0]).shape, AttributeError),
    ],
)
def test_bad_input_raises(function, error):
    assert_raises(error, function, SPECIAL)


def test_rounding_is_in_decimal():
    assert_agrees(lambda x: round(x, 2), 2.675)
