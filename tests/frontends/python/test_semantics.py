"""Small programs that are easy to compile wrongly. The first word of a name is the kind of fault.

Each case has factories of fresh arguments, for successive calls of one compiled function. A factory may
change this module's state, which the first one resets.
"""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from agreement import Native, assert_agrees, assert_same

import fusile

CASES = []
INF, NAN = np.inf, np.nan


def case(*factories, summed=False, strict=True):
    def register(function):
        CASES.append(pytest.param(function, factories, summed, strict, id=function.__name__))
        return function

    return register


def uniform(seed, shape, low=1.0, high=2.0, dtype=np.float64):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def whole(seed, shape, low=-9, high=9, dtype=np.float64):
    """Whole numbers from low to high inclusive: their sums are exact in any order."""
    return np.random.default_rng(seed).integers(low, high, shape, endpoint=True).astype(dtype)


def cycle(values, n, dtype=np.float64):
    """The values repeated to length n, so each meets both vector body and tail."""
    return np.resize(np.array(values, dtype), n)


def pairs(values, dtype=np.float64):
    """Two arrays that hold every ordered pair of the values."""
    v = np.array(values, dtype)
    return np.repeat(v, v.size), np.tile(v, v.size)


def planted(a, where, value):
    a[where] = value
    return a


def frozen(a):
    a.flags.writeable = False
    return a


def messy_csr(seed, rows, cols, most_per_row):
    """Unsorted and repeated column indices, stored zeros and empty rows."""
    indptr = np.r_[0, whole(seed, rows, 0, most_per_row, np.int64).cumsum()].astype(np.int32)
    indices = whole(seed + 1, indptr[-1], 0, cols - 1, np.int32)
    return sp.csr_array((whole(seed + 2, indptr[-1], -4, 4), indices, indptr), shape=(rows, cols))


@case(lambda: (whole(1, 1_000_003),))
def overlap_shift_add(a):
    # The right side is read as it was before the update; this is not a running sum.
    a[1:] += a[:-1]
    return a


@case(lambda: (uniform(2, (401, 401)),))
def overlap_transpose_then_first_row(m):
    # Both updates read cells that they also overwrite.
    m += m.T
    m /= m[0]


def two_windows(n, gap):
    base = whole(3, n + gap)
    return base[gap:], base[:n]


@case(lambda: (whole(3, 1001), whole(4, 1001)), lambda: (whole(3, 1001),) * 2, lambda: two_windows(1001, 3))
def alias_on_later_call(x, y):
    # The arguments are separate at first, then the same array, then overlapping.
    x *= 2
    return x + y


@case(lambda: (whole(5, 200_003), whole(6, 200_003)), lambda: two_windows(200_003, 1))
def alias_makes_loop_sequential(dst, src):
    # When dst is src moved by one, each step reads what the last step wrote.
    for i in range(len(src)):
        dst[i] = src[i] + 1.0


@case(lambda: (uniform(7, 37),))
def view_neutral_ops_give_fresh_arrays(x):
    # None of these may share memory with x or with each other.
    return x * 1, x * 1, x / 1.0, x.copy(), x.astype(np.float64)


@case(lambda: (whole(8, (7, 9)),))
def view_results_stay_views(m):
    # All of these must share memory with m, and the last is m itself.
    return m[1:, ::2], m.T, m.reshape(-1), np.asarray(m)


@case(lambda: (whole(9, 100_003), np.zeros(100_003)))
def order_read_before_write(x, saved):
    # Reads of x may not be put off until after x has changed.
    doubled = x * 2
    saved[:] = x
    x[5:-5] = -1
    return doubled + 1


@case(lambda: (whole(10, 19), whole(11, 19)), lambda: (whole(10, 19), whole(11, 18)))
def order_write_survives_error(a, b):
    # When the second line fails, the first has happened exactly once.
    a += 1
    a *= b
    return a


GAIN = 2.0
OFFSETS = np.zeros(5)


def with_globals(gain, offset):
    global GAIN
    GAIN = gain
    OFFSETS[:] = offset
    return (whole(12, (11, 5)),)


@case(lambda: with_globals(2.0, 1), lambda: with_globals(3.0, 1), lambda: with_globals(3.0, 7))
def stale_global_values(x):
    # One global is rebound between calls and the other is changed in place.
    return x * GAIN + OFFSETS


