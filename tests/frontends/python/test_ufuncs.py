"""Every row of the operation table, and how ufuncs promote, broadcast and lay out their results."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from samples import DTYPES, LAYOUTS, SPECIAL, layouts, sample

from fusile.lowlevel.machines import host_architecture
from fusile.operations import UFUNCS

LENGTH = 43  # whole vectors and a remainder


def operands_of(row, dtypes):
    operands = [sample(LENGTH, dtype, seed) for seed, dtype in enumerate(dtypes)]
    for shift, operand in enumerate(operands):
        if operand.dtype.kind == "f":
            operand[: len(SPECIAL)] = np.roll(SPECIAL, 3 * shift)
        elif operand.dtype.kind in "iu":
            operand[shift], operand[shift + 2] = np.iinfo(operand.dtype).min, np.iinfo(operand.dtype).max
    if row.name == "power" and operands[1].dtype.kind == "i":
        operands[1] &= 7
    if row.name == "reciprocal" and operands[0].dtype == np.int32 and host_architecture() == "aarch64":
        operands[0][operands[0] == 0] = 1  # NumPy's vector and scalar loops cast 1 / 0 differently there
    return tuple(operands)


def is_worth_testing(row, dtypes):
    try:
        loop = row.ufunc.resolve_dtypes((*dtypes, *[None] * row.ufunc.nout))
    except TypeError:
        return False
    if row.module == "scipy.special" and loop[0].kind == "c":
        return False
    return loop[0] == dtypes[0] or dtypes[0] in ("?", "i2", "u8")  # the others convert to the same loops


@pytest.mark.parametrize("name", UFUNCS)
def test_row_agrees_for_every_dtype(name):
    row = UFUNCS[name]
    ufunc, part = np.clip if name == "clip" else row.ufunc, row.part_of and row.part_of[1]
    signatures = [
        (dtype, np.dtype("i4")) if name == "ldexp" else (dtype,) * row.ufunc.nin for dtype in DTYPES
    ]
    cases = [operands_of(row, dtypes) for dtypes in signatures if is_worth_testing(row, dtypes)]
    assert cases

    def apply(cases):
        return [ufunc(*each) if part is None else ufunc(*each)[part] for each in cases]

    # The library's results for these are many ULP off: the last step cancels, or a logarithm is scaled up.
    assert_agrees(apply, cases, summed=name in ("logaddexp", "logaddexp2", "float_power", "gammaln", "ndtr"))


def test_mixed_dtypes_promote():
    pairs = ["?,i1", "i1,u1", "i4,u4", "i8,u8", "u8,i1", "i2,f2", "i1,f2", "i4,f4", "f4,f8", "f8,c8", "i2,c8"]
    cases = [tuple(sample(LENGTH, code, seed) for seed, code in enumerate(pair.split(","))) for pair in pairs]
    assert_agrees(lambda cases: [(a + b, a < b) for a, b in cases], cases)


def test_both_32_bit_types_of_windows_are_compiled():
    def mixed(a, rows, n):
        a[1:] += rows[0][1:] % 3
        return a[::2] >> 1, a[0] & n, n

    for signed, unsigned in ((np.intc, np.uint32), (np.int32, np.uintc)):
        assert_agrees(mixed, np.arange(9, dtype=signed), [np.arange(9, dtype=signed)], signed(5))
        assert_agrees(mixed, np.arange(9, dtype=unsigned), [np.arange(9, dtype=unsigned)], unsigned(5))


def test_python_numbers_adopt_the_arrays_precision():
    def mix(arrays, n, x):
        return [(a + n, a * x, a + 1j, a * np.float64(2), a == 1000) for a in arrays]

    assert_agrees(mix, [sample(9, code) for code in ("?", "u1", "f2", "f4")], 3, 0.1)


def test_scalars_and_zero_dimensional_arrays_give_scalars():
    assert_agrees(
        lambda a, s: (
            a + a,
            -a,
            a * s,
            s / 3,
            np.add(1, 2),
            np.sqrt(2.0),
            np.where(s > 0, a, 1),
            divmod(s, 2),
        ),
        np.array(1.5),
        np.float32(2.5),
    )


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((11, 1), (13,)),
        ((1, 12, 1, 3), (9, 1, 2, 1)),
        ((), (17, 10)),
        ((2, 3, 2, 3, 2, 9), (3, 1, 9)),
        ((0, 13), (13,)),
        ((13, 0), (1, 1)),
        ((301, 517), (301, 1)),
    ],
)
def test_broadcasting(left, right):
    assert_agrees(lambda a, b: (a * b + a, b - a), sample(left), sample(right, np.float32, 1))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_follow_the_operands_memory_order(layout):
    arrays = layouts((9, 10, 11))
    assert_agrees(
        lambda a, f: (-a, a + f, a * a[0], np.where(a > 0, a, 0)), arrays[layout], arrays["fortran"]
    )


def test_out_and_where():
    def update(a, b, wide):
        np.multiply(a, 2, out=b)
        np.add(a, b, wide, where=a > 0)
        return np.negative(a[::-1], out=a), np.add(a, b, dtype=np.float64)

    assert_agrees(update, sample(20, "f4"), sample(20, "f4", 1), sample(20, "f8", 2))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: a + a[:5], ValueError),
        (lambda a: a + 300, OverflowError),
        (lambda a: a**a, ValueError),
        (lambda a: (a > 0) - (a > 1), TypeError),
        (lambda a: np.add(a, 0.5, out=a), TypeError),
        (lambda a: (a * 0.5) << 1, TypeError),
    ],
)
def test_bad_operands_raise(function, error):
    assert_raises(error, function, sample(20, "i1"))


def test_an_array_of_halves_is_a_power_and_no_square_root():
    x = np.resize([-np.inf, -0.0, 4.0, -1.0], 40)
    assert_agrees(lambda x: np.power(x, np.full_like(x, 0.5)), x)