def make_scaler(k):
    def scaler(x):
        return x * k

    return scaler


rescale = make_scaler(2)


def with_scaler(k):
    global rescale
    rescale = make_scaler(k)
    return (whole(13, 33),)


@case(lambda: with_scaler(2), lambda: with_scaler(5))
def stale_closure_with_same_code(x):
    # The helper is replaced by one with the same name and code but another captured value.
    return rescale(x) + 1


def mask_and(k):
    return lambda: (cycle([True, False, True], 21, bool), k)


@case(mask_and(1), mask_and(True), mask_and(1.0), mask_and(0.0), mask_and(-0.0))
def stale_equal_scalars(mask, k):
    # 1, True and 1.0 are equal and hash alike, as do the two zeros, yet each gives another result.
    return mask * k


@case(lambda: (uniform(14, 35, dtype=np.float32), whole(15, 35, dtype=np.int8)))
def promote_weak_and_strong_scalars(f, i):
    # Python scalars adopt the array's precision; NumPy scalars keep their own.
    return f * 0.1, f * np.float64(0.1), f**3, i + 1, i + np.int32(1), i * f, i / 2


def bytes_and(k):
    return lambda: (cycle([0, 100, 255], 35, np.uint8), k)


@case(bytes_and(3), bytes_and(300), bytes_and(-1))
def promote_scalar_out_of_range(u, k):
    # A Python int that does not fit the array's type is an OverflowError.
    return u + k


@case(lambda: (cycle([-1, 2**53 + 1, 2**62], 19, np.int64), cycle([2**64 - 1, 2**53, 2**62], 19, np.uint64)))
def promote_signed_meets_unsigned(a, b):
    # Arithmetic goes through float64, but comparisons are exact.
    return a + b, a == b, a < b


@case(lambda: pairs([-17, -8, -3, -1, 1, 4, 23], np.int32))
def intdiv_mixed_signs(a, b):
    # Quotients round down and remainders take the divisor's sign, also for powers of two.
    return a // b, a % b, a // 4, a % 4, np.fmod(a, b)


@case(lambda: pairs([-(2**63), -1, 0, 7, 2**63 - 1], np.int64))
def intdiv_zero_and_minimum(a, b):
    # Dividing by zero, or the minimum by -1, traps in hardware but has a value here.
    return a // b, a % b


@case(lambda: (whole(16, 300_007, 0, 255, np.uint8), whole(17, 300_007, 0, 255, np.uint8)))
def wrap_narrow_intermediate(a, b):
    # The sum wraps at eight bits before it is halved; a reduction widens instead.
    return (a + b) // 2, (a - b) > 0, a.sum()


@case(lambda: (10,), lambda: (30,))
def wrap_python_int_never_does(n):
    # Python integers grow past 64 bits.
    product = 1
    for i in range(1, n + 1):
        product *= i
    return product % 1_000_003, product


@case(
    lambda: (cycle([1, -1, 12345, -(2**31)], 91, np.int32), cycle([0, 1, 31, 32, 33, 64, 100], 91, np.int32))
)
def shift_past_width(a, n):
    # Counts of 32 and more shift everything out; they are not taken modulo 32.
    return a << n, a >> n


def with_nan(where):
    return lambda: (planted(uniform(18, 1_000_003), where, NAN),)


@case(with_nan([400_001, 900_000]), with_nan(0), with_nan(-1))
def nan_wins_reductions(x):
    # Any NaN is both maximum and minimum, and the first one gives the position.
    return x.max(), x.min(), x.argmax(), x.argmin(), np.nanmax(x)


@case(lambda: pairs([NAN, -INF, -2.5, 1.0, INF], np.float32))
def nan_on_either_side(a, b):
    # maximum and clip pass NaN on from either side; fmax drops it; comparisons cannot be flipped.
    return np.maximum(a, b), np.minimum(a, b), np.fmax(a, b), np.clip(a, -1, 2), ~(a < b)


@case(lambda: (cycle([-0.0, 0.0, -3.0, 3.0, -0.25], 43),))
def zero_keeps_its_sign(x):
    # Adding zero is not a no-op, and subtracting from zero is not negation.
    return x + 0.0, 0.0 - x, -x, x * 0.0, np.abs(x), np.ceil(x), 1.0 / x, x[:2].argmax()


@case(lambda: (cycle([20.0, 95.0, -120.0, 3e19, -1e-30, INF, NAN], 45, np.float32),))
def rewrite_inverse_pairs(x):
    # The intermediate overflows, underflows or is NaN, so nothing cancels.
    return np.log(np.exp(x)), np.sqrt(x * x), x - x, x / x, x * 0


@case(lambda: (uniform(19, 1003), uniform(19, 1003)))
def rewrite_multiply_add(a, b):
    # With equal inputs this is exactly zero; rounding only one product makes half of it NaN.
    return np.sqrt(a * a - b * b)


@case(lambda: (uniform(20, 77, -300, 300),))
def rewrite_cast_round_trip(x):
    # Narrowing and widening again loses digits, and that is the point.
    return x.astype(np.float32).astype(np.float64), x.astype(np.int32).astype(np.float64)


@case(lambda: (cycle([1e-40, 3e-42, 2e-38, 1.0, 7e-39], 200_003, np.float32),))
def subnormal_inputs(x):
    # Tiny values are not zero, on worker threads either.
    return x > 0, x * 0.25, np.sqrt(x), np.log(x), x * INF


@case(lambda: (np.full(3_000_001, 0.1, np.float32),), summed=True)
def accuracy_float32_total(x):
    # One running float32 total, or one per lane, drifts by far more than rounding.
    return x.sum(), x.mean(), (x * x).sum()


@case(lambda: (uniform(21, 100_003, 1e6, 1e6 + 1),), summed=True)
def accuracy_variance_far_from_zero(x):
    # The mean of squares minus the square of the mean cancels almost every digit.
    return np.var(x), np.std(x)


@case(lambda: (whole(22, (3, 5)),), lambda: (np.zeros((0, 5)),), lambda: (np.zeros((1, 0)),), summed=True)
def empty_axes_keep_shape(m):
    # Sums and products over nothing have a shape and a value.
    return m.sum(axis=0), m.sum(axis=1), m.prod(axis=0), m.T @ m, m * 2


@case(lambda: (whole(23, 29), 0.0), lambda: (whole(23, 29), 99.0))
def empty_selection_has_no_maximum(x, floor):
    # A maximum over nothing is a ValueError, not minus infinity.
    return x[x > floor].max()


@case(lambda: (np.array(2.5, np.float32),))
def zerod_scalar_or_array(x):
    # Arithmetic on a 0-d array gives a scalar; where and the ellipsis give arrays.
    return x + 1, x[()], x[...], np.where(x > 0, x, -x), x.sum()


@case(
    lambda: (whole(24, (501, 403)),),
    lambda: (whole(24, (501, 403))[::-1],),
    lambda: (whole(24, (501, 806))[::-1, ::-2],),
    summed=True,
)
def stride_negative_on_later_call(m):
    # Shape and type stay the same while the strides turn negative.
    return m - 0.25, m.sum(axis=1), m[::-3, 5:1:-1] * 2


@case(lambda: (whole(25, (17, 19)),), lambda: (np.asfortranarray(whole(25, (17, 19))),))
def fortran_reshape_copies(m):
    # Flattening a C array gives a view; flattening a Fortran array gives a reordered copy.
    flat = m.reshape(-1)
    flat[1] = 100.0
    return flat, m * 2, m.argmax()


def matrix_and(make_other):
    return lambda: (whole(26, (13, 21)), make_other())


@case(
    matrix_and(lambda: whole(27, (13, 21))),
    matrix_and(lambda: np.broadcast_to(whole(27, 21), (13, 21))),
    matrix_and(lambda: whole(27, (13, 1))),
    matrix_and(lambda: whole(27, (13, 2))),
    summed=True,
)
def broadcast_on_later_call(a, b):
    # b is full, then has a zero stride, then a length-one axis, then does not fit.
    return a * b, b.sum(axis=0)


@case(lambda: (whole(28, 23),), lambda: (frozen(whole(28, 23)),))
def readonly_on_later_call(a):
    # Writing to a read-only array is a ValueError and leaves it as it was.
    a += 1
    return a


@case(lambda: (whole(29, 41, dtype="<f8"),), lambda: (whole(29, 41, dtype=">f8"),), strict=False)
def encoding_swapped_bytes(x):
    # The other byte order is read and written as such, while new results are native.
    x[::2] += 1
    return x * 2, x.max()


@case(lambda: pairs([True, False, True, True, False], bool))
def bool_add_is_or(p, q):
    # Adding booleans gives booleans; summing them counts.
    return p + q, (p + q) * 3, p * q, ~p, p.sum(), p @ q


@case(
    lambda: (
        cycle([255, 254, 255], 37 * 131, np.uint8).reshape(37, 131),
        whole(30, (131, 19), -128, 127, np.int8),
    )
)
def matmul_eight_bit_extremes(a, b):
    # Pairs of products pass 16 bits: widened they are exact, and narrow they wrap, never saturate.
    return a.astype(np.int32) @ b.astype(np.int32), a @ b, b.T @ b


@case(
    lambda: (uniform(31, (200, 300), -1, 1, np.float32), uniform(32, (67, 257), -1, 1, np.float32)),
    summed=True,
)
def matmul_ragged_views(a, b):
    # No size fits a tile, and the operands are a window, a transpose and a strided column.
    window = a[3:134, 5:262]
    return window @ b.T, window @ b[0], a[:67, 7] @ b, window[:1] @ b.T


ANGLES = [0.5, -0.0, 355.0, 1e5, 3e7, -1e10, 1e22, 1e38, INF]


@case(lambda: (cycle(ANGLES, 75),), lambda: (cycle(ANGLES, 75, np.float32),))
def math_huge_angles(x):
    # A short range reduction loses every digit of a large angle.
    return np.sin(x), np.cos(x)


@case(lambda: (*pairs([-3.0, -1.0, 0.0, 0.25, 2.0, INF, NAN]), np.arange(1, 8)))
def math_power_corners(x, y, n):
    # exp(y * log(x)) fails for negative bases and 0 ** 0; integers to a float power are floats.
    return x**y, x**3, n**-2.0


def table_and(*indices):
    return lambda: (whole(33, 50), cycle(indices, 100_003, np.int64))


@case(table_and(0, 49, -1, -50), table_and(0, 49, 50), table_and(-51, 3))
def bounds_gather(table, idx):
    # Negative indices wrap once; anything further out is an IndexError.
    return table[idx] + 1


@case(
    lambda: (whole(34, 12), cycle([True, False], 12, bool)),
    lambda: (whole(34, 12), cycle([True, False], 9, bool)),
)
def bounds_mask_length(x, mask):
    # A mask of another length is an IndexError even when all it selects exists.
    return x[mask]


@case(lambda: (np.zeros(13), np.zeros(13), whole(35, 500_009, 0, 11, np.int64)))
def repeat_index_counts_once_or_always(once, always, idx):
    # An indexed += adds once per distinct index; add.at adds once per occurrence.
    once[idx] += 1
    np.add.at(always, idx, 1)


@case(lambda: (whole(36, (1009, 211), 1, 999),))
def fusion_needs_finished_reduction(m):
    # Each step needs the whole of the reduction before it.
    shifted = m - m.min(axis=0)
    return shifted / shifted.max()


@case(lambda: (whole(37, 100_003),))
def fusion_second_loop_looks_ahead(x):
    # The second loop reads an element that the first loop writes one step later.
    squares = np.zeros(len(x))
    steps = np.zeros(len(x))
    for i in range(len(x) - 1):
        squares[i] = x[i] * x[i]
    for i in range(len(x) - 1):
        steps[i] = squares[i + 1] - squares[i]
    return steps


@case(lambda: (np.full(200_003, 0.1, np.float32),))
def loop_total_keeps_type_and_order(x):
    # The total turns float32 at the first step, and its drift is part of the answer.
    total = 0.0
    for value in x:
        total += value
    return total


@case(lambda: (np.zeros(45), whole(38, 45)), lambda: (np.zeros(45), whole(38, 29)))
def loop_stops_where_it_fails(out, x):
    # When x runs out there is an IndexError, with all earlier elements written.
    for i in range(len(out)):
        out[i] = x[i] * 2


def positive_bytes(n):
    return lambda: (whole(n, n, 5, 120, np.int8),)


@case(*[positive_bytes(n) for n in (67, 1, 7, 31, 33, 64)])
def tail_idle_lanes_do_not_count(x):
    # Lanes past the end must not take part as zeros.
    return x.min(), (-x).max(), x.argmin(), (x > 0).all()


@case(lambda: (np.full(40, 77, np.float32)[3:21], whole(39, (18, 35), dtype=np.float32)), summed=True)
def tail_store_stays_inside(out, m):
    # out is a window; the cells around it must keep their values.
    out[:] = (m * m).sum(axis=1)


@case(lambda: (messy_csr(40, 20_011, 53, 24), whole(43, 53)), summed=True, strict=False)
def csr_unsorted_and_repeated(a, x):
    # Repeated entries add up before they are multiplied with each other.
    return a @ x, a.multiply(a), a + a


def disjoint_factors():
    left, right = np.zeros((5, 6)), np.zeros((6, 7))
    left[:, :3], right[3:] = 1, 1
    return sp.csr_array(left), sp.csr_array(right)


@case(disjoint_factors, lambda: (sp.csr_array((5, 6)), sp.csr_array((6, 7))), summed=True, strict=False)
def csr_nothing_stored(a, b):
    # A product with no entries is a valid empty matrix, and a dense result is all zeros.
    return a @ b, a @ np.ones((6, 3))


def stored_zero_and_inf():
    a = sp.csr_array(([0.0, 2.0, 3.0, 4.0], [0, 1, 1, 0], [0, 2, 3, 4]), shape=(3, 2))
    return a, np.array([INF, 1.0])


@case(stored_zero_and_inf, summed=True, strict=False)
def storedzero_meets_infinity(a, x):
    # A stored zero times infinity is NaN; an absent entry is never multiplied.
    return a @ x, a * 2, a.nnz, a.count_nonzero()


def mostly_zero(seed, shape):
    return whole(seed, shape, 1, 9) * (uniform(seed + 1, shape, 0, 1) < 0.01)


@case(
    lambda: (mostly_zero(44, (211, 307)), whole(46, (307, 45))),
    lambda: (mostly_zero(44, (211, 307)), planted(whole(46, (307, 45)), ([5, 300], [0, 44]), [INF, NAN])),
    summed=True,
)
def skip_dense_zeros_in_product(a, b):
    # The zeros of a dense matrix cannot be skipped once the other side is not finite.
    return a @ b


@case(
    lambda: (mostly_zero(47, (203, 157)), whole(49, (203, 9), 1, 9), whole(50, (9, 157), 1, 9)),
    lambda: (
        mostly_zero(47, (203, 157)),
        planted(whole(49, (203, 9), 1, 9), 4, 0),
        whole(50, (9, 157), 1, 9),
    ),
    summed=True,
)
def skip_masked_logarithm(w, u, v):
    # All inputs are finite, yet a zero row of u makes 0 * log(0), which is NaN.
    return w * np.log(u @ v)


def as_dense(value):
    if isinstance(value, tuple):
        return tuple(map(as_dense, value))
    return (type(value), value.nnz, value.toarray()) if sp.issparse(value) else value


@pytest.mark.parametrize(("function", "factories", "summed", "strict"), CASES)
def test_agrees_with_numpy(function, factories, summed, strict):
    compiled = fusile.jit(function, strict=strict)
    for factory in (factories[0], *factories):
        arguments = factory()
        if any(map(sp.issparse, arguments)):
            assert_same(as_dense(function(*factory())), as_dense(compiled(*arguments)), summed)
        else:
            outgrows_a_word = function is wrap_python_int_never_does
            assert_agrees(
                compiled, *arguments, summed=summed, native=Native.SOME if outgrows_a_word else None
            )


def test_calls_at_the_same_time_share_no_scratch():
    def centre(x):
        centred = x - x.min()
        return centred * centred, centred.sum()

    signals = [whole(n, n) for n in (300_007, 300_011, 150_001, 17)] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fusile.jit(centre, strict=True), signals))
    assert_same(list(map(centre, signals)), results)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_its_own_workers():
    def square(x):
        y = x * x + 1
        return y, y.sum()

    x = whole(51, 2_000_003)
    compiled = assert_agrees(square, x)
    child = multiprocessing.get_context("fork").Process(target=assert_agrees, args=(compiled, x), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
